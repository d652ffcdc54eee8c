"""From one part of a formula to numeric columns, the same way for training and for new data."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from formulaic.parser.types import Factor, Term

from jaxinfo.data import cells
from jaxinfo.data.expressions import Context, evaluating
from jaxinfo.data.factors import (
    Field,
    FittedFactor,
    Trained,
    Values,
    column_of,
    train,
)
from jaxinfo.data.factors import evaluate_outcome as evaluate_outcome
from jaxinfo.data.formulas import Part, factors_of, lost_power
from jaxinfo.data.variables import Rows, choose_readings
from jaxinfo.errors import DataError, listing, unknown_name
from jaxinfo.memory import require_memory

INTERCEPT = "Intercept"
MAX_COEFFICIENTS = 5000
"""The Hessian is dense, and factorising it is cubic in this."""

type Block = frozenset[str]
"""The factors of a set of columns, each category without its redundant column."""


class Product(NamedTuple):
    """A column of the design: a number times one field of each of some factors, by their text."""

    multiple: float
    fields: tuple[tuple[str, Field], ...]


@dataclass(frozen=True)
class Encoder:
    """How one part of a formula was encoded when the model was fitted.

    Attributes:
        names, terms: each column's name, and the formula term that it came from.
        numeric: for each variable, whether it is read as numbers.
        products: by name, the columns that are not simply a variable or the intercept.
        factors: those of the products, by their text.
    """

    names: tuple[str, ...]
    terms: tuple[str, ...]
    numeric: Mapping[str, bool]
    products: Mapping[str, Product] | None
    factors: Mapping[str, FittedFactor]

    def encode(self, rows: Rows) -> list[np.ndarray]:
        """The columns for new data."""
        values = {text: factor.values(rows) for text, factor in self.factors.items()}
        return self._columns(values, rows)

    def _columns(self, values: Mapping[str, Values], rows: Rows) -> list[np.ndarray]:
        def column(name: str) -> np.ndarray:
            if self.products and name in self.products:
                return _multiply(name, self.products[name], values, rows)
            if name == INTERCEPT:
                return np.broadcast_to(1.0, rows.count)
            return cells.numbers(rows.read(name), rows.where)

        return list(map(column, self.names))


def _multiply(name: str, product: Product, values: Mapping[str, Values], rows: Rows) -> np.ndarray:
    column = np.full(rows.count, product.multiple)
    for text, field in product.fields:
        with evaluating(Factor(text)):
            column *= column_of(values[text], field)
    cells.require_finite(column, f"The term {name!r}", rows.where)
    return column


def fit_encoder(
    part: Part, rows: Rows, context: Context, *, constant: bool, every_level: bool = False
) -> tuple[Encoder, list[np.ndarray]]:
    """Learn a part's levels and transforms, and encode the training rows.

    Args:
        constant: keep the intercept as a column. If false, categories still lose their first
            level, since a full set of dummies is the same for every alternative.
        every_level: give each level of a category a column, redundant though one is.
    """
    for factor in part.removed:
        if factor.eval_method == Factor.EvalMethod.LOOKUP and factor.expr not in rows.names:
            raise unknown_name("column", factor.expr, rows.names)
    readings = choose_readings(factors_of(part.terms), rows, context)
    numeric: dict[str, bool] = {}
    for name, reading in itertools.chain.from_iterable(map(dict.items, readings.values())):
        numeric[name] = reading.numeric or numeric.get(name, False)

    uses = Counter(factor for term in part.terms for factor in term.factors)

    def is_plain(term: Term) -> bool:
        factor, *others = term.factors
        is_column = factor.eval_method == Factor.EvalMethod.LOOKUP
        return (
            is_column and not others and uses[factor] == 1 and readings[factor][factor.expr].numeric
        )

    rest = [term for term in part.terms if not is_plain(term)]
    trained = {f.expr: train(f, readings[f], rows, context) for f in factors_of(rest)}
    for factor in part.squared:
        if factor in readings and _is_number(trained.get(factor.expr)):
            raise lost_power(factor)
    by_term = {}
    if rest:
        _refuse_huge(rest, trained, rows.count)
        spanned: set[Block] = {frozenset()} if part.intercept or not constant else set()
        by_term = dict(_products(rest, trained, None if every_level else spanned))
    named = [(INTERCEPT, INTERCEPT)] if constant and part.intercept else []
    for term in part.terms:
        if term not in by_term:
            named.append((term.factors[0].expr, term.factors[0].expr))
        elif by_term[term]:
            named += [(name, str(term)) for name, _ in by_term[term]]
        else:
            raise DataError(f"The term {str(term)!r} has only one level. Drop it from the formula.")
    names, terms = tuple(name for name, _ in named), tuple(term for _, term in named)
    require_distinct([*names, *([INTERCEPT] if INTERCEPT in numeric else [])])
    products = dict(itertools.chain.from_iterable(by_term.values()))
    fitted = {text: factor.fitted for text, factor in trained.items()}
    encoder = Encoder(names, terms, numeric, products, fitted)
    return encoder, encoder._columns({text: f.values for text, f in trained.items()}, rows)


def require_distinct(names: Iterable[str]) -> None:
    """Raise if two coefficients would share a name."""
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise DataError(
            f"Two coefficients would be named {listing(repeated)}. "
            "Use each term once, or rename a column or an alternative."
        )


def _is_number(factor: Trained | None) -> bool:
    """Whether a factor is no category. A plain numeric column is not trained."""
    return factor is None or factor.fitted.levels is None


def _refuse_huge(terms: list[Term], trained: Mapping[str, Trained], count: int) -> None:
    sizes = {text: len(f.fitted.levels or f.values) for text, f in trained.items()}
    widths = {str(term): math.prod(sizes.get(f.expr, 1) for f in term.factors) for term in terms}
    widest, total = max(widths, key=widths.__getitem__), sum(widths.values())
    advice = f"The term {widest!r} has {widths[widest]:,} levels: is it an id, or a number?"
    what = f"A design of {count:,} rows × {total:,} columns"
    require_memory(count * total, what, advice)
    if total > MAX_COEFFICIENTS:
        raise DataError(f"{what} is past the limit of {MAX_COEFFICIENTS:,} coefficients. {advice}")


def _products(
    terms: Iterable[Term], trained: Mapping[str, Trained], spanned: set[Block] | None
) -> Iterator[tuple[Term, list[tuple[str, Product]]]]:
    """Each term with its named columns.

    Args:
        spanned: the blocks that the design has so far, or None to keep redundant columns.
    """
    for term in terms:
        if not (texts := [factor.expr for factor in factors_of([term])]):
            raise DataError(f"The term {str(term)!r} uses no column of the data.")
        multiple = math.prod(
            (float(f.expr) for f in term.factors if f.expr not in texts), start=1.0
        )
        spanning = {text for text in texts if trained[text].spans_intercept}
        blocks = [dict.fromkeys(texts, False)]
        if spanned is not None:
            blocks = _new_blocks(texts, spanning, spanned)
        columns = []
        for block in blocks:
            choices = [trained[text].fields(reduced) for text, reduced in block.items()]
            for backwards in itertools.product(*reversed(choices)):  # the first varies fastest
                names, fields = zip(*reversed(backwards), strict=True)
                product = Product(multiple, tuple(zip(block, fields, strict=True)))
                columns.append((":".join(names), product))
        yield term, columns


def _new_blocks(texts: list[str], spanning: set[str], spanned: set[Block]) -> list[dict[str, bool]]:
    """Sets of columns that add a term to the design, and nothing that it has already.

    A category spans the constant and its reduced columns, so a term spans a block for each subset
    of its categories. Those not in `spanned` are added to it, and are then joined where possible.

    Returns:
        For each block, its factors, and whether each is reduced.
    """
    subsets = itertools.product(*([[text], []] if text in spanning else [[text]] for text in texts))
    blocks: list[dict[str, bool]] = []
    for members in sorted((list(itertools.chain(*subset)) for subset in subsets), key=len):
        if frozenset(members) not in spanned:
            spanned.add(frozenset(members))
            _join(blocks, {text: text in spanning for text in members})
    return blocks


def _join(blocks: list[dict[str, bool]], block: dict[str, bool]) -> None:
    """Add a block. With one that lacks just a reduced factor, it makes that factor whole."""
    for other in blocks:
        extra = [text for text in block if other.get(text) != block[text]]
        if len(block) == len(other) + 1 and len(extra) == 1 and block[extra[0]]:
            blocks.remove(other)
            _join(blocks, block | {extra[0]: False})
            return
    blocks.append(block)
