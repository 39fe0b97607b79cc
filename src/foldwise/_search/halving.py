"""Successive halving: rounds in which ever fewer candidates get ever more resources."""

from typing import Any, ClassVar

import numpy as np
from sklearn.model_selection import ParameterGrid

from foldwise import _compat
from foldwise._search.base import EngineSearch
from foldwise._search.keywords import CheckpointPath, search_constraints
from foldwise._search.rounds import check_size
from foldwise._utils.docstrings import documented


class _Halving(EngineSearch):
    def _check_strategy(self, X: Any, y: Any, split_params: Any) -> None:
        if hasattr(self, "param_grid"):
            check_size(ParameterGrid(self.param_grid), 1)
        self._n_samples_orig = _compat._num_samples(X)
        self._check_input_parameters(X=X, y=y, split_params=split_params)

    def _keeps_best_score(self) -> bool:
        return True


@documented
class HalvingGridSearchCV(_Halving, _compat.HalvingGridSearchCV):  # type: ignore[misc]
    """Search a grid by successive halving. It needs no experimental import.

    The parameters and attributes not listed here are those of
    `sklearn.model_selection.HalvingGridSearchCV`.

    Parameters
    ----------
    {run_keywords}

    Attributes
    ----------
    {search_attributes}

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
        estimator: Any,
        param_grid: Any,
        *,
        factor: float = 3,
        resource: str = "n_samples",
        max_resources: int | str = "auto",
        min_resources: int | str = "exhaust",
        aggressive_elimination: bool = False,
        cv: Any = 5,
        scoring: Any = None,
        refit: Any = True,
        error_score: float | str = np.nan,
        return_train_score: bool = True,
        random_state: Any = None,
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
class HalvingRandomSearchCV(_Halving, _compat.HalvingRandomSearchCV):  # type: ignore[misc]
    """Search random candidates by successive halving. It needs no experimental import.

    The parameters and attributes not listed here are those of
    `sklearn.model_selection.HalvingRandomSearchCV`.

    Parameters
    ----------
    {run_keywords}

    Attributes
    ----------
    {search_attributes}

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
        estimator: Any,
        param_distributions: Any,
        *,
        n_candidates: int | str = "exhaust",
        factor: float = 3,
        resource: str = "n_samples",
        max_resources: int | str = "auto",
        min_resources: int | str = "smallest",
        aggressive_elimination: bool = False,
        cv: Any = 5,
        scoring: Any = None,
        refit: Any = True,
        error_score: float | str = np.nan,
        return_train_score: bool = True,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        progress: bool = True,
        exact: bool = True,
        checkpoint: CheckpointPath = None,
        fit_timeout: float | None = None,
        max_time: float | None = None,
    ) -> None:
        self._keep_arguments(locals())
