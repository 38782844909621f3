import numpy as np
import pytest
import torch
from safetensors.torch import save_file

import dem
from dem.features.backbone import Backbone
from dem.models.finetuning import FineTuning
from dem.models.training import weights_of
from dem.models.tuner import FineTuner
from tests.helpers import TINY_NETWORK, noise


@pytest.mark.parametrize("name", ["densenet121", "test_resnet", "test_convnext", "test_vit", "test_efficientnet"])
@pytest.mark.parametrize("stages", [0, 1, 2, "all"])
def test_trunk_and_tail_are_the_whole_network(name, stages):
    encoder = Backbone(name=name, pretrained=False).build(64)
    trunk, tail = encoder.cut(stages)
    pixels = torch.from_numpy(noise(0, (2, 64, 64)))
    torch.testing.assert_close(tail(trunk(pixels)), encoder(pixels))
    assert not any(parameter.requires_grad for parameter in trunk.parameters())
    assert any(parameter.requires_grad for parameter in tail.parameters()) == (stages != 0)


def test_the_default_trains_the_last_dense_block():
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


def stripes(count):
    """Fine and coarse noise, in turn."""
    fine, coarse = noise(0, (count, 32, 32)), noise(1, (count, 4, 4)).repeat(8, 1).repeat(8, 2)
    labels = np.arange(count) % 2
    return np.where(labels[:, None, None], fine, coarse), labels


def fit(folder, device, stages, log=lambda *_: None, rows=33):
    pixels, labels = stripes(50)
    settings = FineTuning(backbone=TINY_NETWORK, trained_stages=stages, epochs=8, batch_size=8, head_learning_rate=0.03)
    tuner = FineTuner(settings, pixels, dem.Hardware(accelerator=device), dem.Cache(folder), 0, log)
    return tuner, tuner.fit(np.arange(rows), labels[:rows], 2, "Round 1"), labels


@pytest.mark.parametrize("stages", [1, "all"])
def test_an_interrupted_training_goes_on_and_ends_the_same(tmp_path, device, stages):
    def interrupt(title, curves):
        if len(curves["loss"]) == 4:
            raise InterruptedError

    tuner, unbroken, labels = fit(tmp_path / "a", device, stages)
    assert (tuner.logits(unbroken, np.arange(33, 50)).argmax(axis=1) == labels[33:]).mean() > 0.9

    with pytest.raises(InterruptedError):
        fit(tmp_path / "b", device, stages, interrupt)
    epochs = []
    _, resumed, _ = fit(tmp_path / "b", device, stages, lambda _, curves: epochs.append(len(curves["loss"])))
    assert epochs[0] == 4
    np.testing.assert_equal(weights_of(resumed), weights_of(unbroken))


def test_fewer_rows_than_a_batch_still_train(tmp_path, device):
    _, classifier, _ = fit(tmp_path, device, 1, rows=2)
    assert classifier[1].weight.abs().sum() > 0
