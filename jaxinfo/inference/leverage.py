"""Corrections for samples in which a few clusters, or a few heavy cases, carry the estimate.

The fit leans toward such units, which shrinks their scores, and the variance estimated from them
is noisy. So scores are scaled up by their leverage, and tests get Satterthwaite's degrees of
freedom (Bell and McCaffrey 2002; Pustejovsky and Tipton 2018).
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jaxinfo.backend.threads import runs_in_cache
from jaxinfo.core.design import Design
from jaxinfo.runtime.curvature import add_unit_hessians, case_leverages

# Below this leverage, one factor serves for all of a unit's directions.
_HEAVY = 0.02
_PROBES = 16
_MOST_FACTORISING = 2**28
_MOST_RESTRICTIONS = 12
# An estimate has no error to show if this much of it rests on a unit that is fitted exactly.
_MOST_UNSEEN = 0.1


class Units(NamedTuple):
    """The independent units of a sample.

    Attributes:
        owner: (cases,) each case's unit.
        weights: (cases,) each case's weight in one copy of its unit.
        copies: (units,) how many times each unit is counted.
    """

    owner: np.ndarray
    weights: np.ndarray
    copies: np.ndarray

    @property
    def power(self) -> float:
        """Of 1/(1 − leverage) in a score's factor: 1 for cases (HC3), and ½ for clusters (CR2)."""
        return 1.0 if len(self.copies) == len(self.owner) else 0.5

    @property
    def shares(self) -> np.ndarray:
        """(units,) each unit's share of the weight, which is its leverage on a mean."""
        totals = np.bincount(self.owner, self.weights, len(self.copies))
        return totals / (totals @ self.copies)

    def freedom_of_a_mean(self) -> float:
        """The degrees of freedom of a weighted mean's standard error."""
        shares = self.shares
        spectra = Spectra(shares[:, None], np.ones((len(shares), 1, 1)), self.copies)
        return float(spectra.freedom(np.ones((1, 1, 1)), self.power, 1.0)[0])


class Spectra(NamedTuple):
    """The whitened Hessians of M units, as eigenvalues (M, F) and eigenvectors (M, F, F)."""

    leverages: np.ndarray
    directions: np.ndarray
    copies: np.ndarray

    def factors(self, power: float) -> np.ndarray:
        """(M, F): 1/(1 − leverage) to a power; zero where a unit is fitted exactly."""
        left = 1 - self.leverages
        return np.where(left > 1e-8, left, np.inf) ** -power

    def freedom(self, contrasts: np.ndarray, power: float, other_units: float) -> np.ndarray:
        """(S,) the degrees of the Wishart that matches the total variance of each set's sandwich.

        Args:
            contrasts: (S, F, q), each set orthonormal.
            other_units: the effective number of the units that are not among these.
        """
        count, copies, factors = contrasts.shape[-1], self.copies, self.factors(power)
        along = np.einsum("mfe,sfq->smeq", self.directions, contrasts, optimize=True)

        def by_unit(spectrum: np.ndarray) -> np.ndarray:
            return (along * spectrum[..., None]).mT @ along

        def trace(blocks: np.ndarray) -> np.ndarray:
            return np.trace(blocks, axis1=-2, axis2=-1)

        def noise(blocks: np.ndarray) -> np.ndarray:
            return trace(blocks) ** 2 + np.sum(blocks * blocks.mT, axis=(-2, -1))

        shrinking = self.leverages * factors
        own = by_unit(shrinking * factors * (1 - self.leverages))
        others = np.eye(count) - np.einsum("m,smpq->spq", copies, by_unit(self.leverages))
        # Units' residual scores are correlated, since they sum to zero.
        shared = self.directions @ (along * shrinking[..., None])
        flat = shared.reshape(*shared.shape[:2], contrasts[0].size)
        pairs = ((flat * copies[:, None]).mT @ flat).reshape(len(flat), *shared.shape[2:] * 2)
        between = np.einsum("sfpgq,sfpgq->s", pairs, pairs + pairs.swapaxes(2, 4))
        variance = (noise(own) - noise(shared.mT @ shared)) @ copies + between
        variance += noise(others) / other_units
        mean = (trace(own) @ copies + trace(others)) / count
        unseen = trace(by_unit(factors == 0)) @ copies
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(unseen < _MOST_UNSEEN, count * (count + 1) * mean**2 / variance, np.nan)


