"""The names that the package exports."""

import ast
import importlib
import subprocess
import sys
from pathlib import Path

import pytest

import foldwise
import foldwise.study


def test_the_stub_lists_exactly_what_is_exported():
    stub = ast.parse(Path(foldwise.__file__).with_suffix(".pyi").read_text(encoding="utf-8"))
    homes = {
        alias.asname: node.module
        for node in stub.body
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
    }
    assert sorted(homes) == foldwise.__all__
    for name, home in homes.items():
        assert getattr(importlib.import_module(home), name) is getattr(foldwise, name)


def test_the_study_package_has_its_names():
    assert [getattr(foldwise.study, name).__name__ for name in dir(foldwise.study)] == sorted(
        foldwise.study.__all__
    )
    assert not hasattr(foldwise.study, "nothing")


@pytest.mark.parametrize(
    ("name", "home"),
    [("read_table", "foldwise.tables.table"), ("load_model", "foldwise.study.storage")],
)
def test_documented_paths_are_real_homes(name, home):
    assert getattr(foldwise, name).__module__ == home


def test_importing_the_packages_loads_no_dependency():
    code = "import sys, foldwise.study, foldwise.tables; assert 'numpy' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
