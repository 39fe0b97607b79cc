"""The sharing rules for OneHotEncoder and OrdinalEncoder on frames, alone or after an imputer."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np
from sklearn import get_config

from foldwise._compat.sharing import _sklearn_output_config
from foldwise._compat.version import FROM_1_10
from foldwise._utils.typing import ArrayLike, DataFrame, Estimator, IntArray, MatrixLike
from foldwise.sharing.registry import ParameterValidator
from foldwise.sharing.rule import Fitted, FittedEstimator, Rule, StepAside, Terms, Training
from foldwise.sharing.spec import Spec, library_name, parts_of

# A rough estimate. On fewer rows, an encoder's time goes into validation, which is not saved.
_MIN_ROWS = 500

# For each column: its rows' codes, and the values that they stand for.
ColumnCodes = list[tuple[IntArray, list[Any]]]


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
        large = hasattr(X, "iloc") and len(X) >= _MIN_ROWS and not training.fit_params
        column_codes = _factorise(X, "steps" in specs[0].params) if large else None
        for member, spec in enumerate(specs):
            encoder = spec.build()
            if column_codes is None or any(map(_outputs_frames, parts_of(encoder))):
                output = encoder.fit_transform(X, training.y, **training.fit_params)
                yield FittedEstimator(member, encoder, output)
            else:
                yield _FittedEncoder(member, encoder, X, column_codes)


class ImputedCategoriesRule(CategoriesRule):
    """The same for a ColumnTransformer's branch of a ``SimpleImputer`` and then an encoder."""

    def knows(self, name: str) -> bool:
        """Accept any name here: only `group` can tell whether it is a step's."""
        return True

    def group(self, spec: Spec, terms: Terms) -> Hashable:
        """Put together all such pipelines."""
        if not self.refits(spec, terms) or spec.params["memory"] or spec.params["verbose"]:
            raise StepAside("it is not just an imputer and an encoder")
        imputer, encoder = (step for _, step in spec.build().steps)
        marks_nan = isinstance(imputer.missing_values, float) and np.isnan(imputer.missing_values)
        if (
            not marks_nan
            or imputer.add_indicator
            or imputer.strategy not in ("constant", "most_frequent")
        ):
            raise StepAside("its imputer does more than fill in a category")
        rule, encoder_spec = CategoriesRule(), Spec(encoder)
        ParameterValidator().check(rule, encoder_spec)
        return rule.group(encoder_spec, terms)

    def refits(self, spec: Spec, terms: Terms) -> bool:
        """Tell whether it has just those two steps, and no candidate replaces one."""
        steps = [library_name(type(step[-1])) for step in spec.params["steps"]]
        is_pair = steps in (
            [("sklearn", "SimpleImputer"), ("sklearn", name)]
            for name in ("OneHotEncoder", "OrdinalEncoder")
        )
        return is_pair and all("__" in name for name in spec.overrides)


def _outputs_frames(encoder: Estimator) -> bool:
    own = _sklearn_output_config(encoder, {})
    return bool(own.get("transform", get_config()["transform_output"]) != "default")


def _factorise(frame: DataFrame, imputes: bool) -> ColumnCodes | None:
    """Return the codes of a frame of strings and integers, none missing; else None.

    For an imputer, the values must be strings, and NaN gets the code -1.
    """
    column_codes = []
    for _, column in frame.items() if frame.ndim == 2 else ():
        codes, distinct = column.factorize()
        values = distinct.tolist()
        is_integer = isinstance(column.dtype, np.dtype) and column.dtype.kind in "iu"
        if not values or not (
            (is_integer and not imputes) or all(type(value) is str for value in values)
        ):
            return None
        present = codes >= 0
        if not (
            present.all()
            or (imputes and all(type(value) is float for value in column[~present].tolist()))
        ):
            return None
        # pandas compares objects as C strings, which end at a NUL.
        if (
            column.dtype == object
            and not (distinct.to_numpy()[codes] == column.to_numpy())[present].all()
        ):
            return None
        column_codes.append((codes, values))
    return column_codes or None


def _first_rows(codes: IntArray) -> IntArray:
    # Codes are given out in order of appearance, so a running maximum rises at each new one.
    return np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))


