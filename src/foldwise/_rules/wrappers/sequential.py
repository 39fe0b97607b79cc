"""The sharing rule for SequentialFeatureSelector: one greedy path serves every count."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from foldwise._compat import _Scorer
from foldwise._compat.patching import patched
from foldwise._compat.wrappers import SequentialFeatureSelector, _get_best_new_feature_score
from foldwise._rules.wrappers.common import count_splits, require_repeating_splits
from foldwise._rules.wrappers.proxy_rule import FittedWrapper, ProxyRule
from foldwise._utils.typing import BoolArray, Estimator
from foldwise.sharing.rule import Fitted, FittedEstimator, StepAside, Terms, Training, serves_every
from foldwise.sharing.spec import Spec


class SequentialRule(ProxyRule):
    """Finds the best feature to add to, or remove from, each set of features once."""

    parameters = frozenset(
        {"cv", "direction", "estimator", "n_features_to_select", "n_jobs", "scoring", "tol"}
    )
    transforms = True
    shares = frozenset({"n_features_to_select", "tol"})
    unshared = ("estimator",)

    def group(self, spec: Spec, terms: Terms) -> Hashable:
        """Group the specs that are on one path."""
        require_repeating_splits(spec)
        scoring = spec.params["scoring"]
        if not (isinstance(scoring, str | None) or type(scoring) is _Scorer):
            raise StepAside("its scorer is a function")
        return super().group(spec, terms), self.wrapped(spec)["estimator"].key()

    def wrapped_terms(self, spec: Spec, terms: Terms) -> Terms:
        """Ask for no estimators: the selector keeps none."""
        return replace(super().wrapped_terms(spec, terms), needs_estimators=False)

    def count_wrapped_fits(self, spec: Spec, shape: tuple[int, int]) -> int:
        """Estimate the fits on a path through half the features."""
        return count_splits(spec) * max(shape[1] ** 2 * 3 // 8, 1)

    def savings(self, specs: Sequence[Spec], terms: Terms) -> str:
        """Name what varies along the path."""
        return serves_every("one path", specs, sorted(self.shares))

    def fit(self, specs: Sequence[Spec], training: Training) -> Iterator[Fitted]:
        """Fit each selector, with a memo of the steps that others have taken."""
        if training.fit_params:
            raise StepAside("fit takes a keyword")
        return super().fit(specs, replace(training, fold_memo={}))

    def fit_wrapper(self, member: int, spec: Spec, model: Estimator, training: Training) -> Fitted:
        """Run scikit-learn's loop, whose steps are looked up by the features chosen so far."""
        take_step = _get_best_new_feature_score(SequentialFeatureSelector)

        def best_step(estimator: Estimator, X: Any, y: Any, cv: Any, mask: BoolArray) -> Any:
            return training.per_fold(
                mask.tobytes(), lambda: take_step(model, estimator, X, y, cv, mask)
            )

        with patched(model, _get_best_new_feature_score, best_step):
            output = model.fit_transform(training.X, training.y)
        return FittedEstimator(member, FittedWrapper(member, spec, model).estimator(0), output)
