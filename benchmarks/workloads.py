"""The jobs that are timed, by suite. Each is made on demand, in the process that times it."""

from dataclasses import dataclass, field

import numpy as np
from scipy.stats import loguniform
from sklearn import ensemble, linear_model, naive_bayes
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer, TfidfVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.model_selection import KFold, LeaveOneOut, train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeClassifier

from benchmarks import tables


@dataclass
class Workload:
    """One call of `call`, a search class or a function. `outer_cv` nests the search."""

    estimator: object
    data: tuple
    grid: object = None
    keywords: dict = field(default_factory=dict)
    call: str = "GridSearchCV"
    outer_cv: int | None = None


SUITES = {}


def suite(*names):
    def register(make):
        for name in names:
            SUITES.setdefault(name, {})[make.__name__.replace("_", "-")] = make
        return make

    return register


def _forest(**params):
    return ensemble.RandomForestClassifier(random_state=0, **params)


def _encoded(encoder, model, numbers="passthrough"):
    text = make_column_selector(dtype_exclude="number")
    columns = ColumnTransformer([("text", encoder, text)], remainder=numbers)
    return Pipeline([("columns", columns), ("model", model)])


def _scaled(model):
    return Pipeline([("scale", StandardScaler()), ("model", model)])


def _one_hot():
    return OneHotEncoder(sparse_output=False, handle_unknown="ignore")


def _of_model(**grid):
    return {f"model__{name}": values for name, values in grid.items()}


@suite("reference")
def forest():
    grid = {
        "n_estimators": [100, 300, 500, 800, 1000],
        "criterion": ["gini", "entropy"],
        "bootstrap": [True, False],
    }
    return Workload(_forest(), tables.wine(), grid)


@suite("reference", "inexact")
def churn():
    model = _encoded(_one_hot(), linear_model.LogisticRegression(max_iter=1000))
    keywords = {"cv": KFold(10, shuffle=True, random_state=1), "scoring": "roc_auc"}
    return Workload(model, tables.churn(), _of_model(C=[0.001, 0.01, 0.1, 0.5, 1, 5, 10]), keywords)


@suite("reference")
def nested_svc():
    X, y = tables.cancer()
    X, _, y, _ = train_test_split(X, y, test_size=0.3, stratify=y, random_state=1)
    values = [0.001, 0.005, 0.01, 0.05, 0.1, 0.5, 1, 10]
    grid = [
        _of_model(kernel=["linear"], C=values),
        _of_model(kernel=["rbf"], C=values, gamma=values),
    ]
    return Workload(_scaled(SVC(random_state=1)), (X, y), grid, {"cv": 2}, outer_cv=5)


@suite("reference")
def svr():
    grid = {
        "C": [1.1, 5.4, 170, 1001],
        "epsilon": [0.0003, 0.007, 0.0109, 0.019, 0.14, 0.05, 8, 0.2, 3, 2, 7],
        "gamma": [0.7001, 0.008, 0.001, 3.1, 1, 1.3, 5],
    }
    return Workload(SVR(), tables.iris(), grid, {"scoring": "neg_mean_squared_error"})


@suite("reference")
def knn():
    grid = {"n_neighbors": list(range(1, 31)), "weights": ["uniform", "distance"]}
    return Workload(KNeighborsClassifier(), tables.iris(), grid, {"cv": 10})


_TREES = {"n_estimators": [50, 100, 200], "max_depth": [None, 10, 20]}
_FEW_TREES = {"n_estimators": [10, 20], "max_depth": [8, 16]}


@suite("kernels")
def forest_discrete():
    return Workload(_forest(), tables.letters(), _TREES, {"cv": 3})


@suite("kernels")
def forest_wide():
    return Workload(_forest(), tables.classes(300, 2000), _TREES, {"cv": 3})


@suite("kernels")
def forest_large():
    return Workload(_forest(), tables.classes(200_000, 16), _FEW_TREES, {"cv": 2})


@suite("kernels")
def one_forest_discrete():
    return Workload(_forest(), tables.letters(), call="cross_val_score")


@suite("kernels")
def one_forest_wide():
    return Workload(_forest(), tables.classes(300, 2000), call="cross_val_score")


