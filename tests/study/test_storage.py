"""A study's folder and the model saved in it."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import skops.io
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from foldwise._engine.checkpoint.store import Store
from foldwise.study._models.catalogue import BUILT_IN
from foldwise.study._models.choose import choose_families
from foldwise.study._runner import StudyRunner
from foldwise.study.storage import RESULT_FILES, StudyFolder, load_model, save_model
from foldwise.tables._errors import InputError
from tests.support.checkpoints import count_stored_results
from tests.support.tables import customers, problem_of, quick, readings


def test_running_again_resumes_and_another_study_is_refused(saved, tmp_path, monkeypatch):
    study, folder = saved
    out = shutil.copytree(folder / "out", tmp_path / "out")
    before = (out / "results.json").read_bytes()
    with pytest.raises(InputError, match="overwrite=True"):
        quick(folder / "in.csv", "churn", out=out, seed=1)
    with pytest.raises(InputError, match="no column"):
        quick(folder / "in.csv", "nothing", out=out, overwrite=True)
    assert (out / "results.json").read_bytes() == before
    with pytest.raises(InputError, match="overwrite=True"):
        quick(folder / "in.csv", "churn", out=out, threshold=0.2)
    with monkeypatch.context() as patch:
        patch.setattr(Store, "put", lambda *_: pytest.fail("A fold was fitted again."))
        assert quick(folder / "in.csv", "churn", out=out).score == study.score
        quick(folder / "in.csv", "churn", out=out, threshold=0.2, overwrite=True)
    quick(folder / "in.csv", "noise", out=out, overwrite=True)
    assert load_model(out).target == "noise"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 3}, "format version 3.*Upgrade"),
        ({"versions": {"scikit-learn": "1.2.0"}}, "saved with scikit-learn 1.2.0"),
        ({"inputs": 3}, "cannot be loaded"),
    ],
)
def test_a_model_that_cannot_be_read_rightly_is_refused(saved, tmp_path, change, message):
    out = shutil.copytree(saved[1] / "out", tmp_path / "out")
    rules = json.loads((out / "model.json").read_text())
    (out / "model.json").write_text(json.dumps(rules | change))
    with pytest.raises(InputError, match=message):
        load_model(out)


def test_what_a_killed_run_left_is_removed_but_not_what_a_live_one_writes(tmp_path):
    (tmp_path / ".writing-dead").mkdir()
    with StudyFolder(tmp_path, "a", False).replacing() as staging:
        StudyFolder(tmp_path, "a", False)
        assert list(tmp_path.iterdir()) == [staging]
        for name in RESULT_FILES:
            (staging / name).touch()


def test_the_users_own_model_resumes_under_another_time_limit(tmp_path):
    config = tmp_path / "models.toml"
    config.write_text('[models.own]\nestimator = "sklearn.linear_model.Ridge"')
    stored = []
    for max_time in (1000, 2000):
        quick(readings(), "y", config=config, models=(), max_time=max_time, out=tmp_path)
        stored.append(count_stored_results(next(tmp_path.glob("*.sqlite"))))
    assert stored[0] == stored[1] > 0


def test_a_foreign_type_needs_trust(saved, tmp_path):
    out = shutil.copytree(saved[1] / "out", tmp_path / "out")
    save_model(
        replace(saved[0].model, pipeline=make_pipeline(FunctionTransformer(json.dumps), None)), out
    )
    with pytest.raises(InputError, match=r"'json.dumps'.*trust="):
        load_model(out)
    assert load_model(out, trust=["json.dumps"]).pipeline[0].func is json.dumps


def test_neither_file_answers_without_the_other(saved, tmp_path):
    out = shutil.copytree(saved[1] / "out", tmp_path / "out")
    alone = skops.io.load(
        out / "model.skops", skops.io.get_untrusted_types(file=out / "model.skops")
    )
    assert (hasattr(alone, "predict"), "load_model" in alone["notice"]) == (False, True)
    save_model(saved[0].model, tmp_path)
    shutil.copy(tmp_path / "model.skops", out)
    with pytest.raises(InputError, match="belong to different models"):
        load_model(out)


@pytest.mark.parametrize("target", ["churn", "plan", "noise"])
@pytest.mark.parametrize("name", BUILT_IN)
def test_every_family_fits_every_kind_of_column_and_loads_again(saved, tmp_path, name, target):
    frame = customers()
    frame["remark"] = [f"called on day {n} about the bill and was told to wait" for n in range(120)]
    frame["town"] = [f"town {n % 12}" for n in range(120)]
    frame["rare"] = [1.0, 2.0] + [np.nan] * 118
    problem = problem_of(frame, target, models=(name,), split="random").take(np.arange(2, 120))
    (family,), _ = choose_families(problem)
    few = {key: 5 for key in ("max_iter", "n_estimators") if name not in ("linear", "svm")}
    model = family.pipeline[-1]
    model.set_params(**{key: value for key, value in few.items() if key in model.get_params()})
    ((pipeline,),) = StudyRunner(1, False, None).fit([family.pipeline], problem)
    save_model(replace(saved[0].model, pipeline=pipeline), tmp_path)
    loaded = load_model(tmp_path).pipeline
    assert loaded.predict(problem.X).tolist() == pipeline.predict(problem.X).tolist()
