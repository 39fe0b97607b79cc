"""The families of a comparison once their folds are run: scores, tests and the winner."""

import math
import traceback
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from foldwise import stats
from foldwise._engine import FitResult
from foldwise._nested.blend import Blender, Members
from foldwise._nested.methods import describe_blend
from foldwise._nested.nested import build_result, diagnose
from foldwise._nested.outer_scores import FamilyScore, OuterScorer
from foldwise._nested.results import Comparison, NestedResult
from foldwise._nested.run import NestedRun
from foldwise._nested.verdict import BASELINE, BLEND
from foldwise._search.choice import final_error
from foldwise._utils.typing import Estimator

_ALPHA = 0.05
_ROPE = 0.01
# In standard errors of the difference, how far a blend must lead to be worth its several models.
_BLEND_LEAD = 0.5


class Entries:
    """Each family's score and result, or why it has none."""

    def __init__(self, nested_run: NestedRun) -> None:
        self._run, self._has_blend = nested_run, False
        self.scored: dict[str, FamilyScore] = {}
        self.results: dict[str, NestedResult] = {}
        self.failures: dict[str, str] = {}
        self.tracebacks: dict[str, str] = {}

    def add(
        self, name: str, family: Estimator, folds: Sequence[FitResult], described: str = ""
    ) -> NestedResult | None:
        """Score a family, or record why that failed. `described` is for `methods`."""
        try:
            self.scored[name] = scored = self._run.outer_scorer.score(family, folds)
        except Exception as error:
            self.failures[name] = f"failed: {type(error).__name__}: {error}"
            self.tracebacks[name] = traceback.format_exc()
            return None
        self.results[name] = build_result(self._run, name, family, folds, scored, described)
        return self.results[name]

    def set_aside(self, name: str, results: Sequence[FitResult | None]) -> None:
        """Record the first error among a family's fits, or else that it ran out of time."""
        if error := next((each.error for each in results if each and each.error), None):
            self.failures[name], self.tracebacks[name] = f"failed: {final_error(error)}", error
        else:
            limit = self._run.options.max_time
            self.failures[name] = f"not finished within max_time={limit} seconds"

    def add_blend(self, members: Members) -> None:
        """Enter the blend of the families, if two or more can be blended."""
        blender = Blender(self._run.outer_scorer)
        offered = members(np.arange(len(blender.scorer.outer_splits.tested)))
        names = [name for name, member in offered.items() if blender.accepts(member)]
        if len(names) < 2:
            return
        weights = blender.final_weights(members)
        folds = blender.cross_fit(members, sum(self.results[name].seconds for name in weights))
        if result := self.add(BLEND, self._run.families[names[0]], folds, describe_blend(names)):
            result.best_params, self._has_blend = weights, True

    def require_a_score(self) -> None:
        """Raise if every family has failed."""
        names = self._run.families.keys()
        if self.failures.keys() >= names:
            reasons = "".join(f"\n  {name} {self.failures[name]}" for name in names)
            error = ValueError(f"No family has a score:{reasons}")
            for name in self.tracebacks.keys() & names:
                error.add_note(f"\n{name}:\n{self.tracebacks[name]}")
            raise error

    def conclude(self, rope: float | None, own_baseline: bool) -> Comparison:
        """Rank and test the families."""
        self.require_a_score()
        scorer, scored, results = self._run.outer_scorer, self.scored, self.results
        ranked = self._ranked()
        compared = [name for name in ranked if name != BASELINE]
        best = compared[0]
        if rope is None:
            rope = _ROPE * (1 if scorer.metric.bounds[1] == 1 else abs(results[best].score))
        pairwise = _pairwise(scorer, scored, compared, rope)
        against = pairwise[pairwise["a"] == best].set_index("b")
        beaten = set(against.index[(against["p_value"] < _ALPHA) & (against["difference"] > 0)])
        rivals = [scored[name] for name in compared if scored[name].score <= scored[best].score]
        bias = min(scorer.selection_bias(rivals), results[best].score - scorer.metric.bounds[0])
        diagnose(self._run, list(results.values()))
        return Comparison(
            best_name=best,
            score=results[best].score - bias,
            # The bias is itself a guess, which may be too large, so the upper end stays.
            interval=(scorer.interval(scored[best], bias)[0], results[best].interval[1]),
            leaderboard=_leaderboard({k: results[k] for k in ranked}, beaten, self.failures),
            pairwise=pairwise,
            results={name: results[name] for name in ranked},
            failures=self.failures,
            beats_baseline=BASELINE in beaten if BASELINE in results else None,
            rope=rope,
            tracebacks=self.tracebacks,
            own_baseline=own_baseline,
            weights=dict(results[BLEND].best_params) if self._has_blend else {},
        )

    def _ranked(self) -> list[str]:
        """Order the names by score; a blend that leads by too little comes after the winner."""
        ranked = sorted(self.results, key=lambda k: (-self.results[k].score, k == BASELINE))
        first, *singles = (name for name in ranked if name != BASELINE)
        if self._has_blend and first == BLEND and not self._blend_is_ahead(singles):
            ranked.remove(singles[0])
            ranked.insert(ranked.index(BLEND), singles[0])
        return ranked

    def _blend_is_ahead(self, singles: Sequence[str]) -> bool:
        """Compare it with the best single family, less the luck of that one's being picked."""
        scorer, scores = self._run.outer_scorer, [self.scored[name] for name in singles]
        lead = scorer.difference(self.scored[BLEND], scores[0])
        is_ahead = lead.mean + scorer.selection_bias(scores) > _BLEND_LEAD * lead.error
        return is_ahead and len(self.results[BLEND].best_params) > 1


def copy_upper_ends(comparison: Comparison) -> None:
    """Take over the upper ends of the results' intervals, which final models may have raised."""
    comparison.interval = comparison.interval[0], comparison.best.interval[1]
    for name, result in comparison.results.items():
        comparison.leaderboard.loc[name, "high"] = result.interval[1]


def _pairwise(
    scorer: OuterScorer, scored: Mapping[str, FamilyScore], compared: Sequence[str], rope: float
) -> pd.DataFrame:
    """Test the pairs. Those with the baseline answer another question, and are adjusted apart."""
    rows = []
    with_baseline = [(name, BASELINE) for name in compared if BASELINE in scored]
    for pairs in (list(combinations(compared, 2)), with_baseline):
        differences = [scorer.difference(scored[a], scored[b]) for a, b in pairs]
        p_values = stats.holm([each.test().p_value for each in differences])
        rows += [
            (*pair, each.mean, *each.interval(), p_value, *each.posterior(rope))
            for pair, each, p_value in zip(pairs, differences, p_values, strict=True)
        ]
    columns = "a b difference low high p_value p_better p_equivalent p_worse"
    return pd.DataFrame(rows, columns=columns.split())


def _leaderboard(
    results: Mapping[str, NestedResult], beaten: set[str], failures: Mapping[str, str]
) -> pd.DataFrame:
    rows: list[tuple[Any, ...]] = [
        (name, one.score, *one.interval, one.seconds, name not in beaten, "")
        for name, one in results.items()
    ]
    rows += [(name, *[math.nan] * 4, False, reason) for name, reason in failures.items()]
    columns = ["name", "score", "low", "high", "time", "tied_with_best", "failure"]
    return pd.DataFrame(rows, columns=columns, index=[row[0] for row in rows])
