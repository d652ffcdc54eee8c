"""Solve a replicate from the full-sample solution, with a bound on its error.

Every replicate lies about one standard error from the anchor and has nearly its Hessian. In
coordinates whitened by that Hessian, unit L-BFGS steps converge in a few passes. A replicate
counts as solved only when its error bound is under the tolerance and its optimum is shown to
be finite; the caller hands the others to the safeguarded solver.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import DTypeLike

from jaxinfo.backend.compiling import compiled
from jaxinfo.core.anchored import Sweep
from jaxinfo.core.descent import LANES, Point, minimize, unit_lbfgs, whitening

_MAX_PASSES = 25
_MAX_CLOSING_PASSES = 10
# Float32 passes cannot shrink the whitened gradient much below this.
_FLOAT32_NOISE = 1e-5


class Anchored(Protocol):
    """A fitted model, as a pytree, that can be evaluated nearby under other weights."""

    def opening(self, start: Array, counts: Array, dtype: DTypeLike) -> tuple[Array, Array]:
        """A replicate's gradient at its start, and its tallies."""

    def sweep(self, shift: Array, counts: Array) -> Sweep:
        """A replicate's loss and gradient at the fitted parameters plus `shift`.

        Its `reach` is NaN if nothing bounds the Hessian, which is then measured from the steps.
        """


class Curvature(NamedTuple):
    """What is known of the replicates' Hessians, in K whitened coordinates.

    A few units of high leverage can change a resample's Hessian, or make it singular, so they
    enter it exactly. The bulk of the units enter by their expectation.

    Attributes:
        basis: (K, K), from whitened coordinates to multipliers; zero for the pinned ones.
        hessian: (K, K) at the anchor, as a weighted sum.
        bulk: (K, K), the expected Hessian of the other units.
        floor: a resample's bulk Hessian is at least this multiple of `bulk`.
        heavy_units: (M,) the units of high leverage; M may be 0.
        heavy_hessians: (M, K²) their Hessians.
        radius: the greatest length of a centred, whitened row.
        tolerance: the error allowed in a solution, in whitened coordinates.
    """

    basis: Any
    hessian: Any
    bulk: Any
    floor: Any
    heavy_units: Any
    heavy_hessians: Any
    radius: Any
    tolerance: Any


class Refit(NamedTuple):
    """One replicate's solution.

    Attributes:
        shift: (K,) its multipliers minus the anchor's.
        loss, gradient: as in `Sweep`, at the solution.
        tallies: (L,) its weighted sums of the anchor's tallies.
        solved: whether the error bound is met.
        passes: how many times it swept the cases.
    """

    shift: Array
    loss: Array
    gradient: Array
    tallies: Array
    solved: Array
    passes: Array


class _Notes(NamedTuple):
    swept: Sweep
    whitened: Array
    gradient: Array
    flatness: Array
    solved: Array


@compiled(static=["warm_up"])
def refit_many(
    anchor: Anchored,
    curvature: Curvature,
    counts: Array,
    pulls: Array,
    tally_pulls: Array,
    starts: Array | None = None,
    *,
    warm_up: bool,
) -> Refit:
    """Minimise the sweep's loss − pull·shift for each of B replicates.

    A replicate's pull is its targets minus the anchor's chosen rows, as weighted sums. It is
    zero for maximum likelihood.

    Args:
        counts: (B, units) each replicate's weight for each unit.
        pulls: (B, K) each replicate's own pull.
        tally_pulls: (L, K) a further pull, per unit of each tally.
        starts: (B, K) shifts to start from, which pinned parameters keep; by default none.
        warm_up: take the early steps in float32. The last pass is always at full precision.
    """

    def one(counts: Array, pull: Array, start: Array | None) -> Refit:
        start = jnp.zeros_like(pull) if start is None else start
        return _refit(anchor, curvature, counts, lambda t: pull + t @ tally_pulls, start, warm_up)

    return jax.vmap(one, in_axes=(1, 0, 0), axis_name=LANES)(counts.T, pulls, starts)


@compiled()
def losses_at(anchor: Anchored, shifts: Array, counts: Array) -> Array:
    """The loss of one set of unit weights at each of B shifts, (B, K)."""
    return jax.vmap(lambda shift: anchor.sweep(shift, counts).loss)(shifts)


