"""What the plots share: colours, axes, labels and scales."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.image import AxesImage

from foldwise._search.summary import describe_value, is_number
from foldwise._utils.typing import Array, ArrayLike, FloatArray, Params

# Distinguishable under the common kinds of colour blindness, and in grey.
MAIN, ACCENT, MUTED, FAINT = "#0072b2", "#d55e00", "#777777", "#d5dbe0"
COLOURS = MAIN, ACCENT, "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"
_MAX_LABEL_LENGTH = 32
_MAX_TICKS = 12


def get_axes(ax: Axes | None) -> Axes:
    """Return `ax`, or the axes of a new figure, without the frame's top and right."""
    if ax is None:
        import matplotlib.pyplot as plt  # Late: it picks a back end and keeps global state.

        ax = plt.subplots(layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def label(value: object) -> str:
    """Return a value as short text that Matplotlib will not read as mathematics."""
    text = describe_value(value)
    text = text if len(text) <= _MAX_LABEL_LENGTH else f"{text[: _MAX_LABEL_LENGTH - 1]}…"
    # A legend skips a label that begins with an underscore.
    return ("\N{ZERO WIDTH SPACE}" * text.startswith("_") + text).replace("$", r"\$")


def name_ticks(axis: Axis, values: Sequence[Any], max_ticks: int = _MAX_TICKS) -> None:
    """Label the positions 0, 1, ... of an axis with `values`; every few, if they are many."""
    step = -(-len(values) // max_ticks)
    texts = [label(value) for value in values[::step]]
    crowded = isinstance(axis, XAxis) and len(texts) * max(map(len, texts)) > 45
    slant: Params = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    axis.set_ticks(range(0, len(values), step), texts, **slant)


def set_scale(ax: Axes, values: Sequence[Any], axis: Literal["x", "y"] = "x") -> FloatArray:
    """Give an axis a scale that suits `values`, and return their positions on it."""
    if not all(is_number(value) and np.isfinite(value) for value in values):
        name_ticks(getattr(ax, f"{axis}axis"), values)
        ax.set(**{f"{axis}lim": (-0.5, len(values) - 0.5)})
        return np.arange(len(values), dtype=float)
    positions = np.array(values, dtype=float)
    low, middle, high = np.percentile(positions, [0, 50, 100])
    if low > 0 and high >= 20 * low and middle - low < 0.3 * (high - low):
        ax.set(**{f"{axis}scale": "log"})
    elif (positions % 1 == 0).all():
        ax.locator_params(axis=axis, integer=True)
    return positions


def draw_band(
    ax: Axes, x: FloatArray, scores: ArrayLike, colour: str, name: str, joined: bool = True
) -> None:
    """Draw the mean of each row of `scores`, and one standard deviation to either side."""
    mean, spread = np.mean(scores, axis=1), np.std(scores, axis=1)
    if not joined:
        ax.errorbar(x, mean, spread, fmt="o", color=colour, capsize=3, label=name)
        return
    ax.plot(x, mean, marker="o", markersize=4, color=colour, label=name)
    ax.fill_between(x, mean - spread, mean + spread, color=colour, alpha=0.15, linewidth=0)


def annotate_cells(ax: Axes, image: AxesImage, texts: Array) -> None:
    """Write on each cell of an image, in whichever of black and white stands out."""
    colours = image.to_rgba(np.ma.asarray(image.get_array()))
    size = min(10, 55 / max(texts.shape), 260 / texts.shape[1] / max(map(len, texts.ravel())))
    for (row, column), text in np.ndenumerate(texts):
        dark = colours[row, column, :3] @ [0.299, 0.587, 0.114] < 0.5
        ink = "white" if dark else "black"
        ax.text(column, row, text, ha="center", va="center", color=ink, fontsize=max(size, 5))


def legend_above(ax: Axes, handles: Sequence[Artist] | None = None) -> None:
    """Put the legend where it covers no point."""
    look = {"frameon": False, "fontsize": "small", "columnspacing": 1, "handletextpad": 0.4}
    ax.legend(handles=handles, ncols=3, loc="lower left", bbox_to_anchor=(0, 1), **look)
