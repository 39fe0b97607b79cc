"""The private names of scikit-learn, XGBoost and LightGBM that the ensemble rules use."""

from sklearn.ensemble._gb import _update_terminal_regions, set_huber_delta

from foldwise._compat.attributes import PrivateAttribute

__all__ = ["_update_terminal_regions", "set_huber_delta"]


def _in_each(name: str, *owners: str) -> PrivateAttribute:
    """Declare an attribute that several unrelated classes have."""
    declared = [PrivateAttribute(owner, name) for owner in owners]
    return declared[0]


_ADABOOST = "sklearn.ensemble.AdaBoostClassifier"
_BAGGING = "sklearn.ensemble.BaggingClassifier"
_GRADIENT = "sklearn.ensemble.GradientBoostingClassifier"
_HIST = "sklearn.ensemble.HistGradientBoostingClassifier"
_LIGHTGBM = "lightgbm.LGBMModel"
_XGBOOST = "xgboost.XGBModel"

_check_X = PrivateAttribute(_ADABOOST, "_check_X")
_compute_proba_from_decision = PrivateAttribute(_ADABOOST, "_compute_proba_from_decision")
_get_median_predict = PrivateAttribute("sklearn.ensemble.AdaBoostRegressor", "_get_median_predict")
_make_estimator = _in_each("_make_estimator", _ADABOOST, _BAGGING)
_seeds = PrivateAttribute(_BAGGING, "_seeds")
_set_oob_score = PrivateAttribute(_BAGGING, "_set_oob_score")

_fit_stage = PrivateAttribute(_GRADIENT, "_fit_stage")
_rng = PrivateAttribute(_GRADIENT, "_rng")
_loss = _in_each("_loss", _GRADIENT, _HIST)
_staged_raw_predict = _in_each("_staged_raw_predict", _GRADIENT, _HIST)
_get_loss = PrivateAttribute(_HIST, "_get_loss")
_predictors = PrivateAttribute(_HIST, "_predictors")

_Booster = _in_each("_Booster", _LIGHTGBM, _XGBOOST)
_create_dmatrix = PrivateAttribute(_XGBOOST, "_create_dmatrix")
_other_params = PrivateAttribute(_LIGHTGBM, "_other_params")
_process_n_jobs = PrivateAttribute(_LIGHTGBM, "_process_n_jobs")
