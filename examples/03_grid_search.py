"""A grid search picks parameters by cross-validation. Its best score includes their luck."""

import numpy as np
from sklearn.datasets import load_diabetes
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from foldwise import GridSearchCV, nested_cv

grid = {"n_neighbors": range(1, 21), "weights": ["uniform", "distance"]}

search = GridSearchCV(KNeighborsRegressor(), grid).fit(*load_diabetes(return_X_y=True))
print(search.summary())

# On noise no model can beat 0.5, yet the best of 40 candidates seems to. Nesting scores the
# search's choice on rows that had no part in it.
rng, labels = np.random.default_rng(0), np.arange(40) % 2
search = GridSearchCV(KNeighborsClassifier(), grid)
results = [nested_cv(search, rng.normal(size=(40, 5)), labels, cv=5) for _ in range(20)]
print("\nOn 20 tables of pure noise:")
print(f"  best_score_ averages {np.mean([each.search.best_score_ for each in results]):.2f}")
print(f"  nested_cv averages {np.mean([each.score for each in results]):.2f}")
