import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    "module",
    [
        "model_selection.tests.test_search",
        "model_selection.tests.test_validation",
        "model_selection.tests.test_successive_halving",
        "feature_selection.tests.test_rfe",
        "feature_selection.tests.test_sequential",
    ],
)
def test_scikit_learns_own_tests_pass_with_our_names(module, tmp_path):
    settings = tmp_path / "pytest.ini"
    settings.touch()
    command = [sys.executable, "-m", "pytest", "-q", "-c", settings, "--disable-warnings"]
    command += ["-p", "tests.upstream.swap", "-p", "no:cacheprovider", "--tb=short"]
    done = subprocess.run(
        [*command, "--pyargs", f"sklearn.{module}"],
        cwd=Path(__file__).parents[2],
        env={**os.environ, "SCIPY_ARRAY_API": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-2000:]
    assert int(re.search(r"(\d+) passed", done.stdout)[1]) > 30
