"""What the boosters on histograms have in common: their fits have threads of their own."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

from foldwise._compat import _openmp_effective_n_threads
from foldwise._rules.ensembles.base import EnsembleRule
from foldwise.sharing.rule import Terms
from foldwise.sharing.spec import Spec

# A rough estimate. Up to this size, fits on one thread each beat one fit at a time on all.
_MAX_VALUES_FOR_ONE_THREAD = 2_000_000


class HistogramRule(EnsembleRule):
    """A booster that sums histograms in OpenMP's threads."""

    def depends_on_threads(self, specs: Sequence[Spec], shape: tuple[int, int]) -> bool:
        """Tell whether one fit keeps all the cores busy."""
        return fills_the_cores(shape)

    def refits(self, spec: Spec, terms: Terms) -> bool:
        """Leave the refit to the estimator: a lone fit has nothing to share."""
        return False


def fills_the_cores(shape: tuple[int, int]) -> bool:
    """Tell whether the data is so large that one booster's threads have enough to do."""
    return shape[0] * shape[1] > _MAX_VALUES_FOR_ONE_THREAD


def allowed_threads(n_jobs: Any) -> Any:
    """Return a booster's ``n_jobs`` within this thread's share of the cores.

    Beyond it, the threads of fits that run side by side would spin on one another.
    """
    share = _openmp_effective_n_threads()
    takes_more = isinstance(n_jobs, Integral) and not 0 < int(n_jobs) < share
    return share if n_jobs is None or takes_more else n_jobs
