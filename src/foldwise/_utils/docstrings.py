"""Passages that several public docstrings share, and the decorator that splices them in.

In a docstring, a line that holds only ``{name}`` stands for the passage of that name.
"""

import inspect
import re
from typing import TypeVar

_Documented = TypeVar("_Documented")
_PLACEHOLDER = re.compile(r"^\{([A-Za-z_]+)\}$", re.MULTILINE)


def documented(public: _Documented) -> _Documented:
    """Replace the placeholders in the docstring of a class or function."""
    if public.__doc__:  # python -OO strips docstrings.
        public.__doc__ = _expand(inspect.cleandoc(public.__doc__))
    return public


def _expand(text: str) -> str:
    return _PLACEHOLDER.sub(lambda match: _expand(PASSAGES[match[1]]), text)


PASSAGES = {
    "run_keywords": """\
progress : bool, default=True
    Show a progress bar in terminals and notebooks once the run has lasted two seconds.
exact : bool, default=True
    If false, a model may be reached by a quicker route than scikit-learn's: to at least the
    estimator's tolerance, or from the same distribution.
checkpoint : str or path, optional
    A file that keeps each score as it is computed. Running again computes only what is missing.
fit_timeout : float, optional
    Seconds after which one fit, with its scoring, is stopped and counts as failed.
max_time : float, optional
    Seconds after which the run ends with what it has; a refit comes on top.""",
    "search_attributes": """\
plan_ : Plan
    What was shared, and what was not and why.
failures_, warnings_ : list of Notice
    What went wrong in the fits, by cause, with counts and an example candidate.
n_left_out_ : int
    How many candidates ``max_time`` or Ctrl-C left out of ``cv_results_``.""",
    "nested_keywords": """\
X, y : array-like
    The rows and, unless the estimator is unsupervised, their target.
cv : int, splitter or iterable of splits, optional
    The outer splits. A number gives that many shuffled folds, stratified for a classifier and
    by group if there are groups. By default: 5 folds 3 times below 1,000 rows, 10 folds below
    100,000, and then one hold-out of a fifth.
groups : array-like, optional
    Rows with the same label stay together, in the outer folds and in the search's own.
sample_weight : array-like, optional
    Used in fitting and in scoring, at both levels. In a pipeline the last step gets them.
params : dict, optional
    Further keywords for ``fit``.
scoring : str or callable, optional
    The metric to report; by default the search's own. The search still tunes by its own.
final_cv : int or splitter, optional
    The search's ``cv`` when it is tuned on all the rows.
n_jobs : int, optional
    How many cores to use; -1 for all.
random_state : int, RandomState or None, default=0
    Shuffles the outer folds, unless `cv` is a splitter.""",
}
