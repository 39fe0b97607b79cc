"""What a study found, as an object, as plain data and in words."""

import math
import re
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any, TypedDict

import pandas as pd

from foldwise._engine import Split
from foldwise._metrics.facts import METRICS
from foldwise._nested.results import Comparison, NestedResult
from foldwise._nested.verdict import BASELINE, describe_blend
from foldwise._out_of_fold.splits import OuterSplits
from foldwise._search.summary import describe_params
from foldwise._utils.plain_data import plain_data
from foldwise._utils.text import counted, figure, joined, listed, with_interval
from foldwise._utils.typing import Array
from foldwise.study._model import Model
from foldwise.study._models.catalogue import ModelFamily
from foldwise.study._plan import NO_TIME
from foldwise.study._problem.problem import StudyProblem
from foldwise.study._settings import FORMAT_VERSION, Finding
from foldwise.study._threshold import Threshold
from foldwise.tables.table import Table

_LACK_OF_TIME = re.compile(f"{NO_TIME}|max_time")
_STRATEGY_PHRASES = {"random": "at random", "group": "by group", "time": "forward in time"}


class HoldoutScore(TypedDict):
    """The size of the final test set, and the winner's score on it."""

    rows: int
    score: float


@dataclass(repr=False, eq=False)
class Study:
    """Which model to use, how well it will do, and what is wrong with the table. Print it.

    `foldwise.select` returns one.

    Attributes
    ----------
    model : Model
        The winner, ready to predict.
    comparison : Comparison
        What `foldwise.compare` returned, with the pairwise tests and out-of-fold predictions.
    findings : list of Finding
        What to know about the table and the result, the most serious first.
    skipped : dict of str
        Why a family did not take part.
    limits : list of str
        Where time was saved, and what was left undone for lack of it.
    other : NestedResult or None
        The winner under the other way to hold rows out, where the evidence was mixed.
    without : (str, NestedResult) or None
        A column that alone carries the score, and the winner's result without it.
    test : dict or None
        The ``rows`` held out by ``test_size``, and the winner's ``score`` on them.
    importances : pandas.Series or None
        Each column's permutation importance, the largest first.
    curve : pandas.DataFrame or None
        The learning curve: ``rows``, and the ``train`` and ``test`` scores.
    probabilities : ndarray or None
        The winner's calibrated out-of-fold probabilities, for ``comparison.best.rows``.
    coverage : float or None
        For a number, the share of held-out rows that lay within their 95% prediction interval.
    script : str
        Python that repeats the study, and spells the winner out.
    name : str
        The file's name, or "a data frame".
    table : Table
        The table as it was read.
    problem : StudyProblem
        The rows, inputs and target that were made of it.
    families, threshold
        Internal: the compared pipelines and grids, and the record of tuning the threshold.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from foldwise import select
    >>> study = select(load_wine(as_frame=True).frame, "target", models=["svm"], progress=False)
    >>> study.best_model, study.to_dict()["split"], study.score > 0.9
    ('svm', 'random', True)
    """

    name: str
    table: Table
    problem: StudyProblem
    families: dict[str, ModelFamily]
    comparison: Comparison
    model: Model
    findings: list[Finding]
    skipped: dict[str, str]
    limits: list[str]
    script: str = ""
    threshold: Threshold | None = None
    probabilities: Array | None = None
    coverage: float | None = None
    other: NestedResult | None = None
    without: tuple[str, NestedResult] | None = None
    test: HoldoutScore | None = None
    importances: pd.Series | None = None
    curve: pd.DataFrame | None = None

    @property
    def best_model(self) -> str:
        """The winning family's name, or "blend"."""
        return self.comparison.best_name

    @property
    def best_params(self) -> dict[str, Any]:
        """The winner's values for the parameters of its grid; of a blend, each member's."""
        if not self.comparison.is_blend:
            return dict(self.comparison.best.best_params)
        return {name: dict(self.comparison.results[name].best_params) for name in self.weights}

    @property
    def weights(self) -> dict[str, float]:
        """The weight of each family in the model, the largest first."""
        return dict(self.comparison.weights) if self.comparison.is_blend else {self.best_model: 1.0}

    @property
    def score(self) -> float:
        """What to expect on new data, allowing for the tuning and for the choice of family."""
        return self.comparison.score

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% interval around `score`."""
        return self.comparison.interval

    @property
    def baseline(self) -> float:
        """The score of a model that ignores the features."""
        return getattr(self.comparison.results.get(BASELINE), "score", math.nan)

    @property
    def leaderboard(self) -> pd.DataFrame:
        """Each family's score and interval, the best first."""
        return self.comparison.leaderboard

    @property
    def verdict(self) -> str:
        """The outcome in a sentence."""
        family, problem = self.families.get(self.best_model), self.problem
        title = family.title if family else f"a blend of {len(self.weights)} models"
        expected = f"{problem.metric.title} {with_interval(self.score, self.interval)}"
        against = f"{figure(self.baseline, self.interval)} for ignoring the features"
        if not self.comparison.beats_baseline:
            return (
                f"No model is clearly better than the baseline: the best, {title}, gets {expected} "
                f"on {problem.strategy.question}, against {against}."
            )
        return f"Use {title}: expect {expected} on {problem.strategy.question}, against {against}."

    def remarks(self) -> Iterator[str]:
        """Yield the sentences that qualify the verdict, with any further scores.

        Yields
        ------
        str
            A sentence.
        """
        if any(found.serious and found.columns for found in self.findings):
            yield "Read the findings before you rely on this score."
        yield from describe_blend(self.comparison)
        board, rivals = self.leaderboard, self.families.keys() - {self.best_model}
        if tied := [
            self.families[n].title for n in board.index[board["tied_with_best"]] if n in rivals
        ]:
            yield f"This data cannot clearly tell the winner from {joined(tied, 'or')}."
        if self.problem.settings.threshold_options:
            yield from self._describe_decisions()
        if self.other and (strategy := self.problem.other_strategy):
            score = with_interval(self.other.score, self.other.interval)
            how = _STRATEGY_PHRASES[strategy.kind]
            yield f"For {strategy.question}, split {how}, it gets {score}."
        if self.without:
            column, result = self.without
            yield f"Without {column!r} it gets {with_interval(result.score, result.interval)}."
        reasons = self.skipped | self.comparison.failures
        late = [name for name, why in reasons.items() if _LACK_OF_TIME.search(why)]
        if late and self.problem.settings.max_time:
            yield f"For lack of time, these did not run: {', '.join(late)}."
        if self.test:
            score, rows = figure(self.test["score"], self.interval), self.test["rows"]
            yield f"On the {counted(rows, 'row')} held out until the end it got {score}."

    def choices(self) -> Iterator[tuple[str, str]]:
        """Yield each choice that the study made.

        Yields
        ------
        topic : str
            What was chosen, such as "Metric".
        text : str
            The choice and its reason.
        """
        problem, strategy = self.problem, self.problem.strategy
        target = problem.settings.target
        yield "Task", f"{problem.task} of {target!r} ({problem.task_reason})."
        if len(problem.labels) == 2:
            yield "Positive class", f"{problem.labels[1]!r}."
        yield from self._describe_outputs()
        why = "as asked" if problem.settings.metric else "the default for this task"
        yield "Metric", f"{problem.metric.title} ({why}); higher is better."
        folds = self._describe_folds()
        yield "Split", f"{_STRATEGY_PHRASES[strategy.kind]}, in {folds}: {strategy.reason}."
        yield "Rows", f"{len(problem.y):,} of {len(self.table.frame):,}."
        yield "Features", f"{listed(problem.features, 20)}."
        if problem.dropped:
            some = [f"{name!r} ({reason})" for name, reason in problem.dropped.items()]
            yield "Left out", ", ".join(some[:20]) + (" and more." if some[20:] else ".")
        for name in self.weights:
            if params := self.comparison.results[name].best_params:
                yield "Parameters", f"{name}: {describe_params(params)}."
        for name, reason in self.skipped.items():
            yield "Skipped", f"{name}: {reason}."
        for limit in self.limits:
            yield "Effort", limit

    def _repeats(self) -> list[range]:
        splits = [Split(*pair) for pair in self.comparison.best.splits]
        return OuterSplits(splits, len(self.problem.y)).repeats()

    def _describe_folds(self) -> str:
        first, *others = map(len, self._repeats())
        folds = counted(first, "fold")
        if not others:
            return folds
        if set(others) != {first}:
            return f"{folds} and {sum(others)} more, shuffled anew"
        times = "twice" if len(others) == 1 else f"{len(others) + 1} times"
        return f"{folds}, {times} over"

    def _describe_outputs(self) -> Iterator[tuple[str, str]]:
        if threshold := self.threshold:
            value = "" if threshold.value is None else f"{threshold.value:.3g}, "
            asked = bool(self.problem.settings.threshold_options)  # Then the remarks have it.
            scores = () if asked else self._describe_decisions()
            yield "Threshold", " ".join([f"{value}{threshold.reason}.", *scores])
        if self.probabilities is not None:
            is_own = self.model.calibration == (1.0, 0.0)
            own = "the model's own; rescaling them did not help on held-out rows."
            yield "Probabilities", own if is_own else "calibrated on out-of-fold predictions."
        if self.coverage is not None:
            held = f"{self.coverage:.1%} of held-out rows lay within theirs"
            yield "Intervals", f"each prediction has a 95% one, from out-of-fold errors; {held}."

    def _describe_decisions(self) -> Iterator[str]:
        if self.threshold and (scores := self.threshold.scores):
            each = [f"{METRICS[k].title} {with_interval(*v[:2])}" for k, v in scores.items()]
            yield f"At the threshold, expect {joined(each)}."

    def to_dict(self) -> dict[str, Any]:
        """Return the results as plain data.

        Returns
        -------
        dict
            What ``results.json`` holds and ``foldwise select --json`` prints.
        """
        problem = self.problem
        results = {
            "format_version": FORMAT_VERSION,
            "verdict": self.verdict,
            "target": problem.settings.target,
            "task": problem.task,
            "classes": problem.labels,
            "positive": problem.labels[1] if len(problem.labels) == 2 else None,
            "metric": problem.metric.name,
            "rows": len(self.table.frame),
            "rows_used": len(problem.y),
            "split": problem.strategy.kind,
            "split_columns": problem.strategy.columns,
            "split_reason": problem.strategy.reason,
            "folds": len(self.comparison.best.splits),
            "repeats": len(self._repeats()),
            "features": problem.features,
            "dropped": list(problem.dropped),
            "dropped_reasons": problem.dropped,
            "best_model": self.best_model,
            "best_params": self.best_params,
            "weights": self.weights,
            "score": self.score,
            "interval": self.interval,
            "baseline": self.baseline,
            "beats_baseline": self.comparison.beats_baseline,
            "other_score": self._describe_other(),
            "score_without": self.without
            and {
                "column": self.without[0],
                "score": self.without[1].score,
                "interval": self.without[1].interval,
            },
            "test": self.test,
            "threshold": self.model.threshold,
            "at_threshold": self.threshold
            and {
                name: {"score": each.score, "interval": each.interval}
                for name, each in self.threshold.scores.items()
            },
            "interval_coverage": self.coverage,
            "leaderboard": self.leaderboard.to_dict("records"),
            "skipped": self.skipped,
            "limits": self.limits,
            "findings": [asdict(finding) for finding in self.findings],
            "importances": None if self.importances is None else self.importances.to_dict(),
        }
        return dict(plain_data(results))

    def _describe_other(self) -> dict[str, Any] | None:
        strategy = self.problem.other_strategy
        if self.other is None or strategy is None:
            return None
        return {
            "split": strategy.kind,
            "question": strategy.question,
            "score": self.other.score,
            "interval": self.other.interval,
        }

    def to_html(self, deadline: float = math.inf) -> str:
        """Return the report.

        Parameters
        ----------
        deadline : float, optional
            No more plots are drawn once `time.monotonic` passes it.

        Returns
        -------
        str
            One HTML page that needs no other file.
        """
        from foldwise._report.html.page import render

        return render(self, deadline)

    def __repr__(self) -> str:
        return "\n".join([self.verdict, *self.remarks(), *(f.message for f in self.findings)])
