import errno
import json
import os
import pickle
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save as to_safetensors

import dem
from dem.runs.folder import Run, open_run
from dem.runs.locks import acquire
from dem.runs.threads import thread_map
from dem.runs.versions import versions
from dem.storage.model_file import read_model
from tests.helpers import analyse, noise, save, tiny_study

pytestmark = pytest.mark.usefixtures("blank_figures")


def study(root, **settings):
    return dem.MeasurementStudy(data={"root": root}, report=False, **settings)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_same_command_resumes_and_a_changed_one_starts_beside_it(droplets, tmp_path, cache):
    root = shutil.copytree(droplets / "A", tmp_path / "data")
    before = contents(root)
    first = study(root).run(cache=cache, parent=tmp_path / "out").folder
    assert study(root).run(cache=cache, parent=tmp_path / "out").folder == first
    assert contents(root) == before
    assert study(root, preparation={"radius": 5}).run(cache=cache, parent=tmp_path / "out").folder != first
    status = (root / "0.jpg").stat()
    os.utime(save(root / "0.jpg", noise(0, (128, 160))), ns=(status.st_atime_ns, status.st_mtime_ns))
    changed = study(root).run(cache=cache, parent=tmp_path / "out").folder
    old, new = ((folder / "features.csv").read_text().splitlines() for folder in (first, changed))
    assert old[1] != new[1]


def test_a_finished_run_is_not_done_again_unless_a_file_has_changed(droplets, tmp_path, cache, monkeypatch):
    first = study(droplets / "A").run(tmp_path, cache)
    table = (tmp_path / "features.csv").read_text()
    (tmp_path / "notes.txt").touch()
    with monkeypatch.context() as patch:
        patch.setattr(dem.MeasurementStudy, "conduct", None)
        assert study(droplets / "A").run(tmp_path, cache) == first
    for spoil in (Path.unlink, lambda path: path.write_text("half")):
        spoil(tmp_path / "features.csv")
        study(droplets / "A").run(tmp_path, cache)
        assert (tmp_path / "features.csv").read_text() == table


def test_no_other_run_and_no_user_file_is_overwritten(droplets, tmp_path, cache):
    study(droplets / "A").run(tmp_path / "run", cache)
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/features.csv").write_text("my work")
    before = contents(tmp_path)
    for folder, message in [
        ("run", "other data or settings"),
        ("mine", "no run wrote"),
        ("mine/features.csv", "is a file"),
    ]:
        with pytest.raises(dem.DemError, match=message):
            study(droplets / "B").run(tmp_path / folder, cache)
    assert contents(tmp_path) == before


def test_nothing_is_written_into_the_data_folder(droplets, tmp_path, cache):
    with pytest.raises(dem.DemError, match="Set output_dir"):
        study(droplets).run(droplets / "results", cache)
    with pytest.raises(dem.DemError, match="Set cache_dir"):
        study(droplets).run(tmp_path, dem.Cache(droplets / "cache"))
    assert sorted(path.name for path in droplets.iterdir()) == ["A", "B", "C"]


def test_a_folder_in_use_is_refused(tmp_path, cache):
    with (
        open_run(Run(tmp_path, cache, {}), "a", {}),
        pytest.raises(dem.DemError, match="Another process"),
        ThreadPoolExecutor() as pool,
    ):
        pool.submit(open_run(Run(tmp_path, cache, {}), "a", {}).__enter__).result()


