"""Set a test set aside, compare two tuned algorithms on the rest, and test the winner once."""

from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from foldwise import GridSearchCV, StratifiedKFold, compare, train_test_split

X, y = load_breast_cancer(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.3, stratify=y, random_state=1)

# The scaler is part of the pipeline, so it too is fitted on training rows alone.
svc = make_pipeline(StandardScaler(), SVC(random_state=1))
logistic = make_pipeline(StandardScaler(), LogisticRegression(max_iter=10_000))
values = [0.001, 0.005, 0.01, 0.05, 0.1, 0.5, 1, 10]
kernels = [
    {"svc__kernel": ["linear"], "svc__C": values},
    {"svc__kernel": ["rbf"], "svc__C": values, "svc__gamma": values},
]
models = {
    "svc": GridSearchCV(svc, kernels, cv=2),
    "logistic": GridSearchCV(logistic, {"logisticregression__alpha": values}, cv=2),
}

# 5 by 2 nesting. The final tuning, on all the training rows, can afford finer folds.
result = compare(models, X_train, y_train, cv=StratifiedKFold(5), final_cv=10)
print(result)
print(f"\nFinal model: {result.best_name}, with {result.best.best_params}")
print(f"Accuracy on the held-out rows: {result.best_estimator.score(X_test, y_test):.3f}")
