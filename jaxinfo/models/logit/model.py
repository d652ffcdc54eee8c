"""A choice model as plain data: how it reads a table, and its parameters."""

from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
import pandas as pd

from jaxinfo.core.design import Design
from jaxinfo.data.choices import ChoiceData, ChoiceReader
from jaxinfo.errors import DataError
from jaxinfo.families.logit import Logit
from jaxinfo.families.protocol import Cases, Family
from jaxinfo.models.logit.coefficients import Coefficients
from jaxinfo.models.logit.gathering import gather_design, with_inherited
from jaxinfo.models.logit.samples import Sample, assemble, labels_for
from jaxinfo.runtime.curvature import features_along
from jaxinfo.runtime.padding import pad, unpad


@dataclass(frozen=True)
class ChoiceModel:
    """All that prediction needs, and no case's data.

    Attributes:
        prior: an earlier model, whose utilities are added to this one's.
    """

    reader: ChoiceReader
    family: Family
    coefficients: Coefficients
    multipliers: np.ndarray
    prior: ChoiceModel | None = None

    @property
    def chain(self) -> list[ChoiceModel]:
        """The earlier models, and then this one."""
        return [*(self.prior.chain if self.prior else []), self]

    @property
    def theta(self) -> np.ndarray:
        """The multipliers of the whole `chain`."""
        return np.concatenate([model.multipliers for model in self.chain])

    def read(self, data: Any, *, observed: bool = False, weighted: bool = False) -> ChoiceData:
        """A table's cases, with their prior."""
        choices = self.reader.read(data, observed=observed, weighted=weighted)
        return choices if self.prior is None else self.prior.as_prior_of(choices, data)

    def cases(
        self, choices: ChoiceData, alternatives: pd.Index | None = None, changes: bool = False
    ) -> Cases:
        """Padded cases for `theta`, whose utilities keep their level, as a log-sum needs.

        Args:
            alternatives: for a model with only generic attributes, the columns to lay them out in.
            changes: the attributes are differences, and so are not centred.
        """
        if alternatives is not None:
            choices = choices.laid_out_as(alternatives)
        centres = self.coefficients.centres
        if changes:
            centres = jax.tree.map(np.zeros_like, centres)
        design = gather_design(choices, centres, None)[0]
        if self.prior is not None:
            design = with_inherited(design, choices.inherited, self.prior.theta)
        codes = {
            name: pad(c, len(design.log_prior), np.int32) for name, c in choices.categories.items()
        }
        return Cases(design, codes, labels_for(self.family, choices.slots))

    def sample(self, choices: ChoiceData) -> Sample:
        """The cases as the solver takes them."""
        return assemble(choices, self.coefficients.centres, self.family)

    def as_prior_of(self, choices: ChoiceData, data: Any) -> ChoiceData:
        """Another model's reading of a table, with this one's utilities and features."""
        if not isinstance(self.family, Logit):
            raise DataError(
                f"A prior fit must be a plain or a Firth logit, whose utilities are linear, not a "
                f"{self.family.title.lower()}. Pass its predictions as a column instead."
            )
        own = self.read(data)
        if not own.cases.equals(choices.cases):
            raise DataError("The prior fit has other cases. Name the same `case` in both.")
        design: Design = unpad(self.cases(own).design, len(own.cases))
        features = features_along(design, np.eye(design.size))
        utilities = features @ self.theta + design.log_prior + self.level
        log_prior = own.slots.moved(utilities, choices.slots, -np.inf)
        if (np.isinf(log_prior) & (choices.filling >= 0)).any():
            raise DataError("The prior fit rules out alternatives that are available here.")
        inherited = own.slots.moved(features, choices.slots, 0.0)
        return replace(choices, log_prior=log_prior, inherited=inherited)

    @property
    def level(self) -> float:
        """What centring took from every utility: the reference's own attributes' part."""
        centres = self.coefficients.centres.specific
        specific = self.multipliers[self.coefficients.size - centres.size : self.coefficients.size]
        return float(specific[:: len(centres)] @ centres[0])
