"""Matching the targets that a user gives to the columns of a design."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from jaxinfo.data.encoding import Encoder
from jaxinfo.data.frames import Frame
from jaxinfo.data.layouts import RowLayout
from jaxinfo.data.named import values_by_name
from jaxinfo.errors import DataError, EmptyCategoryError, UnseenLevelError, listing

_LEVEL = re.compile(r"(.+?)\[(.*)\]")


def read_moments(moments: Any, encoder: Encoder) -> np.ndarray:
    """A target for each column; NaN where a map gives none."""
    if isinstance(moments, Mapping | pd.Series):
        given = dict(_by_column(moments, encoder))
        return values_by_name(given, pd.Index(encoder.names), "moment")
    if moments is None:
        raise DataError(
            "Give `moments`: a map from column to target mean, or a table whose means are the "
            "targets. For a contingency table, put its counts on the formula's left side."
        )
    try:
        columns = encoder.encode(RowLayout(Frame(moments)).case_rows)
    except UnseenLevelError as error:
        raise EmptyCategoryError(f"In the targets, {error} No weights can reach them.") from None
    return np.array([column.mean() for column in columns])


def column_named(name: Any, encoder: Encoder) -> Any:
    """The design's spelling of a name. "race[T.black]" and "race[black]" are one column."""
    if name in encoder.names or not isinstance(name, str):
        return name
    spellings = {_plain(column): column for column in encoder.names}
    return spellings.get(_plain(name), name)


def _plain(name: str) -> str:
    return (
        re.sub(r"C\(([^(),]+)\)", r"\1", name.replace("[T.", "["))
        .replace(" ", "")
        .replace(".0]", "]")
    )


def _by_column(moments: Any, encoder: Encoder) -> Iterator[tuple[Any, Any]]:
    factors = {match[1] for name in encoder.names if (match := _LEVEL.fullmatch(_plain(name)))}
    for key, given in moments.items():
        by_level = isinstance(given, Mapping | pd.Series)
        pairs = (
            [(f"{key}[{level}]", v) for level, v in given.items()] if by_level else [(key, given)]
        )
        for name, value in pairs:
            column, level = column_named(name, encoder), _LEVEL.fullmatch(_plain(str(name)))
            if column in encoder.names or not (level and level[1] in factors):
                yield column, value
            elif value != 0:
                known = [n for n in encoder.names if _plain(n).startswith(f"{level[1]}[")]
                raise EmptyCategoryError(
                    f"No row has the level {name!r}, so its target of {value} is outside the "
                    f"reachable range, 0 to 0. The levels are {listing(known, 12)}."
                )
