"""What a saved formula may contain, so that evaluating one runs no code from its file.

It may use columns, literals, operators, the transforms and functions listed here, and the
functions that the user gives to `load`. Nothing listed reads a file, imports, takes a method's
name as text, or gives access to an object's insides.
"""

import ast
import functools
import math
from collections.abc import Callable, Container

import numpy as np
import pandas as pd
from formulaic.parser.types import Factor
from scipy import special

from jaxinfo.data.expressions import Context, dotted, names_in, tree_of, value_names

_NAMES = frozenset({
    "C", "Diff", "Helmert", "I", "Poly", "Sum", "Treatment", "bs", "cc", "center", "cr", "cs",
    "exp", "exp10", "exp2", "hashed", "log", "log10", "log2", "poly", "scale", "standardize",
    "contr.SAS", "contr.custom", "contr.diff", "contr.helmert", "contr.poly", "contr.sum",
    "contr.treatment", "np.e", "np.inf", "np.nan", "np.pi",
    "abs", "bool", "float", "int", "len", "list", "max", "min", "pow", "range", "round", "str",
    "sum",
})  # fmt: skip
_FROM_NUMPY = (
    "arange", "around", "array", "clip", "column_stack", "digitize", "float32", "float64", "int32",
    "int64", "interp", "isclose", "isin", "linspace", "max", "mean", "min", "nan_to_num", "round",
    "select", "sinc", "sum", "where",
)  # fmt: skip
_FROM_PANDAS = ("Timedelta", "Timestamp", "cut", "isna", "notna", "to_datetime", "to_numeric")
_ATTRIBUTES = frozenset({
    "abs", "add", "astype", "between", "clip", "div", "eq", "fillna", "floordiv", "ge", "gt",
    "isin", "isna", "le", "lt", "map", "mask", "mod", "mul", "ne", "notna", "pow", "replace",
    "round", "sub", "to_numpy", "truediv", "values", "where",
    "cat", "codes",
    "str", "casefold", "contains", "count", "endswith", "fullmatch", "len", "lower", "match",
    "slice", "split", "startswith", "strip", "title", "upper", "zfill",
    "dt", "day", "day_name", "day_of_week", "day_of_year", "dayofweek", "dayofyear", "days", "hour",
    "minute", "month", "month_name", "quarter", "total_seconds", "weekday", "year",
})  # fmt: skip
_SYNTAX = (
    ast.BinOp, ast.BoolOp, ast.Call, ast.Compare, ast.Constant, ast.Dict, ast.IfExp, ast.List,
    ast.Load, ast.Set, ast.Slice, ast.Starred, ast.Subscript, ast.Tuple, ast.UnaryOp, ast.boolop,
    ast.cmpop, ast.operator, ast.unaryop,
)  # fmt: skip


@functools.cache
def library_functions() -> frozendict[str, Callable[..., object]]:
    """The functions that a saved formula may use under any name, by their own full names."""
    chosen = {
        np: _FROM_NUMPY,
        pd: _FROM_PANDAS,
        special: (),
        math: ("ceil", "erf", "exp", "floor", "log", "log10", "log1p", "log2", "pow", "sqrt"),
    }
    return frozendict({
        f"{module.__name__}.{name}": function
        for module, names in chosen.items()
        for name, function in sorted(vars(module).items())
        if name in names or (isinstance(function, np.ufunc) and not name.startswith("_"))
    })  # fmt: skip


def is_listed(path: str) -> bool:
    """Whether every saved formula may use this dotted name."""
    root, _, attribute = path.partition(".")
    return path in _NAMES or (root == "np" and f"numpy.{attribute}" in library_functions())


def possible_columns(outcome: Factor, context: Context) -> frozenset[str]:
    """The names on a formula's left side to hold to the rules for columns.

    Which of them are columns depends on the data. Only an owner such as `math` in math.pi is
    exempt, and only if a column of that name would have none of its attributes.
    """
    owned = [path.split(".")[:2] for path in context if "." in path]
    risky = {owner for owner, name in owned if name.startswith("_") or hasattr(pd.Series, name)}
    return names_in(outcome).values - ({owner for owner, _ in owned} - risky)


def forbidden_in(factor: Factor, columns: Container[str], context: Context) -> str | None:
    """The first thing in a factor that a saved formula may not contain, if there is one."""
    tree = tree_of(factor)
    column_nodes = {name for name in value_names(tree) if name.id in columns}

    def first_in(node: ast.AST) -> str | None:
        path = dotted(node)
        is_outside = path is not None and column_nodes.isdisjoint(ast.walk(node))
        if node in column_nodes or (path and is_outside and (path in context or is_listed(path))):
            return None
        match node:
            case ast.Attribute(owner, attribute):
                allowed = attribute in _ATTRIBUTES and first_in(owner) is None
                return None if allowed else ast.unparse(node)
            case ast.keyword(name, value):
                unsafe = name is None or name.startswith("_") or name in ("out", "inplace")
                return ast.unparse(node) if unsafe else first_in(value)
        if not isinstance(node, _SYNTAX):
            return ast.unparse(node)
        return next(filter(None, map(first_in, ast.iter_child_nodes(node))), None)

    return first_in(tree)
