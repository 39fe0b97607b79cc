"""The sharing rule for LogisticRegression."""

from collections.abc import Hashable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.linear_model import LogisticRegression
from sklearn.utils.extmath import row_norms

from foldwise._compat.linear import penalty_params
from foldwise._rules.common import MAX_SERIAL_DOT, require_integer_seed
from foldwise._rules.linear.base import (
    LinearGroup,
    LinearModels,
    LinearRule,
    Solution,
    matches_on_sample,
    stricter_stopping,
)
from foldwise._rules.linear.logistic_data import (
    ClassificationData,
    classification_data,
    emit_parameter_warnings,
    intercept_scaling,
    is_dual,
    read_penalty,
    read_solver,
    solver_attributes,
)
from foldwise._rules.linear.solvers import liblinear
from foldwise._rules.linear.solvers.kernels import KERNELS
from foldwise._rules.linear.solvers.lbfgs import fit_by_lbfgs
from foldwise._rules.linear.solvers.newton import NewtonPath
from foldwise._rules.linear.solvers.sag import fit_by_sag
from foldwise._rules.self_check import self_check
from foldwise._utils.native_generator import NATIVE_GENERATOR
from foldwise._utils.typing import Params
from foldwise.sharing.rule import Fitted, FittedEstimator, StepAside, Terms, Training, serves_every
from foldwise.sharing.spec import Spec

_SOLVER_PARAMS = ("C", "alpha", "dual", "max_iter", "random_state", "solver", "tol", "warm_start")
_NEWTON_SOLVERS = ("auto", "newton-cd", "newton-cd-gram", "newton-cg", "newton-cholesky")
_MODEL_PARAMS = ("class_weight", "fit_intercept", "intercept_scaling", "l1_ratio", "penalty")
# Rough estimates. Up to so many coefficients, a solver may work on the whole Hessian.
_MAX_L1_COEFFICIENTS, _MAX_CHOLESKY_COEFFICIENTS = 300, 1000
# Under a looser tol L-BFGS stops within a few steps, sooner than any solver could converge.
_MAX_PATH_TOL = 1e-2
# On columns with a larger mean square, saga's steps are too short ever to reach the minimum, and
# single precision is too coarse.
_MAX_MEAN_SQUARE = 10.0
# More columns than this are likely to be too sparse for the kernel of the L1 penalty.
_MAX_DENSE_FEATURES = 1000


