"""The LightningModule that applies fixed networks: frozen backbones, trained classifiers and the Gabor bank."""

import math
import time
from collections.abc import Mapping, Sequence

import torch
from pytorch_lightning import LightningModule
from torch import Tensor, nn

from dem.data.datamodules import as_float32
from dem.nn.threads import map_over_cores
from dem.runs.errors import blaming
from dem.runs.threads import core_count

# How much a network takes at once. A CPU is fastest on what fits its cache, and a GPU on much.
_MOST_PIXELS = {"cpu": 2**18, "cuda": 2**21}
_MOST_ACTIVATIONS = {"cpu": 2**20, "cuda": 2**23}


class Predictor(LightningModule):
    """Applies several networks to one batch, so that its images are decoded once for all of them.

    Args:
        most_inputs: How many a network takes at once. By default that depends on their size and on the device.

    Attributes:
        seconds: The time that each network spent on the last batch, summed over the cores.
    """

    def __init__(self, networks: Mapping[str, nn.Module], most_inputs: int | None = None) -> None:
        super().__init__()
        self.names, self.networks = list(networks), nn.ModuleList(networks.values())
        self.most_inputs = most_inputs
        self.seconds: dict[str, float] = {}

    def predict_step(self, batch: Mapping[str, list[Tensor]]) -> dict[str, Tensor]:
        """Each network's outputs, on the CPU. The batch has its inputs as stacks, which may differ in shape."""
        jobs = [(name, part) for name, stacks in batch.items() for stack in stacks for part in self._parts(stack)]
        results = map_over_cores(self._timed_outputs, jobs, side_by_side=self.device.type == "cpu")
        outputs: dict[str, list[Tensor]] = {name: [] for name in batch}
        self.seconds = dict.fromkeys(batch, 0)
        for (name, _), (output, seconds) in zip(jobs, results, strict=True):
            outputs[name].append(output)
            self.seconds[name] += seconds
        return {name: torch.cat(parts) for name, parts in outputs.items()}

    def _timed_outputs(self, name: str, inputs: Tensor) -> tuple[Tensor, float]:
        start = time.perf_counter()
        with blaming(name):
            outputs = self.networks[self.names.index(name)](as_float32(inputs)).cpu()
        if outputs.dtype in (torch.bfloat16, torch.float16):
            outputs = outputs.float()
        return outputs, time.perf_counter() - start

    def _parts(self, stack: Tensor) -> Sequence[Tensor]:
        """Parts of even size. On a CPU, each core gets equally many."""
        if stack.dtype == torch.uint8:
            fitting = _MOST_PIXELS[stack.device.type] // math.prod(stack.shape[1:3])
        else:
            fitting = _MOST_ACTIVATIONS[stack.device.type] // math.prod(stack.shape[1:])
        count = math.ceil(len(stack) / (self.most_inputs or max(fitting, 1)))
        if stack.is_cpu:
            count = min(math.ceil(count / core_count()) * core_count(), len(stack))
        return stack.tensor_split(count)
