"""Intervals for ratios of sums over cases, by the delta method or by the bootstrap."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array
from scipy import special

from jaxinfo.backend.compiling import compiled
from jaxinfo.data.sampling import sum_by
from jaxinfo.errors import DataError, require_level
from jaxinfo.families.protocol import Family
from jaxinfo.inference.errors import Errors, pooled_freedom
from jaxinfo.models.logit.estimates import Estimate
from jaxinfo.models.logit.replicates import LogitSource
from jaxinfo.models.policy.sums import Sums
from jaxinfo.models.resampling.intervals import Draws, limits
from jaxinfo.models.resampling.results import Bootstrap
from jaxinfo.runtime.chunks import chunk_of, plan_chunks, run_chunks

_COLUMNS = ["estimate", "standard_error", "lower", "upper"]
_NUMBERS_AT_ONCE = 2**22

type Combine = Callable[[list[np.ndarray]], np.ndarray]


class Formula(NamedTuple):
    """One of the functions of `sums` with its options, as a static argument."""

    function: Callable[..., Sums]
    options: frozendict[str, bool] = frozendict()

    def __call__(self, *arguments: Any) -> Sums:
        parts = jnp.broadcast_arrays(*self.function(*arguments, **self.options))
        return parts[0].ravel(), parts[1].ravel()


class Ratio(NamedTuple):
    """Some quantities, with the arguments of their formula.

    Attributes:
        sampled: the cases are the fit's own, so their mean has a sampling error too.
    """

    formula: Formula
    weights: np.ndarray
    by_case: Any
    reading: np.ndarray | None = None
    sampled: bool = False

    @property
    def numbers(self) -> int:
        """The size of the arrays by case."""
        return max([1, *(np.size(part) for part in jax.tree.leaves(self.by_case))])


def _joined(parts: list[np.ndarray]) -> np.ndarray:
    return np.concatenate(parts, axis=-1)


@dataclass(frozen=True)
class Quantities:
    """Ratios at a model's parameters, combined linearly along their last axis.

    Attributes:
        estimate: None for a model that has no sample with it.
        price: the reading of the coefficient that every ratio is divided by, if there is one.
    """

    family: Family
    theta: np.ndarray
    errors: Errors
    estimate: Estimate | None
    ratios: Sequence[Ratio]
    combine: Combine = _joined
    price: np.ndarray | None = None

    def table(self, index: pd.Index, bootstrap: Bootstrap | None, level: float) -> pd.DataFrame:
        """Each one's ``estimate``, ``standard_error``, ``lower`` and ``upper``."""
        require_level(level)
        columns = (
            self._by_delta(level) if bootstrap is None else self._by_replicates(bootstrap, level)
        )
        return pd.DataFrame(dict(zip(_COLUMNS, [self._values, *columns], strict=True)), index)

    @functools.cached_property
    def _linearised(self) -> list[tuple[np.ndarray, ...]]:
        return [
            jax.device_get(
                _with_slopes(
                    *self._static(r), self.theta, *r[1:4], max(1, _NUMBERS_AT_ONCE // r.numbers)
                )
            )
            for r in self.ratios
        ]

    @property
    def _values(self) -> np.ndarray:
        return self.combine([values for values, _, _ in self._linearised])

    @property
    def _slopes(self) -> np.ndarray:
        return np.nan_to_num(self.combine([slopes.T for _, _, slopes in self._linearised]).T)

    def _static(self, ratio: Ratio) -> tuple[Formula, Family]:
        return ratio.formula, self.family

    def _by_delta(self, level: float) -> tuple[np.ndarray, ...]:
        variances, freedom = self.errors.variances(self._slopes), self.errors.freedom(self._slopes)
        if self.estimate is not None and any(ratio.sampled for ratio in self.ratios):
            own, shared = self._case_variances(self.estimate)
            freedom = pooled_freedom([(variances, freedom), (own, self.estimate.freedom_of_a_mean)])
            variances = np.maximum(variances + own + shared, 0)
        errors = np.where(np.isnan(freedom + self._values), np.nan, np.sqrt(variances))
        critical = special.stdtrit(freedom, (1 + level) / 2)
        if self.price is None:
            return errors, self._values - critical * errors, self._values + critical * errors
        # Fieller's limits, since a ratio is far from normal unless its denominator is precise.
        price, spread = self.price @ self.theta, self.errors.covariance @ self.price
        room = 1 - critical**2 * (self.price @ spread) / price**2
        lean = -(critical**2) * (self._slopes @ spread) / price
        with np.errstate(invalid="ignore", divide="ignore"):
            reach = np.sqrt(lean**2 + room * (critical * errors) ** 2) * [[-1], [1]]
            ends = np.where(room <= 0, [[-np.inf], [np.inf]], (lean + reach) / room)
        return errors, *(self._values + ends)

    def _case_variances(self, estimate: Estimate) -> tuple[np.ndarray, np.ndarray]:
        """The variance from which cases were sampled, and twice its covariance with the fit's."""
        sampling, size = estimate.sample.sampling, len(self._values)
        # Under the model, scores have a mean of zero whatever the attributes.
        robust = estimate.default_kind != "hessian"
        influences = np.concatenate(list(estimate.influences())) if robust else None

        def blocks() -> Iterator[np.ndarray]:
            for run, terms in self._case_terms(estimate):
                yield terms if influences is None else np.hstack([terms, influences[run]])

        own, shared = np.zeros(size), np.zeros(size)
        for units in sampling.unit_rows(blocks()):
            own += np.einsum("us,us->s", units[:, :size], units[:, :size])
            if robust:
                shared += 2 * np.sum(units[:, :size].T @ units[:, size:] * self._slopes, axis=1)
        return own, shared

    def _case_terms(self, estimate: Estimate) -> Iterator[tuple[slice, np.ndarray]]:
        """Each sampled case's influence on the quantities, at fixed parameters."""
        sample, units = estimate.sample, estimate.sample.units
        factors = (1 - units.shares[units.owner]) ** -units.power * (sample.origins >= 0)
        scales = [self._scales(ratio, estimate) for ratio in self.ratios]
        step = max(1, min(len(sample.base), _NUMBERS_AT_ONCE // 8 // len(self._values)))
        for first in range(0, len(sample), step):
            run, rows = slice(first, first + step), chunk_of(sample.origins, first, step)
            parts = []
            for ratio, scale, (values, totals, _) in zip(
                self.ratios, scales, self._linearised, strict=True
            ):
                parts.append(np.zeros((step, len(values))))
                if ratio.sampled:
                    some = jax.tree.map(lambda by_case, rows=rows: by_case[rows], ratio.by_case)
                    terms = _of_each_case(
                        *self._static(ratio), self.theta, some, ratio.reading, values, totals
                    )
                    parts[-1] = np.nan_to_num(terms) * scale[rows, None]
            yield run, self.combine(parts)[: len(sample) - first] * factors[run, None]

    def _scales(self, ratio: Ratio, estimate: Estimate) -> np.ndarray:
        """What each of a ratio's cases weighs, per unit of its weight in the fit."""
        if not ratio.sampled:
            return np.zeros(0)
        fitted = _by_origin(estimate, estimate.sample.sampling.case_weights[None], ratio)[0]
        return np.divide(ratio.weights, fitted, out=np.zeros_like(fitted), where=fitted > 0)

    def _by_replicates(self, bootstrap: Bootstrap, level: float) -> tuple[np.ndarray, ...]:
        estimate, source = self.estimate, getattr(bootstrap, "_source", None)
        if not (
            estimate is not None
            and isinstance(source, LogitSource)
            and np.array_equal(source.estimate.values, estimate.values)
        ):
            raise DataError("`bootstrap` must be the result of this fit's own bootstrap().")
        thetas, onward = source.parameters(len(bootstrap))
        values = self._at(thetas, source, bootstrap.seed)
        if (failed := (onward != 0).any(axis=1)).any():
            # A failure spoils only the quantities that still move as its parameters run on.
            errors = np.sqrt(np.diag(self.errors.covariance))
            drift = (
                self._at(
                    thetas + np.where(np.isnan(onward), errors, onward), source, bootstrap.seed
                )
                - values
            )
            spread = np.sqrt(self.errors.variances(self._slopes)) + 1e-9 * np.abs(self._values)
            lost = np.where(
                np.isnan(onward).any(axis=1)[:, None], np.nan, np.copysign(np.inf, drift)
            )
            values = np.where(failed[:, None] & ~(np.abs(drift) <= spread / 2), lost, values)
        if self.price is not None:
            # Beyond a price of zero a ratio comes back from the other infinity.
            crossed = (thetas @ self.price >= 0)[:, None] & ~np.isclose(values, self._values)
            values = np.where(crossed, np.copysign(np.inf, -values), values)
        binding = source.binding
        allowance = binding.allowance._replace(freedom=source.freedom_of(self._slopes))
        draws = Draws(values, self._values, allowance, binding.inflation)
        method = "widened" if binding.inflation is None else "normal"
        return draws.standard_error, *limits(draws, method, level)

    def _at(self, thetas: np.ndarray, source: LogitSource, seed: int) -> np.ndarray:
        """The quantities at each replicate's parameters, over its own resample of the cases."""
        estimate, binding = source.estimate, source.binding
        plan = plan_chunks(48 * max(ratio.numbers for ratio in self.ratios), None, cpu_lanes=16)
        ratios = [r._replace(by_case=jax.device_put(r.by_case)) for r in self.ratios]
        scales = [self._scales(ratio, estimate) for ratio in ratios]

        def compute(first: int) -> np.ndarray:
            some, parts = chunk_of(thetas, first, plan.lanes), []
            for ratio, scale in zip(ratios, scales, strict=True):
                weights = np.broadcast_to(ratio.weights, (plan.lanes, len(ratio.weights)))
                if ratio.sampled:
                    drawn = np.asarray(binding.resampler.weights(seed, first, plan.lanes))
                    by_case = binding.case_weights(drawn, len(estimate.sample.base))
                    weights = np.where(
                        scale > 0, scale * _by_origin(estimate, by_case, ratio), weights
                    )
                parts.append(np.asarray(_at_each(*self._static(ratio), some, weights, *ratio[2:4])))
            return self.combine(parts)

        return run_chunks(compute, range(len(thetas)), plan, None)


def _by_origin(estimate: Estimate, weights: np.ndarray, ratio: Ratio) -> np.ndarray:
    """Rows of weights of the fit's cases, as weights of the table's cases."""
    origins = estimate.sample.origins
    counted = (origins >= 0).astype(float)
    return sum_by(np.maximum(origins, 0), weights.T[: len(origins)], counted, len(ratio.weights)).T


@compiled(static=["formula", "family", "batch"])
def _with_slopes(
    formula: Formula,
    family: Family,
    theta: Array,
    weights: Array,
    by_case: Any,
    reading: Array,
    batch: int,
) -> tuple[Array, Array, Array]:
    """The ratios, their denominators and their Jacobian, by whichever mode is cheaper."""

    def ratios(theta: Array) -> tuple[Array, Array]:
        numerators, denominators = formula(family, theta, weights, by_case, reading)
        return numerators / denominators, denominators

    if jax.eval_shape(ratios, theta)[0].size < len(theta):
        values, pull, totals = jax.vjp(ratios, theta, has_aux=True)
        rows = jax.lax.map(lambda row: pull(row)[0], jnp.eye(len(values)), batch_size=batch)
        return values, totals, rows
    values, push, totals = jax.linearize(ratios, theta, has_aux=True)
    return values, totals, jax.lax.map(push, jnp.eye(len(theta)), batch_size=batch).T


@compiled(static=["formula", "family"])
def _of_each_case(
    formula: Formula,
    family: Family,
    theta: Array,
    by_case: Any,
    reading: Array,
    values: Array,
    totals: Array,
) -> Array:
    """(n, S) the ratios' derivatives in each case's weight."""

    def one(case: Any) -> Array:
        alone = jax.tree.map(lambda part: part[None], case)
        numerators, denominators = formula(family, theta, jnp.ones(1), alone, reading)
        return (numerators - values * denominators) / totals

    return jax.vmap(one)(by_case)


@compiled(static=["formula", "family"])
def _at_each(
    formula: Formula, family: Family, thetas: Array, weights: Array, by_case: Any, reading: Array
) -> Array:
    """(lanes, S) the ratios at each row of parameters and weights."""
    return jax.vmap(lambda *own: jnp.divide(*formula(family, *own, by_case, reading)))(
        thetas, weights
    )
