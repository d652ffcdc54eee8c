"""A resampling scheme bound to a sample: which units there are, and each replicate's weights."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from jaxinfo.core.resamples import Dirichlet, Runs, Urn, draw_weights
from jaxinfo.runtime.chunks import chunk_of
from jaxinfo.runtime.padding import pad, padded_size

# Past this many counted cases per row, drawing them one by one is slower than binomials.
_MOST_BALLS_PER_UNIT = 16
_FEW_BALLS = 2**16


class Given(NamedTuple):
    """Weights that the user supplied, (replicates, units)."""

    table: np.ndarray


class Aggregated(NamedTuple):
    """Very large or fractional frequencies, drawn by NumPy in time linear in the rows.

    Attributes:
        strata: the units of each.
        spared: how many fewer draws each gets than it has cases.
    """

    strata: list[np.ndarray]
    spared: int


@dataclass(frozen=True)
class Resampler:
    """Gives each replicate a weight for every unit.

    Attributes:
        expected: (units,) the weights of the sample itself: ones, or the frequencies.
        size: the number of units, padding included.
        unit_of_case: (cases,) or None if each case is its own unit.
        strata: (units,) codes, or None.
    """

    scheme: Urn | Runs | Dirichlet | Given | Aggregated
    expected: np.ndarray
    size: int
    unit_of_case: np.ndarray | None = None
    strata: np.ndarray | None = None

    @property
    def independent(self) -> bool:
        """Whether units' weights are nearly independent, with a variance of about their mean."""
        return not isinstance(self.scheme, Runs | Given)

    def weights(self, seed: int, first: int, lanes: int) -> Any:
        """(lanes, size) weights, from replicate `first` on."""
        if isinstance(self.scheme, Given):
            return pad(chunk_of(self.scheme.table, first, lanes).T, self.size).T
        if isinstance(self.scheme, Aggregated):
            table = np.zeros((lanes, self.size))
            for lane, counts in enumerate(table):
                generator = np.random.default_rng([seed, first + lane])
                for units in self.scheme.strata:
                    total = self.expected[units].sum()
                    draws = round(total) - self.scheme.spared
                    counts[units] = generator.multinomial(draws, self.expected[units] / total)
                    counts[units] *= total / draws
            return table
        return draw_weights(
            self.scheme, np.uint64(seed), np.int64(first), lanes=lanes, size=self.size
        )

    def by_case(self, unit_weights: Any, size: int) -> Any:
        """From weights of units, along the last axis, to those of `size` padded cases."""
        if self.unit_of_case is None:
            return unit_weights
        return unit_weights[..., pad(self.unit_of_case, size)]


def urn_for(expected: np.ndarray, strata: np.ndarray | None, size: int) -> Urn | Aggregated:
    """Drawing with replacement, for `size` padded units.

    Within a stratum of n, Rao and Wu (1988) draw n − 1 and scale them up, since n draws would
    understate its variance by (n − 1)/n.
    """
    units, balls, spared = len(expected), int(expected.sum()), int(strata is not None)
    if strata is None and (expected == 1).all():
        return Urn(np.int32(units))
    strata = np.zeros(units, dtype=int) if strata is None else strata
    order = np.argsort(strata, kind="stable")
    if balls > max(_FEW_BALLS, _MOST_BALLS_PER_UNIT * units) or (expected % 1).any():
        return Aggregated(np.split(order, np.flatnonzero(np.diff(strata[order])) + 1), spared)
    sizes = np.bincount(strata, expected).astype(int)
    drawn = np.repeat(np.arange(len(sizes)), np.maximum(sizes - spared, 0))
    owners = np.repeat(order, expected[order].astype(int))
    parts = (owners, (sizes.cumsum() - sizes)[drawn], sizes[drawn])
    padded = [pad(part, padded_size(balls), np.int32) for part in parts]
    urn = Urn(np.int32(len(drawn)), *padded)
    return urn._replace(scales=pad((sizes / (sizes - 1))[strata], size)) if spared else urn
