"""Conducts a study, from the table to the files."""

import hashlib
import math
import sys
import time
import warnings
from dataclasses import dataclass, field, replace
from os import PathLike, fspath
from pathlib import Path

import joblib
import pandas as pd

from foldwise.selection.results import Comparison
from foldwise.study import checks
from foldwise.study.bench import Bench
from foldwise.study.decisions import Threshold, calibrate, tune_threshold
from foldwise.study.effort import Effort, budget, plan_effort
from foldwise.study.families import Family
from foldwise.study.holdout import hold_out
from foldwise.study.lineup import line_up
from foldwise.study.model import Model
from foldwise.study.outcome import Study
from foldwise.study.posing import pose
from foldwise.study.problem import Problem
from foldwise.study.script import write_script
from foldwise.study.settings import Finding, Settings
from foldwise.study.storage import Folder, save_model
from foldwise.study.winner import Winner, score_copies
from foldwise.tables.options import InputError, Reading, counted
from foldwise.tables.table import Source, Table, read_table

# Of a time limit, this much is kept for saving the model and drawing the report.
_WRITING_SECONDS = 3.0
_CLOSING_SECONDS = 0.6


@dataclass(frozen=True)
class Venue:
    """Where and how a study runs. None of it changes the results."""

    out: str | PathLike[str] | None = None
    overwrite: bool = False
    n_jobs: int | None = -1
    progress: bool = True
    started: float = field(default_factory=time.monotonic)

    def say(self, message: str) -> None:
        """Report progress on standard error."""
        if self.progress:
            print(f"[{time.monotonic() - self.started:5.1f} s] {message}", file=sys.stderr)


def conduct(source: Source, settings: Settings, reading: Reading, venue: Venue) -> Study:
    """Run a study and, if it has a folder, write its files."""
    deadline = venue.started + (settings.max_time or math.inf)
    table = read_table(source, reading)
    whole = pose(table, settings)
    families, skipped = line_up(whole)
    compared, held = hold_out(whole, settings.test_size) if settings.test_size else (whole, None)
    seconds = budget(len(compared.y), settings.max_time, joblib.effective_n_jobs(venue.n_jobs))
    effort = plan_effort(families, len(compared.y), seconds)
    entered = {family.name: family for family in families if family.name in effort.tunings}
    too_slow = "too slow for this table in the time; --models can ask for it"
    skipped |= {family.name: too_slow for family in families if family.name not in entered}
    limits = _describe_effort(effort, len(compared.y), entered)
    compared = compared.sample(effort.rows)
    splits = _outer_splits(compared, effort)
    findings = _examine(table, whole)

    folder = None
    if venue.out is not None:
        folder = Folder(venue.out, _identify(table, whole.settings, families), venue.overwrite)
    writing = min(_WRITING_SECONDS, (settings.max_time or 0) / 5) if folder else 0
    checkpoint = folder.checkpoint if folder else None
    bench = Bench(venue.n_jobs, venue.progress, checkpoint, deadline - writing)
    venue.say(f"Comparing {', '.join(entered)} on {counted(len(compared.y), 'row')}.")
    # What single candidates warn of, such as slow convergence, is settled by their scores.
    with warnings.catch_warnings(action="ignore"):
        comparison = _compare(bench, entered, compared, effort, splits)
        venue.say(f"Fitting and examining the winner, {comparison.best_name}.")
        winner = Winner(entered[comparison.best_name], comparison.best, compared, effort, bench)
        winner.tune()
        test = None
        if held is not None:
            winner.fit_on(compared)
            score = score_copies(winner.pipeline, [held.X], held)[0]
            test = {"rows": len(held.y), "score": score}
        winner.fit_on(whole)
        threshold = tune_threshold(comparison.best, compared)
        path = None if isinstance(source, pd.DataFrame) else fspath(source)
        study = Study(
            name=Path(path).name if path else "a data frame",
            table=table,
            problem=whole,
            families=entered,
            comparison=comparison,
            search=winner.search,
            model=_model(table, reading, whole, winner, threshold),
            threshold=threshold,
            findings=sorted(findings + _judge(comparison), key=lambda found: not found.serious),
            skipped=skipped,
            limits=limits + _describe_shortfalls(winner, whole, len(splits)),
            script=write_script(path, reading, whole, winner.pipeline),
            test=test,
        )
        if folder is None:
            _look_closer(study, winner)
            return study
        with folder.replacing() as staging:
            save_model(study.model, staging)
            _look_closer(study, winner)
            venue.say("Writing the report.")
            study.write_results(staging, deadline - _CLOSING_SECONDS)
    return study


