"""A plan as users read it: what is shared, what is not and why."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from foldwise._engine.notices import cause_of
from foldwise._engine.planning.pipeline_steps import StepPath, is_pipeline
from foldwise._engine.planning.plan import ExecutionPlan, Node
from foldwise._utils.text import counted
from foldwise._utils.typing import Estimator
from foldwise.sharing._trust import is_quick_step
from foldwise.sharing.registry import rule_for
from foldwise.sharing.rule import Terms

# By node and split. The node is None for whole candidates that were fitted outside the plan.
_FitCounts = Counter[tuple[int | None, int]]


@dataclass(frozen=True)
class Plan:
    """A summary of the work that a search shares, and of the work that it cannot.

    A search's ``explain`` method returns the plan without fitting anything, and its ``plan_``
    attribute says what ``fit`` did. Print a plan to read it. Two plans are equal if their
    `n_candidates`, `n_splits` and `n_fits` are.

    Attributes
    ----------
    n_candidates : int
        The number of parameter settings, summed over the rounds.
    n_splits : int
        The number of splits that each candidate is scored on.
    n_fits : int
        An upper bound on the number of models that are fitted, not counting the refit.
    n_plain_fits : int
        The number of fits that scikit-learn makes: ``n_candidates * n_splits``.
    shared : tuple of str
        A sentence for each way in which candidates share work.
    not_shared : tuple of str
        A sentence for each estimator whose candidates share no work, with the reason.
    hints : tuple of str
        Changes to the search that would save more.
    n_rounds : int
        The number of rounds of candidates that these figures cover. A grid search has one.
    stepped_aside : tuple of str
        After fitting: the rules that, on seeing the data, left some of their work to plain fits,
        with their reasons.
    crashed : tuple of str
        After fitting: the shortcuts that raised an error where plain fits then succeeded. Their
        tracebacks go to the ``foldwise`` logger.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> from foldwise import GridSearchCV
    >>> search = GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [1, 3, 5]})
    >>> plan = search.explain(*load_iris(return_X_y=True))
    >>> plan.n_fits, plan.n_plain_fits
    (5, 15)
    >>> print(plan)  # doctest: +ELLIPSIS
    3 candidates on 5 folds: 5 fits in place of 15.
      shared: KNeighborsClassifier: ...
    """

    n_candidates: int
    n_splits: int
    n_fits: int
    shared: tuple[str, ...] = field(default=(), compare=False)
    not_shared: tuple[str, ...] = field(default=(), compare=False)
    hints: tuple[str, ...] = field(default=(), compare=False)
    n_rounds: int = field(default=1, compare=False)
    stepped_aside: tuple[str, ...] = field(default=(), compare=False)
    crashed: tuple[str, ...] = field(default=(), compare=False)

    @property
    def n_plain_fits(self) -> int:
        """The number of fits that scikit-learn makes."""
        return self.n_candidates * self.n_splits

    def then(self, later: Self) -> "Plan":
        """Combine this plan with that of a later round.

        Parameters
        ----------
        later : Plan
            The later round's plan.

        Returns
        -------
        Plan
            The sums of the candidates, fits and rounds, with the sentences of both and the later
            `n_splits`. Its `stepped_aside` and `crashed` are empty.
        """
        return Plan(
            self.n_candidates + later.n_candidates,
            later.n_splits,
            self.n_fits + later.n_fits,
            _merge_savings(self.shared, later.shared),
            _unique(self.not_shared + later.not_shared),
            _unique(self.hints + later.hints),
            self.n_rounds + later.n_rounds,
        )

    def __repr__(self) -> str:
        rounds = f" in {self.n_rounds} rounds" if self.n_rounds > 1 else ""
        candidates, folds = counted(self.n_candidates, "candidate"), counted(self.n_splits, "fold")
        fits = f"{counted(self.n_fits, 'fit')} in place of {self.n_plain_fits:,}"
        lines = [f"{candidates}{rounds} on {folds}: {fits}."]
        lines += [f"  shared: {line}" for line in self.shared]
        lines += [f"  not shared: {line}" for line in self.not_shared]
        lines += [f"  stepped aside: {line}" for line in self.stepped_aside]
        lines += [f"  crashed: {line}" for line in self.crashed]
        lines += [f"  hint: {line}" for line in self.hints]
        return "\n".join(lines)


class FitsCounted(NamedTuple):
    """Some of a node's specs were fitted on a split: by its rule, or plainly.

    `node` is None for a whole candidate that was fitted from scratch in place of its stages.
    """

    node: int | None
    split: int
    slots: tuple[int, ...]
    by_rule: bool


def explain(plan: ExecutionPlan, n_splits: int) -> Plan:
    """Summarise what running `plan` will do, if no rule steps aside."""
    fits = [
        FitsCounted(node.index, 0, tuple(range(len(node.specs))), node.rule is not None)
        for node in plan.nodes
    ]
    summary = summarize_fits(plan, n_splits, fits)
    return replace(summary, n_fits=summary.n_fits * n_splits)


def summarize_fits(
    plan: ExecutionPlan, n_splits: int, fits: Sequence[FitsCounted], n_stored: int = 0
) -> Plan:
    """Summarise the `fits` that running `plan` made, and `n_stored` results from a checkpoint."""
    counts = _count_fits(plan, fits)
    n_fits = sum(n for (index, _), n in counts.items() if index is None or plan.nodes[index].final)
    by_rule = {record.node for record in fits if record.by_rule}
    savings = dict(_savings([node for node in plan.nodes if node.index in by_rule], plan.terms))
    shared = [*_shared_step_lines(plan, counts), *_duplicate_lines(plan, fits)]
    shared += [f"{_estimator_name(node)}: {saving}" for node, saving in savings.items() if saving]
    if n_stored:
        shared.append(f"{counted(n_stored, 'score')} came from the checkpoint")
    return Plan(
        len(plan.candidates),
        n_splits,
        n_fits,
        shared=_unique(shared),
        not_shared=_unique([*_costly_step_lines(plan, counts), *_not_shared_lines(plan, savings)]),
        hints=_unique(_hints(plan)),
    )


def _count_fits(plan: ExecutionPlan, fits: Sequence[FitsCounted]) -> _FitCounts:
    """Count the models that were trained, by node and split."""
    counts: _FitCounts = Counter()
    served: defaultdict[tuple[int, int], list[int]] = defaultdict(list)
    for index, split, slots, by_rule in fits:
        if by_rule and index is not None:
            served[index, split] += slots
        else:
            counts[index, split] += len(slots)
    cache: dict[tuple[int, frozenset[int]], int] = {}  # Most splits serve the same specs.
    for (index, split), served_slots in served.items():
        node, key = plan.nodes[index], (index, frozenset(served_slots))
        if key not in cache:
            cache[key] = node.count_fits(served_slots)
        counts[index, split] += cache[key]
    return counts


def _savings(nodes: Iterable[Node], terms: Terms) -> Iterator[tuple[Node, str]]:
    """Yield what each rule saves, at these nodes and in what they wrap."""
    for node in nodes:
        if node.rule is not None:
            yield node, node.rule.savings(node.specs, terms)
        for plan in node.wrapped:
            yield from _savings(plan.nodes, plan.terms)


def _costly_step_lines(plan: ExecutionPlan, counts: _FitCounts) -> Iterator[str]:
    """Name the steps that no rule serves and that are fitted again for other candidates."""
    fitted = {index for index, _ in counts}
    repeats = Counter(
        ("__".join(path), type(step).__name__)
        for node in plan.nodes
        if node.rule is None and node.index in fitted
        for path, step in _steps_of(node, plan)
        if not is_quick_step(step)
    )
    for (name, cls), count in repeats.items():
        if count > 1:
            yield (
                f"step {name!r} ({cls}) is fitted {count:,} times per fold: "
                "its parameters, or those of an earlier step, vary"
            )


def _steps_of(node: Node, plan: ExecutionPlan) -> list[tuple[StepPath, Estimator]]:
    """Return the transformers that a plain fit of this node fits."""
    spec = node.specs[0]
    if not node.final:
        return [(node.path, spec.template)]
    if len(plan.candidates) > 1 and is_pipeline(spec.template):
        with suppress(TypeError, ValueError):  # Its fit will say what is wrong with the steps.
            steps = spec.params["steps"][:-1]
            return [((name,), spec.overrides.get(name, step)) for name, step in steps]
    return []


def _not_shared_lines(plan: ExecutionPlan, savings: Mapping[Node, str]) -> Iterator[str]:
    """Describe the nodes without a rule, and then those whose rule saved nothing."""
    for node in plan.nodes:
        if node.rule is None and (node.final or node.reason):
            yield f"{_estimator_name(node)}: {node.reason or _default_reason(node)}"
    served = [node for node in plan.nodes if node.final and node in savings]
    useful = {_estimator_name(node) for node in served if _saves(node, savings)}
    for name in map(_estimator_name, served if len(plan.candidates) > 1 else ()):
        if name not in useful:
            yield f"{name}: no two candidates differ only in what its rule shares"


def _saves(node: Node, savings: Mapping[Node, str]) -> bool:
    return bool(savings.get(node)) or any(_saves(inner, savings) for inner in node.wrapped_nodes)


def _merge_savings(first: Sequence[str], later: Sequence[str]) -> tuple[str, ...]:
    """Keep the earliest of the sentences that differ only in their numbers."""
    causes = set(map(cause_of, first))
    return (*first, *(line for line in later if cause_of(line) not in causes))


def _hints(plan: ExecutionPlan) -> Iterator[str]:
    for node in plan.nodes if plan.terms.exact else ():
        for wrapped in node.wrapped:
            yield from _hints(wrapped)
        rule = None if node.crash else rule_for(type(node.specs[0].template))
        if rule is not None and (gain := rule.inexact_gain(node.specs[0])):
            yield f"with exact=False, {_estimator_name(node)}: {gain}"


def _shared_step_lines(plan: ExecutionPlan, counts: _FitCounts) -> list[str]:
    """Describe the pipeline steps that were fitted less often than there are candidates."""
    max_per_split: Counter[int | None] = Counter()
    for (index, _), count in counts.items():
        max_per_split[index] = max(max_per_split[index], count)
    fits: Counter[str] = Counter()
    uses: Counter[str] = Counter()
    for node in plan.nodes:
        if not node.final and max_per_split[node.index]:
            step = f"step {'__'.join(node.path)!r}"
            fits[step] += max_per_split[node.index]
            uses[step] += sum(map(len, node.served))
    return [
        f"{step}: {counted(fits[step], 'fit')} per fold in place of {uses[step]:,}"
        for step in fits
        if fits[step] < uses[step]
    ]


def _duplicate_lines(plan: ExecutionPlan, fits: Sequence[FitsCounted]) -> list[str]:
    """Describe the candidates that needed no fit, being equivalent to another."""
    n_duplicates, fitted = 0, {record.node for record in fits}
    inert: dict[str, None] = {}
    for node in plan.nodes:
        for first, *others in node.served if node.final and node.index in fitted else ():
            n_duplicates += len(others)
            for other in others:
                one, two = plan.candidates[first], plan.candidates[other]
                names = (name for name in {**one, **two} if one.get(name) is not two.get(name))
                inert.update(dict.fromkeys(names))
    if not n_duplicates:
        return []
    cause = f": they differ only in {', '.join(inert)}, to no effect" if inert else ""
    return [f"the scores of {counted(n_duplicates, 'candidate')} are an equal one's{cause}"]


def _default_reason(node: Node) -> str:
    spec = node.specs[0]
    if is_pipeline(spec.template):
        name, last = spec.params["steps"][-1]
        last = type(spec.overrides.get(name, last)).__name__
        return f"no two candidates begin with the same step, and no rule knows the last ({last})"
    return "no rule knows this estimator, so each candidate is fitted"


def _estimator_name(node: Node) -> str:
    return type(node.specs[0].template).__name__


def _unique(lines: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(lines))
