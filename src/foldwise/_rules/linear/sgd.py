"""The sharing rule for SGDClassifier and SGDRegressor: one pass serves eight models."""

import copy
import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.sparse import issparse
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import SGDRegressor
from sklearn.utils.validation import validate_data

from foldwise._compat.linear import (
    SPARSE_INTERCEPT_DECAY,
    _check_sample_weight,
    _expanded_class_weight,
    _get_loss_function,
    _loss_function_,
    _more_validate_params,
)
from foldwise._rules.common import require_integer_seed, seed_or_default
from foldwise._rules.linear.base import (
    LinearGroup,
    LinearRule,
    Solution,
    matches_on_sample,
    unfitted_copy,
)
from foldwise._rules.linear.logistic_data import classification_data
from foldwise._rules.linear.solvers.kernels import KERNELS
from foldwise._rules.self_check import self_check
from foldwise._utils.threads import NestedThreadPool
from foldwise._utils.typing import Estimator, FloatArray, MatrixLike
from foldwise.kernels._linear import LOSSES, SCHEDULES, SgdRows, SgdRun, SgdSettings, sgd_rows
from foldwise.kernels._memory import WIDTH
from foldwise.sharing.rule import Fitted, InvalidParameters, StepAside, Terms, Training
from foldwise.sharing.spec import Spec

# What may differ between the lanes of one run; `max_iter` may even within a lane.
_BY_LANE = ("alpha", "eta0", "l1_ratio", "n_iter_no_change", "penalty", "tol")
_MAX_SEED = 2**31 - 1


class SGDRule(LinearRule):
    """Advances the candidates of one seed together, and reads every ``max_iter`` off one run."""

    parameters = frozenset(
        {*_BY_LANE, "average", "class_weight", "early_stopping", "epsilon", "fit_intercept"}
        | {"learning_rate", "loss", "max_iter", "n_jobs", "power_t", "random_state", "shuffle"}
        | {"validation_fraction", "verbose", "warm_start"}
    )

    def inert(self, spec: Spec) -> Sequence[str]:
        """Name what this loss, penalty and schedule do not read."""
        params = spec.params
        unread = {
            "epsilon": params["loss"] != "huber" and "epsilon" not in params["loss"],
            "eta0": params["learning_rate"] == "optimal",
            "l1_ratio": params["penalty"] != "elasticnet",
            "power_t": params["learning_rate"] != "invscaling" and params["power_t"] >= 0,
            "validation_fraction": not params["early_stopping"],
        }
        return ("n_jobs", "warm_start", *(name for name, is_unread in unread.items() if is_unread))

    def group(self, spec: Spec, terms: Terms) -> Hashable:
        """Group by the loss, the schedule and the order of the rows."""
        params = spec.params
        try:
            _more_validate_params(unfitted_copy(spec))()
        except ValueError:
            raise InvalidParameters("its parameters do not go together") from None
        require_integer_seed(params)
        if params["average"] or params["early_stopping"] or params["verbose"]:
            raise StepAside("it averages, stops early or is verbose")
        if params["learning_rate"] not in SCHEDULES or params["power_t"] < 0:
            raise StepAside("its learning rate is passive-aggressive, or grows")
        return spec.key((*_BY_LANE, "max_iter", *self.inert(spec)))

    def describe(self, spec: Spec) -> str:
        """Say what is shared."""
        return "one pass over the rows serves eight candidates, and every max_iter"

    def count_fits(self, specs: Sequence[Spec]) -> int:
        """Count the lanes."""
        return len({spec.key(["max_iter"]) for spec in specs})

    def draws(self, spec: Spec) -> bool:
        """Tell whether it shuffles without a seed."""
        return bool(spec.params["shuffle"]) and spec.params["random_state"] is None

    def refits(self, spec: Spec, terms: Terms) -> bool:
        """Refit by the kernel, once it is loaded."""
        return KERNELS.ready()

    def seconds(self, spec: Spec, shape: tuple[int, int]) -> float:
        """Estimate roughly the time of a few dozen epochs; wide rows are likely to be sparse."""
        return float(
            1e-3 + min(spec.params["max_iter"], 40) * shape[0] * (4e-8 + 2e-9 * min(shape[1], 200))
        )

    def blocking_seconds(self, specs: Sequence[Spec], shape: tuple[int, int]) -> float:
        """Guess the time of a plain fit, unless the kernel has taken over."""
        return 0.0 if KERNELS.ready() else super().blocking_seconds(specs, shape)

    def prepare(self, specs: Sequence[Spec], shape: tuple[int, int], n_folds: int) -> bool:
        """Load the kernel if the work repays it. On few rows, most time goes to Python."""
        KERNELS.ready(n_folds * sum(self.seconds(spec, shape) for spec in specs))
        return shape[0] > 1000

    def depends_on_threads(self, specs: Sequence[Spec], shape: tuple[int, int]) -> bool:
        """Return false: no fit uses either."""
        return False

    def serve(self, specs: Sequence[Spec], training: Training) -> Iterator[Fitted]:
        """Run the kernel."""
        if not KERNELS.ready():
            raise StepAside(KERNELS.why_not)
        params = specs[0].params
        sgd_check.require(type(specs[0].template), params["loss"], params["learning_rate"])
        return _fit(specs, training)


