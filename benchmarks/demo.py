"""One search on scikit-learn's digits, by scikit-learn and by foldwise."""

import sys
import time

import numpy as np
from sklearn import model_selection
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier

import foldwise

X, y = load_digits(return_X_y=True)
model = RandomForestClassifier(random_state=0)
grid = {"n_estimators": [50, 100, 200, 400], "max_features": ["sqrt", "log2"]}


def timed(library):
    start = time.perf_counter()
    search = library.GridSearchCV(model, grid, n_jobs=-1).fit(X, y)
    seconds = time.perf_counter() - start
    name = library.__name__.partition(".")[0]
    print(f"{name:9}{seconds:6.2f} s   best {search.best_score_:.4f} with {search.best_params_}")
    return search, seconds


if __name__ == "__main__":
    print(f"A random forest on {len(y):,} digits, over {grid}\n")
    print(foldwise.GridSearchCV(model, grid).explain(X, y), end="\n\n")
    (theirs, slow), (ours, quick) = timed(model_selection), timed(foldwise)
    scores = [key for key in theirs.cv_results_ if "_test_" in key]
    if not all(np.array_equal(ours.cv_results_[key], theirs.cv_results_[key]) for key in scores):
        sys.exit("The scores differ.")
    print(f"\nEvery score is the same, {slow / quick:.1f} times sooner.")
