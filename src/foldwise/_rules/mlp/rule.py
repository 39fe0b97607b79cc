"""The sharing rule for MLPClassifier and MLPRegressor."""

import copy
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import pairwise

import numpy as np
from sklearn.base import is_classifier

from foldwise._rules.common import require_integer_seed
from foldwise._rules.comparison import plain_fit
from foldwise._rules.mlp.training import Start, train
from foldwise._rules.self_check import matches_plain_fits, self_check
from foldwise._utils.typing import Estimator
from foldwise.sharing.rule import Fitted, FittedEstimator, Rule, StepAside, Terms, Training
from foldwise.sharing.spec import Spec

_ADAM = ("beta_1", "beta_2", "epsilon")
_MOMENTUM = ("learning_rate", "momentum", "nesterovs_momentum", "power_t")
_STOCHASTIC = ("batch_size", "early_stopping", "learning_rate_init", "n_iter_no_change", "shuffle")
# What may differ within a stack; `max_iter` may even for one network.
_BY_NETWORK = (
    *_ADAM,
    "alpha",
    "learning_rate",
    "learning_rate_init",
    "momentum",
    "n_iter_no_change",
    "power_t",
    "tol",
)
# A stack saves Python's time. With more weights and activations than this it leaves the cache.
_VALUES_PER_STACK = 60_000


class MLPRule(Rule):
    """Trains the networks of one shape and seed together, and reads every ``max_iter`` off one."""

    parameters = frozenset(
        {*_BY_NETWORK, *_MOMENTUM, *_STOCHASTIC, "activation", "hidden_layer_sizes", "loss"}
        | {"max_fun", "max_iter", "random_state", "solver", "validation_fraction", "verbose"}
        | {"warm_start"}
    )

    def inert(self, spec: Spec) -> Sequence[str]:
        """Name what this solver does not read."""
        params = spec.params
        if params["solver"] == "lbfgs":
            return (*_ADAM, *_MOMENTUM, *_STOCHASTIC, "validation_fraction", "warm_start")
        schedule = () if params["learning_rate"] == "invscaling" else ("power_t",)
        other_solver = _MOMENTUM if params["solver"] == "adam" else (*_ADAM, *schedule)
        held_out = () if params["early_stopping"] else ("validation_fraction",)
        return (*other_solver, *held_out, "max_fun", "warm_start")

    def group(self, spec: Spec, terms: Terms) -> Hashable:
        """Group by the shape, the solver and the order of the rows."""
        params = spec.params
        require_integer_seed(params)
        if params["solver"] == "lbfgs" or params.get("loss") == "poisson" or params["verbose"]:
            raise StepAside("it uses L-BFGS or the Poisson loss, or is verbose")
        if terms.needs_estimators:
            raise StepAside("whole estimators are needed, with the state of their optimiser")
        return spec.key((*_BY_NETWORK, "max_iter", *self.inert(spec)))

    def describe(self, spec: Spec) -> str:
        """Say what is shared."""
        return "networks of one shape are trained together, and one run serves every max_iter"

    def count_fits(self, specs: Sequence[Spec]) -> int:
        """Count the networks."""
        return len({spec.key(["max_iter"]) for spec in specs})

    def seconds(self, spec: Spec, shape: tuple[int, int]) -> float:
        """Estimate roughly the time of the epochs allowed, up to 200."""
        widths = [shape[1], *np.ravel(spec.params["hidden_layer_sizes"]).tolist(), 1]
        n_weights = sum(inputs * outputs for inputs, outputs in pairwise(widths))
        return float(
            min(spec.params["max_iter"], 200) * (2e-4 + shape[0] * (5e-7 + 2e-10 * n_weights))
        )

    def blocking_seconds(self, specs: Sequence[Spec], shape: tuple[int, int]) -> float:
        """Return zero: a run can stop after any batch."""
        return 0.0

    def fit(self, specs: Sequence[Spec], training: Training) -> Iterator[Fitted]:
        """Train the group in stacks."""
        if training.fit_params:
            raise StepAside("fit takes a keyword")
        stack_check.require(type(specs[0].template), specs[0].params["solver"])
        return _fit(specs, training)


def _fit(specs: Sequence[Spec], training: Training) -> Iterator[Fitted]:
    start, by_key = Start(specs[0], training), defaultdict(list)
    for member, spec in enumerate(specs):
        by_key[spec.key(["max_iter"])].append(member)
    by_network = list(by_key.values())
    n_values = sum(
        (2 * len(coefs) + start.batch_size) * coefs.shape[1] for coefs in start.model.coefs_
    )
    size = max(_VALUES_PER_STACK // n_values, 1)
    for first in range(0, len(by_network), size):
        for member, coefs, intercepts in train(
            start, specs, by_network[first : first + size], training.thread_pool.raise_if_cancelled
        ):
            model = copy.copy(start.model)
            vars(model).update(specs[member].params, coefs_=coefs, intercepts_=intercepts)
            yield _FittedNetwork(member, model, specs[member], training)


class _FittedNetwork(FittedEstimator):
    """A model that has its weights and so can predict, but has none of the records of training."""

    def __init__(self, member: int, model: Estimator, spec: Spec, training: Training) -> None:
        super().__init__(member, model)
        self._spec, self._training = spec, training

    def estimator(self, position: int) -> Estimator:
        return plain_fit(self._spec, self._training, (), None)[0]


@self_check("this scikit-learn trains networks in another way")
def stack_check(cls: Callable[..., Estimator], solver: str) -> bool:
    """Compare a network out of a stack of two with a plain fit."""
    X = np.sin(np.arange(150.0) ** 2).reshape(30, 5)
    template = cls(
        hidden_layer_sizes=(4, 3),
        solver=solver,
        batch_size=16,
        tol=10.0,
        n_iter_no_change=1,
        random_state=0,
    )
    specs = [Spec(template, {"alpha": alpha}) for alpha in (0.0, 0.1)]
    method = "predict_proba" if is_classifier(template) else "predict"
    return matches_plain_fits(_fit, specs, Training(X, np.arange(30) % 3), [method], members=[1])
