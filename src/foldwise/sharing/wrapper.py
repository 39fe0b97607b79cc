"""The protocol by which a meta-estimator hands the estimators in it back to the engine."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from typing import Any, ClassVar

from sklearn import get_config

from foldwise._utils.typing import Estimator
from foldwise.sharing._trust import is_harmless
from foldwise.sharing.memory import count_bytes
from foldwise.sharing.rule import Rule, StepAside, Terms, Training, serves_every
from foldwise.sharing.spec import Spec, Wrapped, clones_by_parameters, clones_differ


class WrapperRule(Rule):
    """A rule for a meta-estimator, whose `fit` calls ``training.fit_wrapped``.

    The engine plans the wrapped estimators too, so that every rule works beneath the wrapper. From
    that plan it takes the estimates of time, whether threads suit the work and, where one estimator
    is wrapped, a finer grouping. The rule speaks only for the wrapper's own part.

    Attributes
    ----------
    wraps : tuple of str
        The parameters that hold an estimator, or a list of names and estimators.
    shares : frozenset of str
        The wrapper's own parameters that may vary within a group.

    Examples
    --------
    >>> from sklearn.model_selection import FixedThresholdClassifier
    >>> from sklearn.svm import SVC
    >>> from foldwise.sharing.registry import rule_for
    >>> spec = Spec(FixedThresholdClassifier(SVC()), {"estimator__C": 2, "threshold": 0.1})
    >>> rule_for(FixedThresholdClassifier).wrapped(spec)
    {'estimator': Wrapped(template=SVC(), overrides={'C': 2})}
    """

    wraps: ClassVar[tuple[str, ...]] = ("estimator",)
    shares: ClassVar[frozenset[str]] = frozenset()

    def knows(self, name: str) -> bool:
        """Accept any name here: only `group` can tell whether it is a wrapped estimator's."""
        return True

    def wrapped(self, spec: Spec) -> dict[str, Wrapped]:
        """Return the estimators that this spec wraps.

        Parameters
        ----------
        spec : Spec
            The wrapper's parameters for one candidate.

        Returns
        -------
        dict
            By the prefix of their parameters, without any that is dropped.
        """
        found = {
            name: Wrapped(part, {})
            for name, part in self._parts(spec)
            if not (isinstance(part, str) and part == "drop")
        }
        for key, value in spec.overrides.items():
            name, _, rest = key.partition("__")
            if rest and name in found:
                found[name].overrides[rest] = value  # type: ignore[index]
        return found

    def wrapped_terms(self, spec: Spec, terms: Terms) -> Terms:
        """Say what the wrapper asks of the estimators in it.

        Parameters
        ----------
        spec : Spec
            The wrapper's parameters for one candidate.
        terms : Terms
            What the run asks of the wrapper.

        Returns
        -------
        Terms
            The same by default.
        """
        return terms

    def count_wrapped_fits(self, spec: Spec, shape: tuple[int, int]) -> int:
        """Estimate how often one fit of the wrapper fits each estimator in it.

        Parameters
        ----------
        spec : Spec
            The wrapper's parameters for one candidate.
        shape : tuple of int
            The number of training rows and of columns.

        Returns
        -------
        int
            One by default.
        """
        return 1

    def is_trusted(self, spec: Spec) -> bool:
        """Tell whether the wrapper's own part leaves its input alone, and is safe in threads.

        Parameters
        ----------
        spec : Spec
            The wrapper's parameters for one candidate.

        Returns
        -------
        bool
            By default, whether its own parameters hold no code that is not trusted.
        """
        wrapped = self._wrapped_keys(spec)
        return all(is_harmless(*item) for item in spec.params.items() if item[0] not in wrapped)

    def group(self, spec: Spec, terms: Terms) -> Hashable:
        """Group by the wrapper's own parameters, except those that it `shares`."""
        params, wrapped = spec.params, self.wrapped(spec)
        if params.get("verbose"):
            raise StepAside("it is set to print its progress")
        if not all(_is_cloned_plainly(each.template) for each in wrapped.values()):
            raise StepAside("what it wraps is missing, frozen or not an ordinary estimator")
        keys = self._wrapped_keys(spec)
        for key in params.keys() - keys:
            if key.partition("__")[0] not in self.parameters:
                raise StepAside(f"its parameter {key} is unknown to the rule")
        for key in keys:
            if "__" in key and key.partition("__")[0] not in wrapped:
                raise StepAside("a parameter is set on a dropped estimator")
        return spec.key(keys | self.shares)

    def savings(self, specs: Sequence[Spec], terms: Terms) -> str:
        """Name the wrapper's own parameters that vary."""
        return serves_every("one fit of what it wraps", specs, sorted(self.shares))

    def describe(self, spec: Spec) -> str:
        """Say what is shared."""
        return "what it wraps shares work as it does alone"

    def draws(self, spec: Spec) -> bool:
        """Return false: the wrapped estimators answer for themselves."""
        return False

    def prepare(self, specs: Sequence[Spec], shape: tuple[int, int], n_folds: int) -> bool:
        """Use threads, if they suit the wrapped estimators."""
        return True

    def depends_on_threads(self, specs: Sequence[Spec], shape: tuple[int, int]) -> bool:
        """Return false: the wrapped estimators answer for themselves."""
        return False

    def _parts(self, spec: Spec) -> Iterator[tuple[str, Any]]:
        for name in self.wraps:
            held = spec.params[name]
            if not isinstance(held, list):
                yield name, held
                continue
            names = [pair[0] for pair in held if isinstance(pair, tuple | list) and len(pair) == 2]
            if len(set(map(str, names)) - self.parameters) != len(held):
                raise StepAside("its list of estimators is invalid")
            yield from ((key, spec.overrides.get(key, part)) for key, part in held)

    def _wrapped_keys(self, spec: Spec) -> set[str]:
        names = {*self.wraps, *(name for name, _ in self._parts(spec))}
        return {key for key in spec.params if key.partition("__")[0] in names}


def _is_cloned_plainly(estimator: Estimator) -> bool:
    if not hasattr(estimator, "get_params") or isinstance(estimator, type):
        return False
    has_own_clone = hasattr(estimator, "__sklearn_clone__") and not clones_by_parameters(estimator)
    return not (has_own_clone or clones_differ(estimator))


def refuse_routing(training: Training) -> None:
    """Step aside if metadata routing decides where the fit parameters go."""
    if training.fit_params and get_config()["enable_metadata_routing"]:
        raise StepAside("its fit parameters are routed")


def on_rows(training: Training, key: Hashable, **changes: Any) -> Training:
    """Return a `Training` on other rows, which a wrapper or a step has made from these.

    Groups that give the same `key` get the same `Training.per_fold`, while there is room for that.
    A key of None keeps nothing.
    """
    rows = replace(replace(training, origin=None, fold_memo=None), **changes)
    memo = training.fold_memo
    if key is None or memo is None:
        return rows
    if key not in memo and has_room(training, count_bytes(rows.X)):
        memo.setdefault(key, {})
    return replace(rows, fold_memo=memo.get(key))


def has_room(training: Training, n_bytes: int) -> bool:
    """Tell whether so much more may be kept beneath wrappers in this round, and if so count it."""
    kept = training.memo.get(has_room, 0) + n_bytes
    # What rules make of the rows takes about as much again.
    if fits := kept <= training.memory.cache_bytes // 4:
        training.memo[has_room] = kept
    return bool(fits)
