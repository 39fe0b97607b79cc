import numpy as np
import pytest
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.metrics import get_scorer

from foldwise._engine.execution.folds import ScoredRows
from foldwise._engine.execution.scoring import BatchScorer, ResponseCache
from foldwise._engine.request import Data, RequestedOutputs
from foldwise.sharing import Fitted
from tests.support.compare import counting
from tests.support.draws import pick

LABELS = ["accuracy", "balanced_accuracy"]
LABELS += [
    f"{m}{a}" for m in ("f1", "precision", "recall") for a in ("", "_macro", "_micro", "_weighted")
]
RANKINGS = ["roc_auc", "average_precision", "neg_log_loss", "neg_brier_score"]
ERRORS = ["r2", "neg_mean_squared_error", "neg_mean_absolute_error", "neg_root_mean_squared_error"]


class GivenResponses(Fitted):
    """Models whose responses are given."""

    classes = None

    def __init__(self, cls, responses, classes=None):
        self.cls, self.responses, self.classes = cls, responses, classes
        self.members = range(len(responses))

    def respond(self, method, X):
        return self.responses

    def estimator(self, position):
        model = self.cls()
        model.classes_ = self.classes
        for method in ("predict", "predict_proba"):

            def respond(X):
                return self.responses[position]

            respond.__name__ = method
            setattr(model, method, respond)
        return model


def draw(name, rng, n_rows):
    if name in ERRORS:
        y = rng.normal(size=n_rows).astype(pick(rng, ["f8", "f4", "i8"]))
        return y, GivenResponses(
            DummyRegressor, rng.normal(size=(5, n_rows)).astype(pick(rng, ["f8", "f4"]))
        )
    n_classes = pick(rng, [2, 4]) if name.endswith(("acy", "cro", "ted", "loss")) else 2
    classes = np.arange(n_classes)
    y = np.r_[classes, rng.integers(n_classes, size=n_rows - n_classes)]
    if name in LABELS:
        return y, GivenResponses(
            DummyClassifier, rng.integers(n_classes, size=(5, n_rows)), classes
        )
    votes = rng.integers(1, pick(rng, [4, 999]), size=(5, n_rows, n_classes))
    dtype = pick(rng, ["f8", "f4"]) if name in ("roc_auc", "average_precision") else "f8"
    shares = votes / votes.sum(axis=2, keepdims=True)
    return y, GivenResponses(DummyClassifier, shares.astype(dtype), classes)


def compare_and_count_replays(name, y, batch, params):
    scorer = get_scorer(name)
    batch_scorer = BatchScorer(
        RequestedOutputs(scorer, error_score=np.nan), Data(y, y, score_params=params)
    )
    with counting(BatchScorer, method="_score_member") as replays:
        ours = batch_scorer.score_batch(
            ResponseCache(batch, batch.cls(), y, []), ScoredRows(y, y, params), False
        )
    theirs = [
        batch_scorer.score_estimator(batch.estimator(i), ScoredRows(y, y, params))
        for i in batch.members
    ]
    np.testing.assert_array_equal(
        [result.score for result in ours], [result.score for result in theirs]
    )
    return replays.total()


@pytest.mark.parametrize("name", LABELS + RANKINGS + ERRORS)
def test_equal_to_the_bit_without_calling_the_scorer(name):
    for seed in range(8):
        rng = np.random.default_rng(seed)
        y, batch = draw(name, rng, pick(rng, [90, 1000, 9001]))
        assert compare_and_count_replays(name, y, batch, {}) == 0


@pytest.mark.parametrize("name", LABELS + RANKINGS + ERRORS)
def test_equal_with_weights(name):
    rng = np.random.default_rng(0)
    y, batch = draw(name, rng, 300)
    replays = compare_and_count_replays(name, y, batch, {"sample_weight": rng.random(300)})
    assert replays == (0 if name in ("accuracy", "neg_log_loss", *ERRORS) else 5)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", LABELS + RANKINGS + ERRORS)
def test_equal_on_folds_that_lack_classes_or_variance(name):
    for seed in range(12):
        rng = np.random.default_rng(seed)
        y, batch = draw(name, rng, 5)
        compare_and_count_replays(
            name, pick(rng, [y, y * 0, y * 0 + 1, y + 1, y + 0.5, y.astype(str)]), batch, {}
        )
