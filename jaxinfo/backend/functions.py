"""Users' JAX functions as arguments of compiled code."""

import contextlib
import hashlib
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Jaxpr, subjaxprs

from jaxinfo.backend.compiling import inside_a_trace
from jaxinfo.errors import DataError

_LIBRARIES = (*jax.__path__, __file__.rpartition("backend")[0])


@contextlib.contextmanager
def tracing_a_users_function(
    errors: type[Exception] | tuple[type[Exception], ...] = jax.errors.JAXTypeError,
) -> Iterator[None]:
    """Turn JAX's errors for code that it cannot trace into a DataError."""
    try:
        yield
    except errors as error:
        reason = str(error).splitlines()[0].rstrip(".")
        raise DataError(
            f"JAX cannot trace the function: {reason}. Check its arguments, and write it with "
            "jax.numpy, using jnp.where in place of `if`."
        ) from error


@dataclass(frozen=True)
class _Code:
    """``run(captured, *arguments)``, equal to any other code with the same `identity`."""

    run: Callable[..., Any] = field(compare=False)
    identity: Hashable


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Traced:
    """A function as a pytree: the arrays that it captured are leaves, and its code is static.

    JAX would compare functions by identity. It would then compile again for each new lambda, and
    miss a change in a global variable that an old function reads.
    """

    captured: list[jax.Array]
    code: _Code = field(metadata={"static": True})

    @classmethod
    def of(cls, function: Callable[..., Any], *example: Any) -> Traced:
        """The function as it is now, for arguments of these shapes and types."""
        if inside_a_trace():
            return cls([], _Code(lambda _, *arguments: function(*arguments), object()))
        like = jax.eval_shape(lambda *parts: jax.tree.map(_strongly_typed, parts), *example)
        with tracing_a_users_function((TypeError, IndexError)):
            with jax.default_matmul_precision("highest"):
                traced = jax.jit(lambda *arguments: function(*arguments)).trace(*like)
            captured, closed = traced.closure_convert()
            text = jax.jit(closed).lower(captured, *like).as_text()

        def run(captured: list[jax.Array], *arguments: Any) -> Any:
            cast = jax.tree.map(lambda a, b: jnp.asarray(a, b.dtype), arguments, like)
            return closed(captured, *cast)

        identity = (text, traced.out_tree, *_unwritten(traced.jaxpr))
        return cls(list(captured), _Code(run, identity))

    def __call__(self, *arguments: Any) -> Any:
        return self.code.run(self.captured, *arguments)


def _strongly_typed(value: jax.Array) -> jax.Array:
    return jnp.asarray(value, value.dtype)


def _unwritten(jaxpr: Jaxpr) -> Iterator[Hashable]:
    """What lowered text leaves out: inner functions' arrays, callbacks and derivative rules."""
    for equation in jaxpr.eqns:
        name = equation.primitive.name
        body = equation.params.get("call_jaxpr") if name.startswith("custom_") else None
        own_rule = body and not (body.debug_info.func_filename or "").startswith(_LIBRARIES)
        if own_rule or "callback" in name:
            yield object()  # Python code cannot be compared, so it is never taken for another
    for inner in subjaxprs(jaxpr):
        for array in inner.consts:
            is_key = jnp.issubdtype(array.dtype, jax.dtypes.prng_key)
            numbers = np.asarray(jax.random.key_data(array) if is_key else array)
            yield hashlib.blake2b(numbers.tobytes()).digest()
        yield from _unwritten(inner)
