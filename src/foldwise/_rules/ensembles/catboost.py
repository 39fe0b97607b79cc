"""The sharing rule for CatBoostClassifier and CatBoostRegressor."""

from collections.abc import Hashable, Sequence
from numbers import Integral

from foldwise._rules.ensembles.base import EnsembleRule, LongestFit
from foldwise._utils.typing import Array, Estimator, MatrixLike, Params
from foldwise.sharing.rule import StepAside, Terms, Training, serves_every
from foldwise.sharing.spec import Spec

ITERATIONS = ("iterations", "n_estimators", "num_boost_round", "num_trees")
_DEFAULT_ITERATIONS = 1000
# ``IsSmallIterationCount``: below this, leaves and categorical features have other defaults.
_FEW_ITERATIONS = 200


class _CatBoostFit(LongestFit):
    def __init__(self, spec: Spec, training: Training, stops: Sequence[int]) -> None:
        self.model = spec.build().fit(training.X, training.y, **training.fit_params)

    def estimator(self, spec: Spec, n_iter: int) -> Estimator:
        """Return a copy with fewer trees. Its parameters stay, so it serves only for scoring."""
        model: Estimator = self.model.copy()
        model.shrink(n_iter)
        return model

    def staged(self, method: str, X: MatrixLike, stops: Sequence[int]) -> Sequence[Array]:
        return [getattr(self.model, method)(X, ntree_end=stop) for stop in stops]


class CatBoostRule(EnsembleRule):
    """CatBoost at a given learning rate: the longest fit serves every number of iterations.

    Parameters by which later iterations change earlier trees are unknown to it on purpose.
    """

    parameters = frozenset(
        {*ITERATIONS, "allow_writing_files", "auto_class_weights", "bagging_temperature"}
        | {"bootstrap_type", "border_count", "cat_features", "class_weights", "colsample_bylevel"}
        | {"depth", "eta", "eval_metric", "grow_policy", "l2_leaf_reg", "learning_rate"}
        | {"leaf_estimation_iterations", "logging_level", "loss_function", "max_bin", "max_depth"}
        | {"min_child_samples", "min_data_in_leaf", "objective", "one_hot_max_size", "random_seed"}
        | {"random_state", "random_strength", "reg_lambda", "rsm", "scale_pos_weight", "silent"}
        | {"subsample", "thread_count", "train_dir", "verbose"}
    )
    longest_fit = _CatBoostFit
    iterations_param = "iterations"

    def group(self, spec: Spec, terms: Terms) -> Hashable:
        """Group by all but the iterations, on either side of where the defaults change."""
        given = {name for name, value in spec.params.items() if value is not None}
        if given.isdisjoint({"eta", "learning_rate"}):
            raise StepAside("without a learning_rate, it chooses one by the iterations")
        if terms.needs_estimators:
            raise StepAside("a fitted model's parameters cannot be changed")
        n_iter = self._n_iter(spec)
        if (
            len(given.intersection(ITERATIONS)) > 1
            or not isinstance(n_iter, Integral)
            or n_iter < 1
        ):
            raise StepAside("its number of iterations is invalid")
        return spec.key(ITERATIONS), n_iter < _FEW_ITERATIONS

    def savings(self, specs: Sequence[Spec], terms: Terms) -> str:
        """Name the iterations, if they vary."""
        return serves_every("the longest fit", specs, ITERATIONS)

    def draws(self, spec: Spec) -> bool:
        """Return false: without a seed, the library uses a fixed one."""
        return False

    def seconds(self, spec: Spec, shape: tuple[int, int]) -> float:
        """Guess the time from rough estimates: the search of each level, and the histograms."""
        return float(0.02 + self._n_iter(spec) * shape[1] * (1e-4 + 5e-9 * shape[0]))

    def _n_iter(self, spec: Spec) -> int:
        given = (spec.params.get(name) for name in ITERATIONS)
        return next((value for value in given if value is not None), _DEFAULT_ITERATIONS)

    def _self_check_params(self, spec: Spec) -> Params:
        return {"learning_rate": 0.3, "verbose": 0, "allow_writing_files": False, "thread_count": 1}
