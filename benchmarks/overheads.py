"""What foldwise itself costs: importing, planning, a checkpoint, a task, and Ctrl-C."""

import _thread
import signal
import subprocess
import sys
import tempfile
import threading
import time
import timeit
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import foldwise
from benchmarks import everyday, tables, workloads
from benchmarks.trial import join_cluster
from benchmarks.wrapped_calls import bare_target, log_target


def best(call, repeats=3):
    return min(timeit.repeat(call, "gc.enable()", number=1, repeat=repeats))


def importing():
    lines = "import sklearn.model_selection", "from foldwise import GridSearchCV"
    times = [
        [
            best(lambda line=line: subprocess.run([sys.executable, "-c", line], check=True), 1)
            for line in lines
        ]
        for _ in range(7)
    ]
    theirs, ours = np.min(times, axis=0)
    return f"{ours:.2f} s, {ours / theirs - 1:+.1%} on scikit-learn's"


def planning():
    grid = {
        "svc__C": np.logspace(-2, 2, 500),
        "svc__gamma": np.logspace(-3, 0, 100),
        "standardscaler__with_std": [True, False],
    }
    search = foldwise.GridSearchCV(make_pipeline(StandardScaler(), SVC()), grid)
    return f"{best(lambda: search.explain(*tables.iris())):.2f} s for 100,000 candidates"


def checkpointing():
    forest = workloads.forest()

    def fit(store):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "cells" if store else None
            foldwise.GridSearchCV(forest.estimator, forest.grid, n_jobs=-1, checkpoint=path).fit(
                *forest.data
            )

    plain, stored = np.min(
        [[best(lambda store=store: fit(store), 1) for store in (False, True)] for _ in range(3)],
        axis=0,
    )
    return f"{stored / plain - 1:+.1%} on the forest workload"


def estimating():
    shares = []
    for job in (workloads.forest(), workloads.churn()):
        search = foldwise.GridSearchCV(job.estimator, job.grid, n_jobs=-1, **job.keywords)
        seconds = best(partial(search.fit, *job.data), 1)
        shares.append(best(search.estimate, 1) / seconds)
    return "{:+.1%} on the forest workload, {:+.1%} on churn".format(*shares)


def wrapping():
    library = everyday.with_keywords(foldwise, n_jobs=1)
    bare, wrapped = (best(make(library)) for make in (bare_target, log_target))
    return f"{wrapped / bare:.2f} times the bare search"


class Idle(BaseEstimator):
    def fit(self, X, y):
        return self

    def score(self, X, y):
        return 0.0


def task(n_jobs):
    """Time tasks that do nothing, and the part of that in which this process is busy."""
    X, y = tables.iris()
    folds = foldwise.ShuffleSplit(500, random_state=0)
    foldwise.cross_val_score(Idle(), X, y, n_jobs=n_jobs)
    start, busy = time.perf_counter(), time.process_time()
    foldwise.cross_val_score(Idle(), X, y, cv=folds, n_jobs=n_jobs)
    wall, busy = (time.perf_counter() - start) / 500, (time.process_time() - busy) / 500
    return f"{wall * 1e3:.2f} ms each, {busy * 1e3:.2f} ms of the caller's CPU"


def task_on_dask():
    with ExitStack() as stack:
        join_cluster(stack, "foldwise")
        return task(-1)


def interrupting():
    # A background job inherits an ignored SIGINT, and would never be interrupted.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    delays = []
    for make in (workloads.forest_large, workloads.svc_discrete, workloads.hist_boosting):
        job, start = make(), time.perf_counter()
        threading.Timer(1.0, _thread.interrupt_main).start()
        try:
            while True:
                foldwise.GridSearchCV(job.estimator, job.grid, n_jobs=-1).fit(*job.data)
        except KeyboardInterrupt:
            delays.append(time.perf_counter() - start - 1.0)
    return f"at most {max(delays):.2f} s in a forest, an SVM or boosting"


if __name__ == "__main__":
    measures = {
        "import": importing,
        "planning": planning,
        "checkpoint": checkpointing,
        "estimate()": estimating,
        "log target": wrapping,
        "task in this process": lambda: task(None),
        "task in worker processes": lambda: task(-1),
        "task on a local Dask cluster": task_on_dask,
        "Ctrl-C": interrupting,
    }
    print("| cost | measured |\n|---|---|")
    for name, measure in measures.items():
        if len(sys.argv) == 1 or name.split()[0] in sys.argv:
            print(f"| {name} | {measure()} |", flush=True)
