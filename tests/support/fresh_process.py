"""Runs code in a new interpreter, which no other test has left a thread or an import in."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def python(code, **keywords):
    command = [sys.executable, "-W", "ignore", "-c", code]
    return subprocess.run(
        command, cwd=ROOT, capture_output=True, text=True, timeout=200, **keywords
    )
