"""scikit-learn 1.9's callbacks: the tree of tasks that they are told about."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

from foldwise._compat.search import _init_callback_context
from foldwise._compat.sharing import _skl_callbacks
from foldwise._engine import Fold
from foldwise._utils.typing import ArrayLike, Estimator, MatrixLike, Params


class Unobserved:
    """A task that no callback watches."""

    def subcontext(self, **_: Any) -> Self:
        """Return a subtask."""
        return self

    def call_on_fit_task_begin(self, **_: Any) -> Self:
        """Begin the task."""
        return self

    def call_on_fit_task_end(self, **_: Any) -> None:
        """End the task."""


def root_task(search: Any) -> Any:
    """Return the task of a search's whole ``fit``."""
    if not hasattr(search, _skl_callbacks.name):
        return Unobserved()
    return _init_callback_context(search)(max_subtasks=1 if search.refit is False else 2)


@contextmanager
def observed(task: Any, search: Any, X: MatrixLike, y: ArrayLike, params: Params) -> Iterator[None]:
    """Tell the callbacks that a task begins and, unless it raises, that it ends."""
    weights = params.get("sample_weight")
    metadata = None if weights is None else {"sample_weight": weights}
    task.call_on_fit_task_begin(estimator=search, X=X, y=y, metadata=metadata)
    yield
    task.call_on_fit_task_end(estimator=search, X=X, y=y, metadata=metadata)


@dataclass
class FitCallbacks:
    """Gives each fit of a round its own subtask."""

    search: Any
    tasks: list[Any]

    @classmethod
    def under(cls, task: Any, search: Any, n_candidates: int) -> Self | None:
        """Return the callbacks for a round, or None if nothing watches it."""
        if task is None or isinstance(task, Unobserved):
            return None
        numbers = range(n_candidates * search.n_splits_)
        name = "candidate-split-evaluation"
        return cls(search, [task.subcontext(task_name=name, task_id=number) for number in numbers])

    @contextmanager
    def __call__(
        self, candidate: int, split: int, estimator: Estimator, fold: Fold
    ) -> Iterator[None]:
        """Surround one fit, which ends for the callbacks even if it fails."""
        task, failure = self.tasks[candidate * self.search.n_splits_ + split], None
        with (
            task.propagate_callback_context(estimator),
            observed(task, self.search, fold.X, fold.y, fold.fit_params),
        ):
            try:
                yield
            except Exception as error:
                failure = error
        if failure is not None:
            raise failure
