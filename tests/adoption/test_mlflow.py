"""Under MLflow's autologging, against the real library with a store in a local file."""

import json
import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

pytest.importorskip("sqlalchemy")

OURS = "import foldwise; foldwise.GridSearchCV, foldwise.nested_cv"
THEIRS = "import mlflow; mlflow.sklearn.autolog(log_models=False)"
SCRIPT = """
import json
from sklearn import datasets, ensemble, model_selection
mlflow.set_tracking_uri("sqlite:///runs.db")
X, y = datasets.load_iris(return_X_y=True)
forest, grid = ensemble.RandomForestClassifier(5, random_state=0), {"max_depth": [1, 3]}

def logged(name, call):
    mlflow.set_experiment(name)
    call()
    return name, sorted(
        (
            "mlflow.parentRunId" in run.data.tags,
            run.data.tags["estimator_name"],
            [(k, v) for k, v in sorted(run.data.params.items()) if "depth" in k or "n_est" in k],
            sorted((k, v) for k, v in run.data.metrics.items() if "time" not in k),
        )
        for run in mlflow.search_runs(output_format="list")
    )

def disabled():
    mlflow.sklearn.autolog(disable=True)
    foldwise.GridSearchCV(forest, grid).fit(X, y)

print(json.dumps(dict([
    logged("theirs", lambda: model_selection.GridSearchCV(forest, grid).fit(X, y).score(X, y)),
    logged("ours", lambda: foldwise.GridSearchCV(forest, grid).fit(X, y).score(X, y)),
    logged("scores", lambda: foldwise.cross_val_score(forest, X, y)),
    logged("nested", lambda: foldwise.nested_cv(foldwise.GridSearchCV(forest, grid), X, y, cv=2)),
    logged("after", lambda: forest.fit(X, y)),
    logged("disabled", disabled),
])))
"""


@pytest.mark.parametrize(
    "imports", [(OURS, THEIRS), (THEIRS, OURS)], ids=["ours first", "ours last"]
)
def test_a_search_is_logged_as_scikit_learns_is(imports, tmp_path):
    done = subprocess.run(
        [sys.executable, "-c", "\n".join([*imports, SCRIPT])],
        cwd=tmp_path,
        env={**os.environ, "MLFLOW_DISABLE_TELEMETRY": "true"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    runs = json.loads(done.stdout.splitlines()[-1])
    assert runs["ours"] == runs["theirs"]
    family = [[False, "GridSearchCV"]] + [[True, "RandomForestClassifier"]] * 2
    assert [run[:2] for run in runs["ours"]] == [run[:2] for run in runs["nested"]] == family
    assert ["best_max_depth", "3"] in runs["ours"][0][2]
    assert (runs["scores"], runs["disabled"], len(runs["after"])) == ([], [], 1)