def _refit(
    anchor: Anchored,
    curvature: Curvature,
    counts: Array,
    pull_of: Callable[[Array], Array],
    start: Array,
    warm_up: bool,
) -> Refit:
    wide = curvature.basis.dtype
    early = jnp.float32 if warm_up else wide
    basis, stretch = _replicate_basis(curvature, counts)
    opening, tallies = anchor.opening(start, counts, early)
    pull = pull_of(tallies)
    # Below 1/(2·radius), the probabilities of the finite-optimum proof are all positive.
    allowed = jnp.minimum(curvature.tolerance, 0.5 / curvature.radius) / stretch

    def evaluator(dtype: Any) -> Callable[[Array, _Notes], Point]:
        def evaluate(whitened: Array, last: _Notes) -> Point:
            swept = anchor.sweep((start + basis @ whitened).astype(dtype), counts)
            swept = Sweep(*(part.astype(wide) for part in swept))
            gradient = (swept.gradient - pull) @ basis
            length = jnp.linalg.norm(gradient)
            # The Hessian is at least 1/slack, so a last unit step leaves (slack − 1)·length.
            slack = jnp.exp(swept.reach) / curvature.floor
            # On the way to infinity the gradient fades but the steps do not, so this grows.
            moved, bent = whitened - last.whitened, gradient - last.gradient
            flatness = jnp.linalg.norm(moved) / jnp.linalg.norm(bent)
            slack = jnp.where(jnp.isnan(slack), 1 + jnp.fmax(flatness, last.flatness), slack)
            enough = allowed / jnp.maximum(slack - 1, 0.2)
            solved = done = length <= enough
            if dtype != wide:
                # The closing pass is one step ahead; guess its gradient from the last ratio.
                ahead = 2 * length * jnp.minimum(length / jnp.linalg.norm(last.gradient), 0.5)
                done = ahead <= jnp.maximum(enough, _FLOAT32_NOISE)
                swept = swept._replace(loss=last.swept.loss)  # lets XLA drop the logarithms
            notes = _Notes(swept, whitened, gradient, flatness, solved)
            return Point(swept.loss, gradient, done | ~jnp.isfinite(length), {}, notes)

        return evaluate

    first = (opening.astype(wide) - pull) @ basis
    zero = jnp.zeros((), wide)
    notes = _Notes(
        Sweep(zero, pull, zero), jnp.zeros_like(first), first, zero + 1, jnp.array(False)
    )
    optimizer, state = _lbfgs_after(first)
    end = minimize(
        evaluator(early),
        -first,
        notes,
        optimizer,
        max_steps=_MAX_PASSES,
        state=state,
        together=True,
    )
    passes = end.steps
    if early != wide:
        end = minimize(
            evaluator(wide),
            end.parameters - end.point.gradient,
            end.point.notes,
            optax.sgd(1.0),
            max_steps=_MAX_CLOSING_PASSES,
            together=True,
        )
        passes += end.steps

    # The last step is taken on the quadratic model, for the loss and gradient too.
    swept, step = end.point.notes.swept, -basis @ end.point.gradient
    gradient = swept.gradient + curvature.hessian @ step
    gradient = jnp.where(jnp.any(curvature.basis != 0, axis=1), pull, gradient)
    loss = swept.loss + (swept.gradient + gradient) @ step / 2
    shift = start + basis @ end.parameters + step
    return Refit(shift, loss, gradient, tallies, end.point.notes.solved, passes)


def _lbfgs_after(gradient: Array) -> tuple[optax.GradientTransformation, optax.OptState]:
    """L-BFGS with unit steps, having seen `gradient` at the origin."""
    optimizer = unit_lbfgs()
    state = optimizer.init(jnp.zeros(gradient.shape, gradient.dtype))
    return optimizer, optax.tree.set(state, count=jnp.int32(1), updates=gradient)


def _replicate_basis(curvature: Curvature, counts: Array) -> tuple[Array, Array | float]:
    """A basis that whitens this replicate's Hessian, and a bound on how it stretches lengths."""
    if not len(curvature.heavy_units):
        return curvature.basis, 1.0
    bulk = curvature.bulk
    heavy = counts[curvature.heavy_units].astype(bulk.dtype) @ curvature.heavy_hessians
    own = whitening(bulk + heavy.reshape(bulk.shape))
    stretch = 1 + jnp.linalg.norm(own - jnp.eye(len(bulk), dtype=bulk.dtype))
    # A resample that has all but lost a direction is left to the safeguarded solver.
    return jnp.where(stretch < 1e3, curvature.basis @ own, jnp.nan), stretch
