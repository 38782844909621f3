import os
import shutil
import subprocess
import sys
from pathlib import Path

import huggingface_hub.constants
import pandas as pd
import pytest

import dem
from tests.helpers import command, noise, save, study_of

CHECKOUT = Path(__file__).parents[2]


def refusal(*arguments):
    with pytest.raises(SystemExit) as exit:
        command("train", *arguments)
    assert exit.value.code.startswith("Error: ")
    return exit.value.code


@pytest.fixture
def train_on(tmp_path, droplets, cache):
    root = shutil.copytree(droplets, tmp_path / "data")
    return root, [f"data.root={root}", f"output_dir={tmp_path / 'run'}", f"cache_dir={cache.folder}"]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (shutil.rmtree, "is not a folder"),
        (lambda root: [path.unlink() for path in root.glob("*/*")], "holds no images"),
        (lambda root: [shutil.rmtree(root / name) for name in "BC"], "one variant, 'A'"),
        (lambda root: [(root / f"B/{n}.jpg").unlink() for n in range(5)], "at least 4 droplets.*\n.*B: 3"),
        (lambda root: save(root / "A/small.png", noise(0)), r"small.png \(64 x 64\)\n.*sampling.size"),
        (lambda root: (root / "A/bad.jpg").write_text("no image"), "bad.jpg is not an image"),
        (lambda root: save(root / "overview.png", noise(0, (128, 128))), "no label:\n.*overview.png"),
    ],
)
def test_bad_data_is_refused_before_anything_is_written(train_on, spoil, message):
    root, arguments = train_on
    spoil(root)
    with pytest.raises(SystemExit, match=message):
        command("train", *arguments)
    assert not (root.parent / "run").exists()


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("data.rot=x", "no key data.rot here. Did you mean data.root?"),
        ("epochs=3", "model.epochs"),
        ("+model.epoch=3", "model.epoch=3"),
        ("model.epochs=0", "model.epochs=0: Input should be greater than 0"),
        ("model.trained_stages=some", "'all'"),
        ("seed=x", "seed=x"),
        ("experiment=vag", "vaq"),
        ("data.root=", "the path is empty"),
        ("photos", "key=value"),
        ("+trainer.max_epoch=3", "trainer.max_epoch is neither"),
        ("trainer.bf16=true", "CHANGELOG.md"),
        ("trainer.strategy=ddp_spawn", "trainer.strategy=ddp"),
        ("--config-path=nowhere", "not a folder"),
        ("+model.optimizer.lr=1", "learning_rate"),
        ("+callbacks.stop.patience=1", "callbacks.stop: give `_target_`"),
        ("+features.mine.function=nowhere.f", "no module nowhere"),
        ("--config-name=nothing", "no file"),
    ],
)
def test_bad_settings_are_named(argument, message):
    assert message in refusal(argument)


@pytest.mark.parametrize("name", ["Gläser (1), pH=7", "10_3", "#1 ~a", "it's", "[a]", "true"])
def test_any_path_reaches_the_study_as_typed(name):
    assert f"data.root={name} is not a folder" in refusal(f"data.root={name}")


@pytest.mark.parametrize("arguments", [["--help"], ["data.rot=x"], ["data.root=nowhere"], ["model.epochs=0"]])
def test_help_and_errors_do_not_import_torch(arguments, tmp_path):
    line = [sys.executable, "-X", "importtime", "-m", "dem.train", *arguments]
    done = subprocess.run(line, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == (arguments != ["--help"])
    assert "torch" not in done.stderr
    assert "Traceback" not in done.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("experiment", "study"), [("vaq", "TextureStudy"), ("classify", "ClassificationStudy"), ("spm", "RecognitionStudy")]
)
def test_python_and_the_command_line_have_the_same_defaults(experiment, study):
    assert study_of(f"experiment={experiment}") == getattr(dem, study)()
    assert study_of(f"experiment={experiment}", "seed=3") == getattr(dem, study)(seed=3)


def test_a_checkout_finds_its_configs_without_an_editable_install():
    start = f"import sys, runpy; sys.path += {sys.path}; runpy.run_module('dem.train', run_name='__main__')"
    done = subprocess.run([sys.executable, "-S", "-c", start, "--help"], cwd=CHECKOUT, capture_output=True, text=True)
    assert (done.stderr, "vaq" in done.stdout) == ("", True)


def test_the_examples_of_extending_run_against_the_wheel_from_another_folder(tmp_path):
    source = shutil.copytree(
        CHECKOUT, tmp_path / "source", ignore=shutil.ignore_patterns(".*", "outputs", "*.egg-info")
    )
    site, work = tmp_path / "site", tmp_path / "work"
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", site, source], check=True)
    shutil.rmtree(source)
    simulator = dem.DropletSimulator(droplets=5, days=0, width=224, height=176)
    for index in range(15):
        (work / "photos" / "ABC"[index // 5]).mkdir(parents=True, exist_ok=True)
        (work / "photos" / "ABC"[index // 5] / f"{index}.jpg").write_bytes(simulator.photograph(index))
    # With -S, the editable install's hooks stay out of the way.
    libraries = [
        path for path in sys.path if (path and not Path(path).is_relative_to(CHECKOUT)) or "site-packages" in path
    ]
    start = (
        f"import sys, runpy; sys.path[:] = {[str(site), *libraries]}; import dem;"
        f"assert dem.__file__.startswith(sys.path[0]); runpy.run_path({str(CHECKOUT / 'tests/run_examples.py')!r})"
    )
    places = {"XDG_CACHE_HOME": str(tmp_path), "HF_HOME": huggingface_hub.constants.HF_HOME}
    line = [sys.executable, "-S", "-c", start, CHECKOUT / "docs/extending.md"]
    done = subprocess.run(line, cwd=work, capture_output=True, text=True, env=os.environ | places)
    assert (done.returncode, done.stderr) == (0, "")

    reports = [report.read_text() for report in work.glob("outputs/*/report.html")]
    assert (done.stdout.count("Report: "), len(reports)) == (11, 12)
    assert all(" · CPU, " in report or "NVIDIA" in report for report in reports if "Sweep" not in report)
    for words in (
        "the module my_training.Focal",
        "torch.optim.Adam",
        "LBP clusters",
        "mine clusters",
        "Gabor clusters",
    ):
        assert any(words in report for report in reports), words
    (curves,) = map(pd.read_csv, work.glob("outputs/*/csv/metrics.csv"))
    assert {"Round 1/val_loss", "Round 1/head_size", "final/n_images"} <= set(curves)
