"""Refuses, on import, a release of scikit-learn whose private modules have not been checked."""

import sklearn

SUPPORTED = ("1.8", "1.9")
MINOR = ".".join(sklearn.__version__.split(".")[:2])

if MINOR not in SUPPORTED:
    raise ImportError(
        f"foldwise supports scikit-learn {' and '.join(SUPPORTED)}, but {sklearn.__version__} is "
        f"installed. Run: pip install 'scikit-learn=={SUPPORTED[-1]}.*', or upgrade foldwise."
    )
