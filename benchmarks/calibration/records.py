"""What is recorded of each interval and test."""

import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import pandas as pd

import jaxinfo as ji

REPLICATES = 320
_REFUSALS = (ji.DataError, ji.EstimationError)


class Record(NamedTuple):
    """One answer on one data set.

    Attributes:
        measure: "coverage", "size" or "power"; "boundary" for coverage of an index of zero.
        hit: 1 if it covered or rejected, else 0; NaN if it was refused, infinite or NaN.
    """

    method: str
    quantity: str
    measure: str
    hit: float
    estimate: float = math.nan
    width: float = math.nan


def intervals(
    method: str,
    table: Callable[[], pd.DataFrame],
    truths: Mapping[Any, float],
    bounded: bool = False,
) -> Iterator[Record]:
    """Whether some rows of a table hold their true values.

    Args:
        bounded: the quantities cannot be negative.
    """
    try:
        answer = table()
        limits = zip(answer["estimate"], answer["lower"], answer["upper"], strict=True)
        rows = dict(zip(answer.index, limits, strict=True))
    except _REFUSALS:
        rows = dict.fromkeys(truths, (math.nan,) * 3)
    for name, truth in truths.items():
        estimate, lower, upper = rows[name]
        hit = float(lower <= truth <= upper) if math.isfinite(upper - lower) else math.nan
        measure = "boundary" if bounded and truth == 0 else "coverage"
        yield Record(method, str(name), measure, hit, estimate, upper - lower)


def rejection(method: str, quantity: str, measure: str, p_value: Callable[[], float]) -> Record:
    """Whether a test rejects at 5%."""
    try:
        p = p_value()
    except _REFUSALS:
        p = math.nan
    return Record(method, quantity, measure, math.nan if math.isnan(p) else float(p <= 0.05))


def collect(design: str, numbers: range, trial: Callable[[int], Iterable[Record]]) -> pd.DataFrame:
    """A row for each record of each numbered data set."""
    with warnings.catch_warnings(action="ignore", category=ji.BootstrapWarning):
        rows = [(design, number, *record) for number in numbers for record in trial(number)]
    return pd.DataFrame(rows, columns=["design", "number", *Record._fields])
