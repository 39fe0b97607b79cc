"""An unsupported release of scikit-learn gets a clear error."""

from tests.support.fresh_process import python


def test_an_unsupported_scikit_learn_is_named():
    done = python(
        "import sklearn; sklearn.__version__ = '1.5.2'; from foldwise import GridSearchCV"
    )
    assert "supports scikit-learn 1.8 to 1.10, but 1.5.2 is installed. Run" in done.stderr
