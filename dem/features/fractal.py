"""Fractal measures of the foreground."""

import cv2
import numpy as np
from pydantic import Field

from dem.features.family import Family
from dem.features.lcfd import Window, lcfd
from dem.imaging.picture import Picture


class Fractal(Family):
    """The local connected fractal dimension (mean, deviation) and the `box_measures`; NaN without foreground."""

    kind: str = "fractal"
    window: Window = 31
    largest_box: int = Field(default=64, ge=4)
    least_inside: float = Field(default=0.75, gt=0, le=1)

    def columns(self) -> list[str]:
        return ["lcfd_mean", "lcfd_sd", "box_dimension", "mass_dimension", "lacunarity"]

    def measure(self, picture: Picture) -> np.ndarray:
        foreground, region = picture.flat.foreground(), picture.region
        counted = foreground if region is None else foreground & region
        if not counted.any():
            return np.full(5, np.nan)
        values = lcfd(foreground[None], self.window)[0][counted].astype(np.float64)
        from_boxes = box_measures(counted, region, self.largest_box, self.least_inside)
        return np.array([values.mean(), values.std(), *from_boxes])


def box_measures(
    mask: np.ndarray, region: np.ndarray | None = None, largest: int = 64, least_inside: float = 1
) -> tuple[float, float, float]:
    """Measure the masses m of the boxes in grids of sides e = 2, 4, ..., `largest`, but at most half the image.

    Returns:
        The box-counting dimension: minus the slope of ln (boxes with m > 0) on ln e.
        The mass dimension: the slope of ln (sum m^2 / sum m), the mass of the box that a foreground pixel lies in.
        Lacunarity: (sd / mean)^2 of m, averaged over e. Only whole boxes count that have at least the share
            `least_inside` in the `region`, and m is then the mass per area of that part.

    >>> [round(value, 6) for value in box_measures(np.ones((128, 128), bool))]
    [2.0, 2.0, 0.0]
    """
    sides = 2 ** np.arange(1, int(np.log2(max(min(largest, min(mask.shape) // 2), 4))) + 1)
    padding = [(0, -length % sides[-1]) for length in mask.shape]  # completes the boxes at the right and the bottom
    inside = np.ones_like(mask) if region is None else region
    mass_integral, area_integral = (cv2.integral(np.pad(part, padding).view(np.uint8)) for part in (mask, inside))
    counts, typical_masses, lacunarities = [], [], []
    for side in sides.tolist():
        masses, areas = _box_sums(mass_integral, side), _box_sums(area_integral, side)
        occupied = masses[masses > 0].astype(np.float64)
        counts.append(len(occupied))
        typical_masses.append(np.square(occupied).sum() / occupied.sum())
        whole = np.s_[: mask.shape[0] // side, : mask.shape[1] // side]
        if not masses[whole].size:
            continue
        density = masses[whole] if region is None else cv2.divide(masses[whole], areas[whole], dtype=cv2.CV_32F)
        mean, sd = cv2.meanStdDev(density, mask=(areas[whole] >= least_inside * side**2).view(np.uint8))
        if mean.item():
            lacunarities.append((sd.item() / mean.item()) ** 2)
    box_slope, mass_slope = np.polyfit(np.log(sides), np.log([counts, typical_masses]).T, 1)[0]
    return -float(box_slope), float(mass_slope), float(np.mean(lacunarities)) if lacunarities else np.nan


def _box_sums(integral: np.ndarray, side: int) -> np.ndarray:
    """The number of set pixels in each box of a grid, from the integral image of a mask."""
    return np.diff(np.diff(integral[::side, ::side], axis=0), axis=1)
