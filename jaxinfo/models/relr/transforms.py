"""From a frame to RELR's inputs: as they are read for any data, and as training needs them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jaxinfo.core.relr.features import MAX_DEGREE, Inputs, decode
from jaxinfo.data.frames import Frame
from jaxinfo.data.inputs import Variable
from jaxinfo.errors import DataError
from jaxinfo.runtime.padding import aligned_zeros, padded_cases

_INPUT_STEP = 8


class InputReader(NamedTuple):
    """The columns that are read, and the training range of each of their P inputs."""

    variables: list[Variable]
    lowest: np.ndarray
    highest: np.ndarray

    def read(self, frame: Frame) -> np.ndarray:
        """New inputs, (P, rows), clamped to the range, beyond which fourth powers explode."""
        inputs = _read_inputs(self.variables, frame)
        return np.clip(inputs, self.lowest[:, None], self.highest[:, None], out=inputs)


@dataclass(frozen=True)
class Transform:
    """How the training inputs were made. Each is (x − origin) / unit.

    Attributes:
        width: the number of inputs with their padding, by which features are numbered.
    """

    reader: InputReader
    names: list[str]
    origins: np.ndarray
    units: np.ndarray
    width: int

    @classmethod
    def learn(
        cls, variables: list[Variable], frame: Frame, rows: slice | np.ndarray, degree: int
    ) -> tuple[Transform, Inputs]:
        """The transform for some rows of a frame, and those rows' padded inputs."""
        columns, names = _read_inputs(variables, frame)[:, rows], input_names(variables)
        lowest, highest = (np.nan_to_num(end.reduce(columns, axis=1)) for end in (np.fmin, np.fmax))
        with np.errstate(over="ignore"):
            if not np.isfinite(spans := highest - lowest).all():
                raise DataError(f"The values of {names[np.argmax(spans)]!r} are too large.")
        width = len(names) + -len(names) % _INPUT_STEP
        degrees = np.zeros(width, int)
        degrees[: len(names)] = [_highest_power(column, degree) for column in columns]
        sources = np.repeat(np.arange(len(variables)), [len(v.names) for v in variables])
        sources = np.pad(sources, (0, width - len(sources)), constant_values=-1)
        # An input is measured from a typical value, which keeps its sums of squares accurate.
        origins, units = _typical(columns, lowest), np.where(spans > 0, spans, 1)
        ordinal = slice(sum(variable.ordinal for variable in variables))
        origins[ordinal], units[ordinal] = 0, 1
        columns -= origins[:, None]
        columns /= units[:, None]
        transform = cls(InputReader(variables, lowest, highest), names, origins, units, width)
        return transform, Inputs(*_padded(columns, width), degrees, sources)

    @property
    def levels(self) -> tuple[int, ...]:
        """The number of levels of each ordinal input."""
        variables = self.reader.variables
        return tuple(len(v.levels) for v in variables if v.ordinal and v.levels is not None)

    def feature_names(self, ids: np.ndarray) -> list[str]:
        """The names of the features with these numbers: "age", "age^2" or "age:income"."""
        names = self.names
        return [
            {0: f"{names[a]}:{names[b]}", 1: names[a]}.get(power, f"{names[a]}^{power}")
            for a, b, power in zip(*decode(ids, self.width), strict=True)
        ]

    def feature_factors(self, ids: np.ndarray) -> np.ndarray:
        """The inputs that each feature multiplies, (features, 4), with −1 for no more."""
        first, second, power = decode(ids, self.width)
        factors = np.column_stack([first, second, first, first])
        return np.where(np.arange(MAX_DEGREE) < np.where(power, power, 2)[:, None], factors, -1)


def input_names(variables: list[Variable]) -> list[str]:
    """The name of each input of these columns, with the missing-status dummies last."""
    names = [name for variable in variables for name in variable.names]
    return names + [f"missing({variable.name})" for variable in variables if variable.incomplete]


def _read_inputs(variables: list[Variable], frame: Frame) -> np.ndarray:
    """The inputs, (P, rows), with NaN where they are missing."""
    read = [variable.read(frame) for variable in variables]
    gaps = [np.isnan(own[0]) for v, own in zip(variables, read, strict=True) if v.incomplete]
    return np.array([column for own in read for column in own] + gaps, dtype=float)


def _padded(columns: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray | None]:
    """The `values` and `observed` of `Inputs`, from (P, rows)."""
    used, count = columns.shape
    values = aligned_zeros((padded_cases(count, width), width))
    values[:count, :used] = columns.T
    missing = np.isnan(values)
    if not missing.any():
        return values, None
    values[missing] = 0
    return values, 1.0 - missing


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
