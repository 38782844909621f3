"""Lightning, as a user meets it: resuming, curves, callbacks, and what is left of the process afterwards."""

import gc
import logging
import multiprocessing
import signal
import warnings
import weakref
from functools import partial

import numpy as np
import pytest
import torch
from pytorch_lightning import Callback, LightningModule
from pytorch_lightning.callbacks import EarlyStopping
from pytorch_lightning.loggers import Logger

import dem
from dem.data.datamodules import TrainingDataModule
from dem.data.splits import validation_groups
from dem.runs.lazy_config import LazyConfig
from dem.training.fine_tuner import FineTuner
from dem.training.fine_tuning import FineTuning
from dem.training.runner import Runner
from tests.helpers import TINY_NETWORK, noise


class Notes(Logger):
    """Keeps each curve by its step, and calls `watch` with each point's step."""

    name = version = "notes"

    def __init__(self, watch=lambda step: None):
        super().__init__()
        self.curves, self.watch = {}, watch

    def log_metrics(self, metrics, step=None):
        for name, value in metrics.items():
            self.curves.setdefault(name.removeprefix("Round 1/"), {})[step] = value
        self.watch(step)

    def log_hyperparams(self, params):
        pass


def stripes(count):
    """Fine and coarse noise, in turn."""
    fine, coarse = noise(0, (count, 32, 32)), noise(1, (count, 4, 4)).repeat(8, 1).repeat(8, 2)
    labels = np.arange(count) % 2
    return np.where(labels[:, None, None], fine, coarse), labels


def make_tuner(folder, trainer=None, notes=None, callbacks=(), droplets=None, **settings):
    settings = FineTuning(
        **{"backbone": TINY_NETWORK, "epochs": 8, "batch_size": 8, "head_learning_rate": 0.03} | settings
    )
    configs = {str(number): LazyConfig(callback) for number, callback in enumerate(callbacks)}
    trainer = dem.TrainerConfig(**{"accelerator": "cpu"} | (trainer or {}))
    runner = Runner(trainer, dem.Cache(folder), 0, configs, [notes] if notes else [], folder)
    return FineTuner(settings, stripes(50)[0], runner, droplets)


def fit(folder, *arguments, rows=33, **settings):
    """The trained weights, and their accuracy on the other rows."""
    tuner, labels = make_tuner(folder, *arguments, **settings), stripes(50)[1]
    trained = tuner.fit(np.arange(rows), labels[:rows], 2, "Round 1")
    return trained.weights, (tuner.logits(trained, np.arange(rows, 50)).argmax(axis=1) == labels[rows:]).mean()


def press_ctrl_c(step):
    if step == 4:
        signal.raise_signal(signal.SIGINT)


@pytest.mark.parametrize(("stages", "workers"), [(1, 0), ("all", 0), ("all", 1)])
def test_after_ctrl_c_a_training_goes_on_and_ends_the_same(tmp_path, device, stages, workers):
    trainer, whole, later, steps = {"accelerator": device, "workers": workers}, Notes(), Notes(), []
    unbroken, accuracy = fit(tmp_path / "a", {"accelerator": device}, whole, trained_stages=stages)
    assert accuracy > 0.9
    with pytest.raises(KeyboardInterrupt):
        fit(tmp_path / "b", trainer, Notes(press_ctrl_c), trained_stages=stages)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(dem.PatchClassifier, "on_train_epoch_start", lambda module: steps.append(module.current_epoch))
        resumed, _ = fit(tmp_path / "b", trainer, later, trained_stages=stages)
    assert steps == [3, 4, 5, 6, 7]
    np.testing.assert_equal(resumed, unbroken)
    assert later.curves == whole.curves


def test_curves_come_again_from_the_cache_and_validation_needs_enough_droplets(tmp_path):
    first, again, small = Notes(), Notes(), Notes()
    for notes in (first, again):
        fit(tmp_path, None, notes)
    assert first.curves.keys() == {"loss", "accuracy", "val_loss", "val_accuracy"}
    assert all(list(curve) == [*range(1, 9)] for curve in first.curves.values())
    assert first.curves["val_loss"][8] < first.curves["val_loss"][1]
    assert again.curves == first.curves
    weights, _ = fit(tmp_path, None, small, rows=2)
    assert small.curves.keys() == {"loss", "accuracy"}
    assert np.abs(weights["head.weight"]).sum() > 0


