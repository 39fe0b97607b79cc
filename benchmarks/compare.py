"""Runs suites of workloads beside scikit-learn and other peers, and prints a table for each."""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from statistics import geometric_mean

import numpy as np
import psutil

from benchmarks.workloads import SUITES

PEERS = {"dask-ml": "dask_ml", "scikit-learn-intelex": "sklearnex"}
_SAMPLE_SECONDS = 0.2
# Past this, the cost of workers is negligible and one job cannot be the quicker.
_SURELY_PARALLEL_SECONDS = 20
# Except where each job takes all the cores, or where the fits are too short to hand out.
_SERIAL_FIRST = ("lightgbm", "ridge-leave-one-out")


@dataclass
class Result:
    times: list
    scores: list
    winner: int | None
    megabytes: float

    @property
    def seconds(self):
        return min(self.times)

    def difference(self, other):
        if len(self.scores) != len(other.scores):
            return np.inf
        return np.nanmax(np.abs(np.subtract(self.scores, other.scores)))

    def verdict(self, other):
        difference = self.difference(other)
        if difference <= 1e-9 and self.winner == other.winner:
            return "same"
        return f"off by {difference:.1g}" + (
            "" if self.winner == other.winner else ", other winner"
        )


def tree_megabytes(process):
    """Return the memory of a process and its children, counting shared pages once."""
    total = 0
    with suppress(psutil.Error):
        for each in [process, *process.children(recursive=True)]:
            info = each.memory_full_info()
            total += getattr(info, "pss", info.rss)
    return total / 2**20


def trial(where, library, keywords, python=sys.executable, patience=np.inf, flags=(), env=None):
    """Return a library's result; None if it fails, or no call ends within `patience` seconds."""
    command = [python, "-m", "benchmarks.trial", *where, library, json.dumps(keywords), *flags]
    with tempfile.TemporaryFile("w+") as errors:
        child = psutil.Popen(
            command,
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
            process_group=0,
            env={**os.environ, **(env or {})},
        )
        lines, peak, began = [], 0.0, None
        reader = threading.Thread(
            target=lambda: lines.extend(each for each in child.stdout if each[0] == "{")
        )
        reader.start()
        try:
            while child.poll() is None:
                if lines:
                    began, peak = began or time.monotonic(), max(peak, tree_megabytes(child))
                if len(lines) == 1 and time.monotonic() - began > patience:
                    return None
                time.sleep(_SAMPLE_SECONDS if began else 0.01)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            reader.join()
        if child.returncode:
            errors.seek(0)
            print(
                f"{where[1]}, {library}: {errors.read().strip().splitlines()[-1:]}", file=sys.stderr
            )
            return None
    return Result(**json.loads(lines[-1]), megabytes=peak)


def quickest(*results):
    """Return the result with the best time, and with the best first call of them all."""
    found = list(filter(None, results))
    if not found:
        return None
    best = min(found, key=lambda each: each.seconds)
    return replace(best, times=[min(each.times[0] for each in found), best.seconds])


def at_better_n_jobs(where, library, python=sys.executable):
    """Return the quicker of a peer's runs, and the parallel one, whose thread counts are ours."""
    if where[1] in _SERIAL_FIRST:
        serial = trial(where, library, {"n_jobs": 1}, python)
        parallel = serial and trial(where, library, {"n_jobs": -1}, python, serial.times[0])
        return quickest(serial, parallel), parallel or serial
    parallel = trial(where, library, {"n_jobs": -1}, python)
    if where[0] == "cluster" or (parallel and parallel.seconds > _SURELY_PARALLEL_SECONDS):
        return parallel, parallel
    serial = trial(where, library, {"n_jobs": 1}, python, parallel.times[0] if parallel else np.inf)
    return quickest(serial, parallel), parallel


def compare_row(where, arguments):
    """Return a workload's row of the table, its ratio, and whether it keeps the promises."""
    best, parallel = at_better_n_jobs(where, "scikit-learn")
    keywords = {"n_jobs": -1, "exact": where[0] != "inexact"}
    ours = parallel and trial(where, "foldwise", keywords)
    if not ours:
        return {"workload": where[1]}, None, parallel is None
    ratio = best.seconds / ours.seconds
    row = {
        "workload": where[1],
        "scikit-learn s": f"{best.seconds:.3g}",
        "foldwise s": f"{ours.seconds:.3g}",
        "ratio": f"{ratio:.1f}x",
        "first call": f"{best.times[0] / ours.times[0]:.1f}x",
        "scores": ours.verdict(parallel),
        "peak MB": f"{parallel.megabytes:.0f} / {ours.megabytes:.0f}",
    }
    if where[0] == "reference":
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as empty:
            cold = trial(
                where, "foldwise", keywords, flags=["--once"], env={"FOLDWISE_CACHE_DIR": empty}
            )
        row["first ever"] = f"{best.times[0] / cold.seconds:.1f}x"
    for peer in arguments.peers if where[0] in ("reference", "cluster") else ():
        if where[0] == "reference" or peer == "dask-ml":
            theirs, _ = at_better_n_jobs(where, peer, arguments.peer_python)
            row[f"{peer} s"] = (
                f"{theirs.seconds:.3g} ({theirs.verdict(parallel)})" if theirs else "failed"
            )
    sound = row["scores"] == "same" or not keywords["exact"]
    if where[0] == "memory":
        allowed = 1.5 * parallel.megabytes + 300
        row["allowed MB"], sound = f"{allowed:.0f}", sound and ours.megabytes <= allowed
    return row, ratio, sound


def print_suite(name, arguments):
    """Print a suite's table as it fills, and tell whether all rows keep the promises."""
    print(f"\n## {name}\n")
    ratios, sound, header = [], True, None
    for workload in SUITES[name]:
        if arguments.only and workload not in arguments.only:
            continue
        row, ratio, agrees = compare_row((name, workload), arguments)
        sound &= agrees
        if ratio is None:
            continue
        if header is None:
            header = list(row)
            print(f"| {' | '.join(header)} |\n{'|---' * len(header)}|")
        print(f"| {' | '.join(row.values())} |", flush=True)
        ratios.append(ratio)
    if ratios:
        print(f"\nGeometric mean {geometric_mean(ratios):.1f}x, lowest {min(ratios):.1f}x.")
    return sound


def is_installed(module, python):
    return (
        os.path.exists(python)
        and not subprocess.run([python, "-c", f"import {module}"], capture_output=True).returncode
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", default=["reference"], help=f"of {', '.join(SUITES)}")
    parser.add_argument("--only", nargs="+", help="names of workloads")
    parser.add_argument(
        "--peer-python", default=sys.executable, help="an interpreter that has the other peers"
    )
    arguments = parser.parse_args()
    arguments.peers = [
        peer for peer, module in PEERS.items() if is_installed(module, arguments.peer_python)
    ]
    subprocess.run(
        [sys.executable, "-m", "foldwise.kernels"], check=True, stdout=subprocess.DEVNULL
    )
    sound = [print_suite(name, arguments) for name in arguments.suites]
    sys.exit(0 if all(sound) else "Some scores differ from scikit-learn's, or memory is too high.")


if __name__ == "__main__":
    main()
