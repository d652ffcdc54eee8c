"""The training transform: from a frame to padded inputs, and from features' numbers to names."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxinfo.core.relr.features import Inputs, decode
from jaxinfo.data.frames import Frame
from jaxinfo.data.inputs import Variable
from jaxinfo.errors import DataError
from jaxinfo.runtime.padding import aligned_zeros, padded_cases, stack_columns

_INPUT_STEP = 8


@dataclass(frozen=True)
class Transform:
    """By input: its name, its training range, and what `Inputs` says of it."""

    variables: list[Variable]
    names: list[str]
    lowest: np.ndarray
    highest: np.ndarray
    degrees: np.ndarray
    sources: np.ndarray
    origins: np.ndarray
    units: np.ndarray

    @classmethod
    def learn(
        cls, variables: list[Variable], frame: Frame, rows: Any, degree: int
    ) -> tuple["Transform", Inputs]:
        """The transform for some rows of a frame, and those rows' inputs."""
        columns = [column[rows] for column in _columns(variables, frame)]
        names = [name for variable in variables for name in variable.names]
        names += [f"missing({variable.name})" for variable in variables if variable.incomplete]
        sources = np.repeat(np.arange(len(variables)), [len(v.names) for v in variables])
        spare = -len(names) % _INPUT_STEP
        lowest, highest = (
            np.nan_to_num([extreme.reduce(column) for column in columns] + [0.0] * spare)
            for extreme in (np.fmin, np.fmax)
        )
        with np.errstate(over="ignore"):
            if not np.isfinite(spans := highest - lowest).all():
                raise DataError(f"The values of {names[np.argmax(spans)]!r} are too large.")
        degrees = [_highest_power(column, degree) for column in columns] + [0] * spare
        # An input is measured from a typical value, which keeps its sums of squares accurate.
        origins = np.array([_typical(column) for column in columns] + [0.0] * spare)
        units = np.where(spans > 0, spans, 1)
        ordinal = slice(sum(variable.ordinal for variable in variables))
        origins[ordinal], units[ordinal] = 0, 1
        sources = np.pad(sources, (0, len(lowest) - len(sources)), constant_values=-1)
        known = (lowest, highest, np.array(degrees), sources, origins, units)
        transform = cls(variables, names, *known)
        return transform, transform._arrange(columns)

    @property
    def levels(self) -> tuple[int, ...]:
        """Of each ordinal input."""
        return tuple(len(v.levels) for v in self.variables if v.ordinal and v.levels is not None)

    def apply(self, frame: Frame, rows: Any = slice(None)) -> Inputs:
        """New inputs, clamped to the training range, beyond which fourth powers explode."""
        ranges = zip(_columns(self.variables, frame), self.lowest, self.highest, strict=False)
        return self._arrange([np.clip(column[rows], low, high) for column, low, high in ranges])

    def feature_names(self, ids: np.ndarray) -> list[str]:
        """As in "age", "age^2" and "age:income"."""
        names = self.names
        return [
            {0: f"{names[a]}:{names[b]}", 1: names[a]}.get(power, f"{names[a]}^{power}")
            for a, b, power in zip(*decode(ids, len(self.degrees)), strict=True)
        ]

    def _arrange(self, columns: list[np.ndarray]) -> Inputs:
        count, width = len(columns[0]), len(self.degrees)
        values = aligned_zeros((padded_cases(count, width), width))
        stack_columns(columns, self.origins[: len(columns)], values[:count, : len(columns)])
        values /= self.units
        missing = np.isnan(values)
        if not missing.any():
            return Inputs(values, None, self.degrees, self.sources)
        values[missing] = 0
        return Inputs(values, 1.0 - missing, self.degrees, self.sources)


def _columns(variables: list[Variable], frame: Frame) -> list[np.ndarray]:
    read = [variable.read(frame) for variable in variables]
    gaps = [np.isnan(found[0]) for v, found in zip(variables, read, strict=True) if v.incomplete]
    columns = [column for found in read for column in found] + gaps
    return [column.astype(float, copy=False) for column in columns]


def _highest_power(column: np.ndarray, degree: int) -> int:
    """Powers of an input with L different values add nothing beyond the (L − 1)th."""
    for values in (column[:64], column) if degree > 1 else ():
        count = len(np.unique(values[~np.isnan(values)]))
        if count > degree or values is column:
            return int(np.clip(count - 1, 1, degree))
    return 1


def _typical(column: np.ndarray) -> float:
    some = np.sort(column[:: max(1, len(column) // 31)])
    middle = some[np.searchsorted(some, np.inf) // 2]
    return float(np.nan_to_num(np.fmin.reduce(column)) if np.isnan(middle) else middle)
