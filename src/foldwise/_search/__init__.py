"""The classes and functions of `sklearn.model_selection`, each a thin client of the engine."""
