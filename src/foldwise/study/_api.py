"""`foldwise.select`: from a table to the best model, an honest score and a report."""

from collections.abc import Iterable
from os import PathLike

from foldwise.study._result import Study
from foldwise.study._run import RunOptions, run_study
from foldwise.study._settings import Settings
from foldwise.tables._options import ReadOptions
from foldwise.tables.table import Source

Names = str | Iterable[str]


def select(
    table: Source,
    target: str,
    *,
    out: str | PathLike[str] | None = None,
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
    models: Names = (),
    config: str | PathLike[str] | None = None,
    test_size: float | None = None,
    max_time: float | None = None,
    missing: object = (),
    seed: int = 0,
    reading: ReadOptions | None = None,
    overwrite: bool = False,
    n_jobs: int | None = -1,
    progress: bool = True,
) -> Study:
    """Find which model predicts a column best, how well it will do, and what is amiss.

    Parameters
    ----------
    table : pandas.DataFrame, str or path
        A data frame, or a CSV, TSV, xlsx or Parquet file.
    target : str
        The column to predict.
    out : str or path, optional
        A folder for the checkpoint, the model, the results and the report.
    task : {"classification", "regression"}, optional
        By default, labels and a few whole numbers are classes.
    metric : str, optional
        A scikit-learn scorer's name. By default ROC AUC, macro F1 or R².
    positive : optional
        Of two classes, the one to detect. By default a "yes" or 1, or else the rarer one.
    weight, group, time : str, optional
        Columns that hold each row's weight, its subject and its moment.
    gap : int, default=0
        How many time steps to leave between training and validation.
    split : {"random", "group", "time"}, optional
        How to hold rows out. By default the table decides.
    drop, keep : str or list of str
        Columns to leave out, and columns to use although they would be left out.
    models : str or list of str
        Among "linear", "boosting", "forest", "svm", "extra-trees" and "neighbors".
    config : str or path, optional
        A TOML file with your own estimators and grids.
    test_size : float, optional
        A share of the rows to hold out until the end, for one more score.
    max_time : float, optional
        Seconds for everything, the final fit and the report included.
    missing : str, number or list
        Further values that stand for a missing one.
    seed : int, default=0
        Fixes the folds and the models.
    reading : ReadOptions, optional
        Settles what a file leaves open, such as its header or the order in its dates.
    overwrite : bool, default=False
        Whether to replace another study's results in `out`.
    n_jobs : int, default=-1
        How many cores to use; -1 for all.
    progress : bool, default=True
        Whether to report progress on standard error.

    Returns
    -------
    Study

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
    venue = RunOptions(out, overwrite, n_jobs, progress)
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
        drop=_texts(drop),
        keep=_texts(keep),
        models=_texts(models),
        config=config,
        test_size=test_size,
        max_time=max_time,
        seed=seed,
    )
    return run_study(
        table, settings, (reading or ReadOptions()).also_missing(_texts(missing)), venue
    )


def _texts(given: object) -> tuple[str, ...]:
    is_one = isinstance(given, str) or not isinstance(given, Iterable)
    return (str(given),) if is_one else tuple(map(str, given))  # type: ignore[call-overload]
