"""Patching scikit-learn, running a script under the patch, and going back."""

import pickle
import subprocess
import sys
import textwrap

import numpy as np
import pytest
from lightgbm import LGBMClassifier
from sklearn import feature_selection, model_selection
from sklearn.datasets import load_iris
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC

import foldwise

pytestmark = pytest.mark.slow

X, y = load_iris(return_X_y=True, as_frame=True)
GRID = {"C": [0.1, 1, 10]}


def python(folder, code, *command):
    (folder / "script.py").write_text(textwrap.dedent(code))
    command = [sys.executable, *(command or [folder / "script.py"])]
    return subprocess.run(command, capture_output=True, text=True)


def test_the_patch_covers_every_name_that_we_replace_and_is_undone():
    modules = model_selection, feature_selection
    with foldwise.patch_sklearn():
        with foldwise.patch_sklearn():
            pass
        for module in modules:
            for name in set(module.__all__) & set(foldwise.__all__):
                assert getattr(module, name) is getattr(foldwise, name)
        with foldwise.unpatch_sklearn():
            assert model_selection.cross_validate is not foldwise.cross_validate
        assert model_selection.cross_validate is foldwise.cross_validate
    for module in modules:
        assert all(
            getattr(module, name).__module__.startswith("sklearn") for name in module.__all__
        )


def test_scikit_learn_itself_keeps_its_own_names(tmp_path):
    code = """
        import sys, foldwise
        foldwise.patch_sklearn()
        from sklearn.experimental import enable_halving_search_cv
        from sklearn import model_selection, svm, datasets, utils
        assert model_selection.HalvingGridSearchCV is foldwise.HalvingGridSearchCV
        utils.all_estimators()
        search = model_selection.GridSearchCV(svm.SVC(), {"C": [1, 2]})
        foldwise.nested_cv(search, *datasets.load_iris(return_X_y=True), cv=2)
        foldwise.unpatch_sklearn()
        for name, module in list(sys.modules.items()):
            for value in vars(module).values() if name.startswith("sklearn") else ():
                assert not str(getattr(value, "__module__", "")).startswith("foldwise"), name
        """
    done = python(tmp_path, code)
    assert done.returncode == 0, done.stderr


def test_a_script_runs_unedited(tmp_path):
    (tmp_path / "helper.py").write_text("from sklearn.model_selection import GridSearchCV\n")
    code = """
        import sys
        from helper import GridSearchCV
        from sklearn import datasets, svm
        class Mine(svm.SVC): ...
        if __name__ == "__main__":
            search = GridSearchCV(Mine(), {"C": [1, 9]}, n_jobs=2)
            print(search.fit(*datasets.load_iris(return_X_y=True)).plan_.n_candidates, sys.argv[1:])
            sys.exit(3)
        """
    done = python(tmp_path, code, "-m", "foldwise", "run", tmp_path / "script.py", "--help", "a b")
    assert (done.returncode, done.stdout) == (3, "2 ['--help', 'a b']\n"), done.stderr


def test_a_scripts_error_and_a_missing_script(tmp_path):
    failed = python(tmp_path, "1 / 0", "-m", "foldwise", "run", tmp_path / "script.py")
    assert failed.returncode == 1
    assert 'script.py", line 1' in failed.stderr
    absent = python(tmp_path, "", "-m", "foldwise", "run", "absent.py")
    assert absent.returncode == 2
    assert "There is no file absent.py" in absent.stderr


def searches():
    stopped = foldwise.EarlyStopping(LGBMClassifier(verbose=-1), patience=2)
    steps = [
        ("select", foldwise.RFECV(RidgeClassifier())),
        ("model", foldwise.GridSearchCV(SVC(), GRID)),
    ]
    simplest = foldwise.one_standard_error("C", metric="f1_macro")
    yield foldwise.GridSearchCV(SVC(), GRID, scoring=["accuracy", "f1_macro"], refit=simplest)
    yield foldwise.RandomizedSearchCV(SVC(), GRID, n_iter=2)
    yield foldwise.HalvingGridSearchCV(SVC(), GRID)
    yield foldwise.RacingSearchCV(SVC(), GRID)
    yield foldwise.BayesSearchCV(SVC(), {"C": (0.1, 10.0)}, n_iter=3)
    yield foldwise.GridSearchCV(Pipeline(steps), {"select__step": [1, 2]}, cv=2)
    yield foldwise.GridSearchCV(Pipeline([("model", SVC())]), {"model": [stopped]}, cv=2)


@pytest.mark.parametrize("search", list(searches()), ids=lambda search: type(search).__name__)
def test_a_converted_search_holds_nothing_of_ours(search):
    saved = pickle.dumps(search.fit(X, y).to_sklearn())
    assert b"foldwise" not in saved
    loaded = pickle.loads(saved)
    np.testing.assert_array_equal(loaded.predict(X), search.predict(X))
    assert loaded.cv_results_.keys() == search.cv_results_.keys()
    assert (loaded.score(X, y), loaded.best_score_) == (search.score(X, y), search.best_score_)
    assert loaded.feature_names_in_.tolist() == search.feature_names_in_.tolist()
    assert loaded.fit(X, y).best_score_ > 0.8
