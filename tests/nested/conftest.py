import pytest

from tests.support.nested import Spy


@pytest.fixture(autouse=True)
def _forget_spies():
    Spy.fits.clear()
    Spy.asked.clear()
