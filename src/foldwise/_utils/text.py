"""Small helpers for messages and printed results. Imports nothing heavy."""

import math
from collections.abc import Iterable, Sequence


def plural(number: int, noun: str) -> str:
    """Return the noun in the form that goes with the number: "row" or "rows"."""
    return noun if number == 1 else f"{noun}s"


def counted(number: int, noun: str) -> str:
    """Return "1 row" or "2,000 rows"."""
    return f"{number:,} {plural(number, noun)}"


def listed(values: Iterable[object], limit: int = 5) -> str:
    """Quote the first `limit` values, and count the rest."""
    texts = [str(value) for value in values]
    shown = ", ".join(repr(text if len(text) <= 60 else text[:59] + "…") for text in texts[:limit])
    return shown + (f" and {len(texts) - limit:,} more" if len(texts) > limit else "")


def joined(names: Sequence[str], word: str = "and") -> str:
    """Return "a", or "a, b and c"."""
    return f"{', '.join(names[:-1])} {word} {names[-1]}" if len(names) > 1 else names[0]


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """Return the lines of a text table, with each column padded to its widest cell."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows]


def printable(text: str) -> str:
    """Escape control characters, so that data cannot control a terminal or break an SVG."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def figure(value: float, interval: tuple[float, float]) -> str:
    """Write a number with as many digits as its interval makes worth reading."""
    width = interval[1] - interval[0]
    if not 1e-7 < width < 1e9:
        return f"{value:.4g}"
    digits = max(1 - math.floor(math.log10(width)), 3 if max(map(abs, interval)) < 10 else 0)
    return f"{round(value, digits) + 0.0:.{digits}f}"


def with_interval(score: float, interval: tuple[float, float]) -> str:
    """Write a score and its interval."""
    if interval[0] == interval[1]:
        return f"{figure(score, interval)} exactly"
    score_text, low, high = (figure(value, interval) for value in (score, *interval))
    return f"{score_text} (95% interval {low} to {high})"
