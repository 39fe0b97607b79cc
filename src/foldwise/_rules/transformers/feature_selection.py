"""The sharing rule for SelectKBest and SelectPercentile: the columns are scored once."""

import copy
from collections.abc import Hashable, Iterator, Sequence
from functools import partial
from numbers import Integral
from typing import Any

from foldwise._compat.transformers import _check_params
from foldwise.sharing.rule import (
    Fitted,
    FittedEstimator,
    Rule,
    StepAside,
    Terms,
    Training,
    serves_every,
)
from foldwise.sharing.spec import Spec, library_name

_SIZE_PARAMS = ("k", "percentile")
_RANDOM_SCORE_FUNCS = ("mutual_info_classif", "mutual_info_regression")
_KNOWN_SCORE_FUNCS = ("chi2", "f_classif", "f_regression", "r_regression", *_RANDOM_SCORE_FUNCS)


class SelectionRule(Rule):
    """Reads every ``k`` or ``percentile`` off one ``scores_``."""

    parameters = frozenset({*_SIZE_PARAMS, "score_func"})
    transforms = True

    def group(self, spec: Spec, terms: Terms) -> Hashable:
        """Group by the scoring function, if it is known to leave its input alone."""
        name, keywords = _identify(spec.params["score_func"])
        if name not in _KNOWN_SCORE_FUNCS:
            raise StepAside("score_func is not one of scikit-learn's")
        if not keywords.get("copy", True):
            raise StepAside("score_func is set to overwrite its input")
        if not isinstance(keywords.get("random_state"), Integral | None):
            raise StepAside("score_func has a generator, which scoring advances")
        return spec.key(_SIZE_PARAMS)

    def describe(self, spec: Spec) -> str:
        """Say what is shared."""
        return "one scoring of the columns serves every k or percentile"

    def savings(self, specs: Sequence[Spec], terms: Terms) -> str:
        """Name the size, if it varies."""
        return serves_every("one scoring of the columns", specs, _SIZE_PARAMS)

    def draws(self, spec: Spec) -> bool:
        """Tell whether the scores are of mutual information, with unseeded noise."""
        name, keywords = _identify(spec.params["score_func"])
        return name in _RANDOM_SCORE_FUNCS and keywords.get("random_state") is None

    def refits(self, spec: Spec, terms: Terms) -> bool:
        """Leave the refit to the estimator: a lone fit has nothing to share."""
        return False

    def seconds(self, spec: Spec, shape: tuple[int, int]) -> float:
        """Estimate the time roughly; mutual information searches each column for neighbours."""
        slow = _identify(spec.params["score_func"])[0] in _RANDOM_SCORE_FUNCS
        return 1e-3 + shape[1] * (1e-3 + 3e-6 * shape[0] if slow else 1e-8 * shape[0])

    def fit(self, specs: Sequence[Spec], training: Training) -> Iterator[Fitted]:
        """Fit the first spec, and give copies of it the others' sizes."""
        scored = specs[0].build()
        function = scored.score_func
        if self.draws(specs[0]):
            scored.score_func = partial(function, random_state=training.seed)
        scored.fit(training.X, training.y, **training.fit_params)
        scored.score_func = function
        for member, spec in enumerate(specs):
            model = copy.deepcopy(scored) if training.terms.needs_estimators else copy.copy(scored)
            vars(model).update(
                {key: spec.params[key] for key in _SIZE_PARAMS if key in spec.params}
            )
            if member:
                # It warns of a k that is too large, and looks at nothing but the width.
                _check_params(model)(scored.scores_[None], None)
            yield FittedEstimator(member, model, model.transform(training.X))


def _identify(function: Any) -> tuple[str, dict[str, Any]]:
    """Return the name of a function of scikit-learn's, or else nothing, and its bound keywords."""
    keywords = {}
    if type(function) is partial and not function.args:
        function, keywords = function.func, function.keywords
    library, name = library_name(function if hasattr(function, "__qualname__") else type(function))
    return name if library == "sklearn" else "", keywords
