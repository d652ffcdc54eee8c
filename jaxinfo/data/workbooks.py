"""A workbook's sheet as a grid of cells."""

import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from python_calamine import CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from jaxinfo.data import numerals
from jaxinfo.data.grids import Grid, table_of
from jaxinfo.errors import DataError, listing, unknown_name


def read_sheet(
    file: Path,
    sheet: str | int | None,
    skip_rows: int | None,
    skip_under_header: int | None,
    decimal: str | None,
) -> pd.DataFrame:
    """The table on a sheet, which is by default the first one that a spreadsheet shows."""
    with CalamineWorkbook.from_path(file) as book:
        name = _sheet_name(book, sheet)
        others = [other for other in book.sheet_names if other != name]
        rows = book.get_sheet_by_name(name, load_merged_cells=False).to_python(
            skip_empty_area=False, preserve_errors=True
        )
    try:
        table = table_of(_grid(rows[skip_rows:], decimal), skip_rows is None, skip_under_header)
        if sheet is None and others and table.shape[1] == 1 and table.dtypes.iloc[0].kind == "O":
            raise DataError("it holds notes, and no table.")
    except DataError as error:
        advice = f" Give `sheet` to read another: {listing(others)}." * bool(others)
        raise DataError(f"on sheet {name!r}, {error}{advice}") from None
    return table


def _sheet_name(book: CalamineWorkbook, sheet: str | int | None) -> str:
    sheets = [each for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    names = [each.name for each in sheets]
    if sheet is None:
        shown = (each.name for each in sheets if each.visible == SheetVisibleEnum.Visible)
        return next(shown, names[0])
    if isinstance(sheet, int) and 0 <= sheet < len(names):
        return names[sheet]
    if str(sheet) not in names:
        raise unknown_name("sheet", sheet, names)
    return str(sheet)


def _grid(rows: list[list], decimal: str | None) -> Grid:
    cells = np.array(rows, dtype=object).T

    def convert(place: int, data_rows: np.ndarray, texts: pa.Array) -> pd.Series:
        stored = pd.Series(cells[place, data_rows], dtype=object)
        stored = stored.where(texts.is_valid().to_numpy(False))
        kinds = set(map(type, stored.dropna()))
        if kinds and kinds <= {datetime.date, datetime.datetime}:
            return pd.to_datetime(stored)
        if kinds in ({bool}, {datetime.timedelta}):
            return stored.infer_objects()
        column = numerals.typed(texts, decimal)
        # A mark in a text cell was typed in an unknown locale, so it waits until it is used.
        marked = str in kinds and any("." in cell for cell in stored if isinstance(cell, str))
        if column.dtype.kind != "O" and (decimal or not marked):
            return column
        is_fraction = stored.map(lambda cell: isinstance(cell, float) and cell % 1 > 0)
        return texts.to_pandas().astype(object).mask(is_fraction, stored).infer_objects()

    def as_texts(column: np.ndarray) -> pa.ChunkedArray:
        texts = [_as_text(cell, decimal or ".") for cell in column]
        return pa.chunked_array([texts], pa.large_string())

    return Grid(list(map(as_texts, cells)), convert)


def _as_text(cell: object, decimal: str) -> str:
    if isinstance(cell, CellError):
        return "" if cell.value == "#N/A" else cell.value
    if isinstance(cell, float):
        return str(cell).removesuffix(".0").replace(".", decimal)
    return str(cell)
