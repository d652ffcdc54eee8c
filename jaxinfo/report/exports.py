"""Tables and reports as files. A file is written whole or not at all, and text stays text."""

import io
import os
import re
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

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
        flat = table.reset_index(allow_duplicates=True) if indexed else table.copy(deep=False)
        for position, dtype in enumerate(flat.dtypes):
            if dtype.kind not in "fiub":
                flat.isetitem(position, flat.iloc[:, position].astype(object).map(_as_text))
        flat.rename(columns=_as_text).to_csv(content, index=False)
    elif suffix == ".xlsx":
        with pd.ExcelWriter(content, engine="openpyxl") as book:
            table.to_excel(book, index=indexed, merge_cells=False)
            for cell in (cell for row in book.sheets["Sheet1"].iter_rows() for cell in row):
                if cell.data_type in ("f", "e"):
                    cell.data_type = "s"
    else:
        raise DataError(f"A table is written to a .csv or .xlsx file, not to {str(path)!r}.")
    write_whole(path, content.getvalue())


def write_whole(path: str | os.PathLike, content: bytes) -> None:
    """Write beside the file and then rename, so that a failure leaves what was there."""
    target = Path(path).resolve()
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("xb") as file:
            if target.exists():
                partial.chmod(target.stat().st_mode)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        raise DataError(f"Cannot write {path}: {error.strerror}.") from None
    finally:
        partial.unlink(missing_ok=True)


def _as_text(value: Any) -> Any:
    risky = isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value)
    return f"'{value}" if risky else value


def _for_latex(value: Any) -> str:
    return "".join(_LATEX.get(character, character) for character in label(value))
