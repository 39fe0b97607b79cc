"""What each command does. Each imports only what it needs: ``inspect`` loads no scikit-learn."""

import json
import shlex
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from foldwise._cli.text import describe_study, describe_table
from foldwise._utils.text import counted, printable
from foldwise.study._settings import FORMAT_VERSION, Settings
from foldwise.tables._errors import InputError
from foldwise.tables._options import ReadOptions

if TYPE_CHECKING:
    from foldwise.tables.table import Source

_CONNECT_SECONDS = 10


def inspect(arguments: Namespace) -> None:
    """Show how a table is read."""
    from foldwise.tables.table import read_table

    table = read_table(arguments.file, ReadOptions(**_fields_from(arguments, ReadOptions)))
    if arguments.json:
        _print_json(table.describe())
    else:
        _print_lines(describe_table(table))


def select(arguments: Namespace) -> None:
    """Run a study on a file."""
    out = f"{Path(arguments.file).stem}-study" if arguments.out is None else arguments.out
    settings, reading = (
        Settings(**_fields_from(arguments, Settings)),
        ReadOptions(**_fields_from(arguments, ReadOptions)),
    )
    _run_study(arguments.file, settings, reading, out, arguments)


def demo(arguments: Namespace) -> None:
    """Run a study on data that ships with scikit-learn."""
    from sklearn.datasets import load_breast_cancer

    data = load_breast_cancer(as_frame=True)
    frame = data.data.assign(diagnosis=data.target_names[data.target])
    settings = Settings("diagnosis", max_time=arguments.max_time)
    _run_study(frame, settings, ReadOptions(), arguments.out or "foldwise-demo", arguments)


def _run_study(
    source: "Source", settings: Settings, reading: ReadOptions, out: str, arguments: Namespace
) -> None:
    if arguments.jobs == 0:
        raise InputError("--jobs is a number of cores, or -1 for all.")
    from foldwise.study._run import RunOptions, run_study

    options = RunOptions(
        out, arguments.overwrite, arguments.jobs, not arguments.quiet, arguments.started
    )
    with _cluster(arguments.scheduler):
        study = run_study(source, settings, reading, options)
    if arguments.json:
        _print_json(study.to_dict())
        return
    _print_lines(describe_study(study))
    print()
    print(printable(f"Report: {Path(out, 'report.html')}"))
    print(printable(f"Predict: foldwise predict {shlex.quote(out)} FILE"))


@contextmanager
def _cluster(address: str | None) -> Iterator[None]:
    if address is None:
        yield
        return
    import joblib

    try:
        from distributed import Client

        client = Client(address, timeout=_CONNECT_SECONDS)
    except ImportError:
        raise InputError("--scheduler needs Dask: pip install 'foldwise[dask]'.") from None
    except (OSError, ValueError) as error:
        raise InputError(
            f"--scheduler: no Dask scheduler answers at {address} ({error})."
        ) from None
    with client, joblib.parallel_config(backend="dask"):
        if not client.nthreads():
            raise InputError(f"--scheduler: the cluster at {address} has no workers. Start some.")
        yield


def predict(arguments: Namespace) -> None:
    """Predict each row of a file, writing a batch at a time."""
    from foldwise.study.storage import RESULT_FILES, load_model
    from foldwise.tables._write import to_csv, writing_whole

    needed = [Path(arguments.file), *(Path(arguments.folder, name) for name in RESULT_FILES)]
    out = None if arguments.out is None else Path(arguments.out)
    if out and out.exists() and any(path.exists() and out.samefile(path) for path in needed):
        raise InputError(f"--out {out} would replace the input or the study. Name another file.")
    model = load_model(arguments.folder, arguments.trust)
    reading, n_rows, notes = ReadOptions(**_fields_from(arguments, ReadOptions)), 0, []
    with writing_whole(out) if out else nullcontext(sys.stdout) as file:
        for batch in model.predict_batches(arguments.file, reading):
            for note in batch.attrs.pop("notes"):
                notes.append(note)
                print(printable(note), file=sys.stderr)
            if out or not arguments.json:
                file.write(to_csv(batch, header=not n_rows))
            if arguments.json:
                _print_records(batch.to_dict("records"), is_first=not n_rows)
            n_rows += len(batch)
    if out:
        print(printable(f"Wrote {counted(n_rows, 'row')} to {out}."), file=sys.stderr)
    if arguments.json:
        print(f'\n], "rows": {n_rows}, "notes": {json.dumps(notes)}}}')


def _print_records(records: list[dict[str, Any]], is_first: bool) -> None:
    """Go on with the list of predictions in the JSON object, which `predict` closes."""
    from foldwise._utils.plain_data import plain_data

    print(f'{{"format_version": {FORMAT_VERSION}, "predictions": [' if is_first else ",")
    lines = (json.dumps(record, allow_nan=False) for record in plain_data(records))
    print(",\n".join(lines), end="")


def _fields_from(arguments: Namespace, cls: type) -> dict[str, Any]:
    """Pick a dataclass's fields out of the arguments."""
    given = {field.name: getattr(arguments, field.name) for field in fields(cls)}
    return {name: tuple(v) if isinstance(v, list) else v for name, v in given.items()}


def _print_json(content: dict[str, Any]) -> None:
    print(json.dumps({"format_version": FORMAT_VERSION, **content}, indent=2, allow_nan=False))


def _print_lines(lines: Iterable[str]) -> None:
    print("\n".join(lines))
