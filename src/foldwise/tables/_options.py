"""The options for reading a file, and the limits on its size."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from foldwise.tables._errors import InputError, check_choice, option_name

MAX_BYTES = 200_000_000
MAX_CELLS = 20_000_000
MAX_COLUMNS = 100_000

# The version of the reading rules. A saved model reads new rows by the rules that its study used.
READING_VERSION = 2

DATE_ORDERS = ("day-first", "month-first", "year-first")
KINDS = ("number", "category", "date", "text", "identifier")


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file. Whatever is left out is worked out from the file.

    Parameters
    ----------
    missing : tuple of str, default=()
        Further values that stand for a missing one, such as ``"-200"``, or ``"glucose=0"`` for
        one column.
    header : int, optional
        The line that holds the column names, or 0 if there is none.
    separator, encoding, sheet : str, optional
        The field separator and encoding of a text file, and the sheet of a workbook.
    decimal : {".", ","}, optional
        The decimal mark.
    dates : {"day-first", "month-first", "year-first"}, optional
        How to read 01/02/2024 or 18.05.30.
    kinds : tuple of str, default=()
        What columns are, such as ``"store=category"``. The kinds are ``number``, ``category``,
        ``date``, ``text`` and ``identifier``.

    Examples
    --------
    >>> import pandas as pd
    >>> from foldwise import ReadOptions, read_table
    >>> frame = pd.DataFrame({"sold": ["01/02/2024", "never"]})
    >>> table = read_table(frame, ReadOptions(missing=("never",), dates="day-first"))
    >>> table.frame["sold"].dt.month.tolist()
    [2.0, nan]
    """

    missing: tuple[str, ...] = ()
    header: int | None = None
    separator: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    decimal: str | None = None
    dates: str | None = None
    kinds: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        check_choice(option_name("decimal"), self.decimal, (".", ","))
        check_choice(option_name("dates"), self.dates, DATE_ORDERS)
        for entry in self.kinds:
            if not entry.rpartition("=")[0]:
                raise InputError(f"{option_name('kind')} takes COLUMN=KIND; got {entry!r}.")
            check_choice(option_name("kind"), entry.rpartition("=")[2], KINDS)
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise InputError(
                f"{option_name('separator')} takes one character, or tab; got {self.separator!r}."
            )

    def also_missing(self, marks: Iterable[str]) -> "ReadOptions":
        """Return these options with further missing values.

        Parameters
        ----------
        marks : iterable of str
            The values to add to `missing`.

        Returns
        -------
        ReadOptions
            A copy.
        """
        return replace(self, missing=(*self.missing, *marks))


def check_shape(n_rows: int, n_columns: int) -> None:
    """Refuse a table that is past the limits."""
    if n_columns > MAX_COLUMNS:
        raise InputError(
            f"The table has {n_columns:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Keep the columns that matter."
        )
    if n_rows * n_columns > MAX_CELLS:
        raise InputError(f"The table is past the limit of {MAX_CELLS:,} cells. Use a sample.")
