"""From one part of a formula to numeric columns, the same way for training and for new data."""

import builtins
import contextlib
import math
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from formulaic import ModelSpec, SimpleFormula
from formulaic.errors import DataMismatchWarning
from formulaic.parser.types import Factor, Term
from formulaic.transforms import TRANSFORMS
from formulaic.utils.stateful_transforms import stateful_eval

from jaxinfo.data import cells
from jaxinfo.data.formulas import Part, names_in
from jaxinfo.errors import DataError, UnseenLevelError, listing, unknown_name
from jaxinfo.memory import require_memory

INTERCEPT = "Intercept"
MAX_COEFFICIENTS = 5000
"""The Hessian is dense, and factorising it is cubic in this."""
_FROM_R = {
    "factor": "Write C(x) for a category.",
    "offset": "Enter it as a term, and pin its coefficient at 1 with `fixed`.",
}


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


@dataclass(frozen=True)
class Encoder:
    """How one part of a formula was encoded when the model was fitted.

    Attributes:
        names, terms: each column's name, and the formula term that it came from.
        numeric: for each variable, whether it is read as numbers.
        spec: formulaic's record of levels and transforms. None if every term is a plain
            numeric column, which is used as it is.
        witness: one training row's variables and columns, to check that a row encodes alone.
    """

    names: tuple[str, ...]
    terms: tuple[str, ...]
    numeric: Mapping[str, bool]
    spec: ModelSpec | None
    context: Mapping[str, Any]
    witness: tuple[dict[str, Any], dict[str, float]] | None = None

    @cached_property
    def _whole_column_terms(self) -> list[str]:
        """Those such as I(x - x.mean()), whose value in a row depends on the other rows."""
        if self.spec is None or self.witness is None:
            return []
        variables, expected = self.witness
        try:
            alone = _materialise(self.spec, variables, Rows(1, [], pd.Series, str), self.context)[1]
        except DataError:
            return [
                factor.expr for factor in _factors(self.spec.formula) if names_in(factor).computed
            ]
        return [
            name
            for name, value in expected.items()
            if not np.isclose(alone[name], value, 1e-7, 1e-12)
        ]

    def encode(self, rows: Rows) -> list[np.ndarray]:
        """The columns for new data."""
        if self._whole_column_terms:
            raise DataError(
                f"{listing(self._whole_column_terms)} uses the whole column, so it would mean "
                "something else in other data. Use center() or scale(), or make it a column first."
            )
        factors = _factors(self.spec.formula if self.spec else [])
        variables = _read_variables(rows, self.numeric, factors, self.numeric)
        made = _materialise(self.spec, variables, rows, self.context)[1] if self.spec else {}
        return _in_order(self.names, made, variables, rows)


