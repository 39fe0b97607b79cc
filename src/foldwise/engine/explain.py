"""A plan as users read it: what is shared, what is not and why."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Self

from foldwise.engine.plan import Node, Tree
from foldwise.engine.stages import is_pipeline
from foldwise.sharing.registry import rule_for


@dataclass(frozen=True)
class Plan:
    """What a search will do, or did. Print it.

    Attributes
    ----------
    n_candidates, n_splits : int
        The size of the table of scores; candidates are added up over the rounds.
    n_fits : int
        At most this many models are fitted, the refit aside.
    shared, not_shared : tuple of str
        A sentence for each saving, and for each missed one with its reason.
    hints : tuple of str
        What would save more.
    n_rounds : int
        How many rounds of candidates these figures cover.
    stepped_aside : tuple of str
        After fitting: the rules that, on seeing the data, left some of their work to plain fits.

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
    shared: tuple[str, ...] = ()
    not_shared: tuple[str, ...] = ()
    hints: tuple[str, ...] = ()
    n_rounds: int = field(default=1, compare=False)
    stepped_aside: tuple[str, ...] = field(default=(), compare=False)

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
            tuple(dict.fromkeys(self.shared + later.shared)),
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
        lines += [f"  hint: {line}" for line in self.hints]
        return "\n".join(lines)


def explain(tree: Tree, n_splits: int) -> Plan:
    """Sum up a tree."""
    shared: dict[str, None] = {}
    not_shared: dict[str, None] = {}
    hints: dict[str, None] = {}
    for node in tree.nodes:
        name = _name(node)
        if node.rule is not None:
            shared[f"{name}: {node.rule.describe(node.specs[0])}"] = None
        elif node.final:
            not_shared[f"{name}: {node.reason or _default_reason(node)}"] = None
        elif node.reason:
            not_shared[f"{name}: {node.reason}"] = None
        rule = rule_for(type(node.specs[0].template))
        if tree.terms.exact and rule is not None and (gain := rule.inexact_gain(node.specs[0])):
            hints[f"with exact=False, {name}: {gain}"] = None
    n_fits = sum(_count_fits(node) for node in tree.nodes if node.final)
    lines = (*_prefix_lines(tree), *_repeat_lines(tree), *shared)
    return Plan(
        len(tree.candidates), n_splits, n_fits * n_splits, lines, tuple(not_shared), tuple(hints)
    )


def _prefix_lines(tree: Tree) -> list[str]:
    fits: Counter[str] = Counter()
    uses: Counter[str] = Counter()
    for node in tree.nodes:
        if not node.final:
            step = f"step {'__'.join(node.path)!r}"
            fits[step] += _count_fits(node)
            uses[step] += sum(map(len, node.served))
    return [
        f"{step}: {_count(fits[step], 'fit')} per fold in place of {uses[step]:,}"
        for step in fits
        if fits[step] < uses[step]
    ]


def _repeat_lines(tree: Tree) -> list[str]:
    repeats = 0
    inert: dict[str, None] = {}
    for node in tree.nodes:
        for first, *others in node.served if node.final else ():
            repeats += len(others)
            for other in others:
                one, two = tree.candidates[first], tree.candidates[other]
                names = (name for name in {**one, **two} if one.get(name) is not two.get(name))
                inert.update(dict.fromkeys(names))
    if not repeats:
        return []
    cause = f": they differ only in {', '.join(inert)}, to no effect" if inert else ""
    return [f"the scores of {_count(repeats, 'candidate')} are an equal one's{cause}"]


def _default_reason(node: Node) -> str:
    if is_pipeline(node.specs[0].template):
        return "no two candidates begin with the same step, and no rule knows the last"
    return "no rule knows this estimator, so each candidate is fitted"


def _count_fits(node: Node) -> int:
    return node.rule.count_fits(node.specs) if node.rule else 1


def _name(node: Node) -> str:
    return type(node.specs[0].template).__name__


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
