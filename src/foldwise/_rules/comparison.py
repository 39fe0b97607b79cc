"""Compares what a rule yields with plain fits: for self-checks, `check_rule` and the tests."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import nullcontext
from itertools import chain
from typing import Any

import numpy as np
from scipy.sparse import issparse

from foldwise._rules.common import lent_seed
from foldwise._utils.typing import Array, Estimator, MatrixLike
from foldwise.sharing.rule import Fitted, Training
from foldwise.sharing.spec import Spec, library_name

# A text vectoriser stores an object's address under this name.
_IGNORED_KEYS = frozenset({"_stop_words_id"})


class Comparer:
    """Finds where two values differ, recursively: in type, in dtype or in any element.

    NaN equals NaN. Functions, and compiled objects whose state cannot be read, are compared by
    type alone.

    Parameters
    ----------
    layout : bool
        Whether arrays must have the same order in memory, on which later rounding depends.
    atol : float
        If positive, floating-point arrays need only be this close, in any dtype and format.
    """

    def __init__(self, *, layout: bool = True, atol: float = 0.0) -> None:
        self._layout, self._atol = layout, atol
        self._open: set[int] = set()

    def differences(self, ours: Any, theirs: Any, where: str = "value") -> Iterator[str]:
        """Yield a sentence for each difference; `where` names the values in it."""
        if self._atol:
            yield from _beyond_tolerance(ours, theirs, self._atol, where)
        elif type(ours) is not type(theirs):
            yield f"{where} differs in type: {type(ours).__name__}, not {type(theirs).__name__}"
        elif ours is not theirs and id(theirs) not in self._open:
            self._open.add(id(theirs))  # An object may refer to itself.
            try:
                yield from self._in_same_type(ours, theirs, where)
            finally:
                self._open.remove(id(theirs))

    def _in_same_type(self, ours: Any, theirs: Any, where: str) -> Iterator[str]:
        if isinstance(theirs, np.ndarray):
            yield from self._in_arrays(ours, theirs, where)
        elif isinstance(theirs, list | tuple):
            if len(ours) != len(theirs):
                yield f"{where} differs in length: {len(ours)}, not {len(theirs)}"
            for i, (our_item, their_item) in enumerate(zip(ours, theirs, strict=False)):
                yield from self.differences(our_item, their_item, f"{where}[{i}]")
        elif (state := _state(theirs)) is not None:
            yield from self._in_mappings(_state(ours) or {}, state, where)
        elif _has_value(theirs) and not (ours == theirs or (ours != ours and theirs != theirs)):
            yield f"{where} differs: {ours!r:.200}, not {theirs!r:.200}"

    def _in_mappings(
        self, ours: Mapping[Any, Any], theirs: Mapping[Any, Any], where: str
    ) -> Iterator[str]:
        for key in (*(ours.keys() - theirs.keys()), *(theirs.keys() - ours.keys())):
            yield f"{where} differs: it {'has an extra' if key in ours else 'lacks'} {key!r}"
        for key, value in theirs.items():
            if key in ours and key not in _IGNORED_KEYS:
                yield from self.differences(ours[key], value, f"{where}.{key}")

    def _in_arrays(self, ours: Array, theirs: Array, where: str) -> Iterator[str]:
        if (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
            yield f"{where} differs: {ours.dtype}{ours.shape}, not {theirs.dtype}{theirs.shape}"
        elif theirs.dtype.names:
            for name in theirs.dtype.names:
                yield from self.differences(ours[name], theirs[name], f"{where}.{name}")
        elif theirs.dtype == object:
            yield from self.differences(ours.tolist(), theirs.tolist(), where)
        elif (unequal := (ours != theirs) & ((ours == ours) | (theirs == theirs))).any():
            yield _describe_unequal(ours, theirs, unequal, where)
        if self._layout and not _same_layout(ours, theirs):
            yield f"{where} differs in memory layout: strides {ours.strides}, not {theirs.strides}"


def _same_layout(ours: Array, theirs: Array) -> bool:
    if theirs.ndim == 2 and min(theirs.shape) > 1:
        return ours.strides == theirs.strides
    return ours.flags.c_contiguous == theirs.flags.c_contiguous


def _describe_unequal(ours: Array, theirs: Array, unequal: Array, where: str) -> str:
    count = f"{np.count_nonzero(unequal)} of {theirs.size} elements"
    return f"{where} differs in {count}, first {ours[unequal][0]}, not {theirs[unequal][0]}"


def _beyond_tolerance(ours: Any, theirs: Any, atol: float, where: str) -> Iterator[str]:
    ours, theirs = (np.asarray(x.toarray() if issparse(x) else x) for x in (ours, theirs))
    if ours.shape != theirs.shape:
        yield f"{where} differs in shape: {ours.shape}, not {theirs.shape}"
        return
    if theirs.dtype.kind == "f":
        unequal = ~np.isclose(ours, theirs, rtol=0, atol=atol, equal_nan=True)
    else:
        unequal = ours != theirs
    if unequal.any():
        yield _describe_unequal(ours, theirs, unequal, where)


def _state(value: Any) -> Mapping[Any, Any] | None:
    """Return the parts of an object by name, or None if it has none that can be read."""
    library, name = library_name(type(value))
    if issparse(value):
        rows = value if hasattr(value, "indptr") else value.tocsr()
        return {part: getattr(rows, part) for part in ("shape", "data", "indices", "indptr")}
    if isinstance(value, dict):
        return value
    if isinstance(value, np.random.RandomState):
        return value.get_state(legacy=False)
    if isinstance(value, np.random.Generator):
        return value.bit_generator.state
    if library in ("pandas", "polars") and hasattr(value, "to_numpy"):
        return _frame_state(value)
    if (library, name) == ("sklearn", "Tree"):
        return dict(zip(("shape", "state"), value.__reduce__()[1:], strict=True))
    if (library, name) == ("xgboost", "Booster"):
        return {"model": value.save_raw()}
    if (library, name) == ("lightgbm", "Booster"):
        return {"model": value.model_to_string()}
    if isinstance(value, type):
        return None
    is_plain_object = not (callable(value) or _has_value(value))
    has_parts = hasattr(value, "get_params") or library == "sklearn" or is_plain_object
    return getattr(value, "__dict__", None) if has_parts else None


def _frame_state(value: Any) -> dict[str, Any]:
    """Return the labels, dtypes and values of a data frame, a series or an index."""
    state = {"index": getattr(value, "index", None)}
    if hasattr(value, "columns"):
        is_pandas = hasattr(value, "iloc")
        columns = [column for _, column in value.items()] if is_pandas else value.get_columns()
        return {**state, "columns": value.columns, "values": columns}
    values = value.to_numpy().tolist()
    return {**state, "name": value.name, "dtype": value.dtype, "values": values}


def _has_value(value: Any) -> bool:
    """Tell whether ``==`` says anything of a copy: by default it compares addresses."""
    equals: Any = type(value).__eq__
    return isinstance(value, type) or (equals is not object.__eq__ and not callable(value))


def plain_fit(
    spec: Spec, training: Training, methods: Iterable[str], X_test: MatrixLike
) -> tuple[Estimator, dict[str, Any]]:
    """Fit a spec by its own ``fit``. Return the estimator and the outputs of those methods it has.

    ``"fit_transform"`` among the methods stands for the output on the training rows.
    """
    model, methods, outputs = spec.build(), list(methods), {}
    # For LightGBM and XGBoost, None stands for a fixed seed, not for NumPy's global generator.
    is_sklearn = library_name(type(model))[0] == "sklearn"
    with lent_seed(model, training.seed) if is_sklearn else nullcontext():
        if "fit_transform" in methods:
            methods.remove("fit_transform")
            outputs["fit_transform"] = model.fit_transform(
                training.X, training.y, **training.fit_params
            )
        else:
            model.fit(training.X, training.y, **training.fit_params)
    outputs |= {name: getattr(model, name)(X_test) for name in methods if hasattr(model, name)}
    return model, outputs


def output_differences(
    comparer: Comparer,
    fitted: Fitted,
    position: int,
    expected: Mapping[str, Any],
    X_test: MatrixLike,
) -> Iterator[str]:
    """Yield where the outputs of one member of a batch differ from those of `plain_fit`."""
    for method, output in expected.items():
        if method == "fit_transform":
            ours = fitted.transformed(position)
        else:
            ours = fitted.respond(method, X_test)[position]
        yield from comparer.differences(ours, output, method)


def estimator_differences(
    comparer: Comparer, model: Estimator, expected: Mapping[str, Any], X_test: MatrixLike
) -> Iterator[str]:
    """Yield where the outputs of a member's own estimator differ from those of `plain_fit`."""
    return chain.from_iterable(
        comparer.differences(getattr(model, method)(X_test), output, f"the estimator's {method}")
        for method, output in expected.items()
        if method != "fit_transform"
    )
