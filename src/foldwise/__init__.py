"""Model selection with scikit-learn's scores, many times sooner.

Every public name of `sklearn.model_selection` is here. Names load on first use, so importing
the package itself costs nothing.
"""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

_EXPORTS = {
    "foldwise._engine.planning.explain": "Plan",
    "foldwise._engine.notices": "Notice",
    "foldwise.plots": """
        plot_confusion plot_folds plot_heatmap plot_leaderboard plot_learning_curve
        plot_outer_scores plot_parameter plot_predictions plot_roc plot_validation_curve
        """,
    "foldwise._engine.checkpoint.store": "CheckpointError",
    "foldwise._search.bayes": "BayesSearchCV",
    "foldwise._search.curves": "learning_curve validation_curve",
    "foldwise._search.grid": "GridSearchCV RandomizedSearchCV",
    "foldwise._search.halving": "HalvingGridSearchCV HalvingRandomSearchCV",
    "foldwise._search.permutation": "permutation_test_score",
    "foldwise._search.predict": "cross_val_predict",
    "foldwise._search.racing": "RacingSearchCV",
    "foldwise._search.refit_rules": "one_standard_error",
    "foldwise._search.validation": "cross_val_score cross_validate",
    "foldwise._nested.comparison": "compare",
    "foldwise._nested.nested": "nested_cv",
    "foldwise._nested.results": "Comparison NestedResult",
    "foldwise.sharing.registry": "register_rule",
    "foldwise.study._api": "select",
    "foldwise.tables._options": "InputError",
    "sklearn.model_selection": """
        BaseCrossValidator BaseShuffleSplit FixedThresholdClassifier GroupKFold GroupShuffleSplit
        KFold LearningCurveDisplay LeaveOneGroupOut LeaveOneOut LeavePGroupsOut LeavePOut
        ParameterGrid ParameterSampler PredefinedSplit RepeatedKFold RepeatedStratifiedKFold
        ShuffleSplit StratifiedGroupKFold StratifiedKFold StratifiedShuffleSplit TimeSeriesSplit
        TunedThresholdClassifierCV ValidationCurveDisplay check_cv train_test_split
        """,
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names.split()}
__all__ = sorted(_HOMES)

if TYPE_CHECKING:
    from foldwise._engine.checkpoint.store import CheckpointError as CheckpointError
    from foldwise._engine.notices import Notice as Notice
    from foldwise._engine.planning.explain import Plan as Plan
    from foldwise._nested.comparison import compare as compare
    from foldwise._nested.nested import nested_cv as nested_cv
    from foldwise._nested.results import Comparison as Comparison
    from foldwise._nested.results import NestedResult as NestedResult
    from foldwise._search.bayes import BayesSearchCV as BayesSearchCV
    from foldwise._search.curves import learning_curve as learning_curve
    from foldwise._search.curves import validation_curve as validation_curve
    from foldwise._search.grid import GridSearchCV as GridSearchCV
    from foldwise._search.grid import RandomizedSearchCV as RandomizedSearchCV
    from foldwise._search.halving import HalvingGridSearchCV as HalvingGridSearchCV
    from foldwise._search.halving import HalvingRandomSearchCV as HalvingRandomSearchCV
    from foldwise._search.permutation import permutation_test_score as permutation_test_score
    from foldwise._search.predict import cross_val_predict as cross_val_predict
    from foldwise._search.racing import RacingSearchCV as RacingSearchCV
    from foldwise._search.refit_rules import one_standard_error as one_standard_error
    from foldwise._search.validation import cross_val_score as cross_val_score
    from foldwise._search.validation import cross_validate as cross_validate
    from foldwise.plots import plot_confusion as plot_confusion
    from foldwise.plots import plot_folds as plot_folds
    from foldwise.plots import plot_heatmap as plot_heatmap
    from foldwise.plots import plot_leaderboard as plot_leaderboard
    from foldwise.plots import plot_learning_curve as plot_learning_curve
    from foldwise.plots import plot_outer_scores as plot_outer_scores
    from foldwise.plots import plot_parameter as plot_parameter
    from foldwise.plots import plot_predictions as plot_predictions
    from foldwise.plots import plot_roc as plot_roc
    from foldwise.plots import plot_validation_curve as plot_validation_curve
    from foldwise.sharing.registry import register_rule as register_rule
    from foldwise.study._api import select as select
    from foldwise.tables._options import InputError as InputError


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'foldwise' has no attribute {name!r}")
    if _HOMES[name] != "sklearn.model_selection":
        importlib.import_module("foldwise._compat.version")
    value = globals()[name] = getattr(importlib.import_module(_HOMES[name]), name)
    return value


def __dir__() -> list[str]:
    return __all__
