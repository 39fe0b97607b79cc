"""Results in plain words."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from foldwise._search.summary import describe_edges, describe_params
from foldwise._utils.text import aligned, figure, joined, with_interval

if TYPE_CHECKING:
    from foldwise._nested.results import Comparison, NestedResult

BASELINE, BLEND = "baseline", "blend"
_DIAGNOSES = {
    "overfitting": "it fits its training rows far better than new ones (overfitting), so more "
    "rows or a simpler model may help",
    "underfitting": "it does little better than a constant, on its training rows too "
    "(underfitting), so the model is too simple or the features say little",
    "balanced": "no sign of overfitting or underfitting",
}


def describe_nested(result: "NestedResult") -> Iterator[str]:
    """Yield the sentences that sum up a nested run."""
    n_splits, interval = len(result.splits), result.interval
    source = f"{n_splits} outer folds" if n_splits > 1 else "one hold-out"
    source = f"the pooled predictions of {source}" if result.pooled else source
    yield f"Expect {result.metric} {with_interval(result.score, interval)} on new data."
    chance = f"; a constant prediction scores {figure(result.baseline, interval)}"
    yield f"That rests on {source}{chance * math.isfinite(result.baseline)}."
    yield from _describe_other_metrics(result)
    if math.isfinite(result.optimism):
        own, by = result.score + result.optimism, figure(abs(result.optimism), interval)
        side = "higher" if result.optimism >= 0 else "lower"
        how = f"{by} {side}" if float(by) else "the same"
        yield f"The search's own best score, {figure(own, interval)}, is {how}."
    if math.isfinite(result.train_score):
        diagnosis = f": {_DIAGNOSES[result.diagnosis]}" if result.diagnosis else ""
        yield f"The training score is {figure(result.train_score, interval)}{diagnosis}."
    if result.best_params:
        yield f"Chosen on all the rows: {describe_params(result.best_params)}."
        yield from describe_edges(result.search) if result.search else ()
    if n_splits > 1 and any(result.chosen_params):
        yield _describe_stability(result.chosen_params)


def describe_verdict(comparison: "Comparison") -> Iterator[str]:
    """Yield the sentences of a comparison's verdict."""
    best, board = comparison.best_name, comparison.leaderboard
    others = [name for name in comparison.results if name not in (best, BASELINE)]
    tied = [name for name in board["name"][board["tied_with_best"]] if name in others]
    yield from describe_blend(comparison)
    if tied:
        leads = "is the best single family" if _blend_leads(comparison) else "scores highest"
        rivals = joined(tied, "or")
        yield f"{best} {leads}, but there is no clear difference between it and {rivals}."
        gaps = comparison.pairwise[comparison.pairwise["a"] == best].set_index("b")
        yield from (_describe_gap(name, gaps["low"][name], gaps["high"][name]) for name in tied)
    elif others:
        yield f"{best} is clearly better than {joined(others)}."
    else:
        yield f"{best} is the only family with a score."
    if comparison.beats_baseline is False:
        kind = "" if comparison.own_baseline else ", which ignores the features"
        yield f"{best} is not clearly better than the baseline{kind}."
    expected = with_interval(comparison.score, comparison.interval)
    paid = ", allowing for having picked the winner" if others else ""
    yield f"Expect {comparison.metric} {expected} on new data{paid}."


def describe_blend(comparison: "Comparison") -> Iterator[str]:
    """Say what a blend that wins consists of, or why one with the highest score does not win."""
    if comparison.is_blend:
        shares = [f"{weight:.0%} {name}" for name, weight in comparison.weights.items()]
        yield f"The blend is {joined(shares)}."
    elif _blend_leads(comparison):
        yield "A blend scores a little higher, but by too little to be worth several models."


def _blend_leads(comparison: "Comparison") -> bool:
    return bool(comparison.weights) and comparison.results[BLEND].score > comparison.best.score


def describe_comparison(comparison: "Comparison") -> Iterator[str]:
    """Yield the lines of a printed comparison: the verdict, then the leaderboard."""
    yield from describe_verdict(comparison)
    yield ""
    table = [("", comparison.metric, "95% interval", "seconds", ""), *standings(comparison)]
    yield from aligned(table)
    if len(comparison.metrics) > 1:
        yield ""
        yield from _describe_other_metrics(comparison.best)


def standings(comparison: "Comparison") -> Iterator[tuple[str, str, str, str, str]]:
    """Yield each family's name, score, interval, time and standing, as text."""
    for row in comparison.leaderboard.itertuples():
        if row.name in comparison.failures:
            yield row.name, "", "", "", comparison.failures[row.name]
            continue
        score, low, high = (figure(x, comparison.interval) for x in (row.score, row.low, row.high))
        standing = "tied with the best" if row.tied_with_best else ""
        standing = "best" if row.name == comparison.best_name else standing
        yield (
            row.name,
            score,
            f"{low} to {high}" * (row.low != row.high),
            f"{row.time:.2f}",
            standing,
        )


def _describe_stability(choices: Sequence[Mapping[str, Any]]) -> str:
    if all(choice.keys() == {"threshold"} for choice in choices):
        low, high = (pick(choice["threshold"] for choice in choices) for pick in (min, max))
        return f"The outer folds chose thresholds from {low:.3g} to {high:.3g}."
    counts = Counter(map(describe_params, choices))
    ((commonest, times),) = counts.most_common(1)
    if len(counts) == 1:
        return f"Every outer fold chose {commonest}."
    most = f"; {times} chose {commonest}" if times > 1 else ""
    return f"The outer folds made {len(counts)} different choices{most}."


def _describe_gap(rival: str, low: float, high: float) -> str:
    """Say how far a rival could be from the winner, given the interval of their difference."""
    if not math.isfinite(high):
        return f"There are too few folds to say how far {rival} could be from it."
    least, most = (figure(abs(end), (low, high)) for end in (low, high))
    return f"{rival} could be from {least} {'better' if low < 0 else 'worse'} to {most} worse."


def _describe_other_metrics(result: "NestedResult") -> Iterator[str]:
    for name, (score, interval, _) in result.metrics.items():
        if name != result.metric and math.isfinite(score):
            yield f"{result.name} has {name} {with_interval(score, interval)}."
