"""What is to be predicted, and by which metric it is judged."""

import math

import numpy as np
import pandas as pd

from foldwise._metrics.facts import METRICS, SHORT_NAMES, MetricFacts
from foldwise._utils.text import listed
from foldwise._utils.typing import Array
from foldwise.study._problem.association import as_outcome, explained_share
from foldwise.study._problem.features import as_labels
from foldwise.study._settings import Finding, Settings
from foldwise.tables._errors import InputError, check_choice, option, option_name, suggest
from foldwise.tables._names import label_key, tidy
from foldwise.tables._parse.numbers import parse_number
from foldwise.tables.table import Table

MAX_CLASSES = 200
_AFFIRMATIVE = frozenset({"1", "yes", "y", "true", "t", "positive", "pos"})
_ANSWERS = _AFFIRMATIVE | {"no", "n", "false", "f", "negative", "neg"}


def choose_task(values: pd.Series, table: Table, settings: Settings) -> tuple[str, str]:
    """Return the task and the reason for it."""
    column, asked = table.columns[settings.target], settings.task
    name, distinct = column.name, values.nunique()
    if distinct < 2:
        raise InputError(f"The target {name!r} has fewer than two values: nothing to predict.")
    if column.storage == "date":
        raise InputError(f"The target {name!r} holds dates. Predict a number of days instead.")
    if column.storage == "label" and asked == "regression":
        raise InputError(
            f"Regression needs numbers, and {name!r} holds values such as "
            f"{_example_label(values)!r}. If that stands for no value, name it with "
            f"{option('missing')}."
        )
    if asked:
        task, reason = asked, "as asked"
    elif column.storage == "label":
        task, reason = "classification", "the target holds labels"
    else:
        task, reason = _task_for_numbers(values, settings)
    if task == "classification" and distinct > min(MAX_CLASSES, len(values) / 2):
        raise InputError(
            f"The target {name!r} has {distinct:,} different values in {len(values):,} rows, such "
            f"as {_example_label(values)!r}: too many for classes. Choose another column, merge "
            f"its values, or if it is a number with words among it, name those with "
            f"{option('missing')}."
        )
    return task, reason


def _task_for_numbers(values: pd.Series, settings: Settings) -> tuple[str, str]:
    counts = values.value_counts().sort_index()
    if settings.metric is not None:
        task = "regression" if _find_metric(settings.metric).suits(0) else "classification"
        return task, f"the metric is {settings.metric}"
    is_whole = not (counts.index % 1).any()
    if len(counts) > 2 and not (is_whole and len(counts) <= min(10, len(values) / 5)):
        return "regression", f"the target has {len(counts):,} different numbers"
    if _are_counts(counts):
        return "regression", "the target counts from 0, and thins out towards its largest values"
    return "classification", f"the target has only {len(counts)} values"


def _are_counts(counts: pd.Series) -> bool:
    sizes = counts.to_numpy()
    if len(sizes) < 4 or list(counts.index[:3]) != [0, 1, 2] or sizes[-1] > 0.06 * sizes.max():
        return False
    rising, falling = sizes[: sizes.argmax() + 1], sizes[sizes.argmax() :]
    steps_back = np.r_[-np.diff(rising), np.diff(falling)]
    return len(falling) > 2 and bool((steps_back <= 3 * np.sqrt(sizes[1:])).all())


def with_distinct_spellings(
    table: Table, frame: pd.DataFrame, target: str, findings: list[Finding]
) -> pd.DataFrame:
    """Keep classes such as Dm7 and DM7 apart where some other column tells them apart."""
    if target not in table.unmerged or target in table.given_kinds:
        return frame
    written, apart = table.unmerged[target][frame.index], []
    for label, spellings in written.groupby(frame[target]):
        counts = spellings.value_counts()
        common = spellings[spellings.isin(counts.index[counts >= 5])]
        if label_key(label) not in _ANSWERS and _are_distinct(common, frame.drop(columns=target)):
            apart += common.unique().tolist()
    if not apart:
        return frame
    message = (
        f"Kept the classes {listed(apart, 6)} apart, as other columns tell them apart. To merge "
        f"those that differ only in spelling, pass {option('kind', f'{target}=category')}."
    )
    findings.append(Finding("spelling", message, (target,)))
    return frame.assign(**{target: written.where(written.isin(apart), frame[target])})


