"""Parquet files as the frames that were saved, or as an array that need not fit in memory."""

import glob
import os
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from jaxinfo.data import numerals
from jaxinfo.errors import DataError, require_count, unknown_name

_NUMBERS_AT_ONCE = 2**19
_BUFFER_BYTES = 2**16


def read_parquet(file: Path) -> pd.DataFrame:
    """One file's table, with the index and the categories that were saved."""
    with file.open("rb") as source:
        table = pq.ParquetFile(source).read()
    for place, field in enumerate(table.schema):
        if pa.types.is_decimal(field.type):
            # Whole ones may be ids, too long for a float.
            plain = table[place].cast(pa.large_string())
            column = numerals.typed(plain.combine_chunks())
            table = table.set_column(place, field.name, pa.array(column))
        elif any(key.startswith(b"_PL_CATEGORICAL") for key in field.metadata or ()):
            # The order of a polars Categorical is not the user's.
            table = table.set_column(place, field.name, table[place].cast(pa.large_string()))
    frame = table.to_pandas(date_as_object=False)
    # Whole numbers with gaps have become floats, which can merge long ids.
    for name in frame.columns[frame.dtypes == np.float64].intersection(table.column_names):
        if pa.types.is_integer(table[name].type):
            frame[name] = pd.array(table[name].to_pylist())
    # Arrow restores categories of text only.
    for saved in (table.schema.pandas_metadata or {}).get("columns", ()):
        if saved["pandas_type"] == "categorical" and (name := saved["name"]) in frame:
            frame[name] = pd.Categorical(frame[name], ordered=saved["metadata"]["ordered"])
    return frame


def parquet_array(
    path: str | os.PathLike,
    columns: str | Sequence[str],
    *,
    alternatives: int | None = None,
    directory: str | os.PathLike | None = None,
) -> np.ndarray:
    """Decode some numeric columns once into a temporary file, and map that into memory.

    A fit reads its data several times, and decoding would cost more than each pass does.

    Args:
        path: a Parquet file, or a pattern such as ``"parts/*.parquet"``.
        columns: a list gives (rows, columns); one name gives (rows,).
        alternatives: J, for long data sorted by case with every alternative in the same order.
            The rows are then cases × J.
        directory: where the file goes. It takes 8 bytes a number, and vanishes with the array.
    """
    names = [columns] if isinstance(columns, str) else list(columns)
    pattern = os.fspath(path)
    # Path.glob takes no absolute pattern.
    parts = [pattern] if Path(pattern).is_file() else sorted(glob.glob(pattern, recursive=True))  # noqa: PTH207
    if not parts:
        raise DataError(f"There is no file {pattern!r}.")
    try:
        with tempfile.TemporaryFile(dir=os.fspath(directory) if directory else None) as file:
            for part in parts:
                file.writelines(block.data for block in _blocks(Path(part), names))
            file.flush()
            if not file.tell():
                raise DataError(f"{path} has no rows.")
            values: np.ndarray = np.memmap(file, np.float64, "r").reshape(-1, len(names))
    except (pa.ArrowException, OSError) as error:
        raise DataError(f"Cannot decode {path}: {str(error).splitlines()[0]}") from None
    if alternatives is not None:
        if len(values) % require_count(alternatives, "alternatives"):
            raise DataError(f"{len(values):,} rows are not cases of {alternatives} alternatives.")
        values = values.reshape(-1, alternatives, len(names))
    return values[..., 0] if isinstance(columns, str) else values


def _blocks(part: Path, names: list[str]) -> Iterator[np.ndarray]:
    """One file's rows as floats, a few megabytes at a time, whatever types it stores."""
    with part.open("rb") as source:
        reader = pq.ParquetFile(source, buffer_size=_BUFFER_BYTES, pre_buffer=False)
        for name in names:
            if name not in reader.schema_arrow.names:
                raise unknown_name(f"column of {part.name}", name, reader.schema_arrow.names)
        rows = max(1, _NUMBERS_AT_ONCE // len(names))
        for batch in reader.iter_batches(rows, columns=names, use_threads=False):
            floats = (batch[name].cast(pa.float64(), safe=False).to_numpy(False) for name in names)
            yield np.column_stack(list(floats))
