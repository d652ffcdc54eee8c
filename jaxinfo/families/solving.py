"""Maximising any family's likelihood: whole, a block at a time, or near a fitted model."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import DTypeLike

from jaxinfo.backend.compiling import compiled
from jaxinfo.core.anchored import Sweep
from jaxinfo.core.design import sum_over_blocks
from jaxinfo.core.indices import divergence_sums
from jaxinfo.core.newton import Objective, Solution, newton_solve, run_optimizer
from jaxinfo.core.objective import Problem, dual_hessian
from jaxinfo.families.protocol import Cases, Family

_LANES_IN_CACHE = 16


class Likelihood(NamedTuple):
    """Observed choices.

    Attributes:
        mass: (n, J) the weight with which each alternative was chosen.
        estimated: (K,) the parameters that the model does not fix, for a penalty.
    """

    cases: Cases
    mass: Any
    estimated: Any


def marks(choices: Array, weights: Array, width: int) -> Array:
    """(n, J) each case's weight, at the alternative that it chose."""
    return jax.nn.one_hot(choices, width, dtype=weights.dtype) * weights[:, None]


def _mean_derivatives(
    family: Family, theta: Array, data: Likelihood, penalised: bool = True
) -> list[Array]:
    """The mean loss per case, with its gradient and curvature."""
    cases, mass, estimated = data
    width = 4 * (cases.design.generic[0].size + mass.shape[1] * family.tangents(len(theta)))
    parts = sum_over_blocks(
        lambda block: family.derivatives(theta, *block), (cases, mass), width, len(theta)
    )
    if family.is_penalised and penalised:
        extra = family.penalty_derivatives(theta, cases, mass.sum(axis=1), estimated)
        parts = jax.tree.map(jnp.add, tuple(parts), extra)
    return [part / mass.sum() for part in parts]


@compiled(static=["family"])
def mean_loss(family: Family, theta: Array, data: Likelihood) -> Array:
    """Minus the mean log-likelihood beyond the prior's, with any penalty."""
    total = family.loss(theta, data.cases, data.mass)
    if family.is_penalised:
        total += family.penalty(theta, data.cases, data.mass.sum(axis=1), data.estimated)
    return total / data.mass.sum()


@compiled(static=["family", "optimizer"])
def solve_family(
    family: Family,
    data: Likelihood,
    start: Array,
    directions: Array,
    free: Array,
    optimizer: optax.GradientTransformation | None = None,
) -> tuple[Solution, Array]:
    """The optimum that `start` reaches along the `free` columns of `directions`, (K, K).

    Returns:
        The solution, whose value and derivatives leave out any penalty, and the mean loss with it.
    """

    def point(moves: Array) -> Array:
        return start + directions @ moves

    def derivatives(moves: Array) -> tuple[Array, ...]:
        value, gradient, hessian = _mean_derivatives(family, point(moves), data)
        return value, gradient @ directions, directions.T @ hessian @ directions

    def is_finite(moves: Array, step: Array) -> Array:
        here, there = (
            family.log_probabilities(point(at), data.cases) for at in (moves, moves + step)
        )
        counted = data.cases.available & (data.mass.sum(axis=1) > 0)[:, None]
        own = data.cases.own_parameters
        still = jnp.abs(own(directions @ step)) < 1e-3 * (1 + jnp.abs(own(point(moves))))
        return jnp.all(jnp.abs(there - here) < 0.1, where=counted) & still.all()

    moves, steps = jnp.zeros_like(start), jnp.int32(0)
    if optimizer is not None:
        fitted = family.linearised(start, data.cases)
        information = (
            directions.T
            @ dual_hessian(jnp.zeros_like(start), fitted, data.mass.sum(axis=1))
            @ directions
        )
        moves, steps = run_optimizer(
            lambda moves: mean_loss(family, point(moves), data), information, moves, free, optimizer
        )
    # A family's own parameters have no units, so a curvature far under 1 is rounding error.
    rounding = (jnp.arange(len(start)) >= data.cases.design.size) * 1.0
    objective = Objective(derivatives, is_finite, rounding=rounding, convex=family.is_convex)
    found = newton_solve(objective, moves, free)
    theta, inverse = point(found.multipliers), jnp.linalg.inv(directions)
    plain = [found.value, found.gradient @ inverse, inverse.T @ found.hessian @ inverse]
    if family.is_penalised:
        plain = _mean_derivatives(family, theta, data, penalised=False)
    return Solution(
        theta, found.status, plain[0], plain[1], plain[2], found.steps, steps
    ), found.value


