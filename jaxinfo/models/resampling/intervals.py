"""Confidence limits from replicates. Every function handles all statistics at once.

A replicate with no value counts against both limits, and an infinite one against its own side,
so failures can only widen an interval.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

# The noncentral limits are this much wider, for the error in their estimated scale. It was chosen
# by measured coverage, and is confirmed on other populations by the calibration study.
_MARGIN = 1.03
# In standard errors. A bias this small costs under half a point of coverage.
_SLIGHT_BIAS = 0.2


class Allowance(NamedTuple):
    """What few or unequal units call for.

    Attributes:
        freedom: Student's degrees, for all the statistics or for each.
        stretch: the true standard error over the replicates', for a mean.
        overfit: the variance of a model's scores over what is left of it after fitting.
    """

    freedom: np.ndarray | float
    stretch: float
    overfit: float = 1.0

    def widening(self, tail: float) -> np.ndarray:
        """The factor by which the distance of a normal limit grows."""
        return self.stretch * special.stdtrit(self.freedom, tail) / special.ndtri(tail)


@dataclass(frozen=True)
class Draws:
    """Replicates, (R, S), with what intervals need to know about them.

    Attributes:
        estimates: (S,) the statistics of the sample itself.
        inflation: a statistic's variance over that of its replicates; None if they are a true
            bootstrap sample.
        acceleration: (S,) BCa's constant, when that method is in use.
    """

    values: np.ndarray
    estimates: np.ndarray
    allowance: Allowance
    inflation: float | None = None
    acceleration: np.ndarray | None = None

    def only(self, columns: np.ndarray) -> Draws:
        """Some of the statistics."""
        acceleration = None if self.acceleration is None else self.acceleration[columns]
        values, estimates = self.values[:, columns], self.estimates[columns]
        freedom = np.broadcast_to(self.allowance.freedom, self.estimates.shape)[columns]
        allowance = self.allowance._replace(freedom=freedom)
        return Draws(values, estimates, allowance, self.inflation, acceleration)

    @cached_property
    def _deviations(self) -> np.ma.MaskedArray:
        return np.ma.masked_invalid(self.values - self.estimates)

    @cached_property
    def bias(self) -> np.ndarray:
        """The mean of the finite replicates, less the estimate."""
        return self._deviations.mean(axis=0).filled(np.nan) * (self.inflation or 1)

    @cached_property
    def standard_error(self) -> np.ndarray:
        """The standard deviation of the finite replicates."""
        if self.inflation is not None:
            return np.sqrt(self.inflation * (self._deviations**2).mean(axis=0).filled(np.nan))
        return self._deviations.std(axis=0, ddof=1).filled(np.nan)

    @cached_property
    def tied(self) -> np.ndarray:
        """Which statistics take the same value in several replicates."""
        ordered = np.sort(self.values, axis=0)
        return (ordered[1:] == ordered[:-1]).any(axis=0)

    def quantiles(self, lower: np.ndarray | float, upper: np.ndarray | float) -> np.ndarray:
        """(2, S), at these probabilities."""
        unknown = np.isnan(self.values)
        return np.array(
            [
                _quantile(np.where(unknown, -np.inf, self.values), lower),
                _quantile(np.where(unknown, np.inf, self.values), upper),
            ]
        )

    def tails(self, tail: np.ndarray | float) -> np.ndarray:
        """(2, S): what is left of each tail's probability after the failures that may lie in it."""
        return tail - np.array(
            [np.mean(~(self.values > -np.inf), 0), np.mean(~(self.values < np.inf), 0)]
        )


def limits(draws: Draws, method: str, level: float) -> np.ndarray:
    """Lower and upper limits, (2, S)."""
    tail = (1 - level) / 2
    with np.errstate(invalid="ignore", divide="ignore"):
        found = METHODS[method](draws, tail)
        # Ties can put both limits on one value, which would claim that there is no error.
        if method != "noncentral" and (collapsed := found[0] == found[1]).any():
            found[:, collapsed] = _mid_percentile(draws.only(collapsed), tail)
    return np.where(np.isnan(found), [[-np.inf], [np.inf]], found)


def _quantile(values: np.ndarray, probability: np.ndarray | float) -> np.ndarray:
    """NumPy's default quantile, with a probability for each column and room for infinities."""
    ordered, columns = np.sort(values, axis=0), np.arange(values.shape[1])
    position = np.nan_to_num(np.broadcast_to(probability, columns.shape)) * (len(values) - 1)
    below = ordered[np.floor(position).astype(int), columns]
    above = ordered[np.ceil(position).astype(int), columns]
    return np.where(np.isinf(below), below, below + (above - below) * (position % 1))


def _percentile(draws: Draws, tail: float) -> np.ndarray:
    return draws.quantiles(tail, 1 - tail)


def _mid_percentile(draws: Draws, tail: float) -> np.ndarray:
    """Percentiles for which tied replicates count half below their value and half above."""
    limits = _percentile(draws, tail)
    for column in np.flatnonzero(draws.tied & np.isfinite(limits).all(axis=0)):
        values = draws.values[:, column]
        distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
        below = np.cumsum(counts) - (counts + 1) / 2
        left = draws.only(np.array([column])).tails(tail)[:, 0] * (len(values) - 1)
        limits[:, column] = np.interp([left[0], counts.sum() - 1 - left[1]], below, distinct)
    return limits


