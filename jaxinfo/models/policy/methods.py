"""The methods of a fitted logit that answer questions of policy."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
import pandas as pd

from jaxinfo.core import policy
from jaxinfo.data import cells
from jaxinfo.data.choices import ChoiceData, ChoiceReader
from jaxinfo.data.frames import Columns, Frame, as_pandas
from jaxinfo.data.layouts import naming
from jaxinfo.errors import DataError, EstimationError, unknown_name
from jaxinfo.models.logit.estimates import Estimate
from jaxinfo.models.policy.designs import derivative, plain_design
from jaxinfo.models.policy.intervals import interval_table
from jaxinfo.models.resampling.results import Bootstrap
from jaxinfo.runtime.precision import in_float64

_EVERY = "all"


class Policy:
    """Part of `LogitFit`.

    Each method gives a table of ``estimate``, ``standard_error``, ``lower`` and ``upper``, by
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

        Rows are as for `elasticities`. For a category, ``changed`` is a level, and the effect
        is that of moving every case there from the first level. With no `variable`, each in turn.
        """
        if variable is None:
            each = {
                v: self.marginal_effects(v, data, bootstrap=bootstrap, level=level)
                for v in self._variables
            }
            return pd.concat(each, names=["variable"])
        if self._variables.get(variable, True):
            return self._slopes(variable, data, False, bootstrap, level)
        choices, table = self._choices(data), self._table(data)
        if not _describes_cases(table[variable], choices):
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
        return pd.concat(changes, keys=levels, names=["changed", "share"])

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
        labels, designs = self._designs(self._choices(data), self._choices(scenario))
        index = pd.MultiIndex.from_product(
            [["before", "after", "change"], labels], names=[None, "share"]
        )
        return self._report(_compared_shares, designs, index, bootstrap, level)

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
            cost, attributes: coefficients' names; by default all the others.
        """
        if attributes is None:
            attributes = [name for name in self._estimate.coefficients.shown if name != cost]
        names = pd.Index([attributes] if isinstance(attributes, str) else attributes)
        rows = np.array([self._reading(name) for name in names])
        return self._report(_worth, (rows, self._price(cost)), names, bootstrap, level)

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
        if self._prior is not None:
            raise DataError("An earlier fit's probabilities give no surplus. Fit one whole model.")
        arrays = (*self._designs(before, after)[1], self._price(cost))
        return self._report(_surplus, arrays, pd.Index(["change"]), bootstrap, level)

    @property
    def _variables(self) -> dict[str, bool]:
        """The columns in the formula, and whether each is a number."""
        found = {k: v for encoder in self._reader.encoders for k, v in encoder.numeric.items()}
        return {name: v for name, v in found.items() if name != self._reader.roles.alternative}

    def _table(self, data: Any) -> pd.DataFrame:
        return self._columns.table() if data is None and self._columns else as_pandas(Frame(data))

    def _reading(self, name: str) -> np.ndarray:
        coefficients = self._estimate.coefficients
        if name not in coefficients.shown:
            raise unknown_name("coefficient", name, coefficients.shown)
        return coefficients.readout[coefficients.shown.get_loc(name)]

    def _price(self, cost: str) -> np.ndarray:
        row = self._reading(cost)
        if not (value := row @ self._estimate.multipliers) < 0:
            raise EstimationError(f"{cost!r} is {value:.3g}, but a cost must lower the utility.")
        return row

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
        if not self._variables.get(variable):
            raise unknown_name(
                "numeric column of the formula",
                variable,
                [k for k, v in self._variables.items() if v],
            )
        if self._prior is not None and variable in self._prior._variables:
            raise DataError(
                f"{variable!r} is in the prior fit too. Compare scenarios with `shares`."
            )
        choices, table = self._choices(data), self._table(data)
        values, rows = np.full(len(table), np.nan), choices.available_rows
        values[rows] = cells.numbers(table[variable].iloc[rows], naming("row", table.index[rows]))
        moved = derivative(self._choices, table, variable, values, relative)
        labels, (cases,) = self._designs(choices)
        tangent = plain_design(moved, None, labels if self._reader.generic_only else None)[0]
        together = _describes_cases(pd.Series(values), choices)
        index = pd.MultiIndex.from_product(
            [[_EVERY] if together else labels, labels], names=["changed", "share"]
        )
        return self._report(_SLOPES[together, relative], (*cases, tangent), index, *interval)

    def _report(
        self, function: Callable, arrays: tuple, index: pd.Index, *interval: Any
    ) -> pd.DataFrame:
        return interval_table(self._estimate, function, arrays, index, *interval)


def _describes_cases(column: pd.Series, choices: ChoiceData) -> bool:
    rows = choices.available_rows
    by_case = column.iloc[rows].groupby(choices.case_of_row[rows])
    return bool((by_case.nunique() == 1).all())


def _compared_shares(multipliers: Any, first: tuple, second: tuple) -> Any:
    before, after = policy.shares(multipliers, *first), policy.shares(multipliers, *second)
    return jnp.stack([before, after, after - before])


def _worth(multipliers: Any, rows: Any, cost: Any) -> Any:
    return -(rows @ multipliers) / (cost @ multipliers)


def _surplus(multipliers: Any, first: tuple, second: tuple, cost: Any) -> Any:
    loss = policy.mean_log_sum(multipliers, *first) - policy.mean_log_sum(multipliers, *second)
    return loss / (cost @ multipliers)


def _per_share(slopes: Callable) -> Callable:
    return lambda multipliers, *arrays: (
        slopes(multipliers, *arrays) / policy.shares(multipliers, *arrays[:2])
    )


_SLOPES: dict[Hashable, Callable] = {
    (together, relative): _per_share(slopes) if relative else slopes
    for together, slopes in [(True, policy.share_slopes), (False, policy.cross_slopes)]
    for relative in (True, False)
}
