"""The script in a report."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from tests.support.tables import customers, quick


@pytest.mark.slow
def test_the_script_runs_from_anywhere_and_gives_the_same_score_and_threshold(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    customers().to_csv("in.csv", index=False)
    study = quick("in.csv", "churn", recall_at_least=0.8)
    done = subprocess.run(
        [sys.executable, "-c", study.script], cwd="/", capture_output=True, text=True
    )
    printed = dict(line.split() for line in done.stdout.splitlines())
    assert float(printed["score"]) == pytest.approx(study.score)
    assert float(printed["threshold"]) == pytest.approx(study.model.threshold)


def test_the_script_imports_public_names_and_repeats_the_options(monkeypatch, tmp_path):
    frame = customers().assign(w=1 + np.arange(120) % 3)
    options = {"weight": "w", "drop": "noise", "positive": "stayed", "missing": "Pro", "seed": 3}
    study = quick(frame, "churn", cost=(1, 4), **options)
    assert "from foldwise import ReadOptions, select\n" in study.script
    assert "._" not in study.script
    frame.to_parquet(tmp_path / "rows.parquet")
    monkeypatch.setattr(sys, "argv", ["script.py", str(tmp_path / "rows.parquet")])
    for names in ({"frame": frame}, {}):
        exec(study.script, names)
        assert names["problem"].settings == study.problem.settings
        pd.testing.assert_frame_equal(names["problem"].X, X := study.problem.X)
        expected = study.model.pipeline.predict_proba(X)
        assert names["pipeline"].predict_proba(X) == pytest.approx(expected, abs=1e-3)