def fit_encoder(
    part: Part, rows: Rows, context: Mapping[str, Any], *, constant: bool, every_level: bool = False
) -> tuple[Encoder, list[np.ndarray]]:
    """Learn a part's levels and transforms, and encode the training rows.

    Args:
        constant: keep the intercept as a column. If false, categories still lose their first
            level, since a full set of dummies is the same for every alternative.
        every_level: give each level of a category a column, redundant though one is.
    """
    factors = _factors(part.terms)
    variables = _read_variables(rows, variables_of(factors, rows.names, context), factors, None)
    uses = Counter(name for factor in factors for name in names_in(factor).every)

    def is_plain(term: Term) -> bool:
        name = term.factors[0].expr
        alone = len(term.factors) == 1 and uses[name] == 1
        return alone and name in variables and isinstance(variables[name], np.ndarray)

    rest = [term for term in part.terms if not is_plain(term)]
    spec = None
    made: dict[str, np.ndarray] = {}
    if rest:
        _refuse_huge(rest, variables, rows, context)
        one = [Term([Factor("1", eval_method="literal")])] if part.intercept or not constant else []
        options = {"output": "numpy", "na_action": "ignore", "ensure_full_rank": not every_level}
        fresh = ModelSpec.from_spec(SimpleFormula([*one, *rest]), **options)
        spec, made = _materialise(fresh, variables, rows, context)
    named = [(INTERCEPT, INTERCEPT)] if constant and part.intercept else []
    for term in part.terms:
        if spec is None or term not in rest:
            named.append((term.factors[0].expr, term.factors[0].expr))
        elif spec.term_indices[term]:
            named += [(spec.column_names[i], str(term)) for i in spec.term_indices[term]]
        else:
            raise DataError(f"The term {str(term)!r} has only one level. Drop it from the formula.")
    names, terms = tuple(name for name, _ in named), tuple(term for _, term in named)
    require_distinct([*names, *([INTERCEPT] if INTERCEPT in variables else [])])
    numeric = {name: isinstance(values, np.ndarray) for name, values in variables.items()}
    witness = None
    if any(names_in(factor).computed for factor in factors):
        # The first row may be an extreme, if the data is sorted.
        row = slice(rows.count // 3, rows.count // 3 + 1)
        one_row = {
            k: v[row].copy() if numeric[k] else v.iloc[row].reset_index(drop=True).copy()
            for k, v in variables.items()
        }
        witness = one_row, {name: column[row].item() for name, column in made.items()}
    encoder = Encoder(names, terms, numeric, spec, context, witness)
    return encoder, _in_order(names, made, variables, rows)


def evaluate_outcome(factor: Factor, rows: Rows, context: Mapping[str, Any]) -> pd.Series:
    """The left side of a formula, which may be an expression."""
    if factor.eval_method != Factor.EvalMethod.PYTHON:
        return rows.read(factor.expr)
    names = variables_of([factor], rows.names, context)
    values = _evaluate(factor, _read_variables(rows, names, [factor], None), context)
    return pd.Series(values, name=factor.expr)


def variables_of(factors: Iterable[Factor], columns: list[Any], context: Mapping) -> list[str]:
    """The columns that these factors use."""
    used: dict[str, None] = {}
    for factor in factors:
        for name in sorted(names_in(factor).every):
            provided = name in context or name in TRANSFORMS or hasattr(builtins, name)
            if name in columns and not (provided and f"{name}(" in factor.expr):
                used[name] = None
            elif not provided and name in _FROM_R and f"{name}(" in factor.expr:
                raise DataError(f"A formula has no {name}(). {_FROM_R[name]}")
            elif not (provided and factor.eval_method == Factor.EvalMethod.PYTHON):
                raise unknown_name("column", name, columns)
    return list(used)


def require_distinct(names: Iterable[str]) -> None:
    """Raise if two coefficients would share a name."""
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise DataError(
            f"Two coefficients would be named {listing(repeated)}. "
            "Use each term once, or rename a column or an alternative."
        )


def _factors(terms: Iterable[Term]) -> list[Factor]:
    return [factor for term in terms for factor in term.factors]


def _read_variables(
    rows: Rows, names: Iterable[str], factors: list[Factor], numeric: Mapping[str, bool] | None
) -> dict[str, Any]:
    """Numbers as float64 arrays; everything else as a Series."""
    as_labels = rows.labelled.union(*(names_in(factor).as_labels for factor in factors))
    computed = frozenset[str]().union(*(names_in(factor).computed for factor in factors))
    variables: dict[str, Any] = {}
    for name in names:
        column = rows.read(name)
        if numeric[name] if numeric else _is_quantity(column, name in as_labels, rows):
            variables[name] = cells.numbers(column, rows.where)
            continue
        codes, found = cells.labels(column, rows.where)
        declared = isinstance(column.dtype, pd.CategoricalDtype)
        if found.dtype.kind in "mM" and not declared and name not in computed | as_labels:
            raise DataError(
                f"Column {name!r} holds dates or durations. Convert it to a number, "
                f"or write C({name}) to treat each value as a category."
            )
        if found.dtype == bool or (name in computed and not (declared and cells.is_text(found))):
            plain = found.to_numpy()[codes]
            variables[name] = pd.Series(
                plain.astype(np.int64) if found.dtype.kind in "iu" else plain
            )
        else:
            ordered = declared and column.cat.ordered
            variables[name] = pd.Series(pd.Categorical.from_codes(codes, found, ordered))
    return variables


def _is_quantity(column: pd.Series, used_as_label: bool, rows: Rows) -> bool:
    if used_as_label:
        return False
    if cells.is_text(column):
        codes, found = cells.labels(column, rows.where)
        return cells.looks_numeric(found, codes)
    return column.dtype.kind in "fiu"


def _exp10(values: Any) -> Any:
    return 10.0**values


def _scope(context: Mapping[str, Any]) -> dict[str, Any]:
    # formulaic's own exp10 raises its argument to the tenth power.
    return {"exp10": _exp10, **context}


@contextlib.contextmanager
def _evaluating() -> Iterator[None]:
    """Turn whatever a user's expression raises into a DataError."""
    try:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("error", DataMismatchWarning)
            yield
    except MemoryError:
        raise
    except Exception as error:
        advice = " Write a power as x**2." * ("xor" in str(error))
        raise DataError(f"Cannot evaluate the formula: {error}{advice}") from None


def _evaluate(factor: Factor, variables: dict[str, Any], context: Mapping[str, Any]) -> Any:
    if factor.eval_method != Factor.EvalMethod.PYTHON:
        return variables.get(factor.expr)
    columns = {name: pd.Series(values, copy=False) for name, values in variables.items()}
    with _evaluating():
        scope = {**TRANSFORMS, **_scope(context), **columns}
        values = stateful_eval(factor.expr, scope, {}, {}, None)
    return getattr(values, "__wrapped__", values)  # formulaic wraps them in a proxy


def _levels(factor: Factor, variables: dict[str, Any], context: Mapping[str, Any]) -> int:
    """How many dummies a factor would make; 1 if it is a number."""
    names = names_in(factor).every
    declared = "C" in names
    if not declared and not any(isinstance(variables.get(name), pd.Series) for name in names):
        return 1
    values = _evaluate(factor, variables, context)
    if not isinstance(values, pd.Series) or (values.dtype.kind in "fiub" and not declared):
        return 1
    return values.nunique()


def _refuse_huge(
    terms: list[Term], variables: dict[str, Any], rows: Rows, context: Mapping[str, Any]
) -> None:
    widths = {
        str(term): math.prod(_levels(factor, variables, context) for factor in term.factors)
        for term in terms
    }
    widest, total = max(widths, key=widths.__getitem__), sum(widths.values())
    advice = f"The term {widest!r} has {widths[widest]:,} levels: is it an id, or a number?"
    what = f"A design of {rows.count:,} rows × {total:,} columns"
    require_memory(rows.count * total, what, advice)
    if total > MAX_COEFFICIENTS:
        raise DataError(f"{what} is past the limit of {MAX_COEFFICIENTS:,} coefficients. {advice}")


def _materialise(
    spec: ModelSpec, variables: dict[str, Any], rows: Rows, context: Mapping[str, Any]
) -> tuple[ModelSpec, dict[str, np.ndarray]]:
    _refuse_unseen_levels(spec, variables, context)
    table = pd.DataFrame(variables, index=pd.RangeIndex(rows.count), copy=False)
    with _evaluating():
        matrix: Any = spec.get_model_matrix(table, context=_scope(context))
        values = np.asarray(matrix, dtype=np.float64)
    made = dict(zip(matrix.model_spec.column_names, values.T, strict=True))
    for name, column in made.items():
        cells.require_finite(column, f"The term {name!r}", rows.where)
    return matrix.model_spec, made


def _refuse_unseen_levels(
    spec: ModelSpec, variables: dict[str, Any], context: Mapping[str, Any]
) -> None:
    for factor in _factors(spec.formula):
        if known := spec.encoder_state.get(factor.expr, (None, {}))[1].get("categories"):
            found = pd.Series(_evaluate(factor, variables, context)).unique().tolist()
            if unseen := [level for level in found if level not in set(known)]:
                raise UnseenLevelError(
                    f"{factor.expr!r} has levels that the model was not fitted on: "
                    f"{listing(unseen)}. It knows {listing(known, 12)}."
                )


def _in_order(
    names: Iterable[str], made: dict[str, np.ndarray], variables: dict[str, Any], rows: Rows
) -> list[np.ndarray]:
    columns = {INTERCEPT: np.broadcast_to(1.0, rows.count), **variables, **made}
    return [columns[name] for name in names]
