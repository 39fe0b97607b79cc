import warnings

import numpy as np
import pytest
from scipy.linalg import LinAlgWarning
from sklearn import model_selection
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import ElasticNet, Lasso, LogisticRegression, Ridge, RidgeClassifier

import foldwise
from foldwise._compat.version import FROM_1_10
from foldwise._rules.linear import ElasticNetRule, LogisticRule, RidgeRule, logistic
from foldwise._rules.linear.base import matches_on_sample
from foldwise._rules.linear.solvers import lbfgs
from foldwise.testing import check_rule
from tests.support.compare import assert_same_search, counting
from tests.support.linear import FORMS, draw, shared_search, weights

pytestmark = pytest.mark.filterwarnings("ignore")

INTERCEPT = {"fit_intercept": [True, False]}
NO_PENALTY = {"alpha": [0, 3], "l1_ratio": [0]} if FROM_1_10 else {"penalty": [None], "C": [1, 5]}
CASES = {
    "ridge": (Ridge(), {"alpha": [1e-3, 1, 30.0], **INTERCEPT}, 0),
    "ridge, two classes": (RidgeClassifier(), {"alpha": [0.1, 9], **INTERCEPT}, 2),
    "ridge, four classes": (RidgeClassifier(class_weight="balanced"), {"alpha": [0.1, 9]}, 4),
    "lasso": (Lasso(), {"alpha": [1e-3, 0.2, 50], **INTERCEPT}, 0),
    "net": (ElasticNet(0.1, max_iter=20), {"l1_ratio": [0, 0.3], "precompute": [True, False]}, 0),
    "logistic": (LogisticRegression(), {"C": [0.1, 100], **INTERCEPT}, 2),
    "multinomial": (LogisticRegression(class_weight={0: 3}), {"max_iter": [50, 4], **INTERCEPT}, 3),
}


def assert_same_models(estimator, X, y, fit):
    keywords = {"cv": 2, "return_estimator": True, "params": fit}
    ours = foldwise.cross_validate(estimator, X, y, **keywords)["estimator"]
    theirs = model_selection.cross_validate(estimator, X, y, **keywords)["estimator"]
    for shared, plain in zip(ours, theirs, strict=True):
        assert vars(shared).keys() == vars(plain).keys()
        for name, value in vars(plain).items():
            if name.endswith("_"):
                np.testing.assert_array_equal(getattr(shared, name), value, name, strict=True)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("case", CASES)
def test_scores_and_models_are_scikit_learns(case, form):
    estimator, grid, n_classes = CASES[case]
    seed = list(CASES).index(case) + list(FORMS).index(form)
    X, y = draw(seed, n_features=(7, 70, 1)[seed % 3], n_classes=n_classes)
    X, fit = FORMS[form](X), weights(seed) if seed % 2 else {}
    keywords = {"cv": 2, "scoring": "neg_log_loss" if hasattr(estimator, "C") else None}
    assert_same_search(estimator, grid, X, y, fit=fit, **keywords)
    assert_same_models(estimator, X, y, fit)
    if not (form == "float32" and hasattr(estimator, "C")):
        shared_search(estimator, grid, X, y, fit, **keywords)


@pytest.mark.parametrize("n_features", [9, 200])
@pytest.mark.parametrize(
    ("rule", "estimator", "grid", "n_classes"),
    [
        (RidgeRule(), Ridge(), {"solver": ["svd", "lsqr", "cholesky"], "tol": [0.1, 1e-5]}, 0),
        (RidgeRule(), RidgeClassifier(), {"alpha": [0.1, 3], "solver": ["auto", "sparse_cg"]}, 5),
        (ElasticNetRule(), Lasso(0.1, selection="random"), {"random_state": [0, 1]}, 0),
        (ElasticNetRule(), Lasso(0.1), {"random_state": [0, 1], "positive": [True, False]}, 0),
        (LogisticRule(), LogisticRegression(), {"max_iter": [0, 1, 7, 500], "tol": [0, 1e-3]}, 2),
        (LogisticRule(), LogisticRegression(), {"C": [1, np.inf], "random_state": [0, 1]}, 9),
        (LogisticRule(), LogisticRegression(), NO_PENALTY, 2),
    ],
)
def test_every_response_has_the_same_bits(rule, estimator, grid, n_classes, n_features):
    scales = np.logspace(-1, 2, n_features)
    check_rule(rule, estimator, grid, *draw(1, 120, n_features, n_classes, scales))


@pytest.mark.parametrize("n_targets", [1, 3])
@pytest.mark.parametrize("n_features", [5, 100])
def test_ridge_with_columns_of_targets(n_targets, n_features):
    X, y = draw(2, n_features=n_features)
    Y = y[:, None] + X[:, :n_targets]
    check_rule(RidgeRule(), Ridge(), {"alpha": [0.5, 2], **INTERCEPT}, X, Y)
    assert_same_models(Ridge(), X, Y, {})


def test_one_run_serves_every_max_iter():
    X, y = draw(3, n_classes=2, scales=np.logspace(0, 3, 6))
    counts = []
    assert logistic.lbfgs_check.passes()
    for limits in ([20], [5, 20, 10]):
        with counting(lbfgs._LbfgsObjective, method="evaluate") as calls:
            shared_search(LogisticRegression(), {"max_iter": limits}, X, y, refit=False)
        counts.append(calls["_LbfgsObjective"])
    assert counts[1] == counts[0] > 100


