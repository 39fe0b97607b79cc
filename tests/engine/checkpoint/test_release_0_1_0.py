"""A checkpoint written by release 0.1.0 opens, and loses nothing.

Its scores are not served, because the library's version is part of every result's key.
"""

import json
import lzma
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from sklearn import model_selection

import foldwise
from foldwise._engine.checkpoint import codec
from foldwise._engine.checkpoint.store import open_store
from tests.fixtures.checkpoints import make
from tests.support.checkpoints import count_stored_results
from tests.support.compare import assert_same_results

FOLDER = Path(make.__file__).parent
N_GRID_FITS, N_SHUFFLED_FITS = 9, 2


def entries(path):
    with closing(sqlite3.connect(path)) as db:
        return set(db.execute("SELECT key, value, crc FROM entries"))


@pytest.fixture
def old(path):
    """Put a copy of the checkpoint at `path`, and return its entries."""
    path.write_bytes(lzma.decompress((FOLDER / "0.1.0.sqlite.xz").read_bytes()))
    assert count_stored_results(path) == N_GRID_FITS + N_SHUFFLED_FITS
    return entries(path)


def test_every_entry_can_be_read(old, path):
    with open_store(path) as store:
        values = store.get([key for key, _, _ in old])
    assert values == {key: value for key, value, _ in old}
    records = [json.loads(text) for text in values.values() if b"fit_time" in text]
    expected = make.grid_search(model_selection).cv_results_
    grid_scores = {score for i in range(3) for score in expected[f"split{i}_test_score"]}
    assert grid_scores <= {codec.decode(record["test"]) for record in records}


def test_a_search_computes_its_own_scores_and_keeps_the_old_entries(old, path):
    search = make.grid_search(foldwise, checkpoint=path)
    assert_same_results(search, make.grid_search(model_selection))
    assert "checkpoint" not in str(search.plan_)
    assert count_stored_results(path) == 2 * N_GRID_FITS + N_SHUFFLED_FITS
    again = make.grid_search(foldwise, checkpoint=path)
    assert f"{N_GRID_FITS} scores came from the checkpoint" in again.plan_.shared
    assert_same_results(again, search)
    assert old < entries(path)


def test_an_unseeded_split_computes_its_own_scores_and_keeps_the_old_entries(old, path):
    ours = make.cross_validate(foldwise, foldwise.KFold(2, shuffle=True), checkpoint=path)
    splits = list(zip(ours["indices"]["train"], ours["indices"]["test"], strict=True))
    theirs = make.cross_validate(model_selection, splits)
    np.testing.assert_array_equal(ours["test_score"], theirs["test_score"])
    assert count_stored_results(path) == N_GRID_FITS + 2 * N_SHUFFLED_FITS
    assert old < entries(path)
