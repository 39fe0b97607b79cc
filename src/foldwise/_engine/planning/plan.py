"""One round's plan: a prefix tree of the distinct work that its candidates need on a fold.

Candidates that begin with equal pipeline steps share the nodes of those steps. Within a node, a
spec's position is its "slot".
"""

from bisect import bisect_right
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from foldwise._engine.planning.pipeline_steps import PipelineSplitter, Routes, Stage, StepPath
from foldwise._engine.request import Data
from foldwise._utils.diagnostics import Crash
from foldwise._utils.process_state import collector_paused
from foldwise._utils.typing import Estimator, Params
from foldwise.sharing._trust import Trust, trust_of
from foldwise.sharing.registry import ParameterValidator, rule_for
from foldwise.sharing.rule import InvalidParameters, Rule, StepAside, Terms, typical_seconds
from foldwise.sharing.spec import Spec, Wrapped, all_estimators_in
from foldwise.sharing.wrapper import WrapperRule


@dataclass(slots=True, eq=False)
class Node:
    """Specs that one rule serves together or, without a rule, one spec's plain fit.

    Attributes
    ----------
    path : tuple of str
        The pipeline step that the specs are for; empty for whole candidates.
    routes : Routes
        The fit parameters that this step is given.
    final : bool
        Whether the specs are models to be scored, not intermediate steps.
    rule : Rule or None
        The rule that fits the specs.
    reason : str
        Why a rule that knows the estimator declined.
    crash : Crash or None
        Set if that rule crashed when it was asked.
    invalid : bool
        Whether the spec's parameters are invalid, so that its fit fails at once.
    specs : list of Spec
        The distinct estimators to fit.
    estimated_seconds : list of float
        For each spec, a rough estimate of the seconds of its plain fit on one fold.
    served : list of list of int
        For each spec, the candidates that depend on it.
    children : list of list of Node
        For each spec of a node that is not final, the nodes that take its output.
    wrapped : list of ExecutionPlan
        Under a `WrapperRule`, a plan for each distinct template that the specs wrap.
    seconds : float
        A rough estimate of what plain fits of this node and all below it would take on one fold.
    trust : Trust
        The lowest trust of any spec. The engine sets it before the round runs.
    index : int
        The node's place in `ExecutionPlan.nodes`: depth first, slowest sibling first.
    """

    path: StepPath
    routes: Routes
    final: bool
    rule: Rule | None = None
    reason: str = ""
    crash: Crash | None = None
    invalid: bool = False
    specs: list[Spec] = field(default_factory=list)
    estimated_seconds: list[float] = field(default_factory=list)
    served: list[list[int]] = field(default_factory=list)
    children: list[list["Node"]] = field(default_factory=list)
    wrapped: list["ExecutionPlan"] = field(default_factory=list)
    seconds: float = 0.0
    trust: Trust = Trust.USER_CODE
    index: int = 0

    @property
    def trusted(self) -> bool:
        """Whether the specs leave their input alone, and are safe in threads."""
        return self.trust is Trust.TRUSTED

    @property
    def may_draw(self) -> bool:
        """Whether some spec may draw from a global random generator under scikit-learn."""
        if self.rule is not None:
            inner_draws = any(node.may_draw for node in self.wrapped_nodes)
            return inner_draws or any(map(self.rule.draws, self.specs))
        return self.trust is Trust.USER_CODE or any(
            vars(part).get("random_state", 0) is None
            for part in all_estimators_in(self.specs[0].build())
        )

    @property
    def candidates(self) -> list[int]:
        """Every candidate that depends on this node."""
        return [candidate for served in self.served for candidate in served]

    @property
    def wrapped_nodes(self) -> list["Node"]:
        """The nodes of the `wrapped` plans."""
        return [node for plan in self.wrapped for node in plan.nodes]

    def assess_trust(self) -> None:
        """Set `trust`. A wrapper is trusted under its rule, if all that it holds is."""
        for node in self.wrapped_nodes:
            node.assess_trust()
        if (
            isinstance(self.rule, WrapperRule)
            and all(node.trusted for node in self.wrapped_nodes)
            and all(map(self.rule.is_trusted, self.specs))
        ):
            self.trust = Trust.TRUSTED
        else:
            self.trust = min(trust_of(type(spec.template), spec.params) for spec in self.specs)

    def plain_trust(self, slot: int) -> Trust:
        """Return how far a spec is trusted in a plain fit."""
        spec = self.specs[slot]
        return trust_of(type(spec.template), spec.params) if self.wrapped else self.trust

    def plain_seconds(self, slot: int, shape: tuple[int, int]) -> float:
        """Estimate the time of a spec's plain fit."""
        if self.wrapped:
            return self.estimated_seconds[slot]
        return (self.rule.seconds if self.rule else typical_seconds)(self.specs[slot], shape)

    def blocking_seconds(self, slots: Sequence[int], shape: tuple[int, int]) -> float:
        """Estimate the longest that the work on these specs cannot be interrupted."""
        if self.wrapped:
            nodes = self.wrapped_nodes
            return max(node.blocking_seconds(range(len(node.specs)), shape) for node in nodes)
        if self.rule is None:
            return self.plain_seconds(0, shape)
        return self.rule.blocking_seconds([self.specs[slot] for slot in slots], shape)

    def count_fits(self, slots: Sequence[int]) -> int:
        """Count the models that the rule trains; for a wrapper, by its costliest estimator."""
        if self.wrapped:
            plan = max(self.wrapped, key=lambda each: each.roots[0].seconds / len(each.candidates))
            finals = (node for node in plan.nodes if node.final)
            return min(sum(node.count_fits(range(len(node.specs))) for node in finals), len(slots))
        return self.rule.count_fits([self.specs[slot] for slot in slots]) if self.rule else 1

    def walk(self) -> Iterator["Node"]:
        """Yield this node and all below it."""
        yield self
        for children in self.children:
            for child in children:
                yield from child.walk()


