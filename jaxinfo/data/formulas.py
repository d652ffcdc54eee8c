"""Parsing formulas of up to three parts, and taking the names that they use from the caller."""

import copy
import datetime
import enum
import functools
import re
import sys
from collections.abc import Container, Hashable, Iterable, Mapping, Set
from numbers import Number
from types import LazyImportType, MappingProxyType
from typing import Any, NamedTuple

import numpy as np
from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser
from formulaic.parser.types import ASTNode, Factor, Term, Token

from jaxinfo.data.expressions import Context, as_code, mask_quoted, names_in, quoted, unmask
from jaxinfo.errors import DataError

_TERMINAL_COLOURS = re.compile(r"\x1b\[[\d;]*m|[⧛⧚]")
_SCALARS = (Number, str, bytes, type(None), np.generic, datetime.date, datetime.time)
_CONSTANTS = (*_SCALARS, datetime.timedelta, enum.Enum, list, tuple, range, Set, Mapping)
_RESPONSE = re.compile(r"(ranking|counts)\((.+)\)")
_ABSENT = object()
_PARSER = DefaultFormulaParser()

type _Node = ASTNode | Token


class Part(NamedTuple):
    """The terms between two bars, and whether they come with an intercept.

    Attributes:
        squared: factors written as x**2 or x:x, which formula algebra reduces to x.
        removed: factors taken from a dot, as in ``. - id``.
    """

    terms: tuple[Term, ...]
    intercept: bool
    squared: tuple[Factor, ...] = ()
    removed: tuple[Factor, ...] = ()


class Formula(NamedTuple):
    """A parsed formula.

    Attributes:
        outcome: None when it has no left side.
        response: "ranking" or "counts" if the outcome was written inside one of those.
    """

    text: str
    outcome: Factor | None
    parts: tuple[Part, ...]
    response: str | None = None


def factors_of(terms: Iterable[Term]) -> list[Factor]:
    """The distinct factors of some terms, less plain numbers."""
    factors = (factor for term in terms for factor in term.factors)
    return list(dict.fromkeys(f for f in factors if f.eval_method != Factor.EvalMethod.LITERAL))


def lost_power(factor: Factor) -> DataError:
    """The error for a number that is multiplied by itself outside I()."""
    code = as_code(factor)
    return DataError(
        f"In a formula, **, ^, * and : make interactions, and that of {code} with itself is "
        f"just {code}. For a power, write I({code}**2)."
    )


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
    # formulaic mangles some names in backticks, such as keywords, so it sees none of them.
    masked, names = mask_quoted(re.sub(r"~\s*\|", "~ 1 |", text))
    try:
        tokens = list(_PARSER.get_tokens(masked))
        for token in tokens:
            token.token = unmask(
                token.token, names, str if token.kind == Token.Kind.NAME else quoted
            )
        right: Any = _PARSER.get_ast_from_tokens(tokens, context={})
        outcome = response = None
        if _symbol(right) == "~":
            *left, right = right.args
            outcome = _outcome(left[0], text) if left else None
        if outcome and (wrapped := _RESPONSE.fullmatch(outcome.expr)):
            response, outcome = wrapped[1], Factor(wrapped[2], eval_method="python")
        used = names_in(outcome).values if outcome else ()
        dot = tuple(name for name in columns if name not in used)
        return Formula(
            text, outcome, tuple(_part(node, dot) for node in _between_bars(right)), response
        )
    except (FormulaicError, SyntaxError) as error:
        reason = unmask(" ".join(_TERMINAL_COLOURS.sub("", str(error)).split()), names, quoted)
        raise DataError(
            f"Cannot read the formula {text!r}: {reason.rstrip('.')}. Arithmetic belongs in I(), "
            "and a name that has spaces or is a Python keyword in `backticks`."
        ) from None


def _symbol(node: _Node) -> str | None:
    return node.operator.symbol if isinstance(node, ASTNode) else None


def _between_bars(node: Any) -> list[_Node]:
    if _symbol(node) != "|":
        return [node]
    return [part for side in node.args for part in _between_bars(side)]


def _operations(root: _Node) -> list[Any]:
    """The operators under a node, each before those that use its result."""
    nodes = [root]
    for node in nodes:  # a sum of thousands of terms is too deep for recursion
        nodes += node.args if isinstance(node, ASTNode) else []
    return [node for node in reversed(nodes) if isinstance(node, ASTNode)]


