"""Workers follow the parent's code and environment, and need no streams or temporary folder."""

import importlib
import os
import sys
import textwrap

import numpy as np
import pytest

from foldwise import cross_val_score
from foldwise._runners.processes import shared_memory
from tests.support.compare import assert_same_search
from tests.support.estimators import Threshold, rows
from tests.support.fresh_process import python

pytestmark = pytest.mark.slow

X, y = rows()


MODULE = textwrap.dedent("""
    from pathlib import Path
    from sklearn.base import BaseEstimator
    class Model(BaseEstimator):
        def fit(self, X, y):
            if Path(__file__ + ".next").exists():
                Path(__file__).write_text(Path(__file__ + ".next").read_text())
            return self
        def score(self, X, y):
            return {}
""")


def test_idle_workers_do_not_keep_code_that_was_edited_during_a_run(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    (tmp_path / "edited_midway.py").write_text(MODULE.format(1.0))
    module = importlib.import_module("edited_midway")
    one_split = [(np.arange(30), np.arange(30, 60))]
    for _ in range(3):
        cross_val_score(module.Model(), X, y, cv=one_split * 9, n_jobs=2)
    (tmp_path / "edited_midway.py.next").write_text(MODULE.format(2.0))
    cross_val_score(module.Model(), X, y, cv=one_split, n_jobs=2)
    (tmp_path / "edited_midway.py.next").unlink()
    model = importlib.reload(module).Model()
    for n_splits in (1, 9):
        scores = cross_val_score(model, X, y, cv=one_split * n_splits, n_jobs=2)
        assert scores.tolist() == [2.0] * n_splits


def test_idle_workers_follow_the_environment(monkeypatch):
    for value in (1, 2):
        monkeypatch.setenv("FOLDWISE_TEST_VALUE", str(value))
        scoring = lambda *_: int(os.environ["FOLDWISE_TEST_VALUE"])  # noqa: E731
        assert set(cross_val_score(Threshold(), X, y, n_jobs=2, scoring=scoring)) == {value}


@pytest.mark.parametrize(
    "closing", ["os.closerange(0, 3)", "sys.stdout.close(); sys.stderr.close()"]
)
def test_closed_standard_streams_do_not_end_a_search(closing, tmp_path):
    done = python(f"""
import os, sys
from foldwise import GridSearchCV
from tests.support.estimators import Threshold, rows
class Loud(Threshold):
    def fit(self, X, y):
        os.write(1, b"fitting" * 9), os.write(2, b"fitting" * 9)
        return super().fit(X, y)
{closing}
search = GridSearchCV(Loud(), {{"cut": [0, 99]}}, n_jobs=2, verbose=3, refit=False).fit(*rows())
os._exit(10 + search.best_index_)
""")
    assert done.returncode == 10


@pytest.mark.parametrize("full_at", ["mkdtemp", "fdopen"])
def test_a_full_temporary_folder_does_not_end_a_search(full_at, monkeypatch):
    def full(*_, **__):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(
        shared_memory.tempfile if full_at == "mkdtemp" else shared_memory.os, full_at, full
    )
    assert_same_search(Threshold(), {"cut": [0, 1]}, *rows(20_000), n_jobs=2)
