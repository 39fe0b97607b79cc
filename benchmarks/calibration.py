"""Checks by simulation that the intervals and tests are right as often as they claim.

Each data set is drawn from a known process, so the final model's true score can be measured on
a large fresh sample.
"""

import argparse
import sys
import warnings
from itertools import product

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.base import clone
from sklearn.metrics import get_scorer
from sklearn.model_selection import ParameterGrid

from benchmarks import tables
from benchmarks.calibration_settings import FLAT, HELD_BACK, HELD_BACK_SEARCHES, SEARCHES, SETTINGS
from foldwise import ShuffleSplit, compare, nested_cv, stats
from foldwise._engine import Data, Options
from foldwise._metrics.facts import METRICS
from foldwise._nested.blend import as_member, voting_of
from foldwise._nested.flat import FlatFamily, allow_for_all_rows, compare_flat
from foldwise._nested.run import NestedArguments
from foldwise.study._problem.splitter import StudySplitter

LEAST_COVERAGE, MOST_FALSE_ALARMS = 0.90, 0.05
MEDIAN_COVERAGE, MOST_WIDTH = (0.945, 0.97), 1.12
# The corrected t on ten folds is run on one data set in so many, since only its width is wanted.
_EVERY = 5


def true_score(setting, model, fresh):
    X, y, _, weights = fresh
    return get_scorer(setting.metric)(model, X, y, sample_weight=weights)


def simulate(name, seed):
    """Return a record for each family on one data set, and one for the winner."""
    setting = SETTINGS[name]
    (X, y, groups, weights), fresh = setting.draw(np.random.default_rng([*name.encode(), seed]))
    families = setting.families()
    keywords = {"groups": groups, "sample_weight": weights, "scoring": setting.metric, "n_jobs": 1}
    cv = ShuffleSplit(1, test_size=0.2, random_state=seed) if setting.hold_out else None
    found = compare(families, X, y, cv=cv, random_state=seed, **keywords)
    records = {}
    for family, model in families.items():
        result = found.results[family]
        records[family] = _record(result, true_score(setting, result.best_estimator, fresh))
        if setting.n_rows >= 1000 and not (setting.hold_out or seed % _EVERY):
            folds = nested_cv(model, X, y, cv=10, refit=False, random_state=seed, **keywords)
            records[family]["corrected_t"] = _corrected_width(setting, folds, y)
    first, second = (record["truth"] for record in records.values())
    records["winner"] = _record(found, records[found.best_name]["truth"]) | {
        "different": float(found.pairwise["p_value"].iloc[0] < 0.05),
        "true_difference": first - second,
    }
    return [{"setting": name, "model": model, **record} for model, record in records.items()]


def simulate_flat(name, seed):
    """Return the record of the winner among three families and their blend, with no inner loop."""
    setting = SETTINGS[name]
    (X, y, groups, _), fresh = setting.draw(np.random.default_rng([*name.encode(), seed]))
    searches = {family: setting.search(family) for family in ("linear", "tree", "neighbours")}
    grids = {family: list(ParameterGrid(s.param_grid)) for family, s in searches.items()}
    families = {k: FlatFamily(s.estimator, grids[k], grids[k]) for k, s in searches.items()}
    # As in a study, a small table gets two repeats.
    splitter = StudySplitter(
        5, 10 if len(y) < 1000 else 5, classes="all" * setting.classify, seed=seed
    )
    cv = list(splitter.split(X, y, groups))
    arguments = NestedArguments(X, y, cv, groups, scoring=setting.metric, options=Options(n_jobs=1))
    found = compare_flat(families, arguments, blend=True)

    def tuned(family):
        return clone(families[family].estimator).set_params(**found.results[family].best_params)

    if found.best_name in families:
        model = tuned(found.best_name).fit(X, y)
    else:
        members = {family: as_member(tuned(family), 2).fit(X, y) for family in found.weights}
        model = voting_of(members, found.weights)
    allow_for_all_rows(found, model, Data(X, y))
    record = _record(found, true_score(setting, model, fresh))
    return [{"setting": name, "model": "flat", "blend": found.best_name == "blend", **record}]


def simulate_search(name, seed):
    """Return the record of a search's own estimate on one data set."""
    setting = SEARCHES[name]
    (X, y, groups, _), fresh = setting.draw(np.random.default_rng([*name.encode(), seed]))
    search = setting.search(setting.models, cv=5).fit(X, y, groups=groups)
    record = _record(search.estimate(), true_score(setting, search.best_estimator_, fresh))
    return [{"setting": name, "model": "estimate", "best_score_": search.best_score_, **record}]


