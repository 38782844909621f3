import re
from pathlib import Path

import huggingface_hub.constants
import nbclient
import nbformat
import pytest
import yaml

CHECKOUT = Path(__file__).parents[1]
PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md"))]


def leaves(node):
    for key, value in node.items():
        yield from leaves(value) if isinstance(value, dict) and key != "hydra" else [key]


def test_every_config_key_is_documented():
    keys = {key for file in CHECKOUT.glob("conf/**/*.yaml") for key in leaves(yaml.safe_load(file.read_text()) or {})}
    named = set(re.findall(r"(\w+)`", (CHECKOUT / "docs/configuration.md").read_text()))
    assert keys - named == {"_target_", "defaults", "hydra", "kind"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("path", sorted(CHECKOUT.glob("notebooks/*.ipynb")), ids=lambda path: path.name)
def test_a_notebook_runs_to_its_answer(path, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("HF_HOME", huggingface_hub.constants.HF_HOME)
    notebook = nbclient.execute(nbformat.read(path, 4), cwd=tmp_path)
    assert "names the class of" in str([cell.get("outputs") for cell in notebook.cells])
