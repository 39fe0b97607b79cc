"""Two-class metrics from the counts of a confusion matrix, for many thresholds at once."""

from collections.abc import Callable

import numpy as np

from foldwise._utils.typing import Array


def _f1(correct: Array, errors: Array) -> Array:
    return np.asarray(2 * correct / (2 * correct + errors))


# By scorer name. Each takes the true and false positives, and the false and true negatives.
FROM_CONFUSION: dict[str, Callable[[Array, Array, Array, Array], Array]] = {
    "f1_macro": lambda tp, fp, fn, tn: (_f1(tp, fp + fn) + _f1(tn, fp + fn)) / 2,
    "f1": lambda tp, fp, fn, tn: _f1(tp, fp + fn),
    "accuracy": lambda tp, fp, fn, tn: (tp + tn) / (tp + fp + fn + tn),
    "balanced_accuracy": lambda tp, fp, fn, tn: (tp / (tp + fn) + tn / (tn + fp)) / 2,
    "matthews_corrcoef": lambda tp, fp, fn, tn: (
        (tp * tn - fp * fn) / np.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn))
    ),
}
