"""A study's folder: which study it belongs to, and saving and loading its model.

No stored file names a class of foldwise: model.skops holds the pipeline, and the rest is JSON.
"""

import json
import os
import shutil
import sys
import tempfile
import uuid
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import asdict, replace
from importlib import metadata
from os import PathLike
from pathlib import Path
from typing import Any

from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor
from sklearn.utils import Bunch

from foldwise._compat.patching import patched
from foldwise._utils.text import listed
from foldwise.sharing.spec import all_estimators_in, library_name
from foldwise.study._model import Model
from foldwise.study._prediction_interval import ErrorQuantiles
from foldwise.study._problem.features import Input
from foldwise.study._settings import FORMAT_VERSION
from foldwise.tables._errors import InputError, command, option, option_name
from foldwise.tables._parse.columns import Column

RESULT_FILES = ("model.skops", "model.json", "results.json", "leaderboard.csv", "report.html")
_IDENTITY_FILE = "study.json"
_STAGING, _LOCK_FILE = ".writing-", "lock"
# Of model.json. Version 2 has further fields, whose defaults describe a model of version 1.
_MODEL_VERSION = 2
# What the built-in families hold, beyond the estimators and arrays that skops itself trusts.
_TRUSTED = (
    "numpy.dtype",
    "functools.partial",
    "sklearn.utils.validation.check_array",
    "sklearn.utils._bunch.Bunch",
    "sklearn.tree._tree.Tree",
    "sklearn.ensemble._hist_gradient_boosting.binning._BinMapper",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "numpy.clip",
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._SigmoidCalibration",
    "sklearn.calibration._TemperatureScaling",
    "sklearn.model_selection._split.KFold",
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
)
# Alone, the pipeline would take raw rows and give other answers. So it is saved in a dictionary.
_NOTICE = "This is part of a model. Load the whole with foldwise.load_model(FOLDER)."


class StudyFolder:
    """Where one study keeps its checkpoint and results. `identity` tells studies apart."""

    def __init__(self, path: str | PathLike[str], identity: str, overwrite: bool) -> None:
        self.path, self._identity = Path(path), identity
        self.checkpoint = self.path / f"checkpoint-{identity[:12]}.sqlite"
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{option_name('out')}: {self.path} is a file. Name a folder.")
        self._overwrite = overwrite
        self._check_identity()
        self.path.mkdir(parents=True, exist_ok=True)
        for left in self.path.glob(
            f"{_STAGING}*"
        ):  # By a run that was killed, unless it is locked.
            with suppress(OSError), _locked(left):
                shutil.rmtree(left)

    def _check_identity(self) -> None:
        taken = [name for name in (*RESULT_FILES, _IDENTITY_FILE) if (self.path / name).exists()]
        if taken and not self._overwrite and self._saved_identity() != self._identity:
            raise InputError(
                f"{self.path} already holds {listed(taken, 3)} from another table or other "
                f"options. Choose another {option('out')}, or pass {option('overwrite', True)} to "
                f"replace them."
            )

    def _saved_identity(self) -> str | None:
        file = self.path / _IDENTITY_FILE
        return str(read_json(file).get("identity")) if file.exists() else None

    @contextmanager
    def replacing(self) -> Iterator[Path]:
        """Yield a folder to write into, whose files replace the old ones once all are written."""
        with (
            tempfile.TemporaryDirectory(dir=self.path, prefix=_STAGING) as name,
            _locked(Path(name)),
        ):
            yield Path(name)
            self._check_identity()  # Another study may have finished here in the meantime.
            write_json(Path(name) / _IDENTITY_FILE, {"identity": self._identity})
            for file in (_IDENTITY_FILE, *RESULT_FILES):
                os.replace(Path(name, file), self.path / file)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Hold a lock that ends with the process. Raise `OSError` if another one holds it."""
    with (folder / _LOCK_FILE).open("w") as file:  # On Windows, an open file cannot be removed.
        if sys.platform != "win32":
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield


def write_json(path: Path, content: dict[str, Any], version: int = FORMAT_VERSION) -> None:
    """Write plain data with the format's version."""
    text = json.dumps({"format_version": version, **content}, indent=2, allow_nan=False)
    path.write_text(text + "\n", encoding="utf-8")


def read_json(path: Path, version: int = FORMAT_VERSION) -> dict[str, Any]:
    """Read what `write_json` wrote, unless a later foldwise did."""
    try:
        content = dict(json.loads(path.read_bytes()))
        is_newer = content["format_version"] > version
    except ValueError, KeyError, TypeError:
        raise InputError(
            f"{path} is damaged, or was not written by foldwise. Run select with "
            f"{option('overwrite', True)}."
        ) from None
    if is_newer:
        raise InputError(
            f"{path} has format version {content['format_version']}, and this foldwise reads up "
            f"to version {version}. Upgrade foldwise."
        )
    return content


