"""Solving for one distribution over a support, or saying why there is none."""

from dataclasses import dataclass
from functools import cached_property

import jax
import numpy as np
import pandas as pd
from scipy.special import log_softmax

from jaxinfo.core.design import Design
from jaxinfo.core.objective import Problem, dual_hessian, log_probabilities
from jaxinfo.core.solver import Solution, solve
from jaxinfo.core.status import Status
from jaxinfo.data.encoding import Encoder
from jaxinfo.errors import DataError, EstimationError, listing
from jaxinfo.memory import require_memory
from jaxinfo.models.feasibility import jointly_unreachable, unreachable_targets
from jaxinfo.runtime.curvature import independent_columns
from jaxinfo.runtime.padding import aligned_zeros, padded_size, stack_columns

_PILOT_POINTS = 2**15
_ONE_CASE = np.ones(1)


@dataclass(frozen=True)
class Distribution:
    """A solved distribution.

    Attributes:
        support: one case, padded, whose features are measured from `origin`.
        origin: each column's target, or its first value if it has none.
        targeted: which columns have a target.
        free: which have a multiplier. The others follow from them.
        size: the number of points, without padding.
    """

    names: pd.Index
    support: Design
    origin: np.ndarray
    targeted: np.ndarray
    free: np.ndarray
    size: int
    solution: Solution

    @property
    def multipliers(self) -> np.ndarray:
        """Zero for the redundant columns."""
        return np.asarray(self.solution.multipliers)

    @property
    def moments(self) -> np.ndarray:
        """The fitted mean of every column."""
        return self.origin + np.asarray(self.solution.gradient)

    @property
    def divergence(self) -> float:
        """KL(p:q)."""
        return max(0.0, float(self.multipliers @ self.solution.gradient - self.solution.value))

    @cached_property
    def log_p(self) -> np.ndarray:
        """Without padding."""
        return np.asarray(log_probabilities(self.multipliers, self.support))[0, : self.size]

    @property
    def log_prior(self) -> np.ndarray:
        """Normalised, without padding."""
        return self.support.log_prior[0, : self.size]


def solve_distribution(
    encoder: Encoder, columns: list[np.ndarray], targets: np.ndarray, log_prior: np.ndarray
) -> Distribution:
    """The distribution nearest to the prior whose means are the targets.

    Args:
        targets: NaN for a column that has none, which the others must then imply.
        log_prior: up to a constant.
    """
    names, targeted, count = pd.Index(encoder.names), ~np.isnan(targets), len(log_prior)
    origin = np.where(targeted, targets, [column[0] for column in columns])
    support = _support(columns, origin, log_prior)
    pilot = _pilot(support, count)
    # Within a term the last columns are preferred, so that the first level is the reference.
    order = np.lexsort(
        (-np.arange(len(names)), pd.factorize(pd.Index(encoder.terms))[0], ~targeted)
    )
    free = _independent(pilot, origin, order)
    if pilot is not support and not free.all():
        free = _independent(support, origin, order)
    if (lacking := free & ~targeted).any():
        raise DataError(f"`moments` has no target for {listing(names[lacking])}.")
    start = np.zeros(len(names))
    if pilot is not support and (guess := solve_at_origin(pilot, start, free)).status == 0:
        start = np.asarray(guess.multipliers)
    found = Distribution(
        names, support, origin, targeted, free, count, solve_at_origin(support, start, free)
    )
    _require_targets_met(found)
    return found


def solve_at_origin(
    support: Design, start: np.ndarray, free: np.ndarray, shift: np.ndarray | None = None
) -> Solution:
    """Solve for features that are measured from their targets, which `shift` may move."""
    problem = Problem(support, moments=np.zeros(len(start)) if shift is None else shift)
    return jax.device_get(solve(problem, _ONE_CASE, start=start, free=free))


def _support(columns: list[np.ndarray], origin: np.ndarray, log_prior: np.ndarray) -> Design:
    count, size = len(log_prior), padded_size(len(log_prior))
    what = f"A design of {count:,} rows × {len(columns):,} columns"
    require_memory(size * len(columns), what, "Use fewer terms.")
    features, padded_prior = aligned_zeros((1, size, len(columns))), aligned_zeros((1, size))
    stack_columns(columns, origin, features[0, :count])
    padded_prior[0, :count], padded_prior[0, count:] = log_softmax(log_prior), -np.inf
    return Design(features, np.zeros((1, 0)), np.zeros((1, size, 0)), padded_prior)


def _pilot(support: Design, count: int) -> Design:
    """A random part of a large support, whose solution is a good start."""
    if count < 4 * _PILOT_POINTS:
        return support
    some = np.sort(np.random.default_rng(0).choice(count, _PILOT_POINTS, replace=False))
    generic, individual, specific, log_prior = support
    if np.isinf(log_prior[:, some]).all():
        return support
    return Design(
        generic[:, some], individual, specific[:, some], log_softmax(log_prior[:, some], 1)
    )


def _independent(support: Design, origin: np.ndarray, order: np.ndarray) -> np.ndarray:
    """The columns that vary in a way that those before them in `order` do not."""
    # Any distribution on the support would do, and the uniform one hides no rare point.
    uniform = support._replace(log_prior=np.where(np.isfinite(support.log_prior), 0.0, -np.inf))
    left = np.array(dual_hessian(np.zeros(len(order)), uniform, _ONE_CASE))
    first = support.generic[0, np.argmax(support.log_prior[0])]
    least = 1e-11 * np.diag(left) + (1e-14 * (np.abs(origin) + np.abs(first))) ** 2
    return independent_columns(left, least, order)


def _require_targets_met(found: Distribution) -> None:
    solution, names = found.solution, found.names
    residuals, spreads = np.asarray(solution.gradient), np.sqrt(np.diag(solution.hessian))
    missed = found.targeted & ~(np.abs(residuals) <= 1e-6 * spreads + 1e-12 * np.abs(found.origin))
    if solution.status == Status.CONVERGED and not missed.any():
        return
    possible = found.support.generic[0, np.isfinite(found.support.log_prior[0])]
    lowest, highest = found.origin + possible.min(axis=0), found.origin + possible.max(axis=0)
    tested = found.targeted & ((lowest < highest) | missed)
    ranges = (found.origin[tested], lowest[tested], highest[tested])
    if error := unreachable_targets(names[tested], *ranges):
        raise error
    if solution.status != Status.CONVERGED:
        pressure = np.nan_to_num(np.abs(found.multipliers) * (highest - lowest))
        raise jointly_unreachable(names, residuals, pressure)
    conflicts = "; ".join(
        f"{names[k]!r} is {found.origin[k]:.8g}, but they imply {found.moments[k]:.8g} "
        f"(residual {residuals[k]:.3g})"
        for k in np.flatnonzero(missed)[:5]
    )
    raise EstimationError(
        f"Some targets follow from the others, and contradict them: {conflicts}. "
        "A category's levels take shares that sum to 1, percentages or counts."
    )
