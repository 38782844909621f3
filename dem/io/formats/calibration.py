"""Where microscopes write the size of a pixel, and how much of the image their data bar takes."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from dem.io.formats.units import UNKNOWN, from_resolution, micrometres

PixelSize = tuple[float, float]  # across and down, in micrometres

_TESCAN_TAG, _PHENOM_TAG = 50431, 34683
_NUMBER = r"(\d*\.?\d+(?:[eE][-+]?\d+)?)"


def tiff_pixel_size(tiff: tifffile.TiffFile, series: tifffile.TiffPageSeries) -> PixelSize:
    """Take the pixel size from the first source that has it: OME, ImageJ, a vendor's tags, the resolution tags."""
    for source in (_ome, _imagej, _fei, _zeiss, _tescan, _phenom, _metamorph, _micro_manager, _known_to_tifffile):
        with suppress(KeyError, TypeError, ValueError, ZeroDivisionError):  # the file has no such metadata
            if (size := source(tiff, series))[0] > 0:
                return size
    page = series.keyframe
    unit = {2: "inch", 3: "cm", 4: "mm", 5: "um"}.get(page.resolutionunit, "")
    return from_resolution(page.resolution[0], unit), from_resolution(page.resolution[1], unit)


def scanned_rows(tiff: tifffile.TiffFile) -> int | None:
    """How many rows lie above an electron microscope's data bar, if the file says."""
    height = tiff.pages.first.imagelength
    fei: Any = tiff.fei_metadata or {}
    if bar := fei.get("PrivateFei", {}).get("DatabarHeight"):
        return height - int(bar)
    if rows := fei.get("Image", {}).get("ResolutionY"):
        return int(rows)
    stated = _tag_text(tiff, _TESCAN_TAG) + _tag_text(tiff, _PHENOM_TAG)
    bar = re.search(r"(?:ImageStripSize=|<databarHeight>)(\d+)", stated)
    return height - int(bar[1]) if bar else None


def sidecar_pixel_size(image: Path) -> PixelSize:
    """Read the pixel size from the text file that Hitachi's and JEOL's electron microscopes write beside an image."""
    sidecar = image.with_suffix(".txt")
    if not sidecar.is_file():
        return UNKNOWN
    with sidecar.open("rb") as file:
        text = file.read(20_000).replace(b"\0", b"").decode("latin-1")  # the keys are ASCII, in UTF-16 too
    if "[SemImageFile]" in text and (hitachi := re.search(rf"^PixelSize={_NUMBER}", text, re.MULTILINE)):
        return _square(float(hitachi[1]), "nm")
    bar, marker = re.search(rf"SM_MICRON_BAR {_NUMBER}", text), re.search(rf"SM_MICRON_MARKER {_NUMBER}(\w+)", text)
    return _square(float(marker[1]) / float(bar[1]), marker[2]) if bar and marker and float(bar[1]) else UNKNOWN


def _ome(tiff: Any, series: Any) -> PixelSize:
    if not tiff.ome_metadata:
        return UNKNOWN
    images = tifffile.xml2dict(tiff.ome_metadata)["OME"]["Image"]
    stated = (images[0] if isinstance(images, list) else images)["Pixels"]
    across = micrometres(stated.get("PhysicalSizeX", np.nan), stated.get("PhysicalSizeXUnit", "um"))
    down = micrometres(stated.get("PhysicalSizeY", np.nan), stated.get("PhysicalSizeYUnit", "um"))
    return across, down


def _imagej(tiff: Any, series: Any) -> PixelSize:
    stated, (columns, rows) = tiff.imagej_metadata, series.keyframe.resolution
    unit = str(stated["unit"])
    return micrometres(1 / columns, unit), micrometres(1 / rows, str(stated.get("yunit", unit)))


def _fei(tiff: Any, series: Any) -> PixelSize:
    scan = tiff.fei_metadata["Scan"]
    return micrometres(scan["PixelWidth"], "m"), micrometres(scan.get("PixelHeight", scan["PixelWidth"]), "m")


def _zeiss(tiff: Any, series: Any) -> PixelSize:
    """`ap_pixel_size` refers to an image that is 1,024 pixels wide, whatever the real width."""
    stated = tiff.sem_metadata
    if "ap_image_pixel_size" in stated:
        return _square(*stated["ap_image_pixel_size"][1:])
    _, length, unit = stated["ap_pixel_size"]
    return _square(length * 1024 / series.keyframe.imagewidth, unit)


def _tescan(tiff: Any, series: Any) -> PixelSize:
    stated = dict(re.findall(rf"PixelSize([XY])={_NUMBER}", _tag_text(tiff, _TESCAN_TAG)))
    return micrometres(float(stated["X"]), "m"), micrometres(float(stated["Y"]), "m")


def _phenom(tiff: Any, series: Any) -> PixelSize:
    stated = re.search(rf'<pixelWidth unit="(\w+)">{_NUMBER}', _tag_text(tiff, _PHENOM_TAG))
    return _square(float(stated[2]), stated[1]) if stated else UNKNOWN


def _metamorph(tiff: Any, series: Any) -> PixelSize:
    plane = tiff.metaseries_metadata["PlaneInfo"]
    unit = plane["spatial-calibration-units"] if plane["spatial-calibration-state"] else ""
    return micrometres(plane["spatial-calibration-x"], unit), micrometres(plane["spatial-calibration-y"], unit)


def _micro_manager(tiff: Any, series: Any) -> PixelSize:
    return _square(series.keyframe.tags.valueof("MicroManagerMetadata")["PixelSizeUm"], "um")


def _known_to_tifffile(tiff: Any, series: Any) -> PixelSize:
    """Zeiss's LSM, Olympus's SIS and FluoView, MetaMorph's STK, and slide scanners."""
    is_vendors = series.kind not in ("generic", "uniform", "shaped", "ome", "imagej")
    return (is_vendors and series.mpp) or UNKNOWN


def _square(length: float, unit: str) -> PixelSize:
    return micrometres(length, unit), micrometres(length, unit)


def _tag_text(tiff: tifffile.TiffFile, code: int) -> str:
    value = tiff.pages.first.tags.valueof(code, "")
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)
