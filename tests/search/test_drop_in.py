import inspect
import pickle
import subprocess
import sys

import numpy as np
import pytest
import sklearn
from sklearn import model_selection
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.datasets import load_iris
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.feature_extraction import DictVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.metrics import get_scorer
from sklearn.neighbors import KernelDensity, KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, StandardScaler, TargetEncoder
from sklearn.svm import SVC

import foldwise
from foldwise import GridSearchCV
from tests.support.compare import assert_same_search, counting

X, y = load_iris(return_X_y=True)
NAMES = sorted(set(model_selection.__all__))
OURS = [name for name in NAMES if "foldwise" in getattr(foldwise, name).__module__]


def test_every_other_name_is_scikit_learns_own():
    assert len(OURS) == 10
    for name in set(NAMES) - set(OURS):
        assert getattr(foldwise, name) is getattr(model_selection, name)


@pytest.mark.parametrize("name", OURS)
def test_signatures_are_scikit_learns_and_then_ours(name):
    ours, theirs = (
        [
            (p.name, p.kind, repr(p.default))
            for p in inspect.signature(getattr(library, name)).parameters.values()
        ]
        for library in (foldwise, model_selection)
    )
    assert ours[: len(theirs)] == theirs
    assert [parameter[0] for parameter in ours[len(theirs) :]] == [
        "progress", "exact", "checkpoint", "fit_timeout", "max_time",
    ]  # fmt: skip
    assert "checkpoint : str" in getattr(foldwise, name).__doc__


