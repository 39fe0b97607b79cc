"""Spot checks that a rule reproduces the installed library, made once in each process.

A rule that follows another library's code step for step can be outdated by a new release. So it
declares a few small fits, and steps aside unless they equal plain fits to the bit::

    @self_check("this scikit-learn smooths in another way")
    def smoothing_check(cls): ...  # Returns matches_plain_fits(...).

    smoothing_check.require(GaussianNB)  # In Rule.fit.
"""

import threading
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from foldwise._rules.comparison import (
    Comparer,
    estimator_differences,
    output_differences,
    plain_fit,
)
from foldwise._utils.typing import MatrixLike
from foldwise.sharing.rule import Fitted, StepAside, Training
from foldwise.sharing.spec import Spec

# `Rule.fit`, or one of the routes that it chooses between.
SharedFit = Callable[[Sequence[Spec], Training], Iterable[Fitted]]


class SelfCheck:
    """Runs a check once for each set of arguments, and remembers the answer.

    An exception in the check is not caught or remembered, so the engine reports it as a crash.

    Parameters
    ----------
    reason : str
        The message of `StepAside` if the check fails.
    check : callable
        Tells whether the rule agrees with plain fits.

    Attributes
    ----------
    results : dict
        The answers so far, by key.
    """

    def __init__(self, reason: str, check: Callable[..., bool]) -> None:
        self.reason, self.check = reason, check
        self.results: dict[Hashable, bool] = {}
        self._lock = threading.RLock()  # Threads that need the same answer wait for it.

    def passes(self, *args: Any, key: Hashable = None) -> bool:
        """Return ``check(*args)``, remembered under `key` or, by default, under the arguments."""
        key = args if key is None else key
        if key not in self.results:
            with self._lock:
                if key not in self.results:
                    self.results[key] = bool(self.check(*args))
        return self.results[key]

    def require(self, *args: Any, key: Hashable = None) -> None:
        """Raise `StepAside` unless the check `passes`."""
        if not self.passes(*args, key=key):
            raise StepAside(self.reason)


def self_check(reason: str) -> Callable[[Callable[..., bool]], SelfCheck]:
    """Return a decorator that turns a function into a `SelfCheck`."""
    return partial(SelfCheck, reason)


def matches_plain_fits(
    fit: SharedFit,
    specs: Sequence[Spec],
    training: Training,
    methods: Sequence[str],
    *,
    X_test: MatrixLike = None,
    members: Collection[int] | None = None,
    state: bool = False,
) -> bool:
    """Tell whether `fit` serves the specs with the very outputs of plain fits.

    Parameters
    ----------
    fit : callable
        Takes `specs` and `training`, and yields batches.
    specs : sequence of Spec
        One group. Plain fits of scikit-learn's estimators borrow ``training.seed`` if unseeded.
    training : Training
        If its terms need estimators, the outputs of `Fitted.estimator` are compared as well.
    methods : sequence of str
        Whose outputs to compare. ``"fit_transform"`` stands for `Fitted.transformed`.
    X_test : array-like, optional
        The rows to predict; by default the training rows.
    members : collection of int, optional
        The positions of the specs to compare, each at the cost of a plain fit; by default all.
    state : bool
        Whether to compare all fitted attributes too, recursively.
    """
    X_test = training.X if X_test is None else X_test
    waiting, comparer = (
        set(range(len(specs)) if members is None else members),
        Comparer(layout=False),
    )

    def differences(fitted: Fitted, position: int, spec: Spec) -> Iterator[str]:
        plain, expected = plain_fit(spec, training, methods, X_test)
        yield from output_differences(comparer, fitted, position, expected, X_test)
        if training.terms.needs_estimators:
            yield from estimator_differences(comparer, fitted.estimator(position), expected, X_test)
        if state:
            yield from comparer.differences(fitted.estimator(position), plain)

    for fitted in fit(specs, training):
        for position, member in enumerate(fitted.members):
            if member in waiting and any(differences(fitted, position, specs[member])):
                return False
            waiting.discard(member)
    return not waiting
