"""One saved study, for the tests that only read it."""

import pytest

from tests.support.tables import customers, quick


@pytest.fixture(scope="package")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    customers().to_csv(folder / "in.csv", index=False, date_format="%d/%m/%Y")
    return quick(folder / "in.csv", "churn", out=folder / "out"), folder
