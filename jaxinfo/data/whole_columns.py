"""Finding factors, such as I(x > x.median()), whose value in a row depends on the other rows.

Such a factor would mean something else in new data. Most are settled by their syntax. The rest,
such as a user's own function, are evaluated again on small parts of the data.
"""

import ast
import itertools
from collections.abc import Callable, Container, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxinfo.data.expressions import TRANSFORMS, Context, dotted, free_names, is_stateful, resolve
from jaxinfo.data.variables import Variables
from jaxinfo.errors import DataError

type Fields = Mapping[str | None, pd.Series]
"""A factor's values: one series under None, or several by name, as for a spline."""

_SAMPLE_ROWS = 64
_ACROSS_ROWS = frozenset({
    "argsort", "average", "bfill", "cummax", "cummin", "cumprod", "cumsum", "diff", "duplicated",
    "ewm", "expanding", "ffill", "gradient", "groupby", "lag", "len", "max", "mean", "median",
    "min", "mode", "nanmax", "nanmean", "nanmedian", "nanmin", "nanpercentile", "nanquantile",
    "nanstd", "nunique", "pct_change", "percentile", "prod", "ptp", "qcut", "quantile", "rank",
    "roll", "rolling", "sem", "shift", "sort", "std", "sum", "value_counts", "var",
})  # fmt: skip
_LIBRARIES = ("builtins", "formulaic", "numpy", "pandas")


class Syntax(NamedTuple):
    """What an expression's syntax tells, given which names are columns."""

    columns: Container[str]
    context: Context

    def is_by_row(self, node: ast.AST) -> bool:
        """Whether a row's value surely depends on that row alone."""
        match node:
            case ast.Constant():
                return True
            case ast.Name(name) if name in self.columns:
                return True
            case ast.Name() | ast.Attribute() if path := self._outside(node):
                return np.isscalar(resolve(path, self.context))
            case ast.UnaryOp(_, operand):
                return self.is_by_row(operand)
            case ast.BinOp(left, operator, right) | ast.Compare(left, [operator], [right]):
                by_element = not isinstance(operator, ast.MatMult | ast.In | ast.NotIn)
                return by_element and self.is_by_row(left) and self.is_by_row(right)
            case ast.Call(_, [first, *others], options):
                function = self._function(node)
                if _is_transform(function):
                    return self.is_by_row(first) and not any(map(self._varies, others + options))
                by_element = isinstance(function, np.ufunc) and function.signature is None
                by_element |= function is np.where and len(others) == 2
                return by_element and not options and all(map(self.is_by_row, node.args))
        return False

    def is_across_rows(self, node: ast.AST) -> bool:
        """Whether a summary, ranking or shift of a whole column surely enters the value."""
        children = list(ast.iter_child_nodes(node))
        match node:
            case ast.Lambda() | ast.ListComp() | ast.GeneratorExp():
                return False
            case ast.Call(_, [first, *_]) if _is_transform(self._function(node)):
                children = [first]  # its options, such as knots, are learnt once
            case ast.Call(keywords=options) if any(option.arg == "axis" for option in options):
                pass
            case ast.Call(ast.Attribute(owner, name)) if name in _ACROSS_ROWS and self._is_column(
                owner
            ):
                return True
            case ast.Call(_, [first, *_]) if self._is_column(first):
                function = self._function(node)
                library = str(getattr(function, "__module__", None)).split(".")[0]
                if library in _LIBRARIES and getattr(function, "__name__", None) in _ACROSS_ROWS:
                    return True
        return any(map(self.is_across_rows, children))

    def _varies(self, node: ast.AST) -> bool:
        return any(name.id in self.columns for name in free_names(node))

    def _is_column(self, node: ast.AST) -> bool:
        return self._varies(node) and self.is_by_row(node)

    def _outside(self, node: ast.AST) -> str | None:
        return None if self._varies(node) else dotted(node)

    def _function(self, call: ast.Call) -> object:
        path = call.func.id if isinstance(call.func, ast.Name) else self._outside(call.func)
        return resolve(path, self.context) if path else None