def _imputer_sample(X: DataFrame, column_codes: ColumnCodes) -> DataFrame:
    """Return a few rows in which each column has all its values, and the same most frequent one."""
    n_rows, columns = max(len(values) for _, values in column_codes) + 2, {}
    for i, (codes, values) in enumerate(column_codes):
        counts, first = np.bincount(codes[codes >= 0]), _first_rows(codes)
        # Of equally frequent values, the imputer takes the least.
        mode = min(np.flatnonzero(counts == counts.max()).tolist(), key=values.__getitem__)
        rows = np.full(n_rows, first[mode])
        rows[: len(first)] = first
        if codes.min() < 0:
            rows[len(first)] = codes.argmin()
        columns[i] = X.iloc[:, i].array.take(rows)
    return type(X)(columns).astype(dict(enumerate(X.dtypes))).set_axis(X.columns, axis=1)


class _FittedEncoder(FittedEstimator):
    """An encoder, or a pipeline that ends in one, fitted on a sample of rows.

    Its outputs are built from the columns' codes.
    """

    def __init__(
        self, member: int, model: Estimator, X: MatrixLike, column_codes: ColumnCodes
    ) -> None:
        self._imputes, self._columns = hasattr(model, "steps"), X.columns
        if self._imputes:
            sample, encoder = _imputer_sample(X, column_codes), model.steps[1][1]
        else:
            first_rows = [_first_rows(codes) for codes, _ in column_codes]
            sample, encoder = X.take(np.unique(np.concatenate(first_rows))), model
        model.fit(sample)
        sparse = getattr(encoder, "sparse_output", False)
        self._encoder = encoder
        self._sparse_type = type(model.transform(sample[:1])) if sparse else None
        # What each column's missing values become.
        self._fills = (
            model.steps[0][1].statistics_.tolist() if self._imputes else [None] * X.shape[1]
        )
        self._category_indices = [
            {value: index for index, value in enumerate(known.tolist())}
            for known in encoder.categories_
        ]
        super().__init__(member, model, self._encode(self._look_up(column_codes)))

    def respond(self, method: str, X: MatrixLike) -> ArrayLike:
        is_alike = hasattr(X, "iloc") and self._columns.equals(X.columns)
        column_codes = _factorise(X, self._imputes) if is_alike else None
        indices = None if column_codes is None else self._look_up(column_codes)
        # Any other handling of unknown categories is left to the encoder.
        ignores = self._encoder.handle_unknown == "ignore" and self._encoder.drop is None
        if indices is None or (indices.min() < 0 and not ignores):
            return super().respond(method, X)
        return [self._encode(indices)]

    def _look_up(self, column_codes: ColumnCodes) -> IntArray:
        """Return each value's index among its column's categories, or -1."""
        columns = [
            np.array([indices.get(value, -1) for value in (*values, fill)])[codes]
            for (codes, values), indices, fill in zip(
                column_codes, self._category_indices, self._fills, strict=True
            )
        ]
        return np.stack(columns, axis=1)

    def _encode(self, indices: IntArray) -> MatrixLike:
        encoder = self._encoder
        if not hasattr(encoder, "drop_idx_"):
            return indices.astype(encoder.dtype, order="F" if FROM_1_10 else "C")
        widths, kept = np.array([len(known) for known in self._category_indices]), indices >= 0
        if encoder.drop_idx_ is not None:
            dropped = np.array(
                [
                    width if i is None else i
                    for i, width in zip(encoder.drop_idx_, widths, strict=True)
                ]
            )
            kept &= indices != dropped
            indices, widths = indices - (indices > dropped), widths - (dropped < widths)
        columns, shape = indices + (widths.cumsum() - widths), (len(indices), widths.sum())
        if self._sparse_type is None:
            dense = np.zeros(shape, dtype=encoder.dtype)
            dense.ravel()[(columns + shape[1] * np.arange(shape[0])[:, None])[kept]] = 1
            return dense
        index_dtype = np.int32 if kept.size < 2**31 else np.int64
        indptr = np.append(0, kept.sum(axis=1).cumsum()).astype(index_dtype)
        ones = np.ones(indptr[-1], dtype=encoder.dtype)
        return self._sparse_type((ones, columns[kept].astype(index_dtype), indptr), shape=shape)
