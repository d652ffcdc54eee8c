"""The score test for samples with weights or a panel."""

from collections.abc import Callable, Iterable

import numpy as np
from scipy import special

from jaxinfo.data.sampling import Sampling


def robust_score_test(
    scores: Callable[[], Iterable[np.ndarray]], sampling: Sampling, shrinking: float = 1.0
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
    statistic = float(total @ inverse @ total) * shrinking
    leverages = np.concatenate(
        [np.sum(rows @ inverse * rows, 1) for rows in sampling.unit_rows(scores())]
    )
    copies = np.maximum(sampling.counts, 1) if sampling.panel is None else 1
    mean, units = leverages.sum(), sampling.units
    variance = max(2 * (mean - np.sum(leverages**2 / copies)), 1e-12)
    size = max(mean * (units - mean) / variance - 1, 1e-3) / units
    p_value = special.betaincc(mean * size, (units - mean) * size, min(1, statistic / units))
    return statistic, float(p_value)
