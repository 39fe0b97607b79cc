"""Which support vector machines share their work."""

from collections.abc import Hashable, Iterator, Sequence

from foldwise.sharing.rule import Fitted, Rule, StepAside, Terms, Training
from foldwise.sharing.spec import Spec

_UNUSED_BY_KERNEL = {
    "linear": ("gamma", "degree", "coef0"),
    "poly": (),
    "rbf": ("degree", "coef0"),
    "sigmoid": ("degree",),
}


class SVMRule(Rule):
    """Serves `SVC` and `SVR` candidates from one kernel matrix per kernel setting."""

    parameters = frozenset(
        {"C", "epsilon", "kernel", "gamma", "degree", "coef0", "tol", "shrinking", "max_iter"}
        | {"class_weight", "break_ties", "decision_function_shape", "probability"}
        | {"cache_size", "random_state", "verbose"}
    )

    def inert(self, spec: Spec) -> Sequence[str]:
        """Name the cache size, and what the kernel's formula does not use."""
        kernel = spec.params["kernel"]
        unused = _UNUSED_BY_KERNEL.get(kernel, ()) if isinstance(kernel, str) else ()
        return ("cache_size", *unused)

    def group(self, spec: Spec, terms: Terms) -> Hashable:
        """Put all specs of one class together."""
        return type(spec.template)

    def fit(self, specs: Sequence[Spec], training: Training) -> Iterator[Fitted]:
        """Leave the fits to scikit-learn."""
        raise StepAside("the kernel has not been compiled yet")

    def describe(self, spec: Spec) -> str:
        """Say what is shared."""
        return "one kernel matrix serves every C"
