"""The base of the rules that run a wrapper's own code on proxies."""

import copy
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import ClassVar

import scipy.sparse
from sklearn.base import clone

from foldwise._compat import _num_samples
from foldwise._metrics.scorers import METHODS
from foldwise._rules.wrappers.common import Distinct
from foldwise._rules.wrappers.proxies import Proxy, SharedFits
from foldwise._utils.typing import ArrayLike, Estimator, MatrixLike
from foldwise.sharing.registry import rule_for
from foldwise.sharing.rule import Fitted, StepAside, Terms, Training, typical_seconds
from foldwise.sharing.spec import Spec, Wrapped
from foldwise.sharing.wrapper import WrapperRule, refuse_routing

# A rule's fits on several training sets are under way at once, each with a share of the memory.
_MAX_SHARES = 3


class ProxyRule(WrapperRule):
    """Gives each candidate's wrapper proxies, so that its results are scikit-learn's own.

    Attributes
    ----------
    unshared : tuple of str
        The wrapped estimators whose rows differ from one candidate to the next.
    """

    unshared: ClassVar[tuple[str, ...]] = ()

    def wrapped_terms(self, spec: Spec, terms: Terms) -> Terms:
        """Allow the wrapper to call any method."""
        return Terms(terms.needs_estimators, frozenset(METHODS), terms.exact)

    def fit(self, specs: Sequence[Spec], training: Training) -> Iterator[Fitted]:
        """Fit one wrapper after another, in an order that keeps few models waiting."""
        _check_fold(training)
        wrapped = [self.wrapped(spec) for spec in specs]
        if any(spec.params.get("n_jobs") not in (None, 1) for spec in specs):
            _check_worth_one_job(wrapped[0], training)
        errors: list[Exception] = []
        fits, indices = self._shared_fits(specs, wrapped, training, errors)
        for member in _in_order(fits, indices):
            proxies = {name: fits[name].proxy(index) for name, index in indices[member].items()}
            model = self._with_proxies(specs[member], proxies)
            errors.clear()
            try:
                fitted = self.fit_wrapper(member, specs[member], model, training)
            finally:
                if errors:
                    raise errors[0]
            for name, index in indices[member].items():
                fits[name].release(index)
            yield fitted
            del fitted, model, proxies  # Or they would stay in memory while the next is fitted.

    def fit_wrapper(self, member: int, spec: Spec, model: Estimator, training: Training) -> Fitted:
        """Fit one candidate's wrapper, which holds proxies."""
        model.fit(training.X, training.y, **training.fit_params)
        return FittedWrapper(member, spec, model)

    def _shared_fits(
        self,
        specs: Sequence[Spec],
        wrapped: list[dict[str, Wrapped]],
        training: Training,
        errors: list[Exception],
    ) -> tuple[dict[str, SharedFits], list[dict[str, int]]]:
        """Return the fits by name, and each candidate's indices among them."""
        n_shares = min(self.count_wrapped_fits(specs[0], (1, 1)), len(specs), _MAX_SHARES)
        memory = replace(training.memory, n_bytes=training.memory.n_bytes // n_shares)
        inner = replace(training, terms=self.wrapped_terms(specs[0], training.terms), memory=memory)
        group, fits = self.group(specs[0], training.terms), {}
        indices: list[dict[str, int]] = [{} for _ in specs]
        for name in dict.fromkeys(name for each in wrapped for name in each):
            distinct = Distinct.among(each.get(name) for each in wrapped)
            uses = Counter(dict(enumerate(map(len, distinct.holders))))
            key = None if name in self.unshared else group
            fits[name] = SharedFits(name, distinct.wrapped, uses, inner, key, errors)
            for index, members in enumerate(distinct.holders):
                for member in members:
                    indices[member][name] = index
        return fits, indices

    def _with_proxies(self, spec: Spec, proxies: dict[str, Proxy]) -> Estimator:
        """Return a candidate's wrapper on one job, without cloning the estimators in it."""
        model: Estimator = copy.copy(spec.template)
        vars(model).update({k: v for k, v in spec.params.items() if k in self.parameters})
        for name in self.wraps:
            held = spec.params[name]
            if isinstance(held, list):
                setattr(model, name, [(key, proxies.get(key, "drop")) for key, _ in held])
            else:
                setattr(model, name, proxies[name])
        model.n_jobs = 1
        unfitted: Estimator = clone(model)
        return unfitted


class FittedWrapper(Fitted):
    """One candidate's wrapper, fitted around proxies."""

    stand_in: Estimator

    def __init__(self, member: int, spec: Spec, model: Estimator) -> None:
        self.members, self._spec, self.stand_in = (member,), spec, model

    @property
    def classes(self) -> ArrayLike:
        """The wrapper's ``classes_``."""
        return self.stand_in.classes_

    def respond(self, method: str, X: MatrixLike) -> ArrayLike:
        """Call the wrapper's own method."""
        return [getattr(self.stand_in, method)(X)]

    def estimator(self, position: int) -> Estimator:
        """Return the wrapper with real estimators in it, and with its own parameters."""
        model: Estimator = copy.deepcopy(self.stand_in)
        vars(model).update(self._spec.build().get_params(deep=False))
        return model


def _check_fold(training: Training) -> None:
    refuse_routing(training)
    if scipy.sparse.issparse(training.X) and not getattr(training.X, "has_sorted_indices", False):
        raise StepAside("one fit might sort the sparse rows for the next")


def _check_worth_one_job(wrapped: dict[str, Wrapped], training: Training) -> None:
    """Step aside if the wrapper's own workers would be quicker, or have other threads of BLAS."""
    if not training.serial:
        return  # Within a search's worker they are threads, on no further cores.
    shape = tuple(getattr(training.X, "shape", ()))
    n_rows, n_columns = shape if len(shape) == 2 else (_num_samples(training.X), 1)
    for spec in map(_last_step, wrapped.values()):
        rule = rule_for(type(spec.template))
        if rule is None or rule.depends_on_threads([spec], (n_rows, n_columns)):
            raise StepAside("it sets n_jobs")


def _last_step(wrapped: Wrapped) -> Spec:
    model = wrapped.build()
    while hasattr(model, "steps"):
        model = model.steps[-1][1]
    return Spec(model)


def _in_order(fits: dict[str, SharedFits], indices: list[dict[str, int]]) -> Iterator[int]:
    """Yield the candidates, by the estimator that is likely to take the most memory.

    Those whose estimator has been fitted come first. Else the largest does, as rules begin there.
    """
    sizes = {name: list(map(_size, each.wrapped)) for name, each in fits.items()}
    name = max(sizes, key=lambda name: sum(sizes[name]) * (len(sizes[name]) > 1))
    by_index = defaultdict(list)
    for member, held in enumerate(indices):
        by_index[held.get(name, -1)].append(member)
    waiting = sorted(by_index, key=lambda index: -sizes[name][index])
    while waiting:
        index = next(filter(fits[name].holds, waiting), waiting[0])
        waiting.remove(index)
        yield from by_index[index]


def _size(wrapped: Wrapped) -> float:
    return typical_seconds(Spec(wrapped.template, wrapped.overrides), (1, 1))
