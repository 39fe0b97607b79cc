"""What all searches share: scikit-learn's search class, with its ``fit`` run by the engine.

A strategy is a ``_run_search(evaluate_candidates)`` that proposes rounds of candidates, as in
scikit-learn, so its strategies and users' subclasses of them work unchanged.
"""

import copy
import inspect
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn import get_config
from sklearn.base import clone, is_classifier
from sklearn.model_selection import GroupKFold
from sklearn.utils import check_random_state, indexable
from sklearn.utils.validation import check_is_fitted

from foldwise._compat import (
    BaseSearchCV,
    _check_method_params,
    _fit_context,
    _MultimetricScorer,
    _yields_constant_splits,
)
from foldwise._engine import (
    Data,
    GroupedSplitter,
    Options,
    Plan,
    RequestedOutputs,
    RoundSpec,
    Run,
    ThreadSafety,
    assess_thread_safety,
    explain,
    plan_round,
    refit_by_rule,
    refit_plainly,
    route_warnings,
    warn_left_out,
)
from foldwise._search.callbacks import Unobserved, observed, root_task
from foldwise._search.choice import demote_failures, require_finite
from foldwise._search.keywords import CheckpointPath
from foldwise._search.refit_rules import OneStandardError
from foldwise._search.rounds import OutOfTime, Rounds, check_size
from foldwise._search.summary import Summary
from foldwise._splitters import choose_splitter, ignores_groups, is_fold_count
from foldwise.sharing.spec import clones_differ, configure

_RESULTS = (
    "best_estimator_",
    "best_index_",
    "best_params_",
    "best_score_",
    "cv_results_",
    "refit_time_",
)


class _Request(NamedTuple):
    estimator: Any
    data: Data
    requested: RequestedOutputs
    split_params: Mapping[str, Any]


class _FirstRound(Exception):
    """Carries a strategy's first candidates out of it."""