def _outcome(node: _Node, text: str) -> Factor:
    if not isinstance(node, Token) or node.kind == Token.Kind.VALUE:
        raise DataError(f"The left side of {text!r} must be one column. Put arithmetic in I().")
    return node.to_factor()


def _part(root: _Node, dot: tuple[str, ...]) -> Part:
    """The terms of one part, with a check that formula algebra swallows nothing written."""
    context = {"__formulaic_variables_available__": dot, "__formulaic_variables_used_lhs__": ()}
    squared: list[Factor] = []
    removed: list[Factor] = []
    for node in _operations(root):
        if (symbol := _symbol(node)) in ("+", "."):
            continue
        sides = [list(side.to_terms(context=context)) for side in node.args]
        dotted = [any(_symbol(n) == "." for n in _operations(side)) for side in node.args]
        if symbol == "-":
            present = set(sides[0] if len(sides) == 2 else [])
            absent = [term for term in sides[-1] if term not in present]
            if dotted[0] and len(sides) == 2:
                removed += factors_of(absent)
            elif lost := [term for term in absent if term != "1"]:
                raise DataError(
                    f"In a formula, - removes a term, and there is no {str(lost[0])!r} to "
                    "remove. For a difference or a negative, use I(), as in I(a - b)."
                )
        elif not all(sides) and not any(dotted):
            raise DataError("In a formula, arithmetic belongs in I(), as in I(x**-1).")
        elif symbol in ("**", "^"):
            if len(sides[1]) > 1 or not str(sides[1][0]).isdecimal():
                raise DataError("In a formula, write a power in I(), as in I(x**0.5).")
            if len(sides[0]) == 1 and sides[1] != ["1"] and not dotted[0]:
                squared += factors_of(sides[0])
        elif not any(dotted):
            squared += [f for f in factors_of(sides[0]) if f in factors_of(sides[1])]
    terms = sorted(_PARSER.get_terms_from_ast(root, context=context).root, key=lambda t: t.degree)
    written = tuple(term for term in terms if term != "1")
    return Part(written, len(written) < len(terms), tuple(squared), tuple(removed))


def caller_context(formula: Formula, columns: Container[Hashable] = ()) -> Context:
    """The functions, and copies of the constants, that a formula takes from jaxinfo's caller.

    Arrays are left out: their rows could not be kept in step with the data's.

    Args:
        columns: the data's. They hide the caller's variables of the same names.
    """
    factors = factors_of(term for part in formula.parts for term in part.terms)
    paths = {
        path
        for factor in [*factors, formula.outcome]
        if factor is not None and factor.eval_method == Factor.EvalMethod.PYTHON
        for path in outside_paths(factor, columns)
        if path.split(".")[0] not in ("np", "C", "I", "Q")
    }
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("jaxinfo."):
        frame = frame.f_back
    scope = {**frame.f_globals, **frame.f_locals} if paths else {}
    captured = {**_captured(path, scope) for path in sorted(paths)}
    return {path: value for path, value in captured.items() if not has_owner(path, captured)}


def has_owner(path: str, paths: Iterable[str]) -> bool:
    """Whether a dotted name is an attribute of one of some others."""
    return any(path.startswith(f"{other}.") for other in paths)


def outside_paths(factor: Factor, columns: Container[Hashable]) -> list[str]:
    """The dotted names in a factor that do not start at a column."""
    names = names_in(factor)
    hidden = {name for name in names.values - names.called if name in columns}
    return [path for path in names.paths if path.split(".")[0] not in hidden]


def _captured(path: str, scope: Mapping[str, Any]) -> Context:
    """The first function or constant along a dotted path, if there is one, with its own path."""
    name, *attributes = path.split(".")
    value = scope.get(name, _ABSENT)
    if isinstance(value, LazyImportType):
        value = value.resolve()
    for attribute in attributes:
        is_function = callable(value) and not isinstance(value, type)
        if is_function or isinstance(value, _CONSTANTS) or hasattr(value, "__array__"):
            break
        name, value = f"{name}.{attribute}", getattr(value, attribute, _ABSENT)
    if isinstance(value, _CONSTANTS):
        return {name: copy.deepcopy(dict(value) if isinstance(value, MappingProxyType) else value)}
    if callable(value):
        return {name: value}
    return {name: np.array(value)[()]} if getattr(value, "shape", None) == () else {}
