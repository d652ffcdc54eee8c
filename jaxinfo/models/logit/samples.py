"""Choice data as the padded, centred arrays that the solver takes."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from jaxinfo.core import sums
from jaxinfo.core.attributes import Centres
from jaxinfo.core.design import Design
from jaxinfo.core.objective import Problem, case_gradients, log_probabilities
from jaxinfo.data.choices import ChoiceData
from jaxinfo.data.layouts import Slots
from jaxinfo.data.predictions import Outcomes
from jaxinfo.data.sampling import Sampling
from jaxinfo.errors import DataError
from jaxinfo.inference.leverage import Units
from jaxinfo.models.logit.coefficients import spread_of, typical
from jaxinfo.models.logit.gathering import gather_design
from jaxinfo.models.resampling.binding import Binding, Population, bind
from jaxinfo.runtime.padding import pad, unpad
from jaxinfo.runtime.passes import Passes
from jaxinfo.runtime.stores import Store


@dataclass(frozen=True)
class Sample:
    """Cases ready for the core functions.

    Attributes:
        store: the attributes. Generic ones are measured from the base alternative's.
        generic_levels: (G,) the means of those over the base alternatives, which a design has
            lost; None for a user's arrays.
        generic_sizes: (G,) their typical absolute values, which set their rounding error.
        origins, inherited: as in `ChoiceData`.
    """

    cases: pd.Index
    case_of_row: np.ndarray
    slots: Slots
    store: Store
    observed: bool
    has_prior: bool
    sampling: Sampling
    generic_levels: np.ndarray | None
    generic_sizes: np.ndarray
    origins: np.ndarray
    inherited: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.cases)

    @property
    def design(self) -> Design:
        """Padded, and all in memory."""
        return self.store.whole

    @property
    def base(self) -> np.ndarray:
        """Padded slots: the chosen ones if `observed`, else any available one."""
        return self.store.base

    @cached_property
    def weights(self) -> np.ndarray:
        """Padded weights for the solver, whose total is the number of cases counted."""
        return pad(self.sampling.case_weights, len(self.base))

    @property
    def available(self) -> np.ndarray:
        """(n, J) booleans."""
        return self.store.available[: len(self)]

    @cached_property
    def log_chances(self) -> np.ndarray:
        """Padded: the log of each case's chance of a right guess among its alternatives."""
        available, width = self.available, self.slots.codes.shape[1]
        chances = np.full(len(self.base), -np.log(width))
        if not available.all():
            chances[: len(self)] = -np.log(available.view(np.uint8) @ np.ones(width, np.int32))
        return chances

    @property
    def outcomes(self) -> Outcomes:
        """What the cases could choose, and chose."""
        chosen, kept = self.base[: len(self)], np.ones(len(self), dtype=bool)
        return Outcomes(self.cases, self.slots, self.available, chosen, self.sampling, kept)

    @cached_property
    def units(self) -> Units:
        """The people of a panel, or else the cases."""
        sampling = self.sampling
        if sampling.panel is None:
            return Units(np.arange(len(self)), sampling.relative_weights, sampling.counts)
        return Units(sampling.panel, sampling.case_weights, np.ones(sampling.units))

    def fitted_runs(self, multipliers: np.ndarray) -> Iterator[tuple[slice, Design]]:
        """Each run of cases, with its `fitted` design in NumPy arrays and without padding."""
        first = 0
        for design, base in self.store.designs():
            if (count := min(len(base), len(self) - first)) > 0:
                fitted = design._replace(log_prior=log_probabilities(multipliers, design))
                yield slice(first, first + count), unpad(fitted, count)
            first += len(base)

    def base_means(self, size: int) -> np.ndarray:
        """(K,) the centred features' means over the base alternatives."""
        if self.generic_levels is not None and size == len(self.generic_levels):
            return self.generic_levels
        means = Passes(self.store, self.weights)(sums.chosen, np.zeros(size))[0]
        if self.generic_levels is not None:
            means[: len(self.generic_levels)] = self.generic_levels
        return means

    def fitted(self, multipliers: np.ndarray) -> Design:
        """The design with the log-probabilities of a model as its prior."""
        return self.design._replace(log_prior=self.log_probabilities(multipliers))

    def log_probabilities(self, multipliers: np.ndarray) -> np.ndarray:
        """Padded."""
        parts = [np.asarray(log_probabilities(multipliers, d)) for d, _ in self.store.designs()]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)[: len(self.base)]

    def bind(self, scheme: Any) -> Binding:
        """A resampling scheme for these cases. The string "choice" stands for their choices."""

        def named(name: str) -> np.ndarray:
            if name != "choice" or not self.observed:
                raise DataError(
                    f"A fit keeps no columns but its own. Pass the values, as in data[{name!r}]."
                )
            return self.outcomes.at_chosen(self.slots.codes)

        return bind(
            scheme, Population(self.cases, self.sampling, len(self.base), self.case_of_row, named)
        )

    def gradients(self, multipliers: np.ndarray) -> Iterator[np.ndarray]:
        """Each case's fitted features minus its base alternative's, a run of cases at a time."""
        left = len(self)
        for design, base in self.store.designs():
            if left > 0:
                yield unpad(case_gradients(multipliers, Problem(design, base)), left)
            left -= len(base)

    def moved_to(self, cases: pd.Index, slots: Slots, log_p: np.ndarray) -> np.ndarray:
        """Log-probabilities of these cases, (n, J), in another model's slots for the same cases."""
        if not cases.equals(self.cases):
            raise DataError("The two fits do not have the same cases. Pass the same data to both.")
        return self.slots.moved(log_p, slots, -np.inf)

    def same_cases(self, other: Sample) -> bool:
        """Whether two samples hold the same attributes, choices and weights."""
        every = slice(len(self))
        return len(self) == len(other) and self._agrees(every, other, every)

    def nested_with(self, other: Sample) -> bool:
        """Whether one sample's cases are all in the other, under the same labels."""
        part, whole = sorted((self, other), key=len)
        if not whole.cases.is_unique or (rows := whole.cases.get_indexer(part.cases)).min() < 0:
            return False
        return part._agrees(slice(len(part)), whole, rows)

    def _agrees(self, rows: Any, other: Sample, other_rows: Any) -> bool:
        def parts(sample: Sample) -> Iterator[np.ndarray]:
            yield from (sample.base, sample.sampling.mass)
            yield from sample.design  # last, since it may have to be built

        pairs = zip(parts(self), parts(other), strict=True)
        return all(np.array_equal(mine[rows], theirs[other_rows]) for mine, theirs in pairs)


def counted(data: ChoiceData) -> ChoiceData:
    """Without the cases of zero weight, which then take no part in any estimate or count."""
    keep = np.flatnonzero(data.sampling.mass > 0)
    return data if len(keep) == len(data.cases) else data.take(keep)


def base_slots(data: ChoiceData) -> np.ndarray:
    """The chosen slots, or the first available ones if choices were not observed."""
    return np.argmax(data.filling >= 0, axis=1) if data.chosen is None else data.chosen


def assemble(data: ChoiceData, centres: Centres) -> Sample:
    """The cases in a design of their own."""
    base = base_slots(data)
    design, generic_levels = gather_design(data, centres, base)
    return Sample(
        cases=data.cases,
        case_of_row=data.case_of_row,
        slots=data.slots,
        store=Store(design, pad(base, len(design.log_prior), np.int32)),
        observed=data.chosen is not None,
        has_prior=data.log_prior is not None,
        sampling=data.sampling,
        generic_levels=generic_levels,
        generic_sizes=np.array([typical(np.abs(spread_of(column))) for column in data.generic]),
        origins=np.arange(len(base)) if data.origins is None else data.origins,
        inherited=data.inherited,
    )
