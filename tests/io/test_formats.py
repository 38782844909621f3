import shutil
import struct
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile

import dem
from dem.io.reader import read_photograph
from tests.helpers import load, noise, save

STACK = noise(0, (3, 40, 50)) * np.uint16(16)
RGB = noise(1, (40, 50, 3))
CZI = Path(__file__).parents[1] / "czi"


def write_czi(path, planes):
    shutil.copy(CZI / "channels.czi", path)  # it holds STACK


def write_lif(path, planes):
    """Version 2: an XML header, and a block of memory."""
    _, height, width = planes.shape
    channels = "".join(
        f'<ChannelDescription DataType="0" ChannelTag="0" Resolution="16" NameOfMeasuredQuantity="" Min="0" Max="65535"'
        f' Unit="" LUTName="Gray" IsLUTInverted="0" BytesInc="{k * planes[0].nbytes}" BitInc="0"/>'
        for k in range(len(planes))
    )
    dimensions = "".join(
        f'<DimensionDescription DimID="{number}" NumberOfElements="{size}" Origin="0" Length="{(size - 1) * 0.65e-6}"'
        f' Unit="m" BitInc="0" BytesInc="{stride}"/>'
        for number, size, stride in ((1, width, 2), (2, height, 2 * width))
    )
    header = (
        '<LMSDataContainerHeader Version="2"><Element Name="project"><Children><Element Name="drop"><Data><Image>'
        f"<ImageDescription><Channels>{channels}</Channels><Dimensions>{dimensions}</Dimensions></ImageDescription>"
        f'</Image></Data><Memory Size="{planes.nbytes}" MemoryBlockID="M"/></Element></Children></Element>'
        "</LMSDataContainerHeader>"
    )
    start = struct.pack("<IIBI", 0x70, 2 * len(header) + 5, 0x2A, len(header)) + header.encode("utf-16-le")
    block = struct.pack("<IIBQBI", 0x70, 16, 0x2A, planes.nbytes, 0x2A, 1) + "M".encode("utf-16-le")
    path.write_bytes(start + block + planes.tobytes())


@pytest.mark.parametrize(("name", "write"), [("a.czi", write_czi), ("a.LIF", write_lif)])
def test_a_microscopes_file_gives_its_planes_and_pixel_size(name, write, tmp_path):
    write(tmp_path / name, STACK)
    with pytest.raises(dem.DemError, match=r"channel: 3.*data\.plane"):
        dem.read_image(tmp_path / name)
    photograph = read_photograph(tmp_path / name, plane=2)
    assert np.array_equal(photograph.pixels, STACK[2])
    assert photograph.pixel_um == pytest.approx((0.65, 0.65))
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:5000])
    with pytest.raises(dem.DemError, match=f"{name} cannot be read"):
        dem.read_image(tmp_path / name, plane=2)


def test_a_colour_czi_is_rgb():
    assert np.array_equal(dem.read_image(CZI / "colour.czi"), RGB)


def test_the_planes_of_a_czi_run_through_scene_time_depth_and_channel():
    values = [dem.read_image(CZI / "scenes.czi", plane)[0, 0] for plane in range(24)]
    assert values == [1000 * s + 100 * t + 10 * z + c for s, t, z, c in np.ndindex(2, 2, 3, 2)]


def test_the_tiles_of_a_czi_are_stitched(real_data):
    folder = real_data / "formats/czi"
    photograph = read_photograph(folder / "two-tiles-three-planes.czi", plane=1)
    assert np.array_equal(photograph.pixels, dem.read_image(folder / "grey.png") * np.uint16(8))
    assert photograph.pixel_um == pytest.approx((0.5, 0.5))


def test_real_nd2_files(real_data):
    import nd2

    for name, size in {"example-multichannel.nd2": 0.3234, "example-cerevisiae.nd2": 0.1083}.items():
        photograph = read_photograph(real_data / "formats/nd2" / name, plane=1)
        assert np.array_equal(photograph.pixels, nd2.imread(real_data / "formats/nd2" / name)[1])
        assert photograph.pixel_um == pytest.approx((size, size), abs=1e-4)


def test_a_phones_heic_is_upright_and_its_export_counts_once(tmp_path, cache):
    import pillow_heif
    from PIL import Image

    pixels, exif = RGB.repeat(4, axis=0).repeat(4, axis=1), Image.Exif()
    exif[274] = 6
    picture = pillow_heif.from_bytes("RGB", (160, 200), np.rot90(pixels).tobytes())
    picture.save(tmp_path / "a.HEIC", quality=-1, chroma=444, exif=exif.tobytes())
    assert np.abs(dem.read_image(tmp_path / "a.HEIC") - pixels.astype(int)).mean() < 2
    save(tmp_path / "a.jpg", pixels[::2, ::2])
    assert load(cache, root=tmp_path).left_out == {"a.jpg": "a copy of a.HEIC"}


def test_a_missing_library_names_its_extra_unless_there_is_an_export(tmp_path, cache, monkeypatch):
    monkeypatch.setitem(sys.modules, "nd2", None)
    (tmp_path / "a.nd2").write_bytes(b"Nikon")
    with pytest.raises(dem.DemError, match=r"a\.nd2 needs nd2.*\[formats\]"):
        load(cache, root=tmp_path)
    save(tmp_path / "a.tif", RGB)
    assert load(cache, root=tmp_path).left_out == {"a.nd2": "its export is used"}


@pytest.mark.parametrize("options", [{"imagej": True}, {}])
def test_a_stack_with_one_directory(options, tmp_path):
    stack = noise(0, (5, 40, 50))
    tifffile.imwrite(tmp_path / "a.tif", stack, truncate=True, **options)
    assert all(np.array_equal(dem.read_image(tmp_path / "a.tif", plane), stack[plane]) for plane in range(5))
    with pytest.raises(dem.DemError, match="from 0 to 4"):
        dem.read_image(tmp_path / "a.tif")


def test_a_16_bit_colour_ppm_keeps_its_depth(tmp_path):
    pixels = RGB * np.uint16(200) + 7
    (tmp_path / "a.ppm").write_bytes(b"P6 50 40 65535\n" + pixels.astype(">u2").tobytes())
    assert np.array_equal(dem.read_image(tmp_path / "a.ppm"), pixels)


def test_pixels_that_are_not_square_are_refused_or_resampled(tmp_path, cache):
    tifffile.imwrite(tmp_path / "a.tif", STACK[0], imagej=True, resolution=(2, 1), metadata={"unit": "um"})
    with pytest.raises(dem.DemError, match=r"(?s)not square.*0.5 x 1 µm.*data.resample_um=1 "):
        load(cache, root=tmp_path)
    assert load(cache, root=tmp_path, resample_um=1).picture(0, dem.Preparation()).pixels.shape == (40, 25)
