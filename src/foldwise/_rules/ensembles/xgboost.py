"""The sharing rule for XGBClassifier and XGBRegressor."""

from collections.abc import Hashable, Sequence

from foldwise._compat.boosting import _Booster, _create_dmatrix
from foldwise._compat.patching import patched
from foldwise._rules.ensembles.base import (
    LongestFit,
)
from foldwise._rules.ensembles.binning import BinnedRule, cached_bins
from foldwise._utils.typing import Array, Estimator, MatrixLike, Params
from foldwise.sharing.rule import StepAside, Terms, Training
from foldwise.sharing.spec import Spec

_DEFAULT_N_ESTIMATORS = 100
_AFTER_BINNING = frozenset(
    {"alpha", "base_score", "colsample_bylevel", "colsample_bynode", "colsample_bytree", "eta"}
    | {"eval_metric", "gamma", "grow_policy", "importance_type", "lambda", "learning_rate"}
    | {"max_delta_step", "max_depth", "max_leaves", "min_child_weight", "n_estimators"}
    | {"random_state", "reg_alpha", "reg_lambda", "scale_pos_weight", "seed", "subsample"}
)


def _cancellation_callback(training: Training) -> object:
    """Return a callback that checks for cancellation after each iteration."""
    from xgboost.callback import TrainingCallback

    class Cancellation(TrainingCallback):  # type: ignore[misc]
        def after_iteration(self, *_: object) -> bool:
            training.thread_pool.raise_if_cancelled()
            return False

    return Cancellation()


class _XGBoostFit(LongestFit):
    def __init__(self, spec: Spec, training: Training, stops: Sequence[int]) -> None:
        self.model = model = spec.build()
        create_dmatrix = _create_dmatrix(model)

        def bin_once(**data: object) -> object:
            matrix = entry.get("matrix") or create_dmatrix(**data)
            # A plain DMatrix holds all the values, and what the last fit made of them.
            if type(matrix).__name__ == "QuantileDMatrix":
                entry["matrix"] = matrix
            return matrix

        with (
            cached_bins(spec, training, _AFTER_BINNING) as entry,
            patched(model, _create_dmatrix, bin_once),
            patched(model, "callbacks", [_cancellation_callback(training)]),
        ):
            model.fit(training.X, training.y, **training.fit_params)

    def truncate(self, model: Estimator, n_iter: int) -> None:
        if n_iter < model.get_booster().num_boosted_rounds():
            _Booster.set(model, model.get_booster()[:n_iter])
        model.objective = self.model.objective  # Fitting sets it for several classes.

    def staged(self, method: str, X: MatrixLike, stops: Sequence[int]) -> Sequence[Array]:
        return [getattr(self.model, method)(X, iteration_range=(0, stop)) for stop in stops]


class XGBoostRule(BinnedRule):
    """XGBoost's tree booster: iterations share a fit, and fits share the ``QuantileDMatrix``."""

    parameters = _AFTER_BINNING | frozenset(
        {"booster", "callbacks", "device", "early_stopping_rounds", "enable_categorical"}
        | {"feature_types", "feature_weights", "interaction_constraints", "max_bin"}
        | {"max_cat_threshold", "max_cat_to_onehot", "missing", "monotone_constraints"}
        | {"multi_strategy", "n_jobs", "nthread", "num_class", "num_parallel_tree", "objective"}
        | {"sampling_method", "silent", "tree_method", "use_label_encoder"}
        | {"validate_parameters", "verbosity"}
    )
    longest_fit = _XGBoostFit
    after_binning = _AFTER_BINNING

    def group(self, spec: Spec, terms: Terms) -> Hashable:
        """Group by all but the iterations."""
        params = spec.params
        if params["booster"] not in (None, "gbtree"):
            raise StepAside("its booster's later iterations change the earlier ones")
        if params["early_stopping_rounds"] or params["callbacks"] or callable(params["objective"]):
            raise StepAside("it stops early, or has callbacks or a custom objective")
        if params["device"] not in (None, "cpu"):
            raise StepAside("it runs on another device")
        # ``get_params`` hides a generator by drawing an integer from it.
        seed = spec.overrides.get("random_state", spec.template.random_state)
        # A slice of a booster forgets which code each category had.
        whole = terms.needs_estimators and params["enable_categorical"]
        return super().group(spec.vary({"random_state": seed}), terms), whole and self._n_iter(spec)

    def draws(self, spec: Spec) -> bool:
        """Return false: without a seed, the library uses a fixed one."""
        return False

    def prepare(self, specs: Sequence[Spec], shape: tuple[int, int], n_folds: int) -> bool:
        """Use threads: each iteration is one native call."""
        return True

    def seconds(self, spec: Spec, shape: tuple[int, int]) -> float:
        """Guess the time from rough estimates; it grows with the depth."""
        depth = spec.params["max_depth"]
        levels = min(depth, 12) if isinstance(depth, int) and depth > 0 else 6
        per_level = 4e-5 + shape[1] * (5e-6 + 5e-10 * shape[0])
        return 5e-3 + self._n_iter(spec) * levels * per_level

    def _n_iter(self, spec: Spec) -> int:
        n_iter = spec.params["n_estimators"]
        return _DEFAULT_N_ESTIMATORS if n_iter is None else n_iter

    def _self_check_params(self, spec: Spec) -> Params:
        return {"n_jobs": 1}

    def matches_library(self, template: Estimator) -> bool:
        """Check the default number of iterations too."""
        same_default: bool = template.get_num_boosting_rounds() == _DEFAULT_N_ESTIMATORS
        return same_default and super().matches_library(template)
