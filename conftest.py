"""Settings for every test, the examples in docstrings and in the manual included."""

import os

# Equality with scikit-learn holds at equal thread counts.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ[variable] = "1"

# Plain fits cover for a rule that crashes, so without this its tests would still pass.
os.environ["FOLDWISE_STRICT"] = "1"
