"""A user's own arrays, made into a design one block at a time, so that they are never copied."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxinfo.backend.compiling import compiled
from jaxinfo.core.design import Design, make_design


class Centres(NamedTuple):
    """What is subtracted from individual attributes, (A,), and from specific ones, (J, S)."""

    individual: Any
    specific: Any


class Attributes(NamedTuple):
    """As in a `Design`, but of any numeric type, with no column of ones, and None if absent."""

    generic: Any
    individual: Any
    specific: Any
    available: Any


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Window:
    """An array of some shape that begins `skip` numbers into a flat one.

    On a CPU JAX shares NumPy's memory only from a 64-byte boundary, where rows seldom start.
    """

    flat: Any
    skip: Any
    shape: tuple[int, ...] = field(metadata={"static": True})


def rows_of(arrays: Any, first: Any, count: int) -> Any:
    """Some consecutive cases of every array or `Window` in a pytree."""

    def cut(array: Any) -> Any:
        if not isinstance(array, Window):
            return jax.lax.dynamic_slice_in_dim(array, first, count)
        width = math.prod(array.shape[1:])
        flat = jax.lax.dynamic_slice_in_dim(array.flat, array.skip + first * width, count * width)
        return flat.reshape(count, *array.shape[1:])

    return jax.tree.map(cut, arrays, is_leaf=lambda part: isinstance(part, Window))


@compiled(static=["from_base"])
def prepare(
    arrays: Design | Attributes, base: Any, centres: Centres | None, from_base: bool = True
) -> Design:
    """Centre the attributes, and measure generic ones from the base alternative's.

    If `centres` has one individual attribute more than the arrays, that is the constant.
    """
    if isinstance(arrays, Design):
        return arrays
    assert centres is not None
    dtype, cases, width = centres.specific.dtype, len(base), len(centres.specific)
    generic, individual, specific, available = arrays
    is_base = base[:, None] == jnp.arange(width, dtype=base.dtype)[None]
    prior = jnp.ones((cases, width), bool) if available is None else (available != 0) | is_base
    if generic is not None and from_base:
        generic = generic.astype(dtype)
        generic -= jnp.take_along_axis(generic, base[:, None, None], axis=1, mode="clip")
    individual = jnp.zeros((cases, 0), dtype) if individual is None else individual.astype(dtype)
    constants = len(centres.individual) - individual.shape[1]
    individual -= centres.individual[None, constants:]
    return make_design(
        generic,
        individual=jnp.concatenate([jnp.ones((cases, constants), dtype), individual], axis=1),
        specific=None if specific is None else specific.astype(dtype) - centres.specific[None],
        prior=prior.astype(dtype),
    )