@suite("kernels")
def one_forest_large():
    return Workload(_forest(), tables.classes(50_000, 16), None, {"cv": 2}, "cross_val_score")


@suite("kernels")
def svc_wide():
    grid = {
        "C": [0.1, 1, 10, 100],
        "gamma": ["scale", 1e-2, 1e-3, 1e-4],
        "kernel": ["rbf", "linear"],
    }
    return Workload(SVC(), tables.classes(300, 2000), grid)


@suite("kernels")
def svc_discrete():
    return Workload(SVC(), tables.letters(), {"C": [1, 10, 100], "gamma": [0.01, 0.05]}, {"cv": 2})


@suite("kernels")
def svr_continuous():
    grid = _of_model(C=[0.1, 1, 10, 100], gamma=["scale", 0.01], epsilon=[0.1, 0.5])
    return Workload(_scaled(SVR()), tables.parkinsons(), grid, {"cv": 3})


@suite("families")
def gradient_boosting():
    grid = {"n_estimators": [50, 100, 200], "learning_rate": [0.05, 0.1], "max_depth": [3, 5]}
    return Workload(
        ensemble.GradientBoostingClassifier(random_state=0), tables.cancer(), grid, {"cv": 3}
    )


@suite("families")
def hist_boosting():
    encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    model = _encoded(encoder, ensemble.HistGradientBoostingClassifier(random_state=0))
    grid = _of_model(max_iter=[100, 200, 300], learning_rate=[0.05, 0.1], max_depth=[5, None])
    return Workload(model, tables.adult(), grid, {"cv": 3, "scoring": "roc_auc"})


@suite("families")
def adaboost():
    grid = {"n_estimators": [10, 50, 100, 500], "learning_rate": [0.01, 0.1, 1.0]}
    return Workload(ensemble.AdaBoostClassifier(random_state=0), tables.wine(), grid)


@suite("families")
def xgboost():
    from xgboost import XGBClassifier

    grid = _of_model(n_estimators=[100, 200, 300, 500], max_depth=[3, 5], learning_rate=[0.01, 0.1])
    model = _encoded(_one_hot(), XGBClassifier(random_state=0))
    return Workload(model, tables.churn(), grid, {"scoring": "roc_auc"})


@suite("families")
def lightgbm():
    from lightgbm import LGBMRegressor

    model = LGBMRegressor(random_state=0, verbose=-1)
    grid = {"n_estimators": [20, 40, 100], "learning_rate": [0.05, 0.1]}
    return Workload(model, tables.numbers(200_000, 20), grid, {"cv": 3})


@suite("families")
def extra_trees():
    grid = {"n_estimators": [10, 50, 100], "max_features": ["sqrt", 1.0]}
    return Workload(
        ensemble.ExtraTreesRegressor(random_state=0), tables.parkinsons(), grid, {"cv": 3}
    )


@suite("families")
def bagging():
    grid = {"n_estimators": [10, 20, 50, 100], "max_samples": [0.5, 1.0]}
    return Workload(ensemble.BaggingClassifier(random_state=0), tables.wine(), grid)


@suite("families", "inexact")
def random_forest_search():
    grid = {
        "n_estimators": [100, 200, 400],
        "max_depth": [10, 20, 30, None],
        "min_samples_split": [2, 5, 10],
        "min_samples_leaf": [1, 2, 4],
        "bootstrap": [True, False],
    }
    keywords = {"n_iter": 15, "cv": 3, "random_state": 42}
    return Workload(_forest(), tables.digits(), grid, keywords, "RandomizedSearchCV")


@suite("families")
def pruned_tree():
    grid = {
        "criterion": ["gini", "entropy"],
        "max_depth": [5, 10, 20, None],
        "ccp_alpha": [0.0, 0.001, 0.01],
    }
    return Workload(DecisionTreeClassifier(random_state=0), tables.letters(), grid)


@suite("families", "inexact")
def ridge():
    return Workload(
        linear_model.Ridge(), tables.numbers(200_000, 50), {"alpha": np.logspace(-3, 3, 13)}
    )


