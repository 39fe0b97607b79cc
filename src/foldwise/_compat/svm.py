"""The private attributes that scikit-learn's ``BaseLibSVM.fit`` sets, and the SVM rule must too."""

from functools import cache

from foldwise._compat.attributes import PrivateAttribute

_SVC = "sklearn.svm.SVC"

_dual_coef_ = PrivateAttribute(_SVC, "_dual_coef_")
_effective_probability = PrivateAttribute(_SVC, "_effective_probability", since="1.9")
_gamma = PrivateAttribute(_SVC, "_gamma")
_intercept_ = PrivateAttribute(_SVC, "_intercept_")
_n_support = PrivateAttribute(_SVC, "_n_support")
_num_iter = PrivateAttribute(_SVC, "_num_iter")
_probA = PrivateAttribute(_SVC, "_probA")
_probB = PrivateAttribute(_SVC, "_probB")
_sparse = PrivateAttribute(_SVC, "_sparse")


@cache
def probability_is_deprecated() -> bool:
    """Tell whether this scikit-learn warns when `probability` is set, as it does from 1.9 on."""
    from sklearn.svm import SVC

    return isinstance(SVC().probability, str)
