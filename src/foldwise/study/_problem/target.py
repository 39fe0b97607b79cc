"""What is to be predicted, and by which metric it is judged."""

import numpy as np
import pandas as pd

from foldwise._metrics.facts import METRICS, SHORT_NAMES, MetricFacts
from foldwise.study._settings import Settings
from foldwise.tables._errors import InputError, check_choice, option, option_name, suggest
from foldwise.tables._names import label_key, tidy
from foldwise.tables._parse.columns import Column
from foldwise.tables._parse.numbers import parse_number

MAX_CLASSES = 200
_AFFIRMATIVE = frozenset({"1", "yes", "y", "true", "t", "positive", "pos"})


def choose_task(values: pd.Series, column: Column, asked: str | None) -> tuple[str, str]:
    """Return the task and the reason for it."""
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
    elif distinct == 2 or (distinct <= min(10, len(values) / 5) and (values % 1 == 0).all()):
        task, reason = "classification", f"the target has only {distinct} values"
    else:
        task, reason = "regression", f"the target has {distinct:,} different numbers"
    if task == "classification" and distinct > min(MAX_CLASSES, len(values) / 2):
        raise InputError(
            f"The target {name!r} has {distinct:,} different values in {len(values):,} rows, such "
            f"as {_example_label(values)!r}: too many for classes. Choose another column, merge "
            f"its values, or if it is a number with words among it, name those with "
            f"{option('missing')}."
        )
    return task, reason


def _example_label(values: pd.Series) -> str:
    texts = as_labels(values).value_counts().index
    return str(next((text for text in texts if np.isnan(parse_number(text, "."))), texts[0]))[:60]


def as_labels(values: pd.Series) -> pd.Series:
    """Return the values as the user writes them: 3, not 3.0."""
    return values if values.dtype == object else values.map("{:.15g}".format).astype(object)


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
    asked = settings.metric.casefold().replace("-", "_")
    name = SHORT_NAMES.get(asked, asked)
    check_choice(option_name("metric"), name, METRICS)
    suitable = [metric.name for metric in METRICS.values() if metric.suits(n_classes)]
    if name not in suitable:
        target = f"{n_classes} classes" if n_classes else "regression"
        raise InputError(
            f"{option('metric', settings.metric)} does not suit {target}. Change "
            f"{option('task')}, or choose from {', '.join(suitable)}."
        )
    return METRICS[name]
