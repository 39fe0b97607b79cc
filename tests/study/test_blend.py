"""A study whose winner is a blend."""

import pickle

import numpy as np
import pandas as pd
import pytest

from foldwise import load_model
from tests.support.tables import quick


def mixed(n=400, seed=0):
    """A line, which trees find hard, and a step, which a line cannot follow."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(n, 7)), columns=[*"abcdefg"])
    y = frame.sum(axis=1) + 2.5 * np.sign(frame["a"] * frame["b"]) + rng.normal(0, 0.2, n)
    return frame.assign(y=y, w=1.0 + np.arange(n) % 3)


@pytest.mark.parametrize("classify", [False, True])
def test_a_weighted_blend_is_saved_loaded_and_written_out(classify, tmp_path):
    frame, new = (t.assign(y=t["y"] > 0) if classify else t for t in (mixed(), mixed(50, 1)))
    study = quick(frame, "y", weight="w", models=["svm", "extra-trees"], out=tmp_path)
    assert (study.best_model, list(study.best_params)) == ("blend", list(study.weights))
    assert "Use a blend of 2 models" in repr(study)
    loaded = load_model(tmp_path)
    pd.testing.assert_frame_equal(loaded.predict(new), study.model.predict(new))
    assert list(loaded.pipeline[0].named_estimators_) == list(study.weights)
    assert set(study.importances.index[:2]) == {"a", "b"}
    names = {"frame": frame}
    exec(study.script, names)
    method, X = "predict_proba" if classify else "predict", study.problem.X
    expected = getattr(study.model.pipeline, method)(X)
    assert getattr(names["pipeline"], method)(X) == pytest.approx(expected, abs=0.02)


def test_a_study_can_be_pickled():
    study, new = quick(mixed(), "y", models=["linear", "extra-trees"]), mixed(20, 1)
    copy = pickle.loads(pickle.dumps(study))
    assert copy.to_dict() == study.to_dict()
    pd.testing.assert_frame_equal(copy.model.predict(new), study.model.predict(new))


def test_simple_asks_for_one_model():
    study = quick(mixed(), "y", models=["svm", "extra-trees"], simple=True)
    assert ("blend" in study.leaderboard.index, study.weights) == (False, {study.best_model: 1})
