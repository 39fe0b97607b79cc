"""From a fold's counts to one vectoriser's matrices, bit for bit."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
from scipy.sparse import csr_array, csr_matrix
from sklearn import get_config
from sklearn.feature_extraction.text import TfidfTransformer

from foldwise._compat.transformers import (
    _stop_words_id,
    _tfidf,
    inplace_csr_row_normalize_l1,
    inplace_csr_row_normalize_l2,
)
from foldwise._rules.transformers.text.ngrams import CsrCounts, Ngrams
from foldwise._rules.transformers.text.tokens import Tokens
from foldwise._utils.typing import (
    Array,
    ArrayLike,
    Estimator,
    IntArray,
    MatrixLike,
    Params,
    SparseMatrix,
)
from foldwise.sharing.rule import Fitted, StepAside
from foldwise.sharing.spec import Spec

WEIGHTING = ("norm", "smooth_idf", "sublinear_tf", "use_idf")
_ROW_NORMALISERS = {"l1": inplace_csr_row_normalize_l1, "l2": inplace_csr_row_normalize_l2}


class FoldCounts:
    """What the vectorisers of one group have in common on one fold.

    Parameters
    ----------
    ngrams : Ngrams
        The training documents' terms.
    read : callable
        From other documents to their tokens.
    """

    def __init__(self, ngrams: Ngrams, read: Callable[[MatrixLike], Tokens]) -> None:
        self.ngrams, self._read = ngrams, read
        self.n_rows = len(ngrams.training_counts.indptr) - 1
        self.document_frequency = np.bincount(ngrams.training_counts.terms)
        self._counted: list[tuple[MatrixLike, CsrCounts]] = []

    @cached_property
    def totals(self) -> Array:
        """How often each term occurs."""
        return np.bincount(self.ngrams.training_counts.terms, self.ngrams.training_counts.counts)

    def count(self, X: MatrixLike) -> CsrCounts:
        """Count the terms of other documents, once."""
        for documents, csr_counts in self._counted:
            if documents is X:
                return csr_counts
        self._counted.append((X, self.ngrams.count(self._read(X))))
        return self._counted[-1][1]


class FittedVectoriser(Fitted):
    """One vectoriser: its choice of terms, and their weights."""

    def __init__(self, member: int, spec: Spec, counts: FoldCounts) -> None:
        self.members = (member,)
        self._spec, self._params, self._counts = spec, spec.params, counts
        self._kept = _choose_terms(spec.params, counts)
        self._columns = np.cumsum(self._kept, dtype=np.int32) - 1
        self._idf = self._compute_idf() if spec.params.get("use_idf") else None

    @property
    def classes(self) -> NoReturn:
        """A vectoriser has none."""
        raise AttributeError("classes")

    def transformed(self, position: int) -> MatrixLike:
        """Return the training documents' matrix."""
        return self._weigh(self._matrix(self._counts.ngrams.training_counts))

    def respond(self, method: str, X: MatrixLike) -> Sequence[MatrixLike]:
        """Return the matrix of other documents."""
        matrix = self._matrix(self._counts.count(X))
        matrix.has_sorted_indices = True
        return [self._weigh(matrix)]

    def estimator(self, position: int) -> Estimator:
        """Return an ordinary vectoriser, with the vocabulary as strings."""
        model, ngrams = self._spec.build(), self._counts.ngrams
        if "use_idf" in self._params:
            weighting = TfidfTransformer(**{name: self._params[name] for name in WEIGHTING})
            _tfidf.set(model, weighting.fit(self._matrix(ngrams.training_counts)))
        model.fixed_vocabulary_ = False
        if model.analyzer == "word":
            _stop_words_id.set(model, id(model.stop_words))
        terms = np.flatnonzero(self._kept)
        columns: Any = np.argsort(ngrams.first_uses[terms])
        words = ngrams.as_strings(terms[columns])
        columns = columns.tolist() if model.max_features is None else columns
        model.vocabulary_ = dict(zip(words, columns, strict=True))
        return model

    def _matrix(self, csr_counts: CsrCounts) -> SparseMatrix:
        counts, terms, indptr = csr_counts
        width = int(self._columns[-1]) + 1
        if width < len(self._kept):
            entries = np.flatnonzero(self._kept[terms])
            counts, terms = counts[entries], self._columns[terms[entries]]
            indptr = entries.searchsorted(indptr)
        dtype = self._params["dtype"]
        data = np.ones(len(counts), dtype) if self._params["binary"] else counts.astype(dtype)
        cls = csr_array if get_config().get("sparse_interface") == "sparray" else csr_matrix
        parts = data, terms.astype(np.int32), indptr.astype(np.int32)
        return cls(parts, shape=(len(indptr) - 1, width))

    def _compute_idf(self) -> ArrayLike:
        extra = int(self._params["smooth_idf"])
        document_frequency = (
            self._counts.document_frequency[self._kept].astype(self._params["dtype"]) + extra
        )
        return np.log((self._counts.n_rows + extra) / document_frequency) + 1

    def _weigh(self, matrix: SparseMatrix) -> SparseMatrix:
        """Take the steps of scikit-learn's ``TfidfTransformer.transform``, in place."""
        if self._params.get("sublinear_tf"):
            matrix.data = np.log(matrix.data) + 1
        if self._idf is not None:
            matrix.data *= self._idf.take(matrix.indices)
        if self._params.get("norm"):
            _ROW_NORMALISERS[self._params["norm"]](matrix)
        return matrix


def _choose_terms(params: Params, counts: FoldCounts) -> Array:
    """Return a mask of the terms that ``min_df``, ``max_df`` and ``max_features`` leave.

    They are those of scikit-learn's ``CountVectorizer._limit_features``.
    """
    min_count, max_count = (
        bound * (1 if isinstance(bound, int | np.integer) else counts.n_rows)
        for bound in (params["min_df"], params["max_df"])
    )
    kept: Array = (min_count <= counts.document_frequency) & (
        counts.document_frequency <= max_count
    )
    terms: IntArray = np.flatnonzero(kept)
    if not len(terms):
        raise StepAside("no term is left")
    limit = params["max_features"]
    if limit is not None and len(terms) > limit:
        totals = (counts.document_frequency if params["binary"] else counts.totals)[terms]
        if params["dtype"] == np.float32 and totals.max() > 2**24:
            raise StepAside("a term is too frequent to be counted in single precision")
        # The sort is not stable: ties fall as in scikit-learn only if the type is the same too.
        kept[terms[np.argsort(-totals.astype(params["dtype"]))[limit:]]] = False
    return kept
