"""Which rule serves which estimator, and whether it may serve a given spec."""

import importlib
from collections.abc import Hashable
from functools import cache
from typing import Any

from foldwise._compat import validate_parameter_constraints
from foldwise._compat.parameters import _parameter_constraints
from foldwise._utils.diagnostics import Crash
from foldwise.sharing._trust import overwrites_input
from foldwise.sharing.rule import InvalidParameters, Rule, StepAside
from foldwise.sharing.spec import Spec, freeze, library_name

# Names only: neither a rule nor its library is imported before a user's estimator calls for it.
BUILT_IN = {
    "naive_bayes.NaiveBayesRule": "sklearn: BernoulliNB ComplementNB GaussianNB MultinomialNB",
    "ensembles.AdaBoostRule": "sklearn: AdaBoostClassifier AdaBoostRegressor",
    "ensembles.BaggingRule": "sklearn: BaggingClassifier BaggingRegressor",
    "ensembles.CatBoostRule": "catboost: CatBoostClassifier CatBoostRegressor",
    "ensembles.EarlyStoppingRule": "foldwise: EarlyStopping",
    "ensembles.GradientBoostingRule": "sklearn: GradientBoostingClassifier"
    " GradientBoostingRegressor",
    "ensembles.HistBoostingRule": "sklearn: HistGradientBoostingClassifier"
    " HistGradientBoostingRegressor",
    "ensembles.LightGBMRule": "lightgbm: LGBMClassifier LGBMRegressor",
    "ensembles.XGBoostRule": "xgboost: XGBClassifier XGBRegressor",
    "linear.ElasticNetRule": "sklearn: ElasticNet Lasso",
    "linear.SGDRule": "sklearn: SGDClassifier SGDRegressor",
    "linear.LogisticRule": "sklearn: LogisticRegression",
    "linear.RidgeRule": "sklearn: Ridge RidgeClassifier",
    "transformers.BranchesRule": "sklearn: ColumnTransformer FeatureUnion",
    "transformers.CategoriesRule": "sklearn: OneHotEncoder OrdinalEncoder",
    "transformers.ImputedCategoriesRule": "sklearn: Pipeline",
    "transformers.PCARule": "sklearn: PCA",
    "transformers.SelectionRule": "sklearn: SelectKBest SelectPercentile",
    "transformers.TextRule": "sklearn: CountVectorizer TfidfVectorizer",
    "mlp.MLPRule": "sklearn: MLPClassifier MLPRegressor",
    "neighbors.NeighborsRule": "sklearn: KNeighborsClassifier KNeighborsRegressor",
    "svm.SVMRule": "sklearn: SVC SVR",
    "trees.ForestRule": "sklearn: RandomForestClassifier RandomForestRegressor"
    " ExtraTreesClassifier ExtraTreesRegressor",
    "trees.TreeRule": "sklearn: DecisionTreeClassifier DecisionTreeRegressor",
    "wrappers.CalibrationRule": "sklearn: CalibratedClassifierCV",
    "wrappers.EliminationRule": "sklearn: RFE",
    "wrappers.FixedThresholdRule": "sklearn: FixedThresholdClassifier",
    "wrappers.FromModelRule": "sklearn: SelectFromModel",
    "wrappers.PerOutputRule": "sklearn: MultiOutputClassifier MultiOutputRegressor"
    " OneVsRestClassifier",
    "wrappers.SequentialRule": "sklearn: SequentialFeatureSelector",
    "wrappers.StackingRule": "sklearn: StackingClassifier StackingRegressor",
    "wrappers.TransformedTargetRule": "sklearn: TransformedTargetRegressor",
    "wrappers.TunedThresholdRule": "sklearn: TunedThresholdClassifierCV",
    "wrappers.VotingRule": "sklearn: VotingClassifier VotingRegressor",
}

_registered: dict[type, Rule] = {}


def register_rule(estimator_type: type, rule: Rule) -> None:
    """Serve estimators of exactly this type with `rule`, in place of any built-in one.

    Parameters
    ----------
    estimator_type : type
        Subclasses are not matched: one may override ``fit`` or ``predict``.
    rule : Rule
        See `foldwise.sharing.Rule`. Check it with `foldwise.testing.check_rule` first.

    Raises
    ------
    TypeError
        If the arguments are not a class and an instance of `Rule`.

    Examples
    --------
    A subclass that changes neither fitting nor predicting can take its parent's rule:

    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> from foldwise.sharing.registry import rule_for
    >>> class RenamedNeighbors(KNeighborsClassifier): ...
    >>> register_rule(RenamedNeighbors, rule_for(KNeighborsClassifier))
    """
    if not isinstance(estimator_type, type) or not isinstance(rule, Rule):
        raise TypeError(
            "register_rule takes an estimator class and an instance of a Rule subclass, as in "
            f"register_rule(MyModel, MyRule()). Got {estimator_type!r} and {rule!r}."
        )
    _registered[estimator_type] = rule


def rule_for(estimator_type: type) -> Rule | None:
    """Return the rule for exactly this type, if there is one.

    Parameters
    ----------
    estimator_type : type
        An estimator class.

    Returns
    -------
    Rule or None
        The registered rule, or else the built-in one.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> rule_for(Ridge).describe(Spec(Ridge()))
    'one Gram matrix serves every alpha'
    """
    return _registered.get(estimator_type) or _built_in_rule(estimator_type)


@cache
def _built_in_rule(estimator_type: type) -> Rule | None:
    library, name = library_name(estimator_type)
    for location, served in BUILT_IN.items():
        if library in ("foldwise", served.partition(":")[0]) and name in served.split():
            module, _, rule_name = location.rpartition(".")
            try:
                package = importlib.import_module(f"foldwise._rules.{module}")
            except ImportError as error:  # The library has moved something that the rule needs.
                Crash.of(f"the import of {rule_name}", error).report()
                return None
            rule: Rule = getattr(package, rule_name)()
            return rule
    return None


class ParameterValidator:
    """Checks that a rule knows a spec's parameters and that they are valid; caches what passed.

    An invalid candidate thus gets a plain fit and fails alone, with scikit-learn's error.
    """

    def __init__(self) -> None:
        self._passed: set[Hashable] = set()

    def check(self, rule: Rule, spec: Spec) -> None:
        """Raise `StepAside` unless `rule` knows all of the spec's parameters, and all are valid."""
        cls: Any = type(spec.template)
        # Once a template has passed, only what candidates change needs a look.
        seen = (id(spec.template), *spec.overrides)
        for name, value in (spec.overrides if seen in self._passed else spec.params).items():
            key = (cls, name, freeze(value))
            if key not in self._passed:
                _check_parameter(rule, cls, name, value)
                self._passed.add(key)
        self._passed.add(seen)
        if overwrites_input(spec.params):
            raise StepAside("it is set to overwrite its input")


def _check_parameter(rule: Rule, cls: type, name: str, value: Any) -> None:
    if not rule.knows(name):
        raise StepAside(f"its parameter {name} is unknown to the rule")
    try:
        constraints = _parameter_constraints(cls, {})
        validate_parameter_constraints(constraints, {name: value}, cls.__name__)
    except ValueError:
        raise InvalidParameters(f"a value of {name} is invalid") from None
