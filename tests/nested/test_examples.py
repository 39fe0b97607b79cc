import runpy
from pathlib import Path

import pytest

from benchmarks import calibration

pytestmark = pytest.mark.slow

EXPECTED = {
    "01_one_split.py": "R2 on 20 splits: 0.3",
    "02_k_fold.py": "Expect r2 0.4",
    "03_grid_search.py": "best_score_ averages 0.6",
    "04_compare_and_finish.py": "held-out rows: 0.9",
    "05_house_prices.py": "boosting is clearly better",
    "06_rare_positives.py": "from a probability of 0.0",
}


@pytest.mark.parametrize(
    "path",
    sorted(
        (Path(__file__).parents[2] / "examples").glob("0[1-6]*.py")
    ),  # The service has its own test.
    ids=lambda path: path.name,
)
def test_an_example_runs_and_makes_its_point(path, capsys):
    runpy.run_path(str(path))
    assert EXPECTED[path.name] in capsys.readouterr().out


def test_the_calibration_notices_intervals_that_miss():
    records = calibration.simulate("r2, 100 rows", seed=0)

    def misses(shift):
        table = calibration.tabulate(
            [{**each, "truth": each["score"] + shift} for each in records] * 9
        )
        return [line for line in calibration.shortfalls(table) if line.startswith("r2")]

    assert (len(misses(0)), len(misses(2))) == (0, 3)
