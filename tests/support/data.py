"""The public data files, which lie beside the checkout if they are there at all."""

import os
from pathlib import Path

import pytest

FOLDER = Path(os.environ.get("FOLDWISE_DATA", Path(__file__).parents[3] / "shared" / "data"))


def shared_file(name):
    """Return the file's path, or skip the test."""
    if not (FOLDER / name).exists():
        pytest.skip(f"{name} is not in {FOLDER}")
    return FOLDER / name
