"""How a study's model reads new rows."""

import numpy as np
import pandas as pd
import pytest

from foldwise.study.storage import load_model
from foldwise.tables._errors import InputError
from tests.support.tables import customers, quick


def test_the_saved_model_reads_new_rows_by_the_learned_rules(saved, tmp_path):
    study, folder = saved
    new = customers(seed=1).assign(joined=pd.Timestamp("2021-02-01"))
    expected = study.model.predict(new)
    assert list(expected)[:2] == ["customerID", "prediction"]
    assert (expected["prediction"] == new["churn"]).mean() > 0.75
    untidy = new.drop(columns="churn").assign(plan=new["plan"].str.upper(), extra=1).iloc[:, ::-1]
    untidy = untidy.rename(columns=str.upper)
    untidy.to_csv(tmp_path / "new.csv", sep=";", decimal=",", index=False, date_format="%d/%m/%Y")
    got = load_model(folder / "out").predict(tmp_path / "new.csv")
    assert got.to_numpy().tolist() == expected.to_numpy().tolist()


def test_blanks_and_unseen_categories_are_fine_and_a_wrong_column_is_named(saved):
    model, row = saved[0].model, customers().head(1)
    got = model.predict(row.assign(plan="Gold", spend=np.nan, joined=np.nan))
    assert got.filter(like="probability").sum(axis=1).tolist() == pytest.approx([1])
    assert "'Gold'" in got.attrs["notes"][0]
    with pytest.raises(InputError, match="lacks 1 column that the model needs: 'spend'"):
        model.predict(row.drop(columns="spend"))
    with pytest.raises(InputError, match="'spend' should hold numbers"):
        model.predict(customers().assign(spend=customers()["plan"]))


def test_a_file_without_a_header_is_matched_by_position(tmp_path):
    frame = customers()[["spend", "churn", "plan"]]
    frame.to_csv(tmp_path / "a.csv", header=False, index=False)
    frame.drop(columns="churn")[:1].to_csv(tmp_path / "b.csv", header=False, index=False)
    model = quick(tmp_path / "a.csv", "2").model
    whole, one = model.predict(tmp_path / "a.csv"), model.predict(tmp_path / "b.csv")
    assert one.iloc[0].tolist() == pytest.approx(whole.iloc[0].tolist())
    for with_target, without in (("70,left,", "70,"), (",left,Pro", ",Pro")):
        (tmp_path / "a.csv").write_text(with_target)
        (tmp_path / "b.csv").write_text(without)
        assert model.predict(tmp_path / "a.csv").equals(model.predict(tmp_path / "b.csv"))


def test_a_blank_column_and_values_far_out_of_range_are_named(saved):
    rows = customers(5)
    assert saved[0].model.predict(rows).attrs["notes"] == []
    blank, far = saved[0].model.predict(rows.assign(noise=None, spend=5000)).attrs["notes"]
    assert ("Blank in every row" in blank, "'noise'" in blank) == (True, True)
    assert "'spend' has 5 values far outside" in far
