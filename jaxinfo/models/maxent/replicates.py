"""The bootstrap of balancing weights: resample the rows, and meet the same targets again."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxinfo.core.objective import Problem
from jaxinfo.core.solver import solve
from jaxinfo.core.status import Status
from jaxinfo.core.tilts import Tilt, retilt_many, reweighted, summarise
from jaxinfo.models.maxent.solving import Distribution, solve_at_origin
from jaxinfo.models.resampling.binding import Binding
from jaxinfo.models.resampling.results import Kind
from jaxinfo.models.resampling.statistics import unit_derivatives
from jaxinfo.runtime.chunks import OnEachDevice, plan_chunks, run_chunks
from jaxinfo.runtime.preconditioners import whitening_basis

# In standard errors, with room for a replicate's Hessian being a third of the sample's.
_TOLERANCE = 3e-4


@dataclass(frozen=True)
class BalancingSource:
    """A `Source` for the bootstrap engine."""

    solved: Distribution
    binding: Binding
    outcomes: dict[str, np.ndarray]
    memory: float | None

    @cached_property
    def statistics(self) -> list[tuple[str, float, Kind]]:
        """The free multipliers, the divergence, the effective size and the outcomes' means."""
        solved, p = self.solved, np.exp(self.solved.log_p)
        multipliers = zip(solved.names[solved.free], solved.multipliers[solved.free], strict=True)
        return [
            *((name, value, Kind.PLAIN) for name, value in multipliers),
            ("divergence", solved.divergence, Kind.DIVERGENCE),
            ("effective_sample_size", 1 / (p @ p), Kind.DIFFERENCE),
            *((name, p @ values, Kind.PLAIN) for name, values in self.outcomes.items()),
        ]

    def run(self, seed: int, wanted: range, progress: bool | None) -> tuple[np.ndarray, np.ndarray]:
        """See `Source`."""
        solved, size = self.solved, self.solved.support.log_prior.size
        plan = plan_chunks(64 * size, self.memory, cpu_lanes=32)
        basis = whitening_basis(np.asarray(solved.solution.hessian), solved.free)
        tolerance = _TOLERANCE * np.linalg.norm(np.exp(solved.log_p))
        shared = OnEachDevice((solved.support, self._outcome_table))

        def compute(first: int) -> tuple[np.ndarray, np.ndarray]:
            support, outcomes = shared()
            units = self.binding.resampler.weights(seed, first, plan.lanes)
            counts = self.binding.case_weights(np.asarray(units), size)
            multipliers, tilt, done = jax.device_get(
                retilt_many(support, solved.multipliers, basis, tolerance, counts, outcomes)
            )
            values, status = self._row(np, multipliers, tilt), np.zeros(plan.lanes, np.int8)
            for lane in np.flatnonzero(~done):
                values[lane], status[lane] = self._exactly(counts[lane])
            return values, status

        return run_chunks(compute, wanted, plan, progress, partial=True)

    def influence(self) -> np.ndarray:
        """See `Source`."""
        solved = self.solved

        def statistics(unit_weights: jax.Array, arrays: Any) -> jax.Array:
            support, outcomes = arrays
            counts = self.binding.case_weights(unit_weights, len(outcomes))
            resample = reweighted(support, counts)
            found = solve(Problem(resample), start=solved.multipliers, free=solved.free).multipliers
            return self._row(jnp, found, summarise(found, resample, counts, outcomes))

        arrays = (solved.support, self._outcome_table)
        return unit_derivatives(statistics, self.binding.own_weights, arrays)

    @cached_property
    def _outcome_table(self) -> np.ndarray:
        table = np.zeros((self.solved.support.log_prior.size, len(self.outcomes)))
        for column, values in zip(table.T, self.outcomes.values(), strict=True):
            column[: len(values)] = values
        return table

    def _exactly(self, counts: np.ndarray) -> tuple[Any, int]:
        solved = self.solved
        resample = reweighted(solved.support, counts)
        found = solve_at_origin(resample, solved.multipliers, solved.free)
        if found.status != Status.CONVERGED:
            return np.nan, int(found.status)
        tilt = summarise(found.multipliers, resample, counts, self._outcome_table)
        return self._row(np, found.multipliers, jax.device_get(tilt)), Status.CONVERGED

    def _row(self, xp: Any, multipliers: Any, tilt: Tilt) -> Any:
        scalars = xp.stack([tilt.divergence, tilt.effective_size], axis=-1)
        return xp.concatenate([multipliers[..., self.solved.free], scalars, tilt.means], axis=-1)
