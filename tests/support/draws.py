"""Seeded draws of awkward data, estimators with their grids, splitters and scorers."""

from importlib.util import find_spec

import numpy as np
import pandas as pd
import polars as pl
import scipy.sparse
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import ensemble, linear_model, model_selection, naive_bayes, preprocessing
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.feature_selection import (
    RFE,
    SelectFromModel,
    SelectKBest,
    SelectPercentile,
    SequentialFeatureSelector,
    f_classif,
    f_regression,
)
from sklearn.metrics import f1_score, make_scorer, median_absolute_error
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.svm import SVC, SVR, LinearSVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from xgboost import XGBClassifier, XGBRegressor

from foldwise._compat.linear import penalty_params
from tests.support import ill_behaved

_TREE = {
    "max_depth": [None, 2, 4, 30],
    "min_samples_split": [2, 3, 10, 0.2],
    "min_samples_leaf": [1, 3],
    "max_features": ["sqrt", None, 0.5, 1],
    "ccp_alpha": [0.0, 0.01],
}
_FOREST = {**_TREE, "n_estimators": [1, 3, 7], "bootstrap": [True, False]}
_CLASSES = {"criterion": ["gini", "entropy", "log_loss"], "class_weight": [None, "balanced"]}
_NEIGHBORS = {
    "n_neighbors": [1, 2, 3, 6, 11, 25],
    "weights": ["uniform", "distance", None],
    "algorithm": ["auto", "brute", "ball_tree"],
    "p": [1, 2],
}
_SVM = {
    "C": [0.1, 1, 1.0, 8],
    "kernel": ["linear", "rbf", "poly", "sigmoid"],
    "gamma": ["scale", "auto", 0.05],
    "degree": [2, 3],
}
_ROUNDS = {"n_estimators": [1, 3, 6], "learning_rate": [0.1, 0.7]}
_BOOSTED = {**_ROUNDS, "max_depth": [1, 3], "subsample": [1.0, 0.7]}
_STOPPING = {"early_stopping": True, "scoring": "neg_mean_absolute_error"}
_HIST = {"max_iter": [2, 5], "max_depth": [2, None], "min_samples_leaf": [3, 8]}
_BAGS = {"n_estimators": [1, 2, 5], "max_features": [1.0, 0.5]}
_ALPHA = {"alpha": [0.01, 0.3, 5], "fit_intercept": [True, False]}
(_PENALTY,) = penalty_params(1)
_SOLVERS = {"C": [0.05, 2], "solver": ["liblinear", "saga", "sag"], "l1_ratio": [0, 1, 0.5]}
_SGD = {"alpha": [1e-3, 0.1], "max_iter": [2, 9], "penalty": ["l2", "l1", "elasticnet"]}
_MLP = {"alpha": [1e-3, 1], "max_iter": [2, 5], "solver": ["adam", "sgd"], "momentum": [0.5, 0.9]}
_LGBM = {"verbose": -1, "min_child_samples": 3, "n_jobs": 1}

