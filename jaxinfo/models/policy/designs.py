"""The derivatives of encoded attributes in a column of the user's data."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from jaxinfo.data.choices import ChoiceData
from jaxinfo.errors import DataError

_STEP = 1e-6


def derivative(
    read: Callable[[pd.DataFrame], ChoiceData],
    table: pd.DataFrame,
    name: Hashable,
    values: np.ndarray,
    relative: bool,
) -> ChoiceData:
    """Every encoded column's derivative in one numeric column, or in its logarithm.

    A formula's transforms are NumPy's, so they are differenced. The steps stay within the
    column's range, beyond which a spline or a root may have no value.
    """
    found = _differenced(read, table, name, values, relative, 1)
    if not relative and (values == 0).any():
        # Zero gives no scale for a step, and is where a root is infinitely steep.
        coarser = _differenced(read, table, name, values, relative, 8)
        for part in ("generic", "individual", "specific"):
            for fine, coarse in zip(getattr(found, part), getattr(coarser, part), strict=True):
                if np.abs(fine - coarse).max() > 0.01 * np.abs(fine).max():
                    raise DataError(f"A term has no finite derivative where {name!r} is 0.")
    return found


def _differenced(
    read: Callable,
    table: pd.DataFrame,
    name: Hashable,
    values: np.ndarray,
    relative: bool,
    stretch: float,
) -> ChoiceData:
    lowest, highest = np.nanmin(values), np.nanmax(values)
    typical = stretch * min(1.0, np.nanmax(np.abs(values)) or 1.0)
    step = _STEP * np.where(
        values != 0, np.minimum(np.abs(values), 1e3 * (highest - lowest) or np.inf), typical
    )
    ends = [values - step, values + step]
    if lowest < highest:
        ends = [end.clip(lowest, highest) for end in ends]

    def encoded(column: np.ndarray) -> ChoiceData:
        changed = table.copy(deep=False)
        changed[name] = column
        return read(changed)

    below, above = map(encoded, ends)
    scale = (values if relative else 1) / (ends[1] - ends[0])
    by_row = scale[above.available_rows]
    by_case = np.empty(len(above.cases))
    by_case[above.case_of_row[above.available_rows]] = by_row

    def slopes(part: str, factor: np.ndarray) -> list[np.ndarray]:
        pairs = list(zip(getattr(below, part), getattr(above, part), strict=True))
        if lowest < highest and any(np.abs(b - a).max() > 0.1 * np.ptp([a, b]) for a, b in pairs):
            raise DataError(
                f"A term jumps at some values of {name!r}, so it has no derivative. "
                "Compare two scenarios with `shares`."
            )
        return [(b - a) * factor for a, b in pairs]

    parts = {"generic": by_row, "individual": by_case, "specific": by_row}
    changes: Any = {part: slopes(part, factor) for part, factor in parts.items()}
    if above.inherited is not None:
        by_slot = by_case[:, None] if len(by_row) == len(by_case) else by_row[above.filling]
        changes["inherited"] = (above.inherited - below.inherited) * by_slot[..., None]
    return replace(above, **changes)
