"""A stack of networks gives scikit-learn's predictions to the bit."""

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier, MLPRegressor

import foldwise
from foldwise._rules.mlp import rule
from foldwise.sharing.registry import rule_for
from foldwise.sharing.rule import Training
from foldwise.testing import check_rule_on_fold
from tests.support.draws import picker
from tests.support.linear import FORMS, draw

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.mark.parametrize("seed", range(50))
def test_random_parameters(seed):
    rng = np.random.default_rng(seed)
    pick = picker(rng)

    n_classes, early = pick(0, 0, 2, 4), pick(False, False, True)
    X, y = draw(seed, 230, pick(1, 6, 20), n_classes)
    if not early and n_classes in (0, 2) and seed % 3 == 0:
        y = np.column_stack([y, y[::-1]])
    template = (MLPClassifier if n_classes else MLPRegressor)(
        hidden_layer_sizes=pick((1,), 9, (12, 5)),
        activation=pick("relu", "tanh", "logistic", "identity"),
        solver=pick("adam", "sgd"),
        batch_size=pick("auto", 50, 103),
        shuffle=pick(True, True, False),
        nesterovs_momentum=pick(True, False),
        early_stopping=early,
        n_iter_no_change=2,
        tol=0.01,
        random_state=seed,
    )
    grid = [
        {"alpha": [0, 1.0], "learning_rate": ["constant", "adaptive"], "max_iter": [3, 30]},
        {"learning_rate": ["invscaling"], "learning_rate_init": [0.02], "max_iter": [9]},
        {"beta_1": [0.5], "momentum": [0.3], "max_iter": [9]},
    ]
    X = FORMS[pick("array", "fortran", "frame")](X)
    check_rule_on_fold(rule_for(type(template)), template, grid, Training(X, y), X)


@pytest.mark.filterwarnings("always::sklearn.exceptions.ConvergenceWarning")
def test_one_stack_serves_every_penalty_and_max_iter_and_unread_parameters(monkeypatch):
    assert rule.stack_check.passes(MLPClassifier, "adam")
    stacks, train = [], rule.train
    monkeypatch.setattr(rule, "train", lambda *args: stacks.append(args[2]) or train(*args))
    grid = {"alpha": [0.1, 1], "max_iter": [3, 9], "learning_rate": ["constant", "adaptive"]}
    with pytest.warns(ConvergenceWarning):
        search = foldwise.GridSearchCV(MLPClassifier((5,)), grid, cv=3).fit(*draw(0, n_classes=2))
    assert stacks == [[[0, 1], [2, 3]]] * 3
    assert search.warnings_[0].count == 24


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_network_that_diverges_fails_as_in_scikit_learn():
    model = MLPRegressor(solver="sgd", learning_rate_init=1e9, max_iter=30, random_state=0)
    with pytest.raises(ValueError, match="non-finite"):
        foldwise.cross_val_score(model, *draw(0), error_score="raise")
