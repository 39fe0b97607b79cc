"""The feature selectors that are searches themselves. Their sets of columns are the splits."""

import sys
import warnings
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from sklearn.feature_selection import RFE
from sklearn.metrics import check_scoring
from sklearn.utils.metadata_routing import process_routing

from foldwise._compat import _fit_context, wrappers
from foldwise._compat.wrappers import _get_scorer, _raise_for_params, _transform
from foldwise._engine import Data, Options, RequestedOutputs, Run, Split, route_warnings
from foldwise._rules.wrappers.elimination import (
    Elimination,
    features_per_step,
    validate_for_elimination,
)
from foldwise._search.arguments import ValidatedArguments, validate_arguments
from foldwise._search.outcomes import report_failures
from foldwise._search.routing import is_routing_enabled, resolve_cv
from foldwise._utils.docstrings import documented
from foldwise._utils.process_state import print_if_open
from foldwise._utils.typing import ArrayLike, BoolArray, Estimator, MatrixLike, Params
from foldwise.sharing._trust import splits_repeat


@documented
class RFECV(wrappers.RFECV):  # type: ignore[misc]
    """Drop the least important features step by step, and keep the number that scores best.

    Parameters
    ----------
    estimator : estimator
        One that has ``coef_`` or ``feature_importances_`` once it is fitted.
    step : int or float, default=1
        How many features each step drops or, below 1, what share of all of them.
    min_features_to_select : int, default=1
        Where the elimination ends.
    {cv}
    {scoring}
    verbose : int, default=0
        Above 0, a line is printed for each step.
    {n_jobs}
    importance_getter : str or callable, default="auto"
        The attribute that holds the importances, such as ``"named_steps.svc.coef_"``, or a function
        of the fitted estimator that returns them.

    Attributes
    ----------
    support_ : ndarray of shape (n_features,)
        Whether each feature is kept.
    ranking_ : ndarray of shape (n_features,)
        1 for those that are kept, and higher the sooner a feature was dropped.
    n_features_ : int
        How many are kept.
    estimator_ : estimator
        Fitted on those features and all the rows.
    cv_results_ : dict
        For each count in ``n_features``, the test scores and each split's support and ranking.

    See Also
    --------
    SequentialFeatureSelector : Chooses by scores alone, so it needs no importances.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> int(RFECV(Ridge(alpha=0.1)).fit(*load_diabetes(return_X_y=True)).n_features_)
    5
    """

    @route_warnings()
    @_fit_context(prefer_skip_nested_validation=False)  # type: ignore[untyped-decorator]
    def fit(self, X: MatrixLike, y: ArrayLike, **params: Any) -> Self:
        """Score each number of features on each split, and select the best number on all rows.

        Parameters
        ----------
        X, y : array-like
            The rows and their target.
        **params : dict
            ``groups`` for the splitter; under metadata routing, any keyword that is requested.

        Returns
        -------
        self
            The fitted selector.
        """
        _raise_for_params(params, self, "fit", allow=["groups"])
        X, y = validate_for_elimination(self, X, y, "csr")
        arguments = self._route(X, y, params)
        if self.min_features_to_select > (n_features := X.shape[1]):
            warnings.warn(
                f"Found min_features_to_select={self.min_features_to_select} > {n_features=}, "
                "so all the features are kept.",
                UserWarning,
                stacklevel=2,
            )
        requested = RequestedOutputs(_get_scorer(self)(), estimators=True)
        with arguments.run(requested, Options(self.n_jobs)) as run:
            steps = list(self._eliminate(arguments, run))[::-1]
            self.cv_results_ = _tabulate(steps)
            totals = np.array([scores for scores, _ in steps]).T.copy().sum(axis=0)
            count = self.cv_results_["n_features"][totals.argmax()]
            shared = {
                name: getattr(self, name) for name in ("step", "importance_getter", "verbose")
            }
            best = run.refit(RFE(self.estimator, n_features_to_select=count, **shared), {})
        self.support_, self.ranking_ = best.support_, best.ranking_
        self.n_features_ = best.n_features_
        selected = Data(_transform(self)(X), y, arguments.data.fit_params)
        with Run(selected, RequestedOutputs(), Options(self.n_jobs)) as run:
            self.estimator_ = run.refit(self.estimator, {})
        return self

    def _route(self, X: MatrixLike, y: ArrayLike, params: Params) -> ValidatedArguments:
        splitter, groups = resolve_cv(self.cv, self.estimator, X, y, params.get("groups"))
        data, split_params = Data(X, y, groups=groups), {"groups": groups}
        if is_routing_enabled():
            routed = process_routing(self, "fit", **params)
            data = Data(X, y, routed.estimator.fit, routed.scorer.score, groups)
            split_params = routed.splitter.split
        return ValidatedArguments("RFECV", self.estimator, data, splitter, split_params)

    def _eliminate(
        self, arguments: ValidatedArguments, run: Run
    ) -> Iterator[tuple[list[float], list[Elimination]]]:
        """Yield the scores and the state of each split, step by step."""
        splits, n_left = list(arguments.splits(run)), arguments.data.shape[1]
        states = [Elimination.start(n_left)] * len(splits)
        step, getter = features_per_step(self.step, n_left), self.importance_getter
        while True:
            if self.verbose > 0:
                print_if_open(f"Fitting {len(splits)} splits on {n_left} features.", sys.stdout)
            narrowed = [
                split._replace(columns=state.features, layout="F")
                for split, state in zip(splits, states, strict=True)
            ]
            (results,) = arguments.evaluate(run, narrowed, len(splits))
            yield [result.test for result in results], states
            if (count := min(step, n_left - self.min_features_to_select)) <= 0:
                return
            pairs = zip(states, results, strict=True)
            states = [state.drop(count, result.estimator, getter) for state, result in pairs]
            n_left -= count


