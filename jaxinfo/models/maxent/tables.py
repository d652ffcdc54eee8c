"""Contingency tables: which cells there are, and which of them a fit leaves empty."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
lazy from scipy import linalg, optimize, sparse

from jaxinfo.data import cells
from jaxinfo.data.frames import Frame, as_pandas
from jaxinfo.data.layouts import naming
from jaxinfo.errors import DataError, listing
from jaxinfo.memory import require_memory

# Dimensions whose rows fill less of their grid than this may fix another column by accident.
_MOSTLY_FILLED = 2 / 3
_ROUNDING = 1e-9


class _Variable(NamedTuple):
    """A column's codes by row, its levels, and whether the formula reads it as a number."""

    codes: np.ndarray
    levels: pd.Index
    numeric: bool

    @property
    def is_score(self) -> bool:
        """A number with two values is as likely to be a label."""
        return self.numeric and len(self.levels) > 2


@dataclass(frozen=True)
class Table:
    """The rows that the user gave, followed by one for each cell that had none.

    Attributes:
        dimensions: the columns whose levels are crossed; empty if each row is a cell.
        cell_of_row: each row's cell, numbered from 0.
        counts, prior: by row.
    """

    frame: Frame
    dimensions: list[Hashable]
    cell_of_row: np.ndarray
    counts: np.ndarray
    prior: np.ndarray

    def by_cell(self, values: np.ndarray) -> np.ndarray:
        """The sum over each cell's rows."""
        return np.bincount(self.cell_of_row, values)

    @cached_property
    def labels(self) -> pd.Index:
        """Of the cells."""
        if not self.dimensions:
            return self.frame.index
        rows = np.unique(self.cell_of_row, return_index=True)[1]
        levels = [self.frame.column(name).iloc[rows] for name in self.dimensions]
        return pd.MultiIndex.from_arrays(levels) if len(levels) > 1 else pd.Index(levels[0])


def complete_table(
    frame: Frame,
    numeric: Mapping[str, bool],
    dimensions: Sequence[Hashable] | None,
    counts: np.ndarray,
    prior: np.ndarray,
    width: int,
) -> Table:
    """Every combination of the dimensions' levels is a cell, with a count of zero if it has no row.

    Args:
        numeric: for each of the formula's variables, whether it is read as numbers.
        dimensions: None to take them from those variables.
        width: the number of the design's columns, for the size guard.
    """
    where = naming("row", frame.index)
    numbers = {name for name in numeric if numeric[name]}
    variables: dict[Hashable, _Variable] = {
        name: _Variable(*cells.labels(frame.column(name), where), name in numbers)
        for name in dict.fromkeys([*numeric, *(dimensions or ())])
    }
    if dimensions is None:
        dimensions = sorted(_dimensions(variables), key=frame.names.index)
    crossed = list(dict.fromkeys(dimensions))
    if not crossed:
        return Table(frame, [], np.arange(len(frame)), counts, prior)
    shape = [len(variables[name].levels) for name in crossed]
    size = math.prod(shape)
    require_memory(
        size * (width + len(frame.names) + len(shape)),
        f"The {size:,} cells of {listing(crossed)}",
        "Group some levels, or name the table's `dimensions`.",
    )
    cell_of_row = np.ravel_multi_index([variables[name].codes for name in crossed], shape)
    rows_in_cell = np.bincount(cell_of_row, minlength=size)
    absent = np.flatnonzero(rows_in_cell == 0)
    possible = prior > 0
    if np.ptp(prior[possible]) == 0:
        # Such a prior only says which cells are possible, however many rows each is split into.
        shares = possible / np.maximum(np.bincount(cell_of_row, possible), 1)[cell_of_row]
        prior = np.append(shares, np.ones(len(absent)))
    if len(absent):
        codes = dict(zip(crossed, np.unravel_index(absent, shape), strict=True))
        frame = _with_cells(frame, variables, codes)
        if len(prior) < len(frame):
            raise DataError(
                f"The prior has no value for the cells that have no row: "
                f"{listing(frame.index[len(prior) :])}. Add them, with a count of zero."
            )
    cell_of_row, counts = np.append(cell_of_row, absent), np.pad(counts, (0, len(absent)))
    return Table(frame, crossed, cell_of_row, counts, prior)


