"""Counts a fold's n-grams as integers, in the order in which scikit-learn stores them.

An n-gram's *code* has its words' alphabetical ranks as digits, padded with zeros on the right.
Codes then sort as the words joined by spaces do.
"""

import re
from typing import NamedTuple

import numpy as np

from foldwise._rules.transformers.text.tokens import Alphabet, Integers, Tokens

_SORTS_BEFORE_WORDS = re.compile(r"[\x00- ]")


class Cells(NamedTuple):
    """A matrix of counts in compressed sparse rows."""

    counts: Integers
    terms: Integers
    starts: Integers


def can_code(alphabet: Alphabet, longest: int) -> bool:
    """Tell whether n-grams of these words have codes that fit 63 bits and sort rightly."""
    words = alphabet.words
    return longest == 1 or (
        (len(words) + 2) ** longest < 2**63
        and "" not in words[:1]
        and not _SORTS_BEFORE_WORDS.search("".join(words))
    )


class Ngrams:
    """The terms of a fold's training documents, numbered alphabetically.

    Parameters
    ----------
    tokens : Tokens
        The training documents.
    alphabet : Alphabet
        It holds all their words, and `can_code` them.
    sizes : range
        The numbers of words in a term.

    Attributes
    ----------
    cells : Cells
        The training counts. A row lists its terms by their first use in the whole fold, as a
        vectoriser's ``fit_transform`` does; the last bits of every sum along a row depend on it.
    first_uses : ndarray
        For each term, a number that grows with the time of its first use.
    """

    def __init__(self, tokens: Tokens, alphabet: Alphabet, sizes: range) -> None:
        self._alphabet, self._sizes = alphabet, sizes
        self._base = len(alphabet.words) + 2  # Zero pads; the top digit is any later word.
        codes, rows = self._code(tokens)
        if len(sizes) > 1:
            reading_order = np.argsort(rows, kind="stable")
            codes, rows = codes[reading_order], rows[reading_order]
        order = np.argsort(codes)
        self._codes, heads, n_uses = _runs(codes[order])
        self.first_uses = np.minimum.reduceat(order, heads)
        term_at = np.empty(len(codes), np.intp)
        term_at[self.first_uses] = np.arange(len(heads))
        cells = _count(rows[order], np.repeat(self.first_uses, n_uses), tokens.n_rows)
        self.cells = cells._replace(terms=term_at[cells.terms])

    def count(self, tokens: Tokens) -> Cells:
        """Count the known terms of other documents; a row lists them in ascending order."""
        codes, rows = self._code(tokens)
        order = np.argsort(codes)  # Sorted look-ups stay in the cache.
        codes, rows = codes[order], rows[order]
        terms = np.searchsorted(self._codes[:-1], codes)
        known = self._codes[terms] == codes
        return _count(rows[known], terms[known], tokens.n_rows)

    def spell(self, terms: Integers) -> list[str]:
        """Return these terms as text."""
        words = np.array(["", *self._alphabet.words], dtype=object)
        rest, text = self._codes[terms], None
        for _ in range(self._sizes[-1]):
            rest, digits = np.divmod(rest, self._base)
            if text is None:
                text, begun = words[digits], digits > 0
            else:
                text[begun] = " " + text[begun]
                text, begun = words[digits] + text, digits > 0
        assert text is not None
        return list(text)

    def _code(self, tokens: Tokens) -> tuple[Integers, Integers]:
        """Return the code and the row of every n-gram, the shorter ones first."""
        ranks = np.append(self._alphabet.ranks, self._base - 1).take(tokens.words, mode="clip")
        longest = self._sizes[-1]
        codes, rows, partial = [], [], ranks
        for size in range(1, longest + 1):
            if size > 1:
                partial = partial[:-1] * self._base + ranks[size - 1 :]
            if size in self._sizes:
                ends = tokens.rows[size - 1 :]
                whole = tokens.rows[: len(ends)] == ends
                codes.append(partial[whole] * self._base ** (longest - size))
                rows.append(ends[whole])
        return np.concatenate(codes), np.concatenate(rows)


def _runs(ordered: Integers) -> tuple[Integers, Integers, Integers]:
    """Return the distinct values of a sorted array, where each begins, and how often it occurs."""
    is_head = np.ones(len(ordered) + 1, bool)
    np.not_equal(ordered[1:], ordered[:-1], out=is_head[1:-1])
    borders = np.flatnonzero(is_head)
    return ordered[borders[:-1]], borders[:-1], np.diff(borders)


def _count(rows: Integers, columns: Integers, n_rows: int) -> Cells:
    """Count equal pairs, and order them by row and then by column."""
    pairs, _, counts = _runs(np.sort(rows << 32 | columns))
    return Cells(counts, pairs & 0xFFFFFFFF, np.searchsorted(pairs, np.arange(n_rows + 1) << 32))
