"""Refusing work that cannot fit in memory, before any of it is allocated."""

import psutil

from jaxinfo.errors import DataError

_ALWAYS_FINE = 2**28


def require_memory(numbers: float, what: str, advice: str) -> None:
    """Raise unless this many float64 numbers, and a working copy of them, fit in memory."""
    size = 8 * numbers
    if size > _ALWAYS_FINE and 2 * size > (free := psutil.virtual_memory().available):
        raise DataError(
            f"{what} would take {size / 1e9:,.1f} GB, and as much again to work on, but "
            f"{free / 1e9:,.1f} GB of memory is free. {advice}"
        )
