"""The blend of a comparison's families."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import ShuffleSplit, TimeSeriesSplit
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from foldwise import GridSearchCV, compare
from foldwise._engine import Data, Split
from foldwise._metrics.replay import Responses
from foldwise._nested.blend import Blender
from foldwise._nested.outer_scores import OuterScorer
from foldwise._out_of_fold.splits import OuterSplits
from foldwise._search.own_metric import resolve_metric
from foldwise.stats.corrected import Difference

RNG = np.random.default_rng(0)
X = RNG.normal(size=(500, 5))
Y = X[:, :4].sum(axis=1) + 2 * (X[:, 4] > 0) * np.sign(X[:, 0]) + RNG.normal(0, 0.3, 500)
TREE = {"max_depth": 5, "random_state": 0}


def test_a_blend_that_is_ahead_wins_and_is_a_plain_voting_estimator():
    families = {"ridge": Ridge(), "tree": DecisionTreeRegressor(**TREE)}
    found = compare(families, X, Y, cv=5, blend=True, refit="best")
    assert (found.best_name, sum(found.weights.values())) == ("blend", pytest.approx(1))
    assert found.best.score > max(found.results[name].score for name in families) + 0.02
    assert found.best_estimator.predict(X) == pytest.approx(
        clone(found.best_estimator).fit(X, Y).predict(X)
    )
    assert ("The blend is" in found.verdict, "Caruana, " in found.methods()) == (True, True)
    assert found.to_dict()["weights"] == found.weights


@pytest.mark.parametrize("cuts", [[0], [-1, 2]])
def test_classifiers_blend_as_probabilities_with_an_svm_calibrated(cuts):
    y = np.array(["b", "c", "a"])[np.digitize(Y, cuts)]
    families = {
        "svm": GridSearchCV(SVC(), {"C": [1, 10]}, cv=2),
        "tree": DecisionTreeClassifier(**TREE),
    }
    found = compare(families, X, y, cv=5, blend=True)
    blend = found.results["blend"]
    assert found.weights["svm"] >= 0.5
    assert blend.probabilities.sum(axis=1) == pytest.approx(1)
    assert (
        blend.best_estimator.predict(X).tolist()
        == clone(blend.best_estimator).fit(X, y).predict(X).tolist()
    )
    assert blend.best_estimator.score(X, y) > 0.85


def test_a_slight_lead_does_not_win(monkeypatch):
    monkeypatch.setattr(
        OuterScorer, "difference", lambda _, a, b: Difference(a.score - b.score, 1, 99)
    )
    families = {"ridge": Ridge(), "tree": DecisionTreeRegressor(**TREE)}
    found = compare(families, X, Y, cv=5, blend=True, refit=False)
    assert list(found.leaderboard.index[:2]) == [found.best_name, "blend"]
    assert found.score <= found.best.score < found.results["blend"].score
    assert "too little" in found.verdict


def test_on_shuffled_targets_the_blend_scores_as_chance():
    families = {f"{k}": KNeighborsClassifier(k) for k in (1, 5, 15)} | {
        "line": LogisticRegression()
    }
    scores = [
        compare(
            families,
            X[:200],
            RNG.permutation(200) % 2,
            cv=5,
            scoring="roc_auc",
            blend=True,
            refit=False,
        )
        .results["blend"]
        .score
        for _ in range(12)
    ]
    assert np.mean(scores) == pytest.approx(0.5, abs=0.035)


@pytest.mark.parametrize("cv", [ShuffleSplit(4, test_size=0.3, random_state=0), TimeSeriesSplit(4)])
def test_a_folds_own_targets_have_no_part_in_its_weights(cv):
    splits = OuterSplits([Split(*pair) for pair in cv.split(X)], len(X))
    guesses = {name: (Y + RNG.normal(size=500))[splits.tested] for name in "abc"}
    members = {name: Responses({"predict": values}, None) for name, values in guesses.items()}

    def predictions(y):
        scorer = OuterScorer(Data(X, y), resolve_metric("r2", Ridge()), splits, None)
        folds = Blender(scorer).cross_fit(lambda known: members, 0)
        return [fold.inspection["responses"]["predict"].tolist() for fold in folds]

    changed = Y.copy()
    changed[splits.splits[2].test] = guesses["a"][splits.fold(2)]
    same = [a == b for a, b in zip(predictions(Y), predictions(changed), strict=True)]
    assert same == [*[splits.gap is not None] * 2, True, False]


def test_one_hold_out_is_cut_into_blocks():
    families = {"ridge": Ridge(), "tree": DecisionTreeRegressor(**TREE)}
    found = compare(families, X, Y, cv=ShuffleSplit(1, test_size=0.4, random_state=0), blend=True)
    assert found.best_name == "blend"


@pytest.mark.parametrize(
    ("name", "y", "scoring", "message"),
    [
        ("blend", Y, None, "is taken"),
        ("b", X[:, :2], None, "one target"),
        ("b", Y, lambda model, X, y: 0.0, "scorer of predictions"),
    ],
)
def test_what_cannot_be_blended_is_refused_before_any_fit(name, y, scoring, message):
    with pytest.raises(ValueError, match=message):
        compare({"a": Ridge(), name: Ridge()}, X, y, scoring=scoring, blend=True)
