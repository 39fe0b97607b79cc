"""The sharing rules for meta-estimators, each a `WrapperRule`.

Most run the wrapper's own code on proxies of the estimators in it. Those whose own part is so quick
that this would be most of the time work on whole batches instead.
"""

from foldwise._rules.wrappers.calibration import CalibrationRule
from foldwise._rules.wrappers.elimination import EliminationRule
from foldwise._rules.wrappers.ensembles import PerOutputRule, StackingRule, VotingRule
from foldwise._rules.wrappers.fixed_threshold import FixedThresholdRule
from foldwise._rules.wrappers.from_model import FromModelRule
from foldwise._rules.wrappers.sequential import SequentialRule
from foldwise._rules.wrappers.transformed_target import TransformedTargetRule
from foldwise._rules.wrappers.tuned_threshold import TunedThresholdRule

__all__ = [
    "CalibrationRule",
    "EliminationRule",
    "FixedThresholdRule",
    "FromModelRule",
    "PerOutputRule",
    "SequentialRule",
    "StackingRule",
    "TransformedTargetRule",
    "TunedThresholdRule",
    "VotingRule",
]
