"""The maximum-entropy dual and its derivatives (Soofi 1994, sections 2.4 and 3.1)."""

import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxinfo.backend.compiling import compiled
from jaxinfo.backend.logarithms import log_positive
from jaxinfo.core.design import Design, case_sums, feature_sums, sum_over_blocks, utilities

_MOST_UNROLLED = 6
_PAIRED_ATTRIBUTES = range(8, 160)


class Problem(NamedTuple):
    """A design and the moments that its probabilities must have.

    The targets θ are the weighted mean of the chosen rows plus `moments`. Give `choices` for
    maximum likelihood, `moments` for external targets, or both to shift the sample's moments.

    Attributes:
        design: the attributes and the prior.
        choices: (n,) positions of the chosen alternatives, or None.
        moments: (K,) means per case, or None.
    """

    design: Design
    choices: Any = None
    moments: Any = None


@compiled()
def log_probabilities(multipliers: Array, design: Design) -> Array:
    """log p, (n, J), where p_ij ∝ q_ij exp(β·x_ij); −inf where unavailable."""
    return jax.nn.log_softmax(utilities(multipliers, design) + design.log_prior)


@compiled()
def probabilities(multipliers: Array, design: Design) -> Array:
    """p_ij ∝ q_ij exp(β·x_ij), (n, J)."""
    odds, total, _ = _odds(utilities(multipliers, design) + design.log_prior)
    return odds / total[:, None]


def _odds(logits: Array) -> tuple[Array, Array, Array]:
    """exp(logits − peak), its sum for each case, and the peak."""
    peak = jax.lax.stop_gradient(_across(jnp.maximum, logits))
    odds = jnp.exp(logits - peak[:, None])
    return odds, _across(jnp.add, odds), peak


def _across(combine: Any, values: Array) -> Array:
    """Reduce over the alternatives. XLA vectorises a few of them only if they are written out."""
    if values.shape[1] > _MOST_UNROLLED:
        return combine.reduce(values, axis=1)
    return functools.reduce(combine, (values[:, j] for j in range(values.shape[1])))


@compiled()
def dual(multipliers: Array, problem: Problem, weights: Array) -> Array:
    """The objective of every ME model: (1/n) Σ_i w_i log Σ_j q_ij exp(β·x_ij) − β·θ.

    n is the total weight. With sample moments this is minus the mean log-likelihood, up to a
    constant; at the optimum it is minus the mean divergence of p from the prior.

    Args:
        multipliers: β, (K,).
        problem: the design and the targets θ.
        weights: w, (n,).
    """
    value = loss_sum(multipliers, problem, weights) / weights.sum()
    return value if problem.moments is None else value - multipliers @ problem.moments


@compiled()
def dual_gradient(multipliers: Array, problem: Problem, weights: Array) -> Array:
    """The fitted moments minus their targets, (K,)."""
    gradient = gradient_sum(multipliers, problem, weights) / weights.sum()
    return gradient if problem.moments is None else gradient - problem.moments


@compiled()
def dual_hessian(multipliers: Array, design: Design, weights: Array) -> Array:
    """The mean covariance of the features within a case, (K, K)."""
    by_case = (design, probabilities(multipliers, design), weights)
    total = sum_over_blocks(lambda block: covariance_sum(*block), by_case, hessian_width(design))
    return total / weights.sum()


