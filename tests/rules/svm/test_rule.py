"""What the rule groups, what it declines, and how it behaves before the kernels are ready."""

import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn.svm import SVC, SVR

from foldwise._rules.svm import SVMRule, batches, rule
from foldwise._rules.svm.fitted import FittedSVMs
from foldwise._rules.svm.self_check import matches_sklearn
from foldwise.kernels import _svm as svm
from foldwise.kernels._loader import Kernels
from foldwise.sharing.rule import FittedEstimator, StepAside, Terms, Training
from foldwise.sharing.spec import Spec
from tests.support.compare import assert_same_search
from tests.support.svm import noisy_classes, solve, specs_for

X, y = noisy_classes()


def test_the_rule_knows_every_parameter():
    assert SVMRule.parameters == {*SVC().get_params(), *SVR().get_params()}


def test_importing_the_rule_does_not_import_numba():
    code = "import sys, foldwise._rules.svm; sys.exit('numba' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "sigmoid"])
def test_inert_parameters_are_exactly_those_without_effect(kernel):
    spec = Spec(SVC(kernel=kernel))
    before = spec.build().fit(X, y).decision_function(X)
    for name, value in {"gamma": 0.7, "degree": 2, "coef0": 0.5, "cache_size": 1}.items():
        after = spec.build(**{name: value}).fit(X, y).decision_function(X)
        assert np.array_equal(before, after) == (name in SVMRule().inert(spec))


@pytest.mark.parametrize(
    "params",
    [
        {"kernel": "precomputed"},
        {"kernel": np.inner},
        {"verbose": True},
        {"probability": True},
        {"max_iter": 2**40},
        {"break_ties": True, "decision_function_shape": "ovo"},
    ],
)
def test_unsupported_parameters_are_declined(params):
    with pytest.raises(StepAside):
        SVMRule().group(Spec(SVC(**params)), Terms(needs_estimators=True))


@pytest.mark.parametrize(
    ("template", "X", "y", "fit_params", "reason"),
    [
        (SVC(), csr_array(X), y, {}, "sparse"),
        (SVC(), X, y * 0, {}, "one class"),
        (SVC(), X, y, {"sample_weight": y}, "positive weight"),
        (SVC(), X, y, {"sample_weight": y[1:]}, "sample_weight"),
        (SVC(), X, y, {"other": 1}, "keyword"),
        (SVC(class_weight={0: 0.0}), X, y, {}, "class weight"),
        (SVR(), X * 1e200, y, {}, "magnitude"),
        (SVR(kernel="poly", degree=90, gamma=9), X, y, {}, "overflow"),
        (SVR(gamma=1), X + 1e9, y, {}, "rounding"),
    ],
)
@pytest.mark.filterwarnings("ignore:overflow")
def test_unsupported_data_is_declined(template, X, y, fit_params, reason):
    with pytest.raises(StepAside, match=reason):
        solve(template, {}, X, y, **fit_params)


def test_too_many_rows_are_declined(monkeypatch):
    monkeypatch.setattr(batches, "MAX_PAIR_ROWS", 100)
    with pytest.raises(StepAside, match="more than 100 rows"):
        solve(SVC(), {}, X, y)


def test_invalid_input_raises_scikit_learns_error():
    with pytest.raises(ValueError, match="NaN"):
        solve(SVC(), {}, np.where(X > 2, np.nan, X), y)
    with pytest.raises(ValueError, match="Unknown label type"):
        solve(SVC(), {}, X, X[:, 0])
    frame = pd.DataFrame(X, columns=[*"abcde"])
    (batch,) = solve(SVC(), {}, frame, y)
    with pytest.raises(ValueError, match="feature names"):
        batch.respond("predict", frame[[*"edcba"]])


@pytest.mark.parametrize("probability", [False, True])
def test_probability_is_served_where_only_its_warning_shows(probability):
    template = SVC(probability=probability)
    with warnings.catch_warnings(record=True) as ours:
        warnings.simplefilter("always")
        (batch,) = solve(template, {}, X, y)
    with warnings.catch_warnings(record=True) as theirs:
        warnings.simplefilter("always")
        plain = template.fit(X, y)
    assert [str(w.message) for w in ours] == [str(w.message) for w in theirs]
    assert np.array_equal(batch.respond("decision_function", X)[0], plain.decision_function(X))


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(("scoring", "served"), [("roc_auc", True), ("neg_log_loss", False)])
def test_probabilities_are_calibrated_only_for_a_metric_that_reads_them(scoring, served):
    model = SVC(probability=True, random_state=0)
    search = assert_same_search(model, {"C": [1, 5]}, X, y == y[0], scoring=scoring, cv=3)
    assert any("kernel matrix" in line for line in search.plan_.shared) == served


def test_the_self_check_leaves_the_global_generator_alone():
    before = np.random.get_state()
    assert matches_sklearn()
    np.testing.assert_equal(np.random.get_state(), before)


def test_a_difference_in_the_last_bit_fails_the_self_check(monkeypatch):
    def train_differently(*arguments, train=svm.train):
        solution = train(*arguments)
        solution.outcomes["intercept"] = np.nextafter(solution.outcomes["intercept"], 9)
        return solution

    monkeypatch.setattr(svm, "train", train_differently)
    monkeypatch.setattr(rule, "KERNELS", Kernels("svm", matches_sklearn))
    assert not rule.KERNELS.load()
    with pytest.raises(StepAside, match="does not reproduce"):
        solve(SVC(), {}, X, y)


def test_a_small_search_does_not_load_the_kernels(monkeypatch):
    monkeypatch.setattr(rule, "KERNELS", Kernels("svm", matches_sklearn))
    assert SVMRule().prepare([Spec(SVC())], X.shape, 5)
    with pytest.raises(StepAside, match="too small"):
        solve(SVC(), {}, X, y)


def test_a_long_run_switches_to_the_kernels_once_they_are_compiled(monkeypatch):
    monkeypatch.setattr(rule, "_POLLING_SECONDS", 0.0)
    monkeypatch.setattr(rule, "KERNELS", Kernels("svm", matches_sklearn))
    fits = SVMRule().fit(specs_for(SVC(), {"C": [1, 2, 3, 4]}), Training(X, y))
    first = next(fits)
    rule.KERNELS.load()
    (rest,) = fits
    assert (type(first), type(rest)) == (FittedEstimator, FittedSVMs)
    assert sorted([*first.members, *rest.members]) == [0, 1, 2, 3]
