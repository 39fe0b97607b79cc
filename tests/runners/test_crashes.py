"""Crashes, timeouts and Ctrl-C lose only the fits that they hit, in processes and on Dask."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import joblib
import numpy as np
import psutil
import pytest
from sklearn.exceptions import FitFailedWarning
from sklearn.pipeline import make_pipeline

from foldwise import GridSearchCV, HalvingGridSearchCV, cross_val_score, register_rule
from foldwise.sharing import FittedEstimator, Rule, registry
from tests.support.compare import assert_same_results
from tests.support.estimators import Logged, Threshold, notes, rows

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:One or more")]
X, y = rows()
GRID = {"cut": [0, 1, 2, 3]}


def assert_only_cut_one_failed(search, cause):
    with pytest.warns(FitFailedWarning, match=rf"(?s){cause}.*cut': 1"):
        scores = search.fit(X, y).cv_results_["mean_test_score"]
    assert np.isnan(scores).tolist() == [False, True, False, False]
    assert [failure.count for failure in search.failures_] == [search.cv]


class FitAllFirstRule(Rule):
    """Fits all its candidates before it yields any, as a forest's rule does."""

    parameters = frozenset(Threshold().get_params())

    def group(self, spec, terms):
        return ()

    def describe(self, spec):
        return "all at once"

    def fit(self, specs, training):
        models = [spec.build().fit(training.X, training.y) for spec in specs]
        yield from (FittedEstimator(i, model) for i, model in enumerate(models))


def test_a_segfault_fails_only_its_own_fits():
    pipeline = make_pipeline(Logged(), Threshold(trouble="segfault"))
    search = GridSearchCV(pipeline, {"threshold__cut": GRID["cut"]}, cv=2, n_jobs=2)
    assert_only_cut_one_failed(search, "died.*Segmentation")


def test_a_worker_killed_by_chance_loses_nothing(tmp_path):
    search = GridSearchCV(Threshold(trouble="kill once", log=tmp_path / "log"), GRID, n_jobs=2)
    assert_same_results(search.fit(X, y), GridSearchCV(Threshold(), GRID).fit(X, y))
    assert (tmp_path / "log.died").exists()


def test_a_death_is_raised_on_request():
    with pytest.raises(RuntimeError, match=r"(?s)died.*memory.*split 0"):
        cross_val_score(
            Threshold(1, "kill"),
            X,
            y,
            cv=[(range(30), range(30, 60))],
            n_jobs=2,
            error_score="raise",
        )


def test_a_hang_in_native_code_times_out_alone_even_in_a_group(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})
    register_rule(Threshold, FitAllFirstRule())
    search = GridSearchCV(Threshold(trouble="hang"), GRID, cv=2, n_jobs=2, fit_timeout=1.5)
    assert_only_cut_one_failed(search, "timed out")


def test_max_time_keeps_the_fully_evaluated_candidates():
    search = GridSearchCV(Threshold(pause=0.02), {"cut": range(2000)}, cv=2, max_time=1.5)
    with pytest.warns(UserWarning, match=r"\d+ of 2000 candidates were left out"):
        search.fit(X, y)
    done = search.cv_results_["params"]
    assert search.n_left_out_ == 2000 - len(done) > 0
    assert_same_results(
        search,
        GridSearchCV(Threshold(), {"cut": [params["cut"] for params in done]}, cv=2).fit(X, y),
    )


def test_max_time_stops_a_hanging_worker_and_says_when_nothing_finished():
    search = HalvingGridSearchCV(Threshold(1, "hang"), {"pause": [0, 0.1]}, n_jobs=2, max_time=0.5)
    with pytest.raises(TimeoutError, match="None of the 2 candidates"):
        search.fit(X, y)


def test_ample_time_changes_nothing():
    assert_same_results(
        GridSearchCV(Threshold(), GRID, max_time=600).fit(X, y),
        GridSearchCV(Threshold(), GRID).fit(X, y),
    )


def test_finished_candidates_can_be_read_after_ctrl_c():
    pipeline = make_pipeline(Logged(), Threshold(trouble="interrupt", trouble_at=2))
    search = GridSearchCV(pipeline, {"threshold__cut": [0, 1]}).fit(X, y)
    expected = search.cv_results_["mean_test_score"]
    with pytest.raises(KeyboardInterrupt):
        search.set_params(param_grid={"threshold__cut": GRID["cut"]}).fit(X, y)
    np.testing.assert_array_equal(search.cv_results_["mean_test_score"], expected)
    assert (search.n_left_out_, search.best_score_) == (2, expected.max())
    assert not hasattr(search, "best_estimator_")