@dataclass
class ExecutionPlan:
    """The plan for `candidates`, each a set of parameters for `estimator`.

    `roots` are the nodes that read a split's own rows, and `nodes` are all of them, by index.
    """

    estimator: Estimator
    candidates: Sequence[Params]
    terms: Terms
    roots: list[Node]
    nodes: list[Node]

    @property
    def refits(self) -> bool:
        """Whether some rule would refit the first candidate sooner than a plain fit."""
        return any(
            any(plan.refits for plan in node.wrapped)
            if node.wrapped
            else node.rule and node.rule.refits(node.specs[0], self.terms)
            for node in self.nodes
        )

    def root_of(self, node: Node) -> Node:
        """Return the root that `node` is, or lies below."""
        return self.roots[bisect_right(self.roots, node.index, key=lambda root: root.index) - 1]


@collector_paused()
def build_plan(
    estimator: Estimator,
    candidates: Sequence[Params],
    data: Data,
    terms: Terms,
    unshared_reason: str = "",
) -> ExecutionPlan:
    """Plan one round in linear time. Given an `unshared_reason`, plan only plain, whole fits."""
    planner = _Planner(estimator, data.fit_params, terms, data.shape, ParameterValidator())
    return planner.plan(candidates, unshared_reason)


def by_template(wrapped: Iterable[Wrapped]) -> list[dict[int, Wrapped]]:
    """Sort wrapped estimators, with their positions, into those that one plan can hold."""
    found: dict[int, dict[int, Wrapped]] = {}
    for position, each in enumerate(wrapped):
        found.setdefault(id(each.template), {})[position] = each
    return list(found.values())


class _RuleMatch(NamedTuple):
    """The rule that serves a spec and its answers about the spec, or why there is no rule."""

    rule: Rule | None = None
    inert: Sequence[str] = ()
    group: Hashable = None
    seconds: float = 0.0
    reason: str = ""
    crash: Crash | None = None
    invalid: bool = False


