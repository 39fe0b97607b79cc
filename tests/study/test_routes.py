"""A model gives the same answers by every route."""

import gzip
import io
import json
import pickle
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import is_classifier
from sklearn.metrics import get_scorer, roc_auc_score
from sklearn.model_selection import cross_val_score

from foldwise import InputError, ReadOptions, load_model
from foldwise._cli.main import main
from foldwise.tables._read import batches
from tests.support.tables import customers, quick


def houses(n=200):
    """Each column of labels is one that pandas reads in its own way."""
    rng = np.random.default_rng(0)
    labels = {
        "garage": ["None", "Attached", "Detached", ""],
        "region": ["NA", "EU", "AS"],
        "zip": ["00501", "02134", "10001"],
        "pool": ["TRUE", "FALSE"],
    }
    frame = customers(n).assign(**{name: rng.choice(each, n) for name, each in labels.items()})
    effect = frame[list(labels)].isin(["None", "NA", "00501", "TRUE"]).sum(axis=1)
    return frame.assign(churn=np.where(effect + rng.normal(0, 0.7, n) > 2, "left", "stayed"))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("routes")
    houses().to_csv(folder / "in.csv", index=False)
    quick(folder / "in.csv", "churn", threshold=0.3, out=folder)
    return folder


ROUTES = {
    "pandas": pd.read_csv,
    "dates": lambda path: pd.read_csv(path, parse_dates=["joined"]),
    "text": lambda path: pd.read_csv(path, dtype=str, keep_default_na=False),
    "polars": pl.read_csv,
    "records": lambda path: json.loads(pd.read_csv(path).to_json(orient="records")),
    "columns": lambda path: pd.read_csv(path).to_dict("list"),
}


@pytest.mark.parametrize("route", ROUTES)
def test_frames_and_records_give_what_the_path_gives(folder, route):
    model, rows = load_model(folder), ROUTES[route](folder / "in.csv")
    expected = model.predict(folder / "in.csv").drop(columns="customerID")
    pd.testing.assert_frame_equal(model.predict(rows).drop(columns="customerID"), expected)
    estimator = pickle.loads(pickle.dumps(model.to_sklearn()))
    assert estimator.predict(rows).tolist() == expected["prediction"].tolist()


def test_one_record_at_a_time(folder):
    model = load_model(folder)
    expected = model.predict(folder / "in.csv")["probability_left"]
    for i, record in enumerate(ROUTES["records"](folder / "in.csv")[:25]):
        assert model.predict(record)["probability_left"].item() == pytest.approx(expected[i])


def test_labels_that_a_frame_has_merged_are_refused():
    frame = customers().assign(code=np.tile(["0010", "00010", "0020"], 40))
    model = quick(frame, "churn", split="random").model
    with pytest.raises(InputError, match="cannot tell the labels '0010', '00010' apart"):
        model.predict(frame.astype({"code": int}))


def test_the_estimator_works_with_scikit_learns_own_tools(folder):
    model, frame = load_model(folder), pd.read_csv(folder / "in.csv")
    estimator, y = model.to_sklearn(), frame.pop("churn")
    assert (is_classifier(estimator), list(estimator.classes_)) == (True, ["left", "stayed"])
    expected = roc_auc_score(y == "left", model.predict(frame)["probability_left"])
    assert get_scorer("roc_auc")(estimator, frame, y) == pytest.approx(expected)
    assert 0.7 < cross_val_score(estimator, frame, y, cv=3, scoring="roc_auc").mean() < expected
    with pytest.raises(ValueError, match="labels that the study did not: 'gone'"):
        estimator.fit(frame, y.replace("left", "gone"))


def untidy(frame):
    remarks = np.where(frame.index % 7, '5 "nails"', "two\nlines; größer")
    text = frame.assign(remark=remarks).to_csv(index=False, sep=";", decimal=",")
    return f"An export\n\n{text}\nTotal;1\n".encode("cp1252")


