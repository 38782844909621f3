import pytest
import torch
from safetensors.torch import save_file

import dem
from dem.features.backbone import Backbone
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
