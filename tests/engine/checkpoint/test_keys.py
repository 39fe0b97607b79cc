"""Digests are equal from run to run if, and only if, values and code are."""

import functools
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from sklearn.preprocessing import FunctionTransformer

from foldwise._engine.checkpoint.keys import KeyMaker
from foldwise._utils.fingerprint import Unfingerprintable
from tests.support.estimators import rows

X, y = rows()


def test_fingerprints_follow_content_and_code():
    def closure(value):
        return FunctionTransformer(lambda X: X + value)

    table = {"a": [1, 2], "b": ["x", None]}
    makers = [
        lambda: 1, lambda: 1.0, lambda: True, lambda: "1", lambda: [1], lambda: (1,),
        lambda: closure(1), lambda: closure(2), lambda: closure(np.ones(2)),
        lambda: np.log, lambda: np.exp, lambda: np.mean, lambda: np.median,
        lambda: pd.DataFrame(table), lambda: pd.DataFrame(table, index=[1, 0]),
        lambda: pd.DataFrame(table).rename(columns={"a": "c"}),
        lambda: pd.DataFrame(table).astype({"b": "category"}), lambda: pl.DataFrame(table),
        lambda: scipy.sparse.csr_array(X), lambda: scipy.sparse.csr_array(-X),
        lambda: X.copy(), lambda: np.asfortranarray(X), lambda: X[::2],
        lambda: np.random.RandomState(0), lambda: np.random.RandomState(1),
    ]  # fmt: skip
    first, second = ([KeyMaker()(make()) for make in makers] for _ in range(2))
    assert first == second
    assert len(set(first)) == len(makers)


def test_values_that_look_alike_have_different_keys():
    def wrapped(k):
        return functools.update_wrapper(functools.partial(np.round, decimals=k), np.round)

    makers = [
        lambda k: re.compile("a" * k).findall,
        lambda k: re.compile("a", re.IGNORECASE * (k - 1)),
        lambda k: pd.Series([1, 2], index=[k, 3 - k]),
        lambda k: pd.Series([1], pd.MultiIndex.from_tuples([(1, 2)], names=["a", str(k)])),
        lambda k: np.vectorize(lambda v: v**k),
        lambda k: np.array(["a" * k], dtype=object),
        wrapped,
    ]
    for make in makers:
        assert KeyMaker()(make(1)) == KeyMaker()(make(1)) != KeyMaker()(make(2))
    for value in (np.frompyfunc(abs, 1, 1), iter(letter for letter in "a")):
        with pytest.raises(Unfingerprintable):
            KeyMaker()(value)


def test_fingerprints_are_the_same_in_every_interpreter():
    code = """
from sklearn.metrics import get_scorer
from foldwise._engine.checkpoint.keys import KeyMaker
from tests.support.estimators import Threshold
class Mine(Threshold):
    def predict(self, X): return X in {"a", "b", "c", "d"}
print(KeyMaker()([Mine(), {"x", "y", "z"}, get_scorer("f1")]).hex())
"""
    root = Path(__file__).parents[3]
    digests = {
        subprocess.check_output(
            [sys.executable, "-c", code], cwd=root, env={**os.environ, "PYTHONHASHSEED": seed}
        )
        for seed in "12"
    }
    assert len(digests) == 1


def test_a_global_that_shares_an_attributes_name_is_not_in_the_key():
    def digest(**scope):
        exec("def step(self): return self.model + shift", scope)
        return KeyMaker()(scope["step"])

    assert digest(model=1, shift=0) == digest(model=2, shift=0) != digest(model=1, shift=1)


@pytest.mark.parametrize("scope", [{}, {"__name__": "__main__"}, {"__name__": "statistics"}])
def test_code_without_a_file_of_its_own_is_still_the_users(scope):
    def digest(value):
        exec(f"class Step:\n def transform(self): return {value}", names := dict(scope))
        return KeyMaker()(names["Step"])

    assert digest(1) == digest(1) != digest(2)


def test_functions_that_all_call_each_other_are_each_visited_once():
    def digest(value):
        calls = " + ".join(f"f{i}()" for i in range(30))
        source = "".join(f"def f{i}(): return {calls}\n" for i in range(29))
        exec(f"{source}def f29(): return f0() + {value}", scope := {})
        return KeyMaker()(scope["f0"])

    assert digest(1) == digest(1) != digest(2)
