"""What several rules need in handling a fold's seed and fit parameters."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing, column_or_1d

from foldwise._utils.typing import Array, ArrayLike, Estimator, Params
from foldwise.sharing.rule import StepAside, Training
from foldwise.sharing.spec import parts_of

# OpenBLAS takes inner products of up to this length on one thread.
MAX_SERIAL_DOT = 10_000


def only_sample_weight(training: Training) -> ArrayLike:
    """Return the fold's ``sample_weight`` or None. Step aside for any other fit parameter."""
    if training.fit_params.keys() - {"sample_weight"}:
        raise StepAside("fit takes a keyword other than sample_weight")
    return training.fit_params.get("sample_weight")


def seed_or_default(random_state: Any, training: Training) -> Any:
    """Return an estimator's own ``random_state`` or, in place of None, the fold's seed."""
    return training.seed if random_state is None else random_state


@contextmanager
def lent_seed(estimator: Estimator | list[Any], seed: int) -> Iterator[None]:
    """Within the block, replace each ``random_state=None`` in an estimator and its parts.

    A fit in the block thus leaves NumPy's global generator alone. The parts get consecutive seeds.
    """
    unseeded = unseeded_parts(estimator)
    for offset, part in enumerate(unseeded):
        part.random_state = _LentSeed(seed + offset)
    try:
        yield
    finally:
        for part in parts_of(estimator) if unseeded else ():
            if isinstance(vars(part).get("random_state"), _LentSeed):
                part.random_state = None


def unseeded_parts(value: object) -> list[Estimator]:
    """Return the estimators in `value` that have ``random_state=None``."""
    return [part for part in parts_of(value) if vars(part).get("random_state", 0) is None]


def fit_on_label_codes(
    model: Estimator, training: Training, classes_of: Callable[[Array], Array]
) -> Estimator:
    """Fit a classifier; on integer codes if the labels are strings, which are slow to sort.

    `classes_of` takes one label of each class, and gives ``classes_`` in a plain fit's dtype.
    """
    array = np.asarray(training.y) if hasattr(training.y, "dtype") else np.empty(0)
    labels = array.tolist() if array.dtype == object and array.ndim == 1 else []
    row_of = dict(zip(labels, range(len(labels)), strict=True))
    # When most labels are distinct scikit-learn warns, which it must be left to do.
    if set(map(type, row_of)) != {str} or 2 * len(row_of) >= len(labels):
        model.fit(training.X, training.y, **training.fit_params)
        return model
    codes = {label: code for code, label in enumerate(sorted(row_of))}
    model.fit(
        training.X,
        np.fromiter(map(codes.__getitem__, labels), np.intp, len(labels)),
        **training.fit_params,
    )
    model.classes_ = classes_of(column_or_1d(_safe_indexing(training.y, list(row_of.values()))))
    return model


def require_integer_seed(params: Params) -> None:
    """Step aside unless ``random_state`` is an integer or None."""
    if not isinstance(params["random_state"], Integral | None):
        raise StepAside("random_state is a generator, which fitting advances")


class _LentSeed(int):
    """A seed that can be told from a user's, even in the clones that a composite fits."""
