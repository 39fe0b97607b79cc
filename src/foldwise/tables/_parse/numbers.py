"""Numbers as people write them: 1,234.5 and 1.234,5, $12, 12 %, (12) and 1e3."""

import math
import re
import statistics
import unicodedata
from collections.abc import Iterable, Sequence

_SIGN = "[-+]?"
_FORMATTED = re.compile(rf"({_SIGN}) ?(?:[$€£¥₹₩]|R\$)? ?({_SIGN}[\d.,][\d.,' eE+-]*?) ?[%$€£¥₹₩]?")
_PLAIN = re.compile(rf"{_SIGN}(?:\d+\.?\d*|\.\d+)(?:[eE]{_SIGN}\d+)?")
_THOUSANDS = {".": ", '", ",": ". '"}
_GROUPED = {
    # Groups of two before the last one are how India writes them.
    decimal: re.compile(
        rf"{_SIGN}[1-9]\d{{0,2}}(?:(?:,\d\d)+,\d{{3}}|(?:[{marks}]\d{{3}})+)(?:[{decimal}]\d*)?"
    )
    for decimal, marks in _THOUSANDS.items()
}
_MAX_LENGTH = 60


def parse_number(text: str, decimal: str) -> float:
    """Return the number that the text spells with this decimal mark, or else NaN."""
    if len(text) > _MAX_LENGTH:
        return math.nan
    if decimal == "," or not _PLAIN.fullmatch(text):
        text = _strip_formatting(text, decimal)
        if not _PLAIN.fullmatch(text):
            return math.nan
    number = float(text)
    return number if math.isfinite(number) else math.nan


def _strip_formatting(text: str, decimal: str) -> str:
    """Return the text as Python spells numbers, or "" if it is none."""
    text = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-")
    text = text.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1]
    elif text.endswith("-"):  # As ledgers write it.
        text = "-" + text[:-1]
    if not (match := _FORMATTED.fullmatch(text)):
        return ""
    text = match[1] + match[2]
    if _GROUPED[decimal].fullmatch(text):
        text = re.sub(f"[{_THOUSANDS[decimal]}]", "", text)
    elif decimal == "," and "." in text:
        return ""
    return text.replace(decimal, ".")


def is_number(text: str) -> bool:
    """Tell whether the text is a number under either decimal mark."""
    return not (math.isnan(parse_number(text, ".")) and math.isnan(parse_number(text, ",")))


def may_be_thousands(texts: Sequence[str], mark: str, strict: bool = False) -> bool:
    """Tell whether values such as 1,360 stand beside 955: too small to be decimals among them.

    If `strict`, one such value is enough where a thousand times it is nearer to the others.
    """
    marked = [abs(parse_number(text, mark)) for text in texts if mark in text]
    bare = [parse_number(text, mark) for text in texts if mark not in text]
    if not (marked and bare):
        return False
    usual = statistics.median(bare)
    if strict and usual > math.sqrt(1000) * statistics.median(marked):
        return True
    return len(marked) > 2 and len(bare) > 2 and max(marked) < usual


def with_one_reading(number: object) -> str:
    """Write a typed number so that its point cannot be taken for a thousands mark: 1.0010."""
    text = str(number)
    return f"{text}0" if "." in text and _GROUPED[","].fullmatch(text) else text


def evident_decimal(texts: Iterable[str]) -> str | None:
    """Return the decimal mark that most of the values allow alone, if any value shows it."""
    lead = 0
    for text in texts:
        if "." in text or "," in text:
            lead += math.isnan(parse_number(text, ",")) - math.isnan(parse_number(text, "."))
            if abs(lead) > 50:
                break
    return None if lead == 0 else "." if lead > 0 else ","
