import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

import foldwise
from foldwise._rules.transformers import TextRule
from foldwise.sharing import Spec, StepAside, Terms
from tests.support.compare import assert_same_search, counting
from tests.support.data import shared_file
from tests.support.rules import assert_served

WORDS = ["the", "a", "of", "The", "sea", "Sea", "ship", "ships", "café", "naïve", "ab", "abc"]
WORDS += ["b_c", "42", "it's", "\n"]


def documents(seed, n_rows=60):
    random = np.random.RandomState(seed)
    words = WORDS + [f"w{number}" for number in range(80)]
    odds = 1 / np.arange(3, len(words) + 3)
    sizes = random.randint(0, 14, n_rows)
    return [" ".join(random.choice(words, size, p=odds / odds.sum())) for size in sizes]


@pytest.mark.filterwarnings("ignore:Your stop_words")
@pytest.mark.parametrize("seed", range(40))
def test_random_vectorisers_give_the_same_bits(seed):
    random = np.random.RandomState(seed)

    def one_of(*options):
        return options[random.randint(len(options))]

    model = one_of(CountVectorizer, TfidfVectorizer)(
        ngram_range=one_of((1, 1), (1, 2), (1, 3), (2, 2), (2, 4), (1, 12)),
        lowercase=one_of(True, False),
        strip_accents=one_of(None, "ascii", "unicode"),
        analyzer=one_of("word", "word", "word", "char", "char_wb"),
        binary=one_of(False, False, True),
    )
    if model.analyzer == "word":
        model.stop_words = one_of(None, "english", ["sea", "it's"])
        model.token_pattern = one_of(model.token_pattern, r"\S+", r"\w+ ?", r"(\w*)s")
    else:
        model.ngram_range = one_of((1, 2), (3, 3))
    if isinstance(model, TfidfVectorizer):
        model.set_params(norm=one_of("l1", "l2", None), dtype=one_of(np.float32, np.float64))
        for name in ("use_idf", "smooth_idf", "sublinear_tf"):
            setattr(model, name, one_of(True, False))
    grid = [{"max_features": [None, 20], "max_df": [1.0, 9]}, {"min_df": [2, 0.03]}]
    assert_served(model, grid, one_of(list, np.array, pd.Series)(documents(seed)))


def test_the_vocabulary_keeps_its_order():
    model, texts = CountVectorizer(ngram_range=(1, 2), min_df=2), documents(0)
    pipeline = make_pipeline(model, MultinomialNB())
    found = foldwise.cross_validate(
        pipeline, texts, np.arange(60) % 2, cv=[(range(40), range(40, 60))], return_estimator=True
    )
    assert list(found["estimator"][0][0].vocabulary_) == list(model.fit(texts[:40]).vocabulary_)


def test_a_scored_token_that_spells_a_known_bigram():
    texts, y = ["a,b", "c,d", "a b", "c d"], [0, 1, 0, 1]
    model = CountVectorizer(token_pattern="[^,]+", ngram_range=(1, 2))
    pipeline, cv = make_pipeline(model, MultinomialNB()), [([0, 1], [2, 3])]
    assert assert_same_search(pipeline, {}, texts, y, cv=cv).best_score_ == 1


def test_bytes_are_decoded():
    texts = [text.encode("latin-1") for text in documents(1)]
    assert_served(CountVectorizer(encoding="latin-1"), {}, texts)


@pytest.mark.skipif("sparse_interface" not in sklearn.get_config(), reason="new in 1.9")
def test_sparse_arrays_on_request():
    with sklearn.config_context(sparse_interface="sparray"):
        assert_served(TfidfVectorizer(), {"max_features": [None, 9]}, documents(2))


def test_each_document_is_tokenised_once_for_all_folds_and_candidates():
    pipeline = make_pipeline(CountVectorizer(), TfidfTransformer(), LogisticRegression())
    grid = {
        "countvectorizer__ngram_range": [(1, 1), (1, 2)],
        "countvectorizer__stop_words": [None, "english"],
        "countvectorizer__min_df": [1, 2],
    }
    texts, y = documents(3), np.arange(60) % 2
    settings = {"scoring": "neg_brier_score", "cv": 3, "return_train_score": True}
    assert_same_search(pipeline, grid, texts, y, **settings)
    with counting(CountVectorizer, method="decode") as calls:
        foldwise.GridSearchCV(pipeline, grid, refit=False, **settings).fit(texts, y)
    assert calls["CountVectorizer"] == len(set(texts))


@pytest.mark.filterwarnings("ignore")
def test_a_candidate_without_terms_fails_alone():
    pipeline = make_pipeline(TfidfVectorizer(), MultinomialNB())
    grid = {"tfidfvectorizer__min_df": [1, 500, 2]}
    search = assert_same_search(pipeline, grid, documents(4), np.arange(60) % 2, cv=2)
    assert np.isnan(search.cv_results_["mean_test_score"]).tolist() == [False, True, False]


def test_a_missing_document_gets_the_usual_error():
    pipeline = make_pipeline(TfidfVectorizer(), MultinomialNB())
    with pytest.raises(ValueError, match="invalid document"):
        foldwise.cross_val_score(
            pipeline, [*documents(5, 19), np.nan], np.arange(20) % 2, error_score="raise"
        )


@pytest.mark.parametrize(
    "params",
    [{"tokenizer": str.split}, {"input": "filename"}, {"vocabulary": ["a"]}, {"dtype": np.uint8}],
)
def test_it_steps_aside(params):
    with pytest.raises(StepAside):
        TextRule().group(Spec(CountVectorizer(), params), Terms())


def test_real_messages():
    texts = pd.read_csv(shared_file("sms_spam.csv"))["text"][:1200]
    assert_served(TfidfVectorizer(ngram_range=(1, 2)), {"max_features": [None, 500]}, texts)
