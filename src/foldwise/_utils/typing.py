"""Names for the types that the source passes around."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, Protocol, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
FloatArray: TypeAlias = NDArray[np.floating[Any]]
IntArray: TypeAlias = NDArray[np.integer[Any]]
BoolArray: TypeAlias = NDArray[np.bool_]
Params: TypeAlias = Mapping[str, Any]

# Users' data has no common interface, and pandas and SciPy ship without types. These say which
# data is meant, though a type checker cannot hold the code to it.
MatrixLike: TypeAlias = Any  # X: an array, a sparse matrix, a data frame or a list of rows.
ArrayLike: TypeAlias = Any  # y, groups or weights: a value for each row, or None.
DataFrame: TypeAlias = Any
Series: TypeAlias = Any
SparseMatrix: TypeAlias = Any

Scorer: TypeAlias = Callable[..., Any]  # scorer(estimator, X, y): a score, or scores by name.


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
