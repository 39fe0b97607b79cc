"""The command line, as a user calls it."""

import io
import json
import subprocess
import sys

import pandas as pd
import pytest

from foldwise import InputError, ReadOptions
from foldwise._cli.main import main
from tests.support.tables import customers, quick

QUICK = ["--models", "linear", "--jobs", "1"]


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    customers().to_csv("in.csv", index=False)

    def run(*arguments):
        return main(arguments), *capsys.readouterr()

    return run


def test_inspect(run):
    code, out, _ = run("inspect", "in.csv", "--json")
    described = json.loads(out)
    assert (code, described["rows"], described["format_version"]) == (0, 120, 1)
    spend = described["columns"][1]
    missing = customers()["spend"].isna().sum()
    assert (spend["name"], spend["kind"], spend["missing"]) == ("spend", "number", missing)
    assert "120 rows, 7 columns" in run("inspect", "in.csv")[1]


def test_select_then_predict(run, tmp_path):
    code, out, progress = run("select", "in.csv", "--target", "churn", "--json", *QUICK)
    results = json.loads(out)
    assert (code, results["best_model"], results["split"]) == (0, "linear", "random")
    assert results["interval"][0] < results["score"] < results["interval"][1]
    assert results["dropped"] == ["customerID", "country"]
    assert "Comparing linear" in progress
    assert json.loads((tmp_path / "in-study/results.json").read_text()) == results
    assert list(pd.read_csv("in-study/leaderboard.csv")["name"]) == ["linear", "baseline"]

    code, out, _ = run("predict", "in-study", "in.csv")
    predicted = pd.read_csv(io.StringIO(out), dtype={"customerID": str})
    assert list(predicted["customerID"]) == list(customers()["customerID"])
    assert (predicted["prediction"] == customers()["churn"]).mean() > 0.75
    assert run("predict", "in-study", "in.csv", "--out", "new.csv")[0] == 0
    assert (tmp_path / "new.csv").read_text() == out
    assert json.loads(run("predict", "in-study", "in.csv", "--json")[1])["rows"] == 120
    assert "would replace the input" in run("predict", "in-study", "in.csv", "-o", "in.csv")[2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "required: COMMAND"),
        ("select in.csv", "required: --target"),
        ("select in.csv --target chrun", "Did you mean 'churn'?"),
        ("select in.csv --target churn --models forrest", "Did you mean 'forest'?"),
        ("select in.csv --target churn --max-time soon", "--max-time"),
        ("select in.csv --target churn --out in.csv", "is a file"),
        ("select none.csv --target churn", "none.csv does not exist"),
        ("inspect .", "is not a file"),
        ("inspect in.csv --encoding klingon", "unknown encoding"),
        ("predict . in.csv", "holds no saved model"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing_behind(run, tmp_path, arguments, message):
    code, out, error = run(*arguments.split())
    assert (code, out, error.count("\n")) == (2, "", 1)
    assert message in error
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]


def test_a_cell_cannot_steer_the_terminal(run, tmp_path):
    (tmp_path / "in.csv").write_text("a\x1b[31m,b\n1,x\x1b[2J\n2,y\n")
    assert "\x1b" not in run("inspect", "in.csv")[1]


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "foldwise", "select", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--target" in done.stdout
    assert "argparse" in done.stderr
    assert "numpy" not in done.stderr


@pytest.mark.slow
def test_demo(run, tmp_path):
    code, out, _ = run("demo", "--jobs", "1")
    assert (code, out.split()[0]) == (0, "Use")
    assert "'malignant'" in out
    assert (tmp_path / "foldwise-demo/report.html").exists()


def test_a_cluster_does_the_work(run):
    distributed = pytest.importorskip("distributed")
    options = {"processes": False, "dashboard_address": None, "threads_per_worker": 2}
    with distributed.LocalCluster(n_workers=1, **options) as cluster:
        arguments = ["--models", "linear", "--scheduler", cluster.scheduler_address]
        code, _, error = run("select", "in.csv", "--target", "churn", *arguments)
        assert code == 0, error
        assert cluster.scheduler.n_tasks > 0


@pytest.mark.parametrize(
    ("flags", "keywords", "on_command_line", "in_python"),
    [
        ("--drop nothing", {"drop": "nothing"}, "--drop: the table", "drop: the table"),
        ("--test-size 2", {"test_size": 2}, "--test-size is a share", "test_size is a share"),
        ("--gap 1", {"gap": 1}, "or --split time.", "or split='time'."),
        ("--metric mae", {"metric": "mae"}, "Change --task,", "Change task=,"),
        (
            "--encoding klingon",
            {"reading": ReadOptions(encoding="klingon")},
            "with --encoding.",
            "with reading=ReadOptions(encoding=...).",
        ),
    ],
)
def test_an_error_names_flags_here_and_keywords_in_python(
    run, flags, keywords, on_command_line, in_python
):
    assert on_command_line in run("select", "in.csv", "--target", "churn", *flags.split())[2]
    with pytest.raises(InputError) as raised:
        quick("in.csv", "churn", **keywords)
    assert in_python in str(raised.value)
    assert "--" not in str(raised.value)


def test_advice_names_flags_here_and_keywords_in_python(run):
    frame = customers()
    frame.assign(refund=frame["churn"] == "left").to_csv("in.csv", index=False)
    results = json.loads(run("select", "in.csv", "--target", "churn", "--json", *QUICK)[1])
    assert results["findings"][0]["message"].endswith("restore it with --keep.")
    assert quick("in.csv", "churn").findings[0].message.endswith("restore it with keep=.")
