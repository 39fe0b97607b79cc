"""The tree kernel, as ensembles need it. Importing this imports Numba."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from foldwise._rules.trees.builders import SHORT_RUN
from foldwise.kernels._trees import Grower, Problem, rank_columns
from foldwise.kernels._trees.depth_first import RESUME, grow

if TYPE_CHECKING:
    from foldwise._rules.ensembles.soil import Planting


class DrawnGrower(Grower):
    """Grows trees from a number that was drawn already: boosted trees share one generator.

    Attributes
    ----------
    targets : ndarray
        What the next regression tree is fitted to.
    """

    def __init__(
        self, planting: "Planting", X: Any, y: Any, whole_total: float, any_order: bool
    ) -> None:
        n_classes = None if planting.n_classes is None else int(planting.n_classes[0])
        problem = Problem(rank_columns(X, planting.thread_pool), y, n_classes, whole_total)
        recipe = planting.recipe
        super().__init__(problem)
        self.targets = problem.targets
        self.configure(
            recipe.criterion,
            any_order=any_order,
            short_run=SHORT_RUN,
            max_features=recipe.max_features,
            max_depth=recipe.max_depth,
            min_split=recipe.min_split,
            min_leaf=recipe.min_leaf,
            min_decrease=recipe.min_decrease,
        )

    def grow_drawn(
        self, draw: int, weights: Any, min_weight: float, check: Callable[[], None]
    ) -> tuple[Any, Any, int]:
        """As `Grower.grow`, for the number that a splitter draws from its ``random_state``."""
        self._work.weights[: len(weights)] = weights
        # With no budget the kernel only plants the root, after which its stream can be replaced.
        grow(self._work, self._states, self._pending, self._nodes, self._values, 0, 0)
        self._states["random"] = max(draw, 1)
        return self.grow(RESUME, None, min_weight, check)
