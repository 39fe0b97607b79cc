"""Takes a candidate apart into the stages that a pipeline would fit, one after another."""

import copy
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NamedTuple

from sklearn import get_config

from foldwise._compat.runners import _check_method_params, _validate_params, _validate_steps
from foldwise._compat.version import FROM_1_10
from foldwise._utils.typing import Estimator, Params
from foldwise.sharing.rule import StepAside
from foldwise.sharing.spec import Spec, configure, library_name

# The names of the steps that lead to an estimator, through any nested pipelines.
StepPath = tuple[str, ...]
# Which fit parameter goes where: (the step's method, its keyword, the caller's keyword).
Routes = tuple[tuple[str, str, str], ...]

_USUAL_TRANSFORM_INPUT = ("X_val",) if FROM_1_10 else None
_PIPELINES = {("sklearn", "Pipeline"), ("imblearn", "Pipeline")}


class Stage(NamedTuple):
    """One estimator in a candidate. The empty path is the candidate itself, whole."""

    path: StepPath
    spec: Spec
    routes: Routes = ()


def is_pipeline(estimator: object) -> bool:
    """Tell whether this is exactly a library's pipeline; a subclass may fit differently."""
    return library_name(type(estimator)) in _PIPELINES


def assemble(estimator: Estimator, params: Params, steps: Iterable[tuple[StepPath, Any]]) -> Any:
    """Return the candidate with its stages replaced by fitted ones."""
    whole = None
    for path, fitted in steps:
        if not path:
            return fitted
        holder = whole = configure(estimator, params) if whole is None else whole
        for name in path[:-1]:
            holder = holder.named_steps[name]
        holder.steps = [(name, fitted if name == path[-1] else old) for name, old in holder.steps]
    return whole


class PipelineSplitter:
    """Finds the stages of each candidate of `estimator`, without cloning anything.

    Candidates that set identical objects on a step get the identical `Stage`, so the planner can
    recognise a shared step by its id.
    """

    def __init__(self, estimator: Estimator, fit_keywords: Iterable[str]) -> None:
        self._estimator = estimator
        self._keywords = {keyword: keyword for keyword in fit_keywords}
        self._is_pipeline = is_pipeline(estimator)
        self._base_specs: dict[int, Spec] = {}
        self._stages: dict[Hashable, Stage] = {}
        self._routes: dict[Hashable, dict[str, Routes]] = {}

    def whole(self, params: Params) -> Stage:
        """Return the candidate as one stage."""
        return Stage((), self._spec(self._estimator, params))

    def stages(self, params: Params) -> list[Stage]:
        """Return the candidate's stages in order, or raise `StepAside`."""
        if not self._is_pipeline:
            return [self.whole(params)]
        stages = self._stages_of(self._estimator, params, (), self._keywords)
        if not stages or not self._ends_in_model(stages[-1].path, params):
            raise StepAside("its last step is passthrough")
        return stages

    def _ends_in_model(self, path: StepPath, params: Params) -> bool:
        """Tell whether `path` leads to the last step of each pipeline on the way."""
        holder = self._estimator
        for depth, name in enumerate(path):
            last_name, last = holder.steps[-1]
            if name != last_name:
                return False
            holder = params.get("__".join(path[: depth + 1]), last)
        return True

    def _stages_of(
        self, pipeline: Estimator, params: Params, path: StepPath, keywords: dict[str, str]
    ) -> list[Stage]:
        """Return the stages of the pipeline at `path`, with nested pipelines flattened."""
        steps, overrides = _distribute_params(pipeline, params)
        routes = self._validate_and_route(pipeline, steps, keywords)
        # Without metadata routing, all of a step's fitting methods get the same keywords.
        stages, is_routed = [], get_config()["enable_metadata_routing"]
        for name, step in steps.items():
            step_overrides = overrides.get(name, {})
            if step is None or isinstance(step, str):
                if step_overrides:
                    raise StepAside("a parameter is set on a passthrough step")
            elif type(step) is type(pipeline) and not (routes[name] and is_routed):
                inner = {keyword: source for _, keyword, source in routes[name]}
                stages += self._stages_of(step, step_overrides, (*path, name), inner)
            else:
                stages.append(self._stage((*path, name), step, step_overrides, routes[name]))
        return stages

    def _stage(
        self, path: StepPath, step: Estimator, overrides: dict[str, Any], routes: Routes
    ) -> Stage:
        key = (path, id(step), routes, *overrides, *map(id, overrides.values()))
        if key not in self._stages:
            self._stages[key] = Stage(path, self._spec(step, overrides), routes)
        return self._stages[key]

    def _spec(self, template: Estimator, overrides: Params) -> Spec:
        if id(template) not in self._base_specs:
            if not hasattr(template, "get_params"):
                raise StepAside("a step has no get_params")
            self._base_specs[id(template)] = Spec(template)
        return self._base_specs[id(template)].vary(overrides)

    def _validate_and_route(
        self, pipeline: Estimator, steps: dict[str, Any], keywords: dict[str, str]
    ) -> dict[str, Routes]:
        """Validate the steps as ``Pipeline.fit`` does, and return each one's `Routes`.

        Each keyword is routed with its own name as its value, which shows where it ends up.
        """
        key = (id(pipeline), *map(id, steps.values()), *keywords.items())
        if key not in self._routes:
            if pipeline.verbose or pipeline.transform_input not in (None, _USUAL_TRANSFORM_INPUT):
                raise StepAside("the pipeline sets verbose or transform_input")
            variant = copy.copy(pipeline)
            variant.steps = list(steps.items())
            try:
                if not get_config()["skip_parameter_validation"]:
                    _validate_params(pipeline)()
                _validate_steps(variant)()
                routed = _check_method_params(variant)(method="fit", props=keywords)
            except Exception:
                raise StepAside("the pipeline is invalid") from None
            given = {k for name in steps for each in routed.get(name, {}).values() for k in each}
            if given.intersection(pipeline.transform_input or ()):
                raise StepAside("the pipeline transforms a keyword of fit")
            self._routes[key] = {name: _flatten_routes(routed.get(name, {})) for name in steps}
        return self._routes[key]


def _distribute_params(
    pipeline: Estimator, params: Params
) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
    """Return the steps that ``set_params`` would leave, and the parameters set on each."""
    try:
        steps = dict(pipeline.steps)
    except TypeError, ValueError:
        raise StepAside("the pipeline is invalid") from None
    if len(steps) != len(pipeline.steps):
        raise StepAside("the pipeline is invalid")
    overrides: dict[str, dict[str, Any]] = {}
    for key, value in params.items():
        name, nested, rest = key.partition("__")
        if name not in steps:
            raise StepAside(f"{name} is not a step of the pipeline")
        if nested:
            overrides.setdefault(name, {})[rest] = value
        else:
            steps[name] = value
    return steps, overrides


def _flatten_routes(by_method: Mapping[str, Mapping[str, str]]) -> Routes:
    return tuple(
        (method, keyword, source)
        for method, keywords in by_method.items()
        for keyword, source in keywords.items()
    )
