"""The methods of a fitted logit that answer questions of policy."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from jaxinfo.backend.precision import in_float64
from jaxinfo.models.policy.effects import Effects
from jaxinfo.models.policy.scenarios import Scenarios
from jaxinfo.models.policy.valuation import Valuation
from jaxinfo.models.resampling.results import Bootstrap


class Policy:
    """Part of `LogitFit`.

    Most methods give a table of ``estimate``, ``standard_error``, ``lower`` and ``upper``, by
    the delta method, or from the replicates of ``bootstrap=fit.bootstrap()``. Means are over the
    training cases, with their weights and their sampling error, or over `data`, taken as given.
    """

    @property
    def _scenarios(self) -> Scenarios:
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
        return Effects(self._scenarios.over(data, bootstrap, level)).slopes(variable, relative=True)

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

        Rows are as for `elasticities`. For a 0/1 column the effect is the step from 0 to 1, and
        for a category of the cases, the step from the first level to each other. With no
        `variable`, each of these in turn.
        """
        effects = Effects(self._scenarios.over(data, bootstrap, level))
        return effects.of_every_variable() if variable is None else effects.of(variable)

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
        return Effects(self._scenarios.over(data, bootstrap, level)).shares(scenario)

    @in_float64
    def willingness_to_pay(
        self,
        cost: str,
        attributes: Sequence[str] | str | None = None,
        data: Any = None,
        *,
        bootstrap: Bootstrap | None = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """What a unit more of each attribute is worth. It is negative for a nuisance.

        That is −β/β_cost. For an attribute in several terms it is the ratio of derivatives
        through them all, averaged over the cases, with alternatives weighted as they are likely.

        Args:
            cost: a coefficient's name.
            attributes: coefficients, whole terms or columns; by default all other coefficients.
        """
        valuation = Valuation(self._scenarios.over(data, bootstrap, level), cost)
        return valuation.willingness_to_pay(attributes)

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
        return Valuation(self._scenarios.over(data, bootstrap, level), cost).surplus(scenario)

    @in_float64
    def log_sums(self, data: Any = None) -> pd.Series:
        """Each case's expected best utility, log Σ exp(utility). Only changes have a meaning."""
        return self._scenarios.over(data).log_sums()
