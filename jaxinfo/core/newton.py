"""The safeguarded Newton solver for any smooth objective, on the device or from the host."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.scipy.linalg import cho_solve, solve_triangular
from jax.typing import ArrayLike, DTypeLike

from jaxinfo.backend.compiling import compiled
from jaxinfo.core.descent import Point, damped_factor, is_worse, minimize, newton
from jaxinfo.core.status import Status

_MAX_STEPS = 300
_OPTIMIZER_STEPS = 2000

type Vector = Any
"""A JAX array on the device, or a NumPy one on the host."""


class Objective(NamedTuple):
    """A mean loss per case, as `newton_solve` needs it.

    Attributes:
        derivatives: gives the value, gradient and Hessian at some parameters.
        is_finite: given parameters and the Newton step from them, whether the optimum is shown
            to be finite. A small gradient alone does not show this.
        lowest: a value below this shows that the problem is infeasible.
        rounding: (K,) a scale, beside each curvature's own, for the rounding error in it.
        convex: the Hessian is never indefinite.
    """

    derivatives: Callable[[Vector], Sequence[Array]]
    is_finite: Callable[[Vector, Vector], ArrayLike]
    lowest: ArrayLike = -jnp.inf
    rounding: ArrayLike = 0.0
    convex: bool = True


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


class _Best(NamedTuple):
    """The lowest point so far."""

    value: Array
    gradient: Array
    hessian: Array
    step: Array
    decrement: Array
    regular: Array
    began_regular: Array


def newton_solve(
    objective: Objective, start: Vector, free: Vector, on_host: bool = False
) -> Solution:
    """The minimum over the `free` parameters, or a status that says why there is none.

    Args:
        on_host: loop in Python, for derivatives that read files or other hosts' results.
    """

    def evaluate(at: Array, best: _Best) -> Point:
        return _judge(objective.derivatives(at), best, free, *objective[2:])

    unknown, endless = jnp.array(False), jnp.array(jnp.inf, start.dtype)
    blank = jnp.zeros((len(start), len(start)), start.dtype)
    best = _Best(endless, start, blank, jnp.zeros_like(start), endless, unknown, unknown)
    at, end, steps = minimize(
        evaluate, start, best, newton(), max_steps=_MAX_STEPS, on_host=on_host
    )
    best = end.notes
    status = _verdict(best, objective.is_finite(at, best.step), objective.lowest)
    return Solution(at, status, best.value, best.gradient, best.hessian, steps - 1, jnp.int32(0))


def run_optimizer(
    loss: Callable[[Array], Array],
    hessian: Array,
    start: Array,
    free: Array,
    optimizer: optax.GradientTransformation,
) -> tuple[Array, Array]:
    """Where a user's optimiser gets to, in coordinates whitened by a Hessian, and its steps."""
    origin = jnp.zeros_like(start)
    factor = damped_factor(restrict(hessian, free), origin)

    def point(whitened: Array) -> Array:
        return start + jnp.where(free, solve_triangular(factor.T, whitened), 0)

    def objective(whitened: Array) -> Array:
        return loss(point(whitened))

    def evaluate(whitened: Array, _: None) -> Point:
        value, gradient = jax.value_and_grad(objective)(whitened)
        # In these coordinates the gradient's length estimates the Newton decrement.
        return Point(value, gradient, ~(gradient @ gradient > tolerance_for(start.dtype)), {}, None)

    end = minimize(
        evaluate, origin, None, optimizer, max_steps=_OPTIMIZER_STEPS, value_fn=objective
    )
    improved = end.point.value <= objective(origin)
    return jnp.where(improved, point(end.parameters), start), end.steps - 1


def restrict(hessian: Array, free: Array) -> Array:
    """The Hessian of the free parameters, with the identity in place of the others."""
    pinned = jnp.diag((~free).astype(hessian.dtype))
    return jnp.where(free[:, None] & free[None], hessian, pinned)


def tolerance_for(dtype: DTypeLike) -> float:
    """The squared decrement per case to stop at: about 1e-13 in float64. One more step follows."""
    return float(jnp.finfo(dtype).eps) ** 0.82


@compiled(static=["convex"])
def _judge(
    derivatives: tuple[Array, ...],
    best: _Best,
    free: Array,
    lowest: Array,
    rounding: Array,
    convex: bool,
) -> Point:
    value, whole_gradient, hessian = derivatives
    gradient, restricted = jnp.where(free, whole_gradient, 0), restrict(hessian, free)
    curvature = restricted if convex else _turned_upward(restricted)
    step = -cho_solve((damped_factor(curvature, gradient), True), gradient)
    decrement, tolerance = -gradient @ step, tolerance_for(value.dtype)
    regular = _is_regular(restricted, jnp.where(free, rounding, 0))
    began_regular = jnp.where(jnp.isinf(best.decrement), regular, best.began_regular)
    settled = (best.decrement < tolerance) & (decrement < tolerance) | (decrement < tolerance**1.7)
    # One outlier can hold nearly all the curvature, and hide the other cases until it lets go.
    creeping = best.step @ hessian @ best.step < 0.6 * best.step @ best.hessian @ best.step
    done = settled & (~creeping | (decrement < tolerance**3))
    done |= jnp.isnan(decrement) | (value < lowest)
    here = _Best(value, whole_gradient, hessian, step, decrement, regular, began_regular)
    worse = is_worse(value, best.value, value.dtype)
    hints = {"step": step, "worse": worse}
    return Point(value, gradient, done & ~worse, hints, optax.tree.where(worse, best, here))


@compiled()
def _verdict(best: _Best, finite: Array, lowest: Array) -> Array:
    settled = best.decrement < tolerance_for(best.value.dtype)
    verdicts = {
        Status.CONVERGED: settled & best.regular & finite,
        Status.INFEASIBLE: best.value < lowest,
        Status.SINGULAR: ~best.began_regular & ~best.regular,
        Status.SEPARATED: settled | ~best.regular,
    }
    status = jnp.int32(Status.NOT_CONVERGED)
    for code, holds in reversed(verdicts.items()):
        status = jnp.where(holds, jnp.int32(code), status)
    return status


def _turned_upward(hessian: Array) -> Array:
    """The Hessian with every eigenvalue made positive, so that a step always goes down."""
    scales = jnp.sqrt(jnp.abs(jnp.diag(hessian)))
    scales = jnp.where(scales > 0, scales, 1)
    units = jnp.outer(scales, scales)
    values, vectors = jnp.linalg.eigh(hessian / units)
    turned = (vectors * jnp.abs(values)[None]) @ vectors.T * units
    return jnp.where(values[0] < 0, turned, hessian)


def _is_regular(hessian: Array, rounding: Array) -> Array:
    """Whether every parameter has curvature of its own, well above rounding error."""
    pivots = jnp.diag(jnp.linalg.cholesky(hessian)) ** 2
    return jnp.all(pivots > jnp.finfo(hessian.dtype).eps ** 0.72 * (jnp.diag(hessian) + rounding))
