"""Successive halving: rounds in which ever fewer candidates get ever more resources."""

from typing import ClassVar

import numpy as np
from sklearn.model_selection import ParameterGrid

from foldwise import _compat
from foldwise._compat import _num_samples
from foldwise._compat.search import trim_to_last_round
from foldwise._engine import Run
from foldwise._search.base import EngineSearch
from foldwise._search.keywords import (
    CheckpointPath,
    CVLike,
    ParamSpace,
    RandomStateLike,
    Scoring,
    search_constraints,
)
from foldwise._search.rounds import Rounds, check_size
from foldwise._utils.docstrings import documented
from foldwise._utils.typing import ArrayLike, Estimator, MatrixLike, Params


class _HalvingSearch(EngineSearch):
    """Does the preparation that scikit-learn's halving searches do in their own ``fit``."""

    def _check_strategy(self, X: MatrixLike, y: ArrayLike, split_params: Params) -> None:
        if hasattr(self, "param_grid"):
            check_size(ParameterGrid(self.param_grid), 1)
        self._n_samples_orig = _num_samples(X)
        self._check_input_parameters(X=X, y=y, split_params=split_params)

    def _conclude(self, rounds: Rounds, run: Run) -> None:
        super()._conclude(rounds, run)
        if trim_to_last_round is not None:
            every = {k: v for k, v in self.cv_results_.items() if k != "rank_test_score"}
            self.all_cv_results_ = every
            self.cv_results_, self.best_index_ = trim_to_last_round(every, self.best_index_)

    def _keeps_best_score(self) -> bool:
        return True


@documented
class HalvingGridSearchCV(_HalvingSearch, _compat.HalvingGridSearchCV):  # type: ignore[misc]
    """Search a grid by successive halving.

    All candidates start with few resources, such as rows. Each round keeps the best of them and
    gives those more. No experimental import is needed.

    Parameters
    ----------
    {estimator}
    {param_grid}
    {halving_keywords}
    min_resources : int, "exhaust" or "smallest", default="exhaust"
        {about_min_resources}
    {halving_settings}
    random_state : int or RandomState, optional
        Seeds the sampling of rows, if they are the resource.
    {n_jobs}
    {verbose}
    {run_keywords}

    Attributes
    ----------
    {halving_attributes}

    See Also
    --------
    HalvingRandomSearchCV : The same for random candidates.
    RacingSearchCV : Saves folds instead, and fits on all of a fold's rows.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.svm import SVC
    >>> search = HalvingGridSearchCV(SVC(), {"C": [0.01, 0.1, 10]}, random_state=0)
    >>> search.fit(*load_iris(return_X_y=True)).best_params_
    {'C': 10}
    """

    _parameter_constraints: ClassVar = search_constraints(_compat.HalvingGridSearchCV)

    def __init__(
        self,
        estimator: Estimator,
        param_grid: ParamSpace,
        *,
        factor: float = 3,
        resource: str = "n_samples",
        max_resources: int | str = "auto",
        min_resources: int | str = "exhaust",
        aggressive_elimination: bool = False,
        cv: CVLike = 5,
        scoring: Scoring = None,
        refit: bool = True,
        error_score: float | str = np.nan,
        return_train_score: bool = True,
        random_state: RandomStateLike = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        progress: bool = True,
        exact: bool = True,
        checkpoint: CheckpointPath = None,
        fit_timeout: float | None = None,
        max_time: float | None = None,
    ) -> None:
        self._keep_arguments(locals())


@documented
class HalvingRandomSearchCV(_HalvingSearch, _compat.HalvingRandomSearchCV):  # type: ignore[misc]
    """Search random candidates by successive halving.

    All candidates start with few resources, such as rows. Each round keeps the best of them and
    gives those more. No experimental import is needed.

    Parameters
    ----------
    {estimator}
    {param_distributions}
    n_candidates : int or "exhaust", default="exhaust"
        How many candidates to draw. ``"exhaust"`` draws as many as let the last round come close
        to ``max_resources``; ``min_resources`` cannot then be ``"exhaust"`` too.
    {halving_keywords}
    min_resources : int, "exhaust" or "smallest", default="smallest"
        {about_min_resources}
    {halving_settings}
    random_state : int or RandomState, optional
        Seeds the draw of the candidates, and the sampling of rows if they are the resource.
    {n_jobs}
    {verbose}
    {run_keywords}

    Attributes
    ----------
    {halving_attributes}

    See Also
    --------
    HalvingGridSearchCV : The same for a grid.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.svm import SVC
    >>> values = {"C": [0.001, 0.01, 0.02, 0.03, 10]}
    >>> search = HalvingRandomSearchCV(SVC(), values, random_state=0)
    >>> search.fit(*load_iris(return_X_y=True)).best_params_
    {'C': 10}
    """

    _parameter_constraints: ClassVar = search_constraints(_compat.HalvingRandomSearchCV)

    def __init__(
        self,
        estimator: Estimator,
        param_distributions: ParamSpace,
        *,
        n_candidates: int | str = "exhaust",
        factor: float = 3,
        resource: str = "n_samples",
        max_resources: int | str = "auto",
        min_resources: int | str = "smallest",
        aggressive_elimination: bool = False,
        cv: CVLike = 5,
        scoring: Scoring = None,
        refit: bool = True,
        error_score: float | str = np.nan,
        return_train_score: bool = True,
        random_state: RandomStateLike = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        progress: bool = True,
        exact: bool = True,
        checkpoint: CheckpointPath = None,
        fit_timeout: float | None = None,
        max_time: float | None = None,
    ) -> None:
        self._keep_arguments(locals())
