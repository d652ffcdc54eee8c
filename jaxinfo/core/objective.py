"""The maximum-entropy dual and its derivatives (Soofi 1994, sections 2.4 and 3.1).

Values by alternative are worked on as (J, n), since XLA vectorises along the last axis.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxinfo.backend.compiling import compiled
from jaxinfo.core.covariances import complement, covariance_sum, sum_over_dense_blocks
from jaxinfo.core.design import Design, case_sums, feature_sums, utilities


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


class Terms(NamedTuple):
    """Each case's part in the dual. XLA drops whichever a caller does not use.

    Attributes:
        losses: (n,) without the external moments.
        p: (n, J) probabilities.
        residuals: (n, J) p − δ, where δ marks the chosen alternatives, if there are any.
    """

    losses: Array
    p: Array
    residuals: Array


def case_terms(multipliers: Array, problem: Problem) -> Terms:
    """From one set of exponentials."""
    utility = utilities(multipliers, problem.design).T
    logits = utility + problem.design.log_prior.T
    peak = jax.lax.stop_gradient(logits.max(axis=0))
    odds = jnp.exp(logits - peak[None])
    total = odds.sum(axis=0)
    # Reading the logits again stops XLA taking the exponentials in place, and so one at a time.
    p = jnp.where(jnp.isneginf(logits), 0, odds / total[None])
    losses = jnp.log(total) + peak
    if problem.choices is None:
        return Terms(losses, p.T, p.T)
    chosen = jnp.arange(len(p), dtype=problem.choices.dtype)[:, None] == problem.choices[None]
    losses -= jnp.where(chosen, utility, 0).sum(axis=0)
    return Terms(losses, p.T, jnp.where(chosen, -complement(p), p).T)


def derivative_sums(
    multipliers: Array, problem: Problem, weights: Array, products: Any = None
) -> tuple[Array, ...]:
    """Weighted sums over some cases: the loss and its gradient, without the external moments.

    Args:
        products: a dtype, to have the Hessian too, with its products taken in that type.
    """
    losses, p, residuals = case_terms(multipliers, problem)
    sums = weights @ losses, feature_sums((residuals.T * weights[None]).T, problem.design)
    if products is None:
        return sums
    factors = jax.tree.map(lambda a: a.astype(products), (problem.design, p, weights))
    return *sums, covariance_sum(*factors)


def dual_derivatives(multipliers: Array, problem: Problem, weights: Array) -> tuple[Array, ...]:
    """The dual, its gradient and its Hessian, in one pass over the cases."""

    def of_block(block: tuple[Problem, Array]) -> tuple[Array, ...]:
        return derivative_sums(multipliers, *block, problem.design.log_prior.dtype)

    by_case = (problem._replace(moments=None), weights)
    sums = sum_over_dense_blocks(of_block, by_case, problem.design)
    return _as_means(sums, multipliers, problem, weights)


def _as_means(
    sums: tuple[Array, ...], multipliers: Array, problem: Problem, weights: Array
) -> tuple[Array, ...]:
    value, gradient, *rest = (total / weights.sum() for total in sums)
    if problem.moments is None:
        return value, gradient, *rest
    return value - multipliers @ problem.moments, gradient - problem.moments, *rest


@compiled()
def log_probabilities(multipliers: Array, design: Design) -> Array:
    """log p, (n, J), where p_ij ∝ q_ij exp(β·x_ij); −inf where unavailable."""
    return jax.nn.log_softmax(utilities(multipliers, design) + design.log_prior)


@compiled()
def probabilities(multipliers: Array, design: Design) -> Array:
    """p_ij ∝ q_ij exp(β·x_ij), (n, J)."""
    return case_terms(multipliers, Problem(design)).p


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
    return _value_and_gradient(multipliers, problem, weights)[0]


@compiled()
def dual_gradient(multipliers: Array, problem: Problem, weights: Array) -> Array:
    """The fitted moments minus their targets, (K,)."""
    return _value_and_gradient(multipliers, problem, weights)[1]


def _value_and_gradient(multipliers: Array, problem: Problem, weights: Array) -> tuple[Array, ...]:
    weights = jnp.where(has_possible_choice(problem) | (weights == 0), weights, jnp.nan)
    return _as_means(derivative_sums(multipliers, problem, weights), multipliers, problem, weights)


@compiled()
def dual_hessian(multipliers: Array, design: Design, weights: Array) -> Array:
    """The mean covariance of the features within a case, (K, K)."""
    return dual_derivatives(multipliers, Problem(design), weights)[2]


@compiled()
def case_gradients(multipliers: Array, problem: Problem) -> Array:
    """Each case's fitted features minus its chosen ones, (n, K): minus its score."""
    return case_sums(case_terms(multipliers, problem).residuals, problem.design)


def at_choices(values: Array, choices: Any) -> Array:
    """Each case's value for its chosen alternative; NaN if that is out of range."""
    picked = jnp.take_along_axis(values, choices[:, None], axis=1, mode="clip")[:, 0]
    return jnp.where((choices >= 0) & (choices < values.shape[1]), picked, jnp.nan)


def has_possible_choice(problem: Problem) -> Array:
    """Whether each case chose one of its available alternatives, if it chose at all."""
    if problem.choices is None:
        return jnp.array(True)
    return jnp.isfinite(at_choices(problem.design.log_prior, problem.choices))
