"""The tests of scikit-learn's that foldwise fails on purpose. Each must keep failing."""

_NO_FINITE_MEAN = "docs/differences.md: no candidate has a finite mean, so the search raises. "

EXCEPTIONS = {
    "test_search_cv_results_none_param": _NO_FINITE_MEAN + "It scores single rows by R².",
    "test_unsupported_sample_weight_scorer": _NO_FINITE_MEAN + "Its scorer fails on every fold.",
}
