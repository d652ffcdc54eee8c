"""Resampling schemes that take settings. The others are named by strings; see `bootstrap`.

Values "by case" are an array with one per case or one per row of the data, or a Series indexed
by case. For `ji.bootstrap` they may also be the name of a column.
"""

from dataclasses import dataclass
from typing import Any

__all__ = ["Blocks", "Clusters", "ReplicateWeights", "Strata"]


@dataclass(frozen=True)
class Clusters:
    """Resample whole clusters, given by case. A fit with a `panel` does so by default."""

    ids: Any


@dataclass(frozen=True)
class Strata:
    """Resample within strata, so that each keeps its size.

    Attributes:
        ids: by case, or ``"choice"`` for a sample that was drawn by chosen alternative.
        clusters: by case, to resample clusters within the strata; by default a fit's panel.
    """

    ids: Any
    clusters: Any = None


@dataclass(frozen=True)
class Blocks:
    """Resample runs of consecutive cases, for a series. A run may wrap round the end.

    Attributes:
        length: cases per run; by default the cube root of their number.
    """

    length: int | None = None


@dataclass(frozen=True)
class ReplicateWeights:
    """Use a survey's own replicate weights, which stand in place of the sampling weights.

    Attributes:
        table: by case, with a column for each of the R replicates.
        scale: the variance is scale × Σ (replicate − estimate)². The default, 1/R, is right for
            bootstrap and balanced half-sample weights. Use (R − 1)/R for a jackknife,
            1/(R (1 − ρ)²) for Fay's method and 4/R for successive differences.
    """

    table: Any
    scale: float | None = None
