"""A study's model beside AutoGluon's, FLAML's and default CatBoost's, on held-out rows.

    python -m benchmarks.accuracy [PART] [--only NAME ...] [--shuffled] [--peer PYTHON]

``--peer`` names an interpreter with ``autogluon.tabular[lightgbm,catboost,xgboost]`` and ``flaml``.
Every library runs in a fresh process, on the same CSV files.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import r2_score, roc_auc_score

from benchmarks import accuracy_tables as tables
from benchmarks.studies import foldwise, header, row

PEERS = {"AutoGluon": 2, "FLAML": 1, "CatBoost": 0}  # Each one's time limit, over our wall time.
PEER_SCRIPT = Path(__file__).with_name("accuracy_peers.py")


def score(metric, y, answers):
    """Score numbers, or probabilities with a column for each of the sorted classes."""
    if metric == "r2":
        return r2_score(y, answers)
    return roc_auc_score(y, answers[:, 1] if metric == "roc_auc" else answers, multi_class="ovr")


def our_study(folder, target, metric):
    """Run the default study. Its split is random, as that of the held-out rows is."""
    options = "--target", target, "--metric", metric, "--split", "random", "--out", folder / "out"
    results, seconds = foldwise("select", folder / "train.csv", *options)
    predicted = foldwise("predict", folder / "out", folder / "test.csv")[0]["predictions"]
    return results, pd.DataFrame(predicted), seconds


def our_answers(predicted, y, metric):
    if metric == "r2":
        return predicted["prediction"].to_numpy()
    return predicted[[f"probability_{label}" for label in np.unique(y)]].to_numpy()


def peer_answers(python, peer, folder, target, metric, seconds):
    command = [python, PEER_SCRIPT, peer, folder, target, metric, str(seconds)]
    done = subprocess.run(command, capture_output=True, text=True, cwd=folder)
    if done.returncode:
        raise RuntimeError(done.stderr)
    found = json.loads((folder / "answers.json").read_text())
    return np.array(found["answers"]), found["seconds"]


def agrees(results, metric, y, answers):
    """Tell whether the stated interval holds the held-out score, given that one's own error."""
    samples = np.random.default_rng(0).integers(len(y), size=(100, len(y)))
    own = 1.96 * np.std([score(metric, y[rows], answers[rows]) for rows in samples])
    difference = score(metric, y, answers) - results["score"]
    stated = results["interval"][int(difference > 0)] - results["score"]
    return abs(difference) <= np.hypot(own, stated)


def measure(name, folder, python, shuffled):
    train, test, target, metric = tables.load(name)
    if shuffled:
        rng = np.random.default_rng(0)
        train, test = (t.assign(**{target: rng.permutation(t[target])}) for t in (train, test))
    train.to_csv(folder / "train.csv", index=False)
    test.drop(columns=target).to_csv(folder / "test.csv", index=False)
    results, predicted, seconds = our_study(folder, target, metric)
    y = test[target].to_numpy()
    answers, board = our_answers(predicted, y, metric), pd.DataFrame(results["leaderboard"])
    record = {"table": name, "rows": len(train) + len(test), "metric": metric}
    record |= {"winner": results["best_model"], "seconds": seconds, "stated": results["score"]}
    record |= {"held out": score(metric, y, answers), "agrees": agrees(results, metric, y, answers)}
    record |= {"blend": board.set_index("name")["score"].get("blend")}
    record |= {"beats baseline": results["beats_baseline"]}
    if metric == "r2":
        record["covered"] = np.mean(
            (predicted.prediction_low <= y) & (y <= predicted.prediction_high)
        )
    for peer, times in PEERS.items() if python else ():
        theirs, took = peer_answers(python, peer, folder, target, metric, times * seconds)
        record |= {peer: score(metric, y, theirs), f"{peer} s": took}
    return record


def summarise(table):
    print()
    for peer in filter(table.__contains__, PEERS):
        ratios = (1 - table["held out"]) / (1 - table[peer])
        mean = np.exp(np.log(ratios).mean())
        print(f"Error over {peer}'s: {mean:.3f}; lower on {(ratios < 1).sum()} of {len(table)}.")
    excess = table["stated"] - table["held out"]
    print(f"Stated less held out: {excess.mean():+.4f} ± {excess.sem():.4f}.")
    print(f"The interval agrees on {table['agrees'].sum()} of {len(table)}.")
    if "covered" in table:
        print(f"Prediction intervals cover {table['covered'].mean():.1%}.")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", nargs="?", choices=tables.PARTS, help="default: all")
    parser.add_argument("--shuffled", action="store_true", help="permute each table's target")
    parser.add_argument("--only", nargs="+", choices=tables.TABLES, metavar="NAME")
    parser.add_argument("--peer", metavar="PYTHON", help="an interpreter that has the others")
    arguments = parser.parse_args()
    names = tables.PARTS.get(arguments.part, tables.TABLES)
    columns = ["table", "rows", "metric", "winner", "stated", "held out", "seconds"]
    columns += [name for peer in PEERS for name in (peer, f"{peer} s") if arguments.peer]
    columns += ["agrees", "covered", "blend", "beats baseline"]
    header(*columns)
    records = []
    for name in arguments.only or names:
        with tempfile.TemporaryDirectory() as folder:
            found = measure(name, Path(folder), arguments.peer, arguments.shuffled)
        records.append(found)
        cells = (found.get(column, "") for column in columns)
        row(*(f"{c:.{4 if abs(c) <= 1 else 1}f}" if isinstance(c, float) else c for c in cells))
    summarise(pd.DataFrame(records))


if __name__ == "__main__":
    main()
