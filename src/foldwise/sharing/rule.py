"""What a sharing rule is: the protocol between the engine and one kind of estimator."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

from foldwise._utils.threads import NestedThreadPool
from foldwise._utils.typing import ArrayLike, Estimator, MatrixLike, Params
from foldwise.sharing.memory import MemoryBudget
from foldwise.sharing.spec import Spec, Wrapped, varied


class StepAside(Exception):
    """Raised by a rule that cannot promise scikit-learn's result; the message says why.

    The candidates that the rule has not yet served then get plain fits. It is not an error.

    Examples
    --------
    >>> from sklearn.decomposition import PCA
    >>> from foldwise.sharing.registry import rule_for
    >>> try:
    ...     rule_for(PCA).group(Spec(PCA(svd_solver="randomized")), Terms())
    ... except StepAside as reason:
    ...     print(reason)
    its solver's result depends on n_components
    """


class InvalidParameters(StepAside):
    """The estimator's own ``fit`` will refuse its parameters, and so take no time."""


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
    fallbacks : frozenset of str
        Those of the `methods` that are asked only of an estimator which lacks another of them.

    Examples
    --------
    >>> Terms(exact=False)
    Terms(needs_estimators=False, methods=frozenset({'predict'}), exact=False)
    """

    needs_estimators: bool = False
    methods: frozenset[str] = frozenset({"predict"})
    exact: bool = True
    fallbacks: frozenset[str] = field(default=frozenset(), repr=False)


class Origin(NamedTuple):
    """All the rows, and the positions among them of a fold's training and test rows.

    Attributes
    ----------
    X, y : array-like
        All the rows, not yet validated.
    train, test : array-like
        The split.
    """

    X: MatrixLike
    y: ArrayLike
    train: ArrayLike
    test: ArrayLike


def _fit_each(wrapped: Sequence[Wrapped], training: "Training") -> Iterator["Fitted"]:
    for member, each in enumerate(wrapped):
        model = each.build()
        model.fit(training.X, training.y, **training.fit_params)
        yield FittedEstimator(member, model)


@dataclass(frozen=True)
class Training:
    """One fold's training rows, as they reach the estimator. A rule must not modify them.

    Attributes
    ----------
    X, y : array-like
        Not yet validated: whatever the user, or the pipeline's previous step, handed over.
    fit_params : mapping
        Keywords for ``fit``, already cut to these rows.
    seed : int
        Stands in for ``random_state=None``. A rule never draws from NumPy's global generator.
    terms : Terms
        What the run asks for.
    thread_pool : NestedThreadPool
        Threads for loops that release the GIL. Call its ``raise_if_cancelled()`` in long loops.
    memo : dict
        Lasts for the whole round in this process, for work that all folds can share. Several
        threads may use it at once.
    origin : Origin or None
        Where the rows were cut from, unless a step or a shuffle has changed them, or this is
        the refit.
    memory : MemoryBudget
        How many models to yield at once, and how much to keep in `memo`.
    fold_memo : dict or None
        The store behind `per_fold`; None if the fold is too large to be kept for other groups.
    serial : bool
        Whether the run fits nothing else meanwhile, so that a setting of the whole process, such as
        a library's number of threads, may be changed for a while.
    fit_wrapped : callable
        For a `WrapperRule`. ``fit_wrapped(wrapped, training)`` hands a sequence of `Wrapped` back
        to the engine, which fits them with all that it can share, and yields batches of them.

    Examples
    --------
    The engine makes these. Make one yourself to try a rule on a single fold:

    >>> training = Training([[0.0], [1.0]], [0, 1], {"sample_weight": [1.0, 2.0]})
    >>> training.fit_params["sample_weight"], training.terms.exact
    ([1.0, 2.0], True)
    """

    X: MatrixLike
    y: ArrayLike
    fit_params: Params = field(default_factory=dict)
    seed: int = 0
    terms: Terms = field(default_factory=Terms)
    thread_pool: NestedThreadPool = field(default_factory=NestedThreadPool)
    memo: dict[Hashable, Any] = field(default_factory=dict)
    origin: Origin | None = None
    memory: MemoryBudget = field(default_factory=MemoryBudget)
    fold_memo: dict[Hashable, Any] | None = None
    serial: bool = False
    fit_wrapped: Callable[[Sequence[Wrapped], "Training"], Iterator["Fitted"]] = _fit_each

    @property
    def keeps_fold(self) -> bool:
        """Whether other groups may get what `per_fold` has computed."""
        return self.fold_memo is not None

    def per_fold[T](self, key: Hashable, compute: Callable[[], T]) -> T:
        """Return ``compute()``, or what it gave under this key to another group on the same rows.

        Parameters
        ----------
        key : hashable
            All that the result depends on besides the rows and the fit parameters.
        compute : callable
            Prepares the rows, as by validating them. Several threads may use its result at once.

        Returns
        -------
        object
            Its result.
        """
        if self.fold_memo is None:
            return compute()
        if key not in self.fold_memo:
            self.fold_memo.setdefault(key, compute())
        result: T = self.fold_memo[key]
        return result


class Fitted(ABC):
    """A batch of fitted models, of one class, that make their predictions together.

    Subclass it to predict for many models at once. Otherwise, `FittedEstimator` will do.

    Attributes
    ----------
    members : sequence of int
        Which of the specs given to `Rule.fit` they are, by position.
    stand_in : estimator or None
        For a batch of one, an object that has the member's methods and results, if that is quicker
        to use than `estimator`.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> from foldwise.sharing.registry import rule_for
    >>> specs = [Spec(Ridge(), {"alpha": alpha}) for alpha in (0.5, 2.0)]
    >>> (batch,) = rule_for(Ridge).fit(specs, Training([[0.0], [1.0]], [0.0, 1.0]))
    >>> batch.members, batch.estimator(1)
    ([0, 1], Ridge(alpha=2.0))
    >>> batch.respond("predict", [[1.0]]).round(2).tolist()
    [[0.75], [0.6]]
    """

    members: Sequence[int]
    stand_in: Estimator | None = None

    @property
    @abstractmethod
    def classes(self) -> ArrayLike:
        """The ``classes_`` that all members have. Asked of classifiers only."""

    @abstractmethod
    def respond(self, method: str, X: MatrixLike) -> ArrayLike:
        """Return ``member.<method>(X)`` for each member.

        After an exception the members are asked again through `estimator`, so that users see
        scikit-learn's own error.

        Parameters
        ----------
        method : str
            One of ``Terms.methods`` or, for a transformer, ``"transform"``.
        X : array-like
            It is not yet validated, and must not be modified.

        Returns
        -------
        list or ndarray
            One output for each member, along the first axis.
        """

    @abstractmethod
    def estimator(self, position: int) -> Estimator:
        """Return one member as an ordinary estimator.

        Parameters
        ----------
        position : int
            An index into `members`.

        Returns
        -------
        estimator
            What a plain fit would give.
        """

    def has(self, method: str, unfitted: Estimator) -> bool:
        """Tell whether the members have a method.

        Parameters
        ----------
        method : str
            Its name.
        unfitted : estimator
            One of the members before fitting, which in most cases shows the answer.

        Returns
        -------
        bool
            Whether ``hasattr`` would say so.
        """
        return hasattr(unfitted if self.stand_in is None else self.stand_in, method)

    def transformed(self, position: int) -> MatrixLike:
        """Return one member's output on the training rows. Asked of transformers only.

        Parameters
        ----------
        position : int
            An index into `members`.

        Returns
        -------
        array-like
            What ``fit_transform`` would give.
        """
        raise StepAside("the rule does not serve transformers")


class FittedEstimator(Fitted):
    """A batch of one ordinary fitted estimator.

    Parameters
    ----------
    member : int
        The position, among the specs given to `Rule.fit`, of the one that it serves.
    estimator : estimator
        Already fitted.
    transformed : array-like, optional
        For a transformer, what its ``fit_transform`` returned.

    Examples
    --------
    >>> from sklearn.dummy import DummyRegressor
    >>> batch = FittedEstimator(3, DummyRegressor().fit([[0], [1]], [1.0, 2.0]))
    >>> batch.members, batch.respond("predict", [[5]])
    ((3,), [array([1.5])])
    """

    def __init__(self, member: int, estimator: Estimator, transformed: MatrixLike = None) -> None:
        self.members = (member,)
        self._estimator = estimator
        self._transformed = transformed

    @property
    def classes(self) -> ArrayLike:
        """The estimator's ``classes_``."""
        return self._estimator.classes_

    def has(self, method: str, unfitted: Estimator) -> bool:
        """Ask the estimator."""
        return hasattr(self._estimator, method)

    def respond(self, method: str, X: MatrixLike) -> ArrayLike:
        """Call the estimator's own method."""
        return [getattr(self._estimator, method)(X)]

    def estimator(self, position: int) -> Estimator:
        """Return the estimator."""
        return self._estimator

    def transformed(self, position: int) -> MatrixLike:
        """Return the training rows as the estimator transformed them."""
        return self._transformed


