"""24 calls with the mix of the everyday sample, on other data. Do not tune to them.

They have the form that `benchmarks.everyday` runs, and a model wrote them.
"""

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from scipy.stats import randint, uniform
from sklearn import datasets, ensemble, linear_model
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import KFold, RepeatedStratifiedKFold, StratifiedKFold
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler, scale
from sklearn.svm import SVC, SVR, LinearSVC
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBClassifier

from benchmarks import tables
from benchmarks.small_calls import scores

MSE = "neg_mean_squared_error"


def fires():
    table = pd.read_csv(tables.FOLDER / "forest-fires.csv", header=1).iloc[:, :-1]
    table = table.apply(pd.to_numeric, errors="coerce").dropna().astype({"month": str, "day": str})
    return table.drop(columns="FWI"), table["FWI"]


def houses():
    table = pd.read_excel(tables.FOLDER / "real-estate.xlsx")
    return table.iloc[:, 1:-1], table.iloc[:, -1]


def fraud(n_rows):
    X, y = datasets.make_classification(n_rows, 24, n_informative=9, weights=[0.9], random_state=3)
    return np.column_stack([X[:, :14], X[:, 14:] > 0.5]), y


def friedman(n_rows):
    return datasets.make_friedman1(n_rows, noise=1, random_state=3)


def scaled(data):
    return scale(data[0]), data[1]


def pipeline(step, model):
    return Pipeline([("step", step), ("model", model)])


def forest(**params):
    return ensemble.RandomForestClassifier(random_state=1, **params)


def grid(library, model, params, data, **keywords):
    search = library.GridSearchCV(model, params, **keywords)
    return lambda: scores(search.fit(*data))


def drawn(library, model, params, data, **keywords):
    search = library.RandomizedSearchCV(model, params, random_state=1, **keywords)
    return lambda: scores(search.fit(*data))


def cancer_forest(library):
    params = {"n_estimators": [20, 50], "max_features": ["sqrt", "log2"], "max_depth": [4, 6, 8]}
    return grid(library, forest(), params, tables.cancer(), cv=5)


def houses_forest(library):
    params = [
        {"n_estimators": [3, 10, 30], "max_features": [2, 4, 6]},
        {"bootstrap": [False], "n_estimators": [3, 10], "max_features": [2, 3, 4]},
    ]
    model = ensemble.RandomForestRegressor(random_state=42)
    return grid(library, model, params, houses(), scoring=MSE, return_train_score=True)


def fraud_random_forest(library):
    params = {"n_estimators": randint(10, 60), "max_depth": [5, 10, None]}
    params |= {"min_samples_leaf": randint(1, 8), "class_weight": [None, "balanced"]}
    return drawn(library, forest(), params, fraud(3000), cv=3, scoring="roc_auc", n_jobs=-1)


def fires_forest_pipeline(library):
    words = OneHotEncoder(handle_unknown="ignore"), ["month", "day"]
    columns = make_column_transformer(words, remainder=StandardScaler())
    model = pipeline(columns, ensemble.RandomForestRegressor(random_state=1, n_jobs=-1))
    params = {"model__n_estimators": [25, 50], "model__min_samples_split": [2, 5, 10]}
    return grid(
        library, model, params, fires(), cv=KFold(5, shuffle=True, random_state=1), n_jobs=-1
    )


def cultivar_forest(library):
    params = {
        "criterion": ["gini", "entropy"],
        "n_estimators": [10, 40],
        "min_samples_leaf": [1, 3],
    }
    return grid(library, forest(), params, datasets.load_wine(return_X_y=True), cv=10, n_jobs=-1)


def friedman_forest_score(library):
    model, data = ensemble.RandomForestRegressor(50, random_state=1), friedman(1500)
    return lambda: library.cross_val_score(model, *data, cv=5, scoring="r2")


def fraud_forest_depths(library):
    params = {"max_depth": [3, 7, 11], "min_samples_leaf": [1, 10], "max_features": [3, 8]}
    return grid(library, forest(n_estimators=20), params, fraud(2000), cv=3, scoring="f1", n_jobs=1)


def cancer_svc(library):
    params = {"C": [0.1, 1, 10, 100, 1000], "gamma": [1, 0.1, 0.01, 0.001, 0.0001]}
    return grid(library, SVC(), params, tables.cancer())


def houses_svr(library):
    params = {"model__kernel": ["rbf", "linear"], "model__C": [1, 10, 100]}
    params["model__epsilon"] = [0.1, 0.5, 1]
    return grid(
        library, pipeline(StandardScaler(), SVR()), params, houses(), scoring=MSE, n_jobs=-1
    )


def fraud_svc_probability(library):
    params = {"C": [0.5, 5, 50], "gamma": ["scale", 0.01]}
    model = SVC(probability=True, random_state=1)
    return grid(library, model, params, scaled(fraud(1500)), cv=3, scoring="roc_auc")


