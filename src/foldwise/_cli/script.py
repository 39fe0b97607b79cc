"""Runs a user's script as ``python`` would, with scikit-learn patched."""

import runpy
import sys
from collections.abc import Sequence
from pathlib import Path

import foldwise


def run_script(script: str, arguments: Sequence[str]) -> None:
    """Run it as ``__main__``. Its errors and its exit code are its own."""
    foldwise.patch_sklearn()
    sys.argv = [script, *arguments]
    sys.path.insert(0, str(Path(script).resolve().parent))
    runpy.run_path(script, run_name="__main__")
