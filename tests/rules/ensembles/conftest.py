import pytest
from threadpoolctl import threadpool_limits

from foldwise._rules.trees.factory import KERNELS


@pytest.fixture(params=["kernel", "plain"])
def _either_builder(request, monkeypatch):
    compiled = request.param == "kernel"
    assert not compiled or KERNELS.load()
    monkeypatch.setattr(KERNELS, "ready", lambda seconds=0.0: compiled)


@pytest.fixture(autouse=True, scope="module")
def _one_thread():
    with threadpool_limits(1):
        yield
