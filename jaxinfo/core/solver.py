"""The safeguarded minimiser of the dual, with derivatives by the implicit function theorem."""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.scipy.linalg import cho_solve

from jaxinfo.backend.compiling import compiled
from jaxinfo.core.design import Design, utilities
from jaxinfo.core.newton import (
    Objective,
    Solution,
    Vector,
    newton_solve,
    restrict,
    run_optimizer,
)
from jaxinfo.core.objective import (
    Problem,
    dual,
    dual_derivatives,
    dual_gradient,
    dual_hessian,
    has_possible_choice,
    probabilities,
)
from jaxinfo.core.status import Status


@compiled(static=["optimizer"])
def solve(
    problem: Problem,
    weights: Array | None = None,
    *,
    start: Array | None = None,
    free: Array | None = None,
    optimizer: optax.GradientTransformation | None = None,
) -> Solution:
    """Minimise the dual. Works under `jit`, `vmap`, `grad`, `jacfwd` and `hessian`.

    Stops on the Newton decrement, which has no units, and reports convergence only with a
    proof that the optimum is finite and unique. A choice that is out of range or unavailable,
    or a negative weight, is `Status.INFEASIBLE`.

    Args:
        problem: the design and its targets.
        weights: (n,) case weights; equal by default.
        start: (K,) multipliers to start from; zero by default.
        free: (K,) booleans. The other multipliers keep their starting values.
        optimizer: any optax optimiser. It runs first, in coordinates whitened by the Hessian
            at the start, and Newton steps then confirm or finish its work.

    >>> import numpy as np
    >>> from jaxinfo.core import make_design
    >>> die = make_design(np.arange(1.0, 7.0).reshape(1, 6, 1))
    >>> solve(Problem(die, moments=np.array([4.5]))).multipliers.round(6)
    array([0.371049])
    """
    size, dtype = problem.design.size, problem.design.log_prior.dtype
    cases = len(problem.design.log_prior)
    weights = jnp.ones(cases, dtype) if weights is None else weights.astype(dtype)
    start = jnp.zeros(size, dtype) if start is None else start.astype(dtype)
    free = jnp.ones(size, bool) if free is None else free
    if problem.moments is not None:
        problem = problem._replace(moments=jnp.asarray(problem.moments, dtype))
    frozen, frozen_weights, guess = jax.lax.stop_gradient((problem, weights, start))
    optimizer_steps = jnp.int32(0)
    if optimizer is not None:
        hessian = dual_hessian(guess, frozen.design, frozen_weights)
        guess, optimizer_steps = run_optimizer(
            lambda at: dual(at, frozen, frozen_weights), hessian, guess, free, optimizer
        )
    found = _run_newton(frozen, frozen_weights, guess, free)
    possible = jnp.all((weights == 0) | ((weights > 0) & has_possible_choice(problem)))
    found = found._replace(status=jnp.where(possible, found.status, jnp.int32(Status.INFEASIBLE)))
    multipliers = _as_root(found.multipliers, problem, weights, start, free)
    return found._replace(multipliers=multipliers, optimizer_steps=optimizer_steps)


def _run_newton(problem: Problem, weights: Array, start: Array, free: Array) -> Solution:
    objective = Objective(
        derivatives=lambda at: dual_derivatives(at, problem, weights),
        is_finite=lambda at, step: unproven_cases(at, step, problem.design, weights) == 0,
        lowest=_lowest_feasible_value(problem, weights, start, free),
        rounding=target_rounding(problem.moments),
    )
    return newton_solve(objective, start, free)


def target_rounding(moments: Vector | None) -> Array | float:
    """The `Objective.rounding` of a dual, whose gradient is a difference from these moments."""
    return 0.0 if moments is None else 0.01 * moments**2


def unproven_cases(multipliers: Array, step: Array, design: Design, weights: Array) -> Array:
    """How many cases stand in the way of a proof that the optimum is finite.

    With the exact Newton step, the probabilities p (1 + (x − E x)·step) meet the targets. If all
    are positive, the targets are interior.
    """
    p, change = probabilities(multipliers, design).T, utilities(step, design).T
    relative = change - jnp.where(p > 0, p * change, 0).sum(axis=0, keepdims=True)
    return jnp.sum(~jnp.all((relative > -0.5) | (p == 0), axis=0) & (weights != 0))


def _lowest_feasible_value(problem: Problem, weights: Array, start: Array, free: Array) -> Array:
    """A dual below this shows that the targets cannot be met (weak duality)."""
    if problem.moments is None:
        return jnp.array(-jnp.inf, start.dtype)
    pinned = jnp.where(free, 0, start)
    design = problem.design
    offsets = jax.nn.log_softmax(utilities(pinned, design) + design.log_prior)
    least = jnp.min(jnp.where(jnp.isfinite(design.log_prior), offsets, 0), axis=1)
    return dual(pinned, problem, weights) + weights @ least / weights.sum() - 1


@jax.custom_jvp
def _as_root(found: Array, problem: Problem, weights: Array, start: Array, free: Array) -> Array:
    """`found`, differentiated as the root of the dual's gradient."""
    return found


@_as_root.defjvp
def _root_derivative(primals: tuple[Any, ...], tangents: tuple[Any, ...]) -> tuple[Array, Array]:
    _, problem, weights, _, free = primals
    _, d_problem, d_weights, d_start, _ = tangents
    root = _as_root(*primals)  # not the bare value, so that higher derivatives work
    d_pinned = jnp.where(free, 0, d_start)
    _, pull = jax.jvp(dual_gradient, (root, problem, weights), (d_pinned, d_problem, d_weights))
    factor = jnp.linalg.cholesky(restrict(dual_hessian(root, problem.design, weights), free))
    return root, d_pinned - cho_solve((factor, True), jnp.where(free, pull, 0))
