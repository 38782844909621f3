"""Sweeps, DDP, and what can be checked of the GPU path without a GPU. `make test-cluster` covers SLURM."""

import json
import os
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from filelock import FileLock
from sklearn.metrics import adjusted_rand_score

import dem
from dem.config.text import quote_text
from dem.features.gabor import Gabor
from dem.launchers import take_a_gpu
from dem.nn.split_backbone import SplitBackbone
from dem.studies.model import Model
from tests.helpers import TINY_NETWORK, TINY_TEXTURE, analyse, command, overrides, tiny_study
from tests.training.test_training import Notes, fit


def train(tmp_path, *arguments):
    line = [sys.executable, "-m", "dem.train", *overrides(TINY_TEXTURE), f"cache_dir={tmp_path / 'cache'}", *arguments]
    return subprocess.run(
        [*line, f"output_dir={tmp_path / 'run'}"], capture_output=True, text=True, cwd=tmp_path, timeout=400
    )


def test_a_local_sweep_shares_its_images_and_survives_failed_jobs(droplets, tmp_path):
    done = train(tmp_path, f"data.root={droplets}", "launcher=local", "seed=0,1", "sampling.min_foreground=0.05,0.99")
    assert (done.returncode, done.stderr) == (1, "Error: 2 of 4 jobs failed. The same command goes on with them.\n")
    jobs, sweep = (pd.read_csv(tmp_path / "run" / name) for name in ("jobs.csv", "sweep.csv"))
    assert (sweep.finished.tolist(), sweep.failed.tolist()) == ([2, 0], [0, 2])
    own = [json.loads((tmp_path / "run" / folder / "metrics.json").read_text()) for folder in jobs.folder.dropna()]
    assert sweep.holdout_accuracy_mean[0] == pytest.approx(np.mean([metrics["holdout_accuracy"] for metrics in own]))
    droplets = (pd.read_csv(tmp_path / "run" / folder / "droplets.csv") for folder in jobs.folder.dropna())
    main = [table.filter(like="cluster_").fillna(-1).idxmax(axis=1) for table in droplets]
    assert sweep.cluster_stability[0] == pytest.approx(adjusted_rand_score(*main))
    assert "sampling.min_foreground" in jobs.error[1]
    assert "Job 3 failed" in (tmp_path / "run/report.html").read_text()
    assert len(list(tmp_path.glob("cache/*/inspection/*"))) == 24
    assert sorted(path.name for path in tmp_path.iterdir()) == ["cache", "run"]


def test_a_sweep_leaves_a_users_folder_alone(tmp_path):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(SystemExit, match="no run wrote"):
        command("train", "-m", "seed=0,1", f"output_dir={tmp_path}")
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_commas_sweep_over_paths_unless_the_whole_exists(tmp_path):
    (tmp_path / "a,b").mkdir()
    assert quote_text("data.root=a,b", sweeping=True) == "data.root='a','b'"
    whole = quote_text(f"data.root={tmp_path}/a,b", sweeping=True)
    assert whole == f"data.root='{tmp_path}/a,b'" == quote_text(whole, sweeping=True)


def test_local_workers_take_different_cards(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,7")
    with FileLock(tmp_path / "slot-0.lock"):
        take_a_gpu(tmp_path)
    assert os.environ["CUDA_VISIBLE_DEVICES"] == "7"


def test_two_processes_train_the_same_network_and_predict_each_patch_once(droplets, tmp_path, cache):
    done = train(
        tmp_path, "-m", f"data.root={droplets}", "trainer.devices=2", "trainer.accelerator=cpu", "model.batch_size=7"
    )
    assert done.returncode == 0, done.stderr
    (folder,) = (tmp_path / "run").glob("vaq-*")
    study = tiny_study(data={"root": droplets}, model={"batch_size": 7}, trainer={"accelerator": "cpu"})
    alone = analyse(study, cache)
    columns = ["path", "x", "y", "round"]
    assert pd.read_csv(folder / "patches.csv")[columns].to_dict() == alone.findings.patches[columns].to_dict()
    for name, weights in Model.load(folder).first.weights.items():
        np.testing.assert_allclose(weights, alone.chains[0].first.weights[name], atol=2e-3)


def test_lightning_leaves_sigterm_to_the_launcher(tmp_path):
    def handler(*_):
        seen.append("signal")

    seen, previous = [], signal.signal(signal.SIGTERM, handler)
    try:
        fit(tmp_path, None, Notes(lambda _: signal.raise_signal(signal.SIGTERM)), validation=0)
    finally:
        signal.signal(signal.SIGTERM, previous)
    assert len(seen) == 8  # after each epoch


def test_the_fast_settings_still_learn(tmp_path, device):
    fast = {"accelerator": device, "precision": "bf16-mixed", "compile": device == "cuda"}
    weights, accuracy = fit(tmp_path, fast)
    assert weights["head.weight"].dtype == np.float32
    assert accuracy > 0.9


def test_each_choice_of_devices_is_submitted_with_its_own_cards(tmp_path, monkeypatch):
    scripts = []

    def refuse(executor, command):
        scripts.append(executor._make_submission_file_text(command, "uid"))
        raise OSError("no cluster")

    monkeypatch.setattr("submitit.SlurmExecutor.affinity", lambda *_: 2)
    monkeypatch.setattr("submitit.SlurmExecutor._submit_command", refuse)
    with pytest.raises(SystemExit, match="4 of 4 jobs failed"):
        command("train", "launcher=slurm", "trainer.devices=1,4", "seed=0,1", f"output_dir={tmp_path / 'run'}")
    for script, devices in zip(scripts, (1, 4), strict=True):
        assert f"--gres=gpu:{devices}\n" in script
        assert f"--ntasks-per-node={devices}\n" in script
        assert "export SRUN_CPUS_PER_TASK=4" in script
    assert pd.read_csv(tmp_path / "run/jobs.csv")["trainer.devices"].tolist() == [1, 1, 4, 4]


@pytest.mark.filterwarnings("ignore:You are trying to `self.log")
def test_no_step_mixes_devices_or_waits_for_a_value():
    """A meta tensor refuses to meet one on the CPU, and has no value to give."""
    meta = torch.device("meta")
    network = SplitBackbone(32, **TINY_NETWORK)
    activations = network.trunk.to(meta)(torch.zeros(4, 32, 32, dtype=torch.uint8, device=meta))
    for module, inputs in [
        (dem.PatchClassifier(network.new_tail(), network.width, 2, None, 1, 1), activations),
        (dem.SpectralNetwork([4, 8, 2], False, None), torch.zeros(4, 4, device=meta)),
    ]:
        loss = module.to(meta).training_step((inputs, torch.zeros(4, dtype=torch.long, device=meta)), 0)
        loss.backward()
        assert loss.is_meta
    assert Gabor().network().to(meta)(torch.zeros(2, 64, 64, dtype=torch.uint8, device=meta)).shape == (2, 192)
