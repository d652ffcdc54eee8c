"""Each case's part in Hauser's information test (1978, sections 2 and 3)."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxinfo.backend.compiling import compiled
from jaxinfo.core.design import Design, feature_sums
from jaxinfo.core.objective import at_choices
from jaxinfo.measures.shannon import mean_under


class Evidence(NamedTuple):
    """By case, with ℓ = log(p/q) for predictions p and a null q.

    Attributes:
        observed: ℓ of the chosen alternative. Its mean is the information I.
        expected: the mean of ℓ under p. Its mean is EI.
        variance: the variance of ℓ under p.
        uncertainty: −log q of the chosen alternative. Its mean is H, and U² = I/H.
        recovered: 1 if the likeliest alternative was chosen, shared equally among ties.
        third_moment: the third central moment of ℓ under p.
    """

    observed: Array
    expected: Array
    variance: Array
    uncertainty: Array
    recovered: Array
    third_moment: Array


@compiled()
def evidence(log_p: Array, log_null: Array, choices: Array) -> Evidence:
    """The terms of the test.

    Args:
        log_p: (n, J) log-probabilities of the model; −inf where it rules an alternative out.
        log_null: (n, J) or (1, J), those of the null.
        choices: (n,) positions of the chosen alternatives.
    """
    p, possible = jnp.exp(log_p), jnp.isfinite(log_p)
    log_null = jnp.broadcast_to(log_null, log_p.shape)
    ratio = jnp.where(possible, log_p, 0) - jnp.where(possible, log_null, 0)
    expected = mean_under(p, ratio)
    chosen, uncertainty = at_choices(log_p, choices), -at_choices(log_null, choices)
    best = log_p.max(axis=1) - 1e-12
    ties = jnp.sum((log_p >= best[:, None]).astype(p.dtype), axis=1)
    variance = mean_under(p, (ratio - expected[:, None]) ** 2)
    recovered = jnp.where(chosen >= best, 1 / ties, 0)
    third_moment = mean_under(p, (ratio - expected[:, None]) ** 3)
    return Evidence(chosen + uncertainty, expected, variance, uncertainty, recovered, third_moment)


@compiled()
def feature_covariances(values: Array, fitted: Design, weights: Array) -> Array:
    """Σ_i w_i Cov(values_i, x_i), (K,), under the probabilities in the prior of `fitted`."""
    p = jnp.exp(fitted.log_prior)
    centred = jnp.where(p > 0, values - mean_under(p, values)[:, None], 0)
    return feature_sums(weights[:, None] * p * centred, fitted)
