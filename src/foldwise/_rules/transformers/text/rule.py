"""The sharing rule for CountVectorizer and TfidfVectorizer."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

from foldwise._rules.transformers.text.matrices import WEIGHTING, Counts, Vectors
from foldwise._rules.transformers.text.ngrams import Ngrams, can_code
from foldwise._rules.transformers.text.tokens import Lexicon, Tokens
from foldwise.sharing.rule import Fitted, Rule, StepAside, Terms, Training, serves_every
from foldwise.sharing.spec import Spec, freeze

_AFTER_COUNTING = ("binary", "dtype", "max_df", "max_features", "min_df", *WEIGHTING)
_INTO_WORDS = ("decode_error", "encoding", "lowercase", "strip_accents", "token_pattern")
_INTO_TERMS = ("analyzer", "ngram_range", "stop_words")
_HOOKS = ("analyzer", "preprocessor", "strip_accents", "tokenizer")


class TextRule(Rule):
    """Tokenises each document once for all folds, and counts n-grams once on each fold."""

    parameters = frozenset(
        {*_AFTER_COUNTING, *_INTO_WORDS, *_INTO_TERMS, *_HOOKS, "input", "vocabulary"}
    )
    transforms = True

    def group(self, spec: Spec, terms: Terms) -> Hashable:
        """Group by all that decides which terms a document has."""
        params = spec.params
        if any(callable(params[name]) for name in _HOOKS):
            raise StepAside("it calls a function that may not give the same tokens each time")
        if params["input"] != "content" or params["vocabulary"] is not None:
            raise StepAside("it reads files, or its vocabulary is given")
        sizes = params["ngram_range"]
        if tuple(map(type, sizes)) != (int, int) or not 1 <= sizes[0] <= sizes[1]:
            raise StepAside("ngram_range is not two ascending positive integers")
        usual = (np.float64, np.float32) + (() if "use_idf" in params else (np.int64,))
        if not any(params["dtype"] is dtype for dtype in usual):
            raise StepAside("its dtype is an unusual one")
        return spec.key(_AFTER_COUNTING)

    def describe(self, spec: Spec) -> str:
        """Say what is shared."""
        return "each document is tokenised once, and one count serves every limit and weighting"

    def savings(self, specs: Sequence[Spec], terms: Terms) -> str:
        """Name the tokens, which even a lone spec shares between folds, and what varies."""
        counts = serves_every("one count", specs, _AFTER_COUNTING)
        return "; ".join(filter(None, ["each document is tokenised once", counts]))

    def seconds(self, spec: Spec, shape: tuple[int, int]) -> float:
        """Guess the time for short documents; their length is not known here."""
        shortest, longest = spec.params["ngram_range"]
        per_size = 1.2e-5 if spec.params["analyzer"] == "word" else 4e-5
        return float(1e-3 + shape[0] * per_size * (longest - shortest + 1))

    def fit(self, specs: Sequence[Spec], training: Training) -> Iterator[Fitted]:
        """Count the fold's terms, and yield one spec at a time: the matrices may be large."""
        if training.fit_params:
            raise StepAside("fit takes a keyword")
        if not _proven():
            raise StepAside("this scikit-learn builds its matrices in another way")
        counts = _count(specs[0], training)
        declined = None
        for member, spec in enumerate(specs):
            try:
                yield Vectors(member, spec, counts)
            except StepAside as reason:
                declined = reason
        if declined:
            raise declined


def _count(spec: Spec, training: Training) -> Counts:
    """Join numbered words into n-grams or, failing that, number the analyser's own terms."""
    model = spec.build()
    model._warn_for_unused_params()
    analyse = model.build_analyzer()  # It also warns of stop words that cannot match.
    if model.analyzer == "word":
        prepare, split = model.build_preprocessor(), model.build_tokenizer()
        words = _lexicon(spec, _INTO_WORDS, training, lambda x: split(prepare(model.decode(x))))
        shortest, longest = model.ngram_range
        counts = _count_in(words, training.X, model.get_stop_words(), range(shortest, longest + 1))
        if counts is not None:
            return counts
    terms = _lexicon(spec, _INTO_WORDS + _INTO_TERMS, training, analyse)
    counts = _count_in(terms, training.X, None, range(1, 2))
    assert counts is not None
    return counts


def _lexicon(
    spec: Spec, names: Sequence[str], training: Training, tokenise: Callable[[Any], Any]
) -> Lexicon:
    """Return the round's lexicon for the spec's values of these parameters."""
    key = (Lexicon, *(freeze(spec.params[name]) for name in names))
    lexicon: Lexicon = training.memo.setdefault(key, Lexicon(tokenise))
    return lexicon


def _count_in(lexicon: Lexicon, X: Any, stop_words: Any, sizes: range) -> Counts | None:
    def read(documents: Any) -> Tokens:
        is_column = getattr(documents, "ndim", 0) == 1 and hasattr(documents, "tolist")
        listed = documents.tolist() if is_column else list(documents)
        return lexicon.without(lexicon.read(listed), stop_words)

    tokens = read(X)
    if not 0 < len(tokens.words) * len(sizes) < 2**31:
        raise StepAside("there are no words, or too many for 32-bit indices")
    alphabet = lexicon.alphabet()

    def read_more(documents: Any) -> Tokens:
        more = read(documents)
        if not can_code(lexicon.alphabet(), sizes[-1]):  # A new "word" may spell a known n-gram.
            raise StepAside("a token of the scored documents has a space in it")
        return more

    if not can_code(alphabet, sizes[-1]):
        return None
    return Counts(Ngrams(tokens, alphabet, sizes), read_more)


@cache
def _proven() -> bool:
    """Compare with a plain fit, down to the order within rows."""
    documents = ["We saw the sea, we saw ships", "", "Ships sail the open sea", "open ships sail"]
    spec = Spec(TfidfVectorizer(ngram_range=(1, 2), stop_words=["the"], max_features=9))
    plain = spec.build()
    expected = plain.fit_transform(documents), plain.transform(documents)
    shared = Vectors(0, spec, _count(spec, Training(documents, None)))
    found = shared.transformed(0), shared.respond("transform", documents)[0]
    same_state = vars(shared.estimator(0)).keys() == vars(plain).keys()
    return same_state and all(
        type(ours) is type(theirs) and np.array_equal(getattr(ours, part), getattr(theirs, part))
        for ours, theirs in zip(found, expected, strict=True)
        for part in ("data", "indices", "indptr")
    )
