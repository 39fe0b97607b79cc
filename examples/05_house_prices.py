"""A regression project from start to end: a log target, early stopping, and a model to deploy."""

import pickle

import numpy as np
import pandas as pd
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.feature_selection import SelectFromModel
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.metrics import mean_absolute_percentage_error
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from foldwise import EarlyStopping, GridSearchCV, compare, train_test_split


def make_houses(n_rows=900):
    """Return made-up sales. Prices are skewed, some ages are missing, and one column is noise."""
    rng = np.random.default_rng(0)
    area, age = rng.lognormal(4.6, 0.4, n_rows), rng.uniform(0, 90, n_rows)
    district = rng.integers(6, size=n_rows)
    log_price = 8 + 0.8 * np.log(area) + 0.15 * district + 0.3 * np.cos(age / 15)
    houses = {
        "area": area,
        "age": np.where(rng.random(n_rows) < 0.1, np.nan, age),
        "door": rng.integers(200, size=n_rows),
        "district": np.array(list("ABCDEF"))[district],
    }
    return pd.DataFrame(houses), np.exp(log_price + rng.normal(0, 0.1, n_rows))


def search(steps, grid):
    """Tune some steps after the preparation of the columns, on the logarithm of the price."""
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), ["area", "age", "door"]),
        (OneHotEncoder(sparse_output=False, handle_unknown="ignore"), ["district"]),
    )
    pipeline = Pipeline([("columns", columns), *steps])
    model = TransformedTargetRegressor(pipeline, func=np.log, inverse_func=np.exp)
    return GridSearchCV(
        model, {f"regressor__{name}": values for name, values in grid.items()}, cv=3
    )


X, X_new, y, y_new = train_test_split(*make_houses(), random_state=0)
booster = HistGradientBoostingRegressor(max_iter=2000, learning_rate=0.2)
searches = {
    "ridge": search(
        [("select", SelectFromModel(Ridge(), threshold=-np.inf)), ("ridge", Ridge())],
        {"select__max_features": [4, 6, 9], "ridge__alpha": [0.1, 10]},
    ),
    "forest": search(
        [("forest", RandomForestRegressor(random_state=0))],
        {"forest__n_estimators": [20, 40], "forest__max_depth": [6, None]},
    ),
    "boosting": search(
        [("boost", EarlyStopping(booster, patience=10, refit="best"))],
        {"boost__estimator__max_leaf_nodes": [4, 8]},
    ),
}
print(searches["forest"].explain(X, y), end="\n\n")

result = compare(searches, X, y, cv=3, scoring="neg_mean_absolute_percentage_error")
print(result)

# What is deployed is scikit-learn's own, and loads without foldwise.
model = pickle.loads(pickle.dumps(result.results[result.best_name].search.to_sklearn()))
error = mean_absolute_percentage_error(y_new, model.predict(X_new))
print(f"\nOn new houses the price is off by {error:.0%} on average.")
