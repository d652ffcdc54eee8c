"""Reading a table from a CSV, Parquet, Stata or Excel file, as people really save them."""

import glob
import os
import warnings
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd

from jaxinfo.errors import DataError

_HEAD_ROWS = 50
# R writes NA for a missing number. In a column of text it stays a label.
_MISSING = "('', 'NA')"


def read_table(path: str | os.PathLike, *, encoding: str = "utf-8") -> pd.DataFrame:
    """A file's table. Title rows above its header, blank rows and spaces around cells are dropped.

    Args:
        path: ends in ``.parquet``, ``.dta`` or ``.xlsx``, whose first sheet is read; anything
            else is delimited text.
        encoding: of delimited text: ``"utf-8"``, ``"utf-16"`` or ``"latin-1"``.
    """
    file = Path(path)
    if not file.is_file():
        raise DataError(f"There is no file {str(path)!r}.")
    try:
        table = _read(file.resolve(), encoding)
    except (DataError, MemoryError):
        raise
    except Exception as error:  # each library has its own errors for a damaged file
        reason = " ".join(line.strip() for line in str(error).splitlines()[:3] if line.strip())
        if "encod" in reason or "unicode" in reason.lower():
            reason = f"it is not {encoding} text. Save it as CSV UTF-8, or give its encoding."
        raise DataError(f"Cannot read {path}: {reason[:300]}") from None
    if not len(table):
        raise DataError(f"{path} has no rows of data.")
    return table


def connect() -> duckdb.DuckDBPyConnection:
    """DuckDB, in memory, quiet, and never fetching an extension."""
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    connection.execute("SET enable_progress_bar = false")
    return connection


def _read(file: Path, encoding: str) -> pd.DataFrame:
    suffix = file.suffix.lower()
    if suffix == ".dta":
        return pd.read_stata(file, order_categoricals=False)
    if suffix in (".xlsx", ".xlsm", ".xls"):
        with warnings.catch_warnings(action="ignore"):
            cells = pd.read_excel(file, header=None, dtype=object, keep_default_na=False)
        return _under_header(cells.map(lambda v: v.strip() if isinstance(v, str) else v))
    with connect() as connection:
        if suffix in (".parquet", ".pq"):
            return connection.read_parquet(glob.escape(str(file))).df()
        return _delimited(connection, glob.escape(str(file)), encoding)


def _header_row(head: pd.DataFrame) -> int:
    """The first row that is mostly filled. Titles and notes take a cell or two."""
    filled = (head.notna() & (head != "")).sum(axis=1).to_numpy()
    if not filled.any():
        raise DataError("The file is empty.")
    return int(np.argmax(filled >= max(min(2, filled.max()), 0.7 * filled.max())))


def _under_header(cells: pd.DataFrame) -> pd.DataFrame:
    row = _header_row(cells.head(_HEAD_ROWS))
    body = cells.iloc[row + 1 :].mask(lambda body: body == "").infer_objects()
    return _named(body.dropna(how="all"), cells.iloc[row])


def _named(body: pd.DataFrame, header: pd.Series) -> pd.DataFrame:
    """A column with no name holds row numbers or nothing, so it is left out."""
    names = header.fillna("").astype(str).str.strip().to_numpy()
    table = body.iloc[:, names != ""].set_axis(names[names != ""], axis=1)
    return table.set_axis(pd.RangeIndex(1, len(table) + 1))


def _delimited(connection: duckdb.DuckDBPyConnection, path: str, encoding: str) -> pd.DataFrame:
    options = "header = false, all_varchar = true, null_padding = true, comment = '', skip = 0, encoding = ?"
    connection.execute(
        f"CREATE TABLE cells AS SELECT trim(COLUMNS(*)) FROM read_csv(?, {options})",
        [path, encoding],
    )
    head = connection.execute(f"FROM cells LIMIT {_HEAD_ROWS}").df()
    row, columns = _header_row(head), [f'"{name}"' for name in head]
    body = f"FROM cells WHERE rowid > {row} AND concat({', '.join(columns)}) != ''"
    # A code such as 007 is not the number 7.
    kinds = ", ".join(
        f"min(CASE WHEN {c} IN {_MISSING} OR {c} IS NULL THEN 3 "
        f"WHEN TRY_CAST({c} AS DOUBLE) IS NULL OR regexp_matches({c}, '^0\\d|_|^\\d{{16,}}$') THEN 0 "
        f"WHEN regexp_full_match({c}, '-?\\d{{1,15}}') THEN 2 ELSE 1 END), bool_or({c} IN {_MISSING} OR {c} IS NULL)"
        for c in columns
    )
    found = np.reshape(
        np.array(connection.execute(f"SELECT {kinds} {body}").fetchone(), float), (-1, 2)
    )
    typed = (
        f"TRY_CAST({c} AS {'BIGINT' if kind == 2 and not gaps else 'DOUBLE'})"
        if kind
        else f"nullif({c}, '')"
        for c, (kind, gaps) in zip(columns, found, strict=True)
    )
    return _named(connection.execute(f"SELECT {', '.join(typed)} {body}").df(), head.iloc[row])
