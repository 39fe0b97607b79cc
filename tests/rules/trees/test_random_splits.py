"""The kernel grows scikit-learn's extra trees, bit for bit."""

from functools import partial

import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from tests.support.trees import assert_matches_plain_fits, make_data, random_case

CLASSES = [
    partial(ExtraTreesClassifier, n_estimators=3),
    partial(ExtraTreesRegressor, n_estimators=3),
    partial(DecisionTreeClassifier, splitter="random"),
    partial(DecisionTreeRegressor, splitter="random"),
]


@pytest.fixture(autouse=True)
def only_the_kernel(grown):
    yield
    assert set(grown) == {"kernel"}


@pytest.mark.filterwarnings("ignore:Using the fractional value")
@pytest.mark.parametrize("seed", range(400))
def test_random_parameters_on_awkward_data(seed):
    template, X, y, fit_params = random_case(seed, CLASSES)
    X_test, _ = make_data(seed + 1, 50)
    assert_matches_plain_fits(template, {}, X, y, X_test, fit_params=fit_params)


@pytest.mark.parametrize("n_rows", [2, 15, 16, 17, 63, 64, 65, 128, 129, 5000])
def test_sizes_around_a_word(n_rows):
    X, y = make_data(n_rows, n_rows, None)
    assert_matches_plain_fits(ExtraTreesRegressor(8, random_state=0), {}, X, y)


@pytest.mark.parametrize("n_rows", [16, 64, 128])
@pytest.mark.parametrize("sign", [1, -1])
def test_rows_that_are_all_or_never_on_the_wrong_side(n_rows, sign):
    X = sign * np.arange(n_rows)[:, None] // [1, n_rows // 2, n_rows - 1]
    y = np.random.default_rng(0).normal(size=n_rows)
    assert_matches_plain_fits(ExtraTreesRegressor(20, random_state=0), {}, X, y)


@pytest.mark.parametrize("cls", CLASSES)
def test_thresholds_between_neighbouring_floats(cls):
    steps = np.random.default_rng(0).integers(0, 4, (200, 4))
    X = (np.float32([4, -4, 1e30, -1e30]).view(np.int32) + steps).astype(np.int32).view(np.float32)
    assert_matches_plain_fits(cls(random_state=0), {}, X, np.arange(200) % 3)


@pytest.mark.parametrize("cls", CLASSES[2:])
def test_both_splitters_in_one_grid(cls):
    grid = {"splitter": ["best", "random"], "max_depth": [3, None]}
    assert_matches_plain_fits(cls(random_state=0), grid, *make_data(0))


@pytest.mark.parametrize(("cls", "n_classes"), [(CLASSES[0], 3), (CLASSES[1], None)])
def test_growth_resumes_after_any_column(cls, n_classes, monkeypatch):
    monkeypatch.setattr("foldwise.kernels._trees.builder.VALUES_PER_SLICE", 1)
    assert_matches_plain_fits(cls(random_state=0), {}, *make_data(0, 300, n_classes))
