"""K-fold cross-validation tests on every row once, so its mean depends far less on luck."""

from sklearn.datasets import load_diabetes
from sklearn.linear_model import LinearRegression

from foldwise import KFold, cross_val_score, nested_cv

X, y = load_diabetes(return_X_y=True)

means = [
    cross_val_score(LinearRegression(), X, y, cv=KFold(5, shuffle=True, random_state=seed)).mean()
    for seed in range(20)
]
print(f"Mean R2 of 5 folds, shuffled in 20 ways: {min(means):.2f} to {max(means):.2f}")

# Those means agree because they reuse the same 442 patients. Other patients would give another
# score, and the interval says by how much.
print(nested_cv(LinearRegression(), X, y))
