"""The script in a report."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from tests.support.tables import customers, quick


def test_the_script_fits_the_same_model(saved):
    study, _ = saved
    names = {}
    exec(study.script, names)
    X = study.problem.X
    expected = study.model.pipeline.predict_proba(X)
    assert names["pipeline"].predict_proba(X) == pytest.approx(expected, abs=1e-3)


def test_the_script_imports_public_names_and_repeats_the_options():
    frame = customers().assign(w=1 + np.arange(120) % 3)
    options = {"weight": "w", "drop": "noise", "positive": "stayed", "missing": "Pro", "seed": 3}
    study = quick(frame, "churn", **options)
    assert [line for line in study.script.splitlines() if line.startswith("from foldwise")] == [
        "from foldwise import ReadOptions",
        "from foldwise.study import prepare",
    ]
    assert "._" not in study.script
    names = {"frame": frame}
    exec(study.script, names)
    assert names["problem"].settings == replace(study.problem.settings, models=())
    pd.testing.assert_frame_equal(names["problem"].X, study.problem.X)
