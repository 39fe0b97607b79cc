"""Results in plain words."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from foldwise._search.summary import describe_edges, describe_params
from foldwise._utils.text import aligned

if TYPE_CHECKING:
    from foldwise._nested.results import Comparison, NestedResult

BASELINE = "baseline"
_DIAGNOSES = {
    "overfitting": "it fits its training rows far better than new ones (overfitting), so more "
    "rows or a simpler model may help",
    "underfitting": "it does little better than a constant, on its training rows too "
    "(underfitting), so the model is too simple or the features say little",
    "balanced": "no sign of overfitting or underfitting",
}


def figure(value: float, interval: tuple[float, float]) -> str:
    """Write a number with as many digits as its interval makes worth reading."""
    width = interval[1] - interval[0]
    if not 1e-7 < width < 1e9:
        return f"{value:.4g}"
    digits = max(1 - math.floor(math.log10(width)), 3 if max(map(abs, interval)) < 10 else 0)
    return f"{round(value, digits) + 0.0:.{digits}f}"


def with_interval(score: float, interval: tuple[float, float]) -> str:
    """Write a score and its interval."""
    score_text, low, high = (figure(value, interval) for value in (score, *interval))
    return f"{score_text} (95% interval {low} to {high})"


def describe_nested(result: "NestedResult") -> Iterator[str]:
    """Yield the sentences that sum up a nested run."""
    n_splits, interval = len(result.splits), result.interval
    source = f"{n_splits} outer folds" if n_splits > 1 else "one hold-out"
    source = f"the pooled predictions of {source}" if result.pooled else source
    yield f"Expect {result.metric} {with_interval(result.score, interval)} on new data."
    yield f"That rests on {source}."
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
        yield from describe_edges(result.search)
    if n_splits > 1 and any(result.chosen_params):
        yield _describe_stability(result.chosen_params)


def describe_verdict(comparison: "Comparison") -> Iterator[str]:
    """Yield the sentences of a comparison's verdict."""
    best, board = comparison.best_name, comparison.leaderboard
    others = [name for name in comparison.results if name not in (best, BASELINE)]
    tied = [name for name in board["name"][board["tied_with_best"]] if name in others]
    if tied:
        yield (
            f"{best} scores highest, but there is no clear difference between it and "
            f"{_listed(tied, 'or')}: this data cannot tell them apart."
        )
    elif others:
        yield f"{best} is clearly better than {_listed(others, 'and')}."
    else:
        yield f"{best} is the only family with a score."
    if comparison.beats_baseline is False:
        yield "It is not clearly better than the baseline, which ignores the features."
    expected = with_interval(comparison.score, comparison.interval)
    paid = ", allowing for having picked the winner" if others else ""
    yield f"Expect {comparison.metric} {expected} on new data{paid}."


def describe_comparison(comparison: "Comparison") -> Iterator[str]:
    """Yield the lines of a printed comparison: the verdict, then the leaderboard."""
    yield from describe_verdict(comparison)
    yield ""
    table = [("", comparison.metric, "95% interval", "seconds", ""), *standings(comparison)]
    yield from aligned(table)


def standings(comparison: "Comparison") -> Iterator[tuple[str, str, str, str, str]]:
    """Yield each family's name, score, interval, time and standing, as text."""
    for row in comparison.leaderboard.itertuples():
        if row.name in comparison.failures:
            yield row.name, "", "", "", comparison.failures[row.name]
            continue
        score, low, high = (figure(x, comparison.interval) for x in (row.score, row.low, row.high))
        standing = "tied with the best" if row.tied_with_best else ""
        standing = "best" if row.name == comparison.best_name else standing
        yield row.name, score, f"{low} to {high}", f"{row.time:.2f}", standing


def _describe_stability(choices: Sequence[Mapping[str, Any]]) -> str:
    counts = Counter(map(describe_params, choices))
    ((commonest, times),) = counts.most_common(1)
    if len(counts) == 1:
        return f"Every outer fold chose {commonest}."
    most = f"; {times} chose {commonest}" if times > 1 else ""
    return f"The outer folds made {len(counts)} different choices{most}."


def _listed(names: Sequence[str], word: str) -> str:
    return f"{', '.join(names[:-1])} {word} {names[-1]}" if len(names) > 1 else names[0]