def test_whole_training_droplets_validate_and_a_datamodule_feeds_the_trainer(tmp_path, monkeypatch):
    seen, droplets = [], np.arange(50) // 4 * 2 + np.arange(50) % 2
    monkeypatch.setattr(dem.PatchClassifier, "on_train_start", lambda module: seen.append(module.trainer.datamodule))
    fit(tmp_path, rows=40, droplets=droplets)
    (data,) = seen
    assert isinstance(data, TrainingDataModule)
    assert sorted([*data.batches.rows, *data.validation]) == list(range(40))
    assert len(data.validation) == 4
    assert not set(droplets[data.validation]) & set(droplets[data.batches.rows])


def test_early_stopping_gets_validation_even_on_a_small_set_and_starts_afresh(tmp_path):
    notes, stop = Notes(), EarlyStopping("val_loss", min_delta=10, patience=2)
    for rows in (8, 10):
        fit(tmp_path, None, notes, [stop], rows=rows)
        assert list(notes.curves.pop("val_loss")) == [1, 2, 3]
    with pytest.raises(dem.DemError, match="too few droplets"):
        fit(tmp_path, None, None, [stop], rows=2)


def test_each_class_validates_and_an_open_ended_training_learns(tmp_path):
    labels = np.repeat([0, 1], [4, 12])
    assert set(labels[validation_groups(labels, np.arange(16), 0.1, np.random.default_rng(0))]) == {0, 1}
    assert fit(tmp_path, {"max_epochs": -1}, None, [EarlyStopping("val_loss", min_delta=10, patience=4)])[1] > 0.9


class Remembering(dem.PatchClassifier):
    def __init__(self, **parts):
        super().__init__(**parts)
        self.save_hyperparameters(ignore="backbone")


@pytest.mark.parametrize(("job", "first_epoch"), [("7", 3), ("8", 0)], ids=["requeued", "submitted again"])
def test_a_users_module_resumes_only_in_the_same_job(job, first_epoch, tmp_path, monkeypatch):
    monkeypatch.setenv("SUBMITIT_EXECUTOR", "slurm")
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    with pytest.raises(KeyboardInterrupt):
        fit(tmp_path, None, Notes(press_ctrl_c), module=Remembering)
    epochs = []
    monkeypatch.setattr(dem.PatchClassifier, "on_train_epoch_start", lambda module: epochs.append(module.current_epoch))
    monkeypatch.setenv("SLURM_JOB_ID", job)
    fit(tmp_path, module=Remembering)
    assert epochs == list(range(first_epoch, 8))


class Plain(LightningModule):
    def __init__(self, backbone, width, classes):
        super().__init__()
        self.layers = torch.nn.Sequential(backbone, torch.nn.Linear(width, classes))

    def forward(self, inputs):
        return self.layers(inputs)

    def training_step(self, batch):
        warnings.warn("mine", stacklevel=1)
        return torch.nn.functional.cross_entropy(self(batch[0]), batch[1])

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), 0.01)


def test_an_edited_module_is_noticed(tmp_path, monkeypatch):
    tuner, rows = make_tuner(tmp_path, module=Remembering), np.arange(20)
    trained = tuner.fit(rows, rows % 2, 2)
    monkeypatch.setattr(Remembering, "forward", lambda module, inputs: -module.head(module.backbone(inputs)))
    with pytest.raises(dem.DemError, match="Remembering gives other numbers"):
        tuner.logits(trained, rows)


class Halving(Callback):
    def on_train_end(self, trainer, module):
        module.head.weight.data /= 2


def test_all_that_changes_a_training_is_in_its_key(tmp_path):
    changes = [
        {},
        {"module": Plain},
        {"optimizer": {"_target_": "torch.optim.AdamW", "weight_decay": 0.5}},
        {"optimizer": torch.optim.SGD},
        {"augmentation": "albumentations.InvertImg"},
        {"callbacks": [Halving()]},
        {"trainer": {"gradient_clip_val": 1e-9}},
        {"trainer": {"max_epochs": 1}},
        {"validation": 0},
    ]
    with pytest.warns(UserWarning, match="mine") as warned:
        results = [fit(tmp_path, epochs=2, **change)[0] for change in changes]
    assert {str(warning.message) for warning in warned} == {"mine"}
    assert len({sum(np.abs(array).sum() for array in weights.values()) for weights in results}) == len(changes)


