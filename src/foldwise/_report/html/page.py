"""Fills the report's template. Jinja escapes every value that goes into it."""

import time
from typing import Any

import jinja2

from foldwise import __version__
from foldwise._nested.verdict import standings
from foldwise._utils.text import figure
from foldwise.study._result import Study

_MAX_BARS = 15
# A rough estimate of importing Matplotlib. With less time left, the plots are skipped.
_SECONDS_TO_START_PLOTTING = 0.6


def render(study: Study, deadline: float) -> str:
    """Return the report as HTML that needs no other file, no network and no script."""
    pictures = []
    if time.monotonic() + _SECONDS_TO_START_PLOTTING < deadline:
        from foldwise._report.html.figures import draw_all

        pictures = list(draw_all(study, deadline))
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    score, low, high, baseline = (
        figure(value, study.interval) for value in (study.score, *study.interval, study.baseline)
    )
    return environment.get_template("report.html").render(
        study=study,
        figures={"score": score, "low": low, "high": high, "baseline": baseline},
        standings=list(standings(study.comparison)),
        pictures=pictures,
        bars=_bars(study),
        out_of_time=time.monotonic() + _SECONDS_TO_START_PLOTTING > deadline,
        version=__version__,
    )


def _bars(study: Study) -> list[dict[str, Any]]:
    if study.importances is None or study.importances.empty:
        return []
    leading = study.importances.head(_MAX_BARS)
    longest = max(leading.max(), 1e-12)
    return [
        {"name": name, "fall": figure(fall, study.interval), "width": 100 * max(fall, 0) / longest}
        for name, fall in leading.items()
    ]