@suite("families", "inexact")
def ridge_leave_one_out():
    X, y = tables.wine()
    keywords = {"cv": LeaveOneOut(), "scoring": "neg_mean_squared_error"}
    return Workload(
        linear_model.Ridge(), (X[:500], y[:500] * 1.0), {"alpha": np.logspace(-2, 2, 20)}, keywords
    )


@suite("families")
def text_bayes():
    steps = [
        ("vect", CountVectorizer()),
        ("tfidf", TfidfTransformer()),
        ("model", naive_bayes.MultinomialNB()),
    ]
    grid = {
        "vect__ngram_range": [(1, 1), (1, 2)],
        "tfidf__use_idf": [True, False],
        "model__alpha": [1, 0.1, 0.01, 0.001],
    }
    return Workload(Pipeline(steps), tables.sms(), grid)


@suite("families", "inexact")
def text_logistic():
    model = Pipeline(
        [("tfidf", TfidfVectorizer()), ("model", linear_model.LogisticRegression(max_iter=1000))]
    )
    grid = {
        "tfidf__max_df": [0.5, 0.75, 1.0],
        "tfidf__min_df": [1, 3],
        "model__C": [0.1, 1, 10, 100],
    }
    return Workload(model, tables.sms(), grid)


@suite("families", "inexact")
def pca_logistic():
    model = linear_model.LogisticRegression(max_iter=10000, tol=0.1)
    steps = [("scale", StandardScaler()), ("pca", PCA()), ("model", model)]
    grid = {"pca__n_components": [5, 15, 30, 45, 60], "model__C": np.logspace(-4, 4, 4)}
    return Workload(Pipeline(steps), tables.digits(), grid)


@suite("families")
def select_svc():
    steps = [("scale", StandardScaler()), ("select", SelectKBest()), ("model", SVC())]
    grid = {"select__k": [5, 10, 20, 30], **_of_model(C=[0.1, 1, 10, 100], gamma=["scale", 0.01])}
    return Workload(Pipeline(steps), tables.cancer(), grid)


@suite("families")
def titanic_columns():
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    text = make_pipeline(SimpleImputer(strategy="most_frequent"), _one_hot())
    columns = ColumnTransformer(
        [("num", numbers, ["age", "fare"]), ("cat", text, ["sex", "embarked"])],
        remainder="passthrough",
    )
    grid = {
        "columns__num__simpleimputer__strategy": ["mean", "median"],
        **_of_model(n_estimators=[100, 200], max_depth=[4, 8, None]),
    }
    return Workload(Pipeline([("columns", columns), ("model", _forest())]), tables.titanic(), grid)


@suite("families")
def smote_forest():
    """Needs imbalanced-learn, which installs only beside the scikit-learn that it supports."""
    from imblearn.over_sampling import SMOTE
    from imblearn.pipeline import Pipeline as SamplingPipeline

    X, y = tables.wine()
    model = SamplingPipeline([("smote", SMOTE(random_state=0)), ("model", _forest())])
    grid = _of_model(n_estimators=[50, 100, 200], max_depth=[4, 6, 10, 12])
    return Workload(model, (X, (y >= 7) * 1), grid, {"scoring": "recall"})


@suite("families")
def gaussian_bayes():
    return Workload(
        naive_bayes.GaussianNB(), tables.digits(), {"var_smoothing": np.logspace(0, -9, 100)}
    )


@suite("families")
def svc_curve():
    keywords = {"param_name": "gamma", "param_range": np.logspace(-6, -1, 5)}
    return Workload(SVC(), tables.digits(), None, keywords, "validation_curve")


@suite("families")
def forest_learning_curve():
    return Workload(_forest(), tables.digits(), call="learning_curve")


@suite("families")
def svc_halving():
    grid = {"C": loguniform(0.1, 1000), "gamma": loguniform(1e-5, 1e-2)}
    keywords = {"n_candidates": 81, "min_resources": "exhaust", "random_state": 0}
    return Workload(SVC(), tables.digits(), grid, keywords, "HalvingRandomSearchCV")


@suite("families")
def knn_letters():
    grid = {"n_neighbors": list(range(1, 21)), "weights": ["uniform", "distance"]}
    return Workload(KNeighborsClassifier(), tables.letters(), grid)


