"""What the transformer rules take from scikit-learn's private modules and attributes."""

from sklearn.utils.sparsefuncs_fast import (
    inplace_csr_row_normalize_l1,
    inplace_csr_row_normalize_l2,
)

from foldwise._compat.attributes import PrivateAttribute

__all__ = ["inplace_csr_row_normalize_l1", "inplace_csr_row_normalize_l2"]

_VECTORISER = "sklearn.feature_extraction.text.TfidfVectorizer"

_check_params = PrivateAttribute("sklearn.feature_selection.SelectKBest", "_check_params")
_fit_full = PrivateAttribute("sklearn.decomposition.PCA", "_fit_full")
_remainder = PrivateAttribute("sklearn.compose.ColumnTransformer", "_remainder")
_stop_words_id = PrivateAttribute(_VECTORISER, "_stop_words_id")
_tfidf = PrivateAttribute(_VECTORISER, "_tfidf")
_warn_for_unused_params = PrivateAttribute(_VECTORISER, "_warn_for_unused_params")
