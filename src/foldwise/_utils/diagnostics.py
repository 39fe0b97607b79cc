"""Reports a shortcut that crashed: to the ``foldwise`` logger or, if strict, by raising."""

import logging
import os
import pickle
import traceback
from typing import NamedTuple, Self

import cloudpickle

logger = logging.getLogger("foldwise")


class Crash(NamedTuple):
    """An unexpected error in a shortcut, in a form that can be sent between processes."""

    source: str
    error: Exception
    traceback: str

    @classmethod
    def of(cls, source: str, error: Exception) -> Self:
        """Record an error that `source`, such as a rule named by its class, has just raised."""
        return cls(source, picklable_error(error), "".join(traceback.format_exception(error)))

    def __str__(self) -> str:
        return f"{self.source} crashed with {type(self.error).__name__}: {self.error}"

    def report(self) -> None:
        """Log the traceback or, under ``FOLDWISE_STRICT=1``, raise the error again."""
        if os.environ.get("FOLDWISE_STRICT", "0") not in ("", "0"):
            self.error.add_note(f"FOLDWISE_STRICT is set, and {self.source} crashed:")
            self.error.add_note(self.traceback)
            raise self.error
        logger.warning(
            "%s. The scores are unaffected, but came by a slower route.\n%s", self, self.traceback
        )


def picklable_error(error: Exception) -> Exception:
    """Return a copy of the error without its frames or, failing that, one with its text."""
    try:
        copied: Exception = pickle.loads(cloudpickle.dumps(error))
    except Exception:
        return RuntimeError(f"{type(error).__name__}: {error}")
    return copied
