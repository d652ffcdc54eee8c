"""Matching the targets that a user gives to the columns of a design."""

import re
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from jaxinfo.data import cells
from jaxinfo.data.encoding import Encoder
from jaxinfo.data.frames import Frame, as_pandas
from jaxinfo.data.layouts import RowLayout, naming
from jaxinfo.data.named import values_by_name
from jaxinfo.data.predictions import by_case
from jaxinfo.data.sampling import Sampling, read_sampling
from jaxinfo.errors import DataError, EmptyCategoryError, UnseenLevelError, listing

_LEVEL = re.compile(r"(.+?)\[(.*)\]")
_WEIGHT_NAME = re.compile(
    r"(.*_|[pf])?(weights?|wg?t|w)|n|counts?|freq(uency)?|pop(ulation)?", re.I
)
# How far a share that was rounded to two decimals can be out, and the most that all may be.
_ROUNDING, _MOST_ROUNDING = 0.005, 0.05


@dataclass(frozen=True)
class TargetTable:
    """Another sample, whose weighted means are the targets."""

    frame: Frame
    sampling: Sampling

    def columns(self, encoder: Encoder) -> list[np.ndarray]:
        """Its rows, encoded as the support's are."""
        try:
            return encoder.encode(RowLayout(self.frame).case_rows)
        except UnseenLevelError as error:
            raise EmptyCategoryError(
                f"In the targets, {error} No weights can reach them."
            ) from None

    def mean(self, values: np.ndarray) -> float:
        """The weighted mean of a value by row."""
        return float(np.average(values, weights=self.sampling.mass))

    def is_same_as(self, other: TargetTable | None) -> bool:
        """Whether both are one sample, which a replicate then draws once."""
        return other is self or (
            other is not None and as_pandas(self.frame).equals(as_pandas(other.frame))
        )

    def has(self, column: Hashable) -> bool:
        """Whether this outcome was measured in every row."""
        return column in self.frame.names and not self.frame.column(column).hasnans

    def numbers(self, column: Hashable) -> np.ndarray:
        """A column's values."""
        return cells.numbers(self.frame.column(column), naming("target row", self.frame.index))


type Moments = Mapping[Any, Any] | pd.Series | TargetTable | None


def read_targets(
    moments: Any, weights: Any, frequencies: Any, prior: Any, support_columns: list[Hashable]
) -> Moments:
    """`moments` as it is if it is a map, and with its weights if it is a table."""
    if moments is None or isinstance(moments, Mapping | pd.Series):
        if frequencies is not None or not (weights is None or weights is False):
            raise DataError("Target weights and frequencies need a table as `moments`.")
        return moments
    frame = Frame(moments).snapshot()
    if weights is None and frequencies is None:
        weights = _implied_weights(frame, prior, support_columns)

    def column(values: Any, what: str) -> pd.Series | None:
        if values is None or values is False:
            return None
        return frame.column(values) if np.ndim(values) == 0 else by_case(values, frame.index, what)

    columns = column(weights, "target_weights"), column(frequencies, "target_frequencies")
    return TargetTable(
        frame, read_sampling(len(frame), naming("target row", frame.index), *columns)
    )


def _implied_weights(frame: Frame, prior: Any, support_columns: list[Hashable]) -> Hashable | None:
    """The column of the base weights, if the target has it too."""
    name = prior.name if isinstance(prior, pd.Series) else prior
    if isinstance(name, str) and name in frame.names:
        return name
    for name in frame.names:
        if name not in support_columns and _WEIGHT_NAME.fullmatch(str(name)):
            raise DataError(
                f"The target's column {name!r} may hold weights. Name it as `target_weights`, "
                "or as `target_frequencies` if it counts people, or pass target_weights=False."
            )
    return None


def read_moments(moments: Moments, encoder: Encoder, columns: list[np.ndarray]) -> np.ndarray:
    """A target for each of the support's `columns`; NaN where a map gives none."""
    if moments is None:
        raise DataError(
            "Give `moments`: a map from column to target mean, or a table whose means are the "
            "targets. For a contingency table, put its counts on the formula's left side."
        )
    if isinstance(moments, TargetTable):
        return np.array([moments.mean(column) for column in moments.columns(encoder)])
    given = dict(_by_column(moments, encoder))
    targets = values_by_name(given, pd.Index(encoder.names), "moment")
    for levels in pd.Series(encoder.terms).groupby(list(encoder.terms)).indices.values():
        if _needs_scaling(targets[levels]) and _is_category([columns[k] for k in levels]):
            targets[levels] /= targets[levels].sum()
    return targets


def _needs_scaling(values: np.ndarray) -> bool:
    """Whether these are rounded shares, percentages or counts, with none left out."""
    total, slack = values.sum(), min(_ROUNDING * len(values), _MOST_ROUNDING) + 1e-12
    if len(values) < 2 or not (values >= 0).all() or total in (0, 1):
        return False
    counts = (values[values > 0] >= 1).all()
    return bool(counts or abs(total - 1) <= slack or abs(total / 100 - 1) <= slack)


def _is_category(columns: list[np.ndarray]) -> bool:
    """Whether each row has a 1 in one of the columns, and zeros in the rest."""
    dummies = all(np.isin(column, (0, 1)).all() for column in columns)
    return dummies and bool(np.all(sum(columns) == 1))


def column_named(name: Any, encoder: Encoder) -> Any:
    """The design's spelling of a name. "race[T.black]" and "race[black]" are one column."""
    if name in encoder.names or not isinstance(name, str):
        return name
    spellings = {_plain(column): column for column in encoder.names}
    return spellings.get(_plain(name), name)


def _plain(name: str) -> str:
    return (
        re.sub(r"C\(([^(),]+)\)", r"\1", name.replace("[T.", "["))
        .replace(" ", "")
        .replace(".0]", "]")
    )


def _by_column(moments: Any, encoder: Encoder) -> Iterator[tuple[Any, Any]]:
    factors = {match[1] for name in encoder.names if (match := _LEVEL.fullmatch(_plain(name)))}
    for key, given in moments.items():
        by_level = isinstance(given, Mapping | pd.Series)
        pairs = (
            [(f"{key}[{level}]", v) for level, v in given.items()] if by_level else [(key, given)]
        )
        for name, value in pairs:
            column, level = column_named(name, encoder), _LEVEL.fullmatch(_plain(str(name)))
            if column in encoder.names or not (level and level[1] in factors):
                yield column, value
            elif value != 0:
                known = [n for n in encoder.names if _plain(n).startswith(f"{level[1]}[")]
                raise EmptyCategoryError(
                    f"No row has the level {name!r}, so its target of {value} is outside the "
                    f"reachable range, 0 to 0. The levels are {listing(known, 12)}."
                )
