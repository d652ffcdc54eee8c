"""Entropy, divergence and Fisher information of densities."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxinfo.backend.compiling import compiled, keeping_float64
from jaxinfo.backend.functions import Traced
from jaxinfo.errors import DataError
from jaxinfo.measures.calling import as_arrays, in_base, require
from jaxinfo.measures.quadrature import beyond_the_nodes, discretise
from jaxinfo.measures.shannon import mean_under

REAL_LINE = (-math.inf, math.inf)
_NOT_A_DENSITY = (
    "The density does not add up to 1 over its support. Check its normalising constant and the "
    "interval; a second, narrow peak may also be missed."
)


def differential_entropy(
    density: Any, base: float | None = None, *, interval: tuple[Any, Any] = REAL_LINE
) -> Array:
    """−∫ f log f, for a family such as ``Normal(0, 2)``, or by quadrature.

    Args:
        density: a family, or a JAX function that gives the normalised log-density at a number.
        interval: the support of such a function.

    >>> round(float(differential_entropy(lambda x: -x, interval=(0, math.inf))), 9)
    1.0
    """
    return _of_densities((density,), base, interval)


def differential_divergence(
    density: Any, other: Any, base: float | None = None, *, interval: tuple[Any, Any] = REAL_LINE
) -> Array:
    """∫ f log(f/g), for two members of one family, or for two log-densities."""
    if not (type(density) is type(other) or (callable(density) and callable(other))):
        raise DataError("Give two members of one family, or two log-density functions.")
    return _of_densities((density, other), base, interval)


def fisher_information(
    log_density: Callable[[Any, Any], Array],
    parameters: Any,
    *,
    interval: tuple[Any, Any] = REAL_LINE,
    outcomes: Any = None,
    samples: Any = None,
) -> Array:
    """The covariance of the score of ``log_density(x, parameters)``: the curvature of KL.

    The mean is taken by quadrature over `interval`, unless there are `outcomes` or `samples`.

    Args:
        parameters: a number, or a vector, which gives a matrix.
        outcomes: every value of a discrete x, along the first axis.
        samples: draws of x from the density, of any dimension.

    >>> bernoulli = lambda x, p: jnp.log(jnp.where(x == 1, p, 1 - p))
    >>> round(float(fisher_information(bernoulli, 0.2, outcomes=[0, 1])), 9)
    6.25
    """
    parameters = as_arrays(parameters) * 1.0
    points = as_arrays(samples if outcomes is None else outcomes)

    @keeping_float64
    def integrate(parameters: Array, interval: tuple, points: Array | None) -> tuple[Array, Array]:
        function = Traced.of(log_density, 1.0 if points is None else points[0], parameters)
        return _fisher(function, parameters, interval, points, outcomes is None)

    found, total = integrate(parameters, interval, points)
    require(_is_one(total), _NOT_A_DENSITY)
    return found


def _is_one(total: Any) -> Any:
    return abs(total - 1) < (1e-5 if total.dtype.itemsize == 8 else 1e-3)


def _of_densities(densities: tuple[Any, ...], base: float | None, interval: tuple) -> Array:
    if callable(densities[0]):

        @keeping_float64
        def integrate(interval: tuple, base: float | None) -> tuple[Array, Array]:
            return _by_quadrature([Traced.of(f, 1.0) for f in densities], interval, base)

        found, total = integrate(interval, base)
        require(_is_one(total), _NOT_A_DENSITY)
        return found
    if not hasattr(densities[0], "_entropy"):
        raise DataError("Give one of the families of ji.measures, or a JAX log-density function.")
    found, valid = _in_closed_form(tuple(map(as_arrays, densities)), base)
    require(valid, "Scales, rates and shapes must be positive, and a covariance positive definite.")
    return found


@compiled()
def _in_closed_form(families: tuple[Any, ...], base: float | None) -> tuple[Array, Array]:
    first, *others = families
    valid = jnp.stack([jnp.all(family._valid()) for family in families])
    return in_base(first._divergence(*others) if others else first._entropy(), base), valid


@compiled()
def _by_quadrature(
    functions: list[Traced], interval: tuple, base: float | None
) -> tuple[Array, Array]:
    points, mass = discretise(functions[0], *interval)
    own, *others = (jax.vmap(function)(points) for function in functions)
    values = own - others[0] if others else -own
    found = mean_under(mass, values) / mass.sum() + beyond_the_nodes(mass, values)
    return jnp.where(_is_one(mass.sum()), in_base(found, base), jnp.nan), mass.sum()


@compiled(static=["sampled"])
def _fisher(
    function: Traced, parameters: Array, interval: tuple, points: Array | None, sampled: bool
) -> tuple[Array, Array]:
    if points is None:
        points, mass = discretise(lambda x: function(x, parameters), *interval)
    elif sampled:
        mass = jnp.full(len(points), 1 / len(points), parameters.dtype)
    else:
        mass = jnp.exp(jax.vmap(function, (0, None))(points, parameters))
        points = points[jnp.where(mass > 0, jnp.arange(len(mass)), jnp.argmax(mass))]
    scores = jax.vmap(jax.jacfwd(function, 1), (0, None), -1)(points, parameters)
    found = jnp.tensordot(scores * jnp.expand_dims(mass, range(parameters.ndim)), scores, (-1, -1))
    return jnp.where(_is_one(mass.sum()), found / mass.sum(), jnp.nan), mass.sum()