def _basic(draws: Draws, tail: float) -> np.ndarray:
    return 2 * draws.estimates - _percentile(draws, tail)[::-1]


def _normal(draws: Draws, tail: float) -> np.ndarray:
    scores = special.ndtri(draws.tails(tail)) * [[1], [-1]]
    return draws.estimates + scores * draws.standard_error


def _bca(draws: Draws, tail: float) -> np.ndarray:
    below = np.mean(draws.values < draws.estimates, 0) + np.mean(draws.values <= draws.estimates, 0)
    below += np.mean(np.isnan(draws.values), axis=0)
    least = 0.5 / len(draws.values)
    correction = special.ndtri(np.clip(below / 2, least, 1 - least))
    scores = correction + special.ndtri([[tail], [1 - tail]])
    scores = scores / np.maximum(1 - draws.acceleration * scores, 1e-9)
    return draws.quantiles(*special.ndtr(correction + scores))


def _widened(draws: Draws, tail: float) -> np.ndarray:
    """The limits move apart, since a smaller tail could lie beyond every replicate."""
    count = len(draws.values)
    # R replicates cut the line into R + 1 equally likely parts.
    limits = _mid_percentile(draws, max(0, (count + 1) * tail - 1) / (count - 1))
    middle = np.clip(draws.estimates + draws.bias, *limits)
    return middle + (limits - middle) * draws.allowance.widening(tail)


def _recentred(draws: Draws, tail: float) -> np.ndarray:
    """Resampling may bias a statistic, as ties do an entropy. A small bias is left, as noise."""
    slight = _SLIGHT_BIAS * draws.standard_error
    return _widened(draws, tail) - (draws.bias - np.clip(draws.bias, -slight, slight))


def _shifted(draws: Draws, tail: float) -> np.ndarray:
    """The replicates carry the bias twice: once from the sample and once from resampling it."""
    return _widened(draws, tail) - 2 * draws.bias


def _deflated(draws: Draws, tail: float) -> np.ndarray:
    """For a logit's coefficients, which overfitting inflates by a common factor.

    Resampling inflates them, and their spread, again. So the factor is measured on the
    replicates and taken out of both. The power on the spread was chosen by measured coverage,
    and is confirmed on other populations by the calibration study.
    """
    z, drift = (
        np.nan_to_num(a / draws.standard_error, posinf=0, neginf=0)
        for a in (draws.estimates, draws.bias)
    )
    factor = np.where(z != 0, 1 + max(0, drift @ z / (z @ z + len(z))), 1)
    spread = _widened(draws, tail) - draws.estimates - draws.bias
    return draws.estimates / factor + spread / factor**1.5


def _noncentral(draws: Draws, tail: float) -> np.ndarray:
    """Invert estimate ~ scale · χ²(freedom, truth/scale), matched to the bias and the variance.

    Leverage shrinks the units' scores, and with them the replicates' variance and bias, by the
    factor `overfit`. It shrinks a term's signal too, in the sample and again in each replicate,
    which hides that much more of the bias.
    """
    estimate, overfit = np.maximum(draws.estimates, 0), draws.allowance.overfit
    variance = overfit * draws.standard_error**2
    # A quadratic form has at least one degree of freedom, and this is its bias if it has one.
    # With fewer, the lower limit would never reach zero.
    least = variance / (2 * (np.sqrt(estimate**2 + variance / 2) + estimate))
    bias = np.maximum(overfit * draws.bias + (overfit - 1) * estimate, least)
    scale = variance / (2 * bias + 4 * estimate)
    freedom, observed = bias / scale, estimate / scale
    # The replicates' variance runs low by about the share of the uncertainty that is overfitted.
    stretch = _MARGIN * (1 + np.maximum(draws.bias, 0) / np.maximum(1 - estimate, 0.3))
    stretch /= min(draws.allowance.stretch, np.sqrt(overfit))  # which the variance has already
    tails = draws.tails(
        special.ndtr(special.ndtri(tail) * draws.allowance.widening(tail) * stretch)
    )
    ends = np.array([_noncentrality(observed, freedom, p) for p in (1 - tails[0], tails[1])])
    ends = np.where(variance > 0, overfit * scale * ends, draws.estimates)
    return np.where(tails > 0, ends, np.nan)


def _noncentrality(
    observed: np.ndarray, freedom: np.ndarray, probability: np.ndarray
) -> np.ndarray:
    """The λ ≥ 0 at which χ²(freedom, λ) has this probability of being under `observed`."""
    # Far from zero the root of a noncentral χ² is normal, and the exact inverse is slow.
    large = observed > 1e4
    far = (
        np.maximum(np.sqrt(np.maximum(observed - freedom + 1, 0)) - special.ndtri(probability), 0)
        ** 2
    )
    solvable = ~large & (special.chdtr(freedom, observed) > probability)
    near = special.chndtrinc(
        *(np.where(solvable, a, 0.5) for a in (observed, freedom, probability))
    )
    return np.where(large, far, np.where(solvable, near, 0))


METHODS = {
    "percentile": _percentile,
    "basic": _basic,
    "normal": _normal,
    "bca": _bca,
    "widened": _widened,
    "recentred": _recentred,
    "shifted": _shifted,
    "deflated": _deflated,
    "noncentral": _noncentral,
}
