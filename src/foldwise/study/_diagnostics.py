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
from foldwise.study._models.choose import remake_family
from foldwise.study._problem.problem import StudyProblem
from foldwise.study._problem.splitter import N_FOLDS, Split, sample_rows
from foldwise.study._winner import Winner

_N_SHUFFLES = 3
_MAX_SHUFFLED_COLUMNS = 100
_MAX_SHUFFLED_ROWS = 12_000
_CURVE_SHARES = (0.25, 0.5, 1.0)
_MAX_CURVE_ROWS = 1500
# Nearest neighbours need more rows than neighbours.
_MIN_CURVE_ROWS = 31
# A rough limit on the estimated time of one fit. It decides how many rows are sampled for it.
_FIT_SECONDS = 3.0


def score_other_strategy(winner: Winner) -> NestedResult | None:
    """Tune and score the winner under the other way to hold rows out, if there is one."""
    if (other := winner.problem.other_strategy) is None:
        return None
    problem = replace(winner.problem, strategy=other)
    if other.kind == "time":
        problem = problem.take(other.rows_in_order())
    return _cross_validate(winner, problem, problem.splits(min(len(winner.result.splits), N_FOLDS)))


def score_without(winner: Winner, column: str) -> NestedResult | None:
    """Tune and score the winner on the same folds, without one column."""
    return _cross_validate(winner, winner.problem.without(column), winner.result.splits[:N_FOLDS])


def _cross_validate(
    winner: Winner, problem: StudyProblem, splits: list[Split]
) -> NestedResult | None:
    runner = winner.runner
    if len(splits) > 1 and runner.seconds_left() > 0.5:
        families = [remake_family(family, problem) for family in winner.members]
        with suppress(TimeoutError, ValueError):
            found = runner.compare(families, problem, splits, 0.6 * runner.seconds_left())
            return found.results.get(winner.comparison.best_name)
    return None


def curve_and_importances(winner: Winner) -> tuple[pd.DataFrame | None, pd.Series | None]:
    """Fit on growing samples of the last fold's training rows, and measure on its test rows."""
    problem, seconds_left = winner.problem, winner.runner.seconds_left()
    # The cost of the user's own model need not fall with the number of rows.
    is_custom = any(family.is_custom for family in winner.members)
    if seconds_left < max(1.5, 4 * winner.measured_fold_seconds * is_custom):
        return None, None
    # `foldwise.learning_curve` trains on prefixes of a fold, which can lose a rare class.
    (train, test), rng = winner.result.splits[-1], np.random.default_rng(problem.settings.seed)
    most = winner.rows_within(min(seconds_left / 6, _FIT_SECONDS), len(train))
    sizes = [size for share in _CURVE_SHARES if (size := int(share * most)) >= _MIN_CURVE_ROWS]
    samples = [train[sample_rows(problem.strata[train], size, rng)] for size in sizes or [most]]
    try:
        pipelines = winner.fit(problem, [(rows, test[:1]) for rows in samples])
    except ValueError:  # A sample has too few rows or groups of some class.
        return None, None
    held = problem.take(test)
    curve = _learning_curve(pipelines, list(map(problem.take, samples)), held)
    return curve, _permutation_importances(winner, pipelines[-1], held)


def _learning_curve(
    pipelines: list[Pipeline], samples: list[StudyProblem], held: StudyProblem
) -> pd.DataFrame | None:
    def score(pipeline: Pipeline, problem: StudyProblem) -> float:
        some = problem.sample(_MAX_CURVE_ROWS)
        return score_copies(pipeline, [some.X], some)[0]

    points = [
        (len(sample.y), score(pipeline, sample), score(pipeline, held))
        for pipeline, sample in zip(pipelines, samples, strict=True)
    ]
    curve = pd.DataFrame(points, columns=["rows", "train", "test"]).dropna()
    return curve if len(curve) > 1 else None


def _permutation_importances(
    winner: Winner, pipeline: Pipeline, held: StudyProblem
) -> pd.Series | None:
    """Return how far the score on held-out rows falls when each column is shuffled."""
    features, seconds_left = held.features, winner.runner.seconds_left()
    if len(features) > _MAX_SHUFFLED_COLUMNS or seconds_left < 0.5:
        return None
    # Predicting a row takes some models as long as fitting on one.
    affordable = 4 * winner.rows_within(seconds_left / 8, _MAX_SHUFFLED_ROWS)
    n_rows = min(_MAX_SHUFFLED_ROWS, affordable) // len(features)
    held = held.sample(max(n_rows, 100))
    # More rows tell more than further shuffles of the same ones.
    n_shuffles = int(np.clip(n_rows // len(held.y), 1, _N_SHUFFLES))
    rng = np.random.default_rng(held.settings.seed)
    shuffled = [_shuffle(held, column, rng) for column in features * n_shuffles]
    intact, *scores = score_copies(pipeline, [held.X, *shuffled], held)
    falls = intact - np.reshape(scores, (n_shuffles, -1)).mean(axis=0)
    return pd.Series(falls, features).dropna().sort_values(ascending=False)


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