class _Planner:
    """Builds the tree, one candidate at a time."""

    def __init__(
        self,
        estimator: Estimator,
        fit_keywords: Iterable[str],
        terms: Terms,
        shape: tuple[int, int],
        validator: ParameterValidator,
    ) -> None:
        self.roots: list[Node] = []
        self._estimator, self._splitter = estimator, PipelineSplitter(estimator, fit_keywords)
        self._terms, self._shape, self._validator = terms, shape, validator
        self._wrapped_planners: dict[tuple[int, Terms], _Planner] = {}
        self._wrapped_matches: dict[tuple[Hashable, Terms], tuple[Hashable, float]] = {}
        self._nodes: dict[Hashable, Node] = {}  # By position, rule and the rule's group.
        self._slots: dict[Hashable, tuple[Node, int]] = {}  # By position and parameters.
        # The same by the ids of the siblings and the stage, which is quicker to look up.
        self._known_steps: dict[tuple[int, int], tuple[Node, int]] = {}

    def plan(self, candidates: Sequence[Params], unshared_reason: str = "") -> ExecutionPlan:
        """Add all the candidates, and return the finished plan."""
        for candidate, params in enumerate(candidates):
            if unshared_reason:
                self.add_whole(candidate, params, unshared_reason)
            else:
                self.add(candidate, params)
        for node in (node for root in self.roots for node in root.walk()):
            if isinstance(node.rule, WrapperRule):
                self._plan_wrapped(node, node.rule)
        roots = [self.merge_if_unshared(root, candidates) for root in self.roots]
        _sort_longest_first(roots)
        nodes = [node for root in roots for node in root.walk()]
        for index, node in enumerate(nodes):
            node.index = index
        return ExecutionPlan(self._estimator, candidates, self._terms, roots, nodes)

    def add(self, candidate: int, params: Params) -> None:
        """Add a candidate stage by stage or, if it cannot be taken apart, whole."""
        try:
            *steps, model = self._splitter.stages(params)
        except StepAside as reason:
            self.add_whole(candidate, params, str(reason))
            return
        siblings = self.roots
        for step in steps:
            known = (id(siblings), id(step))
            if known not in self._known_steps:
                self._known_steps[known] = self._place(step, siblings, final=False)
            node, slot = self._known_steps[known]
            node.served[slot].append(candidate)
            siblings = node.children[slot]
        node, slot = self._place(model, siblings, final=True)
        node.served[slot].append(candidate)

    def add_whole(self, candidate: int, params: Params, reason: str) -> None:
        self.roots.append(self._whole_node([candidate], params, reason))

    def merge_if_unshared(self, root: Node, candidates: Sequence[Params]) -> Node:
        """Make one node of a pipeline that shares nothing, since its own ``fit`` is safest."""
        node = root
        while node.rule is None and not node.final and len(node.children[0]) == 1:
            node = node.children[0][0]
        if node.rule is not None or not node.final or not node.path:
            return root
        whole = self._whole_node(node.served[0], candidates[node.served[0][0]], node.reason)
        whole.crash = next(filter(None, (member.crash for member in root.walk())), None)
        whole.invalid = node.invalid
        return whole

    def _whole_node(self, served: list[int], params: Params, reason: str) -> Node:
        spec = self._splitter.whole(params).spec
        guess = typical_seconds(spec, self._shape)
        return Node(
            (), (), True, reason=reason, specs=[spec], estimated_seconds=[guess], served=[served]
        )

    def _place(self, stage: Stage, siblings: list[Node], final: bool) -> tuple[Node, int]:
        """Return the node and slot of this stage among `siblings`, adding them if need be."""
        rule, inert, group, seconds, reason, crash, invalid = self._match_rule(stage.spec, final)
        position = (id(siblings), stage.path, stage.routes, final)
        identity = (position, rule is None, stage.spec.key(inert))
        slot = self._slots.get(identity)
        if slot is None:
            node = None if rule is None else self._nodes.get((position, id(rule), group))
            if node is None:
                node = Node(stage.path, stage.routes, final, rule, reason, crash, invalid)
                siblings.append(node)
                self._nodes[position, id(rule), group] = node
            slot = self._slots[identity] = node, len(node.specs)
            node.specs.append(stage.spec)
            node.estimated_seconds.append(
                seconds if rule else typical_seconds(stage.spec, self._shape)
            )
            node.served.append([])
            if not final:
                node.children.append([])
        return slot

    def _match_rule(self, spec: Spec, final: bool) -> _RuleMatch:
        rule = rule_for(type(spec.template))
        if rule is None or not rule.serves(final):
            return _RuleMatch()
        inert: Sequence[str] = ()
        try:
            self._validator.check(rule, spec)
            # A custom scorer may read any parameter, even one that predictions ignore.
            inert = () if self._terms.needs_estimators else rule.inert(spec)
            group = id(type(spec.template)), rule.group(spec, self._terms)
            if isinstance(rule, WrapperRule):
                inner_group, seconds = self._match_wrapped(spec, rule)
                return _RuleMatch(rule, inert, (group, inner_group), seconds)
            return _RuleMatch(rule, inert, group, rule.seconds(spec, self._shape))
        except StepAside as reason:
            return _RuleMatch(
                inert=inert, reason=str(reason), invalid=isinstance(reason, InvalidParameters)
            )
        except Exception as error:
            crash = Crash.of(type(rule).__name__, error)
            return _RuleMatch(reason=f"its rule met a {type(error).__name__}", crash=crash)

    def _match_wrapped(self, spec: Spec, rule: WrapperRule) -> tuple[Hashable, float]:
        """Return the group of what a wrapper holds, and the seconds of the wrapper's plain fit.

        A list of estimators makes one group: else each group of one would refit the others.
        """
        terms, wrapped, matches = rule.wrapped_terms(spec, self._terms), rule.wrapped(spec), []
        for each in wrapped.values():
            key, template = (each.key(), terms), (id(each.template), terms)
            if template not in self._wrapped_planners:
                self._wrapped_planners[template] = self._planner_for(each.template, terms)
            if key not in self._wrapped_matches:
                planner = self._wrapped_planners[template]
                self._wrapped_matches[key] = planner.match_stages(each.overrides)
            matches.append(self._wrapped_matches[key])
        if not matches:
            raise InvalidParameters("all its estimators are dropped")
        seconds = rule.count_wrapped_fits(spec, self._shape) * sum(each for _, each in matches)
        return matches[0][0] if (*wrapped,) == rule.wraps[:1] else None, seconds

    def match_stages(self, params: Params) -> tuple[Hashable, float]:
        """Return a key that is equal for candidates in the same groups throughout; and seconds."""
        stages, groups, seconds = self._splitter.stages(params), [], 0.0
        for stage in stages:
            match = self._match_rule(stage.spec, stage is stages[-1])
            if match.invalid:
                raise InvalidParameters(match.reason)
            groups.append((stage.path, match.group if match.rule else stage.spec.key(match.inert)))
            seconds += match.seconds if match.rule else typical_seconds(stage.spec, self._shape)
        return (id(self._estimator), *groups), seconds

    def _plan_wrapped(self, node: Node, rule: WrapperRule) -> None:
        """Give a wrapper's node its plans or, if they would save nothing, take its rule away."""
        terms = rule.wrapped_terms(node.specs[0], self._terms)
        distinct = {each.key(): each for spec in node.specs for each in rule.wrapped(spec).values()}
        for alike in by_template(distinct.values()):
            templates, candidates = zip(*alike.values(), strict=True)
            node.wrapped.append(self._planner_for(templates[0], terms).plan(candidates))
        if len(node.specs) == 1 and not any(inner.rule for inner in node.wrapped_nodes):
            names = sorted({type(inner.specs[0].template).__name__ for inner in node.wrapped_nodes})
            node.rule, node.wrapped = None, []
            node.reason = f"no rule serves what it wraps ({', '.join(names)})"

    def _planner_for(self, wrapped: Estimator, terms: Terms) -> "_Planner":
        return _Planner(wrapped, (), terms, self._shape, self._validator)


def _sort_longest_first(siblings: list[Node]) -> None:
    for node in siblings:
        node.seconds = sum(node.estimated_seconds)
        for children in node.children:
            _sort_longest_first(children)
            node.seconds += sum(child.seconds for child in children)
    siblings.sort(key=lambda node: -node.seconds)
