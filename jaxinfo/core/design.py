"""Attributes of cases and alternatives, and the linear maps between them and the multipliers."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxinfo.backend.compiling import compiled
from jaxinfo.backend.threads import on_cpu
from jaxinfo.measures.shannon import log_or_minus_infinity

# Work arrays hold about this many numbers: cache-sized on a CPU, enough to fill a GPU.
_CPU_BLOCK_NUMBERS = 2**18
_ACCELERATOR_BLOCK_NUMBERS = 2**26
_MOST_WRITTEN_OUT = 16


type AnyArray = Array | np.ndarray


class Design(NamedTuple):
    """Attributes of n cases over J alternatives. Build one with `make_design`.

    Multipliers are ordered: one per generic attribute; J − 1 per individual attribute (the
    first alternative is the reference); J per specific attribute.

    Attributes:
        generic: (n, J, G), attributes whose multiplier is shared by the alternatives.
        individual: (n, A), attributes of the case. A column of ones gives the constants.
        specific: (n, J, S), attributes with a multiplier for each alternative.
        log_prior: (n, J), normalised within each case; −inf where unavailable.
    """

    generic: Any
    individual: Any
    specific: Any
    log_prior: Any

    @property
    def size(self) -> int:
        """The number of multipliers."""
        _, alternatives, generic = self.generic.shape
        individual, specific = self.individual.shape[-1], self.specific.shape[-1]
        return generic + individual * (alternatives - 1) + specific * alternatives

    def split(self, multipliers: Any) -> tuple[Any, Any, Any]:
        """Multipliers as (G,), (A, J − 1) and (S, J), keeping any trailing axes."""
        _, alternatives, generic = self.generic.shape
        individual, specific = self.individual.shape[-1], self.specific.shape[-1]
        end, rest = generic + individual * (alternatives - 1), multipliers.shape[1:]
        return (
            multipliers[:generic],
            multipliers[generic:end].reshape(individual, alternatives - 1, *rest),
            multipliers[end:].reshape(specific, alternatives, *rest),
        )


@compiled()
def make_design(
    generic: Array | None = None,
    *,
    individual: Array | None = None,
    specific: Array | None = None,
    prior: Array | None = None,
) -> Design:
    """A `Design` from whichever attributes the model has.

    Args:
        generic: (n, J, G).
        individual: (n, A).
        specific: (n, J, S).
        prior: (n, J), non-negative, zero where unavailable; uniform by default. A model with
            only individual attributes needs it, since nothing else gives J.
    """
    by_alternative = [part for part in (generic, specific, prior) if part is not None]
    assert by_alternative, "give generic, specific or prior, so that J is known"
    chex.assert_equal_shape_prefix(by_alternative, 2)
    shape = by_alternative[0].shape[:2]
    dtype = jnp.result_type(float, *by_alternative, *([] if individual is None else [individual]))

    def filled(part: Array | None, leading: tuple[int, ...]) -> Array:
        part = jnp.zeros((*leading, 0), dtype) if part is None else part.astype(dtype)
        chex.assert_shape(part, (*leading, None))
        return part

    prior = jnp.ones(shape, dtype) if prior is None else prior.astype(dtype)
    share = prior / prior.sum(axis=1, keepdims=True)
    available = prior > 0
    return Design(
        jnp.where(available[..., None], filled(generic, shape), 0),
        filled(individual, shape[:1]),
        jnp.where(available[..., None], filled(specific, shape), 0),
        log_or_minus_infinity(share),
    )


@compiled()
def utilities(multipliers: Array, design: Design) -> Array:
    """β·x for every case and alternative, (n, J)."""
    chex.assert_shape(multipliers, (design.size,))
    generic, individual, specific = design.split(multipliers)
    total = jnp.zeros_like(design.log_prior.T)  # as the objective wants it, so transposes cancel
    if generic.size:
        total += (design.generic @ generic).T
    if individual.size:
        total += jnp.pad(individual.T @ design.individual.T, ((1, 0), (0, 0)))
    if specific.size:
        total += jnp.sum(design.specific * specific.T[None], axis=-1).T
    return total.T


def feature_sums(mass: Array, design: Design) -> Array:
    """Σ mass·x over cases and alternatives, (K,): the transpose of `utilities`."""
    return jnp.concatenate(
        [
            jnp.tensordot(mass, design.generic, 2),
            (mass.T[1:] @ design.individual).T.ravel(),
            jnp.sum(mass[..., None] * design.specific, axis=0).T.ravel(),
        ]
    )


def over_alternatives(mass: Array, attributes: Array) -> Array:
    """Σ mass·x within each case, (n, G). No one form is quick for every shape and device."""
    _, alternatives, count = attributes.shape
    if alternatives * max(1, count) <= _MOST_WRITTEN_OUT:
        terms = (mass[:, j, None] * attributes[:, j] for j in range(alternatives))
        return functools.reduce(jnp.add, terms)
    if on_cpu():
        return (mass[:, None] @ attributes)[:, 0]
    return jnp.sum(mass[..., None] * attributes, axis=1)


@compiled()
def case_sums(mass: Array, design: Design) -> Array:
    """Σ mass·x over each case's alternatives, (n, K)."""
    cases = len(mass)
    return jnp.concatenate(
        [
            over_alternatives(mass, design.generic),
            (design.individual[:, :, None] * mass[:, None, 1:]).reshape(cases, -1),
            (mass[..., None] * design.specific).swapaxes(1, 2).reshape(cases, -1),
        ],
        axis=1,
    )


def take_block(by_case: Any, index: Array | int, size: int) -> Any:
    """The index-th run of `size` cases from every array of a pytree."""
    return jax.tree.map(lambda a: jax.lax.dynamic_slice_in_dim(a, index * size, size), by_case)


def block_size(cases: int, width: int, least: int = 1) -> int:
    """Cases per block, when each takes `width` numbers of working memory; about `least` or more."""
    numbers = _CPU_BLOCK_NUMBERS if on_cpu() else _ACCELERATOR_BLOCK_NUMBERS
    most = max(1, least, numbers // max(1, width))
    if cases <= most:
        return cases
    # A block that divides the cases leaves no remainder to compile separately.
    fewest = -(-cases // most)
    even = (cases // count for count in range(fewest, 3 * fewest) if not cases % count)
    return next(even, 1 << most.bit_length() - 1)


def sum_over_blocks(
    function: Callable[[Any], Any], by_case: Any, width: int, least: int = 1
) -> Any:
    """Add up `function` over blocks of cases, so that its working memory stays bounded."""
    cases = len(jax.tree.leaves(by_case)[0])
    size = block_size(cases, width, least)
    if size == cases:
        return function(by_case)
    function = jax.jit(function)  # traced once for both uses below
    blocks = cases // size
    if cases % size:
        start = function(jax.tree.map(lambda a: a[blocks * size :], by_case))
    else:
        like = jax.eval_shape(lambda: function(take_block(by_case, 0, size)))
        start = jax.tree.map(jnp.zeros_like, like)

    def add(index: Array, total: Any) -> Any:
        return jax.tree.map(jnp.add, total, function(take_block(by_case, index, size)))

    return jax.lax.fori_loop(0, blocks, add, start)
