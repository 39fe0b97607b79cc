"""The sharing rule for ColumnTransformer and FeatureUnion."""

import copy
from collections import defaultdict, deque
from collections.abc import Generator, Hashable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from foldwise._rules.transformers.branch import Branch, Variant, fit_seeded, unseeded_parts
from foldwise.sharing._trust import is_trusted
from foldwise.sharing.registry import rule_for
from foldwise.sharing.rule import Fitted, Rule, StepAside, Terms, Training
from foldwise.sharing.spec import Spec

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
