"""Bayesian maximum entropy: uncertain moments carried to a fit (Soofi 1994, section 5)."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from jaxinfo.backend.compiling import compiled
from jaxinfo.core.indices import information
from jaxinfo.core.objective import Problem
from jaxinfo.core.solver import solve
from jaxinfo.core.status import Status
from jaxinfo.data.encoding import require_distinct
from jaxinfo.errors import EstimationError, require_level
from jaxinfo.models.resampling.results import STATUS_NAMES
from jaxinfo.report.tables import Report, Summarised
from jaxinfo.runtime.chunks import chunk_of, plan_chunks, run_chunks

_DIAGNOSTICS = ["information_index", "entropy", "divergence", "equivalent_outcomes"]


@dataclass(frozen=True, repr=False, eq=False)
class Posterior(Summarised):
    """The fit at each draw of the moments.

    Attributes:
        draws: a row per draw, with the coefficients and the diagnostics; NaN if infeasible.
        status: by draw, "converged" or why there is no solution.
    """

    draws: pd.DataFrame
    status: pd.Series

    @property
    def infeasible_share(self) -> float:
        """The share of draws whose moments no distribution of the model has."""
        return float((self.status != "converged").mean())

    def intervals(self, level: float = 0.95) -> pd.DataFrame:
        """``mean``, ``standard_deviation``, ``median`` and equal-tailed ``lower`` and ``upper``.

        They are conditional on the moments being feasible.
        """
        require_level(level)
        draws, tail = self.draws, (1 - level) / 2
        limits = {"lower": draws.quantile(tail), "upper": draws.quantile(1 - tail)}
        centre = {"mean": draws.mean(), "standard_deviation": draws.std(), "median": draws.median()}
        return pd.DataFrame(centre | limits)

    def summary(self, level: float = 0.95) -> Report:
        """The credible intervals, and the share of infeasible draws."""
        title = f"{100 * level:g}% credible intervals from {len(self.draws):,} draws of the moments"
        note = f"{self.infeasible_share:.1%} of the draws are infeasible, and are left out."
        return Report(title, self.intervals(level), note)


@compiled()
def _solve_each(problem: Problem, weights: Any, start: Any, free: Any, shifts: Any) -> Any:
    def one(shift: jax.Array) -> tuple[jax.Array, ...]:
        moments = jnp.nan_to_num(shift) + (0 if problem.moments is None else problem.moments)
        found = solve(problem._replace(moments=moments), weights, start=start, free=free)
        # A drawn moment that has no multiplier must follow from the others.
        missed = jnp.abs(found.gradient) > 1e-6 * jnp.sqrt(jnp.diag(found.hessian))
        contradicts = jnp.any(missed & ~free & ~jnp.isnan(shift))
        diagnostics = jnp.stack(information(found.multipliers, problem.design, weights))
        return (
            found.multipliers,
            diagnostics,
            jnp.where(contradicts, Status.INFEASIBLE, found.status),
        )

    return jax.vmap(one)(shifts)


def carry_draws(
    problem: Problem,
    weights: np.ndarray,
    start: np.ndarray,
    free: np.ndarray,
    shifts: np.ndarray,
    readout: pd.DataFrame,
) -> Posterior:
    """Solve a problem at each shift of its targets.

    Args:
        shifts: (draws, K); NaN for a target that stays as it is.
        readout: from multipliers to named coefficients.
    """
    names = [*readout.index, *_DIAGNOSTICS]
    require_distinct(names)
    numbers = sum(part.size for part in problem.design) + problem.design.size**2
    plan, problem = plan_chunks(32 * numbers, None, cpu_lanes=32), jax.device_put(problem)

    def compute(first: int) -> Any:
        some = chunk_of(shifts, first, plan.lanes)
        return _solve_each(problem, weights, start, free, some)

    multipliers, diagnostics, codes = run_chunks(compute, range(len(shifts)), plan, None)
    if codes.all():
        raise EstimationError(f"None of the {len(codes):,} draws of the moments is feasible.")
    multipliers[codes != 0] = diagnostics[codes != 0] = np.nan
    index = pd.RangeIndex(len(codes), name="draw")
    return Posterior(
        pd.DataFrame(np.hstack([multipliers @ readout.to_numpy().T, diagnostics]), index, names),
        pd.Series(np.array(STATUS_NAMES, dtype=object)[codes], index, name="status"),
    )
