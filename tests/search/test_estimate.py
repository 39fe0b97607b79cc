import pickle

import numpy as np
import pytest
from sklearn import metrics
from sklearn.datasets import load_diabetes, make_classification
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsClassifier

import foldwise
from foldwise import GridSearchCV
from foldwise._search.base import EngineSearch
from tests.support.compare import counting

X, y = make_classification(100, 6, flip_y=0.2, random_state=0)
GRID = {"n_neighbors": range(1, 21), "p": [1, 2]}


def search(**keywords):
    return GridSearchCV(KNeighborsClassifier(), GRID, **keywords)


def test_on_noise_it_removes_the_optimism_of_the_best_score():
    noises = (np.random.default_rng(seed).normal(size=(100, 5)) for seed in range(20))
    fitted = [search(refit=False).fit(noise, np.arange(100) % 2) for noise in noises]
    assert np.mean([each.best_score_ for each in fitted]) > 0.56
    assert np.mean([each.estimate().score for each in fitted]) == pytest.approx(0.5, abs=0.035)


def test_it_corrects_about_as_much_as_resampling_the_predictions_themselves():
    fitted = search().fit(X, y)
    models = (KNeighborsClassifier(**params) for params in fitted.cv_results_["params"])
    correct = np.array([foldwise.cross_val_predict(model, X, y) == y for model in models])
    samples = np.random.default_rng(1).integers(100, size=(2000, 100))
    scores = [
        np.delete(correct[correct[:, rows].mean(axis=1).argmax()], rows).mean() for rows in samples
    ]
    assert fitted.estimate().bias == pytest.approx(fitted.best_score_ - np.mean(scores), rel=0.4)


@pytest.mark.parametrize("n_jobs", [None, 2])
@pytest.mark.parametrize(
    "scoring", [None, "roc_auc", metrics.make_scorer(metrics.fbeta_score, beta=2)]
)
def test_it_fits_nothing_and_one_candidate_pays_nothing(scoring, n_jobs):
    model = LinearDiscriminantAnalysis()
    fitted = GridSearchCV(model, {}, scoring=scoring, n_jobs=n_jobs).fit(X, y)
    with counting(type(model)) as fits:
        found = fitted.estimate()
    nested = foldwise.nested_cv(model, X, y, cv=foldwise.StratifiedKFold(), scoring=scoring)
    assert (fits.total(), found.bias) == (0, 0)
    assert (found.score, *found.interval) == pytest.approx(
        (nested.score, *nested.interval), abs=0.005
    )


@pytest.mark.filterwarnings("ignore")
def test_several_metrics_groups_and_failed_candidates():
    rows, groups = load_diabetes(return_X_y=True), np.arange(442) // 5
    keywords = {"scoring": ["neg_max_error", "r2"], "refit": "r2"}
    found = (
        GridSearchCV(Ridge(), {"alpha": [-1, 0.01, 0.1]}, **keywords)
        .fit(*rows, groups=groups)
        .estimate()
    )
    assert found.metric == "r2"
    assert found.interval[0] < found.score < found.interval[1]


@pytest.mark.parametrize(
    ("fitted", "doubt"),
    [
        (lambda: search(cv=foldwise.TimeSeriesSplit(3)).fit(X, y), "forward in time"),
        (lambda: search().fit(X, y, groups=np.arange(100) % 10), "fewer than 30 rows or groups"),
        (lambda: search(scoring="roc_auc").fit(X, np.arange(100) < 6), "a class has fewer than 10"),
        (lambda: search(refit=lambda results: 0).fit(X, y), "not the one with the best score"),
        (
            lambda: foldwise.BayesSearchCV(
                KNeighborsClassifier(), {"n_neighbors": (1, 30)}, n_iter=12
            ).fit(X, y),
            "chosen by earlier ones",
        ),
    ],
)
def test_where_it_cannot_be_trusted_it_says_so(fitted, doubt):
    found = fitted().estimate()
    assert found.interval is None
    assert doubt in str(found)


def test_what_was_not_kept_is_computed_on_request(monkeypatch):
    fitted = search().fit(X, y)
    saved = pickle.dumps(fitted)
    assert b"Responses" not in saved
    monkeypatch.setattr(EngineSearch, "_kept_share", 1e-6)
    for other in (pickle.loads(saved), search().fit(X, y)):
        with pytest.raises(ValueError, match=r"estimate\(X, y\) runs the search again"):
            other.estimate()
        assert other.estimate(X, y) == fitted.estimate()


def test_a_resumed_search_can_be_estimated(tmp_path):
    first = search(checkpoint=tmp_path / "fits.db").fit(X, y)
    assert search(checkpoint=tmp_path / "fits.db").fit(X, y).estimate(X, y) == first.estimate()


@pytest.mark.parametrize("cls", [foldwise.RacingSearchCV, foldwise.HalvingGridSearchCV])
def test_a_search_that_drops_candidates_points_to_nesting(cls):
    with pytest.raises(TypeError, match="Use nested_cv"):
        cls(KNeighborsClassifier(), {"n_neighbors": [1, 3]}).fit(X, y).estimate()
