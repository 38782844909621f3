import os
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import settings

import dem

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--device", default="cpu", help="where tensors and networks go: cpu or cuda")


@pytest.fixture(scope="session")
def device(request):
    return request.config.getoption("--device")


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("DEM_TEST_DATA", Path(__file__).parents[2] / "shared" / "data")).absolute()
    if not folder.is_dir():
        pytest.skip(f"no real data in {folder}; set DEM_TEST_DATA")
    return folder


@pytest.fixture(scope="session")
def cache(tmp_path_factory):
    return dem.Cache(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def droplets(tmp_path_factory):
    """A folder of three simulated variants that differ, with 8 small droplets each. Tests must not change it."""
    root = tmp_path_factory.mktemp("data") / "droplets"
    simulator = dem.DropletSimulator(droplets=8, days=0, width=160, height=128)
    for index in range(24):
        path = root / "ABC"[index // 8] / f"{index % 8}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(simulator.photograph(index))
    return root


@pytest.fixture
def blank_figures(monkeypatch):
    """Drawing takes most of a small run. Tests of other things skip it, and those in tests/studies do not."""
    png = cv2.imencode(".png", np.zeros((4, 4), np.uint8))[1].tobytes()
    monkeypatch.setattr("dem.report.page._render", lambda draw: {"png": png})