CLASSIFIERS = [
    (ensemble.RandomForestClassifier(4), {**_FOREST, **_CLASSES}),
    (ensemble.ExtraTreesClassifier(4), _FOREST),
    (DecisionTreeClassifier(), {**_TREE, **_CLASSES}),
    (KNeighborsClassifier(), _NEIGHBORS),
    (SVC(), {**_SVM, "class_weight": [None, "balanced"]}),
    (ensemble.GradientBoostingClassifier(n_estimators=3), _BOOSTED),
    (ensemble.HistGradientBoostingClassifier(max_iter=3), _HIST),
    (ensemble.AdaBoostClassifier(n_estimators=3), _ROUNDS),
    (ensemble.BaggingClassifier(n_estimators=2), _BAGS),
    (XGBClassifier(n_estimators=3, n_jobs=1), _BOOSTED),
    (LGBMClassifier(n_estimators=3, **_LGBM), _BOOSTED),
    (linear_model.RidgeClassifier(), _ALPHA),
    (linear_model.LogisticRegression(max_iter=30), {_PENALTY: [0.01, 1, 30], "tol": [1e-4, 1e-2]}),
    (naive_bayes.GaussianNB(), {"var_smoothing": [1e-9, 1e-3, 1]}),
    (naive_bayes.BernoulliNB(), {"alpha": [0.1, 1, 4], "binarize": [0.0, 0.5]}),
    (LinearDiscriminantAnalysis(), {"solver": ["svd", "lsqr"], "tol": [1e-4, 1e-2]}),
    (linear_model.LogisticRegression(max_iter=30), _SOLVERS),
    (linear_model.SGDClassifier(), {**_SGD, "loss": ["hinge", "log_loss"]}),
    (MLPClassifier((5,), max_iter=3), _MLP),
    (LinearSVC(), {"C": [0.1, 1], "dual": [True, False]}),
]
REGRESSORS = [
    (ensemble.RandomForestRegressor(4), _FOREST),
    (ensemble.ExtraTreesRegressor(4), _FOREST),
    (DecisionTreeRegressor(), _TREE),
    (KNeighborsRegressor(), _NEIGHBORS),
    (SVR(), {**_SVM, "epsilon": [0.01, 0.3]}),
    (ensemble.GradientBoostingRegressor(n_estimators=3), _BOOSTED),
    (ensemble.HistGradientBoostingRegressor(max_iter=3), _HIST),
    (ensemble.HistGradientBoostingRegressor(max_iter=3, **_STOPPING), _HIST),
    (ensemble.AdaBoostRegressor(n_estimators=3), _ROUNDS),
    (ensemble.BaggingRegressor(n_estimators=2), _BAGS),
    (XGBRegressor(n_estimators=3, n_jobs=1), _BOOSTED),
    (LGBMRegressor(n_estimators=3, **_LGBM), _BOOSTED),
    (linear_model.Ridge(), _ALPHA),
    (linear_model.Lasso(), _ALPHA),
    (linear_model.ElasticNet(), {**_ALPHA, "l1_ratio": [0.2, 1.0]}),
    (linear_model.SGDRegressor(), _SGD),
    (MLPRegressor((5,), max_iter=3), _MLP),
    (linear_model.HuberRegressor(max_iter=20), {"epsilon": [1.1, 2.0]}),
]


class Vandal(TransformerMixin, BaseEstimator):
    """Writes into its input wherever it can, as users' transformers often do."""

    def __init__(self, shift=1.0):
        self.shift = shift

    def fit(self, X, y=None):
        self.fitted_ = True
        return self

    def transform(self, X):
        if isinstance(X, pd.DataFrame):
            X[X.columns[0]] = X[X.columns[0]] * 2 + self.shift
        elif isinstance(X, np.ndarray) and X.flags.writeable:
            X[:, 0] = X[:, 0] * 2 + self.shift
        return X


def pick(rng, options):
    return options[rng.integers(len(options))]


def picker(seed):
    """Return a function that picks one of its arguments; `seed` may be a generator."""
    rng = np.random.default_rng(seed)
    return lambda *options: pick(rng, options)


def draw_data(rng, classify):
    """Return rows with ties, repeats and a constant column, and a target with a rare class."""
    n_rows, n_columns = int(rng.integers(50, 110)), pick(rng, [4, 6, 18])
    X = rng.normal(size=(n_rows, n_columns))
    signal = X[:, 0] + X[:, 1] ** 2 + rng.normal(size=n_rows) * 0.5
    X = pick(rng, [X, X.round(), X.round(1)]).astype(pick(rng, ["f8", "f8", "f4"]))
    X[-6:] = X[:6]
    if rng.random() < 0.3:
        X[:, -1] = 1
    if not classify:
        return X, pick(
            rng, [signal, signal.round(), signal.astype("f4"), signal.round().astype(int)]
        )
    y = np.digitize(signal, np.quantile(signal, pick(rng, [[0.6], [0.6], [0.3, 0.7], [0.5, 0.94]])))
    return X, pick(rng, [y, y, y, y + 1, y * 1.0, np.array(["no", "yes", "rare"])[y]])


def draw_container(rng, X):
    names = [f"c{at}" for at in range(X.shape[1])]
    makers = [
        lambda: X,
        lambda: X,
        lambda: np.asfortranarray(X),
        lambda: pd.DataFrame(X, columns=names, index=rng.permutation(len(X))),
        lambda: pl.DataFrame(X, schema=names, orient="row"),
        lambda: scipy.sparse.csr_matrix(X),
        lambda: X.tolist(),
    ]
    return pick(rng, makers)()


def as_text(X):
    return [
        " ".join(f"w{at % 3}x{abs(int(2 * value))}" for at, value in enumerate(row)) for row in X
    ]


