"""Data frames, and the formats that name and type their columns."""

import io
import json
from decimal import Decimal
from typing import Any

import pandas as pd

from foldwise.tables._errors import InputError
from foldwise.tables._names import unique_names
from foldwise.tables._options import check_shape
from foldwise.tables._parse.numbers import with_one_reading
from foldwise.tables._read.layout import Layout


def from_frame(frame: pd.DataFrame, version: int) -> Layout:
    """Return a data frame's cells, with rows numbered from 1."""
    check_shape(*frame.shape)
    if frame.empty:
        raise InputError("The table has no data rows.")
    if isinstance(frame.index, pd.DatetimeIndex):
        frame = frame.reset_index(allow_duplicates=True, names=frame.index.name or "date")
    frame = frame.set_axis(unique_names(map(str, frame.columns)), axis="columns")
    for name, dtype in frame.dtypes.items() if version > 1 else ():
        if dtype.kind == "m":
            frame[name] = frame[name].dt.total_seconds()
        elif dtype.kind == "O" and not isinstance(dtype, pd.StringDtype | pd.CategoricalDtype):
            frame[name] = frame[name].astype(object).map(_keep_number)
    return Layout(frame.set_axis(range(1, len(frame) + 1)), True, [])


def _keep_number(cell: object) -> object:
    """Write a typed number among other objects so that it is read as the same number."""
    is_fraction = isinstance(cell, float | Decimal) and "." in str(cell).removesuffix(".0")
    return with_one_reading(cell) if is_fraction else cell


def read_parquet(raw: bytes) -> pd.DataFrame:
    """Read Parquet, with a named index as columns."""
    from pyarrow import BufferReader
    from pyarrow.parquet import ParquetFile

    with ParquetFile(BufferReader(raw)) as file:
        check_shape(file.metadata.num_rows, file.metadata.num_columns)
        return from_arrow(file.read())


def from_arrow(table: Any) -> pd.DataFrame:
    """Return an Arrow table or batch, with a named index as columns."""
    frame = table.to_pandas()
    return frame.reset_index(drop=not any(frame.index.names))


def read_stata(raw: bytes) -> pd.DataFrame:
    """Read a Stata file, with value labels in place of their codes."""
    return _without_categoricals(pd.read_stata(io.BytesIO(raw)))


def read_spss(raw: bytes) -> pd.DataFrame:
    """Read an SPSS file, with value labels in place of their codes."""
    try:
        import pyreadstat
    except ImportError:
        raise InputError("An SPSS file needs: pip install 'foldwise[spss]'.") from None

    _, described = pyreadstat.read_sav(io.BytesIO(raw), metadataonly=True)
    check_shape(described.number_rows or 0, described.number_columns)
    return _without_categoricals(pyreadstat.read_sav(io.BytesIO(raw), apply_value_formats=True)[0])


def _without_categoricals(frame: pd.DataFrame) -> pd.DataFrame:
    """Let the cells decide: a measurement may have a label for just one value, such as 99."""
    return frame.astype(dict.fromkeys(frame.select_dtypes("category"), object))


def read_arff(text: str) -> pd.DataFrame:
    """Read Weka's format. A nominal attribute is a category, even if its values are digits."""
    from foldwise._compat import arff

    content = arff.loads(text)
    names = unique_names(name for name, _ in content["attributes"])
    types = {
        name: "category" if isinstance(kind, list) else object if kind == "STRING" else float
        for name, (_, kind) in zip(names, content["attributes"], strict=True)
    }
    return pd.DataFrame(content["data"], columns=names).astype(types)


def read_json(text: str) -> pd.DataFrame:
    """Read records, one to a line or in a list, or columns. Nested objects become columns."""
    values = _json_values(text)
    return from_python(values[0] if len(values) == 1 else values)


def read_records(text: str) -> pd.DataFrame:
    """Read some lines of JSON Lines."""
    return from_python(_json_values(text))


def _json_values(text: str) -> list[Any]:
    decoder, values, position, text = json.JSONDecoder(), [], 0, text.strip()
    while position < len(text):
        value, position = decoder.raw_decode(text, position)
        values.append(value)
        while text[position : position + 1].isspace():
            position += 1
    return values


def from_python(content: Any) -> pd.DataFrame:
    """Return the table in a list of records, in one record, or in a dictionary of columns."""
    if isinstance(content, dict):
        return _from_object(content)
    if not _are_records(content):
        raise InputError("The JSON holds no table. Save it as a list of objects, one for each row.")
    return _from_records(content)


def _are_records(content: object) -> bool:
    return isinstance(content, list) and bool(content) and all(type(r) is dict for r in content)


def _from_records(records: list[dict[str, Any]]) -> pd.DataFrame:
    check_shape(len(records), len(set().union(*records)))
    return pd.json_normalize(records)


def _from_object(content: dict[str, Any]) -> pd.DataFrame:
    if isinstance(content.get("columns"), list) and "data" in content:
        return pd.DataFrame(content["data"], columns=content["columns"])
    if tables := [value for value in content.values() if _are_records(value)]:
        if len(tables) > 1:
            raise InputError("The JSON holds several lists of records. Save the one to use.")
        return _from_records(tables[0])
    if all(isinstance(value, list | dict) for value in content.values()):
        return pd.DataFrame(content)
    return _from_records([content])
