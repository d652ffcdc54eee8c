"""Utility in money: willingness to pay and consumer surplus."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxinfo.core.design import Design
from jaxinfo.data.formulas import names_in
from jaxinfo.errors import DataError, EstimationError, listing, unknown_name
from jaxinfo.models.policy import sums
from jaxinfo.models.policy.intervals import Formula, Ratio
from jaxinfo.models.policy.scenarios import Scenarios
from jaxinfo.runtime.curvature import features_along

_SCALED = re.compile(r"I\((\w+) [*/] [\d.e+]+\)")


class _Coefficient(NamedTuple):
    """A coefficient of the formula, summed over the model and its priors.

    Attributes:
        reading: the vector that gives it from the parameters.
        position: of one of its multipliers.
        of_cases: it belongs to the formula's second part.
    """

    term: str
    reading: np.ndarray
    position: int
    of_cases: bool


@dataclass(frozen=True)
class Valuation:
    """The tables of `LogitFit.willingness_to_pay` and `consumer_surplus`, in units of `cost`."""

    base: Scenarios
    cost: str

    def willingness_to_pay(self, attributes: Sequence[str] | str | None) -> pd.DataFrame:
        """By attribute."""
        known, price = self._coefficients, self._price
        if attributes is None:
            attributes = [name for name in known if name != self.cost]
        asked = [attributes] if isinstance(attributes, str) else attributes
        names = [*([n for n in known if known[n].term == name] or [name]) for name in asked]
        averaged = {name: ratio for name in names if (ratio := self._through_every_term(name))}
        plain = [name for name in names if name not in averaged]
        readings = np.array([*(self._named(name).reading for name in plain), price])
        ratios = [*averaged.values(), Ratio(Formula(sums.worth), np.ones(1), None, readings)]
        index = pd.Index([*averaged, *plain])
        table = self.base.intervals(ratios[: len(averaged) + bool(plain)], index, price=price)
        return table[~index.duplicated()].loc[names]

    def surplus(self, scenario: Any) -> pd.DataFrame:
        """One row, ``change``. Utility has no natural zero, so both sides have one weighting."""
        base = self.base
        before, after = base.choices, base.read(scenario)
        if not before.cases.equals(after.cases):
            raise DataError("The scenario must have the same cases as the data.")
        for model in base.model.chain:
            old, new = (
                (before, after) if model is base.model else map(model.read, (base.table, scenario))
            )
            sides = zip(model.reader.encoders[1].names, old.individual, new.individual, strict=True)
            if moved := [name for name, one, other in sides if not np.array_equal(one, other)]:
                raise DataError(
                    f"The scenario changes {listing(moved)}, which describes the cases. A logit "
                    "knows only how that shifts choices, not what it is worth, so there is no "
                    "surplus."
                )
        generic = {name for model in base.model.chain for name in model.reader.encoders[0].names}
        if self.cost in self._coefficients and self.cost not in generic:
            raise DataError(
                f"Surplus needs one cost coefficient for all alternatives, not {self.cost!r}."
            )
        by_case = tuple(base.cases(choices, after) for choices in (before, after))
        ratio = base.ratio(sums.surplus, by_case, self._price)
        return base.intervals([ratio], pd.Index(["change"]), price=self._price)

    @cached_property
    def _coefficients(self) -> dict[str, _Coefficient]:
        found: dict[str, _Coefficient] = {}
        first, size = 0, len(self.base.model.theta)
        for model in self.base.model.chain:
            own, of_cases = model.coefficients, model.reader.encoders[1].terms
            readings = np.pad(own.uncentring(), [(0, 0), (first, size - first - len(own.names))])
            for k in own.order[own.order < own.size]:
                name, term = own.names[k], own.terms[k]
                reading = readings[k] + (found[name].reading if name in found else 0)
                found[name] = _Coefficient(term, reading, first + k, term in of_cases)
            first += len(own.names)
        return found

    @cached_property
    def _columns_of_terms(self) -> dict[str, set[str]]:
        formulas = (model.reader.formula for model in self.base.model.chain)
        terms = (term for formula in formulas for part in formula.parts for term in part.terms)
        return {
            str(term): {*self.base.variables} & {n for f in term.factors for n in names_in(f).every}
            for term in terms
        }

    def _terms_with(self, column: str) -> list[str]:
        return [term for term, columns in self._columns_of_terms.items() if column in columns]

    def _named(self, name: str) -> _Coefficient:
        if name not in self._coefficients:
            raise unknown_name("coefficient", name, self._coefficients)
        return self._coefficients[name]

    @cached_property
    def _price(self) -> np.ndarray:
        """The reading of a coefficient that is the whole marginal utility of money."""
        cost = self._named(self.cost)
        column = scaled[1] if (scaled := _SCALED.fullmatch(cost.term)) else cost.term
        repeated = any(
            sum(cost.term in map(str, part.terms) for part in model.reader.formula.parts) > 1
            for model in self.base.model.chain
        )
        if not self.base.variables.get(column) or len(self._terms_with(column)) > 1 or repeated:
            raise DataError(
                f"{self.cost!r} is not the price of money: a cost must enter the formula once, and "
                "linearly. For another ratio, use fit.bootstrap(statistics=...)."
            )
        if not (value := cost.reading @ self.base.model.theta) < 0:
            raise EstimationError(
                f"{self.cost!r} is {value:.3g}, but a cost must lower the utility."
            )
        return cost.reading

    def _through_every_term(self, name: str) -> Ratio | None:
        """The mean worth of a column, or of a main effect that other terms modify; else None."""
        base, own = self.base, self._coefficients.get(name)
        if own is None:
            if not base.variables.get(name) or base.is_of_cases(name):
                return None
            change = base.tangent(name)
            return self._mean_worth(change, np.ones(change.log_prior.shape))
        columns = self._columns_of_terms.get(own.term, set())
        if own.of_cases or len(columns) != 1 or len(terms := self._terms_with(*columns)) < 2:
            return None
        (column,) = columns
        alone = [term for term in terms if self._columns_of_terms[term] == columns]
        if own.term != (column if column in alone else alone[0]):
            return None
        for change in self._changes(column):
            units = features_along(change, np.eye(change.size)[:, [own.position]])[..., 0]
            if units.any():
                return self._mean_worth(change, units)
        return None

    def _changes(self, column: str) -> Iterator[Design]:
        """A number's derivative, or a category's step from its first level to each other."""
        if self.base.variables[column]:
            yield self.base.tangent(column)
            return
        first, *others = (self.base.set_to(column, level) for level in self.base.levels(column))
        for other in others:
            yield Design._make(
                [*map(np.subtract, other[:3], first[:3], strict=True), first.log_prior]
            )

    def _mean_worth(self, change: Design, units: np.ndarray) -> Ratio:
        by_case = (self.base.cases(self.base.choices), change, units)
        return self.base.ratio(sums.mean_worth, by_case, self._price)
