"""The protocol by which candidates share work: a `Rule` for each kind of estimator.

Write a `Rule`, check it with `foldwise.testing.check_rule`, and pass it to
`foldwise.register_rule`.
"""

from foldwise.sharing.rule import Fitted, FittedEstimator, Rule, StepAside, Terms, Training
from foldwise.sharing.spec import Spec, Wrapped
from foldwise.sharing.wrapper import WrapperRule

__all__ = [
    "Fitted",
    "FittedEstimator",
    "Rule",
    "Spec",
    "StepAside",
    "Terms",
    "Training",
    "Wrapped",
    "WrapperRule",
]
