"""From a finished comparison to the fitted model and the findings."""

from pathlib import Path

from foldwise._nested.results import Comparison
from foldwise.study import _checks as checks
from foldwise.study._decisions import Threshold, calibrate, tune_threshold
from foldwise.study._model import Model
from foldwise.study._plan import StudyPlan
from foldwise.study._problem.problem import StudyProblem
from foldwise.study._result import Study
from foldwise.study._script import write_script
from foldwise.study._settings import Finding
from foldwise.study._winner import Winner, score_copies
from foldwise.tables._options import ReadOptions
from foldwise.tables.table import Table


def conclude(
    path: str | None,
    reading: ReadOptions,
    table: Table,
    plan: StudyPlan,
    comparison: Comparison,
    winner: Winner,
) -> Study:
    """Fit the winner and gather what there is to say. `path` is None for a data frame."""
    whole, test = plan.whole, None
    winner.tune()
    if plan.held is not None:
        winner.fit_on(plan.kept)
        score = score_copies(winner.pipeline, [plan.held.X], plan.held)[0]
        test = {"rows": len(plan.held.y), "score": score}
    winner.fit_on(whole)
    threshold = tune_threshold(comparison.best, plan.compared)
    findings = _examine(table, whole) + _judge(comparison)
    return Study(
        name=Path(path).name if path else "a data frame",
        table=table,
        problem=whole,
        families=plan.families,
        comparison=comparison,
        search=winner.search,
        model=_model(table, reading, whole, winner, threshold),
        threshold=threshold,
        findings=sorted(findings, key=lambda finding: not finding.serious),
        skipped=plan.skipped,
        limits=plan.limits + _describe_shortfalls(winner, whole, len(plan.splits)),
        script=write_script(path, reading, whole, winner.pipeline),
        test=test,
    )


def _examine(table: Table, problem: StudyProblem) -> list[Finding]:
    suspects = [name for name in problem.features if name not in problem.split.columns]
    features = table.frame.loc[problem.X.index, suspects]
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


def _describe_shortfalls(winner: Winner, whole: StudyProblem, n_planned: int) -> list[str]:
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
    table: Table,
    reading: ReadOptions,
    whole: StudyProblem,
    winner: Winner,
    threshold: Threshold | None,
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
