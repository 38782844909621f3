"""The package's imports run one way, as docs/architecture.md lists its layers."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

CHECKOUT = Path(__file__).parents[1]
FILES = {".".join(path.relative_to(CHECKOUT).with_suffix("").parts): path for path in CHECKOUT.glob("dem/**/*.py")}
FILES = {module.removesuffix(".__init__"): path for module, path in FILES.items()}


def imported_by(node):
    """The modules of dem that running this code can import. Those for type checking alone never are."""
    if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
        return set()
    if isinstance(node, ast.ImportFrom):
        submodules = {f"{node.module}.{alias.name}" for alias in node.names}
        return {node.module, *submodules} & FILES.keys()
    return set().union(*map(imported_by, ast.iter_child_nodes(node)))


IMPORTS = {module: imported_by(ast.parse(path.read_text())) for module, path in FILES.items()}


def test_there_is_no_circle_of_imports():
    assert len(list(TopologicalSorter(IMPORTS).static_order())) == len(FILES)


def test_a_package_imports_only_from_those_below_it():
    layers = re.findall(r"^\| `(\w+)/` \|", (CHECKOUT / "docs/architecture.md").read_text(), re.MULTILINE)
    assert sorted(layers) == sorted(path.parent.name for path in CHECKOUT.glob("dem/*/__init__.py"))

    def depth(module):
        package = f"{module}.".split(".")[1]
        return layers.index(package) if package in layers else -1

    upwards = [
        (module, other) for module in IMPORTS for other in IMPORTS[module] - {"dem"} if depth(other) < depth(module)
    ]
    assert upwards == []
