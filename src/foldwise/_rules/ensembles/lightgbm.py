"""The sharing rule for LGBMClassifier and LGBMRegressor."""

import copy
import re
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from numbers import Integral
from typing import ClassVar

from foldwise._compat.boosting import _Booster, _process_n_jobs
from foldwise._rules.ensembles.base import (
    LongestFit,
)
from foldwise._rules.ensembles.histogram import HistogramRule, allowed_threads
from foldwise._utils.typing import Array, Estimator, MatrixLike, Params
from foldwise.sharing.rule import StepAside, Terms, Training
from foldwise.sharing.spec import Spec

_VERBOSITY = ("verbose", "verbosity")
_MAX_LEAVES = 131_072


class _LightGBMFit(LongestFit):
    def __init__(self, spec: Spec, training: Training, stops: Sequence[int]) -> None:
        import lightgbm

        self.model = model = spec.build(n_jobs=allowed_threads(spec.params["n_jobs"]))
        # An iteration that finds no split is dropped, yet later ones may be kept.
        self._kept_after: list[int] = []

        def after_iteration(env: lightgbm.callback.CallbackEnv) -> None:
            training.thread_pool.raise_if_cancelled()
            self._kept_after.append(env.model.current_iteration())

        model.fit(training.X, training.y, callbacks=[after_iteration], **training.fit_params)

    def truncate(self, model: Estimator, n_iter: int) -> None:
        longest = model.booster_
        own = {"num_iterations": n_iter, "num_leaves": model.num_leaves}
        own["max_depth"] = -1 if model.max_depth is None else model.max_depth
        own["num_threads"] = _process_n_jobs(model)(model.n_jobs)
        text = longest.model_to_string(num_iteration=self._kept_after[n_iter - 1])
        for name, value in own.items():
            text = re.sub(rf"^\[{name}: .*\]$", f"[{name}: {value}]", text, flags=re.MULTILINE)
        booster = type(longest)(model_str=text)
        _Booster.set(model, booster)
        booster.params = {**copy.deepcopy(longest.params), **own}
        booster.best_iteration, booster.best_score = 0, copy.copy(longest.best_score)

    def staged(self, method: str, X: MatrixLike, stops: Sequence[int]) -> Sequence[Array]:
        respond = getattr(self.model, method)
        return [respond(X, num_iteration=self._kept_after[stop - 1]) for stop in stops]

    def max_reached(self, limit: str) -> float:
        if limit == "num_leaves":
            return 1 + max(len(left) for left, _ in self._children)
        return max(_depth(left, right) for left, right in self._children)

    @cached_property
    def _children(self) -> list[tuple[list[str], list[str]]]:
        """For each tree, the left and the right child of each split; leaves are negative."""
        text = self.model.booster_.model_to_string()
        pairs = re.findall(r"^left_child=(.*)\nright_child=(.*)$", text, flags=re.MULTILINE)
        return [(left.split(), right.split()) for left, right in pairs]


def _depth(left: list[str], right: list[str]) -> int:
    depths = {0: 0}
    for split, children in enumerate(zip(left, right, strict=True)):  # Parents come first.
        depths.update(dict.fromkeys(map(int, children), depths[split] + 1))
    return max(depths.values())


class LightGBMRule(HistogramRule):
    """LightGBM's tree booster: iterations and loose limits share a fit.

    Aliases of the iterations, the limits and the kind of boosting are unknown to it on purpose.
    """

    parameters = frozenset(
        {"bagging_fraction", "bagging_freq", "colsample_bytree", "feature_fraction", "lambda_l1"}
        | {"lambda_l2", "learning_rate", "max_depth", "min_child_weight", "min_gain_to_split"}
        | {"min_split_gain", "n_estimators", "num_leaves", "reg_alpha", "reg_lambda"}
        | {"scale_pos_weight", "subsample", "subsample_freq"}
        | {"alpha", "boosting_type", "class_weight", "deterministic", "force_col_wise"}
        | {"force_row_wise", "importance_type", "is_unbalance", "max_bin", "metric"}
        | {"min_child_samples", "min_data_in_leaf", "n_jobs", "num_class", "objective"}
        | {"random_state", "seed", "subsample_for_bin", *_VERBOSITY}
    )
    longest_fit = _LightGBMFit
    loose_from: ClassVar[Mapping[str, int]] = {"max_depth": 10, "num_leaves": 48}

    def group(self, spec: Spec, terms: Terms) -> Hashable:
        """Group by all but the iterations and the loose limits."""
        params = spec.params
        if params["boosting_type"] not in ("gbdt", "goss"):
            raise StepAside("its boosting's later iterations change the earlier ones")
        if callable(params["objective"]):
            raise StepAside("it has a custom objective")
        leaves = params["num_leaves"]
        valid = isinstance(leaves, Integral) and 1 < int(leaves) <= _MAX_LEAVES
        if not (valid and isinstance(params["max_depth"], Integral | None)):
            raise StepAside("num_leaves or max_depth is invalid")
        return super().group(spec, terms)

    def draws(self, spec: Spec) -> bool:
        """Return false: without a seed, the library uses a fixed one."""
        return False

    def prepare(self, specs: Sequence[Spec], shape: tuple[int, int], n_folds: int) -> bool:
        """Use threads: each iteration is one native call."""
        return True

    def seconds(self, spec: Spec, shape: tuple[int, int]) -> float:
        """Guess the time from rough estimates: the search of each leaf, and the histograms."""
        limits = self._limits(spec)
        leaves = min(limits["num_leaves"], 2 ** min(limits["max_depth"], 30), shape[0] / 20)
        per_tree = leaves * (5e-6 + 1e-6 * shape[1]) + 2e-9 * shape[0] * shape[1]
        return float(5e-3 + spec.params["n_estimators"] * per_tree)

    def _self_check_params(self, spec: Spec) -> Params:
        # Its verbosity is global, so the self-check must use the user's.
        given = {name: spec.params[name] for name in _VERBOSITY if name in spec.params}
        return {"n_jobs": 1, "min_child_samples": 5, **given}