@compiled(static=["family"])
def index_sums(family: Family, thetas: Array, cases: Cases, weights: Array) -> tuple[Array, Array]:
    """The `divergence_sums` for each row of parameters and of weights."""

    def one(theta: Array, weights: Array) -> tuple[Array, Array]:
        def of_block(block: tuple[Cases, Array]) -> tuple[Array, Array]:
            log_p = family.log_probabilities(theta, block[0])
            return divergence_sums(log_p, block[0].design.log_prior, block[1])

        return sum_over_blocks(of_block, (cases, weights), _block_width(cases))

    return jax.vmap(one)(thetas, weights)


def _block_width(cases: Cases) -> int:
    return 8 * _LANES_IN_CACHE * cases.design.log_prior.shape[1]


@dataclass(frozen=True)
class Kernel:
    """A family's counterpart of `core.sums.slope`, or with `dense` of `curvature`."""

    family: Family
    alternatives: tuple
    dense: bool

    def __call__(
        self, problem: Problem, weights: Array, at: Array, step: Array
    ) -> tuple[Array, ...]:
        cases = Cases(problem.design, {}, self.alternatives)
        mass = marks(problem.choices, weights, problem.design.log_prior.shape[1])
        if self.dense:
            return self.family.derivatives(at, cases, mass)
        return jax.value_and_grad(self.family.loss)(at, cases, mass)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class FamilyAnchor:
    """A fitted model for `core.refits`, whose sweeps come from automatic differentiation.

    Attributes:
        data: with the sample's own weights.
        log_p: (n, J) at `theta`.
        tallies: (n, L) weighted quantities whose sum each replicate needs.
        units: (n,) the resampled unit of each case, or None if each case is its own.
    """

    family: Family = field(metadata={"static": True})
    theta: Any
    data: Likelihood
    log_p: Any
    tallies: Any
    units: Any

    def opening(self, start: Array, counts: Array, dtype: DTypeLike) -> tuple[Array, Array]:
        """One replicate's gradient at its start, and its tallies."""
        return self.sweep(start, counts).gradient, self._by_case(counts) @ self.tallies

    def sweep(self, shift: Array, counts: Array) -> Sweep:
        """One replicate's loss at `theta` plus `shift`, less that at `theta`."""
        family, theta, drawn = self.family, self.theta + shift, self._by_case(counts)

        def of_block(block: tuple[Cases, Array, Array, Array]) -> tuple[Array, ...]:
            cases, mass, fitted, drawn = block

            def loss(theta: Array) -> Array:
                change = family.log_probabilities(theta, cases) - fitted
                return -jnp.sum(mass * jnp.where(cases.available, change, 0), axis=1) @ drawn

            return jax.value_and_grad(loss)(theta)

        cases, mass, estimated = self.data
        by_case = (cases, mass, self.log_p, drawn)
        value, gradient = sum_over_blocks(of_block, by_case, _block_width(cases))
        if family.is_penalised:
            gradient += jax.grad(family.penalty)(theta, cases, mass.sum(axis=1) * drawn, estimated)
        return Sweep(value, gradient, jnp.full_like(value, jnp.nan))

    def _by_case(self, counts: Array) -> Array:
        return (counts if self.units is None else counts[self.units]).astype(self.theta.dtype)
