"""Every network, trained or frozen, runs through Lightning's Trainer, and can be taken out of a run."""

import os
import subprocess
import sys
import threading

import numpy as np
import pandas as pd
import pytest
import pytorch_lightning as pl
import timm
import torch
from pytorch_lightning.callbacks import BackboneFinetuning, ModelCheckpoint, RichProgressBar
from pytorch_lightning.strategies import SingleDeviceStrategy
from torch.utils.data import DataLoader, TensorDataset

import dem
from dem.data.specimens import Specimens
from dem.features.deep import Deep
from dem.features.presets import FAMILIES
from dem.runs.lazy_config import LazyConfig
from dem.runs.threads import core_count
from dem.training.extraction import extract
from dem.training.prediction import FixedNetwork, Items, apply, predict
from dem.training.runner import Runner
from tests.helpers import TINY_NETWORK, TINY_TEXTURE, command, load, noise, study_of, tiny_study

pytestmark = pytest.mark.usefixtures("blank_figures")

FROZEN = {"net": Deep(backbone=TINY_NETWORK, size=64, pooling="texture"), "gabor": FAMILIES["gabor"]}
SEEN = []


class Watching(pl.Callback):
    def on_predict_batch_end(self, trainer, module, outputs, batch, index):
        SEEN.extend((name, len(values)) for name, values in outputs.items())


class WatchingStrategy(SingleDeviceStrategy):
    def predict_step(self, *arguments):
        SEEN.append("strategy")
        return super().predict_step(*arguments)


@pytest.fixture
def features(droplets, cache, tmp_path, device):
    specimens = Specimens.whole(load(cache, root=droplets), dem.Preparation())
    SEEN.clear()

    def values(callbacks=(), **trainer):
        configs = {str(number): LazyConfig(callback) for number, callback in enumerate(callbacks)}
        runner = Runner(dem.TrainerConfig(**{"accelerator": device} | trainer), dem.Cache(tmp_path), 0, configs)
        return {name: some.values for name, some in extract(specimens, FROZEN, runner).items()}

    return values


def test_callbacks_a_profiler_and_a_strategy_see_the_frozen_networks_of_classify(droplets, tmp_path):
    SEEN.clear()
    profiler = {"_target_": "pytorch_lightning.profilers.SimpleProfiler", "filename": "times"}
    trainer = {"accelerator": "cpu", "devices": "auto", "profiler": profiler, "strategy": WatchingStrategy()}
    study = dem.ClassificationStudy(
        data={"root": droplets}, features=FROZEN, callbacks=[Watching()], trainer=trainer, explain=0
    )
    run = study.run(tmp_path / "run", dem.Cache(tmp_path / "cache")).folder
    images = pd.DataFrame([seen for seen in SEEN if seen != "strategy"]).groupby(0)[1].sum()
    assert images.to_dict() == {"features.net": 24, "features.gabor": 24}
    assert "strategy" in SEEN
    assert "predict_step" in (run / "predict-times.txt").read_text()


class SetsUpTheHead(pl.Callback):
    def setup(self, trainer, module, stage):
        module.head.reset_parameters()


class Erasing(pl.Callback):
    def on_predict_batch_end(self, trainer, module, outputs, batch, index):
        outputs["features.net"].zero_()


def test_predictions_are_cached_and_nothing_for_training_spoils_them(features, monkeypatch):
    first = features([SetsUpTheHead(), BackboneFinetuning(), ModelCheckpoint()], fast_dev_run=True)
    np.testing.assert_equal(features(), first)
    monkeypatch.setattr(pl.Trainer, "predict", None)
    np.testing.assert_equal(features([SetsUpTheHead()]), first)


def test_what_a_users_callback_does_to_predictions_stays_out_of_the_cache(features):
    assert not features([Erasing(), RichProgressBar()])["net"].any()
    assert features()["net"].any()
    assert not features([Erasing()])["net"].any()


class Hungry(torch.nn.Module):
    def forward(self, inputs):
        if len(inputs) > 3:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return inputs


def test_running_out_of_memory_names_a_key_that_helps(cache):
    def outputs(**trainer):
        return apply(Runner(dem.TrainerConfig(**trainer), cache), "net", Hungry(), noise(0, (40, 8, 8)))

    with pytest.raises(dem.DemError, match=r"out of memory\. Lower trainer\.predict_batch_size"):
        outputs()
    np.testing.assert_array_equal(outputs(predict_batch_size=3), noise(0, (40, 8, 8)))


def test_the_next_batch_is_loaded_while_a_network_works(cache):
    loaded, batch = threading.Event(), 16 * core_count()

    def load(item, names):
        if item == batch:
            loaded.set()
        return {"net": [np.float32([item])]}

    class Waiting(torch.nn.Module):
        def forward(self, inputs):
            assert loaded.wait(20)
            return inputs

    runner = Runner(dem.TrainerConfig(accelerator="cpu"), cache)
    outputs = predict(runner, {"net": FixedNetwork(Waiting)}, Items([1] * (batch + 1), load))
    assert outputs["net"].values.ravel().tolist() == list(range(batch + 1))