def _are_distinct(spellings: pd.Series, features: pd.DataFrame) -> bool:
    codes, levels = pd.factorize(spellings)
    if len(levels) < 2:
        return False
    outcome, rows = as_outcome(codes, list(levels)), features.loc[spellings.index]
    # A date, a row number or a source explains a change of habit in typing as well.
    is_one_change = np.count_nonzero(np.diff(codes)) < len(levels)
    return any(
        explained_share(values, outcome) > 0.5
        for _, values in rows.iloc[:, :200].items()
        if values.dtype.kind == "f" or not (is_one_change or values.dtype.kind == "M")
        if not (is_one_change and values.is_monotonic_increasing)
    )


def _example_label(values: pd.Series) -> str:
    texts = as_labels(values).value_counts().index
    return str(next((text for text in texts if np.isnan(parse_number(text, "."))), texts[0]))[:60]


def order_labels(values: pd.Series, positive: str | None) -> list[str]:
    """Return the classes in order; of two, the positive one comes second."""
    labels: list[str] = as_labels(values.drop_duplicates().sort_values()).tolist()
    if len(labels) != 2:
        if positive is not None:
            raise InputError(
                f"{option_name('positive')} needs two classes, and the target has {len(labels)}."
            )
        return labels
    if positive is None:
        counts = as_labels(values).value_counts()
        affirmative = [label for label in labels if label_key(label) in _AFFIRMATIVE]
        chosen = (affirmative or [min(reversed(labels), key=counts.get)])[0]
    else:
        alike = [label for label in labels if label_key(label) == label_key(tidy(positive))]
        if not alike:
            raise InputError(
                f"{option_name('positive')}: no class is {positive!r}. {suggest(positive, labels)}"
            )
        chosen = positive if positive in alike else alike[0]
    return sorted(labels, key=lambda label: label == chosen)


def choose_metric(settings: Settings, n_classes: int) -> MetricFacts:
    """Return the metric asked for, or one that imbalanced classes do not inflate."""
    if settings.metric is None:
        return METRICS[{0: "r2", 2: "roc_auc"}.get(n_classes, "f1_macro")]
    name = _find_metric(settings.metric).name
    suitable = [metric.name for metric in METRICS.values() if metric.suits(n_classes)]
    if name not in suitable:
        target = f"{n_classes} classes" if n_classes else "regression"
        raise InputError(
            f"{option('metric', settings.metric)} does not suit {target}. Change "
            f"{option('task')}, or choose from {', '.join(suitable)}."
        )
    return METRICS[name]


def check_target(y: Array, labels: list[str], metric: MetricFacts, settings: Settings) -> None:
    """Refuse a metric or a threshold that this target cannot have."""
    if metric.takes_logs and y.min() < 0:
        raise InputError(
            f"{option('metric', settings.metric)} takes logarithms, and the target has negative "
            f"values, down to {y.min():g}. Choose another, such as rmse."
        )
    if settings.threshold_options and len(labels) != 2:
        found = f"the target has {len(labels)}" if labels else "this is a regression"
        raise InputError(
            f"{option_name(settings.threshold_options[0])} needs two classes, and {found}."
        )
    if (recall := settings.recall_at_least) and y.sum() < (needed := recall / (1 - recall) - 1e-9):
        raise InputError(
            f"{option('recall_at_least', recall)} takes {math.ceil(needed)} rows of {labels[1]!r} "
            f"to vouch for, and there are {y.sum()}. Ask for less, or collect more rows."
        )


def _find_metric(asked: str) -> MetricFacts:
    key = asked.casefold().replace("-", "_")
    name = SHORT_NAMES.get(key, key)
    check_choice(option_name("metric"), name, METRICS)
    return METRICS[name]
