import pytest

from foldwise._rules.svm.rule import KERNELS


@pytest.fixture(autouse=True, scope="package")
def _kernels():
    assert KERNELS.load(), KERNELS.why_not