@dataclass(frozen=True)
class Leverages:
    """How strongly each unit pulls a fit toward itself.

    Attributes:
        basis: (K, F), which whitens the Hessian of the F free parameters.
        factors: (cases,) what a light unit's scores are multiplied by; 1 in a heavy unit.
        heavy: (cases,) the position of a heavy unit in `corrections`, or −1.
        corrections: (M, F, F) what its whitened scores are multiplied by.
        spectra: of the heavy units of every host.
        light_units: the effective number of the others.
    """

    basis: np.ndarray
    factors: np.ndarray
    heavy: np.ndarray
    corrections: np.ndarray
    spectra: Spectra
    light_units: float
    power: float

    @classmethod
    def of(
        cls,
        runs: Callable[[], Iterable[tuple[slice, Design]]],
        basis: np.ndarray,
        units: Units,
        joined: Callable[[np.ndarray], np.ndarray] = np.asarray,
    ) -> Leverages:
        """Measure them in two passes.

        Args:
            runs: gives each run of cases, with its design under the fitted log-probabilities.
            joined: gives the rows of an array from every host.
        """
        size, probes = basis.shape[1], basis
        if size > _PROBES:
            probes = basis @ np.random.default_rng(0).normal(0, _PROBES**-0.5, (size, _PROBES))
        traces, ranks = np.zeros((2, len(units.owner)))
        for run, fitted in runs():
            traces[run] = case_leverages(fitted, probes)[0]
            ranks[run] = np.isfinite(fitted.log_prior).sum(axis=1) - 1
        leverage = np.bincount(units.owner, traces * units.weights) * (units.copies > 0)
        chosen = np.argsort(-leverage, kind="stable")[: max(32, _MOST_FACTORISING // size**3)]
        chosen = chosen[leverage[chosen] > _HEAVY]
        position = np.full(len(leverage), -1)
        position[chosen] = np.arange(len(chosen))
        heavy, hessians = position[units.owner], np.zeros((len(chosen), size, size))
        for run, fitted in runs() if len(chosen) else ():
            add_unit_hessians(hessians, fitted, basis, units.weights[run], heavy[run])
        values, vectors = np.linalg.eigh(hessians)
        spectra = Spectra(values, vectors, units.copies[chosen])
        corrections = vectors * spectra.factors(units.power)[:, None] @ vectors.mT

        light = np.where(position < 0, leverage, 0)
        each_way = light / np.clip(np.bincount(units.owner, ranks), 1, size)
        factors = (1 - np.minimum(each_way, 0.5)) ** -units.power
        total, squares = joined(np.array([[light, light**2]]) @ units.copies).sum(axis=0)
        return cls(
            basis,
            factors[units.owner],
            heavy,
            corrections,
            Spectra(*map(joined, spectra)),
            total**2 / squares if squares else 1.0,
            units.power,
        )

    @property
    def overfit(self) -> float:
        """The corrected sandwich over the uncorrected one, in expectation and over all directions.

        Only heavy units count. None loses over half, since one fitted exactly has no score to mend.
        """
        leverages, copies = self.spectra.leverages, self.spectra.copies
        lost = np.minimum(leverages, 0.5)
        size, mended = self.basis.shape[1], (1 - lost) ** (1 - 2 * self.power) - 1
        added, taken = ((copies @ (leverages * part)).sum() for part in (mended, lost))
        return float((size + added) / (size - taken))

    def influences(self, scores: np.ndarray, run: slice) -> np.ndarray:
        """(cases, K): the corrected scores of a run of cases, times the inverse Hessian."""
        whitened, heavy = scores @ self.basis * self.factors[run, None], self.heavy[run]
        cases = np.flatnonzero(heavy >= 0)
        cases = cases[np.argsort(heavy[cases], kind="stable")]
        for own in np.split(cases, np.flatnonzero(np.diff(heavy[cases])) + 1) if len(cases) else ():
            whitened[own] = whitened[own] @ self.corrections[heavy[own[0]]]
        return whitened @ self.basis.T

    def freedom(self, slopes: np.ndarray) -> np.ndarray:
        """(S,) degrees of freedom for sets of q linear functions, (S, q, K).

        They are NaN for a function that rests on a single unit, whose error nothing measures.
        """
        contrasts = np.linalg.qr((slopes @ self.basis).mT)[0]
        if (count := contrasts.shape[-1]) > _MOST_RESTRICTIONS:
            some = np.random.default_rng(0).normal(size=(count, _MOST_RESTRICTIONS))
            contrasts = contrasts @ np.linalg.qr(some)[0]
        width = (len(self.spectra.copies) + self.basis.shape[1]) * contrasts[0].size
        return np.concatenate(
            [
                self.spectra.freedom(contrasts[run], self.power, self.light_units)
                for run in runs_in_cache(len(contrasts), width, 2**20)
            ]
        )
