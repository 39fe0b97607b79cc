"""liblinear's fit on rows that are validated once, in the steps of ``_fit_liblinear``."""

import warnings

import numpy as np
from scipy.sparse import issparse
from sklearn.exceptions import ConvergenceWarning

from foldwise._compat.linear import _get_liblinear_solver_type, _liblinear
from foldwise._rules.common import seed_or_default
from foldwise._rules.linear.logistic_data import ClassificationData
from foldwise._utils.native_generator import NATIVE_GENERATOR
from foldwise._utils.typing import Array, IntArray, Params
from foldwise.sharing.rule import InvalidParameters, StepAside, Training

# The solvers by a trust region, for logistic regression and for the squared hinge loss. They alone
# draw no random numbers.
_PRIMAL_L2 = (0, 2)
# A rough estimate. On fewer values, threads would mostly wait for the Python around the solver.
_MIN_VALUES_FOR_THREADS = 20_000


def solver_type(penalty: str, loss: str, dual: bool) -> int:
    """Return liblinear's number for a solver, or raise if it has none for these parameters."""
    try:
        return int(_get_liblinear_solver_type("ovr", penalty, loss, dual))
    except ValueError:
        raise InvalidParameters("liblinear has no solver for this penalty, loss and dual") from None


def draws(solver: int) -> bool:
    """Tell whether this solver draws random numbers, and so runs in one thread at a time."""
    return solver not in _PRIMAL_L2


def suits_threads(solver: int, shape: tuple[int, int]) -> bool:
    """Tell whether fits with this solver would gain from running in threads."""
    return not draws(solver) and shape[0] * shape[1] > _MIN_VALUES_FOR_THREADS


def typical_fit_seconds(shape: tuple[int, int]) -> float:
    """Estimate roughly the time of a fit. Rows with very many columns are likely to be sparse."""
    return 2e-3 + 1e-7 * shape[0] * min(shape[1], 200)


def solve(
    data: ClassificationData, params: Params, solver: int, training: Training
) -> tuple[Array, Array | float, IntArray]:
    """Return ``coef_``, ``intercept_`` and the iterations of each binary problem."""
    if issparse(data.X) and data.X.indices.dtype != np.int32:
        raise StepAside("liblinear refuses 64-bit indices")
    bias = params["intercept_scaling"] if params["fit_intercept"] else -1.0
    seed = 0
    if draws(solver):
        rng = np.random.RandomState(seed_or_default(params["random_state"], training))
        seed = rng.randint(np.iinfo(np.intc).max)
    rows = data.X, data.codes.astype(np.float64), issparse(data.X)
    settings = (
        solver,
        params["tol"],
        bias,
        params["C"],
        data.class_weights,
        params["max_iter"],
        seed,
    )
    with NATIVE_GENERATOR(draws(solver)):
        _liblinear.set_verbosity_wrap(0)
        table, n_iter = _liblinear.train_wrap(*rows, *settings, 0.1, data.sample_weights)
    if n_iter.max() >= params["max_iter"]:
        # Worded as a plain fit's warning, so that users' filters match it.
        message = "Liblinear failed to converge, increase the number of iterations."
        warnings.warn(message, ConvergenceWarning, stacklevel=1)
    return (table[:, :-1], bias * table[:, -1], n_iter) if bias > 0 else (table, 0.0, n_iter)
