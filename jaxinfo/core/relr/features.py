"""From inputs to features: powers and products, screened by |t| a block at a time.

With P inputs, feature (k − 1)·P + a is the kth power of input a, and 4P + a·P + b is the
product of inputs a and b.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxinfo.core.relr.likelihood import Sums, centred_ranks, column_sums
from jaxinfo.core.relr.units import Dependence

MAX_DEGREE = 4
_PAIR_BLOCK_NUMBERS = 2**17


class Inputs(NamedTuple):
    """P numeric inputs of n cases.

    Attributes:
        values: (n, P), zero where missing. The first columns may hold ordinal codes.
        observed: (n, P) ones and zeros, or None if nothing is missing.
        degrees: (P,) the highest power of each; 0 for padding.
        sources: (P,) inputs are paired if these differ; −1 for one that is never paired.
    """

    values: Any
    observed: Any
    degrees: Any
    sources: Any


class Scaling(NamedTuple):
    """How inputs are standardised: by the `ranks` of each ordinal one's levels, then linearly."""

    ranks: tuple[Any, ...]
    centres: Any
    inverse_scales: Any

    def apply(self, inputs: Inputs) -> Inputs:
        """The inputs, standardised."""
        values = (_ranked(inputs, self.ranks) - self.centres[None]) * self.inverse_scales[None]
        return inputs._replace(values=values * (1 if inputs.observed is None else inputs.observed))


class Screened(NamedTuple):
    """The features that pass.

    Attributes:
        ids: largest |t| first within each parity, with −1 for an empty place.
        reliabilities: for each, an estimate of the share of its t that is not noise.
    """

    ids: Any
    reliabilities: Any


def _ranked(inputs: Inputs, ranks: tuple[Array, ...]) -> Array:
    values = inputs.values
    for column, table in enumerate(ranks):
        present = 1 if inputs.observed is None else inputs.observed[:, column]
        values = values.at[:, column].set(table[values[:, column].astype(int)] * present)
    return values


def fit_scaling(inputs: Inputs, weights: Array, levels: tuple[int, ...]) -> Scaling:
    """Rank and standardise under these weights. `levels` counts each ordinal input's."""
    ranks = tuple(
        centred_ranks(
            inputs.values[:, column].astype(int),
            weights * (1 if inputs.observed is None else inputs.observed[:, column]) + 1e-300,
            count,
        )[0]
        for column, count in enumerate(levels)
    )
    sums = column_sums(_ranked(inputs, ranks), inputs.observed, weights, weights)
    return Scaling(ranks, *sums.standardisation())


