"""The tests of scikit-learn's that foldwise fails on purpose. Each must keep failing."""

_NO_FINITE_MEAN = "No candidate has a finite mean, so the search raises (see the manual). "

EXCEPTIONS = {
    "test_search_cv_results_none_param": _NO_FINITE_MEAN + "It scores single rows by R².",
    "test_unsupported_sample_weight_scorer": _NO_FINITE_MEAN + "Its scorer fails on every fold.",
}
