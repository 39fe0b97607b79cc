"""Fixtures for the tests of checkpoints."""

import multiprocessing

import pytest


@pytest.fixture
def log(tmp_path):
    return str(tmp_path / "log")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "checkpoint.db"


@pytest.fixture(scope="package")
def spawn():
    """Return a function that calls another in a new process, which has its imports done."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(
        [f"{__package__}.test_stale_scores", f"{__package__}.test_store"]
    )

    def start(target, *arguments):
        process = context.Process(target=target, args=arguments)
        process.start()
        return process

    return start
