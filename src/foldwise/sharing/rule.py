"""What a sharing rule is: the protocol between the engine and one estimator family."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

from foldwise._utils.threads import NestedThreadPool
from foldwise.sharing.memory import MemoryBudget
from foldwise.sharing.spec import Spec, varied


class StepAside(Exception):
    """Raised by a rule that cannot promise scikit-learn's result; the message says why."""


@dataclass(frozen=True)
class Terms:
    """What the whole run asks of a rule.

    Attributes
    ----------
    needs_estimators : bool
        Whether `Fitted.estimator` will be called: by a custom scorer, or for a refit.
    methods : frozenset of str
        The prediction methods that `Fitted.respond` may be asked for.
    exact : bool
        If false, the same model may be reached by another route than scikit-learn's.
    """

    needs_estimators: bool = False
    methods: frozenset[str] = frozenset({"predict"})
    exact: bool = True


class Origin(NamedTuple):
    """All the rows, and the positions among them of a fold's training and test rows."""

    X: Any
    y: Any
    train: Any
    test: Any


@dataclass(frozen=True)
class Training:
    """One fold's training rows, as they reach the estimator. A rule must not modify them.

    Attributes
    ----------
    X, y : object
        Not yet validated: whatever the user, or the pipeline's previous step, handed over.
    fit_params : mapping
        Keywords for ``fit``, already cut to these rows.
    seed : int
        Stands in for ``random_state=None``. A rule never draws from NumPy's global generator.
    terms : Terms
        What the run asks for.
    thread_pool : NestedThreadPool
        Threads for loops that release the GIL, and the signal to stop.
    memo : dict
        Lasts for the whole round in this process, for work that all folds can share. Several
        threads may use it at once.
    origin : Origin or None
        Where the rows were cut from, unless a step or a shuffle has changed them, or this is
        the refit.
    memory : MemoryBudget
        How many models to yield at once, and how much to keep in `memo`.
    """

    X: Any
    y: Any
    fit_params: Mapping[str, Any] = field(default_factory=dict)
    seed: int = 0
    terms: Terms = field(default_factory=Terms)
    thread_pool: NestedThreadPool = field(default_factory=NestedThreadPool)
    memo: dict[Hashable, Any] = field(default_factory=dict)
    origin: Origin | None = None
    memory: MemoryBudget = field(default_factory=MemoryBudget)


class Fitted(ABC):
    """Fitted models, of one class, that make their predictions together.

    Attributes
    ----------
    members : sequence of int
        Which of the specs given to `Rule.fit` they are, by position.
    """

    members: Sequence[int]

    @property
    @abstractmethod
    def classes(self) -> Any:
        """The ``classes_`` that all members have. Asked of classifiers only."""

    @abstractmethod
    def respond(self, method: str, X: Any) -> Any:
        """Return ``member.<method>(X)`` for each member: a list, or an array with one more axis.

        `X` is not yet validated and must not be modified. After an exception the members are
        asked again through `estimator`, so that users see scikit-learn's own error.
        """

    @abstractmethod
    def estimator(self, position: int) -> Any:
        """Return ``members[position]`` as the ordinary estimator that a plain fit would give."""

    def transformed(self, position: int) -> Any:
        """Return what ``fit_transform`` gives for ``members[position]``. Asked of transformers."""
        raise StepAside("the rule does not serve transformers")


class FittedEstimator(Fitted):
    """One ordinary fitted estimator, which serves the spec at position `member`.

    For a transformer, `transformed` is what its ``fit_transform`` returned.
    """

    def __init__(self, member: int, estimator: Any, transformed: Any = None) -> None:
        self.members = (member,)
        self._estimator = estimator
        self._transformed = transformed

    @property
    def classes(self) -> Any:
        """The estimator's ``classes_``."""
        return self._estimator.classes_

    def respond(self, method: str, X: Any) -> Any:
        """Call the estimator's own method."""
        return [getattr(self._estimator, method)(X)]

    def estimator(self, position: int) -> Any:
        """Return the estimator."""
        return self._estimator

    def transformed(self, position: int) -> Any:
        """Return the training rows as the estimator transformed them."""
        return self._transformed


