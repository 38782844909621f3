"""Remove the spikes from spectra, and find their principal components."""

from dataclasses import dataclass

import numpy as np

from dem.imaging.arrays import kernel, reordering_kernel
from dem.runs.threads import in_slices

_NEIGHBOURS = 5  # a spike is replaced from this many bands on each side
_CLIP_AT = np.float32(3)  # a smooth peak is clipped at this many times the reach
_OUTLIER_SHARE = 0.005  # this share of spectra with the largest norms is not fitted: they may be faulty in every band


@dataclass(frozen=True)
class Cleaned:
    """Spectra after `Cleaning`, and their squared norms `lengths`. An incomplete spectrum is 0, with length NaN."""

    values: np.ndarray
    lengths: np.ndarray
    had_spikes: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> "Cleaned":
        return Cleaned(self.values[rows], self.lengths[rows], self.had_spikes[rows])

    def sound(self, labelled: np.ndarray) -> np.ndarray:
        """The spectra to fit on. Repaired and extreme ones would form a cluster, so they go unless they are most."""
        is_rare = (self.lengths > np.quantile(self.lengths, 1 - _OUTLIER_SHARE)) & ~labelled
        sound = ~(self.had_spikes | is_rare)
        return self.values[sound] if sound.mean() > 0.5 else self.values


@dataclass(frozen=True)
class Cleaning:
    """Centres spectra, and repairs each value that lies farther than `reach` from its band's `centre`.

    If such values run smoothly they come from a material, and are only clipped at three times the reach. Otherwise
    each becomes the median of the good values around it. Three in a row still add to the spectrum's squared norm.
    """

    centre: np.ndarray
    reach: np.ndarray  # for each band
    dead: np.ndarray  # bands without values, which are set to 0

    @classmethod
    def fit(cls, spectra: np.ndarray, labels: np.ndarray, despike: bool) -> "Cleaning":
        """Set the reach to 1.5 times the widest spread of any band, or wider where a labelled class needs that."""
        dead = np.isfinite(spectra).mean(axis=0) <= 0.5 * np.isfinite(spectra).mean(axis=0).max()
        whole = np.isfinite(spectra[:, ~dead]).all(axis=1)
        spectra, labels = np.where(dead, 0, spectra[whole]), labels[whole]
        low, centre, high = np.quantile(spectra, [0.1, 0.5, 0.9], axis=0) if whole.any() else np.zeros((3, len(dead)))
        reach = np.full(len(dead), 1.5 * (high - low).max() if despike and (high > low).any() else np.inf)
        for label in np.setdiff1d(labels, 0):
            reach = np.maximum(reach, 1.5 * np.quantile(np.abs(spectra[labels == label] - centre), 0.75, axis=0))
        return cls(centre.astype(np.float32), reach.astype(np.float32), dead)

    def __call__(self, spectra: np.ndarray) -> Cleaned:
        values, lengths = np.empty(spectra.shape, np.float32), np.empty(len(spectra), np.float32)
        had_spikes = np.empty(len(spectra), bool)

        def clean(part: slice) -> None:
            _clean(spectra[part], self.centre, self.reach, self.dead, values[part], lengths[part], had_spikes[part])

        in_slices(clean, len(spectra))
        return Cleaned(values, lengths, had_spikes)


@dataclass(frozen=True)
class Components:
    """The principal components of a set of spectra."""

    mean: np.ndarray
    variances: np.ndarray  # from the largest down
    axes: np.ndarray  # (bands, components)

    @classmethod
    def fit(cls, spectra: np.ndarray, smoothing: float = 0) -> "Components":
        """Fit to spectra that are smoothed by a Gaussian of `smoothing` bands. The axes then include that filter."""
        from scipy.ndimage import gaussian_filter1d

        blur = np.eye(spectra.shape[1])
        blur = gaussian_filter1d(blur, smoothing, axis=1) if smoothing else blur
        variances, axes = np.linalg.eigh(blur.T @ np.cov(spectra, rowvar=False) @ blur)
        axes = blur @ axes[:, ::-1]
        signs = np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(len(axes))])
        return cls(spectra.mean(axis=0), np.maximum(variances[::-1], 1e-12 * variances[-1]), axes * signs)

    @property
    def rank(self) -> int:
        """How many components stand clear of the noise, which is taken as the median variance; from 6 to 32."""
        return int(np.clip(np.count_nonzero(self.variances > 4 * np.median(self.variances)), 6, 32))


@reordering_kernel
def _clean(
    spectra: np.ndarray,
    centre: np.ndarray,
    reach: np.ndarray,
    dead: np.ndarray,
    out: np.ndarray,
    lengths: np.ndarray,
    had_spikes: np.ndarray,
) -> None:
    for pixel in range(len(spectra)):
        length, excess = np.float32(0), np.int32(0)
        for band in range(len(centre)):
            value = spectra[pixel, band] - centre[band]
            value = np.float32(0) if dead[band] else value
            out[pixel, band] = value
            length += value * value
            excess = np.int32(excess | (abs(value) > reach[band]))
        had_spikes[pixel] = False
        if not np.isfinite(length):
            out[pixel], length = 0, np.float32(np.nan)
        elif excess:
            length, had_spikes[pixel] = _repair(out[pixel], reach)
        lengths[pixel] = length


@kernel
def _repair(spectrum: np.ndarray, reach: np.ndarray) -> tuple[float, bool]:
    """Repair a centred spectrum in place, as `Cleaning` says. Returns its squared norm, and whether it had spikes."""
    bands, raw = len(spectrum), spectrum.copy()
    in_reach, length = np.abs(raw) <= reach, 0.0
    curvature = np.abs(raw[:-2] - 2 * raw[1:-1] + raw[2:])
    if 5 * curvature[~in_reach[1:-1]].sum() < np.abs(raw[1:-1])[~in_reach[1:-1]].sum():
        spectrum[:] = np.minimum(np.maximum(raw, -_CLIP_AT * reach), _CLIP_AT * reach)
        return float((spectrum * spectrum).sum()), False
    for band in range(bands):
        if not in_reach[band]:
            near = slice(max(band - _NEIGHBOURS, 0), band + _NEIGHBOURS + 1)
            spectrum[band] = np.median(raw[near][in_reach[near]]) if in_reach[near].any() else 0
        is_broad = not in_reach[band] and not in_reach[max(band - 1, 0) : band + 2].any()
        length += reach[band] ** 2 if is_broad else spectrum[band] ** 2
    return length, True
