"""One round's plan: a prefix tree of the distinct work that its candidates need on a fold.

Candidates that begin with equal pipeline steps share the nodes of those steps. Within a node, a
spec's position is its "slot".
"""

from bisect import bisect_right
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from foldwise._engine.planning.pipeline_steps import PipelineSplitter, Routes, Stage, StepPath
from foldwise._engine.request import Data
from foldwise._utils.diagnostics import Crash
from foldwise._utils.process_state import collector_paused
from foldwise._utils.typing import Estimator, Params
from foldwise.sharing._trust import Trust
from foldwise.sharing.registry import ParameterValidator, rule_for
from foldwise.sharing.rule import InvalidParameters, Rule, StepAside, Terms, typical_seconds
from foldwise.sharing.spec import Spec, all_estimators_in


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
            return any(map(self.rule.draws, self.specs))
        return self.trust is Trust.USER_CODE or any(
            vars(part).get("random_state", 0) is None
            for part in all_estimators_in(self.specs[0].build())
        )

    @property
    def candidates(self) -> list[int]:
        """Every candidate that depends on this node."""
        return [candidate for served in self.served for candidate in served]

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
    planner = _Planner(PipelineSplitter(estimator, data.fit_params), terms, data.shape)
    for candidate, params in enumerate(candidates):
        if unshared_reason:
            planner.add_whole(candidate, params, unshared_reason)
        else:
            planner.add(candidate, params)
    roots = [planner.merge_if_unshared(root, candidates) for root in planner.roots]
    _sort_longest_first(roots)
    nodes = [node for root in roots for node in root.walk()]
    for index, node in enumerate(nodes):
        node.index = index
    return ExecutionPlan(estimator, candidates, terms, roots, nodes)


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

    def __init__(self, splitter: PipelineSplitter, terms: Terms, shape: tuple[int, int]) -> None:
        self.roots: list[Node] = []
        self._splitter, self._terms, self._shape = splitter, terms, shape
        self._validator = ParameterValidator()
        self._nodes: dict[Hashable, Node] = {}  # By position, rule and the rule's group.
        self._slots: dict[Hashable, tuple[Node, int]] = {}  # By position and parameters.
        # The same by the ids of the siblings and the stage, which is quicker to look up.
        self._known_steps: dict[tuple[int, int], tuple[Node, int]] = {}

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
        if rule is None or rule.transforms == final:
            return _RuleMatch()
        inert: Sequence[str] = ()
        try:
            self._validator.check(rule, spec)
            # A custom scorer may read any parameter, even one that predictions ignore.
            inert = () if self._terms.needs_estimators else rule.inert(spec)
            group = id(type(spec.template)), rule.group(spec, self._terms)
            return _RuleMatch(rule, inert, group, rule.seconds(spec, self._shape))
        except StepAside as reason:
            return _RuleMatch(
                inert=inert, reason=str(reason), invalid=isinstance(reason, InvalidParameters)
            )
        except Exception as error:
            crash = Crash.of(type(rule).__name__, error)
            return _RuleMatch(reason=f"its rule met a {type(error).__name__}", crash=crash)


def _sort_longest_first(siblings: list[Node]) -> None:
    for node in siblings:
        node.seconds = sum(node.estimated_seconds)
        for children in node.children:
            _sort_longest_first(children)
            node.seconds += sum(child.seconds for child in children)
    siblings.sort(key=lambda node: -node.seconds)
