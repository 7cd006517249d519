"""Imports run one way, from front ends to kernels. CONTRIBUTING.md has the map."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

SOURCE = Path(__file__).parents[1] / "src"

# A module may import from its own line and from later ones. The longest name that fits counts.
LAYERS = [
    "__main__ commands spacy sklearn torch CRFPP __init__",
    "crfsuite",
    "analysis",
    "training",
    "distributed",
    "datasets",
    "solvers",
    "inference entities",
    "formats",
    "parameters",
    "features context",
    "text",
    "_scorer lattice",
    "_packed_path _edge_tables",
    "_parts",
    "_decoder",
    "_lattice _agenda _beam _contenders",
    "kernels",
    "support errors limits migration version",
]
DEPTHS = {name: depth for depth, layer in enumerate(LAYERS) for name in layer.split()}
IMPORT = re.compile(r"^ *from ((?:pycrfpp|CRFPP)[\w.]*) c?import (\([^)]*\)|.*)", re.MULTILINE)


def name_of(path):
    name = ".".join(path.relative_to(SOURCE).with_suffix("").parts)
    return name.removeprefix("pycrfpp.").removesuffix(".__init__")


def depth_of(module):
    return DEPTHS[module if module in DEPTHS else module.partition(".")[0]]


def imports():
    """Return what each module imports, even inside functions."""
    paths = [path for path in SOURCE.rglob("*") if path.suffix in (".py", ".pyx", ".pxd", ".pxi")]
    graph = {name_of(path): set() for path in paths}
    for path in paths:
        for home, names in IMPORT.findall(path.read_text(encoding="utf-8")):
            for name in re.findall(r"\w+", re.sub(r" as \w+|#.*", "", names)):
                found = [each.removeprefix("pycrfpp.") for each in (f"{home}.{name}", home)]
                graph[name_of(path)].add(next((e for e in found if e in graph), "__init__"))
    return graph


def test_no_module_imports_from_a_layer_above_it():
    graph = imports()
    assert {"formats", "inference.predictor", "text._cells"} <= graph["inference.model"]
    upward = [(a, b) for a in graph for b in graph[a] if depth_of(b) < depth_of(a)]
    assert upward == []


def test_no_range_has_numpys_default_type():
    """It has 32 bits with NumPy 1 on Windows. `support.arrays.arange` always has 64."""
    calls = [
        (f"{path}:{node.lineno}", node)
        for path in SOURCE.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "np.arange"
    ]
    assert calls
    assert [place for place, call in calls if "dtype" not in {k.arg for k in call.keywords}] == []


def test_no_imports_run_in_a_circle():
    graph = imports()
    assert set(TopologicalSorter(graph).static_order()) == set(graph)
