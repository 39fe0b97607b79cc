"""Tokenises each document once, and caches it as word numbers."""

import threading
from array import array
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import count, islice
from typing import NamedTuple

import numpy as np

from foldwise._utils.typing import IntArray

Document = str | bytes


class Tokens(NamedTuple):
    """Concatenated documents: each token's word number, and its document's position."""

    words: IntArray
    rows: IntArray
    n_rows: int


class SortedWords(NamedTuple):
    """The words seen so far.

    Attributes
    ----------
    words : list of str
        In alphabetical order.
    ranks : ndarray
        By word number, the position in `words`, counted from one.
    """

    words: list[str]
    ranks: IntArray


class TokenCache:
    """Numbers the words of each document that it reads, and keeps them. Threads may share it.

    Parameters
    ----------
    tokenise : callable
        From a document to its tokens, always the same ones.
    """

    def __init__(self, tokenise: Callable[[Document], Sequence[str]]) -> None:
        self._tokenise = tokenise
        self._numbers: dict[str, int] = defaultdict(count().__next__)
        self._documents: dict[Document, bytes] = {}
        self._sorted_words = SortedWords([], np.empty(0, np.int64))
        self._lock = threading.Lock()

    def read(self, documents: Sequence[Document]) -> Tokens:
        """Return the documents' tokens."""
        known, number = self._documents, self._numbers.__getitem__
        with self._lock:
            for document in documents:
                if document not in known:
                    known[document] = array("i", map(number, self._tokenise(document))).tobytes()
        packed = list(map(known.__getitem__, documents))
        words = np.frombuffer(b"".join(packed), np.intc)
        lengths = np.fromiter(map(len, packed), np.intp, len(packed)) // words.itemsize
        return Tokens(words, np.repeat(np.arange(len(packed)), lengths), len(packed))

    def sorted_words(self) -> SortedWords:
        """Return the words so far; later reading does not change the result."""
        with self._lock:
            words = self._sorted_words.words
            if len(words) < len(self._numbers):
                words = sorted([*words, *islice(self._numbers, len(words), None)])
                ranks = np.empty(len(words), np.int64)
                ranks[list(map(self._numbers.__getitem__, words))] = np.arange(1, len(words) + 1)
                self._sorted_words = SortedWords(words, ranks)
            return self._sorted_words

    def drop_stop_words(self, tokens: Tokens, stop_words: frozenset[str] | None) -> Tokens:
        """Return the tokens less the stop words."""
        if not stop_words:
            return tokens
        wanted = np.ones(len(self._numbers) + 1, bool)
        numbers = [self._numbers.get(word, -1) for word in stop_words]
        # Another thread may have numbered more words meanwhile, which these tokens do not use.
        wanted[[number for number in numbers if number < len(wanted)]] = False
        kept = wanted[tokens.words]
        return Tokens(tokens.words[kept], tokens.rows[kept], tokens.n_rows)