class Rule(ABC):
    """Serves several candidates of one kind of estimator from less work than a fit each.

    A rule sees only exact types, and only parameter values that scikit-learn's validation
    accepts. It holds no state about a run, and travels to other processes by pickle.

    Attributes
    ----------
    parameters : frozenset of str
        Every parameter that the rule has been checked against. An estimator with any other gets
        plain fits, so a new library release costs speed and never correctness.
    transforms : bool
        Whether the rule serves a pipeline's earlier steps, not its last.

    Examples
    --------
    A ``DummyRegressor`` reads ``quantile`` only under the strategy of that name:

    >>> from sklearn.dummy import DummyRegressor
    >>> from foldwise.testing import check_rule
    >>> class DummyRule(Rule):
    ...     parameters = frozenset({"constant", "quantile", "strategy"})
    ...     def group(self, spec, terms):
    ...         if spec.params["strategy"] == "quantile":
    ...             raise StepAside("each quantile needs a fit")
    ...         return spec.key(without=["quantile"])
    ...     def describe(self, spec):
    ...         return "one fit serves every quantile"
    ...     def fit(self, specs, training):
    ...         first = specs[0].build().fit(training.X, training.y, **training.fit_params)
    ...         for member, spec in enumerate(specs):
    ...             model = spec.build()
    ...             vars(model).update({**vars(first), **spec.params})
    ...             yield FittedEstimator(member, model)
    >>> X, y = [[0], [1], [2], [3]], [1.0, 2.0, 4.0, 8.0]
    >>> check_rule(DummyRule(), DummyRegressor(), {"quantile": [0.1, 0.9]}, X, y)
    """

    parameters: ClassVar[frozenset[str]]
    transforms: ClassVar[bool] = False

    def serves(self, final: bool) -> bool:
        """Tell whether the rule serves an estimator in this place.

        Parameters
        ----------
        final : bool
            Whether it is the model to be scored, and not one of a pipeline's earlier steps.

        Returns
        -------
        bool
            By default, as `transforms` says.
        """
        return final != self.transforms

    def knows(self, name: str) -> bool:
        """Tell whether the rule has been checked against this parameter.

        Parameters
        ----------
        name : str
            A parameter of the estimator.

        Returns
        -------
        bool
            By default, whether it is in `parameters`.
        """
        return name in self.parameters

    def inert(self, spec: Spec) -> Sequence[str]:
        """Name the parameters that cannot affect this spec's predictions.

        Parameters
        ----------
        spec : Spec
            The estimator's parameters for one candidate.

        Returns
        -------
        sequence of str
            Specs that differ only in these are fitted once. By default there are none.
        """
        return ()

    @abstractmethod
    def group(self, spec: Spec, terms: Terms) -> Hashable:
        """Say which specs can share work.

        Parameters
        ----------
        spec : Spec
            The estimator's parameters for one candidate.
        terms : Terms
            What the run asks for.

        Returns
        -------
        hashable
            Specs with equal keys go to `fit` together. `Spec.key` makes such keys.

        Raises
        ------
        StepAside
            If this spec should get a plain fit.
        """

    @abstractmethod
    def fit(self, specs: Sequence[Spec], training: Training) -> Iterator[Fitted]:
        """Fit one group on one fold, and yield every spec exactly once.

        Each batch is scored before the next is asked for, so yield as ``training.memory``
        allows. After `StepAside` the specs not yet yielded get plain fits. So they do after any
        other exception, which is reported as a crash unless the plain fits fail too.

        Parameters
        ----------
        specs : sequence of Spec
            One group.
        training : Training
            The fold's training rows.

        Yields
        ------
        Fitted
            A batch of one or more of the specs.
        """

    @abstractmethod
    def describe(self, spec: Spec) -> str:
        """Say in a few plain words what is shared, for `explain`.

        Parameters
        ----------
        spec : Spec
            The estimator's parameters for one candidate.

        Returns
        -------
        str
            A phrase such as "one decomposition serves every alpha".
        """

    def savings(self, specs: Sequence[Spec], terms: Terms) -> str:
        """Say what this very group shares, for `explain`.

        Parameters
        ----------
        specs : sequence of Spec
            One group.
        terms : Terms
            What the run asks for.

        Returns
        -------
        str
            Empty if nothing. By default it is `describe`, for a group of more than one spec.
        """
        return self.describe(specs[0]) if len(specs) > 1 else ""

    def inexact_gain(self, spec: Spec) -> str:
        """Say what ``exact=False`` would add for this spec, for `explain`.

        Parameters
        ----------
        spec : Spec
            The estimator's parameters for one candidate.

        Returns
        -------
        str
            Empty, the default, if nothing.
        """
        return ""

    def draws(self, spec: Spec) -> bool:
        """Tell whether fitting this spec uses ``Training.seed``, so that a rerun must differ.

        Parameters
        ----------
        spec : Spec
            The estimator's parameters for one candidate.

        Returns
        -------
        bool
            By default, whether it has ``random_state=None``.
        """
        return spec.params.get("random_state", 0) is None

    def refits(self, spec: Spec, terms: Terms) -> bool:
        """Tell whether `fit`, not the estimator's own method, should make ``best_estimator_``.

        Parameters
        ----------
        spec : Spec
            The estimator's parameters for one candidate.
        terms : Terms
            What the run asks for.

        Returns
        -------
        bool
            True by default.
        """
        return True

    def count_fits(self, specs: Sequence[Spec]) -> int:
        """Return at most how many models `fit` trains for this group.

        Parameters
        ----------
        specs : sequence of Spec
            One group.

        Returns
        -------
        int
            For each fold; one by default.
        """
        return 1

    def seconds(self, spec: Spec, shape: tuple[int, int]) -> float:
        """Estimate how long scikit-learn takes to fit this spec alone on data of this shape.

        It orders the tasks, and divides a shared fit's time among those that shared it.

        Parameters
        ----------
        spec : Spec
            The estimator's parameters for one candidate.
        shape : tuple of int
            The number of training rows and of columns.

        Returns
        -------
        float
            A rough time in seconds.
        """
        return typical_seconds(spec, shape)

    def blocking_seconds(self, specs: Sequence[Spec], shape: tuple[int, int]) -> float:
        """Estimate the longest that `fit` goes without its thread pool's ``raise_if_cancelled``.

        Only a process can be stopped meanwhile, so a long wait moves the work to one.

        Parameters
        ----------
        specs : sequence of Spec
            One group.
        shape : tuple of int
            The number of training rows and of columns.

        Returns
        -------
        float
            A rough time in seconds; by default the largest of `seconds`.
        """
        return max(self.seconds(spec, shape) for spec in specs)

    def prepare(self, specs: Sequence[Spec], shape: tuple[int, int], n_folds: int) -> bool:
        """Get ready to fit this group; called once in each process.

        Parameters
        ----------
        specs : sequence of Spec
            One group.
        shape : tuple of int
            The number of training rows and of columns.
        n_folds : int
            How many folds it will be fitted on.

        Returns
        -------
        bool
            Whether threads suit the work: it is safe in them and mostly releases the GIL.
        """
        return False

    def depends_on_threads(self, specs: Sequence[Spec], shape: tuple[int, int]) -> bool:
        """Tell whether this group needs the BLAS and OpenMP threads that a plain fit would have.

        It does if their number can change its results, or if they already keep the cores busy.
        If not, and threads suit it, its folds are fitted side by side even with ``n_jobs=None``.

        Parameters
        ----------
        specs : sequence of Spec
            One group.
        shape : tuple of int
            The number of training rows and of columns.

        Returns
        -------
        bool
            True by default.
        """
        return True


def serves_every(work: str, specs: Sequence[Spec], names: Iterable[str]) -> str:
    """Say that `work` serves those of the named parameters that vary; nothing if none does."""
    used = varied(specs, names)
    if not used:
        return ""
    listed = f"{', '.join(used[:-1])} and {used[-1]}" if len(used) > 1 else used[0]
    return f"{work} serves every {listed}"


def typical_seconds(spec: Spec, shape: tuple[int, int]) -> float:
    """Estimate roughly the time of a fit of which nothing is known but the size of its ensemble."""
    members = 1
    for name, value in spec.params.items():
        if type(value) is int and name.endswith("n_estimators"):
            members *= value
    return members * (1e-3 + 1e-8 * shape[0] * shape[1])
