import os
import pkgutil
import shutil
import subprocess
import sys
import threading
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import foldwise
from foldwise import cross_val_score, kernels
from foldwise.kernels import _cache as cache
from foldwise.kernels import _loader as loader
from foldwise.kernels.__main__ import PACKAGES
from foldwise.kernels._entries import Doubles, Entry
from foldwise.kernels._loader import Kernels
from tests.support.estimators import Threshold, rows

pytestmark = pytest.mark.slow


@pytest.fixture
def calls(monkeypatch, tmp_path):
    """Use an empty cache, and note what would have been compiled, and where."""
    seen = {"here": [], "elsewhere": threading.Semaphore(0)}
    monkeypatch.setenv("FOLDWISE_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(loader, "machine_code_of", seen["here"].append)
    monkeypatch.setattr(loader, "link", lambda *_: None)
    monkeypatch.setattr(loader, "_start_compiler", lambda *_, urgent: seen["elsewhere"].release())
    cache.cache_folder.cache_clear()
    yield seen
    cache.cache_folder.cache_clear()


def store_code(package="svm"):
    cache.is_writable(package)
    cache.write_code(cache.code_file(package), b"some code")


def test_small_work_starts_no_compiler(calls):
    assert not Kernels("svm", lambda: True).ready(loader.WORTH_COMPILING * 0.9)
    assert not calls["elsewhere"].acquire(blocking=False)


def test_small_work_loads_nothing_until_it_adds_up(calls):
    store_code()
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
    store_code()
    assert first.ready()


def test_without_a_cache_only_long_work_compiles(calls, tmp_path):
    (tmp_path / "cache").write_text("a file where the folder should be")
    kernels = Kernels("svm", lambda: True)
    assert not kernels.ready(5)
    assert kernels.ready(loader.WORTH_WAITING)
    assert calls["here"] == ["svm"]


def test_a_failed_self_check_is_final(calls):
    kernels = Kernels("svm", lambda: False)
    assert not kernels.load()
    assert not kernels.ready(1000)
    assert "does not reproduce" in kernels.why_not


def test_ctrl_c_stops_the_compiler_and_frees_its_claim(monkeypatch, tmp_path):
    monkeypatch.setenv("FOLDWISE_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(loader, "cache_folder", cache.cache_folder.__wrapped__)
    monkeypatch.setattr(cache, "cache_folder", cache.cache_folder.__wrapped__)
    assert not Kernels("svm", lambda: True).ready(1000)
    ((compiler, claim),) = (pair for pair in loader._compilers if pair[1].is_relative_to(tmp_path))
    with pytest.raises(KeyboardInterrupt):
        cross_val_score(Threshold(1, "interrupt"), *rows())
    assert compiler.returncode is not None
    assert not claim.exists()


@pytest.mark.parametrize("damage", [b"", b"other code"])
def test_a_damaged_cache_is_emptied_and_compiled_again(calls, damage):
    store_code()
    cache.code_file("svm").write_bytes(damage)
    assert not Kernels("svm", lambda: True).ready(1000)
    assert calls["elsewhere"].acquire(blocking=False)
    assert not cache.code_file("svm").exists()


def test_old_folders_are_removed_and_nothing_else(calls, tmp_path):
    names = ["svm-" + "0" * 16, "svm-" + "1" * 16, "trees-" + "0" * 16, "svm-notes"]
    for name in names:
        (tmp_path / "cache" / name).mkdir(parents=True)
        if name != names[1]:
            os.utime(tmp_path / "cache" / name, (0, 0))
    store_code()
    cache.mark_used("svm")
    assert [(tmp_path / "cache" / name).exists() for name in names] == [False, True, True, True]


def test_another_processor_gets_another_folder(calls, monkeypatch):
    here = cache.cache_folder("svm")
    monkeypatch.setenv("NUMBA_CPU_NAME", "generic")
    monkeypatch.setattr(cache, "processor", cache.processor.__wrapped__)
    assert cache.cache_folder.__wrapped__("svm") != here


@pytest.mark.parametrize(
    ("error", "raised"), [("ImportError", loader.CannotCompile), ("TypeError", RuntimeError)]
)
def test_a_compiler_that_fails_says_why(monkeypatch, tmp_path, error, raised):
    (tmp_path / "numba.py").write_text(f"raise {error}('not with this NumPy')")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(raised, match="not with this NumPy"):
        loader._compile_and_wait("svm", tmp_path / "code")


@pytest.mark.parametrize("array", [np.zeros(4, np.float32), np.zeros(8)[::2]])
def test_an_entry_refuses_an_array_that_it_would_misread(array):
    with pytest.raises(TypeError, match="contiguous array of float64"):
        Entry("module.function", Doubles).bind(array)


def test_the_command_compiles_every_package():
    found = {each.name[1:] for each in pkgutil.iter_modules(kernels.__path__) if each.ispkg}
    assert set(PACKAGES) == found - {"compiled"}


def test_a_read_only_cache_serves_a_copy_of_the_install_with_other_dates(tmp_path):
    loader.machine_code_of("svm")
    folder = cache.cache_folder("svm")
    shutil.copytree(folder, tmp_path / "cache" / folder.name)
    source = Path(foldwise.__file__).parent
    shutil.copytree(source, tmp_path / "site" / "foldwise", copy_function=shutil.copyfile)
    # Permissions do not bind the superuser, so writing is refused in the interpreter.
    code = """
import os, sys
def refuse(event, arguments):
    writes = event == "os.mkdir" or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR))
    if writes and str(arguments[0]).startswith(os.environ["FOLDWISE_CACHE_DIR"]):
        raise PermissionError
sys.addaudithook(refuse)
from foldwise._rules.svm.rule import KERNELS
assert KERNELS.ready(1)
from foldwise.kernels._svm import training
assert "site" in training.__file__ and "numba" not in sys.modules
"""
    places = {"PYTHONPATH": str(tmp_path / "site"), "FOLDWISE_CACHE_DIR": str(tmp_path / "cache")}
    subprocess.run([sys.executable, "-c", code], env={**os.environ, **places}, check=True)


def test_only_long_work_on_few_cores_waits_for_the_compiler(calls, monkeypatch):
    compiler = mock.Mock(**{"poll.return_value": None})
    monkeypatch.setattr(loader, "_compilers", [(compiler, cache.cache_folder("svm") / "claim")])
    assert not Kernels("svm", lambda: True).ready(2.5 * loader.WORTH_WAITING_PER_CORE)
    assert not loader.wait_for_compilers(n_cores=3)
    assert loader.wait_for_compilers(n_cores=2)
    compiler.wait.assert_called_once()
