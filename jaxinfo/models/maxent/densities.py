"""Maximum-entropy densities over an interval, by quadrature."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from jaxinfo.data.encoding import Encoder, Rows, fit_encoder
from jaxinfo.data.formulas import Formula, caller_context
from jaxinfo.data.frames import Frame
from jaxinfo.errors import DataError, EstimationError, listing
from jaxinfo.measures.quadrature import tanh_sinh
from jaxinfo.models.maxent.moments import Moments, read_moments
from jaxinfo.models.maxent.solving import Distribution, solve_distribution
from jaxinfo.report.tables import Report, Summarised

_NODES = 2**15
_NEGLIGIBLE = 1e-9


@dataclass(frozen=True)
class Interval:
    """The support of a continuous variable, for `fit_maxent`. Either end may be infinite."""

    name: str
    lower: float = -math.inf
    upper: float = math.inf

    def __post_init__(self) -> None:
        if not self.lower < self.upper:
            raise DataError(f"The interval from {self.lower} to {self.upper} is empty.")


@dataclass(frozen=True, repr=False, eq=False)
class DensityFit(Summarised):
    """A density ∝ prior × exp(multipliers · features).

    Attributes:
        multipliers, moments: by column.
        entropy: the differential entropy, in nats.
        divergence: from the prior as given, or from the uniform density; NaN if the interval
            is unbounded and there is no prior.
    """

    interval: Interval
    multipliers: pd.Series
    moments: pd.Series
    entropy: float
    divergence: float
    _formula: Formula
    _encoder: Encoder
    _prior: Callable[[np.ndarray], Any] | None
    _log_scale: float

    def density(self, points: Any) -> np.ndarray:
        """At some points; zero outside the open interval."""
        points = np.asarray(points, dtype=float)
        inside = (self.interval.lower < points) & (points < self.interval.upper)
        values = np.where(np.isnan(points), np.nan, 0)
        if inside.any():
            columns = self._encoder.encode(_rows(self.interval.name, points[inside]))
            log_density = _log_prior(self._prior, points[inside]) + self._log_scale
            for column, multiplier, mean in zip(
                columns, self.multipliers, self.moments, strict=True
            ):
                log_density += multiplier * (column - mean)
            values[inside] = np.exp(log_density)
        return values

    def summary(self) -> Report:
        """The entropy, the moments and the multipliers."""
        facts = {
            "Interval": f"{self.interval.lower:g} to {self.interval.upper:g}",
            "Entropy": self.entropy,
            "Divergence from the prior": self.divergence,
        }
        table = pd.concat([self.moments, self.multipliers], axis=1)
        return Report(f"Maximum-entropy density: {self._formula.text}", facts, table)


def fit_density(formula: Formula, interval: Interval, moments: Moments, prior: Any) -> DensityFit:
    """Solve on ever wider windows of the interval, until the mass beyond them is negligible."""
    if prior is not None and not callable(prior):
        raise DataError("Over an interval, `prior` must be a function that gives a density.")
    context, failure = caller_context(formula), None

    first_window = next(_windows(interval, math.nan, 1.0))
    rows = _rows(interval.name, np.asarray(tanh_sinh(*first_window, _NODES)[0]))
    encoder, columns = fit_encoder(
        formula.parts[0], rows, context, constant=False, every_level=True
    )
    targets = pd.Series(read_moments(moments, encoder, columns), encoder.names)
    scale = min(1.0, *np.abs(targets[targets != 0].dropna()), 1.0)
    for window in _windows(interval, targets.get(interval.name, math.nan), scale):
        nodes, log_weights = map(np.asarray, tanh_sinh(*window, _NODES))
        log_prior = _log_prior(prior, nodes)
        columns = encoder.encode(_rows(interval.name, nodes))
        try:
            solved = solve_distribution(
                encoder, columns, targets.to_numpy(), log_weights + log_prior
            )
        except EstimationError as error:
            failure = failure if isinstance(failure, _HeavyTails) else error
            continue
        beyond = _outskirts(nodes, window, interval)
        if _share_of_moments(solved, beyond) > _NEGLIGIBLE:
            failure = _HeavyTails(
                "No density has these moments and the greatest entropy: its mass escapes to "
                "infinity. Bound the interval, or add a moment that grows in the tails."
            )
            continue
        if _share_of_moments(solved, (-1.0) ** np.arange(_NODES)) > 1e-4:
            raise EstimationError(
                "The density is too peaked for this interval. Narrow the interval."
            )
        log_scale = solved.divergence - logsumexp(log_weights + log_prior)
        entropy = -log_scale - np.exp(solved.log_p) @ np.nan_to_num(log_prior, neginf=0)
        bounded = math.isfinite(interval.upper - interval.lower)
        divergence = log_scale if prior else solved.divergence if bounded else math.nan
        multipliers = pd.Series(solved.multipliers, solved.names, name="multiplier")
        figures = (multipliers, pd.Series(solved.moments, solved.names, name="moment"))
        facts = (float(entropy), float(divergence))
        return DensityFit(interval, *figures, *facts, formula, encoder, prior, float(log_scale))
    assert failure is not None
    raise EstimationError(*failure.args)


class _HeavyTails(EstimationError):
    """The targets were met, but only by mass at the edge of a window."""


def _windows(interval: Interval, mean: float, scale: float) -> Iterator[tuple[float, float]]:
    lower, upper = interval.lower, interval.upper
    if math.isfinite(upper - lower):
        yield lower, upper
        return
    centre = np.clip(np.nan_to_num(mean), lower, upper)
    for power in [*range(1, 16), 20, 28, 40, 60]:
        reach = max(scale, 1e-6 * abs(centre)) * 4.0**power
        yield (
            lower if math.isfinite(lower) else centre - reach,
            upper if math.isfinite(upper) else centre + reach,
        )


def _outskirts(nodes: np.ndarray, window: tuple[float, float], interval: Interval) -> np.ndarray:
    """Marks the nodes near an end of the window at which the interval goes on."""
    position = (nodes - window[0]) / (window[1] - window[0])
    below, above = window[0] > interval.lower, window[1] < interval.upper
    return (below & (position < 0.1)) | (above & (position > 0.9))


def _share_of_moments(solved: Distribution, marks: np.ndarray) -> float:
    """The largest part that marked nodes play in the mass or in a standardised moment."""
    mass, spreads = np.exp(solved.log_p) * marks, np.sqrt(np.diag(solved.solution.hessian))
    parts = mass @ solved.support.generic[0, : solved.size] / np.where(spreads > 0, spreads, 1)
    return np.abs(parts[solved.free]).max(initial=abs(mass.sum()))


def _rows(name: str, points: np.ndarray) -> Rows:
    def where(at: np.ndarray) -> str:
        return f"the interval, at {listing(points[at].tolist(), 2)}"

    return Rows(len(points), [name], Frame({name: points}).column, where)


def _log_prior(prior: Callable[[np.ndarray], Any] | None, points: np.ndarray) -> np.ndarray:
    if prior is None:
        return np.zeros(len(points))
    values = np.broadcast_to(np.asarray(prior(points), dtype=float), points.shape)
    if not (np.isfinite(values) & (values >= 0)).all():
        raise DataError("The prior density must be finite, and zero or more, inside the interval.")
    with np.errstate(divide="ignore"):
        return np.log(values)
