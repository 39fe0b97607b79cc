"""Studies that release 0.1.0 saved (see tests/fixtures/studies) open, and run again."""

import io
import json
import lzma
import shutil
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
import sklearn
import skops.io

from foldwise import InputError, select
from foldwise._cli.main import main
from foldwise.study.storage import load_model
from tests.fixtures.studies.make_studies import OPTIONS
from tests.support.tables import customers

STUDIES = Path(__file__).parents[1] / "fixtures" / "studies"
NEW_ROWS = STUDIES / "new.csv"


def read_json(path):
    return json.loads(path.read_text(encoding="utf-8"))


def saved_with(name):
    return read_json(STUDIES / name / "model.json")["versions"]["scikit-learn"]


def is_installed(version):
    """A model opens only under the minor release of scikit-learn that saved it."""
    return version.split(".")[:2] == sklearn.__version__.split(".")[:2]


def assert_predicts_as_saved(csv, name):
    got, expected = pd.read_csv(io.StringIO(csv)), pd.read_csv(STUDIES / name / "expected.csv")
    # Another processor or BLAS may round the last digits differently.
    pd.testing.assert_frame_equal(got, expected, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("name", OPTIONS)
def test_load_model_predicts_the_same_or_names_the_version_to_install(name):
    if is_installed(saved_with(name)):
        predictions = load_model(STUDIES / name).predict(NEW_ROWS)
        assert_predicts_as_saved(predictions.to_csv(index=False), name)
    else:
        with pytest.raises(InputError, match=f"Install scikit-learn=={saved_with(name)}"):
            load_model(STUDIES / name)


@pytest.mark.parametrize("name", OPTIONS)
def test_the_command_predicts_the_same_or_names_the_version_to_install(name, capsys):
    code = main(["predict", str(STUDIES / name), str(NEW_ROWS)])
    out, error = capsys.readouterr()
    if is_installed(saved_with(name)):
        assert code == 0, error
        assert_predicts_as_saved(out, name)
    else:
        assert (code, f"Install scikit-learn=={saved_with(name)}" in error) == (2, True)


def test_the_fixtures_cover_each_kind_of_column_and_a_threshold():
    rules = read_json(STUDIES / "churn" / "model.json")
    assert {"number", "category", "date", "text"} <= {c["kind"] for c in rules["columns"].values()}
    assert rules["threshold"] is not None


def test_a_model_of_format_1_reads_files_by_the_rules_of_its_release(saved, tmp_path):
    book = openpyxl.Workbook()
    rows = customers(5).astype({"joined": str}).fillna(50)
    for row in (list(rows), *rows.to_numpy().tolist()):
        book.active.append(row)
    book.active["B2"].number_format = "0%"
    book.save(tmp_path / "new.xlsx")
    out = shutil.copytree(saved[1] / "out", tmp_path / "out")
    spend = rows["spend"][0]
    assert load_model(out).prepare(tmp_path / "new.xlsx")["spend"].iloc[0] == pytest.approx(
        100 * spend
    )

    rules, old = read_json(out / "model.json"), read_json(STUDIES / "churn" / "model.json")
    skops.io.dump(saved[0].model.pipeline, out / "model.skops")
    (out / "model.json").write_text(json.dumps({k: rules[k] for k in old} | {"format_version": 1}))
    assert load_model(out).prepare(tmp_path / "new.xlsx")["spend"].iloc[0] == spend


def test_the_same_study_runs_again_in_its_folder_and_another_is_refused(tmp_path):
    saved = STUDIES / "churn"
    out = shutil.copytree(saved, tmp_path / "churn")
    (packed,) = out.glob("*.sqlite.xz")
    packed.with_suffix("").write_bytes(lzma.decompress(packed.read_bytes()))
    options = {"out": out, "n_jobs": 1, "progress": False, **OPTIONS["churn"]}
    with pytest.raises(InputError, match="from another table or other options"):
        select(STUDIES / "table.csv", seed=1, **options)

    study = select(STUDIES / "table.csv", **options)
    assert read_json(out / "study.json") == read_json(saved / "study.json")
    assert list(out.glob("*.sqlite")) == [packed.with_suffix("")]
    before = read_json(saved / "results.json")
    assert set(study.to_dict()) >= set(before)
    assert before["interval"][0] < study.score < before["interval"][1]
