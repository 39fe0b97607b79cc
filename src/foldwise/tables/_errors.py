"""The error for bad input, and how messages name an option.

Every message that mentions an option spells it with `option` or `option_name`, which give a
keyword in Python and a flag inside `naming_flags`.
"""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from foldwise._utils.text import listed

_use_flags = ContextVar("use_flags", default=False)
# In Python these are not keywords of `select`, but fields of its `reading`.
_READ_OPTIONS = frozenset({"header", "separator", "encoding", "sheet", "decimal", "dates"})


class InputError(ValueError):
    """A mistake in a table or an option. The message names the cause and the remedy.

    Examples
    --------
    >>> from foldwise import InputError, read_table
    >>> try:
    ...     read_table("nowhere.csv")
    ... except InputError as error:
    ...     print(error)
    nowhere.csv does not exist.
    """


@contextmanager
def naming_flags() -> Iterator[None]:
    """Make messages name the command line's flags instead of Python's keywords."""
    token = _use_flags.set(True)
    try:
        yield
    finally:
        _use_flags.reset(token)


def option_name(keyword: str) -> str:
    """Name an option as the subject of a sentence: ``max_time`` or ``--max-time``."""
    return f"--{keyword.replace('_', '-')}" if _use_flags.get() else keyword


def option(keyword: str, value: object = None) -> str:
    """Spell an option as the user would pass it, with a value if one is given.

    Examples
    --------
    >>> def spell():
    ...     print(option("drop"), option("split", "time"), option("header", 0), sep=" | ")
    >>> spell()
    drop= | split='time' | reading=ReadOptions(header=0)
    >>> with naming_flags():
    ...     spell()
    --drop | --split time | --header 0
    """
    if _use_flags.get():
        if value is None or value is True:
            return option_name(keyword)
        # After a space, argparse may take a value that starts with a dash for a flag.
        return f"{option_name(keyword)}{'=' if str(value).startswith('-') else ' '}{value}"
    if keyword in _READ_OPTIONS:
        return f"reading=ReadOptions({keyword}={'...' if value is None else repr(value)})"
    return f"{keyword}={'' if value is None else repr(value)}"


def command(name: str, function: str) -> str:
    """Name a command, or the function that does the same in Python."""
    return f"foldwise {name}" if _use_flags.get() else f"foldwise.{function}()"


def check_choice(subject: str, value: str | None, choices: Iterable[str]) -> None:
    """Refuse a value that is given and is not among the choices."""
    choices = list(choices)
    if value is not None and value not in choices:
        raise InputError(f"{subject} cannot be {value!r}. {suggest(value, choices)}")


def suggest(wanted: str, choices: Iterable[str]) -> str:
    """Return a sentence that names the nearest choice, or else lists the choices."""
    by_key = {choice.casefold(): choice for choice in choices}
    key = wanted.casefold()
    near = difflib.get_close_matches(key, by_key, n=1) or [k for k in by_key if key and key in k]
    if near:
        return f"Did you mean {by_key[near[0]]!r}?"
    return f"Choose from {listed(by_key.values(), 12)}."
