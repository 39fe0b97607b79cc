"""The short list of estimators that are known to be safe to fit without isolation.

A trusted estimator leaves its input alone, is safe in threads, and draws random numbers only
through ``random_state``. Any other gets its own copy of the rows and, with ``n_jobs`` above 1,
a process to run in.
"""

from collections.abc import Iterator
from enum import IntEnum
from numbers import Integral
from typing import Any

import numpy as np

from foldwise._compat import _Scorer, _yields_constant_splits
from foldwise._compat.metrics import _score_func
from foldwise._utils.nesting import HoldsSearch
from foldwise._utils.provenance import is_importable
from foldwise._utils.typing import Estimator, Params
from foldwise.sharing.spec import all_estimators_in, library_name

# liblinear has one random generator, which is locked around a fit of its own, but not around one
# inside another estimator. SVC(probability=True) is left out for the like reason.
_TRUSTED = frozenset(
    """
    ColumnTransformer FeatureUnion Pipeline
    MaxAbsScaler MinMaxScaler Normalizer RobustScaler StandardScaler PolynomialFeatures
    PowerTransformer QuantileTransformer
    OneHotEncoder OrdinalEncoder SimpleImputer DictVectorizer
    CountVectorizer TfidfTransformer TfidfVectorizer
    PCA SelectKBest SelectPercentile VarianceThreshold
    ElasticNet Lasso LinearRegression LogisticRegression Ridge RidgeClassifier
    LinearSVC SGDClassifier SGDRegressor MLPClassifier MLPRegressor
    BernoulliNB ComplementNB GaussianNB MultinomialNB DummyClassifier DummyRegressor
    KNeighborsClassifier KNeighborsRegressor SVC SVR
    DecisionTreeClassifier DecisionTreeRegressor ExtraTreesClassifier ExtraTreesRegressor
    RandomForestClassifier RandomForestRegressor
    AdaBoostClassifier AdaBoostRegressor BaggingClassifier BaggingRegressor
    GradientBoostingClassifier GradientBoostingRegressor
    HistGradientBoostingClassifier HistGradientBoostingRegressor
    XGBClassifier XGBRegressor LGBMClassifier LGBMRegressor EarlyStopping
    """.split()  # noqa: SIM905
)
_LIBRARIES = ("sklearn", "lightgbm", "xgboost", "foldwise")
_TRUSTED_CALLABLES = frozenset({"chi2", "f_classif", "f_regression", "make_column_selector"})
_PLAIN_DATA = (str, int, float, type(None), np.generic, np.ndarray, np.dtype, slice, range)
_LIBLINEAR = frozenset({"LinearSVC", "LinearSVR"})
_BLAS_STEPS = frozenset({"PCA", "SelectKBest", "SelectPercentile"})
_QUICK_STEPS = frozenset(
    {"MaxAbsScaler", "MinMaxScaler", "Normalizer", "RobustScaler", "StandardScaler"}
    | {"SimpleImputer", "TfidfTransformer", "VarianceThreshold"}
)
_COPY_PARAMS = ("copy", "copy_X")


class Trust(IntEnum):
    """How much is known of what an estimator does."""

    USER_CODE = 0  # Anything may happen.
    LIBRARY = 1  # It draws only through ``random_state``, but may keep state or write to its input.
    TRUSTED = 2


def trust_of(cls: type, params: Params) -> Trust:
    """Return how far an estimator of this exact type, with these parameters, is trusted."""
    if is_trusted(cls, params):
        return Trust.TRUSTED
    known = _is_library_code(cls) and all(map(_holds_library_code_only, params.values()))
    return Trust.LIBRARY if known else Trust.USER_CODE


def is_trusted(cls: type, params: Params) -> bool:
    """Tell whether an estimator of this exact type, with these parameters, is trusted."""
    library, name = library_name(cls)
    if library not in _LIBRARIES or name not in _TRUSTED:
        return False
    return all(is_harmless(key, value) for key, value in params.items())


