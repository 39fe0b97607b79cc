"""Reads new rows by the rules that a model's own table was read by."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from foldwise._utils.text import counted, listed
from foldwise.study._problem.features import as_labels
from foldwise.tables._errors import InputError, option
from foldwise.tables._names import label_key, match_name
from foldwise.tables._options import ReadOptions
from foldwise.tables._parse.parser import as_text
from foldwise.tables._read.layout import Layout
from foldwise.tables.table import Source, Table, load_batches, parse_cells

if TYPE_CHECKING:
    from foldwise.study._model import Model


class NewRowReader:
    """Reads one source for one model."""

    def __init__(self, model: "Model", reading: ReadOptions | None) -> None:
        self._model, self._columns = model, dict(model.columns)
        self._reading = (reading or ReadOptions()).also_missing(model.missing)
        self._needed = list(dict.fromkeys(item.column for item in model.inputs))
        self._formats: dict[tuple[str, str], str] = {}

    def read(self, source: Source) -> Iterator[tuple[pd.DataFrame, Table]]:
        """Yield the cells and the parsed table: of a large file, a batch of rows at a time."""
        model, needed = self._model, self._needed
        for i, (layout, described) in enumerate(self._load(source)):
            cells = self._rename_columns(layout, needed)
            bare = replace(layout, frame=cells[needed], notes=[])
            table = parse_cells(
                bare, described, self._reading, self._columns, model.reading_version
            )
            self._keep_formats(table)
            for name, known in model.spellings.items():
                values = as_labels(table.frame[name])
                was_numbers = cells[name].dtype.kind in "iuf" and model.reading_version > 1
                values = _match_digits(values, known) if was_numbers else values
                table.frame[name] = _match_spelling(values, known, table.notes)
            notes = table.notes + self._unusual_columns(table)
            if i or described.get("continues"):
                notes = [
                    f"Lines {cells.index[0]:,} to {cells.index[-1]:,}: {note}" for note in notes
                ]
            table.notes = layout.notes + notes
            yield cells, table

    def _load(self, source: Source) -> Iterator[tuple[Layout, dict[str, Any]]]:
        """Read a file without a header if the study's had none, unless it starts with our names."""
        reading, version = self._reading, self._model.reading_version
        if not self._model.had_header and reading.header is None:
            headless = replace(reading, header=0)
            with closing(load_batches(source, headless, (), version)) as batches:
                first_row = as_text(next(batches)[0].frame.iloc[0])
            if not set(self._needed) <= set(first_row):
                return load_batches(source, headless, (), version)
        return load_batches(source, reading, tuple(self._needed), version)

    def _keep_formats(self, table: Table) -> None:
        """Read later batches as this one, and refuse one which shows that to have been wrong."""
        for name, column in table.columns.items():
            for field in ("decimal", "dates"):
                if (found := getattr(column, field)) is None:
                    continue
                if (earlier := self._formats.setdefault((name, field), found)) != found:
                    raise InputError(
                        f"Column {name!r} was read with {option(field, earlier)}, but its values "
                        f"from line {table.frame.index[0]:,} on need {option(field, found)}. Pass "
                        "the one that is right, or write them all one way."
                    )
                self._columns[name] = replace(self._columns[name], **{field: found})

    def _unusual_columns(self, table: Table) -> list[str]:
        """Name the columns that are wholly blank, or far from what the model has seen."""
        notes = []
        if blank := [name for name, c in table.columns.items() if c.missing == len(table.frame)]:
            notes.append(f"Blank in every row, so the predictions do without: {listed(blank, 10)}.")
        for name, (low, high) in self._model.ranges.items():
            values = table.frame[name].to_numpy()
            if len(far := values[(values < 2 * low - high) | (values > 2 * high - low)]):
                notes.append(
                    f"Column {name!r} has {counted(len(far), 'value')} far outside the training "
                    f"range of {low:.6g} to {high:.6g}, such as {far[0]:.6g}. Check its unit."
                )
        return notes

    def _rename_columns(self, layout: Layout, needed: list[str]) -> pd.DataFrame:
        """Return the cells under the names that the model knows them by."""
        cells = layout.frame
        if not layout.has_header:
            everything = list(self._model.columns)
            for names in (everything, [name for name in everything if name != self._model.target]):
                if cells.shape[1] <= len(names) <= layout.width:
                    named = cells.set_axis(names[: cells.shape[1]], axis="columns")
                    return named.reindex(columns=names, fill_value="")
            raise InputError(
                f"The file has no header, so its columns are taken by position, but it has "
                f"{cells.shape[1]} and the study's table had {len(everything)} with the target. "
                f"Add a header with the names {listed(needed)}."
            )
        found = {
            name: match_name(name, cells.columns) for name in [*needed, *self._model.identifiers]
        }
        if lacking := [name for name in needed if found[name] is None]:
            raise InputError(
                f"The table lacks {counted(len(lacking), 'column')} that the model needs: "
                f"{listed(lacking, 10)}. A column may be blank, but it must be there."
            )
        return pd.DataFrame({name: cells[theirs] for name, theirs in found.items() if theirs})


def _match_digits(values: pd.Series, known: list[str]) -> pd.Series:
    """Give labels such as 007 their spelling back, after a data frame has held them as numbers."""
    labels = pd.Series(known, dtype=object)
    as_numbers = as_labels(pd.to_numeric(labels, errors="coerce").astype(float))
    used = as_numbers.isin(values.dropna())
    if len(alike := labels[used & as_numbers.duplicated(keep=False)]):
        raise InputError(
            f"Column {values.name!r} holds numbers, which cannot tell the labels {listed(alike)} "
            "apart. Pass the file's path, or read that column as text."
        )
    spelling = dict(zip(as_numbers[used], labels[used], strict=True))
    return values.map(lambda text: spelling.get(text, text)).astype(object)


def _match_spelling(values: pd.Series, known: list[str], notes: list[str]) -> pd.Series:
    """Spell categories as the study's table did."""
    usual = {label_key(label): label for label in known}
    exact = set(known)
    codes, labels = pd.factorize(values)
    spelled = [label if label in exact else usual.get(label_key(label), label) for label in labels]
    if unseen := [label for label in spelled if label not in exact]:
        notes.append(
            f"Column {values.name!r} has values that the model never saw: {listed(unseen)}."
        )
    # A missing value has the code -1.
    return pd.Series(np.array([*spelled, np.nan], dtype=object)[codes], values.index, object)
