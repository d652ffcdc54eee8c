"""Parsing formulas of up to three parts, and finding the names that they use."""

import ast
import functools
import importlib
import re
import sys
from collections.abc import Hashable, Iterable, Mapping
from types import ModuleType
from typing import Any, NamedTuple

import formulaic
from formulaic.errors import FormulaicError
from formulaic.parser.types import Factor, Term
from formulaic.utils.code import sanitize_variable_names

from jaxinfo.errors import DataError

_TERMINAL_COLOURS = re.compile(r"\x1b\[[\d;]*m|[⧛⧚]")
_CONSTANTS = (ModuleType, int, float, str, list, tuple, dict, set, frozenset, range)


class Part(NamedTuple):
    """The terms between two bars, and whether they come with an intercept."""

    terms: tuple[Term, ...]
    intercept: bool


class Formula(NamedTuple):
    """A parsed formula. `outcome` is None when it has no left side."""

    text: str
    outcome: Factor | None
    parts: tuple[Part, ...]


class Names(NamedTuple):
    """The names in a factor: all of them, those used as labels, and those used in expressions."""

    every: frozenset[str]
    as_labels: frozenset[str]
    computed: frozenset[str]


def parse_formula(text: str, columns: Iterable[Hashable]) -> Formula:
    """Parse `text`, in which a dot stands for `columns`, less the outcome."""
    if not isinstance(text, str):
        raise DataError(
            f"The first argument must be a formula, such as 'choice ~ cost', "
            f"not {type(text).__name__}."
        )
    return _parse(text, tuple(name for name in columns if isinstance(name, str)))


@functools.lru_cache(maxsize=64)
def _parse(text: str, columns: tuple[str, ...]) -> Formula:
    try:
        parsed: Any = formulaic.Formula(
            re.sub(r"~\s*\|", "~ 1 |", text),
            _context={"__formulaic_variables_available__": columns},
        )
    except (FormulaicError, SyntaxError) as error:
        reason = " ".join(_TERMINAL_COLOURS.sub("", str(error)).split())
        raise DataError(f"Cannot read the formula {text!r}: {reason}") from None
    left = getattr(parsed, "lhs", None)
    right = parsed
    if not isinstance(parsed, formulaic.SimpleFormula):
        right = parsed.root if left is None else parsed.rhs
    if left is not None and (isinstance(left, tuple) or [len(t.factors) for t in left] != [1]):
        raise DataError(f"The left side of {text!r} must be one column.")
    parts = tuple(
        Part(tuple(t for t in part if t != "1"), any(t == "1" for t in part))
        for part in (right if isinstance(right, tuple) else [right])
    )
    return Formula(text, None if left is None else left[0].factors[0], parts)


def names_in(factor: Factor) -> Names:
    """The columns, constants and functions that a factor refers to."""
    if factor.eval_method == Factor.EvalMethod.PYTHON:
        return _names_in_expression(factor.expr)
    looked_up = [factor.expr] if factor.eval_method == Factor.EvalMethod.LOOKUP else []
    return Names(frozenset(looked_up), frozenset(), frozenset())


@functools.lru_cache(maxsize=1024)
def _names_in_expression(expression: str) -> Names:
    aliases: dict[str, str] = {}
    tree = ast.parse(sanitize_variable_names(expression, {}, aliases), mode="eval")

    def names(nodes: Iterable[ast.AST]) -> frozenset[str]:
        return frozenset(aliases.get(n.id, n.id) for n in nodes if isinstance(n, ast.Name))

    def has_text(node: ast.AST) -> bool:
        return any(isinstance(n, ast.Constant) and isinstance(n.value, str) for n in ast.walk(node))

    nodes = list(ast.walk(tree))
    declared: list[ast.AST] = []
    compared: list[ast.AST] = []
    for node in nodes:
        if isinstance(node, ast.Call) and names([node.func]) == {"C"}:
            declared += node.args[:1]
        elif isinstance(node, ast.Compare) and has_text(node):
            compared += [node.left, *node.comparators]
        elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and has_text(node):
            compared += ast.walk(node.func)
    local = names(n for n in nodes if isinstance(getattr(n, "ctx", None), ast.Store))
    local |= {n.arg for n in nodes if isinstance(n, ast.arg)}
    return Names(
        names(nodes) - local,
        names(declared + compared),
        names(n for n in nodes if n not in declared) - local,
    )


def caller_context(formula: Formula) -> Mapping[str, Any]:
    """The functions and constants that the formula takes from the code that called jaxinfo.

    Arrays are left out: their rows could not be kept in step with the data's.
    """
    wanted = {
        name
        for factor in [
            *(f for p in formula.parts for t in p.terms for f in t.factors),
            formula.outcome,
        ]
        if factor is not None
        for name in names_in(factor).computed
    } - {"np", "C", "I", "Q"}
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("jaxinfo."):
        frame = frame.f_back
    scope = {**frame.f_globals, **frame.f_locals} if wanted else {}
    found = {name: scope[name] for name in wanted if name in scope}
    return _Context({k: v for k, v in found.items() if callable(v) or isinstance(v, _CONSTANTS)})


class _Context(dict):
    """A dict whose modules are pickled by name."""

    def __reduce__(self) -> tuple[Any, ...]:
        modules = {k: v.__name__ for k, v in self.items() if isinstance(v, ModuleType)}
        return _with_modules, ({k: v for k, v in self.items() if k not in modules}, modules)


def _with_modules(values: dict[str, Any], modules: dict[str, str]) -> _Context:
    return _Context(values | {k: importlib.import_module(name) for k, name in modules.items()})
