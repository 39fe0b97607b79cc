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
from foldwise._utils.typing import Estimator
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
    result = _with_table_labels(study)
    if not study.problem.labels:
        caption = "Predicted against true, on held-out rows. A perfect model follows the line."
        yield "errors", caption, partial(plots.plot_predictions, result)
    else:
        caption = "Confusion matrix of held-out rows. Right answers lie on the diagonal."
        yield "errors", caption, partial(plots.plot_confusion, result)
        scores = result.decisions if result.probabilities is None else result.probabilities
        if scores is not None:
            caption = "ROC curve of held-out rows. The dashed line is chance."
            yield "errors", caption, partial(plots.plot_roc, result)
    if (curve := study.curve) is not None:
        caption = "Learning curve. While the held-out score still rises, more rows would help."
        sides = (curve[[side]].to_numpy() for side in ("train", "test"))
        sizes, metric = curve["rows"].round().astype(int).tolist(), study.problem.metric.title
        yield "tuning", caption, partial(plots.plot_learning_curve, sizes, *sides, metric=metric)
    if study.search is not None:
        varied = [name for name, values in study.search.param_grid.items() if len(values) > 1]
        for name in varied[:3]:
            short = name.removeprefix("model__")
            caption = f"The winner's validation score by {short}. The star is the choice."
            yield "tuning", caption, partial(_plot_parameter, study.search, name, short)


def _plot_parameter(search: Estimator, name: str, short: str, ax: Axes) -> None:
    plots.plot_parameter(search, name, ax=ax).set(xlabel=short, ylabel=search.scoring)


def _with_table_labels(study: Study) -> NestedResult:
    """Return the winner's result with the table's labels, and decisions at the tuned threshold."""
    result = study.comparison.best
    if not study.problem.labels:
        return result
    labels = np.array([printable(label) for label in study.problem.labels])
    decided = study.threshold.predictions if study.threshold else result.predictions
    return replace(
        result,
        y_true=labels[result.y_true],
        predictions=labels[decided],
        classes=labels[result.classes],
        positive=None if result.positive is None else labels[result.positive],
    )
