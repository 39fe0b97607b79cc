"""Runs a study: reads the table, plans, compares, fits the winner and writes the files."""

import hashlib
import math
import sys
import time
import warnings
from contextlib import suppress
from dataclasses import dataclass, field, replace
from os import PathLike, fspath
from pathlib import Path

import pandas as pd
from sklearn.pipeline import Pipeline

from foldwise._compat.autologging import without_autologging
from foldwise._engine import route_warnings
from foldwise._nested.flat import allow_for_all_rows
from foldwise._nested.results import Comparison
from foldwise._runners.thread_limits import joblib_on_this_machine
from foldwise._utils.process_state import print_if_open
from foldwise._utils.text import counted
from foldwise.study import _checks as checks
from foldwise.study import _diagnostics as diagnostics
from foldwise.study._calibration import calibrate
from foldwise.study._held_out import HeldOutPredictions
from foldwise.study._model import Model
from foldwise.study._plan import StudyPlan, plan_rough_study, plan_study
from foldwise.study._prediction_interval import error_quantiles
from foldwise.study._problem.build import build_problem
from foldwise.study._problem.features import as_labels
from foldwise.study._problem.problem import StudyProblem
from foldwise.study._result import HoldoutScore, Study
from foldwise.study._runner import StudyRunner
from foldwise.study._script import write_script
from foldwise.study._settings import FORMAT_VERSION, Finding, Settings
from foldwise.study._threshold import choose_threshold
from foldwise.study._winner import Winner
from foldwise.study.storage import StudyFolder, save_model, write_json
from foldwise.tables._errors import InputError
from foldwise.tables._options import READING_VERSION, ReadOptions
from foldwise.tables._write import to_csv
from foldwise.tables.table import Source, Table, read_table

# Rough estimates of what to reserve of a time limit: for saving the model and drawing the plots,
# and for what follows the last plot.
_WRITING_SECONDS = 3.0
_CLOSING_SECONDS = 1.2
# The comparison's share of the time left; the rest is for the final fit.
_COMPARING = 0.7
# How many of its training rows the final model is scored on.
_SCORED_ROWS = 2000


@dataclass(frozen=True)
class RunOptions:
    """Where and how a study runs. None of it changes the results."""

    out: str | PathLike[str] | None = None
    overwrite: bool = False
    n_jobs: int | None = -1
    progress: bool = True
    started: float = field(default_factory=time.monotonic)

    def log(self, message: str) -> None:
        """Report progress on standard error."""
        if self.progress:
            print_if_open(f"[{time.monotonic() - self.started:5.1f} s] {message}", sys.stderr)


@route_warnings()
@without_autologging()
def run_study(
    source: Source, settings: Settings, reading: ReadOptions, options: RunOptions
) -> Study:
    """Run a study and, if it has a folder, write its files."""
    deadline = options.started + (settings.max_time or math.inf)
    table = read_table(source, reading)
    plan = plan_study(build_problem(table, settings))
    folder = None
    if options.out is not None:
        folder = StudyFolder(options.out, _identity(table, plan), options.overwrite)
    writing = min(_WRITING_SECONDS, (settings.max_time or 0) / 5) if folder else 0
    checkpoint = folder.checkpoint if folder else None
    has_custom = any(family.is_custom for family in plan.families.values())
    runner = StudyRunner(
        options.n_jobs, options.progress, checkpoint, deadline - writing, has_custom
    )
    options.log(f"Comparing {', '.join(plan.families)} on {counted(len(plan.compared.y), 'row')}.")
    # Candidates' warnings, such as of slow convergence, are noise here: their scores decide.
    with warnings.catch_warnings(action="ignore"):
        plan, comparison = _compare(runner, plan)
        options.log(f"Fitting and examining the winner, {comparison.best_name}.")
        winner = Winner(comparison, plan.families, plan.compared, runner)
        path = fspath(source) if isinstance(source, str | PathLike) else None
        study = _build_study(path, reading, table, plan, winner)
        if folder is None:
            _add_diagnostics(study, winner)
            return study
        with folder.replacing() as staging:
            save_model(study.model, staging)
            _add_diagnostics(study, winner)
            options.log("Writing the report.")
            _write_results(study, staging, deadline - _CLOSING_SECONDS)
    return study


def _add_diagnostics(study: Study, winner: Winner) -> None:
    study.other = diagnostics.score_other_strategy(winner)
    for finding in study.findings:
        column = finding.columns[0] if finding.kind == "strong-column" else None
        if column and (result := diagnostics.score_without(winner, column)):
            study.without = column, result
    study.curve, study.importances = diagnostics.curve_and_importances(winner)


def _write_results(study: Study, folder: Path, deadline: float) -> None:
    write_json(folder / "results.json", study.to_dict())
    leaderboard = to_csv(study.leaderboard.assign(format_version=FORMAT_VERSION))
    (folder / "leaderboard.csv").write_text(leaderboard, encoding="utf-8")
    (folder / "report.html").write_text(study.to_html(deadline), encoding="utf-8")


def _compare(runner: StudyRunner, plan: StudyPlan) -> tuple[StudyPlan, Comparison]:
    """Return the comparison and its plan: a rough one, if time ran out with nothing scored."""
    if runner.seconds_left() > 0:
        with suppress(TimeoutError):
            return plan, _run_plan(runner, plan)
    plan = plan_rough_study(plan)
    return plan, _run_plan(replace(runner, deadline=math.inf), plan)


