"""Searches of one round: every point of a grid, or a random sample."""

from typing import ClassVar

import numpy as np
from sklearn import model_selection

from foldwise._search.base import EngineSearch
from foldwise._search.keywords import (
    CheckpointPath,
    CVLike,
    MultiScoring,
    ParamSpace,
    RandomStateLike,
    Refit,
    search_constraints,
)
from foldwise._search.rounds import check_size
from foldwise._utils.docstrings import documented
from foldwise._utils.typing import ArrayLike, Estimator, MatrixLike, Params


@documented
class GridSearchCV(EngineSearch, model_selection.GridSearchCV):  # type: ignore[misc]
    """Try every combination of parameter values by cross-validation, and keep the best.

    Candidates share the work that they have in common; ``explain`` shows how much, without
    fitting. After ``fit``, methods such as ``predict`` use ``best_estimator_``.

    Parameters
    ----------
    {estimator}
    {param_grid}
    {multimetric_scoring}
    {n_jobs}
    {refit}
    {cv}
    {verbose}
    {pre_dispatch}
    {search_error_score}
    {return_train_score}
    {run_keywords}

    Attributes
    ----------
    {cv_results}
    {search_attributes}

    See Also
    --------
    RacingSearchCV : Drops hopeless candidates after a few folds.
    RandomizedSearchCV : Tries a sample of the combinations.
    nested_cv : Estimates how a search's choice does on new data.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.svm import SVC
    >>> search = GridSearchCV(SVC(), {"C": [0.1, 1, 10]})
    >>> search.fit(*load_iris(return_X_y=True)).best_params_
    {'C': 10}
    """

    _parameter_constraints: ClassVar = search_constraints(model_selection.GridSearchCV)

    def __init__(
        self,
        estimator: Estimator,
        param_grid: ParamSpace,
        *,
        scoring: MultiScoring = None,
        n_jobs: int | None = None,
        refit: Refit = True,
        cv: CVLike = None,
        verbose: int = 0,
        pre_dispatch: int | str = "2*n_jobs",
        error_score: float | str = np.nan,
        return_train_score: bool = False,
        progress: bool = True,
        exact: bool = True,
        checkpoint: CheckpointPath = None,
        fit_timeout: float | None = None,
        max_time: float | None = None,
    ) -> None:
        self._keep_arguments(locals())

    def _check_strategy(self, X: MatrixLike, y: ArrayLike, split_params: Params) -> None:
        check_size(model_selection.ParameterGrid(self.param_grid), 1)

    def _count_candidates(self) -> int | None:
        return len(model_selection.ParameterGrid(self.param_grid))


@documented
class RandomizedSearchCV(EngineSearch, model_selection.RandomizedSearchCV):  # type: ignore[misc]
    """Try random combinations of parameter values by cross-validation, and keep the best.

    All the candidates are drawn first, so they share work as a grid's do. After ``fit``, methods
    such as ``predict`` use ``best_estimator_``.

    Parameters
    ----------
    {estimator}
    {param_distributions}
    n_iter : int, default=10
        How many candidates to draw.
    {multimetric_scoring}
    {n_jobs}
    {refit}
    {cv}
    {verbose}
    {pre_dispatch}
    {candidate_random_state}
    {search_error_score}
    {return_train_score}
    {run_keywords}

    Attributes
    ----------
    {cv_results}
    {search_attributes}

    See Also
    --------
    BayesSearchCV : Draws candidates where the scores so far are good.
    GridSearchCV : Tries every combination.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.svm import SVC
    >>> search = RandomizedSearchCV(SVC(), {"C": range(1, 100)}, n_iter=3, random_state=0)
    >>> search.fit(*load_iris(return_X_y=True)).best_params_
    {'C': 3}
    """

    _parameter_constraints: ClassVar = search_constraints(model_selection.RandomizedSearchCV)

    def __init__(
        self,
        estimator: Estimator,
        param_distributions: ParamSpace,
        *,
        n_iter: int = 10,
        scoring: MultiScoring = None,
        n_jobs: int | None = None,
        refit: Refit = True,
        cv: CVLike = None,
        verbose: int = 0,
        pre_dispatch: int | str = "2*n_jobs",
        random_state: RandomStateLike = None,
        error_score: float | str = np.nan,
        return_train_score: bool = False,
        progress: bool = True,
        exact: bool = True,
        checkpoint: CheckpointPath = None,
        fit_timeout: float | None = None,
        max_time: float | None = None,
    ) -> None:
        self._keep_arguments(locals())

    def _count_candidates(self) -> int | None:
        return int(self.n_iter)
