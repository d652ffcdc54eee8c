"""The training transform: from a frame to padded inputs, and from features' numbers to names."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxinfo.core.relr.features import Inputs, decode
from jaxinfo.data.frames import Frame
from jaxinfo.data.inputs import Variable
from jaxinfo.errors import DataError
from jaxinfo.runtime.padding import aligned_zeros, padded_cases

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
    ) -> tuple[Transform, Inputs]:
        """The transform for some rows of a frame, and those rows' inputs."""
        columns = _columns(variables, frame)[:, rows]
        names = [name for variable in variables for name in variable.names]
        names += [f"missing({variable.name})" for variable in variables if variable.incomplete]
        sources = np.repeat(np.arange(len(variables)), [len(v.names) for v in variables])
        spare = -len(names) % _INPUT_STEP
        lowest, highest = (
            np.pad(np.nan_to_num(extreme.reduce(columns, axis=1)), (0, spare))
            for extreme in (np.fmin, np.fmax)
        )
        with np.errstate(over="ignore"):
            if not np.isfinite(spans := highest - lowest).all():
                raise DataError(f"The values of {names[np.argmax(spans)]!r} are too large.")
        degrees = [_highest_power(column, degree) for column in columns] + [0] * spare
        # An input is measured from a typical value, which keeps its sums of squares accurate.
        origins = np.pad(_typical(columns, lowest[: len(columns)]), (0, spare))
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

    def apply(self, frame: Frame) -> Inputs:
        """New inputs, clamped to the training range, beyond which fourth powers explode."""
        columns = _columns(self.variables, frame)
        ends = (end[: len(columns), None] for end in (self.lowest, self.highest))
        return self._arrange(np.clip(columns, *ends))

    def feature_names(self, ids: np.ndarray) -> list[str]:
        """As in "age", "age^2" and "age:income"."""
        names = self.names
        return [
            {0: f"{names[a]}:{names[b]}", 1: names[a]}.get(power, f"{names[a]}^{power}")
            for a, b, power in zip(*decode(ids, len(self.degrees)), strict=True)
        ]

    def _arrange(self, columns: np.ndarray) -> Inputs:
        """From (inputs, rows), which is overwritten."""
        (used, count), width = columns.shape, len(self.degrees)
        values = aligned_zeros((padded_cases(count, width), width))
        columns -= self.origins[:used, None]
        columns /= self.units[:used, None]
        values[:count, :used] = columns.T
        missing = np.isnan(values)
        if not missing.any():
            return Inputs(values, None, self.degrees, self.sources)
        values[missing] = 0
        return Inputs(values, 1.0 - missing, self.degrees, self.sources)


def _columns(variables: list[Variable], frame: Frame) -> np.ndarray:
    read = [variable.read(frame) for variable in variables]
    gaps = [np.isnan(found[0]) for v, found in zip(variables, read, strict=True) if v.incomplete]
    return np.array([column for found in read for column in found] + gaps, dtype=float)


def _highest_power(column: np.ndarray, degree: int) -> int:
    """Powers of an input with L different values add nothing beyond the (L − 1)th."""
    for values in (column[:64], column) if degree > 1 else ():
        count = len(np.unique(values[~np.isnan(values)]))
        if count > degree or values is column:
            return int(np.clip(count - 1, 1, degree))
    return 1


def _typical(columns: np.ndarray, lowest: np.ndarray) -> np.ndarray:
    some = np.sort(columns[:, :: max(1, columns.shape[1] // 31)])
    middle = some[np.arange(len(some)), np.isfinite(some).sum(axis=1) // 2]
    return np.where(np.isnan(middle), lowest, middle)
