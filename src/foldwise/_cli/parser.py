"""The commands and their options. Nothing heavy is imported, so that ``--help`` is instant."""

import argparse
from typing import Any, NoReturn

from foldwise import __version__
from foldwise.tables._errors import InputError
from foldwise.tables._options import DATE_ORDERS, KINDS, MAX_BYTES, MAX_CELLS, MAX_COLUMNS

_FILE = (
    f"a table (CSV, workbook, Parquet, JSON, ARFF, Stata or SPSS) of at most "
    f"{MAX_BYTES // 10**6} MB, "
    f"{MAX_CELLS // 10**6} million cells and {MAX_COLUMNS:,} columns"
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See {self.prog} --help.")


def build_parser() -> argparse.ArgumentParser:
    """Return the parser of the whole command line."""
    parser = _Parser(
        prog="foldwise",
        description="From a table file to the best model, an honest score and a report.",
        epilog="Try: foldwise demo",
    )
    parser.add_argument("--version", action="version", version=f"foldwise {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, add, summary, example in (
        (
            "select",
            _add_select,
            "compare models, fit the best and write a report",
            "churn.csv --target Churn --out churn-study",
        ),
        (
            "predict",
            _add_predict,
            "predict each row of a file with a study's model, as CSV",
            "churn-study new.csv --out predictions.csv",
        ),
        ("inspect", _add_inspect, "show how a table is read", "churn.csv"),
        ("demo", _add_demo, "run select on scikit-learn's breast cancer data", "--out demo"),
    ):
        command = commands.add_parser(
            name,
            help=summary,
            description=summary[0].upper() + summary[1:] + ".",
            epilog=f"Example: foldwise {name} {example}",
        )
        command.add_argument("--json", action="store_true", help="print the result as JSON")
        add(command)
    _add_run(commands)
    return parser


def _add_run(commands: Any) -> None:
    parser = commands.add_parser(
        "run",
        help="run a Python script with foldwise's searches in place of scikit-learn's",
        description="Run a Python script, unedited, after foldwise.patch_sklearn().",
        epilog="Example: foldwise run train.py --epochs 3",
    )
    parser.add_argument("script", metavar="SCRIPT", help="a Python file")
    parser.add_argument("rest", metavar="ARG", nargs=argparse.REMAINDER, help="for the script")


def _add_select(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s FILE --target COL [--out DIR] [options]"
    parser.add_argument("file", metavar="FILE", help=_FILE)
    add = parser.add_argument_group("what to predict").add_argument
    add("--target", required=True, metavar="COL", help="a column's name, its number, or 'last'")
    add(
        "--task",
        choices=("classification", "regression"),
        help="default: labels and up to 10 whole numbers are classes, but counts are not",
    )
    add(
        "--metric",
        metavar="NAME",
        help="such as accuracy, f1, log_loss, rmse or rmsle (default: roc_auc for two classes, "
        "f1_macro for more, r2 for numbers)",
    )
    add("--positive", metavar="LABEL", help="the class to detect (default: yes, 1 or the rarer)")
    add("--weight", metavar="COL", help="each row's weight, in fitting and in scoring")
    add("--drop", **_repeatable("COL"), help="leave these columns out")
    add(
        "--keep",
        **_repeatable("COL"),
        help="use these columns, even if they look like leaks or identifiers",
    )

    add = parser.add_argument_group(
        "when to predict the positive class (one of these)"
    ).add_argument
    add(
        "--cost",
        type=float,
        nargs=2,
        metavar=("FP", "FN"),
        help="minimise the cost, given that of a false positive and of a false negative",
    )
    add("--recall-at-least", type=float, metavar="SHARE", help="find this share of the positives")
    add(
        "--threshold",
        type=float,
        metavar="P",
        help="from this probability (default: the best for macro F1)",
    )

    add = parser.add_argument_group("how to hold rows out").add_argument
    add("--split", choices=("random", "group", "time"), help="default: the table decides")
    add("--group", metavar="COL", help="keep rows with the same value here in one fold")
    add("--time", metavar="COL", help="validate forward along this column")
    add("--gap", type=int, default=0, metavar="N", help="time steps to skip before validating")
    add("--test-size", type=float, metavar="SHARE", help="also hold out this share until the end")

    add = parser.add_argument_group("which models").add_argument
    add(
        "--models",
        **_repeatable("NAME"),
        help="among linear, boosting, extra-trees, shallow-boosting, network, svm, forest, "
        "neighbors (default: all that there is time for)",
    )
    add("--simple", action="store_true", help="choose one model, and enter no blend of them")
    add("--config", metavar="TOML", help="your own estimators and grids")
    add("--seed", type=int, default=0, metavar="N", help="fixes folds and models (default: 0)")
    _add_running(parser, "FILE's name with -study")
    _add_reading(parser)


def _add_running(parser: argparse.ArgumentParser, default_out: str) -> None:
    add = parser.add_argument_group("running").add_argument
    add(
        "--out",
        metavar="DIR",
        help=f"where to put the model, results and report; run again to resume (default: "
        f"{default_out})",
    )
    add("--overwrite", action="store_true", help="replace another study's results in DIR")
    add("--max-time", type=float, metavar="SECONDS", help="for everything, the report included")
    add("--jobs", type=int, default=-1, metavar="N", help="how many cores to use (default: all)")
    add("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    add("--quiet", action="store_true", help="print no progress")


def _add_predict(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", metavar="DIR", help="the --out of foldwise select")
    add("file", metavar="FILE", help=f"{_FILE}; CSV, JSON Lines and Parquet of any size")
    add("--out", "-o", metavar="CSV", help="write here, not to standard output")
    add("--trust", **_repeatable("TYPE"), help="load these types too, for a model from --config")
    _add_reading(parser)


def _add_inspect(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help=_FILE)
    _add_reading(parser)


def _add_demo(parser: argparse.ArgumentParser) -> None:
    _add_running(parser, "foldwise-demo")


def _add_reading(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading the file (all worked out by default)").add_argument
    add(
        "--missing",
        **_repeatable("VALUE"),
        help="further values that stand for none, such as -200, or glucose=0 for one column",
    )
    add("--kind", **_repeatable("COL=KIND"), dest="kinds", help=f"among {', '.join(KINDS)}")
    add("--header", type=int, metavar="LINE", help="the line with the names, or 0 for none")
    add("--separator", type=_separator, metavar="CHAR", help="what separates the fields, or 'tab'")
    add("--decimal", metavar="CHAR", help="the decimal mark: . or ,")
    add("--dates", choices=DATE_ORDERS, help="how to read 01/02/2024 or 18.05.30")
    add("--encoding", metavar="NAME", help="such as utf-8, cp1251 or shift_jis")
    add("--sheet", metavar="NAME", help="which sheet of a workbook")


def _repeatable(metavar: str) -> dict[str, Any]:
    return {"action": "extend", "nargs": "+", "default": [], "metavar": metavar}


def _separator(text: str) -> str:
    return "\t" if text in ("tab", "\\t") else text
