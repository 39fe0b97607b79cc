"""The sharing rule for CalibratedClassifierCV."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

from foldwise._compat.version import FROM_1_10
from foldwise._rules.common import MAX_SERIAL_DOT
from foldwise._rules.wrappers.common import count_splits, require_repeating_splits
from foldwise._rules.wrappers.proxy_rule import ProxyRule
from foldwise.sharing.rule import Terms
from foldwise.sharing.spec import Spec


class CalibrationRule(ProxyRule):
    """Fits every kind of calibrator to the same held-out predictions."""

    parameters = frozenset({"cv", "ensemble", "estimator", "method", "n_jobs"})
    shares = frozenset({"method"})

    def group(self, spec: Spec, terms: Terms) -> Hashable:
        """Group by the splits. Temperature scaling stands apart, as it may encode the labels."""
        require_repeating_splits(spec)
        return super().group(spec, terms), spec.params["method"] == "temperature"

    def wrapped_terms(self, spec: Spec, terms: Terms) -> Terms:
        """Ask for probabilities, or else decisions; before scikit-learn 1.10, the reverse."""
        methods = frozenset({"decision_function", "predict_proba"})
        fallback = "decision_function" if FROM_1_10 else "predict_proba"
        return replace(terms, methods=methods, fallbacks=frozenset({fallback}))

    def count_wrapped_fits(self, spec: Spec, shape: tuple[int, int]) -> int:
        """Count the splits, and any fit on all the rows."""
        return count_splits(spec) + (spec.params["ensemble"] is False)

    def depends_on_threads(self, specs: Sequence[Spec], shape: tuple[int, int]) -> bool:
        """Tell whether BLAS would spread the inner products of a calibrator's gradient."""
        return shape[0] > MAX_SERIAL_DOT
