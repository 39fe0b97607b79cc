import numpy as np
import pandas as pd
import pytest
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import FeatureUnion, make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, OneHotEncoder, StandardScaler

import foldwise
from foldwise._rules.transformers import BranchesRule
from foldwise.sharing import Spec, StepAside, Terms, Training
from tests.rules.transformers.test_text import documents
from tests.support.compare import assert_same_search, counting
from tests.support.rules import assert_served

RANDOM = np.random.RandomState(0)
FRAME = pd.DataFrame(RANDOM.normal(size=(60, 4)), columns=list("abcd")).assign(
    a=lambda frame: frame["a"].where(frame["b"] < 1),
    kind=RANDOM.choice(list("uvw"), 60),
    text=documents(0),
)
NUMBERS, Y = RANDOM.normal(size=(60, 6)), np.arange(60) % 2
STRATEGIES = {"num__simpleimputer__strategy": ["mean", "median"]}


def columns(sparse=True, **params):
    numeric = make_pipeline(SimpleImputer(), StandardScaler())
    parts = [("num", numeric, ["a", "b"]), ("cat", OneHotEncoder(sparse_output=sparse), ["kind"])]
    return ColumnTransformer([*parts, ("none", MinMaxScaler(), [])], **params)


@pytest.mark.parametrize(
    "grid",
    [
        {},
        {**STRATEGIES, "cat__drop": [None, "first"]},
        {"num": ["drop", "passthrough", SimpleImputer()], "sparse_threshold": [0.0, 1.0]},
        {"num__standardscaler": [MinMaxScaler(), "passthrough"]},
        {"remainder": ["drop", "passthrough", MinMaxScaler()]},
        {"remainder": [PCA()], "remainder__n_components": [1, 2]},
        {"transformer_weights": [None, {"num": 2.0}, {"num": 3.0, "cat": 0.5}]},
    ],
)
def test_column_transformers(grid):
    assert_served(columns(), grid, FRAME.drop(columns="text"), Y)


@pytest.mark.parametrize("verbose", [True, False])
@pytest.mark.parametrize("output", ["pandas", "default"])
def test_data_frames_on_request(verbose, output):
    model = columns(sparse=False, remainder="passthrough", verbose_feature_names_out=verbose)
    assert_served(model.set_output(transform=output), STRATEGIES, FRAME.drop(columns="text"), Y)


@pytest.mark.parametrize("output", ["pandas", "default"])
def test_feature_unions(output):
    union = FeatureUnion([("pca", PCA()), ("best", SelectKBest()), ("gone", "drop")])
    grid = {
        "pca__n_components": [1, 3],
        "best__k": [1, 2],
        "transformer_weights": [None, {"pca": 2}],
    }
    X = pd.DataFrame(NUMBERS, columns=list("abcdef"))
    assert_served(union.set_output(transform=output), grid, X, Y)


@pytest.mark.parametrize("grid", [{}, {"text__min_df": [1, 2], "text__ngram_range": [(1, 2)]}])
def test_a_text_branch_goes_through_its_own_rule(grid):
    selector = make_column_selector("[bc]$")
    model = ColumnTransformer(
        [("text", TfidfVectorizer(), "text"), ("num", MinMaxScaler(), selector)]
    )
    assert_served(model, grid, FRAME, Y)
    pipeline = make_pipeline(model, LogisticRegression())
    grid = {f"columntransformer__{name}": values for name, values in grid.items()}
    with counting(TfidfVectorizer, method="decode") as calls:
        foldwise.GridSearchCV(pipeline, grid, cv=3, refit=False).fit(FRAME, Y)
    assert calls["TfidfVectorizer"] == FRAME["text"].nunique()


def test_an_untouched_branch_is_fitted_once_per_fold():
    pipeline = make_pipeline(columns(), LogisticRegression())
    grid = {"columntransformer__num__simpleimputer__strategy": ["mean", "median", "constant"]}
    assert_same_search(pipeline, grid, FRAME, Y, scoring="roc_auc", cv=2, return_train_score=True)
    with counting(OneHotEncoder, SimpleImputer) as calls:
        foldwise.GridSearchCV(pipeline, grid, cv=2, refit=False).fit(FRAME, Y)
    assert calls == {"OneHotEncoder": 2, "SimpleImputer": 6}


def _double_in_place(X):
    X *= 2
    return X


@pytest.mark.parametrize(
    "branch", [FunctionTransformer(_double_in_place), StandardScaler(copy=False)]
)
def test_a_branch_that_overwrites_its_input_gets_plain_fits(branch):
    union = FeatureUnion([("first", branch), ("pca", PCA())])
    with pytest.raises(StepAside, match="write into"):
        BranchesRule().group(Spec(union), Terms())
    grid = {"featureunion__pca__n_components": [1, 2]}
    pipeline = make_pipeline(union, LogisticRegression())
    assert_same_search(pipeline, grid, NUMBERS.copy(), Y, scoring="roc_auc", cv=2, refit=False)


@pytest.mark.parametrize("n_specs", [1, 2])
def test_an_unseeded_branch_leaves_the_global_generator_alone(n_specs):
    branch = make_pipeline(PCA(2, svd_solver="randomized"))
    model = ColumnTransformer([("pca", branch, [0, 1, 2])])
    specs = [Spec(model, {"remainder": name}) for name in ("drop", "passthrough")[:n_specs]]
    before = np.random.get_state()
    fitted, *_ = BranchesRule().fit(specs, Training(NUMBERS, Y))
    np.testing.assert_equal(np.random.get_state(), before)
    assert fitted.estimator(0).named_transformers_["pca"][0].random_state is None


@pytest.mark.filterwarnings("ignore")
def test_an_invalid_branch_fails_alone():
    pipeline = make_pipeline(columns(), LogisticRegression())
    grid = {"columntransformer__num__simpleimputer__strategy": ["mean", "mode", "median"]}
    search = assert_same_search(pipeline, grid, FRAME, Y, cv=2)
    assert np.isnan(search.cv_results_["mean_test_score"]).tolist() == [False, True, False]


@pytest.mark.parametrize("params", [{"nothing__k": 1}, {"nothing": 1}, {"n_jobs": 2}])
def test_it_steps_aside(params):
    with pytest.raises(StepAside):
        BranchesRule().group(Spec(columns(), params), Terms())