def test_a_wrong_option_of_the_trainer_is_a_message(features):
    with pytest.raises(dem.DemError, match="dpp"):
        features(strategy="dpp")


def test_precision_reaches_a_frozen_network_and_no_handcrafted_measurement(features):
    exact, mixed = features(), features(precision="bf16-mixed")
    error = np.abs(mixed["net"] - exact["net"]).max() / np.abs(exact["net"]).max()
    assert 1e-4 < error < 0.05
    assert mixed["net"].dtype == np.float32
    np.testing.assert_array_equal(mixed["gabor"], exact["gabor"])


def test_the_trainers_options_need_no_plus_and_may_have_one():
    for plus in ("", "+"):
        trainer = study_of(
            f"{plus}trainer.precision=bf16", f"{plus}trainer.max_epochs=3", "trainer.devices=auto"
        ).trainer
        assert (trainer.precision, trainer.max_epochs, trainer.devices) == ("bf16-mixed", 3, "auto")


def test_two_processes_share_the_images_and_give_the_table_of_one(droplets, tmp_path, cache):
    (tmp_path / "counting.py").write_text(
        "import pytorch_lightning as pl\n"
        "class Count(pl.Callback):\n"
        "    def on_predict_batch_end(self, trainer, module, outputs, *_):\n"
        "        print(len(outputs['features.gabor']), file=open(f'rank{trainer.global_rank}.txt', 'a'), flush=True)\n"
    )
    words = ["experiment=classify", f"data.root={droplets}", "features=[gabor]", "explain=0", "trainer.accelerator=cpu"]
    two = "trainer.devices=2", "+callbacks.count._target_=counting.Count", "cache_dir=cache", "output_dir=two"
    line = [sys.executable, "-m", "dem.train", *words, *two]
    done = subprocess.run(line, capture_output=True, text=True, cwd=tmp_path, timeout=300)
    assert done.returncode == 0, done.stderr
    assert [np.loadtxt(tmp_path / f"rank{rank}.txt").sum() for rank in (0, 1)] == [12, 12]
    command("train", *words, f"cache_dir={cache.folder}", f"output_dir={tmp_path / 'one'}")
    pd.testing.assert_frame_equal(*(pd.read_csv(tmp_path / run / "held_out.csv") for run in ("one", "two")), atol=1e-4)


class Tempered(dem.PatchClassifier):
    def __init__(self, temperature=1, **parts):
        super().__init__(**parts)
        self.temperature = temperature

    def forward(self, inputs):
        return super().forward(inputs) / self.temperature


@pytest.mark.parametrize(
    ("model", "module"),
    [
        ({"trained_stages": 0}, dem.PatchClassifier),
        ({"trained_stages": "all"}, dem.PatchClassifier),
        ({"trained_stages": 1, "module": {"_target_": f"{__name__}.Tempered", "temperature": 2}}, Tempered),
    ],
)
def test_a_checkpoint_loads_alone_and_a_run_gives_the_same_module(model, module, droplets, tmp_path, cache):
    weights = tmp_path / "weights.pt"
    torch.save(timm.create_model("test_resnet").state_dict(), weights)
    model = model | {"backbone": {"name": "test_resnet", "weights": weights}, "epochs": 2}
    callback = {"_target_": "pytorch_lightning.callbacks.ModelCheckpoint"}
    study = tiny_study(data={"root": droplets}, model=model, features={}, callbacks=[callback])
    run = study.run(tmp_path / "run", cache).folder
    weights.unlink()

    (checkpoint,) = run.glob("trainings/Round 1/checkpoints/*.ckpt")
    loaded, fitted = module.load_from_checkpoint(checkpoint, "cpu", weights_only=True), dem.load_model(run, [__name__])
    data = dem.PatchDataModule(droplets, 500, holdout=0, sampling=TINY_TEXTURE["sampling"], cache=cache)
    ((patches, _),) = data.predict_dataloader()
    with torch.no_grad():
        logits = fitted.module(patches)
        torch.testing.assert_close(loaded.eval()(patches), logits)
    assert fitted.labels == data.classes == ["A", "B", "C"]
    by_image = pd.DataFrame(logits.numpy()).groupby(data.table.path).mean().idxmax(axis=1).map(dict(enumerate("ABC")))
    predicted = fitted.predict(droplets, cache).set_index("path").prediction
    assert by_image.to_dict() == predicted[by_image.index].to_dict()


def test_frozen_layers_stay_frozen_and_a_foreign_backbone_is_asked_for(tmp_path):
    module = dem.PatchClassifier(TINY_NETWORK | {"size": 48}).train()
    assert not any(layer.training for layer in module.frozen.modules())
    trainer = pl.Trainer(accelerator="cpu", max_steps=1, barebones=True)
    batches = DataLoader(TensorDataset(torch.randn(4, 3), torch.arange(4) % 2), 4)
    trainer.fit(dem.PatchClassifier(torch.nn.Linear(3, 5), width=5), batches)
    trainer.save_checkpoint(tmp_path / "own.ckpt")
    with pytest.raises(ValueError, match="backbone="):
        dem.PatchClassifier.load_from_checkpoint(tmp_path / "own.ckpt")
    assert dem.PatchClassifier.load_from_checkpoint(
        tmp_path / "own.ckpt", backbone=torch.nn.Linear(3, 5)
    ).head.weight.any()


