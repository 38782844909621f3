"""Applying fixed networks with `Trainer.predict`. Each item's outputs are cached as soon as they are computed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
from pytorch_lightning import Callback
from pytorch_lightning.utilities.model_helpers import is_overridden
from torch import Tensor, nn

from dem.data.datamodules import Load, PredictionDataModule, Request
from dem.runs.cache import Arrays
from dem.runs.errors import blaming
from dem.runs.files import digest
from dem.runs.lazy_config import has_users_code
from dem.runs.progress import progress_bar
from dem.runs.threads import core_count, thread_map
from dem.tasks.predictor import Predictor
from dem.training.runner import Runner
from dem.training.trainer import advising_on_memory, contained, gather, make_trainer

_ITEMS_A_CORE, _ITEMS_A_CARD = 16, 64  # in a batch
_ROWS_AN_ITEM = 16  # of an array
_STEP = "predictions"
_LESS_MEMORY = "Lower trainer.predict_batch_size, for instance to 8."

Job = tuple[str, int]  # the name of a network, and an item


@dataclass(frozen=True)
class FixedNetwork:
    """A network that is not trained here.

    Attributes:
        build: Makes it. That is skipped if all its outputs are cached.
        key: All that it depends on. With None, its outputs are not cached.
        dtype: The type in which its outputs are kept, if not their own.
    """

    build: Callable[[], nn.Module]
    key: object = None
    dtype: type | None = None


@dataclass(frozen=True)
class Items:
    """The inputs of fixed networks, in items such as the crops of one image.

    Attributes:
        counts: The number of inputs in each item.
        load: From an item and the names of some networks to each one's inputs. It runs in a thread pool.
        keys: All that each item depends on. Only networks with a key need them.
    """

    counts: Sequence[int]
    load: Load
    keys: Sequence[object] = ()

    @classmethod
    def of_array(cls, array: Any, keyed: bool = False) -> "Items":
        """A few rows at a time of anything that is indexed like an array. With `keyed`, their content is their key."""
        parts = np.split(np.arange(len(array)), range(_ROWS_AN_ITEM, len(array), _ROWS_AN_ITEM))
        keys = thread_map(lambda rows: digest(array[rows]), parts) if keyed else ()
        return cls([len(rows) for rows in parts], lambda item, names: dict.fromkeys(names, array[parts[item]]), keys)


class Outputs:
    """A network's `values`, with a row for each input, and the `seconds` that each item took when it was computed."""

    def __init__(self, counts: Sequence[int]) -> None:
        self._starts = np.cumsum([0, *counts])
        self.values, self.seconds = np.empty(0), np.zeros(len(counts))

    def put(self, item: int, step: Arrays) -> None:
        values = step["values"]
        if not len(self.values):
            self.values = np.empty((self._starts[-1], *values.shape[1:]), values.dtype)
        self.values[self._starts[item] : self._starts[item + 1]] = values
        self.seconds[item] = step["seconds"]


def predict(
    runner: Runner, networks: Mapping[str, FixedNetwork], items: Items, title: str | None = None
) -> dict[str, Outputs]:
    """Each network's outputs for all items. The processes of a run share the work, and each gets all results."""
    outputs = {name: Outputs(items.counts) for name in networks}
    jobs = list(product(networks, range(len(items.counts))))
    callbacks = {name: runner.callbacks[name] for name in _callbacks_that_predict(runner)}
    runner = replace(runner, callbacks=callbacks)
    cached = {}
    if not has_users_code([callbacks, runner.config]):  # it could change the outputs
        setting = runner.arithmetic, runner.config.options, callbacks
        cached = {name: digest(network.key, setting) for name, network in networks.items() if network.key}
    keys = {(name, item): (cached[name], items.keys[item]) for name, item in jobs if name in cached}
    missing = set(jobs)
    for (name, item), key in keys.items():
        if step := runner.cache.finished(_STEP, key):
            outputs[name].put(item, step)
            missing.remove((name, item))
    missing = missing.union(*gather(runner, missing))
    if not missing:
        return outputs

    for_other_processes: dict[Job, Arrays] = {}

    def keep(job: Job, values: np.ndarray, seconds: float) -> None:
        name, item = job
        step = {"values": np.asarray(values, networks[name].dtype), "seconds": np.array(seconds)}
        outputs[name].put(item, step)
        if job in keys:
            runner.cache.keep(_STEP, keys[job], step)
        if runner.is_distributed:
            for_other_processes[job] = step

    with contained(runner), advising_on_memory(_LESS_MEMORY), blaming("Applying the networks"):
        _compute(runner, networks, items, missing, keep, title)
    for steps in gather(runner, for_other_processes):
        for (name, item), step in steps.items():
            outputs[name].put(item, step)
    return outputs


def apply(runner: Runner, name: str, network: nn.Module, inputs: Any) -> np.ndarray:
    """One network's output for each row of an array, without the cache. An error in it is blamed on `name`."""
    return predict(runner, {name: FixedNetwork(lambda: network)}, Items.of_array(inputs))[name].values


def _compute(
    runner: Runner,
    networks: Mapping[str, FixedNetwork],
    items: Items,
    jobs: set[Job],
    keep: Callable[[Job, np.ndarray, float], None],
    title: str | None,
) -> None:
    names, needed = (sorted(set(column)) for column in zip(*jobs, strict=True))
    own_items = needed[runner.rank :: runner.devices.processes]
    requests = [Request(item, [name for name in names if (name, item) in jobs]) for item in own_items]
    batch_size = _ITEMS_A_CORE * core_count() if runner.devices.own.type == "cpu" else _ITEMS_A_CARD
    data = PredictionDataModule(items.load, requests, batch_size)
    predictor = Predictor({name: networks[name].build() for name in names}, runner.config.predict_batch_size)
    with progress_bar(title, len(requests)) as advance:
        callbacks = [*runner.new_callbacks(), _KeepOutputs(items.counts, keep, advance)]
        trainer = make_trainer(runner, callbacks, logger=False, enable_checkpointing=False)
        trainer.limit_predict_batches = 1.0  # every item is needed, whatever `fast_dev_run` says
        trainer.predict(predictor, datamodule=data, return_predictions=False)


def _callbacks_that_predict(runner: Runner) -> list[str]:
    """The names of those with a hook for prediction. The `setup` of any other may expect the module that is trained."""
    hooks = [name for name in vars(Callback) if name.startswith("on_predict")]
    callbacks = zip(runner.callbacks, runner.new_callbacks(), strict=True)
    return [name for name, callback in callbacks if any(is_overridden(hook, callback, Callback) for hook in hooks)]


@dataclass(eq=False)
class _KeepOutputs(Callback):
    """Cuts the outputs of each batch up into those of its items, and hands them to `keep`."""

    counts: Sequence[int]
    keep: Callable[[Job, np.ndarray, float], None]
    advance: Callable[[int], None]

    def on_predict_batch_end(  # type: ignore[override]
        self, trainer: Any, module: Predictor, outputs: dict[str, Tensor], batch: object, index: int
    ) -> None:
        requests = trainer.datamodule.batches[index]
        for name, values in outputs.items():
            items = [request.item for request in requests if name in request.networks]
            parts = values.split([self.counts[item] for item in items])
            for item, part in zip(items, parts, strict=True):
                self.keep((name, item), part.numpy(), module.seconds[name] / len(items))
        self.advance(len(requests))
