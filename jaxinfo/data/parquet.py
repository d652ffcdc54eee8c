"""Parquet columns as an array that need not fit in memory."""

import os
import tempfile
from collections.abc import Sequence

import duckdb
import numpy as np

from jaxinfo.data.files import connect
from jaxinfo.errors import DataError, require_count, unknown_name

_NUMBERS_AT_ONCE = 2**19
_DUCKDB_VECTOR = 2048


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
    try:
        with (
            connect() as connection,
            tempfile.TemporaryFile(dir=str(directory) if directory else None) as file,
        ):
            connection.execute("SET threads = 1")  # more would each hold a row group
            table = connection.read_parquet(os.fspath(path))
            for name in names:
                if name not in table.columns:
                    raise unknown_name("column", name, table.columns)
            quoted = (name.replace('"', '""') for name in names)
            selected = ", ".join(f'"{name}"::DOUBLE' for name in quoted)
            rows = connection.execute(f"SELECT {selected} FROM read_parquet(?)", [os.fspath(path)])
            vectors = max(1, _NUMBERS_AT_ONCE // _DUCKDB_VECTOR // len(names))
            while len(chunk := rows.fetch_df_chunk(vectors)):
                file.write(chunk.to_numpy(dtype=float, na_value=np.nan).tobytes())
            file.flush()
            if not file.tell():
                raise DataError(f"{path} has no rows.")
            values: np.ndarray = np.memmap(file, np.float64, "r").reshape(-1, len(names))
    except duckdb.Error as error:
        raise DataError(f"Cannot read {path}: {str(error).splitlines()[0]}") from None
    if alternatives is not None:
        if len(values) % require_count(alternatives, "alternatives"):
            raise DataError(f"{len(values):,} rows are not cases of {alternatives} alternatives.")
        values = values.reshape(-1, alternatives, len(names))
    return values[..., 0] if isinstance(columns, str) else values
