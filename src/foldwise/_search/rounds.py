"""Evaluates the rounds that a search's strategy proposes, and keeps the results so far."""

import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence, Sized
from dataclasses import replace
from typing import Any

from foldwise._compat.search import _checked_cv_orig, _format_results
from foldwise._compat.version import MINOR
from foldwise._engine import Candidates, FitResult, Plan, Run, Split
from foldwise._search.callbacks import FitCallbacks, HookMetadata
from foldwise._search.choice import demote_failures
from foldwise._search.outcomes import as_outcomes, report_failures
from foldwise._utils.process_state import print_if_open
from foldwise._utils.typing import Estimator, Params

# Each fit's result takes about half a kilobyte until the search ends.
MAX_CANDIDATES = 1_000_000
MAX_FITS = 20_000_000
# Each release of scikit-learn gets its own wording, which callers may match.
_RETURN = "returned" if MINOR == "1.8" else "return"


class OutOfTime(Exception):
    """Ends a strategy when ``max_time`` has passed."""


class Rounds:
    """The ``evaluate_candidates`` that a search's ``_run_search`` is handed.

    Attributes
    ----------
    results : dict
        ``cv_results_`` so far, of fully evaluated candidates only.
    rows, splits : list
        The results and the splits of the last round that had any such candidate.
    n_left_out : int
        How many candidates were proposed but not fully evaluated.
    """

    def __init__(
        self,
        search: Any,
        estimator: Estimator,
        run: Run,
        split_params: Params,
        metadata: HookMetadata,
    ) -> None:
        self.results: dict[str, Any] = {}
        self.rows: list[list[FitResult]] = []
        self.splits: list[Split] = []
        self.n_left_out = 0
        self.run, self._metadata = run, metadata
        self._search, self._estimator, self._split_params = search, estimator, split_params
        self._candidates: list[Params] = []
        self._outcomes: list[dict[str, Any]] = []
        self._columns: defaultdict[str, list[Any]] = defaultdict(list)

    @property
    def plan(self) -> Plan | None:
        """What was done, set against the table of the results: racing fills it in many rounds."""
        plan, n_splits = self.run.plan, self._search.n_splits_
        return plan and replace(plan, n_candidates=len(self._candidates), n_splits=n_splits)

    @property
    def several_metrics(self) -> bool:
        """Whether the scorer turned out to return several."""
        return isinstance(self._outcomes[0]["test_scores"], dict)

    def __call__(
        self,
        candidate_params: Iterable[Params],
        cv: Any = None,
        more_results: Mapping[str, Sequence[Any]] | None = None,
        callback_ctx: Any = None,
    ) -> Params:
        """Evaluate one round, and return all the results so far."""
        search, run = self._search, self.run
        candidates, splits = self.prepare_round(candidate_params, cv)
        callbacks = FitCallbacks.under(
            callback_ctx, search, len(candidates), splits, run.data.X, self._metadata
        )
        run.rows = []
        try:
            run.evaluate(self._estimator, candidates, splits, len(splits), callbacks, numbered=True)
        except KeyboardInterrupt:
            self.record(candidates, splits, run.rows, more_results, report=False)
            raise
        self.record(candidates, splits, run.rows, more_results)
        if self.n_left_out:
            raise OutOfTime
        return (
            self.results
            if self.several_metrics
            else demote_failures(self.results, self.rows, "score")
        )

    def prepare_round(
        self, candidate_params: Iterable[Params], cv: Any = None
    ) -> tuple[list[Params], list[Split]]:
        """Return a round's candidates and splits, checked."""
        search = self._search
        check_size(candidate_params, search.n_splits_)
        candidates = list(candidate_params)
        splits = self._split(cv or _checked_cv_orig(search))
        if search.verbose:
            n_fits = len(candidates) * len(splits)
            print_if_open(
                f"Fitting {len(splits)} folds for each of {len(candidates)} candidates, "
                f"totalling {n_fits} fits",
                sys.stdout,
            )
        if not candidates or not splits:
            raise ValueError(
                "No fits were performed. Was the CV iterator empty? Were there no candidates?"
            )
        return candidates, splits

    def evaluate(
        self, candidates: Candidates, splits: Sequence[Split]
    ) -> list[list[FitResult | None]]:
        """Return some results, for a strategy that will `record` its own table."""
        return self.run.evaluate(self._estimator, candidates, splits, len(splits), numbered=True)

    def report(self, results: Sequence[FitResult], candidates: Candidates) -> None:
        """Warn of the fits that failed, or raise if all did."""
        report_failures(results, candidates, self.run.requested.error_score)

    def _split(self, cv: Any) -> list[Split]:
        data, expected = self.run.data, self._search.n_splits_
        pairs = self.run.checkpoint.splitter(cv).split(data.X, data.y, **self._split_params)
        splits = [Split(train, test) for train, test in pairs]
        if len(splits) != expected and (splits or not expected):
            raise ValueError(
                f"cv.split and cv.get_n_splits {_RETURN} inconsistent results. "
                f"Expected {expected} splits, got {len(splits)}"
            )
        return splits

    def record(
        self,
        candidates: list[Params],
        splits: list[Split],
        table: Sequence[Sequence[FitResult | None]],
        columns: Mapping[str, Sequence[Any]] | None = None,
        report: bool = True,
    ) -> None:
        """Add the table's complete rows to the results."""
        present = ([result for result in row if result is not None] for row in table)
        rows = [row for row in present if len(row) == len(splits)]
        self.n_left_out += len(candidates) - len(rows)
        if not rows:
            return
        recorded = [result for row in rows for result in row]
        kept = [row[0].candidate for row in rows]
        if report:
            self.report(recorded, candidates)
        self.rows, self.splits = rows, splits
        self._candidates += [candidates[i] for i in kept]
        self._outcomes += as_outcomes(recorded, self.run.requested)
        for name, values in (columns or {}).items():
            self._columns[name] += [values[i] for i in kept]
        self.results = _format_results(self._search)(
            self._candidates, len(splits), self._outcomes, self._columns
        )


def check_size(candidates: Any, n_splits: int) -> None:
    """Refuse, before listing it, a round that is too large to hold."""
    if not isinstance(candidates, Sized):
        return
    count = candidates.__len__()  # len() itself overflows on a vast grid.
    if count > MAX_CANDIDATES or count * n_splits > MAX_FITS:
        raise ValueError(
            f"{count:,} candidates on {n_splits:,} folds are too many: the limit is "
            f"{MAX_CANDIDATES:,} candidates and {MAX_FITS:,} fits. A random search of a few "
            "hundred usually does as well: use RandomizedSearchCV, with n_iter within the limit."
        )