def caught(search, X, y):
    with warnings.catch_warnings(record=True) as log:
        warnings.simplefilter("always")
        search.fit(X, y)
    return [(warning.category, str(warning.message)) for warning in log]


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize(
    "params",
    [
        {},
        {"dual": False},
        {"intercept_scaling": 2},
        {"solver": "liblinear", "l1_ratio": 1},
        {"solver": "saga", "l1_ratio": 0.5, "max_iter": 5000},
    ]
    if FROM_1_10
    else [
        {"penalty": "l2"},
        {"penalty": None},
        {"penalty": "l2", "l1_ratio": 0.5},
        {"penalty": "l1", "solver": "liblinear"},
        {"penalty": "elasticnet", "solver": "saga", "l1_ratio": 0.5, "max_iter": 5000},
        {"l1_ratio": None},
        {"n_jobs": 1},
        {},
    ],
    ids=str,
)
def test_warnings_about_parameters_are_kept(params, exact):
    arguments = LogisticRegression(**params), {"C": [0.5, 2]}
    X, y = draw(4, n_classes=2)
    ours = caught(foldwise.GridSearchCV(*arguments, refit=False, exact=exact), X, y)
    theirs = caught(model_selection.GridSearchCV(*arguments, refit=False), X, y)
    assert {(category, text.partition("\n(In 10 fits")[0]) for category, text in ours} == set(
        theirs
    )


@pytest.mark.parametrize(
    ("estimator", "grid", "expected"),
    [
        (LogisticRegression(), {"max_iter": [900, 3]}, ConvergenceWarning),
        (Lasso(0.01), {"max_iter": [9000, 2]}, ConvergenceWarning),
        (Ridge(), {"alpha": [1e9, 1e-9]}, LinAlgWarning),
    ],
)
def test_a_warning_counts_only_for_the_fits_that_raised_it(estimator, grid, expected):
    X, y = draw(5, n_classes=2, scales=[1, 1, 1, 1, 1e-6, 1e4] if expected is LinAlgWarning else 1)
    ((category, text),) = caught(foldwise.GridSearchCV(estimator, grid, refit=False), X, y)
    theirs = caught(model_selection.GridSearchCV(estimator, grid, refit=False), X, y)
    assert (category, text.partition("\n(In 5 fits")[0]) == theirs[0]
    assert category is expected


@pytest.mark.parametrize(
    ("estimator", "grid"),
    [
        (Ridge(), {"alpha": [0, 1, -1, np.array([2.0])]}),
        (Ridge(random_state=0), {"solver": ["auto", "saga", "lbfgs"], "positive": [True, False]}),
        (Lasso(), {"alpha": [0, 0.1, -1], "max_iter": [None, 50]}),
        (LogisticRegression(), {"l1_ratio": [0, 0.5, 1], "dual": [True, False]}),
        (LogisticRegression(random_state=0), {"solver": ["liblinear", "sag", "newton-cg"]}),
    ],
)
def test_singular_unusual_and_invalid_candidates_get_plain_fits(estimator, grid):
    X, y = draw(6, n_classes=2)
    assert_same_search(estimator, grid, np.c_[X, np.zeros(len(X))], y, cv=2)


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize("estimator", [Ridge(), Lasso(), LogisticRegression()])
def test_bad_rows_raise_scikit_learns_error(estimator, exact):
    X, y = draw(7, n_classes=2)
    for row in (0, -1):
        bad = X.copy()
        bad[row, 0] = np.nan
        with pytest.raises(ValueError, match="Input X contains NaN"):
            foldwise.cross_validate(estimator, bad, y, error_score="raise", exact=exact)


def test_a_failed_self_check_leads_to_plain_fits(monkeypatch):
    monkeypatch.setattr(lbfgs, "_CORRECTIONS", 2)
    assert not matches_on_sample(lbfgs.fit_by_lbfgs, LogisticRegression(), 2)
    monkeypatch.setattr(logistic.lbfgs_check, "results", {(): False})
    assert_same_search(LogisticRegression(), {"C": [1, 9]}, *draw(8, n_classes=2))


@pytest.mark.skipif(not FROM_1_10, reason="alpha is new in scikit-learn 1.10")
@pytest.mark.parametrize(
    ("solver", "n_classes"), [("auto", 2), ("lbfgs", 3), ("saga", 3), ("liblinear", 2)]
)
def test_alpha_is_shared_as_C_is(solver, n_classes):
    X, y = draw(8, n_classes=n_classes)
    estimator = LogisticRegression(solver=solver, class_weight="balanced", random_state=0)
    grid, fit = {"alpha": [0.3, 7], "max_iter": [5, 60]}, weights(8)
    assert_same_search(estimator, grid, X, y, fit=fit, scoring="neg_log_loss")
    assert_same_models(estimator, X, y, fit)
    foldwise.GridSearchCV(estimator, grid).fit(X, y)  # For its self-checks.
    shared_search(estimator, grid, X, y, fit)


@pytest.mark.skipif(not FROM_1_10, reason="alpha is new in scikit-learn 1.10")
def test_alpha_beside_C_fails_and_an_l1_penalty_gets_its_own_solver():
    grid = [{"alpha": [2, 1], "C": [3]}, {"alpha": [0, 2], "l1_ratio": [0.5]}]
    assert_same_search(LogisticRegression(), grid, *draw(9, n_classes=2), scoring="neg_log_loss")
