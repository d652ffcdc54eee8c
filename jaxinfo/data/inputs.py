"""Reading a raw frame's columns as RELR's inputs, with their gaps, levels and orders."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from jaxinfo.data import cells
from jaxinfo.data.frames import Frame
from jaxinfo.data.layouts import naming, outcome_labels, recode
from jaxinfo.errors import DataError, listing, unknown_name
from jaxinfo.memory import require_memory

type Orders = Sequence[Hashable] | Mapping[Hashable, Sequence[Any]]
_FEWEST_IDS = 20


@dataclass(frozen=True)
class Variable:
    """How one column is read.

    Attributes:
        levels: None for a number.
        ordinal: the levels are in order, and give one input of codes, not a dummy each.
        incomplete: it had gaps in training, and so has a missing-status dummy.
    """

    name: Hashable
    levels: pd.Index | None
    ordinal: bool
    incomplete: bool

    @property
    def names(self) -> list[str]:
        """Of its inputs, without the missing-status dummy."""
        if self.levels is None or self.ordinal:
            return [str(self.name)]
        return [f"{self.name}[{level}]" for level in self.levels]

    def read(self, frame: Frame) -> list[np.ndarray]:
        """Its inputs, with NaN where the column is missing."""
        if self.levels is None and self.name in frame.finite_floats:
            return [frame.finite_floats[self.name]]
        column, present, where = _present(frame, self.name)
        if self.levels is None:
            found = [cells.numbers(column, where) if len(column) else np.zeros(0)]
        else:
            codes = _codes(column, self.levels, where) if len(column) else np.zeros(0)
            found = [codes] if self.ordinal else [codes == k for k in range(len(self.levels))]
        if present is None:
            return found
        whole = np.full((len(found), len(frame)), np.nan)
        whole[:, present] = found
        return list(whole)


def learn_variables(
    frame: Frame, names: Iterable[Hashable], categorical: Sequence[Hashable], ordinal: Orders
) -> list[Variable]:
    """Each column's kind and levels, with the ordinal ones first."""
    names = list(names)
    for name in [*categorical, *ordinal]:
        if name not in names:
            raise unknown_name("feature", name, names)
    variables = [_learn(frame, name, name in categorical, ordinal) for name in names]
    widest = max(variables, key=lambda variable: len(variable.names))
    count = sum(len(variable.names) for variable in variables)
    advice = f"{widest.name!r} has {len(widest.names):,} levels: is it an id?"
    require_memory(3 * len(frame) * count, f"{len(frame):,} rows × {count:,} inputs", advice)
    return sorted(variables, key=lambda variable: not variable.ordinal)


def read_classes(frame: Frame, name: Hashable, ordered: Any) -> tuple[np.ndarray, pd.Index]:
    """The outcome's codes, and its classes in order."""
    column, where = frame.column(name), naming("row", frame.index)
    codes, found = outcome_labels(column, where)
    if len(found) < 2:
        raise DataError(f"The outcome {name!r} has only one class, {listing(found.to_list())}.")
    if ordered is not None and not isinstance(ordered, bool):
        classes = _in_order(name, ordered)
        positions = recode(found, classes, f"The outcome {name!r} has classes not in `ordered`.")
        return np.argsort(np.argsort(positions))[codes], classes[np.sort(positions)]
    declared = isinstance(column.dtype, pd.CategoricalDtype) and column.cat.ordered
    if len(found) > 2 and not (declared if ordered is None else ordered):
        raise DataError(
            f"The outcome {name!r} has {len(found):,} classes ({listing(found.to_list())}). If "
            "they are in order, list them from lowest to highest as `ordered`. If not, use "
            "fit_logit."
        )
    if len(found) > 2 and cells.is_text(column):
        raise DataError(f"The order of {name!r} is not known. List its classes as `ordered`.")
    return codes, found


def _present(frame: Frame, name: Hashable) -> tuple[pd.Series, np.ndarray | None, cells.Where]:
    """The cells that are not missing or blank, and their rows if that is not all of them."""
    column = frame.column(name)
    missing = pd.isna(column.values)
    if cells.is_text(column):
        missing = missing | (column.astype(str).str.strip() == "").to_numpy()
    if not missing.any():
        return column, None, naming("row", frame.index)
    present = np.flatnonzero(~missing)
    return column.iloc[present], present, naming("row", frame.index, present)


def _codes(column: pd.Series, levels: pd.Index, where: cells.Where) -> np.ndarray:
    codes, found = cells.labels(column, where)
    fault = f"Column {column.name!r} has levels that the model was not fitted on."
    return recode(found, levels, fault)[codes]


def _in_order(name: Hashable, levels: Any) -> pd.Index:
    if isinstance(levels, str | set) or pd.Index(list(levels)).has_duplicates:
        raise DataError(f"The order of {name!r} must be a list of distinct levels.")
    return pd.Index(list(levels))


def _learn(frame: Frame, name: Hashable, categorical: bool, ordinal: Orders) -> Variable:
    if name in frame.finite_floats and not (categorical or name in ordinal):
        return Variable(name, None, False, False)
    column, present, where = _present(frame, name)
    incomplete = present is not None
    if not len(column) or (column.dtype.kind in "fiub" and not (categorical or name in ordinal)):
        return Variable(name, None, False, incomplete)
    if isinstance(ordinal, Mapping) and name in ordinal:
        return Variable(name, _in_order(name, ordinal[name]), True, incomplete)
    if isinstance(column.dtype, pd.CategoricalDtype) and not categorical:
        if column.cat.ordered or name in ordinal:
            return Variable(name, column.cat.categories, True, incomplete)
        categorical = True
    if not (categorical or name in ordinal) and cells.is_quantity(column, where):
        return Variable(name, None, False, incomplete)
    codes, found = cells.labels(column, where)
    if name in ordinal and cells.is_text(found):
        raise DataError(f"The order of {name!r} is not known. Give ordinal={{{name!r}: [...]}}.")
    if categorical or name in ordinal:
        return Variable(name, found, name in ordinal, incomplete)
    if found.dtype.kind in "mM":
        raise DataError(f"Column {name!r} holds dates. Convert it to a number, or leave it out.")
    if found.dtype == bool:
        return Variable(name, None, False, incomplete)
    if len(found) == len(column) >= _FEWEST_IDS:
        raise DataError(
            f"Column {name!r} has a different label in every row, like an id. "
            "Leave it out of `features`."
        )
    cells.refuse_respellings(column, codes, found)
    return Variable(name, found, False, incomplete)
