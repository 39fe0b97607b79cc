from types import SimpleNamespace

import pytest
from sklearn.datasets import load_iris
from sklearn.metrics import check_scoring, get_scorer
from sklearn.naive_bayes import GaussianNB
from sklearn.utils import get_tags

from foldwise._metrics.replay import Replay, Responses, replay_member

X, y = load_iris(return_X_y=True)
MODEL = GaussianNB().fit(X, y)
STORED = Responses({"predict": MODEL.predict(X), "predict_proba": MODEL.predict_proba(X)}, y[::50])


@pytest.mark.parametrize("name", ["f1_macro", "neg_log_loss", "roc_auc_ovr"])
def test_stored_responses_score_as_the_model_does(name):
    scorer = get_scorer(name)
    assert scorer(Replay(STORED, get_tags(MODEL), X), X, y) == scorer(MODEL, X, y)


def test_other_rows_and_other_methods_are_refused():
    replay = Replay(STORED, get_tags(MODEL), X)
    assert not hasattr(replay, "decision_function")
    assert not hasattr(replay, "score")
    with pytest.raises(ValueError, match="test rows"):
        replay.predict(X[:3])


@pytest.mark.parametrize(("name", "method"), [(None, "predict"), ("neg_log_loss", "predict_proba")])
def test_a_member_computes_only_the_response_that_is_read(name, method):
    asked = []

    def respond(method):
        asked.append(method)
        return STORED.get(method)

    replay = replay_member(GaussianNB(), SimpleNamespace(classes=MODEL.classes_), 0, respond)
    scorer = check_scoring(MODEL, name)
    assert scorer(replay, X, y) == scorer(MODEL, X, y)
    assert asked == [method]
