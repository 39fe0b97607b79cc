"""A round of boosting: the derivatives of the loss, the samples of rows and columns, the trees."""

import numpy as np

from foldwise.kernels._compiled.jit import helper, inlined
from foldwise.kernels._compiled.pointers import advance, swap
from foldwise.kernels._compiled.twister import next_below, next_word, seed_twister
from foldwise.kernels._entries import Pointer
from foldwise.kernels._xgboost.compiled.prediction import sigmoid, softmax
from foldwise.kernels._xgboost.compiled.tree import grow_tree
from foldwise.kernels._xgboost.layout import LOGISTIC, SOFTMAX, Nodes, Rows, Settings, Workspace

_ONE, _MIN_HESSIAN = np.float32(1.0), np.float32(1e-16)
# Rows are sampled by a linear congruential generator modulo 2**63.
_MULTIPLIER, _MASK = np.uint64(16807), np.uint64(2**63 - 1)
# C++26's ``generate_canonical`` gives each 53-bit value equally many draws, and rejects the rest.
_DRAWS_PER_VALUE = (2**63 - 1) >> 53


@helper
def boost(rows: Rows, settings: Settings, work: Workspace, nodes: Nodes, stop: int) -> int:
    """Add rounds until there are `stop` in all."""
    state = work.state
    if state.n_rounds == 0:
        seed_twister(work.twister, settings.seed)
    while state.n_rounds < stop:
        for row in range(rows.n_rows):
            _fill_derivatives(rows, work, row)
        for output in range(rows.n_outputs):
            derivatives = advance(work.derivatives, 2 * output * rows.n_rows)
            if int(np.float32(rows.n_rows) * np.float32(settings.subsample)) < rows.n_rows:
                _sample_rows(derivatives, rows.n_rows, settings.subsample, next_word(work.twister))
            _sample_features(work, rows.n_features, settings.colsample_bytree)
            work.roots[state.n_rounds * rows.n_outputs + output] = state.n_nodes
            grow_tree(rows, settings, work, nodes, output)
        state.n_rounds += 1
    return 0


@inlined
def _fill_derivatives(rows: Rows, work: Workspace, row: int) -> None:
    """Follow XGBoost's objectives. For several classes, it takes the residual as the Hessian."""
    label, weight, out = rows.labels[row], rows.weights[row], advance(work.derivatives, 2 * row)
    if rows.objective == SOFTMAX:
        softmax(advance(work.margins, row * rows.n_outputs), rows.n_outputs, work.scratch)
        for output in range(rows.n_outputs):
            chance, place = work.scratch[output], 2 * output * rows.n_rows
            residual = chance - _ONE if label == output else chance
            out[place] = residual * weight
            out[place + 1] = max(abs(residual) * weight, _MIN_HESSIAN)
        return
    predicted, hessian = work.margins[row], _ONE
    if rows.objective == LOGISTIC:
        predicted = sigmoid(predicted)
        hessian = max(predicted * (_ONE - predicted), _MIN_HESSIAN)
    out[0], out[1] = (predicted - label) * weight, hessian * weight


@inlined
def _sample_rows(derivatives: Pointer, n_rows: int, chance: float, word: int) -> None:
    """Zero the derivatives of the rows that ``UniformSample`` leaves out."""
    unsigned = np.uint64(max(word, 1))  # A signed product must not overflow.
    for row in range(n_rows):
        unsigned = unsigned * _MULTIPLIER & _MASK
        while np.int64(unsigned) - 1 >= _DRAWS_PER_VALUE << 53:
            unsigned = unsigned * _MULTIPLIER & _MASK
        kept = np.float32((np.int64(unsigned) - 1) // _DRAWS_PER_VALUE / 2.0**53 < chance)
        derivatives[2 * row] *= kept
        derivatives[2 * row + 1] *= kept


@inlined
def _sample_features(work: Workspace, n_features: int, share: float) -> None:
    """Follow ``ColumnSampler::ColSample``."""
    features, n_sampled = work.features, n_features
    for feature in range(n_features):
        features[feature], work.is_sampled[feature] = feature, False
    if share != 1.0:
        n_sampled = max(1, int(np.float32(share) * np.float32(n_features)))
        seed_twister(work.column_twister, next_word(work.twister))
        _shuffle(features, n_features, work.column_twister)
    for i in range(n_sampled):
        work.is_sampled[features[i]] = True
    work.state.n_sampled = 0
    for feature in range(n_features):
        features[work.state.n_sampled] = feature
        work.state.n_sampled += work.is_sampled[feature]


@inlined
def _shuffle(items: Pointer, size: int, twister: Pointer) -> None:
    """Shuffle as GCC's ``std::shuffle`` does, which gets two positions from each draw."""
    i = 1
    if size % 2 == 0:
        swap(items, 1, next_below(twister, 2))
        i = 2
    while i < size:
        both = next_below(twister, (i + 1) * (i + 2))
        swap(items, i, both // (i + 2))
        swap(items, i + 1, both % (i + 2))
        i += 2