def hessian_width(design: Design) -> int:
    """The working memory to allow each case in a block of the Hessian's sum."""
    # A block holds at least K cases, or adding up its K × K result would dominate.
    return min(math.prod(design.generic.shape[1:]) + 2 * design.size, 2**18 // max(1, design.size))


def loss_sum(multipliers: Array, problem: Problem, weights: Array) -> Array:
    """The dual as a weighted sum over some cases, without the external moments."""
    utility = utilities(multipliers, problem.design)
    _, total, peak = _odds(utility + problem.design.log_prior)
    losses = log_positive(total) + peak
    if problem.choices is not None:
        losses -= at_choices(utility, problem.choices)
    return weights @ losses


def gradient_sum(multipliers: Array, problem: Problem, weights: Array) -> Array:
    """The gradient of `loss_sum`."""
    mass = residuals(probabilities(multipliers, problem.design), problem.choices)
    return feature_sums(mass * weights[:, None], problem.design)


@compiled()
def case_gradients(multipliers: Array, problem: Problem) -> Array:
    """Each case's fitted features minus its chosen ones, (n, K): minus its score."""
    mass = residuals(probabilities(multipliers, problem.design), problem.choices)
    return case_sums(mass, problem.design)


def at_choices(values: Array, choices: Any) -> Array:
    """Each case's value for its chosen alternative."""
    return jnp.take_along_axis(values, choices[:, None], axis=1, mode="clip")[:, 0]


def residuals(p: Array, choices: Array | None) -> Array:
    """p − δ, where δ marks the chosen alternatives, if there are any."""
    if choices is None:
        return p
    chosen = choices[:, None] == jnp.arange(p.shape[1], dtype=choices.dtype)[None]
    return jnp.where(chosen, -_complement(p), p)


def _complement(p: Array) -> Array:
    """1 − p, accurate when p rounds to 1. Separation would otherwise look like an optimum."""
    likely = p > 0.75
    return jnp.where(likely, _across(jnp.add, jnp.where(likely, 0, p))[:, None], 1 - p)


def covariance_sum(design: Design, p: Array, weights: Array) -> Array:
    """The Hessian of `loss_sum`, where the probabilities are p."""
    generic = design.generic.shape[-1]
    if len(p) == 1 and generic == design.size:
        return weights[0] * _support_covariance(design.generic[0], p[0])
    mass = p * weights[:, None]
    centred = design.generic - jnp.sum(p[..., None] * design.generic, axis=1, keepdims=True)
    left = jax.vmap(feature_sums, (2, None), 1)(
        mass[..., None] * centred, design._replace(generic=centred)
    )
    if generic == design.size:
        return left
    own = _own_covariance_sum(design._replace(generic=centred[..., :0]), p, weights)
    return jnp.concatenate([left, jnp.concatenate([left[generic:].T, own])], axis=1)


def _support_covariance(x: Array, p: Array) -> Array:
    """One case may have millions of alternatives, so they are taken a block at a time."""
    mean = p @ x

    def of_block(block: tuple[Array, Array]) -> Array:
        centred = block[0] - mean[None]
        return (centred * block[1][:, None]).T @ centred

    return sum_over_blocks(of_block, (x, p), 4 * x.shape[1])


def _own_covariance_sum(design: Design, p: Array, weights: Array) -> Array:
    """The block of the multipliers that belong to one alternative each."""
    alternatives = p.shape[1]
    individual, specific = design.individual.shape[-1], design.specific.shape[-1]
    variance = weights[:, None] * p * _complement(p)
    if alternatives == 2 and not specific:
        return (design.individual * variance[:, 1:]).T @ design.individual
    if alternatives > 3 and not specific and individual in _PAIRED_ATTRIBUTES:
        return _paired_covariance_sum(design.individual.T, p[:, 1:].T, variance[:, 1:].T, weights)
    owner = jnp.concatenate(
        [
            jnp.tile(jnp.arange(1, alternatives), individual),
            jnp.tile(jnp.arange(alternatives), specific),
        ]
    )
    means = case_sums(p, design)
    across = -(means * weights[:, None]).T @ means
    # Row k holds the products of feature k with each attribute of k's own alternative.
    spread = case_sums(variance, design)
    within = jnp.repeat(spread.T @ design.individual, alternatives - 1, axis=1)
    if specific:
        products = spread.T @ design.specific.swapaxes(1, 2).reshape(len(p), -1)
        within = jnp.concatenate([within, products], axis=1)
    return jnp.where(owner[:, None] == owner[None], within, across)


def _paired_covariance_sum(x: Array, p: Array, variance: Array, weights: Array) -> Array:
    """Σ xx′ ⊗ (diag p − pp′), with cases last. Both factors are symmetric, so taking each pair
    once leaves a quarter of the work.
    """

    def pairs(size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        first, second = np.triu_indices(size)
        position = np.zeros((size, size), int)
        position[first, second] = position[second, first] = np.arange(len(first))
        return first, second, position

    (a, b, of_attributes), (j, k, of_alternatives) = pairs(len(x)), pairs(len(p))
    covariances = jnp.where((j == k)[:, None], variance[j], -p[j] * p[k] * weights[None])
    table = (x[a] * x[b]) @ covariances.T
    return table[of_attributes[:, None, :, None], of_alternatives[None, :, None]].reshape(
        len(x) * len(p), -1
    )
