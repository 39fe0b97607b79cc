"""The one-standard-error rule: the simplest candidate that is about as good as the best."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from foldwise._search.cv_results import metric_names
from foldwise._search.summary import is_number
from foldwise._utils.typing import Params

Complexity = str | Callable[[Params], Any]


@dataclass(frozen=True)
class OneStandardError:
    """What `one_standard_error` returns: a ``refit`` rule, from ``cv_results_`` to an index."""

    complexity: tuple[Complexity, ...]
    metric: str | None = None

    def __call__(self, results: Mapping[str, Any]) -> int:
        """Return the index of the chosen candidate."""
        key = self.key_in(results)
        means = np.array(results[f"mean_test_{key}"], dtype=float)
        if "iter" in results:  # Halving's earlier rounds had fewer resources.
            means[results["iter"] < np.max(results["iter"])] = np.nan
        best = int(np.nanargmax(means))
        pattern = re.compile(rf"split\d+_test_{re.escape(key)}")
        scores = np.array([results[name][best] for name in results if pattern.fullmatch(name)])
        scores = scores[np.isfinite(scores)]
        error = scores.std(ddof=1) / math.sqrt(len(scores)) if len(scores) > 1 else 0.0
        self._check_names(results["params"])
        close = np.flatnonzero(means >= means[best] - error).tolist()
        return int(min(close, key=lambda i: (*self._complexities(results["params"][i]), -means[i])))

    def key_in(self, results: Mapping[str, Any]) -> str:
        """Return the name, in ``cv_results_``, of the metric that decides."""
        known = metric_names(results)
        if self.metric in known:
            return self.metric
        if known == ["score"] or (self.metric is None and len(known) == 1):
            return known[0]
        raise ValueError(f"Pass one_standard_error a metric= to decide by, one of {known}.")

    def _check_names(self, candidates: list[Params]) -> None:
        known = {name for params in candidates for name in params}
        for criterion in self.complexity:
            if isinstance(criterion, str) and criterion.removeprefix("-") not in known:
                raise ValueError(
                    f"one_standard_error got {criterion!r}, but the search varies {sorted(known)}."
                )

    def _complexities(self, params: Params) -> list[Any]:
        return [
            _complexity_of(criterion, params) if isinstance(criterion, str) else criterion(params)
            for criterion in self.complexity
        ]


def _complexity_of(signed_name: str, params: Params) -> float:
    name = signed_name.removeprefix("-")
    if name not in params:
        return -math.inf  # A linear kernel, which has no gamma, is simpler than any that has.
    if params[name] is None:
        return math.inf
    if not is_number(params[name]):
        raise ValueError(
            f"{name}={params[name]!r} is no number, so it cannot be ordered. Pass "
            "one_standard_error a function from a candidate's parameters to its complexity."
        )
    return float(params[name] if name == signed_name else -params[name])


def one_standard_error(*complexity: Complexity, metric: str | None = None) -> OneStandardError:
    """Return a ``refit`` that picks the simplest candidate within one standard error of the best.

    The standard error is that of the best candidate's mean over the folds. Unlike with other
    callables, a foldwise search keeps ``best_score_``: the chosen candidate's mean.

    Parameters
    ----------
    *complexity : str or callable
        A parameter that grows with complexity, such as ``"max_depth"``; with a minus sign, one
        that shrinks, such as ``"-alpha"``; or a function of a candidate's parameters. Later ones
        break ties, and then the score does. A value of None counts as the most complex.
    metric : str, optional
        Which of a search's several metrics decides.

    Returns
    -------
    refit : callable
        Takes ``cv_results_`` and returns the index of the chosen candidate.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> from foldwise import GridSearchCV
    >>> tree, grid = DecisionTreeClassifier(random_state=0), {"max_depth": [None, 8, 4, 2, 1]}
    >>> search = GridSearchCV(tree, grid, refit=one_standard_error("max_depth"))
    >>> search.fit(*load_iris(return_X_y=True)).best_params_
    {'max_depth': 4}
    """
    if not complexity or not all(
        isinstance(criterion, str) or callable(criterion) for criterion in complexity
    ):
        raise TypeError(
            'Say what makes a candidate complex, as in refit=one_standard_error("max_depth") '
            'or one_standard_error("-alpha").'
        )
    return OneStandardError(complexity, metric)
