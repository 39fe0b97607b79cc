"""How each library's booster is stopped early, and how it is given a number of rounds."""

import copy
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.utils import check_random_state

from foldwise._compat.boosting import _predictors
from foldwise._rules.ensembles.catboost import ITERATIONS
from foldwise._rules.ensembles.histogram import allowed_threads
from foldwise._utils.typing import ArrayLike, Estimator, MatrixLike, Params
from foldwise.sharing.spec import library_name


class Rows(NamedTuple):
    """Some rows, with the keywords of ``fit`` cut to match."""

    X: MatrixLike
    y: ArrayLike
    params: dict[str, Any]

    @property
    def weights(self) -> ArrayLike:
        """The sample weights, or None."""
        return self.params.get("sample_weight")


class Stopped(NamedTuple):
    """The best number of rounds, how many were run, and the parameters for a fit of the best."""

    n_rounds: int
    n_run: int
    fixed: Params


# Fits an unfitted booster in place on the first rows, until the second stop improving.
Stopper = Callable[[Estimator, Rows, Rows, int], Stopped]


def stopper_for(booster: Estimator) -> Stopper:
    """Return the function for the booster's library, or raise ``TypeError``."""
    for library, name in map(library_name, type(booster).__mro__):
        for prefix, stopper in _STOPPERS.get(library, {}).items():
            if name in (f"{prefix}Classifier", f"{prefix}Regressor"):
                return stopper
    raise TypeError(
        "EarlyStopping takes a classifier or regressor of XGBoost, LightGBM, CatBoost or "
        f"scikit-learn's histogram boosting, not {type(booster).__name__}. In a pipeline, put it "
        "around the last step."
    )


def seeded_clone(booster: Estimator, random_state: Any) -> Estimator:
    """Return a clone. Of the boosters, only scikit-learn's draws if it has no seed."""
    model: Estimator = clone(booster)
    if stopper_for(model) is _stop_histogram_boosting and model.random_state is None:
        model.random_state = int(check_random_state(random_state).randint(2**31 - 1))
    return model


@contextmanager
def limited_threads(model: Estimator, on_copy: bool = False) -> Iterator[Estimator]:
    """Hold LightGBM to this thread's share of the cores; by itself it takes them all."""
    if stopper_for(model) is not _stop_lightgbm:
        yield model
        return
    model = copy.copy(model) if on_copy else model
    n_jobs, model.n_jobs = model.n_jobs, allowed_threads(model.n_jobs)
    try:
        yield model
    finally:
        model.n_jobs = n_jobs


def _stop_lightgbm(model: Estimator, train: Rows, held_out: Rows, patience: int) -> Stopped:
    import lightgbm

    if model.boosting_type == "dart":
        raise ValueError("LightGBM cannot stop dart early. Use another boosting_type.")
    validation: dict[str, Any] = {"eval_set": [(held_out.X, held_out.y)]}
    if "eval_X" in inspect.signature(model.fit).parameters:  # From 4.7, eval_set is deprecated.
        validation = {"eval_X": (held_out.X,), "eval_y": (held_out.y,)}
    if held_out.weights is not None:
        validation["eval_sample_weight"] = [held_out.weights]
    if "init_score" in held_out.params:
        validation["eval_init_score"] = [held_out.params["init_score"]]
    if model.class_weight is not None and hasattr(model, "predict_proba"):
        validation["eval_class_weight"] = [model.class_weight]
    stop = lightgbm.early_stopping(patience, first_metric_only=True, verbose=False)
    callbacks = [*(train.params.get("callbacks") or ()), stop]
    with limited_threads(model):
        model.fit(train.X, train.y, **{**train.params, **validation, "callbacks": callbacks})
    history = next(iter(model.evals_result_["valid_0"].values()))
    return Stopped(model.best_iteration_, len(history), {"n_estimators": model.best_iteration_})


def _stop_xgboost(model: Estimator, train: Rows, held_out: Rows, patience: int) -> Stopped:
    validation: dict[str, Any] = {"eval_set": [(held_out.X, held_out.y)], "verbose": False}
    if held_out.weights is not None:
        validation["sample_weight_eval_set"] = [held_out.weights]
    if "base_margin" in held_out.params:
        validation["base_margin_eval_set"] = [held_out.params["base_margin"]]
    model.set_params(early_stopping_rounds=patience)
    model.fit(train.X, train.y, **{**validation, **train.params})
    n_rounds = model.best_iteration + 1
    fixed = {"n_estimators": n_rounds, "early_stopping_rounds": None}
    return Stopped(n_rounds, model.get_booster().num_boosted_rounds(), fixed)


def _stop_catboost(model: Estimator, train: Rows, held_out: Rows, patience: int) -> Stopped:
    import catboost

    given = {**model.get_params(), **train.params}
    kinds = {name: given.get(name) for name in ("cat_features", "text_features")}
    weights, baseline = held_out.weights, held_out.params.get("baseline")
    pool = catboost.Pool(held_out.X, held_out.y, weight=weights, baseline=baseline, **kinds)
    stopping = {"eval_set": pool, "early_stopping_rounds": patience, "use_best_model": True}
    model.fit(train.X, train.y, **{**train.params, **stopping})
    history = next(iter(model.get_evals_result()["validation"].values()))
    # Left to itself, it would choose another rate for another number of iterations.
    rate = (
        {} if {"eta", "learning_rate"} & given.keys() else {"learning_rate": model.learning_rate_}
    )
    name = next((name for name in ITERATIONS if name in given), "iterations")
    return Stopped(model.tree_count_, len(history), {name: model.tree_count_, **rate})


def _stop_histogram_boosting(
    model: Estimator, train: Rows, held_out: Rows, patience: int
) -> Stopped:
    model.set_params(early_stopping=True, n_iter_no_change=patience)
    validation = {"X_val": held_out.X, "y_val": held_out.y, "sample_weight_val": held_out.weights}
    model.fit(train.X, train.y, **train.params, **validation)
    # It keeps the rounds after the best too. Its first score is the one before any round.
    n_run, n_rounds = model.n_iter_, int(np.argmax(model.validation_score_[1:])) + 1
    _predictors.set(model, _predictors(model)[:n_rounds])
    return Stopped(n_rounds, n_run, {"max_iter": n_rounds, "early_stopping": False})


_STOPPERS: dict[str, dict[str, Stopper]] = {
    "catboost": {"CatBoost": _stop_catboost},
    "lightgbm": {"LGBM": _stop_lightgbm},
    "sklearn": {"HistGradientBoosting": _stop_histogram_boosting},
    "xgboost": {"XGB": _stop_xgboost},
}
