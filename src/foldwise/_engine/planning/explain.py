"""A plan as users read it: what is shared, what is not and why."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from foldwise._engine.notices import cause_of
from foldwise._engine.planning.pipeline_steps import is_pipeline
from foldwise._engine.planning.plan import ExecutionPlan, Node
from foldwise._engine.scheduling.messages import FitsCounted
from foldwise.sharing.registry import rule_for


@dataclass(frozen=True)
class Plan:
    """What a search will do, or did. Print it. Plans are equal if their counts are.

    Attributes
    ----------
    n_candidates, n_splits : int
        The size of the table of scores; candidates are added up over the rounds.
    n_fits : int
        At most this many models are, or were, fitted, the refit aside.
    shared, not_shared : tuple of str
        A sentence for each saving, and for each missed one with its reason.
    hints : tuple of str
        What would save more.
    n_rounds : int
        How many rounds of candidates these figures cover.
    stepped_aside : tuple of str
        After fitting: the rules that, on seeing the data, left some of their work to plain fits.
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
        """Return the plan of this round and a later one together."""
        return Plan(
            self.n_candidates + later.n_candidates,
            later.n_splits,
            self.n_fits + later.n_fits,
            _merge_savings(self.shared, later.shared),
            tuple(dict.fromkeys(self.not_shared + later.not_shared)),
            tuple(dict.fromkeys(self.hints + later.hints)),
            self.n_rounds + later.n_rounds,
        )

    def __repr__(self) -> str:
        rounds = f" in {self.n_rounds} rounds" if self.n_rounds > 1 else ""
        lines = [
            f"{_count(self.n_candidates, 'candidate')}{rounds} on {_count(self.n_splits, 'fold')}: "
            f"{_count(self.n_fits, 'fit')} in place of {self.n_plain_fits:,}."
        ]
        lines += [f"  shared: {line}" for line in self.shared]
        lines += [f"  not shared: {line}" for line in self.not_shared]
        lines += [f"  stepped aside: {line}" for line in self.stepped_aside]
        lines += [f"  crashed: {line}" for line in self.crashed]
        lines += [f"  hint: {line}" for line in self.hints]
        return "\n".join(lines)


def explain(plan: ExecutionPlan, n_splits: int) -> Plan:
    """Sum up what a tree will do."""
    fits = [
        FitsCounted(n.index, 0, tuple(range(len(n.specs))), n.rule is not None) for n in plan.nodes
    ]
    summary = report(plan, n_splits, fits)
    return replace(summary, n_fits=summary.n_fits * n_splits)


def report(
    plan: ExecutionPlan, n_splits: int, fits: Sequence[FitsCounted], n_stored: int = 0
) -> Plan:
    """Sum up the fits that were made of a tree, beside `n_stored` results from a checkpoint."""
    counts = _count_fits(plan, fits)
    n_fits = sum(n for (index, _), n in counts.items() if index is None or plan.nodes[index].final)
    by_rule = {counted_fits.node for counted_fits in fits if counted_fits.by_rule}
    savings = [
        (node, node.rule.savings(node.specs, plan.terms))
        for node in plan.nodes
        if node.rule and node.index in by_rule
    ]
    shared = [*_shared_step_lines(plan, counts), *_duplicate_lines(plan, fits)]
    shared += [f"{_estimator_name(node)}: {saving}" for node, saving in savings if saving]
    if n_stored:
        shared.append(f"{_count(n_stored, 'score')} came from the checkpoint")
    not_shared = [
        f"{_estimator_name(node)}: {node.reason or _default_reason(node)}"
        for node in plan.nodes
        if node.rule is None and (node.final or node.reason)
    ]
    useful = {_estimator_name(node) for node, saving in savings if saving}
    not_shared += [
        f"{_estimator_name(node)}: no two candidates differ only in what its rule shares"
        for node, _ in savings
        if node.final and _estimator_name(node) not in useful and len(plan.candidates) > 1
    ]
    lines = (
        tuple(dict.fromkeys(counted_fits)) for counted_fits in (shared, not_shared, _hints(plan))
    )
    return Plan(len(plan.candidates), n_splits, n_fits, *lines)  # type: ignore[arg-type]


def _count_fits(
    plan: ExecutionPlan, fits: Sequence[FitsCounted]
) -> Counter[tuple[int | None, int]]:
    """Count the models that were trained, by node and split."""
    counts: Counter[tuple[int | None, int]] = Counter()
    served: defaultdict[tuple[int, int], list[int]] = defaultdict(list)
    for index, split, slots, by_rule in fits:
        if by_rule and index is not None:
            served[index, split] += slots
        else:
            counts[index, split] += len(slots)
    n_fits_by_slots: dict[tuple[int, frozenset[int]], int] = {}
    for (index, split), served_slots in served.items():
        node, key = plan.nodes[index], (index, frozenset(served_slots))
        if node.rule and key not in n_fits_by_slots:
            n_fits_by_slots[key] = node.rule.count_fits([node.specs[slot] for slot in served_slots])
        counts[index, split] += n_fits_by_slots[key]
    return counts


def _merge_savings(first: Sequence[str], later: Sequence[str]) -> tuple[str, ...]:
    """Keep the earliest of the sentences that differ only in their numbers."""
    causes = set(map(cause_of, first))
    return (*first, *(line for line in later if cause_of(line) not in causes))


def _hints(plan: ExecutionPlan) -> Iterator[str]:
    for node in plan.nodes if plan.terms.exact else ():
        rule = None if node.crash else rule_for(type(node.specs[0].template))
        if rule is not None and (gain := rule.inexact_gain(node.specs[0])):
            yield f"with exact=False, {_estimator_name(node)}: {gain}"


def _shared_step_lines(plan: ExecutionPlan, counts: Counter[tuple[int | None, int]]) -> list[str]:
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
        f"{step}: {_count(fits[step], 'fit')} per fold in place of {uses[step]:,}"
        for step in fits
        if fits[step] < uses[step]
    ]


def _duplicate_lines(plan: ExecutionPlan, fits: Sequence[FitsCounted]) -> list[str]:
    n_duplicates, fitted = 0, {counted_fits.node for counted_fits in fits}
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
    return [f"the scores of {_count(n_duplicates, 'candidate')} are an equal one's{cause}"]


def _default_reason(node: Node) -> str:
    if is_pipeline(node.specs[0].template):
        return "no two candidates begin with the same step, and no rule knows the last"
    return "no rule knows this estimator, so each candidate is fitted"


def _estimator_name(node: Node) -> str:
    return type(node.specs[0].template).__name__


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
