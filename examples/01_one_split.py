"""One train/test split gives one score. Another split of the same rows gives another."""

import numpy as np
from sklearn.datasets import load_diabetes
from sklearn.linear_model import LinearRegression

from foldwise import train_test_split

X, y = load_diabetes(return_X_y=True)

scores = []
for seed in range(20):
    X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.2, random_state=seed)
    scores.append(LinearRegression().fit(X_train, y_train).score(X_test, y_test))

print(f"R2 on the first split: {scores[0]:.2f}")
print(f"R2 on 20 splits: {min(scores):.2f} to {max(scores):.2f}, mean {np.mean(scores):.2f}")
print("The model is the same each time. The spread is the luck of the split.")
