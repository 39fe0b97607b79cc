"""Out-of-fold predictions."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse
from sklearn import model_selection
from sklearn.preprocessing import LabelEncoder

from foldwise._compat import (
    _check_is_permutation,
    _enforce_prediction_order,
    _num_samples,
    get_namespace_and_device,
    move_to,
)
from foldwise._engine import Options, RequestedOutputs
from foldwise._search.arguments import validate_arguments
from foldwise._search.keywords import CheckpointPath, CVLike, replaces
from foldwise._utils.typing import Array, ArrayLike, Estimator, IntArray, MatrixLike, Params


@replaces(model_selection.cross_val_predict)
def cross_val_predict(
    estimator: Estimator,
    X: MatrixLike,
    y: ArrayLike = None,
    *,
    groups: ArrayLike = None,
    cv: CVLike = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    params: Params | None = None,
    pre_dispatch: int | str | None = "2*n_jobs",
    method: str = "predict",
    progress: bool = True,
    exact: bool = True,
    checkpoint: CheckpointPath = None,
    fit_timeout: float | None = None,
    max_time: float | None = None,
) -> MatrixLike:
    """Predict each row with the model that was fitted without it.

    Each row must be in exactly one test set. A fit that fails raises its error.

    Parameters
    ----------
    {estimator}
    {X}
    {y}
    {groups}
    {cv}
    {n_jobs}
    {brief_verbose}
    {params}
    {pre_dispatch}
    method : str, default="predict"
        The estimator's method to call: ``"predict"``, ``"predict_proba"``,
        ``"predict_log_proba"`` or ``"decision_function"``.
    {run_keywords}

    Returns
    -------
    predictions : ndarray, sparse matrix or list of ndarray
        What ``method`` returns, in the order of the rows. Columns for classes are in sorted
        order. A class that a fold was not trained on gets probability zero there, or the lowest
        float as its log probability or decision value, with a warning.

    Raises
    ------
    ValueError
        If the test sets do not partition the rows.
    TimeoutError
        If ``max_time`` passes before every row is predicted.

    See Also
    --------
    cross_val_score : Scores each split.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.svm import SVC
    >>> cross_val_predict(SVC(), *load_iris(return_X_y=True))[48:52]
    array([0, 0, 1, 1])
    """
    arguments = validate_arguments("cross_val_predict", estimator, (X, y, groups), cv, None, params)
    unencoded, X, y = arguments, arguments.data.X, arguments.data.y
    by_class = method != "predict" and y is not None
    namespace, is_array_api, device = get_namespace_and_device(X)
    y = _encode(y) if by_class else y
    y = move_to(y, xp=namespace, device=device) if is_array_api else y
    arguments = replace(arguments, data=replace(arguments.data, y=y))
    options = Options(n_jobs, min(verbose, 1), progress, exact, checkpoint, fit_timeout, max_time)
    with arguments.run(RequestedOutputs(predictions=(method,)), options) as run:
        splits = list(unencoded.splits(run))
        tested = np.concatenate([split.test for split in splits])
        if not _check_is_permutation(tested, _num_samples(X)):
            raise ValueError("cross_val_predict only works for partitions")
        (fit_results,) = arguments.evaluate(run, splits, len(splits))
    outputs = [
        fit_result.predictions for fit_result in fit_results if fit_result.predictions is not None
    ]
    if len(outputs) < len(fit_results):
        raise TimeoutError(f"max_time={max_time} seconds ran out before all rows were predicted.")
    parts = [_pad_classes(output, method, y) if by_class else output[method] for output in outputs]
    return _in_row_order(parts, np.argsort(tested), by_class)


def _encode(y: ArrayLike) -> ArrayLike:
    """Encode the labels from zero, so that a model's ``classes_`` are its columns' positions."""
    y = get_namespace_and_device(y)[0].asarray(y)
    if y.ndim == 2:
        return np.stack([LabelEncoder().fit_transform(column) for column in y.T], axis=1)
    return LabelEncoder().fit_transform(y) if y.ndim == 1 else y


def _pad_classes(output: Mapping[str, Any], method: str, y: Array) -> Array | list[Array]:
    """Give a fold's predictions a column for every class, also those that it never saw."""
    predictions, classes = output[method], output["classes"]
    if isinstance(predictions, list):
        return [
            _enforce_prediction_order(classes[i], part, int(y[:, i].max()) + 1, method)
            for i, part in enumerate(predictions)
        ]
    n_classes = int(get_namespace_and_device(y)[0].max(y)) + 1 if y.ndim == 1 else y.shape[1]
    padded: Array = _enforce_prediction_order(classes, predictions, n_classes, method)
    return padded


def _in_row_order(parts: Sequence[MatrixLike], order: IntArray, by_class: bool) -> MatrixLike:
    if scipy.sparse.issparse(parts[0]):
        return scipy.sparse.vstack(parts, format=parts[0].format)[order]
    if by_class and isinstance(parts[0], list):
        return [np.concatenate(output)[order] for output in zip(*parts, strict=True)]
    namespace, _, device = get_namespace_and_device(parts[0])
    return namespace.take(namespace.concat(parts), namespace.asarray(order, device=device), axis=0)
