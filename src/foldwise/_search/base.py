"""What all searches share: scikit-learn's search class, with its ``fit`` run by the engine.

A strategy is a ``_run_search(evaluate_candidates)`` that proposes rounds of candidates, as in
scikit-learn, so its strategies and users' subclasses of them work unchanged.
"""

import copy
import inspect
import math
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any, NamedTuple, Self

from sklearn.base import clone
from sklearn.model_selection import GroupKFold
from sklearn.utils import check_random_state, indexable
from sklearn.utils.validation import check_is_fitted

from foldwise._compat import (
    BaseSearchCV,
    _check_method_params,
    _fit_context,
    _MultimetricScorer,
)
from foldwise._compat.autologging import autologged
from foldwise._compat.metrics import _scorers
from foldwise._compat.sharing import _skl_callbacks
from foldwise._engine import (
    Data,
    GroupedSplitter,
    Options,
    Plan,
    RequestedOutputs,
    Run,
    current_parent_fit,
    explain_round,
    route_warnings,
    warn_left_out,
)
from foldwise._search.callbacks import HookMetadata, Unobserved, hook_metadata, observed, root_task
from foldwise._search.choice import demote_failures, require_finite
from foldwise._search.conversion import without_foldwise
from foldwise._search.cv_results import metric_names
from foldwise._search.estimate import Estimate, KeptFolds, estimate
from foldwise._search.keywords import CheckpointPath
from foldwise._search.refit_rules import OneStandardError
from foldwise._search.rounds import OutOfTime, Rounds, check_size
from foldwise._search.routing import is_routing_enabled, rename_weights, resolve_cv
from foldwise._search.summary import Summary
from foldwise._splitters import ignores_groups, is_fold_count
from foldwise._utils.nesting import HoldsSearch, InnerRound
from foldwise._utils.typing import ArrayLike, Estimator, MatrixLike, Params
from foldwise.sharing._trust import splits_repeat
from foldwise.sharing.memory import MemoryBudget
from foldwise.sharing.spec import clones_differ

_RESULTS = (
    "_kept_folds",
    "all_cv_results_",
    "best_estimator_",
    "best_index_",
    "best_params_",
    "best_score_",
    "cv_results_",
    "refit_time_",
)


class _FitArguments(NamedTuple):
    estimator: Estimator
    data: Data
    requested: RequestedOutputs
    split_params: Params
    metadata: HookMetadata


class _FirstRound(Exception):
    """Carries a strategy's first candidates out of it."""


