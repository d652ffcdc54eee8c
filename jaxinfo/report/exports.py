"""Tables and reports as files. A file is written whole or not at all, and text stays text."""

import io
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from jaxinfo.data.stored_files import write_whole
from jaxinfo.errors import DataError
from jaxinfo.report.tables import Report, Summarised, label

_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
}
_FORMULA = re.compile(r"\s*[=+\-@\t\r]")
_NOT_XML = re.compile(r"[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_SHEET_ROWS, _SHEET_COLUMNS = 2**20, 2**14
_NUMBER = re.compile(r"[-+]?[\d.,]+([eE][-+]?\d+)?\**")


@dataclass(frozen=True, repr=False, eq=False)
class TextTable(Summarised):
    """A table of formatted cells, with a note under it."""

    _cells: pd.DataFrame
    note: str

    def to_frame(self) -> pd.DataFrame:
        """The cells, as strings."""
        return self._cells.copy()

    def to_html(self) -> str:
        """A fragment of HTML."""
        return self._repr_html_()

    def to_latex(self) -> str:
        """A `tabular` that needs no package."""

        def line(cells: Any) -> str:
            return " & ".join(_for_latex(cell) for cell in cells) + r" \\"

        count, rule = self._cells.shape[1], r"\hline"
        body = map(line, self._cells.itertuples(name=None))
        note = rf"\multicolumn{{{count + 1}}}{{l}}{{\footnotesize {_for_latex(self.note)}}}"
        head = [rf"\begin{{tabular}}{{l{'r' * count}}}", rule, line(["", *self._cells]), rule]
        return "\n".join([*head, *body, rule, note, r"\end{tabular}", ""])

    def summary(self) -> Report:
        """As text, or as HTML in a notebook."""
        return Report("Models", self._cells, self.note)


def export_table(table: Any, path: str | os.PathLike) -> None:
    """Write a frame, a series or a `model_table` to a ``.csv`` or ``.xlsx`` file.

    A spreadsheet would run a label that starts with ``=`` as a formula. Here it is marked as
    text: by its cell's type in Excel, and by a leading apostrophe in CSV.
    """
    table = table.to_frame() if isinstance(table, pd.Series | TextTable) else table
    if not isinstance(table, pd.DataFrame):
        raise DataError(
            f"A {type(table).__name__} is not a table. Export a frame, such as fit.table() or a "
            "bootstrap's intervals()."
        )
    suffix, content = Path(path).suffix.lower(), io.BytesIO()
    indexed = table.index.name is not None or not table.index.equals(pd.RangeIndex(len(table)))
    if suffix == ".csv":
        flat = table.reset_index(allow_duplicates=True) if indexed else table
        _with_text_mapped(flat, _as_text).rename(columns=_as_text).to_csv(content, index=False)
    elif suffix == ".xlsx":
        try:
            _write_workbook(table, indexed, content)
        except (OSError, ValueError) as error:  # openpyxl uses temporary files
            raise DataError(f"Cannot write {path}: {error}") from None
    else:
        raise DataError(f"A table is written to a .csv or .xlsx file, not to {str(path)!r}.")
    write_whole(path, content.getvalue())


def _write_workbook(table: pd.DataFrame, indexed: bool, content: io.BytesIO) -> None:
    if len(table) >= _SHEET_ROWS or table.shape[1] + table.index.nlevels * indexed > _SHEET_COLUMNS:
        raise DataError(f"a sheet cannot hold {len(table):,} × {table.shape[1]:,} cells. Use .csv.")
    escaped = _with_text_mapped(table, _for_xml).rename(index=_for_xml, columns=_for_xml)
    escaped = escaped.rename_axis(index=_for_xml, columns=_for_xml)
    book = pd.ExcelWriter(content, engine="openpyxl")
    escaped.to_excel(book, index=indexed, merge_cells=False)
    for cell in (cell for row in book.sheets["Sheet1"].iter_rows() for cell in row):
        if cell.data_type in ("f", "e"):
            cell.data_type = "s"
    book.close()


def _with_text_mapped(table: pd.DataFrame, change: Callable[[object], object]) -> pd.DataFrame:
    mapped = table.copy(deep=False)
    for position, dtype in enumerate(table.dtypes):
        if dtype.kind not in "fiub":
            mapped.isetitem(position, table.iloc[:, position].astype(object).map(change))
    return mapped


def _for_xml(value: object) -> object:
    """Text with the characters that XML forbids in Excel's own escapes, such as _x0007_."""
    if not isinstance(value, str):
        return value
    return _NOT_XML.sub(lambda character: f"_x{ord(character[0]):04X}_", value)


def _as_text(value: Any) -> Any:
    risky = isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value)
    return f"'{value}" if risky else value


def _for_latex(value: Any) -> str:
    return "".join(_LATEX.get(character, character) for character in label(value))
