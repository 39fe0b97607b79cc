"""Times one workload with one library, in a process of its own, and prints JSON lines."""

import argparse
import json
import time
import warnings
from contextlib import ExitStack
from functools import partial

import numpy as np


def load_library(name):
    """Return the module with the searches, and the one with the functions."""
    if name == "scikit-learn-intelex":
        import sklearnex

        sklearnex.patch_sklearn(verbose=False)
    from sklearn import model_selection
    from sklearn.experimental import enable_halving_search_cv  # noqa: F401

    if name == "foldwise":
        import foldwise

        return foldwise, foldwise
    if name == "dask-ml":
        import dask_ml.model_selection

        return dask_ml.model_selection, model_selection
    return model_selection, model_selection


def run(workload, searches, functions, keywords):
    """Make the workload's call, and return its scores and its winner."""
    X, y = workload.data
    if workload.grid is None:
        call = getattr(functions, workload.call)
        found = call(workload.estimator, X, y, **workload.keywords, **keywords)
        return np.concatenate(
            [np.ravel(part) for part in (found if isinstance(found, tuple) else [found])]
        ), None
    make = partial(getattr(searches, workload.call), cv=5)  # dask-ml's own default is 3.
    if workload.outer_cv:
        search = make(workload.estimator, workload.grid, **workload.keywords)
        return functions.cross_val_score(search, X, y, cv=workload.outer_cv, **keywords), None
    search = make(workload.estimator, workload.grid, **workload.keywords, **keywords).fit(X, y)
    columns = [search.cv_results_[f"split{split}_test_score"] for split in range(search.n_splits_)]
    return np.ravel(columns), int(search.best_index_)


def worth_repeating(times):
    """Tell whether starting workers, or noise, could be much of the best time so far."""
    return times[0] < 10 if len(times) == 1 else len(times) < 9 and sum(times[1:]) < 1.5


def join_cluster(stack, library):
    import joblib
    from distributed import Client, LocalCluster

    cluster = stack.enter_context(
        LocalCluster(threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    )
    stack.enter_context(Client(cluster))
    if library != "dask-ml":  # It finds the client by itself.
        stack.enter_context(joblib.parallel_config(backend="dask"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("suite", "workload", "library", "keywords"):
        parser.add_argument(name)
    parser.add_argument("--once", action="store_true")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    searches, functions = load_library(arguments.library)
    from benchmarks.workloads import SUITES  # Only now: a peer may have patched scikit-learn.

    workload, times = SUITES[arguments.suite][arguments.workload](), []
    if arguments.library == "foldwise":
        getattr(searches, workload.call)  # Imported before the clock starts, as the others' are.
    with ExitStack() as stack:
        if arguments.suite == "cluster":
            join_cluster(stack, arguments.library)
        print(json.dumps({}), flush=True)
        while not times or (not arguments.once and worth_repeating(times)):
            start = time.perf_counter()
            scores, winner = run(workload, searches, functions, json.loads(arguments.keywords))
            times.append(time.perf_counter() - start)
            print(
                json.dumps({"times": times, "scores": scores.tolist(), "winner": winner}),
                flush=True,
            )


if __name__ == "__main__":
    main()
