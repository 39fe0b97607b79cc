"""Sets the parameters by which an estimator that holds out rows follows the run around it."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

import numpy as np
from sklearn.model_selection import TimeSeriesSplit

from foldwise._engine.request import Candidates, Data, Split
from foldwise._splitters import GroupTimeSeriesSplit, forward_gap, is_fold_count
from foldwise._utils.nesting import HoldsOutRows
from foldwise._utils.typing import Estimator, Params
from foldwise.sharing.spec import all_estimators_in, configure


class HeldOutRows:
    """What a run's splits mean for each `HoldsOutRows` in its candidates."""

    def __init__(self, data: Data) -> None:
        self._groups = data.groups
        self._forward: Callable[[int], Any] | None = None

    def for_round(
        self, estimator: Estimator, candidates: Candidates, splits: Iterable[Split]
    ) -> tuple[Candidates, Iterable[Split]]:
        """Return the candidates, which hold out their latest rows if the splits go forward."""
        if not _is_in(estimator, candidates):
            return candidates, splits
        splits = list(splits)
        pairs = [(np.asarray(s.train), np.asarray(s.test)) for s in splits if s.train is not None]
        if pairs and (gap := forward_gap(pairs)) is not None:
            groups = self._groups
            apart = groups is not None and not any(
                np.isin(groups[test], groups[train]).any() for train, test in pairs
            )
            cls = GroupTimeSeriesSplit if apart else TimeSeriesSplit
            # The last of n forward splits tests one row in n + 1.
            self._forward = cache(lambda n_folds: cls(max(n_folds - 1, 2), gap=gap))
        if self._forward is None:
            return candidates, splits
        return [self._with_settings(estimator, params, False) for params in candidates], splits

    def for_refit(self, estimator: Estimator, params: Params) -> Params:
        """Return the best candidate's parameters for its fit on all the rows."""
        return (
            self._with_settings(estimator, params, True) if _is_in(estimator, [params]) else params
        )

    def _with_settings(self, estimator: Estimator, params: Params, is_refit: bool) -> Params:
        try:
            model = configure(estimator, params)
        except ValueError:
            return params  # Its fit will report the same.
        parts = {"": model} | {f"{key}__": part for key, part in model.get_params().items()}
        settings = dict(params)
        for prefix, part in parts.items():
            if not isinstance(part, HoldsOutRows):
                continue
            own = vars(part)
            if self._forward is not None and is_fold_count(own["cv"]):
                settings[f"{prefix}cv"] = self._forward(own["cv"] or 5)
            if is_refit and own["refit"] == "best":
                settings[f"{prefix}refit"] = True
        return settings


def _is_in(estimator: Estimator, candidates: Candidates) -> bool:
    offered = {id(v): v for params in candidates for v in params.values() if hasattr(v, "fit")}
    return any(isinstance(each, HoldsOutRows) for each in all_estimators_in([estimator, offered]))
