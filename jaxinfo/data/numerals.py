"""What text made of digits means: a number, a code, or either. A column's own cells decide."""

import contextlib
import re
from collections.abc import Collection, Sequence
from itertools import compress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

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
_MISSING = ("NA", "NaN", "nan")


def is_numeral(text: str) -> bool:
    """Whether a text is written like a number, a percentage or a sum of money."""
    return _NUMERAL.fullmatch(text) is not None


def are_quantities(texts: Sequence[str], codes: np.ndarray, name: object) -> bool:
    """Whether a column was meant as numbers, given its distinct texts and each row's code.

    Raises if it could as well be codes.
    """
    numeral = np.array([is_numeral(text) for text in texts])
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
    cells = pa.array(texts, pa.large_string())
    readings = [
        _values(pc.if_else(_matches(cells, _pattern(decimal)), cells, None), decimal)
        for decimal in _THOUSANDS
    ]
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
        f"{listing(compress(texts, unread))}. "
        f"Correct those cells, or declare it a category, as with C({name}) in a formula."
    )


def typed(texts: pa.Array, decimal: str | None = None, *, either_mark: bool = False) -> pd.Series:
    """A file's column as numbers if it plainly holds them and no ids would merge, else as typed.

    Args:
        decimal: the decimal mark, if the user gave it.
        either_mark: the file may have decimal commas, as one with semicolons may.
    """
    encoded = texts.dictionary_encode()
    distinct = encoded.dictionary
    if not texts.null_count and _all_match(distinct, r"0|-?[1-9]\d{0,18}"):
        with contextlib.suppress(pa.ArrowInvalid):  # too large
            return distinct.cast(pa.int64()).take(encoded.indices).to_pandas()
    stated = ~pc.is_in(distinct, pa.array(_MISSING, distinct.type)).to_numpy(False)
    numbers = _plain_numbers(distinct.filter(stated), decimal, either_mark)
    if numbers is None:
        return texts.to_pandas()
    values = np.full(len(distinct) + 1, np.nan)
    values[:-1][stated] = numbers
    return pd.Series(values[encoded.indices.fill_null(-1).to_numpy()], copy=False)


def _plain_numbers(texts: pa.Array, decimal: str | None, either_mark: bool) -> np.ndarray | None:
    """The values of distinct texts, or None if they may be codes or have two meanings."""
    if decimal is None and either_mark and _all_match(texts, _pattern(",")):
        if _all_match(texts, _pattern(".")) and _any_match(texts, r"\."):
            return None
        if _all_match(texts, _OPTIONS.pattern) and _lists_lone_options(texts.to_pylist()):
            return None
        decimal = ","
    elif not _all_match(texts, _pattern(decimal or ".", grouped=decimal is not None)):
        return None
    # Codes such as 007, and ids too long for a float.
    if _any_match(texts, r"^0\d|^-?\d{16,}$"):
        return None
    values = _values(texts, decimal or ".")
    count = len(np.unique(values))
    if count < len(values) and values.min() >= 0:
        # 2 and 2.0 are one id, but 1.1 and 1.10 are two.
        spellings = pc.replace_substring_regex(texts, rf"^-|[{decimal or '.'}]0*$", "")
        if len(spellings.unique()) > count:
            return None
    return values


def _lists_lone_options(texts: list[str]) -> bool:
    """Whether the texts list options, each of which is also some row's whole answer."""
    options = {option for text in option_lists(texts) for option in text.split(",")}
    return bool(options) and options <= set(texts)


def _pattern(decimal: str, grouped: bool = True) -> str:
    """Of a number with this decimal mark."""
    whole = r"\d+" + rf"|[1-9]\d{{0,2}}(?:[{_THOUSANDS[decimal]}]\d{{3}})+" * grouped
    digits = rf"(?:{whole})(?:[{decimal}]\d*)?|[{decimal}]\d+"
    return rf"[-+−]?(?:(?:{digits})(?:[eE][-+]?\d+)?|(?i:inf|infinity))"


def _matches(texts: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(texts, f"^(?:{pattern})$")


def _all_match(texts: pa.Array, pattern: str) -> bool:
    # The first few settle most columns.
    return not any(_matches(part, pattern).false_count for part in (texts[:20], texts[20:]))


def _any_match(texts: pa.Array, pattern: str) -> bool:
    return pc.match_substring_regex(texts, pattern).true_count > 0


def _values(texts: pa.Array, decimal: str) -> np.ndarray:
    """The floats of texts that match the pattern of this decimal mark, and NaN for nulls."""
    if decimal == "," or _any_match(texts, f"[−{_THOUSANDS[decimal]}]"):
        texts = pc.replace_substring_regex(texts, f"[{_THOUSANDS[decimal]}]", "")
        texts = pc.replace_substring(pc.replace_substring(texts, decimal, "."), "−", "-")
    return texts.cast(pa.float64()).to_numpy(False)


def _ids_of_equal_value(texts: Sequence[str]) -> list[str]:
    """Those such as "1.1" and "1.10", if every text is numbered like a section or a household."""
    if not all(_OUTLINE_NUMBER.fullmatch(text) for text in texts):
        return []
    equal = pd.Index(map(float, texts)).duplicated(keep=False)
    return list(compress(texts, equal))
