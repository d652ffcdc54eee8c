"""A fitted `ChoiceReader` as plain JSON, and back.

The stored form lists each term's factors, and each column as a product of their levels, contrast
weights and numbers. So loading neither parses the formula's algebra nor chooses a coding again.
"""

import ast
import math
from collections.abc import Callable, Container, Mapping
from typing import Any

import numpy as np
import pandas as pd
from formulaic.parser.types import Factor, Term

from jaxinfo.data.choices import ChoiceReader, Roles
from jaxinfo.data.encoding import INTERCEPT, Encoder, Product
from jaxinfo.data.expressions import Context, State, is_stateful, names_in, resolve, tree_of
from jaxinfo.data.factors import Field, FittedFactor, whole_column_error
from jaxinfo.data.formulas import Formula, Part, has_owner
from jaxinfo.data.layouts import Slots
from jaxinfo.data.stored_code import forbidden_in, is_listed, library_functions, possible_columns
from jaxinfo.data.stored_values import (
    Json,
    Stored,
    label_from_json,
    label_to_json,
    reading_stored,
    typed,
)
from jaxinfo.data.variables import Reading
from jaxinfo.errors import DataError, listing

type Functions = Mapping[str, Callable[..., object]]

_PARTS = ("generic", "individual", "specific")
_KINDS = frozendict(column="lookup", code="python", number="literal")

# What each transform learns: the stored name, and formulaic's. Only the second may ever change.
_SCALING = frozendict(center="center", scale="scale", ddof="ddof")
_KNOTS = frozendict(knots="knots", lower="lower_bound", upper="upper_bound")
_CUBIC = _KNOTS | frozendict(constraints="constraints", cyclic="cyclic")
_LEARNT = frozendict(
    center=_SCALING,
    scale=_SCALING,
    standardize=_SCALING,
    poly=frozendict(centers="alpha", squared_norms="norms2"),
    bs=_KNOTS,
    cc=_CUBIC,
    cr=_CUBIC,
    cs=_CUBIC,
)


def reader_to_json(reader: ChoiceReader) -> dict[str, Json]:
    """All that is needed to read new data as `reader` does, with no case's data.

    Raises:
        DataError: the formula could not be loaded again. The message says why.
    """
    formula = reader.formula
    if formula.outcome is not None:
        if reader.whole_column_outcome:
            raise whole_column_error(formula.outcome)
        _require_safe(
            formula.outcome, possible_columns(formula.outcome, reader.context), reader.context
        )
    return {
        "formula": formula.text,
        "outcome": formula.outcome and _factor_to_json(formula.outcome),
        "response": formula.response,
        "levels": {name: label_to_json(levels) for name, levels in reader.levels.items()},
        "parts": [
            {
                "terms": [[_factor_to_json(f) for f in term.factors] for term in part.terms],
                "intercept": part.intercept,
            }
            for part in formula.parts
        ],
        "roles": {k: label_to_json(v) for k, v in reader.roles._asdict().items()},
        "alternatives": label_to_json(reader.slots.alternatives),
        "reference": int(reader.slots.codes[0, 0]),
        "encoders": dict(zip(_PARTS, map(_encoder_to_json, reader.encoders), strict=True)),
        "names": {path: _outside_to_json(value) for path, value in reader.context.items()},
    }


def reader_from_json(stored: Stored, functions: Functions | None = None) -> ChoiceReader:
    """The inverse of `reader_to_json`. Nothing in `stored` can make it run other code.

    Args:
        functions: the user's own, by the names that the formula gives them.

    Raises:
        DataError: `stored` is damaged, or its formula needs a function that is not given.
    """
    if not isinstance(functions, Mapping | None):
        raise DataError("`functions` must be a map from name to function, such as {'f': f}.")
    with reading_stored():
        context = _context_from_json(typed(stored["names"], dict), functions or {})
        generic, individual, specific = (
            _encoder_from_json(stored["encoders"][part], context) for part in _PARTS
        )
        formula = _formula_from_json(stored)
        if formula.outcome is not None and not isinstance(tree_of(formula.outcome), ast.Name):
            columns = possible_columns(formula.outcome, context)
            _require_safe(formula.outcome, columns, context)
            # If the data lacks one of these columns, its name must not reach a built-in.
            hidden = (n for n in columns if resolve(n, {}) is not None and not is_listed(n))
            context = dict.fromkeys(hidden) | context
        roles = Roles(*(label_from_json(stored["roles"][role]) for role in Roles._fields))
        hash(roles)  # a column's name cannot be a list
        alternatives = label_from_json(stored["alternatives"])
        reference = typed(stored["reference"], int)
        if not (isinstance(alternatives, pd.Index) and alternatives.is_unique):
            raise ValueError("its alternatives are not distinct labels")
        if not 0 <= reference < len(alternatives):
            raise ValueError("its reference is not among its alternatives")
        slots = Slots.shared(alternatives, reference)
        levels = {name: pd.Index(label_from_json(v)) for name, v in stored["levels"].items()}
        encoders = (generic, individual, specific)
        return ChoiceReader(formula, roles, encoders, slots, context, levels=frozendict(levels))


