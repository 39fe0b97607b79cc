"""What the rules for wrappers have in common."""

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from foldwise._utils.typing import Estimator
from foldwise.sharing._trust import splits_repeat
from foldwise.sharing.rule import StepAside, Terms, Training
from foldwise.sharing.spec import Spec, Wrapped


class Distinct(NamedTuple):
    """The distinct ones among some wrapped estimators, and for each the positions that hold it."""

    wrapped: list[Wrapped]
    holders: list[list[int]]

    @classmethod
    def among(cls, wrapped: Iterable[Wrapped | None]) -> "Distinct":
        """Find them. A position that holds None is in no list."""
        found: dict[Hashable, tuple[Wrapped, list[int]]] = {}
        for position, each in enumerate(wrapped):
            if each is not None:
                found.setdefault(each.key(), (each, []))[1].append(position)
        return cls([each for each, _ in found.values()], [held for _, held in found.values()])


def whole_models(terms: Terms) -> Terms:
    """Return the terms of a selector, which reads attributes of the fitted models."""
    return Terms(True, terms.methods, terms.exact)


def fit_one(wrapped: Wrapped, training: Training) -> Estimator:
    """Return one wrapped estimator, fitted by the engine."""
    return next(training.fit_wrapped([wrapped], training)).estimator(0)


def count_splits(spec: Spec) -> int:
    """Return the number of a wrapper's own splits, or the usual one if that depends on the rows."""
    cv = spec.params["cv"]
    return 1 if isinstance(cv, float) else cv if isinstance(cv, int) else getattr(cv, "n_splits", 5)


def require_repeating_splits(spec: Spec) -> None:
    """Step aside unless every candidate's ``cv`` gives the same splits."""
    if not splits_repeat(spec.params["cv"]):
        raise StepAside("its cv is unseeded, or is not one of scikit-learn's splitters")


def copy_input_attributes(source: Estimator, wrapper: Estimator, names: Sequence[str]) -> None:
    """Give a wrapper those of the named attributes that the estimator in it has."""
    for name in names:
        if hasattr(source, name):
            setattr(wrapper, name, getattr(source, name))
