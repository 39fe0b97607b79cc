"""The ARFF parser that scikit-learn includes. SciPy's reads no text attribute and no sparse row."""

from sklearn.externals._arff import loads

__all__ = ["loads"]
