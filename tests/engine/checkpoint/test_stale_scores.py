"""A checkpoint never serves the score of code that has changed, and keeps what has not."""

import importlib
import json
import os
import runpy
import sqlite3
import sys

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from foldwise import GridSearchCV, cross_val_score, nested_cv
from foldwise._engine.checkpoint import resume
from tests.support.estimators import Threshold, note, notes, rows

X, y = rows()
POWER = "def g(X): return X**?"
INSTALLED = {"site/mine-1.0.dist-info/METADATA": "", "site/mine/__init__.py": ""}
# In each, `f` is a pipeline's step, and the edit turns the question mark from 1 into 2.
EDITS = {
    "constant": {"main.py": "K = ?\ndef f(X): return X**K"},
    "default argument": {"main.py": "def f(X, k=?): return X**k"},
    "pattern": {"main.py": "import re\nP = re.compile('a' * ?)\nf = lambda X: X ** len(P.pattern)"},
    "list that is appended to": {"main.py": "K = [?]\ndef f(X): K.append(0); return X ** K[0]"},
    "class attribute": {"main.py": "class C: k = ?\ndef f(X): return X**C.k"},
    "enumeration": {
        "main.py": "import enum\nE = enum.Enum('E', {'K': ?})\nf = lambda X: X**E.K.value"
    },
    "cached helper": {
        "main.py": "import functools\n@functools.cache\ndef k(): return ?\nf = lambda X: X ** k()"
    },
    "name worked out": {"main.py": f"{POWER}\ndef f(X): return globals()['gh'[0]](X)"},
    "eval": {"main.py": "K = ?\ndef f(X): return X ** eval('K')"},
    "helper of a helper": {
        "main.py": "from first import h as f",
        "first.py": "def h(X):\n import second\n return second.g(X)",
        "second.py": POWER,
    },
    "import beneath a module": {
        "main.py": "import first\nf = lambda X: first.h(X)",
        "first.py": "def h(X):\n from pkg.deep import g\n return g(X)",
        "pkg/__init__.py": "",
        "pkg/deep.py": POWER,
    },
    "import from a parent package": {
        "main.py": "from pkg.sub.steps import f",
        "pkg/__init__.py": "",
        "pkg/sub/__init__.py": "",
        "pkg/sub/steps.py": "def f(X):\n from .. import helpers\n return helpers.g(X)",
        "pkg/helpers.py": POWER,
    },
    "setting changed as it runs": {
        "main.py": "import settings\nsettings.K = ?\nf = lambda X: X ** vars(settings)['K']",
        "settings.py": "K = 0",
    },
    "installed package": {
        "main.py": "def f(X):\n from mine.steps import h\n return h(X)",
        "site/mine/steps.py": "def h(X):\n from .more import g\n return g(X)",
        "site/mine/more.py": POWER,
        **INSTALLED,
    },
}
# No key can see these edits; only the spot check does.
UNSEEN = {
    "file": {"main.py": "f = lambda X: X ** int(open('k.txt').read())", "k.txt": "?"},
    "environment": {
        "main.py": "import os\nos.environ['K'] = open('k').read()\n"
        "f = lambda X: X ** int(os.getenv('K'))",
        "k": "?",
    },
}


def search_in(folder, checkpoint, spot_checks):
    os.chdir(folder)
    sys.path[:0], sys.dont_write_bytecode = [str(folder), str(folder / "site")], True
    if not spot_checks:
        resume._passes_spot_check = lambda *_: True
    step = FunctionTransformer(runpy.run_path("main.py", run_name="__main__")["f"])
    search = GridSearchCV(make_pipeline(step, Ridge()), {"ridge__alpha": [1, 9]}, refit=False)
    search.set_params(checkpoint=checkpoint).fit(X, X.sum(axis=1))
    found = [search.cv_results_["mean_test_score"].tolist(), search.plan_.n_fits]
    (folder / "found.json").write_text(json.dumps(found))


