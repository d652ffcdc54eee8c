"""The one iteration loop, and Newton's method as an optax transformation."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.scipy.linalg import solve_triangular

LANES = "lanes"
"""The name of a `vmap` axis whose lanes step together."""
_KEPT_STEP = 0.3


class Point(NamedTuple):
    """An objective evaluated at some parameters.

    Attributes:
        value, gradient: of the objective.
        done: whether to stop here.
        hints: further keyword arguments for the optimiser's update.
        notes: whatever else the caller wants back, or wants at the next point.
    """

    value: Any
    gradient: Any
    done: Any
    hints: dict[str, Any]
    notes: Any


class Descent(NamedTuple):
    """Where a run of `minimize` ended, and how many points it evaluated."""

    parameters: Any
    point: Point
    steps: Array


def minimize(
    evaluate: Callable[[Any, Any], Point],
    start: Any,
    notes: Any,
    optimizer: optax.GradientTransformation,
    *,
    max_steps: int,
    value_fn: Callable[[Array], Array] | None = None,
    state: optax.OptState | None = None,
    together: bool = False,
    on_host: bool = False,
) -> Descent:
    """Step `optimizer` from `start` until `evaluate` says that it is done.

    Args:
        evaluate: takes parameters and the notes of the point before.
        notes: the notes handed to the first evaluation.
        value_fn: the objective alone, for optimisers that search along a line.
        state: the optimiser's state, if it is not to start afresh.
        together: the lanes of an enclosing `vmap` named `LANES` step together, finished ones
            standing still, which keeps the optimiser's counters scalar and its memory cheap.
        on_host: loop in Python, for an `evaluate` that reads files or other hosts' results.
    """
    optimizer = optax.with_extra_args_support(optimizer)
    xp: Any = np if on_host else jnp
    blank = Point(None, None, np.False_, {}, notes)
    if not on_host:
        evaluate = jax.jit(evaluate)  # traced once, for its shapes and for the loop
        like = jax.eval_shape(evaluate, start, notes)
        blank = jax.tree.map(jnp.zeros_like, like)._replace(notes=notes)

    def unfinished(carry: tuple[Descent, Array, optax.OptState]) -> Array:
        going = ~carry[0].point.done & (carry[0].steps < max_steps)
        return jax.lax.pmax(going.astype(jnp.int32), LANES) > 0 if together else going

    def step(carry: tuple[Descent, Array, Any]) -> tuple[Descent, Array, optax.OptState]:
        last, parameters, state = carry
        point = evaluate(parameters, last.point.notes)
        updates, state = optimizer.update(
            point.gradient,
            state,
            parameters,
            value=point.value,
            grad=point.gradient,
            value_fn=value_fn,
            **point.hints,
        )
        reached = Descent(parameters, point, last.steps + 1)
        if together:
            reached = optax.tree.where(last.point.done, last, reached)
        return reached, parameters + xp.where(reached.point.done, 0, updates), state

    state = optimizer.init(start) if state is None else state
    carry = (Descent(start, blank, xp.int32(0)), start, state)
    if not on_host:
        return jax.lax.while_loop(unfinished, step, carry)[0]
    while unfinished(carry):
        carry = step(carry)
    return carry[0]


def unit_lbfgs(memory: int = 6, rescale: bool = False) -> optax.GradientTransformation:
    """L-BFGS with no line search, for coordinates in which the Hessian is near the identity."""
    return optax.chain(
        optax.scale_by_lbfgs(memory_size=memory, scale_init_precond=rescale), optax.scale(-1.0)
    )


def descend_together(
    objective: Callable[[Array], tuple[Array, Array]],
    start: Array,
    tolerance: Array | float,
    max_steps: int = 40,
) -> tuple[Descent, Array]:
    """Minimise a whitened objective, given as its value and gradient, in each of the `LANES`.

    Nothing guards the steps, so the caller re-solves the lanes that did not converge.

    Returns:
        Where the lane ended, and whether its gradient there is shorter than `tolerance`.
    """

    def evaluate(parameters: Array, _: Array) -> Point:
        value, gradient = objective(parameters)
        length = jnp.linalg.norm(gradient)
        return Point(value, gradient, ~(length > tolerance), {}, length <= tolerance)

    end = minimize(
        evaluate, start, jnp.array(False), unit_lbfgs(8), max_steps=max_steps, together=True
    )
    return end, end.point.notes


def whitening(hessian: Array) -> Array:
    """B with B′HB the identity, or NaN if there is none."""
    identity = jnp.eye(len(hessian), dtype=hessian.dtype)
    return solve_triangular(jnp.linalg.cholesky(hessian), identity, lower=True).T


def damped_factor(hessian: Array, gradient: Array) -> Array:
    """The Cholesky factor of the Hessian, damped so that it exists far from the optimum too.

    The squared gradient has the Hessian's units and vanishes at the optimum, so the damping
    depends on no attribute's scale and keeps Newton's quadratic convergence.
    """
    curvature = jnp.diag(hessian)
    damping = 0.01 * gradient**2 + 500 * jnp.finfo(hessian.dtype).eps * curvature
    return jnp.linalg.cholesky(hessian + jnp.diag(jnp.where(damping > 0, damping, 1)))


def is_worse(value: Any, best: Any, dtype: Any) -> Any:
    """Whether a value, computed in `dtype`, is above the best so far by more than rounding."""
    slack = float(jnp.finfo(dtype).eps) ** (2 / 3) * (1 + abs(best))
    return ~(value <= best + slack) & (best < np.inf)


def retreating(optimizer: optax.GradientTransformation) -> optax.GradientTransformationExtraArgs:
    """Backtracking with no evaluations of its own. Its update takes the hint `worse`.

    A step that made things worse is mostly taken back, and `optimizer` never sees where it led.
    """
    inner = optax.with_extra_args_support(optimizer)

    def update(gradient: Array, state: Any, params: Array, *, worse: Array, **hints: Any) -> Any:
        memory, last = state
        step, advanced = inner.update(gradient, memory, params, **hints)
        back = ((_KEPT_STEP - 1) * last, (memory, _KEPT_STEP * last))
        return optax.tree.where(worse, back, (step, (advanced, step)))

    return optax.GradientTransformationExtraArgs(
        lambda params: (inner.init(params), jnp.zeros_like(params)), update
    )


def newton() -> optax.GradientTransformationExtraArgs:
    """Newton's method, `retreating`. Its update takes the full `step`, however it was found."""

    def update(_: Array, state: Any, params: Array, *, step: Array, **others: Any) -> Any:
        return step, state

    return retreating(optax.GradientTransformationExtraArgs(optax.init_empty_state, update))
