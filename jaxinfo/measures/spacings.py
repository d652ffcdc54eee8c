"""Vasicek's (1976) entropy of a continuous sample, and his test of fit to an ME family."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxinfo.backend.compiling import compiled
from jaxinfo.errors import DataError, require_count, unknown_name
from jaxinfo.measures.calling import as_arrays, in_base, is_concrete, require
from jaxinfo.measures.families import Exponential, Normal

# For each: how to draw from it, and the greatest entropy that a sample's moments or range allow.
_FAMILIES = {
    "normal": (jax.random.normal, lambda x: Normal(0.0, x.std(axis=-1))._entropy()),
    "exponential": (jax.random.exponential, lambda x: Exponential(1 / x.mean(axis=-1))._entropy()),
    "uniform": (jax.random.uniform, lambda x: jnp.log(jnp.ptp(x, axis=-1))),
}
_TIES = "The sample has too many ties for this `window`. Widen it, or treat the values as labels."


class VasicekTest(NamedTuple):
    """The family's entropy less the sample's, and how often the family itself gives as much."""

    statistic: Array
    p_value: Array


def vasicek_entropy(
    sample: Any, weights: Any = None, base: float | None = None, *, window: int | None = None
) -> Array:
    """The mean of log(n (x₍ᵢ₊ₘ₎ − x₍ᵢ₋ₘ₎)/2m) over the sorted sample, along the last axis.

    Args:
        weights: how often each value was drawn, as `ji.bootstrap` passes them.
        window: m; by default √n.
    """
    sample, window = _checked(sample, window, 1 / 2)
    found = _entropy(sample, as_arrays(weights), window, base)
    require(found > -math.inf, _TIES)
    return found


def vasicek_test(
    sample: Any,
    family: str = "normal",
    *,
    window: int | None = None,
    replicates: int = 1999,
    seed: int = 0,
) -> VasicekTest:
    """Test whether a sample has as much entropy as the ME family with its moments.

    The statistic does not depend on the family's parameters, so its simulated p-value is exact.

    Args:
        family: ``"normal"``, ``"exponential"`` or ``"uniform"``.
        window: by default the cube root of n.
    """
    if family not in _FAMILIES:
        raise unknown_name("family", family, _FAMILIES)
    sample, window = _checked(sample, window, 1 / 3)
    require(family != "exponential" or sample >= 0, "An exponential sample cannot be negative.")
    found = _test(sample, seed, family, window, require_count(replicates, "replicates"))
    require(found.statistic < math.inf, _TIES)
    return found


def _checked(sample: Any, window: int | None, power: float) -> tuple[Any, int]:
    sample = as_arrays(sample) * 1.0
    if is_concrete(sample):
        require(np.isfinite(sample), "The sample has missing or infinite values.")
    size = sample.shape[-1] if sample.ndim else 0
    if window is None:
        window = max(1, min(round(size**power), (size - 1) // 2))
    if not 2 * require_count(window, "window") < size:
        raise DataError(f"A window of {window} needs more than {2 * window} values, not {size}.")
    return sample, window


@compiled(static=["window"])
def _entropy(sample: Array, weights: Array | None, window: int, base: float | None) -> Array:
    size = sample.shape[-1]

    def resampled(values: Array, weights: Array) -> Array:
        order = jnp.argsort(values)
        shares = jnp.cumsum(weights[order]) / weights.sum()
        return values[order][jnp.searchsorted(shares, (jnp.arange(size) + 0.5) / size)]

    if weights is None:
        ordered = jnp.sort(sample)
    else:
        ordered = jnp.vectorize(resampled, signature="(n),(n)->(n)")(sample, weights)
    ends = jnp.pad(ordered, [(0, 0)] * (ordered.ndim - 1) + [(window, window)], mode="edge")
    spacings = ends[..., 2 * window :] - ends[..., : -2 * window]
    return in_base(jnp.mean(jnp.log(spacings * size / (2 * window)), axis=-1), base)


@compiled(static=["family", "window", "replicates"])
def _test(sample: Array, seed: int, family: str, window: int, replicates: int) -> VasicekTest:
    draw, greatest = _FAMILIES[family]

    def shortfall(x: Array) -> Array:
        return greatest(x) - _entropy(x, None, window, None)

    size, keys = sample.shape[-1], jax.random.split(jax.random.key(seed), replicates)
    simulated = jax.lax.map(
        lambda key: shortfall(draw(key, (size,), dtype=sample.dtype)),  # type: ignore[operator]
        keys,
        batch_size=max(1, 2**18 // size),
    )
    statistic = shortfall(sample)
    larger = replicates - jnp.searchsorted(jnp.sort(simulated), statistic)
    return VasicekTest(statistic, ((1 + larger) / (1 + replicates)).astype(sample.dtype))
