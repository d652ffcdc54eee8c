"""Choice data as arrays, for fits that skip frames and formulas."""

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
import pandas as pd

from jaxinfo.backend.threads import on_cpu
from jaxinfo.core.attributes import Attributes
from jaxinfo.data import cells
from jaxinfo.data.frames import in_native_order
from jaxinfo.data.layouts import naming
from jaxinfo.data.predictions import by_case
from jaxinfo.data.sampling import Sampling, read_sampling
from jaxinfo.errors import DataError

PARTS = {"generic": 3, "individual": 2, "specific": 3}


@dataclass(frozen=True, eq=False)
class Arrays:
    """n cases over J alternatives: NumPy arrays, memory maps, or JAX arrays on any device.

    The attributes are not copied, so leave them unchanged while a fit of them is in use.

    Attributes:
        choices: (n,) the chosen alternatives, from 0 to J − 1. The first is the reference.
        generic: (n, J, G), with one coefficient each.
        individual: (n, A), with J − 1 coefficients each. Leave out the column of ones.
        specific: (n, J, S), with J coefficients each.
        available: (n, J) of 0/1.
        weights, frequencies, panel: (n,), with the meanings of `fit_logit`.
    """

    choices: Any = None
    generic: Any = None
    individual: Any = None
    specific: Any = None
    available: Any = None
    weights: Any = None
    frequencies: Any = None
    panel: Any = None


def read_attributes(arrays: Arrays) -> tuple[Attributes, pd.Index, int | None]:
    """The attributes with their shapes checked, the cases, and J if the shapes give it."""
    given = {name: _as_array(getattr(arrays, name), name) for name in [*PARTS, "available"]}
    present = {name: array for name, array in given.items() if array is not None}
    for name, array in present.items():
        if array.ndim != PARTS.get(name, 2):
            raise DataError(f"`{name}` must have {PARTS.get(name, 2)} axes, not {array.shape}.")
    counts = {len(array) for array in present.values()}
    widths = {array.shape[1] for name, array in present.items() if name != "individual"}
    if len(counts) != 1 or 0 in counts or len(widths) > 1 or widths & {0, 1}:
        shapes = ", ".join(f"`{name}` {array.shape}" for name, array in present.items())
        raise DataError(
            f"Give attributes for the same cases, and the same two or more alternatives: {shapes}."
        )
    cases = pd.RangeIndex(counts.pop())
    if (available := given["available"]) is not None:
        where, available = naming("case", cases), np.asarray(available)
        flags = [cells.flags(pd.Series(column, name="available"), where) for column in available.T]
        given["available"] = np.column_stack(flags)
        if not (some := given["available"].any(axis=1)).all():
            raise DataError(f"No alternative is available in {where(np.flatnonzero(~some))}.")
    return Attributes(**given), cases, widths.pop() if widths else None


def read_observations(
    arrays: Arrays, available: np.ndarray | None, cases: pd.Index, width: int | None
) -> tuple[np.ndarray, Sampling]:
    """The checked choices, and how the cases were sampled."""
    where, names = naming("case", cases), ("choices", "weights", "frequencies", "panel")
    if arrays.choices is None:
        raise DataError("The arrays have no `choices`.")
    given = {name: getattr(arrays, name) for name in names if getattr(arrays, name) is not None}
    columns = {
        name: by_case(in_native_order(np.asarray(values)), cases, name)
        for name, values in given.items()
    }
    column = columns.pop("choices")
    chosen = column.to_numpy() if column.dtype.kind in "iub" else cells.numbers(column, where)
    wrong = (chosen < 0) | (chosen >= (width or len(cases)))
    if (wrong := wrong | (chosen % 1 != 0) if chosen.dtype.kind == "f" else wrong).any():
        raise DataError(
            f"`choices` must be positions from 0 to J − 1, but is {chosen[wrong][0]} in "
            f"{where(np.flatnonzero(wrong))}."
        )
    chosen = chosen.astype(np.int32)
    if available is not None and not (offered := available[np.arange(len(cases)), chosen]).all():
        raise DataError(
            f"The chosen alternative is unavailable in {where(np.flatnonzero(~offered))}."
        )
    return chosen, read_sampling(len(cases), where, **columns).uncounting_weightless()


def _as_array(values: Any, name: str) -> Any:
    if values is None:
        return None
    if isinstance(values, jax.Array) and not values.is_fully_addressable:
        raise DataError(f"`{name}` spans several hosts. Pass each host's own cases.")
    if not isinstance(values, jax.Array) or on_cpu():
        values = in_native_order(np.asanyarray(values))
    if values.dtype.kind not in "fiub" or np.ma.is_masked(values):
        raise DataError(f"`{name}` must hold plain numbers. For text and gaps, use fit_logit.")
    return values
