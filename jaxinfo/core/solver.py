"""The safeguarded minimiser of the dual, with derivatives by the implicit function theorem."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.scipy.linalg import cho_solve, solve_triangular

from jaxinfo.backend.compiling import compiled
from jaxinfo.core.descent import Point, damped_factor, is_worse, minimize, newton
from jaxinfo.core.design import Design, utilities
from jaxinfo.core.objective import (
    Problem,
    dual,
    dual_derivatives,
    dual_gradient,
    dual_hessian,
    probabilities,
)
from jaxinfo.core.status import Status

_NEWTON_STEPS = 300
_OPTIMIZER_STEPS = 2000


class Solution(NamedTuple):
    """The result of `solve`. Check `status` before using the rest.

    Attributes:
        multipliers: β, (K,). The only field that carries derivatives.
        status: a `Status` code.
        value, gradient, hessian: of the dual at β.
        steps: the Newton steps taken, with any that were taken back.
        optimizer_steps: the steps of the caller's optimiser, if one was given.
    """

    multipliers: Array
    status: Array
    value: Array
    gradient: Array
    hessian: Array
    steps: Array
    optimizer_steps: Array


class _Notes(NamedTuple):
    """Of the best point so far."""

    value: Array
    decrement: Array
    step: Array
    gradient: Array
    hessian: Array
    regular: Array
    began_regular: Array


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
    proof that the optimum is finite and unique.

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
        guess, optimizer_steps = _run_optimizer(frozen, frozen_weights, guess, free, optimizer)
    found = _run_newton(frozen, frozen_weights, guess, free)
    multipliers = _as_root(found.multipliers, problem, weights, start, free)
    return found._replace(multipliers=multipliers, optimizer_steps=optimizer_steps)


def restrict(hessian: Array, free: Array) -> Array:
    """The Hessian of the free multipliers, with the identity in place of the others."""
    pinned = jnp.diag((~free).astype(hessian.dtype))
    return jnp.where(free[:, None] & free[None], hessian, pinned)


def _tolerance(like: Array) -> float:
    """On the squared decrement per case: about 1e-13 in float64. One more step follows."""
    return float(jnp.finfo(like.dtype).eps) ** 0.82


def _run_newton(problem: Problem, weights: Array, start: Array, free: Array) -> Solution:
    design, tolerance = problem.design, _tolerance(start)
    lowest = _lowest_feasible_value(problem, weights, start, free)

    def evaluate(multipliers: Array, last: _Notes) -> Point:
        value, whole_gradient, hessian = dual_derivatives(multipliers, problem, weights)
        gradient = jnp.where(free, whole_gradient, 0)
        restricted = restrict(hessian, free)
        factor = damped_factor(restricted, gradient)
        step = -cho_solve((factor, True), gradient)
        decrement = -gradient @ step
        regular = _is_regular(restricted, problem.moments, free)
        began_regular = jnp.where(jnp.isinf(last.decrement), regular, last.began_regular)
        settled = (last.decrement < tolerance) & (decrement < tolerance)
        done = settled | (decrement < tolerance**1.7) | jnp.isnan(decrement) | (value < lowest)
        notes = _Notes(value, decrement, step, whole_gradient, hessian, regular, began_regular)
        worse = is_worse(value, last.value, value.dtype)
        notes = optax.tree.where(worse, last, notes)
        return Point(value, gradient, done & ~worse, {"step": step, "worse": worse}, notes)

    unknown, endless = jnp.array(False), jnp.array(jnp.inf, start.dtype)
    blank = jnp.zeros((design.size, design.size), start.dtype)
    notes = _Notes(endless, endless, start, start, blank, unknown, unknown)
    multipliers, point, steps = minimize(evaluate, start, notes, newton(), max_steps=_NEWTON_STEPS)
    notes, settled = point.notes, point.notes.decrement < tolerance
    finite = _proves_finite(multipliers, notes.step, design, weights)
    verdicts = {
        Status.CONVERGED: settled & notes.regular & finite,
        Status.INFEASIBLE: notes.value < lowest,
        Status.SINGULAR: ~notes.began_regular & ~notes.regular,
        Status.SEPARATED: settled | ~notes.regular,
    }
    status = jnp.int32(Status.NOT_CONVERGED)
    for code, holds in reversed(verdicts.items()):
        status = jnp.where(holds, jnp.int32(code), status)
    derivatives = (notes.value, notes.gradient, notes.hessian)
    return Solution(multipliers, status, *derivatives, steps - 1, jnp.int32(0))


def _is_regular(hessian: Array, moments: Array | None, free: Array) -> Array:
    """Whether every feature has variation of its own, well above rounding error."""
    scale = jnp.diag(hessian)
    if moments is not None:
        scale += jnp.where(free, moments, 0) ** 2 * 0.01
    pivots = jnp.diag(jnp.linalg.cholesky(hessian)) ** 2
    return jnp.all(pivots > jnp.finfo(hessian.dtype).eps ** 0.72 * scale)


def _proves_finite(multipliers: Array, step: Array, design: Design, weights: Array) -> Array:
    """Whether the optimum is shown to be finite.

    With the exact Newton step, the probabilities p (1 + (x − E x)·step) meet the targets. If all
    are positive, the targets are interior. A small gradient alone does not show this.
    """
    p, change = probabilities(multipliers, design).T, utilities(step, design).T
    relative = change - jnp.where(p > 0, p * change, 0).sum(axis=0, keepdims=True)
    return jnp.all((relative > -0.5) | (p == 0) | (weights[None] == 0))


def _lowest_feasible_value(problem: Problem, weights: Array, start: Array, free: Array) -> Array:
    """A dual below this shows that the targets cannot be met (weak duality)."""
    if problem.moments is None:
        return jnp.array(-jnp.inf, start.dtype)
    pinned = jnp.where(free, 0, start)
    design = problem.design
    offsets = jax.nn.log_softmax(utilities(pinned, design) + design.log_prior)
    least = jnp.min(jnp.where(jnp.isfinite(design.log_prior), offsets, 0), axis=1)
    return dual(pinned, problem, weights) + weights @ least / weights.sum() - 1


def _run_optimizer(
    problem: Problem,
    weights: Array,
    start: Array,
    free: Array,
    optimizer: optax.GradientTransformation,
) -> tuple[Array, Array]:
    hessian = restrict(dual_hessian(start, problem.design, weights), free)
    factor = damped_factor(hessian, jnp.zeros_like(start))

    def multipliers(whitened: Array) -> Array:
        return start + jnp.where(free, solve_triangular(factor.T, whitened), 0)

    def objective(whitened: Array) -> Array:
        return dual(multipliers(whitened), problem, weights)

    def evaluate(whitened: Array, _: None) -> Point:
        value, gradient = jax.value_and_grad(objective)(whitened)
        # In these coordinates the gradient's length estimates the Newton decrement.
        return Point(value, gradient, ~(gradient @ gradient > _tolerance(start)), {}, None)

    origin = jnp.zeros_like(start)
    end = minimize(
        evaluate, origin, None, optimizer, max_steps=_OPTIMIZER_STEPS, value_fn=objective
    )
    improved = end.point.value <= objective(origin)
    return jnp.where(improved, multipliers(end.parameters), start), end.steps - 1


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
