"""`select` and `prepare`: the Python entry points of a study."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from os import PathLike

import numpy as np

from foldwise.study._problem.build import build_problem
from foldwise.study._problem.problem import StudyProblem
from foldwise.study._result import Study
from foldwise.study._run import RunOptions, run_study
from foldwise.study._settings import Settings
from foldwise.tables._options import ReadOptions
from foldwise.tables.table import Source, read_table

Names = str | Iterable[str]


def select(
    table: Source,
    target: str,
    *,
    out: str | PathLike[str] | None = None,
    task: str | None = None,
    metric: str | None = None,
    positive: object = None,
    cost: tuple[float, float] | None = None,
    recall_at_least: float | None = None,
    threshold: float | None = None,
    weight: str | None = None,
    group: str | None = None,
    time: str | None = None,
    gap: int = 0,
    split: str | None = None,
    drop: Names = (),
    keep: Names = (),
    models: Names = (),
    simple: bool = False,
    config: str | PathLike[str] | None = None,
    test_size: float | None = None,
    max_time: float | None = None,
    missing: object = (),
    kind: Names | Mapping[str, str] = (),
    seed: int = 0,
    reading: ReadOptions | None = None,
    overwrite: bool = False,
    n_jobs: int | None = -1,
    progress: bool = True,
) -> Study:
    """Find which model predicts a column best, how well it will do, and what to check.

    Parameters
    ----------
    table : DataFrame, str or path
        A pandas or Polars frame, or any file that `read_table` reads.
    target : str
        The column to predict.
    out : str or path, optional
        A folder for the checkpoint, the model, the results and the report.
    task : {"classification", "regression"}, optional
        By default, labels and a few whole numbers are classes, unless those are counts.
    metric : str, optional
        A scikit-learn scorer's name. By default ROC AUC, macro F1 or R².
    positive : str, number or bool, optional
        Of two classes, the one to detect. By default a "yes" or 1, or else the rarer one.
    cost : (float, float), optional
        What a false positive and a false negative cost. The threshold minimises the total.
    recall_at_least : float, optional
        The share of the positive class to find. The threshold is the highest that does.
    threshold : float, optional
        The probability from which the positive class is predicted.
    weight, group, time : str, optional
        Columns that hold each row's weight, its group (such as a patient) and its time.
    gap : int, default=0
        How many time steps to leave between training and validation.
    split : {"random", "group", "time"}, optional
        How to hold rows out. By default the table decides.
    drop, keep : str or list of str
        Columns to leave out, and columns to use although they look like leaks or identifiers.
    models : str or list of str
        Among "linear", "boosting", "extra-trees", "shallow-boosting", "network", "svm",
        "forest" and "neighbors".
    simple : bool, default=False
        Whether to choose one model, and enter no blend of them.
    config : str or path, optional
        A TOML file with your own estimators and grids.
    test_size : float, optional
        A share of the rows to hold out until the end, for one more score.
    max_time : float, optional
        Seconds for everything, the final fit and the report included.
    missing : str, number, list or dict
        Further values that stand for a missing one; for one column, ``{"glucose": 0}``.
    kind : dict, str or list of str
        What columns are, as in ``{"store": "category"}`` or ``"store=category"``: "number",
        "category", "date", "text" or "identifier". Nothing is then guessed about their values.
    seed : int, default=0
        Fixes the folds and the models.
    reading : ReadOptions, optional
        How to read the file where that is ambiguous, such as the order of day and month.
    overwrite : bool, default=False
        Whether to replace another study's results in `out`.
    n_jobs : int, default=-1
        How many cores to use; -1 for all.
    progress : bool, default=True
        Whether to report progress on standard error.

    Returns
    -------
    Study
        The fitted winner, its expected score, the leaderboard and the findings.

    Raises
    ------
    InputError
        A `ValueError` that names a mistake in the table or the options, and its remedy.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> frame = load_diabetes(as_frame=True).frame
    >>> select(frame, target="target", models=["linear"], progress=False)
    Use ridge regression: expect R² 0.4... on new rows like these, ...
    """
    options = RunOptions(out, overwrite, n_jobs, progress)
    settings = Settings(
        target=str(target),
        task=task,
        metric=metric,
        positive=None if positive is None else str(positive),
        weight=weight,
        group=group,
        time=time,
        gap=gap,
        split=split,
        drop=_as_strings(drop),
        keep=_as_strings(keep),
        models=_as_strings(models),
        config=config,
        test_size=test_size,
        max_time=max_time,
        seed=seed,
        simple=simple,
        cost=None if cost is None else tuple(np.ravel(cost).astype(float).tolist()),
        recall_at_least=recall_at_least,
        threshold=threshold,
    )
    return run_study(table, settings, _read_options(reading, missing, kind), options)


def prepare(
    table: Source,
    target: str,
    *,
    task: str | None = None,
    metric: str | None = None,
    positive: object = None,
    weight: str | None = None,
    group: str | None = None,
    time: str | None = None,
    gap: int = 0,
    split: str | None = None,
    drop: Names = (),
    keep: Names = (),
    missing: object = (),
    kind: Names | Mapping[str, str] = (),
    seed: int = 0,
    reading: ReadOptions | None = None,
) -> StudyProblem:
    """Return the rows, inputs and target that `select` would fit on, without fitting anything.

    Parameters
    ----------
    table : DataFrame, str or path
        A pandas or Polars frame, or any file that `read_table` reads.
    target : str
        The column to predict.
    task, metric, positive : optional
        What is predicted and how it is scored, as in `foldwise.select`.
    weight, group, time, gap, split, seed : optional
        How rows are weighted and held out, as in `foldwise.select`.
    drop, keep, missing, kind, reading : optional
        Which columns are used and how they are read, as in `foldwise.select`.

    Returns
    -------
    StudyProblem
        Its ``X``, ``y`` and ``weights`` are what the study's pipeline is fitted on.

    Raises
    ------
    InputError
        A `ValueError` that names a mistake in the table or the options, and its remedy.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from foldwise.study import prepare
    >>> problem = prepare(load_iris(as_frame=True).frame, "target")
    >>> problem.task, problem.X.shape, problem.labels
    ('classification', (150, 4), ['0', '1', '2'])
    """
    settings = Settings(
        target=str(target),
        task=task,
        metric=metric,
        positive=None if positive is None else str(positive),
        weight=weight,
        group=group,
        time=time,
        gap=gap,
        split=split,
        drop=_as_strings(drop),
        keep=_as_strings(keep),
        seed=seed,
    )
    return build_problem(read_table(table, _read_options(reading, missing, kind)), settings)


def _read_options(reading: ReadOptions | None, missing: object, kind: object) -> ReadOptions:
    reading = (reading or ReadOptions()).also_missing(_as_strings(missing))
    return replace(reading, kinds=(*reading.kinds, *_as_strings(kind)))


def _as_strings(given: object) -> tuple[str, ...]:
    if isinstance(given, Mapping):
        return tuple(f"{name}={each}" for name in given for each in _as_strings(given[name]))
    if isinstance(given, Iterable) and not isinstance(given, str):
        return tuple(map(str, given))
    return (str(given),)
