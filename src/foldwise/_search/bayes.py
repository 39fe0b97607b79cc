"""Bayesian search: Optuna's samplers propose candidates, a batch at a time."""

import copy
import warnings
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import check_random_state

from foldwise._compat import HasMethods, Interval
from foldwise._engine import FitResult
from foldwise._search.choice import real_scores
from foldwise._search.grid import RandomizedSearchCV
from foldwise._search.keywords import (
    CheckpointPath,
    CVLike,
    MultiScoring,
    ParamSpace,
    RandomStateLike,
    Refit,
    search_constraints,
)
from foldwise._search.rounds import Rounds, check_size
from foldwise._utils.docstrings import documented
from foldwise._utils.process_state import SharedContext
from foldwise._utils.typing import Estimator, FloatArray, Params
from foldwise.sharing.spec import freeze

_N_STARTUP_TRIALS = 10  # Optuna's samplers draw this many at random before they model anything.
_MAX_REDRAWS = 100  # After this many repeated candidates in a row, the space counts as exhausted.


@documented
class BayesSearchCV(RandomizedSearchCV):
    """Search where the scores so far make good candidates likely.

    An Optuna sampler proposes the candidates, so this needs ``foldwise[optuna]``. All of them get
    the same splits, and one that fails counts as the worst.

    Parameters
    ----------
    {estimator}
    param_distributions : dict or list of dict
        For each parameter name, a list of values, a SciPy or Optuna distribution, or a range as a
        tuple: ``(1, 10)``, ``(1e-3, 1e3, "log-uniform")``. A list of numbers is treated as
        ordered, and any other as categories. With several dicts, each candidate comes from one.
    n_iter : int, default=50
        How many candidates to try. None is tried twice, so a small space may end sooner.
    batch_size : int, default=4
        How many to propose at once, after a first batch of at least ten. A batch shares its work
        and fills the cores; with smaller ones, each proposal draws on more scores.
    sampler : optuna.samplers.BaseSampler, optional
        By default multivariate TPE, seeded by ``random_state``. A copy is used.
    {multimetric_scoring}
    {n_jobs}
    {adaptive_refit}
    {cv}
    {verbose}
    random_state : int or RandomState, optional
        Seeds the default sampler, but not your own, the estimator or the splitter.
    {search_error_score}
    {return_train_score}
    {run_keywords}

    Attributes
    ----------
    {cv_results}
    study_ : optuna.Study
        The finished trials, with the parameters' own values.
    {search_attributes}

    See Also
    --------
    RandomizedSearchCV : Draws all the candidates at once.

    Examples
    --------
    >>> from scipy.stats import loguniform
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.svm import SVC
    >>> search = BayesSearchCV(SVC(), {"C": loguniform(1e-3, 1e3)}, n_iter=14, random_state=0)
    >>> bool(search.fit(*load_iris(return_X_y=True)).best_score_ > 0.97)
    True
    """

    _parameter_constraints: ClassVar = search_constraints(
        RandomizedSearchCV,
        batch_size=[Interval(Integral, 1, None, closed="left")],
        sampler=[HasMethods("sample_independent"), None],
    )

    def __init__(
        self,
        estimator: Estimator,
        param_distributions: ParamSpace,
        *,
        n_iter: int = 50,
        batch_size: int = 4,
        sampler: Any = None,
        scoring: MultiScoring = None,
        n_jobs: int | None = None,
        refit: Refit = True,
        cv: CVLike = None,
        verbose: int = 0,
        random_state: RandomStateLike = None,
        error_score: float | str = np.nan,
        return_train_score: bool = False,
        progress: bool = True,
        exact: bool = True,
        checkpoint: CheckpointPath = None,
        fit_timeout: float | None = None,
        max_time: float | None = None,
    ) -> None:
        self._keep_arguments(locals())
        self.pre_dispatch = "2*n_jobs"

    def _first_round(self) -> list[Params]:
        return self._make_proposer().ask(self._first_batch_size())

    def _make_proposer(self) -> "_Proposer":
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        return _Proposer(self.param_distributions, self.sampler, seed)

    def _first_batch_size(self) -> int:
        return int(min(self.n_iter, max(_N_STARTUP_TRIALS, self.batch_size)))

    def _run_search(self, rounds: Rounds) -> None:
        check_size(range(self.n_iter), self.n_splits_)
        proposer = self._make_proposer()
        self.study_ = proposer.results
        batch, splits = rounds.prepare_round(proposer.ask(self._first_batch_size()))
        candidates: list[Params] = []
        table: list[list[FitResult | None]] = []
        try:
            while batch:
                rows = rounds.evaluate(batch, splits)
                for i, row in enumerate(rows, start=len(candidates)):
                    table.append(
                        [fit_result and replace(fit_result, candidate=i) for fit_result in row]
                    )
                candidates += batch
                if rounds.run.out_of_time:
                    rounds.n_left_out += self.n_iter - len(candidates)
                    break
                fit_results = [list(filter(None, row)) for row in rows]
                proposer.tell(real_scores(self.refit, fit_results).mean(axis=1))
                batch = proposer.ask(min(self.batch_size, self.n_iter - len(candidates)))
        finally:
            rounds.record(candidates, splits, table, report=False)
        rounds.report([fit_result for row in rounds.rows for fit_result in row], candidates)


