"""The dual's Hessian: the features' covariance within cases, without forming the features."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxinfo.core.design import Design, case_sums, feature_sums, over_alternatives, sum_over_blocks

_PAIRED_ATTRIBUTES = range(8, 160)
# A tile of pairs by cases stays in a CPU's cache, and is large enough for a quick product.
_TILE_PAIRS, _TILE_CASES = 224, 512
# Matrix products are fastest when their result's rows fill whole vector registers.
_VECTOR = 8


def complement(p: Array) -> Array:
    """1 − p for (J, n), accurate when p rounds to 1. Separation would otherwise look solved."""
    likely = p > 0.75
    return jnp.where(likely, jnp.where(likely, 0, p).sum(axis=0, keepdims=True), 1 - p)


def sum_over_dense_blocks(function: Callable[[Any], Any], by_case: Any, design: Design) -> Any:
    """`sum_over_blocks` for a result that holds a Hessian of designs like this one."""
    width = math.prod(design.generic.shape[1:]) + design.size + 8 * design.log_prior.shape[1]
    # With too few cases in a block, adding up its K × K result would dominate.
    least = design.size * (8 if _is_paired(design) else 1)
    return sum_over_blocks(function, by_case, 4 * width, least)


def covariance_sum(design: Design, p: Array, weights: Array) -> Array:
    """Σ_i w_i Cov(x_i), (K, K), under the probabilities p, (n, J)."""
    generic = design.generic.shape[-1]
    if not generic:
        return _own_covariance_sum(design, p, weights)
    if len(p) == 1 and generic == design.size:
        return weights[0] * _support_covariance(design.generic[0], p[0])
    centred = design.generic - over_alternatives(p, design.generic)[:, None]
    left = jax.vmap(feature_sums, (2, None), 1)(
        (p * weights[:, None])[..., None] * centred, design._replace(generic=centred)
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


def _is_paired(design: Design) -> bool:
    many = design.log_prior.shape[1] > 3 and design.individual.shape[-1] in _PAIRED_ATTRIBUTES
    return many and not design.specific.shape[-1]


def _own_covariance_sum(design: Design, p: Array, weights: Array) -> Array:
    """The block of the multipliers that belong to one alternative each."""
    alternatives = p.shape[1]
    individual, specific = design.individual.shape[-1], design.specific.shape[-1]
    variance = (weights[None] * p.T * complement(p.T)).T
    if alternatives == 2 and not specific:
        return (design.individual * variance[:, 1:]).T @ design.individual
    if _is_paired(design):
        return _paired_covariance_sum(design.individual, p[:, 1:], variance[:, 1:], weights)
    owner = np.append(
        np.tile(np.arange(1, alternatives), individual), np.tile(np.arange(alternatives), specific)
    )
    means = case_sums(p, design)
    across = -(means * weights[:, None]).T @ means
    # Row k holds the products of feature k with each attribute of k's own alternative.
    spread = case_sums(variance, design)
    within = jnp.repeat(spread.T @ design.individual, alternatives - 1, axis=1)
    if specific:
        products = spread.T @ design.specific.swapaxes(1, 2).reshape(len(p), -1)
        within = jnp.concatenate([within, products], axis=1)
    return jnp.where(jnp.equal(owner[:, None], owner[None]), within, across)


def _paired_covariance_sum(x: Array, p: Array, variance: Array, weights: Array) -> Array:
    """Σ xx′ ⊗ (diag p − pp′). Both factors are symmetric, so pairs leave a quarter of the work."""
    (a, b, of_attributes), (j, k, of_alternatives) = _pairs(x.shape[1]), _pairs(p.shape[1])
    j, k = (np.pad(index, (0, -len(index) % _VECTOR)) for index in (j, k))
    count = -(-len(a) // _TILE_PAIRS)
    tiles = tuple(np.pad(index, (0, -len(a) % count)).reshape(count, -1) for index in (a, b))

    def of_block(block: tuple[Array, ...]) -> Array:
        x, p, variance, weights = (by_case.T for by_case in block)
        covariances = jnp.where((j == k)[:, None], variance[j], -p[j] * p[k] * weights[None])
        x = jax.lax.optimization_barrier(x)  # transposed once, and not for each pair
        return jax.lax.map(lambda pair: (x[pair[0]] * x[pair[1]]) @ covariances.T, tiles)

    by_case = (x, p, variance, weights)
    table = sum_over_blocks(of_block, by_case, 2 * _TILE_PAIRS + len(j), _TILE_CASES)
    whole = table.reshape(-1, len(j))[
        of_attributes[:, None, :, None], of_alternatives[None, :, None]
    ]
    return whole.reshape(x.shape[1] * p.shape[1], -1)


def _pairs(size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each unordered pair's two members, and its number for either order."""
    first, second = np.triu_indices(size)
    number = np.zeros((size, size), int)
    number[first, second] = number[second, first] = np.arange(len(first))
    return first, second, number
