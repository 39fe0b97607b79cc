"""The sharing rule for SVC and SVR: which candidates it groups, and when it uses the kernels."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from foldwise._compat.svm import probability_is_deprecated
from foldwise._rules.common import MAX_SERIAL_DOT
from foldwise._rules.svm.batches import fit_batches
from foldwise._rules.svm.fold import UNUSED_BY_KERNEL_FUNCTION
from foldwise._rules.svm.self_check import matches_sklearn
from foldwise.kernels._loader import Kernels
from foldwise.sharing.rule import (
    Fitted,
    FittedEstimator,
    Rule,
    StepAside,
    Terms,
    Training,
    serves_every,
)
from foldwise.sharing.spec import Spec

# All are rough estimates, in seconds. A fold with this much plain fitting left checks between
# fits whether the kernels have been compiled.
_POLLING_SECONDS = 2.0
# A plain fit this long spends most of its time in libsvm, which releases the GIL, so threads suit.
_MOSTLY_NATIVE_SECONDS = 0.02
# What a plain fit spends on checking its input.
_CHECK_SECONDS = 2.5e-3

KERNELS = Kernels("svm", matches_sklearn)


class SVMRule(Rule):
    """Serves `SVC` and `SVR` candidates from one kernel matrix per kernel function.

    Examples
    --------
    >>> from sklearn.svm import SVC
    >>> SVMRule().inert(Spec(SVC(kernel="linear")))
    ('cache_size', 'gamma', 'degree', 'coef0')
    """

    parameters = frozenset(
        {"C", "epsilon", "kernel", "gamma", "degree", "coef0", "tol", "shrinking", "max_iter"}
        | {"class_weight", "break_ties", "decision_function_shape", "probability"}
        | {"cache_size", "random_state", "verbose"}
    )

    def inert(self, spec: Spec) -> Sequence[str]:
        """Name the cache size, and what the kernel function does not use."""
        kernel = spec.params["kernel"]
        unused = UNUSED_BY_KERNEL_FUNCTION.get(kernel, ()) if type(kernel) is str else ()
        return ("cache_size", *unused)

    def group(self, spec: Spec, terms: Terms) -> Hashable:
        """Put together all specs whose predictions have the same form."""
        params = spec.params
        if callable(params["kernel"]) or params["kernel"] not in UNUSED_BY_KERNEL_FUNCTION:
            raise StepAside("the kernel is callable or precomputed")
        if params["verbose"]:
            raise StepAside("verbose asks for libsvm's own log")
        if max(params["degree"], params["max_iter"]) >= 2**31:
            raise StepAside("degree or max_iter is too large for libsvm")
        shape, break_ties = params.get("decision_function_shape"), params.get("break_ties")
        if break_ties and shape == "ovo":
            raise StepAside("break_ties needs decision_function_shape='ovr'")
        probability = params.get("probability")
        if _calibrates(probability) and not _can_skip_calibration(spec, terms):
            raise StepAside("probability=True calibrates on libsvm's own random folds")
        return type(spec.template).__name__, shape, break_ties, probability

    def fit(self, specs: Sequence[Spec], training: Training) -> Iterator[Fitted]:
        """Solve the group with the kernels; while they are being compiled, fit plainly."""
        self.group(specs[0], training.terms)
        members = list(range(len(specs)))
        if not KERNELS.ready():
            yield from self._fit_until_ready(specs, members, training)
        if members:
            _warn_if_deprecated(specs[0])
            yield from fit_batches(specs, members, training)

    def _fit_until_ready(
        self, specs: Sequence[Spec], members: list[int], training: Training
    ) -> Iterator[Fitted]:
        """Take members off the list and fit them one by one, until the kernels can take over."""
        shape: Any = getattr(training.X, "shape", ())
        if len(shape) != 2 or hasattr(training.X, "tocsr"):
            raise StepAside(KERNELS.why_not)
        costs = [self.seconds(spec, shape) for spec in specs]
        members.sort(key=costs.__getitem__, reverse=True)
        seconds_left = sum(costs)
        while not KERNELS.ready():
            if KERNELS.refused or seconds_left < _POLLING_SECONDS or len(members) < 2:
                raise StepAside(KERNELS.why_not)
            training.thread_pool.raise_if_cancelled()
            member = members.pop()
            seconds_left -= costs[member]
            estimator = specs[member].build().fit(training.X, training.y, **training.fit_params)
            yield FittedEstimator(member, estimator)

    def describe(self, spec: Spec) -> str:
        """Say what is shared."""
        return "one kernel matrix serves every C"

    def savings(self, specs: Sequence[Spec], terms: Terms) -> str:
        """Name the parameters that vary on one kernel matrix."""
        matrix = serves_every("one kernel matrix", specs, ("C", "epsilon", "class_weight", "tol"))
        return matrix or serves_every("one check of the rows", specs, sorted(self.parameters))

    def count_fits(self, specs: Sequence[Spec]) -> int:
        """Each spec may need a solve of its own."""
        return len(specs)

    def seconds(self, spec: Spec, shape: tuple[int, int]) -> float:
        """Estimate roughly, from the size of the kernel matrix; a large C takes more steps."""
        n_rows, n_features = shape
        steps = min(max(float(spec.params["C"]), 1.0), 1e4) ** 0.25
        return float(_CHECK_SECONDS + n_rows**2 * (1.5e-8 * steps + 2e-10 * n_features))

    def blocking_seconds(self, specs: Sequence[Spec], shape: tuple[int, int]) -> float:
        """Guess the time of a plain fit, unless the kernels have taken over."""
        return 0.0 if KERNELS.ready() else super().blocking_seconds(specs, shape)

    def depends_on_threads(self, specs: Sequence[Spec], shape: tuple[int, int]) -> bool:
        """Tell whether the rows are so long that BLAS would spread one inner product."""
        return shape[1] > MAX_SERIAL_DOT

    def prepare(self, specs: Sequence[Spec], shape: tuple[int, int], n_folds: int) -> bool:
        """Load the kernels if the work repays it, or have them compiled."""
        seconds = sum(self.seconds(spec, shape) for spec in specs)
        # The kernels too check the rows once for each group.
        if KERNELS.ready((seconds - _CHECK_SECONDS) * n_folds):
            return True
        if _calibrates(specs[0].params.get("probability")):
            return False
        return seconds * n_folds < _POLLING_SECONDS or seconds > _MOSTLY_NATIVE_SECONDS * len(specs)


def _calibrates(probability: Any) -> bool:
    return bool(probability) and not isinstance(probability, str)


def _can_skip_calibration(spec: Spec, terms: Terms) -> bool:
    """Tell whether nothing could see that the five extra fits for probabilities were left out."""
    unaffected = terms.methods - terms.fallbacks <= {"predict", "decision_function"}
    return unaffected and not terms.needs_estimators and spec.params["max_iter"] == -1


def _warn_if_deprecated(spec: Spec) -> None:
    """Emit scikit-learn's own warning about a `probability` that was set, by a tiny plain fit."""
    if not isinstance(spec.params.get("probability", ""), str) and probability_is_deprecated():
        type(spec.template)(probability=False, random_state=0).fit([[0.0], [1.0]], [0, 1])
