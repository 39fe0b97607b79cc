"""Checks a sharing rule against plain fits. The built-in rules are tested in the same way."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from sklearn.model_selection import ParameterGrid
from sklearn.utils import _safe_indexing

from foldwise._compat import _check_method_params, _num_samples
from foldwise._rules.comparison import (
    Comparer,
    estimator_differences,
    output_differences,
    plain_fit,
)
from foldwise._utils.typing import ArrayLike, Estimator, MatrixLike, Params
from foldwise.sharing.registry import ParameterValidator
from foldwise.sharing.rule import Fitted, Rule, StepAside, Terms, Training
from foldwise.sharing.spec import Spec

__all__ = ["check_rule", "check_rule_on_fold"]

_PREDICTION_METHODS = ("predict", "predict_proba", "decision_function", "predict_log_proba")


def check_rule(
    rule: Rule,
    estimator: Estimator,
    param_grid: Params | Sequence[Params],
    X: MatrixLike,
    y: ArrayLike = None,
    *,
    atol: float = 0.0,
    fit_params: Params | None = None,
) -> None:
    """Assert that a rule serves every candidate of a grid, each as a plain fit would.

    Three rows in four are fitted on and the rest are predicted. For each candidate, the
    predictions or transformed rows must equal a plain fit's in type, memory layout and value, and
    so must every attribute of `Fitted.estimator`, recursively. Seed the estimator first.

    Parameters
    ----------
    rule : Rule
        It need not be registered.
    estimator : estimator
        Of the type that the rule is for.
    param_grid : dict or list of dict
        As for `foldwise.GridSearchCV`.
    X : array-like
        Rows that are hard on the rule: with ties and repeats.
    y : array-like, optional
        The target, perhaps with rare classes.
    atol : float, default=0.0
        How far outputs may differ. Above zero, the rule is asked to work as for ``exact=False``,
        and fitted attributes are not compared.
    fit_params : dict, optional
        Keywords for ``fit``. Those with a value for each row are cut to the training rows.

    Raises
    ------
    AssertionError
        If a candidate is left out, or something differs, or an inert parameter has an effect.
    StepAside
        If the rule declines a candidate.

    See Also
    --------
    check_rule_on_fold : The same check, on a fold of your own making.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> from foldwise.sharing.registry import rule_for
    >>> rule = rule_for(KNeighborsClassifier)
    >>> grid = {"n_neighbors": [1, 4, 9], "weights": ["uniform", "distance"]}
    >>> check_rule(rule, KNeighborsClassifier(), grid, *load_iris(return_X_y=True))
    """
    training, X_test = _hold_out(X, y, fit_params or {}, exact=not atol)
    check_rule_on_fold(rule, estimator, param_grid, training, X_test, atol=atol)


def check_rule_on_fold(
    rule: Rule,
    estimator: Estimator,
    param_grid: Params | Sequence[Params],
    training: Training,
    X_test: MatrixLike,
    *,
    atol: float = 0.0,
) -> list[Fitted]:
    """Make the assertions of `check_rule` on a given fold, and return the rule's batches.

    Parameters
    ----------
    rule : Rule
        It need not be registered.
    estimator : estimator
        Of the type that the rule is for.
    param_grid : dict or list of dict
        As for `foldwise.GridSearchCV`.
    training : Training
        The training rows, with the terms, threads and memory budget to fit them under.
    X_test : array-like
        The rows to predict, by each prediction method that the estimator has, or to transform.
    atol : float, default=0.0
        How far outputs may differ. Above zero, fitted attributes are not compared.

    Returns
    -------
    list of Fitted
        All that `Rule.fit` yielded, group after group.

    Raises
    ------
    AssertionError
        If a candidate is left out, or something differs, or an inert parameter has an effect.
    StepAside
        If the rule declines a candidate.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> from foldwise.sharing import Training
    >>> from foldwise.sharing.registry import rule_for
    >>> X, y = load_diabetes(return_X_y=True)
    >>> grid, training = {"alpha": [0.1, 1.0]}, Training(X[:300], y[:300])
    >>> batches = check_rule_on_fold(rule_for(Ridge), Ridge(), grid, training, X[300:])
    >>> [batch.members for batch in batches]
    [[0, 1]]
    """
    checker, batches = _FoldChecker(rule, training, X_test, atol), []
    for specs in _groups(rule, estimator, param_grid, training.terms):
        rule.prepare(specs, _shape(training.X), 1)
        batches += checker.check_group(specs)
    return batches


def _hold_out(
    X: MatrixLike, y: ArrayLike, fit_params: Params, exact: bool = True
) -> tuple[Training, MatrixLike]:
    """Return a fold that trains on three rows in four, and the other rows."""
    rows = np.arange(_num_samples(X))
    train, test = rows[rows % 4 > 0], rows[::4]
    training = Training(
        _safe_indexing(X, train),
        None if y is None else _safe_indexing(y, train),
        _check_method_params(X, dict(fit_params), train),
        terms=Terms(needs_estimators=True, methods=frozenset(_PREDICTION_METHODS), exact=exact),
    )
    return training, _safe_indexing(X, test)


def _groups(
    rule: Rule, estimator: Estimator, param_grid: Params | Sequence[Params], terms: Terms
) -> Iterable[list[Spec]]:
    groups: dict[Hashable, list[Spec]] = {}
    for params in ParameterGrid(param_grid):
        spec = Spec(estimator, params)
        ParameterValidator().check(rule, spec)
        groups.setdefault(rule.group(spec, terms), []).append(spec)
    return groups.values()


def _shape(X: MatrixLike) -> tuple[int, int]:
    shape = X.shape if hasattr(X, "shape") else np.asarray(X, dtype=object).shape
    return shape[0], shape[1] if len(shape) > 1 else 1


class _FoldChecker:
    """Compares the members of a rule's batches with plain fits, on one fold."""

    def __init__(self, rule: Rule, training: Training, X_test: MatrixLike, atol: float) -> None:
        self._rule, self._training, self._X_test, self._atol = rule, training, X_test, atol
        self._methods = ("fit_transform", "transform") if rule.transforms else _PREDICTION_METHODS
        # The plain outputs of the first spec with each setting of the parameters that matter.
        self._outputs: dict[Hashable, dict[str, Any]] = {}

    def check_group(self, specs: Sequence[Spec]) -> list[Fitted]:
        """Check each batch before asking for the next, as the engine scores them."""
        waiting, batches = dict(enumerate(specs)), []
        try:
            for fitted in self._rule.fit(specs, self._training):
                batches.append(fitted)
                for position, member in enumerate(fitted.members):
                    if member not in waiting:
                        raise AssertionError(f"Served twice: {specs[member].overrides}")
                    self._check_member(fitted, position, specs[member])
                    del waiting[member]
        except StepAside:
            if waiting:  # A rule may end by declining whatever is left, which here is nothing.
                raise
        if waiting:
            raise AssertionError(f"Never served: {[spec.overrides for spec in waiting.values()]}")
        return batches

    def _check_member(self, fitted: Fitted, position: int, spec: Spec) -> None:
        with np.errstate(divide="ignore"):  # predict_log_proba of a probability of zero.
            difference = next(self._differences(fitted, position, spec), None)
        if difference:
            raise AssertionError(f"Unlike a plain fit of {dict(spec.overrides)}: {difference}")

    def _differences(self, fitted: Fitted, position: int, spec: Spec) -> Iterator[str]:
        comparer, X_test = Comparer(atol=self._atol), self._X_test
        plain, expected = plain_fit(spec, self._training, self._methods, X_test)
        yield from output_differences(comparer, fitted, position, expected, X_test)
        model = fitted.estimator(position)
        yield from estimator_differences(comparer, model, expected, X_test)
        first = self._outputs.setdefault(spec.key(self._rule.inert(spec)), expected)
        for method in expected.keys() & first.keys():
            where = f"with other inert parameters, {method}"
            yield from comparer.differences(first[method], expected[method], where)
        if not self._atol:
            yield from comparer.differences(model, plain, type(plain).__name__)
