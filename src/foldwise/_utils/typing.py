"""Names for the types that the source passes around."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type FloatArray = NDArray[np.floating[Any]]
type IntArray = NDArray[np.integer[Any]]
type BoolArray = NDArray[np.bool_]
type Params = Mapping[str, Any]

# Users' data has no common interface, and pandas and SciPy ship without types. These say which
# data is meant, though a type checker cannot hold the code to it.
type MatrixLike = Any  # X: an array, a sparse matrix, a data frame or a list of rows.
type ArrayLike = Any  # y, groups or weights: a value for each row, or None.
type DataFrame = Any
type Series = Any
type SparseMatrix = Any

type Scorer = Callable[..., Any]  # scorer(estimator, X, y): a score, or scores by name.


class Estimator(Protocol):
    """An object with scikit-learn's estimator interface; its other attributes are its own."""

    def fit(self, X: MatrixLike, y: ArrayLike = ..., /, **params: Any) -> Any:
        """Fit the estimator."""

    def get_params(self, deep: bool = ...) -> dict[str, Any]:
        """Return its parameters."""

    def set_params(self, **params: Any) -> Self:
        """Set its parameters."""

    def __getattr__(self, name: str) -> Any: ...

    def __setattr__(self, name: str, value: Any) -> None: ...


class Splitter(Protocol):
    """An object with scikit-learn's cross-validator interface."""

    def split(self, *data: Any, **params: Any) -> Iterator[tuple[IntArray, IntArray]]:
        """Yield each split's training and test rows."""

    def get_n_splits(self, *data: Any, **params: Any) -> int:
        """Return how many splits there are."""
