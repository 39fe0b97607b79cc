import io

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.stats import loguniform
from sklearn import metrics, model_selection
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC

import foldwise
from tests.support.nested import BINARY, DIABETES, IRIS

GRID = {"C": [100, 0.01, 1], "gamma": [0.01, 1]}
ODD = r"<b>$\oops$"


@pytest.fixture
def ax():
    figure = Figure(layout="constrained")
    yield figure.subplots()
    figure.savefig(io.BytesIO(), format="png", dpi=30)  # Bad text fails only when it is drawn.


@pytest.fixture(scope="module")
def search():
    return foldwise.GridSearchCV(SVC(), GRID).fit(*IRIS)


@pytest.fixture(scope="module")
def comparison():
    families = {ODD: foldwise.GridSearchCV(SVC(), GRID, cv=2), "bad": SVC(C=-1)}
    return foldwise.compare(families, BINARY[0], np.array([ODD, "yes"])[BINARY[1]], cv=3)


def table_of(search):
    return search.cv_results_["mean_test_score"].reshape(3, 2)[[1, 2, 0]]


def test_a_parameters_line_follows_the_best_at_each_value(search, ax):
    assert foldwise.plot_parameter(search, ax=ax) is ax
    assert list(ax.lines[0].get_xdata()) == [0.01, 1, 100]
    assert ax.lines[0].get_ydata() == pytest.approx(table_of(search).max(axis=1))
    assert ax.get_xscale() == "log"


def test_a_heat_map_holds_the_mean_scores(search, ax):
    foldwise.plot_heatmap(search, "gamma", "C", ax=ax)
    np.testing.assert_array_equal(ax.images[0].get_array(), table_of(search))
    assert [text.get_text() for text in ax.get_yticklabels()] == ["0.01", "1", "100"]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("plot", [foldwise.plot_parameter, foldwise.plot_heatmap])
@pytest.mark.parametrize(
    "search",
    [
        model_selection.GridSearchCV(SVC(), [{"C": [1, 2], "gamma": ["auto", 1]}, {"degree": [2]}]),
        foldwise.GridSearchCV(SVC(), {"C": [-1, 1], "class_weight": [None, {0: 2}]}),
        foldwise.GridSearchCV(SVC(), GRID, scoring=["accuracy", "f1_macro"], refit=False),
        foldwise.RandomizedSearchCV(
            SVC(), dict.fromkeys(GRID, loguniform(0.01, 9)), random_state=0
        ),
        foldwise.RacingSearchCV(SVC(), GRID),
        foldwise.HalvingGridSearchCV(SVC(), GRID, random_state=0),
    ],
)
def test_every_kind_of_search_can_be_drawn(search, plot, ax):
    assert plot(search.fit(*IRIS), ax=ax).has_data()


def test_the_leaderboard_shows_intervals_and_failures(comparison, ax):
    comparison.plot(ax)
    assert tuple(ax.lines[0].get_xdata()) == comparison.best.interval
    assert ax.texts[-1].get_text() == "failed"


def test_the_confusion_matrix_counts_out_of_fold_predictions(comparison, ax):
    foldwise.plot_confusion(comparison, ax=ax)
    expected = metrics.confusion_matrix(comparison.best.y_true, comparison.best.predictions)
    assert [int(text.get_text()) for text in ax.texts] == list(expected.ravel())


@pytest.mark.parametrize("positive", [None, ODD])
def test_the_roc_curve_has_the_pooled_area(comparison, positive, ax):
    foldwise.plot_roc(comparison, positive=positive, ax=ax)
    expected = metrics.roc_auc_score(comparison.best.y_true, comparison.best.decisions)
    assert metrics.auc(*ax.lines[0].get_data()) == pytest.approx(expected)


def test_predictions_are_drawn_against_their_own_rows(ax):
    result = foldwise.nested_cv(Ridge(), *DIABETES, cv=foldwise.TimeSeriesSplit(3))
    dots = foldwise.plot_predictions(result, ax=ax).collections[0].get_offsets()
    assert set(map(tuple, dots)) == set(zip(DIABETES[1][112:], result.predictions, strict=True))


