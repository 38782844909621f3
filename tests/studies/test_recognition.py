import json
import subprocess
import sys

import cv2
import h5py
import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy.io import savemat
from sklearn.metrics import roc_curve
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import dem
from dem.data.scan import ScanSource
from dem.data.simulators.bacteria import BacteriaSimulator
from dem.io.painting import read_painting
from dem.studies.model import Model
from dem.studies.recognition.maps import held_out_blocks
from dem.studies.recognition.spectra import Components
from tests.helpers import command, save

CUBE = np.random.default_rng(0).random((6, 8, 20), np.float32)


def read(cache, **source):
    cube = ScanSource(**source).load(cache).cube
    return cube.spectra_at(np.arange(np.prod(cube.shape))).reshape(*cube.shape, -1)


def nsid(path):
    with h5py.File(path, "w") as file:
        data, bias = (
            file.create_dataset("a/data", data=CUBE.transpose(0, 2, 1)),
            file.create_dataset("a/bias", data=np.arange(20)),
        )
        bias.attrs["dimension_type"] = "SPECTRAL"
        data.dims[1].attach_scale(bias)


def matlab_73(path):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["cube"] = CUBE.T


def linked(path):
    with h5py.File(path.with_name("values.h5"), "w") as file:
        file["cube"] = CUBE
    with h5py.File(path, "w") as file:
        file["empty"], file["scan/data"] = h5py.Empty("f4"), h5py.ExternalLink("values.h5", "cube")
        for name, target in {"latest": "/scan/data", "broken": "/nothing", "scan/up": "/", "self": "/self"}.items():
            file[name] = h5py.SoftLink(target)


def lz4(path):
    """Written by another process, so that the filter is not yet loaded in this one."""
    np.save(path.with_suffix(".npy"), CUBE)
    write = "h5py.File(sys.argv[1], 'w').create_dataset('a', data=numpy.load(sys.argv[2]), **hdf5plugin.LZ4())"
    script = f"import sys, h5py, hdf5plugin, numpy; {write}"
    subprocess.run([sys.executable, "-c", script, path, path.with_suffix(".npy")], check=True)


def envi(path):
    path.with_suffix(".img").write_bytes(CUBE.transpose(0, 2, 1).astype(">f4").tobytes())
    fields = {"samples": 8, "lines": 6, "bands": 20, "data type": 4, "interleave": "bil", "byte order": 1}
    path.with_suffix(".hdr").write_text("ENVI\n" + "".join(f"{key} = {value}\n" for key, value in fields.items()))


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.npy", lambda path: np.save(path, CUBE)),
        ("a.npz", lambda path: np.savez(path, cube=CUBE, frequency=np.arange(20))),
        ("a.mat", lambda path: savemat(path, {"cube": CUBE, "note": "text"})),
        ("b.mat", matlab_73),
        ("a.tif", lambda path: tifffile.imwrite(path, CUBE.transpose(2, 0, 1), imagej=True)),
        ("b.tif", lambda path: tifffile.imwrite(path, CUBE.transpose(2, 0, 1))),
        ("c.tif", lambda path: [tifffile.imwrite(path, page, append=True) for page in CUBE.transpose(2, 0, 1)]),
        ("a.h5", nsid),
        ("linked.h5", linked),
        ("lz4.h5", lz4),
        ("struct.mat", lambda path: savemat(path, {"scan": {"data": {"cube": CUBE}, "note": "text"}})),
        ("a.hdr", envi),
        ("b.img", envi),
    ],
)
def test_every_format_gives_the_same_cube(name, write, tmp_path, cache):
    write(tmp_path / name)
    assert np.array_equal(read(cache, cube=tmp_path / name), CUBE)


def test_sparse_complex_usid_pixels_are_placed_by_index(tmp_path, cache):
    y, x = np.array([(5, 7), (0, 2), (3, 1)]).T
    with h5py.File(tmp_path / "a.h5", "w") as file:
        main = file.create_dataset("main", data=(CUBE[y, x] * (1 + 2j)).astype(np.complex64))
        file["where"], file["what"] = np.stack([x, y], axis=1), np.arange(20.0)[None]
        file["where"].attrs["labels"] = [b"X", b"Y"]
        main.attrs.update(Position_Indices=file["where"].ref, Spectroscopic_Values=file["what"].ref)
    spectra = read(cache, cube=tmp_path / "a.h5")
    assert np.array_equal(spectra[y, x], np.hstack([CUBE[y, x], 2 * CUBE[y, x]]))
    assert np.isnan(spectra[..., 0]).sum() == 45


