"""The sharing rule for ColumnTransformer and FeatureUnion.

Either is a *composite*, and each transformer that it lists is a *branch*. A candidate's composite
runs on proxies of its branches, which cache their outputs for the other candidates.
"""

import copy
from collections import defaultdict, deque
from collections.abc import Generator, Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NoReturn

from foldwise._compat.sharing import _sklearn_output_config
from foldwise._compat.transformers import _remainder
from foldwise._rules.common import lent_seed, unseeded_parts
from foldwise._utils.typing import ArrayLike, Estimator, MatrixLike
from foldwise.sharing._trust import is_trusted
from foldwise.sharing.memory import count_bytes
from foldwise.sharing.registry import ParameterValidator, rule_for
from foldwise.sharing.rule import Fitted, FittedEstimator, Rule, StepAside, Terms, Training
from foldwise.sharing.spec import Spec

_BRANCH_LISTS = ("transformers", "transformer_list")


class BranchesRule(Rule):
    """Fits each branch once for each of its own settings, through its own rule if it has one.

    The composite's own code still picks the columns and stacks the outputs.
    """

    parameters = frozenset(
        {*_BRANCH_LISTS, "force_int_remainder_cols", "n_jobs", "remainder", "sparse_threshold"}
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
        """Refit by the rule if some branch's own rule refits it."""
        parts = [part for part in _branches(spec).values() if type(part) is Spec]
        return any(
            (rule := rule_for(type(part.template))) and rule.refits(part, terms) for part in parts
        )

    def seconds(self, spec: Spec, shape: tuple[int, int]) -> float:
        """Estimate roughly the time of encoding every column."""
        return 5e-3 + 2e-7 * shape[0] * shape[1]

    def fit(self, specs: Sequence[Spec], training: Training) -> Iterator[Fitted]:
        """Run each composite on proxies that cache their branch's output."""
        if training.fit_params:
            raise StepAside("fit takes a keyword")
        if len(specs) == 1 and not self.refits(specs[0], training.terms):
            yield _fit_seeded(specs[0].build(), training)
            return
        members = range(len(specs))
        while members:
            members = members[(yield from _fit_within_budget(specs, members, training)) :]


def _fit_within_budget(
    specs: Sequence[Spec], members: range, training: Training
) -> Generator[Fitted, None, int]:
    """Yield composites until their branches' outputs outgrow the budget. Return how many."""
    branches = {
        name: _BranchCache(replace(training, seed=training.seed + 1000 * offset))
        for offset, name in enumerate(_branches(specs[0]))
    }
    composites = deque(_FittedComposite(member, specs[member], branches) for member in members)
    while composites:
        yield composites.popleft().fit(training)
        # One output of each branch is needed in any case.
        extra_bytes = sum(branch.extra_bytes for branch in branches.values())
        if extra_bytes > training.memory.cache_bytes // 2:
            break
    for branch in branches.values():
        branch.release()
    return len(members) - len(composites)


def _list_name(spec: Spec) -> str:
    return next(name for name in _BRANCH_LISTS if name in spec.params)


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
    except TypeError, ValueError:
        raise StepAside("its list of branches is invalid") from None
    if "remainder" in params:
        listed["remainder"] = params["remainder"]
    return {
        name: Spec(part, nested[name]) if hasattr(part, "get_params") else part
        for name, part in listed.items()
    }


class _FittedComposite(Fitted):
    """One candidate's composite, with a `_BranchProxy` in place of each transformer."""

    def __init__(self, member: int, spec: Spec, branches: dict[str, "_BranchCache"]) -> None:
        self.members, self._spec = (member,), spec
        parts = {
            name: branches[name].proxy(part) if isinstance(part, Spec) else part
            for name, part in _branches(spec).items()
        }
        self._proxies = [part for part in parts.values() if isinstance(part, _BranchProxy)]
        settings = {name: spec.params[name] for name in spec.template.get_params(deep=False)}
        listed = _list_name(spec)
        settings[listed] = [(name, parts[name], *rest) for name, _, *rest in settings[listed]]
        if "remainder" in settings:
            settings["remainder"] = parts["remainder"]
        # Not a clone, which would copy every branch; and proxies must stay in this process.
        self._model = type(spec.template)(**{**settings, "n_jobs": 1})
        if output := _sklearn_output_config(spec.template, None):
            _sklearn_output_config.set(self._model, output)
        self._training_output: MatrixLike = None

    def fit(self, training: Training) -> Fitted:
        self._training_output = self._model.fit_transform(training.X, training.y)
        return self

    @property
    def classes(self) -> NoReturn:
        raise AttributeError("classes")

    def transformed(self, position: int) -> MatrixLike:
        return self._training_output

    def respond(self, method: str, X: MatrixLike) -> Sequence[MatrixLike]:
        for proxy in self._proxies:
            proxy.composite_input = X
        return [self._model.transform(X)]

    def estimator(self, position: int) -> Estimator:
        model = self._spec.build()
        learned = {
            name: value
            for name, value in vars(self._model).items()
            if name not in vars(model) or name == "transformer_list"
        }
        vars(model).update(copy.deepcopy(learned))
        if _remainder.name in learned:
            _remainder.set(model, ("remainder", model.remainder, _remainder(model)[2]))
        return model


def _fit_seeded(model: Estimator, training: Training) -> Fitted:
    """Fit a trusted transformer, with the fold's seed in place of each ``random_state=None``."""
    with lent_seed(model, training.seed):
        output = model.fit_transform(training.X, training.y)
    return FittedEstimator(0, model, output)


class _BranchCache:
    """The proxies of one branch: one for each setting that a group's candidates give to it.

    Parameters
    ----------
    training : Training
        The composite's fold. The branch's own columns arrive with the first fit.
    """

    def __init__(self, training: Training) -> None:
        self.training = training
        self._proxies: dict[Hashable, _BranchProxy] = {}

    @property
    def extra_bytes(self) -> int:
        """Roughly the memory that the proxies' outputs hold, except the largest."""
        sizes = [proxy.n_bytes for proxy in self._proxies.values()]
        return sum(sizes) - max(sizes, default=0)

    def release(self) -> None:
        """Break the reference cycle with the proxies, so that their outputs are freed at once."""
        self._proxies.clear()

    def proxy(self, spec: Spec) -> "_BranchProxy":
        """Return the one proxy for all specs that equal this one."""
        return self._proxies.setdefault(spec.key(), _BranchProxy(self, spec))

    def fit(self, wanted: "_BranchProxy", X: MatrixLike) -> None:
        """Fit a proxy on the branch's columns, and any others that its rule serves with it."""
        training = replace(self.training, X=X, origin=None, fold_memo=None)
        with suppress(StepAside):
            for proxy, fitted, position in self._fit_by_rule(wanted, training):
                proxy.set_fitted(fitted, position)
                if wanted.fitted and self.extra_bytes > training.memory.cache_bytes // 2:
                    break
        if wanted.fitted is None:
            wanted.set_fitted(_fit_seeded(wanted.spec.build(), training), 0)

    def _fit_by_rule(
        self, wanted: "_BranchProxy", training: Training
    ) -> Iterator[tuple["_BranchProxy", Fitted, int]]:
        rule, group = rule_for(type(wanted.spec.template)), self._group_key(wanted)
        if rule is None or group is None:
            return
        waiting = [proxy for proxy in self._proxies.values() if proxy.fitted is None]
        together = [proxy for proxy in waiting if self._group_key(proxy) == group]
        for fitted in rule.fit([proxy.spec for proxy in together], training):
            for position, member in enumerate(fitted.members):
                yield together[member], fitted, position

    def _group_key(self, proxy: "_BranchProxy") -> Hashable:
        cls: Any = type(proxy.spec.template)
        rule = rule_for(cls)
        if rule is not None and rule.transforms:
            with suppress(StepAside):
                ParameterValidator().check(rule, proxy.spec)
                return cls, rule.group(proxy.spec, self.training.terms)
        return None


class _BranchProxy:
    """Takes a transformer's place inside composites, and caches its fit and outputs.

    Attributes
    ----------
    composite_input : array-like
        What the composite is being asked to transform. It keys the cached outputs, since a branch
        is handed a new slice of it each time.
    """

    def __init__(self, branch: _BranchCache, spec: Spec) -> None:
        self.spec = spec
        self.fitted: Fitted | None = None
        self.position = self.n_bytes = 0
        self.composite_input: MatrixLike = None
        self._branch = branch
        self._training_output: MatrixLike = None
        self._outputs: dict[int, tuple[MatrixLike, MatrixLike]] = {}

    def set_fitted(self, fitted: Fitted, position: int) -> None:
        """Take this member of a batch as the fitted transformer."""
        self._training_output = fitted.transformed(position)
        self.fitted, self.position = fitted, position
        self.n_bytes = count_bytes(self._training_output)

    def __sklearn_clone__(self) -> "_BranchProxy":
        return self

    def __deepcopy__(self, memo: object) -> Estimator:
        """Turn into the real transformer, so that a deep copy of a composite is a genuine one."""
        return self.spec.build() if self.fitted is None else copy.deepcopy(self._estimator())

    def fit(self, X: MatrixLike, y: ArrayLike = None) -> "_BranchProxy":
        """Fit the branch. A composite wants this method of its ``remainder``."""
        self.fit_transform(X, y)
        return self

    def fit_transform(self, X: MatrixLike, y: ArrayLike = None) -> MatrixLike:
        """Return the branch's training output."""
        if self.fitted is None:
            self._branch.fit(self, X)
        return _protect_columns(self._training_output)

    def transform(self, X: MatrixLike) -> MatrixLike:
        """Return the branch's output for `composite_input`, of which `X` is its part."""
        assert self.fitted is not None
        if id(self.composite_input) not in self._outputs:
            output = self.fitted.respond("transform", X)[self.position]
            self._outputs[id(self.composite_input)] = self.composite_input, output
        return _protect_columns(self._outputs[id(self.composite_input)][1])

    def get_feature_names_out(self, input_features: ArrayLike = None) -> ArrayLike:
        """Return the real transformer's names."""
        return self._estimator().get_feature_names_out(input_features)

    def _estimator(self) -> Estimator:
        assert self.fitted is not None
        return self.fitted.estimator(self.position)


def _protect_columns(output: MatrixLike) -> MatrixLike:
    """Protect a data frame, whose columns a composite renames in place."""
    return copy.copy(output) if hasattr(output, "columns") else output