class EngineSearch(BaseSearchCV):  # type: ignore[misc]
    """The base of foldwise's searches."""

    cv: Any
    random_state: Any
    n_splits_: int

    # For subclasses whose own __init__ knows nothing of these.
    progress: bool = True
    exact: bool = True
    checkpoint: CheckpointPath = None
    fit_timeout: float | None = None
    max_time: float | None = None
    # Where the estimator takes sample weights; None if they are for the scorer alone.
    _weight_keyword: str | None = "sample_weight"

    def _keep_arguments(self, arguments: Mapping[str, Any]) -> None:
        """Store a constructor's ``locals()``, each under its own name."""
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    @route_warnings()
    @_fit_context(prefer_skip_nested_validation=False)  # type: ignore[untyped-decorator]
    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Score every candidate on every split, choose the best, and refit it on all the rows.

        After Ctrl-C, ``cv_results_`` and ``best_params_`` hold the candidates that had finished.

        Parameters
        ----------
        X, y : array-like
            The rows and, unless the estimator is unsupervised, their target.
        **params : dict
            ``groups`` for the splitter, and keywords for the estimator's ``fit``.

        Returns
        -------
        self
            The fitted search.
        """
        estimator, data, requested, split_params = self._pose(X, y, params)
        for name in _RESULTS:
            self.__dict__.pop(name, None)
        self.scorer_ = (
            requested.scorer._scorers
            if isinstance(requested.scorer, _MultimetricScorer)
            else requested.scorer
        )
        task = root_task(self)
        with (
            observed(task, self, data.X, data.y, params),
            Run(data, requested, self._options(), self.refit) as run,
        ):
            rounds = Rounds(self, estimator, run, split_params)
            try:
                with suppress(OutOfTime), self._repeating_draws(run):
                    self._propose(rounds, task)
            except KeyboardInterrupt:
                with suppress(Exception):
                    self._conclude(rounds, run)
                raise
            n_evaluated = len(rounds.results.get("params", ()))
            warn_left_out(
                rounds.n_left_out, rounds.n_left_out + n_evaluated, "candidates", self.max_time
            )
            self._conclude(rounds, run)
            if self.refit:
                self._refit(
                    estimator, run, task.subcontext(task_name="refit-with-best-params"), params
                )
                self.plan_ = rounds.plan
        return self

    @route_warnings()
    def explain(self, X: Any, y: Any = None, **params: Any) -> Plan:
        """Return what `fit` would do with the same arguments, without fitting anything.

        Returns
        -------
        Plan
            Of the first round, for a search that has several.

        Examples
        --------
        >>> from sklearn.datasets import load_iris
        >>> from sklearn.neighbors import KNeighborsClassifier
        >>> from foldwise import GridSearchCV
        >>> search = GridSearchCV(KNeighborsClassifier(), {"n_neighbors": range(1, 31)})
        >>> search.explain(*load_iris(return_X_y=True))
        30 candidates on 5 folds: 5 fits in place of 150.
          shared: KNeighborsClassifier: one neighbour query serves every n_neighbors and weights
        """
        self._validate_params()
        # Fitting may read cv only once, and must find the generators in the state they are in.
        probe = copy.copy(self)
        probe.cv = self.cv = list(self.cv) if isinstance(self.cv, Iterator) else self.cv
        probe.random_state = copy.deepcopy(check_random_state(getattr(self, "random_state", None)))
        if clones_differ(self.estimator):
            probe.estimator = copy.deepcopy(self.estimator)
        estimator, data, requested, _ = probe._pose(X, y, params)
        candidates = probe._first_round()
        hooked = hasattr(self, "_skl_callbacks")
        return explain(
            plan_round(estimator, candidates, data, requested, self.exact, hooked), probe.n_splits_
        )

    def score(self, X: Any, y: Any = None, **params: Any) -> Any:
        """Return the score of ``best_estimator_`` on these rows, by the metric that chose it."""
        if isinstance(self.refit, OneStandardError) and getattr(self, "multimetric_", False):
            named = copy.copy(self)
            named.refit = self.refit.key_in(self.cv_results_)
            return named.score(X, y, **params)
        return super().score(X, y, **params)

    def summary(self) -> Summary:
        """Return the fitted search in plain words, with any best value that lies at an edge.

        Examples
        --------
        >>> from sklearn.datasets import load_iris
        >>> from sklearn.svm import SVC
        >>> from foldwise import GridSearchCV
        >>> search = GridSearchCV(SVC(), {"C": [0.01, 0.1, 1]})
        >>> search.fit(*load_iris(return_X_y=True)).summary()
        Tried 3 candidates on 5 folds.
        Best: C=1.
        Its mean score, 0.9667, comes from the folds that picked it; nested_cv gives one for new
        data.
        C=1 is at the edge of the values tried: higher ones may do better.
        """
        check_is_fitted(self, "cv_results_")
        return Summary(self)

    def get_metadata_routing(self) -> Any:
        """Return the router, in which a number of folds takes ``groups`` as `GroupKFold` does."""
        if not is_fold_count(self.cv):
            return super().get_metadata_routing()
        grouped = copy.copy(self)
        grouped.cv = GroupKFold()
        return grouped.get_metadata_routing()

    def _options(self) -> Options:
        limits = self.checkpoint, self.fit_timeout, self.max_time
        return Options(self.n_jobs, self.verbose, self.progress, self.exact, *limits)

    def _pose(self, X: Any, y: Any, params: Mapping[str, Any]) -> _Request:
        """Check and route the arguments of `fit`, and settle the splitter."""
        scorer, _ = self._get_scorers()
        X, y = indexable(X, y)
        routed = self._get_routed_params_for_fit(_check_method_params(X, params))
        fit_params, split_params = routed.estimator.fit, dict(routed.splitter.split)
        cv, groups = self.cv, split_params.get("groups")
        if isinstance(cv, GroupedSplitter):  # An enclosing run has groups.
            cv, groups = cv.cv, cv.groups_of(X, y) if groups is None else groups
            split_params |= {} if ignores_groups(cv) else {"groups": groups}
        self._checked_cv_orig = choose_splitter(cv, y, is_classifier(self.estimator), groups)
        self._check_strategy(X, y, split_params)
        self.n_splits_ = self._checked_cv_orig.get_n_splits(X, y, **split_params)
        if not get_config()["enable_metadata_routing"]:
            keywords = {name: name for name in fit_params} | {"sample_weight": self._weight_keyword}
            fit_params = {key: fit_params[name] for name in fit_params if (key := keywords[name])}
        groups = None if groups is None else np.asarray(groups)
        data = Data(X, y, fit_params, routed.scorer.score, groups)
        requested = RequestedOutputs(scorer, self.return_train_score, error_score=self.error_score)
        # One clone for all rounds and the refit: XGBoost draws its seed when it is cloned.
        return _Request(clone(self.estimator), data, requested, split_params)

    def _check_strategy(self, X: Any, y: Any, split_params: Mapping[str, Any]) -> None:
        """Check the strategy's own parameters against the data."""

    @contextmanager
    def _repeating_draws(self, run: Run) -> Iterator[None]:
        """Have an unseeded strategy draw what it drew on the checkpoint's first run."""
        unseeded = getattr(self, "random_state", 0) is None
        if unseeded:
            self.random_state = run.memory.random_state("candidates", None)
        try:
            yield
        finally:
            if unseeded:
                self.random_state = None

    def _propose(self, evaluate: Callable[..., Any], task: Any) -> None:
        takes_task = "callback_ctx" in inspect.signature(self._run_search).parameters
        self._run_search(evaluate, **({"callback_ctx": task} if takes_task else {}))

    def _first_round(self) -> list[Mapping[str, Any]]:
        def stop(candidates: Iterable[Mapping[str, Any]], *_: Any, **__: Any) -> None:
            check_size(candidates, self.n_splits_)
            raise _FirstRound(list(candidates))

        self.verbose = 0
        try:
            self._propose(stop, Unobserved())
        except _FirstRound as first:
            return first.args[0]  # type: ignore[no-any-return]
        return []

    def _conclude(self, rounds: Rounds, run: Run) -> None:
        """Set the results, and choose the best candidate."""
        self.plan_, self.n_left_out_ = rounds.plan, rounds.n_left_out
        self.failures_ = list(run.digest.failures.values())
        self.warnings_ = list(run.digest.warnings.values())
        self.multimetric_ = rounds.several_metrics
        results = rounds.results
        metric = self.refit if self.multimetric_ else "score"
        if self.multimetric_ and callable(self.scoring):
            self._check_refit_for_multimetric(
                [key[10:] for key in results if key.startswith("mean_test_")]
            )
        self.cv_results_ = results
        if isinstance(self.refit, OneStandardError):
            metric = self.refit.key_in(results)
        if not metric:
            return
        judged: Mapping[str, Any] = results
        if not callable(metric):
            judged = demote_failures(results, rounds.rows, metric)
            results[f"rank_test_{metric}"] = judged[f"rank_test_{metric}"]
            require_finite(judged[f"mean_test_{metric}"], rounds.rows, rounds.splits, metric)
        self.best_index_ = self._select_best_index(self.refit, metric, judged)
        self.best_params_ = results["params"][self.best_index_]
        if self._keeps_best_score():
            self.best_score_ = results[f"mean_test_{metric}"][self.best_index_]

    def _keeps_best_score(self) -> bool:
        return not callable(self.refit) or isinstance(self.refit, OneStandardError)

    def _refit(self, estimator: Any, run: Run, task: Any, params: Mapping[str, Any]) -> None:
        start, watched = time.perf_counter(), not isinstance(task, Unobserved)
        best = None if watched else refit_by_rule(run, estimator, self.best_params_)
        if best is None:
            best = configure(estimator, self.best_params_)
            passed_on = task.propagate_callback_context(best) if watched else nullcontext()
            with passed_on, observed(task, self, run.data.X, run.data.y, params):
                refit_plainly(run, best)
        self.best_estimator_, self.refit_time_ = best, time.perf_counter() - start
        if hasattr(best, "feature_names_in_"):
            self.feature_names_in_ = best.feature_names_in_

    def _thread_safety(self, data: Data, n_repeats: int) -> ThreadSafety:
        """Tell the engine where this search may run as another run's estimator. Spoils it."""
        repeats = is_fold_count(self.cv) or (
            hasattr(self.cv, "split") and _yields_constant_splits(self.cv)
        )
        ours = type(self).__module__.startswith("foldwise.") and self._keeps_best_score()
        splitter_is_known = is_fold_count(self.cv) or type(self.cv).__module__.startswith(
            "sklearn."
        )
        if not (ours and repeats and splitter_is_known) or self.fit_timeout is not None:
            return ThreadSafety.UNKNOWN
        if getattr(self, "random_state", 0) is None:
            self.random_state = 0  # Any sample of the candidates will do.
        try:
            estimator, inner, requested, _ = self._pose(data.X, data.y, {})
            tree = plan_round(estimator, self._first_round(), inner, requested, self.exact)
        except Exception:
            return ThreadSafety.UNKNOWN  # The fits will report it.
        return assess_thread_safety(
            RoundSpec(tree, requested, self._options(), 0, self.n_splits_ * n_repeats), inner
        )