def test_labels_from_an_array_a_painting_and_rectangles(tmp_path, cache):
    np.save(tmp_path / "cube.npy", CUBE)
    labels = np.zeros((6, 8), np.uint8)
    labels[:2, 1:4], labels[4:, 5:] = 1, 2
    np.save(tmp_path / "labels.npy", labels)
    palette = Image.fromarray(labels).convert("P")
    palette.putpalette([9, 9, 9, 255, 0, 0, 0, 0, 255])
    palette.save(tmp_path / "palette.png")
    files = ["labels.npy", "palette.png", save(tmp_path / "grey.png", labels)]
    for name, ground in {"black": (0, 0, 0, 255), "white": (255, 255, 255, 255), "clear": (9, 99, 9, 0)}.items():
        files.append(save(tmp_path / f"{name}.png", np.uint8([ground, (0, 0, 255, 255), (255, 0, 0, 255)])[labels]))
    for source in [{"labels": tmp_path / file} for file in files] + [
        {"rectangles": [(1, 1, 0, 3, 2), (2, 5, 4, 3, 2)]}
    ]:
        assert np.array_equal(ScanSource(cube=tmp_path / "cube.npy", **source).load(cache).labels, labels), source
    painted = ScanSource(cube=tmp_path / "cube.npy", labels=files[-1]).load(cache)
    assert np.array_equal(painted.numbered_like({"#00ff00": 1, "#ff0000": 3}).labels, 3 * (labels == 2))


@pytest.mark.parametrize("ground", [0, 255])
def test_a_soft_brush_adds_no_class_but_a_dark_colour_does(ground, tmp_path):
    picture = np.full((60, 90, 3), float(ground))
    for x, colour in ((20, (255, 0, 0)), (36, (0, 255, 0))):
        cover = cv2.GaussianBlur(cv2.circle(np.zeros((60, 90)), (x, 30), 10, 1, cv2.FILLED), (0, 0), 1.2)[..., None]
        picture = picture * (1 - cover) + cover * colour
    picture[50, 70:85] = 128, 0, 0
    classes, colours = read_painting(save(tmp_path / "a.png", picture.round().astype(np.uint8)))
    assert list(colours.values()) == ["#00ff00", "#800000", "#ff0000"]
    assert (classes[30, 15], classes[30, 36], classes[30, 60], classes[50, 75]) == (3, 1, 0, 2)


