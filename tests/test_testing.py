"""The comparison with plain fits, in `check_rule` and in the rules' self-checks."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge

from foldwise._rules.common import lent_seed
from foldwise._rules.comparison import Comparer
from foldwise._rules.self_check import SelfCheck, matches_plain_fits
from foldwise._rules.transformers.pca import truncation_check
from foldwise.sharing import FittedEstimator, Rule, Spec, StepAside, Training
from foldwise.testing import check_rule

X = np.sin(np.arange(60.0) ** 2).reshape(20, 3)
Y, GRID = X.sum(axis=1), {"alpha": [1.0, 2.0]}


class Altered(Rule):
    """Makes plain fits, applies `alter` to each, and yields those at `members`."""

    parameters = frozenset(Ridge().get_params())

    def __init__(self, alter=lambda model: None, members=(0, 1)):
        self.alter, self.members = alter, members

    def group(self, spec, terms):
        return ()

    def describe(self, spec):
        return "nothing"

    def fit(self, specs, training):
        for member in self.members:
            model = specs[member].build().fit(training.X, training.y, **training.fit_params)
            self.alter(model)
            yield FittedEstimator(member, model)


def shift(model):
    model.intercept_ += 1e-9


def forget_solver(model):
    del model.solver_


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (Altered(shift), "predict differs"),
        (Altered(forget_solver), "lacks 'solver_'"),
        (Altered(members=[0]), "Never served"),
        (Altered(members=[0, 1, 1]), "Served twice"),
    ],
)
def test_check_rule_says_what_is_wrong(rule, message):
    with pytest.raises(AssertionError, match=message):
        check_rule(rule, Ridge(), GRID, X, Y)


def test_check_rule_takes_a_tolerance_and_fit_parameters():
    check_rule(Altered(shift), Ridge(), GRID, X, Y, atol=1e-6)
    with pytest.raises(AssertionError, match="predict differs"):
        check_rule(Altered(shift), Ridge(), GRID, X, Y, atol=1e-12)
    check_rule(Altered(), Ridge(), GRID, X, Y, fit_params={"sample_weight": 1 + Y**2})


class Holder:
    def __init__(self, value):
        self.value, self.itself = value, self


@pytest.mark.parametrize(
    ("make", "other"),
    [
        (lambda: 1, 1.0),
        (lambda: [1, np.nan], [1]),
        (lambda: np.array([1, np.nan]), np.array([1, 2.0])),
        (X.copy, X.astype(np.float32)),
        (X.copy, np.asfortranarray(X)),
        (lambda: scipy.sparse.csr_matrix(X), scipy.sparse.csr_matrix(2 * X)),
        (lambda: pd.DataFrame(X), pd.DataFrame(X).add_prefix("x")),
        (lambda: pd.DataFrame(X), pd.DataFrame(X, index=range(1, 21))),
        (lambda: pd.DataFrame(X), pd.DataFrame(2 * X)),
        (lambda: np.random.RandomState(0), np.random.RandomState(1)),
        (lambda: Holder({"a": np.ones(2)}), Holder({"a": np.zeros(2)})),
    ],
)
def test_copies_are_equal_and_any_change_is_found(make, other):
    assert not list(Comparer().differences(make(), make()))
    assert list(Comparer().differences(other, make()))


@pytest.mark.parametrize(
    ("rule", "state", "expected"),
    [
        (Altered(), True, True),
        (Altered(shift), False, False),
        (Altered(forget_solver), False, True),
        (Altered(forget_solver), True, False),
        (Altered(members=[0]), False, False),
    ],
)
def test_a_self_check_compares_outputs_and_on_request_state(rule, state, expected):
    specs = [Spec(Ridge(alpha)) for alpha in GRID["alpha"]]
    assert matches_plain_fits(rule.fit, specs, Training(X, Y), ["predict"], state=state) is expected


def test_a_self_check_runs_once_for_each_key_and_steps_aside_on_failure():
    calls = []
    check = SelfCheck("it differs", lambda passes: calls.append(passes) or passes)
    for _ in range(2):
        check.require(True)
        with pytest.raises(StepAside, match="it differs"):
            check.require(False)
    assert calls == [True, False]


def test_an_error_in_a_self_check_is_not_taken_for_a_mismatch():
    check = SelfCheck("it differs", lambda: 1 / 0)
    for _ in range(2):
        with pytest.raises(ZeroDivisionError):
            check.require()


def test_a_self_check_passes_when_transformers_output_frames():
    with sklearn.config_context(transform_output="pandas"):
        assert truncation_check.check()


def test_a_lent_seed_is_taken_back_and_an_own_seed_is_kept():
    unseeded, seeded = PCA(), PCA(random_state=3)
    with lent_seed(unseeded, 7), lent_seed(seeded, 7):
        assert (unseeded.random_state, seeded.random_state) == (7, 3)
    assert (unseeded.random_state, seeded.random_state) == (None, 3)
