from functools import partial

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy.sparse import csr_matrix
from sklearn.decomposition import PCA
from sklearn.feature_selection import (
    SelectKBest,
    SelectPercentile,
    chi2,
    mutual_info_classif,
)
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

import foldwise
from foldwise._rules.transformers import PCARule, SelectionRule
from foldwise.sharing import Spec, StepAside, Terms, Training
from tests.support.compare import assert_same_search, counting
from tests.support.rules import assert_served


def table(n_rows, n_columns):
    random = np.random.RandomState(0)
    return random.gamma(2, size=(n_rows, n_columns)), random.randint(0, 2, n_rows)


@pytest.mark.parametrize("solver", ["auto", "full", "covariance_eigh"])
@pytest.mark.parametrize("shape", [(200, 8), (40, 12), (12, 20)])
@pytest.mark.parametrize("form", [np.asarray, np.float32, np.asfortranarray])
def test_components_are_cut_from_one_decomposition(solver, shape, form):
    grid = {"n_components": [1, 3, 0.8, None], "whiten": [False, True]}
    assert_served(PCA(svd_solver=solver), grid, form(table(*shape)[0]))


def test_auto_changes_solver_with_n_components():
    X, _ = table(720, 60)
    solvers = {PCA(size).fit(X[:540])._fit_svd_solver for size in (5, 55)}
    assert solvers == {"full", "randomized"}
    assert_served(PCA(random_state=0), {"n_components": [5, 55, 58, "mle"]}, X)


def test_sparse_input():
    X = csr_matrix(np.floor(table(60, 9)[0] / 2))
    assert_served(PCA(random_state=0), {"n_components": [2, 3]}, X)
    assert_served(PCA(svd_solver="covariance_eigh"), {"n_components": [2, 3]}, X)
    assert_served(SelectKBest(chi2), {"k": [2, 3]}, X, np.arange(60) % 2)


@pytest.mark.parametrize(
    ("model", "grid"), [(PCA(), {"n_components": [2, 4]}), (SelectKBest(), {"k": [2, 4]})]
)
def test_data_frames_on_request(model, grid):
    X, y = table(60, 6)
    X = pd.DataFrame(X, columns=list("abcdef"))
    assert_served(model, grid, X, y)
    assert_served(sklearn.clone(model).set_output(transform="pandas"), grid, X, y)
    with sklearn.config_context(transform_output="pandas"):
        assert_served(model, grid, X, y)


def test_tied_scores_fall_as_in_a_plain_fit():
    X, y = table(60, 4)
    X = np.tile(X, 3)
    assert_served(SelectKBest(), {"k": [1, 2, 4, "all"]}, X, y)
    assert_served(SelectPercentile(chi2), {"percentile": [10, 40, 100]}, X, y)
    assert_served(SelectKBest(partial(mutual_info_classif, random_state=1)), {"k": [1, 5]}, X, y)


def test_too_large_a_k_still_warns():
    specs = [Spec(SelectKBest(k=k)) for k in (2, 9)]
    with pytest.warns(UserWarning, match="k=9 is greater"):
        list(SelectionRule().fit(specs, Training(*table(30, 4))))


@pytest.mark.parametrize(
    ("rule", "model"),
    [(SelectionRule(), SelectKBest(mutual_info_classif, k=2)), (PCARule(), PCA(2))],
)
def test_the_global_generator_is_left_alone(rule, model):
    before = np.random.get_state()
    (fitted,) = rule.fit([Spec(model)], Training(*table(501, 51)))
    np.testing.assert_equal(np.random.get_state(), before)
    assert fitted.estimator(0).get_params() == model.get_params()


@pytest.mark.parametrize(
    ("rule", "model"),
    [(PCARule(), PCA(svd_solver="randomized")), (SelectionRule(), SelectKBest(lambda X, y: X[0]))],
)
def test_they_step_aside(rule, model):
    with pytest.raises(StepAside):
        rule.group(Spec(model), Terms())


@pytest.mark.filterwarnings("ignore")
def test_too_many_components_fail_alone():
    pipeline, grid = make_pipeline(PCA(), GaussianNB()), {"pca__n_components": [2, 99, 3]}
    search = assert_same_search(pipeline, grid, *table(60, 5), cv=2)
    assert np.isnan(search.cv_results_["mean_test_score"]).tolist() == [False, True, False]


def test_rules_compose_with_each_other_and_with_a_sampler():
    imblearn = pytest.importorskip("imblearn.pipeline")
    smote = pytest.importorskip("imblearn.over_sampling").SMOTE
    X, y = table(120, 8)[0], np.arange(120) % 4 == 0
    pipeline = imblearn.make_pipeline(smote(random_state=0), SelectKBest(), PCA(), GaussianNB())
    grid = {
        "smote__k_neighbors": [2, 3],
        "selectkbest__k": [5, 7],
        "pca__n_components": [2, 4],
        "gaussiannb__var_smoothing": [1e-9, 0.1],
    }
    assert_same_search(
        pipeline, grid, X, y, scoring="neg_brier_score", cv=2, return_train_score=True
    )
    with counting(SelectKBest, GaussianNB) as fits, counting(PCA, method="_fit_full") as factored:
        foldwise.GridSearchCV(pipeline, grid, cv=2, refit=False).fit(X, y)
    assert (fits["SelectKBest"], factored["PCA"], fits["GaussianNB"]) == (4, 8, 16)


def test_a_custom_scorer_gets_real_steps():
    def score(model, X, y):
        return model[0].noise_variance_ + model.score(X, y)

    pipeline, grid = make_pipeline(PCA(), LogisticRegression()), {"pca__n_components": [2, 3]}
    assert_same_search(pipeline, grid, *table(60, 5), scoring=score, cv=2)
