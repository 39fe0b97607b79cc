"""The facts about a problem from which estimators, grids and cost estimates are made."""

import numpy as np

from foldwise.study._models.encoders import Encoders
from foldwise.study._models.log_target import SkewedTarget
from foldwise.study._problem.problem import StudyProblem


class Profile:
    """A problem's size and shape. If `light`, families get fewer trees and smaller grids."""

    def __init__(self, problem: StudyProblem, light: bool = False) -> None:
        self.problem = problem
        self.light = light
        self.encoders = Encoders(problem)
        self.skewed = SkewedTarget.of(problem)
        self.seed = problem.settings.seed
        self.n_rows = len(problem.y)
        self.is_classification = bool(problem.labels)
        self.n_outputs = len(problem.labels) if len(problem.labels) > 2 else 1
        self.has_many_classes = self.n_outputs > 5
        # It grows a tree for each class in every iteration, and scans every word at every node.
        self.slows_boosting = self.has_many_classes or self.encoders.has_long_text
        counts = np.bincount(problem.strata)
        # Class weights move a model's decisions but hardly change the order of its scores, so
        # they are worth tuning only for a metric of labels.
        is_imbalanced = counts.max() > 2 * counts.min()
        self.tunes_class_weight = bool(is_imbalanced and problem.metric.reads == "labels")

    @property
    def target_scale(self) -> float:
        """The standard deviation of what a regressor is given, to one significant digit."""
        return 1.0 if self.skewed else float(f"{self.problem.y.std():.1g}")
