"""The checkpoint file: its format, and what happens when it is bad, shared or cannot grow."""

import resource
import signal
import sqlite3
from contextlib import closing

import pytest

from foldwise import CheckpointError
from foldwise._engine.checkpoint.store import open_store
from tests.support.checkpoints import count_stored_results, fit_slow_search, slow_search
from tests.support.compare import assert_same_results
from tests.support.estimators import rows

X, y = rows()


def test_format_one_is_what_the_manual_says(path):
    with open_store(path) as store:
        store.put({b"key": b"value"})
    with closing(sqlite3.connect(path)) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (1,)
        assert db.execute("PRAGMA application_id").fetchone() == (0x666F6C64,)
        assert db.execute("SELECT key, value FROM entries").fetchall() == [(b"key", b"value")]


def test_several_processes_share_one_file(spawn, log, path):
    children = [spawn(fit_slow_search, log, path) for _ in range(3)]
    for child in children:
        child.join()
    assert [child.exitcode for child in children] == [0, 0, 0]
    assert count_stored_results(path) == 36
    assert_same_results(slow_search(log, path).fit(X, y), slow_search(None, None).fit(X, y))


def spoil(path, how):
    if how == "text":
        path.write_text("a,b\n1,2\n")
        return
    if how != "foreign":
        slow_search(None, path).fit(X, y)
    content = path.read_bytes() if path.exists() else b""
    if how in ("foreign", "newer"):
        with closing(sqlite3.connect(path)) as db:
            db.execute("CREATE TABLE t (a)" if how == "foreign" else "PRAGMA user_version = 2")
    elif how == "cut short":
        path.write_bytes(content[: len(content) // 2 + 7])
    else:
        path.write_bytes(content.replace(b'"test": 0.', b'"test": 1.'))


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ("text", "not a foldwise checkpoint"),
        ("foreign", "not a foldwise checkpoint"),
        ("newer", "format version 2.*Upgrade"),
        ("cut short", "damaged"),
        ("altered", "damaged"),
    ],
)
def test_a_bad_file_gets_a_clear_error_and_is_left_untouched(how, message, path):
    spoil(path, how)
    before = path.read_bytes()
    with pytest.raises(CheckpointError, match=message):
        slow_search(None, path).fit(X, y)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_a_folder_is_no_checkpoint(tmp_path):
    with pytest.raises(CheckpointError, match="cannot be opened"):
        slow_search(None, tmp_path).fit(X, y)


def fill_the_disk(path):
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (120_000, 120_000))
    with pytest.warns(RuntimeWarning, match="cannot be written"):
        assert_same_results(slow_search(None, path).fit(X, y), slow_search(None, None).fit(X, y))


def test_a_full_disk_loses_no_stored_result_and_not_the_run(spawn, path):
    slow_search(None, path).set_params(param_grid={"threshold__cut": [0, 1]}).fit(X, y)
    child = spawn(fill_the_disk, path)
    child.join()
    assert child.exitcode == 0
    assert 6 <= count_stored_results(path) < 36
    assert_same_results(slow_search(None, path).fit(X, y), slow_search(None, None).fit(X, y))
