"""The errors that jaxinfo raises, and the phrases their messages share."""

import difflib
import os
import warnings
from collections.abc import Iterable
from numbers import Integral, Real
from pathlib import Path


class DataError(ValueError):
    """The input is wrong. The message names the columns, cases or values at fault."""


class EstimationError(ValueError):
    """The problem has no finite solution, or no unique one."""


class UnseenLevelError(DataError):
    """A category has a level that the fitted rows lack."""


class EmptyCategoryError(EstimationError, UnseenLevelError):
    """A target is set for a level that no row has. It may also be misspelt."""


class BootstrapWarning(UserWarning):
    """Some replicates have no solution, or a run was cut short."""


class OrbitWarning(UserWarning):
    """An orbit collapsed or diverged in floating point."""


def warn(message: str, category: type[Warning]) -> None:
    """Issue a warning from the line that called this package."""
    warnings.warn(message, category, skip_file_prefixes=(f"{Path(__file__).parent}{os.sep}",))


def listing(items: Iterable[object], most: int = 5) -> str:
    """Quote the first few items and count the rest."""
    items = list(items)
    shown = ", ".join(repr(item) if type(item) is str else str(item) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def unknown_name(what: str, name: object, known: Iterable[object]) -> DataError:
    """The error for a name that is not among the known ones, with the nearest of them."""
    known = list(known)
    by_text = {str(item).casefold(): item for item in known}
    nearest = difflib.get_close_matches(str(name).casefold(), by_text, cutoff=0.5)
    if nearest:
        advice = f"Did you mean {listing(by_text[text] for text in nearest)}?"
    else:
        advice = f"Choose from {listing(known, 12)}."
    return DataError(f"Unknown {what} {name!r}. {advice}")


def require_count(value: object, name: str, least: int = 1) -> int:
    """`value` as an int, if it is a whole number of at least `least`."""
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) < 2**63
    ):
        raise DataError(f"`{name}` must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def require_level(level: object) -> None:
    """Raise unless `level` is a confidence level."""
    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise DataError(f"`level` must lie between 0 and 1, such as 0.95, not {level!r}.")
