"""What a run shows in TensorBoard."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image
from pytorch_lightning.loggers import TensorBoardLogger

from dem.runs.cache import Arrays
from dem.runs.folder import TENSORBOARD, Run

_MAX_POINTS = 2000  # more make the projector slow


class Board:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.logger = TensorBoardLogger(run.folder, name="", version=TENSORBOARD, default_hp_metric=False)
        self._logged: Counter[str] = Counter()

    def __enter__(self) -> "Board":
        return self

    def __exit__(self, *error: object) -> None:
        self.logger.finalize("finished")

    def curves(self, title: str, curves: Arrays) -> None:
        """Log the epochs of these curves that are new."""
        for name, values in curves.items():
            tag = f"{title}/{name}"
            for epoch in range(self._logged[tag], len(values)):
                self.logger.log_metrics({tag: values[epoch]}, epoch + 1)
            self._logged[tag] = len(values)

    def figure(self, name: str) -> None:
        with Image.open(self.run.folder / "figures" / f"{name}.png") as picture:
            pixels = np.array(picture.convert("RGB").reduce(2))
        self.logger.experiment.add_image(f"figures/{name}", pixels, dataformats="HWC")

    def embedding(self, embeddings: np.ndarray, patches: pd.DataFrame, pixels: np.ndarray) -> None:
        rows = np.sort(np.random.default_rng(0).permutation(len(patches))[:_MAX_POINTS])
        thumbnails = torch.nn.functional.adaptive_avg_pool2d(torch.from_numpy(pixels[rows, None]) / 255, 48)
        facts = patches.iloc[rows][["label", "cluster", "family", "path"]].astype(str).replace(r"\s", " ", regex=True)
        rounded = embeddings[rows].astype(np.float64).round(4)  # they are written as text
        self.logger.experiment.add_embedding(
            rounded, facts.to_numpy().tolist(), thumbnails, tag="patches", metadata_header=list(facts)
        )

    def summary(self, metrics: dict[str, Any]) -> None:
        """The run's settings with its final metrics, for the hyperparameter view."""
        numbers = {f"final/{name}": float(value) for name, value in metrics.items() if isinstance(value, int | float)}
        self.logger.log_hyperparams(self.run.config, numbers, step=0)
