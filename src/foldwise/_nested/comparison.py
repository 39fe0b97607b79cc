"""Compares families of models on the same outer folds."""

import math
import traceback
import warnings
from collections.abc import Mapping, Sequence
from itertools import combinations
from numbers import Real
from typing import Any, Literal

import pandas as pd

from foldwise import stats
from foldwise._compat import Interval, StrOptions
from foldwise._nested.keywords import checked
from foldwise._nested.nested import add_final_model, build_result, diagnose
from foldwise._nested.outer_scores import FamilyScore, OuterScorer
from foldwise._nested.results import Comparison, NestedResult
from foldwise._nested.run import NestedArguments, NestedRun
from foldwise._nested.verdict import BASELINE
from foldwise._search.choice import final_error
from foldwise._search.keywords import CheckpointPath
from foldwise._utils.typing import ArrayLike, Estimator, MatrixLike, Params

_ALPHA = 0.05
_ROPE = 0.01


@checked(
    families=[Mapping],
    refit=["boolean", StrOptions({"best"})],
    rope=[Interval(Real, 0, None, closed="left"), None],
)
def compare(
    families: Mapping[str, Estimator],
    X: MatrixLike,
    y: ArrayLike = None,
    *,
    cv: Any = None,
    groups: ArrayLike = None,
    sample_weight: ArrayLike = None,
    params: Params | None = None,
    scoring: Any = None,
    final_cv: Any = None,
    refit: bool | Literal["best"] = True,
    rope: float | None = None,
    n_jobs: int | None = None,
    random_state: Any = 0,
    progress: bool = True,
    exact: bool = True,
    checkpoint: CheckpointPath = None,
    fit_timeout: float | None = None,
    max_time: float | None = None,
) -> Comparison:
    """Find which family of models is best, whether that is clear, and what to expect of it.

    Each is nested as by `nested_cv`, on the same folds, beside a baseline that ignores the
    features. One that fails on any fold is set aside with its reason. Under ``max_time`` they
    are taken in the order given, and those with a score all have it from the same folds.

    Parameters
    ----------
    families : dict
        Searches or other estimators, by name. One called ``"baseline"`` replaces the dummy.
    {nested_keywords}
    refit : bool or "best", default=True
        Whether to tune and fit each family on all the rows afterwards, or the winner alone.
    rope : float, optional
        The largest difference that does not matter in practice. By default 0.01 for a metric
        whose best value is 1, and otherwise 1% of the winner's score.
    {run_keywords}

    Returns
    -------
    Comparison
        The leaderboard, the verdict, and each family's `NestedResult`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> from sklearn.svm import SVC
    >>> from foldwise import GridSearchCV
    >>> families = {
    ...     "svc": GridSearchCV(SVC(), {"C": [1, 10]}),
    ...     "knn": GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [5, 15]}),
    ... }
    >>> result = compare(families, *load_iris(return_X_y=True))
    >>> "no clear difference" in result.verdict
    True
    """
    nested_run = NestedRun(_without_baseline(families), NestedArguments.from_locals(locals()))
    baseline = (
        nested_run.prepare(families[BASELINE]) if BASELINE in families else nested_run.dummy()
    )
    to_run = (
        {BASELINE: baseline, **nested_run.families} if baseline is not None else nested_run.families
    )
    scored, results, failures, tracebacks = _run_families(nested_run, to_run)
    ranked = sorted(results, key=lambda name: (-results[name].score, name == BASELINE))
    compared = [name for name in ranked if name != BASELINE]
    best = compared[0]
    if rope is None:
        rope = _ROPE * (1 if nested_run.metric.bounds[1] == 1 else abs(results[best].score))
    pairwise = _pairwise(nested_run.outer_scorer, scored, compared, rope)
    against = pairwise[pairwise["a"] == best].set_index("b")
    beaten = set(against.index[(against["p_value"] < _ALPHA) & (against["difference"] > 0)])
    bias = nested_run.outer_scorer.selection_bias([scored[name] for name in compared])
    bias = min(bias, results[best].score - nested_run.metric.bounds[0])
    diagnose(nested_run, list(results.values()))
    _add_final_models(
        nested_run, results, compared[:1] if refit == "best" else compared if refit else []
    )
    return Comparison(
        best_name=best,
        score=results[best].score - bias,
        # The bias is itself a guess, which may be too large, so the upper end stays.
        interval=(
            nested_run.outer_scorer.interval(scored[best], bias)[0],
            results[best].interval[1],
        ),
        leaderboard=_leaderboard({name: results[name] for name in ranked}, beaten, failures),
        pairwise=pairwise,
        results={name: results[name] for name in ranked},
        failures=failures,
        beats_baseline=BASELINE in beaten if BASELINE in results else None,
        rope=rope,
        tracebacks=tracebacks,
        own_baseline=BASELINE in families,
    )


