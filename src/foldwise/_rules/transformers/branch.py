"""One branch of a ColumnTransformer or FeatureUnion, fitted once for each of its settings."""

import copy
from collections.abc import Hashable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from foldwise.sharing.memory import count_bytes
from foldwise.sharing.registry import ParameterValidator, rule_for
from foldwise.sharing.rule import Fitted, FittedEstimator, StepAside, Training
from foldwise.sharing.spec import Spec, parts_of


def fit_seeded(model: Any, training: Training) -> Fitted:
    """Fit a trusted transformer, with the fold's seed in place of each ``random_state=None``."""
    unseeded = unseeded_parts(model)
    for offset, part in enumerate(unseeded):
        part.random_state = _LentSeed(training.seed + offset)
    rows = model.fit_transform(training.X, training.y)
    for part in parts_of(model) if unseeded else ():
        if isinstance(vars(part).get("random_state"), _LentSeed):
            part.random_state = None
    return FittedEstimator(0, model, rows)


def unseeded_parts(value: Any) -> list[Any]:
    """Return the estimators in `value` that have ``random_state=None``."""
    return [part for part in parts_of(value) if vars(part).get("random_state", 0) is None]


class _LentSeed(int):
    """A seed that can be told from a user's, even in the clones that a composite fits."""


class Branch:
    """The settings that a group's candidates give to one branch.

    Parameters
    ----------
    training : Training
        The composite's fold. The branch's own columns arrive with the first fit.
    """

    def __init__(self, training: Training) -> None:
        self.training = training
        self._variants: dict[Hashable, Variant] = {}

    @property
    def spare_bytes(self) -> int:
        """Roughly the memory that the variants' outputs hold, but for the largest."""
        sizes = [variant.n_bytes for variant in self._variants.values()]
        return sum(sizes) - max(sizes, default=0)

    def release(self) -> None:
        """Forget the variants, which refer back, so that their outputs are freed at once."""
        self._variants.clear()

    def variant(self, spec: Spec) -> "Variant":
        """Return the one stand-in for all specs that equal this one."""
        return self._variants.setdefault(spec.key(), Variant(self, spec))

    def fit(self, wanted: "Variant", X: Any) -> None:
        """Fit a variant on the branch's columns, and any others that its rule serves with it."""
        training = replace(self.training, X=X, origin=None)
        with suppress(StepAside):
            for variant, fitted, position in self._by_rule(wanted, training):
                variant.serve(fitted, position)
                if wanted.fitted and self.spare_bytes > training.memory.cache_bytes // 2:
                    break
        if wanted.fitted is None:
            wanted.serve(fit_seeded(wanted.spec.build(), training), 0)

    def _by_rule(
        self, wanted: "Variant", training: Training
    ) -> Iterator[tuple["Variant", Fitted, int]]:
        rule, group = rule_for(type(wanted.spec.template)), self._group(wanted)
        if rule is None or group is None:
            return
        waiting = [variant for variant in self._variants.values() if variant.fitted is None]
        together = [variant for variant in waiting if self._group(variant) == group]
        for fitted in rule.fit([variant.spec for variant in together], training):
            for position, member in enumerate(fitted.members):
                yield together[member], fitted, position

    def _group(self, variant: "Variant") -> Hashable:
        kind: Any = type(variant.spec.template)
        rule = rule_for(kind)
        if rule is not None and rule.transforms:
            with suppress(StepAside):
                ParameterValidator().check(rule, variant.spec)
                return kind, rule.group(variant.spec, self.training.terms)
        return None


class Variant:
    """Takes a transformer's place inside composites, and does each piece of work once.

    Attributes
    ----------
    subject : object
        What the composite is being asked to transform. A branch sees only a fresh cut of it.
    """

    def __init__(self, branch: Branch, spec: Spec) -> None:
        self.spec = spec
        self.fitted: Fitted | None = None
        self.position = self.n_bytes = 0
        self.subject: Any = None
        self._branch = branch
        self._rows: Any = None
        self._outputs: dict[int, tuple[Any, Any]] = {}

    def serve(self, fitted: Fitted, position: int) -> None:
        """Take this member of a batch as the fitted transformer."""
        self._rows = fitted.transformed(position)
        self.fitted, self.position, self.n_bytes = fitted, position, count_bytes(self._rows)

    def __sklearn_clone__(self) -> "Variant":
        return self

    def __deepcopy__(self, memo: Any) -> Any:
        """Turn into the real transformer, so that a deep copy of a composite is a genuine one."""
        return self.spec.build() if self.fitted is None else copy.deepcopy(self._estimator())

    def fit(self, X: Any, y: Any = None) -> "Variant":
        """Fit the branch. A composite wants this method of its ``remainder``."""
        self.fit_transform(X, y)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Return the branch's training output."""
        if self.fitted is None:
            self._branch.fit(self, X)
        return _lend(self._rows)

    def transform(self, X: Any) -> Any:
        """Return the branch's output for `subject`, of which `X` is its part."""
        assert self.fitted is not None
        if id(self.subject) not in self._outputs:
            output = self.fitted.respond("transform", X)[self.position]
            self._outputs[id(self.subject)] = self.subject, output
        return _lend(self._outputs[id(self.subject)][1])

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """Return the real transformer's names."""
        return self._estimator().get_feature_names_out(input_features)

    def _estimator(self) -> Any:
        assert self.fitted is not None
        return self.fitted.estimator(self.position)


def _lend(output: Any) -> Any:
    """Protect a data frame, whose columns a composite renames in place."""
    return copy.copy(output) if hasattr(output, "columns") else output
