"""Looks for a column that alone carries a study's score."""

from foldwise.study._problem.association import as_outcome, explained_share, sample_for_checks
from foldwise.study._problem.problem import StudyProblem
from foldwise.study._settings import Finding
from foldwise.tables._errors import option

# A column that alone explains this share of the target's variance, or impurity, is reported.
_STRONG_SHARE = 0.8


def find_strong_column(problem: StudyProblem) -> Finding | None:
    """Name the strongest of several features, if it explains most of the target by itself."""
    if len(problem.features) < 2:
        return None
    rows = sample_for_checks(problem.y, problem.labels)
    sample, outcome = problem.X.iloc[rows], as_outcome(problem.y[rows], problem.labels)
    share, name = max(
        (explained_share(sample[item.name], outcome), item.column) for item in problem.inputs
    )
    if share < _STRONG_SHARE:
        return None
    message = (
        f"{name!r} alone explains {share:.0%} of the target's variation. If it is not known at the "
        f"time of prediction, leave it out with {option('drop')}."
    )
    return Finding("strong-column", message, (name,))
