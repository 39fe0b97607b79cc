"""Which families enter a study: built-in ones by name, and the user's own from a TOML file."""

import math
import pkgutil
import tomllib
from dataclasses import replace
from pathlib import Path

from sklearn.base import is_classifier, is_regressor
from sklearn.model_selection import ParameterGrid
from sklearn.pipeline import Pipeline

from foldwise._search.routing import weight_keyword
from foldwise._utils.typing import Estimator, Params
from foldwise.study._models.catalogue import BUILT_IN, ModelFamily
from foldwise.study._models.costs import FitCost, encoding
from foldwise.study._models.profile import Profile
from foldwise.study._problem.problem import StudyProblem
from foldwise.study._settings import FORMAT_VERSION
from foldwise.tables._errors import InputError, check_choice, option, option_name

_ALIASES = {
    "logistic": "linear",
    "ridge": "linear",
    "knn": "neighbors",
    "neighbours": "neighbors",
    "svc": "svm",
    "svr": "svm",
    "rf": "forest",
    "random-forest": "forest",
    "hgb": "boosting",
    "mlp": "network",
}
_EXAMPLE = '[models.NAME] with estimator = "sklearn.svm.SVC" and, if wanted, params and grid tables'


def choose_families(
    problem: StudyProblem, light: bool = False
) -> tuple[list[ModelFamily], dict[str, str]]:
    """Return the families to compare, and why others cannot take part."""
    settings, profile = problem.settings, Profile(problem, light)
    custom = _read_config(Path(settings.config), profile) if settings.config else {}
    asked = [name.strip() for given in settings.models for name in given.split(",")]
    families, skipped = {}, {}
    for given in asked or custom or BUILT_IN:
        key = given.casefold().replace("_", "-")
        name = given if given in custom else _ALIASES.get(key, key)
        check_choice(option_name("models"), name, [*BUILT_IN, *custom])
        family = custom.get(name) or BUILT_IN[name](profile)
        if reason := _why_unusable(family, problem):
            skipped[name] = reason
        else:
            families[name] = replace(family, optional=False) if asked else family
    if not families:
        reasons = "; ".join(f"{name}: {reason}" for name, reason in skipped.items())
        raise InputError(
            f"No model can take part ({reasons}). Choose others with {option('models')}."
        )
    chosen = list(families.values())
    return _in_order_of_running(chosen, profile) if settings.max_time else chosen, skipped


def _in_order_of_running(families: list[ModelFamily], profile: Profile) -> list[ModelFamily]:
    """Order the families for a time limit, at which the later ones are cut off.

    A model of unknown speed must not take the time of all the others. With many classes, logistic
    regression is slower than extra trees, and seldom as good.
    """
    first = "extra-trees" if profile.has_many_classes else None
    return sorted(families, key=lambda family: (family.is_custom, family.name != first))


def remake_family(family: ModelFamily, problem: StudyProblem) -> ModelFamily:
    """Return the same family for a problem with other columns."""
    profile, config = Profile(problem, family.light), problem.settings.config
    if config and family.is_custom:
        return _read_config(Path(config), profile)[family.name]
    return BUILT_IN[family.name](profile)


def _why_unusable(family: ModelFamily, problem: StudyProblem) -> str | None:
    model = family.pipeline[-1].regressor if family.skewed else family.pipeline
    if problem.weights is not None and weight_keyword(model) is None:
        return "it takes no weights"
    if problem.metric.reads == "probabilities" and not hasattr(family.pipeline, "predict_proba"):
        return "it gives no probabilities, which the metric needs"
    has_scores = any(hasattr(model, name) for name in ("predict_proba", "decision_function"))
    if problem.settings.threshold_options and not has_scores:
        return "it gives no scores to set a threshold on"
    return None


def _read_config(path: Path, profile: Profile) -> dict[str, ModelFamily]:
    try:
        config = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(
            f"{option_name('config')}: {path} cannot be read as TOML: {error}."
        ) from None
    if config.get("format_version", FORMAT_VERSION) != FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {config['format_version']}, and this foldwise reads "
            f"version {FORMAT_VERSION}. Upgrade foldwise."
        )
    for key in config:
        check_choice(f"A key of {path}", key, ("models", "format_version"))
    models = config.get("models")
    if not (isinstance(models, dict) and models) or "baseline" in models:
        raise InputError(f"{path} must list models, none called baseline. Write {_EXAMPLE}.")
    return {name: _custom_family(name, entry, profile) for name, entry in models.items()}


def _custom_family(name: str, entry: object, profile: Profile) -> ModelFamily:
    where = f"{option_name('config')}: model {name!r}"
    if not isinstance(entry, dict) or not isinstance(entry.get("estimator"), str):
        raise InputError(f"{where} names no estimator. Write {_EXAMPLE}.")
    for key in entry:
        check_choice(f"{where}: a key", key, ("estimator", "params", "grid"))
    try:
        estimator = _build(entry["estimator"], entry.get("params", {}))
        known = estimator.get_params()
        grid = {
            key: list(values)
            for key, values in ParameterGrid(entry.get("grid", {})).param_grid[0].items()
        }
    except (ImportError, AttributeError, TypeError, ValueError, IndexError) as error:
        raise InputError(f"{where}: {error}") from None
    for key in grid:
        check_choice(f"{where}: a parameter", key, known)
    if not (is_classifier if profile.is_classification else is_regressor)(estimator):
        raise InputError(
            f"{where} does not suit {profile.problem.task}. Change it, or {option('task')}."
        )
    if "random_state" in known and known["random_state"] is None:
        estimator.set_params(random_state=profile.seed)
    # Nothing is known of its speed, so each candidate is assumed to cost as much as a forest.
    cost = FitCost(BUILT_IN["forest"](profile).cost.seconds, len(ParameterGrid(grid)))
    pipeline = Pipeline([("encode", profile.encoders.scaled(most=math.inf)), ("model", estimator)])
    encode_seconds = encoding(profile, sparse=False)
    family = ModelFamily(name, name, pipeline, grid, cost, encode_seconds, is_custom=True)
    if profile.skewed and profile.problem.metric.takes_logs:  # Predictions must not be negative.
        return family.for_skewed(profile.skewed)
    return family


def _build(path: str, params: Params) -> Estimator:
    cls = pkgutil.resolve_name(path)
    if not (isinstance(cls, type) and hasattr(cls, "fit") and hasattr(cls, "get_params")):
        raise TypeError(f"{path} is not an estimator class.")
    estimator: Estimator = cls(**params)
    return estimator
