"""Tests and limits from the profile of a penalised likelihood."""

from dataclasses import dataclass
from functools import cached_property

import jax
import numpy as np
from scipy import linalg, special

from jaxinfo.core.status import Status
from jaxinfo.families.solving import Likelihood, mean_loss, solve_family
from jaxinfo.models.logit.estimates import Estimate
from jaxinfo.runtime.preconditioners import whitening_basis

# If the signed root along a straight line is this near to Wald's, the profile is as good as that
# line: the limit is then off by about the square of this, in standard errors.
_NEARLY_QUADRATIC = 4e-3
_MOST_STEPS = 40


@dataclass(frozen=True)
class Profile:
    """A fit's penalised likelihood, maximised under linear restrictions with its penalty whole."""

    estimate: Estimate

    def ratio(self, slopes: np.ndarray, gaps: np.ndarray) -> float:
        """Twice the fall of the maximum when (q, K) functions of the multipliers fall by `gaps`."""
        free, estimate = self.estimate.coefficients.free, self.estimate
        turned = self._basis @ linalg.qr((slopes @ self._basis).T)[0]
        directions = np.hstack([turned, np.eye(len(free))[:, ~free]])
        moving = np.isin(np.arange(len(free)), np.arange(len(slopes), free.sum()))
        start = self._nearest(slopes, gaps)
        found, loss = solve_family(estimate.sample.family, self._data, start, directions, moving)
        return self._twice_the_fall(loss) if found.status == Status.CONVERGED else np.nan

    def limits_and_p_value(self, slope: np.ndarray, level: float) -> tuple[float, float, float]:
        """For one linear function of the multipliers, and the hypothesis that it is zero."""
        value, error = slope @ self.estimate.multipliers, np.linalg.norm(slope @ self._basis)
        if not error:
            return value, value, np.nan
        critical = special.ndtri((1 + level) / 2)
        steps = np.array([-error, error])
        along_lines = np.array([self._root_along_a_line(slope, critical * step) for step in steps])
        if np.abs(along_lines - critical).max() < _NEARLY_QUADRATIC:
            distances = critical**2 / along_lines
            # The signed root is z + c z², and the limits show c.
            bend = (along_lines[int(value < 0)] - critical) / critical**2
            root = abs(value) / error * np.exp(bend * abs(value) / error)
        else:
            distances = np.array([self._distance(slope, step, critical) for step in steps])
            root = np.sqrt(self.ratio(slope[None], np.array([value])))
        return *(value + distances * steps), 2 * special.ndtr(-root)

    def _distance(self, slope: np.ndarray, step: float, critical: float) -> float:
        """How many steps away the root of the ratio is `critical`, by the secant method."""
        (last, last_root), distance = (0.0, 0.0), critical
        for _ in range(_MOST_STEPS):
            root = np.sqrt(self.ratio(slope[None], np.array([-distance * step])))
            if not abs(root - critical) > 1e-7:
                return distance if np.isfinite(root) else np.nan
            guess = distance + (critical - root) * (distance - last) / (root - last_root)
            last, last_root, distance = distance, root, np.clip(guess, distance / 2, 2 * distance)
        return np.inf

    def _root_along_a_line(self, slope: np.ndarray, change: float) -> float:
        point = self._nearest(slope[None], np.array([-change]))
        return np.sqrt(
            self._twice_the_fall(mean_loss(self.estimate.sample.family, point, self._data))
        )

    def _nearest(self, slopes: np.ndarray, gaps: np.ndarray) -> np.ndarray:
        """The restricted maximum, were the likelihood quadratic."""
        return self.estimate.multipliers - self._basis @ np.linalg.pinv(slopes @ self._basis) @ gaps

    def _twice_the_fall(self, loss: jax.Array) -> float:
        return max(0.0, 2 * self.estimate.totals.cases * float(loss - self._least))

    @cached_property
    def _least(self) -> float:
        return float(mean_loss(self.estimate.sample.family, self.estimate.multipliers, self._data))

    @cached_property
    def _data(self) -> Likelihood:
        return jax.device_put(self.estimate.sample.likelihood(self.estimate.coefficients.free))

    @cached_property
    def _basis(self) -> np.ndarray:
        free = self.estimate.coefficients.free
        return whitening_basis(self.estimate.hessian, free)[:, free]
