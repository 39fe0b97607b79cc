"""The report's pictures, each as an SVG image inside the page."""

import base64
import io
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from foldwise import plots
from foldwise._nested.results import NestedResult
from foldwise._utils.text import printable
from foldwise.plots._style import ACCENT
from foldwise.study._result import Study

# Text stays text, so the browser's fonts show any script; ids repeat from run to run.
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "foldwise", "font.size": 10}
_SIZE = (4.6, 3.5)


@dataclass(frozen=True)
class Picture:
    """An image, the section that it belongs in, and what to see in it."""

    section: str
    caption: str
    source: str


def draw_all(study: Study, deadline: float) -> Iterator[Picture]:
    """Yield the pictures, the most useful first, for as long as there is time."""
    for section, caption, plot in _planned(study):
        if time.monotonic() > deadline:
            return
        # Matplotlib warns of letters that its own font lacks, but it only measures them here.
        with matplotlib.rc_context(_STYLE), warnings.catch_warnings(action="ignore"):
            figure, image = Figure(_SIZE, layout="constrained"), io.BytesIO()
            plot(ax=figure.subplots())
            figure.savefig(image, format="svg", metadata={"Date": None, "Creator": None})
        encoded = base64.b64encode(image.getvalue()).decode()
        yield Picture(section, caption, f"data:image/svg+xml;base64,{encoded}")


def _planned(study: Study) -> Iterator[tuple[str, str, Callable[..., object]]]:
    caption = "Each family's score on held-out rows. A filled dot is the best, or tied with it."
    yield "leaderboard", caption, partial(plots.plot_leaderboard, study.comparison)
    for caption, plot in _of_errors(study):
        yield "errors", caption, partial(plot, _with_table_labels(study))
    if (curve := study.curve) is not None:
        caption = "Learning curve. While the held-out score still rises, more rows would help."
        sides = (curve[[side]].to_numpy() for side in ("train", "test"))
        sizes, metric = curve["rows"].tolist(), study.problem.metric.title
        yield "tuning", caption, partial(plots.plot_learning_curve, sizes, *sides, metric=metric)
    family = next(iter(study.weights))
    varied = [name for name, values in study.families[family].grid.items() if len(values) > 1]
    for name in varied[: 3 if len(study.weights) == 1 else 1]:
        caption = f"The held-out score of {family} by {name}. The star is the choice."
        yield (
            "tuning",
            caption,
            partial(plots.plot_parameter, study.comparison.results[family], name),
        )


def _of_errors(study: Study) -> Iterator[tuple[str, Callable[..., object]]]:
    if not study.problem.labels:
        caption = "Predicted against true, on held-out rows. A perfect model follows the line."
        yield caption, plots.plot_predictions
        return
    yield (
        "Confusion matrix of held-out rows. Right answers lie on the diagonal.",
        plots.plot_confusion,
    )
    if study.probabilities is None:
        return
    if len(study.problem.labels) == 2:
        caption = "Precision against recall on held-out rows. The dashed line is chance."
        yield caption, partial(_plot_precision_recall, study)
        caption = "Calibration of held-out rows. Probabilities that are right follow the line."
        yield caption, plots.plot_calibration
    yield "ROC curve of held-out rows. The dashed line is chance.", plots.plot_roc


def _plot_precision_recall(study: Study, result: NestedResult, ax: Axes) -> None:
    plots.plot_precision_recall(result, ax=ax)
    scores = study.threshold.scores if study.threshold else {}
    if scores.keys() >= {"precision", "recall"}:
        at = scores["recall"].score, scores["precision"].score
        ax.plot(*at, "o", color=ACCENT, markersize=8, label="at the threshold")
        ax.legend(frameon=False)


def _with_table_labels(study: Study) -> NestedResult:
    """Return the winner's result with the table's labels, calibrated and at the threshold."""
    result = study.comparison.best
    if not study.problem.labels:
        return result
    labels = np.array([printable(label) for label in study.problem.labels])
    decided = study.threshold.predictions if study.threshold else result.predictions
    return replace(
        result,
        y_true=labels[result.y_true],
        predictions=labels[decided],
        probabilities=study.probabilities,
        decisions=None,
        classes=labels[result.classes],
        positive=None if result.positive is None else labels[result.positive],
    )
