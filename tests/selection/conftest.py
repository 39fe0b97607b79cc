import pytest

from tests.selection.support import Spy


@pytest.fixture(autouse=True)
def _forget_spies():
    Spy.fits.clear()
    Spy.asked.clear()