class _Proposer:
    """An Optuna study that is asked for new candidates, and then told their scores.

    The sampler sees quantiles and list positions. `results` is a second study, for the user, that
    holds the parameters' own values.
    """

    def __init__(self, distributions: ParamSpace, sampler: Any, seed: int) -> None:
        try:
            import optuna
        except ImportError as error:
            raise ImportError(
                "BayesSearchCV needs Optuna: pip install 'foldwise[optuna]'"
            ) from error
        from foldwise._search.spaces import Space

        if sampler is None:
            with warnings.catch_warnings(
                action="ignore", category=optuna.exceptions.ExperimentalWarning
            ):
                # constant_liar spreads a batch out, by counting its pending trials as poor.
                sampler = optuna.samplers.TPESampler(
                    seed=seed, multivariate=True, group=True, constant_liar=True
                )
        with _optuna_quiet():
            self._study = optuna.create_study(direction="maximize", sampler=copy.deepcopy(sampler))
            self.results = optuna.create_study(direction="maximize", sampler=self._study.sampler)
        self._optuna, self._random_sampler = optuna, optuna.samplers.RandomSampler(seed + 1)
        by_value = isinstance(sampler, optuna.samplers.GridSampler)
        self._space = Space(distributions, np.random.RandomState(seed), by_value)
        self._seen: set[Hashable] = set()
        self._pending: list[tuple[Any, dict[str, Any]]] = []
        self._exhausted = False
        # A sampler that has tried everything stops its study, which only ``optimize`` allows.
        self._study.stop = lambda: setattr(self, "_exhausted", True)

    def ask(self, count: int) -> list[Params]:
        """Return new candidates; fewer than `count` once the space seems to be used up."""
        batch: list[Params] = []
        while (
            len(batch) < count and not self._exhausted and (params := self._ask_one()) is not None
        ):
            batch.append(params)
        return batch

    def tell(self, means: FloatArray) -> None:
        """Report the last batch's scores. One that failed counts as the worst."""
        for (trial, params), mean in zip(self._pending, means, strict=True):
            value = -np.inf if np.isnan(mean) else float(mean)
            self._study.tell(trial, value)
            ranges = self._space.ranges(trial)
            finished = self._optuna.create_trial(params=params, distributions=ranges, value=value)
            self.results.add_trial(finished)
        self._pending = []

    def _ask_one(self) -> dict[str, Any] | None:
        sampler = self._study.sampler
        try:
            for _ in range(_MAX_REDRAWS):
                trial = self._study.ask()
                params = self._space.suggest(trial)
                if (key := freeze(params)) not in self._seen:
                    self._seen.add(key)
                    self._pending.append((trial, params))
                    return params
                self._study.sampler = self._random_sampler  # The sampler would only repeat itself.
                self._study.tell(trial, state=self._optuna.trial.TrialState.FAIL)
        finally:
            self._study.sampler = sampler
        return None


@SharedContext
@contextmanager
def _optuna_quiet() -> Iterator[None]:
    """Hold back the line that Optuna logs for each study; its verbosity is global."""
    import optuna

    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(verbosity)
