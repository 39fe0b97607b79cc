"""Model selection with scikit-learn's scores, many times sooner.

Every public name of `sklearn.model_selection` is here. Names load on first use, so importing
the package itself costs nothing.
"""

import importlib

__version__ = "0.2.0"

# Each module's public names. Type checkers read __init__.pyi, which a test compares with this.
_EXPORTS = {
    "foldwise._early_stopping.estimator": "EarlyStopping",
    "foldwise._patch": "patch_sklearn unpatch_sklearn",
    "foldwise._engine.planning.explain": "Plan",
    "foldwise._engine.notices": "Notice",
    "foldwise.plots": """
        plot_calibration plot_confusion plot_folds plot_heatmap plot_leaderboard plot_learning_curve
        plot_outer_scores plot_parameter plot_precision_recall plot_predictions plot_roc
        plot_threshold plot_validation_curve
        """,
    "foldwise._engine.checkpoint.store": "CheckpointError",
    "foldwise._search.bayes": "BayesSearchCV",
    "foldwise._search.curves": "learning_curve validation_curve",
    "foldwise._search.estimate": "Estimate",
    "foldwise._search.feature_selection": "RFECV SequentialFeatureSelector",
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
    "foldwise.study._model": "Model",
    "foldwise.study._result": "Study",
    "foldwise.study.storage": "load_model",
    "foldwise.tables._errors": "InputError",
    "foldwise.tables._options": "ReadOptions",
    "foldwise.tables.table": "read_table",
    "sklearn.model_selection": """
        BaseCrossValidator BaseShuffleSplit FixedThresholdClassifier GroupKFold GroupShuffleSplit
        KFold LearningCurveDisplay LeaveOneGroupOut LeaveOneOut LeavePGroupsOut LeavePOut
        ParameterGrid ParameterSampler PredefinedSplit RepeatedKFold RepeatedStratifiedKFold
        ShuffleSplit StratifiedGroupKFold StratifiedKFold StratifiedShuffleSplit TimeSeriesSplit
        TunedThresholdClassifierCV ValidationCurveDisplay check_cv train_test_split
        """,
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names.split()}
_SUBPACKAGES = ("stats",)
__all__ = sorted([*_HOMES, *_SUBPACKAGES])


def __getattr__(name: str) -> object:
    if name in _SUBPACKAGES:
        return importlib.import_module(f"foldwise.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'foldwise' has no attribute {name!r}")
    if _HOMES[name] != "sklearn.model_selection":
        importlib.import_module("foldwise._compat.version")
    value = globals()[name] = getattr(importlib.import_module(_HOMES[name]), name)
    return value


def __dir__() -> list[str]:
    return __all__
