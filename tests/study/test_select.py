"""Whole studies: their scores, their models and their folders."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.metrics import f1_score, log_loss
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.preprocessing import FunctionTransformer

from foldwise._nested.outer_fold import OuterFoldEstimator
from foldwise.study._models.catalogue import BUILT_IN
from foldwise.study._models.choose import choose_families
from foldwise.study._runner import StudyRunner
from foldwise.study.storage import load_model, save_model
from foldwise.tables._errors import InputError
from tests.support.tables import customers, problem_of, quick, readings, visits


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    customers().to_csv(folder / "in.csv", index=False, date_format="%d/%m/%Y")
    return quick(folder / "in.csv", "churn", out=folder / "out"), folder


def test_the_score_is_scikit_learns_nested_score(saved):
    study, _ = saved
    problem, search = study.problem, study.search
    plain = GridSearchCV(search.estimator, search.param_grid, cv=search.cv, scoring="roc_auc")
    splits = study.comparison.best.splits[:3]
    scores = cross_val_score(plain, problem.X, problem.y, cv=splits, scoring="roc_auc")
    assert study.comparison.best.outer_scores[:3] == pytest.approx(scores, abs=0.01)
    assert study.interval[0] > study.baseline == 0.5
    assert study.importances.index[0] == "spend"
    assert study.curve["rows"].is_monotonic_increasing


def test_the_script_fits_the_same_model(saved):
    study, _ = saved
    names = {}
    exec(study.script, names)
    X = study.problem.X
    expected = study.model.pipeline.predict_proba(X)
    assert names["pipeline"].predict_proba(X) == pytest.approx(expected, abs=1e-3)


def test_the_script_imports_public_names_and_repeats_the_options():
    frame = customers().assign(w=1 + np.arange(120) % 3)
    options = {"weight": "w", "drop": "noise", "positive": "stayed", "missing": "Pro", "seed": 3}
    study = quick(frame, "churn", **options)
    assert [line for line in study.script.splitlines() if line.startswith("from foldwise")] == [
        "from foldwise import ReadOptions",
        "from foldwise.study import prepare",
    ]
    assert "._" not in study.script
    names = {"frame": frame}
    exec(study.script, names)
    assert names["problem"].settings == replace(study.problem.settings, models=())
    pd.testing.assert_frame_equal(names["problem"].X, study.problem.X)


def test_the_saved_model_reads_new_rows_by_the_learned_rules(saved, tmp_path):
    study, folder = saved
    new = customers(seed=1).assign(joined=pd.Timestamp("2021-02-01"))
    expected = study.model.predict(new)
    assert list(expected)[:2] == ["customerID", "prediction"]
    assert (expected["prediction"] == new["churn"]).mean() > 0.75
    untidy = new.drop(columns="churn").assign(plan=new["plan"].str.upper(), extra=1).iloc[:, ::-1]
    untidy = untidy.rename(columns=str.upper)
    untidy.to_csv(tmp_path / "new.csv", sep=";", decimal=",", index=False, date_format="%d/%m/%Y")
    got = load_model(folder / "out").predict(tmp_path / "new.csv")
    assert got.to_numpy().tolist() == expected.to_numpy().tolist()


def test_blanks_and_unseen_categories_are_fine_and_a_wrong_column_is_named(saved):
    model, row = saved[0].model, customers().head(1)
    got = model.predict(row.assign(plan="Gold", spend=np.nan, joined=np.nan))
    assert got.filter(like="probability").sum(axis=1).tolist() == pytest.approx([1])
    assert "'Gold'" in got.attrs["notes"][0]
    with pytest.raises(InputError, match="lacks 1 column that the model needs: 'spend'"):
        model.predict(row.drop(columns="spend"))
    with pytest.raises(InputError, match="'spend' should hold numbers"):
        model.predict(customers().assign(spend=customers()["plan"]))


def test_a_file_without_a_header_is_matched_by_position(tmp_path):
    frame = customers()[["spend", "churn", "plan"]]
    frame.to_csv(tmp_path / "a.csv", header=False, index=False)
    frame.drop(columns="churn")[:1].to_csv(tmp_path / "b.csv", header=False, index=False)
    model = quick(tmp_path / "a.csv", "2").model
    whole, one = model.predict(tmp_path / "a.csv"), model.predict(tmp_path / "b.csv")
    assert one.iloc[0].tolist() == pytest.approx(whole.iloc[0].tolist())
    for with_target, without in (("70,left,", "70,"), (",left,Pro", ",Pro")):
        (tmp_path / "a.csv").write_text(with_target)
        (tmp_path / "b.csv").write_text(without)
        assert model.predict(tmp_path / "a.csv").equals(model.predict(tmp_path / "b.csv"))


def test_running_again_resumes_and_another_study_is_refused(saved, tmp_path, monkeypatch):
    study, folder = saved
    out = shutil.copytree(folder / "out", tmp_path / "out")
    before = (out / "results.json").read_bytes()
    with pytest.raises(InputError, match="overwrite=True"):
        quick(folder / "in.csv", "churn", out=out, seed=1)
    with pytest.raises(InputError, match="no column"):
        quick(folder / "in.csv", "nothing", out=out, overwrite=True)
    assert (out / "results.json").read_bytes() == before
    with monkeypatch.context() as patch:
        patch.setattr(
            OuterFoldEstimator, "fit", lambda *_, **__: pytest.fail("A fold was fitted again.")
        )
        assert quick(folder / "in.csv", "churn", out=out).score == study.score
    quick(folder / "in.csv", "noise", out=out, overwrite=True)
    assert load_model(out).target == "noise"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2}, "format version 2.*Upgrade"),
        ({"versions": {"scikit-learn": "1.2.0"}}, "saved with scikit-learn 1.2.0"),
        ({"inputs": 3}, "cannot be loaded"),
    ],
)
def test_a_model_that_cannot_be_read_rightly_is_refused(saved, tmp_path, change, message):
    out = shutil.copytree(saved[1] / "out", tmp_path / "out")
    rules = json.loads((out / "model.json").read_text())
    (out / "model.json").write_text(json.dumps(rules | change))
    with pytest.raises(InputError, match=message):
        load_model(out)


def test_a_foreign_type_needs_trust(saved, tmp_path):
    out = shutil.copytree(saved[1] / "out", tmp_path / "out")
    skops.io.dump(FunctionTransformer(json.dumps), out / "model.skops")
    with pytest.raises(InputError, match=r"'json.dumps'.*trust="):
        load_model(out)
    assert load_model(out, trust=["json.dumps"]).pipeline.func is json.dumps


@pytest.mark.parametrize("target", ["churn", "plan", "noise"])
@pytest.mark.parametrize("name", BUILT_IN)
def test_every_family_fits_every_kind_of_column_and_loads_again(saved, tmp_path, name, target):
    frame = customers()
    frame["remark"] = [f"called on day {n} about the bill and was told to wait" for n in range(120)]
    frame["rare"] = [1.0, 2.0] + [np.nan] * 118
    problem = problem_of(frame, target, models=(name,)).take(np.arange(2, 120))
    (family,), _ = choose_families(problem)
    few = {key: 5 for key in ("max_iter", "n_estimators") if name not in ("linear", "svm")}
    model = family.pipeline[-1]
    model.set_params(**{key: value for key, value in few.items() if key in model.get_params()})
    pipeline = StudyRunner(1, False, None).fit(family.pipeline, problem)
    save_model(replace(saved[0].model, pipeline=pipeline), tmp_path)
    loaded = load_model(tmp_path).pipeline
    assert loaded.predict(problem.X).tolist() == pipeline.predict(problem.X).tolist()


def test_new_subjects_get_the_honest_score_and_known_ones_the_other():
    study = quick(visits(), "y", models="neighbors")
    assert study.score < 0.2 < 0.6 < study.other.score
    assert "known values of 'patient'" in repr(study)
    assert "baseline" in [finding.kind for finding in study.findings]


def test_a_study_in_time_with_a_test_set():
    results = quick(readings(), "y", test_size=0.2).to_dict()
    assert (results["split"], results["test"]["rows"]) == ("time", 30)
    assert results["test"]["score"] > 0.6 < results["score"]


def test_weights_reach_the_model():
    x = np.random.default_rng(0).normal(size=100)
    frame = pd.DataFrame({"x": x, "y": x * np.tile([1, -1], 50), "w": np.tile([1, 1e-4], 50)})
    study = quick(frame, "y", weight="w", models=["linear", "knn"])
    assert (study.score > 0.95, study.skipped) == (True, {"neighbors": "it takes no weights"})


@pytest.mark.parametrize("name", ["linear", "svm"])
def test_the_threshold_finds_a_rare_class_in_new_rows(name):
    random = np.random.default_rng(0)
    x = random.normal(size=4600)
    frame = pd.DataFrame({"x": x, "y": x + random.normal(0, 1.5, 4600) > 2.3})
    study, new = quick(frame[:600], "y", models=name), frame[600:]
    got, untuned = study.model.predict(new), study.model.pipeline.predict(new[["x"]])
    assert f1_score(new["y"], got["prediction"]) > f1_score(new["y"], untuned) + 0.1
    assert log_loss(new["y"], got["probability_True"]) < 0.37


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


def test_once_time_is_up_the_winner_is_still_fitted_and_reported(monkeypatch):
    compare = StudyRunner.compare

    def use_all_the_time(bench, *arguments):
        result, bench.deadline = compare(bench, *arguments), 0
        return result

    monkeypatch.setattr(StudyRunner, "compare", use_all_the_time)
    study = quick(customers(), "churn", max_time=1000)
    assert (study.search, study.importances, study.curve) == (None, None, None)
    assert "no time to tune again" in study.limits[0]
    assert len(study.model.predict(customers())) == 120
    assert "the time limit left no room" in study.to_html(deadline=0)


def test_no_time_at_all_is_said_so():
    with pytest.raises(InputError, match="No model was scored within max_time"):
        quick(customers(), "churn", max_time=1e-6)
