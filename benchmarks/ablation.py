"""What each rule, cache and kernel gains alone: the time without it over the time with it."""

import argparse
import importlib
import math
import timeit
import warnings
from contextlib import contextmanager, nullcontext
from functools import partial
from statistics import geometric_mean
from unittest import mock

import foldwise
from benchmarks import everyday, trial
from benchmarks.workloads import SUITES
from foldwise.sharing import registry

# Below these a part is not worth its code.
LEAST_GAIN = {"rule": 1.3, "kernel": 2.0}


@contextmanager
def without_rule(name):
    kept = {key: value for key, value in registry.BUILT_IN.items() if not key.endswith(f".{name}")}
    assert len(kept) < len(registry.BUILT_IN)
    registry._built_in_rule.cache_clear()
    with mock.patch.object(registry, "BUILT_IN", kept):
        yield
    registry._built_in_rule.cache_clear()


def replacing(name, value):
    return partial(mock.patch, f"foldwise._rules.{name}", value)


def rule(name, *calls):
    return name, "rule", partial(without_rule, name), calls


def kernel(name, module, *calls):
    return name, "kernel", replacing(f"{module}.KERNELS._matches_sklearn", False), calls


def nothing(*_, **__):
    return None


# A call is a workload's name, with "~" for exact=False, or that of an everyday call.
PARTS = [
    rule("ForestRule", "wine_forest", "titanic_forest", "churn_forest_score"),
    rule("TreeRule", "adult_tree"),
    rule("SVMRule", "titanic_svc", "select-svc"),
    rule("NeighborsRule", "air_neighbours", "knn"),
    rule("GradientBoostingRule", "parkinsons_boosting_score"),
    rule("HistBoostingRule", "small-hist-boosting"),
    rule("AdaBoostRule", "small-adaboost"),
    rule("BaggingRule", "bagging"),
    rule("XGBoostRule", "parkinsons_xgboost", "diabetes_random_xgboost"),
    rule("LightGBMRule", "small-lightgbm"),
    rule("RidgeRule", "ridge"),
    rule("ElasticNetRule", "adult_elastic_net", "lasso"),
    rule("LogisticRule", "churn_logistic_solvers", "logistic_grid"),
    rule("SGDRule", "adult_sgd_score", "sgd"),
    rule("MLPRule", "wine_network", "network_grid", "mlp"),
    rule("NaiveBayesRule", "gaussian-bayes", "text-bayes"),
    rule("PCARule", "pca-ridge"),
    rule("SelectionRule", "select-bayes"),
    rule("TextRule", "spam_bayes"),
    rule("BranchesRule", "branches"),
    rule("CategoriesRule", "encoded"),
    rule("ImputedCategoriesRule", "imputed"),
    (
        "Gram matrices by subtraction",
        "rule",
        replacing("linear.solvers.gram.GramSource._all_rows", nothing),
        ["~ridge", "~elastic-net"],
    ),
    (
        "the L1 logistic path",
        "rule",
        replacing("linear.logistic._MAX_L1_COEFFICIENTS", 0),
        ["~l1-logistic"],
    ),
    (
        "n-grams as integers",
        "rule",
        replacing("transformers.text.rule.can_encode", lambda _, longest: longest == 1),
        ["spam_bayes", "text-bayes"],
    ),
    (
        "Gaussian Bayes by matrix products",
        "rule",
        replacing("naive_bayes._predict_by_products", nothing),
        ["gaussian-bayes"],
    ),
    (
        "ties summed in any order",
        "rule",
        replacing("ensembles.tree_members._INEXACT_ANY_ORDER_SECONDS", math.inf),
        ["~tied-boosting"],
    ),
    kernel(
        "trees", "trees.factory", "wine_forest", "churn_forest_score", "adult_tree", "multi-output"
    ),
    kernel("extra trees", "trees.factory", "extra-trees", "extra-trees-classes"),
    kernel("SVM", "svm.rule", "titanic_svc", "digits_kernels"),
    kernel("XGBoost", "ensembles.xgboost_kernel", "parkinsons_xgboost", "diabetes_random_xgboost"),
    kernel(
        "SAG and L1 logistic", "linear.solvers.kernels", "churn_logistic_solvers", "saga-classes"
    ),
    kernel("SGD", "linear.solvers.kernels", "adult_sgd_score", "sgd"),
    kernel(
        "neighbours", "neighbors.query", "letter_neighbours", "air_neighbours", "knn-continuous"
    ),
]


def make_call(name):
    """Return the named call, on one job."""
    workloads = {key: make for suite in SUITES.values() for key, make in suite.items()}
    if name.lstrip("~") in workloads:
        keywords = {"n_jobs": 1, "exact": not name.startswith("~")}
        return partial(trial.run, workloads[name.lstrip("~")](), foldwise, foldwise, keywords)
    calls = everyday.load_calls("sample") | everyday.load_calls("small")
    return calls[name](everyday.with_keywords(foldwise, n_jobs=1))


def gain(switch_off, call):
    seconds = []
    for context in (nullcontext, switch_off):
        with context():
            times = [timeit.timeit(call, "gc.enable()", number=1)]
            while sum(times) < 1.5:
                times.append(timeit.timeit(call, "gc.enable()", number=1))
        seconds.append(min(times))
    return seconds[1] / seconds[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="parts of the names of rows")
    only = parser.parse_args().only
    warnings.simplefilter("ignore")
    for module in ("trees.factory", "svm.rule", "ensembles.xgboost_kernel", "neighbors.query"):
        importlib.import_module(f"foldwise._rules.{module}").KERNELS.load()
    importlib.import_module("foldwise._rules.linear.solvers.kernels").KERNELS.load()
    print("| part | gain | calls |\n|---|---|---|")
    for name, kind, switch_off, calls in PARTS:
        if not only or any(part in name for part in only):
            gains = [gain(switch_off, make_call(call)) for call in calls]
            mean, label = geometric_mean(gains), f"{name} kernel" if kind == "kernel" else name
            each = ", ".join(f"{call} {g:.1f}x" for call, g in zip(calls, gains, strict=True))
            short = " (too little)" * (mean < LEAST_GAIN[kind])
            print(f"| {label} | {mean:.1f}x{short} | {each} |", flush=True)


if __name__ == "__main__":
    main()
