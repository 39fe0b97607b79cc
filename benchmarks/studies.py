"""The command line on public files: its times, and its time limit.

python -m benchmarks.studies [files | limit] [--only wine adult]
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.tables import FOLDER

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


def files(names, scratch):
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


def limit(names, scratch):
    header("file", "--max-time", "took", "winner", "score")
    for name in names or LIMITS:
        (file, target), seconds = FILES[name], LIMITS.get(name, 15)
        options = "--target", target, "--max-time", seconds, "--out", scratch / f"{name}-limit"
        results, took = foldwise("select", FOLDER / file, *options)
        row(file, f"{seconds} s", f"{took:.1f} s", results["best_model"], with_interval(results))


def main():
    parts = {"files": files, "limit": limit}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", nargs="?", choices=parts, help="default: both")
    parser.add_argument("--only", nargs="+", choices=FILES, metavar="NAME", help=", ".join(FILES))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in [arguments.part] if arguments.part else parts:
            parts[name](arguments.only, Path(scratch))


if __name__ == "__main__":
    main()
