"""Further measurements of the winner: further scores, a learning curve and importances.

Each returns None when there is too little time or data for it.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.metrics import get_scorer
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from foldwise._metrics.replay import Replay, Responses
from foldwise._nested.results import NestedResult
from foldwise._runners.thread_limits import joblib_on_this_machine
from foldwise._utils.typing import Estimator
from foldwise.study._models.choose import remake_family
from foldwise.study._problem.problem import StudyProblem
from foldwise.study._problem.splitter import N_FOLDS, Split, sample_rows
from foldwise.study._winner import Winner

_N_SHUFFLES = 3
_MAX_SHUFFLED_COLUMNS = 100
_MAX_SHUFFLED_ROWS = 30_000
_CURVE_SHARES = (0.125, 0.25, 0.5, 1.0)
# Rough limits on the estimated time of one fit. They decide how many rows are sampled for it.
_CURVE_FIT_SECONDS = 15.0
_IMPORTANCE_FIT_SECONDS = 5.0


def score_other_strategy(winner: Winner) -> NestedResult | None:
    """Tune and score the family under the other way to hold rows out, if there is one."""
    if (other := winner.problem.other_strategy) is None:
        return None
    problem = replace(winner.problem, strategy=other)
    if other.kind == "time":
        problem = problem.take(other.rows_in_order())
    search = winner.runner.search(winner.family, problem, winner.budget)
    splits = problem.outer_splits(min(winner.budget.n_splits, N_FOLDS))
    return _cross_validate(winner, search, problem, splits)


def score_without(winner: Winner, column: str) -> NestedResult | None:
    """Tune and score the family on the same folds, without one column."""
    problem = winner.problem.without(column)
    family = remake_family(winner.family, problem)
    search = winner.runner.search(family, problem, winner.budget)
    return _cross_validate(winner, search, problem, winner.result.splits[:N_FOLDS])


def learning_curve(winner: Winner) -> pd.DataFrame | None:
    """Score the tuned pipeline on growing samples of the last outer splits' training rows."""
    # `foldwise.learning_curve` would give other scores: it trains on prefixes of a fold, which
    # can lose a rare class, where each sample here is drawn anew and stratified.
    problem = winner.problem
    rng = np.random.default_rng(problem.settings.seed)
    seconds = min(winner.runner.seconds_left() / 4, _CURVE_FIT_SECONDS)
    max_rows = winner.rows_within(seconds, len(problem.y))
    min_rows = max(int(getattr(winner.pipeline[-1], "n_neighbors", 0)) + 1, 10)
    outer = winner.result.splits[-2:] if winner.fold_seconds < 2 else winner.result.splits[-1:]
    splits = [
        (train[sample_rows(problem.strata[train], size, rng)], test)
        for train, test in outer
        for share in _CURVE_SHARES
        if (size := int(share * min(len(train), max_rows))) >= min_rows
    ]
    if len(splits) <= len(outer) or len(splits) % len(outer):
        return None
    result = _cross_validate(winner, winner.pipeline, problem, splits)
    if result is None or len(result.splits) < len(splits):
        return None
    sizes = [len(train) for train, _ in splits]
    columns = {"rows": sizes, "train": result.train_scores, "test": result.outer_scores}
    size_index = np.arange(len(splits)) % (len(splits) // len(outer))
    return pd.DataFrame(columns).groupby(size_index).mean().dropna()


def _cross_validate(
    winner: Winner, estimator: Estimator, problem: StudyProblem, splits: list[Split]
) -> NestedResult | None:
    runner = winner.runner
    if len(splits) > 1 and runner.seconds_left() > 0.5:
        with suppress(TimeoutError, ValueError):
            seconds = 0.6 * runner.seconds_left()
            return runner.compare({winner.family.name: estimator}, problem, splits, seconds).best
    return None


def permutation_importances(winner: Winner) -> pd.Series | None:
    """Return how far the score on held-out rows falls when each column is shuffled."""
    problem, seconds_left = winner.problem, winner.runner.seconds_left()
    train, test = winner.result.splits[-1]
    # The cost of the user's own model need not fall with the number of rows.
    needed = max(1, 2 * winner.measured_fold_seconds * winner.family.is_custom)
    if len(problem.features) > _MAX_SHUFFLED_COLUMNS or seconds_left < needed:
        return None
    n_train = winner.rows_within(min(seconds_left / 4, _IMPORTANCE_FIT_SECONDS), len(train))
    pipeline = winner.runner.fit(winner.pipeline, problem.take(train).sample(n_train))
    # Predicting a row takes some models as long as fitting on one.
    affordable = 4 * winner.rows_within(seconds_left / 8, _MAX_SHUFFLED_ROWS)
    n_test = min(_MAX_SHUFFLED_ROWS, affordable) // _N_SHUFFLES // len(problem.features)
    held = problem.take(test).sample(max(n_test, 50))
    rng = np.random.default_rng(problem.settings.seed)
    shuffled = [_shuffle(held, column, rng) for column in problem.features * _N_SHUFFLES]
    intact, *scores = score_copies(pipeline, [held.X, *shuffled], held)
    falls = intact - np.reshape(scores, (_N_SHUFFLES, -1)).mean(axis=0)
    return pd.Series(falls, problem.features).dropna().sort_values(ascending=False)


def _shuffle(problem: StudyProblem, column: str, rng: np.random.Generator) -> pd.DataFrame:
    """Return X with all the inputs that come from one column of the table shuffled together."""
    X, names = problem.X, [item.name for item in problem.inputs if item.column == column]
    shuffled = X[names].iloc[rng.permutation(len(X))].set_axis(X.index)
    return pd.concat([X.drop(columns=names), shuffled], axis=1)[X.columns]


def score_copies(
    pipeline: Pipeline, copies: list[pd.DataFrame], problem: StudyProblem
) -> list[float]:
    """Score versions of the problem's rows in one call of the pipeline, as each call is slow."""
    method = next(name for name in problem.metric.methods if hasattr(pipeline, name))
    with joblib_on_this_machine():
        responses = getattr(pipeline, method)(pd.concat(copies))
    scorer, tags = get_scorer(problem.metric.name), get_tags(pipeline)
    classes = pipeline.classes_ if problem.labels else None
    replays = (
        Replay(Responses({method: part}, classes), tags)
        for part in np.split(responses, len(copies))
    )
    return [
        float(scorer(replay, None, problem.y, sample_weight=problem.weights)) for replay in replays
    ]