class _Problem(NamedTuple):
    """One regression, or one class against the rest."""

    y: FloatArray
    row_weights: FloatArray
    seed: int


def _fit(specs: Sequence[Spec], training: Training) -> Iterator[Fitted]:
    params = specs[0].params
    prepare = _classification if is_classifier(specs[0].template) else _regression
    validator, X, problems = prepare(specs[0], training)
    if X.dtype != np.float64 or (issparse(X) and X.indices.dtype != np.int32):
        raise StepAside("the data is in single precision, or has 64-bit indices")
    rows = training.per_fold(SgdRows, partial(sgd_rows, X))
    intercept_rate = params["fit_intercept"] * (SPARSE_INTERCEPT_DECAY if issparse(X) else 1.0)
    schedule = SCHEDULES.index(params["learning_rate"])
    settings = SgdSettings(
        LOSSES.index(params["loss"]),
        schedule,
        params["epsilon"],
        params["power_t"],
        intercept_rate,
        params["shuffle"],
    )
    group = LinearGroup(specs, validator, training)
    for lanes_of_run in _runs(specs, training.thread_pool.size):
        solve = partial(_solve, specs, rows, settings, training.thread_pool)
        found = training.thread_pool.map(solve, product(lanes_of_run, problems))
        members = [member for lanes in lanes_of_run for lane in lanes for member in lane]
        solutions = (
            _solution(
                member,
                specs[member],
                [each[member] for each in found if member in each],
                rows.n_rows,
            )
            for member in members
        )
        yield from group.batches(filter(None, solutions))


def _runs(specs: Sequence[Spec], n_threads: int) -> Iterator[list[list[list[int]]]]:
    """Yield a few runs at a time, each a list of lanes, which list the specs that they serve."""
    by_lane: dict[Hashable, list[int]] = {}
    # Similar penalties stop after similar numbers of epochs, and only L1 ones need the L1 steps.
    for i in sorted(
        range(len(specs)),
        key=lambda i: (specs[i].params["penalty"] in ("l2", None), specs[i].params["alpha"]),
    ):
        by_lane.setdefault(specs[i].key(["max_iter"]), []).append(i)
    lanes = list(by_lane.values())
    runs = [lanes[first : first + WIDTH] for first in range(0, len(lanes), WIDTH)]
    return (runs[first : first + n_threads] for first in range(0, len(runs), n_threads))


def _solve(
    specs: Sequence[Spec],
    rows: SgdRows,
    settings: SgdSettings,
    thread_pool: NestedThreadPool,
    work: tuple[list[list[int]], _Problem],
) -> dict[int, tuple[FloatArray, float, int]]:
    """Return the coefficients, intercept and epochs of each spec in these lanes."""
    lanes, (y, row_weights, seed) = work
    run = SgdRun(rows, y, row_weights, settings, [specs[lane[0]].params for lane in lanes], seed)
    stops = sorted(
        (specs[member].params["max_iter"], i, member)
        for i, lane in enumerate(lanes)
        for member in lane
    )
    return {
        member: run.advance(lane, max_iter, thread_pool.raise_if_cancelled)
        for max_iter, lane, member in stops
    }


