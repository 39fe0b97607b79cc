"""Inspects scorers: which function is behind one, what it reads, and what it is called."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Self

from sklearn.base import ClassifierMixin, RegressorMixin, is_classifier
from sklearn.metrics import accuracy_score, get_scorer, get_scorer_names, r2_score

from foldwise._compat import _PassthroughScorer, _Scorer
from foldwise._compat.metrics import _get_pos_label, _kwargs, _response_method, _score_func, _sign
from foldwise._metrics.facts import Bounds, bounds_of, is_mean_over_rows
from foldwise._utils.fingerprint import Fingerprinter, Unfingerprintable
from foldwise._utils.provenance import is_importable
from foldwise._utils.typing import Estimator, Scorer

# The responses that are worth storing, and all the methods that a scorer may call.
RESPONSES = ("predict", "predict_proba", "decision_function")
METHODS = (*RESPONSES, "predict_log_proba")


def methods_of(scorer: Scorer) -> tuple[str, ...]:
    """Return the methods that a scorer may call, in the order in which it looks for them."""
    method = _response_method(scorer) if type(scorer) is _Scorer else "predict"
    return (method,) if isinstance(method, str) else tuple(method)


def is_sklearn_function(function: object) -> bool:
    """Tell whether this is scikit-learn's own function, not a wrapper that took its name."""
    module = getattr(function, "__module__", None) or ""
    return module.startswith("sklearn.") and is_importable(function)


def default_metric(model: Estimator) -> Callable[..., Any] | None:
    """Return the function behind the model's ``score`` method, if it is accuracy or R²."""
    cls = type(model)
    score = getattr(cls, "score", None)
    metric: Callable[..., Any] | None = None
    if score is ClassifierMixin.score or _is_neighbors_classifier(cls):
        metric = accuracy_score
    elif score is RegressorMixin.score:
        metric = r2_score
    elif getattr(score, "__module__", None) == "foldwise._early_stopping.estimator":
        metric = accuracy_score if is_classifier(model) else r2_score
    return metric


def _is_neighbors_classifier(cls: type) -> bool:
    """Recognise, without importing it, the class whose ``score`` only calls the mixin's."""
    return cls.__qualname__ == "KNeighborsClassifier" and cls.__module__.startswith("sklearn.")


@dataclass(frozen=True)
class Metric:
    """A scorer of one metric, and what is known about it."""

    scorer: Scorer
    name: str

    @classmethod
    def from_scorer(cls, scorer: Scorer) -> Self:
        """Name a scorer as scikit-learn does if it equals one of those, else by its function."""
        function = _score_func(scorer, scorer)
        name = getattr(function, "__name__", None) or getattr(function, "name", "score")
        return cls(scorer, next(_registered_names(scorer), str(name)))

    @property
    def function(self) -> str:
        """The name of scikit-learn's function behind the scorer; empty for any other."""
        function = _score_func(self.scorer, None)
        return getattr(function, "__name__", "") if is_sklearn_function(function) else ""

    @property
    def bounds(self) -> Bounds:
        """The least and the greatest score."""
        keywords = _kwargs(self.scorer, {})
        rescaled = not keywords.get("normalize", True) or bool(keywords.get("adjusted"))
        low, high = bounds_of(self.function, rescaled)
        # Subtracting from zero avoids a bound of -0.0.
        return (low, high) if _sign(self.scorer, 1) > 0 else (-high, 0.0 - low)

    @property
    def positive(self) -> Any:
        """The class that it takes as positive, if it names one."""
        return _get_pos_label(self.scorer)() if type(self.scorer) is _Scorer else None

    @property
    def averages_rows(self) -> bool:
        """Whether it is a mean over rows, and so defined on a test fold of any size."""
        return is_mean_over_rows(self.function)

    @property
    def methods(self) -> tuple[str, ...]:
        """The responses of which the scorer reads one; none if it may need the model itself."""
        methods = methods_of(self.scorer) if type(self.scorer) is _Scorer else ()
        return methods if set(methods) <= set(RESPONSES) else ()

    def takes_weights(self) -> bool:
        """Tell whether the scorer accepts ``sample_weight``."""
        function = _score_func(self.scorer, self.scorer)
        if type(function) is _PassthroughScorer:
            return True  # Each model's own score method decides.
        accepted = inspect.signature(function).parameters.values()
        return any(p.name == "sample_weight" or p.kind is p.VAR_KEYWORD for p in accepted)

    def same_as(self, other: "Metric | None") -> bool:
        """Tell whether the two give the same scores."""
        return other is not None and _identity(self.scorer) == _identity(other.scorer)


def _registered_names(scorer: Scorer) -> Iterator[str]:
    known = get_scorer_names() if type(scorer) is _Scorer else ()
    return (name for name in known if _identity(get_scorer(name)) == _identity(scorer))


def _identity(scorer: Scorer) -> object:
    """Return a value that is equal for scorers that give the same scores."""
    if type(scorer) is _Scorer:
        return _score_func(scorer), _sign(scorer), repr(_kwargs(scorer)), methods_of(scorer)
    if isinstance(scorer, _PassthroughScorer):
        return _PassthroughScorer
    # Cloning a search copies its scorer, so objects are compared by content.
    try:
        return Fingerprinter()(scorer)
    except Unfingerprintable:
        return id(scorer)
