"""One factor of a formula: what it learns from the training rows, and its values."""

import ast
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulaic.parser.types import Factor
from formulaic.transforms.contrasts import Contrasts, CustomContrasts, TreatmentContrasts

from jaxinfo.data import cells
from jaxinfo.data.expressions import (
    Category,
    Context,
    State,
    as_code,
    evaluate,
    evaluating,
    tree_of,
)
from jaxinfo.data.formulas import has_owner, outside_paths
from jaxinfo.data.variables import (
    Reading,
    Rows,
    Variables,
    choose_readings,
    level_positions,
    read_variables,
)
from jaxinfo.data.whole_columns import (
    Fields,
    Syntax,
    agree,
    at_rows,
    differs_in_parts,
    sample_rows,
)
from jaxinfo.errors import DataError

type Field = str | int | tuple[float, ...] | None
"""One column of a factor. Of numbers: its name, or None for the only one. Of a category: the
position of the level that it marks, or a contrast's weight for each level."""

type Values = np.ndarray | Mapping[str | None, np.ndarray]
"""A category's codes, or numbers by field."""


@dataclass(frozen=True)
class FittedFactor:
    """What a factor needs to give new rows the values that they would have had in training.

    Attributes:
        readings: by column.
        levels: None if the factor is not a category.
        whole_column: a row's value depends on the other rows, so new data is refused.
        witness: a few rows and their values, to notice that a user's function has changed.
    """

    factor: Factor
    readings: Mapping[str, Reading]
    context: Context
    states: tuple[State, ...] = ()
    levels: tuple[Hashable, ...] | None = None
    whole_column: bool = False
    witness: tuple[Variables, Fields] | None = None

    def values(self, rows: Rows) -> Values:
        """For new data."""
        if self.whole_column:
            raise whole_column_error(self.factor)
        if self.witness and not agree(self._fields(self.witness[0]), self.witness[1]):
            raise DataError(
                f"{self.factor.expr!r} no longer gives the values that it was fitted with: "
                "something that its function uses has changed. Restore that, or fit again."
            )
        fields = self._fields(read_variables(self.factor, self.readings, rows))
        if self.levels is None:
            return _numbers(self.factor, fields)
        codes, present = _labels(self.factor, fields, rows)
        return level_positions(self.factor.expr, present, self.levels)[codes]

    def _fields(self, variables: Variables) -> Fields:
        value = evaluate(self.factor, variables, self.context, self.states)[0]
        return _by_field(self.factor, value, variables)


class Trained(NamedTuple):
    """A factor on the training rows.

    Attributes:
        spans_intercept: its columns sum to a constant, so one may be redundant.
        contrasts: as given to C().
    """

    fitted: FittedFactor
    values: Values
    spans_intercept: bool
    contrasts: Any = None

    def fields(self, reduced: bool) -> list[tuple[str, Field]]:
        """The name and field of each column; if `reduced`, without the redundant one."""
        name, levels = self.fitted.factor.expr, self.fitted.levels
        if levels is None:
            fields = list(self.values)[reduced:]
            return [(name if key is None else f"{name}[{key}]", key) for key in fields]
        if reduced and len(levels) == 1:
            return []
        with evaluating(self.fitted.factor):
            contrasts, order = _contrasts(self.contrasts), list(levels)
            shown = contrasts.get_coding_column_names(order, reduced)
            pattern = contrasts.get_factor_format(order, reduced)
            if isinstance(contrasts, TreatmentContrasts):
                fields = level_positions(name, shown, levels).tolist()
            else:
                matrix = contrasts.get_coding_matrix(order, reduced).to_numpy(np.float64)
                fields = list(map(tuple, matrix.T.tolist()))
        names = (pattern.format(name=name, field=label) for label in shown)
        return list(zip(names, fields, strict=True))


def column_of(values: Values, field: Field) -> np.ndarray:
    """One column of a factor: float64, or bool for a level."""
    if isinstance(field, int):
        return np.asarray(values) == field
    return np.take(field, np.asarray(values)) if isinstance(field, tuple) else values[field]


def whole_column_error(factor: Factor) -> DataError:
    """The error for a factor whose value in a row depends on the other rows."""
    return DataError(
        f"{factor.expr!r} uses the whole column, so it would mean something else in other "
        "data. Use center() or scale(), put a cut-off in a variable, or make it a column first."
    )