def _run_plan(runner: StudyRunner, plan: StudyPlan) -> Comparison:
    try:
        return runner.compare(
            plan.families.values(), plan.compared, plan.splits, _COMPARING * runner.seconds_left()
        )
    except ValueError as error:  # Every family failed, or the checkpoint is damaged.
        raise InputError(" ".join(str(error).split())) from error


def _identity(table: Table, plan: StudyPlan) -> str:
    """Return a digest of the table and the settings, apart from the time limit.

    It is stored in the study's folder, so it must stay the same from release to release.
    """
    settings = plan.whole.settings
    config = Path(settings.config).read_bytes() if settings.config else None
    described = (list(table.columns), replace(settings, max_time=None, config=None), config)
    digest = hashlib.sha256(ascii(described).encode())
    if table.given_kinds:
        digest.update(ascii(table.given_kinds).encode())
    digest.update(pd.util.hash_pandas_object(table.frame, index=False).to_numpy().tobytes())
    # The checkpoint is named by the start alone, and so serves whatever these are.
    later = {name: getattr(settings, name) for name in ("simple", *settings.threshold_options)}
    return digest.hexdigest() + "".join(f" {k}={v!r}" for k, v in later.items() if v)


def _build_study(
    path: str | None, reading: ReadOptions, table: Table, plan: StudyPlan, winner: Winner
) -> Study:
    """Fit the winner and assemble the result. `path` is None for a data frame."""
    whole, comparison = plan.whole, winner.comparison
    test: HoldoutScore | None = None
    if plan.held is not None:
        winner.fit_on(plan.kept)
        score = diagnostics.score_copies(winner.pipeline, [plan.held.X], plan.held)[0]
        test = {"rows": len(plan.held.y), "score": score}
    winner.fit_on(whole)
    if whole.strategy.kind != "time":  # There the folds' own spread gives the interval.
        some_rows = plan.compared.sample(_SCORED_ROWS).scored_rows()
        with joblib_on_this_machine():
            allow_for_all_rows(comparison, winner.pipeline, some_rows)
    findings = _table_findings(table, whole) + _comparison_findings(comparison)
    study = Study(
        name=Path(path).name if path else "a data frame",
        table=table,
        problem=whole,
        families=plan.families,
        comparison=comparison,
        model=_build_model(table, reading, whole, winner.pipeline),
        findings=sorted(findings, key=lambda finding: not finding.serious),
        skipped=plan.skipped,
        limits=plan.limits + _describe_shortfalls(winner, whole),
        test=test,
    )
    _add_decisions(study, winner)
    study.script = write_script(path, reading, whole, study.model, study.score)
    return study


def _add_decisions(study: Study, winner: Winner) -> None:
    """Give the model its prediction intervals, or its calibration and threshold."""
    held, model = HeldOutPredictions(winner.result, winner.problem), study.model
    if not model.labels:
        is_skewed = all(family.skewed for family in winner.members)
        model.errors, study.coverage = error_quantiles(held, log=is_skewed)
    elif calibration := calibrate(held):
        model.calibration = calibration.scaling.slope, calibration.scaling.offset
        study.probabilities = held.by_row(calibration.probabilities)
        if len(model.labels) == 2:
            study.threshold = choose_threshold(held, calibration)
            model.threshold = study.threshold.value


def _table_findings(table: Table, problem: StudyProblem) -> list[Finding]:
    strong = checks.find_strong_column(problem)
    notes = (Finding("reading", note) for note in table.notes)
    return [*problem.findings, *([strong] if strong else []), *notes]


def _comparison_findings(comparison: Comparison) -> list[Finding]:
    findings = [Finding("no-score", f"{name}: {why}") for name, why in comparison.failures.items()]
    if not comparison.beats_baseline:
        message = (
            "The winner is not clearly better than the baseline, which ignores the features: "
            "they say little about the target, or there are too few rows to tell."
        )
        findings.append(Finding("baseline", message, serious=True))
    return findings


def _describe_shortfalls(winner: Winner, whole: StudyProblem) -> list[str]:
    shortfalls = []
    for name, family in winner.families.items():
        result, n_all = winner.comparison.results.get(name), len(family.candidates)
        if result and (n_done := len(result.search.params)) < n_all:
            shortfalls.append(f"Only {n_done} of the {n_all} candidates of {name} were finished.")
    if winner.fitted_rows < len(whole.y):
        shortfalls.append(
            f"The saved model was fitted on {winner.fitted_rows:,} rows, for lack of time."
        )
    return shortfalls


def _build_model(
    table: Table, reading: ReadOptions, whole: StudyProblem, pipeline: Pipeline
) -> Model:
    categories = [item.column for item in whole.inputs if item.kind == "category"]
    numbers = whole.X[
        [item.name for item in whole.inputs if item.kind == "number" and not item.part]
    ]
    return Model(
        pipeline=pipeline,
        target=whole.settings.target,
        labels=whole.labels,
        threshold=None,
        calibration=(1.0, 0.0),
        inputs=whole.inputs,
        identifiers=[
            name
            for name, column in table.columns.items()
            if column.kind == "identifier" or whole.dropped.get(name) == "the group"
        ],
        columns=table.columns,
        spellings={
            name: as_labels(table.frame[name].dropna()).unique().tolist() for name in categories
        },
        had_header=table.source["header"],
        missing=[*reading.missing, *whole.missing_codes],
        ranges={
            name: (low, high)
            for name, low, high in zip(numbers, numbers.min(), numbers.max(), strict=True)
            if low <= high
        },
        reading_version=READING_VERSION,
        thresholds_probabilities=True,
    )
