"""Reads a search's ``cv_results_`` and ``refit``."""

from collections.abc import Iterable


def metric_names(results: Iterable[str], part: str = "test") -> list[str]:
    """Return the metrics that have "test" or "train" scores; a single one is called "score"."""
    prefix = f"mean_{part}_"
    return [key.removeprefix(prefix) for key in results if key.startswith(prefix)]


def refit_metric(refit: object) -> str | None:
    """Return the metric that `refit` names, as a string or through `one_standard_error`."""
    metric = getattr(refit, "metric", refit)
    return metric if isinstance(metric, str) else None