def save_model(model: Model, folder: Path) -> None:
    """Write the pipeline as skops, and all else as JSON."""
    import skops.io

    parts, model_id = all_estimators_in(model.pipeline), uuid.uuid4().hex
    for part in parts:
        if hasattr(part, "vocabulary_"):  # skops would give each NumPy integer a file of its own.
            part.vocabulary_ = {word: int(column) for word, column in part.vocabulary_.items()}
        if isinstance(part, GradientBoostingClassifier | GradientBoostingRegressor):
            for tree in part.estimators_.flat if hasattr(part, "estimators_") else ():
                tree.random_state = None  # Or each would get a copy of the booster's generator.
    content = {"notice": _NOTICE, "id": model_id, "pipeline": model.pipeline}
    options = {"compression": zipfile.ZIP_DEFLATED, "compresslevel": 1}
    # skops would write out each member of a blend a second time.
    with patched(model.pipeline[0], "named_estimators_", None) if model.is_blend else nullcontext():
        skops.io.dump(content, folder / "model.skops", **options)
    needed = ["scikit-learn", "numpy", "scipy", "pandas", "skops", "foldwise"]
    for library in sorted({library_name(type(part))[0] for part in parts} - {"sklearn"}):
        needed += metadata.packages_distributions().get(library, [])
    saved = asdict(replace(model, pipeline=None))
    del saved["pipeline"]
    versions = {name: metadata.version(name) for name in needed}
    write_json(
        folder / "model.json", {"versions": versions, "id": model_id, **saved}, _MODEL_VERSION
    )


def load_model(folder: str | PathLike[str], trust: Iterable[str] = ()) -> Model:
    """Load the model that `select` saved. No code in the files is run.

    Parameters
    ----------
    folder : str or path
        The study's ``out``.
    trust : iterable of str
        The full names of types to accept besides those of the built-in families.

    Returns
    -------
    Model
        The study's winner, ready to predict.

    Raises
    ------
    InputError
        If the folder holds no model, or one that is damaged, has types that are not trusted, or
        was saved with another minor release of scikit-learn.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from sklearn.datasets import load_iris
    >>> from foldwise import load_model, select
    >>> iris = load_iris(as_frame=True).frame
    >>> with TemporaryDirectory() as folder:
    ...     study = select(iris, "target", models="linear", out=folder, progress=False)
    ...     model = load_model(folder)
    >>> model.predict(iris.head(2))["prediction"].tolist()
    [0, 0]
    """
    folder = Path(folder)
    if not all((folder / name).is_file() for name in ("model.json", "model.skops")):
        raise InputError(
            f"{folder} holds no saved model. Run {command('select', 'select')} with it as "
            f"{option('out')}."
        )
    saved = read_json(folder / "model.json", _MODEL_VERSION)
    with _reporting_damage(folder / "model.json"):
        _check_version(saved.pop("versions")["scikit-learn"])
        version, model_id = saved.pop("format_version"), saved.pop("id", None)
        saved["errors"] = ErrorQuantiles(**saved["errors"]) if saved.get("errors") else None
        saved["inputs"] = [Input(**fields) for fields in saved["inputs"]]
        saved["columns"] = {name: Column(**fields) for name, fields in saved["columns"].items()}
        model = Model(pipeline=None, **saved)
    with _reporting_damage(folder / "model.skops"):
        content = _load_skops(folder / "model.skops", [*_TRUSTED, *trust])
    if (content.get("id") if isinstance(content, dict) else None) != model_id:
        raise InputError(
            f"In {folder}, model.json and model.skops belong to different models. Copy both from "
            "one study, or run select again."
        )
    model.pipeline = content if version == 1 else content["pipeline"]
    if model.is_blend:
        blend = model.pipeline[0]
        blend.named_estimators_ = Bunch(
            **dict(zip(dict(blend.estimators), blend.estimators_, strict=True))
        )
    return model


def _check_version(saved: str) -> None:
    installed = metadata.version("scikit-learn")
    if saved.split(".")[:2] != installed.split(".")[:2]:
        raise InputError(
            f"The model was saved with scikit-learn {saved}, and {installed} may misread it. "
            f"Install scikit-learn=={saved}, or run select again."
        )


def _load_skops(path: Path, trusted: list[str]) -> Any:
    import skops.io
    from skops.io.exceptions import UntrustedTypesFoundException

    try:
        # scikit-learn warns of another patch release.
        with warnings.catch_warnings(action="ignore"):
            return skops.io.load(path, trusted=trusted)
    except UntrustedTypesFoundException:
        foreign = sorted(set(skops.io.get_untrusted_types(file=path)) - set(trusted))
        raise InputError(
            f"{path} holds types that foldwise does not load unasked: {listed(foreign, 50)}. If "
            f"you trust them and the file's author, name each with {option('trust')}."
        ) from None


@contextmanager
def _reporting_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{path} cannot be loaded ({error}). Run select again.") from None
