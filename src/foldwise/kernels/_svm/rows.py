"""A fold's training rows, laid out for the inner products of its kernel matrices."""

import ctypes
from functools import cache
from typing import NamedTuple

import numpy as np

from foldwise._utils.threads import NestedThreadPool
from foldwise._utils.typing import Array
from foldwise.kernels._entries import Doubles, Entry
from foldwise.kernels._memory import WIDTH, as_panels
from foldwise.kernels._svm.error_bounds import dot_error_bound

# The most memory for one fold's Gram matrix, which is in double precision.
GRAM_BYTES = 512 * 2**20

# A rough limit on the arithmetic in one slice of the Gram matrix, so that Ctrl-C is seen soon.
_FLOPS_PER_SLICE = 2**31


class TrainingRows(NamedTuple):
    """A fold's training rows, laid out for fast inner products."""

    X: Doubles
    n_rows: int
    n_features: int
    squares: Doubles  # squared norms: libsvm's ``x_square``
    mixed_norms: Doubles  # norms over the columns that hold both signs
    has_gram: bool
    table: Doubles  # the Gram matrix; or else `X` in panels of 32 rows, each one transposed
    dot_error: float
    ddot: int


fill_squares = Entry("kernel_matrix.fill_squares", TrainingRows)


def prepare_rows(X: Array, n_matrices: int, thread_pool: NestedThreadPool) -> TrainingRows:
    """Prepare the C-ordered rows `X` to serve this many kernel matrices."""
    n_rows, n_features = X.shape
    has_gram = _gram_is_faster(X, n_matrices)
    both_signs = (X.min(axis=0) < 0) & (X.max(axis=0) > 0)
    squares, mixed_norms = np.zeros((2, n_rows + WIDTH))
    mixed_norms[:n_rows] = np.sqrt(np.einsum("ij,ij,j->i", X, X, both_signs))
    table = _gram(X, thread_pool) if has_gram else as_panels(X)
    dot_error = dot_error_bound(n_features)
    data = TrainingRows(
        X, n_rows, n_features, squares, mixed_norms, has_gram, table, dot_error, _ddot_address()
    )
    fill_squares(data)
    return data


def _gram_is_faster(X: Array, n_matrices: int) -> bool:
    """Tell whether one matrix product beats computing the used rows of each kernel matrix."""
    n_rows, n_features = X.shape
    if 8 * n_rows**2 > GRAM_BYTES:
        return False
    nonzeros_per_row = np.count_nonzero(X) / n_rows
    # A rough estimate of the break-even point. Either way gives the same entries.
    return bool(n_matrices * nonzeros_per_row > 60 + n_features / 4)


def _gram(X: Array, thread_pool: NestedThreadPool) -> Array:
    n_rows = len(X)
    flat = np.empty(n_rows**2 + WIDTH)
    flat[-WIDTH:] = 0.0
    gram = flat[:-WIDTH].reshape(n_rows, n_rows)
    height = min(256, max(16, _FLOPS_PER_SLICE // X.size))

    def fill(start: int) -> None:
        stop = start + height
        np.matmul(X[start:stop], X[start:].T, out=gram[start:stop, start:])
        gram[stop:, start:stop] = gram[start:stop, stop:].T

    thread_pool.map(fill, range(0, n_rows, height))
    return flat


@cache
def _ddot_address() -> int:
    """Return the address of the BLAS routine that libsvm calls, from SciPy's Cython interface."""
    from scipy.linalg import cython_blas

    capsule = cython_blas.__pyx_capi__["ddot"]
    get_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)
    get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    name = get_name(("PyCapsule_GetName", ctypes.pythonapi))(capsule)
    return int(get_pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name))
