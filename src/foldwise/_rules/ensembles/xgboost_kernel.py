"""An XGBoost fit by the kernel: which estimators and data it takes, and their predictions."""

from collections.abc import Sequence
from functools import partial
from math import prod
from numbers import Integral, Real

import numpy as np
from scipy.sparse import issparse
from scipy.special import softmax
from sklearn.base import is_classifier

from foldwise._compat.boosting import _create_dmatrix
from foldwise._compat.patching import patched
from foldwise._rules.ensembles.base import LongestFit
from foldwise._utils.provenance import version_of
from foldwise._utils.recent_rows import RecentRows
from foldwise._utils.typing import Array, Estimator, FloatArray, MatrixLike, Params
from foldwise.kernels._loader import Kernels
from foldwise.kernels._xgboost import OBJECTIVES, BinnedRows, Booster, Settings
from foldwise.sharing.rule import StepAside, Training
from foldwise.sharing.spec import Spec, library_name

KERNELS = Kernels("xgboost")
# Releases round their gains in different ways, which a small self-check seldom shows.
_FOLLOWED_RELEASE = "3.5."

# On more values XGBoost's own histograms are about as quick, and it spreads them over the cores.
MAX_VALUES = 2_000_000

# For each setting: the parameters that may give it, and its least and greatest valid value.
_SETTINGS = {
    "eta": (("learning_rate", "eta"), 0, 1e6),
    "max_depth": (("max_depth",), 1, 64),
    "min_child_weight": (("min_child_weight",), 0, 1e30),
    "gamma": (("gamma",), 0, 1e30),
    "reg_lambda": (("reg_lambda", "lambda"), 0, 1e30),
    "reg_alpha": (("reg_alpha", "alpha"), 0, 1e30),
    "subsample": (("subsample",), 1e-6, 1),
    "colsample_bytree": (("colsample_bytree",), 1e-6, 1),
    "seed": (("random_state", "seed"), 0, 2**32 - 1),
}
_BY_FIT = ("n_estimators", *(name for names, _, _ in _SETTINGS.values() for name in names))
# What each of these must be, unless it is None.
_DEFAULTS = {
    "colsample_bylevel": 1,
    "colsample_bynode": 1,
    "feature_types": None,
    "feature_weights": None,
    "grow_policy": "depthwise",
    "interaction_constraints": None,
    "max_delta_step": 0,
    "max_leaves": 0,
    "monotone_constraints": None,
    "multi_strategy": "one_output_per_tree",
    "num_parallel_tree": 1,
    "sampling_method": "uniform",
    "tree_method": "hist",
}


def kernel_settings(params: Params) -> Settings | None:
    """Return the kernel's settings, or None if it cannot follow these parameters or XGBoost."""
    if not version_of("xgboost").startswith(_FOLLOWED_RELEASE):
        return None
    given = {name: value for name, value in params.items() if value is not None}
    usual = all(
        np.isscalar(given[name]) and given[name] == _DEFAULTS[name]
        for name in given.keys() & _DEFAULTS
    )
    nan_is_missing = given.get("missing") != given.get("missing")
    if not (usual and given.get("objective") in (*OBJECTIVES, "multi:softmax") and nan_is_missing):
        return None
    settings = Settings()._asdict()
    for setting, (names, least, most) in _SETTINGS.items():
        value, *others = [given[name] for name in names if name in given] or [settings[setting]]
        whole = setting in ("max_depth", "seed")
        is_number = type(value) is not bool and isinstance(value, Integral if whole else Real)
        if others or not (is_number and least <= value <= most):
            return None
        settings[setting] = int(value) if whole else _as_parsed(value)
    return Settings(**settings) if settings["reg_lambda"] else None


def _as_parsed(value: float) -> float:
    """Return the single-precision number that XGBoost reads from the value's text."""
    return float(np.float32(float(str(value))))


def is_numeric_table(X: MatrixLike) -> bool:
    """Tell whether the kernel can read these rows, and they are few enough."""
    if type(X) is np.ndarray or (issparse(X) and X.format == "csr" and X.has_canonical_format):
        dtypes = [X.dtype]
    elif library_name(type(X)) == ("pandas", "DataFrame"):
        dtypes = list(set(X.dtypes))
    else:
        return False
    is_numeric = all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes)
    return is_numeric and X.ndim == 2 and 0 < prod(X.shape) <= MAX_VALUES and X.shape[1] < 40_000


