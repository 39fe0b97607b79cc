"""From estimator parameters to the numbers that define a kernel and a dual problem."""

from collections.abc import Mapping
from functools import cache
from typing import Any

UNUSED_BY_KERNEL = {
    "linear": ("gamma", "degree", "coef0"),
    "poly": (),
    "rbf": ("degree", "coef0"),
    "sigmoid": ("degree",),
}


def kernel_key(params: Mapping[str, Any], gamma: float) -> tuple[str, int, float, float]:
    """Return the kernel, degree, gamma and coef0, with zero for those that it does not use."""
    unused = UNUSED_BY_KERNEL[params["kernel"]]
    return (
        params["kernel"],
        0 if "degree" in unused else int(params["degree"]),
        0.0 if "gamma" in unused else float(gamma),
        0.0 if "coef0" in unused else float(params["coef0"]),
    )


@cache
def probability_is_deprecated() -> bool:
    """Tell whether this scikit-learn warns when `probability` is set, as it does from 1.9 on."""
    from sklearn.svm import SVC

    return isinstance(SVC().probability, str)
