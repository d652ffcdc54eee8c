"""The Python inside a formula: its syntax tree, the names that it uses, and its value."""

import ast
import builtins
import contextlib
import copy
import functools
import keyword
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import CodeType, SimpleNamespace
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np
import pandas as pd
from formulaic import transforms
from formulaic.parser.types import Factor

from jaxinfo.errors import DataError

type Context = Mapping[str, object]
"""The caller's functions and constants, by the dotted name that the formula gives each."""

type State = tuple[str, dict[Any, Any]]
"""A transform's name, and what one call of it learnt from the training data."""

_QUOTED = re.compile(r"""`([^`]*)`|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'""")
_PLACEHOLDER = re.compile(r"_quoted_(\d+)_")
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)

PANDAS_LOCK = threading.RLock()
"""Many calls of pandas save and restore the warning filters. Two at once leave them changed."""


class Category(NamedTuple):
    """The value of C(...)."""

    data: Any
    contrasts: Any = None
    levels: Iterable[object] | None = None
    spans_intercept: bool = True


def _hashed(
    data: pd.Series, levels: int, contrasts: object = None, spans_intercept: bool = False
) -> Category:
    buckets = transforms.hashed(data, levels).__wrapped__
    return Category(buckets, contrasts, range(levels), spans_intercept)


def _exp10(values: np.ndarray) -> np.ndarray:
    return 10.0**values  # formulaic's own raises its argument to the tenth power


TRANSFORMS = frozendict(transforms.TRANSFORMS | {"C": Category, "hashed": _hashed, "exp10": _exp10})
"""What every formula may use."""


class Names(NamedTuple):
    """The names in a factor.

    Attributes:
        every: columns, constants and functions.
        values: those that may be columns.
        called: those that stand for functions, whatever the columns are named.
        paths: every name with the attributes that follow it, such as "math.pi".
        attributes: the methods and attributes, whoever owns them.
        declared: those given straight to C().
        compared: those compared with text.
        as_labels: those two kinds, and those with a method such as `.str` or `.isin(["a"])`.
        computed: those that Python code works on.
    """

    every: frozenset[str] = frozenset()
    values: frozenset[str] = frozenset()
    called: frozenset[str] = frozenset()
    paths: frozenset[str] = frozenset()
    attributes: frozenset[str] = frozenset()
    declared: frozenset[str] = frozenset()
    compared: frozenset[str] = frozenset()
    as_labels: frozenset[str] = frozenset()
    computed: frozenset[str] = frozenset()


def mask_quoted(text: str) -> tuple[str, list[str]]:
    """`text` with an identifier in place of each name in backticks, and those names."""
    names: dict[str, int] = {}

    def placeholder(match: re.Match[str]) -> str:
        if match[1] is None:
            return match[0]
        return f" _quoted_{names.setdefault(match[1], len(names))}_"

    return _QUOTED.sub(placeholder, text), list(names)


def unmask(text: str, names: list[str], spell: Callable[[str], str] = str) -> str:
    """`text` with the names that `mask_quoted` took out."""
    return _PLACEHOLDER.sub(lambda match: spell(names[int(match[1])]), text) if names else text


def quoted(name: str) -> str:
    """A column's name as it is written in an expression."""
    plain = name.isidentifier() and not keyword.iskeyword(name) and normalize("NFKC", name) == name
    return name if plain else f"`{name}`"


def as_code(factor: Factor) -> str:
    """A factor as it is written in an expression."""
    return quoted(factor.expr) if factor.eval_method == Factor.EvalMethod.LOOKUP else factor.expr


def tree_of(factor: Factor) -> ast.expr:
    """A factor's syntax tree, in which `a b` and Q("a b") are names. It must not be changed."""
    if factor.eval_method == Factor.EvalMethod.LOOKUP:
        return ast.Name(factor.expr)
    return _tree(factor.expr)


