"""liblinear's fit on rows that are validated once, in the steps of ``_fit_liblinear``."""

import warnings
from functools import partial
from math import prod

import numpy as np
from scipy.sparse import issparse
from sklearn.exceptions import ConvergenceWarning

from foldwise._compat.linear import _get_liblinear_solver_type, _liblinear
from foldwise._compat.version import FROM_1_10
from foldwise._rules.common import seed_or_default
from foldwise._rules.linear.logistic_data import ClassificationData, intercept_scaling, read_penalty
from foldwise._utils.native_generator import NATIVE_GENERATOR
from foldwise._utils.typing import Array, FloatArray, IntArray, Params
from foldwise.kernels._linear.l1_logistic import L1Problem, solve_l1_logistic
from foldwise.sharing.rule import InvalidParameters, StepAside, Training

# liblinear's numbers for two solvers. The first, by a trust region, alone draws no random numbers.
_PRIMAL_L2, L1_LOGISTIC = 0, 6
# The kernel passes over zeros too, so it is for columns with at least this share of other values.
_MIN_DENSITY = 0.15
# A rough estimate. On fewer values, threads would mostly wait for the Python around the solver.
_MIN_VALUES_FOR_THREADS = 20_000


def solver_type(penalty: str, dual: bool) -> int:
    """Return liblinear's number for a solver, or raise if it has none for these parameters."""
    try:
        return int(_get_liblinear_solver_type("ovr", penalty, "logistic_regression", dual))
    except ValueError:
        raise InvalidParameters("liblinear has no solver for this penalty and dual") from None


def draws(solver: int) -> bool:
    """Tell whether this solver draws random numbers, and so runs in one thread at a time."""
    return solver != _PRIMAL_L2


def repays_threads(shape: tuple[int, int]) -> bool:
    """Tell whether a fit is long enough to gain from running in threads."""
    return shape[0] * shape[1] > _MIN_VALUES_FOR_THREADS


def typical_fit_seconds(shape: tuple[int, int]) -> float:
    """Estimate roughly the time of a fit. Rows with very many columns are likely to be sparse."""
    return 2e-3 + 1e-7 * shape[0] * min(shape[1], 200)


def solve(
    data: ClassificationData,
    params: Params,
    solver: int,
    training: Training,
    by_kernel: bool = False,
) -> tuple[Array, Array | float, IntArray]:
    """Return ``coef_``, ``intercept_`` and ``n_iter_``.

    With `by_kernel`, the kernel is loaded, and may replace the solver `L1_LOGISTIC`.
    """
    if issparse(data.X) and data.X.indices.dtype != np.int32:
        raise StepAside("liblinear refuses 64-bit indices")
    if FROM_1_10 and data.weights is not None:  # The classes' weights are in the rows'.
        if data.X.dtype != np.float64:
            raise StepAside("its weights are in single precision")
        data = data._replace(sample_weights=data.weights, class_weights=np.ones(2))
    bias = intercept_scaling(params) if params["fit_intercept"] else -1.0
    seed = 0
    if draws(solver):
        rng = np.random.RandomState(seed_or_default(params["random_state"], training))
        seed = rng.randint(np.iinfo(np.intc).max)
    columns = None
    if solver == L1_LOGISTIC and by_kernel:
        columns = training.per_fold(
            (_dense_columns, bias, id(data.validator)), partial(_dense_columns, data, bias)
        )
    if columns is None:
        table, n_iter = _solve_by_library(data, params, solver, bias, seed)
    else:
        table, n_iter = _solve_by_kernel(data, params, columns, seed, training)
    if n_iter.max() >= params["max_iter"]:
        # Worded as a plain fit's warning, so that users' filters match it.
        message = "Liblinear failed to converge, increase the number of iterations."
        warnings.warn(message, ConvergenceWarning, stacklevel=1)
    if bias > 0:
        return table[:, :-1], bias * table[:, -1], n_iter
    return table, np.zeros(1, data.X.dtype) if FROM_1_10 else 0.0, n_iter


def _solve_by_library(
    data: ClassificationData, params: Params, solver: int, bias: float, seed: int
) -> tuple[Array, IntArray]:
    rows = data.X, data.codes.astype(np.float64), issparse(data.X)
    settings = (
        solver,
        params["tol"],
        bias,
        read_penalty(params).C,
        data.class_weights,
        params["max_iter"],
        seed,
    )
    with NATIVE_GENERATOR(draws(solver)):
        _liblinear.set_verbosity_wrap(0)
        table, n_iter = _liblinear.train_wrap(*rows, *settings, 0.1, data.sample_weights)
    return table, n_iter


def _dense_columns(data: ClassificationData, bias: float) -> tuple[FloatArray, IntArray] | None:
    """Return the columns of the rows with weight, by class, and those rows; None if sparse."""
    X = data.X
    if X.dtype != np.float64 or (
        X.nnz if issparse(X) else np.count_nonzero(X)
    ) < _MIN_DENSITY * prod(X.shape):
        return None
    if issparse(X) and not X.has_canonical_format:
        return None
    kept = np.flatnonzero(data.sample_weights > 0)
    rows = kept[np.argsort(data.codes[kept], kind="stable")]
    if data.codes[rows[0]] == data.codes[rows[-1]]:
        return None
    columns = np.full((X.shape[1] + (bias > 0), len(rows)), float(bias))
    columns[: X.shape[1]] = (X[rows].toarray() if issparse(X) else X[rows]).T
    return columns, rows


def _solve_by_kernel(
    data: ClassificationData,
    params: Params,
    prepared: tuple[FloatArray, IntArray],
    seed: int,
    training: Training,
) -> tuple[Array, IntArray]:
    columns, rows = prepared
    C = data.sample_weights[rows] * (read_penalty(params).C * data.class_weights)[data.codes[rows]]
    n_rows, n_positive = len(rows), int(data.codes[rows].sum())
    tol = params["tol"] * min(n_positive, n_rows - n_positive) / n_rows
    problem = L1Problem(
        columns, n_rows, n_rows - n_positive, len(columns), C, tol, params["max_iter"]
    )
    coef, n_iter = solve_l1_logistic(problem, seed, training.thread_pool.raise_if_cancelled)
    if not np.isfinite(coef).all():
        raise StepAside("the solution is not finite")
    return coef[np.newaxis], np.array([n_iter], np.intc)
