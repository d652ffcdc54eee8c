"""Vasicek's (1976) entropy of a continuous sample, and his test of fit to an ME family."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import digamma

from jaxinfo.backend.compiling import compiled
from jaxinfo.errors import DataError, require_count, unknown_name
from jaxinfo.measures.calling import as_arrays, in_base, is_concrete, require
from jaxinfo.measures.families import Exponential, Normal
from jaxinfo.measures.labels import paired_by_index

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
    sample: Any,
    weights: Any = None,
    base: float | None = None,
    *,
    window: int | None = None,
    corrected: bool = True,
) -> Array:
    """The entropy of the density that a sample, along the last axis, came from.

    Vasicek's estimate is the mean of log(n (x₍ᵢ₊ₘ₎ − x₍ᵢ₋ₘ₎)/2m) over the sorted sample.

    Args:
        weights: how often each value was drawn, as `ji.bootstrap` passes them.
        window: m; by default half the cube root of n and at least 2, or √n if not `corrected`.
        corrected: remove the bias of the logarithm and of the windows that the ends cut short
            (Wieczorkowski and Grzegorzewski), and the bias that resampling adds.
    """
    sample, weights = map(as_arrays, paired_by_index(sample, weights))
    sample, plain_window = _checked(sample, window, 1 / 2)
    if weights is not None:
        if weights.shape[-1:] != sample.shape[-1:]:
            raise DataError("The sample and its weights must be arrays of one length.")
        require((weights >= 0).all() & (weights.sum(-1) > 0), "Weights must be counts of cases.")
    if not corrected:
        estimate = _entropy(sample, weights, plain_window, base)
    else:
        estimate = _corrected_entropy(sample, weights, window, plain_window, base)
    require(estimate > -math.inf, _TIES)
    return estimate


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
    logs = jnp.log(_spacings(ordered, window) * size / (2 * window))
    return in_base(jnp.mean(logs, axis=-1), base)


def _spacings(ordered: Array, window: int) -> Array:
    ends = jnp.pad(ordered, [(0, 0)] * (ordered.ndim - 1) + [(window, window)], mode="edge")
    return ends[..., 2 * window :] - ends[..., : -2 * window]


@compiled(static=["tie_window"])
def _corrected_entropy(
    sample: Array, weights: Array | None, window: int | None, tie_window: int, base: float | None
) -> Array:
    """The mean of log(spacing) − ψ(cases in it) + ψ(n + 1), which is exact for a uniform density.

    A spacing always runs between the sample's own values, and weights change only the cases that
    it holds, so a value drawn twice makes no gap of zero. Ties are taken to come from rounding,
    unless they fill a `tie_window`, which gives −inf.
    """
    size = sample.shape[-1]
    ranks = jnp.arange(size)

    def one(values: Array, weights: Array) -> Array:
        order = jnp.argsort(values)
        values, counts = values[order], weights[order].astype(values.dtype)
        counts *= jnp.maximum(1, jnp.sum(counts > 0) / counts.sum())  # shares become counts
        total = counts.sum()
        cases = jnp.maximum(jnp.cbrt(total) / 2, 2)
        reach = jnp.round(cases * size / total).astype(int) if window is None else window
        rises = jnp.diff(values) > 0
        first_tie = jax.lax.cummax(jnp.where(jnp.append(True, rises), ranks, 0))
        last_tie = jax.lax.cummin(jnp.where(jnp.append(rises, True), ranks, size), reverse=True)
        low = jnp.maximum(jnp.minimum(ranks - reach, first_tie - 1), 0)
        high = jnp.minimum(jnp.maximum(ranks + reach, last_tie + 1), size - 1)
        below = jnp.pad(jnp.cumsum(counts), (1, 0))
        middles = (below[first_tie] + below[last_tie + 1]) / 2
        held = jnp.where(counts > 0, middles[high] - middles[low], 1)
        # Neighbours' weights differ by the noise of resampling, which biases the logarithm
        # by about 1/2k when a spacing holds k other cases.
        noise = jnp.minimum(jnp.sum(jnp.diff(counts) ** 2) / (2 * total), 1)
        logs = jnp.log(values[high] - values[low]) - digamma(held)
        logs += noise / (2 * jnp.maximum(held - 1, 1))
        estimate = counts @ logs / total + digamma(total + 1)
        return jnp.where(_spacings(values, tie_window).min() > 0, estimate, -jnp.inf)

    weights = jnp.ones(size, sample.dtype) if weights is None else weights
    return in_base(jnp.vectorize(one, signature="(n),(n)->()")(sample, weights), base)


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
