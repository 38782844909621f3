"""How many micrometres a pixel covers, and the rule that one study has one magnification."""

from pathlib import Path

import numpy as np
import pandas as pd
import tifffile
from PIL import Image

from dem.data.reader import is_tiff
from dem.runs.errors import DemError, bullets

TOLERANCE = 0.02
_MICROMETRES = {"nm": 1e-3, "um": 1, "µm": 1, "μm": 1, "\\u00B5m": 1, "micron": 1, "microns": 1, "mm": 1e3, "cm": 1e4}
_COARSEST = 20  # micrometres; above it, a resolution tag is the 72 or 300 dpi that programs write for printing


def read_pixel_size(path: Path) -> float:
    """From OME or ImageJ metadata, or a resolution tag; NaN if the file does not say."""
    if not is_tiff(path):
        with Image.open(path) as image:
            return _from_resolution(float(image.info.get("dpi", (0, 0))[0]) / 25_400)
    with tifffile.TiffFile(path, _multifile=False) as tiff:
        if tiff.ome_metadata:
            images = tifffile.xml2dict(tiff.ome_metadata)["OME"].get("Image", {})
            pixels = (images[0] if isinstance(images, list) else images).get("Pixels", {})
            return pixels.get("PhysicalSizeX", np.nan) * _MICROMETRES.get(pixels.get("PhysicalSizeXUnit", "um"), np.nan)
        page, unit = tiff.pages.first, (tiff.imagej_metadata or {}).get("unit")
        if unit in _MICROMETRES and page.resolution[0]:
            return _MICROMETRES[unit] / page.resolution[0]
        return _from_resolution(page.resolution[0] / {2: 25_400, 3: 10_000}.get(page.resolutionunit, np.inf))


def common_pixel_size(table: pd.DataFrame, resample_um: float | None) -> float | None:
    """The pixel size at which all images are analysed; None if unknown."""
    sizes = table.pixel_size_um
    if resample_um:
        if sizes.isna().any():
            raise DemError(
                f"data.resample_um needs the pixel size of every image, and these have none:"
                f"{bullets(table.path[sizes.isna()][:10])}Give it in a pixel_size_um column of the manifest."
            )
        return resample_um
    if sizes.max() > sizes.min() * (1 + TOLERANCE):
        ends = (f"{table.path[row]}: {sizes[row]:.4g} µm" for row in (sizes.idxmin(), sizes.idxmax()))
        raise DemError(
            f"The images have different magnifications, so their textures cannot be compared:{bullets(ends)}"
            f"data.resample_um={sizes.max():.4g} brings them to one pixel size. If the files are wrong, "
            "give the true size in data.pixel_size_um."
        )
    return float(sizes.median()) if sizes.notna().any() else None


def _from_resolution(pixels_per_micrometre: float) -> float:
    return 1 / pixels_per_micrometre if pixels_per_micrometre > 1 / _COARSEST else np.nan