def _require_safe(factor: Factor, columns: Container[str], context: Context) -> None:
    if forbidden := forbidden_in(factor, columns, context):
        raise DataError(
            f"A saved formula cannot use {forbidden!r}, in {factor.expr!r}, since loading runs no "
            "code from a file. Make the term a column, or move it to a function of your own, "
            "which `load` takes in `functions`."
        )


def _factor_to_json(factor: Factor) -> dict[str, Json]:
    kind = next(kind for kind, method in _KINDS.items() if method == factor.eval_method.value)
    return {"kind": kind, "text": factor.expr}


def _factor_from_json(stored: Stored) -> Factor:
    factor = Factor(typed(stored["text"], str), eval_method=_KINDS[stored["kind"]])
    tree_of(factor)  # so that a syntax error is found now
    return factor


def _formula_from_json(stored: Stored) -> Formula:
    parts = tuple(
        Part(
            tuple(Term(map(_factor_from_json, term)) for term in typed(part["terms"], list)),
            typed(part["intercept"], bool),
        )
        for part in typed(stored["parts"], list)
    )
    outcome = None if stored["outcome"] is None else _factor_from_json(stored["outcome"])
    if stored["response"] not in (None, "ranking", "counts"):
        raise ValueError(f"{stored['response']!r:.40} is not a kind of response")
    return Formula(typed(stored["formula"], str), outcome, parts, stored["response"])


def _outside_to_json(value: object) -> Json:
    """A caller's constant, or function. A function of the user's own has no name."""
    if not callable(value):
        return {"constant": label_to_json(value)}
    return {"function": next((k for k, f in library_functions().items() if f is value), None)}


def _context_from_json(stored: Stored, functions: Functions) -> dict[str, object]:
    context: dict[str, object] = {}
    missing = []
    for path, entry in stored.items():
        # Such a name would pass an attribute of a real object off as one of the file's own.
        if has_owner(path, stored) or any(part.startswith("__") for part in path.split(".")):
            raise ValueError(f"{path!r} cannot be a name in its formula")
        if "constant" in entry:
            context[path] = label_from_json(entry["constant"])
        elif entry["function"] is not None:
            context[path] = library_functions()[entry["function"]]
        elif callable(functions.get(path)):
            context[path] = functions[path]
        else:
            missing.append(path)
    if missing:
        raise DataError(
            f"The saved formula uses {listing(missing)}, and a file holds no code. Give each "
            f"function that it was fitted with, as in functions={{{missing[0]!r}: {missing[0]}}}."
        )
    return context


def _encoder_to_json(encoder: Encoder) -> Json:
    products = encoder.products or {}
    return {
        "columns": [
            {"name": name, "term": term, "product": _product_to_json(products.get(name))}
            for name, term in zip(encoder.names, encoder.terms, strict=True)
        ],
        "numeric": {name: bool(numeric) for name, numeric in encoder.numeric.items()},
        "factors": [_fitted_to_json(fitted) for fitted in encoder.factors.values()],
    }


def _encoder_from_json(stored: Stored, context: Context) -> Encoder:
    fitted = (_fitted_from_json(factor, context) for factor in typed(stored["factors"], list))
    factors = {factor.factor.expr: factor for factor in fitted}
    numeric = {name: typed(v, bool) for name, v in typed(stored["numeric"], dict).items()}
    terms, products = {}, {}
    for column in typed(stored["columns"], list):
        name = typed(column["name"], str)
        if name in terms:
            raise ValueError(f"two of its columns are named {name!r}")
        terms[name] = typed(column["term"], str)
        if column["product"] is not None:
            products[name] = _product_from_json(column["product"], factors)
        elif name != INTERCEPT and not numeric.get(name):
            raise ValueError(f"nothing makes its column {name!r}")
    return Encoder(tuple(terms), tuple(terms.values()), numeric, products, factors)


