"""Files of the kinds that users of similar tools have reported."""

import datetime
import json

import cv2
import numpy as np
import pandas as pd
import pytest
import tifffile
from openpyxl import Workbook
from PIL import Image
from roifile import ROI_OPTIONS, ROI_TYPE, ImagejRoi

import dem
from dem.io.manifest import read_manifest
from dem.io.masks import read_mask
from dem.io.reader import read_photograph
from tests.helpers import load, measure_table, noise, save, save_set
from tests.ordinary_sets import SHAPE, distance, make

SCANS = [pixels for pixels, _ in make("close-ups of a sparse deposit", 3)]
MEASURED = slice("grey_mean", "lacunarity")


def tag(code, text):
    return code, "s", 0, text, False


def data_bar(ground=0, ink=255, height=36):
    bar = np.full((height, SHAPE[1]), ground, np.uint8)
    cv2.putText(bar, "10 kV  WD 7.9 mm  x600", (6, 24), cv2.FONT_HERSHEY_SIMPLEX, 0.5, ink)
    bar[12:16, 300:380] = ink
    return bar


def ruled(bar):
    bar[[0, -1]], bar[:, ::100] = 255, 255
    return bar


def fei(path, pixels):
    """Its bar is as noisy as the scan, so only the tag shows it."""
    text = "[Scan]\r\nPixelWidth=5e-07\r\nPixelHeight=5e-07\r\n[PrivateFei]\r\nDatabarHeight=36\r\n"
    tifffile.imwrite(path, np.vstack([pixels, noise(0, (36, 400)) // 2]), extratags=[tag(34682, text)], metadata=None)


def written(change, **options):
    return lambda path, pixels: tifffile.imwrite(path, change(pixels), **options)


def with_alpha(path, pixels):
    Image.fromarray(np.dstack([np.pad(pixels, 30, "reflect"), np.pad(np.full_like(pixels, 255), 30)])).save(path, "PNG")


def with_no_data(path, pixels):
    values = np.pad(pixels.astype(np.float32), ((0, 0), (0, 50)), constant_values=-9999)
    tifffile.imwrite(path, values, extratags=[tag(42113, "-9999")])


def imagej(**options):
    return {"description": "ImageJ=1.54f\n", "metadata": None, **options}


FIRE = (np.stack([np.arange(256) * k for k in (3, 1.5, 1)]).clip(0, 255) * 257).astype(np.uint16)
WRITERS = {
    "FEI's data bar": fei,
    "a black data bar": written(lambda pixels: np.vstack([pixels, data_bar()])),
    "a white data bar": written(lambda pixels: np.vstack([pixels, data_bar(255, 0)])),
    "a grey data bar on top": written(lambda pixels: np.vstack([data_bar(128), pixels])),
    "a ruled data bar": written(lambda pixels: np.vstack([pixels, ruled(data_bar())])),
    "a data bar in 16 bits": written(lambda pixels: np.vstack([pixels, data_bar()]) * np.uint16(257)),
    "a white margin": written(lambda pixels: np.pad(pixels, 25, constant_values=255)),
    "black sides": written(lambda pixels: np.pad(pixels, ((0, 0), (60, 60)))),
    "a transparent margin": with_alpha,
    "no data": with_no_data,
    "an inverting LUT": written(np.array, **imagej(photometric="miniswhite")),
    "an inverting LUT in 16 bits": written(lambda pixels: pixels * np.uint16(16), **imagej(photometric="miniswhite")),
    "a colour LUT": written(np.array, **imagej(photometric="palette", colormap=FIRE)),
}


@pytest.fixture(scope="module")
def clean(tmp_path_factory, cache):
    scratch = tmp_path_factory.mktemp("clean")
    return measure_table(cache, scratch, root=save_set(scratch / "data", SCANS)).loc[:, MEASURED]


def measured(write, ending, tmp_path, cache):
    for number, pixels in enumerate(SCANS):
        (folder := tmp_path / "data" / "AB"[number % 2]).mkdir(parents=True, exist_ok=True)
        write(folder / f"{number:02}{ending}", pixels)
    return measure_table(cache, tmp_path, root=tmp_path / "data").loc[:, MEASURED]


@pytest.mark.parametrize("case", WRITERS)
def test_only_the_picture_is_measured(case, clean, tmp_path, cache):
    pd.testing.assert_frame_equal(measured(WRITERS[case], ".tif", tmp_path, cache), clean, rtol=1e-6)


def test_a_data_bar_in_a_jpeg(tmp_path, cache):
    plain = measured(lambda path, pixels: save(path, pixels, quality=85), ".jpg", tmp_path / "plain", cache)
    marked = measured(lambda path, p: save(path, np.vstack([p, data_bar()]), quality=85), ".jpg", tmp_path, cache)
    np.testing.assert_allclose(marked, plain, rtol=0.05)


def turned(pixels):
    turn = cv2.getRotationMatrix2D((200, 150), 12, 1)
    return cv2.warpAffine(pixels, turn, (400, 300)), cv2.warpAffine(np.ones_like(pixels), turn, (400, 300)) > 0


def turned_on_white(pixels):
    """White crystals lie along the fill."""
    pixels, covered = turned(np.where(pixels > np.quantile(pixels, 0.93), 255, pixels).astype(np.uint8))
    return np.where(covered, pixels, 255).astype(np.uint8), covered


def without_a_tile(pixels):
    covered = np.ones(SHAPE, bool)
    covered[200:, 250:] = False
    return pixels * covered, covered


@pytest.mark.parametrize("change", [turned, turned_on_white, without_a_tile])
def test_the_fill_that_turning_or_stitching_leaves_is_not_measured(change, tmp_path, cache):
    pixels, covered = change(SCANS[0])
    usable = load(cache, root=save_set(tmp_path, [pixels])).picture(0, dem.Preparation()).usable
    assert not usable[~covered].any()
    assert usable[covered].mean() > 0.95


def test_the_whole_frame_can_be_asked_for(tmp_path, cache):
    root = save_set(tmp_path, [np.vstack([SCANS[0], data_bar()])])
    assert [load(cache, root=root, region=region).table.height[0] for region in ("auto", "image")] == [300, 336]


ZEISS = "0\r\n0\r\nAP_PIXEL_SIZE\r\nPixel Size = 31.25 nm\r\n"
METAMORPH = "".join(
    f'<prop id="spatial-calibration-{name}" type="{kind}" value="{value}"/>'
    for name, kind, value in [
        ("state", "bool", "on"),
        ("x", "float", 0.5),
        ("y", "float", 0.5),
        ("units", "string", "um"),
    ]
)
SIZES = {
    "FEI": {"extratags": [tag(34682, "[Scan]\r\nPixelWidth=5e-07\r\nPixelHeight=5e-07\r\n")]},
    "Zeiss": {"extratags": [tag(34118, f"{ZEISS}AP_IMAGE_PIXEL_SIZE\r\nImage Pixel Size = 500.0 nm\r\n")]},
    "older Zeiss": {"extratags": [tag(34118, ZEISS)]},
    "TESCAN": {"extratags": [tag(50431, "Device=MIRA3\nPixelSizeX=5e-07\nPixelSizeY=5e-07\n")]},
    "Phenom": {"extratags": [tag(34683, '<FeiImage><pixelWidth unit="nm">500</pixelWidth></FeiImage>')]},
    "MetaMorph": {"description": f"<MetaData><PlaneInfo>{METAMORPH}</PlaneInfo></MetaData>", "software": "MetaSeries"},
    "Micro-Manager": {"extratags": [tag(51123, json.dumps({"PixelSizeUm": 0.5}))]},
    "Aperio": {"description": "Aperio Image Library v12\r\n64x64 RAW|AppMag = 20|MPP = 0.5", "tile": (32, 32)},
}


@pytest.mark.parametrize("maker", SIZES)
def test_the_pixel_size_in_a_microscopes_own_tags(maker, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", noise(0), metadata=None, **SIZES[maker])
    assert read_photograph(tmp_path / "a.tif").pixel_um == pytest.approx((0.5, 0.5))


@pytest.mark.parametrize(
    ("text", "encoding"),
    [("[SemImageFile]\nPixelSize=500\n", "utf-16"), ("$$SM_MICRON_BAR 20\n$$SM_MICRON_MARKER 10um\n", "ascii")],
    ids=["Hitachi", "JEOL"],
)
def test_the_pixel_size_in_a_text_file_beside_the_image(text, encoding, tmp_path, cache):
    save(tmp_path / "a.png", noise(0))
    assert load(cache, root=tmp_path).pixel_size_um is None
    (tmp_path / "a.txt").write_text(text, encoding)
    assert load(cache, root=tmp_path).pixel_size_um == pytest.approx(0.5)


DROP = distance() < 90
OBJECTS = (np.arange(300).reshape(15, 20) + 1).repeat(20, axis=0).repeat(20, axis=1) * (distance() < 140)


@pytest.mark.parametrize(
    ("levels", "meant"),
    [
        (np.where(DROP, 1, 2).astype(np.uint8), DROP),
        (np.where(DROP, 2, 1).astype(np.uint8), DROP),
        (OBJECTS.astype(np.uint16), OBJECTS > 0),
        (OBJECTS.clip(0, 255).astype(np.uint8), OBJECTS > 0),
        (OBJECTS.astype(np.float32), OBJECTS > 0),
        (np.select([distance() < 50, DROP], [255, 85]).astype(np.uint8), DROP),
        (cv2.GaussianBlur(DROP * np.uint8(255), (0, 0), 3), DROP),
        (cv2.GaussianBlur(DROP.astype(np.float32), (0, 0), 3), DROP),
    ],
    ids=["1 and 2", "2 and 1", "300 objects", "255 objects", "floats", "classes", "feathered", "probabilities"],
)
def test_a_mask_means_what_its_author_meant(levels, meant, tmp_path):
    tifffile.imwrite(tmp_path / "mask.tif", levels)
    assert (read_mask(tmp_path / "mask.tif") != meant).mean() < 0.001


def test_classes_of_which_none_is_the_ground_are_a_question(tmp_path):
    with pytest.raises(dem.DemError, match=r"mask\.png numbers its classes from 1"):
        read_mask(save(tmp_path / "mask.png", np.uint8([[1] * 20 + [2] * 20] * 40)))


def test_a_spline_through_points_of_a_circle_fills_the_circle(tmp_path):
    angles = np.arange(6) * np.pi / 3
    roi = ImagejRoi.frompoints(np.column_stack([200 + 90 * np.cos(angles), 150 + 90 * np.sin(angles)]))
    roi.roitype, roi.options = ROI_TYPE.POLYGON, roi.options | ROI_OPTIONS.SPLINE_FIT
    roi.tofile(tmp_path / "spline.roi")
    assert read_mask(tmp_path / "spline.roi", SHAPE).sum() == pytest.approx(np.pi * 90**2, rel=0.01)
    ImagejRoi(roitype=ROI_TYPE.RECT, right=100, bottom=80, rounded_rect_arc_size=60).tofile(tmp_path / "round.roi")
    assert read_mask(tmp_path / "round.roi", SHAPE).sum() == pytest.approx(8000 - (4 - np.pi) * 30**2, rel=0.01)


@pytest.mark.parametrize("place", ["mask/{label}/{name}.png", "Labels/{name}.jpg", "{label}/{name}_mask.png"])
def test_masks_beside_the_images_are_no_droplets(place, tmp_path, cache):
    for file in list(save_set(tmp_path, SCANS).glob("*/*")):
        save(tmp_path / place.format(label=file.parent.name, name=file.stem), DROP * np.uint8(255))
    images = load(cache, root=tmp_path)
    assert (images.table.path.tolist(), len(images.left_out)) == (["A/00.png", "A/02.png", "B/01.png"], 3)


@pytest.mark.parametrize("name", ["{}_mask.jpg", "{}_Probabilities.png", "Mask of {}.png"])
def test_a_file_that_is_named_as_a_mask_is_one_however_it_looks(name, tmp_path, cache):
    soft = cv2.GaussianBlur(DROP[::2, ::2] * np.uint8(200), (0, 0), 12)
    for file in list(save_set(tmp_path, SCANS).glob("*/*")):
        save(file.with_name(name.format(file.stem)), soft)
    assert load(cache, root=tmp_path).table.path.tolist() == ["A/00.png", "A/02.png", "B/01.png"]


def test_photographs_in_a_folder_called_mask_are_droplets(tmp_path, cache):
    save(tmp_path / "mask/a.png", SCANS[0])
    save(tmp_path / "control/a.png", SCANS[1])
    assert load(cache, root=tmp_path).labels == ["control", "mask"]


def test_folders_of_a_split_are_no_labels(tmp_path, cache):
    save(tmp_path / "train/A/a.png", SCANS[0])
    save(tmp_path / "Test/B/b.png", SCANS[1])
    with pytest.raises(dem.DemError, match=r"are a split.*data\.pattern"):
        load(cache, root=tmp_path)
    assert sorted(load(cache, root=tmp_path, pattern="*/{label}").labels) == ["A", "B"]


@pytest.mark.parametrize("name", ["d.ome.zarr/0/.zarray", "d/zarr.json", "d.dm4", "d.VSI", "0.5mM.oir"])
def test_an_image_that_cannot_be_read_stops_the_run(name, tmp_path, cache):
    save(tmp_path / "A/0.1mM.png", SCANS[0])
    (tmp_path / "A" / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / "A" / name).write_text("{}")
    with pytest.raises(dem.DemError, match=f"{name.partition('/')[0]} is in a format that dem does not read"):
        load(cache, root=tmp_path)


def test_a_file_of_an_unknown_kind_is_named_and_notes_are_not(tmp_path, cache):
    save(tmp_path / "data/a.png", SCANS[0])
    for name in ("b.xyz", "notes.txt", "Thumbs.db"):
        (tmp_path / "data" / name).touch()
    finding = dem.MeasurementStudy(data={"root": tmp_path / "data"}).run(tmp_path / "run", cache).finding
    assert any("passed over: b.xyz." in paragraph for paragraph in finding)


def test_cells_are_what_the_sheet_shows(tmp_path, cache):
    cells = {
        "0.9%": (0.009, "0.0%"),
        "5%": (0.05, "0%"),
        "2.5 mM": (2.5, '0.0" mM"'),
        "10 uM": (10, r"0\ \u\M"),
        "pH 7.40": (7.4, '"pH "0.00'),
        "1.0E-03": (0.001, "0.0E+00"),
        "0.3": (0.1 + 0.2, "General"),
        "control": (0, '0.0;-0.0;"control"'),
        "1.5k": (1500, '0.0,"k"'),
        "24:00": (datetime.timedelta(hours=24), "[h]:mm"),
        "9:30": (datetime.time(9, 30), "h:mm"),
        "TRUE": (True, "General"),
    }
    sheet = Workbook().active
    sheet.append(["path", "label", "day", "pixel_size_um"])
    for number, (value, number_format) in enumerate(cells.values(), 2):
        sheet.append(
            [save(tmp_path / f"{number}.png", noise(number)).name, value, "Monday" if number == 2 else None, 0.5]
        )
        sheet[f"B{number}"].number_format, sheet[f"D{number}"].number_format = number_format, '0.0" µm"'
    sheet.merge_cells(f"C2:C{len(cells) + 1}")
    sheet.parent.save(tmp_path / "table.xlsx")
    table = read_manifest(tmp_path / "table.xlsx")
    assert (table.label.tolist(), set(table.day)) == (list(cells), {"Monday"})
    assert load(cache, manifest=tmp_path / "table.xlsx").pixel_size_um == 0.5
