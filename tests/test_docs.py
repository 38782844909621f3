import ast
import re
from importlib import import_module
from pathlib import Path

import huggingface_hub.constants
import nbclient
import nbformat
import pytest
import yaml
from omegaconf import OmegaConf

from dem.config.invocation import Invocation

CHECKOUT = Path(__file__).parents[1]
PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md"))]


def leaves(node):
    for key, value in node.items():
        yield from leaves(value) if isinstance(value, dict) and key not in ("hydra", "logger") else [key]


def test_every_config_key_is_documented():
    files = [yaml.safe_load(file.read_text()) or {} for file in CHECKOUT.glob("conf/launcher/*.yaml")]
    commands = [("train", f"experiment={file.stem}") for file in CHECKOUT.glob("conf/experiment/*.yaml")]
    composed = [Invocation(name, tuple(words)).compose() for name, *words in [*commands, ["measure"], ["predict"]]]
    keys = {key for config in [*files, *map(OmegaConf.to_container, composed)] for key in leaves(config)}
    named = set(re.findall(r"(\w+)`", (CHECKOUT / "docs/configuration.md").read_text()))
    assert keys - named == {"defaults", "hydra", "kind"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("path", sorted(CHECKOUT.glob("notebooks/*.ipynb")), ids=lambda path: path.name)
def test_a_notebook_runs_to_its_answer(path, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("HF_HOME", huggingface_hub.constants.HF_HOME)
    notebook = nbclient.execute(nbformat.read(path, 4), cwd=tmp_path)
    answer = {
        "cnn_or_gabor": "names the class of",
        "dose_curve": "That is better than guessing",
        "own_module": r"among 15 units: p = (0\.0[0-4]|\S+e-)",
    }[path.stem]
    assert re.search(answer, str([cell.get("outputs") for cell in notebook.cells]))


@pytest.mark.parametrize(
    "path", [*CHECKOUT.glob("scripts/*.py"), CHECKOUT / "tests/oracles/plain_study.py"], ids=lambda path: path.name
)
def test_a_script_imports_only_what_exists(path):
    nodes = ast.walk(ast.parse(path.read_text()))
    for node in (node for node in nodes if isinstance(node, ast.ImportFrom) and node.module.startswith("dem")):
        assert [name.name for name in node.names if not hasattr(import_module(node.module), name.name)] == []
