"""The sharing rule for LinearSVC."""

from collections.abc import Hashable, Iterator, Sequence
from types import SimpleNamespace

from sklearn.svm import LinearSVC

from foldwise._compat.linear import _validate_dual_parameter
from foldwise._rules.common import MAX_SERIAL_DOT, require_integer_seed
from foldwise._rules.linear.base import (
    LinearGroup,
    LinearModels,
    LinearRule,
    Solution,
    matches_on_sample,
)
from foldwise._rules.linear.logistic_data import classification_data
from foldwise._rules.linear.solvers import liblinear
from foldwise._rules.self_check import self_check
from foldwise._utils.native_generator import NATIVE_GENERATOR
from foldwise._utils.typing import Params
from foldwise.sharing.rule import Fitted, StepAside, Terms, Training
from foldwise.sharing.spec import Spec


class LinearSVCRule(LinearRule):
    """Calls liblinear on rows that are validated once for all candidates."""

    parameters = frozenset(
        {"C", "class_weight", "dual", "fit_intercept", "intercept_scaling", "loss", "max_iter"}
        | {"multi_class", "penalty", "random_state", "tol", "verbose"}
    )

    def group(self, spec: Spec, terms: Terms) -> Hashable:
        """Keep each spec a task of its own, so that few folds still fill many cores."""
        require_integer_seed(spec.params)
        if spec.params["verbose"] or spec.params["multi_class"] != "ovr":
            raise StepAside("it is verbose, or uses the method of Crammer and Singer")
        _solver(spec.params, (1, 1))
        return spec.key()

    def describe(self, spec: Spec) -> str:
        """Say what is shared."""
        return "the rows are checked once for all candidates"

    def savings(self, specs: Sequence[Spec], terms: Terms) -> str:
        """Say so for any candidate of a search, since groups share the rows."""
        return self.describe(specs[0]) if specs[0].overrides else ""

    def draws(self, spec: Spec) -> bool:
        """Tell whether it is unseeded, and may get a solver that draws."""
        return spec.params["random_state"] is None and liblinear.draws(_solver(spec.params, (1, 2)))

    def refits(self, spec: Spec, terms: Terms) -> bool:
        """Leave the refit to the estimator: a lone fit has nothing to share."""
        return False

    def seconds(self, spec: Spec, shape: tuple[int, int]) -> float:
        """Estimate the time roughly."""
        return liblinear.typical_fit_seconds(shape)

    def prepare(self, specs: Sequence[Spec], shape: tuple[int, int], n_folds: int) -> bool:
        """Tell whether the solver can run in several threads, and for long enough."""
        return not liblinear.draws(_solver(specs[0].params, shape)) and liblinear.repays_threads(
            shape
        )

    def depends_on_threads(self, specs: Sequence[Spec], shape: tuple[int, int]) -> bool:
        """Tell whether BLAS would spread the solver's products of coefficients."""
        return shape[1] >= MAX_SERIAL_DOT

    def serve(self, specs: Sequence[Spec], training: Training) -> Iterator[Fitted]:
        """Solve each spec."""
        liblinear_check.require()
        return _fit(specs, training)


def _solver(params: Params, shape: tuple[int, int]) -> int:
    penalty, loss = params["penalty"], params["loss"]
    dual = _validate_dual_parameter(
        params["dual"], loss, penalty, "ovr", SimpleNamespace(shape=shape)
    )
    return liblinear.solver_type(penalty, loss, dual)


def _fit(specs: Sequence[Spec], training: Training) -> Iterator[Fitted]:
    data = classification_data(specs[0], training)
    group = LinearGroup(specs, data.validator, training)
    for member, spec in enumerate(specs):
        coef, intercept, n_iter = liblinear.solve(
            data, spec.params, _solver(spec.params, data.X.shape), training
        )
        yield LinearModels(
            group, [Solution(member, coef, intercept, {"n_iter_": n_iter.max().item()})]
        )


@self_check("this scikit-learn calls liblinear in another way")
def liblinear_check() -> bool:
    """Compare with a plain fit, by a solver that draws."""
    with NATIVE_GENERATOR(draws=True):
        return matches_on_sample(
            _fit, LinearSVC(dual=True, class_weight="balanced", random_state=0), 3, 13
        )
