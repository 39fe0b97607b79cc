"""From a table and the user's settings to the rows, inputs, target and split of a study."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from foldwise._splitters import join_groups
from foldwise._utils.text import counted, listed
from foldwise._utils.typing import Array, ArrayLike
from foldwise.study._problem.detect_groups import repeats_are_natural, row_codes
from foldwise.study._problem.features import Input, as_labels, model_input
from foldwise.study._problem.inputs import InputChooser
from foldwise.study._problem.missing_codes import blank_missing_codes
from foldwise.study._problem.problem import StudyProblem
from foldwise.study._problem.strategy import SplitStrategy, choose_strategies
from foldwise.study._problem.target import (
    check_target,
    choose_metric,
    choose_task,
    order_labels,
    with_distinct_spellings,
)
from foldwise.study._settings import Finding, Settings
from foldwise.tables._errors import InputError, option, option_name
from foldwise.tables._names import find_column
from foldwise.tables.table import Table

MIN_ROWS = 20
_MIN_IN_CLASS = 5


def build_problem(table: Table, settings: Settings) -> StudyProblem:
    """Decide what is predicted from what, on which rows, and how they are split."""
    settings = _resolve_names(settings, list(table.columns))
    findings: list[Finding] = []
    frame, missing_codes = blank_missing_codes(
        table.frame, _undecided_numbers(table, settings), findings
    )
    frame = _keep_rows(frame, frame[settings.target].notna(), "with no target", findings)
    if settings.weight:
        frame = _keep_rows(
            frame, _check_weights(frame[settings.weight]), "with no weight", findings
        )
    frame = with_distinct_spellings(table, frame, settings.target, findings)
    task, task_reason = choose_task(frame[settings.target], table, settings)
    if task == "classification":
        frame = _without_rare_classes(frame, settings.target, findings)
    elif settings.positive is not None:
        raise InputError(f"{option_name('positive')} needs two classes, and this is a regression.")

    measured = {
        n for n, c in table.columns.items() if c.unit or table.given_kinds.get(n) == "number"
    }
    strategy, other = choose_strategies(frame, measured, settings)
    if settings.gap and strategy.kind != "time":
        raise InputError(
            f"{option_name('gap')} needs a split in time. Give {option('time')} with a column, or "
            f"{option('split', 'time')}."
        )
    if strategy.kind == "time" and strategy.groups is not None:
        _keep_rows(frame, strategy.groups >= 0, "with no date", findings)
        rows = strategy.rows_in_order()
        frame, strategy, other = frame.iloc[rows], strategy.take(rows), other and other.take(rows)

    y, labels = _encode_target(frame[settings.target], task, settings)
    metric = choose_metric(settings, len(labels))
    check_target(y, labels, metric, settings)
    inputs, dropped = InputChooser(table, frame, settings, strategy, findings).choose(y, labels)
    X = model_input(frame, inputs)
    if strategy.kind != "time":
        strategy = _with_repeats_together(strategy, X, inputs, findings)
    if other and other.kind != "time":
        other = _with_repeats_together(other, X, inputs, [])
    return StudyProblem(
        settings=settings,
        X=X,
        y=y,
        weights=frame[settings.weight].to_numpy(copy=True) if settings.weight else None,
        labels=labels,
        task_reason=task_reason,
        metric=metric,
        inputs=inputs,
        dropped=dropped,
        strategy=strategy,
        other_strategy=other,
        findings=findings,
        missing_codes=missing_codes,
    )


def _undecided_numbers(table: Table, settings: Settings) -> list[str]:
    """Return the columns of numbers on which the user has not decided."""
    decided = {*table.given_kinds, *settings.keep, *settings.drop}
    decided |= {name for name in (settings.weight, settings.group, settings.time) if name}
    return [
        n for n, column in table.columns.items() if column.kind == "number" and n not in decided
    ]


def _resolve_names(settings: Settings, names: list[str]) -> Settings:
    found: dict[str, Any] = {}
    for keyword in ("target", "weight", "group", "time"):
        if (wanted := getattr(settings, keyword)) is not None:
            found[keyword] = find_column(wanted, names, option_name(keyword))
    for keyword in ("drop", "keep"):
        # A comma separates names, unless it belongs to one.
        separate = (
            part
            for given in getattr(settings, keyword)
            for part in ([given] if given in names else given.split(","))
        )
        found[keyword] = tuple(find_column(part, names, option_name(keyword)) for part in separate)
    for keyword, value in found.items():
        if keyword != "target" and found["target"] in np.atleast_1d(value):
            raise InputError(f"{option_name(keyword)} cannot name the target, {found['target']!r}.")
    return replace(settings, **found)


def _keep_rows(
    frame: pd.DataFrame, kept: ArrayLike, why: str, findings: list[Finding]
) -> pd.DataFrame:
    if lost := len(frame) - int(kept.sum()):
        findings.append(Finding("rows-left-out", f"Left out {counted(lost, 'row')} {why}."))
    if len(frame) - lost < MIN_ROWS:
        without = f" without those {why}" if lost else ""
        raise InputError(
            f"The table has {counted(len(frame) - lost, 'row')}{without}, and comparing models "
            f"takes at least {MIN_ROWS}."
        )
    return frame[kept]


def _check_weights(weights: pd.Series) -> pd.Series:
    if weights.dtype.kind != "f" or (weights < 0).any():
        raise InputError(
            f"{option_name('weight')}: {weights.name!r} must hold numbers, none of them negative."
        )
    return weights > 0


def _without_rare_classes(
    frame: pd.DataFrame, target: str, findings: list[Finding]
) -> pd.DataFrame:
    labels = as_labels(frame[target])
    counts = labels.value_counts()
    rare = counts.index[counts < _MIN_IN_CLASS]
    if len(counts) - len(rare) < 2:
        raise InputError(
            f"The target {target!r} needs two classes of at least {_MIN_IN_CLASS} rows, but "
            f"{listed(rare)} fall short. Collect more rows, or merge classes."
        )
    few = min(20, counts.mean() / 2)
    if small := [label for label, count in counts.items() if _MIN_IN_CLASS <= count < few]:
        message = (
            f"Rare classes, with fewer than 20 rows: {listed(small)} (the rarest has "
            f"{counts[small[-1]]}). They are spread over the folds, but are hard to learn or judge."
        )
        findings.append(Finding("rare-class", message, (target,)))
    why = f"of rare classes, which the model will never predict: {listed(rare)}"
    return _keep_rows(frame, ~labels.isin(rare), why, findings)


def _encode_target(values: pd.Series, task: str, settings: Settings) -> tuple[Array, list[str]]:
    if task == "regression":
        return values.to_numpy(copy=True), []
    labels = order_labels(values, settings.positive)
    return pd.Index(labels).get_indexer(as_labels(values)), labels


def _with_repeats_together(
    strategy: SplitStrategy, X: pd.DataFrame, inputs: list[Input], findings: list[Finding]
) -> SplitStrategy:
    records = row_codes(X)
    n_repeats = len(X) - int(records.max()) - 1
    has_text = any(item.kind == "text" for item in inputs)
    if not n_repeats or (not has_text and repeats_are_natural(X, n_repeats)):
        return strategy
    groups = records
    if strategy.groups is not None:
        groups = join_groups(strategy.groups, records)
    if strategy.groups is not None and groups.max() < strategy.groups.max() / 2:
        return strategy  # Joining groups that share a row would leave too few groups.
    message = (
        f"Found {counted(n_repeats, 'repeat')} of an earlier row's features. Repeats stay in one "
        "fold, or a model would be scored on rows that it has seen."
    )
    findings.append(Finding("repeats", message))
    return replace(strategy, groups=groups)