def fraud_xgboost(library):
    params = {"max_depth": [3, 6], "min_child_weight": [1, 5], "n_estimators": [50, 100]}
    model = XGBClassifier(learning_rate=0.1, subsample=0.8, eval_metric="logloss", random_state=1)
    return grid(library, model, params, fraud(4000), cv=3, scoring="roc_auc", n_jobs=-1)


def cancer_random_xgboost(library):
    params = {"learning_rate": uniform(0.03, 0.3), "max_depth": randint(2, 6)}
    params |= {"n_estimators": randint(50, 150), "gamma": uniform(0, 0.5)}
    return drawn(library, XGBClassifier(random_state=1), params, tables.cancer(), cv=3)


def cancer_liblinear(library):
    params = {"C": np.logspace(-3, 3, 7), "l1_ratio": [1, 0]}
    model = linear_model.LogisticRegression(solver="liblinear", random_state=1)
    return grid(library, model, params, scaled(tables.cancer()), cv=10)


def fraud_logistic_solvers(library):
    params = {"solver": ["lbfgs", "liblinear", "saga"], "C": [100, 1, 0.01], "max_iter": [100, 500]}
    folds = RepeatedStratifiedKFold(n_splits=5, n_repeats=2, random_state=1)
    model = linear_model.LogisticRegression(random_state=1)
    return grid(library, model, params, fraud(4000), cv=folds, n_jobs=-1)


def cancer_neighbours(library):
    params = {"n_neighbors": range(1, 21, 2), "weights": ["uniform", "distance"], "p": [1, 2]}
    return grid(library, KNeighborsClassifier(), params, scaled(tables.cancer()), n_jobs=-1)


def friedman_neighbours(library):
    return grid(library, KNeighborsRegressor(), {"n_neighbors": [3, 5, 7, 9]}, friedman(5000))


def friedman_tree(library):
    params = {"max_depth": range(1, 11), "min_samples_split": [2, 20]}
    return grid(library, DecisionTreeRegressor(random_state=1), params, friedman(2000), scoring=MSE)


def houses_boosting(library):
    params = {"n_estimators": [50, 100], "learning_rate": [0.05, 0.1], "max_depth": [2, 4]}
    model = ensemble.GradientBoostingRegressor(random_state=1)
    return grid(library, model, params, houses(), n_jobs=-1)


def fires_ridge(library):
    X, y = fires()
    params = {"alpha": [0.001, 0.01, 0.1, 1, 5, 10, 20, 50, 100]}
    return grid(library, linear_model.Ridge(), params, (pd.get_dummies(X), y), scoring=MSE)


def cultivar_network(library):
    params = {"hidden_layer_sizes": [(20,), (30, 30)], "activation": ["tanh", "relu"]}
    params |= {"alpha": [0.0001, 0.05], "learning_rate": ["constant", "adaptive"]}
    data = scaled(datasets.load_wine(return_X_y=True))
    return grid(library, MLPClassifier(max_iter=100, random_state=1), params, data, cv=3, n_jobs=-1)


def friedman_lightgbm_score(library):
    model, data = LGBMRegressor(random_state=1, verbose=-1), friedman(4000)
    return lambda: library.cross_val_score(model, *data, scoring=MSE)


def names_bayes(library):
    table = pd.read_csv(tables.FOLDER / "titanic3.csv").dropna(subset="name")
    params = {"step__ngram_range": [(1, 1), (1, 2)], "step__use_idf": [True, False]}
    params["model__alpha"] = [0.01, 0.001]
    model = pipeline(TfidfVectorizer(), MultinomialNB())
    return grid(library, model, params, (table["name"], table["pclass"]), n_jobs=1)


def cancer_adaboost_score(library):
    model, folds = ensemble.AdaBoostClassifier(random_state=1), StratifiedKFold(10)
    data = tables.cancer()
    return lambda: library.cross_val_score(model, *data, cv=folds)


def fraud_pca_linear_svc(library):
    params = {"step__n_components": [5, 10, 20], "model__C": [0.01, 1, 100]}
    return grid(library, pipeline(PCA(), LinearSVC(random_state=1)), params, fraud(5000), n_jobs=1)


CALLS = [
    *(cancer_forest, houses_forest, fraud_random_forest, fires_forest_pipeline, cultivar_forest),
    *(friedman_forest_score, fraud_forest_depths, cancer_svc, houses_svr, fraud_svc_probability),
    *(fraud_xgboost, cancer_random_xgboost, cancer_liblinear, fraud_logistic_solvers),
    *(cancer_neighbours, friedman_neighbours, friedman_tree, houses_boosting, fires_ridge),
    *(cultivar_network, friedman_lightgbm_score, names_bayes, cancer_adaboost_score),
    fraud_pca_linear_svc,
]
