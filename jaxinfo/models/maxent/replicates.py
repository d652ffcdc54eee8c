"""The bootstrap of balancing weights: resample the rows and the targets, and solve again."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxinfo.core.objective import Problem
from jaxinfo.core.solver import solve
from jaxinfo.core.status import Status
from jaxinfo.core.tilts import Resample, Tilt, retilt_many, reweighted, summarise
from jaxinfo.errors import DataError
from jaxinfo.models.maxent.solving import Distribution, solve_at_origin
from jaxinfo.models.maxent.target_draws import TargetDraws
from jaxinfo.models.resampling.binding import Binding
from jaxinfo.models.resampling.results import Kind
from jaxinfo.models.resampling.statistics import unit_derivatives
from jaxinfo.runtime.chunks import OnEachDevice, plan_chunks, run_chunks
from jaxinfo.runtime.preconditioners import whitening_basis

# In standard errors, with room for a replicate's Hessian being a third of the sample's.
_TOLERANCE = 3e-4


@dataclass(frozen=True)
class Stage:
    """One fit that a replicate repeats, and its target table if it has one."""

    solved: Distribution
    target: TargetDraws | None

    def refit(self, arrays: Any, resamples: Resample) -> tuple[np.ndarray, Tilt, np.ndarray]:
        """Each lane's multipliers, summaries and status. `arrays` are the support and outcomes."""
        (support, outcomes), solved = arrays, self.solved
        quick = retilt_many(support, solved.multipliers, *self._whitening, resamples, outcomes)
        multipliers, tilt, done = jax.tree.map(np.array, quick)
        status = np.zeros(len(done), np.int8)
        for lane in np.flatnonzero(~done):
            resample = Resample(*(None if part is None else part[lane] for part in resamples))
            drawn = reweighted(support, resample)
            exact = solve_at_origin(drawn, solved.multipliers, solved.free, resample.shift)
            multipliers[lane], status[lane] = exact.multipliers, exact.status
            summaries = summarise(exact.multipliers, support, resample, outcomes)
            for rows, value in zip(tilt, summaries, strict=True):
                rows[lane] = value
        return multipliers, tilt, status

    def prior_factors(self, xp: Any, multipliers: Any, resample: Resample) -> Any:
        """What multiplies the next stage's prior, when this stage ends at these multipliers."""
        factors = xp.exp((multipliers - self.solved.multipliers) @ self.solved.support.generic[0].T)
        return factors if resample.factors is None else factors * resample.factors

    @cached_property
    def _whitening(self) -> tuple[np.ndarray, float]:
        """The basis, and the tolerance in it."""
        solved = self.solved
        basis = whitening_basis(np.asarray(solved.solution.hessian), solved.free)
        return basis, _TOLERANCE * np.linalg.norm(np.exp(solved.log_p))