def _is_transform(function: object) -> bool:
    """Whether this is I(), C(), or a built-in transform that keeps what it learns."""
    built_in = any(function is transform for transform in TRANSFORMS.values())
    return built_in and (is_stateful(function) or function in (TRANSFORMS["I"], TRANSFORMS["C"]))


def sample_rows(count: int) -> np.ndarray:
    """A few positions, spread evenly."""
    return np.linspace(0, count - 1, min(count, _SAMPLE_ROWS)).astype(np.intp)


def at_rows[Key](columns: Mapping[Key, pd.Series], rows: np.ndarray) -> dict[Key, pd.Series]:
    """Copies of some rows, indexed from 0 as new data would be."""
    return {name: column.take(rows).reset_index(drop=True) for name, column in columns.items()}


def differs_in_parts(
    evaluate: Callable[[Variables], Fields], variables: Variables, whole: Fields
) -> bool:
    """Whether some rows get other values on their own than in the whole data.

    A part on which the expression fails tells nothing, unless it fails on all of them.
    """
    trials = ((at_rows(variables, rows), at_rows(whole, rows)) for rows in _parts(variables, whole))
    evaluated = False
    for part, expected in itertools.chain(trials, _outliers(evaluate, variables)):
        try:
            if not agree(evaluate(part), expected):
                return True
        except DataError:
            continue
        evaluated = True
    return not evaluated


def _parts(variables: Variables, whole: Fields) -> Iterator[np.ndarray]:
    """For each column: its extremes, alone and together, and a sample's lower and upper halves.

    They are picked by value, so that no order of the rows hides a cut-off or a summary.
    """
    first = next(iter(whole.values()))
    sample = sample_rows(len(first))
    yield sample[::-1]
    for column in [*variables.values(), first]:
        ordinal = column.to_numpy() if column.dtype.kind in "fiubmM" else pd.factorize(column)[0]
        extremes = np.array([ordinal.argmin(), ordinal.argmax()])
        yield from (extremes[:1], extremes[1:], extremes)
        if column is not first and len(sample) > 1:
            yield from np.array_split(sample[np.argsort(ordinal[sample])], 2)


def _outliers(
    evaluate: Callable[[Variables], Fields], variables: Variables
) -> Iterator[tuple[Variables, Fields]]:
    """Made-up rows far outside the data, each with the value that it gets among real ones.

    They show up a term, such as clipping at three deviations, that left the real rows alone.
    """
    for name, column in variables.items():
        if column.dtype != np.float64:
            continue
        least, greatest = column.to_numpy().min(), column.to_numpy().max()
        for far in (least - 10 * (greatest - least), greatest + 10 * (greatest - least)):
            part = at_rows(variables, np.append(0, sample_rows(len(column))))
            part[name] = pd.Series(np.append(far, part[name][1:]), name=column.name)
            try:
                yield at_rows(part, np.array([0])), at_rows(evaluate(part), np.array([0]))
            except DataError:
                continue


def agree(actual: Fields, expected: Fields) -> bool:
    """Whether two evaluations are the same but for rounding."""
    return actual.keys() == expected.keys() and all(
        _same(actual[name].to_numpy(), expected[name].to_numpy()) for name in expected
    )


def _same(actual: np.ndarray, expected: np.ndarray) -> bool:
    if actual.dtype.kind == "f" and expected.dtype.kind == "f":
        rounding = np.sqrt(np.finfo(expected.dtype).eps)
        size = np.abs(expected[np.isfinite(expected)]).max(initial=0)
        return np.allclose(actual, expected, rounding, 1e-4 * rounding * size, equal_nan=True)
    missing = pd.isna(expected)
    return np.array_equal(pd.isna(actual), missing) and (
        actual[~missing].tolist() == expected[~missing].tolist()
    )
