"""A release of a library that drops a private name which we use fails here, under that name."""

import importlib
import inspect
import pkgutil
import re
from contextlib import suppress

import pytest
from sklearn.utils.fixes import parse_version

from foldwise import _compat
from foldwise._compat.attributes import PrivateAttribute

MODULES = [f"{_compat.__name__}.{found.name}" for found in pkgutil.iter_modules(_compat.__path__)]
for module in MODULES:
    with suppress(ImportError):  # The first test reports it.
        importlib.import_module(module)


def has(cls, name):
    """Tell whether the class defines the attribute, or its code assigns it to an instance."""
    if hasattr(cls, name):
        return True
    modules = {inspect.getmodule(base) for base in cls.__mro__}
    sources = [inspect.getsource(m) for m in modules if getattr(m, "__file__", "").endswith(".py")]
    return any(re.search(rf"\.{name}\b", source) for source in sources)


@pytest.mark.parametrize("module", MODULES)
def test_private_imports_exist(module):
    assert importlib.import_module(module)


@pytest.mark.parametrize(
    "attribute", PrivateAttribute.declared, ids=lambda each: f"{each.owner}.{each.name}"
)
def test_private_attributes_exist(attribute):
    library = pytest.importorskip(attribute.owner.partition(".")[0])  # The boosters are optional.
    cls = pkgutil.resolve_name(attribute.owner)
    if attribute.since and parse_version(library.__version__) < parse_version(attribute.since):
        pytest.skip(f"new in {attribute.since}")
    assert has(cls, attribute.name)


def test_a_dropped_attribute_is_noticed():
    neighbors = pkgutil.resolve_name("sklearn.neighbors.KNeighborsClassifier")
    assert has(neighbors, "_fit_X")
    assert not has(neighbors, "_fit_Z")
