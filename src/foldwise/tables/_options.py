"""What a user may say about a file, the limits on its size, and the error for a bad one."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass, replace

MAX_BYTES = 200_000_000
MAX_CELLS = 20_000_000
MAX_COLUMNS = 5_000


class InputError(ValueError):
    """A mistake in a table or an option. The message names the cause and the remedy."""


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file. Whatever is left out is worked out from the file.

    Attributes
    ----------
    missing : tuple of str
        Further values that stand for a missing one, such as ``"-200"``.
    header : int, optional
        The line that holds the column names, or 0 if there is none.
    separator, encoding, sheet : str, optional
        The field separator and encoding of a text file, and the sheet of a workbook.
    decimal : {".", ","}, optional
        The decimal mark.
    dates : {"day-first", "month-first"}, optional
        How to read 01/02/2024.

    Examples
    --------
    >>> ReadOptions(missing=("-200",), dates="day-first").dates
    'day-first'
    """

    missing: tuple[str, ...] = ()
    header: int | None = None
    separator: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    decimal: str | None = None
    dates: str | None = None

    def __post_init__(self) -> None:
        check_choice("--decimal", self.decimal, (".", ","))
        check_choice("--dates", self.dates, ("day-first", "month-first"))
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise InputError(f"--separator takes one character, or tab; got {self.separator!r}.")

    def also_missing(self, marks: Iterable[str]) -> "ReadOptions":
        """Return these options with further missing values."""
        return replace(self, missing=(*self.missing, *marks))


def check_choice(option: str, value: str | None, choices: Iterable[str]) -> None:
    """Refuse a value that is given and is not among the choices."""
    choices = list(choices)
    if value is not None and value not in choices:
        raise InputError(f"{option} cannot be {value!r}. {suggest(value, choices)}")


def check_shape(n_rows: int, n_columns: int) -> None:
    """Refuse a table that is past the limits."""
    if n_columns > MAX_COLUMNS:
        raise InputError(
            f"The table has {n_columns:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Keep the columns that matter."
        )
    if n_rows * n_columns > MAX_CELLS:
        raise InputError(f"The table is past the limit of {MAX_CELLS:,} cells. Use a sample.")


def suggest(wanted: str, choices: Iterable[str]) -> str:
    """Return a sentence that names the nearest choice, or else lists the choices."""
    by_key = {choice.casefold(): choice for choice in choices}
    key = wanted.casefold()
    near = difflib.get_close_matches(key, by_key, n=1) or [k for k in by_key if key and key in k]
    if near:
        return f"Did you mean {by_key[near[0]]!r}?"
    return f"Choose from {listed(by_key.values(), 12)}."


def listed(values: Iterable[object], most: int = 5) -> str:
    """Quote the first few values, and count the rest."""
    texts = [str(value) for value in values]
    shown = ", ".join(repr(text if len(text) <= 60 else text[:59] + "…") for text in texts[:most])
    return shown + (f" and {len(texts) - most:,} more" if len(texts) > most else "")


def counted(number: int, noun: str) -> str:
    """Return "1 row" or "2 rows"."""
    return f"{number:,} {noun}" + ("" if number == 1 else "s")
