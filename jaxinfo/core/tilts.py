"""Re-solving one distribution over a support for many resamples of that support."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxinfo.core.descent import LANES, descend_together
from jaxinfo.core.design import Design
from jaxinfo.core.objective import Problem, dual, dual_gradient, probabilities
from jaxinfo.measures.compiling import compiled
from jaxinfo.measures.shannon import log_or_minus_infinity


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

    def one(counts: Array) -> tuple[Array, Tilt, Array]:
        counts = counts.astype(start.dtype)
        resample, weight = reweighted(support, counts), jnp.ones(1, start.dtype)

        def objective(whitened: Array) -> tuple[Array, Array]:
            gradient = dual_gradient(start + basis @ whitened, Problem(resample), weight)
            return jnp.zeros((), start.dtype), gradient @ basis  # unit steps need no value

        end, solved = descend_together(objective, jnp.zeros_like(start), tolerance)
        multipliers = start + basis @ end.parameters
        return multipliers, summarise(multipliers, resample, counts, outcomes), solved

    return jax.vmap(one, axis_name=LANES)(counts)
