"""The errors for target moments that no distribution can have."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from jaxinfo.errors import EstimationError


def unreachable_targets(
    names: Sequence[str] | pd.Index, targets: np.ndarray, lowest: np.ndarray, highest: np.ndarray
) -> EstimationError | None:
    """The error for targets that are not strictly inside their own ranges, if there are any."""
    margin = 1e-9 * (highest - lowest)
    outside = np.flatnonzero((targets <= lowest + margin) | (targets >= highest - margin))
    if not len(outside):
        return None
    lowest, highest = (np.where(np.abs(end) < 1e-3 * margin, 0, end) for end in (lowest, highest))
    ranges = "; ".join(
        f"{names[k]!r} is {targets[k]:.8g}, but must lie strictly between "
        f"{lowest[k]:.8g} and {highest[k]:.8g}"
        for k in outside[:5].tolist()
    )
    more = f"; and {len(outside) - 5:,} more" if len(outside) > 5 else ""
    return EstimationError(
        f"Targets are outside their reachable range, or on its edge: {ranges}{more}. Move them "
        "inside, or drop the rows or alternatives that they rule out."
    )


def jointly_unreachable(
    names: Sequence[str] | pd.Index, residuals: np.ndarray, pressure: np.ndarray
) -> EstimationError:
    """The error for targets that can each be met, but not together.

    Args:
        pressure: how far each multiplier ran, on a common scale.
    """
    worst = [k for k in np.argsort(-pressure)[:5] if pressure[k] > 0.02 * pressure.max()]
    misses = ", ".join(f"{names[k]!r} (residual {residuals[k]:.3g})" for k in worst)
    return EstimationError(
        "The targets cannot be met together: they are outside the feasible set, or on its edge. "
        f"The most strained are {misses}. Relax or drop one of them."
    )
