"""A study's winner: from new rows to labels and probabilities, or numbers and intervals."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from foldwise._out_of_fold.scaling import Scaling, as_scores
from foldwise._utils.typing import Array, Estimator
from foldwise.study._estimator import as_estimator
from foldwise.study._new_rows import NewRowReader
from foldwise.study._prediction_interval import ErrorQuantiles
from foldwise.study._problem.features import Input, model_input
from foldwise.tables._names import unique_names
from foldwise.tables._options import ReadOptions
from foldwise.tables._parse.columns import Column
from foldwise.tables.table import Source

_BATCH_ROWS = 20_000
_MAX_NOTES = 100


@dataclass
class Model:
    """The winner of a study, fitted on all its rows.

    It is a `Study`'s ``model``, and what `load_model` returns.

    Attributes
    ----------
    pipeline : sklearn.pipeline.Pipeline
        Takes what `prepare` returns. For classes it predicts positions in `labels`, with no
        calibration or threshold. `to_sklearn` gives an estimator that has those.
    target : str
        The column that it predicts.
    labels : list of str
        The classes as the table spells them; of two, the positive one is second. Empty for
        regression.
    threshold : float or None
        The probability from which `predict` gives the positive class. None leaves the decision
        to the pipeline.
    calibration : (float, float or list)
        The slope and the offset, or each class's, that calibrate the pipeline's scores.
    inputs : list
        For each column that `pipeline` takes, its ``name``, its ``kind``, the table's ``column``
        that it comes from and, of a date, the ``part``.
    identifiers : list of str
        The columns that `predict` copies into its result.
    columns : dict of str to Column
        How each column of the study's table was read. New rows are read in the same way.
    spellings : dict of str to list of str
        The values that each categorical column had.
    had_header : bool
        Whether the study's table named its columns.
    missing : list of str
        The further values that stood for a missing one.
    ranges : dict of str to (float, float)
        The least and the greatest value that each column of numbers had.
    reading_version : int
        The version of the rules by which its table was read.
    thresholds_probabilities : bool
        If false, `threshold` is on the decision values of a pipeline without probabilities.
    errors : object or None
        For regression, the quantiles of the out-of-fold errors, which give the intervals.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from foldwise import select
    >>> iris = load_iris(as_frame=True).frame
    >>> model = select(iris, target="target", models=["linear"], progress=False).model
    >>> model.predict(iris.tail(1))["prediction"].tolist()
    [2]
    """

    # The other fields' names are keys of model.json, so saved models depend on them.
    pipeline: Pipeline
    target: str
    labels: list[str]
    threshold: float | None
    calibration: tuple[float, float | list[float]]
    inputs: list[Input]
    identifiers: list[str]
    columns: dict[str, Column]
    spellings: dict[str, list[str]]
    had_header: bool
    missing: list[str]
    # The defaults are those of a model that was saved in format 1.
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    reading_version: int = 1
    thresholds_probabilities: bool = False
    errors: ErrorQuantiles | None = None

    def predict(self, source: Source, reading: ReadOptions | None = None) -> pd.DataFrame:
        """Return each row's identifiers and ``prediction``, and probabilities or an interval.

        Parameters
        ----------
        source : str, path, DataFrame, list of dict or dict
            A file, a pandas or Polars frame, or records. The model's columns may be in any order,
            and among any others.
        reading : ReadOptions, optional
            How to read the file where that is ambiguous.

        Returns
        -------
        pandas.DataFrame
            With a ``probability_LABEL`` for each class, or ``prediction_low`` and
            ``prediction_high`` for a 95% interval. It has the index of a pandas frame that was
            passed. Its ``attrs["notes"]`` say what was skipped or not recognised.
        """
        batches = list(self.predict_batches(source, reading))
        notes = [note for batch in batches for note in batch.attrs.pop("notes")]
        result = pd.concat(batches)
        if isinstance(source, pd.DataFrame):
            result = result.set_axis(source.index)
        result.attrs["notes"] = notes
        return result

    def predict_batches(
        self, source: Source, reading: ReadOptions | None = None
    ) -> Iterator[pd.DataFrame]:
        """Yield what `predict` returns in batches, so that memory does not grow with the file.

        Parameters
        ----------
        source, reading : object
            As for `predict`.

        Yields
        ------
        pandas.DataFrame
            The next rows, with the notes that are new.
        """
        n_rows, identifiers = 0, None
        noted: set[str] = set()
        for cells, table in NewRowReader(self, reading).read(source):
            X = model_input(table.frame, self.inputs, self.reading_version)
            parts = (X.iloc[i : i + _BATCH_ROWS] for i in range(0, len(X), _BATCH_ROWS))
            predicted = pd.concat(map(self._predict_prepared, parts))
            if identifiers is None:
                identifiers = [name for name in self.identifiers if name in cells]
            names = unique_names([*predicted, *identifiers])[predicted.shape[1] :]
            known = cells.reindex(columns=identifiers).set_axis(names, axis="columns")
            batch = pd.concat([known, predicted], axis="columns")
            batch.index = pd.RangeIndex(n_rows, n_rows := n_rows + len(batch))
            notes = [note for note in table.notes if note not in noted]
            batch.attrs["notes"] = notes if len(noted) < _MAX_NOTES else []
            noted.update(batch.attrs["notes"])
            yield batch

    def prepare(self, source: Source, reading: ReadOptions | None = None) -> pd.DataFrame:
        """Return the rows as `pipeline` takes them.

        Parameters
        ----------
        source, reading : object
            As for `predict`.

        Returns
        -------
        pandas.DataFrame
            The parsed features, with each date expanded into numbers.
        """
        tables = (table for _, table in NewRowReader(self, reading).read(source))
        return pd.concat(model_input(t.frame, self.inputs, self.reading_version) for t in tables)

    def to_sklearn(self) -> Estimator:
        """Return the whole model as one fitted scikit-learn classifier or regressor.

        Returns
        -------
        estimator
            It takes what `predict` takes and gives the same answers, as arrays. Its ``fit`` fits
            the pipeline anew, and keeps the parameters, the calibration and the threshold.
        """
        return as_estimator(self)

    @property
    def is_blend(self) -> bool:
        """Whether `pipeline` has one step, which averages several pipelines."""
        return len(self.pipeline) == 1

    @property
    def classes(self) -> Array:
        """`labels` as the table held them: numbers, booleans or text."""
        labels = pd.Series(self.labels)
        if self.columns[self.target].storage == "number":
            labels = pd.to_numeric(labels)
        elif set(self.labels) == {"False", "True"}:
            labels = labels == "True"
        return np.asarray(labels.to_numpy())

    def _predict_prepared(self, X: pd.DataFrame) -> pd.DataFrame:
        if self.labels:
            chosen, probabilities = self._classify(X)
            names = [f"probability_{label}" for label in self.labels]
            predicted = pd.DataFrame(probabilities, X.index, names)
            predicted.insert(0, "prediction", self.classes[chosen])
            return predicted
        numbers = np.ravel(self.pipeline.predict(X))
        predicted = pd.DataFrame({"prediction": numbers}, X.index)
        if self.errors is not None:
            predicted[["prediction_low", "prediction_high"]] = self.errors.interval(numbers)
        return predicted

    def _classify(self, X: pd.DataFrame) -> tuple[Array, Array]:
        """Return each row's position in `labels`, and its probabilities."""
        model, scaling = self.pipeline[-1], Scaling(*self.calibration)
        encoded = X if self.is_blend else self.pipeline[:-1].transform(X)
        probabilities: Array = np.zeros((len(X), len(self.labels)))
        decisions = None
        if hasattr(model, "predict_proba"):
            probabilities[:, model.classes_] = model.predict_proba(encoded)
        elif hasattr(model, "decision_function"):
            decisions = model.decision_function(encoded)
            probabilities[:, model.classes_] = scaling.probabilities(decisions)
        else:
            probabilities[np.arange(len(X)), model.predict(encoded)] = 1
        likeliest = probabilities.argmax(axis=1)
        if decisions is None and scaling != Scaling():
            probabilities = scaling.probabilities(as_scores(probabilities))
        if self.threshold is not None:
            scores = (
                probabilities[:, -1]
                if decisions is None or self.thresholds_probabilities
                else decisions
            )
            return np.asarray(scores >= self.threshold, dtype=int), probabilities
        # A blend's `predict` would compute the probabilities again.
        return likeliest if self.is_blend else model.predict(encoded), probabilities