def run_python(code, stdin=b""):
    done = subprocess.run([sys.executable, "-c", code], input=stdin, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


def test_imports_are_lazy_and_a_small_search_starts_and_compiles_nothing():
    run_python("""
import sys, psutil, foldwise
assert "sklearn" not in sys.modules
from foldwise import GridSearchCV
from sklearn.datasets import load_iris
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from foldwise._engine.scheduling import placement
placement._START_WORKERS_AFTER = 60  # On a busy machine, no search is small.
for model, grid in (SVC(), {"C": [1, 2]}), (KNeighborsClassifier(), {"n_neighbors": [1, 2]}):
    GridSearchCV(model, grid, n_jobs=-1).fit(*load_iris(return_X_y=True))
assert not {"numba", "tqdm", "sqlite3", "xgboost", "lightgbm", "matplotlib"} & set(sys.modules)
assert not psutil.Process().children()
""")


def test_searches_clone_and_pickle_and_the_best_estimator_needs_no_foldwise():
    pipeline = make_pipeline(StandardScaler(), RandomForestClassifier(random_state=0))
    search = GridSearchCV(
        pipeline, {"randomforestclassifier__n_estimators": [3, 6]}, exact=True, max_time=99
    )
    assert clone(search).max_time == 99
    restored = pickle.loads(pickle.dumps(search.fit(X, y)))
    assert restored.plan_ == search.plan_
    np.testing.assert_array_equal(restored.predict_proba(X), search.predict_proba(X))
    code = "import pickle, sys; sys.modules['foldwise'] = None\n"
    run_python(
        code + "pickle.load(sys.stdin.buffer).predict([[1, 2, 3, 4]])",
        pickle.dumps(search.best_estimator_),
    )


def test_lists_of_grids_with_steps_as_values():
    pipeline = Pipeline([("scale", "passthrough"), ("model", SVC())])
    grids = [
        {"scale": [StandardScaler(), MinMaxScaler(), None], "model__C": [1, 5]},
        {
            "scale": [StandardScaler()],
            "model": [KNeighborsClassifier()],
            "model__n_neighbors": [1, 4],
        },
    ]
    assert_same_search(pipeline, grids, X, y, return_train_score=True)
    with counting(StandardScaler) as fits:
        GridSearchCV(pipeline, grids, refit=False).fit(X, y)
    assert fits.total() == 5


def test_precomputed_kernels_even_as_one_value_among_others():
    kernel = X @ X.T
    assert_same_search(SVC(), {"kernel": ["precomputed", "linear"], "C": [1, 2]}, kernel, y)


def test_unsupervised_and_multi_output():
    assert_same_search(KernelDensity(), {"bandwidth": [0.3, 1]}, X)
    pipeline = make_pipeline(StandardScaler(), KMeans(n_init=1, random_state=0))
    assert_same_search(pipeline, {"kmeans__n_clusters": [2, 3]}, X)
    forest = RandomForestRegressor(random_state=0)
    assert_same_search(forest, {"n_estimators": [2, 4]}, X[:, :2], X[:, 2:])
    assert_same_search(KNeighborsClassifier(), {"n_neighbors": [1, 3]}, X, np.c_[y == 0, y == 1])


def test_records_through_a_dict_vectorizer():
    records = [{"a": row[0], "b": str(round(row[2]))} for row in X]
    pipeline = make_pipeline(DictVectorizer(sparse=False), LogisticRegression(max_iter=500))
    assert_same_search(pipeline, {"logisticregression__C": [0.1, 1]}, records, y.tolist())


def test_train_scores_use_transform_not_fit_transform():
    encoder = TargetEncoder(cv=model_selection.KFold(3) if sklearn.__version__ >= "1.9" else 3)
    if sklearn.__version__ < "1.9":
        encoder.set_params(random_state=0)
    pipeline = make_pipeline(encoder, Ridge())
    assert_same_search(
        pipeline, {"ridge__alpha": [1, 9]}, X[:, :3].round(), X[:, 3], return_train_score=True
    )


def test_a_model_that_overwrites_its_input_affects_no_other():
    pipeline = make_pipeline(MinMaxScaler(), LinearRegression(copy_X=False))
    grid = {
        "linearregression__fit_intercept": [True, False],
        "linearregression__positive": [False, True],
    }
    assert_same_search(pipeline, grid, X[:, :3], X[:, 3], return_train_score=True)


def test_a_step_whose_output_can_be_read_once():
    steps = FunctionTransformer(iter), FunctionTransformer(lambda rows: np.array(list(rows)))
    grid = {
        "functiontransformer-2__validate": [False],
        "functiontransformer-2__accept_sparse": [False, True],
    }
    assert_same_search(make_pipeline(*steps, SVC()), grid, X, y)


def test_frozen_steps_and_output_settings_are_told_apart():
    frozen = [FrozenEstimator(StandardScaler().fit(X * scale)) for scale in (1, 50)]
    pipeline = Pipeline([("scale", None), ("model", SVC(gamma=0.2))])
    search = assert_same_search(pipeline, {"scale": frozen}, X, y)
    assert len(set(search.cv_results_["mean_test_score"])) == 2
    framed = [StandardScaler(), StandardScaler().set_output(transform="pandas")]
    assert GridSearchCV(pipeline, {"scale": framed}).explain(X, y).n_fits == 10


def test_one_and_one_point_zero_are_different_parameters():
    forest = RandomForestClassifier(5, random_state=0)
    search = assert_same_search(forest, {"max_features": [1, 1.0]}, X, y, scoring="neg_log_loss")
    assert len(set(search.cv_results_["mean_test_score"])) == 2


def test_a_custom_scorer_gets_each_candidates_own_fitted_pipeline():
    def scorer(pipeline, rows, target):
        assert type(pipeline) is Pipeline
        return {"fit": pipeline.score(rows, target), "gamma": pipeline[-1].gamma}

    pipeline = make_pipeline(StandardScaler(), SVC(kernel="linear"))
    assert_same_search(pipeline, {"svc__gamma": [0.1, 2.0]}, X, y, scoring=scorer, refit="gamma")


def test_metadata_is_routed_to_shared_steps_and_scorers():
    weights = np.random.default_rng(0).random(len(y))
    with sklearn.config_context(enable_metadata_routing=True):
        scaler = StandardScaler().set_fit_request(sample_weight="other")
        model = SVC().set_fit_request(sample_weight=True)
        scorer = get_scorer("accuracy").set_score_request(sample_weight=True)
        fit = {"sample_weight": weights, "other": weights[::-1] ** 4}
        search = assert_same_search(
            make_pipeline(scaler, model), {"svc__C": [0.2, 1]}, X, y, fit=fit, scoring=scorer
        )
    assert "1 fit per fold in place of 2" in search.plan_.shared[0]


def test_an_unknown_parameter_is_scikit_learns_error():
    with pytest.raises(ValueError, match="Invalid parameter 'K' for estimator SVC"):
        GridSearchCV(make_pipeline(StandardScaler(), SVC()), {"svc__K": [1, 2]}).fit(X, y)


@pytest.mark.parametrize(
    "keyword", [{"max_time": 0}, {"fit_timeout": "1"}, {"checkpoint": 3}, {"exact": "no"}]
)
def test_our_keywords_are_checked(keyword):
    with pytest.raises(ValueError, match=next(iter(keyword))):
        GridSearchCV(SVC(), {"C": [1]}, **keyword).fit(X, y)
    with pytest.raises(ValueError, match=next(iter(keyword))):
        foldwise.cross_val_score(SVC(), X, y, **keyword)


@pytest.mark.parametrize("cls", [GridSearchCV, foldwise.HalvingGridSearchCV])
def test_a_vast_grid_is_refused_at_once(cls):
    grid = {name: range(1, 100_000) for name in ("C", "gamma", "degree", "coef0", "tol")}
    for call in (cls(SVC(), grid).fit, cls(SVC(), grid).explain):
        with pytest.raises(ValueError, match=r"too many.*RandomizedSearchCV"):
            call(X, y)