@dataclass(frozen=True)
class BalancingSource:
    """A `Source` for the bootstrap engine.

    Attributes:
        stages: each one's weights are the prior of the next. The statistics are of the last.
        rows: the scheme, bound to the rows that are weighted.
    """

    stages: list[Stage]
    rows: Binding
    outcomes: dict[Hashable, np.ndarray]
    memory: float | None

    @cached_property
    def binding(self) -> Binding:
        """That of the sample with the fewest units, whose variance is the least well known."""
        if not self._targets:
            return self.rows
        tables = " and ".join(dict.fromkeys(binding.description for binding in self._targets))
        samples = [self.rows] if self.rows.limit else [self.rows, *self._targets]
        smallest = min(samples, key=_effective_units)
        return replace(smallest, description=f"{self.rows.description}, and the target's {tables}")

    @cached_property
    def statistics(self) -> list[tuple[str, float, Kind]]:
        """The free multipliers, the divergence, the effective size, the means and the effects."""
        solved, target = self.stages[-1].solved, self.stages[-1].target
        p, target_means = np.exp(solved.log_p), {} if target is None else target.means
        multipliers = zip(solved.names[solved.free], solved.multipliers[solved.free], strict=True)
        means = {name: p @ values for name, values in self.outcomes.items()}
        return [
            *((name, value, Kind.PLAIN) for name, value in multipliers),
            ("divergence", solved.divergence, Kind.DIVERGENCE),
            ("effective_sample_size", 1 / (p @ p), Kind.DIFFERENCE),
            *((f"mean({name})", mean, Kind.PLAIN) for name, mean in means.items()),
            *((f"effect({n})", mean - means[n], Kind.PLAIN) for n, mean in target_means.items()),
        ]

    def run(self, seed: int, wanted: range, progress: bool | None) -> tuple[np.ndarray, np.ndarray]:
        """See `Source`."""
        size = len(self._outcome_table)
        target_rows = sum(len(binding.weights) for binding in self._targets)
        plan = plan_chunks(64 * size + 24 * target_rows, self.memory, cpu_lanes=32)
        shared = OnEachDevice([(s.solved.support, self._outcome_table) for s in self.stages])

        def compute(first: int) -> tuple[np.ndarray, np.ndarray]:
            units = np.asarray(self.rows.resampler.weights(seed, first, plan.lanes))
            resamples = Resample(self.rows.resampler.by_case(units, size).astype(float))
            status = np.zeros(plan.lanes, np.int8)
            for stage, arrays in zip(self.stages, shared(), strict=True):
                drawn = stage.target.draw(seed, first, plan.lanes) if stage.target else None
                resamples = resamples._replace(shift=drawn.shifts if drawn else None)
                multipliers, tilt, outcome = stage.refit(arrays, resamples)
                status = np.where(status == Status.CONVERGED, outcome, status)
                if stage is not self.stages[-1]:
                    multipliers[status != Status.CONVERGED] = stage.solved.multipliers
                    factors = stage.prior_factors(np, multipliers, resamples)
                    resamples = resamples._replace(factors=factors)
            values = self._row(np, multipliers + (drawn.runaways if drawn else 0), tilt)
            if drawn and stage.target:
                measured = [name in stage.target.means for name in self.outcomes]
                values = np.hstack([values, drawn.outcomes - tilt.means[:, measured]])
            values[status != Status.CONVERGED] = np.nan
            return values, status

        return run_chunks(compute, wanted, plan, progress, partial=True)

    def influence(self) -> np.ndarray:
        """See `Source`."""
        if any(stage.target for stage in self.stages):
            raise DataError(
                "BCa is for one sample, and the target table is a second. Use the default method."
            )

        def statistics(unit_weights: jax.Array, arrays: Any) -> jax.Array:
            supports, outcomes = arrays
            resample = Resample(self.rows.resampler.by_case(unit_weights, len(outcomes)))
            for stage, support in zip(self.stages, supports, strict=True):
                problem, solved = Problem(reweighted(support, resample)), stage.solved
                multipliers = solve(problem, start=solved.multipliers, free=solved.free).multipliers
                if stage is not self.stages[-1]:
                    factors = stage.prior_factors(jnp, multipliers, resample)
                    resample = resample._replace(factors=factors)
            return self._row(jnp, multipliers, summarise(multipliers, support, resample, outcomes))

        arrays = ([stage.solved.support for stage in self.stages], self._outcome_table)
        return unit_derivatives(statistics, self.rows.own_weights, arrays)

    @property
    def _targets(self) -> list[Binding]:
        return [s.target.binding for s in self.stages if s.target and s.target.binding]

    @cached_property
    def _outcome_table(self) -> np.ndarray:
        table = np.zeros((self.stages[-1].solved.support.log_prior.size, len(self.outcomes)))
        for column, values in zip(table.T, self.outcomes.values(), strict=True):
            column[: len(values)] = values
        return table

    def _row(self, xp: Any, multipliers: Any, tilt: Tilt) -> Any:
        scalars = xp.stack([tilt.divergence, tilt.effective_size], axis=-1)
        free = multipliers[..., self.stages[-1].solved.free]
        return xp.concatenate([free, scalars, tilt.means], axis=-1)


def _effective_units(binding: Binding) -> float:
    """Kish's effective number of the units that are drawn."""
    copies = binding.own_weights
    totals = binding.unit_sums(np.ones((len(binding.weights), 1)))[:, 0]
    return float((copies @ totals) ** 2 / (copies @ totals**2))
