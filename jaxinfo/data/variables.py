"""The columns that a formula uses, and reading each as numbers or as labels."""

import ast
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulaic.parser.types import Factor

from jaxinfo.data import cells
from jaxinfo.data.expressions import PANDAS_LOCK, Context, names_in, resolve, tree_of
from jaxinfo.errors import DataError, UnseenLevelError, listing, unknown_name

_FROM_R = {
    "factor": "Write C(x) for a category.",
    "offset": "Enter it as a term, and pin its coefficient at 1 with `fixed`.",
}

type Variables = Mapping[str, pd.Series]


@dataclass(frozen=True)
class Rows:
    """The rows that a part of the formula is evaluated on.

    Attributes:
        names: every column of the data.
        read: gives a column at these rows.
        where: names the cases that some of these rows belong to.
        labelled: columns that hold labels whatever they look like.
    """

    count: int
    names: list[Any]
    read: Callable[[Any], pd.Series]
    where: cells.Where
    labelled: frozenset[Any] = frozenset()


class Reading(NamedTuple):
    """How a factor reads a column.

    Attributes:
        declared: it is categorical or in C(), so its labels may differ in spelling alone.
        categories, ordered: of a categorical column, if code relies on them, as I(size > 'S') does.
    """

    numeric: bool
    declared: bool = False
    categories: tuple[Hashable, ...] | None = None
    ordered: bool = False


def choose_readings(
    factors: Iterable[Factor], rows: Rows, context: Context
) -> dict[Factor, dict[str, Reading]]:
    """How each factor reads each of its columns."""
    available = set(rows.names)
    used = {factor: _columns_of(factor, available, rows, context) for factor in factors}
    names_of = {factor: names_in(factor) for factor in used}
    declared = rows.labelled.union(*(names.declared for names in names_of.values()))
    as_labels = declared.union(*(names.as_labels for names in names_of.values()))

    def reading(name: str, factor: Factor) -> Reading:
        column, names = rows.read(name), names_of[factor]
        if name not in as_labels:
            numeric = cells.is_quantity(column, rows.where)
        else:  # in x + C(x):z, only the second x is a category
            numeric = name not in names.as_labels | rows.labelled and column.dtype.kind in "fiu"
        if numeric or not isinstance(column.dtype, pd.CategoricalDtype):
            return Reading(numeric, name in declared)
        ordered = bool(column.cat.ordered)
        if name in names.computed and (ordered or names.attributes & {"cat", "map"}):
            labels = cells.labels(column, rows.where)[1]
            if cells.is_text(labels):
                return Reading(False, True, tuple(labels), ordered)
        return Reading(False, True)

    return {f: {name: reading(name, f) for name in names} for f, names in used.items()}


def _columns_of(factor: Factor, available: set[Any], rows: Rows, context: Context) -> list[str]:
    if isinstance(tree := tree_of(factor), ast.Name):
        if tree.id not in available:
            raise unknown_name("column", tree.id, rows.names)
        return [tree.id]
    names = names_in(factor)
    roots = {path.split(".")[0] for path in context}
    for name in sorted(names.called | (names.values - available)):
        if name in roots or resolve(name, {}) is not None:
            continue
        if name not in names.called:
            raise unknown_name("column", name, rows.names)
        advice = _FROM_R.get(name, "Define or import it where the fit is called.")
        raise DataError(f"A formula has no {name}(). {advice}")
    return sorted(names.values & available)


def read_variables(factor: Factor, readings: Mapping[str, Reading], rows: Rows) -> Variables:
    """A factor's columns: float64 numbers, or labels with no gaps."""
    names, variables = names_in(factor), {}
    for name, reading in readings.items():
        column = rows.read(name)
        if reading.numeric:
            variables[name] = pd.Series(cells.numbers(column, rows.where), name=name, copy=False)
            continue
        # Code such as region.str.lower() may be there to mend the spelling.
        as_typed = reading.declared or name in names.computed - names.compared
        codes, present = (cells.labels if as_typed else cells.levels)(column, rows.where)
        if reading.categories is not None:
            known = reading.categories
            if not reading.ordered:
                known = tuple(dict.fromkeys([*known, *present]))
            codes = level_positions(name, present, known)[codes]
            values = _categorical(codes, pd.Index(known), reading.ordered)
        elif name in names.computed or present.dtype == bool:
            values = (present.astype(np.int64) if present.dtype.kind in "iu" else present)[codes]
        elif present.dtype.kind in "mM" and not reading.declared:
            values = present[codes]
        else:
            values = _categorical(codes, present, ordered=False)
        variables[name] = pd.Series(values, name=name)
    return variables


def _categorical(codes: np.ndarray, labels: pd.Index, ordered: bool) -> pd.Categorical:
    with PANDAS_LOCK:
        return pd.Categorical.from_codes(codes, labels, ordered)


def level_positions(name: str, labels: Iterable[Hashable], known: Iterable[Hashable]) -> np.ndarray:
    """Where each label stands among the known levels of a factor or column."""
    position = {label: k for k, label in enumerate(known)}
    if unseen := [label for label in labels if label not in position]:
        raise UnseenLevelError(
            f"{name!r} has levels that the model was not fitted on: "
            f"{listing(unseen)}. It knows {listing(position, 12)}."
        )
    return np.array([position[label] for label in labels], np.intp)
