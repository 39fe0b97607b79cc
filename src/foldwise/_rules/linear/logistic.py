"""The sharing rule for LogisticRegression."""

from collections.abc import Hashable, Iterator, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.linear_model import LogisticRegression
from sklearn.utils.extmath import row_norms

from foldwise._rules.linear.base import Kin, LinearRule, Solution, reproduces, tightened
from foldwise._rules.linear.logistic_data import Labelled, labelled, read_penalty, warn_of_spelling
from foldwise._rules.linear.solvers.lbfgs import serve_by_lbfgs
from foldwise._rules.linear.solvers.newton import Path
from foldwise.sharing.rule import Fitted, FittedEstimator, StepAside, Terms, Training, serves_every
from foldwise.sharing.spec import Spec

_SOLVING = ("C", "dual", "max_iter", "random_state", "solver", "tol", "warm_start")
_MODEL = ("class_weight", "fit_intercept", "intercept_scaling", "l1_ratio", "penalty")
# Up to so many coefficients, a solver may work on the whole Hessian.
_MOST_L1_COEFFICIENTS, _MOST_CHOLESKY_COEFFICIENTS = 300, 1000
# Under a looser tol L-BFGS stops within a few steps, sooner than any solver could converge.
_LOOSEST_TOL = 1e-2
# On columns with a larger mean square, saga's steps are too short ever to reach the minimum, and
# single precision is too coarse.
_LARGEST_SQUARE = 10.0


class LogisticRule(LinearRule):
    """Runs L-BFGS without its overhead or, if allowed, Newton's method from one C to the next."""

    parameters = frozenset({*_SOLVING, *_MODEL, "n_jobs", "verbose"})

    def inert(self, spec: Spec) -> Sequence[str]:
        """Name ``warm_start``, as every fit is a first, and what only other solvers read."""
        solver = spec.params["solver"]
        unseeded = solver in ("lbfgs", "newton-cg", "newton-cholesky")
        unscaled: bool = solver != "liblinear"
        return ("warm_start",) + ("random_state",) * unseeded + ("intercept_scaling",) * unscaled

    def group(self, spec: Spec, terms: Terms) -> Hashable:
        """Group the specs on one path, or else those on one run of L-BFGS."""
        params, penalty = spec.params, read_penalty(spec.params)
        if params["verbose"]:
            raise StepAside("it is set to print its progress")
        if _follows_path(spec, terms):
            return spec.key(_SOLVING), params["solver"] == "liblinear"
        if params["solver"] != "lbfgs":
            raise StepAside("only the lbfgs solver is reproduced exactly")
        # Each C stays a task of its own, so that few folds still fill many cores.
        return spec.key(("max_iter", "C") if np.inf == penalty.C else ("max_iter",))

    def describe(self, spec: Spec) -> str:
        """Say what is shared."""
        return "one run of the solver serves every max_iter; with exact=False, one path every C"

    def savings(self, specs: Sequence[Spec], terms: Terms) -> str:
        """Name the path or the run of the solver, whichever is used."""
        if _follows_path(specs[0], terms):
            return serves_every("one path of Newton's method", specs, ("C", "max_iter", "tol"))
        return serves_every("one run of the solver", specs, ["max_iter"])

    def inexact_gain(self, spec: Spec) -> str:
        """Say what ``exact=False`` adds."""
        return "Newton's method would solve each C from the solution for the one before"

    def refits(self, spec: Spec, terms: Terms) -> bool:
        """Refit by the rule, which is quicker even when exact."""
        return True

    def seconds(self, spec: Spec, shape: tuple[int, int]) -> float:
        """Guess the time of a third of the iterations allowed."""
        iterations = min(spec.params["max_iter"], 1000) / 3
        return float(1e-3 + iterations * (1e-4 + shape[0] * (3e-8 + 5e-10 * shape[1])))

    def blocking_seconds(self, specs: Sequence[Spec], shape: tuple[int, int]) -> float:
        """Guess the time of a few iterations."""
        return 5e-9 * shape[0] * shape[1]

    def prepare(self, specs: Sequence[Spec], shape: tuple[int, int], n_folds: int) -> bool:
        """Tell that threads suit data on which each evaluation of the loss takes a while.

        A path is over before processes have started, so for it a shorter while will do.
        """
        is_path = len({spec.params["C"] for spec in specs}) > 1
        return shape[0] * shape[1] > (500_000 if is_path else 2_500_000)

    def serve(self, specs: Sequence[Spec], training: Training) -> Iterator[Fitted]:
        """Follow a path if allowed, and else run L-BFGS."""
        if _follows_path(specs[0], training.terms):
            return _serve_along_path(specs, training)
        if not _proven():
            raise StepAside("this scikit-learn or SciPy runs L-BFGS in another way")
        return serve_by_lbfgs(specs, training)


