"""Intervals for a function of the coefficients, by the delta method or by the bootstrap."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from jaxinfo.backend.compiling import compiled
from jaxinfo.errors import DataError, require_level
from jaxinfo.models.logit.estimates import Estimate
from jaxinfo.models.resampling.intervals import Draws, limits
from jaxinfo.models.resampling.results import Bootstrap
from jaxinfo.report.wald import wald_table
from jaxinfo.runtime.chunks import chunk_of, plan_chunks, run_chunks

_COLUMNS = ["estimate", "standard_error", "lower", "upper"]
_NUMBERS_AT_ONCE = 2**22


@compiled(static=["function", "batch"])
def _with_slopes(function: Callable, at: Any, arrays: Any, batch: int) -> tuple[Any, Any]:
    def flat(multipliers: jax.Array) -> jax.Array:
        return jnp.ravel(function(multipliers, *arrays))

    if jax.eval_shape(flat, at).size < len(at):
        values, pull = jax.vjp(flat, at)
        return values, jax.lax.map(lambda row: pull(row)[0], jnp.eye(len(values)), batch_size=batch)
    values, push = jax.linearize(flat, at)
    return values, jax.lax.map(push, jnp.eye(len(at)), batch_size=batch).T


@compiled(static=["function"])
def _at_each(function: Callable, rows: Any, arrays: Any) -> Any:
    return jax.vmap(lambda multipliers: jnp.ravel(function(multipliers, *arrays)))(rows)


def interval_table(
    estimate: Estimate,
    function: Callable,
    arrays: tuple,
    index: pd.Index,
    bootstrap: Bootstrap | None,
    level: float,
) -> pd.DataFrame:
    """For ``function(multipliers, *arrays)``, with the arrays held fixed."""
    require_level(level)
    numbers = max([1, *(np.size(part) for part in jax.tree.leaves(arrays))])
    arrays, batch = jax.device_put(arrays), max(1, _NUMBERS_AT_ONCE // numbers)
    values, slopes = jax.device_get(_with_slopes(function, estimate.multipliers, arrays, batch))
    if bootstrap is None:
        variances = np.maximum(np.sum(slopes @ estimate.covariance() * slopes, axis=1), 0)
        errors = pd.Series(np.sqrt(variances), index)
        return wald_table(pd.Series(values, index), errors, level)[_COLUMNS]
    rows, plan = _multipliers_of(bootstrap, estimate), plan_chunks(48 * numbers, None, cpu_lanes=16)

    def compute(first: int) -> Any:
        return _at_each(function, chunk_of(rows, first, plan.lanes), arrays)

    own = bootstrap._draws(None)
    draws = Draws(
        run_chunks(compute, range(len(rows)), plan, None), values, own.units, own.inflation
    )
    found = limits(draws, "widened" if own.inflation is None else "normal", level)
    return pd.DataFrame(
        dict(zip(_COLUMNS, [values, draws.standard_error, *found], strict=True)), index
    )


def _multipliers_of(bootstrap: Bootstrap, estimate: Estimate) -> np.ndarray:
    coefficients = estimate.coefficients
    if not (
        isinstance(bootstrap, Bootstrap)
        and np.array_equal(
            bootstrap._statistics["estimate"].reindex(coefficients.shown), estimate.values
        )
    ):
        raise DataError("`bootstrap` must be the result of this fit's own bootstrap().")
    table = bootstrap.replicates[coefficients.names].to_numpy()
    return np.where(np.isfinite(table), table, np.nan) @ coefficients.uncentring(-1).T
