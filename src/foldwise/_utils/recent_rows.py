"""A cache for work on the rows that are scored, which each method and metric asks for again."""

from collections.abc import Callable
from typing import Any

from foldwise._utils.typing import MatrixLike


class RecentRows:
    """Remembers what was made of the last two sets of rows: the test and the training ones."""

    def __init__(self, compute: Callable[[MatrixLike], Any] | None = None) -> None:
        self._compute = compute
        self._recent: tuple[tuple[MatrixLike, Any], ...] = ()

    def __call__(self, X: MatrixLike, compute: Callable[[MatrixLike], Any] | None = None) -> Any:
        """Return ``compute(X)``, by this call's function or else the constructor's."""
        for given, made in self._recent:
            if given is X:
                return made
        compute = compute or self._compute
        assert compute is not None
        made = compute(X)
        self._recent = (*self._recent[-1:], (X, made))
        return made
