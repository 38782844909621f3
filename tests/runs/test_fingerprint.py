"""A key changes with all that a user's code depends on, and with nothing else."""

import importlib
import subprocess
import sys

import numpy as np
import pytest

from dem.runs.files import digest

SOURCE = """
import functools, logging, threading
import numpy as np
import dem
import helper

LOG, LOCK = logging.getLogger("mine"), threading.Lock()
LIMITS = {"low": 1}
WEIGHTS = np.arange(2000)

def inner(x):
    return x + 2

@functools.cache
def cached(x):
    return x + 3

def outer(image, offset=4):
    from late import scale
    from lab import tools
    with LOCK:
        LOG.debug("measuring")
    low = LIMITS["low"] + WEIGHTS
    return [inner(v) + cached(v) + helper.shift(v) + scale(v) + low for v in image if v in {"a", "b"}]

class Base(dem.Family):
    def measure(self, picture):
        return outer(picture) * self.factor

    @property
    def factor(self):
        return 7

class Mine(Base):
    size: int = 8
    _level = 9
"""
FILES = {"mine": SOURCE, "helper": "def shift(x): return x + 5", "late": "def scale(x): return x * 6"}
FILES |= {"lab/__init__": "", "lab/tools": "SHARE = 0.5"}


@pytest.fixture
def key(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    (tmp_path / "lab").mkdir()

    def after_edit(old="", new=""):
        for name, source in FILES.items():
            (tmp_path / f"{name}.py").write_text(source.replace(old, new))
        importlib.invalidate_caches()
        try:
            return digest(importlib.import_module("mine").Mine())
        finally:
            for name in FILES:
                sys.modules.pop(name.removesuffix("/__init__").replace("/", "."), None)

    return after_edit


@pytest.mark.parametrize("old", [": 1", "2000", "+ 2", "+ 3", "=4", "+ 5", "* 6", "return 7", "= 8", "= 9", "0.5"])
def test_any_edit_that_reaches_the_result_changes_the_key(key, old):
    assert key(old, f"{old}1") != key()


def test_a_comment_and_another_process_leave_the_key(key, tmp_path):
    assert key("def inner", "# a note\ndef inner") == key()
    line = "import mine; from dem.runs.files import digest; print(digest(mine.Mine()))"
    assert subprocess.check_output([sys.executable, "-c", line], cwd=tmp_path, text=True).strip() == key()


def test_a_large_package_in_the_users_folder_takes_one_pass():
    namespace = {"__name__": "__main__"}
    for level in range(1500):
        exec(f"def f{level}(): return f{level + 1}() + f{level + 2}()", namespace)
    before = digest(namespace["f0"])
    exec("def f1499(): return 0", namespace)
    assert digest(namespace["f0"]) != before


def test_functions_of_a_notebook_and_closures_count_by_their_values():
    def cell(source):
        exec(source, namespace)
        return digest(namespace["f"])

    def above(level):
        return lambda image: np.mean(image > level)

    namespace = {"__name__": "__main__"}
    assert cell("LEVEL = 1\ndef f(x): return x > LEVEL") == cell("LEVEL = 1") != cell("LEVEL = 2")
    assert digest(above(1)) == digest(above(1)) != digest(above(2))
