"""The score test for samples with weights or a panel."""

from collections.abc import Callable, Iterable

import numpy as np
from scipy import special

from jaxinfo.data.sampling import Sampling
from jaxinfo.inference.leverage import Units


def left_by_fitting(units: Units, available: np.ndarray, fitted: int) -> float:
    """The share of their variance that is left in scores once some parameters are fitted.

    A unit loses its leverage, as a residual does. That is its share of the weight for each
    parameter, spread over the directions in which its choices can vary. The loss is never taken
    to be less than that of equal, binary cases.

    Args:
        available: (cases, J) or (1, J).
    """
    shares, cases = units.shares, np.bincount(units.owner, minlength=len(units.copies))
    directions = np.clip(cases * (available.sum(axis=1).mean() - 1), 1, max(fitted, 1))
    leverages = np.minimum(shares * fitted / directions, 0.5)
    lost = np.average(leverages, weights=units.copies * shares**2)
    return float(1 - max(lost, fitted / (units.copies[units.owner] @ units.weights)))


def corrected(statistic: float, shrinking: float, units: int) -> float:
    """A robust score statistic, had fitting not shrunk the scores' variance about their mean.

    It is T/(1 + T/units) for Hotelling's T, and only T is too large.
    """
    return shrinking * statistic / (1 - (1 - shrinking) * min(1, statistic / units))


def robust_score_test(
    scores: Callable[[], Iterable[np.ndarray]], sampling: Sampling, shrinking: float
) -> tuple[float, float]:
    """The statistic and p-value for the hypothesis that some scores have a mean of zero.

    The statistic cannot exceed the number of units. It is referred to the beta distribution that
    has its mean and variance when the units' scores take random signs. For equal, normal units
    that is Hotelling's.

    Args:
        scores: gives each case's, (cases, q), a run of cases at a time.
        shrinking: the share of their variance that fitting has left in the scores.
    """
    total, middle = sampling.total(scores()), sampling.outer_sum(scores())
    scales = 1 / np.sqrt(np.diag(middle))
    inverse = np.linalg.pinv(middle * np.outer(scales, scales), hermitian=True) * np.outer(
        scales, scales
    )
    statistic = corrected(float(total @ inverse @ total), shrinking, sampling.units)
    leverages = np.concatenate(
        [np.sum(rows @ inverse * rows, 1) for rows in sampling.unit_rows(scores())]
    )
    copies = np.maximum(sampling.counts, 1) if sampling.clusters is None else 1
    mean, units = leverages.sum(), sampling.units
    variance = max(2 * (mean - np.sum(leverages**2 / copies)), 1e-12)
    size = max(mean * (units - mean) / variance - 1, 1e-3) / units
    p_value = special.betaincc(mean * size, (units - mean) * size, min(1, statistic / units))
    return statistic, float(p_value)
