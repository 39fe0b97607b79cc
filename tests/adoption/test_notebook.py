"""A real notebook, run by a real kernel."""

import pytest

pytestmark = pytest.mark.slow

nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")

SET_UP = """
import time
from sklearn.datasets import load_iris
from sklearn.svm import SVC
from foldwise import GridSearchCV, nested_cv
from foldwise._engine import progress

progress.DELAY_SECONDS, progress._REFRESH_SECONDS = 0, 0.01
X, y = load_iris(return_X_y=True)

class Slow(SVC):
    def fit(self, X, y):
        time.sleep(0.03)
        return super().fit(X, y)
"""
CELLS = [
    SET_UP,
    "search = GridSearchCV(Slow(), {'C': [0.1, 1, 10]}).fit(X, y)",
    "search.explain(X, y)",
    "search.set_params(progress=False, n_jobs=2).fit(X, y)",
    "nested_cv(GridSearchCV(SVC(), {'C': [1, 10]}, progress=False), X, y, cv=3, progress=False)",
]


def test_the_bar_is_one_output_and_results_display(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, CELLS)))
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    _, (bar,), (plan,), (search,), (result,) = (cell.outputs for cell in notebook.cells)
    (line,) = bar.data["text/plain"].splitlines()
    assert "100%" in line
    assert "15/15 fits" in line
    assert "best 0.98" in line
    assert "not shared: Slow" in plan.data["text/plain"]
    assert "GridSearchCV" in search.data["text/html"]
    assert "text/html" in result.data
