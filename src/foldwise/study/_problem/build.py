"""From a table and the user's settings to the rows, inputs, target and split of a study."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from foldwise._splitters import join_groups
from foldwise._utils.text import counted, listed
from foldwise._utils.typing import Array, ArrayLike
from foldwise.study._problem.detect_groups import repeats_are_natural, row_codes
from foldwise.study._problem.features import Input, model_input, plan_inputs
from foldwise.study._problem.problem import StudyProblem
from foldwise.study._problem.strategy import SplitStrategy, choose_strategies
from foldwise.study._problem.target import as_labels, choose_metric, choose_task, order_labels
from foldwise.study._settings import Finding, Settings
from foldwise.tables._errors import InputError, command, option, option_name
from foldwise.tables._names import find_column
from foldwise.tables.table import Table

MIN_ROWS = 20
_MIN_IN_CLASS = 5


def build_problem(table: Table, settings: Settings) -> StudyProblem:
    """Decide what is predicted from what, on which rows, and how they are split."""
    settings = _resolve_names(settings, list(table.columns))
    findings: list[Finding] = []
    frame = _keep_rows(
        table.frame, table.frame[settings.target].notna(), "with no target", findings
    )
    if settings.weight:
        frame = _keep_rows(
            frame, _check_weights(frame[settings.weight]), "with no weight", findings
        )
    column = table.columns[settings.target]
    task, task_reason = choose_task(frame[settings.target], column, settings.task)
    if task == "classification":
        frame = _without_rare_classes(frame, settings.target, findings)
    elif settings.positive is not None:
        raise InputError(f"{option_name('positive')} needs two classes, and this is a regression.")

    # A dropped column still tells which rows belong together.
    context = frame.drop(columns=settings.target)
    group_names = [name for name in context if name != settings.weight]
    strategy, other = choose_strategies(context, group_names, settings)
    if settings.gap and strategy.kind != "time":
        raise InputError(
            f"{option_name('gap')} needs a split in time. Give {option('time')} with a column, or "
            f"{option('split', 'time')}."
        )
    if strategy.kind == "time" and strategy.groups is not None:
        _keep_rows(frame, strategy.groups >= 0, "with no date", findings)
        rows = strategy.rows_in_order()
        frame, strategy, other = frame.iloc[rows], strategy.take(rows), other and other.take(rows)

    inputs, dropped = _choose_inputs(table, frame, settings, strategy)
    X = model_input(frame, inputs)
    y, labels = _encode_target(frame[settings.target], task, settings)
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
        metric=choose_metric(settings, len(labels)),
        inputs=inputs,
        dropped=dropped,
        strategy=strategy,
        other_strategy=other,
        findings=findings,
    )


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


def _choose_inputs(
    table: Table, frame: pd.DataFrame, settings: Settings, strategy: SplitStrategy
) -> tuple[list[Input], dict[str, str]]:
    kinds, dropped = {}, {}
    for name, column in table.columns.items():
        if name == settings.target:
            continue
        # A plain time such as a year does not extrapolate; keep it only as the sole feature.
        is_bare_time = strategy.kind == "time" and column.storage != "date" and frame.shape[1] > 2
        reasons = {
            "as asked": name in settings.drop,
            "the weight": name == settings.weight,
            "the group": name == settings.group
            or (strategy.kind, name) == ("group", *strategy.columns),
            "the time": is_bare_time and name in strategy.columns[:1],
            column.kind: column.kind in ("identifier", "constant"),
        }
        reason = next((reason for reason, holds in reasons.items() if holds), None)
        if reason and name not in settings.keep:
            dropped[name] = reason
        elif column.storage == "label":
            kinds[name] = "text" if column.kind == "text" else "category"
        else:
            kinds[name] = column.storage
    inputs = plan_inputs(frame, kinds, forward=strategy.kind == "time")
    used = {item.column for item in inputs}
    dropped |= {name: "a date with no part that recurs" for name in kinds if name not in used}
    if not inputs:
        causes = "; ".join(f"{name!r}: {reason}" for name, reason in list(dropped.items())[:8])
        raise InputError(
            f"No column is left to predict from ({causes or 'the table has only the target'}). "
            f"Check the file with {command('inspect', 'read_table')}, or name a column with "
            f"{option('keep')}."
        )
    return inputs, dropped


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