def is_trusted_part(cls: type, params: Params) -> bool:
    """Like `is_trusted`, for an estimator that another one fits."""
    return (
        is_trusted(cls, params)
        and cls.__name__ not in _LIBLINEAR
        and params.get("solver") != "liblinear"
    )


def shares_generator(estimator: Estimator) -> bool:
    """Tell whether the estimator, or one in it, draws from liblinear's or libsvm's generator.

    One that holds a search of ours leaves the question to that search's own fits.
    """
    params = estimator.get_params()
    parts = estimator, *params.values()
    if any(isinstance(part, HoldsSearch) for part in parts):
        return False
    settings = {
        (key.rpartition("__")[2], str(value)) for key, value in params.items() if np.isscalar(value)
    }
    risky = {("solver", "liblinear"), ("probability", "True")}
    return bool({type(part).__name__ for part in parts} & _LIBLINEAR or settings & risky)


def uses_blas(steps: Any) -> bool:
    """Tell whether some trusted transformer in `steps` multiplies matrices."""
    return any(type(part).__name__ in _BLAS_STEPS for part in all_estimators_in(steps))


def splits_repeat(cv: Any) -> bool:
    """Tell whether `cv` is known to give the same splits each time, without drawing any."""
    if cv is None or isinstance(cv, Integral):
        return True
    is_sklearns = library_name(type(cv))[0] == "sklearn" and hasattr(cv, "split")
    return is_sklearns and bool(_yields_constant_splits(cv))


def is_quick_step(step: Any) -> bool:
    """Tell whether a step is skipped, or takes no more than a few passes over the rows."""
    return step is None or isinstance(step, str) or type(step).__name__ in _QUICK_STEPS


def overwrites_input(params: Params) -> bool:
    """Tell whether these parameters allow an estimator to change its input."""
    return not (params.get("copy", True) and params.get("copy_X", True))


def is_harmless(key: str, value: Any) -> bool:
    """Tell whether a trusted estimator stays so with this value of a parameter."""
    name = key.rpartition("__")[2]
    if name in _COPY_PARAMS:
        return isinstance(value, bool | np.bool_) and bool(value)
    if name == "probability":
        return isinstance(value, str) or value is False
    if name == "solver":
        return isinstance(value, str) and (value != "liblinear" or name == key)
    if value is None or type(value) in (bool, int, float, str):  # Most values, of every candidate.
        return True
    return all(map(_is_trusted_code, _code_in(value)))


def _is_trusted_code(code: Any) -> bool:
    if hasattr(code, "get_params") and not isinstance(code, type):
        return is_trusted_part(type(code), code.get_params(deep=False))
    if isinstance(code, np.ufunc):
        return getattr(np, code.__name__, None) is code
    if type(code) is _Scorer:
        return _is_library_code(_score_func(code))
    if hasattr(code, "split"):
        return splits_repeat(code)
    named = code if hasattr(code, "__qualname__") else type(code)
    return named.__qualname__ in _TRUSTED_CALLABLES and _is_library_code(named)


def _holds_library_code_only(value: Any) -> bool:
    return all(
        trust_of(type(code), code.get_params(deep=False)) > Trust.USER_CODE
        if hasattr(code, "get_params") and not isinstance(code, type)
        else _is_library_code(code if hasattr(code, "__qualname__") else type(code))
        for code in _code_in(value)
    )


def _is_library_code(code: Any) -> bool:
    return library_name(code)[0] in (*_LIBRARIES, "imblearn") and is_importable(code)


def _code_in(value: Any) -> Iterator[Any]:
    """Yield whatever in a parameter's value is not plain data."""
    if isinstance(value, list | tuple | set | frozenset | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _code_in(item)
    elif not (
        isinstance(value, (*_PLAIN_DATA, np.random.RandomState))
        or (isinstance(value, type) and issubclass(value, _PLAIN_DATA))
        or library_name(type(value)) == ("pandas", "Index")
    ):
        yield value
