"""Results as a notebook shows them: the sentences, a table and a picture."""

import base64
import io
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from html import escape

import numpy as np
from matplotlib.figure import Figure

from foldwise import plots
from foldwise._nested import verdict
from foldwise._nested.results import Comparison, NestedResult
from foldwise._search.cv_results import metric_names, refit_metric
from foldwise._search.summary import describe_params, describe_search
from foldwise._utils.typing import Estimator

_MAX_CANDIDATES = 5
_CELL = "text-align:left;padding:0.2em 0.6em"


def nested_html(result: NestedResult) -> str:
    """Return the view of a nested run."""
    picture = _picture(plots.plot_outer_scores, result, "Scores by outer fold", 2.6)
    return f"<div>{_sentences(verdict.describe_nested(result))}{picture}</div>"


def comparison_html(comparison: Comparison) -> str:
    """Return the view of a comparison."""
    header = ("", comparison.metric, "95% interval", "seconds", "")
    table = _table(header, verdict.standings(comparison))
    height = 0.8 + 0.4 * len(comparison.leaderboard)
    picture = _picture(plots.plot_leaderboard, comparison, "The leaderboard", height)
    return f"<div>{_sentences(verdict.describe_verdict(comparison))}{table}{picture}</div>"


def search_html(search: Estimator) -> str:
    """Return the view of a fitted search's summary, with its leading candidates."""
    results, picture = search.cv_results_, ""
    names = metric_names(results)
    metrics = [f"mean_test_{name}" for name in names]
    ranks = results.get(f"rank_test_{refit_metric(search.refit)}", results[f"rank_test_{names[0]}"])
    rows = [
        (describe_params(results["params"][i]), *(f"{results[key][i]:.4g}" for key in metrics))
        for i in np.argsort(ranks, kind="stable")[:_MAX_CANDIDATES]
    ]
    with suppress(ValueError):  # No parameter varies.
        picture = _picture(plots.plot_parameter, search, "Scores by parameter value", 3)
    table = _table(("leading candidates", *metrics), rows)
    return f"<div>{_sentences(describe_search(search))}{table}{picture}</div>"


def _sentences(sentences: Iterable[str]) -> str:
    first, *rest = map(escape, sentences)
    return f"<p><strong>{first}</strong><br>{'<br>'.join(rest)}</p>"


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(tag: str, cells: Sequence[str]) -> str:
        written = (f'<{tag} style="{_CELL}">{escape(cell)}</{tag}>' for cell in cells)
        return f"<tr>{''.join(written)}</tr>"

    return f"<table>{line('th', header)}{''.join(line('td', row) for row in rows)}</table>"


def _picture(plot: Callable[..., object], subject: object, title: str, height: float) -> str:
    # Not one of pyplot's figures, which the notebook would show a second time.
    figure, buffer = Figure((6, height), layout="constrained"), io.BytesIO()
    plot(subject, ax=figure.subplots())
    figure.savefig(buffer, format="png", dpi=160)
    source = f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"
    return f'<img src="{source}" alt="{title}" width="540" style="max-width:100%">'
