"""Refuses, on import, a release of scikit-learn whose private modules have not been checked."""

import sklearn

SUPPORTED = ("1.8", "1.9", "1.10")
MINOR = ".".join(sklearn.__version__.split(".")[:2])
FROM_1_10 = MINOR not in ("1.8", "1.9")

if MINOR not in SUPPORTED:
    raise ImportError(
        f"foldwise supports scikit-learn {SUPPORTED[0]} to {SUPPORTED[-1]}, but "
        f"{sklearn.__version__} is installed. Run: pip install 'scikit-learn=={SUPPORTED[-1]}.*', "
        "or upgrade foldwise."
    )
