"""scikit-learn's callbacks, from 1.9: the tree of tasks that they are told about."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

from foldwise._compat import _check_method_params
from foldwise._compat.search import _init_callback_context
from foldwise._compat.sharing import _skl_callbacks
from foldwise._compat.version import FROM_1_10
from foldwise._engine import Fold, Split
from foldwise._utils.typing import ArrayLike, Estimator, MatrixLike, Params

_BEGIN, _END = "on_fit_task_begin", "on_fit_task_end"

# For each of the two hooks, the keywords of ``fit`` that go to it.
type HookMetadata = Mapping[str, Params]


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


def hook_metadata(routed: Any, params: Params) -> HookMetadata:
    """Return what the hooks get. From 1.10 it is routed to each callback; before, the weights."""
    if FROM_1_10:
        return {hook: routed.callback.get(hook, {}) for hook in (_BEGIN, _END)}
    weights = params.get("sample_weight")
    return dict.fromkeys((_BEGIN, _END), {} if weights is None else {"sample_weight": weights})


@contextmanager
def observed(
    task: Any, search: Any, X: MatrixLike, y: ArrayLike, metadata: HookMetadata
) -> Iterator[None]:
    """Tell the callbacks that a task begins and, unless it raises, that it ends."""
    task.call_on_fit_task_begin(estimator=search, X=X, y=y, metadata=metadata[_BEGIN] or None)
    yield
    task.call_on_fit_task_end(estimator=search, X=X, y=y, metadata=metadata[_END] or None)


@dataclass
class FitCallbacks:
    """Gives each fit of a round its own subtask."""

    search: Any
    tasks: list[Any]
    metadata_by_split: list[HookMetadata]

    @classmethod
    def under(
        cls,
        task: Any,
        search: Any,
        n_candidates: int,
        splits: Sequence[Split],
        X: MatrixLike,
        metadata: HookMetadata,
    ) -> Self | None:
        """Return the callbacks for a round, or None if nothing watches it."""
        if task is None or isinstance(task, Unobserved):
            return None
        numbers = range(n_candidates * search.n_splits_)
        name = "candidate-split-evaluation"
        tasks = [task.subcontext(task_name=name, task_id=number) for number in numbers]
        by_split: list[HookMetadata] = [
            {hook: _check_method_params(X, given, split.train) for hook, given in metadata.items()}
            for split in splits
        ]
        return cls(search, tasks, by_split)

    @contextmanager
    def __call__(
        self, candidate: int, split: int, estimator: Estimator, fold: Fold
    ) -> Iterator[None]:
        """Surround one fit, which ends for the callbacks even if it fails."""
        task, failure = self.tasks[candidate * self.search.n_splits_ + split], None
        with (
            task.propagate_callback_context(estimator),
            observed(task, self.search, fold.X, fold.y, self.metadata_by_split[split]),
        ):
            try:
                yield
            except Exception as error:
                failure = error
        if failure is not None:
            raise failure