@suite("families", "inexact")
def lasso():
    return Workload(
        _scaled(linear_model.Lasso()), tables.parkinsons(), _of_model(alpha=np.logspace(-4, 0, 30))
    )


@suite("inexact")
def elastic_net():
    grid = {"alpha": np.logspace(-3, 1, 10), "l1_ratio": [0.1, 0.5, 0.9]}
    return Workload(linear_model.ElasticNet(), tables.numbers(20_000, 200), grid)


def _cleaned(text, model):
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    kinds = {"numbers": (numbers, "dtype_include"), "text": (text, "dtype_exclude")}
    columns = [
        (name, step, make_column_selector(**{way: "number"})) for name, (step, way) in kinds.items()
    ]
    return Pipeline([("columns", ColumnTransformer(columns)), ("model", model)])


def _lightgbm(**params):
    from lightgbm import LGBMRegressor

    return LGBMRegressor(random_state=0, verbose=-1, **params)


def _several_targets():
    X, y = tables.parkinsons()
    return X.iloc[:2000, 2:], np.column_stack([y, X["age"], X["test_time"]])[:2000]


def _encoded_churn():
    X, y = tables.churn()
    return _encoded(_one_hot(), StandardScaler()).fit_transform(X), y


_RATES = {"learning_rate": [0.03, 0.1, 0.3], "max_depth": [3, 5]}
_PENALTIES = _of_model(alpha=[0.1, 1, 10])
# For benchmarks.ablation: the calls that single parts serve.
SUITES["parts"] = {
    "small-hist-boosting": lambda: Workload(
        ensemble.HistGradientBoostingClassifier(random_state=0),
        tables.cancer(),
        {"max_iter": [25, 50, 100], "learning_rate": [0.1, 0.3]},
        {"cv": 3},
    ),
    "small-adaboost": lambda: Workload(
        ensemble.AdaBoostClassifier(random_state=0), tables.wine(), {"n_estimators": [10, 50, 100]}
    ),
    "small-lightgbm": lambda: Workload(
        _lightgbm(), tables.numbers(5000, 20), {"n_estimators": [25, 50, 100], **_RATES}, {"cv": 3}
    ),
    "knn-continuous": lambda: Workload(
        KNeighborsClassifier(), tables.classes(8000, 12), {"n_neighbors": [3, 5, 11], "p": [1, 2]}
    ),
    "mlp": lambda: Workload(
        _scaled(MLPClassifier((20,), max_iter=100, random_state=0)),
        tables.cancer(),
        _of_model(
            solver=["sgd", "adam"], alpha=[1e-4, 0.05], learning_rate=["constant", "adaptive"]
        ),
        {"cv": 3},
    ),
    "saga-classes": lambda: Workload(
        _scaled(linear_model.LogisticRegression(solver="saga", max_iter=30, random_state=0)),
        tables.digits(),
        _of_model(C=[0.1, 10], l1_ratio=[0, 1]),
        {"cv": 3},
    ),
    "sgd": lambda: Workload(
        linear_model.SGDClassifier(random_state=0),
        _encoded_churn(),
        {"alpha": np.logspace(-5, -1, 5), "max_iter": [20, 1000]},
    ),
    "l1-logistic": lambda: Workload(
        linear_model.LogisticRegression(l1_ratio=1, solver="saga", max_iter=1000, random_state=0),
        _encoded_churn(),
        {"C": np.logspace(-2, 2, 5)},
    ),
    "pca-ridge": lambda: Workload(
        make_pipeline(PCA(), linear_model.Ridge()),
        tables.numbers(10_000, 200),
        {"pca__n_components": [5, 10, 20, 40, 80]},
    ),
    "select-bayes": lambda: Workload(
        make_pipeline(SelectKBest(), naive_bayes.GaussianNB()),
        tables.classes(2000, 2000),
        {"selectkbest__k": [5, 10, 20, 50, 100]},
    ),
    "branches": lambda: Workload(
        _cleaned(_one_hot(), linear_model.RidgeClassifier()),
        tables.adult(),
        {"columns__numbers__simpleimputer__strategy": ["mean", "median"], **_PENALTIES},
    ),
    "encoded": lambda: Workload(
        _cleaned(_one_hot(), linear_model.RidgeClassifier()), tables.churn(), _PENALTIES
    ),
    "imputed": lambda: Workload(
        _cleaned(
            make_pipeline(SimpleImputer(strategy="most_frequent"), _one_hot()),
            linear_model.RidgeClassifier(),
        ),
        tables.adult(),
        _PENALTIES,
    ),
    "tied-boosting": lambda: Workload(
        ensemble.GradientBoostingClassifier(random_state=0),
        _encoded_churn(),
        call="cross_val_score",
    ),
    "multi-output": lambda: Workload(
        ensemble.RandomForestRegressor(20, random_state=0),
        _several_targets(),
        call="cross_val_score",
    ),
    "extra-trees-classes": lambda: Workload(
        ensemble.ExtraTreesClassifier(random_state=0), tables.digits(), call="cross_val_score"
    ),
}


