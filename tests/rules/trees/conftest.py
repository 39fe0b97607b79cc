from collections import Counter

import pytest

from foldwise._rules.trees import builders, nursery


@pytest.fixture
def grown(monkeypatch):
    """Load the kernel, and count the trees that each builder grows."""
    assert nursery.KERNELS.load()
    counts = Counter()
    plainly, in_kernel = nursery.grow_plainly, builders.RankedFold.grow

    def count_plain(fold, recipe, seeds):
        counts["plain"] += len(seeds)
        return plainly(fold, recipe, seeds)

    def count_kernel(self, recipe, seeds, check, any_order=False):
        counts["any order" if any_order else "kernel"] += len(seeds)
        return in_kernel(self, recipe, seeds, check, any_order)

    monkeypatch.setattr(nursery, "grow_plainly", count_plain)
    monkeypatch.setattr(builders.RankedFold, "grow", count_kernel)
    return counts


@pytest.fixture(params=["kernel", "plain"])
def builder(request, grown, monkeypatch):
    """Run a test with the kernel and without it."""
    if request.param == "plain":
        monkeypatch.setattr(nursery.KERNELS, "ready", lambda seconds=0.0: False)
    return request.param