@pytest.mark.parametrize("name", [*EDITS, *UNSEEN])
def test_an_edit_is_never_served_an_old_score(name, spawn, tmp_path):
    def run(value, checkpoint):
        for file, text in (EDITS | UNSEEN)[name].items():
            (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / file).write_text(text.replace("?", value))
        child = spawn(search_in, tmp_path, checkpoint, name in UNSEEN)
        child.join()
        assert child.exitcode == 0
        return json.loads((tmp_path / "found.json").read_text())

    old, _ = run("1", "checkpoint.db")
    assert run("1", "checkpoint.db") == [old, 0]
    new, _ = run("2", "checkpoint.db")
    assert new == run("2", None)[0] != old
    assert run("2", "checkpoint.db") == [new, 0]


SCRIPT = """
from foldwise import GridSearchCV
from tests.support.estimators import Threshold, rows

class Mine(Threshold):
    def predict(self, X):
        "The search and the grid are no concern of this."
        self.grid = "grid"
        return super().predict(X)

grid = {{"cut": {cuts}}}
search = GridSearchCV(Mine(), grid, cv=2, refit=False, checkpoint={path!r})
search.fit(*rows())
"""


@pytest.mark.parametrize("as_module", [False, True])
def test_widening_the_grid_in_the_same_file_resumes(as_module, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    n_fits = []
    for cuts in ([0, 1], [0, 1, 2]):
        (tmp_path / "train.py").write_text(SCRIPT.format(cuts=cuts, path=str(tmp_path / "db")))
        importlib.invalidate_caches()
        scope = (
            vars(importlib.import_module("train"))
            if as_module
            else runpy.run_path(str(tmp_path / "train.py"), run_name="__main__")
        )
        sys.modules.pop("train", None)
        n_fits.append(scope["search"].plan_.n_fits)
    assert n_fits == [4, 2]


def test_a_nested_run_sees_a_change_in_a_file_that_its_code_reads(tmp_path):
    def power(X):
        return X ** int((tmp_path / "power").read_text())

    model = make_pipeline(FunctionTransformer(power), Ridge())
    for exponent in "12":
        (tmp_path / "power").write_text(exponent)
        resumed = nested_cv(model, X, y, cv=3, checkpoint=tmp_path / "db")
        assert resumed.score == nested_cv(model, X, y, cv=3).score


def test_an_estimator_that_is_not_repeatable_keeps_its_work(tmp_path):
    generator = np.random.default_rng()

    class Unrepeatable(Threshold):
        def score(self, X, y):
            return generator.random()

    search = GridSearchCV(Unrepeatable(log=tmp_path / "log"), {"cut": range(5)}, refit=False)
    search.set_params(checkpoint=tmp_path / "db")
    first, again = (search.fit(X, y).cv_results_["mean_test_score"].tolist() for _ in range(2))
    assert first == again
    assert len(notes(tmp_path / "log")) == 25 + 2


def test_runs_that_stored_results_at_different_times_are_checked_apart(tmp_path):
    class Reads(Threshold):
        def score(self, X, y):
            return float((tmp_path / "value").read_text()) + self.cut

    def scores(value, cuts):
        (tmp_path / "value").write_text(value)
        search = GridSearchCV(Reads(), {"cut": cuts}, checkpoint=tmp_path / "db").fit(X, y)
        return search.cv_results_["mean_test_score"].tolist()

    assert [scores("10", [1]), scores("20", [2]), scores("20", [1, 2])] == [[11], [22], [21, 22]]


def test_what_cannot_be_fingerprinted_is_not_stored_and_that_is_said(tmp_path):
    connection = sqlite3.connect(":memory:")

    def looks_up(X):
        note(tmp_path / "log", connection.execute("SELECT 1").fetchone())
        return X

    model = make_pipeline(FunctionTransformer(looks_up), Ridge())
    for n_runs in (1, 2):
        with pytest.warns(UserWarning, match="not stored.*reads a Connection"):
            cross_val_score(model, X, y, cv=2, checkpoint=tmp_path / "db")
        assert len(notes(tmp_path / "log")) == 4 * n_runs
    connection.close()
