"""The sharing rules for voting, stacking, and wrappers with a model for each class or output."""

from collections.abc import Hashable, Iterator
from typing import Any

from sklearn.base import ClassifierMixin
from sklearn.linear_model import LogisticRegression, RidgeCV

from foldwise._rules.wrappers.common import count_splits, require_repeating_splits
from foldwise._rules.wrappers.proxy_rule import ProxyRule
from foldwise.sharing.rule import InvalidParameters, Terms
from foldwise.sharing.spec import Spec

_DEFAULT_CLASSIFIER, _DEFAULT_REGRESSOR = LogisticRegression(), RidgeCV()
# Their number shows only in the target.
_TYPICAL_OUTPUTS = 4


class VotingRule(ProxyRule):
    """Fits each voter once for each of its own settings, whatever the others' and the weights."""

    parameters = frozenset(
        {"estimators", "flatten_transform", "n_jobs", "verbose", "voting", "weights"}
    )
    wraps = ("estimators",)
    shares = frozenset({"flatten_transform", "voting", "weights"})


class StackingRule(ProxyRule):
    """Fits each base estimator once for each of its own settings, whatever the final one's."""

    parameters = frozenset(
        {"cv", "estimators", "final_estimator", "n_jobs", "passthrough", "stack_method", "verbose"}
    )
    wraps = ("estimators", "final_estimator")
    shares = frozenset({"passthrough", "stack_method"})
    unshared = ("final_estimator",)

    def group(self, spec: Spec, terms: Terms) -> Hashable:
        """Group by the splits."""
        require_repeating_splits(spec)
        if spec.params["final_estimator"] is None and any(
            key.startswith("final_estimator__") for key in spec.overrides
        ):
            raise InvalidParameters("a parameter is set on a final estimator that is None")
        return super().group(spec, terms)

    def count_wrapped_fits(self, spec: Spec, shape: tuple[int, int]) -> int:
        """Count the splits, and the fit on all the rows."""
        return count_splits(spec) + 1

    def _parts(self, spec: Spec) -> Iterator[tuple[str, Any]]:
        default = (
            _DEFAULT_CLASSIFIER
            if isinstance(spec.template, ClassifierMixin)
            else _DEFAULT_REGRESSOR
        )
        for name, part in super()._parts(spec):
            yield name, default if part is None and name == "final_estimator" else part


class PerOutputRule(ProxyRule):
    """One-vs-rest and multi-output: each class or output is a target of its own."""

    parameters = frozenset({"estimator", "n_jobs", "verbose"})

    def count_wrapped_fits(self, spec: Spec, shape: tuple[int, int]) -> int:
        """Guess the number of classes or outputs."""
        return _TYPICAL_OUTPUTS
