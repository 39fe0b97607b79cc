"""What all ensembles have in common: a short fit is the beginning of a longer one."""

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Mapping, Sequence
from numbers import Integral
from types import MethodType
from typing import Any, ClassVar

import numpy as np
from sklearn.base import is_classifier

from foldwise.sharing.rule import Fitted, Rule, StepAside, Terms, Training, serves_every
from foldwise.sharing.spec import Spec, freeze

_proofs: dict[tuple[Any, ...], bool] = {}


class Ensemble(ABC):
    """The longest fit of a group. A family's subclass fits it, and knows how to shorten it.

    Attributes
    ----------
    model : estimator
        Fitted. Its parameters may differ from a spec's in ways that do not affect the result.
    """

    model: Any

    @abstractmethod
    def __init__(self, spec: Spec, training: Training, wanted: Sequence[int]) -> None:
        """Fit `spec`, of which the first rounds, in the `wanted` numbers, will be asked for."""

    @abstractmethod
    def shorten(self, model: Any, n_rounds: int) -> None:
        """Cut down the fitted attributes that `model` has taken over, without modifying them."""

    @abstractmethod
    def staged(self, method: str, X: Any, stops: Sequence[int]) -> Sequence[Any]:
        """Return what `method` gives after each of these ascending numbers of rounds."""

    def reached(self, limit: str) -> float:
        """Return the most that any tree has of what this parameter limits."""
        return math.inf

    def estimator(self, spec: Spec, n_rounds: int) -> Any:
        """Return the estimator that a plain fit of `spec` gives."""
        model = adopt(spec.build(), self.model)
        self.shorten(model, n_rounds)
        return model


def adopt(model: Any, fitted: Any) -> Any:
    """Give an unfitted model the state of a fitted one, and keep its parameters."""
    own = {*model.get_params(deep=False), "_other_params", "kwargs"}
    for name, value in vars(fitted).items():
        if name not in own:
            # A method that was stored on the instance would go on answering for the longest fit.
            bound = isinstance(value, MethodType) and value.__self__ is fitted
            vars(model)[name] = MethodType(value.__func__, model) if bound else value
    return model


def build_seeded(spec: Spec, training: Training, **changes: Any) -> Any:
    """Return an unfitted estimator, with the fold's seed if it has none."""
    seed = spec.params["random_state"]
    return spec.build(random_state=training.seed if seed is None else seed, **changes)


