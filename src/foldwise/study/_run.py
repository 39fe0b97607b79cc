"""Conducts a study, from the table to the files."""

import hashlib
import math
import sys
import time
import warnings
from dataclasses import dataclass, field, replace
from os import PathLike, fspath
from pathlib import Path

import joblib
import pandas as pd

from foldwise._engine import route_warnings
from foldwise._nested.results import Comparison
from foldwise._utils.process_state import print_if_open
from foldwise._utils.text import counted
from foldwise.study._conclusion import conclude
from foldwise.study._plan import StudyPlan, plan_study
from foldwise.study._problem.build import build_problem
from foldwise.study._result import Study
from foldwise.study._runner import StudyRunner
from foldwise.study._settings import Settings
from foldwise.study._winner import Winner
from foldwise.study.storage import StudyFolder, save_model
from foldwise.tables._errors import InputError, option, option_name
from foldwise.tables._options import ReadOptions
from foldwise.tables.table import Source, Table, read_table

# Of a time limit, this much is kept for saving the model and drawing the report.
_WRITING_SECONDS = 3.0
_CLOSING_SECONDS = 0.6


@dataclass(frozen=True)
class RunOptions:
    """Where and how a study runs. None of it changes the results."""

    out: str | PathLike[str] | None = None
    overwrite: bool = False
    n_jobs: int | None = -1
    progress: bool = True
    started: float = field(default_factory=time.monotonic)

    def say(self, message: str) -> None:
        """Report progress on standard error."""
        if self.progress:
            print_if_open(f"[{time.monotonic() - self.started:5.1f} s] {message}", sys.stderr)


@route_warnings()
def run_study(source: Source, settings: Settings, reading: ReadOptions, venue: RunOptions) -> Study:
    """Run a study and, if it has a folder, write its files."""
    deadline = venue.started + (settings.max_time or math.inf)
    table = read_table(source, reading)
    plan = plan_study(build_problem(table, settings), joblib.effective_n_jobs(venue.n_jobs))
    folder = None
    if venue.out is not None:
        folder = StudyFolder(venue.out, _identify(table, plan), venue.overwrite)
    writing = min(_WRITING_SECONDS, (settings.max_time or 0) / 5) if folder else 0
    checkpoint = folder.checkpoint if folder else None
    bench = StudyRunner(venue.n_jobs, venue.progress, checkpoint, deadline - writing)
    venue.say(f"Comparing {', '.join(plan.families)} on {counted(len(plan.compared.y), 'row')}.")
    # What single candidates warn of, such as slow convergence, is settled by their scores.
    with warnings.catch_warnings(action="ignore"):
        comparison = _compare(bench, plan)
        venue.say(f"Fitting and examining the winner, {comparison.best_name}.")
        family = plan.families[comparison.best_name]
        winner = Winner(family, comparison.best, plan.compared, plan.effort, bench)
        path = None if isinstance(source, pd.DataFrame) else fspath(source)
        study = conclude(path, reading, table, plan, comparison, winner)
        if folder is None:
            _add_diagnostics(study, winner)
            return study
        with folder.replacing() as staging:
            save_model(study.model, staging)
            _add_diagnostics(study, winner)
            venue.say("Writing the report.")
            study.write_results(staging, deadline - _CLOSING_SECONDS)
    return study


def _add_diagnostics(study: Study, winner: Winner) -> None:
    study.other = winner.other_score()
    study.importances = winner.importances()
    study.curve = winner.learning_curve()


def _compare(bench: StudyRunner, plan: StudyPlan) -> Comparison:
    problem = plan.compared
    searches = {name: bench.search(f, problem, plan.effort) for name, f in plan.families.items()}
    late = InputError(
        f"No model was scored within {option_name('max_time')} {problem.settings.max_time or 0:g}. "
        f"Allow more time; with the same {option('out')}, finished work is kept."
    )
    if bench.left() <= 0:
        raise late
    try:
        return bench.compare(searches, problem, plan.splits, 0.8 * bench.left())
    except TimeoutError:
        raise late from None
    except ValueError as error:  # Every family failed, or the checkpoint is damaged.
        raise InputError(" ".join(str(error).split())) from error


def _identify(table: Table, plan: StudyPlan) -> str:
    """Return what tells this study from any other. Only the time allowed may differ."""
    settings = plan.whole.settings
    config = Path(settings.config).read_bytes() if settings.config else None
    described = (list(table.columns), replace(settings, max_time=None, config=None), config)
    digest = hashlib.sha256(ascii(described).encode())
    digest.update(pd.util.hash_pandas_object(table.frame, index=False).to_numpy().tobytes())
    return digest.hexdigest()
