"""Re-solving one distribution over a support for many resamples of that support."""

from typing import NamedTuple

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


@compiled()
def reweighted(support: Design, counts: Array) -> Design:
    """A support of one case with each point's prior multiplied by its count."""
    log_counts = log_or_minus_infinity(counts.astype(support.log_prior.dtype))
    return support._replace(log_prior=jax.nn.log_softmax(support.log_prior + log_counts[None]))


@compiled()
def summarise(multipliers: Array, resample: Design, counts: Array, outcomes: Array) -> Tilt:
    """The distribution at a solution, for features that are measured from their targets."""
    p = probabilities(multipliers, resample)[0]
    divergence = -dual(multipliers, Problem(resample), jnp.ones(1, p.dtype))
    return Tilt(divergence, 1 / jnp.sum(p**2 / jnp.where(counts > 0, counts, 1)), p @ outcomes)


@compiled()
def retilt_many(
    support: Design, start: Array, basis: Array, tolerance: Array, counts: Array, outcomes: Array
) -> tuple[Array, Tilt, Array]:
    """The multipliers and summaries for each row of `counts`, and which of them converged.

    Args:
        support: one case, whose features are measured from their targets.
        start, basis: the sample's solution, and the map from its whitened coordinates.
        outcomes: (points, M) values to average.
    """

    features, fitted = support.generic[0] @ basis, probabilities(start, support)[0]
    level = -dual(start, Problem(support), jnp.ones(1, start.dtype))
    early = jnp.float32 if len(fitted) <= _MOST_FLOAT32_POINTS else start.dtype

    def one(counts: Array) -> tuple[Array, Tilt, Array]:
        def tilted(whitened: Array, dtype: DTypeLike) -> tuple[Array, Array]:
            # Near the sample's own solution no exponential overflows, so none is rescaled.
            x = features.astype(dtype)
            each = fitted.astype(dtype) * jnp.exp(x @ whitened.astype(dtype))
            mass = each * counts.astype(dtype)
            return each, (mass @ x / mass.sum()).astype(start.dtype)

        def objective(whitened: Array) -> tuple[Array, Array]:
            return level, tilted(whitened, early)[1]  # unit steps need no value

        end, _ = descend_together(objective, jnp.zeros_like(start), 2 * tolerance)
        whitened, drawn = end.parameters - end.point.gradient, counts.astype(start.dtype)
        each, gradient = tilted(whitened, start.dtype)
        total, prior = each @ drawn, jnp.exp(support.log_prior[0]) @ drawn
        means = (each * drawn) @ outcomes / total
        tilt = Tilt(level - jnp.log(total / prior), total**2 / (each**2 @ drawn), means)
        return start + basis @ whitened, tilt, jnp.linalg.norm(gradient) < tolerance

    return jax.vmap(one, axis_name=LANES)(counts)
