"""The bootstrap of a statistic that the user writes."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from jaxinfo.backend.compiling import compiled
from jaxinfo.backend.functions import Traced
from jaxinfo.backend.precision import in_float64
from jaxinfo.core.resamples import map_replicates
from jaxinfo.data.frames import Frame
from jaxinfo.data.layouts import naming
from jaxinfo.data.predictions import by_case
from jaxinfo.data.sampling import read_sampling
from jaxinfo.errors import DataError, listing
from jaxinfo.measures.labels import paired_by_index
from jaxinfo.models.resampling.binding import Binding, Population, bind
from jaxinfo.models.resampling.results import Bootstrap, Kind, run_bootstrap
from jaxinfo.models.resampling.statistics import Flattened, unit_derivatives
from jaxinfo.runtime.chunks import OnEachDevice, Plan, plan_chunks, run_chunks

_MOST_DIFFERENCED_UNITS = 20_000


@in_float64
def bootstrap(
    statistic: Callable[[Any, Any], Any],
    data: Any,
    replicates: int | None = None,
    *,
    seed: int = 0,
    scheme: Any = None,
    frequencies: Any = None,
    memory: float | None = None,
    progress: bool | None = None,
) -> Bootstrap:
    """Bootstrap ``statistic(data, weights)``, where `weights` says how often each row was drawn.

    A statistic written with `jax.numpy` is compiled, and gets a table as a dict of its numeric
    columns. Any other is called once per replicate with the data as given, which is slower.

    Args:
        statistic: returns a number, an array, or a tuple or dict of them.
        data: a table, an array, or a tuple or dict of arrays, with cases along the first axis.
        replicates, seed, scheme, memory, progress: as for `LogitFit.bootstrap`, except that
            there is no model to simulate from.
        frequencies: counts by row, or the name of their column.

    >>> import jax.numpy as jnp
    >>> mean = bootstrap(lambda x, weights: jnp.average(x, weights=weights), np.arange(100.0))
    >>> mean.intervals().loc["statistic", ["lower", "upper"]].round().to_list()
    [44.0, 55.0]
    """
    if not callable(statistic):
        raise DataError("The first argument must be a function of (data, weights).")
    if scheme == "parametric":
        raise DataError("A parametric bootstrap needs a model: use a fit's own bootstrap.")
    if isinstance(data, tuple | dict):
        parts, structure = jax.tree.flatten(data, is_leaf=_is_column)
        data = jax.tree.unflatten(structure, paired_by_index(*parts))
    arrays, cases, column = _read(data)
    counts = None
    if frequencies is not None:
        counts = by_case(
            column(frequencies) if isinstance(frequencies, str) else frequencies,
            cases,
            "frequencies",
        )
    sampling = read_sampling(len(cases), naming("row", cases), frequencies=counts)
    binding = bind(scheme, Population(cases, sampling, len(cases), named=column))
    try:
        jax.eval_shape(Flattened(statistic), arrays, sampling.counts)
    except Exception:
        # JAX cannot trace it. If it is simply wrong, it will raise again when called.
        arrays = None
    source = _StatisticSource(
        statistic, data if arrays is None else arrays, arrays is not None, binding, memory
    )
    result = run_bootstrap(source, replicates, seed, progress)
    flat = pd.Series(result._unvarying, [name.split("[")[0] for name, *_ in source.statistics])
    if len(names := flat.groupby(level=0).all().loc[lambda whole: whole].index):
        raise DataError(
            f"Every replicate of {listing(names)} is the same. Either it ignores its weights (use "
            "them as in jnp.average(x, weights=weights)), or the sample varies too little for a "
            "bootstrap to measure its error."
        )
    return result


@compiled()
def _evaluate(statistic: Traced, data: Any, counts: Any, units: Any, weights: Any) -> jax.Array:
    def one(counts: jax.Array) -> jax.Array:
        return statistic(data, (counts if units is None else counts[units]) * weights)

    return map_replicates(one, counts, len(weights))


@dataclass(frozen=True)
class _StatisticSource:
    statistic: Callable[[Any, Any], Any]
    data: Any
    traceable: bool
    binding: Binding
    memory: float | None

    @cached_property
    def statistics(self) -> list[tuple[str, float, Kind]]:
        flat = Flattened(self.statistic, jnp if self.traceable else np)
        data = jax.device_put(self.data) if self.traceable else self.data
        names, values = flat.named(data, self._by_case(self.binding.own_weights))
        return [(name, value, Kind.STATISTIC) for name, value in zip(names, values, strict=True)]

    def run(self, seed: int, wanted: range, progress: bool | None) -> tuple[np.ndarray, np.ndarray]:
        resampler, weights = self.binding.resampler, self.binding.weights
        size = sum(np.size(array) for array in jax.tree.leaves(self.data))
        plan = (
            plan_chunks(16 * (size + len(weights)), self.memory) if self.traceable else Plan(8, 0)
        )
        if self.traceable:
            traced = Traced.of(Flattened(self.statistic), self.data, weights)
            shared = OnEachDevice((traced, self.data))

        def compute(first: int) -> Any:
            counts = resampler.weights(seed, first, plan.lanes)
            if not self.traceable:
                return np.array([self._on_host(row) for row in np.asarray(counts)])
            return _evaluate(*shared(), counts, resampler.unit_of_case, weights)

        values = run_chunks(compute, wanted, plan, progress, partial=True)
        return values, np.zeros(len(values), np.int8)

    def influence(self) -> np.ndarray:
        own = self.binding.own_weights
        if self.traceable:
            flat = Flattened(self.statistic)
            return unit_derivatives(lambda w, data: flat(data, self._by_case(w)), own, self.data)
        units = len(self.binding.resampler.expected)
        if units > _MOST_DIFFERENCED_UNITS:
            raise DataError(
                f"BCa for more than {_MOST_DIFFERENCED_UNITS:,} units needs derivatives: "
                "write the statistic with jax.numpy, or use another method."
            )
        # One more copy of each unit keeps the weights whole numbers, as the statistic may expect.
        values = [self._on_host(own + (np.arange(len(own)) == unit)) for unit in range(units)]
        return np.transpose(values - self._on_host(own))

    def _by_case(self, unit_weights: Any) -> Any:
        return self.binding.case_weights(unit_weights, len(self.binding.weights))

    def _on_host(self, unit_weights: np.ndarray) -> np.ndarray:
        return Flattened(self.statistic, np)(self.data, self._by_case(unit_weights))


def _read(data: Any) -> tuple[Any, pd.Index, Callable[[Hashable], Any]]:
    """A copy of the data as arrays, its rows' labels, and a way to look its columns up."""
    if hasattr(data, "columns"):
        frame = Frame(data)
        columns = ((name, frame.column(name)) for name in frame.names)
        arrays = {n: _as_array(c) for n, c in columns if pd.api.types.is_numeric_dtype(c)}
        return arrays, frame.index, frame.values
    arrays = jax.tree.map(_as_array, data, is_leaf=_is_column)
    lengths = {array.shape[:1] for array in jax.tree.leaves(arrays)}
    if len(lengths) != 1 or () in lengths:
        raise DataError("Every array of the data must have the same number of rows.")
    indexes = (
        part.index for part in jax.tree.leaves(data, _is_column) if isinstance(part, pd.Series)
    )
    cases = next(indexes, pd.RangeIndex(lengths.pop()[0]))

    def column(name: Hashable) -> Any:
        if not isinstance(data, Mapping) or name not in data:
            raise DataError(f"The data has no column {name!r}. Pass the values instead.")
        return arrays[name]

    if isinstance(arrays, dict):
        return (
            {k: v for k, v in arrays.items() if np.asarray(v).dtype.kind in "biufc"},
            cases,
            column,
        )
    return arrays, cases, column


def _is_column(part: object) -> bool:
    return isinstance(part, list) and not np.ndim(part[:1]) > 1


def _as_array(values: Any) -> np.ndarray:
    if isinstance(values, pd.Series) and pd.api.types.is_numeric_dtype(values) and values.hasnans:
        return values.to_numpy(dtype=float, na_value=np.nan, copy=True)
    return np.array(values)
