"""liblinear, SAG and SGD give scikit-learn's models to the bit, and by the shortcut."""

import threading

import joblib
import numpy as np
import pytest
from scipy import sparse
from sklearn import model_selection
from sklearn.linear_model import LogisticRegression, SGDClassifier, SGDRegressor
from sklearn.svm import LinearSVC

import foldwise
from foldwise._compat.version import MINOR
from foldwise._rules.linear import logistic, sgd
from foldwise._rules.linear.solvers import liblinear, sag
from foldwise._rules.linear.solvers.kernels import KERNELS
from foldwise._utils.native_generator import GeneratorLock
from foldwise.kernels._linear import LOSSES, SCHEDULES
from foldwise.sharing.registry import rule_for
from foldwise.sharing.rule import Training
from foldwise.testing import check_rule_on_fold
from tests.support.compare import assert_same_search
from tests.support.draws import picker
from tests.support.linear import FORMS, draw, split_scores, weights

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
DOUBLE_FORMS = [form for name, form in FORMS.items() if name != "float32"]


@pytest.fixture(autouse=True)
def _kernels():
    assert KERNELS.load()


def check(template, grid, X, y, fit_params):
    training = Training(X, y, fit_params, fold_memo={})
    return check_rule_on_fold(rule_for(type(template)), template, grid, training, X)


def random_rows(seed, n_classes):
    pick = picker(seed)
    X, y = draw(seed, 90, pick(1, 6, 8, 19), n_classes, pick(1, 1, 30))
    X *= pick(1, abs(X) > 1.5)
    return pick(*DOUBLE_FORMS)(X), y, pick({}, {}, weights(seed))


@pytest.mark.parametrize("seed", range(75))
def test_sag_and_saga(seed, monkeypatch):
    pick, solver = picker(seed + 1000), ("sag", "saga", "saga")[seed % 3]
    X, y, fit_params = random_rows(seed, pick(2, 2, 4))
    options = {"class_weight": pick(None, "balanced"), "fit_intercept": pick(True, True, False)}
    template = LogisticRegression(solver=solver, tol=pick(1e-4, 0.02), random_state=seed, **options)
    grid = {
        "C": [1e-5, 1, 300],
        "l1_ratio": [0, 0.4, 1][: 1 if solver == "sag" else 3],
        "max_iter": [1, 40],
    }
    by_sklearn = []
    solve = sag.sag_solver
    monkeypatch.setattr(sag, "sag_solver", lambda *a, **k: by_sklearn.append(1) or solve(*a, **k))
    check(template, grid, X, y, fit_params)
    assert (
        len(by_sklearn) == 6 * len(grid["l1_ratio"]) if sparse.issparse(X) else len(by_sklearn) <= 2
    )


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("seed", range(90))
def test_sgd(seed):
    if not sgd.sgd_check.passes(SGDClassifier, "hinge", "optimal"):
        assert MINOR == "1.8"
        pytest.skip("this release takes its steps in another order")
    pick, loss = picker(seed + 1000), LOSSES[seed % 9]
    cls = pick(SGDClassifier, SGDRegressor) if seed % 9 > 4 else SGDClassifier
    X, y, fit_params = random_rows(seed, pick(2, 2, 4) if cls is SGDClassifier else 0)
    options = {"class_weight": pick(None, "balanced", {0: 0.3})} if cls is SGDClassifier else {}
    options |= {
        "fit_intercept": pick(True, False),
        "shuffle": pick(True, True, False),
        "eta0": 0.003,
    }
    template = cls(loss=loss, learning_rate=pick(*SCHEDULES), random_state=seed, **options)
    grid = [
        {"alpha": [1e-4, 0.05, 20], "penalty": ["l2", "l1", "elasticnet", None]},
        {"max_iter": [1, 7], "tol": [None, 0.1], "n_iter_no_change": [1]},
    ]
    check(template, grid, X, y, fit_params)


def test_one_pass_serves_eight_models_and_every_max_iter(monkeypatch):
    runs, start = [], sgd.SgdRun
    if not sgd.sgd_check.passes(SGDClassifier, "hinge", "optimal"):
        pytest.skip("this release takes its steps in another order")
    monkeypatch.setattr(sgd, "SgdRun", lambda *args: runs.append(1) or start(*args))
    grid = {"alpha": np.logspace(-4, 0, 8), "max_iter": [3, 9], "eta0": [0.1, 0.2]}
    foldwise.GridSearchCV(SGDClassifier(), grid, cv=3, refit=False).fit(*draw(0, n_classes=2))
    assert len(runs) == 3


def test_an_overflow_fails_as_it_does_in_scikit_learn():
    X, y = draw(0, scales=1e160)
    with pytest.raises(ValueError, match="under-/overflow"):
        foldwise.cross_val_score(SGDRegressor(random_state=0), X, y, error_score="raise")


@pytest.mark.parametrize("seed", range(40))
def test_liblinear(seed):
    pick = picker(seed + 1000)
    options = {"class_weight": pick(None, "balanced", {0: 0.3}), "fit_intercept": pick(True, False)}
    options |= {"intercept_scaling": pick(1, 2.5), "max_iter": pick(3, 100), "random_state": seed}
    grid = [{"l1_ratio": [0, 1], "C": [0.1, 10]}, {"dual": [True]}]
    check(LogisticRegression(solver="liblinear", **options), grid, *random_rows(seed, 2))


def test_a_dense_l1_fit_is_the_kernels(monkeypatch):
    assert logistic.liblinear_check.passes(True)
    monkeypatch.setattr(liblinear, "_solve_by_library", None)
    model = LogisticRegression(solver="liblinear", l1_ratio=1, random_state=0)
    assert_same_search(model, {"C": [0.1, 10]}, *draw(0, n_classes=2))


def test_solvers_that_draw_give_the_same_scores_in_threads():
    X, y = draw(0, 1500, 20, 2)
    grid = {"dual": [True, False], "C": [0.3, 1, 3]}
    arguments = {
        "estimator": LinearSVC(max_iter=30, random_state=0),
        "param_grid": grid,
        "scoring": "roc_auc",
    }
    theirs = model_selection.GridSearchCV(**arguments).fit(X, y)
    with joblib.parallel_config(backend="threading"):
        ours = foldwise.GridSearchCV(**arguments, n_jobs=4).fit(X, y)
    assert (split_scores(ours) == split_scores(theirs)).all()


def test_fits_that_only_seed_the_generator_overlap_but_wait_for_one_that_draws():
    lock, order = GeneratorLock(), []

    def fit(draws):
        with lock(draws):
            order.append(draws)

    drawing, seeding = (threading.Thread(target=fit, args=[draws]) for draws in (True, False))
    with lock(draws=False):
        drawing.start()
        seeding.start()
        seeding.join()
        assert order == [False]
    drawing.join()
    assert order == [False, True]
