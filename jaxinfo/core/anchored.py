"""The dual near a fitted model, for many replicates in one pass over the cases.

A replicate is a minimum-discrimination update of the fitted model: p ∝ p̂ exp(Δβ·x). Relative
to the first alternative that takes J − 1 exponentials and no search for a maximum. Replicates
lie along the last axis, where XLA vectorises, so the batching rules are written out here.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_batching import custom_vmap
from jax.typing import DTypeLike

from jaxinfo.core.design import Design, case_sums

# Rows less likely than e^-40 add nothing to the curvature, so bounds on it may ignore them.
NEGLIGIBLE_LOG_PROBABILITY = -40.0
# XLA fuses sums over alternatives only when they are written out, which takes time to compile.
_MOST_UNROLLED = 8


class Block(NamedTuple):
    """m cases of a fitted model, with the alternatives as the first axis.

    Attributes:
        generic: (J − 1, m, G), less the first alternative's.
        individual: (m, A).
        specific: (J, m, S).
        log_p: (J, m) fitted log-probabilities.
        chosen: (J − 1, m), one for the chosen alternative unless it is the first.
        residuals: (m, J) weighted p − δ.
        generic_scores: (m, G) the gradient's generic part, by case.
        tallies: (L, m) weighted quantities whose sum each replicate needs.
        weights: (m,) case weights, which each replicate's unit weights multiply.
        units: (m,) the resampled unit of each case, or None if each case is its own.
    """

    generic: Any
    individual: Any
    specific: Any
    log_p: Any
    chosen: Any
    residuals: Any
    generic_scores: Any
    tallies: Any
    weights: Any
    units: Any

    def design(self) -> Design:
        """A design with this block's multipliers, whose `case_sums` omit the generic part."""
        cases, alternatives = self.residuals.shape
        generic = jnp.zeros((cases, alternatives, self.generic.shape[-1]), self.generic.dtype)
        return Design(generic, self.individual, self.specific.swapaxes(0, 1), None)


class Anchor(NamedTuple):
    """A fitted logit as a stack of blocks, of which the first `used` are not padding."""

    blocks: Block
    used: Any

    def opening(self, start: Array, counts: Array, dtype: DTypeLike) -> tuple[Array, Array]:
        """See `opening_sums`. A logit's replicates all start at the anchor."""
        return opening_sums(self, counts, dtype)

    def sweep(self, shift: Array, counts: Array) -> Sweep:
        """See `sweep`."""
        return sweep(self, shift, counts)


class Sweep(NamedTuple):
    """The dual's change from the anchor, as a weighted sum, with its gradient.

    `reach` is the largest range of utility changes within a case. The Hessian stays within a
    factor exp(±reach) of its value at the anchor.
    """

    loss: Array
    gradient: Array
    reach: Array


def opening_sums(anchor: Anchor, counts: Array, dtype: DTypeLike) -> tuple[Array, Array]:
    """One replicate's gradient at the anchor, (K,), in `dtype`, and its tallies, (L,)."""

    def sums(block: Block, drawn: Array) -> tuple[Array, Array]:
        generic = block.generic_scores
        own = case_sums(block.residuals, block.design())[:, generic.shape[1] :]
        scores = jnp.concatenate([generic, own], axis=1).astype(dtype)
        return scores.T @ drawn.astype(dtype), block.tallies @ drawn.astype(block.tallies.dtype)

    def batched(anchor: Anchor, counts: Array) -> tuple[Array, Array]:
        return _over_blocks(sums, (jnp.add, jnp.add), anchor, counts)

    return _lanes_last(batched)(anchor, counts)


def sweep(anchor: Anchor, shift: Array, counts: Array) -> Sweep:
    """Evaluate one replicate at the anchor's multipliers plus `shift`, in `shift`'s dtype.

    Args:
        shift: (K,).
        counts: the replicate's weight for each unit.
    """

    def batched(anchor: Anchor, shift: Array, counts: Array) -> Sweep:
        of_block = functools.partial(_sweep_block, shift)
        loss, gradient, reach = _over_blocks(
            of_block, (jnp.add, jnp.add, jnp.maximum), anchor, counts
        )
        # Reductions down the cases vectorise badly, so they are left until now.
        return Sweep(loss.sum(axis=0), gradient, reach.max(axis=0))

    return _lanes_last(batched)(anchor, shift, counts)


def _lanes_last(batched: Callable[..., Any]) -> Callable[..., Any]:
    """A function of one replicate whose `vmap` is `batched`, which has replicates last."""

    @custom_vmap
    def single(anchor: Anchor, *arrays: Array) -> Any:
        return jax.tree.map(lambda a: a[..., 0], batched(anchor, *(a[..., None] for a in arrays)))

    @single.def_vmap
    def _(lanes: int, mapped: list[Any], anchor: Anchor, *arrays: Array) -> tuple[Any, Any]:
        whole = (jnp.broadcast_to(a, (lanes, a.shape[-1])) for a in arrays)
        result = jax.tree.map(jnp.transpose, batched(anchor, *(a.T for a in whole)))
        return result, jax.tree.map(lambda _: True, result)

    return single


