"""Estimators that count, sleep, fail, crash and hang, importable by worker processes."""

import ctypes
import os
import signal
import time
import warnings
from pathlib import Path

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin


def note(log, text):
    if log:
        with open(log, "a") as file:
            file.write(f"{text}\n")


def notes(log):
    return Path(log).read_text().splitlines() if Path(log).exists() else []


class Logged(TransformerMixin, BaseEstimator):
    """Scales the rows, and writes a line to `log` for each fit, in whichever process."""

    def __init__(self, factor=1.0, log=None):
        self.factor, self.log = factor, log

    def fit(self, X, y=None):
        note(self.log, self.factor)
        self.spread_ = np.std(X)
        return self

    def transform(self, X):
        return np.asarray(X) * self.factor / self.spread_


class Threshold(ClassifierMixin, BaseEstimator):
    """Splits on one column. If `cut` equals `trouble_at`, its fit meets `trouble`."""

    def __init__(self, cut=0.0, trouble=None, trouble_at=1.0, pause=0.0, log=None):
        self.cut, self.trouble, self.trouble_at = cut, trouble, trouble_at
        self.pause, self.log = pause, log

    def fit(self, X, y):
        note(self.log, f"{self.cut} {np.sum(X):.6f} {os.getpid()}")
        time.sleep(self.pause)
        if self.trouble and self.cut == self.trouble_at:
            TROUBLES[self.trouble](self)
        self.classes_ = np.unique(y)
        self.middle_ = np.mean(np.asarray(X)[:, 0])
        return self

    def predict(self, X):
        return self.classes_[(np.asarray(X)[:, 0] > self.middle_ + self.cut / 10).astype(int)]


class Guesser(ClassifierMixin, BaseEstimator):
    """Draws from NumPy's global generator."""

    def __init__(self, bias=0.5):
        self.bias = bias

    def fit(self, X, y):
        self.classes_, self.direction_ = np.unique(y), np.random.normal(size=X.shape[1])
        return self

    def predict(self, X):
        return self.classes_[(X @ self.direction_ > self.bias).astype(int)]


def _raise(model):
    raise ArithmeticError(f"cannot fit at {time.monotonic()}")


def _die_once(model):
    marker = Path(f"{model.log}.died")
    if not marker.exists():
        marker.touch()
        os.kill(os.getpid(), signal.SIGKILL)


TROUBLES = {
    "raise": _raise,
    "warn": lambda model: warnings.warn(
        f"shaky by {time.monotonic()}", RuntimeWarning, stacklevel=1
    ),
    "segfault": lambda model: ctypes.string_at(0),
    "kill": lambda model: os.kill(os.getpid(), signal.SIGKILL),
    "kill once": _die_once,
    # PyDLL keeps the GIL, so nothing in the process can intervene.
    "hang": lambda model: ctypes.PyDLL(None).sleep(600),
    # Not a real signal, which a process started in the background ignores.
    "interrupt": lambda model: signal.default_int_handler(signal.SIGINT, None),
}


def rows(n_rows=60, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4))
    return X, (X[:, 0] + rng.normal(size=n_rows) > 0).astype(int)