def test_a_model_predicts_folders_files_and_arrays_alike(droplets, tmp_path, cache):
    network = {"kind": "fine_tuned", "backbone": TINY_NETWORK, "size": 48, "epochs": 2}
    settings = {"classifier": {"cnn": network}, "pipelines": ["pixels/cnn"], "evaluator": {"folds": 2, "repeats": 1}}
    model = dem.load_model(dem.ClassificationStudy(data={"root": droplets}, **settings).run(tmp_path, cache).folder)
    paths = ["C/1.jpg", "A/0.jpg", "B/5.jpg"]
    expected = model.predict(droplets, cache).set_index("path").loc[paths].filter(like="p_")
    files = [droplets / path for path in paths]
    for images in (files, [dem.read_image(file) for file in files]):
        np.testing.assert_allclose(model.predict(images, cache).filter(like="p_"), expected, atol=1e-3)
    assert len(model.predict(files[0], cache)) == len(model.predict(dem.read_image(files[0]), cache)) == 1
    assert model.module(torch.from_numpy(noise(0, (2, 48, 48, 3)))).shape == (2, 3)


def test_a_spectral_network_loads_from_its_checkpoint(tmp_path):
    network, values = dem.SpectralNetwork([4, 8, 2]), torch.randn(64, 4)
    trainer = pl.Trainer(accelerator="cpu", max_steps=3, barebones=True)
    trainer.fit(network, DataLoader(TensorDataset(values, (values[:, 0] > 0).long()), 16))
    trainer.save_checkpoint(tmp_path / "last.ckpt")
    loaded = dem.SpectralNetwork.load_from_checkpoint(tmp_path / "last.ckpt", weights_only=True)
    torch.testing.assert_close(loaded.eval()(values), network.eval()(values))


def test_the_patch_datamodule_has_the_studys_patches_and_holds_out_whole_days(droplets, tmp_path, cache):
    paths = sorted(droplets.glob("*/*.jpg"))
    rows = [{"path": path, "label": path.parent.name, "day": int(path.stem) // 2} for path in paths]
    pd.DataFrame(rows).to_csv(manifest := tmp_path / "images.csv", index=False)
    data = dem.PatchDataModule(manifest=manifest, batch_size=5, sampling=TINY_TEXTURE["sampling"], cache=cache)
    run = tiny_study(data={"manifest": manifest}, features={}).run(tmp_path / "run", cache).folder
    assert data.table[["x", "y"]].to_dict() == pd.read_csv(run / "patches.csv")[["x", "y"]].to_dict()
    assert set(data.test_table.day).isdisjoint(data.table.query("split != 'test'").day)
    assert data.table.groupby("path").split.nunique().max() == 1

    patches, labels = next(iter(data.train_dataloader()))
    assert (patches.dtype, patches.shape, labels.dtype) == (torch.uint8, (5, 48, 48), torch.int64)
    module = dem.PatchClassifier(TINY_NETWORK | {"size": 48, "trained_stages": "all"}, classes=3)
    pl.seed_everything(0)
    trainer = pl.Trainer(accelerator="cpu", max_epochs=2, barebones=True)
    trainer.fit(module, data)
    held_out = torch.cat([labels for _, labels in data.predict_dataloader()])
    assert [data.classes[label] for label in held_out] == data.test_table.label.tolist()
    result = dem.compare_variants(torch.cat(trainer.predict(module, data)), data.test_table)
    assert result.units == len(data.test_table.groupby(["label", "day"]))
    (scores,) = pl.Trainer(accelerator="cpu", logger=False).test(module, data)
    right = torch.cat(trainer.predict(module, data)).argmax(dim=1) == held_out
    assert scores["test_accuracy"] == pytest.approx(right.float().mean().item())


@pytest.mark.parametrize("sweep", [[], ["-m", "seed=0,1"]], ids=["run", "sweep"])
def test_hydra_full_error_shows_the_traceback_of_a_users_function(sweep, droplets, tmp_path):
    (tmp_path / "mine.py").write_text("def level(image):\n    return 1 / 0\n")
    line = [sys.executable, "-m", "dem.measure", f"data.root={droplets / 'A'}", "+features.own.function=mine.level"]
    for asked in "01":
        environment = os.environ | {"HYDRA_FULL_ERROR": asked}
        words = [*line, "cache_dir=cache", "features=[intensity]", *sweep]
        done = subprocess.run(words, capture_output=True, text=True, cwd=tmp_path, env=environment)
        assert done.returncode == 1
        assert ("Traceback" in done.stderr and "return 1 / 0" in done.stderr) == (asked == "1")
