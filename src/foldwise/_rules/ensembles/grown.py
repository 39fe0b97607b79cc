"""What the rules for ensembles of scikit-learn's own trees have in common."""

from abc import abstractmethod
from collections.abc import Hashable, Sequence

from foldwise._rules.ensembles.rounds import RoundsRule
from foldwise._rules.trees.builders import kernel_follows
from foldwise._rules.trees.nursery import KERNELS
from foldwise._rules.trees.recipe import Recipe, plain_seconds
from foldwise.sharing.spec import Spec

# What scikit-learn spends on each member besides growing it.
_SECONDS_AROUND_MEMBER = 8e-4
# From this long a tree, the Python between trees no longer keeps threads waiting.
_THREADED_SECONDS = 2e-4


class GrownRule(RoundsRule):
    """An ensemble whose trees are grown by the kernel, or else by scikit-learn's bare builder."""

    @abstractmethod
    def _recipe(self, spec: Spec, shape: tuple[int, int]) -> Recipe | None:
        """Return the recipe of the members, if they are trees."""

    def seconds(self, spec: Spec, shape: tuple[int, int]) -> float:
        """Guess the time of a plain fit."""
        recipe = self._recipe(spec, shape)
        inside = 1e-8 * shape[0] * shape[1] if recipe is None else plain_seconds(recipe, shape[0])
        return self._rounds(spec) * (_SECONDS_AROUND_MEMBER + inside)

    def prepare(self, specs: Sequence[Spec], shape: tuple[int, int], n_folds: int) -> bool:
        """Load the kernel if the work repays it. Both builders release the GIL."""
        longest = max(specs, key=self._rounds)
        recipe = self._recipe(longest, shape)
        if recipe is None:
            return False
        per_tree = plain_seconds(recipe, shape[0])
        if kernel_follows(recipe):
            KERNELS.ready(n_folds * self._rounds(longest) * per_tree)
        return per_tree > _THREADED_SECONDS

    def inexact_gain(self, spec: Spec) -> str:
        """Say what ``exact=False`` adds."""
        if spec.params.get("criterion") == "friedman_mse":  # The kernel does not follow it.
            return ""
        return "trees grow sooner if rounding may choose among equally good splits"

    def _circumstances(self) -> Hashable:
        return KERNELS.ready()
