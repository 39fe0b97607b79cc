"""Compares families of models on the same outer folds."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, Literal

import numpy as np

from foldwise._compat import Interval, StrOptions
from foldwise._nested.blend import as_member, voting_of
from foldwise._nested.entries import Entries, copy_upper_ends
from foldwise._nested.keywords import checked
from foldwise._nested.nested import add_final_model
from foldwise._nested.outer_fold import fit_family
from foldwise._nested.results import Comparison
from foldwise._nested.run import NestedArguments, NestedRun
from foldwise._nested.verdict import BASELINE, BLEND
from foldwise._search.keywords import CheckpointPath
from foldwise._utils.typing import ArrayLike, Estimator, MatrixLike, Params


@checked(
    families=[Mapping],
    blend=["boolean"],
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
    blend: bool = False,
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
    blend : bool, default=False
        Whether to enter a weighted mean of the families too, as ``"blend"``. It needs no further
        folds, and wins only if it is ahead of the best single family by more than a little.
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
    if blend:
        _check_blend(nested_run)
    baseline = (
        nested_run.prepare(families[BASELINE]) if BASELINE in families else nested_run.dummy()
    )
    to_run = (
        {BASELINE: baseline, **nested_run.families} if baseline is not None else nested_run.families
    )
    entries = _run_families(nested_run, to_run)
    if blend:
        members = {k: v.responses for k, v in entries.scored.items() if k != BASELINE}
        entries.add_blend(lambda known: members)
    comparison = entries.conclude(rope, own_baseline=BASELINE in families)
    compared = [name for name in comparison.results if name != BASELINE]
    _add_final_models(
        nested_run, comparison, compared[:1] if refit == "best" else compared if refit else []
    )
    copy_upper_ends(comparison)
    return comparison


def _check_blend(nested_run: NestedRun) -> None:
    if BLEND in nested_run.families:
        raise ValueError(f"With blend=True, the name {BLEND!r} is taken. Rename that family.")
    scorer = nested_run.outer_scorer
    if not scorer.replays or np.size(nested_run.data.y) != scorer.outer_splits.n_rows:
        raise ValueError(
            "A blend needs classifiers or regressors of one target, and a scorer of predictions, "
            "such as one from make_scorer. Change scoring, or leave out blend."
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


def _run_families(nested_run: NestedRun, to_run: Mapping[str, Estimator]) -> Entries:
    table, entries = nested_run.run(to_run, strict=False), Entries(nested_run)
    for name in [name for name, row in table.items() if any(each and each.error for each in row)]:
        entries.set_aside(name, table.pop(name))
    entries.require_a_score()
    finished = nested_run.keep_finished(table)
    for name, row in table.items():
        if name in finished:
            entries.add(name, to_run[name], finished[name])
        else:
            entries.set_aside(name, row)
    return entries


def _add_final_models(nested_run: NestedRun, comparison: Comparison, names: Sequence[str]) -> None:
    """Fit these families on all the rows. Only the first, the winner, must succeed."""
    for name in names:
        result = comparison.results[name]
        try:
            if name == BLEND and comparison.weights:
                result.best_estimator = _final_blend(nested_run, comparison)
            elif result.best_estimator is None:
                add_final_model(nested_run, name, result)
        except Exception as error:
            if name == names[0]:
                raise
            message = f"{name!r} could not be fitted on all the rows: {error}"
            warnings.warn(message, UserWarning, stacklevel=4)


def _final_blend(nested_run: NestedRun, comparison: Comparison) -> Estimator:
    members, labels = {}, nested_run.outer_scorer.labels
    for name in comparison.weights:
        if (result := comparison.results[name]).best_estimator is None:
            add_final_model(nested_run, name, result)
        members[name] = as_member(result.best_estimator, 0 if labels is None else len(labels))
        if members[name] is not result.best_estimator:
            options = replace(nested_run.options, max_time=None)
            members[name] = fit_family(members[name], nested_run.data, options)
    return voting_of(members, comparison.weights)