SCRIPT = """
import sys, psutil
from foldwise import GridSearchCV
from tests.support.estimators import Threshold, rows
search = GridSearchCV(Threshold(trouble="hang", log=sys.argv[1]), {"cut": [0, 1]}, cv=2, n_jobs=2)
try:
    search.fit(*rows(50_000))
except KeyboardInterrupt:
    print(search.best_params_, psutil.Process().children())
"""


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_ending_the_parent_leaves_no_process_and_no_file(ending, tmp_path):
    log, scratch = tmp_path / "log", tmp_path / "scratch"
    scratch.mkdir()
    script = SCRIPT if ending == signal.SIGINT else SCRIPT.replace('trouble="hang"', "pause=600")
    parent = subprocess.Popen(
        [sys.executable, "-c", script, log],
        cwd=Path(__file__).parents[2],
        env={**os.environ, "TMPDIR": str(scratch)},
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    wait_until(lambda: len(notes(log)) == (4 if ending == signal.SIGINT else 2))
    assert list(scratch.iterdir())
    parent.send_signal(ending)
    output = parent.communicate(timeout=60)[0]
    assert output == ("{'cut': 0} []\n" if ending == signal.SIGINT else "")
    wait_until(lambda: all(is_gone(int(line.split()[-1])) for line in notes(log)))
    assert not list(scratch.iterdir())


def test_a_dask_worker_killed_midway_loses_nothing(client, tmp_path):
    pipeline = make_pipeline(Logged(), Threshold(trouble="kill once", log=tmp_path / "log"))
    grid = {"threshold__cut": GRID["cut"]}
    with joblib.parallel_config(backend="dask"):
        search = GridSearchCV(pipeline, grid, n_jobs=-1).fit(X, y)
    assert (tmp_path / "log.died").exists()
    assert_same_results(search, GridSearchCV(make_pipeline(Logged(), Threshold()), grid).fit(X, y))
    client.wait_for_workers(2)


def test_fit_timeout_holds_on_dask(client):
    with joblib.parallel_config(backend="dask"):
        search = GridSearchCV(Threshold(trouble="hang"), GRID, cv=2, n_jobs=-1, fit_timeout=1.5)
        assert_only_cut_one_failed(search, "timed out")


class Counted(np.ndarray):
    """An array that counts how often this process pickles it."""

    pickled = 0

    def __reduce_ex__(self, protocol):
        Counted.pickled += 1
        return np.asarray(self).__reduce_ex__(protocol)


@pytest.mark.parametrize("backend", ["loky", "dask"])
def test_the_data_is_sent_once_for_all_rounds(backend, client):
    Counted.pickled = 0
    with joblib.parallel_config(backend=backend):
        search = HalvingGridSearchCV(Threshold(), {"cut": range(9)}, cv=2, n_jobs=2, random_state=0)
        search.fit(rows(500)[0].view(Counted), rows(500)[1])
    assert search.n_iterations_ > 1
    assert Counted.pickled == 1


def test_on_dask_a_crashing_candidate_fails_alone(client):
    with joblib.parallel_config(backend="dask"):
        search = GridSearchCV(Threshold(trouble="segfault", pause=0.1), GRID, cv=2, n_jobs=-1)
        assert_only_cut_one_failed(search, "died.*Segmentation")
    client.wait_for_workers(2)


def test_on_dask_the_checkpoint_stays_with_the_client(client, tmp_path, monkeypatch):
    (tmp_path / "elsewhere").mkdir()
    before = client.run(os.getcwd).popitem()[1]
    client.run(os.chdir, tmp_path / "elsewhere")
    monkeypatch.chdir(tmp_path)
    with joblib.parallel_config(backend="dask"):
        search = GridSearchCV(Threshold(), GRID, cv=2)
        cross_val_score(search, X, y, n_jobs=-1, checkpoint="checkpoint.db")
    client.run(os.chdir, before)
    assert [file.name for file in tmp_path.rglob("*.db")] == ["checkpoint.db"]


def test_on_dask_every_worker_gets_work(client, tmp_path):
    with joblib.parallel_config(backend="dask"):
        cross_val_score(Threshold(log=tmp_path / "log"), X, y, n_jobs=-1)
    assert len({line.split()[-1] for line in notes(tmp_path / "log")}) == 2
