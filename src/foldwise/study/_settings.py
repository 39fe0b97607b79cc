"""What a user may decide about a study."""

import math
from dataclasses import dataclass, field
from os import PathLike

from foldwise._utils.text import joined
from foldwise.tables._errors import InputError, check_choice, option_name

# The version of a study's files apart from model.json, of config files and of the JSON output.
FORMAT_VERSION = 1


@dataclass(frozen=True)
class Settings:
    """The choices that shape a study's results. `foldwise.select` documents each.

    A saved study's identity is a digest of this class's `repr`. Renaming the class, or changing
    which fields that shows, would make every saved study look like another one.
    """

    target: str
    task: str | None = None
    metric: str | None = None
    positive: str | None = None
    weight: str | None = None
    group: str | None = None
    time: str | None = None
    gap: int = 0
    split: str | None = None
    drop: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    models: tuple[str, ...] = ()
    config: str | PathLike[str] | None = None
    test_size: float | None = None
    max_time: float | None = None
    seed: int = 0
    # These act on the finished folds, so they leave the checkpoint as it is.
    simple: bool = field(default=False, repr=False)
    cost: tuple[float, float] | None = field(default=None, repr=False)
    recall_at_least: float | None = field(default=None, repr=False)
    threshold: float | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        check_choice(option_name("task"), self.task, ("classification", "regression"))
        check_choice(option_name("split"), self.split, ("random", "group", "time"))
        if self.test_size is not None and not 0 < self.test_size <= 0.5:
            raise InputError(
                f"{option_name('test_size')} is a share of the rows, above 0 and at most 0.5."
            )
        if self.max_time is not None and not 0 < self.max_time < math.inf:
            raise InputError(f"{option_name('max_time')} is a number of seconds above 0.")
        if self.gap < 0:
            raise InputError(f"{option_name('gap')} is a number of time steps, 0 or more.")
        if not 0 <= self.seed < 2**32:
            raise InputError(f"{option_name('seed')} is a whole number from 0 to {2**32 - 1}.")
        self._check_threshold_options()

    @property
    def threshold_options(self) -> list[str]:
        """The names of the options that were given to set the threshold; at most one."""
        names = "cost", "recall_at_least", "threshold"
        return [name for name in names if getattr(self, name) is not None]

    def _check_threshold_options(self) -> None:
        if len(given := self.threshold_options) > 1:
            raise InputError(
                f"{joined(list(map(option_name, given)))} each set the threshold. Keep one."
            )
        cost = self.cost
        if cost is not None and not (len(cost) == 2 and all(0 < c < math.inf for c in cost)):
            raise InputError(
                f"{option_name('cost')} takes two numbers above 0: the cost of a false positive, "
                "and of a false negative."
            )
        for name in {"recall_at_least", "threshold"}.intersection(given):
            if not 0 < getattr(self, name) < 1:
                raise InputError(f"{option_name(name)} is a number above 0 and below 1.")


@dataclass(frozen=True)
class Finding:
    """Something about the table or the result that the user should know.

    Attributes
    ----------
    kind : str
        A fixed word for programs, such as ``"leak"``.
    message : str
        What was found, and what to do about it.
    columns : tuple of str
        The columns concerned.
    serious : bool
        Whether the score is in doubt until it is dealt with.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from foldwise.study import prepare
    >>> wines = load_wine(as_frame=True).frame
    >>> (finding,) = prepare(wines, "target", missing=2).findings
    >>> finding.kind, finding.message
    ('rows-left-out', 'Left out 48 rows with no target.')
    """

    kind: str
    message: str
    columns: tuple[str, ...] = ()
    serious: bool = False
