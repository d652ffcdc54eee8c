"""Statistics that users write, as flat vectors with names, and their influence values."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from jaxinfo.backend.functions import tracing_a_users_function
from jaxinfo.errors import DataError


class Flattened:
    """Wraps a function that returns a number, an array, or a tuple or dict of them."""

    def __init__(self, function: Callable[..., Any], namespace: Any = jnp) -> None:
        self._function, self._xp = function, namespace

    def __call__(self, *arguments: Any) -> Any:
        """The result as one vector."""
        with tracing_a_users_function():
            return self._vector(list(_parts(self._function(*arguments))))

    def named(self, *arguments: Any) -> tuple[list[str], np.ndarray]:
        """The name and the value of each element, which must be finite."""
        parts = list(_parts(self._function(*arguments)))
        names = [
            f"{name}[{', '.join(map(str, at))}]" if at else name
            for name, part in parts
            for at in np.ndindex(np.shape(part))
        ]
        values = np.asarray(self._vector(parts))
        if not np.isfinite(values).all():
            name = names[np.argmin(np.isfinite(values))]
            raise DataError(f"The statistic {name!r} is not finite on the sample itself.")
        return names, values

    def _vector(self, parts: list[tuple[str, Any]]) -> Any:
        xp = self._xp
        return xp.concatenate([xp.ravel(xp.asarray(part, dtype=float)) for _, part in parts])


def _parts(result: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    if result is None:
        raise DataError("The statistic returned nothing.")
    if hasattr(result, "_asdict"):
        result = result._asdict()
    if isinstance(result, Mapping | pd.Series):
        for key, part in result.items():
            yield from _parts(part, f"{name}.{key}" if name else str(key))
    elif isinstance(result, tuple | list):
        for position, part in enumerate(result):
            yield from _parts(part, f"{name or 'statistic'}[{position}]")
    else:
        yield name or "statistic", result


def unit_derivatives(
    statistics: Callable[..., jax.Array], weights: np.ndarray, data: Any
) -> np.ndarray:
    """The Jacobian of ``statistics(weights, data)`` in the weights, a statistic at a time."""

    @jax.jit
    def jacobian(weights: jax.Array, data: Any) -> jax.Array:
        values, pull_back = jax.vjp(lambda weights: statistics(weights, data), weights)
        return jax.lax.map(lambda row: pull_back(row)[0], jnp.eye(len(values)))

    return np.asarray(jacobian(weights, data))