def _record(result, truth):
    low, high = result.interval or (np.nan, np.nan)
    return {"truth": truth, "score": result.score, "low": low, "high": high}


def _corrected_width(setting, result, y):
    """Return the width of the interval that release 0.1.0 gives for these ten folds."""
    is_loss, n_rows = setting.metric.startswith("neg_"), len(y)
    if setting.classify and setting.metric != "accuracy":
        n_rows = 2 * np.unique(y, return_counts=True)[1].min()
    bounds = (-np.inf, 0) if is_loss else METRICS[setting.metric].bounds
    return np.ptp(stats.corrected_interval(result.outer_scores, 9, 1, bounds=bounds, n_rows=n_rows))


def tabulate(records):
    """Return a row for each setting and model. The oracle's width is that of the errors."""
    table = pd.DataFrame(records).assign(
        error=lambda t: t.score - t.truth, width=lambda t: t.high - t.low
    )
    table["coverage"] = table.truth.between(table.low, table.high).where(table.low.notna())
    by_model = table.astype({"coverage": float}).groupby(["setting", "model"], sort=False)
    summary = (
        by_model.mean().drop(columns=["score", "low", "high"]).rename(columns={"error": "bias"})
    )
    oracle = by_model.error.quantile(0.975) - by_model.error.quantile(0.025)
    return summary.assign(over_oracle=summary.width / oracle, data_sets=by_model.low.count())


def shortfalls(table):
    """Yield each way in which the table misses what the documentation claims."""
    for (setting, model), row in table.iterrows():
        error = np.sqrt(LEAST_COVERAGE * (1 - LEAST_COVERAGE) / max(row.data_sets, 1))
        if row.coverage < LEAST_COVERAGE - 2 * error:
            yield f"{setting}, {model}: coverage {row.coverage:.1%}"
    for kind, rows in _by_kind(table).items():
        if len(rows) and not MEDIAN_COVERAGE[0] <= rows.coverage.median() <= MEDIAN_COVERAGE[1]:
            yield f"{kind}: median coverage {rows.coverage.median():.1%}"
        if rows.over_oracle.median() > MOST_WIDTH:
            yield f"{kind}: median width {rows.over_oracle.median():.2f} of the oracle's"
    if (false_alarms := _false_alarms(table)) > MOST_FALSE_ALARMS:
        yield f"false alarms {false_alarms:.1%}"


def _by_kind(table):
    models = table.index.get_level_values("model")
    return {
        "single models": table[~models.isin(["winner", "estimate", "flat"])],
        "winners": table[models == "winner"],
        "winners with no inner loop": table[models == "flat"],
    }


def _false_alarms(table):
    equal = table.index.get_level_values("setting").str.match("equal|pure noise")
    return table[equal].get("different", pd.Series()).mean()


def report(table):
    print(table.round(3).to_string(na_rep=""), end="\n\n")
    for kind, rows in _by_kind(table).items():
        held_back = rows.index.get_level_values("setting").isin(HELD_BACK)
        for part, some in {
            "all": rows,
            "tuned": rows[~held_back],
            "held back": rows[held_back],
        }.items():
            print(
                f"{kind}, {part}: median coverage {some.coverage.median():.1%}, least "
                f"{some.coverage.min():.1%}, median width "
                f"{some.over_oracle.median():.2f} of the oracle's"
            )
    print(f"From 1,000 rows: {(table.width / table.corrected_t).median():.2f} of 0.1.0's width")
    print(f"False alarms: {_false_alarms(table):.1%}")


def _quietly(function, *arguments):
    with warnings.catch_warnings(action="ignore"):
        return function(*arguments)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data-sets", type=int, default=200, help="how many for each setting")
    parser.add_argument("--tuning", action="store_true", help="leave out the held-back settings")
    arguments = parser.parse_args()
    left_out = HELD_BACK | HELD_BACK_SEARCHES if arguments.tuning else {}
    jobs = [
        (function, name)
        for function, names in (
            (simulate, SETTINGS),
            (simulate_flat, FLAT),
            (simulate_search, SEARCHES),
        )
        for name in names
        if name not in left_out
        and (tables.FOLDER.exists() or not (SETTINGS | SEARCHES)[name].table)
    ]
    seeds = range(arguments.data_sets)
    results = Parallel(n_jobs=-1)(
        delayed(_quietly)(*job, seed) for job, seed in product(jobs, seeds)
    )
    table = tabulate([record for records in results for record in records])
    report(table)
    sys.exit("\n".join(shortfalls(table)) or 0)


if __name__ == "__main__":
    main()
