"""What a run shows in TensorBoard, and in any other of Lightning's loggers."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image
from pytorch_lightning.loggers import CSVLogger, Logger, TensorBoardLogger
from sklearn.decomposition import PCA

from dem.data.pixels import CachedPixels
from dem.imaging.picture import reduced
from dem.runs.errors import DemError
from dem.runs.folder import Run
from dem.runs.lazy_config import LazyConfig

_COMPONENTS = 50  # of an embedding, which is written as text
_MAX_POINTS = 2000  # more make the projector slow


class RunLoggers:
    """The loggers of a run. All get its curves, settings and metrics, and TensorBoard its pictures too."""

    def __init__(self, run: Run, loggers: Mapping[str, LazyConfig]) -> None:
        self.run = run
        self.all = [_logger(name, config, run) for name, config in loggers.items()]
        with warnings.catch_warnings():
            # The CSV logger warns of deleting any files in its folder. Those are a user's, and it leaves them alone.
            warnings.filterwarnings("ignore", "Experiment logs directory")
            experiments = [
                (logger, logger.experiment) for logger in self.all if isinstance(logger, CSVLogger | TensorBoardLogger)
            ]
        self._writers = [writer for logger, writer in experiments if isinstance(logger, TensorBoardLogger)]

    def __enter__(self) -> "RunLoggers":
        return self

    def __exit__(self, error: object, *_: object) -> None:
        for logger in self.all:
            logger.finalize("failed" if error else "success")

    def figure(self, name: str) -> None:
        for writer in self._writers:
            with Image.open(self.run.folder / "figures" / f"{name}.png") as picture:
                pixels = np.array(picture.convert("RGB").reduce(2))
            writer.add_image(f"figures/{name}", pixels, dataformats="HWC")

    def embedding(self, embeddings: np.ndarray, patches: pd.DataFrame, pixels: CachedPixels) -> None:
        rows = np.sort(np.random.default_rng(0).permutation(len(patches))[:_MAX_POINTS])
        thumbnails = torch.from_numpy(np.stack([reduced(patch, 32) for patch in pixels[rows]]))[:, None] / 255
        facts = patches.iloc[rows][["label", "cluster", "family", "path"]].astype(str).replace(r"\s", " ", regex=True)
        leading = PCA(min(_COMPONENTS, len(rows), embeddings.shape[1]), random_state=0).fit_transform(embeddings[rows])
        rounded = leading.astype(np.float64).round(4)
        for writer in self._writers:
            writer.add_embedding(
                rounded, facts.to_numpy().tolist(), thumbnails, tag="patches", metadata_header=list(facts)
            )

    def summary(self, metrics: dict[str, Any]) -> None:
        """The run's settings with its final metrics, for the hyperparameter view."""
        numbers = {f"final/{name}": float(value) for name, value in metrics.items() if isinstance(value, int | float)}
        for logger in self.all:
            if isinstance(logger, TensorBoardLogger):
                logger.log_hyperparams(self.run.config, numbers, step=0)
            else:
                logger.log_hyperparams(self.run.config)
                logger.log_metrics(numbers, step=0)


def _logger(name: str, config: LazyConfig, run: Run) -> Logger:
    logger = config.root if isinstance(config.root, Logger) else config.build(save_dir=str(run.folder))
    if not isinstance(logger, Logger):
        raise DemError(f"logger.{name} must be a subclass of pytorch_lightning.loggers.Logger.")
    return logger