def _without_baseline(families: Mapping[str, Estimator]) -> dict[str, Any]:
    for name, family in families.items():
        if not isinstance(name, str) or not hasattr(family, "fit") or isinstance(family, type):
            raise TypeError(
                "families maps names to estimators, as in {'svc': SVC()}; "
                f"got {name!r}: {family!r}."
            )
    compared = {name: family for name, family in families.items() if name != BASELINE}
    if not compared:
        raise ValueError("There is nothing to compare: pass at least one named estimator.")
    return compared


def _run_families(
    nested_run: NestedRun, to_run: Mapping[str, Estimator]
) -> tuple[dict[str, FamilyScore], dict[str, NestedResult], dict[str, str], dict[str, str]]:
    """Run the families. Return their scores and results, why others have none, and tracebacks."""
    table = nested_run.run(to_run, strict=False)
    errors = {
        name: [each.error for each in row if each and each.error] for name, row in table.items()
    }
    tracebacks = {name: found[0] for name, found in errors.items() if found}
    failures = {name: f"failed: {final_error(text)}" for name, text in tracebacks.items()}
    _require_a_score(nested_run, failures, tracebacks)
    finished = nested_run.keep_finished({k: row for k, row in table.items() if k not in failures})
    scored, results = {}, {}
    for name, family in to_run.items():
        if name in finished:
            try:
                scored[name] = nested_run.outer_scorer.score(family, finished[name])
            except Exception as error:
                failures[name] = f"failed: {type(error).__name__}: {error}"
                tracebacks[name] = traceback.format_exc()
            else:
                results[name] = build_result(nested_run, name, family, finished[name], scored[name])
        elif name not in failures:
            failures[name] = f"not finished within max_time={nested_run.options.max_time} seconds"
    _require_a_score(nested_run, failures, tracebacks)
    return scored, results, failures, tracebacks


def _require_a_score(
    nested_run: NestedRun, failures: Mapping[str, str], tracebacks: Mapping[str, str]
) -> None:
    if failures.keys() >= nested_run.families.keys():
        reasons = "".join(f"\n  {name} {failures[name]}" for name in nested_run.families)
        error = ValueError(f"No family has a score:{reasons}")
        for name in tracebacks.keys() & nested_run.families.keys():
            error.add_note(f"\n{name}:\n{tracebacks[name]}")
        raise error


def _pairwise(
    scorer: OuterScorer, scored: Mapping[str, FamilyScore], compared: Sequence[str], rope: float
) -> pd.DataFrame:
    """Test the pairs. Those with the baseline answer another question, and are adjusted apart."""
    rows = []
    with_baseline = [(name, BASELINE) for name in compared if BASELINE in scored]
    for pairs in (list(combinations(compared, 2)), with_baseline):
        differences = [scorer.difference(scored[a], scored[b]) for a, b in pairs]
        p_values = stats.holm([each.test().p_value for each in differences])
        rows += [
            (*pair, each.mean, *each.interval(), p_value, *each.posterior(rope))
            for pair, each, p_value in zip(pairs, differences, p_values, strict=True)
        ]
    columns = "a b difference low high p_value p_better p_equivalent p_worse"
    return pd.DataFrame(rows, columns=columns.split())


def _leaderboard(
    results: Mapping[str, NestedResult], beaten: set[str], failures: Mapping[str, str]
) -> pd.DataFrame:
    rows: list[tuple[Any, ...]] = [
        (name, one.score, *one.interval, one.seconds, name not in beaten, "")
        for name, one in results.items()
    ]
    rows += [(name, *[math.nan] * 4, False, reason) for name, reason in failures.items()]
    columns = ["name", "score", "low", "high", "time", "tied_with_best", "failure"]
    return pd.DataFrame(rows, columns=columns, index=[row[0] for row in rows])


def _add_final_models(
    nested_run: NestedRun, results: Mapping[str, NestedResult], names: Sequence[str]
) -> None:
    """Fit these families on all the rows. Only the first, the winner, must succeed."""
    for name in names:
        try:
            add_final_model(nested_run, name, results[name])
        except Exception as error:
            if name == names[0]:
                raise
            message = f"{name!r} could not be fitted on all the rows: {error}"
            warnings.warn(message, UserWarning, stacklevel=4)
