"""Resampling a target table, so that the error of its means reaches the intervals."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxinfo import schemes
from jaxinfo.data.encoding import Encoder
from jaxinfo.errors import DataError
from jaxinfo.models.maxent.moments import TargetTable
from jaxinfo.models.maxent.solving import Distribution
from jaxinfo.models.resampling.binding import Binding, Population, bind
from jaxinfo.runtime.padding import pad, padded_size

# A resample that loses a rare level puts its target on the edge, where the weights have a limit
# and the multipliers none. Stopping this share short of the edge finds that limit.
_SHORTFALL = 1e-7
_EDGE = 1e-10


class Drawn(NamedTuple):
    """Some replicates of a target table.

    Attributes:
        shifts: (lanes, K) how far each target moved.
        runaways: (lanes, K) ±inf for the multipliers that have no finite value, else 0.
        outcomes: (lanes, M) the outcomes' means.
    """

    shifts: np.ndarray
    runaways: np.ndarray
    outcomes: np.ndarray


@dataclass(frozen=True)
class TargetDraws:
    """A target table, ready to be resampled.

    Attributes:
        binding: None for a single row, which is exact.
        stream: tables with different numbers are drawn independently.
        features: (rows, K) padded, and measured from the targets.
        outcomes, means: padded values (rows, M), and the table's own mean of each by name.
        reach: (2, K) the least and the greatest of each feature over the support.
        terms: (K,) the number of each column's term.
    """

    binding: Binding | None
    stream: int
    features: np.ndarray
    outcomes: np.ndarray
    means: dict[Hashable, float]
    reach: np.ndarray
    terms: np.ndarray
    free: np.ndarray

    @classmethod
    def of(
        cls,
        table: TargetTable,
        encoder: Encoder,
        solved: Distribution,
        binding: Binding | None,
        stream: int,
        outcomes: list[Hashable],
    ) -> TargetDraws:
        """For the fit to this table, and the names of the outcomes that it has."""
        size = len(table.frame) if binding is None else _padded_rows(binding)
        measured = {name: table.numbers(name) for name in outcomes}
        features, values = (
            np.reshape(columns, (-1, len(table.frame))).T
            for columns in (table.columns(encoder), list(measured.values()))
        )
        possible = solved.support.generic[0, np.isfinite(solved.support.log_prior[0])]
        return cls(
            binding,
            stream,
            pad(features - solved.origin, size),
            pad(values, size),
            {name: table.mean(column) for name, column in measured.items()},
            np.array([possible.min(axis=0), possible.max(axis=0)]),
            pd.factorize(pd.Index(encoder.terms))[0],
            solved.free,
        )

    def draw(self, seed: int, first: int, lanes: int) -> Drawn:
        """`lanes` replicates from number `first`, independent of the sample's own."""
        shares = np.ones((lanes, 1))
        if self.binding is not None:
            own_seed = np.random.SeedSequence([seed, self.stream]).generate_state(1, np.uint64)[0]
            units = np.asarray(self.binding.resampler.weights(int(own_seed), first, lanes))
            weights = self.binding.case_weights(units, len(self.features))
            with np.errstate(invalid="ignore"):  # no weight at all fails the replicate
                shares = weights / weights.sum(axis=1, keepdims=True)
        shifts = shares @ self.features
        slack = _EDGE * np.ptp(self.reach, axis=0)
        low, high = (np.abs(shifts - end) < slack for end in self.reach)
        # When a category loses its reference level, every other level gains without bound.
        for column in np.flatnonzero(~self.free & low.any(axis=0)):
            high |= low[:, [column]] & ~low & (self.terms == self.terms[column])
        runaways = np.select([low, high], [-np.inf, np.inf])
        shifts[runaways.any(axis=1)] *= 1 - _SHORTFALL
        return Drawn(shifts, runaways, shares @ self.outcomes)


def _padded_rows(binding: Binding) -> int:
    resampler = binding.resampler
    return resampler.size if resampler.unit_of_case is None else len(binding.weights)


def bind_target(
    table: TargetTable, scheme: Any, sample_scheme: Any, sample: Binding
) -> Binding | None:
    """The target's own scheme, or else the sample's if it can be applied to the target."""
    frame = table.frame
    if table.sampling.units == 1:
        return None
    if scheme is None and all(name in frame.names for name in _columns_of(sample_scheme)):
        scheme = sample_scheme
    rows = Population(frame.index, table.sampling, padded_size(len(frame)), named=frame.values)
    binding = bind(scheme, rows)
    rescaled = (sample.inflation or 1) != (binding.inflation or 1)
    if rescaled or binding.limit not in (None, sample.limit):
        raise DataError(
            "The target table and the sample need replicate weights of the same number and scale, "
            "since their errors are added. If the targets are exact, pass them as numbers."
        )
    return binding


def _columns_of(scheme: Any) -> list[Hashable]:
    """The columns that a scheme names, with None for values that belong to the sample alone."""
    match scheme:
        case schemes.Clusters(ids) | schemes.Strata(ids, None):
            parts = [ids]
        case schemes.Strata(ids, clusters):
            parts = [ids, clusters]
        case schemes.ReplicateWeights(table):
            parts = table if isinstance(table, list) else [table]
        case schemes.Blocks():
            parts = [None]
        case _:
            parts = []
    return [part if isinstance(part, str) else None for part in parts]
