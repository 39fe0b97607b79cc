"""The short list of estimators that are known to behave.

A trusted estimator leaves its input alone, is safe in threads, and draws random numbers only
through ``random_state``. Any other gets its own copy of the rows and, with ``n_jobs`` above 1,
a process to run in.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from foldwise.sharing.spec import library_name

# Not LinearSVC or SVC(probability=True): liblinear and libsvm each share one random generator.
_TRUSTED = frozenset(
    """
    ColumnTransformer FeatureUnion Pipeline
    MaxAbsScaler MinMaxScaler Normalizer RobustScaler StandardScaler PolynomialFeatures
    OneHotEncoder OrdinalEncoder SimpleImputer DictVectorizer
    CountVectorizer TfidfTransformer TfidfVectorizer
    PCA SelectKBest SelectPercentile VarianceThreshold
    ElasticNet Lasso LinearRegression LogisticRegression Ridge RidgeClassifier
    BernoulliNB ComplementNB GaussianNB MultinomialNB DummyClassifier DummyRegressor
    KNeighborsClassifier KNeighborsRegressor SVC SVR
    DecisionTreeClassifier DecisionTreeRegressor ExtraTreesClassifier ExtraTreesRegressor
    RandomForestClassifier RandomForestRegressor
    AdaBoostClassifier AdaBoostRegressor BaggingClassifier BaggingRegressor
    GradientBoostingClassifier GradientBoostingRegressor
    HistGradientBoostingClassifier HistGradientBoostingRegressor
    XGBClassifier XGBRegressor LGBMClassifier LGBMRegressor
    """.split()  # noqa: SIM905
)
_LIBRARIES = ("sklearn", "lightgbm", "xgboost")
_TRUSTED_CALLABLES = frozenset({"chi2", "f_classif", "f_regression", "make_column_selector"})
_PLAIN_DATA = (str, int, float, type(None), np.generic, np.ndarray, np.dtype, slice, range)
_OVERWRITES = ("copy", "copy_X")


def is_trusted(kind: type, params: Mapping[str, Any]) -> bool:
    """Tell whether an estimator of this exact type, with these parameters, is trusted."""
    library, name = library_name(kind)
    if library not in _LIBRARIES or name not in _TRUSTED:
        return False
    return all(_is_harmless(key, value) for key, value in params.items())


def shares_generator(estimator: Any) -> bool:
    """Tell whether the estimator, or one in it, draws from liblinear's or libsvm's generator."""
    params = estimator.get_params()
    kinds = {type(value).__name__ for value in (estimator, *params.values())}
    settings = {
        (key.rpartition("__")[2], str(value)) for key, value in params.items() if np.isscalar(value)
    }
    risky = {("solver", "liblinear"), ("probability", "True")}
    return bool(kinds & {"LinearSVC", "LinearSVR"} or settings & risky)


def overwrites_input(params: Mapping[str, Any]) -> bool:
    """Tell whether these parameters allow an estimator to change its input."""
    return not (params.get("copy", True) and params.get("copy_X", True))


def _is_harmless(key: str, value: Any) -> bool:
    name = key.rpartition("__")[2]
    if name in _OVERWRITES:
        return isinstance(value, bool | np.bool_) and bool(value)
    if name == "probability":
        return isinstance(value, str) or value is False
    if name == "solver":
        return isinstance(value, str) and value != "liblinear"
    return _holds_no_foreign_code(value)


def _holds_no_foreign_code(value: Any) -> bool:
    if isinstance(value, (*_PLAIN_DATA, np.random.RandomState)):
        return True
    if isinstance(value, list | tuple | set | frozenset):
        return all(map(_holds_no_foreign_code, value))
    if library_name(type(value)) == ("pandas", "Index"):
        return True
    if isinstance(value, dict):
        return all(map(_holds_no_foreign_code, value.values()))
    if isinstance(value, type):
        return issubclass(value, _PLAIN_DATA)
    if hasattr(value, "get_params"):
        return is_trusted(type(value), value.get_params(deep=False))
    library, name = library_name(value if hasattr(value, "__qualname__") else type(value))
    return library == "sklearn" and name in _TRUSTED_CALLABLES