def test_the_diagram_of_folds_marks_the_test_rows(comparison, ax):
    roles = foldwise.plot_folds(comparison, ax=ax).images[0].get_array()
    for row, (_, test) in zip(roles, comparison.best.splits, strict=True):
        assert list(np.flatnonzero(row == 2)) == list(test)


def test_a_learning_curve_draws_the_means(ax):
    sizes, train, test = foldwise.learning_curve(Ridge(), *DIABETES)
    foldwise.plot_learning_curve(sizes, train, test, ax=ax)
    assert list(ax.lines[1].get_ydata()) == list(test.mean(axis=1))


def test_without_axes_a_figure_is_made(search):
    matplotlib.use("agg")
    assert foldwise.plot_parameter(search).figure.number in matplotlib.pyplot.get_fignums()
    matplotlib.pyplot.close("all")


def test_notebook_views_keep_text_as_text(search, comparison):
    assert "&lt;b&gt;" in comparison._repr_html_()
    for result in (comparison, comparison.best, search.summary()):
        html = result._repr_html_()
        assert "data:image/png" in html
        assert "<b>" not in html


def test_mistakes_are_named(search, comparison, ax):
    regression = foldwise.nested_cv(Ridge(), *DIABETES, cv=2)
    for plot, arguments, message in [
        (foldwise.plot_parameter, (search, "c"), r"it has \['C', 'gamma'\]"),
        (
            foldwise.plot_parameter,
            (foldwise.nested_cv(GaussianNB(), *IRIS, cv=2),),
            "fitted search",
        ),
        (foldwise.plot_predictions, (comparison,), "use plot_confusion"),
        (foldwise.plot_roc, (regression,), "use plot_predictions"),
        (foldwise.plot_folds, (5,), "Pass the rows"),
    ]:
        with pytest.raises(ValueError, match=message):
            plot(*arguments, ax=ax)


def test_a_label_that_begins_with_an_underscore_is_in_the_legend(ax):
    X, y = IRIS
    result = foldwise.nested_cv(GaussianNB(), X, np.array(["cat", "dog", "_other"])[y], cv=3)
    assert "_other" in foldwise.plot_roc(result, ax=ax).get_legend().get_texts()[0].get_text()


@pytest.fixture(scope="module")
def of_the_first_class():
    X, y = make_classification(120, 5, random_state=0)
    scoring = metrics.make_scorer(metrics.f1_score, pos_label="a")
    families = {"bayes": GaussianNB(), "linear": LogisticRegression()}
    return foldwise.compare(families, X, np.array(["a", "b"])[y], cv=3, scoring=scoring)


@pytest.mark.parametrize("name", ["roc", "precision_recall", "calibration"])
def test_each_model_gets_its_own_colour_and_name(name, of_the_first_class, ax):
    plot, results = getattr(foldwise, f"plot_{name}"), of_the_first_class.results
    plot({"mine": results["baseline"], "linear": results["linear"]}, ax=ax)
    lines, labels = plot(results["bayes"], ax=ax).get_legend_handles_labels()
    assert [label.split()[0] for label in labels] == ["mine", "linear", "bayes"]
    assert len({line.get_color() for line in lines}) == 3


def test_the_positive_class_is_the_scorers(of_the_first_class, ax):
    best = of_the_first_class.best
    is_positive, scores = best.y_true == "a", best.probabilities[:, 0]
    (label,) = foldwise.plot_precision_recall(best, ax=ax).get_legend_handles_labels()[1]
    assert f"AP {metrics.average_precision_score(is_positive, scores):.3f}" in label
    lines = foldwise.plot_threshold(best, ax=ax).get_legend_handles_labels()[0][1:]
    flagged = scores >= lines[0].get_xdata()[40]
    expected = (
        flagged[is_positive].mean(),
        1 - flagged[~is_positive].mean(),
        is_positive[flagged].mean(),
    )
    assert [line.get_ydata()[40] for line in lines] == pytest.approx(expected)
