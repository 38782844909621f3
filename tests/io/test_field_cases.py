"""Files as labs really have them give the result of clean ones."""

import os
import unicodedata

import cv2
import numpy as np
import pandas as pd
import pytest
import tifffile
from PIL import Image
from roifile import ROI_TYPE, ImagejRoi, roiwrite

import dem
from dem.io.masks import read_mask
from tests.helpers import command, load, noise, save

NAMES = [f"{label}/d{number}" for label in ("control", "treated") for number in range(3)]


@pytest.fixture(scope="module")
def textures():
    """Frames that are full of texture, and span the 8 bits."""
    blurred = (cv2.GaussianBlur(noise(seed, (200, 200)).astype(np.float32), (0, 0), 1.5) for seed in range(6))
    return [np.clip(120 + 45 * (values - values.mean()) / values.std(), 8, 255).astype(np.uint8) for values in blurred]


def measured(folder, cache, **data):
    study = dem.MeasurementStudy(data=data if "manifest" in data else {"root": folder / "data", **data}, report=False)
    return pd.read_csv(study.run(cache=cache, parent=folder / "out").folder / "features.csv")


def write_all(folder, textures, write):
    for number, (name, pixels) in enumerate(zip(NAMES, textures, strict=True)):
        (folder / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        write(folder / "data" / name, pixels, number)


def png(change):
    return lambda stem, pixels, number: save(stem.with_suffix(".png"), change(pixels, number))


def tiff(change):
    return lambda stem, pixels, number: tifffile.imwrite(stem.with_suffix(".tif"), change(pixels, number))


@pytest.fixture(scope="module")
def clean(textures, tmp_path_factory, cache):
    folder = tmp_path_factory.mktemp("clean")
    write_all(folder, textures, png(lambda pixels, _: pixels))
    return measured(folder, cache)


def camera(pixels, number, gain=16, offset=0):
    """With real noise in the low bits, so that it is no widened 8-bit picture."""
    return (offset + gain * (pixels + np.random.default_rng(number).random(pixels.shape))).astype(np.uint16)


def spoilt(pixels, where, value):
    pixels = pixels.copy()
    pixels[where] = value
    return pixels


def with_thumbnail(stem, pixels, _):
    with tifffile.TiffWriter(stem.with_suffix(".tif")) as file:
        file.write(pixels, metadata=None)
        file.write(np.dstack([pixels[::5, ::5]] * 3), metadata=None)


def with_export(change=np.array, quality=75):
    def write(stem, pixels, number):
        tifffile.imwrite(stem.with_suffix(".tif"), camera(pixels, number))
        save(stem.parent / "exports" / f"{stem.name} copy.jpg", change(pixels), quality=quality)

    return write


def with_float_export(stem, pixels, number):
    tifffile.imwrite(stem.with_suffix(".tif"), camera(pixels, number))
    tifffile.imwrite(f"{stem}_float.tif", camera(pixels, number) / np.float32(65535))


CASES = {
    "stuck pixel": tiff(lambda pixels, n: spoilt(camera(pixels, n), (5, 5), 65535) if n == 2 else camera(pixels, n)),
    "stuck column": tiff(lambda pixels, n: spoilt(camera(pixels, n), np.s_[:, 1], 65535)),
    "hot and dead pixels": tiff(
        lambda pixels, n: spoilt(camera(pixels, n, offset=30_000), np.s_[9, :8], 5000 * np.arange(8) + 25_000)
    ),
    "hot column": tiff(lambda pixels, n: spoilt(camera(pixels, n), np.s_[:, 1], np.arange(9000, 65000, 280))),
    "offset": tiff(lambda pixels, n: camera(pixels, n, offset=1000)),
    "signed offset": tiff(lambda pixels, n: camera(pixels, n, offset=32768)),
    "dim": tiff(lambda pixels, n: camera(pixels, n, gain=5)),
    "dim 8-bit": png(lambda pixels, _: pixels // 4),
    "half-exposed 8-bit": png(lambda pixels, _: pixels // 2),
    "dim float": tiff(lambda pixels, n: camera(pixels, n) / np.float32(65535)),
    "green alone": png(lambda pixels, _: pixels[..., None] * np.uint8([0, 1, 0])),
    "magenta": png(lambda pixels, _: pixels[..., None] * np.uint8([1, 0, 1])),
    "NaN corner": tiff(lambda pixels, _: spoilt(pixels.astype(np.float32), np.s_[:3, :3], np.nan)),
    "thumbnail page": with_thumbnail,
    "JPEG export": with_export(),
    "floating-point export": with_float_export,
    "small JPEG export": with_export(lambda pixels: cv2.resize(pixels, (120, 120), interpolation=cv2.INTER_AREA)),
    "export with a display curve": with_export(lambda pixels: (255 * (pixels / 255) ** 0.6).astype(np.uint8), 50),
}


@pytest.mark.parametrize("case", CASES)
def test_the_result_is_that_of_clean_files(case, textures, clean, tmp_path, cache):
    write_all(tmp_path, textures, CASES[case])
    table = measured(tmp_path, cache)
    assert table.path.str[:-4].tolist() == NAMES
    for column in ("foreground_fraction", "lcfd_mean"):
        np.testing.assert_allclose(table[column], clean[column], rtol=0.03)


@pytest.mark.parametrize("ink", [(0, 0, 0), (255, 255, 255), (255, 255, 0)], ids=["black", "white", "yellow"])
@pytest.mark.parametrize("quality", [None, 85], ids=["PNG", "JPEG"])
def test_a_scale_bar_and_its_text_change_no_measurement(ink, quality, textures, tmp_path, cache):
    for number in range(3):
        pixels = np.dstack([np.block([textures[number : number + 2], textures[number + 2 : number + 4]])] * 3)
        name, options = (f"{number}.jpg", {"quality": quality}) if quality else (f"{number}.png", {})
        save(tmp_path / "plain/data" / name, pixels, **options)
        pixels[378:386, 300:385] = ink
        cv2.putText(pixels, "0.5 mm", (305, 370), cv2.FONT_HERSHEY_SIMPLEX, 0.6, ink, 1, cv2.LINE_AA)
        save(tmp_path / "marked/data" / name, pixels, **options)
    plain, marked = (
        measured(tmp_path / name, cache, polarity="bright").loc[:, "grey_mean":"lacunarity"]
        for name in ("plain", "marked")
    )
    np.testing.assert_allclose(marked, plain, rtol=0.03)
    assert not measured(tmp_path / "marked", cache, region="image").grey_mean.equals(marked.grey_mean)


def test_the_best_copy_is_kept_and_similar_drops_are_not_merged(textures, tmp_path, cache):
    pixels = cv2.resize(textures[0], (400, 400))
    save(tmp_path / "a low.jpg", pixels, quality=40)
    save(tmp_path / "b small.png", textures[0])
    save(tmp_path / "c best.png", pixels)
    save(tmp_path / "d one more crystal.png", cv2.circle(pixels.copy(), (100, 100), 9, 255, cv2.FILLED))
    save(tmp_path / "e shifted.png", np.roll(pixels, 6, axis=1))
    assert load(cache, root=tmp_path).left_out == dict.fromkeys(["a low.jpg", "b small.png"], "a copy of c best.png")


@pytest.mark.parametrize("name", ["coffee-ring-salts", "urine-droplets"])
def test_real_drops_are_never_merged_and_their_exports_always(name, real_data, tmp_path, cache):
    files = sorted((real_data / name).glob("*/*.jpg"))
    for number, file in enumerate(files):
        (tmp_path / f"{number}.jpg").symlink_to(file)
    for number in range(0, len(files), 6):
        Image.open(files[number]).reduce(1 + number % 12 // 6).save(tmp_path / f"{number} export.jpg", quality=60)
    left_out = load(cache, root=tmp_path, region="field").left_out
    assert left_out == {f"{number} export.jpg": f"a copy of {number}.jpg" for number in range(0, len(files), 6)}


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("Filename,Label", "{name}.png,{label}"),
        ("image,label", "{name},{label}"),
        ("File Name;Label;Pixel Size Um", "{upper}.PNG;{label};0,5"),
        ("file,label,µm per pixel", "{name}.png,{label},0.5"),
        ("file,label,PixelSizeUm", "{name}.png,{label},0.5"),
        ("file,label,Pixel size (nm)", ".\\{name}.png,{label},500"),
    ],
)
def test_a_manifest_as_it_is_typed(header, row, textures, clean, tmp_path, cache):
    write_all(tmp_path, textures, png(lambda pixels, _: pixels))
    rows = [row.format(name=name, upper=name.upper(), label=name[:7]) for name in NAMES]
    (tmp_path / "data/m.csv").write_text("\n".join(["Image", header, *rows]), "utf-8")
    table = measured(tmp_path, cache, manifest=tmp_path / "data/m.csv")
    assert table.lcfd_mean.equals(clean.lcfd_mean)
    assert table.label.equals(clean.label)
    assert "ixel" not in header or (table.pixel_size_um == 0.5).all()


def test_accents_are_found_however_they_are_stored_and_open_in_excel(tmp_path, cache):
    save(tmp_path / "data" / unicodedata.normalize("NFD", "Lösung") / "a.png", noise(0))
    (tmp_path / "m.csv").write_text("path,label\ndata/Lösung/a.png,5 µM", "utf-8")
    assert measured(tmp_path, cache, manifest=tmp_path / "m.csv").label[0] == "5 µM"
    assert next(tmp_path.glob("out/*/features.csv")).read_bytes().startswith(b"\xef\xbb\xbfpath,")


def test_a_path_that_fits_two_files_is_refused(tmp_path, cache):
    save(tmp_path / "a.png", noise(0))
    save(tmp_path / "a.jpg", noise(1))
    (tmp_path / "m.csv").write_text("path,label\na,A")
    with pytest.raises(dem.DemError, match=r"(?s)fits several files.*a\.jpg.*a\.png"):
        load(cache, manifest=tmp_path / "m.csv")


def test_links_in_a_circle_and_latin_1_names(tmp_path, cache):
    root = tmp_path / "data"
    save(root / "A/a.png", noise(0))
    save(tmp_path / "elsewhere/b.png", noise(1))
    save(root / os.fsdecode(b"L\xf6sung") / os.fsdecode(b"\xe4.png"), noise(2))
    for link, target in [("B", "../elsewhere"), ("A/b", "../B"), ("B/a", "../data/A"), ("A/up", ".."), ("B/top", "..")]:
        (root / link).symlink_to(target)
    command(
        "measure", f"data.root={root}", f"output_dir={tmp_path / 'run'}", f"cache_dir={cache.folder}", "save=[mask]"
    )
    assert pd.read_csv(tmp_path / "run/features.csv").path.tolist() == ["A/a.png", "B/b.png", r"L\xf6sung/\xe4.png"]


@pytest.mark.parametrize("key", ["cache_dir", "output_dir"])
def test_a_folder_that_cannot_be_written_is_named_with_its_key(key, droplets, tmp_path, cache):
    (tmp_path / "closed").touch()  # unlike permissions, this stops root too
    folders = {"cache_dir": cache.folder, "output_dir": tmp_path / "run", key: tmp_path / "closed/dem"}
    with pytest.raises(SystemExit, match=f"Cannot write to .*closed.* Set {key}"):
        command("measure", f"data.root={droplets}", *(f"{name}={folder}" for name, folder in folders.items()))


def test_own_masks_rois_and_skipped_images(textures, tmp_path, cache):
    write_all(tmp_path, textures, png(lambda pixels, _: pixels))
    keep = spoilt(np.zeros((200, 200), np.uint8), np.s_[20:150, 40:190], 255)
    save(tmp_path / "keep.png", keep)
    ImagejRoi(roitype=ROI_TYPE.RECT, left=40, top=20, right=190, bottom=150).tofile(tmp_path / "keep.roi")
    cells = ["keep.png,", "keep.roi,", ",", "keep.roi,", "keep.png,", ",dust on the slide"]
    rows = [f"data/{name}.png,{name[:7]},{own}" for name, own in zip(NAMES, cells, strict=True)]
    (tmp_path / "m.csv").write_text("\n".join(["path,label,mask,skip", *rows, "lost.png,,,never photographed"]))
    run = dem.MeasurementStudy(data={"manifest": tmp_path / "m.csv"}).run(tmp_path / "run", cache).folder
    table, masked = pd.read_csv(run / "features.csv"), measured(tmp_path, cache, mask=tmp_path / "keep.png")
    assert (table.lcfd_mean == masked.lcfd_mean[:5]).tolist() == [1, 1, 0, 1, 1]
    methods = (run / "report.html").read_text().partition("<h2>Methods")[2]
    assert "dust on the slide: 1; never photographed: 1" in methods
    assert (run / "figures/regions.png").exists()


def test_masks_of_numbered_objects_and_with_an_inverting_lut(tmp_path):
    objects = np.uint8([[0, 1, 2, 9]] * 4)
    save(tmp_path / "objects.png", objects)
    inverted = {"photometric": "miniswhite", "description": "ImageJ=1.54f\n", "metadata": None}
    tifffile.imwrite(tmp_path / "imagej.tif", (objects > 0) * np.uint8(255), **inverted)
    (tmp_path / "misnamed.tif").symlink_to(tmp_path / "objects.png")
    for name in ("objects.png", "imagej.tif", "misnamed.tif"):
        np.testing.assert_array_equal(read_mask(tmp_path / name), objects > 0)


def test_fractions_among_counts_are_refused(textures, tmp_path, cache):
    tifffile.imwrite(tmp_path / "a.tif", camera(textures[0], 0))
    tifffile.imwrite(tmp_path / "b.tif", camera(textures[1], 1) / np.float32(4095))
    with pytest.raises(dem.DemError, match=r"b\.tif holds values from 0 to 1, and a\.tif"):
        load(cache, root=tmp_path)


def test_ovals_polygons_and_sets_of_rois(tmp_path):
    oval = ImagejRoi(roitype=ROI_TYPE.OVAL, left=10, top=10, right=70, bottom=50, name="a")
    triangle = ImagejRoi.frompoints([[100, 0], [140, 0], [100, 40]], name="b")
    triangle.roitype = ROI_TYPE.POLYGON
    roiwrite(tmp_path / "set.zip", [oval, triangle])
    mask = read_mask(tmp_path / "set.zip", (60, 150))
    assert (mask[:, :80].sum(), mask[:, 80:].sum()) == pytest.approx((np.pi * 30 * 20, 800), rel=0.03)
    ImagejRoi(roitype=ROI_TYPE.LINE, x2=9, y2=9).tofile(tmp_path / "line.roi")
    with pytest.raises(dem.DemError, match="has no area"):
        read_mask(tmp_path / "line.roi", (60, 150))
