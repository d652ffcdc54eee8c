"""Reading a command's files with its input options."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from jaxinfo.data.files import SAVED_FRAMES, WORKBOOKS, read_table
from jaxinfo.errors import DataError


def read_tables(
    paths: Sequence[Path | None],
    encoding: str,
    decimal: str | None,
    sheet: list[str] | None,
    skip_rows: list[int] | None,
    skip_under_header: list[int] | None,
) -> list[pd.DataFrame | None]:
    """The table at each path, and None where there is no path."""
    suffixes = {place: path.suffix.lower() for place, path in enumerate(paths) if path}
    workbooks = [place for place, suffix in suffixes.items() if suffix in WORKBOOKS]
    grids = [place for place, suffix in suffixes.items() if suffix not in SAVED_FRAMES]
    sheets = _one_each(sheet, workbooks, "--sheet", "workbook")
    above = _one_each(skip_rows, grids, "--skip-rows", "CSV file or workbook")
    under = _one_each(skip_under_header, grids, "--skip-under-header", "CSV file or workbook")

    def read(place: int, path: Path) -> pd.DataFrame:
        try:
            return read_table(
                path,
                encoding=encoding,
                decimal=decimal,
                sheet=sheets.get(place),
                skip_rows=above.get(place),
                skip_under_header=under.get(place),
            )
        except DataError as error:
            message = str(error).replace("skip_under_header=", "--skip-under-header ")
            message = message.replace("skip_rows", "--skip-rows").replace("`sheet`", "--sheet")
            raise DataError(message) from None

    return [None if path is None else read(place, path) for place, path in enumerate(paths)]


def _one_each[T](values: list[T] | None, places: list[int], option: str, kind: str) -> dict[int, T]:
    """An option's value for each file. One value for all could skip another file's cases."""
    if values and len(values) != len(places):
        raise DataError(f"Give {option} once for each {kind}: this command reads {len(places)}.")
    return dict(zip(places, values or (), strict=False))
