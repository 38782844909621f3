"""The networks of recognition imaging: one that learns, and one that holds all that prediction needs."""

from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader

from dem.features.spectra import Cleaning
from dem.models.inference import measuring
from dem.models.training import Learner
from dem.runs.cache import Arrays

_BATCH, _STEPS = 256, 100  # an epoch is this many steps, however few pixels are labelled


class SpectralNetwork(Learner):
    """A perceptron on the components of a spectrum.

    With `classic`, it has sigmoid units and is trained on squared error, as in Nikiforov et al. (2009).
    """

    def __init__(
        self, inputs: np.ndarray, labels: np.ndarray, hidden: tuple[int, ...], classic: bool, epochs: int, seed: int
    ) -> None:
        super().__init__(_BATCH * _STEPS, epochs, _BATCH, seed)
        self.classic = classic
        self.register_buffer("inputs", torch.tensor(inputs, dtype=torch.float32), persistent=False)
        self.register_buffer("labels", torch.tensor(labels), persistent=False)
        torch.manual_seed(seed)
        self.layers = nn.ModuleList(
            nn.Linear(*sizes) for sizes in pairwise([inputs.shape[1], *hidden, labels.max() + 1])
        )

    def train_dataloader(self) -> DataLoader:
        count = len(self.get_buffer("labels"))
        offset = self.current_epoch * self.rows  # so that more pixels than an epoch's all get their turn
        return DataLoader([(rows + offset) % count for rows in self.batch_rows()], batch_size=None)  # type: ignore[arg-type]

    def training_step(self, rows: Tensor, index: int) -> Tensor:
        values, labels = self.get_buffer("inputs")[rows], self.get_buffer("labels")[rows]
        if not self.classic:
            values = values + 0.05 * torch.randn_like(values)
        outputs = forward([(layer.weight, layer.bias) for layer in self.layers], values, self.classic)  # type: ignore[misc]
        if self.classic:
            loss = nn.functional.mse_loss(outputs, nn.functional.one_hot(labels, outputs.shape[1]).to(outputs))
        else:
            loss = nn.functional.cross_entropy(outputs, labels, label_smoothing=0.1)
        return self.record(index, loss, outputs.argmax(dim=1) == labels)

    def configure_optimizers(self) -> Any:
        rate, decay = (0.05, 0.0) if self.classic else (0.01, 0.3)
        return self.optimise([{"params": list(self.parameters()), "lr": rate}], decay)


def forward(layers: list[tuple[Tensor, Tensor]], values: Tensor, classic: bool) -> Tensor:
    for weight, bias in layers[:-1]:
        values = nn.functional.linear(values, weight, bias)
        values = values.sigmoid_() if classic else values.relu_()
    return nn.functional.linear(values, *layers[-1])


class Recogniser:
    """From raw spectra to classes, each pixel by itself. `state` is what is stored of it.

    Where the state has limits, a spectrum is recognised if it lies within that of some class in the leading
    components, and has no more left over outside them than training spectra had.
    """

    def __init__(self, state: Arrays, device: torch.device) -> None:
        self.state, self.device = state, device
        self.cleaning = Cleaning(state["centre"], state["reach"], state["dead"])
        self.tensors = {name: torch.tensor(a, dtype=torch.float32, device=device) for name, a in state.items()}
        depth = sum(name.endswith(".bias") for name in state)
        self.layers = [(self.tensors[f"layers.{k}.weight"], self.tensors[f"layers.{k}.bias"]) for k in range(depth)]

    def __call__(self, spectra: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The class of each spectrum (0 if unrecognised or missing), and its leading components (NaN if missing)."""
        cleaned, lengths = self.cleaning(spectra)
        step = 4096 if self.device.type == "cpu" else 2**16
        with measuring(self.device):
            batches = zip(torch.from_numpy(cleaned).split(step), torch.from_numpy(lengths).split(step), strict=True)
            results = [self._judge(batch.to(self.device), length.to(self.device)) for batch, length in batches]
            index, leading = (torch.cat(parts).cpu().numpy() for parts in zip(*results, strict=True))
        leading[np.isnan(lengths)] = np.nan
        return np.append(0, self.state["classes"])[index], leading

    def _judge(self, cleaned: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        known = self.tensors
        leading = cleaned @ known["axes"]
        projected = cleaned @ known["projection"] if "projection" in known else leading
        outputs = forward(self.layers, projected, bool(self.state["classic"]))
        recognised = ~lengths.isnan()
        if "limits" in known:
            recognised &= (torch.cdist(leading / known["spread"], known["centres"]) <= known["limits"]).any(dim=1)
            recognised &= lengths - leading.square().sum(dim=1) <= known["residual_limit"]
        return (outputs.argmax(dim=1) + 1) * recognised, leading
