"""Checks for sharing rules, ours and users' own."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.model_selection import ParameterGrid
from sklearn.utils import _safe_indexing

from foldwise._engine import METHODS
from foldwise.sharing.registry import ParameterValidator
from foldwise.sharing.rule import Fitted, Rule, Terms, Training
from foldwise.sharing.spec import Spec

__all__ = ["check_rule"]


def check_rule(
    rule: Rule,
    estimator: Any,
    param_grid: Mapping[str, Any] | Sequence[Mapping[str, Any]],
    X: Any,
    y: Any = None,
    *,
    atol: float = 0.0,
) -> None:
    """Assert that a rule serves every candidate of a grid, each as a plain fit would.

    Three rows in four are fitted on and the rest are predicted. Seed the estimator first.

    Parameters
    ----------
    rule : Rule
        It need not be registered.
    estimator : estimator
        Of the type that the rule is for.
    param_grid : dict or list of dict
        As for `foldwise.GridSearchCV`.
    X, y : array-like
        Data that is hard on the rule: with ties, repeated rows and rare classes.
    atol : float, default=0.0
        How far outputs may differ. Above zero, the rule is asked to work as for ``exact=False``.

    Raises
    ------
    AssertionError
        If a candidate is left out, or some output differs, or an inert parameter has an effect.
    StepAside
        If the rule declines a candidate.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> from foldwise._rules.neighbors import NeighborsRule
    >>> grid = {"n_neighbors": [1, 4, 9], "weights": ["uniform", "distance"]}
    >>> check_rule(NeighborsRule(), KNeighborsClassifier(), grid, *load_iris(return_X_y=True))
    """
    held_out = np.arange(X.shape[0] if hasattr(X, "shape") else len(X)) % 4 == 0
    train, test = np.flatnonzero(~held_out), np.flatnonzero(held_out)
    X_test = _safe_indexing(X, test)
    terms = Terms(needs_estimators=True, methods=frozenset(METHODS), exact=not atol)
    target = None if y is None else _safe_indexing(y, train)
    training = Training(_safe_indexing(X, train), target, terms=terms)
    groups: dict[Any, list[Spec]] = {}
    for params in ParameterGrid(param_grid):
        spec = Spec(estimator, params)
        ParameterValidator().check(rule, spec)
        groups.setdefault(rule.group(spec, terms), []).append(spec)
    expected: dict[Any, dict[str, Any]] = {}
    for specs in groups.values():
        rule.prepare(specs, (len(train), np.shape(X_test)[-1]), 1)
        waiting = set(range(len(specs)))
        batches = rule.fit(specs, training)
        while waiting:
            fitted = next(batches, None)
            assert fitted is not None, f"Never served: {[specs[at].overrides for at in waiting]}"
            for position, member in enumerate(fitted.members):
                assert member in waiting, f"Served twice: {specs[member].overrides}"
                waiting.remove(member)
                spec = specs[member]
                plain = _plain_outputs(spec, rule, training, X_test)
                _compare(_shared_outputs(fitted, position, plain, X_test), plain, spec, atol)
                equal = expected.setdefault(spec.key(rule.inert(spec)), plain)
                _compare(list(equal.items()), plain, spec, atol, "with other inert parameters, ")


def _plain_outputs(spec: Spec, rule: Rule, training: Training, X_test: Any) -> dict[str, Any]:
    model = spec.build()
    if rule.transforms:
        fitted_rows = model.fit_transform(training.X, training.y)
        return {"fit_transform": fitted_rows, "transform": model.transform(X_test)}
    model.fit(training.X, training.y)
    return {name: getattr(model, name)(X_test) for name in METHODS[:3] if hasattr(model, name)}


def _shared_outputs(
    fitted: Fitted, position: int, methods: Mapping[str, Any], X_test: Any
) -> list[tuple[str, Any]]:
    """Return each method's output from the batch, and again from the member's own estimator."""
    outputs = []
    for method in methods:
        if method == "fit_transform":
            outputs.append((method, fitted.transformed(position)))
        else:
            outputs.append((method, fitted.respond(method, X_test)[position]))
            outputs.append((method, getattr(fitted.estimator(position), method)(X_test)))
    return outputs


def _compare(
    outputs: list[tuple[str, Any]], plain: Mapping[str, Any], spec: Spec, atol: float, how: str = ""
) -> None:
    for method, output in outputs:
        got, wanted = (
            np.asarray(each.toarray() if hasattr(each, "toarray") else each)
            for each in (output, plain[method])
        )
        message = f"{how}{method} differs from a plain fit's for {dict(spec.overrides)}"
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(got, wanted, rtol=0, atol=atol, err_msg=message)
        else:
            np.testing.assert_array_equal(got, wanted, err_msg=message)
