"""The sharing rule for ColumnTransformer and FeatureUnion."""

import copy
from collections import defaultdict, deque
from collections.abc import Generator, Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from foldwise.sharing._trust import is_trusted
from foldwise.sharing.memory import count_bytes
from foldwise.sharing.registry import ParameterValidator, rule_for
from foldwise.sharing.rule import Fitted, FittedEstimator, Rule, StepAside, Terms, Training
from foldwise.sharing.spec import Spec, parts_of

_LISTS = ("transformers", "transformer_list")


class BranchesRule(Rule):
    """Fits each branch once for each of its own settings, through its own rule if it has one.

    The composite's own code still picks the columns and stacks the outputs.
    """

    parameters = frozenset(
        {*_LISTS, "force_int_remainder_cols", "n_jobs", "remainder", "sparse_threshold"}
        | {"transformer_weights", "verbose", "verbose_feature_names_out"}
    )
    transforms = True

    def knows(self, name: str) -> bool:
        """Accept any name here: only `group` can tell whether it is a branch's."""
        return True

    def group(self, spec: Spec, terms: Terms) -> Hashable:
        """Group the composites that list the same branches, whatever is then set on those."""
        params = spec.params
        if params["verbose"] or params["n_jobs"] not in (None, 1):
            raise StepAside("it sets verbose or n_jobs")
        if not is_trusted(type(spec.template), params):
            raise StepAside("a branch may write into its input or draw random numbers")
        branches = _branches(spec)
        own = self.parameters & vars(spec.template).keys()
        for key in params:
            name, nested, _ = key.partition("__")
            is_estimator = isinstance(branches.get(name), Spec)
            if not (is_estimator if nested else name in own or name in branches):
                raise StepAside(f"its parameter {key} is unknown to the rule")
        return spec.key(params.keys() - {_list_name(spec)})

    def describe(self, spec: Spec) -> str:
        """Say what is shared."""
        return "each branch is fitted once for each of its own settings"

    def draws(self, spec: Spec) -> bool:
        """Tell whether some transformer inside has, or may have, no seed."""
        seeds = [value for key, value in spec.overrides.items() if key.endswith("random_state")]
        return None in seeds or bool(unseeded_parts(list(spec.params.values())))

    def refits(self, spec: Spec, terms: Terms) -> bool:
        """Tell whether a lone fit gains, as it does if some branch's does."""
        parts = [each for each in _branches(spec).values() if type(each) is Spec]
        return any(
            (rule := rule_for(type(each.template))) and rule.refits(each, terms) for each in parts
        )

    def seconds(self, spec: Spec, shape: tuple[int, int]) -> float:
        """Guess the time as that of encoding every column."""
        return 5e-3 + 2e-7 * shape[0] * shape[1]

    def fit(self, specs: Sequence[Spec], training: Training) -> Iterator[Fitted]:
        """Run each composite on stand-ins that remember their branch's output."""
        if training.fit_params:
            raise StepAside("fit takes a keyword")
        if len(specs) == 1 and not self.refits(specs[0], training.terms):
            yield fit_seeded(specs[0].build(), training)
            return
        members = range(len(specs))
        while members:
            members = members[(yield from _fit_within_budget(specs, members, training)) :]


def _fit_within_budget(
    specs: Sequence[Spec], members: range, training: Training
) -> Generator[Fitted, None, int]:
    """Yield composites until their branches' outputs outgrow the budget. Return how many."""
    branches = {
        name: Branch(replace(training, seed=training.seed + 1000 * offset))
        for offset, name in enumerate(_branches(specs[0]))
    }
    composites = deque(_Composite(member, specs[member], branches) for member in members)
    while composites:
        yield composites.popleft().fit(training)
        # One output of each branch is needed in any case.
        if (
            sum(branch.spare_bytes for branch in branches.values())
            > training.memory.cache_bytes // 2
        ):
            break
    for branch in branches.values():
        branch.release()
    return len(members) - len(composites)


def _list_name(spec: Spec) -> str:
    return next(name for name in _LISTS if name in spec.params)


def _branches(spec: Spec) -> dict[str, Any]:
    """Return each branch under the spec's overrides: a `Spec`, or a word such as "drop"."""
    params = spec.params
    nested: dict[str, dict[str, Any]] = defaultdict(dict)
    for key, value in spec.overrides.items():
        name, _, rest = key.partition("__")
        if rest:
            nested[name][rest] = value
    try:
        listed = {name: params.get(name, part) for name, part, *_ in params[_list_name(spec)]}
    except (TypeError, ValueError):
        raise StepAside("its list of branches is invalid") from None
    if "remainder" in params:
        listed["remainder"] = params["remainder"]
    return {
        name: Spec(part, nested[name]) if hasattr(part, "get_params") else part
        for name, part in listed.items()
    }


class _Composite(Fitted):
    """One candidate's composite, with a `Variant` in place of each transformer."""

    def __init__(self, member: int, spec: Spec, branches: dict[str, Branch]) -> None:
        self.members, self._spec = (member,), spec
        parts = {
            name: branches[name].variant(part) if isinstance(part, Spec) else part
            for name, part in _branches(spec).items()
        }
        self._variants = [part for part in parts.values() if isinstance(part, Variant)]
        settings = {name: spec.params[name] for name in spec.template.get_params(deep=False)}
        listed = _list_name(spec)
        settings[listed] = [(name, parts[name], *rest) for name, _, *rest in settings[listed]]
        if "remainder" in settings:
            settings["remainder"] = parts["remainder"]
        # Not a clone, which would copy every branch; and stand-ins must stay in this process.
        self._model = type(spec.template)(**{**settings, "n_jobs": 1})
        if output := vars(spec.template).get("_sklearn_output_config"):
            self._model._sklearn_output_config = output
        self._rows: Any = None

    def fit(self, training: Training) -> Fitted:
        self._rows = self._model.fit_transform(training.X, training.y)
        return self

    @property
    def classes(self) -> Any:
        raise AttributeError("classes")

    def transformed(self, position: int) -> Any:
        return self._rows

    def respond(self, method: str, X: Any) -> Any:
        for variant in self._variants:
            variant.subject = X
        return [self._model.transform(X)]

    def estimator(self, position: int) -> Any:
        model = self._spec.build()
        learned = {
            name: value
            for name, value in vars(self._model).items()
            if name not in vars(model) or name == "transformer_list"
        }
        vars(model).update(copy.deepcopy(learned))
        if "_remainder" in learned:
            model._remainder = ("remainder", model.remainder, model._remainder[2])
        return model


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