def _look_closer(study: Study, winner: Winner) -> None:
    study.other = winner.other_score()
    study.importances = winner.importances()
    study.curve = winner.learning_curve()


def _outer_splits(problem: Problem, effort: Effort) -> list[object]:
    usable = problem.outer_splits(effort.count)
    if len(usable) < 2:
        remedy = "Lower --gap, choose" if problem.settings.gap else "Choose"
        raise InputError(
            f"Split by {problem.split.kind}, too few folds have enough rows of each class on both "
            f"sides. {remedy} another --split or --metric, or collect more rows."
        )
    return list(usable)


def _compare(
    bench: Bench,
    families: dict[str, Family],
    problem: Problem,
    effort: Effort,
    splits: list[object],
) -> Comparison:
    searches = {name: bench.search(family, problem, effort) for name, family in families.items()}
    late = InputError(
        f"No model was scored within --max-time {problem.settings.max_time or 0:g}. Allow more "
        "time; with the same --out, finished work is kept."
    )
    if bench.left() <= 0:
        raise late
    try:
        return bench.compare(searches, problem, splits, 0.75 * bench.left())
    except TimeoutError:
        raise late from None
    except ValueError as error:
        raise InputError(" ".join(str(error).split())) from error


def _identify(table: Table, settings: Settings, families: list[Family]) -> str:
    """Return what tells this study from any other. Only the time allowed may differ."""
    own = [(f.name, f.pipeline[-1].get_params(), f.grid) for f in families if settings.config]
    described = (list(table.columns), replace(settings, max_time=None, config=None), own)
    digest = hashlib.sha256(ascii(described).encode())
    digest.update(pd.util.hash_pandas_object(table.frame, index=False).to_numpy().tobytes())
    return digest.hexdigest()


def _examine(table: Table, problem: Problem) -> list[Finding]:
    features = table.frame.loc[problem.X.index, problem.features]
    return [
        *checks.find_leaks(features, problem.y, problem.labels),
        *checks.find_missing_codes(table.frame[[problem.settings.target, *problem.features]]),
        *problem.findings,
        *(Finding("reading", note) for note in table.notes),
    ]


def _judge(comparison: Comparison) -> list[Finding]:
    findings = [Finding("no-score", f"{name}: {why}") for name, why in comparison.failures.items()]
    if not comparison.beats_baseline:
        message = (
            "The winner is not clearly better than the baseline, which ignores the features: "
            "they say little about the target, or there are too few rows to tell."
        )
        findings.append(Finding("baseline", message, serious=True))
    return findings


def _describe_effort(effort: Effort, n_rows: int, families: dict[str, Family]) -> list[str]:
    limits = []
    if effort.rows < n_rows:
        limits.append(f"All families were compared on one sample of about {effort.rows:,} rows.")
    for name, tuning in effort.tunings.items():
        if tuning.most_rows and families[name].grid:
            limits.append(f"{name} was tuned on {tuning.most_rows:,} rows of each training fold.")
    return limits


def _describe_shortfalls(winner: Winner, whole: Problem, n_planned: int) -> list[str]:
    n_done = len(winner.result.splits)
    shortfalls = {
        f"Time ran out after {n_done} of {n_planned} folds.": n_done < n_planned,
        "The parameters are those that most folds chose, as there was no time to tune again.": (
            bool(winner.family.grid) and winner.search is None
        ),
        f"The saved model was fitted on {winner.fitted_rows:,} rows, for lack of time.": (
            winner.fitted_rows < len(whole.y)
        ),
    }
    return [sentence for sentence, holds in shortfalls.items() if holds]


def _model(
    table: Table, reading: Reading, whole: Problem, winner: Winner, threshold: Threshold | None
) -> Model:
    lacks_probabilities = whole.labels and winner.result.probabilities is None
    categories = [each.column for each in whole.inputs if each.kind == "category"]
    return Model(
        pipeline=winner.pipeline,
        target=whole.settings.target,
        labels=whole.labels,
        threshold=threshold.value if threshold else None,
        calibration=calibrate(winner.result, winner.problem) if lacks_probabilities else (1.0, 0.0),
        inputs=whole.inputs,
        identifiers=[
            name
            for name, column in table.columns.items()
            if column.kind == "identifier" or whole.dropped.get(name) == "the group"
        ],
        columns=table.columns,
        spellings={name: table.frame[name].dropna().unique().tolist() for name in categories},
        had_header=table.source["header"],
        missing=list(reading.missing),
    )