def decode(ids: Any, count: int) -> tuple[Any, Any, Any]:
    """Each feature's first input, its second, and its power, which is 0 for a product."""
    single, pair = ids < MAX_DEGREE * count, ids - MAX_DEGREE * count
    first = single * (ids % count) + ~single * (pair // count)
    return first, ids % count, single * (ids // count + 1)


def expand(inputs: Inputs, ids: Array) -> tuple[Array, Array | None, Array]:
    """From standardised inputs: the features' values, where they are observed, and parities."""
    first, second, power = decode(ids, len(inputs.degrees))
    x, other, power = inputs.values[:, first], inputs.values[:, second], power[None]
    rest = jnp.where(power == 1, 1, other) * jnp.where(power > 2, x, 1) * jnp.where(power > 3, x, 1)
    observed = inputs.observed
    if observed is not None:
        observed = observed[:, first] * observed[:, second]
    return jnp.where(ids[None] >= 0, x * rest, 0), observed, power[0] % 2 == 0


def screen(
    inputs: Inputs,
    y: Array,
    weights: Array,
    dependence: Dependence | None,
    *,
    degree: int,
    pairs: bool,
    most: int,
    strict: bool,
) -> Screened:
    """Keep the `most` odd features of largest |t|, and as many even ones.

    Args:
        inputs: standardised.
        dependence: None for independent cases of equal weight.
        strict: a power or product must also have t² > 2 log(1 + how many there are), which
            is about the largest that noise alone would give.
    """
    count = len(inputs.degrees)
    powers = jnp.arange(1, degree + 1)[:, None]

    def t_of(values: Array) -> Array:
        sums = column_sums(values, inputs.observed, y, weights)
        if dependence is None:
            return sums.t()
        return sums.t(dependence.design_effects(dependence.correlations(values, inputs.observed)))

    t = jnp.stack([t_of(inputs.values**k) for k in range(1, degree + 1)])
    exists = (powers <= inputs.degrees[None]) & (t != 0)
    linear = exists[0].sum()
    bars = 2 * jnp.log1p(jnp.where(powers == 1, linear, exists[1:].sum())) * jnp.ones_like(t)
    squares = jnp.where(exists & ((powers == 1) | (t**2 > bars * strict)), t**2, -1)
    ids = jnp.arange(t.size).reshape(t.shape)
    odd, even = (
        _largest(most, *(table[parity::2].ravel() for table in (squares, ids, bars)))
        for parity in (0, 1)
    )
    if pairs:
        room = min(most, count * (count + 3) // 2)
        even = _with_pairs(even, inputs, y, weights, dependence, room, strict)
    kept, ids, bars = (jnp.concatenate(both) for both in zip(odd, even, strict=True))
    # James and Stein's factor suits many weak effects; the other spares a few strong ones.
    common = 1 - linear / jnp.maximum(jnp.sum(t[0] ** 2), 1)
    reliabilities = jnp.maximum(jnp.maximum(common, 0.05), 1 - (bars / kept) ** 2)
    order = jnp.argsort(kept < 0, stable=True)
    return Screened(jnp.where(kept < 0, -1, ids)[order], reliabilities[order])


def _largest(most: int, squares: Array, *others: Array) -> tuple[Array, ...]:
    # Float32 is quicker to search, and makes ties of features that differ only by rounding.
    order = jax.lax.top_k(squares.astype(jnp.float32), min(most, len(squares)))[1]
    return tuple(values[order] for values in (squares, *others))


def _with_pairs(
    best: tuple[Array, ...],
    inputs: Inputs,
    y: Array,
    weights: Array,
    dependence: Dependence | None,
    most: int,
    strict: bool,
) -> tuple[Array, ...]:
    x, observed, sources = inputs.values, inputs.observed, inputs.sources
    count = len(sources)
    rows = min(count, max(1, _PAIR_BLOCK_NUMBERS // count))
    alike = jnp.searchsorted(jnp.sort(sources), sources, "right")
    bar = 2 * jnp.log1p(jnp.sum(count - alike, where=sources >= 0).astype(x.dtype))
    squared = x**2
    within = None if dependence is None else dependence.correlations(x, observed)

    def design_effects(first: Array, second: Array) -> Array | float:
        if dependence is None or within is None:
            return 1.0
        # Exact for unrelated inputs, and it needs no pass over the people for each pair.
        return dependence.design_effects(within[first] * within[second])

    def merge(block: Array, best: tuple[Array, ...]) -> tuple[Array, ...]:
        first, second = (block * rows + jnp.arange(rows))[:, None], jnp.arange(count)[None]

        def crossed(table: Array | None, by_case: Array) -> Array:
            if table is None:
                return by_case.sum()
            return (table[:, first[:, 0]].T * by_case[None]) @ table

        sums = Sums(
            crossed(observed, weights),
            crossed(x, weights),
            crossed(squared, weights),
            crossed(observed, weights * y),
            crossed(observed, weights * y**2),
            crossed(x, weights * y),
        )
        squares = sums.t(design_effects(first, second)) ** 2
        mine, theirs = sources[first], sources[second]
        allowed = (first < second) & (mine != theirs) & (mine >= 0) & (theirs >= 0)
        squares = jnp.where(allowed & (squares > bar * strict), squares, -1)
        found = (squares, (MAX_DEGREE + first) * count + second, jnp.full_like(squares, bar))
        return _largest(most, *(jnp.append(*both) for both in zip(best, found, strict=True)))

    empty = tuple(jnp.pad(part, (0, most - len(part)), constant_values=-1) for part in best)
    return jax.lax.fori_loop(0, -(-count // rows), merge, empty)
