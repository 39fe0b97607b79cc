"""Which candidates share which work: one rule per estimator family."""

from foldwise.sharing.rule import Fitted, FittedEstimator, Rule, StepAside, Terms, Training
from foldwise.sharing.spec import Spec

__all__ = ["Fitted", "FittedEstimator", "Rule", "Spec", "StepAside", "Terms", "Training"]
