"""Every public name's docstring describes its parameters, attributes and results."""

import inspect
import re
import subprocess
import sys

import pytest
from sklearn.datasets import load_iris
from sklearn.naive_bayes import GaussianNB

import foldwise
from foldwise import stats
from foldwise._compat.version import FROM_1_10
from foldwise._utils.docstrings import documented


def is_ours(value):
    return (getattr(value, "__module__", None) or "").startswith("foldwise.")


def public_callables():
    """Yield our public functions and classes, and the public methods that we define."""
    for module in (foldwise, stats):
        for name in module.__all__:
            value = getattr(module, name)
            if is_ours(value) and callable(value):
                yield name, value
                members = inspect.getmembers(value) if inspect.isclass(value) else ()
                for attribute, member in members:
                    if attribute[0] != "_" and inspect.isroutine(member) and is_ours(member):
                        yield f"{name}.{attribute}", member


def entries(value, section):
    """Return the type line of each name in a section of the object's own docstring."""
    text = inspect.cleandoc(value.__doc__ or "")
    body = re.search(rf"^{section}\n-+\n(.*?)(?=^[\w ]+\n---|\Z)", text, re.MULTILINE | re.DOTALL)
    described = re.findall(r"(?m)^([\w*][\w*, ]*?)(?: : (.*))?\n +\S", body[1] if body else "")
    return {name.strip("* "): line for names, line in described for name in names.split(",")}


def parameters_of(value):
    if inspect.isclass(value) and issubclass(value, Exception):
        return {}
    return {k: p for k, p in inspect.signature(value).parameters.items() if k != "self"}


# scikit-learn generates the set_*_request methods, under the name of the class's module.
PUBLIC = {name: value for name, value in public_callables() if not name.endswith("_request")}
FUNCTIONS = [name for name, value in PUBLIC.items() if "." not in name and inspect.isroutine(value)]
SEARCHES = [name for name in PUBLIC if name.endswith("SearchCV")]


@pytest.mark.parametrize("name", PUBLIC)
def test_every_parameter_is_described(name):
    value = PUBLIC[name]
    assert value.__doc__
    parameters, described = parameters_of(value), entries(value, "Parameters")
    assert described.keys() <= parameters.keys()
    if inspect.isclass(value):  # A result's fields are described as its attributes.
        described |= entries(value, "Attributes")
    assert [p for p in parameters if p not in described and not p.startswith("_")] == []


@pytest.mark.parametrize("name", PUBLIC)
def test_stated_defaults_are_the_real_ones(name):
    parameters = parameters_of(PUBLIC[name])
    for parameter, line in entries(PUBLIC[name], "Parameters").items():
        if stated := re.search(r'default=(True|False|None|[\d.]+|"[^"]*")$', line):
            assert stated[1] == repr(parameters[parameter].default).replace("'", '"'), parameter


@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_result_is_described(name):
    if inspect.signature(PUBLIC[name]).return_annotation not in (None, "None"):
        assert "Returns\n-------\n" in inspect.getdoc(PUBLIC[name])


@pytest.mark.filterwarnings("ignore:The total space")
@pytest.mark.parametrize("name", SEARCHES)
def test_a_search_describes_exactly_the_attributes_that_it_has(name):
    if name == "BayesSearchCV":
        pytest.importorskip("optuna")
    search = PUBLIC[name](GaussianNB(), {"var_smoothing": [1e-9, 1e-3]}, cv=2)
    search.fit(*load_iris(return_X_y=True, as_frame=True))
    fitted = {key for key in dir(search) if key.endswith("_") and not key.startswith("_")}
    too_new = set() if FROM_1_10 else {"all_cv_results_"}
    assert entries(PUBLIC[name], "Attributes").keys() - too_new == fitted


def test_no_placeholder_is_left():
    unfilled = re.compile(r"^ *\{\w+\}$", re.MULTILINE)
    assert [name for name, value in PUBLIC.items() if unfilled.search(value.__doc__ or "")] == []


def test_a_passage_is_indented_as_its_placeholder():
    @documented
    def function(cv):
        """Split.

        cv : int
            {about_cv}
        """

    assert all(line.startswith("    ") for line in function.__doc__.splitlines()[3:])
    assert "unshuffled" in function.__doc__


@pytest.mark.slow
def test_public_names_import_without_docstrings():
    code = "from foldwise import GridSearchCV, cross_validate, nested_cv, stats"
    subprocess.run([sys.executable, "-OO", "-c", code], check=True)
