import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from scipy.special import expit

import dem
from dem.nn.backbone import Backbone
from dem.nn.radam import _fixed_parts, radam
from dem.nn.split_backbone import SplitBackbone
from dem.nn.streamlining import streamline
from tests.helpers import noise


@pytest.mark.parametrize("name", ["densenet121", "test_resnet", "test_convnext", "test_vit", "test_efficientnet"])
@pytest.mark.parametrize("stages", [0, 1, 2, "all"])
def test_trunk_and_tail_are_the_whole_network(name, stages):
    encoder = Backbone(name=name, pretrained=False).build(64)
    trunk, tail = encoder.cut(stages)
    pixels = torch.from_numpy(noise(0, (2, 64, 64)))
    torch.testing.assert_close(tail(trunk(pixels)), encoder(pixels))
    assert not any(parameter.requires_grad for parameter in trunk.parameters())
    assert any(parameter.requires_grad for parameter in tail.parameters()) == (stages != 0)


def test_the_last_stage_is_the_last_dense_block():
    _, tail = Backbone(pretrained=False).build(128).cut(1)
    assert {name.split(".")[2] for name, _ in tail.named_parameters()} == {"denseblock4", "norm5"}


def test_local_weights_are_used(tmp_path):
    import timm

    network = timm.create_model("test_resnet")
    save_file(network.state_dict(), tmp_path / "w.safetensors")
    encoder = Backbone(name="test_resnet", weights=tmp_path / "w.safetensors").build(64)
    assert torch.equal(encoder.network.conv1[0].weight, network.conv1[0].weight)
    with pytest.raises(dem.DemError, match="cannot be built from"):
        Backbone(weights=tmp_path / "w.safetensors").build(64)


def test_missing_weights_are_an_error_not_a_random_network(monkeypatch):
    def offline(*_):
        raise ConnectionError("no route")

    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    with pytest.raises(dem.DemError, match=r"dem\.fetch densenet121"):
        Backbone().build(128)


@pytest.mark.parametrize("name", ["densenet121", "densenetblur121d", "test_resnet", "test_convnext", "test_vit"])
def test_a_frozen_network_gives_timms_numbers(name):
    encoder, pixels = Backbone(name=name, pretrained=False).build(64), torch.from_numpy(noise(0, (3, 64, 64, 3)))
    torch.manual_seed(0)
    for norm in (module for module in encoder.modules() if isinstance(module, torch.nn.BatchNorm2d)):
        for values in (norm.weight.data, norm.bias.data, norm.running_mean, norm.running_var):
            values += torch.rand_like(values) * 0.2 - 0.1
    with torch.no_grad():
        expected = encoder(pixels)
        torch.testing.assert_close(streamline(encoder)(pixels), expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", ["test_resnet", "test_vit"])
@pytest.mark.parametrize("stages", [0, 1])
def test_texture_pooling_adds_every_stages_mean_and_deviation_to_the_embedding(name, stages):
    backbone, pixels = Backbone(name=name, pretrained=False), noise(0, (3, 64, 64))
    network = SplitBackbone(64, stages, "texture", name=name, pretrained=False)
    encoder = backbone.build(64)
    with torch.no_grad():
        maps = encoder.network.forward_intermediates(encoder.normalise(torch.tensor(pixels)), intermediates_only=True)
        parts = [statistic(stage.numpy(), axis=(2, 3)) for stage in maps for statistic in (np.mean, np.std)]
        expected = np.hstack([encoder(torch.tensor(pixels)), *parts])
        outputs = network.tail(network.fast_trunk(torch.tensor(pixels)))
    np.testing.assert_allclose(outputs, expected, rtol=2e-3, atol=1e-4)
    assert any(parameter.requires_grad for parameter in network.tail.parameters()) == bool(stages)


def test_radam_sums_the_least_squares_decoders():
    rng = np.random.default_rng(0)
    stages = [rng.random((2, channels, 5, 5)) for channels in (4, 8, 12, 16)]
    positions, encoders = _fixed_parts(40, 5, 5)
    y, x = divmod(13, 5)
    np.testing.assert_allclose(positions[[0, 1, 2, 21], 13], [np.sin(x), np.cos(x), np.sin(x / 10_000**0.1), np.cos(y)])
    for image, ours in enumerate(radam([torch.tensor(stage) for stage in stages])):
        maps = np.concatenate([stage[image] for stage in stages]).reshape(40, 25)
        pixels = maps / np.linalg.norm(maps, axis=1, keepdims=True) + positions
        decoders = [np.linalg.lstsq(expit(encoder @ pixels)[:, None], pixels.T)[0][0] for encoder in encoders]
        np.testing.assert_allclose(ours, np.sum(decoders, axis=0))