class LogisticRule(LinearRule):
    """Runs the estimator's solver without its overhead or, if allowed, one path through every C."""

    parameters = frozenset({*_SOLVER_PARAMS, *_MODEL_PARAMS, "n_jobs", "verbose"})

    def inert(self, spec: Spec) -> Sequence[str]:
        """Name ``warm_start``, as each fit starts afresh, and what only other solvers read."""
        solver = spec.params["solver"]
        unseeded = solver in ("lbfgs", *_NEWTON_SOLVERS)
        unscaled: bool = solver != "liblinear"
        return ("warm_start",) + ("random_state",) * unseeded + ("intercept_scaling",) * unscaled

    def group(self, spec: Spec, terms: Terms) -> Hashable:
        """Group the specs on one path, or else those on one run of their solver."""
        params, penalty = spec.params, read_penalty(spec.params)
        if params["verbose"]:
            raise StepAside("it is set to print its progress")
        if _follows_path(spec, terms):
            return spec.key(_SOLVER_PARAMS), read_solver(params) == "liblinear"
        if read_solver(params) in _NEWTON_SOLVERS:
            raise StepAside("the Newton solvers are not reproduced exactly")
        if read_solver(params) != "lbfgs":
            require_integer_seed(params)
        if read_solver(params) == "liblinear":
            _liblinear_solver(params)
            return spec.key()
        # Each C stays a task of its own, so that few folds still fill many cores.
        return spec.key(("max_iter", "C") if np.inf == penalty.C else ("max_iter",))

    def describe(self, spec: Spec) -> str:
        """Say what is shared."""
        return "one run of the solver serves every max_iter; with exact=False, one path every C"

    def savings(self, specs: Sequence[Spec], terms: Terms) -> str:
        """Name the path or the run of the solver, whichever is used."""
        if _follows_path(specs[0], terms):
            return serves_every(
                "one path of Newton's method", specs, ("C", "alpha", "max_iter", "tol")
            )
        rows = "the rows are checked once for all candidates" if specs[0].overrides else ""
        return serves_every("one run of the solver", specs, ["max_iter"]) or rows

    def inexact_gain(self, spec: Spec) -> str:
        """Say what ``exact=False`` adds."""
        return "Newton's method would solve each C from the solution for the one before"

    def refits(self, spec: Spec, terms: Terms) -> bool:
        """Refit by the rule, which is quicker even when exact."""
        return True

    def seconds(self, spec: Spec, shape: tuple[int, int]) -> float:
        """Estimate roughly the time of a third of the iterations allowed."""
        if read_solver(spec.params) == "liblinear":
            return liblinear.typical_fit_seconds(shape)
        if read_solver(spec.params) != "lbfgs":  # Very many columns are likely to be sparse.
            return float(
                1e-3
                + min(spec.params["max_iter"], 300)
                / 3
                * shape[0]
                * (5e-8 + 5e-9 * min(shape[1], 200))
            )
        iterations = min(spec.params["max_iter"], 1000) / 3
        return float(1e-3 + iterations * (1e-4 + shape[0] * (3e-8 + 5e-10 * shape[1])))

    def blocking_seconds(self, specs: Sequence[Spec], shape: tuple[int, int]) -> float:
        """Estimate roughly the time of a few iterations, or of a fit by a library's own loop."""
        solver = read_solver(specs[0].params)
        if solver == "liblinear" or (solver != "lbfgs" and not KERNELS.ready()):
            return super().blocking_seconds(specs, shape)
        return 5e-9 * shape[0] * shape[1]

    def prepare(self, specs: Sequence[Spec], shape: tuple[int, int], n_folds: int) -> bool:
        """Tell whether each evaluation of the loss takes long enough for threads to help.

        The sizes are rough estimates. A path's is lower, as it ends before processes would start.
        """
        is_path = len({read_penalty(spec.params).C for spec in specs}) > 1
        solver = "lbfgs" if is_path else read_solver(specs[0].params)
        if solver == "liblinear":
            number = _liblinear_solver(specs[0].params)
            if number == liblinear.L1_LOGISTIC and shape[1] < _MAX_DENSE_FEATURES:
                by_kernel = KERNELS.ready(n_folds * self.seconds(specs[0], shape))
                return by_kernel and liblinear.repays_threads(shape)
            return not liblinear.draws(number) and liblinear.repays_threads(shape)
        if solver != "lbfgs":
            KERNELS.ready(n_folds * self.seconds(specs[0], shape))
            return shape[0] * shape[1] > 3_000
        return shape[0] * shape[1] > (500_000 if is_path else 2_500_000)

    def depends_on_threads(self, specs: Sequence[Spec], shape: tuple[int, int]) -> bool:
        """Tell whether the solver multiplies matrices, or vectors that BLAS would spread."""
        is_path = len({read_penalty(spec.params).C for spec in specs}) > 1
        return is_path or read_solver(specs[0].params) == "lbfgs" or shape[1] >= MAX_SERIAL_DOT

    def draws(self, spec: Spec) -> bool:
        """Tell whether it is unseeded, and its solver may draw."""
        params = spec.params
        is_primal_l2 = read_solver(params) == "liblinear" and not (
            is_dual(params) or read_penalty(params).l1_ratio
        )
        return (
            params["random_state"] is None
            and read_solver(params) in ("liblinear", "sag", "saga")
            and not is_primal_l2
        )

    def serve(self, specs: Sequence[Spec], training: Training) -> Iterator[Fitted]:
        """Follow a path if allowed, and else run the estimator's solver."""
        if _follows_path(specs[0], training.terms):
            return _fit_along_path(specs, training)
        if read_solver(specs[0].params) == "liblinear":
            liblinear_check.require(False)
            has_l1 = _liblinear_solver(specs[0].params) == liblinear.L1_LOGISTIC
            return _fit_by_liblinear(
                specs, training, has_l1 and KERNELS.ready() and liblinear_check.passes(True)
            )
        if read_solver(specs[0].params) != "lbfgs":
            return fit_by_sag(specs, training)
        lbfgs_check.require()
        return fit_by_lbfgs(specs, training)


def _follows_path(spec: Spec, terms: Terms) -> bool:
    """Tell whether any solver will do. Without a penalty there may be no minimum to agree on."""
    stops_early = read_solver(spec.params) == "lbfgs" and spec.params["tol"] > _MAX_PATH_TOL
    return not (terms.exact or stops_early) and bool(np.inf > read_penalty(spec.params).C)


def _liblinear_solver(params: Params) -> int:
    penalty = read_penalty(params)
    if np.inf == penalty.C:
        raise StepAside("liblinear needs a penalty")
    return liblinear.solver_type("l1" if penalty.l1_ratio else "l2", is_dual(params))


def _fit_by_liblinear(
    specs: Sequence[Spec], training: Training, by_kernel: bool
) -> Iterator[Fitted]:
    data = classification_data(specs[0], training)
    if data.n_classes > 2 or training.per_fold(_fit_by_liblinear, data.X.max) > 1e30:
        raise StepAside("liblinear refuses these rows")
    group = LinearGroup(specs, data.validator, training)
    for member, spec in enumerate(specs):
        emit_parameter_warnings(spec)
        coef, intercept, n_iter = liblinear.solve(
            data, spec.params, _liblinear_solver(spec.params), training, by_kernel
        )
        attributes = solver_attributes(spec.params, data, int(n_iter.max()))
        yield LinearModels(group, [Solution(member, coef, intercept, attributes)])


