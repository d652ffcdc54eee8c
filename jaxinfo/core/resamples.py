"""Resampling schemes as pure functions from a replicate's number to its unit weights."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxinfo.backend.compiling import compiled
from jaxinfo.backend.threads import on_cpu
from jaxinfo.core.design import Design, feature_sums
from jaxinfo.core.draws import count_picks, integers_below, replicate_keys, uniforms

# On a CPU, counting is fastest while the tables being filled stay in the first-level cache.
_CPU_BATCH_NUMBERS = 2**13


class Urn(NamedTuple):
    """Drawing with replacement.

    Attributes:
        draws: how many are made.
        owners: the unit that each ball stands for, or None if each is its own. A unit with a
            frequency has several.
        starts, sizes: for each draw, its stratum's run of balls; None without strata.
        scales: what each unit's count is multiplied by; None for 1.
    """

    draws: Any
    owners: Any = None
    starts: Any = None
    sizes: Any = None
    scales: Any = None

    def weights(self, key: Array, size: int) -> Array:
        """How often each of `size` units is drawn."""
        positions = jnp.arange(size if self.owners is None else len(self.owners))
        if self.starts is None:
            picks = integers_below(key, positions, self.draws)
        else:
            picks = self.starts + integers_below(key, positions, self.sizes)
        if self.owners is None:
            # No one of n units is drawn 256 times in n draws, and bytes are quick to move.
            return count_picks(picks, self.draws, size).astype(jnp.uint8)
        counts = count_picks(self.owners[picks], self.draws, size)
        return counts if self.scales is None else counts * self.scales


class Runs(NamedTuple):
    """Moving blocks of `length` consecutive units. They wrap round, so that no end is rarer."""

    units: Any
    length: Any

    def weights(self, key: Array, size: int) -> Array:
        """How often each of `size` units is drawn."""
        run, offset = jnp.divmod(jnp.arange(size, dtype=jnp.int32), self.length)
        picks = (integers_below(key, run, self.units) + offset) % self.units
        return count_picks(picks, self.units, size)


class Dirichlet(NamedTuple):
    """Rubin's Bayesian bootstrap.

    Attributes:
        units: how many there are.
        shapes: each unit's frequency, or None if all are 1.
    """

    units: Any
    shapes: Any = None

    def weights(self, key: Array, size: int) -> Array:
        """Positive weights with the sample's total."""
        positions = jnp.arange(size, dtype=jnp.int32)
        if self.shapes is None:
            raw, total = -jnp.log(uniforms(key, positions)), self.units
        else:
            keys = jax.lax.bitcast_convert_type(replicate_keys(key, positions), jnp.uint32)
            gamma = jax.vmap(jax.random.gamma)
            raw = gamma(jax.random.wrap_key_data(keys, impl="threefry2x32"), self.shapes)
            total = self.shapes.sum()
        raw = jnp.where(positions < self.units, raw, 0)
        return raw * total / raw.sum()


@compiled(static=["lanes", "size"])
def draw_weights(
    scheme: Urn | Runs | Dirichlet, seed: Array, first: Array, *, lanes: int, size: int
) -> Array:
    """Unit weights for `lanes` replicates from number `first`, (lanes, size).

    Args:
        seed: a uint64.
        size: the number of units, padding included. Padding gets zero weight.
    """
    return _map_lanes(lambda key: scheme.weights(key, size), seed, first, lanes, size)


@compiled(static=["lanes"])
def simulated_sums(
    fitted: Design, owners: Array, weights: Array, seed: Array, first: Array, *, lanes: int
) -> Array:
    """Σ w·x over choices simulated from a model, for `lanes` replicates, (lanes, K).

    Args:
        fitted: the design, with the model's log-probabilities as its prior.
        owners, weights: for each choice to simulate, its case and its weight.
    """

    def one(key: Array) -> Array:
        return feature_sums(_simulate(fitted.log_prior, owners, weights, key), fitted)

    return _map_lanes(one, seed, first, lanes, len(owners) * fitted.log_prior.shape[1])


@compiled()
def simulated_mass(
    log_p: Array, owners: Array, weights: Array, seed: Array, number: Array
) -> Array:
    """(n, J) the weighted choices behind one replicate of `simulated_sums`."""
    return _simulate(log_p, owners, weights, replicate_keys(seed, number))


def _simulate(log_p: Array, owners: Array, weights: Array, key: Array) -> Array:
    cumulative = jnp.cumsum(jnp.exp(log_p), axis=1)[owners]
    level = uniforms(key, jnp.arange(len(owners))) * cumulative[:, -1]
    choices = jnp.sum(cumulative[:, :-1] < level[:, None], axis=1)
    return jnp.zeros_like(log_p).at[owners, choices].add(weights)


@compiled(static=["lanes"])
def sign_flipped_sums(terms: Array, seed: Array, first: Array, *, lanes: int) -> Array:
    """Sums of the rows of `terms`, each with a random sign, for `lanes` replicates."""

    def one(key: Array) -> Array:
        return jnp.sign(uniforms(key, jnp.arange(len(terms))) - 0.5) @ terms

    return _map_lanes(one, seed, first, lanes, len(terms))


def map_replicates(one: Callable[[Array], Any], inputs: Array, numbers: int) -> Any:
    """`vmap`, but on a CPU in batches that keep `numbers` per replicate in cache."""
    batch = len(inputs)
    if on_cpu():
        batch = min(batch, 1 << max(1, _CPU_BATCH_NUMBERS // numbers).bit_length() - 1)
    return jax.lax.map(one, inputs, batch_size=batch if batch > 1 else None)


def _map_lanes(
    one: Callable[[Array], Array], seed: Array, first: Array, lanes: int, numbers: int
) -> Array:
    return map_replicates(one, replicate_keys(seed, first + jnp.arange(lanes)), numbers)
