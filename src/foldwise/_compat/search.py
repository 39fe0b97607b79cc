"""The private parts of scikit-learn's searches that foldwise's searches build on."""

from sklearn.model_selection import _search_successive_halving

from foldwise._compat.attributes import PrivateAttribute

_SEARCH = "sklearn.model_selection.GridSearchCV"
_HALVING = "sklearn.model_selection._search_successive_halving.HalvingGridSearchCV"

_checked_cv_orig = PrivateAttribute(_HALVING, "_checked_cv_orig")
_format_results = PrivateAttribute(_SEARCH, "_format_results")
_init_callback_context = PrivateAttribute(_SEARCH, "_init_callback_context", since="1.9")

# New in 1.10.
trim_to_last_round = getattr(_search_successive_halving, "_trim_cv_results_to_last_iter", None)

# Called on ``self`` by our subclasses.
INHERITED = [
    PrivateAttribute(_SEARCH, name)
    for name in (
        "_check_refit_for_multimetric",
        "_get_routed_params_for_fit",
        "_get_scorers",
        "_run_search",
        "_select_best_index",
        "_validate_params",
    )
]
INHERITED_BY_HALVING = [
    PrivateAttribute(_HALVING, name) for name in ("_check_input_parameters", "_n_samples_orig")
]