def test_a_training_leaves_lightnings_warnings_and_torchs_flags_as_they_were(tmp_path):
    def state():
        level = logging.getLogger("pytorch_lightning").level
        return (
            list(warnings.filters),
            level,
            torch.are_deterministic_algorithms_enabled(),
            torch.backends.cudnn.allow_tf32,
        )

    fit(tmp_path, epochs=1)  # imports add filters of their own
    before, during = state(), []
    fit(tmp_path, {"deterministic": True}, Notes(lambda _: during.append(torch.backends.cudnn.allow_tf32)), epochs=1)
    assert state() == before
    assert before[1:] == (logging.INFO, False, True)
    assert set(during) == {False}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"augmentation": "albumentations.Normalize"}, "must return uint8"),
        ({"module": "torch.nn.Identity"}, "subclass of pytorch_lightning.LightningModule"),
        ({"module": "nowhere.Module"}, "no module nowhere.*PYTHONPATH"),
        ({"optimizer": partial(torch.optim.SGD, lr=1)}, "learning_rate"),
        ({"trainer": {"precision": "bf16-true"}}, "bf16-mixed"),
        ({"callbacks": ["builtins.dict"]}, "subclass of pytorch_lightning.Callback"),
        ({"optimizer": {"_target_": "torch.optim.SGD", "speed": 1}}, "SGD failed.*speed"),
    ],
)
def test_a_wrong_part_is_named(tmp_path, change, message):
    with pytest.raises(ValueError, match=message):
        fit(tmp_path, **change)


def test_a_network_is_compiled_once_for_any_number_of_trainings(tmp_path, monkeypatch):
    graphs, compile = [], torch.compile

    def count(graph, inputs):
        graphs.append(graph)
        return graph.forward

    monkeypatch.setattr("torch.compile", lambda forward, **options: compile(forward, backend=count, dynamic=False))
    compiled, eager = (make_tuner(tmp_path, {"compile": on}, epochs=1) for on in (True, False))
    for size in range(20, 26):
        rows = np.arange(size)
        ours, expected = (tuner.fit(rows, rows % 2, 2).weights for tuner in (compiled, eager))
        np.testing.assert_allclose(ours["head.weight"], expected["head.weight"], atol=1e-4)
    assert len(graphs) == 1


def test_spawned_workers_start_once_and_give_the_same_network(tmp_path, monkeypatch):
    spawn, starts = multiprocessing.get_context("spawn"), []
    monkeypatch.setattr("torch.multiprocessing.get_context", lambda *_: spawn, raising=False)
    for name in ("Process", "Queue", "Event"):
        monkeypatch.setattr(f"torch.multiprocessing.{name}", getattr(spawn, name))
    start = spawn.Process.start
    monkeypatch.setattr(spawn.Process, "start", lambda process: start(starts.append(process) or process))
    spawned, _ = fit(tmp_path / "a", {"workers": 1}, trained_stages="all", epochs=3)
    assert len(starts) == 1
    np.testing.assert_equal(spawned, fit(tmp_path / "b", trained_stages="all", epochs=3)[0])


@pytest.mark.parametrize("is_long", [False, True])
def test_a_finished_training_holds_no_activations(is_long, tmp_path, monkeypatch):
    """A long one has grown old, as if it had lived through collections."""

    class Collects(Callback):
        def on_train_end(self, trainer, module):
            if is_long:
                gc.collect()

    monkeypatch.setattr("dem.training.trainer._LONG", 0 if is_long else np.inf)
    tuner = make_tuner(tmp_path, callbacks=[Collects()], epochs=1)
    store = weakref.ref(tuner.activations.base)
    gc.disable()
    try:
        tuner.fit(np.arange(50), stripes(50)[1], 2)
        del tuner
        assert store() is None
    finally:
        gc.enable()