class RoundsRule(Rule):
    """Reads every number of rounds off the longest fit, and every limit that did not bind.

    Attributes
    ----------
    ensemble : type
        The family's `Ensemble`.
    rounds : str
        The parameter that counts rounds.
    limits : mapping
        Parameters that cap a tree, each with the value from which it often does not bind. Tighter
        values get groups of their own, which run in parallel.
    """

    ensemble: ClassVar[type[Ensemble]]
    rounds: ClassVar[str] = "n_estimators"
    limits: ClassVar[Mapping[str, int]] = {}

    def group(self, spec: Spec, terms: Terms) -> Hashable:
        """Group by all but the rounds and the loose limits."""
        if not isinstance(spec.params["random_state"], Integral | None):
            raise StepAside("random_state is a generator, which fitting advances")
        if not (isinstance(self._rounds(spec), Integral) and self._rounds(spec) > 0):
            raise StepAside(f"{self.rounds} is not a positive integer")
        caps = self._caps(spec)
        tight = {name: cap for name, cap in caps.items() if cap < self.limits[name]}
        for name in tight.keys() - {"max_depth"}:
            if tight[name] > 2 ** tight.get("max_depth", math.inf):  # More leaves than can grow.
                del tight[name]
        return spec.key((self.rounds, *self.limits)), freeze(tight)

    def count_fits(self, specs: Sequence[Spec]) -> int:
        """Count the distinct limits."""
        return len({tuple(self._caps(spec).values()) for spec in specs})

    def describe(self, spec: Spec) -> str:
        """Say what is shared."""
        limits = ", and every limit that does not bind" if self.limits else ""
        return f"the longest fit serves every {self.rounds}{limits}"

    def savings(self, specs: Sequence[Spec], terms: Terms) -> str:
        """Name the rounds and the loose limits, if they vary."""
        rounds = serves_every("the longest fit", specs, [self.rounds])
        limits = serves_every("one fit", specs, self.limits)
        return "; ".join(filter(None, [rounds, limits and f"{limits} that does not bind"]))

    def blocking_seconds(self, specs: Sequence[Spec], shape: tuple[int, int]) -> float:
        """Guess the time of one round."""
        return max(self.seconds(spec, shape) / self._rounds(spec) for spec in specs)

    def fit(self, specs: Sequence[Spec], training: Training) -> Iterator[Fitted]:
        """Fit the loosest and longest spec that is left, until none is."""
        if set(training.fit_params) - {"sample_weight"}:
            raise StepAside("fit takes a keyword other than sample_weight")
        if not self._proven(specs[0]):
            raise StepAside("this version of the library fits in another way")
        return self._serve(specs, training)

    def _serve(self, specs: Sequence[Spec], training: Training) -> Iterator[Fitted]:
        rounds, caps = list(map(self._rounds, specs)), list(map(self._caps, specs))
        waiting = sorted(range(len(specs)), key=lambda at: (*caps[at].values(), rounds[at]))
        while waiting:
            lead = waiting[-1]
            ensemble = self.ensemble(specs[lead], training, [rounds[at] for at in waiting])
            shorter = [at for at in waiting if rounds[at] <= rounds[lead]]
            served = _with_same_trees(ensemble, caps, lead, shorter)
            waiting = [at for at in waiting if at not in served]
            classes = getattr(ensemble.model, "classes_", None)
            width = math.prod(np.shape(training.y)[1:]) if classes is None else len(classes)
            step = training.memory.batch_size(width, classes)
            for start in range(0, len(served), step):
                yield _Beginnings(ensemble, specs, rounds, served[start : start + step])

    def _rounds(self, spec: Spec) -> int:
        n_rounds: int = spec.params[self.rounds]
        return n_rounds

    def _caps(self, spec: Spec) -> dict[str, float]:
        values = {name: spec.params[name] for name in self.limits}
        return {name: cap if cap and cap > 0 else math.inf for name, cap in values.items()}

    def _trial(self, spec: Spec) -> dict[str, Any]:
        """Return the parameters under which a small fit takes the same code path as `spec`."""
        return {}

    def _proven(self, spec: Spec) -> bool:
        """Compare with a plain fit on a few rows, once for each code path."""
        trial = self._trial(spec)
        key = type(spec.template), freeze(trial), self._circumstances()
        if key not in _proofs:
            _proofs[key] = self._agrees(type(spec.template)(**trial, random_state=0))
        return _proofs[key]

    def _circumstances(self) -> Hashable:
        """Return whatever else decides the code path."""
        return None

    def _agrees(self, template: Any) -> bool:
        X = np.arange(180.0).reshape(60, 3) ** 2 % 23
        y = (X.sum(axis=1) + np.arange(60) % 7) // 9 % 2
        specs = [Spec(template, {self.rounds: n_rounds}) for n_rounds in (3, 4)]
        method = "predict_proba" if is_classifier(template) else "predict"
        expected = getattr(specs[0].build().fit(X, y), method)(X)
        training = Training(X, y, terms=Terms(needs_estimators=True))
        next(self._serve(specs[:1], training))  # It leaves binned data for the next fit.
        shared = next(self._serve(specs, training))
        found = shared.respond(method, X)[0], getattr(shared.estimator(0), method)(X)
        return all(np.array_equal(each, expected) for each in found)


class BinnedRule(RoundsRule):
    """A booster on binned columns, whose groups share a fold's bins too.

    Attributes
    ----------
    after_binning : frozenset of str
        The parameters that have no effect on the bins.
    """

    after_binning: ClassVar[frozenset[str]]

    def savings(self, specs: Sequence[Spec], terms: Terms) -> str:
        """Add the bins, if the grid sets a parameter that needs another fit on the same ones."""
        rebinned = (self.after_binning - {self.rounds}).intersection(specs[0].overrides)
        bins = "each fold is binned once" if rebinned else ""
        return "; ".join(filter(None, [super().savings(specs, terms), bins]))

    def refits(self, spec: Spec, terms: Terms) -> bool:
        """Leave the refit to the estimator: a lone fit has nothing to share."""
        return False


def _with_same_trees(
    ensemble: Ensemble, caps: Sequence[Mapping[str, float]], lead: int, others: list[int]
) -> list[int]:
    """Keep those whose limits equal the lead's, or like it are beyond what any tree reached.

    At equality they differ: a node at a limit is not searched, so it draws no random numbers.
    """
    for name, cap in caps[lead].items():
        if any(caps[at][name] != cap for at in others):
            reached = ensemble.reached(name)
            others = [
                at for at in others if caps[at][name] == cap or reached < min(cap, caps[at][name])
            ]
    return others


class _Beginnings(Fitted):
    """Models that are the first rounds of one ensemble."""

    def __init__(
        self, ensemble: Ensemble, specs: Sequence[Spec], rounds: Sequence[int], members: list[int]
    ) -> None:
        self.members, self._ensemble = members, ensemble
        self._specs = [specs[member] for member in members]
        self._rounds = [int(rounds[member]) for member in members]

    @property
    def classes(self) -> Any:
        return self._ensemble.model.classes_

    def estimator(self, position: int) -> Any:
        return self._ensemble.estimator(self._specs[position], self._rounds[position])

    def respond(self, method: str, X: Any) -> Any:
        if not hasattr(self._ensemble.model, method):
            raise StepAside(f"it has no {method}")
        stops = sorted(set(self._rounds))
        answers = dict(zip(stops, self._ensemble.staged(method, X, stops), strict=True))
        return [answers[n_rounds] for n_rounds in self._rounds]
