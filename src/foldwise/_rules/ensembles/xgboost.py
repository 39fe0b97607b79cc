"""The sharing rule for XGBClassifier and XGBRegressor."""

from collections.abc import Hashable, Iterator, Sequence
from functools import partial
from math import prod
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from foldwise._compat.boosting import _Booster
from foldwise._compat.patching import patched
from foldwise._rules.common import only_sample_weight
from foldwise._rules.ensembles.base import (
    LongestFit,
)
from foldwise._rules.ensembles.histogram import HistogramRule, allowed_threads
from foldwise._rules.ensembles.xgboost_kernel import (
    KERNELS,
    MAX_VALUES,
    KernelFit,
    is_numeric_table,
    kernel_settings,
)
from foldwise._rules.self_check import matches_plain_fits, self_check
from foldwise._utils.typing import Array, Estimator, MatrixLike, Params
from foldwise.sharing.rule import Fitted, StepAside, Terms, Training
from foldwise.sharing.spec import Spec

_DEFAULT_N_ESTIMATORS = 100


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
        self.model = model = spec.build(n_jobs=allowed_threads(spec.params["n_jobs"]))
        with patched(model, "callbacks", [_cancellation_callback(training)]):
            model.fit(training.X, training.y, **training.fit_params)

    def truncate(self, model: Estimator, n_iter: int) -> None:
        if n_iter < model.get_booster().num_boosted_rounds():
            _Booster.set(model, model.get_booster()[:n_iter])
        model.objective = self.model.objective  # Fitting sets it for several classes.

    def staged(self, method: str, X: MatrixLike, stops: Sequence[int]) -> Sequence[Array]:
        return [getattr(self.model, method)(X, iteration_range=(0, stop)) for stop in stops]


class XGBoostRule(HistogramRule):
    """XGBoost's tree booster: iterations share a fit, which on small tables the kernel makes."""

    parameters = frozenset(
        {"alpha", "base_score", "colsample_bylevel", "colsample_bynode", "colsample_bytree", "eta"}
        | {"eval_metric", "gamma", "grow_policy", "importance_type", "lambda", "learning_rate"}
        | {"max_delta_step", "max_depth", "max_leaves", "min_child_weight", "n_estimators"}
        | {"random_state", "reg_alpha", "reg_lambda", "scale_pos_weight", "seed", "subsample"}
        | {"booster", "callbacks", "device", "early_stopping_rounds", "enable_categorical"}
        | {"feature_types", "feature_weights", "interaction_constraints", "max_bin"}
        | {"max_cat_threshold", "max_cat_to_onehot", "missing", "monotone_constraints"}
        | {"multi_strategy", "n_jobs", "nthread", "num_class", "num_parallel_tree", "objective"}
        | {"sampling_method", "silent", "tree_method", "use_label_encoder"}
        | {"validate_parameters", "verbosity"}
    )
    longest_fit = _XGBoostFit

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
        """Load the kernel if the work repays it. Threads suit: the rounds are native calls."""
        if kernel_settings(specs[0].params) and prod(shape) <= MAX_VALUES:
            KERNELS.ready(n_folds * self.seconds(specs[0], shape))
        return True

    def fit(self, specs: Sequence[Spec], training: Training) -> Iterator[Fitted]:
        """Boost by the kernel where only predictions are needed, and otherwise by XGBoost."""
        only_sample_weight(training)
        settings = None if training.terms.needs_estimators else kernel_settings(specs[0].params)
        if (
            settings
            and KERNELS.ready()
            and is_numeric_table(training.X)
            and np.ndim(training.y) == 1
        ):
            template, samples = (
                specs[0].template,
                min(settings.subsample, settings.colsample_bytree) < 1,
            )
            n_classes = min(len(np.unique(training.y)), 3) if is_classifier(template) else 0
            kind: Any = type(template), n_classes, samples
            if kernel_check.passes(self, *kind, key=kind):
                return self._fit_prefixes(specs, training, KernelFit)
        return super().fit(specs, training)

    def kernel_matches_library(self, cls: type, n_classes: int, samples: bool) -> bool:
        """Tell whether the kernel predicts as a plain fit does, on rows with ties and gaps."""
        rng = np.random.RandomState(0)
        X = rng.randint(0, [2, 5, 30, 10**6, 200, 9], (150, 6)) / 7
        y = (X[:, 2] + X[:, 0] + rng.normal(size=150)) * 3.1
        y = y.astype(int) % n_classes if n_classes else y
        X[:, 3:][rng.random_sample((150, 3)) < 0.2] = np.nan
        shares = {"subsample": 0.8, "colsample_bytree": 0.7} if samples else {}
        template = cls(
            n_estimators=4, reg_alpha=0.1, gamma=0.05, n_jobs=1, random_state=1, **shares
        )
        training = Training(X, y, {"sample_weight": rng.uniform(0.5, 2, 150)})
        fit, method = (
            partial(self._fit_prefixes, longest_fit=KernelFit),
            "predict_proba" if n_classes else "predict",
        )
        return matches_plain_fits(
            fit, [Spec(template)], training, [method], X_test=np.roll(X, 1, axis=1)
        )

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


@self_check("this XGBoost grows its trees in another way")
def kernel_check(rule: XGBoostRule, cls: type, n_classes: int, samples: bool) -> bool:
    """Check the kernel on a small estimator of this kind."""
    return rule.kernel_matches_library(cls, n_classes, samples)
