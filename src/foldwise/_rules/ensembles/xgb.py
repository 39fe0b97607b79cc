"""The sharing rule for XGBClassifier and XGBRegressor."""

from collections.abc import Hashable, Sequence
from typing import Any

from foldwise._rules.ensembles.rounds import BinnedRule, Ensemble
from foldwise._rules.ensembles.shelf import borrowed
from foldwise.sharing.rule import StepAside, Terms, Training
from foldwise.sharing.spec import Spec

_DEFAULT_ROUNDS = 100
_AFTER_BINNING = frozenset(
    {"alpha", "base_score", "colsample_bylevel", "colsample_bynode", "colsample_bytree", "eta"}
    | {"eval_metric", "gamma", "grow_policy", "importance_type", "lambda", "learning_rate"}
    | {"max_delta_step", "max_depth", "max_leaves", "min_child_weight", "n_estimators"}
    | {"random_state", "reg_alpha", "reg_lambda", "scale_pos_weight", "seed", "subsample"}
)


def _interruption(training: Training) -> Any:
    """Return a callback through which a run can be abandoned between rounds."""
    from xgboost.callback import TrainingCallback

    class Interruption(TrainingCallback):  # type: ignore[misc]
        def after_iteration(self, *_: Any) -> bool:
            training.thread_pool.raise_if_cancelled()
            return False

    return Interruption()


class _XGBoostEnsemble(Ensemble):
    def __init__(self, spec: Spec, training: Training, wanted: Sequence[int]) -> None:
        self.model = model = spec.build()
        with borrowed(spec, training, _AFTER_BINNING) as box:

            def bin_once(**data: Any) -> Any:
                matrix = box.get("matrix") or type(model)._create_dmatrix(model, **data)
                # Any other kind holds all the values, and what the last fit made of them.
                if type(matrix).__name__ == "QuantileDMatrix":
                    box["matrix"] = matrix
                return matrix

            model._create_dmatrix, model.callbacks = bin_once, [_interruption(training)]
            model.fit(training.X, training.y, **training.fit_params)
            del model._create_dmatrix
            model.callbacks = spec.params["callbacks"]

    def shorten(self, model: Any, n_rounds: int) -> None:
        if n_rounds < model.get_booster().num_boosted_rounds():
            model._Booster = model.get_booster()[:n_rounds]
        model.objective = self.model.objective  # Fitting sets it for several classes.

    def staged(self, method: str, X: Any, stops: Sequence[int]) -> Sequence[Any]:
        return [getattr(self.model, method)(X, iteration_range=(0, stop)) for stop in stops]


class XGBoostRule(BinnedRule):
    """XGBoost's tree booster: rounds share a fit, and all fits share the ``QuantileDMatrix``."""

    parameters = _AFTER_BINNING | frozenset(
        {"booster", "callbacks", "device", "early_stopping_rounds", "enable_categorical"}
        | {"feature_types", "feature_weights", "interaction_constraints", "max_bin"}
        | {"max_cat_threshold", "max_cat_to_onehot", "missing", "monotone_constraints"}
        | {"multi_strategy", "n_jobs", "nthread", "num_class", "num_parallel_tree", "objective"}
        | {"sampling_method", "silent", "tree_method", "use_label_encoder"}
        | {"validate_parameters", "verbosity"}
    )
    ensemble = _XGBoostEnsemble
    after_binning = _AFTER_BINNING

    def group(self, spec: Spec, terms: Terms) -> Hashable:
        """Group by all but the rounds."""
        params = spec.params
        if params["booster"] not in (None, "gbtree"):
            raise StepAside("its booster's later rounds change the earlier ones")
        if params["early_stopping_rounds"] or params["callbacks"] or callable(params["objective"]):
            raise StepAside("it stops early, or has callbacks or a custom objective")
        if params["device"] not in (None, "cpu"):
            raise StepAside("it runs on another device")
        # ``get_params`` hides a generator by drawing an integer from it.
        seed = spec.overrides.get("random_state", spec.template.random_state)
        # A slice of a booster forgets which code each category had.
        whole = terms.needs_estimators and params["enable_categorical"]
        return super().group(spec.vary({"random_state": seed}), terms), whole and self._rounds(spec)

    def draws(self, spec: Spec) -> bool:
        """Tell that it does not: without a seed, the library uses a fixed one."""
        return False

    def prepare(self, specs: Sequence[Spec], shape: tuple[int, int], n_folds: int) -> bool:
        """Tell that threads suit it: each round is one native call."""
        return True

    def seconds(self, spec: Spec, shape: tuple[int, int]) -> float:
        """Guess the time, which grows with the depth."""
        depth = spec.params["max_depth"]
        levels = min(depth, 12) if isinstance(depth, int) and depth > 0 else 6
        per_level = 4e-5 + shape[1] * (5e-6 + 5e-10 * shape[0])
        return 5e-3 + self._rounds(spec) * levels * per_level

    def _rounds(self, spec: Spec) -> int:
        n_rounds = spec.params["n_estimators"]
        return _DEFAULT_ROUNDS if n_rounds is None else n_rounds

    def _trial(self, spec: Spec) -> dict[str, Any]:
        return {"n_jobs": 1}

    def _agrees(self, template: Any) -> bool:
        usual: bool = template.get_num_boosting_rounds() == _DEFAULT_ROUNDS
        return usual and super()._agrees(template)