def train(factor: Factor, readings: Mapping[str, Reading], rows: Rows, context: Context) -> Trained:
    """Learn a factor's levels and transforms from the training rows."""
    variables = read_variables(factor, readings, rows)
    paths = outside_paths(factor, readings)
    context = {k: v for k, v in context.items() if any(p == k or has_owner(p, [k]) for p in paths)}
    value, states = evaluate(factor, variables, context)
    fields = _by_field(factor, value, variables)
    fitted = _with_dependence(FittedFactor(factor, readings, context, states), variables, fields)
    if not isinstance(value, Category):
        if len(fields) > 1 or all(column.dtype.kind in "fiub" for column in fields.values()):
            spans = getattr(
                getattr(value, "__formulaic_metadata__", None), "spans_intercept", False
            )
            return Trained(fitted, _numbers(factor, fields), spans)
        if any(column.dtype.kind in "mM" for column in fields.values()):
            raise DataError(
                f"{factor.expr!r} holds dates or durations. Convert it to a number, "
                f"or write C({as_code(factor)}) to treat each value as a category."
            )
        value = Category(value)
    codes, present = _labels(factor, fields, rows)
    with evaluating(factor):
        levels = tuple(present if value.levels is None else value.levels)
    codes = level_positions(factor.expr, present, levels)[codes]
    return Trained(replace(fitted, levels=levels), codes, value.spans_intercept, value.contrasts)


def _with_dependence(fitted: FittedFactor, variables: Variables, fields: Fields) -> FittedFactor:
    """The factor, marked if it uses the whole column, and with a witness if it may change."""
    syntax, tree = Syntax(variables, fitted.context), tree_of(fitted.factor)
    if syntax.is_by_row(tree):
        return fitted
    if syntax.is_across_rows(tree) or differs_in_parts(fitted._fields, variables, fields):
        return replace(fitted, states=(), whole_column=True)
    if not any(map(callable, fitted.context.values())):
        return fitted
    sample = sample_rows(len(next(iter(fields.values()))))
    return replace(fitted, witness=(at_rows(variables, sample), at_rows(fields, sample)))


def evaluate_outcome(factor: Factor, rows: Rows, context: Context) -> pd.Series:
    """The left side of a formula, which may be an expression."""
    if isinstance(tree := tree_of(factor), ast.Name):
        return rows.read(tree.id)
    return _outcome(factor, rows, context)[0]


def outcome_uses_whole_column(factor: Factor, rows: Rows, context: Context) -> bool:
    """Whether the left side of a formula would mean something else in other data."""
    if isinstance(tree_of(factor), ast.Name):
        return False
    column, variables, states = _outcome(factor, rows, context)
    # Nothing that the left side learns is kept, so center(y) counts too.
    fitted = FittedFactor(factor, {}, context)
    return bool(states) or _with_dependence(fitted, variables, {None: column}).whole_column


def _outcome(
    factor: Factor, rows: Rows, context: Context
) -> tuple[pd.Series, Variables, tuple[State, ...]]:
    variables = read_variables(factor, choose_readings([factor], rows, context)[factor], rows)
    value, states = evaluate(factor, variables, context)
    return _only(factor, _by_field(factor, value, variables)), variables, states


def _by_field(factor: Factor, value: Any, variables: Variables) -> Fields:
    """Whatever an expression gave, as series with a value for each row."""
    value = value.data if isinstance(value, Category) else value
    names = getattr(getattr(value, "__formulaic_metadata__", None), "column_names", None)
    value = getattr(value, "__wrapped__", value)  # formulaic's transforms return a proxy
    if not variables:
        raise DataError(f"{factor.expr!r} uses no column of the data.")
    count = len(next(iter(variables.values())))
    with evaluating(factor):
        if not isinstance(value, Mapping | pd.DataFrame) and np.ndim(value) == 2:
            value = pd.DataFrame(np.asarray(value), columns=names, copy=False)
        several = isinstance(value, Mapping | pd.DataFrame)
        columns = {str(k): v for k, v in value.items()} if several else {None: value}
        if not columns or any(np.shape(column) != (count,) for column in columns.values()):
            raise DataError(f"{factor.expr!r} must give one value for each row.")
        return {key: _series(column, factor.expr) for key, column in columns.items()}


def _series(column: Any, name: str) -> pd.Series:
    if isinstance(column, pd.Series):
        column = column.array
    elif not isinstance(column, list | pd.Index | pd.api.extensions.ExtensionArray):
        column = np.asarray(column)
    return pd.Series(column, name=name, copy=False)


def _only(factor: Factor, fields: Fields) -> pd.Series:
    if len(fields) > 1:
        raise DataError(f"{factor.expr!r} must give one column, not {len(fields)}.")
    return next(iter(fields.values()))


def _labels(factor: Factor, fields: Fields, rows: Rows) -> tuple[np.ndarray, pd.Index]:
    return cells.labels(_only(factor, fields), rows.where)


def _numbers(factor: Factor, fields: Fields) -> Values:
    with evaluating(factor):
        return {key: column.to_numpy(np.float64, na_value=np.nan) for key, column in fields.items()}


def _contrasts(given: Any) -> Contrasts:
    if given is None:
        return TreatmentContrasts()
    given = given() if isinstance(given, type) else given
    return given if isinstance(given, Contrasts) else CustomContrasts(given)