def test_a_full_disk_leaves_nothing_half_written_and_the_run_goes_on(droplets, tmp_path, cache, monkeypatch):
    texture, write_bytes, own = tiny_study(data={"root": droplets}), Path.write_bytes, dem.Cache(tmp_path / "cache")
    for full_at in ("patches", "checkpoints", "trained", "droplets.csv"):

        def fill(path, content, full_at=full_at):
            if full_at in (path.parent.name, path.name[-12:]):
                write_bytes(path, content[: len(content) // 2])
                raise OSError(errno.ENOSPC, "No space left on device")
            return write_bytes(path, content)

        with monkeypatch.context() as patch, pytest.raises(dem.DemError, match="No space left"):
            patch.setattr(Path, "write_bytes", fill)
            texture.run(tmp_path / "run", own)
        assert not list(tmp_path.rglob(".partial*"))
    patches = (texture.run(tmp_path / "run", own).folder / "patches.csv").read_text()
    assert patches == analyse(texture, cache).findings.patches.to_csv(index=False)


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_file_system_without_locks_and_a_dead_nodes_lock_file_stop_nothing(code, tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(code, "no locks here")

    monkeypatch.setattr("fcntl.flock", refuse)
    cache = dem.Cache(tmp_path / "cache")
    for lock in (tmp_path / "run/.lock", cache.path("work", 0, ".lock")):
        lock.parent.mkdir(parents=True)
        lock.write_text("1\nnode7\n")
    with open_run(Run(tmp_path / "run", cache, {}), "a", {}):
        assert cache.step("work", 0, lambda: {"value": 7})["value"] == 7


def test_a_step_whose_lock_is_never_freed_is_computed_anyway(tmp_path, monkeypatch):
    monkeypatch.setattr("dem.runs.cache._PATIENCE", 0.1)
    cache = dem.Cache(tmp_path)
    with acquire(cache.path("work", 0, ".lock"), 0), ThreadPoolExecutor() as pool:
        assert pool.submit(cache.step, "work", 0, lambda: {"value": 7}).result()["value"] == 7


def test_no_worker_outlives_an_error():
    running = set()

    def work(item):
        running.add(item)
        time.sleep(0.3 if item else 0.05)
        running.remove(item)
        return 1 / item

    with pytest.raises(ZeroDivisionError):
        thread_map(work, range(100))
    assert not running


def test_runs_that_share_a_cache_compute_a_step_once(tmp_path):
    calls = []

    def compute():
        calls.append(time.sleep(0.2))
        return {"value": np.arange(3)}

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: dem.Cache(tmp_path).step("work", 1, compute), range(4)))
    assert len(calls) == 1
    assert all(result["value"].tolist() == [0, 1, 2] for result in results)


def test_the_cache_drops_its_least_used_steps_and_nothing_else(tmp_path):
    cache = dem.Cache(tmp_path, limit_gb=25e-6)
    mine = save(tmp_path / "photos/a.png", noise(0, (300, 300)))
    for key in range(4):
        cache.step("work", key, lambda: {"value": np.zeros(10_000, np.uint8)})
        os.utime(cache.path("work", key, ".safetensors"), (key, key))
    cache.finished("work", 0)
    cache.prune()
    assert [cache.finished("work", key) is not None for key in range(4)] == [True, False, False, True]
    assert mine.exists()


def test_a_damaged_step_is_made_again(tmp_path):
    cache = dem.Cache(tmp_path)
    cache.step("work", 0, lambda: {"value": np.zeros(99)})
    cache.path("work", 0, ".safetensors").write_bytes(b"half")
    assert cache.step("work", 0, lambda: {"value": 7})["value"] == 7


def test_a_step_with_zeroed_values_is_made_again(tmp_path):
    cache = dem.Cache(tmp_path)
    cache.step("work", 0, lambda: {"value": np.ones(99, np.uint8)})
    path = cache.path("work", 0, ".safetensors")
    path.write_bytes(path.read_bytes()[:-50] + bytes(50))
    assert cache.step("work", 0, lambda: {"value": 7})["value"] == 7


def test_keys_hold_the_class_of_settings_and_the_libraries(tmp_path, monkeypatch):
    class Other(dem.Preparation):
        pass

    cache = dem.Cache(tmp_path)
    path = cache.path("work", [{"a": dem.Preparation()}], "")
    assert path == cache.path("work", [{"a": dem.Preparation()}], "") != cache.path("work", [{"a": Other()}], "")
    monkeypatch.setattr("dem.runs.cache.versions", lambda: versions() | {"numpy": "0"})
    monkeypatch.setattr("dem.runs.cache.code_digest", dem.runs.cache.code_digest.__wrapped__)
    assert path != cache.path("work", [{"a": dem.Preparation()}], "")


def test_a_file_that_is_overwritten_during_a_run_poisons_nothing(droplets, tmp_path, cache, monkeypatch):
    root, own = shutil.copytree(droplets / "A", tmp_path / "data"), dem.Cache(tmp_path / "cache")
    with monkeypatch.context() as patch, pytest.raises(dem.DemError, match=r"0\.jpg was changed"):
        patch.setattr(
            "dem.studies.measurement.study.announce_images", lambda _: save(root / "0.jpg", noise(0, (128, 160)))
        )
        study(root).run(tmp_path / "stopped", own)
    later, clean = (study(droplets / "A").run(tmp_path / name, c).folder for name, c in (("a", own), ("b", cache)))
    assert (later / "features.csv").read_text() == (clean / "features.csv").read_text()


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_opening_a_run_folder_runs_none_of_its_code(tmp_path):
    (tmp_path / "model.safetensors").write_bytes(pickle.dumps(Trap(tmp_path / "sprung")))
    with pytest.raises(dem.DemError, match="cannot be read as a model"):
        read_model(tmp_path)
    assert not (tmp_path / "sprung").exists()
    header = {"format": 1, "kind": "recognition", "facts": {"backbone": {"weights": "../../trap.pth"}}}
    (tmp_path / "model.safetensors").write_bytes(
        to_safetensors({"recogniser/a": np.ones(1)}, {"dem": json.dumps(header)})
    )
    assert read_model(tmp_path)[1]["backbone"]["weights"] == tmp_path / "weights/trap.safetensors"
    (tmp_path / "model.safetensors").write_bytes(to_safetensors({}, {"dem": json.dumps(header | {"format": 99})}))
    with pytest.raises(dem.DemError, match="Upgrade dem"):
        read_model(tmp_path)
