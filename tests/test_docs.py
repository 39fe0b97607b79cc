import re
from pathlib import Path

import pytest

from foldwise.sharing.registry import BUILT_IN, rule_for

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def test_the_table_of_shared_work_lists_exactly_the_estimators_that_have_a_rule():
    import lightgbm
    import xgboost
    from sklearn.utils import all_estimators

    rows = re.findall(
        r"^\| (`.*?) \|", (ROOT / "docs/reference/sharing.md").read_text(), re.MULTILINE
    )
    listed = sorted(name for row in rows for name in re.findall(r"`(\w+)`", row))
    assert listed == sorted(name for names in BUILT_IN.values() for name in names.split()[1:])
    kinds = {**dict(all_estimators()), **vars(lightgbm), **vars(xgboost)}
    assert all(rule_for(kinds[name]) for name in listed)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in titles
            ]


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in PAGES[1:] if f"/{page.name}" not in readme] == []