def _follows_path(spec: Spec, terms: Terms) -> bool:
    """Tell whether any solver will do. Without a penalty there may be no minimum to agree on."""
    stops_early = spec.params["solver"] == "lbfgs" and spec.params["tol"] > _LOOSEST_TOL
    return not (terms.exact or stops_early) and bool(np.inf > read_penalty(spec.params).C)


def _serve_along_path(specs: Sequence[Spec], training: Training) -> Iterator[Fitted]:
    rows, params = labelled(specs[0], training), specs[0].params
    l1_ratio, liblinear = read_penalty(params).l1_ratio, params["solver"] == "liblinear"
    _check_reachable(rows, l1_ratio, liblinear)
    # liblinear's intercept is a column like any other, and is penalised.
    constant = params["fit_intercept"] * float(params["intercept_scaling"] if liblinear else 1)
    path = Path(rows, l1_ratio, constant, bool(constant) and not liblinear, training.thread_pool)
    changes, stuck = partial(_converging, rows), []

    def solutions() -> Iterator[Solution]:
        by_C: dict[float, list[int]] = {}
        for member, spec in enumerate(specs):
            by_C.setdefault(float(spec.params["C"]), []).append(member)
        for C, members in sorted(by_C.items()):
            found = path.solve(C, min(specs[member].params["tol"] for member in members))
            if found is None:
                stuck.extend(members)
                continue
            coef, intercept = (part.astype(rows.X.dtype) for part in found[:2])
            details = {"n_iter_": np.array([found[2]], dtype=np.int32)}
            yield from (Solution(member, coef, intercept, details) for member in members)

    for batch in Kin(specs, rows.probe, training.memory, changes).batches(solutions()):
        warn_of_spelling(specs[0])
        yield batch
    for member in stuck:
        model = specs[member].build(**changes(specs[member]))
        yield FittedEstimator(member, model.fit(training.X, training.y, **training.fit_params))


def _count_coefficients(rows: Labelled) -> int:
    return int(rows.X.shape[1] * (1 if rows.n_classes == 2 else rows.n_classes))


def _check_reachable(rows: Labelled, l1_ratio: float, liblinear: bool) -> None:
    """Step aside unless the path is quick, and the estimator's own fit could get there too."""
    if liblinear and (rows.n_classes > 2 or rows.X.max() > 1e30):
        raise StepAside("liblinear refuses these rows")
    if (liblinear or l1_ratio) and issparse(rows.X) and rows.X.indices.dtype != np.int32:
        raise StepAside("its solver refuses 64-bit indices")
    if l1_ratio and _count_coefficients(rows) > _MOST_L1_COEFFICIENTS:
        raise StepAside(f"it has an L1 penalty on more than {_MOST_L1_COEFFICIENTS} coefficients")
    if (l1_ratio or rows.X.dtype == np.float32) and not liblinear:
        squares = row_norms(rows.X.T, squared=True) / len(rows.codes)
        if squares.max() > _LARGEST_SQUARE:
            raise StepAside("its columns are not scaled, as saga and single precision need")


def _converging(rows: Labelled, spec: Spec) -> dict[str, Any]:
    """Return the parameters under which the estimator's own fit reaches the minimum."""
    solver, dtype = spec.params["solver"], rows.X.dtype
    if solver == "liblinear":
        return {**tightened(spec, np.float64, 1e-8, 10_000), "dual": False}
    if read_penalty(spec.params).l1_ratio:
        return tightened(spec, dtype, 1e-8, 1_000_000)
    few = _count_coefficients(rows) <= _MOST_CHOLESKY_COEFFICIENTS and dtype == np.float64
    solver = "newton-cholesky" if few or solver == "newton-cholesky" else "newton-cg"
    return {**tightened(spec, dtype, 1e-8, 100), "solver": solver}


@cache
def _proven() -> bool:
    return all(reproduces(serve_by_lbfgs, LogisticRegression(tol=1e-3), count) for count in (2, 3))