def _tabulate(steps: list[tuple[list[float], list[Elimination]]]) -> dict[str, Any]:
    # Rows are splits, so that sums over them take scikit-learn's order.
    scores = np.array([scores for scores, _ in steps]).T.copy()
    by_split = list(zip(*(states for _, states in steps), strict=True))
    results = {"mean_test_score": scores.mean(axis=0), "std_test_score": scores.std(axis=0)}
    results |= {f"split{i}_test_score": row for i, row in enumerate(scores)}
    for name in ("ranking", "support"):
        for i, states in enumerate(by_split):
            results[f"split{i}_{name}"] = np.array([getattr(state, name) for state in states])
    return {**results, "n_features": np.array([len(state.features) for state in by_split[0]])}


@documented
class SequentialFeatureSelector(wrappers.SequentialFeatureSelector):  # type: ignore[misc]
    """Add, or remove, one feature at a time: whichever gives the best cross-validated score.

    Parameters
    ----------
    estimator : estimator
        Unfitted. It need not have importances.
    n_features_to_select : "auto", int or float, default="auto"
        How many features to keep, or what share of them. "auto" goes on while the score improves by
        `tol` or, if that is None, keeps half.
    tol : float, optional
        The least improvement; it may be negative for a backward selection.
    direction : "forward" or "backward", default="forward"
        Whether to start from no features or from all.
    {scoring}
    cv : int, splitter or iterable, default=5
        The splits, as for `cross_val_score`.
    {n_jobs}

    Attributes
    ----------
    support_ : ndarray of shape (n_features,)
        Whether each feature is kept.
    n_features_to_select_ : int
        How many are kept.

    See Also
    --------
    RFECV : Drops features by their importances, which takes far fewer fits.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> selector = SequentialFeatureSelector(KNeighborsClassifier(3), n_features_to_select=3)
    >>> selector.fit(*load_iris(return_X_y=True)).get_support()
    array([ True, False,  True,  True])
    """

    @route_warnings()
    def _get_best_new_feature_score(
        self,
        estimator: Estimator,
        X: MatrixLike,
        y: ArrayLike,
        cv: Any,
        mask: BoolArray,
        **params: Any,
    ) -> tuple[int, float]:
        """Score every feature that could be next in one round, and return the best."""
        scorer = check_scoring(estimator, scoring=self.scoring)
        arguments = validate_arguments("fit", estimator, (X, y, None), cv, scorer, params)
        features, splits = np.flatnonzero(~mask).tolist(), []
        with arguments.run(
            RequestedOutputs(scorer, error_score=np.nan), Options(self.n_jobs)
        ) as run:
            rows: list[Split] = []
            for feature in features:
                rows = rows if rows and splits_repeat(cv) else list(arguments.splits(run))
                changed = mask | (np.arange(len(mask)) == feature)
                columns = np.flatnonzero(changed if self.direction == "forward" else ~changed)
                splits += [split._replace(columns=columns) for split in rows]
            (results,) = arguments.evaluate(run, splits, len(splits))
        means: dict[int, float] = {}
        for feature, start in zip(features, range(0, len(results), len(rows)), strict=True):
            own = results[start : start + len(rows)]
            report_failures(own, [{}], np.nan)
            means[feature] = float(np.mean([result.test for result in own]))
        best = max(means, key=means.__getitem__)
        return best, means[best]
