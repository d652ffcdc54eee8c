"""How cases were sampled: their weights, frequencies and panel."""

import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from jaxinfo.data import cells
from jaxinfo.errors import DataError
from jaxinfo.memory import require_memory


@dataclass(frozen=True)
class Sampling:
    """By case: sampling weights, counts, and codes of people. None where not given.

    Attributes:
        mean_weight: over every host's cases, if these are only some of them.
        rankings: codes that group the successive choices of one ranking. Under the model those
            are uncorrelated, but they are resampled together.
    """

    size: int
    weights: np.ndarray | None = None
    frequencies: np.ndarray | None = None
    panel: np.ndarray | None = None
    mean_weight: float | None = None
    rankings: np.ndarray | None = None

    @functools.cached_property
    def counts(self) -> np.ndarray:
        """How many cases each row stands for."""
        return np.ones(self.size) if self.frequencies is None else self.frequencies

    @property
    def mass(self) -> np.ndarray:
        """Each case's weight in the log-likelihood."""
        return self.counts if self.weights is None else self.counts * self.weights

    @property
    def relative_weights(self) -> np.ndarray:
        """The sampling weights, scaled to a mean of 1 over the counted cases."""
        if self.weights is None:
            return self.counts if self.frequencies is None else np.ones(self.size)
        return self.weights / (self.mean_weight or np.average(self.weights, weights=self.counts))

    @property
    def case_weights(self) -> np.ndarray:
        """Weights whose total is the number of cases counted."""
        return self.relative_weights * self.counts

    @property
    def simple(self) -> bool:
        """Whether the cases are independent and equally weighted."""
        equal = self.weights is None or np.ptp(self.weights[self.counts > 0]) == 0
        return self.panel is None and bool(equal)

    @property
    def clusters(self) -> np.ndarray | None:
        """Each case's independent unit, a person or else a ranking; None if each is its own."""
        return self.rankings if self.panel is None else self.panel

    @property
    def units(self) -> int:
        """The number of independent units."""
        return round(self.counts.sum() if self.clusters is None else self.clusters.max() + 1)

    @property
    def observations(self) -> float:
        """The number of the user's cases that are counted."""
        return self.counts.sum() if self.rankings is None else self.rankings.max() + 1

    def take(self, cases: np.ndarray) -> Sampling:
        """The sampling of some cases."""
        weights, frequencies = (
            None if v is None else v[cases] for v in (self.weights, self.frequencies)
        )
        panel, rankings = (
            None if codes is None else np.unique(codes[cases], return_inverse=True)[1]
            for codes in (self.panel, self.rankings)
        )
        return Sampling(len(cases), weights, frequencies, panel, rankings=rankings)

    def uncounting_weightless(self) -> Sampling:
        """For arrays that cannot lose rows: one of zero weight counts as no case and no person."""
        if (counted := self.mass > 0).all():
            return self
        panel = self.panel
        if panel is not None:
            panel = np.where(counted, panel, panel[counted.argmax()])
            panel = np.unique(panel, return_inverse=True)[1]
        return replace(self, frequencies=self.counts * counted, panel=panel)

    def copies(self) -> np.ndarray:
        """The row behind each counted case."""
        require_memory(
            8 * self.counts.sum(), f"{self.counts.sum():,.0f} cases", "Resample instead."
        )
        return np.repeat(np.arange(self.size), self.counts.round().astype(int))

    def total(self, blocks: Iterable[np.ndarray]) -> np.ndarray:
        """The weighted sum of terms that come as (cases, K), for one run of cases after another."""
        weights = self.case_weights
        return np.sum([weights[run] @ terms for run, terms in runs_of(blocks)], axis=0)

    def unit_totals(self, blocks: Iterable[np.ndarray]) -> np.ndarray:
        """The weighted sum for each independent unit, (units, K)."""
        if self.clusters is None:
            return (np.concatenate(list(blocks)) * self.relative_weights[:, None])[self.copies()]
        weights, clusters = self.case_weights, self.clusters
        parts = (sum_by(clusters[run], t, weights[run], self.units) for run, t in runs_of(blocks))
        return functools.reduce(np.add, parts)

    def unit_rows(self, blocks: Iterable[Any]) -> Iterator[np.ndarray]:
        """Rows whose products add up as those of `unit_totals` do, a run at a time for cases."""
        if self.clusters is not None:
            yield self.unit_totals(blocks)
            return
        weights = self.relative_weights * np.sqrt(self.counts)
        yield from (terms * weights[run, None] for run, terms in runs_of(blocks))

    def outer_sum(self, blocks: Iterable[Any]) -> np.ndarray:
        """Σ t t′ over the rows t of `unit_totals`."""
        return functools.reduce(np.add, (rows.T @ rows for rows in self.unit_rows(blocks)))


def runs_of(blocks: Iterable[np.ndarray]) -> Iterator[tuple[slice, np.ndarray]]:
    """Each block of consecutive cases, with its place among them."""
    first = 0
    for block in blocks:
        yield slice(first, first := first + len(block)), block


def sum_by(groups: np.ndarray, terms: np.ndarray, weights: np.ndarray, size: int) -> np.ndarray:
    """Weighted sums of the rows of `terms` by group, (size, K)."""
    count = len(groups)
    return sparse.csc_array((weights, groups, np.arange(count + 1)), shape=(size, count)) @ terms


def read_sampling(
    size: int,
    where: cells.Where,
    weights: pd.Series | None = None,
    frequencies: pd.Series | None = None,
    panel: pd.Series | None = None,
) -> Sampling:
    """Check the columns that describe the sampling, each with one value per case."""
    counts = None if frequencies is None else non_negative(frequencies, where)
    if frequencies is not None and counts is not None and (counts % 1).any():
        raise DataError(
            f"Frequencies must be whole numbers, but {frequencies.name!r} is not in "
            f"{where(np.flatnonzero(counts % 1))}. Pass sampling weights as `weights`."
        )
    sampling = Sampling(
        size,
        None if weights is None else non_negative(weights, where),
        counts,
        None if panel is None else cells.labels(panel, where)[0],
    )
    if not sampling.mass.any():
        raise DataError("Every case has zero weight or frequency.")
    return sampling


def non_negative(column: pd.Series, where: cells.Where) -> np.ndarray:
    """A copy of a column of weights."""
    values = cells.numbers(column, where)
    if values.min() < 0:
        raise DataError(
            f"Column {column.name!r} is negative in {where(np.flatnonzero(values < 0))}. "
            "Weights and frequencies must be zero or more."
        )
    return values.copy()
