"""Reading a column as labels, numbers or flags, however its cells were typed."""

import re
from collections.abc import Callable
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd
from pandas.api import types

from jaxinfo.errors import DataError, listing

_FLAGS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}
_FLAGS |= {"1.0": True, "0.0": False}
_SPACES = " \u00a0\u202f'"
# Each way of writing numbers, as (thousands separators, decimal mark).
_CONVENTIONS = [("," + _SPACES, "."), ("." + _SPACES, ",")]
_LOOKS_NUMERIC = re.compile(rf"[-+−$€£]*\d[\d.,{_SPACES}]*([eE][-+]?\d+)?\s?[%$€£]?|[-+]?\.\d+")

type Where = Callable[[np.ndarray], str]
"""Names the places at fault, such as "case 7", given their positions."""


def is_text(column: pd.Series) -> bool:
    """Whether the cells may be strings, and were not declared categorical."""
    if column.dtype.kind in "fiub" or isinstance(column.dtype, pd.CategoricalDtype):
        return False
    return types.is_object_dtype(column) or types.is_string_dtype(column)


def labels(column: pd.Series, where: Where) -> tuple[np.ndarray, pd.Index]:
    """Codes, and the labels that occur: in category order if there is one, else sorted.

    Spaces around text are dropped. A missing or blank cell is an error.
    """
    if isinstance(column.dtype, np.dtype) and column.dtype.kind == "i" and len(column):
        values = np.asarray(column.values)
        if (span := int(values.max()) - (least := int(values.min())) + 1) <= 4 * len(values):
            return _close_integers(values, least, span)
    categorical = isinstance(column.dtype, pd.CategoricalDtype)
    codes, distinct = pd.factorize(column, sort=categorical or not is_text(column))
    distinct = np.asarray(distinct)
    if distinct.dtype == object and len(distinct):
        tidy = np.empty(len(distinct), dtype=object)
        tidy[:] = [
            (normalize("NFC", v).strip() or None) if isinstance(v, str) else v for v in distinct
        ]
        merged, distinct = pd.factorize(tidy, sort=not categorical)
        codes, distinct = np.append(merged, -1).take(codes), distinct.tolist()
    found = pd.Index(distinct)
    if codes.min() < 0:
        raise DataError(
            f"Column {column.name!r} has missing values, in {where(np.flatnonzero(codes < 0))}. "
            "Fill them in, or drop those cases."
        )
    return codes, found


def _close_integers(values: np.ndarray, least: int, span: int) -> tuple[np.ndarray, pd.Index]:
    """Ids that nearly fill their range need no hashing or sorting."""
    codes, present = np.subtract(values, least, dtype=np.intp), np.zeros(span, dtype=bool)
    present[codes] = True
    found = pd.Index((np.flatnonzero(present) + least).astype(values.dtype), copy=False)
    return codes if len(found) == span else (present.cumsum() - 1)[codes], found


def numbers(column: pd.Series, where: Where) -> np.ndarray:
    """Finite float64 values. Text is read only if it has one possible meaning."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiub":
        values = np.asarray(column.values, dtype=np.float64)
    elif types.is_numeric_dtype(column) and not types.is_complex_dtype(column):
        values = column.to_numpy(dtype=np.float64, na_value=np.nan)
    else:
        codes, found = labels(column, where)
        values = _parse_numbers(found, column.name)[codes]
    require_finite(values, f"Column {column.name!r}", where)
    return values


def require_finite(values: np.ndarray, what: str, where: Where) -> None:
    """Raise if a value is NaN or infinite."""
    if np.isfinite(values).all():
        return
    missing = np.isnan(values)
    kind, rows = ("missing", missing) if missing.any() else ("infinite", np.isinf(values))
    raise DataError(
        f"{what} has {kind} values, in {where(np.flatnonzero(rows))}. "
        "Correct them, or drop those cases."
    )


def looks_numeric(found: pd.Index, codes: np.ndarray) -> bool:
    """Whether most of a text column was meant as numbers."""
    numeric = np.array([bool(_LOOKS_NUMERIC.fullmatch(str(label))) for label in found])
    return bool(numeric.mean() > 0.5 or numeric[codes].mean() > 0.5)


def flag_of(label: Any) -> bool | None:
    """What 0/1, True/False or yes/no means, in any letter case; None for anything else."""
    return _FLAGS.get(str(label).casefold())


def flags(column: pd.Series, where: Where) -> np.ndarray:
    """Booleans, from 0/1, True/False or yes/no."""
    if column.dtype == bool:
        return column.to_numpy()
    codes, found = labels(column, where)
    meanings = [flag_of(label) for label in found]
    if None in meanings:
        others = [label for label, meaning in zip(found, meanings, strict=True) if meaning is None]
        raise DataError(
            f"Column {column.name!r} must hold 0/1, True/False or yes/no, not {listing(others)}."
        )
    return np.array(meanings, dtype=bool)[codes]


def _parse_numbers(found: pd.Index, name: object) -> np.ndarray:
    text = pd.Series([str(int(v) if isinstance(v, bool) else v) for v in found], dtype=object)
    text = text.str.replace("−", "-")
    plain = pd.to_numeric(text, errors="coerce").to_numpy(dtype=np.float64)
    if not np.isnan(plain).any():
        return plain
    readings = [_read_convention(text, *convention) for convention in _CONVENTIONS]
    whole = [reading for reading in readings if not np.isnan(reading).any()]
    if whole and np.array_equal(whole[0], whole[-1]):
        return whole[0]
    if whole:
        first = int(np.argmax(whole[0] != whole[1]))
        raise DataError(
            f"Column {name!r} holds numbers as text, and {text[first]!r} could mean "
            f"{whole[0][first]:g} or {whole[1][first]:g}. Convert the column to numbers."
        )
    best = min([plain, *readings], key=lambda reading: np.isnan(reading).sum())
    raise DataError(
        f"Column {name!r} holds text that is not a number: {listing(text[np.isnan(best)])}. "
        f"Correct those cells, or declare it a category, as with C({name}) in a formula."
    )


def _read_convention(text: pd.Series, thousands: str, decimal: str) -> np.ndarray:
    pattern = rf"[-+]?(?:[1-9]\d{{0,2}}(?:[{thousands}]\d{{3}})+|\d+)(?:[{decimal}]\d+)?"
    valid = text.where(text.str.fullmatch(pattern), "")
    plain = valid.str.replace(f"[{thousands}]", "", regex=True).str.replace(decimal, ".")
    return pd.to_numeric(plain, errors="coerce").to_numpy(dtype=np.float64)
