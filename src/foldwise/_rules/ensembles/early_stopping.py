"""The rule for `foldwise.EarlyStopping`. It shares nothing, but lets folds run side by side."""

from collections.abc import Hashable, Iterator, Sequence

from foldwise._rules.ensembles.histogram import fills_the_cores
from foldwise.sharing.rule import Fitted, FittedEstimator, Rule, StepAside, Terms, Training
from foldwise.sharing.spec import Spec, clones_differ

# A rough estimate of the rounds of a fit, whose limit is usually far beyond where it stops.
_TYPICAL_ROUNDS = 300


class EarlyStoppingRule(Rule):
    """Tells the engine that a booster's fit releases the GIL."""

    parameters = frozenset({"cv", "estimator", "patience", "random_state", "refit"})

    def knows(self, name: str) -> bool:
        """Accept the booster's parameters too: the fit is a plain one."""
        return name.partition("__")[0] in self.parameters

    def group(self, spec: Spec, terms: Terms) -> Hashable:
        """Give each spec a group of its own."""
        if clones_differ(spec.template) or spec.params["random_state"] is None:
            raise StepAside("it has no fixed seed")
        return spec.key()

    def describe(self, spec: Spec) -> str:
        """Say what is gained."""
        return "its folds run side by side"

    def refits(self, spec: Spec, terms: Terms) -> bool:
        """Leave the refit to the estimator."""
        return False

    def seconds(self, spec: Spec, shape: tuple[int, int]) -> float:
        """Guess the time of a typical number of rounds."""
        return _TYPICAL_ROUNDS * (2e-4 + shape[1] * (3e-5 + 2e-9 * shape[0]))

    def prepare(self, specs: Sequence[Spec], shape: tuple[int, int], n_folds: int) -> bool:
        """Use threads: each round is one native call."""
        return True

    def depends_on_threads(self, specs: Sequence[Spec], shape: tuple[int, int]) -> bool:
        """Tell whether one fit keeps all the cores busy."""
        return fills_the_cores(shape)

    def fit(self, specs: Sequence[Spec], training: Training) -> Iterator[Fitted]:
        """Fit the one spec."""
        yield FittedEstimator(
            0, specs[0].build().fit(training.X, training.y, **training.fit_params)
        )