class EngineSearch(HoldsSearch, BaseSearchCV):  # type: ignore[misc]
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
    # The share of a worker's memory budget that all the out-of-fold predictions may take.
    _kept_share: float = 1 / 7

    def _keep_arguments(self, arguments: Params) -> None:
        """Store a constructor's ``locals()``, each under its own name."""
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    @autologged
    @route_warnings()
    @_fit_context(prefer_skip_nested_validation=False)  # type: ignore[untyped-decorator]
    def fit(self, X: MatrixLike, y: ArrayLike = None, **params: Any) -> Self:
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
        estimator, data, requested, split_params, metadata = self._validate_arguments(X, y, params)
        requested = replace(requested, response_bytes=self._response_bytes())
        for name in _RESULTS:
            self.__dict__.pop(name, None)
        is_multimetric = isinstance(requested.scorer, _MultimetricScorer)
        self.scorer_ = _scorers(requested.scorer) if is_multimetric else requested.scorer
        task = root_task(self)
        with (
            observed(task, self, data.X, data.y, metadata),
            Run(data, requested, self._options(), self.refit) as run,
        ):
            rounds = Rounds(self, estimator, run, split_params, metadata)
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
            if requested.response_bytes:
                self._kept_folds = KeptFolds.of(rounds.rows, rounds.splits, data)
            if self.refit:
                self._refit(
                    estimator, run, task.subcontext(task_name="refit-with-best-params"), metadata
                )
                self.plan_ = rounds.plan
        return self

    @route_warnings()
    def explain(self, X: MatrixLike, y: ArrayLike = None, **params: Any) -> Plan:
        """Return what `fit` would do with the same arguments, without fitting anything.

        Parameters
        ----------
        X, y : array-like
            The rows and, unless the estimator is unsupervised, their target.
        **params : dict
            As for `fit`.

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
        scratch = copy.copy(self)
        scratch.cv = self.cv = list(self.cv) if isinstance(self.cv, Iterator) else self.cv
        scratch.random_state = copy.deepcopy(
            check_random_state(getattr(self, "random_state", None))
        )
        if clones_differ(self.estimator):
            scratch.estimator = copy.deepcopy(self.estimator)
        estimator, data, requested, *_ = scratch._validate_arguments(X, y, params)  # noqa: SLF001
        candidates = scratch._first_round()  # noqa: SLF001
        has_callbacks = hasattr(self, _skl_callbacks.name)
        return explain_round(
            estimator, candidates, scratch.n_splits_, data, requested, self.exact, has_callbacks
        )

    def score(self, X: MatrixLike, y: ArrayLike = None, **params: Any) -> Any:
        """Return the score of ``best_estimator_`` on these rows, by the metric that chose it.

        Parameters
        ----------
        X, y : array-like
            The rows and, unless the estimator is unsupervised, their target.
        **params : dict
            Keywords for the scorer, under metadata routing.

        Returns
        -------
        float
            Greater is better.
        """
        if isinstance(self.refit, OneStandardError) and getattr(self, "multimetric_", False):
            named = copy.copy(self)
            named.refit = self.refit.key_in(self.cv_results_)
            return named.score(X, y, **params)
        return super().score(X, y, **params)

    def summary(self) -> Summary:
        """Return the fitted search in plain words, with any best value that lies at an edge.

        Returns
        -------
        Summary
            Print it.

        Examples
        --------
        >>> from sklearn.datasets import load_iris
        >>> from sklearn.svm import SVC
        >>> from foldwise import GridSearchCV
        >>> search = GridSearchCV(SVC(), {"C": [0.01, 0.1, 1]})
        >>> search.fit(*load_iris(return_X_y=True)).summary()
        Tried 3 candidates on 5 folds.
        Best: C=1.
        Its mean score, 0.9667, comes from the folds that picked it; estimate() gives one for new
        data.
        C=1 is at the edge of the values tried: higher ones may do better.
        """
        check_is_fitted(self, "cv_results_")
        return Summary(self)

    def estimate(self, X: MatrixLike = None, y: ArrayLike = None, **params: Any) -> Estimate:
        """Estimate the winner's score on new data, from the folds that have been run.

        It corrects ``best_score_`` for the luck of the pick, with no further fits. For that, a
        grid, random or Bayesian search keeps its out-of-fold predictions if they take under 64 MB.

        Parameters
        ----------
        X, y : array-like, optional
            What ``fit`` was given. Only if the predictions were not kept are they used, to run the
            search again: if they were larger, came from a checkpoint, or the search was pickled.
        **params : dict
            As for `fit`.

        Returns
        -------
        Estimate
            The score and its 95% interval or, where none can be trusted, the reason.

        Examples
        --------
        >>> from sklearn.datasets import load_iris
        >>> from sklearn.svm import SVC
        >>> from foldwise import GridSearchCV
        >>> search = GridSearchCV(SVC(), {"C": [0.1, 1, 10]}).fit(*load_iris(return_X_y=True))
        >>> search.estimate()
        Expect accuracy 0.97... (95% interval 0.89... to 0.99...) on new data.
        """
        check_is_fitted(self, "cv_results_")
        if self._count_candidates() is None:
            raise TypeError(
                f"{type(self).__name__} does not score each candidate on every split, so the bias "
                "of its choice cannot be estimated from them. Use nested_cv."
            )
        search = self
        if vars(self).get("_kept_folds") is None and X is not None:
            search = clone(self).set_params(checkpoint=None)
            vars(search)["_kept_share"] = math.inf
            search.fit(X, y, **params)
        if (kept := vars(search).get("_kept_folds")) is None:
            raise ValueError(
                "The out-of-fold predictions were not kept. If they were too large, came from a "
                "checkpoint or were pickled, estimate(X, y) runs the search again. If the scorer "
                "is a function of the model, use make_scorer or nested_cv."
            )
        return estimate(search, kept, is_adaptive=hasattr(self, "study_"))

    def __getstate__(self) -> dict[str, Any]:
        # A saved search should neither grow with the training rows nor hold their targets.
        return {k: v for k, v in super().__getstate__().items() if k != "_kept_folds"}

    def to_sklearn(self) -> Any:
        """Return a copy as a fitted search of scikit-learn's, which loads without foldwise.

        A racing or Bayesian search becomes a grid of the candidates that it tried. An
        `EarlyStopping` inside becomes its booster.

        Returns
        -------
        estimator
            It has the same results, and makes the same predictions.

        Examples
        --------
        >>> from sklearn.datasets import load_iris
        >>> from sklearn.svm import SVC
        >>> from foldwise import GridSearchCV
        >>> search = GridSearchCV(SVC(), {"C": [0.1, 10]}).fit(*load_iris(return_X_y=True))
        >>> type(search.to_sklearn())
        <class 'sklearn.model_selection._search.GridSearchCV'>
        """
        check_is_fitted(self, "cv_results_")
        return without_foldwise(self)

    def get_metadata_routing(self) -> Any:
        """Return the router, in which a number of folds takes ``groups`` as `GroupKFold` does.

        Returns
        -------
        MetadataRouter
            scikit-learn's description of where each keyword goes.
        """
        if not is_fold_count(self.cv):
            return super().get_metadata_routing()
        grouped = copy.copy(self)
        grouped.cv = GroupKFold()
        return grouped.get_metadata_routing()

    def _count_candidates(self) -> int | None:
        """Return the number of candidates, if each will be scored on every split."""
        return None

    def _response_bytes(self) -> float:
        """Return the room for one fit's predictions, which `estimate` needs."""
        n_candidates = self._count_candidates()
        if not n_candidates or current_parent_fit() is not None:
            return 0
        room = self._kept_share * MemoryBudget.for_worker(1, 0).n_bytes
        return room / (n_candidates * max(self.n_splits_, 1))

    def _options(self) -> Options:
        limits = self.checkpoint, self.fit_timeout, self.max_time
        return Options(self.n_jobs, self.verbose, self.progress, self.exact, *limits)

    def _validate_arguments(self, X: MatrixLike, y: ArrayLike, params: Params) -> _FitArguments:
        """Check and route the arguments of `fit`, and settle the splitter."""
        scorer, _ = self._get_scorers()
        X, y = indexable(X, y)
        routed = self._get_routed_params_for_fit(_check_method_params(X, params))
        fit_params, split_params = routed.estimator.fit, dict(routed.splitter.split)
        splitter, groups = resolve_cv(self.cv, self.estimator, X, y, split_params.get("groups"))
        if isinstance(self.cv, GroupedSplitter) and not ignores_groups(self.cv.cv):
            split_params["groups"] = groups
        self._checked_cv_orig = splitter
        self._check_strategy(X, y, split_params)
        self.n_splits_ = splitter.get_n_splits(X, y, **split_params)
        if not is_routing_enabled():
            fit_params = rename_weights(fit_params, self._weight_keyword)
        data = Data(X, y, fit_params, routed.scorer.score, groups)
        requested = RequestedOutputs(scorer, self.return_train_score, error_score=self.error_score)
        # One clone for all rounds and the refit: XGBoost draws its seed when it is cloned.
        return _FitArguments(
            clone(self.estimator), data, requested, split_params, hook_metadata(routed, params)
        )

    def _check_strategy(self, X: MatrixLike, y: ArrayLike, split_params: Params) -> None:
        """Check the strategy's own parameters against the data."""

    @contextmanager
    def _repeating_draws(self, run: Run) -> Iterator[None]:
        """Have an unseeded strategy draw what it drew on the checkpoint's first run."""
        unseeded = getattr(self, "random_state", 0) is None
        if unseeded:
            self.random_state = run.checkpoint.random_state("candidates", None)
        try:
            yield
        finally:
            if unseeded:
                self.random_state = None

    def _propose(self, evaluate: Callable[..., Any], task: Any) -> None:
        takes_task = "callback_ctx" in inspect.signature(self._run_search).parameters
        self._run_search(evaluate, **({"callback_ctx": task} if takes_task else {}))

    def _first_round(self) -> list[Params]:
        """Return the strategy's first candidates.

        ``_run_search`` offers no other way to ask than to start it, and stop it by an exception.
        """

        def stop(candidates: Iterable[Params], *_: Any, **__: Any) -> None:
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
        self.failures_ = list(run.notices.failures.values())
        self.warnings_ = list(run.notices.warnings.values())
        self.multimetric_ = rounds.several_metrics
        results = rounds.results
        metric = self.refit if self.multimetric_ else "score"
        if self.multimetric_ and callable(self.scoring):
            self._check_refit_for_multimetric(metric_names(results))
        self.cv_results_ = results
        if isinstance(self.refit, OneStandardError):
            metric = self.refit.key_in(results)
        if not metric:
            return
        ranked: Params = results
        if not callable(metric):
            ranked = demote_failures(results, rounds.rows, metric)
            results[f"rank_test_{metric}"] = ranked[f"rank_test_{metric}"]
            require_finite(ranked[f"mean_test_{metric}"], rounds.rows, rounds.splits, metric)
        self.best_index_ = self._select_best_index(self.refit, metric, ranked)
        self.best_params_ = results["params"][self.best_index_]
        if self._keeps_best_score():
            self.best_score_ = results[f"mean_test_{metric}"][self.best_index_]

    def _keeps_best_score(self) -> bool:
        return not callable(self.refit) or isinstance(self.refit, OneStandardError)

    def _refit(self, estimator: Estimator, run: Run, task: Any, metadata: HookMetadata) -> None:
        @contextmanager
        def with_callbacks(model: Estimator) -> Iterator[None]:
            with (
                task.propagate_callback_context(model),
                observed(task, self, run.data.X, run.data.y, metadata),
            ):
                yield

        around_fit = None if isinstance(task, Unobserved) else with_callbacks
        start = time.perf_counter()
        best = run.refit(estimator, self.best_params_, around_fit)
        self.best_estimator_, self.refit_time_ = best, time.perf_counter() - start
        if hasattr(best, "feature_names_in_"):
            self.feature_names_in_ = best.feature_names_in_

    def _inner_round(self, X: MatrixLike, y: ArrayLike) -> InnerRound | None:
        is_ours = type(self).__module__.startswith("foldwise.") and self._keeps_best_score()
        if not (is_ours and splits_repeat(self.cv)) or self.fit_timeout is not None:
            return None
        if getattr(self, "random_state", 0) is None:
            self.random_state = 0  # Any sample of the candidates will do.
        estimator, _, requested, *_ = self._validate_arguments(X, y, {})
        candidates = self._first_round()
        return InnerRound(estimator, candidates, requested.scorer, self.n_splits_, self.exact)