def _as_float32(X: MatrixLike) -> FloatArray:
    """Return C-ordered rows with NaN for what a sparse matrix leaves out, as XGBoost takes it."""
    if not issparse(X):
        return np.ascontiguousarray(X, np.float32)
    rows = np.full(X.shape, np.nan, np.float32)
    rows[np.repeat(np.arange(len(rows)), np.diff(X.indptr)), X.indices] = X.data
    return rows


class _PreparedFold:
    """A fold after one idle round of XGBoost, which validates and bins it, and finds its mean."""

    def __init__(self, spec: Spec, training: Training) -> None:
        unset = {name: None for name in _BY_FIT if name in spec.params}
        self.model = model = spec.build(
            **unset | {"n_estimators": 1, "max_depth": 1, "learning_rate": 0.0}
        )
        create_dmatrix, matrices = _create_dmatrix(model), []

        def keep_matrix(**data: object) -> object:
            matrices.append(create_dmatrix(**data))
            return matrices[-1]

        with patched(model, _create_dmatrix, keep_matrix):
            model.fit(training.X, training.y, **training.fit_params)
        (matrix,), X = matrices, _as_float32(training.X)
        labels, weights = matrix.get_label(), matrix.get_weight()
        weights = weights if len(weights) else np.ones(len(X), np.float32)
        objective = model.objective.replace("softmax", "softprob")
        if (
            objective != "multi:softprob"
            and (factor := spec.params["scale_pos_weight"]) is not None
        ):
            weights = np.where(labels == 1, weights * np.float32(_as_parsed(factor)), weights)
        base_margin = (
            model.get_booster().predict(matrix, output_margin=True).reshape(len(X), -1)[0].copy()
        )
        if len(labels) != len(X) or (objective == "multi:softprob") != (
            len(getattr(model, "classes_", ())) > 2
        ):
            raise StepAside("it has several targets, or an objective for another number of classes")
        self.data = BinnedRows(
            X, matrix.get_quantile_cut(), labels, weights, objective, base_margin
        )
        self.validate_rows = RecentRows(self._validate_rows)

    def _validate_rows(self, X: MatrixLike) -> FloatArray:
        self.model.predict(X)
        if not is_numeric_table(X):
            raise StepAside("the kernel cannot read the rows to be scored")
        return _as_float32(X)


class KernelFit(LongestFit):
    """The longest fit of a group, as the kernel's trees. Its `model` is the fold's idle one."""

    def __init__(self, spec: Spec, training: Training, stops: Sequence[int]) -> None:
        key = _PreparedFold, spec.key(_BY_FIT)
        self._fold = training.per_fold(key, partial(_PreparedFold, spec, training))
        self.model, self._training = self._fold.model, training
        settings = kernel_settings(spec.params)
        assert settings is not None
        self._booster = Booster(
            self._fold.data, settings, max(stops), training.thread_pool.raise_if_cancelled
        )
        if not self._booster.succeeded:
            raise StepAside("its margins overflow, or it splits on rounding errors")

    def estimator(self, spec: Spec, n_iter: int) -> Estimator:
        """Return a plain fit. The kernel is not used where estimators are known to be needed."""
        model: Estimator = spec.build()
        model.fit(self._training.X, self._training.y, **self._training.fit_params)
        return model

    def staged(self, method: str, X: MatrixLike, stops: Sequence[int]) -> Sequence[Array]:
        """Return what `method` gives after each stop."""
        margins = self._booster.staged_margins(self._fold.validate_rows(X), stops)
        return [self._output(method, each) for each in margins]

    def _output(self, method: str, margins: FloatArray) -> Array:
        if self.model.objective == "multi:softmax":
            output: Array = (
                margins.argmax(axis=1).astype(np.int32)
                if method == "predict"
                else softmax(margins, axis=1)
            )
            return output
        output = self._booster.transform(margins)
        if output.shape[1] > 1:
            return output.argmax(axis=1) if method == "predict" else output
        if not is_classifier(self.model):
            return output[:, 0]
        return (
            (output[:, 0] > 0.5).astype(int)
            if method == "predict"
            else np.vstack([1.0 - output.T, output.T]).T
        )
