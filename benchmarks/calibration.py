"""Checks by simulation that `nested_cv` and `compare` are right as often as they claim.

    python -m benchmarks.calibration [--data-sets 500] [--log FILE [--seconds 100]]

Each data set is drawn from a known process, so the final model's true score can be measured on
a large fresh sample. With --log, a run goes on from where the last one stopped.
"""

import argparse
import json
import sys
import time
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from threadpoolctl import threadpool_limits

from foldwise import GridSearchCV, ShuffleSplit, compare

FRESH_ROWS = 20_000
GROUP_SIZE = 10
HALF = 3  # Of the six features.
LEAST_COVERAGE, MOST_FALSE_ALARMS = 0.93, 0.06


@dataclass(frozen=True)
class Setting:
    """A process, and the two families that are compared on it.

    `strengths` scales the effect of each half of the features. If `twins` names a model, each
    family is that model on one half; otherwise they are a linear model and a tree, on all.
    """

    task: str
    n_rows: int
    strengths: tuple[float, float] = (1.0, 0.3)
    grouped: bool = False
    twins: str = ""
    hold_out: bool = False

    def draw(self, n_rows, rng):
        X, noise = rng.standard_normal((n_rows, 2 * HALF)), rng.standard_normal(n_rows)
        groups = np.arange(n_rows) // GROUP_SIZE if self.grouped else None
        if self.grouped:  # Half the variance of the features and of the noise is the group's.
            shared = rng.standard_normal((n_rows // GROUP_SIZE, 2 * HALF + 1))[groups]
            X, noise = (X + shared[:, 1:]) / np.sqrt(2), (noise + shared[:, 0]) / np.sqrt(2)
        halves = X[:, :HALF], X[:, HALF:]
        effects = [0.8 * x[:, 0] + 0.4 * x[:, 1] + 0.8 * np.sign(x[:, 2]) for x in halves]
        y = np.dot(self.strengths, effects) + noise
        if not any(self.strengths):  # Classes of equal size, so that chance is one half exactly.
            y -= np.median(y)
        return X, (y > 0).astype(int) if self.task == "accuracy" else y, groups

    def families(self):
        classify = self.task == "accuracy"
        tree = DecisionTreeClassifier if classify else DecisionTreeRegressor
        models = {
            "linear": ((RidgeClassifier if classify else Ridge)(), {"alpha": [1, 30, 1000]}),
            "tree": (tree(random_state=0), {"max_depth": [2, 4, 6]}),
        }
        searches = {name: GridSearchCV(*model, cv=2) for name, model in models.items()}
        if not self.twins:
            return searches
        halves = {"first": _first_half, "second": _second_half}
        return {
            name: make_pipeline(FunctionTransformer(half), searches[self.twins])
            for name, half in halves.items()
        }


def _first_half(X):
    return X[:, :HALF]


def _second_half(X):
    return X[:, HALF:]


SETTINGS = {
    **{
        f"{task}, {n_rows} rows{' in 50 groups' * grouped}": Setting(task, n_rows, grouped=grouped)
        for task in ("accuracy", "r2")
        for n_rows, grouped in ((100, False), (500, True), (2000, False))
    },
    "r2, 40 rows, pooled folds": Setting("r2", 40),
    "accuracy, 2000 rows, one hold-out": Setting("accuracy", 2000, hold_out=True),
    "pure noise, 100 rows": Setting("accuracy", 100, (0.0, 0.0)),
    "equal trees, 100 rows": Setting("accuracy", 100, (1.0, 1.0), twins="tree"),
    "equal ridges, 300 rows": Setting("r2", 300, (1.0, 1.0), twins="linear"),
    "unequal ridges, 300 rows": Setting("r2", 300, (1.0, 0.6), twins="linear"),
}


def simulate(name, seed):
    """Return a record for each family on one data set, and one for the winner."""
    setting = SETTINGS[name]
    rng = np.random.default_rng([*name.encode(), seed])
    X, y, groups = setting.draw(setting.n_rows, rng)
    fresh = setting.draw(FRESH_ROWS, rng)[:2]
    families = setting.families()
    cv = ShuffleSplit(1, test_size=0.2, random_state=seed) if setting.hold_out else None
    found = compare(families, X, y, cv=cv, groups=groups, scoring=setting.task, random_state=seed)
    results = {family: found.results[family] for family in families}
    records = {family: _record(result, fresh) for family, result in results.items()}
    folds = [result.outer_scores for result in results.values()]
    naive_p = np.nan if setting.hold_out else stats.ttest_rel(*folds).pvalue
    first, second = (record["truth"] for record in records.values())
    records["winner"] = {
        **records[found.best_name],
        "naive": max(record["naive"] for record in records.values()),
        "score": found.score,
        "low": found.interval[0],
        "high": found.interval[1],
        "different": float(found.pairwise["p_value"].iloc[0] < 0.05),
        "plain_different": np.nan if np.isnan(naive_p) else float(naive_p < 0.05),
        "true_difference": first - second,
    }
    return [{"setting": name, "seed": seed, "model": k, **v} for k, v in records.items()]


def _record(result, fresh):
    folds = result.outer_scores
    several = len(folds) > 1
    plain_margin = stats.t.ppf(0.975, len(folds) - 1) * stats.sem(folds) if several else np.nan
    return {
        "truth": result.best_estimator.score(*fresh),
        "score": result.score,
        "low": result.interval[0],
        "high": result.interval[1],
        "naive": result.search.best_score_,
        "plain_low": result.score - plain_margin,
        "plain_high": result.score + plain_margin,
    }


def tabulate(records):
    """Return the table of intervals, and the table of tests."""
    table = pd.DataFrame(records)
    for kind in ("", "plain_"):
        low, high = table[f"{kind}low"], table[f"{kind}high"]
        table[f"{kind}coverage"] = table.truth.between(low, high).astype(float).where(low.notna())
        table[f"{kind}width"] = high - low
    shown = ["truth", "score", "naive", "coverage", "width", "plain_coverage", "plain_width"]
    intervals = table.groupby(["setting", "model"], sort=False)[shown].mean()
    winners = table[table.model == "winner"].groupby("setting", sort=False)
    tests = winners[["true_difference", "different", "plain_different"]].mean()
    return intervals, tests.assign(data_sets=winners.size())


def shortfalls(intervals, tests):
    """Yield each way in which the tables miss what the documentation claims."""
    for (setting, model), row in intervals.iterrows():
        if row.coverage < LEAST_COVERAGE:
            yield f"{setting}, {model}: coverage {row.coverage:.1%}"
        if setting.startswith("pure noise") and abs(row.score - 0.5) > 0.01:
            yield f"{setting}, {model}: mean score {row.score:.3f}"
    for setting, row in tests.iterrows():
        if setting.startswith(("equal", "pure noise")) and row.different > MOST_FALSE_ALARMS:
            yield f"{setting}: false alarms {row.different:.1%}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data-sets", type=int, default=500, help="how many for each setting")
    parser.add_argument("--log", type=Path, help="a file that keeps the records, to resume from")
    parser.add_argument("--seconds", type=float, default=np.inf, help="stop after this long")
    arguments = parser.parse_args()
    log, deadline = arguments.log, time.monotonic() + arguments.seconds
    records = json.loads(log.read_text()) if log and log.exists() else []
    done = {(record["seed"], record["setting"]) for record in records}
    todo = [each for each in product(range(arguments.data_sets), SETTINGS) if each not in done]
    with threadpool_limits(1):
        while todo and time.monotonic() < deadline:
            seed, name = todo.pop(0)
            records += simulate(name, seed)
    if log:
        log.write_text(json.dumps(records))
    tables = tabulate(records)
    for table in tables:
        print(table.round(3).to_string(), end="\n\n")
    missed = [f"{len(todo)} data sets are still to do."] if todo else list(shortfalls(*tables))
    sys.exit("\n".join(missed) or 0)


if __name__ == "__main__":
    main()
