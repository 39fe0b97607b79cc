"""A search's summary, and the edges of its grid."""

import pytest
from scipy.stats import loguniform, randint
from sklearn.base import BaseEstimator
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError

from foldwise import GridSearchCV, RandomizedSearchCV
from foldwise._search.summary import find_edges

X, y = load_iris(return_X_y=True)


class Peak(BaseEstimator):
    def __init__(self, peak=0, C=None, max_depth=None, l1_ratio=None, random_state=None):
        self.peak, self.C, self.max_depth = peak, C, max_depth
        self.l1_ratio, self.random_state = l1_ratio, random_state

    def fit(self, X, y=None):
        return self

    def score(self, X, y=None):
        values = (self.C, self.max_depth, self.l1_ratio, self.random_state)
        return -abs(next((value for value in values if value is not None), 1e9) - self.peak)


@pytest.mark.parametrize(
    ("peak", "space", "side"),
    [
        (500, {"C": [1, 100, 10]}, "highest"),
        (0, {"C": [1, 10, 100]}, "lowest"),
        (10, {"C": [1, 10, 100]}, None),
        (0, {"C": [1, 10]}, None),
        (0, {"C": [0, 1, 10]}, None),
        (0, {"max_depth": [1, 2, 3]}, None),
        (9, {"max_depth": [1, 2, 3, None]}, None),
        (9, {"l1_ratio": [0.1, 0.5, 1.0]}, None),
        (9, {"random_state": [1, 2, 3]}, None),
        (500, {"C": loguniform(1, 100)}, "highest"),
        (10, {"C": loguniform(1, 100)}, None),
        (500, {"max_depth": randint(2, 6)}, "highest"),
        (0, {"max_depth": randint(2, 6)}, "lowest"),
    ],
)
@pytest.mark.filterwarnings("ignore:The total space")
def test_the_summary_names_an_edge_that_could_be_moved(peak, space, side):
    search = RandomizedSearchCV(Peak(peak), space, n_iter=60, cv=2, random_state=0).fit(X)
    assert [edge.side for edge in find_edges(search)] == ([side] if side else [])
    assert ("at the edge" in search.summary()) == bool(side)


def test_an_unfitted_search_has_no_summary():
    with pytest.raises(NotFittedError):
        GridSearchCV(Peak(), {"C": [1]}).summary()
