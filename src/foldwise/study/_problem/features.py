"""What a model is given for each column, and how it is encoded inside each fold."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

from foldwise._utils.typing import Estimator
from foldwise.tables._names import unique_names
from foldwise.tables._parse.dates import is_time_of_day

_MAX_ONE_HOT = 40
# Words and single symbols. An empty text is a token too, so that no vocabulary is empty.
_TOKEN = r"\w+|[^\w\s]|^$"


def _hour(times: pd.Series) -> pd.Series:
    return times.dt.hour + times.dt.minute / 60


_DATE_PARTS: dict[str, Callable[[pd.Series], pd.Series]] = {
    "days": lambda times: (times - pd.Timestamp("1970-01-01")) / pd.Timedelta(days=1),
    "season sin": lambda times: np.sin(2 * np.pi * times.dt.day_of_year / 365.25),
    "season cos": lambda times: np.cos(2 * np.pi * times.dt.day_of_year / 365.25),
    "weekday": lambda times: times.dt.day_of_week,
    "hour": _hour,
    "hour sin": lambda times: np.sin(2 * np.pi * _hour(times) / 24),
    "hour cos": lambda times: np.cos(2 * np.pi * _hour(times) / 24),
}


@dataclass(frozen=True)
class Input:
    """One column of the model's input: a column of the table, or one part of a date."""

    name: str
    column: str
    kind: str
    part: str | None = None


def plan_inputs(frame: pd.DataFrame, kinds: dict[str, str], forward: bool) -> list[Input]:
    """Return the inputs that these columns give."""
    planned = [
        (column, kind, part)
        for column, kind in kinds.items()
        for part in (_date_parts(frame[column], forward) if kind == "date" else [None])
    ]
    names = unique_names(f"{column} ({part})" if part else column for column, _, part in planned)
    return [
        Input(name, column, "number" if part else kind, part)
        for name, (column, kind, part) in zip(names, planned, strict=True)
    ]


def _date_parts(times: pd.Series, forward: bool) -> list[str]:
    parts = [part for part, compute in _DATE_PARTS.items() if compute(times).nunique() > 1]
    if is_time_of_day(times):
        return [part for part in parts if part.startswith("hour")]
    # Later dates lie outside all that a model has seen; a season says something once it recurs.
    recurs = times.max() - times.min() > pd.Timedelta(days=700)
    unseen = {"days"} if recurs else {"days", "season sin", "season cos"}
    return [part for part in parts if not (forward and part in unseen)]


def model_input(frame: pd.DataFrame, inputs: Sequence[Input]) -> pd.DataFrame:
    """Return the model's input. Each row's depends on that row alone, so nothing can leak."""
    return pd.DataFrame({item.name: _values(frame[item.column], item) for item in inputs})


def _values(values: pd.Series, item: Input) -> pd.Series:
    if item.part:
        return _DATE_PARTS[item.part](values).astype(float)
    return values if item.kind == "number" else as_labels(values).fillna("").astype(object)


def as_labels(values: pd.Series) -> pd.Series:
    """Return the values as the user writes them: 3, not 3.0. Missing ones stay missing."""
    if values.dtype == object:
        return values
    return values.map("{:.15g}".format, na_action="ignore").astype(object)


def _imputer() -> SimpleImputer:
    # Boosting needs it too: scikit-learn 1.9 cannot bin a column that is blank throughout a fold.
    return SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True)


class Encoders:
    """Builds the first step of each family's pipeline."""

    def __init__(self, X: pd.DataFrame, inputs: Sequence[Input]) -> None:
        self.numbers, self.categories, self.texts = (
            [item.name for item in inputs if item.kind == kind]
            for kind in ("number", "category", "text")
        )
        sample = X[self.texts].head(2000)
        self.mean_length = {name: float(sample[name].map(len).mean()) for name in self.texts}
        self._mean_spaces = {name: float(sample[name].str.count(" ").mean()) for name in self.texts}
        self._n_rows = len(X)
        # Beside many other columns, a short text such as a name gets a small vocabulary.
        is_main = 2 * len(self.texts) >= len(inputs)
        self.has_long_text = is_main or any(length > 40 for length in self.mean_length.values())
        self._max_words = 300 if self.has_long_text else 30
        levels = np.minimum(X[self.categories].nunique(), _MAX_ONE_HOT)
        self.ordinal_width = len(self.numbers + self.categories) + self._max_words * len(self.texts)
        self.width = self.ordinal_width + int(levels.sum()) - len(self.categories)

    def scaled(self, sparse: bool = False) -> ColumnTransformer:
        """Impute and scale numbers, one-hot categories, and apply TF-IDF to texts."""
        one_hot = OneHotEncoder(
            handle_unknown="infrequent_if_exist", max_categories=_MAX_ONE_HOT, sparse_output=sparse
        )
        steps = [
            (
                "numbers",
                Pipeline([("impute", _imputer()), ("scale", StandardScaler())]),
                self.numbers,
            ),
            ("categories", one_hot, self.categories),
        ]
        return self._join(steps, sparse)

    def ordinal_encoded(self) -> ColumnTransformer:
        """Code the categories and put them first, for a model that splits on them itself."""
        ordinal = OrdinalEncoder(
            handle_unknown="use_encoded_value",
            unknown_value=np.nan,
            min_frequency=5,
            max_categories=250,
        )
        steps = [("categories", ordinal, self.categories), ("numbers", _imputer(), self.numbers)]
        return self._join(steps, sparse=False)

    def _join(
        self, steps: list[tuple[str, Estimator, list[str]]], sparse: bool
    ) -> ColumnTransformer:
        texts = [
            (f"text{i}", self._vectorizer(name, sparse), name)
            for i, name in enumerate(self.texts, 1)
        ]
        used = [step for step in steps if step[2]] + texts
        return ColumnTransformer(used, sparse_threshold=float(sparse))

    def uses_char_ngrams(self, name: str, sparse: bool) -> bool:
        """Tell whether a text is cut into character n-grams, which costs more than words."""
        is_unspaced = self.mean_length[name] > 15 * (self._mean_spaces[name] + 1)
        return is_unspaced or (sparse and self.mean_length[name] * self._n_rows < 1e6)

    def _vectorizer(self, name: str, sparse: bool) -> TfidfVectorizer:
        shared = {"max_features": 20_000 if sparse else self._max_words, "sublinear_tf": True}
        if self.uses_char_ngrams(name, sparse):
            return TfidfVectorizer(analyzer="char_wb", ngram_range=(1, 3), **shared)
        return TfidfVectorizer(token_pattern=_TOKEN, **shared)
