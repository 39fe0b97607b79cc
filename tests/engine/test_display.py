import sys
import types
import warnings

import pytest
from sklearn import model_selection
from sklearn.exceptions import FitFailedWarning

from foldwise import GridSearchCV, cross_val_score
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


def test_the_bar_is_for_terminals_and_notebooks_only(capsys, monkeypatch):
    monkeypatch.setattr(progress, "DELAY_SECONDS", 0)
    search()
    assert capsys.readouterr() == ("", "")
    shell = types.SimpleNamespace(kernel=object())
    monkeypatch.setitem(sys.modules, "IPython", types.SimpleNamespace(get_ipython=lambda: shell))
    search()
    assert "4/4 fits" in capsys.readouterr().err


@pytest.mark.parametrize("verbose", [1, 2, 3, 10])
@pytest.mark.parametrize("scoring", [None, ["accuracy", "f1"]])
def test_verbose_prints_scikit_learns_lines(verbose, scoring, capsys):
    printed = []
    for kind in (GridSearchCV, model_selection.GridSearchCV):
        keywords = {
            "verbose": verbose,
            "scoring": scoring,
            "refit": False,
            "return_train_score": True,
        }
        kind(Threshold(), {"cut": [0, 9]}, cv=2, **keywords).fit(*rows())
        printed.append(
            [line.partition("total time")[0] for line in capsys.readouterr().out.splitlines()]
        )
    assert printed[0] == printed[1]


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_warnings_are_summed_up_once_by_cause(n_jobs):
    with pytest.warns(RuntimeWarning, match=r"(?s)shaky.*In 3 fits.*'cut': 1") as caught:
        fitted = GridSearchCV(
            Threshold(trouble="warn"), {"cut": [0, 1]}, cv=3, n_jobs=n_jobs, refit=False
        ).fit(*rows())
    assert len(caught) == 1
    (notice,) = fitted.warnings_
    assert (notice.category, notice.count, notice.example) == (RuntimeWarning, 3, {"cut": 1})


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_the_users_warning_filters_hold_inside_fits(n_jobs):
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        with pytest.raises(RuntimeWarning, match="shaky"):
            cross_val_score(Threshold(1, "warn"), *rows(), error_score="raise", n_jobs=n_jobs)
        warnings.filterwarnings("ignore", "shaky")
        filters = list(warnings.filters)
        cross_val_score(Threshold(1, "warn"), *rows(), error_score="raise", n_jobs=n_jobs)
        assert warnings.filters == filters


@pytest.mark.filterwarnings("ignore:One or more")
def test_failures_are_summed_up_once_by_cause():
    with pytest.warns(
        FitFailedWarning, match=r"(?s)3 fits failed with.*For example with {'cut': 1}"
    ):
        fitted = GridSearchCV(Threshold(trouble="raise"), {"cut": [0, 1]}, cv=3).fit(*rows())
    (failure,) = fitted.failures_
    assert (failure.count, failure.example) == (3, {"cut": 1})
    assert "ArithmeticError" in failure.message