def _over_blocks(
    of_block: Callable[[Block, Array], tuple[Array, ...]],
    combiners: tuple[Callable[[Array, Array], Array], ...],
    anchor: Anchor,
    counts: Array,
) -> Any:
    """Combine the results for each block and its rows of `counts`, (units, replicates)."""
    if anchor.blocks.units is None:
        counts = counts.reshape(*anchor.blocks.weights.shape, -1)

    def row(stacked: Array, index: Array) -> Array:
        return jax.lax.dynamic_index_in_dim(
            stacked, index, keepdims=False, allow_negative_indices=False
        )

    @jax.jit  # traced once, for its shapes and for the loop
    def results(blocks: Block, counts: Array, index: Array) -> tuple[Array, ...]:
        block = jax.tree.map(lambda stacked: row(stacked, index), blocks)
        if block.units is None:
            return of_block(block, row(counts, index))
        return of_block(block, counts.at[block.units].get(mode="promise_in_bounds"))

    def step(index: Array, totals: tuple[Array, ...]) -> tuple[Array, ...]:
        found = results(anchor.blocks, counts, index)
        return tuple(f(*pair) for f, *pair in zip(combiners, totals, found, strict=True))

    like = jax.eval_shape(results, anchor.blocks, counts, anchor.used)
    zeros = tuple(jnp.zeros(a.shape, a.dtype) for a in like)
    return jax.lax.fori_loop(jnp.zeros_like(anchor.used), anchor.used, step, zeros)


def _sweep_block(shift: Array, block: Block, drawn: Array) -> tuple[Array, Array, Array]:
    """Work arrays are (alternatives, cases, replicates), for a group of alternatives at a time."""
    dtype, lanes = shift.dtype, shift.shape[1]
    by_generic, by_individual, by_specific = block.design().split(shift)
    generic, individual, specific, log_p, chosen = (a.astype(dtype) for a in block[:5])
    log_p, chosen, by_specific = log_p[..., None], chosen[..., None], by_specific.swapaxes(0, 1)
    weights = drawn.astype(dtype) * block.weights.astype(dtype)[:, None]
    others = len(generic)
    width = 1 if others <= _MOST_UNROLLED else others
    groups = [slice(first, first + width) for first in range(0, others, width)]
    individual = jnp.broadcast_to(individual, (width, *individual.shape))

    def total(parts: Any, combine: Any = jnp.add) -> Array:
        return functools.reduce(combine, (combine.reduce(part, axis=0) for part in parts))

    def utility_change(group: slice) -> Array:
        terms = []
        if by_generic.size:
            terms.append(generic[group] @ by_generic)
        if by_individual.size:
            terms.append(individual @ by_individual[:, group].swapaxes(0, 1))
        if by_specific.size:
            terms += [specific[1:][group] @ by_specific[1:][group], -specific[:1] @ by_specific[:1]]
        return functools.reduce(jnp.add, terms)

    changes = [(group, utility_change(group)) for group in groups]
    odds = [(group, jnp.exp(change + log_p[1:][group])) for group, change in changes]
    scale = jnp.exp(log_p[0]) + total(part for _, part in odds)
    share = (weights / scale)[None]
    masses = [(group, part * share - chosen[group] * weights[None]) for group, part in odds]

    gradient = []
    if by_generic.size:
        gradient.append(sum(jnp.tensordot(generic[g], mass, [[0, 1]] * 2) for g, mass in masses))
    if by_individual.size:
        sums = [individual.mT @ mass for _, mass in masses]
        gradient.append(jnp.concatenate(sums).swapaxes(0, 1).reshape(-1, lanes))
    if by_specific.size:
        sums = [specific[:1].mT @ -total(mass for _, mass in masses)[None]]
        sums += [specific[1:][group].mT @ mass for group, mass in masses]
        gradient.append(jnp.concatenate(sums).swapaxes(0, 1).reshape(-1, lanes))

    # The scale is near 1, so a float32 logarithm is off by 1e-7 a case, in no set direction:
    # 1e-7 of the loss's standard error. It is several times faster.
    loss = jnp.log(scale.astype(jnp.float32)).astype(dtype)
    loss -= total(chosen[group] * change for group, change in changes)
    felt = [jnp.where(log_p[1:][g] > NEGLIGIBLE_LOG_PROBABILITY, c, 0) for g, c in changes]
    reach = jnp.maximum(total(felt, jnp.maximum), 0) - jnp.minimum(total(felt, jnp.minimum), 0)
    return weights * loss, jnp.concatenate(gradient), reach
