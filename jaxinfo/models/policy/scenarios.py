"""The cases that a question of policy is asked of, as they are and as they might be."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from jax import Array

from jaxinfo.backend.compiling import compiled
from jaxinfo.core.design import Design
from jaxinfo.data import cells
from jaxinfo.data.choices import ChoiceData
from jaxinfo.data.frames import Columns, Frame, as_pandas
from jaxinfo.data.layouts import naming
from jaxinfo.errors import DataError
from jaxinfo.families.protocol import Cases, Family
from jaxinfo.inference.errors import Errors
from jaxinfo.models.logit.estimates import Estimate
from jaxinfo.models.logit.model import ChoiceModel
from jaxinfo.models.policy.designs import derivative
from jaxinfo.models.policy.intervals import Formula, Quantities, Ratio
from jaxinfo.models.policy.sums import Sums
from jaxinfo.models.resampling.results import Bootstrap
from jaxinfo.runtime.padding import pad


@dataclass(frozen=True)
class Scenarios:
    """A model, the cases to average over, and how intervals are to be made.

    Attributes:
        estimate, training: the fit's sample and its columns, if it has them.
        data: the cases; None for the training ones.
    """

    model: ChoiceModel
    errors: Callable[[], Errors]
    estimate: Estimate | None
    training: Columns | None
    data: Any = None
    bootstrap: Bootstrap | None = None
    level: float = 0.95

    def over(self, data: Any, bootstrap: Bootstrap | None = None, level: float = 0.95) -> Scenarios:
        """The same model on these cases."""
        return replace(self, data=data, bootstrap=bootstrap, level=level)

    @cached_property
    def table(self) -> pd.DataFrame:
        """The cases as the user gave them."""
        if self.data is not None:
            return as_pandas(Frame(self.data))
        if self.training is None:
            raise DataError(
                "This fit has no table of its own. Pass one, with its columns, as `data`."
            )
        return self.training.table()

    @cached_property
    def choices(self) -> ChoiceData:
        """The cases as the model reads them."""
        if self.data is not None or self.estimate is None:
            return self.read(self.table if self.data is None else self.data)
        own = self.estimate.sample
        choices = self.model.read(self.table, observed=own.observed, weighted=True)
        if not self.model.sample(choices.counted()).same_cases(own):
            raise DataError("The training data has changed since the fit. Pass it as `data`.")
        return choices

    @property
    def variables(self) -> dict[str, bool]:
        """The columns in the model's formulas, and whether each is a number."""
        encoders = (encoder for model in self.model.chain for encoder in model.reader.encoders)
        found = {k: v for encoder in encoders for k, v in encoder.numeric.items()}
        return {k: v for k, v in found.items() if k != self.model.reader.roles.alternative}

    def read(self, table: Any) -> ChoiceData:
        """Other cases, with their weights."""
        return self.model.read(table, weighted=True)

    def is_of_cases(self, variable: str) -> bool:
        """Whether a column describes whole cases, in the training data if that is known."""
        if any(variable in model.reader.encoders[1].numeric for model in self.model.chain):
            return True
        known = self._best_known
        column, choices = known.offered(variable), known.choices
        by_case = column.groupby(choices.case_of_row[choices.available_rows])
        return column.equals(by_case.transform("first"))

    def is_dummy(self, variable: str) -> bool:
        """Whether a number is only ever 0 or 1, here and in the training data."""
        seen = (part._numbers(variable) for part in (self, self._best_known))
        return all(np.isin(values, [0, 1]).all() for values in seen)

    def offered(self, variable: str) -> pd.Series:
        """A column, in the rows of available alternatives."""
        return self.table[variable].iloc[self.choices.available_rows]

    def levels(self, variable: str) -> list[Hashable]:
        """Those of a category that occur, in the training data if that is known."""
        column = self._best_known.offered(variable)
        return cells.labels(column, naming("row", column.index))[1].to_list()

    def alternatives(self, *others: ChoiceData) -> pd.Index:
        """The columns of every design: the model's, and any new ones."""
        slots = self.model.reader.slots
        if not self.model.reader.generic_only:
            return slots.alternatives[slots.codes[0]]
        tables = (self.choices, *others)
        return slots.alternatives.append([table.slots.alternatives for table in tables]).unique()

    def cases(self, choices: ChoiceData, *others: ChoiceData, changes: bool = False) -> Cases:
        """Padded, and laid out for the `alternatives` of these and the other cases."""
        labels = self.alternatives(*others) if self.model.reader.generic_only else None
        return self.model.cases(choices, labels, changes)

    def set_to(self, variable: str, value: Hashable) -> Design:
        """The design if a column had one value in every row."""
        return self.cases(self.read(self.table.assign(**{variable: value}))).design

    def tangent(self, variable: str, relative: bool = False) -> Design:
        """The design's derivative in a numeric column, or in its logarithm."""
        values = np.full(len(self.table), np.nan)
        values[self.choices.available_rows] = self._numbers(variable)
        moved = derivative(self.read, self.table, variable, values, relative)
        return self.cases(moved, changes=True).design

    def ratio(
        self,
        function: Callable[..., Sums],
        by_case: Any,
        reading: np.ndarray | None = None,
        weighted_as: ChoiceData | None = None,
        **options: bool,
    ) -> Ratio:
        """A function of `sums` over these cases, or over those of a scenario."""
        choices, cases = (
            weighted_as or self.choices,
            by_case if isinstance(by_case, Cases) else by_case[0],
        )
        same = choices.cases.equals(self.choices.cases)
        # A scenario changes what people choose, and not how many of them there are.
        counted = same and self.model.reader.formula.response == "counts"
        weights = pad((self.choices if counted else choices).mass, len(cases.design.log_prior))
        sampled = self.data is None and same
        return Ratio(Formula(function, frozendict(options)), weights, by_case, reading, sampled)

    def intervals(self, ratios: Sequence[Ratio], index: pd.Index, **how: Any) -> pd.DataFrame:
        """The table of some ratios. `how` holds the options of `Quantities`."""
        model = self.model
        found = Quantities(model.family, model.theta, self.errors(), self.estimate, ratios, **how)
        return found.table(index, self.bootstrap, self.level)

    def log_sums(self) -> pd.Series:
        """See `LogitFit.log_sums`."""
        model, cases = self.model, self.choices.cases
        found = np.asarray(_log_sums(model.family, model.theta, model.cases(self.choices)))
        return pd.Series(found[: len(cases)] + model.level, cases, name="log_sum")

    @cached_property
    def _best_known(self) -> Scenarios:
        return self if self.training is None or self.data is None else self.over(None)

    def _numbers(self, variable: str) -> np.ndarray:
        column = self.offered(variable)
        return cells.numbers(column, naming("row", column.index))


@compiled(static=["family"])
def _log_sums(family: Family, theta: Array, cases: Cases) -> Array:
    return family.log_sums(theta, cases)
