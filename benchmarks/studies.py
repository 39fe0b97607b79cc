"""The command line on public files: its times, its time limit, and its models beside FLAML's.

    python -m benchmarks.studies [files | limit | held-out] [--only wine adult] [--peer PYTHON]

FLAML is optional. ``--peer`` names an interpreter that has ``flaml[automl]`` and pyarrow.
"""

import argparse
import json
import pickle
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import metrics

from benchmarks.tables import FOLDER
from foldwise.study._plan import hold_out
from foldwise.study._problem.build import build_problem
from foldwise.study._settings import Settings
from foldwise.tables.table import read_table

FILES = {
    "penguins": ("penguins_raw.csv", "Species"),
    "fires": ("forest-fires.csv", "Classes"),
    "houses": ("real-estate.xlsx", "Y house price of unit area"),
    "titanic": ("titanic3.csv", "survived"),
    "wine": ("winequality-red.csv", "quality"),
    "churn": ("Telco-Customer-Churn.csv", "Churn"),
    "sms": ("sms_spam.csv", "type"),
    "parkinsons": ("parkinsons_updrs.data", "total_UPDRS"),
    "air": ("AirQualityUCI.csv", "CO(GT)"),
    "letter": ("letterdata.csv", "letter"),
    "adult": ("adult-train.csv", "last"),
}
LIMITS = {"wine": 10, "letter": 20, "adult": 30}
# Free text is left out, as FLAML needs a language model for it; and so are the two files whose
# held-out rows are a few subjects or one stretch of time, for which a bootstrap says little.
HELD_OUT = ("penguins", "fires", "houses", "titanic", "wine", "churn", "letter", "adult")
SCORES = {
    "roc_auc": metrics.roc_auc_score,
    "r2": metrics.r2_score,
    "f1_macro": lambda true, predicted: metrics.f1_score(true, predicted, average="macro"),
}
FLAML = """
import pickle, sys, flaml
with open(sys.argv[1], "rb") as file:
    X, y, new, task, metric, seconds = pickle.load(file)
model = flaml.AutoML()
model.fit(X, y, task=task, metric=metric, time_budget=seconds, seed=0, verbose=0)
answers = model.predict_proba(new)[:, 1] if metric == "roc_auc" else model.predict(new)
with open(sys.argv[1], "wb") as file:
    pickle.dump(answers.tolist(), file)
"""


def foldwise(*arguments):
    """Run a command in a fresh process. Return its JSON and its seconds."""
    command = [sys.executable, "-m", "foldwise", *map(str, arguments), "--json"]
    start = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return json.loads(done.stdout), time.perf_counter() - start


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))


def with_interval(results):
    return "{:.3f} ({:.3f} to {:.3f})".format(results["score"], *results["interval"])


def files(names, scratch, _):
    header("file", "shape", "split", "winner", "score", "inspect", "select", "predict")
    for name in names or FILES:
        path, target = FOLDER / FILES[name][0], FILES[name][1]
        table, inspecting = foldwise("inspect", path)
        results, selecting = foldwise("select", path, "--target", target, "--out", scratch / name)
        predicted, predicting = foldwise("predict", scratch / name, path)
        assert predicted["rows"] == results["rows"] == table["rows"]
        row(
            path.name,
            f"{table['rows']} x {len(table['columns'])}",
            results["split"],
            results["best_model"],
            f"{results['metric']} {with_interval(results)}",
            *(f"{seconds:.1f} s" for seconds in (inspecting, selecting, predicting)),
        )


def limit(names, scratch, _):
    header("file", "--max-time", "took", "winner", "score")
    for name in names or LIMITS:
        (file, target), seconds = FILES[name], LIMITS.get(name, 15)
        options = "--target", target, "--max-time", seconds, "--out", scratch / f"{name}-limit"
        results, took = foldwise("select", FOLDER / file, *options)
        row(file, f"{seconds} s", f"{took:.1f} s", results["best_model"], with_interval(results))


def held_out(names, scratch, peer):
    header("file", "seconds", "metric", "expected", "held out", "FLAML", "difference")
    for name in names or HELD_OUT:
        file, target = FILES[name]
        table = read_table(FOLDER / file)
        problem = build_problem(table, Settings(target))
        train, test = hold_out(problem, 0.25)
        results, ours, seconds = _our_answers(table, train, test, scratch / f"{name}-held")
        metric, theirs = problem.metric.name, None
        if peer:
            theirs = _flaml_answers(table, train, test, seconds, scratch / "exchange", peer)
        own, peers = (_resampled(metric, test.y, answers) for answers in (ours, theirs))
        row(
            file,
            f"{seconds:.0f}",
            metric,
            with_interval(results),
            _with_error(own),
            *((f"{peers[0]:.3f}", _with_error(own - peers, "+")) if peer else ("", "")),
        )


def _our_answers(table, train, test, folder):
    folder.mkdir()
    frame = table.frame.drop(columns=list(train.settings.drop))
    for name, part in (("train", train), ("test", test)):
        frame.loc[part.X.index].to_csv(folder / f"{name}.csv", index=False)
    options = "--target", train.settings.target, "--out", folder
    results, seconds = foldwise("select", folder / "train.csv", *options)
    predicted = pd.DataFrame(foldwise("predict", folder, folder / "test.csv")[0]["predictions"])
    if len(train.labels) == 2:
        answers = predicted[f"probability_{train.labels[1]}"]
    elif train.labels:
        answers = predicted["prediction"].astype(str).map(train.labels.index)
    else:
        answers = predicted["prediction"]
    return results, answers.to_numpy(), seconds


def _flaml_answers(table, train, test, seconds, exchange, python):
    """Give FLAML the same cleaned columns, metric and cores, and all our time for its search."""
    X, new = (table.frame.loc[part.X.index, part.features] for part in (train, test))
    X, new = X.reset_index(drop=True), new.reset_index(drop=True)
    metric = {"f1_macro": "macro_f1"}.get(train.metric.name, train.metric.name)
    exchange.write_bytes(pickle.dumps((X, train.y, new, train.task, metric, seconds)))
    done = subprocess.run([python, "-c", FLAML, exchange], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return np.array(pickle.loads(exchange.read_bytes()))


def _resampled(metric, true, answers):
    """Return the score, and then its values on 300 bootstrap samples, the same for any answers."""
    if answers is None:
        return None
    samples = np.random.default_rng(0).integers(len(true), size=(300, len(true)))
    return np.array([SCORES[metric](true[i], answers[i]) for i in (slice(None), *samples)])


def _with_error(scores, sign=""):
    return f"{scores[0]:{sign}.3f} ± {1.96 * scores[1:].std():.3f}"


def main():
    parts = {"files": files, "limit": limit, "held-out": held_out}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", nargs="?", choices=parts, help="default: all three")
    parser.add_argument("--only", nargs="+", choices=FILES, metavar="NAME", help=", ".join(FILES))
    parser.add_argument("--peer", metavar="PYTHON", help="an interpreter that has FLAML")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in [arguments.part] if arguments.part else parts:
            parts[name](arguments.only, Path(scratch), arguments.peer)


if __name__ == "__main__":
    main()
