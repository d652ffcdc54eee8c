"""Reading a column as labels, numbers or flags, however its cells were typed."""

import re
from collections.abc import Callable
from decimal import Decimal
from numbers import Real
from unicodedata import normalize

import numpy as np
import pandas as pd
from pandas.api import types

from jaxinfo.data import numerals
from jaxinfo.errors import DataError, listing

_FLAGS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}
_FLAGS |= {"1.0": True, "0.0": False}
_TYPOGRAPHY = str.maketrans("‘’‐–—", "''---", "\u00ad\u200b\ufeff")
# What varies when people type one label: the joins between its words, and a closing stop.
_JOINS_AND_STOPS = re.compile(r"(?<=[^\W\d])[\s_-]+(?=[^\W\d])|(?<=\w)[\s.,;\0]+$")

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


def levels(
    column: pd.Series, where: Where, within: np.ndarray | None = None
) -> tuple[np.ndarray, pd.Index]:
    """As `labels`, for a level, outcome or alternative: one label typed two ways is an error.

    Args:
        within: each row's case. Labels such as "Air" and "air" are distinct if a case has both.
    """
    codes, distinct = labels(column, where)
    refuse_respellings(column, codes, distinct, within)
    return codes, distinct


def refuse_respellings(
    column: pd.Series, codes: np.ndarray, distinct: pd.Index, within: np.ndarray | None = None
) -> None:
    """The check of `levels`, for a column whose `labels` have been read."""
    if not (is_text(column) and is_text(distinct)):
        return
    meaning_of, meanings = pd.factorize(np.array([_meaning(label) for label in distinct], object))
    if len(meanings) == len(distinct):
        return
    respelt = np.bincount(meaning_of) > 1
    if within is not None:
        places = within * len(meanings) + meaning_of[codes]
        respelt[places[pd.Index(places).duplicated()] % len(meanings)] = False
    if respelt.any():
        spellings = distinct[meaning_of == np.argmax(respelt)].to_list()
        raise DataError(
            f"Column {column.name!r} spells one label in several ways: {listing(spellings)}. "
            "Use one spelling or, if they do differ, give the column a categorical dtype."
        )


def _meaning(label: object) -> str:
    """What the spellings of one label have in common."""
    words = normalize("NFKC", str(label)).casefold().translate(_TYPOGRAPHY).split()
    return _JOINS_AND_STOPS.sub("", " ".join(words))


def is_quantity(column: pd.Series, where: Where) -> bool:
    """Whether a column used as a term is a number, and not a category.

    Codes such as "02139" are categories. Text that could be either is an error.
    """
    if not is_text(column):
        return column.dtype.kind in "fiu"
    codes, distinct = labels(column, where)
    return distinct.dtype != bool and numerals.are_quantities(_texts(distinct), codes, column.name)


def numbers(column: pd.Series, where: Where) -> np.ndarray:
    """Finite float64 values. Text is read only if it has one possible meaning."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiub":
        values = np.asarray(column.values, dtype=np.float64)
    elif types.is_numeric_dtype(column) and not types.is_complex_dtype(column):
        values = column.to_numpy(dtype=np.float64, na_value=np.nan)
    else:
        codes, distinct = labels(column, where)
        is_number = np.array([isinstance(label, Real | Decimal) for label in distinct.to_list()])
        meanings = np.empty(len(distinct))
        meanings[is_number] = distinct[is_number].to_list()
        meanings[~is_number] = numerals.parse(_texts(distinct[~is_number]), column.name)
        values = meanings[codes]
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


def flag_of(label: object) -> bool | None:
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


def _texts(distinct: pd.Index) -> list[str]:
    return [str(int(label) if isinstance(label, bool) else label) for label in distinct.to_list()]