def _solution(
    member: int, spec: Spec, parts: list[tuple[FloatArray, float, int]], n_rows: int
) -> Solution | None:
    """Join a spec's solutions of each problem. None if one is not finite."""
    coef, intercept, n_iters = map(np.array, zip(*parts, strict=True))
    if not (np.isfinite(coef).all() and np.isfinite(intercept).all()):
        return None
    params, n_iter = spec.params, int(n_iters.max())
    if warns := params["tol"] is not None and n_iter == params["max_iter"]:
        # Worded as a plain fit's warning, so that users' filters match it.
        warnings.warn(
            "Maximum number of iteration reached before convergence. "
            "Consider increasing max_iter to improve the fit.",
            ConvergenceWarning,
            stacklevel=1,
        )
    attributes = {"n_iter_": n_iter, "t_": 1.0 + n_iter * n_rows}
    if not is_classifier(spec.template):
        return Solution(member, coef[0], intercept, attributes, warns)
    attributes[_loss_function_.name] = _get_loss_function(unfitted_copy(spec))(params["loss"])
    return Solution(member, coef, intercept, attributes, warns)


def _classification(spec: Spec, training: Training) -> tuple[Estimator, MatrixLike, list[_Problem]]:
    """Set up each class against the rest, as ``_fit_multiclass`` and ``fit_binary`` do."""
    data, seed = (
        classification_data(spec, training),
        seed_or_default(spec.params["random_state"], training),
    )
    validator = copy.copy(data.validator)
    vars(validator).update(spec.params)  # Its loss decides whether it has probabilities.
    _expanded_class_weight.set(validator, data.class_weights)
    seeds, negative_weight = {1: seed}, data.class_weights[0]
    if data.n_classes > 2:
        drawn = np.random.RandomState(seed).randint(_MAX_SEED, size=data.n_classes)
        seeds, negative_weight = dict(enumerate(drawn)), 1.0
    problems = []
    for code, own_seed in seeds.items():
        rng, positive = np.random.RandomState(own_seed), data.codes == code
        rng.randint(1, _MAX_SEED)  # The seed of its dataset, which is not used.
        y = np.where(positive, 1.0, 0.0 if spec.params["loss"] == "log_loss" else -1.0)
        weights = (
            np.where(positive, data.class_weights[code], negative_weight) * data.sample_weights
        )
        problems.append(_Problem(y, weights, rng.randint(_MAX_SEED)))
    return validator, data.X, problems


def _regression(spec: Spec, training: Training) -> tuple[Estimator, MatrixLike, list[_Problem]]:
    def validate() -> tuple[Estimator, MatrixLike, FloatArray, FloatArray]:
        validator = unfitted_copy(spec)
        X, y = validate_data(
            validator,
            training.X,
            training.y,
            accept_sparse="csr",
            order="C",
            dtype=[np.float64, np.float32],
        )
        weights = _check_sample_weight(
            training.fit_params.get("sample_weight"), X, dtype=np.float64
        )
        return validator, X, np.ascontiguousarray(y, np.float64), weights

    validator, X, y, weights = training.per_fold(SGDRegressor, validate)
    rng = np.random.RandomState(seed_or_default(spec.params["random_state"], training))
    return validator, X, [_Problem(y, weights, rng.randint(0, _MAX_SEED))]


@self_check("this scikit-learn runs SGD in another way")
def sgd_check(cls: Callable[..., Estimator], loss: str, learning_rate: str) -> bool:
    """Compare the kernel with a plain fit, on which the penalty decides when it stops."""
    options = {"alpha": 0.2, "eta0": 0.05, "penalty": "elasticnet", "tol": 0.02, "random_state": 0}
    return matches_on_sample(_fit, cls(loss=loss, learning_rate=learning_rate, **options), 3)
