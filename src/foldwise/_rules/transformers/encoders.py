"""The rule for OneHotEncoder and OrdinalEncoder on pandas frames."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import get_config

from foldwise.sharing.rule import Fitted, FittedEstimator, Rule, StepAside, Terms, Training
from foldwise.sharing.spec import Spec

# On fewer rows, the encoder's time goes into its checks, which are made here too.
_FEWEST_ROWS = 500

# For each column: its rows' codes, and the values that they stand for.
Factors = list[tuple[NDArray[np.intp], list[Any]]]


class CategoriesRule(Rule):
    """Looks up each distinct value once, where the encoders look up each row in Python.

    The real encoder is fitted on one row for each category, which teaches it all that the
    whole fold would.
    """

    parameters = frozenset(
        {"categories", "drop", "dtype", "feature_name_combiner", "handle_unknown"}
        | {"encoded_missing_value", "max_categories", "min_frequency", "sparse_output"}
        | {"unknown_value"}
    )
    transforms = True

    def group(self, spec: Spec, terms: Terms) -> Hashable:
        """Put together all encoders that need no counts."""
        params = spec.params
        if params["max_categories"] is not None or params["min_frequency"] is not None:
            raise StepAside("it groups infrequent categories")
        if not isinstance(params["categories"], str):
            raise StepAside("its categories are given")
        return ()

    def describe(self, spec: Spec) -> str:
        """Say what is shared."""
        return "each distinct value of a data frame's column is looked up once"

    def count_fits(self, specs: Sequence[Spec]) -> int:
        """Count a fit, if a tiny one, for each spec."""
        return len(specs)

    def fit(self, specs: Sequence[Spec], training: Training) -> Iterator[Fitted]:
        """Encode from the columns' codes, if they can be had."""
        X = training.X
        large = hasattr(X, "iloc") and len(X) >= _FEWEST_ROWS and not training.fit_params
        factors = _factorise(X) if large else None
        for member, spec in enumerate(specs):
            encoder = spec.build()
            if factors is None or _makes_frames(encoder):
                output = encoder.fit_transform(X, training.y, **training.fit_params)
                yield FittedEstimator(member, encoder, output)
            else:
                yield _Encoder(member, encoder, X, factors)


def _makes_frames(encoder: Any) -> bool:
    own = vars(encoder).get("_sklearn_output_config", {})
    return bool(own.get("transform", get_config()["transform_output"]) != "default")


def _factorise(frame: Any) -> Factors | None:
    """Return the codes of a frame of texts and whole numbers, none missing; else None."""
    factors = []
    for _, column in frame.items() if frame.ndim == 2 else ():
        codes, distinct = column.factorize()
        values = distinct.tolist()
        whole = isinstance(column.dtype, np.dtype) and column.dtype.kind in "iu"
        if codes.min() < 0 or not (whole or all(type(each) is str for each in values)):
            return None
        # pandas compares objects as C strings, which end at a NUL.
        if column.dtype == object and not (distinct.to_numpy()[codes] == column.to_numpy()).all():
            return None
        factors.append((codes, values))
    return factors or None


class _Encoder(FittedEstimator):
    def __init__(self, member: int, encoder: Any, X: Any, factors: Factors) -> None:
        # Codes are given out in order of appearance, so a running maximum rises at each new one.
        firsts = [
            np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))
            for codes, _ in factors
        ]
        sample = X.take(np.unique(np.concatenate(firsts)))
        self._encoder, self._columns = encoder.fit(sample), X.columns
        sparse = getattr(encoder, "sparse_output", False)
        self._sparse_type = type(encoder.transform(sample[:1])) if sparse else None
        self._places = [
            {value: place for place, value in enumerate(known.tolist())}
            for known in encoder.categories_
        ]
        super().__init__(member, encoder, self._encode(self._look_up(factors)))

    def respond(self, method: str, X: Any) -> Any:
        factors = _factorise(X) if hasattr(X, "iloc") and self._columns.equals(X.columns) else None
        places = None if factors is None else self._look_up(factors)
        # What else becomes of an unknown category is for the encoder to say.
        ignores = self._encoder.handle_unknown == "ignore" and self._encoder.drop is None
        if places is None or (places.min() < 0 and not ignores):
            return super().respond(method, X)
        return [self._encode(places)]

    def _look_up(self, factors: Factors) -> NDArray[np.intp]:
        """Return each value's place among its column's categories, or -1."""
        columns = [
            np.array([places.get(value, -1) for value in values])[codes]
            for (codes, values), places in zip(factors, self._places, strict=True)
        ]
        return np.stack(columns, axis=1)

    def _encode(self, places: NDArray[np.intp]) -> Any:
        encoder = self._encoder
        if not hasattr(encoder, "drop_idx_"):
            return places.astype(encoder.dtype)
        widths, kept = np.array([len(each) for each in self._places]), places >= 0
        if encoder.drop_idx_ is not None:
            dropped = np.array(
                [w if at is None else at for at, w in zip(encoder.drop_idx_, widths, strict=True)]
            )
            kept &= places != dropped
            places, widths = places - (places > dropped), widths - (dropped < widths)
        columns, shape = places + (widths.cumsum() - widths), (len(places), widths.sum())
        if self._sparse_type is None:
            dense = np.zeros(shape, dtype=encoder.dtype)
            dense.ravel()[(columns + shape[1] * np.arange(shape[0])[:, None])[kept]] = 1
            return dense
        index = np.int32 if kept.size < 2**31 else np.int64
        starts = np.append(0, kept.sum(axis=1).cumsum()).astype(index)
        ones = np.ones(starts[-1], dtype=encoder.dtype)
        return self._sparse_type((ones, columns[kept].astype(index), starts), shape=shape)
