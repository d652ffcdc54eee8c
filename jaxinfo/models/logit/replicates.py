"""The bootstrap of a fitted logit: its coefficients, its indices and any further statistics."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxinfo.backend.threads import alone, alongside
from jaxinfo.core.indices import information
from jaxinfo.core.objective import Problem, at_choices, log_probabilities
from jaxinfo.core.solver import solve
from jaxinfo.errors import DataError
from jaxinfo.models.logit.estimates import Estimate
from jaxinfo.models.logit.refitting import LogitRefitter
from jaxinfo.models.logit.views import Replicate
from jaxinfo.models.resampling.binding import Binding
from jaxinfo.models.resampling.results import Kind
from jaxinfo.models.resampling.statistics import Flattened, unit_derivatives
from jaxinfo.runtime.chunks import OnEachDevice, run_chunks
from jaxinfo.runtime.refitter import plan_refits


@dataclass(frozen=True)
class LogitSource:
    """A `Source` for the bootstrap engine.

    Attributes:
        further: a function of a `Replicate` that gives more statistics, or None.
        further_kinds: the kinds of those that are not plain, by their names up to any "[".
        only_further: leave out the model's own statistics.
    """

    estimate: Estimate
    binding: Binding
    further: Callable[[Replicate], Any] | None = None
    memory: float | None = None
    further_kinds: Mapping[str, Kind] = field(default_factory=dict)
    only_further: bool = False

    @cached_property
    def statistics(self) -> list[tuple[str, float, Kind]]:
        """The coefficients, I*, U² if choices were observed, then the further statistics."""
        estimate, rows = self.estimate, [] if self.only_further else self._own_statistics()
        if self.further is not None:
            arrays = (estimate.multipliers, estimate.values, estimate.sample.weights)
            for name, value in zip(
                *self._further().named(estimate.sample.design, *arrays), strict=True
            ):
                rows.append((name, value, self.further_kinds.get(name.split("[")[0], Kind.PLAIN)))
        return rows

    def run(self, seed: int, wanted: range, progress: bool | None) -> tuple[np.ndarray, np.ndarray]:
        """See `Source`."""
        estimate, sample = self.estimate, self.estimate.sample
        plain = self.further is None and not self.binding.parametric
        extra = 0 if plain else 24 * sum(part.size for part in sample.design)
        plan, block = plan_refits(sample.design, self.binding.resampler, self.memory, extra)
        refitter = alongside(
            lambda: self.binding.resampler.weights(seed, 0, plan.lanes),
            lambda: LogitRefitter(estimate, self.binding, block),
        )
        if self.further is not None:
            design = OnEachDevice(sample.design)
            further = jax.jit(jax.vmap(self._further(), (None, 0, 0, 0)))

        def compute(first: int) -> tuple[np.ndarray, np.ndarray]:
            found = refitter(seed, first, plan.lanes)
            columns = [found.coefficients, found.divergence / found.cross_entropy]
            if sample.observed:
                columns.append(1 - found.likelihood / found.chance)
            if self.further is not None:
                weights = self.binding.case_weights(np.asarray(found.counts), len(sample.base))
                arrays = (design(), found.multipliers, found.coefficients, weights)
                columns.append(alone(further, *arrays))
            return np.column_stack(columns)[:, -len(self.statistics) :], found.status

        return run_chunks(compute, wanted, plan, progress, partial=True)

    def influence(self) -> np.ndarray:
        """See `Source`."""
        estimate, sample = self.estimate, self.estimate.sample
        readout, count = estimate.coefficients.readout, len(self.statistics)

        def statistics(unit_weights: jax.Array, design: Any) -> jax.Array:
            weights = self.binding.case_weights(unit_weights, len(sample.base))
            problem = Problem(design, sample.base, estimate.targets.shift(weights))
            found = solve(
                problem, weights, start=estimate.multipliers, free=estimate.coefficients.free
            )
            values = readout @ found.multipliers
            columns = [values, information(found.multipliers, design, weights).index]
            if sample.observed:
                chosen = at_choices(log_probabilities(found.multipliers, design), sample.base)
                columns.append(1 - weights @ chosen / (weights @ sample.log_chances))
            if self.further is not None:
                columns.append(self._further()(design, found.multipliers, values, weights))
            return jnp.hstack(columns)[-count:]

        return unit_derivatives(statistics, self.binding.own_weights, sample.design)

    def _own_statistics(self) -> list[tuple[str, float, Kind]]:
        estimate, coefficients = self.estimate, self.estimate.coefficients
        named = zip(
            coefficients.shown, estimate.values, coefficients.free[coefficients.order], strict=True
        )
        # External moments are not overfitted, so they give no common inflation to take out.
        kind = Kind.PLAIN if estimate.targets.any_external else Kind.COEFFICIENT
        rows = [(name, value, kind if free else Kind.FIXED) for name, value, free in named]
        rows.append(("information_index", float(estimate.information.index), Kind.SHARE))
        if estimate.sample.observed:
            # Only a likelihood maximised over a family that holds the null cannot fall below it.
            signed = (
                estimate.targets.any_external
                or estimate.sample.has_prior
                or coefficients.pinned.any()
            )
            rows.append(
                ("usefulness", estimate.usefulness, Kind.SIGNED_SHARE if signed else Kind.SHARE)
            )
        return rows

    def _further(self) -> Flattened:
        if not callable(self.further):
            raise DataError(
                "`statistics` must be a function of a fit, as in lambda fit: fit['cost']."
            )
        further, view = self.further, Replicate.of(self.estimate)
        return Flattened(lambda *arrays: further(view(*arrays)))
