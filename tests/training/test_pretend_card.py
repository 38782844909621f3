"""Whole studies under CUDA's rules, and what a batch costs a card."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
import pytorch_lightning as pl
import torch

import dem
from dem.features.deep import Deep
from dem.training.prediction import apply
from dem.training.runner import Runner
from tests.helpers import TINY_NETWORK, analyse, noise, tiny_study
from tests.pretend_card import pretend_card
from tests.training.test_training import fit

pytestmark = pytest.mark.usefixtures("blank_figures")

ON_CARD = {"accelerator": "cuda"}


def test_the_pretend_card_keeps_cudas_rules():
    with pretend_card() as card:
        values = torch.ones(3).to("cuda") * 2
        assert (values.device.type, values.sum().item(), values.cpu().numpy().tolist()) == ("cuda", 6, [2, 2, 2])
        assert card.counts == {"uploads": 1, "waits": 2}
        with pytest.raises(RuntimeError, match="on the card and on the CPU"):
            values + torch.ones(3)
        with pytest.raises(TypeError):
            values.numpy()


def test_the_texture_study_gives_the_cpus_clusters(droplets, cache):
    on_cpu = analyse(tiny_study(data={"root": droplets}, trainer={"accelerator": "cpu"}), cache)
    with pretend_card() as card:
        on_card = analyse(tiny_study(data={"root": droplets}, trainer=ON_CARD), cache)
    assert card.counts["uploads"] > 0
    pd.testing.assert_frame_equal(on_card.findings.patches, on_cpu.findings.patches)


def test_a_comparison_with_every_kind_of_network_runs_and_predicts(droplets, tmp_path, cache):
    network = {"backbone": TINY_NETWORK, "size": 48}
    study = dem.ClassificationStudy(
        data={"root": droplets},
        features={"texture": Deep(pooling="texture", **network), "radam": Deep(pooling="radam", **network)},
        classifier={"ridge": "ridge", "cnn": {"kind": "fine_tuned", "epochs": 1, **network}},
        pipelines=["each/ridge", "pixels/cnn"],
        keep="texture/ridge",
        evaluator={"folds": 2, "repeats": 1},
        trainer=ON_CARD,
    )
    with pretend_card():
        run = study.run(tmp_path, cache).folder
        table = dem.predict_images(run, droplets, cache, accelerator="cuda")
    assert "Pretend card" in (run / "report.html").read_text()
    assert (run / "figures/saliency.png").exists()
    assert table.prediction.tolist() == dem.predict_images(run, droplets, cache, accelerator="cpu").prediction.tolist()


def test_a_training_step_uploads_its_batch_and_waits_for_nothing(tmp_path):
    steps = []

    class Counting(pl.Callback):
        def on_train_batch_end(self, *_):
            steps.append(card.counts.copy())

    with pretend_card() as card:
        fit(tmp_path, ON_CARD, None, [Counting()], epochs=1)
    assert [later - earlier for earlier, later in pairwise(steps)] == [{"uploads": 2}] * (len(steps) - 1) != []


def test_a_prediction_costs_the_same_on_any_number_of_cores_and_its_memory_follows_the_batch(cache, monkeypatch):
    def cost(images, cores, **trainer):
        monkeypatch.setattr("dem.training.prediction.core_count", lambda: cores)
        monkeypatch.setattr("dem.tasks.predictor.core_count", lambda: cores)
        network = Deep(backbone=TINY_NETWORK, size=32).network()
        with pretend_card() as card:
            apply(Runner(dem.TrainerConfig(**ON_CARD, **trainer), cache), "net", network, noise(0, (images, 32, 32, 3)))
        return np.array([card.counts["uploads"], card.counts["waits"], card.peak])

    one_batch, three_batches = cost(1024, cores=2), cost(3072, cores=2)
    assert cost(3072, cores=64).tolist() == three_batches.tolist()
    assert (three_batches - one_batch)[:2].tolist() == [2, 2]
    assert three_batches[2] < 1.2 * one_batch[2]
    assert cost(1024, cores=2, predict_batch_size=64)[2] < 0.3 * one_batch[2]
