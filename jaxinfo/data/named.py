"""Numbers that users give by name: fixed coefficients, target moments and draws of them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from jaxinfo.data import cells
from jaxinfo.data.frames import Frame
from jaxinfo.data.layouts import naming
from jaxinfo.errors import DataError, unknown_name


def values_by_name(given: Mapping[str, float] | None, names: pd.Index, what: str) -> np.ndarray:
    """A user's values at the positions of their names, with NaN for the others."""
    values = np.full(len(names), np.nan)
    if given is not None and not hasattr(given, "items"):
        raise DataError(f"Give each {what} by name, as in {{{names[0]!r}: 0.5}}.")
    for name, value in () if given is None else given.items():
        if name not in names:
            raise unknown_name(what, name, names)
        number = pd.to_numeric(pd.Series([np.asarray(value).tolist()]), errors="coerce")[0]
        if not np.isfinite(number):
            raise DataError(f"The {what} {name!r} must be a finite number, not {value!r}.")
        values[names.get_loc(name)] = number
    return values


def read_draws(draws: Any) -> dict[Any, np.ndarray]:
    """The columns of a table that has a row per draw."""
    frame = Frame(draws)
    where = naming("draw", frame.index)
    return {name: cells.numbers(frame.column(name), where) for name in frame.names}


def draws_by_name(draws: Mapping[Any, np.ndarray], names: pd.Index) -> np.ndarray:
    """(draws, names), with NaN for the moments that were not drawn."""
    for name in draws:
        if name not in names:
            raise unknown_name("moment", name, names)
    return pd.DataFrame(draws).reindex(columns=names).to_numpy(dtype=float, copy=True)