def late_accent(frame):
    return (
        frame.assign(customerID=[*frame["customerID"][:-1], "Größe und Müller"])
        .to_csv(index=False)
        .encode("cp1252")
    )


FILES = {
    "plain": lambda frame: frame.to_csv(index=False).encode(),
    "untidy": untidy,
    "late accent": late_accent,
    "utf-16": lambda frame: frame.to_csv(index=False, sep="\t").encode("utf-16"),
    "old Mac": lambda frame: frame.to_csv(index=False, lineterminator="\r").encode(),
    "gzip": lambda frame: gzip.compress(frame.to_csv(index=False).encode()),
    "lines": lambda frame: frame.to_json(orient="records", lines=True, date_format="iso").encode(),
    "parquet": lambda frame: frame.to_parquet(),
}


def in_small_batches(monkeypatch):
    monkeypatch.setattr(batches, "_MIN_BYTES", 0)
    monkeypatch.setattr(batches, "_BATCH_CHARACTERS", 130_000)
    monkeypatch.setattr(batches, "_BATCH_CELLS", 20_000)


@pytest.mark.parametrize("kind", FILES)
def test_a_file_in_batches_gives_what_it_gives_whole(folder, tmp_path, monkeypatch, kind):
    model, path = load_model(folder), tmp_path / "new"
    path.write_bytes(FILES[kind](houses(5000)))
    whole = model.predict(path)
    in_small_batches(monkeypatch)
    assert len(list(model.predict_batches(path))) > 1
    pd.testing.assert_frame_equal(got := model.predict(path), whole, check_dtype=False)
    assert set(got.attrs["notes"]) == set(whole.attrs["notes"])


def test_the_command_streams_and_a_late_mistake_leaves_the_old_file(
    folder, tmp_path, monkeypatch, capsys
):
    in_small_batches(monkeypatch)
    path, out = tmp_path / "new.csv", tmp_path / "out.csv"
    houses(5000).to_csv(path, index=False)
    command = ["predict", str(folder), str(path), "--out", str(out), "--json"]
    assert main(command) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed["rows"] == len(printed["predictions"]) == len(pd.read_csv(out)) == 5000
    before = out.read_bytes()
    path.write_text(path.read_text() + "x," * 20 + "\n" + "1,50\n" * 5)
    assert main(command) == 2
    assert ("Line 5002 has" in capsys.readouterr().err, out.read_bytes()) == (True, before)


def test_a_later_batch_that_shows_another_date_order_is_an_error(saved, tmp_path, monkeypatch):
    in_small_batches(monkeypatch)
    model, path = saved[0].model, tmp_path / "new.csv"  # Its table had the day first.
    customers(6000).assign(joined=["01/02/2021"] * 5999 + ["01/30/2021"]).to_csv(path, index=False)
    with pytest.raises(InputError, match=r"from line .* on need .*month-first"):
        model.predict(path)
    assert len(model.predict(path, ReadOptions(dates="month-first"))) == 6000


def test_the_example_service_answers_records_and_refuses_a_path(folder):
    app = runpy.run_path(Path(__file__).parents[2] / "examples/07_web_service.py")["make_app"](
        folder
    )

    def post(content):
        body, statuses = json.dumps(content).encode(), []
        environ = {"CONTENT_LENGTH": str(len(body)), "wsgi.input": io.BytesIO(body)}
        (answer,) = app(environ, lambda status, _: statuses.append(status[:3]))
        return statuses[0], json.loads(answer)

    status, answers = post(ROUTES["records"](folder / "in.csv"))
    expected = load_model(folder).predict(folder / "in.csv")["prediction"].tolist()
    assert (status, [each["prediction"] for each in answers]) == ("200", expected)
    for wrong in (str(folder / "in.csv"), [{"spend": 1}], [], [1]):
        assert post(wrong)[0] == "400"
