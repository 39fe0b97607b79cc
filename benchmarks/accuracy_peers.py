"""Fits one other library for `benchmarks.accuracy`, in an interpreter without foldwise."""

import json
import sys
import time
from pathlib import Path

import pandas as pd


def autogluon(X, y, metric, seconds):
    """Bag its tree models on five folds, and let it weigh them."""
    from autogluon.tabular import TabularPredictor
    from autogluon.tabular.configs.hyperparameter_configs import get_hyperparameter_config

    task = {"r2": "regression", "roc_auc": "binary"}.get(metric, "multiclass")
    metric = {"roc_auc_ovr": "roc_auc_ovr_macro"}.get(metric, metric)
    default = get_hyperparameter_config("default")
    trees = {name: default[name] for name in ("GBM", "CAT", "XGB", "RF", "XT")}
    model = TabularPredictor("target", problem_type=task, eval_metric=metric, verbosity=0)
    return model.fit(X.assign(target=y), time_limit=seconds, hyperparameters=trees, num_bag_folds=5)


def flaml(X, y, metric, seconds):
    from flaml import AutoML

    model, task = AutoML(), "regression" if metric == "r2" else "classification"
    model.fit(X, y, task=task, metric=metric, time_budget=seconds, seed=0, verbose=0)
    return model


def catboost(X, y, metric, _):
    from catboost import CatBoostClassifier, CatBoostRegressor

    cls = CatBoostRegressor if metric == "r2" else CatBoostClassifier
    return cls(verbose=0).fit(X, y, cat_features=list(X.select_dtypes(object)))


def main(peer, folder, target, metric, seconds):
    X, new = (pd.read_csv(Path(folder, f"{name}.csv")) for name in ("train", "test"))
    y = X.pop(target)
    y = y if metric == "r2" else pd.Series(pd.factorize(y, sort=True)[0])
    blanks = dict.fromkeys(X.select_dtypes(object), "blank")
    X, new = (
        t.fillna(blanks).set_axis([f"x{i}" for i in range(t.shape[1])], axis=1) for t in (X, new)
    )
    start = time.perf_counter()
    fit = {"AutoGluon": autogluon, "FLAML": flaml, "CatBoost": catboost}[peer]
    model = fit(X, y, metric, float(seconds))
    took = time.perf_counter() - start
    answers = pd.DataFrame(model.predict(new) if metric == "r2" else model.predict_proba(new))
    found = {"answers": answers.squeeze().to_numpy().tolist(), "seconds": took}
    Path(folder, "answers.json").write_text(json.dumps(found))


if __name__ == "__main__":
    main(*sys.argv[1:])