def _dimensions(variables: dict[Hashable, _Variable]) -> list[Hashable]:
    """The variables, less those that only describe the cells of the others, as scores do."""
    kept = dict(variables)
    for name in sorted(kept, key=lambda n: (not kept[n].numeric, -len(kept[n].levels))):
        if _describes(kept[name], [other for key, other in kept.items() if key != name]):
            del kept[name]
    # The margin of one label fixes all of its cells, so only its rows are left to compare.
    lone_label = len(kept) == 1 and not any(variable.numeric for variable in kept.values())
    return [] if lone_label else list(kept)


def _describes(variable: _Variable, others: list[_Variable]) -> bool:
    if not others:
        return False
    combinations = _combinations(others)
    if not _is_fixed_by(variable.codes, combinations):
        return False
    if variable.is_score or (len(others) == 1 and others[0].is_score):
        return True
    # Labels that match one to one are a table whose counts all lie on its diagonal.
    twins = any(
        _is_fixed_by(variable.codes, other.codes) and _is_fixed_by(other.codes, variable.codes)
        for other in others
    )
    if len(others) == 1 or (twins and not variable.numeric):
        return False
    grid = math.prod(len(other.levels) for other in others)
    return variable.numeric or int(combinations.max()) + 1 > _MOSTLY_FILLED * grid


def _combinations(variables: list[_Variable]) -> np.ndarray:
    codes = variables[0].codes
    for variable in variables[1:]:
        codes = pd.factorize(codes * len(variable.levels) + variable.codes)[0]
    return codes


def _lookup(codes: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """For each key, the code in one of its rows."""
    table = np.zeros(keys.max() + 1, codes.dtype)
    table[keys] = codes
    return table


def _is_fixed_by(codes: np.ndarray, keys: np.ndarray) -> bool:
    return bool((_lookup(codes, keys)[keys] == codes).all())


def _with_cells(
    frame: Frame, variables: dict[Hashable, _Variable], codes: dict[Hashable, np.ndarray]
) -> Frame:
    """With a row for each of these cells, labelled by its levels."""
    labels = pd.MultiIndex.from_arrays([variables[n].levels[c] for n, c in codes.items()])
    given = as_pandas(frame).reset_index(drop=True)
    table = given.reindex(range(len(given) + len(labels)))
    for name, variable in variables.items():
        keys = (key for key in codes if _is_fixed_by(variable.codes, variables[key].codes))
        if (key := name if name in codes else next(keys, None)) is None:
            raise DataError(
                f"{name!r} has no value for the cells of {listing(codes)} that have no row: "
                f"{listing(labels)}. Add them with a count of zero, or name the `dimensions`."
            )
        like = _lookup(np.arange(len(given)), variables[key].codes)[codes[key]]
        table[name] = pd.concat([given[name], given[name].iloc[like]], ignore_index=True)
    return Frame(table.set_axis(frame.index.to_flat_index().append(labels.to_flat_index())))


def emptied_rows(columns: list[np.ndarray], counted: np.ndarray, empty: np.ndarray) -> np.ndarray:
    """The `empty` rows to which the margins leave no probability, as a margin of zero does.

    They are those that some combination of the columns lowers, while it raises none and leaves
    the `counted` rows level (Fienberg and Rinaldo's facial set).
    """
    emptied = np.zeros(len(empty), dtype=bool)
    if not (columns and empty.any()):
        return emptied
    features = np.column_stack(columns)
    features -= features[np.argmax(counted)]
    features /= np.maximum(np.abs(features).max(axis=0), 1e-300)
    level = linalg.null_space(np.linalg.qr(features[counted], mode="r"), rcond=_ROUNDING)
    moves = features[empty] @ level
    movable = np.abs(moves).max(axis=1, initial=0) > _ROUNDING
    if movable.any():
        moves = moves[movable]
        first, kinds = np.unique(moves.round(8), axis=0, return_index=True, return_inverse=True)[1:]
        # An orthonormal basis drops the directions that only rounding gives a length.
        basis = linalg.orth(moves[first], rcond=_ROUNDING)
        count, directions = basis.shape
        falls = optimize.linprog(
            np.append(np.zeros(directions), -np.ones(count)),
            sparse.hstack([sparse.csr_array(basis), sparse.eye_array(count)]),
            np.zeros(count),
            bounds=[(None, None)] * directions + [(0, 1)] * count,
        ).x[directions:]
        emptied[np.flatnonzero(empty)[movable]] = falls[kinds] > 0.5
    return emptied
