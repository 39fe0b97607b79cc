"""From a fold's counts to one vectoriser's matrices, bit for bit."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array, csr_matrix
from sklearn import get_config
from sklearn.feature_extraction.text import TfidfTransformer

from foldwise._compat.text import ROW_NORMALISERS
from foldwise._rules.transformers.text.ngrams import Cells, Ngrams
from foldwise._rules.transformers.text.tokens import Integers, Tokens
from foldwise.sharing.rule import Fitted, StepAside
from foldwise.sharing.spec import Spec

WEIGHTING = ("norm", "smooth_idf", "sublinear_tf", "use_idf")


class Counts:
    """What the vectorisers of one group have in common on one fold.

    Parameters
    ----------
    ngrams : Ngrams
        The training documents' terms.
    read : callable
        From other documents to their tokens.
    """

    def __init__(self, ngrams: Ngrams, read: Callable[[Any], Tokens]) -> None:
        self.ngrams, self._read = ngrams, read
        self.n_rows = len(ngrams.cells.starts) - 1
        self.n_documents = np.bincount(ngrams.cells.terms)
        self._counted: list[tuple[Any, Cells]] = []

    @cached_property
    def totals(self) -> Any:
        """How often each term occurs."""
        return np.bincount(self.ngrams.cells.terms, self.ngrams.cells.counts)

    def cells(self, X: Any) -> Cells:
        """Count the terms of other documents, once."""
        for asked, cells in self._counted:
            if asked is X:
                return cells
        self._counted.append((X, self.ngrams.count(self._read(X))))
        return self._counted[-1][1]


class Vectors(Fitted):
    """One vectoriser: its choice of terms, and their weights."""

    def __init__(self, member: int, spec: Spec, counts: Counts) -> None:
        self.members = (member,)
        self._spec, self._params, self._counts = spec, spec.params, counts
        self._kept = _choose_terms(spec.params, counts)
        self._columns = np.cumsum(self._kept, dtype=np.int32) - 1
        self._idf = self._inverse_frequencies() if spec.params.get("use_idf") else None

    @property
    def classes(self) -> Any:
        """A vectoriser has none."""
        raise AttributeError("classes")

    def transformed(self, position: int) -> Any:
        """Return the training documents' matrix."""
        return self._weigh(self._matrix(self._counts.ngrams.cells))

    def respond(self, method: str, X: Any) -> Any:
        """Return the matrix of other documents."""
        matrix = self._matrix(self._counts.cells(X))
        matrix.has_sorted_indices = True
        return [self._weigh(matrix)]

    def estimator(self, position: int) -> Any:
        """Spell out the vocabulary, in a vectoriser of scikit-learn's."""
        model, ngrams = self._spec.build(), self._counts.ngrams
        if "use_idf" in self._params:
            model._tfidf = TfidfTransformer(**{name: self._params[name] for name in WEIGHTING})
            model._tfidf.fit(self._matrix(ngrams.cells))
        model.fixed_vocabulary_ = False
        model._stop_words_id = id(model.stop_words)
        if model.analyzer != "word":
            del model._stop_words_id
        terms = np.flatnonzero(self._kept)
        columns: Any = np.argsort(ngrams.first_uses[terms])
        words = ngrams.spell(terms[columns])
        columns = columns.tolist() if model.max_features is None else columns
        model.vocabulary_ = dict(zip(words, columns, strict=True))
        return model

    def _matrix(self, cells: Cells) -> Any:
        counts, terms, starts = cells
        width = int(self._columns[-1]) + 1
        if width < len(self._kept):
            at = np.flatnonzero(self._kept[terms])
            counts, terms, starts = counts[at], self._columns[terms[at]], at.searchsorted(starts)
        dtype = self._params["dtype"]
        data = np.ones(len(counts), dtype) if self._params["binary"] else counts.astype(dtype)
        kind = csr_array if get_config().get("sparse_interface") == "sparray" else csr_matrix
        parts = data, terms.astype(np.int32), starts.astype(np.int32)
        return kind(parts, shape=(len(starts) - 1, width))

    def _inverse_frequencies(self) -> Any:
        extra = int(self._params["smooth_idf"])
        n_documents = self._counts.n_documents[self._kept].astype(self._params["dtype"]) + extra
        return np.log((self._counts.n_rows + extra) / n_documents) + 1

    def _weigh(self, matrix: Any) -> Any:
        if self._params.get("sublinear_tf"):
            matrix.data = np.log(matrix.data) + 1
        if self._idf is not None:
            matrix.data *= self._idf.take(matrix.indices)
        if self._params.get("norm"):
            ROW_NORMALISERS[self._params["norm"]](matrix)
        return matrix


def _choose_terms(params: Mapping[str, Any], counts: Counts) -> Any:
    """Return a mask of the terms that ``min_df``, ``max_df`` and ``max_features`` leave."""
    least, most = (
        bound * (1 if isinstance(bound, int | np.integer) else counts.n_rows)
        for bound in (params["min_df"], params["max_df"])
    )
    kept = (least <= counts.n_documents) & (counts.n_documents <= most)
    terms: Integers = np.flatnonzero(kept)
    if not len(terms):
        raise StepAside("no term is left")
    limit = params["max_features"]
    if limit is not None and len(terms) > limit:
        totals = (counts.n_documents if params["binary"] else counts.totals)[terms]
        if params["dtype"] == np.float32 and totals.max() > 2**24:
            raise StepAside("a term is too frequent to be counted in single precision")
        # The sort is not stable: ties fall as in scikit-learn only if the type is the same too.
        kept[terms[np.argsort(-totals.astype(params["dtype"]))[limit:]]] = False
    return kept
