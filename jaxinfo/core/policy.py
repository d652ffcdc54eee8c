"""What a logit predicts when attributes change. Each is a function of the multipliers.

The designs here are not measured from a base alternative, and their priors are not normalised.
"""

import jax
import jax.numpy as jnp
from jax import Array

from jaxinfo.backend.compiling import compiled
from jaxinfo.core.design import Design, utilities
from jaxinfo.core.objective import probabilities


def shares(multipliers: Array, design: Design, weights: Array) -> Array:
    """The mean probability of each alternative, (J,)."""
    return weights @ probabilities(multipliers, design) / weights.sum()


def share_slopes(multipliers: Array, design: Design, weights: Array, tangent: Design) -> Array:
    """The derivatives of the shares, (J,), as every alternative moves along `tangent`."""

    def moved(distance: Array) -> Array:
        log_prior = design.log_prior + distance * utilities(multipliers, tangent)
        return shares(multipliers, design._replace(log_prior=log_prior), weights)

    return jax.jacfwd(moved)(jnp.zeros((), weights.dtype))


def cross_slopes(multipliers: Array, design: Design, weights: Array, tangent: Design) -> Array:
    """The same as each alternative moves alone, (J, J), with that alternative as the row."""
    p = probabilities(multipliers, design)
    pushes = p * utilities(multipliers, tangent) * (weights / weights.sum())[:, None]
    return jnp.diag(pushes.sum(axis=0)) - pushes.T @ p


@compiled()
def log_sums(multipliers: Array, design: Design) -> Array:
    """The expected utility of each case's best alternative, up to a constant."""
    return jax.nn.logsumexp(utilities(multipliers, design) + design.log_prior, axis=1)
