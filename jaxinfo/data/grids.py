"""Finding the table in a grid of cells: its header, its rows of data and its columns' types."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from jaxinfo.data import numerals
from jaxinfo.errors import DataError, listing

_HEAD_ROWS = 200
_MOST_ROWS_OF_NOTES = 3
_NO_ANSWER = re.compile(r"[.?*]+|#.*|[<>].*|n[./]?a\.?|nan|null|none|missing|unknown", re.I)


@dataclass(frozen=True)
class Grid:
    """The cells of a text file or a sheet.

    Attributes:
        columns: every cell as text.
        convert: makes the table's column from a column's position, the rows of data, and its text
            in those rows, which is null where it is empty.
        may_name_rows: each row may start with a name that the header does not cover, as R's do.
    """

    columns: list[pa.ChunkedArray]
    convert: Callable[[int, np.ndarray, pa.Array], pd.Series]
    may_name_rows: bool = False


def table_of(grid: Grid, find_header: bool, skip_under_header: int | None) -> pd.DataFrame:
    """The rows under the header, counted from 1. Blank rows and unnamed columns are left out."""
    columns = [pc.utf8_trim_whitespace(column) for column in grid.columns]
    filled = np.array([pc.not_equal(c, "").fill_null(True).to_numpy() for c in columns], bool)
    rows = np.flatnonzero(filled.any(axis=0))
    if not len(rows):
        raise DataError("it is empty.")
    head = np.array([c.take(rows[:_HEAD_ROWS]).fill_null("NA").to_pylist() for c in columns], "O").T
    header = _header_row(head) if find_header else 0
    first = np.searchsorted(rows, rows[header] + 1 + (skip_under_header or 0))
    names, head, rows = head[header], head[first:], rows[first:]
    if not len(rows):
        raise DataError("it has no rows of data.")
    if grid.may_name_rows and _has_row_names(names, head):
        names = np.roll(names, 1)
    if skip_under_header is None and (count := _rows_of_notes(head)):
        raise DataError(
            f"{count} row{'s' * (count > 1)} under the header, starting {listing(head[0], 3)}, "
            f"cannot be told from questions or units. Give skip_under_header={count} to skip "
            "that, or 0 if it is data. If the header is lower down, give skip_rows."
        )
    named = np.flatnonzero(names != "")
    if (beyond := filled[named[-1] + 1 :, rows].any(axis=0)).any():
        raise DataError(
            "there are more cells than column names in data row "
            f"{listing(np.flatnonzero(beyond) + 1)}. Is a separator inside a value, or a name "
            f"missing? If {listing(names[named], 3)} is not the header, give skip_rows."
        )
    typed = {}
    for place in named.tolist():
        texts = columns[place].take(pa.array(rows, mask=~filled[place, rows])).combine_chunks()
        typed[place] = grid.convert(place, rows, texts)
    table = pd.DataFrame(typed, copy=False).set_axis(names[named].tolist(), axis=1)
    return table.set_axis(pd.RangeIndex(1, len(rows) + 1))


def _header_row(head: np.ndarray) -> int:
    """The first row that stands over most of the cells. Titles and notes take a cell or two."""
    filled = head != ""
    counts, covered = filled.sum(axis=1), filled @ filled.sum(axis=0) / filled.sum()
    wide_enough = counts >= min(2, counts.max())
    first_full = int(np.argmax(wide_enough & (covered >= 0.7 * covered.max())))
    # Row labels have no name, which leaves a narrow table's header short of its data.
    for row in range(first_full):
        corner = not filled[row, 0] and filled[row + 1, 0]
        only_numbers = all(map(numerals.is_numeral, head[row + 1, filled[row + 1]]))
        widens = wide_enough[row] and counts[row] <= counts[row + 1]
        short_header = corner or widens or (only_numbers and counts[row + 1] == counts[row] + 1)
        over_data = _has_numbers(head[row + 1]) and not _has_numbers(head[row])
        if short_header and over_data and covered[row] >= 0.3:
            return row
    return first_full


def _has_numbers(row: np.ndarray) -> bool:
    return any(map(numerals.is_numeral, row))


def _has_row_names(names: np.ndarray, head: np.ndarray) -> bool:
    """Whether the rows have one cell more than the header, and differ in their first."""
    width = np.flatnonzero(names != "")[-1] + 1
    if width == len(names) or not names[0] or not len(head):
        return False
    return bool((head[:, width] != "").all()) and len(set(head[:, 0])) == len(head)


def _rows_of_notes(head: np.ndarray) -> int:
    """How many of the first rows describe their columns, as questions, import ids and units do."""
    wordy = 0
    for row in head[:_MOST_ROWS_OF_NOTES]:
        if _has_numbers(row):
            break
        wordy += 1
    return next((n for n in range(wordy, 0, -1) if _describes(head[n - 1], head[n:])), 0)


def _describes(row: np.ndarray, below: np.ndarray) -> bool:
    """Whether a row without numbers is unlike the data below it in every column."""
    if any(cell.startswith('{"ImportId"') for cell in row):
        return True
    over_numbers = over_levels = 0
    for cell, column in zip(row, below.T, strict=True):
        if not cell or _NO_ANSWER.fullmatch(cell):
            continue
        values = [value for value in column if value and not _NO_ANSWER.fullmatch(value)]
        if cell in values:
            return False
        if len(values) >= 3 and all(map(numerals.is_numeral, values)):
            over_numbers += 1
        elif values and 5 * len(set(values)) <= len(values):
            over_levels += len(cell) > max(map(len, values))
    return over_numbers > 0 or over_levels > 1
