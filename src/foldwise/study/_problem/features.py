"""What a model is given for each column."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from foldwise.tables._names import MISSING_IN_PANDAS, label_key, unique_names
from foldwise.tables._options import READING_VERSION
from foldwise.tables._parse.dates import is_time_of_day


def _hour(times: pd.Series) -> pd.Series:
    return times.dt.hour + times.dt.minute / 60


_DATE_PARTS: dict[str, Callable[[pd.Series], pd.Series]] = {
    "days": lambda times: (times - pd.Timestamp("1970-01-01")) / pd.Timedelta(days=1),
    "season sin": lambda times: np.sin(2 * np.pi * times.dt.day_of_year / 365.25),
    "season cos": lambda times: np.cos(2 * np.pi * times.dt.day_of_year / 365.25),
    "weekday": lambda times: times.dt.day_of_week,
    "hour": _hour,
    "hour sin": lambda times: np.sin(2 * np.pi * _hour(times) / 24),
    "hour cos": lambda times: np.cos(2 * np.pi * _hour(times) / 24),
}


@dataclass(frozen=True)
class Input:
    """One column of the model's input: a column of the table, or one part of a date."""

    name: str
    column: str
    kind: str
    part: str | None = None


def plan_inputs(frame: pd.DataFrame, kinds: dict[str, str], forward: bool) -> list[Input]:
    """Return the inputs that these columns give."""
    planned = [
        (column, kind, part)
        for column, kind in kinds.items()
        for part in (_date_parts(frame[column], forward) if kind == "date" else [None])
    ]
    names = unique_names(f"{column} ({part})" if part else column for column, _, part in planned)
    return [
        Input(name, column, "number" if part else kind, part)
        for name, (column, kind, part) in zip(names, planned, strict=True)
    ]


def _date_parts(times: pd.Series, forward: bool) -> list[str]:
    parts = [part for part, compute in _DATE_PARTS.items() if compute(times).nunique() > 1]
    if is_time_of_day(times):
        return [part for part in parts if part.startswith("hour")]
    # Later dates lie outside all that a model has seen; a season says something once it recurs.
    recurs = times.max() - times.min() > pd.Timedelta(days=700)
    unseen = {"days"} if recurs else {"days", "season sin", "season cos"}
    return [part for part in parts if not (forward and part in unseen)]


def model_input(
    frame: pd.DataFrame, inputs: Sequence[Input], version: int = READING_VERSION
) -> pd.DataFrame:
    """Return the model's input. Each row's depends on that row alone, so nothing can leak."""
    return pd.DataFrame({item.name: _values(frame[item.column], item, version) for item in inputs})


def _values(values: pd.Series, item: Input, version: int) -> pd.Series:
    if item.part:
        return _DATE_PARTS[item.part](values).astype(float)
    if item.kind == "number":
        return values
    labels = as_labels(values).fillna("").astype(object)
    # A file that pandas has read must give the same input, and there these labels are lost.
    lost = [
        text for text in labels.unique() if len(text) < 9 and label_key(text) in MISSING_IN_PANDAS
    ]
    return labels.mask(labels.isin(lost), "") if lost and version > 1 else labels


def as_labels(values: pd.Series) -> pd.Series:
    """Return the values as the user writes them: 3, not 3.0. Missing ones stay missing."""
    if values.dtype == object:
        return values
    return values.map("{:.15g}".format, na_action="ignore").astype(object)