def _unknown(call, n_rows):
    """Return a call on an estimator that no rule knows."""
    values = [1e-4, 1e-3, 1e-2, 1e-1]
    grid = {"tol": values} if call.endswith("CV") else None
    keywords = {
        "RandomizedSearchCV": {"n_iter": 3, "random_state": 0},
        "HalvingGridSearchCV": {"random_state": 0},
        "HalvingRandomSearchCV": {"random_state": 0, "n_candidates": 4, "min_resources": "exhaust"},
        "validation_curve": {"param_name": "tol", "param_range": values[:2]},
        "learning_curve": {"train_sizes": [0.3, 0.6, 1.0]},
        "permutation_test_score": {"n_permutations": 3},
    }.get(call, {})
    return Workload(LinearDiscriminantAnalysis(), tables.classes(n_rows, 20), grid, keywords, call)


SUITES["unknown"] = {
    f"{call}-{n_rows}": lambda call=call, n_rows=n_rows: _unknown(call, n_rows)
    for n_rows in (150, 200_000)
    for call in (
        "GridSearchCV",
        "RandomizedSearchCV",
        "HalvingGridSearchCV",
        "HalvingRandomSearchCV",
        "cross_val_score",
        "cross_val_predict",
        "validation_curve",
        "learning_curve",
        "permutation_test_score",
    )
}
SUITES["scale"] = {
    f"{n_candidates}-candidates-{n_rows}": lambda n_rows=n_rows, n_candidates=n_candidates: (
        Workload(
            _scaled(linear_model.SGDRegressor(max_iter=2, tol=None, random_state=0)),
            tables.numbers(n_rows, 50),
            _of_model(alpha=np.logspace(-5, -2, n_candidates)),
            {"cv": 3},
        )
    )
    for n_rows, n_candidates in [(100_000, 4), (100_000, 16), (1_000_000, 4)]
}
# Ten times the usual rows, classes or candidates, where responses are the largest thing held.
_PROBABILITIES = {"scoring": "neg_log_loss", "cv": 2}
SUITES["memory"] = {
    "bayes-classes": lambda: Workload(
        naive_bayes.GaussianNB(),
        tables.blobs(20_000, 10, 100),
        {"var_smoothing": np.logspace(-12, 0, 200)},
        _PROBABILITIES,
    ),
    "knn-classes": lambda: Workload(
        KNeighborsClassifier(),
        tables.blobs(50_000, 4, 100),
        {"n_neighbors": range(1, 101, 2), "weights": ["uniform", "distance"]},
        _PROBABILITIES,
    ),
    "forest-classes": lambda: Workload(
        _forest(max_depth=4),
        tables.blobs(40_000, 10, 100),
        {"n_estimators": range(1, 51)},
        _PROBABILITIES,
    ),
    "ridge-rows": lambda: Workload(
        linear_model.Ridge(),
        tables.numbers(500_000, 10),
        {"alpha": np.logspace(-3, 3, 500)},
        {"cv": 2},
    ),
    "svc-rows": lambda: Workload(
        SVC(), tables.classes(40_000, 10), {"C": [0.3, 1], "gamma": [0.03, 0.1]}, {"cv": 2}
    ),
}
SUITES["cluster"] = {name: SUITES["reference"][name] for name in ("churn", "svr", "knn")} | {
    name: SUITES["families"][name] for name in ("text-bayes", "titanic-columns")
}