class Rule(ABC):
    """Serves several candidates of one estimator family from less work than a fit each.

    A rule sees only exact types, and only parameter values that scikit-learn's validation
    accepts. It holds no state about a run, and travels to other processes by pickle.

    Attributes
    ----------
    parameters : frozenset of str
        Every parameter that the rule has been checked against. An estimator with any other gets
        plain fits, so a new library release costs speed and never correctness.
    transforms : bool
        Whether the rule serves a pipeline's earlier steps, not its last.
    """

    parameters: ClassVar[frozenset[str]]
    transforms: ClassVar[bool] = False

    def knows(self, name: str) -> bool:
        """Tell whether the rule has been checked against this parameter."""
        return name in self.parameters

    def inert(self, spec: Spec) -> Sequence[str]:
        """Name the parameters that cannot affect this spec's predictions."""
        return ()

    @abstractmethod
    def group(self, spec: Spec, terms: Terms) -> Hashable:
        """Return a key; specs with equal keys go to `fit` together. Or raise `StepAside`."""

    @abstractmethod
    def fit(self, specs: Sequence[Spec], training: Training) -> Iterator[Fitted]:
        """Fit one group on one fold, and yield every spec exactly once.

        Each batch is scored before the next is asked for, so yield as ``training.memory``
        allows. After `StepAside` the specs not yet yielded get plain fits. So they do after any
        other exception, which is reported as a crash unless the plain fits fail too.
        """

    @abstractmethod
    def describe(self, spec: Spec) -> str:
        """Say in a few plain words what is shared, for `explain`."""

    def savings(self, specs: Sequence[Spec], terms: Terms) -> str:
        """Say what this very group shares, for `explain`; empty if nothing.

        By default that is `describe`, for a group of more than one spec.
        """
        return self.describe(specs[0]) if len(specs) > 1 else ""

    def inexact_gain(self, spec: Spec) -> str:
        """Say what ``exact=False`` would add for this spec, for `explain`; empty if nothing."""
        return ""

    def draws(self, spec: Spec) -> bool:
        """Tell whether fitting this spec uses ``Training.seed``, so that a rerun must differ."""
        return spec.params.get("random_state", 0) is None

    def refits(self, spec: Spec, terms: Terms) -> bool:
        """Tell whether `fit`, not the estimator's own method, should make ``best_estimator_``."""
        return True

    def count_fits(self, specs: Sequence[Spec]) -> int:
        """Return at most how many models `fit` trains for this group."""
        return 1

    def seconds(self, spec: Spec, shape: tuple[int, int]) -> float:
        """Guess how long scikit-learn takes to fit this spec alone on data of this shape.

        It orders the tasks, and divides a shared fit's time among those that shared it.
        """
        return typical_seconds(spec, shape)

    def blocking_seconds(self, specs: Sequence[Spec], shape: tuple[int, int]) -> float:
        """Guess the longest that `fit` goes without its thread pool's ``raise_if_cancelled``.

        Only a process can be stopped meanwhile, so a long wait moves the work to one.
        """
        return max(self.seconds(spec, shape) for spec in specs)

    def prepare(self, specs: Sequence[Spec], shape: tuple[int, int], n_folds: int) -> bool:
        """Get ready to fit this group on `n_folds` folds; called once in each process.

        Return true if threads suit the work: it is safe in them and mostly releases the GIL.
        """
        return False


def serves_every(work: str, specs: Sequence[Spec], names: Iterable[str]) -> str:
    """Say that `work` serves those of the named parameters that vary; nothing if none does."""
    used = varied(specs, names)
    if not used:
        return ""
    listed = f"{', '.join(used[:-1])} and {used[-1]}" if len(used) > 1 else used[0]
    return f"{work} serves every {listed}"


def typical_seconds(spec: Spec, shape: tuple[int, int]) -> float:
    """Guess the time of a fit about which nothing is known but the size of its ensemble."""
    members = 1
    for name, value in spec.params.items():
        if type(value) is int and name.endswith("n_estimators"):
            members *= value
    return members * (1e-3 + 1e-8 * shape[0] * shape[1])
