"""Entropy and information of a series, over partitions of its space into boxes.

A series is (n,), or (n, d) for d coordinates.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from jaxinfo.errors import DataError, EstimationError, require_count
from jaxinfo.measures.labels import label_entropy, label_mutual_information

_LONGEST_CYCLE = 64
_FEWEST_BOXES = 12
_POINTS_PER_BOX = 12
_FEWEST_SIZES = 4
_ROUNDING = 1e-12


class Dimension(NamedTuple):
    """The slope of H(ε) in −log ε (Soofi's equation 17).

    Attributes:
        standard_error: of the slope, from the scatter about the line. It ignores the bias of
            a finite ε, which is often larger.
        sizes, entropies: each ε that was tried, in the units of the coordinate with the widest
            range, and its H in nats.
        used: which of them are in the scaling range.
    """

    dimension: float
    standard_error: float
    sizes: np.ndarray
    entropies: np.ndarray
    used: np.ndarray

    @property
    def scaling_range(self) -> tuple[float, float]:
        """The smallest and the largest ε that were used."""
        return float(self.sizes[self.used].min()), float(self.sizes[self.used].max())


def partition_entropy(series: Any, size: Any, base: float | None = None) -> Any:
    """The entropy of the share of the series in each box of side `size`, or of several sizes."""
    points, sizes = _points(series), np.asarray(size, dtype=float)
    if not (sizes > 1e-15 * np.ptp(points)).all():
        raise DataError("`size` must be positive, and more than the series' rounding error.")
    found = [label_entropy(_boxes(points, s), base=base, corrected=False) for s in sizes.flat]
    return np.reshape(found, sizes.shape)[()]


def information_dimension(
    series: Any,
    *,
    scaling_range: tuple[float, float] | None = None,
    embedding: int = 1,
    delay: int = 1,
) -> Dimension:
    """The information dimension of an orbit or of a measured series.

    Every coordinate is stretched to the range of the widest, so units do not matter. By default
    the scaling range runs from where 12 boxes are occupied to where a box holds 12 distinct
    points on average. An orbit that settles on a cycle has dimension 0.

    Args:
        embedding, delay: make each point of this many values, `delay` steps apart.
    """
    points = _equal_ranges(_points(series))
    span = (require_count(embedding, "embedding") - 1) * require_count(delay, "delay") + 1
    if span > len(points):
        raise DataError(f"An embedding of {span:,} steps is longer than the series.")
    cycle = _final_cycle(points)
    if cycle:
        entropy = float(label_entropy(np.arange(cycle), corrected=False))
        return Dimension(0.0, 0.0, np.zeros(1), np.array([entropy]), np.array([True]))
    points = sliding_window_view(points, span, axis=0)[..., ::delay].reshape(
        len(points) - span + 1, -1
    )
    width = np.ptp(points, axis=0).max()
    most = (_boxes(points, width * 2.0**-44).max() + 1) / _POINTS_PER_BOX
    sizes, entropies, occupied = [], [], []
    # Thirds of an octave, so that no fractal's own ratio sets the pattern of the errors.
    for size in width * 2.0 ** (-np.arange(3, 120) / 3):
        boxes = _boxes(points, size)
        sizes.append(size)
        entropies.append(float(label_entropy(boxes)))
        occupied.append(np.count_nonzero(np.bincount(boxes)))
        if occupied[-1] > 2 * most and not (scaling_range and size > min(scaling_range)):
            break
    tried, counts = np.array(sizes), np.array(occupied)
    used = (counts >= _FEWEST_BOXES) & (counts <= most)
    if scaling_range is not None:
        used = (min(scaling_range) <= tried) & (tried <= max(scaling_range))
    if used.sum() < _FEWEST_SIZES:
        raise EstimationError(
            f"There is no scaling range: only {used.sum()} sizes of box are usable. The series "
            "is too short, or too coarsely rounded, for its dimension."
        )
    line, covariance = np.polyfit(-np.log(tried[used]), np.array(entropies)[used], 1, cov=True)
    return Dimension(
        float(line[0]), float(covariance[0, 0] ** 0.5), tried, np.array(entropies), used
    )


def lagged_mutual_information(
    series: Any, lags: int | Iterable[int] = 20, *, bins: int = 16, base: float | None = None
) -> np.ndarray:
    """I(x_t; x_(t+s)) for each lag s, corrected for bias (Soofi's section 5).

    Args:
        lags: the lags, or the last of 0, 1, 2, ...
        bins: equal boxes along each coordinate.
    """
    points, bins = _points(series), require_count(bins, "bins", least=2)
    wanted = list(lags) if isinstance(lags, Iterable) else range(require_count(lags, "lags", 0) + 1)
    if any(require_count(lag, "lags", least=0) >= len(points) - 1 for lag in wanted):
        raise DataError(f"A lag is too long for a series of {len(points):,} points.")
    widths = np.ptp(points, axis=0)
    boxes = _boxes(points, np.where(widths > 0, widths, 1) / bins)
    pairs = ((boxes[: len(boxes) - lag], boxes[lag:]) for lag in wanted)
    return np.array([label_mutual_information(*pair, base=base) for pair in pairs])


def _points(series: Any) -> np.ndarray:
    points = np.asarray(series, dtype=float)
    if points.ndim not in (1, 2) or len(points) < 2:
        raise DataError(f"A series must be (n,) or (n, d), not of shape {points.shape}.")
    points = points.reshape(len(points), -1)
    if not (finite := np.isfinite(points).all(axis=1)).all():
        raise DataError(f"The series is missing or has diverged at step {np.argmin(finite):,}.")
    _final_cycle(_equal_ranges(points))
    return points


def _equal_ranges(points: np.ndarray) -> np.ndarray:
    """Each coordinate stretched to the widest one's range; zero if only rounding moves it."""
    if points.shape[1] == 1:
        return points
    ranges = np.ptp(points, axis=0)
    varies = ranges > _ROUNDING * np.abs(points[0])
    return points * np.divide(ranges.max(), ranges, out=np.zeros_like(ranges), where=varies)


def _final_cycle(points: np.ndarray) -> int:
    """The period on which the series ends, or 0. A true orbit nears its cycle gradually."""
    for period in range(1, min(_LONGEST_CYCLE, len(points) // 4) + 1):
        tail = points[-max(4 * period, min(64, len(points) // 2)) :]
        if (
            np.abs(tail[period:] - tail[:-period]).max()
            > 1e-13 * np.ptp(tail) + 4e-16 * np.abs(tail).max()
        ):
            continue
        width = np.ptp(points, axis=0).max() or 1
        moves = np.abs(points[period:] - points[:-period]).max(axis=1) / width
        moving = np.flatnonzero(moves > 1e-13)
        if len(moving) > 2 * period + 8 and moves[moving[-1]] > 1e-3:
            raise EstimationError(
                f"The series collapses at step {moving[-1] + 1:,} onto a cycle of period {period}, "
                "as an orbit does in floating point. Cut it there, or make it with `orbit`."
            )
        return period
    return 0


def _boxes(points: np.ndarray, size: Any) -> np.ndarray:
    """A small whole number for each point's box. The far edge belongs to the last box."""
    cells = ((points - points.min(axis=0)) / size * (1 - 1e-15)).astype(np.int64)
    boxes = np.zeros(len(points), np.int64)
    for column in cells.T:
        if column.max() > len(points):
            column = np.unique(column, return_inverse=True)[1]
        boxes = boxes * (column.max() + 1) + column
        if boxes.max() > len(points):
            boxes = np.unique(boxes, return_inverse=True)[1]
    return boxes
