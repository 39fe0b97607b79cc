"""The families that a study compares: grids, budgets and config files."""

import numpy as np
import pytest
from sklearn.model_selection import ParameterGrid

from foldwise.study._models.budget import plan_budget
from foldwise.study._models.choose import choose_families
from foldwise.tables._errors import InputError
from tests.support.tables import customers, problem_of, quick


def test_own_models_come_from_a_config_file(tmp_path):
    config = tmp_path / "models.toml"
    config.write_text(
        '[models.tree]\nestimator = "sklearn.tree.DecisionTreeClassifier"\n'
        "grid = { max_depth = [1, 3] }\n"
        '[models.broken]\nestimator = "sklearn.svm.SVC"\nparams = { C = -1 }\n'
    )
    study = quick(customers(), "churn", config=config, models=())
    assert (study.best_model, list(study.best_params)) == ("tree", ["max_depth"])
    assert any("broken: failed" in finding.message for finding in study.findings)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[models", "cannot be read as TOML"),
        ("format_version = 2", "format version 2"),
        ("[models.a]", "names no estimator"),
        ('[models.a]\nestimator = "json.dumps"', "not an estimator class"),
        ('[models.a]\nestimator = "sklearn.svm.SVR"', "does not suit classification"),
        ('[models.a]\nestimator = "sklearn.svm.SVC"\ngrid = { gama = [1] }', "mean 'gamma'"),
        ('[models.a]\nestimator = "sklearn.svm.SVC"\ngrid = { C = 1 }', "needs to be a list"),
    ],
)
def test_mistakes_in_a_config_file_are_named(tmp_path, text, message):
    (tmp_path / "models.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        quick(customers(), "churn", config=tmp_path / "models.toml")


def test_the_budget_falls_as_the_table_grows():
    families, _ = choose_families(problem_of(customers(), "churn"))
    small, large, huge = (
        plan_budget(families, rows, None, 2) for rows in (1500, 100_000, 2_000_000)
    )
    assert len(small.tunings) == 6
    assert small.n_splits > large.n_splits
    assert "svm" not in large.tunings
    assert huge.n_rows < 2_000_000
    assert {"linear", "boosting", "forest"} <= set(huge.tunings)


@pytest.mark.parametrize("target", ["churn", "noise"])
def test_light_trees_have_smaller_grids_and_cost_less(target):
    problem = problem_of(customers(), target, models=("boosting", "forest", "extra-trees"))
    (full, _), (light, _) = choose_families(problem), choose_families(problem, light=True)
    for usual, cheap in zip(full, light, strict=True):
        assert len(ParameterGrid(cheap.grid)) < len(ParameterGrid(usual.grid))
        assert 0 < cheap.cost.seconds(1000) < usual.cost.seconds(1000)


@pytest.mark.parametrize(("metric", "is_tuned"), [("f1", True), ("roc_auc", False)])
def test_class_weights_are_tuned_only_for_a_metric_of_labels(metric, is_tuned):
    frame = customers().assign(churn=np.arange(120) % 5 == 0)
    (family,), _ = choose_families(problem_of(frame, "churn", metric=metric, models=("linear",)))
    assert ("class_weight" in family.grid) is is_tuned
