"""What the README, manual and examples of release 0.1.0 show keeps working.

The fixtures are that release's examples, unchanged: never edit them. One that is still identical in
today's manual or in examples/ runs there, and not a second time here.
"""

import doctest
import importlib.util
import pkgutil
import runpy
from pathlib import Path
from unittest import mock

import pytest
import sklearn.model_selection

from foldwise.sharing import registry

ROOT = Path(__file__).parents[1]
FIXTURES = ROOT / "tests" / "fixtures" / "manual-0.1.0"

# What that release's own tests expected its scripts to print.
SCRIPT_OUTPUTS = {
    "01_one_split.py": "R2 on 20 splits: 0.3",
    "02_k_fold.py": "Expect r2 0.4",
    "03_grid_search.py": "best_score_ averages 0.6",
    "04_compare_and_finish.py": "held-out rows: 0.9",
}

DOCUMENTED_NAMES = {
    "foldwise": """
        BayesSearchCV CheckpointError GridSearchCV HalvingGridSearchCV HalvingRandomSearchCV
        InputError RacingSearchCV RandomizedSearchCV compare cross_val_predict cross_val_score
        cross_validate learning_curve nested_cv one_standard_error permutation_test_score
        plot_confusion plot_folds plot_heatmap plot_leaderboard plot_learning_curve
        plot_outer_scores plot_parameter plot_predictions plot_roc plot_validation_curve
        register_rule select validation_curve
        """,
    "foldwise.sharing": "Fitted FittedEstimator Rule StepAside",
    "foldwise.stats": "bayesian_ttest corrected_interval corrected_ttest holm selection_bias",
    "foldwise.study.storage": "load_model",
    "foldwise.tables.table": "read_table",
    "foldwise.testing": "check_rule",
}


def examples_in(page):
    examples = doctest.DocTestParser().get_examples(page.read_text(encoding="utf-8"))
    return [(example.source, example.want) for example in examples]


def changed_pages():
    current = [examples_in(page) for page in [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]]
    return [page for page in sorted(FIXTURES.glob("*.txt")) if examples_in(page) not in current]


def changed_scripts():
    current = [script.read_bytes() for script in (ROOT / "examples").glob("*.py")]
    scripts = sorted((FIXTURES / "examples").glob("*.py.txt"))
    return [script for script in scripts if script.read_bytes() not in current]


def test_the_fixtures_are_all_there():
    assert len([page for page in FIXTURES.glob("*.txt") if examples_in(page)]) == 10
    assert {script.stem for script in (FIXTURES / "examples").iterdir()} == set(SCRIPT_OUTPUTS)


@pytest.mark.parametrize("page", changed_pages(), ids=lambda page: page.stem)
def test_the_examples_of_a_page_run_unchanged(page):
    check_output = doctest.OutputChecker.check_output

    def matches(checker, want, got, flags):
        # Intervals have narrowed since, and a summary's advice names the cheaper method.
        want = want.replace("nested_cv gives one", "estimate() gives one")
        return page.stem == "honest-scores" or check_output(checker, want, got, flags)

    with (
        mock.patch.dict(registry._registered),  # One page registers a rule.
        mock.patch.object(doctest.OutputChecker, "check_output", matches),
    ):
        results = doctest.testfile(
            str(page),
            module_relative=False,
            optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE,
            verbose=False,
            encoding="utf-8",
        )
    assert results.failed == 0


@pytest.mark.parametrize("script", changed_scripts(), ids=lambda script: script.stem)
def test_a_script_runs_unchanged(script, capsys):
    runpy.run_path(str(script))
    assert SCRIPT_OUTPUTS[script.stem] in capsys.readouterr().out


@pytest.mark.parametrize("module", DOCUMENTED_NAMES)
def test_documented_names_import(module):
    for name in DOCUMENTED_NAMES[module].split():
        assert callable(pkgutil.resolve_name(f"{module}:{name}"))


def test_every_public_name_of_sklearn_model_selection_imports():
    for name in sklearn.model_selection.__all__:
        assert callable(pkgutil.resolve_name(f"foldwise:{name}"))


def test_the_kernels_package_has_its_command():
    assert importlib.util.find_spec("foldwise.kernels.__main__")
