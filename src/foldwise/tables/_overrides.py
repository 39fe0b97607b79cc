"""Matches the options that are given for single columns with a table's columns."""

from foldwise.tables._errors import option_name
from foldwise.tables._names import find_column, match_name
from foldwise.tables._options import ReadOptions


def given_kinds(reading: ReadOptions, names: list[str]) -> dict[str, str]:
    """Return the kind of each column for which the user gave one."""
    pairs = (entry.rpartition("=") for entry in reading.kinds)
    return {find_column(name, names, option_name("kind")): kind for name, _, kind in pairs}


def missing_marks(
    reading: ReadOptions, names: list[str], strict: bool
) -> dict[str | None, tuple[str, ...]]:
    """Return the further missing values of single columns, and under None those of all.

    If `strict`, the COLUMN of a ``COLUMN=VALUE`` must exist.
    """
    marks: dict[str | None, tuple[str, ...]] = {None: ()}
    for entry in reading.missing:
        wanted, _, value = entry.rpartition("=")
        if not any(map(str.isalnum, wanted)):  # Such as -200 or <=5.
            name = None
        elif strict:
            name = find_column(wanted, names, option_name("missing"))
        else:
            name = match_name(wanted, names)
        marks[name] = (*marks.get(name, ()), entry if name is None else value)
    return marks
