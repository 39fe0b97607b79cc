import numpy as np
import pytest
import scipy.stats
from sklearn.datasets import make_moons
from sklearn.svm import SVC

import foldwise
from foldwise import stats
from foldwise.stats.futility import clearly_behind

A = np.array([0.81, 0.79, 0.85, 0.80, 0.83, 0.78, 0.84, 0.82, 0.80, 0.86])
B = np.array([0.80, 0.80, 0.81, 0.77, 0.83, 0.75, 0.80, 0.83, 0.78, 0.82])


def test_the_corrected_test_gives_the_values_in_scikit_learns_example():
    # "Statistical comparison of models using grid search" prints t = 0.750, one-sided p = 0.227.
    X, y = make_moons(noise=0.352, random_state=1, n_samples=100)
    cv = foldwise.RepeatedStratifiedKFold(n_splits=10, n_repeats=10, random_state=0)
    rbf, linear = (
        foldwise.cross_val_score(SVC(kernel=kernel), X, y, cv=cv, scoring="roc_auc")
        for kernel in ("rbf", "linear")
    )
    test = stats.corrected_ttest(rbf, linear, 90, 10)
    assert (round(test.statistic, 3), round(test.p_value / 2, 3)) == (0.750, 0.227)


@pytest.mark.parametrize(
    ("n_train", "expected"),
    [
        (9, (0.8206843178467413, 0.17312749129364458, 0.0061881908596140844)),
        (4, (0.7641716957885449, 0.2165506156125815, 0.019277688598873577)),
    ],
)
def test_the_bayesian_test_gives_what_baycomp_gives(n_train, expected):
    # From baycomp 1.0.3: two_on_single(A, B, rope=0.01, runs=1), and with runs=2.
    assert stats.bayesian_ttest(A, B, n_train, 1) == pytest.approx(expected, abs=1e-12)


def test_holm_gives_what_statsmodels_gives():
    adjusted = stats.holm([0.01, 0.04, 0.03, 0.005, 0.5, 0.04])
    assert adjusted == pytest.approx([0.05, 0.12, 0.12, 0.03, 0.5, 0.12])
    assert list(stats.holm([0.6, 0.7])) == [1, 1]


def test_without_shared_rows_it_is_the_ordinary_paired_test():
    theirs = scipy.stats.ttest_rel(A, B)
    assert stats.corrected_ttest(A, B, 90, 0)[1:] == pytest.approx(theirs[:2])
    assert stats.corrected_interval(A - B, 90, 0) == pytest.approx(theirs.confidence_interval())


@pytest.mark.parametrize("hits", [0, 37, 100])
def test_folds_that_agree_get_wilsons_interval(hits):
    theirs = scipy.stats.binomtest(hits, 100).proportion_ci(method="wilson")
    ours = stats.corrected_interval([hits / 100] * 5, 80, 20, bounds=(0, 1))
    assert ours == pytest.approx(theirs)


def test_a_perfect_r2_gets_an_interval_of_some_width():
    low, high = stats.corrected_interval([1.0] * 5, 80, 20, bounds=(-np.inf, 1))
    assert low < high == 1


@pytest.mark.parametrize("seed", range(20))
def test_intervals_hold_the_mean_stay_in_range_and_agree_with_the_test(seed):
    rng = np.random.default_rng(seed)
    a, b = rng.beta(5, 0.5, (2, rng.integers(2, 30)))
    low, high = stats.corrected_interval(a, 80, 20, bounds=(0, 1))
    assert 0 <= low < a.mean() <= high <= 1
    p = stats.corrected_ttest(a, b, 80, 20).p_value
    ends = stats.corrected_interval(a - b, 80, 20, confidence=1 - p)
    assert min(map(abs, ends)) == pytest.approx(0, abs=1e-7)
    assert stats.bayesian_ttest(a, b, 4, 1) == pytest.approx(stats.bayesian_ttest(b, a, 4, 1)[::-1])


def test_scores_equal_but_for_rounding_do_not_differ():
    assert stats.corrected_ttest([0.1 + 0.2] * 5, [0.3] * 5, 4, 1).p_value == 1
    assert stats.bayesian_ttest(A, A, 4, 1) == (0, 1, 0)
    assert stats.corrected_ttest([1, 1], [0.5, 0.5], 4, 1).p_value == 0


def test_subtracting_the_selection_bias_leaves_equal_models_at_their_true_score():
    tables = np.random.default_rng(0).standard_normal((300, 5, 10))
    best = tables.mean(axis=2).max(axis=1)
    corrected = best - [stats.selection_bias(table, 1, 0) for table in tables]
    assert best.mean() > 0.3
    assert abs(corrected.mean()) < 0.06


def test_a_clear_winner_has_no_bias_even_beside_a_noisy_model():
    noisy = np.where(np.arange(10) == 3, -5000, A + 0.01)
    assert stats.selection_bias([A, B - 0.2, noisy], 9, 1) == 0


def test_a_race_seldom_drops_the_eventual_winner():
    rng = np.random.default_rng(0)
    tables = rng.standard_normal((300, 20, 10)) + np.linspace(0, 6, 20)[:, None]
    dropped = np.array([clearly_behind(table[:, :3], 10, 0.05) for table in tables])
    assert dropped[np.arange(300), tables.mean(axis=2).argmax(axis=1)].mean() < 0.05
    assert dropped.mean() > 0.6


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: stats.corrected_interval([0.5], 4, 1), "at least two"),
        (lambda: stats.corrected_interval([0.5, np.nan], 4, 1), "NaN"),
        (lambda: stats.corrected_interval(A, 4, 1, confidence=95), "such as 0.95"),
        (lambda: stats.corrected_interval(A, 0, 1), "numbers of rows"),
        (lambda: stats.corrected_ttest(A, B[:3], 4, 1), "same splits"),
        (lambda: stats.bayesian_ttest(A, B, 4, 1, rope=-1), "rope"),
        (lambda: stats.holm([2]), "between 0 and 1"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_repeats_need_not_narrow_the_interval():
    def width(scores, **keywords):
        return np.ptp(stats.corrected_interval(scores, 80, 20, **keywords))

    assert width(A[:5], credit_repeats=False) == width(A[:5])
    assert width(A, credit_repeats=False) == pytest.approx(width(A) * (0.45 / 0.35) ** 0.5)