@pytest.mark.parametrize(
    ("arrays", "argument", "message"),
    [
        ({"a": CUBE, "b": CUBE}, "seed=0", r"(?s)data.dataset=NAME.*a \(6, 8, 20\).*b \("),
        ({"a": CUBE.T}, "seed=0", r"data.spectral_axis=0 \(20 bands\)"),
        ({"a": CUBE[0]}, "seed=0", "no numeric array with 3 axes"),
        ({"a": CUBE, "m": np.ones((5, 5))}, "data.labels=a.npz", r"\(5, 5\), but the cube has \(6, 8\)"),
        ({"a": CUBE}, "data.rectangles=[[1,0,0,3,3],[4,5,5,1,1]]", "Class 4 has 1 labelled pixel"),
        ({"a": CUBE}, "data.rectangles=[[1,0,0,3,3]]", "Mark a second one"),
        ({"a": CUBE}, "data.rectangles=[[1,0,0,30,3]]", "leaves the cube"),
    ],
)
def test_clear_messages(arrays, argument, message, tmp_path, cache, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("a.npz", **arrays)
    with pytest.raises(SystemExit, match=message):
        command("train", "experiment=spm", "data.cube=a.npz", argument, f"cache_dir={cache.folder}")


def test_no_single_frequency_or_component_separates_the_materials():
    simulator = BacteriaSimulator()
    truth = simulator.truth().ravel()
    spectra = simulator.spectra(truth, np.random.default_rng(0))
    columns = np.hstack([spectra[:, ::3], spectra @ Components.fit(spectra).axes[:, :20]])
    for pair in ([1, 2], [1, 3], [2, 3]):
        rows = np.isin(truth, pair)
        gaps = [np.abs(np.subtract(*roc_curve(truth[rows] == pair[0], column)[:2])).max() for column in columns[rows].T]
        assert (1 + max(gaps)) / 2 < 0.93  # the balanced accuracy of the best threshold


@pytest.fixture(scope="module")
def run(tmp_path_factory, cache, device):
    folder = tmp_path_factory.mktemp("spm")
    command(
        "train",
        "experiment=spm",
        f"output_dir={folder}",
        f"cache_dir={cache.folder}",
        "model.epochs=4",
        f"trainer.accelerator={device}",
    )
    return folder


def test_finds_both_bacteria_outside_the_training_region_and_not_the_debris(run):
    truth, found = BacteriaSimulator().truth()[:, 43:], np.load(run / "labels.npy")[:, 43:]
    assert min((found[truth == material] == material).mean() for material in range(4)) > 0.95
    assert json.loads((run / "metrics.json").read_text())["accuracy"] > 0.97


def test_a_new_cube_is_judged_pixel_by_pixel_despite_spikes_and_nans(run, tmp_path, cache):
    simulator, rng = BacteriaSimulator(side=64, seed=3), np.random.default_rng(0)
    truth = rng.permutation(simulator.truth().ravel()).reshape(32, 128)
    cube = simulator.spectra(truth, rng)
    cube[np.arange(32)[:, None], np.arange(0, 128, 3), rng.integers(261, size=(32, 43))] += 50
    cube[0, :5, 9], truth[0, :5] = np.nan, 0
    np.save(tmp_path / "new.npy", cube.transpose(2, 0, 1))
    arguments = f"run={run}", f"data.cube={tmp_path / 'new.npy'}", f"cache_dir={cache.folder}"
    command("predict", *arguments, f"output_dir={tmp_path / 'out'}")
    found = np.load(tmp_path / "out/labels.npy")
    assert min((found[truth == material] == material).mean() for material in range(4)) > 0.9
    np.save(tmp_path / "new.npy", cube[..., :200])
    with pytest.raises(SystemExit, match=r"200 real bands.*trained on 261"):
        command("predict", *arguments)


def test_the_papers_network_with_the_users_own_values(tmp_path, cache):
    rectangles = "data.rectangles=[[5,0,0,2,2],[70,8,0,2,2],[9,16,0,2,2]]"
    truth = np.tile(np.repeat([0, 1, 2], 8), (10, 1))
    cube = np.eye(3, 30)[truth] + np.random.default_rng(0).normal(0, 0.02, (10, 24, 30))
    cube[..., 20] = np.nan
    np.save(tmp_path / "a.npy", cube * (1 + 1j))
    arguments = f"data.cube={tmp_path / 'a.npy'}", f"output_dir={tmp_path / 'run'}", f"cache_dir={cache.folder}"
    command("train", "experiment=spm", "protocol=paper", rectangles, "model.epochs=2", *arguments)
    state = Model.load(tmp_path / "run").recogniser
    assert [state[f"layers.{k}.weight"].shape for k in (0, 1)] == [(3, 6), (3, 3)]
    assert (np.load(tmp_path / "run/labels.npy") == np.array([5, 70, 9])[truth]).mean() > 0.8
    assert "The accuracy of class 5, 9 and 70 is not known" in (tmp_path / "run/report.html").read_text()


def test_a_rare_bright_material_is_no_spike(tmp_path, cache):
    rng = np.random.default_rng(0)
    rare = rng.random((30, 30)) < 0.04
    np.save(tmp_path / "a.npy", rng.normal(0, 0.02, (30, 30, 80)) + rare[..., None] * np.hanning(80))
    run = dem.RecognitionStudy(data={"cube": tmp_path / "a.npy"}, model={"clusters": 2}).run(tmp_path / "run", cache)
    assert np.array_equal(np.load(run.folder / "labels.npy"), 1 + rare)


def test_held_out_blocks_are_whole_and_spare_small_classes():
    labels = np.where(np.arange(64 * 64) % 64 < 30, 1, 2)
    labels[:3] = 3
    held_out, side = held_out_blocks(np.arange(64 * 64), labels, (64, 64), 0)
    blocks = held_out.reshape(64 // side, side, -1, side).mean(axis=(1, 3))
    assert set(blocks.ravel()[1:]) == {0, 1}
    assert 0.2 < held_out.mean() < 0.3
    assert not held_out[:3].any()


def test_a_real_cube_shows_its_domains_not_its_spikes(real_data, tmp_path, cache):
    path = real_data / "cubes/BEPS_PTO_50x50.h5"
    labels = np.load(dem.RecognitionStudy(data={"cube": path}).run(tmp_path, cache).folder / "labels.npy")
    loops = read(cache, cube=path)
    opening = np.median(loops[..., 15:30], axis=2) - np.median(loops[..., 45:], axis=2)
    spiky = np.abs(loops).max(axis=2) > 10 * np.median(np.abs(loops))
    assert max(spiky[labels == label].mean() for label in (1, 2, 3)) < 0.6
    assert np.bincount(labels.ravel())[1:].min() > 100
    assert np.median(opening[labels == 2]) > 3 * np.median(opening[labels == 1])
    by_chance = np.square(np.bincount(labels.ravel()) / labels.size).sum()
    assert (labels[1:] == labels[:-1]).mean() > by_chance + 0.1


def test_indian_pines_has_a_fifth_fewer_errors_than_an_svm(real_data, tmp_path, cache):
    cube, truth = (np.load(real_data / f"cubes/indian_pines{name}.npy") for name in ("", "_labels"))
    rng, known = np.random.default_rng(1), np.zeros(truth.shape, bool)
    for label in range(1, 17):
        pixels = np.flatnonzero(truth == label)
        known.flat[rng.choice(pixels, round(len(pixels) / 10), replace=False)] = True
    np.save(tmp_path / "labels.npy", truth * known)
    study = dem.RecognitionStudy(data={"cube": real_data / "cubes/indian_pines.npy", "labels": tmp_path / "labels.npy"})
    found, test = np.load(study.run(tmp_path / "run", cache).folder / "labels.npy"), (truth > 0) & ~known
    svm = make_pipeline(StandardScaler(), SVC(C=100)).fit(cube[known], truth[known])
    assert (found != truth)[test].mean() <= 0.8 * (svm.predict(cube[test]) != truth[test]).mean()
