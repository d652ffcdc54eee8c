"""Choice data as the padded, centred arrays that the solver takes."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, is_dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

import jax
import numpy as np
import pandas as pd

from jaxinfo.core import sums
from jaxinfo.core.attributes import Centres
from jaxinfo.core.design import Design
from jaxinfo.data.choices import ChoiceData
from jaxinfo.data.layouts import Slots
from jaxinfo.data.predictions import Outcomes
from jaxinfo.data.sampling import Sampling
from jaxinfo.errors import DataError
from jaxinfo.families.logit import Logit
from jaxinfo.families.protocol import Cases, Family
from jaxinfo.families.solving import Likelihood
from jaxinfo.inference.leverage import Units
from jaxinfo.models.logit.coefficients import spread_of, typical
from jaxinfo.models.logit.gathering import gather_design, with_inherited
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
        origins, inherited, categories: as in `ChoiceData`.
        grouped: a case of the table is several of these, since it has ranks or counts.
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
    family: Family
    inherited: np.ndarray | None = None
    categories: Mapping[str, np.ndarray] = frozendict()
    grouped: bool = False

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
        """The people of a panel, or else the rankings or the cases."""
        sampling = self.sampling
        if sampling.clusters is None:
            return Units(np.arange(len(self)), sampling.relative_weights, sampling.counts)
        return Units(sampling.clusters, sampling.case_weights, np.ones(sampling.units))

    @property
    def labels(self) -> tuple[Hashable, ...]:
        """The `Cases.alternatives` of these slots."""
        return labels_for(self.family, self.slots)

    def as_cases(self, design: Design, first: int = 0) -> Cases:
        """What the family sees of a padded design, which begins at this case."""
        size = len(design.log_prior)
        codes = {
            name: pad(c[first : first + size], size, np.int32)
            for name, c in self.categories.items()
        }
        return Cases(design, codes, self.labels)

    def marks(self, weights: np.ndarray) -> np.ndarray:
        """(n, J) padded weights, at the alternative that each case chose."""
        return (self.base[:, None] == np.arange(self.slots.codes.shape[1])) * weights[:, None]

    def likelihood(self, estimated: np.ndarray) -> Likelihood:
        """The observed choices, for a model that estimates these parameters."""
        return Likelihood(self.as_cases(self.design), self.marks(self.weights), estimated)

    def runs(self) -> Iterator[tuple[slice, Cases, np.ndarray]]:
        """Each run of cases: its place among them, then its padded cases and base slots."""
        first = 0
        for design, base in self.store.designs():
            if first < len(self):
                yield (
                    slice(first, min(first + len(base), len(self))),
                    self.as_cases(design, first),
                    base,
                )
            first += len(base)

    def fitted_runs(self, theta: np.ndarray) -> Iterator[tuple[slice, Design]]:
        """Each run of cases, with its `fitted` design in NumPy arrays and without padding."""
        for run, cases, _ in self.runs():
            yield run, unpad(self.family.linearised(theta, cases), run.stop - run.start)

    def base_means(self, size: int) -> np.ndarray:
        """(K,) the centred features' means over the base alternatives."""
        if self.generic_levels is not None and size == len(self.generic_levels):
            return self.generic_levels
        means = Passes(self.store, self.weights)(sums.chosen, np.zeros(size))[0]
        if self.generic_levels is not None:
            means[: len(self.generic_levels)] = self.generic_levels
        return means

    def fitted(self, theta: np.ndarray, earlier: np.ndarray | None = None) -> Design:
        """The features ∂ log p/∂θ, with the log-probabilities of a model as their prior.

        Args:
            earlier: the parameters of the prior's fit, whose features then come first.
        """
        design = self.design
        if earlier is not None:
            design, theta = (
                with_inherited(design, self.inherited, earlier),
                np.append(earlier, theta),
            )
        return jax.device_get(self.family.linearised(theta, self.as_cases(design)))

    def log_probabilities(self, theta: np.ndarray) -> np.ndarray:
        """(n, J), without padding."""
        parts = [np.asarray(self.family.fitted(theta, cases)) for _, cases, _ in self.runs()]
        return (parts[0] if len(parts) == 1 else np.concatenate(parts))[: len(self)]

    def gradients(self, theta: np.ndarray) -> Iterator[np.ndarray]:
        """Minus each case's score for its base alternative, a run of cases at a time."""
        for run, cases, base in self.runs():
            yield unpad(self.family.case_gradients(theta, cases, base), run.stop - run.start)

    def bind(self, scheme: Any) -> Binding:
        """A resampling scheme for these cases. The string "choice" stands for their choices."""
        sampling = self.sampling

        def named(name: str) -> np.ndarray:
            if name != "choice" or not self.observed or sampling.rankings is not None:
                raise DataError(
                    f"A fit keeps no columns but its own. Pass the values, as in data[{name!r}]."
                )
            return self.outcomes.at_chosen(self.slots.codes)

        if sampling.rankings is not None:
            if scheme == "parametric":
                raise DataError("Rankings are not simulated. Resample them, which is the default.")
            alone = scheme == "cases"
            sampling = replace(sampling, panel=sampling.rankings if alone else sampling.clusters)
            scheme = None if alone else scheme
        population = Population(self.cases, sampling, len(self.base), self.case_of_row, named)
        if self.grouped and is_dataclass(scheme):
            scheme = self._for_each_choice(scheme, population)
        return bind(scheme, population)

    def _for_each_choice(self, scheme: Any, population: Population) -> Any:
        """A scheme's values by case or by row, repeated for each choice of a rank or a count."""
        source, cases = self.cases.factorize()
        rows = np.where(self.case_of_row >= 0, source[self.case_of_row], -1)
        table = replace(population, cases=cases.rename(self.cases.name), case_of_row=rows)

        def repeated(values: Any) -> Any:
            if values is None or isinstance(values, str | Real):
                return values
            if np.ndim(values) == 2:
                return np.column_stack(
                    [repeated(column) for _, column in pd.DataFrame(values).items()]
                )
            return table.column(values, "ids").to_numpy()[source]

        return replace(scheme, **{name: repeated(value) for name, value in vars(scheme).items()})

    def moved_to(self, cases: pd.Index, slots: Slots, log_p: np.ndarray) -> np.ndarray:
        """Log-probabilities of these cases, (n, J), in another model's slots for the same cases."""
        if not cases.equals(self.cases):
            raise DataError("The two fits do not have the same cases. Pass the same data to both.")
        return self.slots.moved(log_p, slots, -np.inf)

    def same_cases(self, other: Sample) -> bool:
        """Whether two samples hold the same attributes, choices and weights."""
        every = slice(len(self))
        return len(self) == len(other) and self._agrees(every, other, every)

    def overlaps(self, other: Sample) -> bool:
        """Whether the samples share some labels, and each of those marks the same case in both."""
        smaller, larger = sorted((self, other), key=len)
        if not (keys := larger._keys).is_unique:
            return False
        rows = keys.get_indexer(smaller._keys)
        shared = np.flatnonzero(rows >= 0)
        return len(shared) > 0 and smaller._agrees(shared, larger, rows[shared])

    @property
    def _keys(self) -> pd.Index:
        """A label for each single choice."""
        return (
            pd.MultiIndex.from_arrays([self.cases, self.outcomes.labels])
            if self.grouped
            else self.cases
        )

    def _agrees(self, rows: Any, other: Sample, other_rows: Any) -> bool:
        def parts(sample: Sample) -> Iterator[np.ndarray]:
            yield from (sample.base, sample.sampling.mass)
            yield from sample.design  # last, since it may have to be built

        pairs = zip(parts(self), parts(other), strict=True)
        return all(np.array_equal(mine[rows], theirs[other_rows]) for mine, theirs in pairs)


def labels_for(family: Family, slots: Slots) -> tuple[Hashable, ...]:
    """The alternative in each slot; none for a logit, whose compiled code then suits any."""
    return () if isinstance(family, Logit) else tuple(slots.labels)


def base_slots(data: ChoiceData) -> np.ndarray:
    """The chosen slots, or the first available ones if choices were not observed."""
    return np.argmax(data.filling >= 0, axis=1) if data.chosen is None else data.chosen


def assemble(data: ChoiceData, centres: Centres, family: Family) -> Sample:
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
        family=family,
        inherited=data.inherited,
        categories=data.categories,
        grouped=data.grouped,
    )