def draw_grid(rng, space, prefix="", most=3):
    names = rng.permutation(sorted(space))[: rng.integers(1, most + 1)]
    return {
        prefix + name: [space[name][at] for at in rng.permutation(len(space[name]))[: 3 - bool(n)]]
        for n, name in enumerate(map(str, names))
    }


def _steps(classify):
    test = f_classif if classify else f_regression
    scaler = preprocessing.StandardScaler
    columns = [("a", scaler(), [0, 1]), ("b", PCA(1, random_state=0), [1, 2, 3])]
    union = [("a", PCA(2, random_state=0)), ("b", SelectKBest(test, k=1))]
    inner = [("a", scaler(with_mean=False)), ("b", SelectKBest(test, k=3))]
    return [
        (scaler(with_mean=False), {"with_std": [True, False]}),
        (scaler(copy=False), {"with_mean": [True, False]}),
        (scaler().set_output(transform="pandas"), {"with_mean": [True, False]}),
        (Vandal(), {"shift": [1.0, -2.0]}),
        (PCA(3, random_state=0), {"n_components": [1, 2, 3, 0.8], "whiten": [False, True]}),
        (SelectKBest(test, k=3), {"k": [1, 2, 3, "all"]}),
        (SelectPercentile(test, percentile=80), {"percentile": [40, 60, 100]}),
        (ColumnTransformer(columns), {"a__with_std": [True, False], "b__n_components": [1, 2]}),
        (FeatureUnion(union), {"a__n_components": [1, 2], "b__k": [1, 2]}),
        (preprocessing.OneHotEncoder(handle_unknown="ignore"), {"sparse_output": [True, False]}),
        (Pipeline(inner), {"b__k": [2, 3]}),
        (preprocessing.Normalizer(), {"": [preprocessing.MaxAbsScaler(), "passthrough", None]}),
    ]


_TEXT = {"ngram_range": [(1, 1), (1, 2)], "min_df": [1, 3], "max_features": [None, 9]}


def draw_estimator(rng, classify, text, ill=False):
    """Return a seeded estimator, most often a pipeline, and a grid over several of its stages."""
    model, space = pick(rng, CLASSIFIERS if classify else REGRESSORS)
    model = model.__sklearn_clone__()
    if "random_state" in model.get_params():
        model.set_params(random_state=int(rng.integers(99)))
    chosen = [pick(rng, _steps(classify)) for _ in range(rng.integers(3))]
    if ill and rng.random() < 0.7:
        chosen.insert(rng.integers(len(chosen) + 1), pick(rng, ill_behaved.steps()))
    if ill and rng.random() < 0.25:
        kind = ill_behaved.OverwritingClassifier if classify else ill_behaved.OverwritingRegressor
        model, space = kind(), {"shift": [0, 1, 2]}
    if text:
        chosen = [(pick(rng, [CountVectorizer, TfidfVectorizer])(), _TEXT)]
    if not chosen:
        return model, draw_grid(rng, space)
    grid = draw_grid(rng, space, "model__", most=2)
    for at, (_, options) in enumerate(chosen):
        if rng.random() < 0.6:
            drawn = draw_grid(rng, options, f"step{at}__", most=1)
            grid.update({name.removesuffix("__"): values for name, values in drawn.items()})
    steps = [(f"step{at}", step) for at, (step, _) in enumerate(chosen)]
    samples = classify and rng.random() < 0.15 and not any(type(s) is Pipeline for _, s in steps)
    if samples and find_spec("imblearn"):  # It may not yet support the newest scikit-learn.
        from imblearn.pipeline import Pipeline as SamplingPipeline
        from imblearn.under_sampling import RandomUnderSampler

        sampler = ("sample", RandomUnderSampler(random_state=0))
        return SamplingPipeline([*steps, sampler, ("model", model)]), grid
    return Pipeline([*steps, ("model", model)]), grid


def _prefixed(grid, prefix):
    return {f"{prefix}__{name}": values for name, values in grid.items()}


