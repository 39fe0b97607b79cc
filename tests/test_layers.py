"""Imports point one way: between packages, within the engine, and between modules."""

import ast
import graphlib
from pathlib import Path

import foldwise

ROOT = Path(foldwise.__file__).parent
# From the top down, as on the architecture page. A package imports only from lower lines.
LAYERS = """
    _cli
    _report _patch
    study
    plots tables
    _nested
    _search _early_stopping
    _out_of_fold
    _engine testing
    _runners _rules
    _metrics _splitters stats
    sharing
    kernels
    _compat
    _utils
"""
LEVELS = {name: i for i, line in enumerate(LAYERS.split("\n")) for name in line.split()}
# Display methods import upwards when they are called.
LAZY_UPWARD = {
    ("_search", "_report"),
    ("_nested", "plots"),
    ("_nested", "_report"),
    ("study", "_report"),
}
ENGINE_LAYERS = ["scheduling", "execution", "checkpoint", "planning"]


def name_of(path):
    return ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


MODULES = {name_of(path): path for path in ROOT.rglob("*.py") if name_of(path)[:2] != "__"}


def imports(node, eager=True):
    """Yield each module of ours that is imported, and whether that happens on import."""
    if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("foldwise"):
        for alias in node.names:
            full = f"{node.module}.{alias.name}".removeprefix("foldwise.")
            target = full if full in MODULES else full.rpartition(".")[0]
            if target:
                yield target, eager
    for child in ast.iter_child_nodes(node):
        yield from imports(child, eager and not isinstance(node, ast.FunctionDef | ast.If))


EDGES = {
    (module, target, eager)
    for module, path in MODULES.items()
    for target, eager in imports(ast.parse(path.read_text(encoding="utf-8")))
}


def package_of(module):
    return module.partition(".")[0]


def test_every_package_has_a_layer():
    assert set(map(package_of, MODULES)) == set(LEVELS)


def test_packages_import_downwards():
    pairs = {(package_of(a), package_of(b), eager) for a, b, eager in EDGES}
    upward = {(a, b, eager) for a, b, eager in pairs if a != b and LEVELS[a] >= LEVELS[b]}
    assert upward == {(a, b, False) for a, b in LAZY_UPWARD}


def test_the_engine_is_imported_from_one_module():
    inside = {(a, b) for a, b, _ in EDGES if package_of(a) != "_engine" and b[:8] == "_engine."}
    assert inside == set()


def test_the_engines_packages_import_downwards():
    def level(module):
        parts = module.split(".")
        inside = parts[0] == "_engine" and len(parts) > 2
        return ENGINE_LAYERS.index(parts[1]) if inside else None

    levels = {(a, b): (level(a), level(b)) for a, b, _ in EDGES}
    assert [edge for edge, (a, b) in levels.items() if None not in (a, b) and a > b] == []


def test_no_modules_import_each_other():
    sorter = graphlib.TopologicalSorter()
    for module, target, eager in EDGES:
        if eager:
            sorter.add(module, target)
    assert len(list(sorter.static_order())) > 100  # It raises on a cycle.
