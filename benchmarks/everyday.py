"""Times calls as their authors wrote them, with each library in a fresh process."""

import argparse
import importlib
import json
import os
import runpy
import subprocess
import sys
import time
import warnings
from contextlib import suppress
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from types import SimpleNamespace

import numpy as np
import psutil

from benchmarks import tables

FILES = {
    "sample": tables.FOLDER.parent / "everyday.py",
    "held-out": Path(__file__).with_name("held_out.py"),
    "small": Path(__file__).with_name("small_calls.py"),
    "wrapped": Path(__file__).with_name("wrapped_calls.py"),
}
_LIBRARIES = "sklearn.model_selection", "foldwise"
_NAMES = "GridSearchCV", "RandomizedSearchCV", "cross_val_score", "cross_validate"


def load_calls(name):
    """Return a file's calls by name. Each takes a library and gives a function to time."""
    return {call.__name__: call for call in runpy.run_path(FILES.get(name, name))["CALLS"]}


def with_keywords(library, **keywords):
    """Return the library's searches and functions, with these keywords in place of the caller's."""

    def call(function, *arguments, **given):
        return function(*arguments, **given | keywords)

    return SimpleNamespace(**{name: partial(call, getattr(library, name)) for name in _NAMES})


def processor_seconds():
    """Return the processor time of this process and all its workers so far."""
    total = time.process_time() + sum(os.times()[2:4])
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            total += sum(child.cpu_times()[:2])
    return total


def time_call(arguments):
    library = importlib.import_module(arguments.library)
    keywords = {"n_jobs": json.loads(arguments.n_jobs)} if arguments.n_jobs else {}
    call = load_calls(arguments.files[0])[arguments.only[0]](with_keywords(library, **keywords))
    wall, processor = [], []
    for _ in range(arguments.repeats):
        used, start = processor_seconds(), time.perf_counter()
        scores = call()
        wall.append(time.perf_counter() - start)
        processor.append(processor_seconds() - used)
    print("\n" + json.dumps([wall, processor, np.ravel(scores).tolist()]))


def measure(file, name, library, arguments):
    command = [sys.executable, "-m", "benchmarks.everyday", file, "--only", name]
    command += ["--library", library, "--repeats", str(arguments.repeats)]
    command += [f"--n-jobs={arguments.n_jobs}"] if arguments.n_jobs else []
    environment = {**os.environ, "PYTHONWARNINGS": "ignore"}
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, env=environment).stdout
    return [np.array(each) for each in json.loads(output.splitlines()[-1])]


def print_table(file, arguments):
    """Print a file's table as it fills, and tell whether all scores are scikit-learn's."""
    print(
        f"\n## {file}\n\n| call | scikit-learn s | foldwise s | ratio | first call | last call |",
        end="",
    )
    print(" processor seconds | scores |\n" + "|---" * 8 + "|")
    all_ratios, sound = [], True
    for name in load_calls(file):
        if arguments.only and not any(part in name for part in arguments.only):
            continue
        try:
            theirs, their_cpu, wanted = measure(file, name, _LIBRARIES[0], arguments)
        except subprocess.CalledProcessError:  # It may use a parameter that has been removed.
            print(f"| {name} | fails |" + " |" * 6, flush=True)
            continue
        ours, our_cpu, scores = measure(file, name, _LIBRARIES[1], arguments)
        same = np.allclose(scores, wanted, rtol=1e-9, atol=1e-9, equal_nan=True)
        first, *_, last = theirs / ours
        ratios = theirs.min() / ours.min(), first, last, their_cpu.min() / our_cpu.min()
        cells = name, f"{theirs.min():.3g}", f"{ours.min():.3g}", *(f"{r:.1f}x" for r in ratios)
        print(f"| {' | '.join(cells)} | {'same' if same else 'DIFFERENT'} |", flush=True)
        all_ratios.append(ratios)
        sound &= same
    means = (f"{geometric_mean(column):.1f}x" for column in zip(*all_ratios, strict=True))
    print(f"| geometric mean | | | {' | '.join(means)} | |")
    return sound


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", default=["sample"], help=f"{list(FILES)}, or a path")
    parser.add_argument("--only", nargs="+", help="parts of the names of calls")
    parser.add_argument("--repeats", type=int, default=2, help="calls in each process")
    parser.add_argument("--n-jobs", help="a number or null, in place of each call's own")
    parser.add_argument("--library", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    if arguments.library:
        return time_call(arguments)
    kernels = [sys.executable, "-m", "foldwise.kernels"]
    subprocess.run(kernels, check=True, stdout=subprocess.DEVNULL)
    sound = [print_table(file, arguments) for file in arguments.files]
    sys.exit(0 if all(sound) else "Some scores differ from scikit-learn's.")


if __name__ == "__main__":
    main()
