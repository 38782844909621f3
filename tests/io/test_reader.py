import cv2
import numpy as np
import pandas as pd
import pytest
import tifffile
from PIL import Image, ImageOps

import dem
from dem.data.guesses.grey_scale import scale_for_prediction
from dem.data.levels import Scale, pixel_range
from dem.io.reader import read_photograph
from tests.helpers import load, noise, save

RGB = noise(0, (48, 64, 3))
GREY = RGB[..., 0]


def tiff(pixels, **options):
    return lambda path: tifffile.imwrite(path, pixels, **options)


def pillow(image, format):
    return lambda path: image.save(path, format)


def png(pixels):
    return lambda path: path.write_bytes(cv2.imencode(".png", pixels)[1])


COLOUR_FORMS = {
    "bmp": pillow(Image.fromarray(RGB), "BMP"),
    "alpha": pillow(Image.fromarray(RGB).convert("RGBA"), "PNG"),
    "cmyk": pillow(Image.fromarray(RGB).convert("CMYK"), "TIFF"),
    "png 16": png(RGB[..., ::-1] * np.uint16(257)),
    "lzw tiled bigtiff": tiff(RGB, compression="lzw", tile=(16, 16), bigtiff=True),
    "planar 16": tiff(RGB.transpose(2, 0, 1) * np.uint16(256), photometric="rgb", planarconfig="separate"),
    "12 in 16": tiff(np.rint(RGB / 255 * 4095).astype(np.uint16)),
    "10 in 16": tiff(RGB * np.uint16(4), byteorder=">"),
    "float": tiff(RGB / np.float32(255), photometric="rgb"),
    "ome": tiff(RGB, ome=True),
    "turned": tiff(np.rot90(RGB), extratags=[(274, "H", 1, 6, True)]),
}
GREY_FORMS = {
    "palette": pillow(Image.fromarray(GREY).convert("P"), "PNG"),
    "palette tiff": pillow(Image.fromarray(GREY).convert("P"), "TIFF"),
    "alpha": pillow(Image.fromarray(GREY).convert("LA"), "TIFF"),
    "as rgb": pillow(Image.fromarray(GREY).convert("RGB"), "PNG"),
    "png 16": png(GREY * np.uint16(257)),
    "white is zero": tiff(255 - GREY, photometric="miniswhite"),
    "imagej float": tiff(GREY.astype(np.float32), imagej=True),
    "8 in 16": tiff(GREY.astype(np.int16)),
}


@pytest.mark.parametrize(
    ("pixels", "write"),
    [pytest.param(RGB, write, id=name) for name, write in COLOUR_FORMS.items()]
    + [pytest.param(GREY, write, id=f"grey {name}") for name, write in GREY_FORMS.items()],
)
def test_every_lossless_form_is_the_same_picture(pixels, write, tmp_path, cache):
    write(tmp_path / "Gläser.Tiff")
    shown = load(cache, root=tmp_path).picture(0, dem.Preparation()).shown
    assert np.array_equal(shown, np.broadcast_to(np.atleast_3d(pixels), shown.shape))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_matches_pillow(orientation, tmp_path):
    exif = Image.Exif()
    exif[274] = orientation
    path = save(tmp_path / "a.jpg", RGB, exif=exif)
    assert np.array_equal(dem.read_image(path), ImageOps.exif_transpose(Image.open(path)))


def test_one_scale_keeps_dim_12_bit_images_dim(tmp_path, cache):
    tifffile.imwrite(tmp_path / "bright.tif", GREY * np.uint16(16) + 1)
    tifffile.imwrite(tmp_path / "dim.tif", GREY * np.uint16(2) + 1)
    images = load(cache, root=tmp_path)
    assert str(images.scale) == "12-bit"
    assert [images.picture(index, dem.Preparation()).grey.max() for index in (0, 1)] == [255, 31]


def test_a_stack_is_refused_until_a_plane_is_picked(tmp_path):
    stack = noise(0, (2, 3, 20, 30))
    tifffile.imwrite(tmp_path / "a.tif", stack, imagej=True, metadata={"axes": "ZCYX"})
    with pytest.raises(dem.DemError, match=r"depth: 2, channel: 3.*data.plane=N, from 0 to 5"):
        dem.read_image(tmp_path / "a.tif")
    assert np.array_equal(dem.read_image(tmp_path / "a.tif", plane=4), stack[1, 1])


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif", "a.bmp"])
def test_half_a_file_is_an_error_that_names_it(name, tmp_path):
    path = save(tmp_path / name, noise(0, (200, 200, 3)))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(dem.DemError, match=name):
        dem.read_image(path)


@pytest.mark.parametrize("side", [9500, 20_000])
def test_a_huge_image_is_refused_from_its_header(side, tmp_path):
    Image.new("1", (side, side)).save(tmp_path / "a.png")
    with pytest.raises(dem.DemError, match="limit of 80 megapixels"):
        dem.read_image(tmp_path / "a.png")


