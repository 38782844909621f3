"""How bright a deposit is, and how much of the image it covers."""

import numpy as np

from dem.features.colour import histogram_statistics
from dem.features.family import Family
from dem.imaging.picture import Picture


class Intensity(Family):
    """Grey-level mean and deviation after background subtraction, and the foreground fraction."""

    kind: str = "intensity"

    def columns(self) -> list[str]:
        return ["grey_mean", "grey_sd", "foreground_fraction"]

    def measure(self, picture: Picture) -> np.ndarray:
        flat = picture.flat
        foreground = flat.foreground() if flat.region is None else flat.foreground()[flat.region]
        fraction = np.count_nonzero(foreground) / foreground.size if foreground.size else np.nan
        return np.append(histogram_statistics(flat.pixels, flat.region)[:2], fraction)
