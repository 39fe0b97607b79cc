import re
from pathlib import Path

import pytest

import foldwise
from foldwise.sharing.registry import BUILT_IN, rule_for

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def page_name(page):
    return page.relative_to(ROOT).as_posix()


def test_the_table_of_shared_work_lists_exactly_the_estimators_that_have_a_rule():
    import catboost
    import lightgbm
    import xgboost
    from sklearn.utils import all_estimators

    rows = re.findall(
        r"^\| (`.*?) \|", (ROOT / "docs/reference/sharing.md").read_text(), re.MULTILINE
    )
    listed = sorted(name for row in rows for name in re.findall(r"`(\w+)`", row))
    assert listed == sorted(name for names in BUILT_IN.values() for name in names.split()[1:])
    classes = {**dict(all_estimators()), **vars(lightgbm), **vars(xgboost), **vars(catboost)}
    classes["EarlyStopping"] = foldwise.EarlyStopping
    assert all(rule_for(classes[name]) for name in listed)


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles
            ]


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_the_source_paths_that_a_page_mentions_exist(page):
    # A page may shorten a path to its last parts, as in `planning/plan.py`.
    paths = re.findall(r"(?<![\w/.-])(\w[\w/]*(?:\.pyi?\b|(?:/|\.md)(?=`)))", page.read_text())
    assert [path for path in paths if not exists_in_the_source(path)] == []


def exists_in_the_source(path):
    folders = [ROOT / name for name in ("src", "tests", "benchmarks", "examples")]
    return (ROOT / path).exists() or any(any(folder.rglob(path)) for folder in folders)


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    unlisted = {page_name(page) for page in PAGES[1:] if f"({page_name(page)})" not in readme}
    # These two serve the built manual alone.
    assert unlisted == {"docs/index.md", "docs/reference/changelog.md"}


def test_the_quick_tests_exist():
    paths = (ROOT / ".ci" / "quick-tests").read_text().split()
    assert [path for path in paths if not (ROOT / path).exists()] == []
