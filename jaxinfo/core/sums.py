"""What one pass over many cases adds up. Each function takes a block of the cases."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxinfo.core.attributes import Attributes, Centres, prepare, rows_of
from jaxinfo.core.covariances import sum_over_dense_blocks
from jaxinfo.core.design import Design, feature_sums, over_alternatives, sum_over_blocks, utilities
from jaxinfo.core.hauser import feature_covariances
from jaxinfo.core.objective import Problem, derivative_sums, log_probabilities, probabilities
from jaxinfo.core.solver import unproven_cases


def slope(problem: Problem, weights: Array, at: Array, step: Array) -> tuple[Array, ...]:
    """The loss and its gradient."""
    return derivative_sums(at, problem, weights)


def reach(problem: Problem, weights: Array, at: Array, step: Array) -> tuple[Array, ...]:
    """How many cases have utilities that `step` moves apart by more than 1."""
    design = problem.design
    change, offered = utilities(step[: design.size], design).T, jnp.isfinite(design.log_prior).T
    highest, lowest = jnp.where(offered, change, -jnp.inf), jnp.where(offered, change, jnp.inf)
    return (jnp.sum(~(highest.max(axis=0) - lowest.min(axis=0) <= 1) & (weights > 0)),)


def unproven(problem: Problem, weights: Array, at: Array, step: Array) -> tuple[Array, ...]:
    """The count of `unproven_cases`."""
    return (unproven_cases(at, step, problem.design, weights),)


def curvature(problem: Problem, weights: Array, at: Array, step: Array) -> tuple[Array, ...]:
    """`slope` and the Hessian."""
    return derivative_sums(at, problem, weights, at.dtype)


def quick_curvature(problem: Problem, weights: Array, at: Array, step: Array) -> tuple[Array, ...]:
    """As `curvature`, with the Hessian's products in float32. Blocks still add in float64."""
    return derivative_sums(at, problem, weights, jnp.float32)


def diagonal(problem: Problem, weights: Array, at: Array, step: Array) -> tuple[Array, ...]:
    """`slope`, the Hessian's diagonal, and two factors whose Kronecker product is near its
    block for individual attributes. They are empty where they would be as large as that block.
    """
    design, p = problem.design, probabilities(at, problem.design)
    centred = design.generic - over_alternatives(p, design.generic)[:, None]
    squares = Design(centred**2, design.individual**2, design.specific**2, None)
    mass, shared = p * weights[:, None], jnp.arange(design.size) < centred.shape[-1]
    variances = feature_sums(mass, squares), feature_sums(mass * (1 - p), squares)
    x, others = design.individual, p[:, 1:]
    if p.shape[1] < 3:
        x, others = x[:, :0], others[:, :0]
    spread = weights * (1 - jnp.sum(p**2, axis=1))
    factors = (
        (x.T * spread[None]) @ x,
        jnp.diag(weights @ others) - (others.T * weights[None]) @ others,
    )
    return *slope(problem, weights, at, step), jnp.where(shared, *variances), *factors


def product(problem: Problem, weights: Array, at: Array, step: Array) -> tuple[Array, ...]:
    """The Hessian times `step`."""
    fitted = problem.design._replace(log_prior=log_probabilities(at, problem.design))
    return (feature_covariances(utilities(step, fitted), fitted, weights),)


def chosen(problem: Problem, weights: Array, at: Array, step: Array) -> tuple[Array, ...]:
    """The chosen rows' features. One that is missing or infinite in any row gives NaN."""
    marks = jax.nn.one_hot(problem.choices, problem.design.log_prior.shape[1], dtype=weights.dtype)
    return (feature_sums(marks * weights[:, None], problem.design),)


def sum_block(
    kernel: Callable[..., tuple[Array, ...]],
    dtype: Any,
    by_case: tuple[Design | Attributes, Array, Array],
    shared: tuple[Centres | None, Array, Array],
) -> tuple[Array, ...]:
    """A kernel's float64 sums over (attributes, base, weights), computed in `dtype`."""
    centres, at, step = shared

    def one(block: Any) -> tuple[Array, ...]:
        cases, base, weights = block
        arrays = rows_of(by_case[0], cases[0], len(cases))
        numbers = (prepare(arrays, base, centres, kernel is not chosen), weights, at, step)
        design, *rest = jax.tree.map(lambda a: a.astype(dtype), numbers)
        return tuple(part.astype(float) for part in kernel(Problem(design, base), *rest))

    like = jax.eval_shape(lambda: prepare(rows_of(by_case[0], 0, 1), by_case[1][:1], centres))
    numbered = (jnp.arange(len(by_case[1])), *by_case[1:])
    if kernel in (curvature, quick_curvature) or getattr(kernel, "dense", False):
        return sum_over_dense_blocks(one, numbered, like)
    # Larger blocks leave a CPU's cache, and XLA then spreads them over threads at a loss.
    return sum_over_blocks(one, numbered, 8 * sum(part.size for part in (*like, like.log_prior)))
