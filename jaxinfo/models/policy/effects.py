"""How shares move: with a column, between its levels, and in a scenario."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from jaxinfo.errors import DataError, unknown_name
from jaxinfo.models.policy import sums
from jaxinfo.models.policy.scenarios import Scenarios


@dataclass(frozen=True)
class Effects:
    """The tables of `LogitFit.elasticities`, `marginal_effects` and `shares`."""

    base: Scenarios

    def of_every_variable(self) -> pd.DataFrame:
        """The effects of every number, and of every category of the cases."""
        base = self.base
        names = [
            name for name, numeric in base.variables.items() if numeric or base.is_of_cases(name)
        ]
        return pd.concat({name: self.of(name) for name in names}, names=["variable"])

    def of(self, variable: str) -> pd.DataFrame:
        """A column's marginal effects: steps for a dummy or a category, and else slopes."""
        base, numeric = self.base, self.base.variables.get(str(variable))
        if numeric is None or (numeric and not base.is_dummy(variable)):
            return self.slopes(variable, relative=False)
        together = base.is_of_cases(variable)
        if not (numeric or together):
            raise DataError(f"{variable!r} is a category of the alternatives. Use `shares`.")
        first, *levels = (0, 1) if numeric else base.levels(variable)
        if not levels:
            raise DataError(f"{variable!r} has only one level in this data.")
        start = (base.cases(base.choices), base.set_to(variable, first))
        ratios = [
            base.ratio(sums.steps, (*start, base.set_to(variable, level)), together=together)
            for level in levels
        ]
        changed = None if numeric else [f"{level} vs {first}" for level in levels]
        return base.intervals(ratios, self._index(together, changed))

    def slopes(self, variable: str, relative: bool) -> pd.DataFrame:
        """The shares' derivatives in a column, or with `relative` their elasticities."""
        base, variables = self.base, self.base.variables
        if variables.get(str(variable)) is False:
            raise DataError(f"{variable!r} is a category, so it has no elasticity.")
        if not variables.get(str(variable)):
            numbers = [name for name, numeric in variables.items() if numeric]
            raise unknown_name("numeric column of the formula", variable, numbers)
        by_case = (base.cases(base.choices), base.tangent(variable, relative))
        together = base.is_of_cases(variable)
        ratio = base.ratio(sums.slopes, by_case, together=together, relative=relative)
        return base.intervals([ratio], self._index(together))

    def shares(self, scenario: Any) -> pd.DataFrame:
        """The shares before and after a change, and their difference."""
        base = self.base
        before, after = base.choices, base.read(scenario)
        fewer = len(after.cases) < len(before.cases)
        if base.data is None and fewer and after.cases.isin(before.cases).all():
            raise DataError(
                f"The scenario has only {len(after.cases):,} of the {len(before.cases):,} cases. "
                "Pass what to compare it with as `data`: the same cases unchanged, or all of them."
            )
        ratios = [
            base.ratio(sums.shares, base.cases(choices, after), weighted_as=choices)
            for choices in (before, after)
        ]
        rows = [["before", "after", "change"], base.alternatives(after)]
        index = pd.MultiIndex.from_product(rows, names=[None, "share"])
        return base.intervals(ratios, index, combine=_with_change)

    def _index(self, together: bool, changed: list[str] | None = None) -> pd.MultiIndex:
        labels = self.base.alternatives()
        rows = [changed or (["all"] if together else labels), labels]
        return pd.MultiIndex.from_product(rows, names=["changed", "share"])


def _with_change(parts: list[np.ndarray]) -> np.ndarray:
    return np.concatenate([*parts, parts[1] - parts[0]], axis=-1)
