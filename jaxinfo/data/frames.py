"""One view of pandas, polars and Arrow tables: named columns as pandas Series."""

from collections import Counter
from collections.abc import Hashable, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
import pandas as pd

from jaxinfo.errors import DataError, unknown_name


class Columns(NamedTuple):
    """Some columns of a table, by name, and its index."""

    by_name: dict[Hashable, pd.Series]
    labels: pd.Index

    def table(self) -> pd.DataFrame:
        """As a frame."""
        return pd.DataFrame(self.by_name, pd.RangeIndex(len(self.labels)), copy=False).set_axis(
            self.labels
        )


class Frame:
    """A user's table. Columns are converted when asked for, and the table is never changed."""

    def __init__(self, data: Any) -> None:
        if isinstance(data, Mapping):
            try:
                data = pd.DataFrame(data)
            except ValueError as error:
                raise DataError(f"The columns do not make a table: {error}.") from None
        if not isinstance(data, pd.DataFrame):
            native, data = data, nw.from_native(data, pass_through=True)
            if isinstance(data, nw.LazyFrame):
                data = data.collect()
            if not isinstance(data, nw.DataFrame):
                raise DataError(
                    f"Expected a pandas, polars or Arrow table, not {type(native).__name__}."
                    + " Wrap arrays in ji.Arrays for a fit from fit_arrays."
                    * hasattr(native, "ndim")
                )
        elif any(name is not None and name not in data for name in data.index.names):
            # Ids are often kept in the index.
            levels = [name for name in data.index.names if name is not None and name not in data]
            data = data.reset_index(levels).set_axis(data.index)
        if not len(data):
            raise DataError("The data has no rows.")
        self._data = data
        self.names: list[Hashable] = list(data.columns)
        self._copies = Counter(self.names)
        self._read: dict[Hashable, pd.Series] = {}
        self.index = data.index if isinstance(data, pd.DataFrame) else pd.RangeIndex(len(data))

    def __len__(self) -> int:
        return len(self._data)

    def snapshot(self) -> Frame:
        """The table as it is now, whatever the user later does to theirs."""
        if isinstance(self._data, pd.DataFrame):
            return Frame(self._data.copy(deep=False))  # pandas copies on write
        return Frame(self._data.clone().to_native())

    @cached_property
    def finite_floats(self) -> dict[Hashable, np.ndarray]:
        """The float64 columns with no gaps, read at once, since a wide table has thousands."""
        data = self._data
        if not isinstance(data, pd.DataFrame) or len(self._copies) < len(self.names):
            return {}
        floats = data.iloc[:, (data.dtypes == np.float64).to_numpy()]
        rows = floats.to_numpy().T
        whole = np.isfinite(rows).all(axis=1)
        return {
            name: row
            for name, row, ok in zip(floats.columns.to_list(), rows, whole, strict=True)
            if ok
        }

    def columns_read(self) -> Columns:
        """Those that have been asked for, shared and not copied."""
        return Columns(dict(self._read), self.index)

    def values(self, name: Hashable) -> Any:
        """A column as an array."""
        return self.column(name).to_numpy()

    def column(self, name: Hashable) -> pd.Series:
        """A column, indexed by position."""
        if not isinstance(name, Hashable):
            raise DataError(f"Expected a column's name, not {type(name).__name__}.")
        if name not in self._copies:
            raise unknown_name("column", name, self.names)
        if self._copies[name] > 1:
            raise DataError(f"Several columns are named {name!r}. Rename or drop all but one.")
        if name not in self._read:
            self._read[name] = self._convert(name)
        return self._read[name]

    def _convert(self, name: Hashable) -> pd.Series:
        column = self._data[name]
        if isinstance(column, pd.Series):
            index = column.index
            if isinstance(column.dtype, np.dtype) and not column.dtype.isnative:
                return pd.Series(in_native_order(column.to_numpy()), name=name, copy=False)
            by_position = isinstance(index, pd.RangeIndex) and (index.start, index.step) == (0, 1)
            return column if by_position else pd.Series(column.array, name=name, copy=False)
        if isinstance(column.dtype, nw.Decimal):
            column = column.cast(nw.Float64)
        if isinstance(column.dtype, nw.Enum) or (
            column.dtype == nw.Categorical and not column.implementation.is_polars()
        ):
            # The order of the categories is the user's own. That of a polars Categorical is not.
            categories = column.cat.get_categories().to_list()
            return pd.Series(pd.Categorical(column.to_numpy(), categories), name=name)
        return pd.Series(column.to_numpy(), name=name, copy=False)


def in_native_order(values: np.ndarray) -> np.ndarray:
    """The array itself, or a copy if it is big-endian, which JAX and pandas refuse."""
    return values if values.dtype.isnative else values.astype(values.dtype.newbyteorder("="))


def as_frame(data: Any) -> Frame:
    """A user's table, unless it is a `Frame` already."""
    return data if isinstance(data, Frame) else Frame(data)


def as_pandas(frame: Frame) -> pd.DataFrame:
    """Every column of a table."""
    return pd.DataFrame({name: frame.column(name) for name in frame.names}).set_axis(frame.index)
