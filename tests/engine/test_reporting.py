"""The progress bar and the lines of ``verbose``."""

import sys

import pytest
from sklearn import model_selection

from foldwise import GridSearchCV
from foldwise._engine import progress
from tests.support.estimators import Threshold, rows


def search(**keywords):
    return GridSearchCV(Threshold(pause=0.02), {"cut": [0, 9]}, cv=2, **keywords).fit(*rows())


@pytest.fixture
def terminal(monkeypatch, capsys):
    monkeypatch.setattr(progress, "DELAY_SECONDS", 0)
    monkeypatch.setattr(progress, "is_interactive", lambda: True)


@pytest.mark.usefixtures("terminal")
def test_the_bar_shows_time_left_and_the_best_score(capsys):
    best = search().best_score_
    last = capsys.readouterr().err.split("\r")[-1]
    assert "4/4 fits" in last
    assert f"left, best {best:.4g}" in last
    search(progress=False)
    assert not capsys.readouterr().err


@pytest.mark.usefixtures("terminal")
def test_a_short_run_shows_no_bar(capsys, monkeypatch):
    monkeypatch.setattr(progress, "DELAY_SECONDS", 600)
    search()
    assert not capsys.readouterr().err


def test_the_bar_is_not_for_pipes(capsys, monkeypatch):
    monkeypatch.setattr(progress, "DELAY_SECONDS", 0)
    search()
    assert capsys.readouterr() == ("", "")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    search()
    assert "4/4 fits" in capsys.readouterr().err


@pytest.mark.parametrize("verbose", [1, 2, 3, 10])
@pytest.mark.parametrize("scoring", [None, ["accuracy", "f1"]])
def test_verbose_prints_scikit_learns_lines(verbose, scoring, capsys):
    printed = []
    for cls in (GridSearchCV, model_selection.GridSearchCV):
        keywords = {
            "verbose": verbose,
            "scoring": scoring,
            "refit": False,
            "return_train_score": True,
        }
        cls(Threshold(), {"cut": [0, 9]}, cv=2, **keywords).fit(*rows())
        printed.append(
            [line.partition("total time")[0] for line in capsys.readouterr().out.splitlines()]
        )
    assert printed[0] == printed[1]
