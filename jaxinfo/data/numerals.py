"""What text made of digits means: a number, a code, or either. A column's own cells decide."""

import re
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from jaxinfo.errors import DataError, listing

_SPACES = " \u00a0\u2009\u202f'’"
# By decimal mark, the separators of thousands that go with it.
_THOUSANDS = {".": "," + _SPACES, ",": "." + _SPACES}
_DIGITS = rf"[-+−]?[.,]?\d[\d.,{_SPACES}]*([eE][-+]?\d+)?"
_NUMERAL = re.compile(rf"\(?[-+−]?([$€£¥]\s?)?{_DIGITS}\s?[%$€£¥]?\)?")
_WITH_UNIT = re.compile(rf"{_DIGITS}\s[^\d\s]+|[A-Z]{{3}}\s{_DIGITS}")
_MOST_LEVELS_WITH_UNITS = 20
_ZERO_PADDED = re.compile(r"0\d[\d.]*")
_OUTLINE_NUMBER = re.compile(r"\d+\.(0|[1-9]\d*)")
_OPTIONS = re.compile(r"[1-9]\d?(,[1-9]\d?)*")
_MOST_OPTIONS = 20


def are_quantities(texts: Sequence[str], codes: np.ndarray, name: object) -> bool:
    """Whether a column was meant as numbers, given its distinct texts and each row's code.

    Raises if it could as well be codes.
    """
    numeral = np.array([bool(_NUMERAL.fullmatch(text)) for text in texts])
    if len(texts) > _MOST_LEVELS_WITH_UNITS:
        numeral |= [bool(_WITH_UNIT.fullmatch(text)) for text in texts]
    if numeral.mean() <= 0.5 and numeral[codes].mean() <= 0.5:
        return False
    numerals = [text for text, is_one in zip(texts, numeral, strict=True) if is_one]
    padded = [text for text in numerals if _ZERO_PADDED.fullmatch(text)]
    if padded and all(text.isdigit() and len(text) == len(padded[0]) for text in numerals):
        return False
    if doubtful := padded or _ids_of_equal_value(numerals) or option_lists(numerals):
        raise DataError(
            f"Column {name!r} could hold numbers or codes, as in {listing(doubtful)}. Declare it "
            f"a category, as with C({name}) in a formula, or convert the column to numbers."
        )
    return True


def option_lists(texts: Collection[str]) -> list[str]:
    """The texts such as "1,3", if the whole column could be answers to "select all that apply"."""
    if not all(_OPTIONS.fullmatch(text) for text in texts):
        return []
    lists = [text.split(",") for text in texts if "," in text]
    halves = all(options[1:] == ["5"] for options in lists)
    repeats = any(len(set(options)) < len(options) for options in lists)
    if halves or repeats or len(set().union(*lists)) > _MOST_OPTIONS:
        return []
    return [",".join(options) for options in lists]


def parse(texts: Sequence[str], name: object) -> np.ndarray:
    """The numbers that a column's texts stand for, if they have one possible meaning."""
    readings = [read_with_mark(texts, decimal) for decimal in _THOUSANDS]
    whole = [reading for reading in readings if not np.isnan(reading).any()]
    if whole and np.array_equal(whole[0], whole[-1]):
        return whole[0]
    if whole:
        first = int(np.argmax(whole[0] != whole[1]))
        raise DataError(
            f"Column {name!r} holds numbers as text, and {texts[first]!r} could mean "
            f"{whole[0][first]:g} or {whole[1][first]:g}. Convert the column to numbers, or give "
            "the file's `decimal` mark."
        )
    unread = min(map(np.isnan, readings), key=np.sum)
    raise DataError(
        f"Column {name!r} holds text that is not a number: "
        f"{listing(texts[place] for place in np.flatnonzero(unread))}. "
        f"Correct those cells, or declare it a category, as with C({name}) in a formula."
    )


def read_with_mark(texts: Sequence[str], decimal: str) -> np.ndarray:
    """The numbers that texts stand for under one decimal mark, with NaN where there is none."""
    thousands = _THOUSANDS[decimal]
    grouped = rf"[1-9]\d{{0,2}}(?:[{thousands}]\d{{3}})+"
    digits = rf"(?:\d+|{grouped})(?:[{decimal}]\d*)?|[{decimal}]\d+"
    is_number = re.compile(rf"[-+−]?(?:(?:{digits})(?:e[-+]?\d+)?|inf)", re.IGNORECASE).fullmatch
    plain = str.maketrans(f"{decimal}−", ".-", thousands)
    return np.array([float(text.translate(plain)) if is_number(text) else np.nan for text in texts])


def _ids_of_equal_value(texts: Sequence[str]) -> list[str]:
    """Those such as "1.1" and "1.10", if every text is numbered like a section or a household."""
    if not all(_OUTLINE_NUMBER.fullmatch(text) for text in texts):
        return []
    equal = pd.Index(map(float, texts)).duplicated(keep=False)
    return [texts[place] for place in np.flatnonzero(equal)]
