"""The benchmark's data: public files, scikit-learn's own sets, and seeded synthetic ones."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import scale

FOLDER = Path(os.environ.get("FOLDWISE_DATA", Path(__file__).parents[2] / "shared" / "data"))


def _apart(table, target):
    return table.drop(columns=target), table[target]


def wine():
    X, y = _apart(pd.read_csv(FOLDER / "winequality-red.csv", sep=";"), "quality")
    order = np.random.RandomState(0).permutation(len(y))
    return scale(X.to_numpy()[order]), y.to_numpy()[order]


def churn():
    table = pd.read_csv(FOLDER / "Telco-Customer-Churn.csv").drop(columns="customerID")
    table["TotalCharges"] = pd.to_numeric(table["TotalCharges"], errors="coerce").fillna(0)
    X, y = _apart(train_test_split(table, test_size=0.2, random_state=1)[0], "Churn")
    return X, (y == "Yes").astype(int)


def adult():
    table = pd.read_csv(FOLDER / "adult-train.csv", header=None, skipinitialspace=True)
    X, y = _apart(table.add_prefix("c"), "c14")
    return X, (y == ">50K").astype(int)


def titanic():
    table = pd.read_csv(FOLDER / "titanic3.csv", lineterminator="\r").dropna(subset="survived")
    columns = ["pclass", "sex", "age", "sibsp", "parch", "fare", "embarked"]
    return table[columns], table["survived"].astype(int)


def letters():
    X, y = _apart(pd.read_csv(FOLDER / "letterdata.csv"), "letter")
    return X.to_numpy(float), y.to_numpy(str)


def parkinsons():
    X, y = _apart(pd.read_csv(FOLDER / "parkinsons_updrs.data", sep="\t"), "total_UPDRS")
    order = np.random.RandomState(0).permutation(len(y))
    return X.drop(columns=["subject#", "motor_UPDRS"]).iloc[order], y.iloc[order]


def sms():
    table = pd.read_csv(FOLDER / "sms_spam.csv")
    return table["text"], table["type"]


def iris():
    return datasets.load_iris(return_X_y=True)


def cancer():
    return datasets.load_breast_cancer(return_X_y=True)


def digits():
    return datasets.load_digits(return_X_y=True)


def blobs(n_rows, n_columns, n_classes):
    return datasets.make_blobs(n_rows, n_columns, centers=n_classes, cluster_std=5, random_state=0)


def classes(n_rows, n_columns):
    informative = min(n_columns // 2, 20)
    return datasets.make_classification(
        n_rows, n_columns, n_informative=informative, random_state=0
    )


def numbers(n_rows, n_columns):
    return datasets.make_regression(n_rows, n_columns, noise=20, random_state=0)
