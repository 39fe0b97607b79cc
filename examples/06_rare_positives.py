"""A project with rare positives: calibrated probabilities, and a threshold chosen by its costs."""

import numpy as np
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import make_scorer

from foldwise import FixedThresholdClassifier, GridSearchCV, nested_cv, train_test_split

# Made-up payments, of which one in twenty is a fraud.
X, y = make_classification(3000, 12, n_informative=5, weights=[0.95], flip_y=0, random_state=1)
X, X_new, y, y_new = train_test_split(X, y, stratify=y, random_state=0)


def cost(truth, flagged):
    """Return the mean cost of a payment: 5 for each check, and 100 for each missed fraud."""
    return np.mean(np.where(flagged == 1, 5, 100 * truth))


# First the ranking and the probabilities, which need no threshold.
forest = RandomForestClassifier(30, random_state=0)
grid = {"method": ["sigmoid", "isotonic"], "estimator__min_samples_leaf": [1, 5]}
calibration = GridSearchCV(CalibratedClassifierCV(forest, cv=3), grid, scoring="neg_brier_score")
print(calibration.fit(X, y).summary(), end="\n\n")

# Then the decision. All 19 thresholds are read off one fit of each fold.
search = GridSearchCV(
    FixedThresholdClassifier(calibration.best_estimator_),
    {"threshold": np.linspace(0.025, 0.475, 19).round(3)},
    scoring=make_scorer(cost, greater_is_better=False),
    cv=3,
)
print(search.explain(X, y), end="\n\n")

# Nesting scores the choice of the threshold on rows that had no part in it.
result = nested_cv(search, X, y, cv=3)
model = result.best_estimator
print(f"Flag a payment from a probability of {result.search.best_params_['threshold']}.")
print(f"Expected cost of a payment: {-result.score:.2f}")
print(f"On new payments: {cost(y_new, model.predict(X_new)):.2f}")
print(f"At a threshold of 0.5: {cost(y_new, calibration.predict(X_new)):.2f}")