@pytest.mark.parametrize(
    ("write", "expected"),
    [
        (tiff(GREY, imagej=True, resolution=(2, 2), metadata={"unit": "um"}), 0.5),
        (tiff(GREY, ome=True, metadata={"PhysicalSizeX": 650, "PhysicalSizeXUnit": "nm"}), 0.65),
        (tiff(GREY, resolution=(5000, 5000), resolutionunit="centimeter"), 2),
        (lambda path: Image.fromarray(GREY).save(path, "PNG", dpi=(25_400, 25_400)), 1),
        (lambda path: Image.fromarray(GREY).save(path, "JPEG", dpi=(300, 300)), np.nan),
        (tiff(GREY), np.nan),
        (tiff(GREY, ome=True, metadata={"PhysicalSizeX": 6.5e-7, "PhysicalSizeXUnit": "m"}), 0.65),
        (tiff(GREY, ome=True, metadata={"PhysicalSizeX": 6500, "PhysicalSizeXUnit": "Å"}), 0.65),
        (tiff(GREY, imagej=True, resolution=(2, 2), metadata={"unit": "micrometer"}), 0.5),
        (tiff(GREY, imagej=True, resolution=(2, 2), metadata={"unit": "\\u00B5m"}), 0.5),
        (tiff(GREY, imagej=True, resolution=(200, 200), metadata={"unit": "cm"}), 50),
        (tiff(GREY, imagej=True, resolution=(72 / 2.54,) * 2, metadata={"unit": "cm"}), np.nan),
    ],
)
def test_pixel_size(write, expected, tmp_path):
    write(tmp_path / "a.tif")
    assert read_photograph(tmp_path / "a.tif").pixel_um[0] == pytest.approx(expected, nan_ok=True)


def test_real_files_are_read_as_another_library_reads_them(real_data):
    stacks = {"gray8-3x2-stack.tif", "multipage.tiff", "shapes_hyper.tif", "shapes_tiled_multi.tif"}
    stacks |= {"example-multichannel.nd2", "example-cerevisiae.nd2", "two-tiles-three-planes.czi"}
    paths = [path for path in real_data.glob("formats/*/*") if path.suffix not in ("", ".README", ".LICENSE")]
    compared = 0
    for path in paths:
        if path.name in stacks:
            with pytest.raises(dem.DemError, match=r"data\.plane"):
                dem.read_image(path)
            assert dem.read_image(path, plane=1).ndim in (2, 3)
            continue
        ours = np.atleast_3d(dem.read_image(path))
        theirs = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH)
        # OpenCV misreads planar 16-bit files and rescales 12-bit ones; those are compared with their twins below.
        if theirs is not None and not any(word in path.name for word in ("planar_16", "12bit", "12bps")):
            assert (
                np.abs(ours - np.atleast_3d(theirs)[..., ::-1].astype(float)).mean()
                <= ("cmyk" in path.name) * 1.5 + 0.01
            ), path
            compared += 1
    assert compared > 190
    for a, b in [("tiff_16bit_RGB.tiff", "tiff_tiled_planar_16bit_RGB.tiff"), ("12bit.cropped.tif", "12in16bit.tif")]:
        assert np.array_equal(*(dem.read_image(real_data / "formats/pillow" / name) for name in (a, b)))


def test_a_file_of_an_ome_set_gives_its_own_pixels(tmp_path):
    images = "".join(
        f'<Image ID="Image:{n}"><Pixels ID="Pixels:{n}" DimensionOrder="XYCZT" Type="uint8" SizeX="64" SizeY="64" '
        f'SizeC="1" SizeZ="1" SizeT="1"><TiffData IFD="0"><UUID FileName="{n}.ome.tif">urn:uuid:{n}</UUID></TiffData>'
        "</Pixels></Image>"
        for n in range(2)
    )
    for n in range(2):
        xml = f'<?xml version="1.0"?><OME UUID="urn:uuid:{n}">{images}</OME>'
        tifffile.imwrite(tmp_path / f"{n}.ome.tif", noise(n), description=xml, metadata=None)
    assert all(np.array_equal(dem.read_image(tmp_path / f"{n}.ome.tif"), noise(n)) for n in range(2))


def test_an_excluded_scale_bar_decides_neither_depth_nor_polarity(tmp_path, cache):
    pixels = np.full((200, 200), 3001, np.uint16)
    pixels[60:140:4, 60:140], pixels[185:195, 130:190] = 2601, 65535
    tifffile.imwrite(tmp_path / "a.tif", pixels)
    images = load(cache, root=tmp_path, exclude=[(120, 180, 80, 20)])
    assert (str(images.scale), images.polarity) == ("12-bit", "dark")


def test_a_model_keeps_its_scale_unless_most_new_images_do_not_fit():
    def ranges(*highs):
        return pd.DataFrame(pixel_range(np.uint16([1, high])) for high in highs)

    sets = [(900,), (4000, 4000, 5000), (60_000,)]
    assert [str(scale_for_prediction(Scale(step=16), ranges(*highs))) for highs in sets] == [
        "12-bit",
        "12-bit",
        "16-bit",
    ]