def _product_to_json(product: Product | None) -> Json:
    if product is None:
        return None
    fields: list[Json] = []
    for text, field in product.fields:
        if isinstance(field, tuple):
            fields.append({"factor": text, "weights": list(field)})
        else:
            fields.append({"factor": text, "level" if isinstance(field, int) else "field": field})
    return {"multiple": product.multiple, "of": fields}


def _product_from_json(stored: Stored, factors: Mapping[str, FittedFactor]) -> Product:
    def field(entry: Stored) -> Field:
        levels = factors[entry["factor"]].levels
        match entry:
            case {"field": str() | None as name} if levels is None:
                return name
            case {"level": int(position)} if levels and 0 <= position < len(levels):
                return position
            case {"weights": list(weights)} if levels and len(weights) == len(levels):
                return tuple(map(_finite, weights))
        raise ValueError(f"{entry!r:.80} is not a column of its factor")

    if not (fields := tuple((entry["factor"], field(entry)) for entry in stored["of"])):
        raise ValueError("one of its columns has no factors")
    return Product(_finite(stored["multiple"]), fields)


def _finite(stored: Any) -> float:
    if not math.isfinite(stored):
        raise ValueError(f"{stored} is not finite")
    return float(stored)


def _fitted_to_json(fitted: FittedFactor) -> Json:
    if fitted.whole_column:
        raise whole_column_error(fitted.factor)
    _require_safe(fitted.factor, fitted.readings, fitted.context)
    return _factor_to_json(fitted.factor) | {
        "columns": {
            name: {
                "numeric": bool(reading.numeric),
                "declared": reading.declared,
                "categories": _levels_to_json(reading.categories),
                "ordered": reading.ordered,
            }
            for name, reading in fitted.readings.items()
        },
        "levels": _levels_to_json(fitted.levels),
        "transforms": [_state_to_json(state, fitted) for state in fitted.states],
    }


def _fitted_from_json(stored: Stored, context: Context) -> FittedFactor:
    factor = _factor_from_json(stored)
    readings = {
        name: Reading(
            numeric=typed(reading["numeric"], bool),
            declared=typed(reading["declared"], bool),
            categories=_levels_from_json(reading["categories"]),
            ordered=typed(reading["ordered"], bool),
        )
        for name, reading in typed(stored["columns"], dict).items()
    }
    _require_safe(factor, readings, context)
    states = tuple(map(_state_from_json, typed(stored["transforms"], list)))
    called = {name for name in names_in(factor).called if is_stateful(resolve(name, context))}
    if called != {name for name, _ in states}:
        raise ValueError(f"it lacks what {factor.expr!r} learnt in training")
    return FittedFactor(factor, readings, context, states, _levels_from_json(stored["levels"]))


def _levels_to_json(levels: tuple[object, ...] | None) -> Json:
    return None if levels is None else label_to_json(list(levels))


def _levels_from_json(stored: object) -> tuple[Any, ...] | None:
    if stored is None:
        return None
    levels = tuple(label_from_json(typed(stored, list)))
    if len(set(levels)) < len(levels):
        raise ValueError(f"its levels {listing(levels)} are not distinct")
    return levels


def _state_to_json(state: State, fitted: FittedFactor) -> Json:
    name, learnt = state
    if name == "poly" and not learnt:  # raw powers
        return {"name": name, "learnt": None}
    if name in fitted.context or learnt.keys() != set(_LEARNT.get(name, {}).values()):
        raise DataError(
            f"Cannot save what {name}() learnt in {fitted.factor.expr!r}. Use one of "
            f"{listing(_LEARNT, 8)} on a single column, or make the term a column."
        )
    values = {ours: learnt[theirs] for ours, theirs in _LEARNT[name].items()}
    if name == "poly":
        values = {k: [v[degree] for degree in range(len(v))] for k, v in values.items()}
    return {"name": name, "learnt": {k: np.asarray(v).tolist() for k, v in values.items()}}


def _state_from_json(stored: Stored) -> State:
    name, learnt = stored["name"], stored["learnt"]
    if name == "poly" and learnt is None:
        return name, {}
    state: dict[str, Any] = {}
    for ours, theirs in _LEARNT[name].items():
        if (value := learnt[ours]) is not None:
            value = np.array(value)
            if not np.isfinite(value).all():
                raise ValueError(f"the {ours} of {name}() is not finite")
        state[theirs] = dict(enumerate(value)) if name == "poly" else value
    return name, state