def _fit_along_path(specs: Sequence[Spec], training: Training) -> Iterator[Fitted]:
    data, params = classification_data(specs[0], training), specs[0].params
    l1_ratio, is_liblinear = read_penalty(params).l1_ratio, read_solver(params) == "liblinear"
    _check_path_applies(data, l1_ratio, is_liblinear)
    # liblinear's intercept is a column like any other, and is penalised.
    constant = params["fit_intercept"] * (intercept_scaling(params) if is_liblinear else 1.0)
    free_intercept = bool(constant) and not is_liblinear
    path = NewtonPath(data, l1_ratio, constant, free_intercept, training.thread_pool)
    refit_params, unsolved = partial(_converged_params, data), []

    def solutions() -> Iterator[Solution]:
        by_C: dict[float, list[int]] = {}
        for member, spec in enumerate(specs):
            by_C.setdefault(float(read_penalty(spec.params).C), []).append(member)
        for C, members in sorted(by_C.items()):
            found = path.solve(C, min(specs[member].params["tol"] for member in members))
            if found is None:
                unsolved.extend(members)
                continue
            coef, intercept = (part.astype(data.X.dtype) for part in found[:2])
            for member in members:
                params = {**specs[member].params, **refit_params(specs[member])}
                yield Solution(member, coef, intercept, solver_attributes(params, data, found[2]))

    group = LinearGroup(specs, data.validator, training, refit_params)
    for batch in group.batches(solutions()):
        emit_parameter_warnings(specs[0])
        yield batch
    for member in unsolved:
        model = specs[member].build(**refit_params(specs[member]))
        yield FittedEstimator(member, model.fit(training.X, training.y, **training.fit_params))


def _count_coefficients(data: ClassificationData) -> int:
    return int(data.X.shape[1] * (1 if data.n_classes == 2 else data.n_classes))


def _check_path_applies(data: ClassificationData, l1_ratio: float, is_liblinear: bool) -> None:
    """Step aside unless the path is quick, and the estimator's own fit could get there too."""
    if is_liblinear and (data.n_classes > 2 or data.X.max() > 1e30):
        raise StepAside("liblinear refuses these rows")
    if (is_liblinear or l1_ratio) and issparse(data.X) and data.X.indices.dtype != np.int32:
        raise StepAside("its solver refuses 64-bit indices")
    if l1_ratio and _count_coefficients(data) > _MAX_L1_COEFFICIENTS:
        raise StepAside(f"it has an L1 penalty on more than {_MAX_L1_COEFFICIENTS} coefficients")
    if (l1_ratio or data.X.dtype == np.float32) and not is_liblinear:
        mean_squares = row_norms(data.X.T, squared=True) / len(data.codes)
        if mean_squares.max() > _MAX_MEAN_SQUARE:
            raise StepAside("its columns are not scaled, as saga and single precision need")


def _converged_params(data: ClassificationData, spec: Spec) -> dict[str, Any]:
    """Return the parameters under which the estimator's own fit reaches the minimum."""
    solver, dtype = read_solver(spec.params), data.X.dtype
    if solver == "liblinear":
        primal = {"dual": False} if is_dual(spec.params) else {}
        return stricter_stopping(spec, np.float64, 1e-8, 10_000) | primal
    if read_penalty(spec.params).l1_ratio:
        return stricter_stopping(spec, dtype, 1e-8, 1_000_000)
    is_small = _count_coefficients(data) <= _MAX_CHOLESKY_COEFFICIENTS and dtype == np.float64
    solver = "newton-cholesky" if is_small or solver == "newton-cholesky" else "newton-cg"
    return {**stricter_stopping(spec, dtype, 1e-8, 100), "solver": solver}


@self_check("this scikit-learn or SciPy runs L-BFGS in another way")
def lbfgs_check() -> bool:
    """Compare with plain fits, of two classes and of three."""
    return all(
        matches_on_sample(fit_by_lbfgs, LogisticRegression(tol=1e-3), n_classes)
        for n_classes in (2, 3)
    )


@self_check("this scikit-learn calls liblinear in another way")
def liblinear_check(by_kernel: bool) -> bool:
    """Compare with a plain fit, by a solver that draws."""
    model = LogisticRegression(
        l1_ratio=1, solver="liblinear", class_weight="balanced", random_state=0, **penalty_params(9)
    )
    with NATIVE_GENERATOR(draws=True):
        return matches_on_sample(partial(_fit_by_liblinear, by_kernel=by_kernel), model, 2, 13)
