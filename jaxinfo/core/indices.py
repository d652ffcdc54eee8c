"""Soofi's information index (1994, sections 3.1 and 3.3)."""

import math
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxinfo.backend.compiling import compiled
from jaxinfo.core.design import Design
from jaxinfo.core.objective import log_probabilities
from jaxinfo.measures.shannon import mean_under


class Information(NamedTuple):
    """What a model's constraints say, as means per case in nats.

    Attributes:
        index: I* = KL(p:q) / (−Σ p log q), in [0, 1]. For a uniform prior q this is
            1 − H(p)/H(q), Soofi's equation 12.
        entropy: H(p), the uncertainty left.
        divergence: KL(p:q), the information gained over the prior.
        equivalent_outcomes: exp H(p), the number of equally likely outcomes as uncertain.
    """

    index: Array  # type: ignore[assignment]
    entropy: Array
    divergence: Array
    equivalent_outcomes: Array

    def as_floats(self) -> Information:
        """With Python numbers in place of arrays."""
        return Information(*(float(value) for value in self))  # type: ignore[arg-type]


@compiled()
def information(multipliers: Array, design: Design, weights: Array | None = None) -> Information:
    """The information in the model with these multipliers."""
    weights = jnp.ones_like(design.log_prior[:, 0]) if weights is None else weights
    sums = divergence_sums(log_probabilities(multipliers, design), design.log_prior, weights)
    return information_from(*(total / weights.sum() for total in sums))


@compiled()
def divergence_sums(log_p: Array, log_prior: Array, weights: Array) -> tuple[Array, Array]:
    """The weighted sums over cases of KL(p:q) and of −Σ p log q, whose ratio is I*."""
    p = jnp.exp(log_p)
    cross_entropy = weights @ mean_under(p, -log_prior)
    return cross_entropy - weights @ mean_under(p, -log_p), cross_entropy


def information_from(divergence: Any, cross_entropy: Any) -> Information:
    """The diagnostics that follow from KL(p:q) and −Σ p log q, as NumPy or JAX values."""
    divergence = divergence.clip(0, cross_entropy)
    entropy = cross_entropy - divergence
    return Information(divergence / cross_entropy, entropy, divergence, math.e**entropy)
