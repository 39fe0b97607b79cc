"""Pictures of searches and results. Each draws on `ax`, or on a new figure, and returns it."""

from foldwise.plots._class_scores import (
    plot_calibration,
    plot_precision_recall,
    plot_roc,
    plot_threshold,
)
from foldwise.plots._curves import plot_learning_curve, plot_validation_curve
from foldwise.plots._parameters import plot_heatmap, plot_parameter
from foldwise.plots._predictions import plot_confusion, plot_predictions
from foldwise.plots._scores import plot_folds, plot_leaderboard, plot_outer_scores

__all__ = [
    "plot_calibration",
    "plot_confusion",
    "plot_folds",
    "plot_heatmap",
    "plot_leaderboard",
    "plot_learning_curve",
    "plot_outer_scores",
    "plot_parameter",
    "plot_precision_recall",
    "plot_predictions",
    "plot_roc",
    "plot_threshold",
    "plot_validation_curve",
]
