"""Results as text for a terminal."""

import shutil
import textwrap
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from foldwise._utils.text import aligned, counted, listed, printable

if TYPE_CHECKING:
    from foldwise.study._result import Study
    from foldwise.tables.table import Table


def describe_table(table: "Table") -> Iterator[str]:
    """Yield the lines of ``foldwise inspect``."""
    from foldwise.tables._parse.dates import is_time_of_day

    how = ", ".join(f"{key} {value!r}" for key, value in table.source.items() if key != "header")
    yield f"{counted(len(table.frame), 'row')}, {counted(len(table.columns), 'column')} ({how})"
    yield ""
    rows = [("name", "kind", "missing", "distinct", "values")]
    for name, column in table.columns.items():
        values = table.frame[name].dropna()
        if column.storage == "label" or values.empty:
            shown = listed([text[:24] for text in values.value_counts().index[:3]])
        else:
            style = ".10g" if column.storage == "number" else "%Y-%m-%d"
            style = "%H:%M:%S" if column.storage == "date" and is_time_of_day(values) else style
            shown = f"{values.min():{style}} to {values.max():{style}}"
            shown += f" ({column.unit})" if column.unit else ""
        rows.append((name, column.kind, f"{column.missing:,}", f"{column.distinct:,}", shown))
    yield from _table(rows)
    yield from _section("Notes", table.notes)


def describe_study(study: "Study") -> Iterator[str]:
    """Yield the lines of ``foldwise select``."""
    from foldwise._nested.verdict import standings

    yield from _wrapped(" ".join([study.verdict, *study.remarks()]))
    yield ""
    header = ("model", study.problem.metric.name, "95% interval", "seconds", "")
    yield from _table([header, *standings(study.comparison)])
    yield from _section("Findings", [finding.message for finding in study.findings])
    yield from _section("Choices", [f"{topic}: {text}" for topic, text in study.choices()])


def _table(rows: Sequence[Sequence[str]]) -> list[str]:
    return aligned([[printable(cell) for cell in row] for row in rows])


def _section(title: str, items: list[str]) -> Iterator[str]:
    if items:
        yield from ("", title)
    for item in items:
        yield from _wrapped(item, "- ")


def _wrapped(text: str, bullet: str = "") -> list[str]:
    return textwrap.wrap(
        bullet + printable(text),
        min(shutil.get_terminal_size((100, 24)).columns, 100),
        subsequent_indent=" " * len(bullet),
        break_on_hyphens=False,
    )
