"""A study's winner, and how it reads new rows."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from foldwise._utils.text import counted, listed
from foldwise.study._decisions import log_probabilities
from foldwise.study._problem.features import Input, as_labels, model_input
from foldwise.tables._errors import InputError
from foldwise.tables._names import label_key, match_name, unique_names
from foldwise.tables._options import ReadOptions
from foldwise.tables._parse.columns import Column
from foldwise.tables._parse.parser import as_text
from foldwise.tables._read.layout import Layout
from foldwise.tables.table import Source, Table, load_cells, parse_cells

_BATCH_ROWS = 20_000


@dataclass
class Model:
    """The winner of a study, fitted on all its rows.

    It is a `Study`'s ``model``, and what `load_model` returns.

    Attributes
    ----------
    pipeline : sklearn.pipeline.Pipeline
        Takes what `prepare` returns. For classes it predicts positions in `labels`.
    target : str
        The column that it predicts.
    labels : list of str
        The classes as the table spells them; of two, the positive one is second. Empty for
        regression.
    threshold : float or None
        The probability or decision value from which `predict` gives the positive class. None
        leaves the decision to the pipeline.
    calibration : (float, float)
        The slope and offset that turn decision values into probabilities, for a pipeline without
        ``predict_proba``.
    inputs : list
        For each column that `pipeline` takes, its ``name``, its ``kind``, the table's ``column``
        that it comes from and, of a date, the ``part``.
    identifiers : list of str
        The columns that `predict` copies into its result.
    columns : dict of str to Column
        How each column of the study's table was read. New rows are read in the same way.
    spellings : dict of str to list of str
        The values that each categorical column had.
    had_header : bool
        Whether the study's table named its columns.
    missing : list of str
        The further values that stood for a missing one.
    ranges : dict of str to (float, float)
        The least and the greatest value that each column of numbers had.
    reading_version : int
        The version of the rules by which its table was read.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from foldwise import select
    >>> iris = load_iris(as_frame=True).frame
    >>> model = select(iris, target="target", models=["linear"], progress=False).model
    >>> model.predict(iris.tail(1))["prediction"].tolist()
    [2]
    """

    # The other fields' names are keys of model.json, so saved models depend on them.
    pipeline: Pipeline
    target: str
    labels: list[str]
    threshold: float | None
    calibration: tuple[float, float]
    inputs: list[Input]
    identifiers: list[str]
    columns: dict[str, Column]
    spellings: dict[str, list[str]]
    had_header: bool
    missing: list[str]
    # The defaults are those of a model that was saved in format 1.
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    reading_version: int = 1

    def predict(self, source: Source, reading: ReadOptions | None = None) -> pd.DataFrame:
        """Return each row's identifiers, its ``prediction`` and, for classes, probabilities.

        Parameters
        ----------
        source : str, path or pandas.DataFrame
            Rows with the model's columns, in any order and among any others.
        reading : ReadOptions, optional
            How to read the file where that is ambiguous.

        Returns
        -------
        pandas.DataFrame
            With the index of a data frame that was passed. Its ``attrs["notes"]`` say what was
            skipped or not recognised.
        """
        cells, table = self._read(source, reading)
        X = model_input(table.frame, self.inputs)
        batches = (X.iloc[i : i + _BATCH_ROWS] for i in range(0, len(X), _BATCH_ROWS))
        predicted = pd.concat(map(self._predict_batch, batches))
        known = cells[[name for name in self.identifiers if name in cells]]
        names = unique_names([*predicted, *known])
        known = known.set_axis(names[predicted.shape[1] :], axis="columns")
        result = pd.concat([known, predicted], axis="columns")
        index = source.index if isinstance(source, pd.DataFrame) else pd.RangeIndex(len(result))
        result = result.set_axis(index)
        result.attrs["notes"] = table.notes
        return result

    def prepare(self, source: Source, reading: ReadOptions | None = None) -> pd.DataFrame:
        """Return the rows as `pipeline` takes them.

        Parameters
        ----------
        source : str, path or pandas.DataFrame
            Rows with the model's columns, in any order and among any others.
        reading : ReadOptions, optional
            How to read the file where that is ambiguous.

        Returns
        -------
        pandas.DataFrame
            The parsed features, with each date expanded into numbers.
        """
        return model_input(self._read(source, reading)[1].frame, self.inputs)

    def _read(self, source: Source, reading: ReadOptions | None) -> tuple[pd.DataFrame, Table]:
        reading = (reading or ReadOptions()).also_missing(self.missing)
        needed = list(dict.fromkeys(item.column for item in self.inputs))
        if not self.had_header and reading.header is None:
            layout, described = self._load_without_header(source, reading, needed)
        else:
            layout, described = load_cells(source, reading, tuple(needed), self.reading_version)
        cells = self._rename_columns(layout, needed)
        layout = replace(layout, frame=cells[needed])
        table = parse_cells(layout, described, reading, self.columns, self.reading_version)
        for name, known in self.spellings.items():
            table.frame[name] = _match_spelling(as_labels(table.frame[name]), known, table.notes)
        table.notes += self._unusual_columns(table)
        return cells, table

    def _unusual_columns(self, table: Table) -> list[str]:
        """Name the columns that are wholly blank, or far from what the model has seen."""
        notes = []
        if blank := [name for name, c in table.columns.items() if c.missing == len(table.frame)]:
            notes.append(f"Blank in every row, so the predictions do without: {listed(blank, 10)}.")
        for name, (low, high) in self.ranges.items():
            values = table.frame[name].to_numpy()
            if len(far := values[(values < 2 * low - high) | (values > 2 * high - low)]):
                notes.append(
                    f"Column {name!r} has {counted(len(far), 'value')} far outside the training "
                    f"range of {low:.6g} to {high:.6g}, such as {far[0]:.6g}. Check its unit."
                )
        return notes

    def _load_without_header(
        self, source: Source, reading: ReadOptions, needed: list[str]
    ) -> tuple[Layout, dict[str, Any]]:
        """Read a file without a header, like the study's, unless it starts with our names."""
        layout, described = load_cells(source, replace(reading, header=0), (), self.reading_version)
        if set(needed) <= set(as_text(layout.frame.iloc[0])):
            return load_cells(source, reading, tuple(needed), self.reading_version)
        return layout, described

    def _rename_columns(self, layout: Layout, needed: list[str]) -> pd.DataFrame:
        """Return the cells under the names that the model knows them by."""
        cells = layout.frame
        if not layout.has_header:
            everything = list(self.columns)
            for names in (everything, [name for name in everything if name != self.target]):
                if cells.shape[1] <= len(names) <= layout.width:
                    named = cells.set_axis(names[: cells.shape[1]], axis="columns")
                    return named.reindex(columns=names, fill_value="")
            raise InputError(
                f"The file has no header, so its columns are taken by position, but it has "
                f"{cells.shape[1]} and the study's table had {len(everything)} with the target. "
                f"Add a header with the names {listed(needed)}."
            )
        found = {name: match_name(name, cells.columns) for name in [*needed, *self.identifiers]}
        if lacking := [name for name in needed if found[name] is None]:
            raise InputError(
                f"The table lacks {counted(len(lacking), 'column')} that the model needs: "
                f"{listed(lacking, 10)}. A column may be blank, but it must be there."
            )
        return pd.DataFrame({name: cells[theirs] for name, theirs in found.items() if theirs})

    def _predict_batch(self, X: pd.DataFrame) -> pd.DataFrame:
        if not self.labels:
            return pd.DataFrame({"prediction": np.ravel(self.pipeline.predict(X))}, X.index)
        encoded, model = self.pipeline[:-1].transform(X), self.pipeline[-1]
        chosen = model.predict(encoded)
        probabilities = np.zeros((len(X), len(self.labels)))
        if hasattr(model, "predict_proba"):
            probabilities[:, model.classes_] = model.predict_proba(encoded)
            scores = probabilities[:, -1]
        elif hasattr(model, "decision_function"):
            scores = model.decision_function(encoded)
            probabilities[:, model.classes_] = np.exp(log_probabilities(scores, *self.calibration))
        else:
            probabilities[np.arange(len(X)), chosen] = 1
        if self.threshold is not None:
            chosen = (scores >= self.threshold).astype(int)
        labels = pd.Series(self.labels)
        if self.columns[self.target].storage == "number":
            labels = pd.to_numeric(labels)
        elif set(self.labels) == {"False", "True"}:
            labels = labels == "True"
        predicted = pd.DataFrame(
            probabilities, X.index, [f"probability_{label}" for label in self.labels]
        )
        predicted.insert(0, "prediction", labels.to_numpy()[chosen])
        return predicted


def _match_spelling(values: pd.Series, known: list[str], notes: list[str]) -> pd.Series:
    """Spell categories as the study's table did."""
    usual = {label_key(label): label for label in known}
    exact = set(known)
    spelling = {
        label: label if label in exact else usual.get(label_key(label), label)
        for label in values.dropna().unique()
    }
    if unseen := [label for label in spelling.values() if label not in exact]:
        notes.append(
            f"Column {values.name!r} has values that the model never saw: {listed(unseen)}."
        )
    return values.map(spelling).astype(object)
