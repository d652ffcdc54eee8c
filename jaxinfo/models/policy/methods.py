"""The methods of a fitted logit that answer questions of policy."""

import re
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from jaxinfo.backend.precision import in_float64
from jaxinfo.core import policy
from jaxinfo.data import cells
from jaxinfo.data.choices import ChoiceData, ChoiceReader
from jaxinfo.data.formulas import names_in
from jaxinfo.data.frames import Columns, Frame, as_pandas
from jaxinfo.data.layouts import naming
from jaxinfo.errors import DataError, EstimationError, listing, unknown_name
from jaxinfo.models.logit.estimates import Estimate
from jaxinfo.models.policy.designs import derivative, plain_design
from jaxinfo.models.policy.intervals import interval_table
from jaxinfo.models.resampling.results import Bootstrap

_EVERY = "all"
_RECALIBRATE = (
    "Compare scenarios with `shares`, or refit the whole formula with its slopes in `fixed` and "
    "the new shares in `moments`."
)
_SCALED = re.compile(r"I\((\w+) [*/] [\d.e+]+\)")


class Policy:
    """Part of `LogitFit`.

    Most methods give a table of ``estimate``, ``standard_error``, ``lower`` and ``upper``, by
    the delta method, or from the replicates of ``bootstrap=fit.bootstrap()``. Means are over
    `data`, by default the training cases, with their weights.
    """

    _reader: ChoiceReader
    _estimate: Estimate
    _columns: Columns | None
    _prior: Any

    def _choices(self, data: Any) -> ChoiceData:
        raise NotImplementedError

    @in_float64
    def elasticities(
        self,
        variable: str,
        data: Any = None,
        *,
        bootstrap: Bootstrap | None = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """The percent change in each share when a column rises by one percent for every case.

        Rows are (``changed``, ``share``): own elasticities where the two are one alternative,
        and cross elasticities elsewhere. An attribute of the case changes for "all" at once.
        """
        return self._slopes(variable, data, True, bootstrap, level)

    @in_float64
    def marginal_effects(
        self,
        variable: str | None = None,
        data: Any = None,
        *,
        bootstrap: Bootstrap | None = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """The mean change in each probability per unit of a column, through every term it is in.

        Rows are as for `elasticities`. For a category of the cases, the effect is that of moving
        every case from the first level to another. With no `variable`, each of these in turn.
        """
        if variable is None:
            each = {
                v: self.marginal_effects(v, data, bootstrap=bootstrap, level=level)
                for v, numeric in self._variables.items()
                if numeric or self._is_of_cases(v, data)
            }
            return pd.concat(each, names=["variable"])
        if self._variables.get(str(variable), True):
            return self._slopes(variable, data, False, bootstrap, level)
        table = self._table(data)
        if not self._is_of_cases(variable, data):
            raise DataError(f"{variable!r} is a category of the alternatives. Use `shares`.")
        first, *levels = cells.labels(table[variable].dropna(), naming("row", table.index))[1]
        if not levels:
            raise DataError(f"{variable!r} has only one level in this data.")

        def at(value: Any) -> pd.DataFrame:
            return table.assign(**{variable: value})

        changes = (
            self.shares(at(v), at(first), bootstrap=bootstrap, level=level).loc["change"]
            for v in levels
        )
        return pd.concat(
            changes, keys=[f"{v} vs {first}" for v in levels], names=["changed", "share"]
        )

    @in_float64
    def shares(
        self,
        scenario: Any,
        data: Any = None,
        *,
        bootstrap: Bootstrap | None = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """Predicted shares: rows ``before``, ``after`` and ``change``, by alternative.

        Args:
            scenario: the data with some attributes, availabilities or cases changed.
        """
        before, after = self._choices(data), self._choices(scenario)
        if (
            data is None
            and len(after.cases) < len(before.cases)
            and after.cases.isin(before.cases).all()
        ):
            raise DataError(
                f"The scenario has only {len(after.cases):,} of the {len(before.cases):,} cases. "
                "Pass what to compare it with as `data`: the same cases unchanged, or all of them."
            )
        labels, designs = self._designs(before, after)
        index = pd.MultiIndex.from_product(
            [["before", "after", "change"], labels], names=[None, "share"]
        )
        return interval_table(self._estimate, _compared_shares, designs, index, bootstrap, level)

    @in_float64
    def willingness_to_pay(
        self,
        cost: str,
        attributes: Sequence[str] | str | None = None,
        *,
        bootstrap: Bootstrap | None = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """−β/β_cost: what a unit more of each attribute is worth. It is negative for a nuisance.

        Args:
            cost: a coefficient's name.
            attributes: coefficients or whole terms; by default all the others.
        """
        coefficients = self._estimate.coefficients
        if attributes is None:
            attributes = [name for name in coefficients.shown if name != cost]
        asked = [attributes] if isinstance(attributes, str) else attributes
        each = (
            coefficients.names[coefficients.terms == name].to_list() or [name] for name in asked
        )
        names = pd.Index([name for found in each for name in found])
        rows = np.array([self._reading(name) for name in names])
        return interval_table(
            self._estimate, _worth, (rows, self._price(cost)), names, bootstrap, level
        )

    @in_float64
    def consumer_surplus(
        self,
        scenario: Any,
        data: Any = None,
        *,
        cost: str,
        bootstrap: Bootstrap | None = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """The mean gain per case from a scenario, in the units of a linear `cost` coefficient."""
        before, after = self._choices(data), self._choices(scenario)
        if not before.cases.equals(after.cases):
            raise DataError("The scenario must have the same cases as the data.")
        sides = zip(
            self._reader.encoders[1].names, before.individual, after.individual, strict=True
        )
        if moved := [name for name, old, new in sides if not np.array_equal(old, new)]:
            raise DataError(
                f"The scenario changes {listing(moved)}, which describes the cases. A logit knows "
                "only how that shifts choices, not what it is worth, so there is no surplus."
            )
        if cost in self._estimate.coefficients.shown and cost not in self._reader.encoders[0].names:
            raise DataError(
                f"Surplus needs one cost coefficient for all alternatives, not {cost!r}."
            )
        if self._prior is not None:
            raise DataError(f"An earlier fit's probabilities give no surplus. {_RECALIBRATE}")
        arrays = (*self._designs(before, after)[1], self._price(cost))
        return interval_table(
            self._estimate, _surplus, arrays, pd.Index(["change"]), bootstrap, level
        )

    @in_float64
    def log_sums(self, data: Any = None) -> pd.Series:
        """Each case's log Σ exp(utility). Only its changes have a meaning."""
        estimate, choices = self._estimate, self._choices(data)
        centres = estimate.coefficients.centres
        design = plain_design(choices, centres)[0]
        # Centring moved every utility by what the reference's own attributes add.
        level = design.split(estimate.multipliers)[2][:, 0] @ centres.specific[0]
        found = np.asarray(policy.log_sums(estimate.multipliers, design))[: len(choices.cases)]
        return pd.Series(found + level, choices.cases, name="log_sum")

    @property
    def _variables(self) -> dict[str, bool]:
        """The columns in the formula, and whether each is a number."""
        found = {k: v for encoder in self._reader.encoders for k, v in encoder.numeric.items()}
        return {name: v for name, v in found.items() if name != self._reader.roles.alternative}

    def _table(self, data: Any) -> pd.DataFrame:
        return self._columns.table() if data is None and self._columns else as_pandas(Frame(data))

    def _refuse_inherited(self, name: str) -> None:
        if self._prior is not None and name in self._prior._variables:
            raise DataError(f"{name!r} acts through the prior fit. {_RECALIBRATE}")

    def _reading(self, name: str) -> np.ndarray:
        coefficients = self._estimate.coefficients
        if name not in coefficients.shown:
            self._refuse_inherited(name)
            raise unknown_name("coefficient", name, coefficients.shown)
        return coefficients.readout[coefficients.shown.get_loc(name)]

    def _price(self, cost: str) -> np.ndarray:
        """The reading of a coefficient that is the whole marginal utility of money."""
        row, coefficients = self._reading(cost), self._estimate.coefficients
        term = coefficients.terms[coefficients.names.get_loc(cost)]
        column = scaled[1] if (scaled := _SCALED.fullmatch(term)) else term
        factors = (f for part in self._reader.formula.parts for t in part.terms for f in t.factors)
        if not self._variables.get(column) or sum(column in names_in(f).every for f in factors) > 1:
            raise DataError(
                f"{cost!r} is not the price of money: a cost must enter the formula once, and "
                "linearly. For another ratio, use fit.bootstrap(statistics=...)."
            )
        if not (value := row @ self._estimate.multipliers) < 0:
            raise EstimationError(f"{cost!r} is {value:.3g}, but a cost must lower the utility.")
        return row

    def _is_of_cases(self, variable: str, data: Any, choices: ChoiceData | None = None) -> bool:
        """Whether a column describes whole cases, in the training data if that is known.

        Args:
            choices: `data`, if it has been read already.
        """
        if variable in self._reader.encoders[1].numeric:
            return True
        if self._columns is not None and data is not None:
            data = choices = None
        choices = choices or self._choices(data)
        column = self._table(data)[variable].iloc[choices.available_rows]
        cases = column.groupby(choices.case_of_row[choices.available_rows])
        return column.equals(cases.transform("first"))

    def _designs(self, *tables: ChoiceData) -> tuple[pd.Index, tuple]:
        """The alternatives, and for each table its design and weights."""
        slots, labels = self._reader.slots, None
        if self._reader.generic_only:
            labels = slots.alternatives.append(
                [table.slots.alternatives for table in tables]
            ).unique()
        centres = self._estimate.coefficients.centres
        designs = tuple(plain_design(table, centres, labels) for table in tables)
        return slots.alternatives[slots.codes[0]] if labels is None else labels, designs

    def _slopes(self, variable: str, data: Any, relative: bool, *interval: Any) -> pd.DataFrame:
        self._refuse_inherited(variable)
        if self._variables.get(str(variable)) is False:
            raise DataError(f"{variable!r} is a category, so it has no elasticity.")
        if not self._variables.get(str(variable)):
            raise unknown_name(
                "numeric column of the formula",
                variable,
                [k for k, v in self._variables.items() if v],
            )
        choices, table = self._choices(data), self._table(data)
        values, rows = np.full(len(table), np.nan), choices.available_rows
        values[rows] = cells.numbers(table[variable].iloc[rows], naming("row", table.index[rows]))
        moved = derivative(self._choices, table, variable, values, relative)
        labels, (cases,) = self._designs(choices)
        uncentred = jax.tree.map(np.zeros_like, self._estimate.coefficients.centres)
        tangent = plain_design(moved, uncentred, labels if self._reader.generic_only else None)[0]
        together = self._is_of_cases(variable, data, choices)
        index = pd.MultiIndex.from_product(
            [[_EVERY] if together else labels, labels], names=["changed", "share"]
        )
        return interval_table(
            self._estimate, _SLOPES[together, relative], (*cases, tangent), index, *interval
        )


def _compared_shares(multipliers: Any, first: tuple, second: tuple) -> Any:
    before, after = policy.shares(multipliers, *first), policy.shares(multipliers, *second)
    return jnp.stack([before, after, after - before])


def _worth(multipliers: Any, rows: Any, cost: Any) -> Any:
    return -(rows @ multipliers) / (cost @ multipliers)


def _surplus(multipliers: Any, first: tuple, second: tuple, cost: Any) -> Any:
    # Utility has no natural zero, so both sides must weight the cases alike.
    before, after = (policy.log_sums(multipliers, design) for design, _ in (first, second))
    return jnp.average(before - after, weights=first[1]) / (cost @ multipliers)


def _per_share(slopes: Callable) -> Callable:
    return lambda multipliers, *arrays: (
        slopes(multipliers, *arrays) / policy.shares(multipliers, *arrays[:2])
    )


_SLOPES: dict[Hashable, Callable] = {
    (together, relative): _per_share(slopes) if relative else slopes
    for together, slopes in [(True, policy.share_slopes), (False, policy.cross_slopes)]
    for relative in (True, False)
}
