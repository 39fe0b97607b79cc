"""Calibrates the winner's probabilities on its out-of-fold scores."""

from typing import NamedTuple

import numpy as np

from foldwise._out_of_fold.scaling import Scaling, as_scores
from foldwise._utils.typing import Array, IntArray
from foldwise.study._held_out import HeldOutPredictions


class Calibration(NamedTuple):
    """The final model's scaling, and each fold's probabilities by a scaling from other rows."""

    scaling: Scaling
    probabilities: Array


def calibrate(held: HeldOutPredictions) -> Calibration | None:
    """Return None for a model without scores. Its own probabilities stay unless scaling helps."""
    own = held.get("probabilities")
    scores = held.get("decisions") if own is None else as_scores(own)
    if scores is None:
        return None

    def fit(known: IntArray) -> Scaling:
        # Offsets undo class weights. An SVM's votes have no scale that they could be added on.
        return Scaling.fit(scores[known], held.y[known], held.weights[known], own is not None)

    def log_loss(probabilities: Array) -> float:
        likelihoods = probabilities[np.arange(len(held.y)), held.y]
        return -float(held.weights @ np.log(np.maximum(likelihoods, 1e-15)))

    scaled = held.cross_fitted(lambda positions, known: fit(known).probabilities(scores[positions]))
    if own is not None and log_loss(own) <= log_loss(scaled):
        return Calibration(Scaling(), own)
    return Calibration(fit(np.arange(len(scores))), scaled)
