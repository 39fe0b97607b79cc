"""Gets a fold's moments from those of all the rows, where the fold is a plain part of them."""

import threading
from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import scipy.sparse

from foldwise._rules.linear.models import Array
from foldwise._rules.linear.moments import Moments, Table
from foldwise.sharing.rule import Training
from foldwise.sharing.spec import Spec

Kept = TypeVar("Kept")


class Source:
    """Where a fold's moments come from: its own rows, or all the rows less those it leaves out.

    Attributes
    ----------
    table : Table
        The fold's own rows if `left_out` is None, and otherwise all the rows.
    """

    def __init__(self, spec: Spec, training: Training) -> None:
        self._spec, self._training = spec, training
        self.left_out: Array | None = None
        whole = self._whole()
        if whole is not None:
            self.left_out = self._complement(whole)
        self.table = self.own if whole is None or self.left_out is None else whole
        self.shape = len(self.table.Y), self.table.X.shape[1]

    @cached_property
    def own(self) -> Table:
        """The fold's own rows."""
        training = self._training
        return Table(self._spec, training.X, training.y, training.fit_params.get("sample_weight"))

    def moments(self) -> Moments:
        """Return the moments of the fold's rows."""
        if self.left_out is None:
            return self.own.moments
        self.once("totals", lambda: self.table.moments)
        return self.table.moments_without(self.left_out) or self.own.moments

    def once(self, name: Hashable, compute: Callable[[], Kept]) -> Kept:
        """Return what `compute` makes of all the rows: one thread works it out for all folds."""
        memo, params = self._training.memo, self._spec.params
        key: Any = (__name__, name, type(self._spec.template), bool(params["fit_intercept"]))
        if key not in memo:
            with memo.setdefault((key, "lock"), threading.Lock()):
                if key not in memo:
                    memo[key] = compute()
        kept: Kept = memo[key]
        return kept

    def _whole(self) -> Table | None:
        origin = self._training.origin
        weighted = self._training.fit_params or self._spec.params.get("class_weight")
        if origin is None or weighted or scipy.sparse.issparse(origin.X):
            return None

        def validated() -> Table | None:
            try:
                return Table(self._spec, origin.X, origin.y)
            except ValueError:
                return None  # The bad rows may be in no training set.

        return self.once("table", validated)

    def _complement(self, whole: Table) -> Array | None:
        """Return the rows to subtract, if that is right and is less work than adding the rest."""
        assert self._training.origin is not None
        train = np.asarray(self._training.origin.train)
        if train.dtype.kind not in "iu" or 2 * len(train) <= len(whole.Y):
            return None
        outside = np.ones(len(whole.Y), dtype=bool)
        outside[train] = False
        left_out = np.flatnonzero(outside)
        if len(left_out) + len(train) != len(whole.Y):
            return None  # Some rows are drawn twice.
        if hasattr(whole.probe, "classes_"):
            members = self.once("class sizes", lambda: _class_sizes(whole.Y))
            if (_class_sizes(whole.Y[left_out]) == members).any():
                return None
        return left_out


def _class_sizes(targets: Array) -> Array:
    sizes = (targets > 0).sum(axis=0)
    return np.append(sizes, len(targets) - sizes) if len(sizes) == 1 else sizes
