"""How the inputs are encoded inside each fold: the first step of each family's pipeline."""

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import VotingRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import (
    OneHotEncoder,
    OrdinalEncoder,
    QuantileTransformer,
    StandardScaler,
    TargetEncoder,
)

from foldwise._compat.version import MINOR
from foldwise._utils.typing import Estimator
from foldwise.study._problem.problem import StudyProblem

_MAX_ONE_HOT = 40
# Beyond so many categories, trees split better on the target's mean than on one category at a time.
_MANY_CATEGORIES = 8
_LONG_TAIL_SKEWNESS = 1.0
# With fewer, a ridge fits its own rows so closely that trees would trust its prediction too much.
_ROWS_PER_COLUMN = 5
# Words and single symbols. An empty text is a token too, so that no vocabulary is empty.
_TOKEN = r"\w+|[^\w\s]|^$"

Branch = tuple[str, Estimator, list[str]]


def _imputer() -> SimpleImputer:
    # Boosting needs it too: scikit-learn 1.9 cannot bin a column that is blank throughout a fold.
    return SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True)


def _scaled(**steps: Estimator) -> Pipeline:
    return Pipeline([*steps.items(), ("scale", StandardScaler())])


class Encoders:
    """Builds the first step of each family's pipeline."""

    def __init__(self, problem: StudyProblem) -> None:
        self._problem, X, inputs = problem, problem.X, problem.inputs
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
        self._levels = X[self.categories].nunique()
        levels = np.minimum(self._levels, _MAX_ONE_HOT)
        self.ordinal_width = len(self.numbers + self.categories) + self._max_words * len(self.texts)
        self.width = self.ordinal_width + int(levels.sum()) - len(self.categories)

    def scaled(self, sparse: bool = False, most: float = _MAX_ONE_HOT) -> ColumnTransformer:
        """Impute and scale numbers, one-hot up to `most` categories, and apply TF-IDF to texts."""
        numbers = ("numbers", _scaled(impute=_imputer()), self.numbers)
        return self._join([numbers, *self._category_branches(most, sparse)], sparse)

    def ranked(self) -> ColumnTransformer:
        """Like `scaled`, but rank long-tailed numbers, whose outliers would decide distances."""
        numbers = self._problem.X[self.numbers]
        skewed = numbers.loc[:, numbers.skew().abs() > _LONG_TAIL_SKEWNESS]
        long_tailed = skewed.columns[skewed.nunique() > 2].tolist()
        ranks = QuantileTransformer(n_quantiles=min(50, self._n_rows // 4), subsample=None)
        steps = [
            ("numbers", _scaled(impute=_imputer()), numbers.columns.drop(long_tailed).tolist()),
            ("ranks", _scaled(impute=_imputer(), rank=ranks), long_tailed),
            *self._category_branches(_MAX_ONE_HOT, sparse=False),
        ]
        return self._join(steps, sparse=False)

    def target_encoded(self) -> ColumnTransformer:
        """Impute numbers, and replace each of many categories by the target's mean, for trees."""
        categories = self._category_branches(_MANY_CATEGORIES, sparse=False)
        return self._join([("numbers", _imputer(), self.numbers), *categories], sparse=False)

    def _category_branches(self, most: float, sparse: bool) -> list[Branch]:
        """One-hot the columns of up to `most` categories, and target-encode the others."""
        one_hot = OneHotEncoder(
            handle_unknown="infrequent_if_exist", max_categories=_MAX_ONE_HOT, sparse_output=sparse
        )
        if (encoder := self._target_encoder()) is None:
            return [("categories", one_hot, self.categories)]
        few = self._levels.index[self._levels <= most].tolist()
        many = self._levels.index.drop(few).tolist()
        return [("categories", one_hot, few), ("means", _scaled(encode=encoder), many)]

    def _target_encoder(self) -> TargetEncoder | None:
        """Return one whose own folds can follow the study's, and that makes few columns."""
        problem, seed = self._problem, self._problem.settings.seed
        n_classes = len(problem.labels)
        if problem.strategy.kind == "time" or n_classes > _MANY_CATEGORIES:
            return None
        kind = {0: "continuous", 2: "binary"}.get(n_classes, "multiclass")
        if problem.strategy.groups is not None:  # Given a number, the engine keeps them whole.
            return None if MINOR == "1.8" else TargetEncoder(target_type=kind, cv=3)
        if MINOR == "1.8":  # It takes no splitter.
            return TargetEncoder(target_type=kind, random_state=seed)
        return TargetEncoder(target_type=kind, cv=KFold(shuffle=True, random_state=seed))

    def ordinal_encoded(self) -> ColumnTransformer:
        """Code the categories and put them first, for boosting, which splits on them itself."""
        ordinal = OrdinalEncoder(
            handle_unknown="use_encoded_value",
            unknown_value=np.nan,
            min_frequency=5,
            max_categories=250,
        )
        steps = [("categories", ordinal, self.categories), ("numbers", _imputer(), self.numbers)]
        return self._join([*steps, *self._linear_prediction()], sparse=False)

    def _linear_prediction(self) -> list[Branch]:
        """Add a ridge's prediction of a number, since trees need many splits to follow a sum."""
        if self._problem.labels or self.texts or self._n_rows < _ROWS_PER_COLUMN * self.width:
            return []
        ridge = VotingRegressor([("ridge", Ridge(alpha=3.0))])  # Its `transform` predicts.
        steps = Pipeline([("encode", self.scaled()), ("predict", ridge)])
        return [("linear", steps, self.numbers + self.categories)]

    def _join(self, steps: list[Branch], sparse: bool) -> ColumnTransformer:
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