@functools.lru_cache(maxsize=1024)
def _tree(code: str) -> ast.expr:
    masked, names = mask_quoted(code)

    class Unquote(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.AST:
            return ast.Name(unmask(node.id, names), node.ctx)

        def visit_Call(self, node: ast.Call) -> ast.AST:
            match node:
                case ast.Call(ast.Name("Q"), [ast.Constant(str(name))], []):
                    return ast.Name(name)
            return self.generic_visit(node)

    return Unquote().visit(ast.parse(masked.strip(), mode="eval").body)


def dotted(node: ast.AST) -> str | None:
    """A path such as "np.log"; None for any other kind of node."""
    match node:
        case ast.Name(name):
            return name
        case ast.Attribute(owner, attribute) if path := dotted(owner):
            return f"{path}.{attribute}"
    return None


def free_names(node: ast.AST, bound: frozenset[str] = frozenset()) -> Iterator[ast.Name]:
    """The names under a node, less those of a lambda's or a comprehension's own variables."""
    if isinstance(node, ast.Name) and node.id not in bound:
        yield node
    elif isinstance(node, ast.Lambda):
        bound |= {n.arg for n in ast.walk(node.args) if isinstance(n, ast.arg)}
    elif isinstance(node, _COMPREHENSIONS):
        yield from free_names(node.generators[0].iter, bound)
        bound |= {name.id for loop in node.generators for name in free_names(loop.target)}
    for child in ast.iter_child_nodes(node):
        yield from free_names(child, bound)


def value_names(tree: ast.AST) -> list[ast.Name]:
    """The free names that may be columns. In log(log), the second is and the first is not."""
    functions = set()
    for node in ast.walk(tree):
        match node:
            case ast.Call(ast.Name() as name) | ast.Attribute(ast.Name("np" | "contr") as name):
                functions.add(name)
    return [name for name in free_names(tree) if name not in functions]


def names_in(factor: Factor) -> Names:
    """The columns, constants and functions that a factor refers to."""
    if factor.eval_method == Factor.EvalMethod.PYTHON:
        return _names_in_code(factor.expr)
    name = frozenset([factor.expr] if factor.eval_method == Factor.EvalMethod.LOOKUP else [])
    return Names(every=name, values=name)


@functools.lru_cache(maxsize=1024)
def _names_in_code(code: str) -> Names:
    tree = _tree(code)
    values, every = value_names(tree), frozenset(name.id for name in free_names(tree))

    def among(nodes: list[ast.AST]) -> frozenset[str]:
        return frozenset(name.id for name in values if name in nodes)

    def has_text(node: ast.AST) -> bool:
        return any(isinstance(n, ast.Constant) and isinstance(n.value, str) for n in ast.walk(node))

    declared: list[ast.AST] = []
    compared: list[ast.AST] = []
    with_method: list[ast.AST] = []
    for node in ast.walk(tree):
        match node:
            case ast.Call(ast.Name("C"), [first, *_]):
                declared.append(first)
            case ast.Compare() if has_text(node):
                compared += [node.left, *node.comparators]
            case ast.Call(ast.Attribute(owner)) if has_text(node):
                with_method += ast.walk(owner)
            case ast.Attribute(owner, "str" | "cat"):
                with_method.append(owner)
    attributes = [node for node in ast.walk(tree) if isinstance(node, ast.Attribute)]
    owners = {node.value for node in attributes}
    paths = (dotted(node) for node in ast.walk(tree) if node not in owners)
    return Names(
        every=every,
        values=frozenset(name.id for name in values),
        called=frozenset(name.id for name in free_names(tree) if name not in values),
        paths=frozenset(path for path in paths if path and path.split(".")[0] in every),
        attributes=frozenset(node.attr for node in attributes),
        declared=among(declared),
        compared=among(compared),
        as_labels=among(declared + compared + with_method),
        computed=among([name for name in values if name not in [tree, *declared]]),
    )


def resolve(path: str, context: Context) -> object:
    """What a dotted name that is not a column stands for; None if it is unknown."""
    if path in context:
        return context[path]
    root, *attributes = path.split(".")
    owner = context.get(root, TRANSFORMS.get(root, vars(builtins).get(root)))
    return functools.reduce(lambda owner, name: getattr(owner, name, None), attributes, owner)


def is_stateful(function: object) -> bool:
    """Whether a function learns from the training data, as scale() does."""
    return getattr(function, "__is_stateful_transform__", False) is True


@contextlib.contextmanager
def evaluating(factor: Factor) -> Iterator[None]:
    """Turn whatever a user's expression raises into a DataError."""
    try:
        with np.errstate(all="ignore"):
            yield
    except MemoryError, DataError:
        raise
    except Exception as error:
        advice = " Write a power as x**2." * ("xor" in str(error))
        raise DataError(f"Cannot evaluate {factor.expr!r}: {error}{advice}") from None


def evaluate(
    factor: Factor,
    variables: Mapping[str, pd.Series],
    context: Context,
    states: Iterable[State] | None = None,
) -> tuple[Any, tuple[State, ...]]:
    """A factor's value, and the state of each transform that it called, in order.

    Args:
        states: from the training data. Without them, the transforms learn from these rows.
    """
    tree = tree_of(factor)
    if isinstance(tree, ast.Name) and tree.id in variables:
        return variables[tree.id], ()
    learnt, used = iter(states or ()), []

    def with_state(name: str, transform: Any) -> Callable[..., object]:
        def call(*arguments: object, **options: object) -> object:
            known = next(learnt, (name, {}))[1]
            state = copy.deepcopy(known)
            value = transform(*arguments, **options, _state=state)
            if states is not None and state.keys() != known.keys():
                raise DataError(f"{name}() in {factor.expr!r} lacks what it learnt in training.")
            used.append((name, state))
            return value

        return call

    roots = {path.split(".")[0] for path in context}
    known = {name: TRANSFORMS[name] for name in TRANSFORMS.keys() - roots} | dict(context)
    scope = _nested({k: with_state(k, f) if is_stateful(f) else f for k, f in known.items()})
    # pandas copies on write, so a function that changes its argument changes only that.
    scope |= {f"`{name}`": column.copy(deep=False) for name, column in variables.items()}
    with PANDAS_LOCK, evaluating(factor):
        return eval(_compiled(tree, frozenset(variables)), scope), tuple(used)


def _nested(by_path: Context) -> dict[str, object]:
    """The same values by plain name: "math.pi" becomes an attribute of "math"."""
    scope: dict[str, Any] = {}
    for path, value in by_path.items():
        *owners, last = path.split(".")
        members = scope
        for owner in owners:
            members = vars(members.setdefault(owner, SimpleNamespace()))
        members[last] = value
    return scope


@functools.lru_cache(maxsize=1024)
def _compiled(tree: ast.expr, columns: frozenset[str]) -> CodeType:
    tree = copy.deepcopy(tree)
    for name in value_names(tree):
        if name.id in columns:
            name.id = f"`{name.id}`"  # apart from any function of the same name
    return compile(ast.fix_missing_locations(ast.Expression(tree)), "<formula>", "eval")
