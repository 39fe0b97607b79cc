import threading

import pytest

from foldwise import cross_val_score
from foldwise.kernels import cache, loader
from foldwise.kernels.loader import Kernels
from tests.estimators import Threshold, rows


@pytest.fixture
def calls(monkeypatch, tmp_path):
    """Use an empty cache, and note what would have been compiled, and where."""
    seen = {"here": [], "elsewhere": threading.Semaphore(0)}
    monkeypatch.setenv("FOLDWISE_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(loader, "build", seen["here"].append)
    monkeypatch.setattr(loader, "_start_compiler", lambda *_: seen["elsewhere"].release())
    cache.cache_folder.cache_clear()
    yield seen
    cache.cache_folder.cache_clear()


def test_small_work_loads_nothing_until_it_adds_up(calls):
    cache.is_writable("svm")
    loader._stamp("svm").touch()
    kernels = Kernels("svm", lambda: True)
    assert [kernels.ready(loader.WORTH_LOADING * 0.4) for _ in range(3)] == [False, False, True]
    assert calls["here"] == ["svm"]


def test_nobody_waits_for_the_compiler_and_only_one_starts(calls):
    first, second = Kernels("svm", lambda: True), Kernels("svm", lambda: True)
    assert not first.ready(1000)
    assert not second.ready(1000)
    assert calls["elsewhere"].acquire(timeout=60)
    assert not calls["elsewhere"].acquire(blocking=False)
    assert not calls["here"]
    loader._stamp("svm").touch()
    assert first.ready()


def test_without_a_cache_only_long_work_compiles(calls, tmp_path):
    (tmp_path / "cache").write_text("a file where the folder should be")
    kernels = Kernels("svm", lambda: True)
    assert not kernels.ready(5)
    assert kernels.ready(loader.WORTH_WAITING)
    assert calls["here"] == ["svm"]


def test_a_failed_proof_is_final(calls):
    kernels = Kernels("svm", lambda: False)
    assert not kernels.load()
    assert not kernels.ready(1000)
    assert "does not reproduce" in kernels.why_not


def test_ctrl_c_stops_the_compiler_and_frees_its_claim(monkeypatch, tmp_path):
    monkeypatch.setenv("FOLDWISE_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(loader, "cache_folder", cache.cache_folder.__wrapped__)
    monkeypatch.setattr(cache, "cache_folder", cache.cache_folder.__wrapped__)
    assert not Kernels("svm", lambda: True).ready(1000)
    ((compiler, claim),) = (each for each in loader._compilers if each[1].is_relative_to(tmp_path))
    with pytest.raises(KeyboardInterrupt):
        cross_val_score(Threshold(1, "interrupt"), *rows())
    assert compiler.returncode is not None
    assert not claim.exists()