def _wrappers(model, classify):
    """Return wrappers of `model`, each with the model's prefix and a space of its own."""
    counts = {"n_features_to_select": [1, 2, 3, 0.6]}
    if classify:
        rivals = [("a", model), ("b", naive_bayes.GaussianNB())]
        both = {
            "b__var_smoothing": [1e-9, 1],
            "b": [DecisionTreeClassifier(random_state=0), "drop"],
        }
        kinds = [
            (model_selection.FixedThresholdClassifier(model), {"threshold": [0.2, "auto", 0.7]}),
            (
                model_selection.TunedThresholdClassifierCV(model, cv=2, thresholds=9),
                {"scoring": ["accuracy", "balanced_accuracy", "f1_macro"], "thresholds": [5, 8]},
            ),
            (
                CalibratedClassifierCV(model, cv=2),
                {"method": ["sigmoid", "isotonic"], "ensemble": [True, False]},
            ),
            (OneVsRestClassifier(model), {"n_jobs": [None, 1]}),
            (RFE(model), counts),
        ]
        voting, stacking = ensemble.VotingClassifier, ensemble.StackingClassifier
        votes, finals = {"voting": ["hard", "soft"]}, [None, DecisionTreeClassifier(random_state=0)]
    else:
        rivals, both = [("a", model), ("b", linear_model.Ridge())], {"b__alpha": [0.1, 9]}
        scalers = [preprocessing.StandardScaler(), preprocessing.PowerTransformer()]
        kinds = [(RFE(model, step=2), counts)]
        voting, stacking = ensemble.VotingRegressor, ensemble.StackingRegressor
        votes, finals = {}, [None, linear_model.Ridge()]
    wrappers = [(wrapper, "estimator", space) for wrapper, space in kinds]
    wrappers += [
        (voting(rivals), "a", {**both, **votes, "weights": [None, [1, 2], [3, 1]]}),
        (stacking(rivals, cv=2), "a", {"final_estimator": finals, "passthrough": [False, True]}),
    ]
    if not classify:
        by_function = TransformedTargetRegressor(model, func=np.arcsinh, inverse_func=np.sinh)
        wrappers += [
            (by_function, "regressor", {"check_inverse": [True, False]}),
            (TransformedTargetRegressor(model), "regressor", {"transformer": scalers}),
        ]
    return wrappers


def _selectors(model):
    sizes = {"n_features_to_select": [1, 2, 3], "direction": ["forward", "backward"]}
    return [
        (SelectFromModel(model), {"max_features": [1, 3, None], "threshold": ["median", -np.inf]}),
        (RFE(model), {"n_features_to_select": [1, 3, 0.5], "step": [1, 2, 0.4]}),
        (SequentialFeatureSelector(model, n_features_to_select=1, cv=2), sizes),
    ]


def draw_wrapper(rng, model, grid, classify, narrow):
    """Put a model and its grid inside a wrapper, or a selector before another model."""
    grid = {name: values[:2] for name, values in list(grid.items())[:2]}
    if rng.random() < 0.25 and narrow:
        selector, space = pick(rng, _selectors(model))
        final = KNeighborsClassifier() if classify else linear_model.Ridge()
        own = draw_grid(rng, space, most=2) | _prefixed(dict(list(grid.items())[:1]), "estimator")
        return Pipeline([("select", selector), ("model", final)]), _prefixed(own, "select")
    wrapper, prefix, space = pick(rng, _wrappers(model, classify))
    return wrapper, draw_grid(rng, space, most=1) | _prefixed(grid, prefix)


def draw_splitter(rng):
    seed = int(rng.integers(99))
    splitters = [
        2,
        3,
        model_selection.KFold(3, shuffle=True, random_state=seed),
        model_selection.ShuffleSplit(2, test_size=0.3, random_state=seed),
        model_selection.TimeSeriesSplit(2, test_size=12),
    ]
    return pick(rng, splitters)


def first_prediction(estimator, X, y):
    return float(np.mean(estimator.predict(X) == np.asarray(y)[0]))


def draw_scoring(rng, classify, ill=False):
    if ill and rng.random() < 0.5:
        return pick(rng, ill_behaved.SCORERS)
    if classify:
        names = "accuracy balanced_accuracy f1_macro f1_weighted precision_macro recall_micro f1"
        names += " roc_auc roc_auc_ovr average_precision neg_log_loss neg_brier_score"
        extra = make_scorer(f1_score, average="micro")
    else:
        names = "r2 neg_mean_squared_error neg_mean_absolute_error neg_root_mean_squared_error"
        extra = make_scorer(median_absolute_error, greater_is_better=False)
    one, two = (pick(rng, names.split()) for _ in range(2))
    return pick(rng, [None, None, one, one, one, extra, first_prediction, {"a": one, "b": two}])
