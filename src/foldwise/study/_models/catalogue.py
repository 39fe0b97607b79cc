"""The families of models that a study compares, with their grids and rough costs.

The grids vary what the engine shares between candidates: C and alpha, the number of neighbours,
of boosting rounds, and an SVM's C for each kernel width.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import ensemble, linear_model, neighbors, svm
from sklearn.pipeline import Pipeline

from foldwise.study._problem.features import Encoders
from foldwise.study._problem.problem import StudyProblem

# Below so many rows: the numbers of leaves to try, and the most rounds.
_BOOSTING_SIZES = (
    (1000, [4, 12], 150),
    (10_000, [5, 14, 31], 300),
    (50_000, [5, 14, 31], 600),
    (math.inf, [10, 31, 100], 600),
)
_ROUNDS = (10, 20, 35, 50, 75, 100, 150, 220, 300, 430, 600)


@dataclass(frozen=True)
class ModelFamily:
    """A pipeline and its grid, whose keys are parameters of the last step.

    Attributes
    ----------
    fit_seconds : callable
        A guess at the time that one core takes to fit the model on so many rows. Effort is
        planned on guesses and not on the clock, so that a study repeats and resumes.
    encode_seconds : callable
        The same for the first step.
    grid_fits : float
        How many such fits the whole grid costs on one fold.
    optional : bool
        Whether to skip it rather than compare the others on fewer folds or rows.
    """

    name: str
    title: str
    pipeline: Pipeline
    grid: dict[str, list[Any]]
    fit_seconds: Callable[[float], float]
    encode_seconds: Callable[[float], float]
    grid_fits: float
    optional: bool = False


class Catalogue:
    """Builds each built-in family for one problem; if `light`, with fewer trees and choices."""

    def __init__(self, problem: StudyProblem, light: bool = False) -> None:
        self.light = light
        self.problem, self.encoders = problem, Encoders(problem.X, problem.inputs)
        self.seed, self.n_rows = problem.settings.seed, len(problem.y)
        self.classifies = bool(problem.labels)
        self.outputs = len(problem.labels) if len(problem.labels) > 2 else 1
        counts = np.bincount(problem.strata)
        # Weights move a model's decisions, and leave the order of its scores much as it was.
        lopsided = counts.max() > 2 * counts.min() and problem.metric.reads == "labels"
        self.weighing = {"class_weight": [None, "balanced"]} if lopsided else {}

    def family(self, name: str, model: Any, grid: Any, encoding: str, **rest: Any) -> ModelFamily:
        """Put a model behind one of the encoders: "scaled", "sparse" or "native"."""
        encoders, sparse = self.encoders, encoding == "sparse"
        encoder = encoders.native() if encoding == "native" else encoders.scaled(sparse)
        per_row = 5e-7 * len(encoders.categories) + 5e-8 * len(encoders.numbers)
        for text, letters in encoders.letters.items():
            per_row += (letters + 20) * (7e-7 if encoders.by_letters(text, sparse) else 1e-7)
        return ModelFamily(
            name=name,
            pipeline=Pipeline([("encode", encoder), ("model", model)]),
            grid=grid,
            encode_seconds=lambda n: 0.012 + 2e-5 * encoders.width + per_row * n,
            **rest,
        )

    def linear(self) -> ModelFamily:
        """Build a logistic or ridge regression."""
        sparse = self.encoders.has_prose
        if self.classifies:
            model = linear_model.LogisticRegression(max_iter=1000)
            grid = {"C": [0.001, 0.01, 0.1, 1.0, 10.0, 100.0], **self.weighing}
        else:
            model, grid = linear_model.Ridge(), {"alpha": [0.01, 0.1, 1.0, 10.0, 100.0, 1e3, 1e4]}
        work = self.encoders.width * (1.5e-8 * self.outputs if self.classifies else 4e-9)
        return self.family(
            "linear",
            model,
            grid,
            "sparse" if sparse else "scaled",
            title="logistic regression" if self.classifies else "ridge regression",
            fit_seconds=lambda n: 0.003 + work * n,
            grid_fits=5 * (1 + bool(self.weighing)),
        )

    def boosting(self) -> ModelFamily:
        """Build histogram gradient boosting, with shallow and with deep trees."""
        n_rows, width = self.n_rows, self.encoders.narrow_width
        kind = ensemble.HistGradientBoostingRegressor
        kind = ensemble.HistGradientBoostingClassifier if self.classifies else kind
        model = kind(
            categorical_features=list(range(len(self.encoders.categories))) or None,
            early_stopping=False,  # Its own validation split would ignore groups and time.
            l2_regularization=1.0,
            learning_rate=0.2 if self.light else 0.1,
            max_features=0.5,
            min_samples_leaf=int(np.clip(n_rows // 50, 3, 20)),
            random_state=self.seed,
        )
        leaves, most = next(size[1:] for size in _BOOSTING_SIZES if n_rows < size[0])
        most = 100 if self.light else 150 if self.outputs > 5 else most
        leaves = leaves[-1:] if self.outputs > 10 else leaves[1:2] if self.light else leaves
        rounds = [count for count in _ROUNDS if count <= most]
        trees = rounds[-1] * self.outputs
        return self.family(
            "boosting",
            model,
            {"max_iter": rounds, "max_leaf_nodes": leaves},
            "native",
            title="gradient boosting",
            fit_seconds=lambda n: (
                0.01 + trees * ((1.5e-5 + 3e-7 * width) * leaves[-1] + 3e-9 * n * (width + 5))
            ),
            grid_fits=0.4 + 0.7 * len(leaves),
            # It grows a tree for each class in every round, and scans every word at every split.
            optional=self.outputs > 10 or self.encoders.has_prose,
        )

    def forest(self) -> ModelFamily:
        """Build a random forest."""
        kinds = ensemble.RandomForestRegressor, ensemble.RandomForestClassifier
        return self._trees("forest", "random forest", kinds[self.classifies], optional=False)

    def extra_trees(self) -> ModelFamily:
        """Build extremely randomised trees."""
        kinds = ensemble.ExtraTreesRegressor, ensemble.ExtraTreesClassifier
        return self._trees("extra-trees", "extra trees", kinds[self.classifies], optional=True)

    def _trees(self, name: str, title: str, kind: type, optional: bool) -> ModelFamily:
        width, trees = self.encoders.width, 200 if 1000 <= self.n_rows < 10_000 else 100
        wider = min(0.5 if self.classifies else 0.8, round(40 / width, 3))
        grid = {"max_features": ["sqrt", wider], "min_samples_leaf": [1, 5], **self.weighing}
        if self.light:
            trees, wider = trees // 2, width**-0.5
            del grid["max_features"]
        work = (2.5e-9 if optional or not self.classifies else 1e-9) * (wider * width + 4)
        return self.family(
            name,
            kind(n_estimators=trees, random_state=self.seed),
            grid,
            "scaled",
            title=title,
            fit_seconds=lambda n: trees * (1e-4 + work * n * math.log2(n)),
            grid_fits=(1.6 if self.light else 2.5) * (1 + bool(self.weighing)),
            optional=optional,
        )

    def svm(self) -> ModelFamily:
        """Build a support vector machine with a radial kernel."""
        encoders = self.encoders
        spread = len(encoders.numbers) + len(encoders.categories) / 2 + len(encoders.texts) / 2
        gammas = [float(f"{factor / spread:.2g}") for factor in (0.1, 0.5, 2)]
        if self.classifies:
            model, grid = svm.SVC(), {"C": [0.3, 1.0, 3.0, 10.0], "gamma": gammas, **self.weighing}
        else:
            # C and epsilon are in the target's units, so the grid follows its order of size.
            unit = float(f"{self.problem.y.std():.1g}")
            costs = [float(f"{factor * unit:.2g}") for factor in (0.3, 1, 3, 10)]
            model, grid = svm.SVR(epsilon=unit / 10), {"C": costs, "gamma": gammas}
        return self.family(
            "svm",
            model,
            grid,
            "scaled",
            title="support vector machine",
            fit_seconds=lambda n: 0.003 + 1.5e-10 * n**2 * (encoders.width + 30 + 2 * self.outputs),
            grid_fits=3 * (1 + bool(self.weighing)),
            optional=True,
        )

    def neighbors(self) -> ModelFamily:
        """Build a nearest-neighbours model."""
        kind = neighbors.KNeighborsClassifier if self.classifies else neighbors.KNeighborsRegressor
        counts = [k for k in (1, 3, 5, 10, 20, 40, 80) if k <= self.n_rows / 6]
        width = self.encoders.width
        return self.family(
            "neighbors",
            kind(algorithm="brute"),
            {"n_neighbors": counts, "weights": ["uniform", "distance"]},
            "scaled",
            title="nearest neighbours",
            fit_seconds=lambda n: 0.003 + 3e-11 * n**2 * (width + 40),
            grid_fits=3,
            optional=True,
        )


# In the order in which they are run when time is short.
BUILT_IN: dict[str, Callable[[Catalogue], ModelFamily]] = {
    "linear": Catalogue.linear,
    "boosting": Catalogue.boosting,
    "forest": Catalogue.forest,
    "svm": Catalogue.svm,
    "extra-trees": Catalogue.extra_trees,
    "neighbors": Catalogue.neighbors,
}
