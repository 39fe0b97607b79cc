"""Counts a fold's n-grams as integers, in the order in which scikit-learn stores them.

An n-gram's *code* has its words' alphabetical ranks as digits, padded with zeros on the right.
Codes then sort as the words joined by spaces do.
"""

import re
from typing import NamedTuple

import numpy as np

from foldwise._rules.transformers.text.tokens import SortedWords, Tokens
from foldwise._utils.typing import IntArray

_SORTS_BEFORE_WORDS = re.compile(r"[\x00- ]")


class CsrCounts(NamedTuple):
    """A matrix of counts in compressed sparse rows."""

    counts: IntArray
    terms: IntArray
    indptr: IntArray


def can_encode(sorted_words: SortedWords, longest: int) -> bool:
    """Tell whether n-grams of these words have codes that fit 63 bits and sort as text."""
    words = sorted_words.words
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
    sorted_words : SortedWords
        It holds all their words, and `can_encode` them.
    sizes : range
        The numbers of words in a term.

    Attributes
    ----------
    training_counts : CsrCounts
        A row lists its terms by their first use in the whole fold, as a vectoriser's
        ``fit_transform`` does; the last bits of every sum along a row depend on it.
    first_uses : ndarray
        For each term, a number that grows with the time of its first use.
    """

    def __init__(self, tokens: Tokens, sorted_words: SortedWords, sizes: range) -> None:
        self._sorted_words, self._sizes = sorted_words, sizes
        self._base = len(sorted_words.words) + 2  # Zero pads; the top digit is any later word.
        codes, rows = self._encode(tokens)
        if len(sizes) > 1:
            reading_order = np.argsort(rows, kind="stable")
            codes, rows = codes[reading_order], rows[reading_order]
        order = np.argsort(codes)
        self._codes, run_starts, n_uses = _runs(codes[order])
        self.first_uses = np.minimum.reduceat(order, run_starts)
        term_by_first_use = np.empty(len(codes), np.intp)
        term_by_first_use[self.first_uses] = np.arange(len(run_starts))
        counts = _count(rows[order], np.repeat(self.first_uses, n_uses), tokens.n_rows)
        self.training_counts = counts._replace(terms=term_by_first_use[counts.terms])

    def count(self, tokens: Tokens) -> CsrCounts:
        """Count the known terms of other documents; a row lists them in ascending order."""
        codes, rows = self._encode(tokens)
        order = np.argsort(codes)  # Sorted look-ups stay in the cache.
        codes, rows = codes[order], rows[order]
        terms = np.searchsorted(self._codes[:-1], codes)
        known = self._codes[terms] == codes
        return _count(rows[known], terms[known], tokens.n_rows)

    def as_strings(self, terms: IntArray) -> list[str]:
        """Return these terms as text."""
        words = np.array(["", *self._sorted_words.words], dtype=object)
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

    def _encode(self, tokens: Tokens) -> tuple[IntArray, IntArray]:
        """Return the code and the row of every n-gram, the shorter ones first."""
        ranks = np.append(self._sorted_words.ranks, self._base - 1).take(tokens.words, mode="clip")
        longest = self._sizes[-1]
        codes, rows, prefix_codes = [], [], ranks
        for size in range(1, longest + 1):
            if size > 1:
                prefix_codes = prefix_codes[:-1] * self._base + ranks[size - 1 :]
            if size in self._sizes:
                ends = tokens.rows[size - 1 :]
                in_one_document = tokens.rows[: len(ends)] == ends
                codes.append(prefix_codes[in_one_document] * self._base ** (longest - size))
                rows.append(ends[in_one_document])
        return np.concatenate(codes), np.concatenate(rows)


def _runs(ordered: IntArray) -> tuple[IntArray, IntArray, IntArray]:
    """Return the distinct values of a sorted array, where each begins, and how often it occurs."""
    is_start = np.ones(len(ordered) + 1, bool)
    np.not_equal(ordered[1:], ordered[:-1], out=is_start[1:-1])
    borders = np.flatnonzero(is_start)
    return ordered[borders[:-1]], borders[:-1], np.diff(borders)


def _count(rows: IntArray, columns: IntArray, n_rows: int) -> CsrCounts:
    """Count equal pairs, and order them by row and then by column."""
    pairs, _, counts = _runs(np.sort(rows << 32 | columns))
    return CsrCounts(
        counts, pairs & 0xFFFFFFFF, np.searchsorted(pairs, np.arange(n_rows + 1) << 32)
    )
