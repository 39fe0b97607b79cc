"""A Bayesian search of `EarlyStopping`, beside an Optuna loop over ``lightgbm.cv``."""

import argparse
import time

import lightgbm
import numpy as np
import optuna
import pandas as pd
from scipy.stats import loguniform, randint, uniform
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.model_selection import KFold, StratifiedKFold, train_test_split

import foldwise
from benchmarks import tables

FILES = {"churn": tables.churn, "census": tables.adult, "parkinsons": tables.parkinsons}
MAX_ROUNDS, PATIENCE = 1000, 30


def folds(classify):
    return (StratifiedKFold if classify else KFold)(5, shuffle=True, random_state=0)


def optuna_loop(X, y, classify, n_trials, seed):
    """Tune as teams do by hand, then train on all the rows for the best rounds."""
    fixed = {"objective": "binary" if classify else "regression", "verbose": -1}

    def objective(trial):
        params = {
            "learning_rate": trial.suggest_float("learning_rate", 0.03, 0.3, log=True),
            "num_leaves": trial.suggest_int("num_leaves", 4, 63),
            "min_child_samples": trial.suggest_int("min_child_samples", 5, 99),
            "colsample_bytree": trial.suggest_float("colsample_bytree", 0.4, 1),
        }
        stop = [lightgbm.early_stopping(PATIENCE, verbose=False)]
        rows = lightgbm.Dataset(X, y)
        history = lightgbm.cv(fixed | params, rows, MAX_ROUNDS, folds(classify), callbacks=stop)
        losses = next(iter(history.values()))
        trial.set_user_attr("rounds", len(losses))
        return losses[-1]

    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    study.optimize(objective, n_trials)
    rounds = study.best_trial.user_attrs["rounds"]
    return lightgbm.train(fixed | study.best_params, lightgbm.Dataset(X, y), rounds).predict


def bayes_search(X, y, classify, n_trials, seed):
    cls = lightgbm.LGBMClassifier if classify else lightgbm.LGBMRegressor
    booster = cls(n_estimators=MAX_ROUNDS, verbose=-1)
    space = {
        "estimator__learning_rate": loguniform(0.03, 0.3),
        "estimator__num_leaves": randint(4, 64),
        "estimator__min_child_samples": randint(5, 100),
        "estimator__colsample_bytree": uniform(0.4, 0.6),
    }
    search = foldwise.BayesSearchCV(
        foldwise.EarlyStopping(booster, patience=PATIENCE, refit="best"),
        space,
        n_iter=n_trials,
        scoring="neg_log_loss" if classify else "neg_mean_squared_error",
        cv=folds(classify),
        random_state=seed,
    ).fit(X, y)
    return (lambda X: search.predict_proba(X)[:, 1]) if classify else search.predict


def measure(tune, X, y, n_trials, seed):
    """Return the score on a third of the rows, and the seconds of tuning on the rest."""
    classify = y.nunique() == 2
    X, X_test, y, y_test = train_test_split(X, y, test_size=1 / 3, random_state=seed)
    start = time.perf_counter()
    predict = tune(X, y, classify, n_trials, seed)
    seconds = time.perf_counter() - start
    return (roc_auc_score if classify else r2_score)(y_test, predict(X_test)), seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=20)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    print("| file | Optuna score | foldwise score | Optuna s | foldwise s |\n" + "|---" * 5 + "|")
    for name, load in FILES.items():
        X, y = load()
        X = X.astype({c: "category" for c in X if not pd.api.types.is_numeric_dtype(X[c])})
        X.columns = [f"x{i}" for i in range(X.shape[1])]  # LightGBM refuses some characters.
        (theirs, their_seconds), (ours, our_seconds) = (
            np.mean([measure(tune, X, y, arguments.trials, s) for s in range(arguments.seeds)], 0)
            for tune in (optuna_loop, bayes_search)
        )
        print(
            f"| {name} | {theirs:.4f} | {ours:.4f} | {their_seconds:.1f} | {our_seconds:.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
