"""The sharing rule for CountVectorizer and TfidfVectorizer."""

from collections.abc import Callable, Hashable, Iterator, Sequence

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

from foldwise._compat.transformers import _warn_for_unused_params
from foldwise._rules.self_check import matches_plain_fits, self_check
from foldwise._rules.transformers.text.matrices import WEIGHTING, FittedVectoriser, FoldCounts
from foldwise._rules.transformers.text.ngrams import Ngrams, can_encode
from foldwise._rules.transformers.text.tokens import Document, TokenCache, Tokens
from foldwise._utils.typing import ArrayLike, MatrixLike
from foldwise.sharing.rule import Fitted, Rule, StepAside, Terms, Training, serves_every
from foldwise.sharing.spec import Spec, freeze

_POST_COUNT_PARAMS = ("binary", "dtype", "max_df", "max_features", "min_df", *WEIGHTING)
_WORD_PARAMS = ("decode_error", "encoding", "lowercase", "strip_accents", "token_pattern")
_TERM_PARAMS = ("analyzer", "ngram_range", "stop_words")
_CALLABLE_PARAMS = ("analyzer", "preprocessor", "strip_accents", "tokenizer")


class TextRule(Rule):
    """Tokenises each document once for all folds, and counts n-grams once on each fold."""

    parameters = frozenset(
        {*_POST_COUNT_PARAMS, *_WORD_PARAMS, *_TERM_PARAMS, *_CALLABLE_PARAMS}
        | {"input", "vocabulary"}
    )
    transforms = True

    def group(self, spec: Spec, terms: Terms) -> Hashable:
        """Group by all that decides which terms a document has."""
        params = spec.params
        if any(callable(params[name]) for name in _CALLABLE_PARAMS):
            raise StepAside("it calls a function that may not give the same tokens each time")
        if params["input"] != "content" or params["vocabulary"] is not None:
            raise StepAside("it reads files, or its vocabulary is given")
        sizes = params["ngram_range"]
        if tuple(map(type, sizes)) != (int, int) or not 1 <= sizes[0] <= sizes[1]:
            raise StepAside("ngram_range is not two ascending positive integers")
        usual = (np.float64, np.float32) + (() if "use_idf" in params else (np.int64,))
        if not any(params["dtype"] is dtype for dtype in usual):
            raise StepAside("its dtype is an unusual one")
        return spec.key(_POST_COUNT_PARAMS)

    def describe(self, spec: Spec) -> str:
        """Say what is shared."""
        return "each document is tokenised once, and one count serves every limit and weighting"

    def savings(self, specs: Sequence[Spec], terms: Terms) -> str:
        """Name the tokens, which even a lone spec shares between folds, and what varies."""
        counts = serves_every("one count", specs, _POST_COUNT_PARAMS)
        return "; ".join(filter(None, ["each document is tokenised once", counts]))

    def seconds(self, spec: Spec, shape: tuple[int, int]) -> float:
        """Estimate roughly the time for short documents; their length is not known here."""
        shortest, longest = spec.params["ngram_range"]
        per_size = 1.2e-5 if spec.params["analyzer"] == "word" else 4e-5
        return float(1e-3 + shape[0] * per_size * (longest - shortest + 1))

    def fit(self, specs: Sequence[Spec], training: Training) -> Iterator[Fitted]:
        """Count the fold's terms, and yield one spec at a time: the matrices may be large."""
        if training.fit_params:
            raise StepAside("fit takes a keyword")
        matrices_check.require()
        return _fit_group(specs, training)


def _fit_group(specs: Sequence[Spec], training: Training) -> Iterator[Fitted]:
    counts = _count(specs[0], training)
    declined = None
    for member, spec in enumerate(specs):
        try:
            yield FittedVectoriser(member, spec, counts)
        except StepAside as reason:
            declined = reason
    if declined:
        raise declined


def _count(spec: Spec, training: Training) -> FoldCounts:
    """Join numbered words into n-grams or, failing that, number the analyser's own terms."""
    model = spec.build()
    _warn_for_unused_params(model)()
    analyse = model.build_analyzer()  # It also warns of stop words that cannot match.
    if model.analyzer == "word":
        prepare, split = model.build_preprocessor(), model.build_tokenizer()
        words = _token_cache(
            spec, _WORD_PARAMS, training, lambda x: split(prepare(model.decode(x)))
        )
        shortest, longest = model.ngram_range
        counts = _count_ngrams(
            words, training.X, model.get_stop_words(), range(shortest, longest + 1)
        )
        if counts is not None:
            return counts
    terms = _token_cache(spec, _WORD_PARAMS + _TERM_PARAMS, training, analyse)
    counts = _count_ngrams(terms, training.X, None, range(1, 2))
    assert counts is not None
    return counts


def _token_cache(
    spec: Spec,
    names: Sequence[str],
    training: Training,
    tokenise: Callable[[Document], Sequence[str]],
) -> TokenCache:
    """Return the round's token cache for the spec's values of these parameters."""
    key = (TokenCache, *(freeze(spec.params[name]) for name in names))
    token_cache: TokenCache = training.memo.setdefault(key, TokenCache(tokenise))
    return token_cache


def _count_ngrams(
    token_cache: TokenCache, X: MatrixLike, stop_words: frozenset[str] | None, sizes: range
) -> FoldCounts | None:
    def read(documents: ArrayLike) -> Tokens:
        is_column = getattr(documents, "ndim", 0) == 1 and hasattr(documents, "tolist")
        listed = documents.tolist() if is_column else list(documents)
        return token_cache.drop_stop_words(token_cache.read(listed), stop_words)

    tokens = read(X)
    if not 0 < len(tokens.words) * len(sizes) < 2**31:
        raise StepAside("there are no words, or too many for 32-bit indices")
    sorted_words = token_cache.sorted_words()

    def read_scored(documents: ArrayLike) -> Tokens:
        more = read(documents)
        # A new token with a space in it may equal a known n-gram.
        if not can_encode(token_cache.sorted_words(), sizes[-1]):
            raise StepAside("a token of the scored documents has a space in it")
        return more

    if not can_encode(sorted_words, sizes[-1]):
        return None
    return FoldCounts(Ngrams(tokens, sorted_words, sizes), read_scored)


@self_check("this scikit-learn builds its matrices in another way")
def matrices_check() -> bool:
    """Compare with a plain fit, down to the order within rows."""
    documents = ["We saw the sea, we saw ships", "", "Ships sail the open sea", "open ships sail"]
    spec = Spec(TfidfVectorizer(ngram_range=(1, 2), stop_words=["the"], max_features=9))
    training, methods = Training(documents, None), ["fit_transform", "transform"]
    return matches_plain_fits(_fit_group, [spec], training, methods, state=True)
