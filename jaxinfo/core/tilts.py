"""Re-solving one distribution over a support for many resamples of that support."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from jaxinfo.backend.compiling import compiled
from jaxinfo.core.descent import LANES, descend_together
from jaxinfo.core.design import Design
from jaxinfo.core.objective import Problem, dual, probabilities
from jaxinfo.measures.shannon import log_or_minus_infinity

# Beyond this, float32 noise would be near the tolerance. The last pass is never in float32.
_MOST_FLOAT32_POINTS = 2**16


class Tilt(NamedTuple):
    """A distribution's summaries.

    Attributes:
        divergence: from the prior.
        effective_size: Kish's (Σw)²/Σw² over the rows drawn, each copy counted separately.
        means: of the outcomes.
    """

    divergence: Array
    effective_size: Array
    means: Array


class Resample(NamedTuple):
    """How a replicate's problem differs from the sample's. Batches have a further first axis.

    Attributes:
        counts: (points,) how often each was drawn.
        shift: (K,) added to the targets; None if they are exact.
        factors: (points,) multiply the prior; None if it is exact.
    """

    counts: Any
    shift: Any = None
    factors: Any = None

    def masses(self, dtype: DTypeLike) -> Array:
        """What multiplies each point's prior."""
        counts = self.counts.astype(dtype)
        return counts if self.factors is None else counts * self.factors.astype(dtype)


@compiled()
def reweighted(support: Design, resample: Resample) -> Design:
    """A support of one case with a replicate's prior."""
    log_counts = log_or_minus_infinity(resample.masses(support.log_prior.dtype))
    return support._replace(log_prior=jax.nn.log_softmax(support.log_prior + log_counts[None]))


@compiled()
def summarise(multipliers: Array, support: Design, resample: Resample, outcomes: Array) -> Tilt:
    """A replicate's distribution at its solution, for features measured from their targets."""
    drawn, counts = reweighted(support, resample), resample.counts
    p = probabilities(multipliers, drawn)[0]
    divergence = -dual(multipliers, Problem(drawn, moments=resample.shift), jnp.ones(1, p.dtype))
    return Tilt(divergence, 1 / jnp.sum(p**2 / jnp.where(counts > 0, counts, 1)), p @ outcomes)


@compiled()
def retilt_many(
    support: Design,
    start: Array,
    basis: Array,
    tolerance: Array,
    resamples: Resample,
    outcomes: Array,
) -> tuple[Array, Tilt, Array]:
    """The multipliers and summaries for each of the `resamples`, and which of them converged.

    Args:
        support: one case, whose features are measured from their targets.
        start, basis: the sample's solution, and the map from its whitened coordinates.
        outcomes: (points, M) values to average.
    """

    features, fitted = support.generic[0] @ basis, probabilities(start, support)[0]
    level = -dual(start, Problem(support), jnp.ones(1, start.dtype))
    early = jnp.float32 if len(fitted) <= _MOST_FLOAT32_POINTS else start.dtype

    def one(resample: Resample) -> tuple[Array, Tilt, Array]:
        shift = jnp.zeros_like(start) if resample.shift is None else resample.shift
        target = shift @ basis

        def tilted(whitened: Array, dtype: DTypeLike) -> tuple[Array, Array]:
            # Near the sample's own solution no exponential overflows, so none is rescaled.
            x = features.astype(dtype)
            each = fitted.astype(dtype) * jnp.exp(x @ whitened.astype(dtype))
            mass = each * resample.masses(dtype)
            return each, (mass @ x / mass.sum()).astype(start.dtype) - target

        def objective(whitened: Array) -> tuple[Array, Array]:
            return level, tilted(whitened, early)[1]  # unit steps need no value

        end, _ = descend_together(objective, jnp.zeros_like(start), 2 * tolerance)
        whitened, drawn = end.parameters - end.point.gradient, resample.masses(start.dtype)
        each, gradient = tilted(whitened, start.dtype)
        total, prior = each @ drawn, jnp.exp(support.log_prior[0]) @ drawn
        multipliers, means = start + basis @ whitened, (each * drawn) @ outcomes / total
        squares = each**2 @ (drawn if resample.factors is None else drawn * resample.factors)
        tilt = Tilt(level - jnp.log(total / prior) + multipliers @ shift, total**2 / squares, means)
        return multipliers, tilt, jnp.linalg.norm(gradient) < tolerance

    return jax.vmap(one, axis_name=LANES)(resamples)
