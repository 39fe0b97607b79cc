"""A search that is slow enough to be killed midway, and a look into its checkpoint."""

import sqlite3
from contextlib import closing

from sklearn.pipeline import make_pipeline

from foldwise import GridSearchCV
from tests.support.estimators import Logged, Threshold, rows


def count_stored_results(path):
    with closing(sqlite3.connect(path)) as db:
        query = "SELECT count(*) FROM entries WHERE CAST(value AS TEXT) LIKE '%fit_time%'"
        return (
            db.execute(query).fetchone()[0]
            if db.execute("PRAGMA user_version").fetchone()[0]
            else 0
        )


def slow_search(log, path):
    pipeline = make_pipeline(Logged(), Threshold(pause=0.002, log=log))
    return GridSearchCV(pipeline, {"threshold__cut": range(12)}, cv=3, refit=False, checkpoint=path)


def fit_slow_search(log, path):
    slow_search(log, path).fit(*rows())
