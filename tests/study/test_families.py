"""The families that a study compares: grids, budgets and config files."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import ParameterGrid

from foldwise import load_model
from foldwise.study._models import grids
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
    small, large, huge = (plan_budget(families, rows, 2, None) for rows in (300, 100_000, 10**7))
    assert len(small.names) == 8
    assert small.n_splits > large.n_splits
    assert "svm" not in large.names
    assert huge.n_rows < 10**7
    assert {"linear", "boosting"} <= set(huge.names)
    assert plan_budget(families, 100_000, 200, None).n_rows < 10_000  # For the probabilities kept.


@pytest.mark.parametrize(("n_classes", "first"), [(3, "linear"), (8, "extra-trees")])
def test_under_a_time_limit_many_classes_get_extra_trees_first(n_classes, first):
    frame = customers().assign(kind=[f"kind {n % n_classes}" for n in range(120)])
    families, _ = choose_families(problem_of(frame, "kind", max_time=20))
    assert families[0].name == first


def test_the_plan_is_the_same_on_any_number_of_cores():
    one, many = (
        quick(customers(), "churn", models=["linear", "svm"], max_time=1000, n_jobs=n)
        for n in (1, 2)
    )
    assert (one.score, one.best_params, one.limits) == (many.score, many.best_params, many.limits)


def test_many_categories_are_target_encoded_except_forward_in_time():
    rng = np.random.default_rng(0)
    shop = rng.integers(60, size=900)
    y = rng.normal(size=60)[shop] + rng.normal(0, 0.3, 900)
    frame = pd.DataFrame({"kind": [f"kind {n}" for n in shop], "x": rng.normal(size=900), "y": y})
    study = quick(frame, "y", split="random", kind="kind=category")
    assert ("TargetEncoder" in study.script, study.score > 0.85) == (True, True)
    (family,), _ = choose_families(problem_of(frame, "y", split="time", models=("forest",)))
    assert "TargetEncoder" not in repr(family.pipeline.get_params())


@pytest.mark.parametrize("options", [{"group": "person"}, {"split": "time"}])
def test_boosting_follows_a_sum_of_many_columns(options, tmp_path, monkeypatch):
    monkeypatch.setattr(grids, "_ITERATIONS", [50])
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(600, 12))).add_prefix("x")
    frame["y"] = frame.sum(axis=1) + rng.normal(0, 0.1, 600)
    frame["person"], frame["town"] = (rng.choice([f"n{i}" for i in range(50)], 600) for _ in "ab")
    options = {"models": ["boosting"], "kind": "town=category", "keep": list(frame)[:12], **options}
    study = quick(frame, "y", out=tmp_path, **options)
    assert study.score > 0.93  # Trees alone stay below 0.86.
    pd.testing.assert_frame_equal(load_model(tmp_path).predict(frame), study.model.predict(frame))


def money(n=400):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n, 2))
    cost = np.exp(5 + x @ [1.2, 0.5] + rng.normal(0, 0.1, n)).round(2)
    return pd.DataFrame({"size": x[:, 0], "grade": x[:, 1], "cost": cost})


@pytest.mark.parametrize(("metric", "least"), [("r2", 0.9), ("rmsle", -0.12)])
def test_a_skewed_target_is_fitted_on_a_log_scale_and_stays_in_range(metric, least, tmp_path):
    frame = money()
    study = quick(frame, "cost", metric=metric, out=tmp_path)
    assert (study.best_params["log_target"], study.score > least) == (True, True)
    far = load_model(tmp_path).predict([{"size": size, "grade": 0} for size in (-50, 0, 50)])
    low, usual, high = far["prediction"]
    assert 0 < low < frame["cost"].min()
    assert usual == pytest.approx(np.exp(5), rel=0.05)
    assert frame["cost"].max() < high < 2.1 * frame["cost"].max()
    assert (far["prediction_low"] >= 0).all()
    exec(study.script, {"frame": frame})


def test_rmsle_is_refused_for_negative_values():
    with pytest.raises(InputError, match="takes logarithms"):
        quick(customers(), "noise", metric="rmsle")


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
