import sys
from collections import Counter

import pytest

from foldwise._rules.trees.factory import KERNELS, Builder, TreeFactory

_NAMES = {Builder.SKLEARN: "plain", Builder.KERNEL: "kernel", Builder.KERNEL_ANY_ORDER: "any order"}


@pytest.fixture
def grown(monkeypatch):
    """Load the kernel, and count the trees that each builder grows."""
    assert KERNELS.load()
    counts, grow = Counter(), TreeFactory.grow_from_seeds

    def count(self, params, builder, sampling, seeds):
        if sys._getframe(1).f_code.co_name != "_grows_same_tree":  # The self-check.
            counts[_NAMES[builder]] += len(seeds)
        return grow(self, params, builder, sampling, seeds)

    monkeypatch.setattr(TreeFactory, "grow_from_seeds", count)
    return counts


@pytest.fixture(params=["kernel", "plain"])
def builder(request, grown, monkeypatch):
    """Run a test with the kernel and without it."""
    if request.param == "plain":
        monkeypatch.setattr(KERNELS, "ready", lambda seconds=0.0: False)
    return request.param


@pytest.fixture(autouse=True)
def _no_tree_is_too_small_for_the_rule(monkeypatch):
    monkeypatch.setattr("foldwise._rules.trees.rules._TINY_VALUES", 0)
