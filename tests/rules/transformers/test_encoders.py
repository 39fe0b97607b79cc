import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder

from foldwise._rules.transformers import CategoriesRule, ImputedCategoriesRule
from foldwise.sharing import Spec, Training
from tests.support.compare import assert_same_search, counting
from tests.support.draws import pick


def frame(rng, n_rows, words, text_type):
    columns = {
        "two": rng.choice(["no", "yes"], n_rows),
        "many": rng.choice(np.array(words, object), n_rows),
    }
    table = pd.DataFrame(columns, index=rng.permutation(n_rows)).astype(text_type)
    return table.assign(number=rng.integers(-2, 3, n_rows), constant="x")


def outcome(call):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            found = call()
        except ValueError as error:
            return str(error)
    parts = (
        (found.data, found.indices, found.indptr)
        if scipy.sparse.issparse(found)
        else (np.asarray(found),)
    )
    return type(found), found.shape, len(caught), [(p.dtype, p.strides, p.tobytes()) for p in parts]


@pytest.mark.parametrize("seed", range(80))
def test_outputs_errors_and_warnings_are_the_encoders_own(seed):
    rng = np.random.default_rng(seed)
    words = ["b", "a", "B", "", "é", "10", "9", *pick(rng, [[], [], [], [None], ["a\0b"]])]
    text_type, dtype = (
        pick(rng, [object, "str", "category"]),
        pick(rng, [np.float64, np.float32, int]),
    )
    X, X_test = (
        frame(rng, 600, words, text_type),
        frame(rng, 40, words + pick(rng, [[], ["new"]]), text_type),
    )
    one_hot = OneHotEncoder(
        drop=pick(rng, [None, None, "first", "if_binary"]),
        sparse_output=rng.random() < 0.5,
        handle_unknown=pick(rng, ["error", "ignore", "ignore", "warn"]),
        dtype=dtype,
    )
    encoder = pick(
        rng,
        [one_hot, one_hot, OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)],
    )
    if not getattr(encoder, "sparse_output", False) and rng.random() < 0.2:
        encoder.set_output(transform="pandas")
    (fitted,) = CategoriesRule().fit([Spec(encoder)], Training(X, None))
    assert outcome(lambda: fitted.transformed(0)) == outcome(lambda: encoder.fit_transform(X))
    assert outcome(lambda: fitted.respond("transform", X_test)[0]) == outcome(
        lambda: encoder.transform(X_test)
    )
    assert repr(vars(fitted.estimator(0))) == repr(vars(encoder))


def test_a_search_never_has_the_encoder_transform_rows():
    rng = np.random.default_rng(0)
    X, y = frame(rng, 900, ["a", "b", "c"], "str"), rng.integers(2, size=900)
    columns = make_column_transformer(
        (OneHotEncoder(sparse_output=False), ["two", "many"]), (OrdinalEncoder(), ["number"])
    )
    grid = {"logisticregression__C": [0.01, 1]}
    search = assert_same_search(
        make_pipeline(columns, LogisticRegression()), grid, X, y, scoring="neg_log_loss"
    )
    with counting(OneHotEncoder, OrdinalEncoder, method="transform") as calls:
        search.fit(X, y)
    assert not calls


@pytest.mark.parametrize("seed", range(40))
def test_an_imputer_and_an_encoder_give_their_own_outputs(seed):
    rng = np.random.default_rng(seed)
    words = ["b", "a", "missing", *pick(rng, [[], [np.nan], [np.nan] * 4])]
    text_type = pick(rng, [object, "str", "category"])
    X, X_test = (
        frame(rng, n_rows, words + more, text_type).drop(columns="number")
        for n_rows, more in [(600, []), (40, pick(rng, [[], ["new"], [np.nan]]))]
    )
    imputer = SimpleImputer(strategy=pick(rng, ["constant", "most_frequent"]), fill_value="missing")
    encoder = OneHotEncoder(
        sparse_output=rng.random() < 0.5, handle_unknown=pick(rng, ["error", "ignore"])
    )
    steps = make_pipeline(imputer, encoder)
    (fitted,) = ImputedCategoriesRule().fit([Spec(steps)], Training(X, None))
    assert outcome(lambda: fitted.transformed(0)) == outcome(lambda: steps.fit_transform(X))
    assert outcome(lambda: fitted.respond("transform", X_test)[0]) == outcome(
        lambda: steps.transform(X_test)
    )
    assert repr([*map(vars, fitted.estimator(0))]) == repr([*map(vars, steps)])


def test_a_branchs_imputer_sees_only_a_sample(monkeypatch):
    rng, sizes, transform = np.random.default_rng(0), [], SimpleImputer.transform
    X, y = frame(rng, 900, ["a", "b", np.nan], "str"), rng.integers(2, size=900)
    branch = make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder())
    model = make_pipeline(make_column_transformer((branch, ["two", "many"])), LogisticRegression())
    search = assert_same_search(model, {"logisticregression__C": [0.01, 1]}, X, y)
    monkeypatch.setattr(
        SimpleImputer, "transform", lambda self, X: sizes.append(len(X)) or transform(self, X)
    )
    search.fit(X, y)
    assert max(sizes) < 10
