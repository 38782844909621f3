"""Fitting a recogniser: the projection, the network, and the limits of what is known."""

from dataclasses import asdict, dataclass

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans

from dem.data.datamodules import Batches, StoredViews, TrainingDataModule
from dem.data.splits import stratified_positions
from dem.runs.cache import Arrays
from dem.runs.errors import DemError
from dem.studies.recognition.recogniser import Recogniser
from dem.studies.recognition.settings import Recognition, Size, Spectra
from dem.studies.recognition.spectra import Components
from dem.tasks.spectral_network import SpectralNetwork
from dem.training.fitting import fit, optimizer_factory
from dem.training.runner import Runner

_BATCH, _STEPS = 256, 100  # an epoch is this many steps, however few pixels are labelled
_VALIDATED_FROM = 500  # pixels of each class


@dataclass(frozen=True)
class RecognitionFitter:
    settings: Recognition
    spectra: Spectra
    runner: Runner

    def choose_size(self, rows: np.ndarray) -> tuple[Size, pd.DataFrame]:
        """The smallest candidate within half a point of the best, on a random fifth of `rows`; and all tried."""
        training, validation = self.without_validation(rows)
        tried: dict[Size, float] = {}
        for size in self.settings.sizes(self.spectra.components):
            if not tried or max(tried.values()) < 0.995:
                state = self._network(training, validation, size, f"Candidate {len(tried) + 1}")
                tested = validation if len(validation) else training
                tried[size] = (self.predict(state, tested) == self.spectra.labels[tested]).mean()
        chosen = next(size for size, accuracy in tried.items() if accuracy >= max(tried.values()) - 0.005)
        table = pd.DataFrame(asdict(size) | {"accuracy": a, "chosen": size == chosen} for size, a in tried.items())
        return chosen, table.assign(hidden=[" + ".join(map(str, size.hidden)) or "no" for size in tried])

    def without_validation(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        labels = self.spectra.labels[rows]
        validation = stratified_positions(labels, np.arange(len(rows)), np.random.default_rng(self.runner.seed)) < 0.2
        validation &= np.isin(labels, labels[~validation])
        return rows[~validation], rows[validation]

    def fit(self, rows: np.ndarray, size: Size, title: str) -> Arrays:
        """The state of a `Recogniser` that is trained on these rows."""
        is_large = np.unique(self.spectra.labels[rows], return_counts=True)[1].min() >= _VALIDATED_FROM
        validates = is_large or self.settings.classic or self.runner.watches_validation
        training, validation = self.without_validation(rows) if validates else (rows, rows[:0])
        return self._network(training, validation, size, title) | self._limits(rows)

    def predict(self, state: Arrays, rows: np.ndarray) -> np.ndarray:
        return Recogniser(state)(self.spectra.raw[rows])[0]

    def cluster(self) -> Arrays:
        """The state of a `Recogniser` that gives the nearest k-means centre, the largest cluster first."""
        state = self._shared()
        means = KMeans(self.settings.clusters, n_init=10, random_state=self.runner.seed).fit(
            self.spectra.sound @ state["axes"]
        )
        centres = means.cluster_centers_[np.argsort(-np.bincount(means.labels_), kind="stable")]
        layer = {"layers.0.weight": centres, "layers.0.bias": -np.square(centres).sum(axis=1) / 2}
        return state | layer | {"classes": np.arange(len(centres)) + 1}

    def _shared(self) -> Arrays:
        components = self.spectra.components
        leading = components.axes[:, : components.rank]
        return asdict(self.spectra.cleaning) | {"axes": leading, "classic": np.array(self.settings.classic)}

    def _network(self, training: np.ndarray, validation: np.ndarray, size: Size, title: str) -> Arrays:
        rows = np.concatenate([training, validation])
        values, classic = self.spectra.cleaned.values, self.settings.classic
        components = Components.fit(self.spectra.sound, size.smoothing) if size.smoothing else self.spectra.components
        variances, axes = components.variances[: size.components], components.axes[:, : size.components]
        # Full whitening would raise the noise in the last components to the level of the first.
        scales = variances**-0.5 if classic else 6 * variances**-0.25 / np.sqrt(np.sqrt(variances).sum())
        classes, labels = np.unique(self.spectra.labels[rows], return_inverse=True)
        centre = components.mean @ axes
        inputs = ((values[rows] @ axes - centre) * scales).astype(np.float32)

        state = self._shared() | self._trained(inputs, labels, len(training), size.hidden, title)
        # Scaling and centring go into the first layer, and one projection serves twice where it can.
        first = state["layers.0.weight"] * scales
        state["layers.0.bias"] = state["layers.0.bias"] - first @ centre
        is_leading = not size.smoothing and size.components == state["axes"].shape[1]
        return state | {"classes": classes, "layers.0.weight": first} | ({} if is_leading else {"projection": axes})

    def _trained(
        self, inputs: np.ndarray, labels: np.ndarray, count: int, hidden: tuple[int, ...], title: str
    ) -> Arrays:
        """The first `count` rows train, and the others validate."""
        settings, rows = self.settings, np.arange(len(inputs))
        batches = Batches(rows[:count], _BATCH, self.runner.seed, epoch_size=_BATCH * _STEPS)
        data = TrainingDataModule(StoredViews(inputs[None], labels), batches, validation=rows[count:])
        optimizer = optimizer_factory(self.runner, settings.optimizer, weight_decay=0 if settings.classic else 0.3)
        widths = [inputs.shape[1], *hidden, int(labels.max()) + 1]
        key = inputs, labels, count, hidden, settings.classic

        def make_module() -> SpectralNetwork:
            module = settings.module.build(widths=widths, classic=settings.classic, optimizer=optimizer)
            if getattr(type(module), "forward", None) is not SpectralNetwork.forward:  # a `Recogniser` applies it
                raise DemError("model.module must be a subclass of dem.SpectralNetwork that keeps its `forward`.")
            return module

        weights, _ = fit(
            self.runner, make_module, data, settings.epochs, key, title, [settings.module, settings.optimizer]
        )
        return weights

    def _limits(self, rows: np.ndarray) -> Arrays:
        """Distances are in units of the spread within classes. A small class gets at least the common limit."""
        values, labels = self.spectra.cleaned.values[rows].astype(np.float64), self.spectra.labels[rows]
        leading = values @ self._shared()["axes"]
        by_class = pd.DataFrame(leading).groupby(labels)
        deviations = leading - by_class.transform("mean").to_numpy()
        # A few pixels understate their spread, so it is never below that of the first component left out.
        floor = self.spectra.components.variances[min(leading.shape[1], values.shape[1] - 1)]
        spread = np.sqrt(np.maximum(np.square(deviations).sum(axis=0) / max(len(rows) - len(by_class), 1), floor))
        distances = pd.Series(np.linalg.norm(deviations / spread, axis=1))
        common = max(distances.quantile(0.99), np.sqrt(leading.shape[1]) + 2)
        lengths = self.spectra.cleaned.lengths[rows]
        residual = np.quantile(lengths - np.square(leading).sum(axis=1), 0.995)
        return {
            "centres": by_class.mean().to_numpy() / spread,
            "spread": spread,
            "limits": self.settings.tolerance * np.maximum(distances.groupby(labels).quantile(0.99).to_numpy(), common),
            "residual_limit": np.array(
                self.settings.tolerance**2 * residual + 1e-4 * lengths.max()
            ),  # with float32's error
        }
