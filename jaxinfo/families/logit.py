"""The plain logit, whose closed forms stand in for the protocol's defaults."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array

from jaxinfo.core.design import utilities
from jaxinfo.core.objective import log_probabilities, probabilities
from jaxinfo.families.protocol import Cases, Family


@dataclass(frozen=True)
class Logit(Family):
    """Soofi's maximum-entropy logit, the default family."""

    def log_probabilities(self, theta: Array, cases: Cases) -> Array:
        """See `Family`."""
        return log_probabilities(theta, cases.design)

    def log_sums(self, theta: Array, cases: Cases) -> Array:
        """log Σ exp(utility)."""
        return jax.nn.logsumexp(utilities(theta, cases.design) + cases.design.log_prior, axis=1)

    def cross_slopes(self, theta: Array, cases: Cases, weights: Array, gains: Array) -> Array:
        """See `Family`."""
        p = probabilities(theta, cases.design)
        pushes = p * gains * weights[:, None]
        return jnp.diag(pushes.sum(axis=0)) - pushes.T @ p
