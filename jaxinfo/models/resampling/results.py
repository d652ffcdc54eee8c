"""A bootstrap's replicates, and the intervals that follow from them."""

from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np
import pandas as pd

from jaxinfo.backend.precision import in_float64
from jaxinfo.core.resamples import Runs
from jaxinfo.core.status import Status
from jaxinfo.data.encoding import require_distinct
from jaxinfo.data.sampling import sum_by
from jaxinfo.errors import (
    BootstrapWarning,
    DataError,
    listing,
    require_count,
    require_level,
    unknown_name,
    warn,
)
from jaxinfo.memory import require_memory
from jaxinfo.models.resampling.binding import Binding
from jaxinfo.models.resampling.intervals import METHODS, Draws, limits
from jaxinfo.report.tables import Report, Summarised

STATUS_NAMES = [status.name.lower() for status in Status]


class Kind(Enum):
    """What a statistic is, as (default method, least value, greatest value)."""

    PLAIN = ("widened", -np.inf, np.inf)
    COEFFICIENT = ("deflated", -np.inf, np.inf)
    STATISTIC = ("recentred", -np.inf, np.inf)
    FIXED = ("percentile", -np.inf, np.inf)
    DIVERGENCE = ("noncentral", 0.0, np.inf)
    SHARE = ("noncentral", 0.0, 1.0)
    DIFFERENCE = ("shifted", -np.inf, np.inf)
    SIGNED_SHARE = ("shifted", -np.inf, 1.0)


class Source(Protocol):
    """What a model provides, for the engine to bootstrap it."""

    @property
    def binding(self) -> Binding:
        """The scheme, bound to the model's sample."""

    @property
    def statistics(self) -> list[tuple[str, float, Kind]]:
        """Each statistic's name, its value in the sample, and its kind."""

    def run(self, seed: int, wanted: range, progress: bool | None) -> tuple[np.ndarray, np.ndarray]:
        """The values, (R, S), and `Status` codes of some replicates."""

    def influence(self) -> np.ndarray:
        """The derivative of each statistic in each unit's weight, (S, units)."""


@dataclass(frozen=True)
class _Finished:
    """What is left of a `Source` whose function, such as a lambda, could not be pickled."""

    binding: Binding
    statistics: list[tuple[str, float, Kind]]

    def run(self, *_: Any) -> Any:
        raise DataError("The statistic was lost in pickling. Define it with `def` in a module.")

    influence = run


def _is_unpicklable(function: Any) -> bool:
    return "<" in getattr(function, "__qualname__", "")


@dataclass(frozen=True, repr=False, eq=False)
class Bootstrap(Summarised):
    """Replicates of some statistics. Replicate r depends only on the seed, r and the sample."""

    _source: Source
    seed: int
    _values: np.ndarray
    _codes: np.ndarray
    _freedom: np.ndarray | None = None
    _overfit: float = 1.0

    def __len__(self) -> int:
        return len(self._codes)

    def __getstate__(self) -> dict[str, Any]:
        source = self._source
        if any(map(_is_unpicklable, filter(callable, vars(source).values()))):
            source = _Finished(source.binding, source.statistics)
        return vars(self) | {"_source": source}

    @cached_property
    def _statistics(self) -> pd.DataFrame:
        table = pd.DataFrame(self._source.statistics, columns=["statistic", "estimate", "kind"])
        return table.set_index("statistic")

    @property
    def replicates(self) -> pd.DataFrame:
        """A row per replicate and a column per statistic.

        In a failed replicate, a statistic that diverges is ±inf and one that is undetermined
        is NaN. Those that the failure does not touch keep their values.
        """
        index = pd.RangeIndex(len(self), name="replicate")
        return pd.DataFrame(self._values, index, self._statistics.index.rename(None), copy=True)

    @property
    def status(self) -> pd.Series:
        """By replicate: "converged", or how it failed, such as "separated" or "singular"."""
        names = np.array(STATUS_NAMES, dtype=object)[self._codes]
        return pd.Series(names, pd.RangeIndex(len(self), name="replicate"), name="status")

    @property
    def failures(self) -> dict[str, int]:
        """How many replicates failed in each way."""
        counts = np.bincount(self._codes, minlength=len(Status))
        return {name: int(n) for name, n in zip(STATUS_NAMES[1:], counts[1:], strict=True) if n}

    def intervals(self, level: float = 0.95, method: str | None = None) -> pd.DataFrame:
        """By statistic: ``estimate``, ``standard_error``, ``bias``, ``lower`` and ``upper``.

        Failed replicates count against the limits, which may then be infinite. The standard
        error and the bias are those of the finite replicates.

        Args:
            method: ``"percentile"``, ``"basic"``, ``"normal"``, ``"bca"``, ``"widened"``,
                ``"recentred"``, ``"shifted"``, ``"deflated"`` or ``"noncentral"``. By default each
                statistic gets the one that covers best for its kind; `methods` lists them.
        """
        draws = self._draws(method)
        lower, upper = self._limits(draws, level, method)
        columns = {"estimate": draws.estimates, "standard_error": draws.standard_error}
        columns |= {"bias": draws.bias, "lower": lower, "upper": upper}
        return pd.DataFrame(columns, self._statistics.index)

    @property
    def methods(self) -> pd.Series:
        """The default interval method of each statistic."""
        given = self._source.binding.inflation is not None
        names = [kind.value[0] for kind in self._statistics["kind"]]
        names = ["normal" if given and name != "noncentral" else name for name in names]
        return pd.Series(names, self._statistics.index, name="method")

    def monte_carlo_error(self, level: float = 0.95, method: str | None = None) -> pd.DataFrame:
        """The standard deviation of each limit, ``lower`` and ``upper``, from seed to seed.

        It is estimated by resampling the replicates, and falls as 1/√replicates.
        """
        draws, generator = self._draws(method), np.random.default_rng(self.seed)
        resampled = (
            draws.values[generator.integers(len(self), size=len(self))] for _ in range(100)
        )
        found = [self._limits(replace(draws, values=values), level, method) for values in resampled]
        with np.errstate(invalid="ignore"):
            spread = np.nan_to_num(np.std(found, axis=0, ddof=1), nan=np.inf, posinf=np.inf)
        return pd.DataFrame(spread.T, self._statistics.index, ["lower", "upper"])

    def extend(self, replicates: int, *, progress: bool | None = None) -> Self:
        """A result with this many more replicates, equal to one run of the whole length."""
        wanted = range(len(self), len(self) + require_count(replicates, "replicates"))
        self._require_same_statistics()
        values, codes = _run(self._source, self.seed, wanted, progress)
        values, codes = np.concatenate([self._values, values]), np.concatenate([self._codes, codes])
        return _announced(replace(self, _values=values, _codes=codes))

    def summary(self, level: float = 0.95) -> Report:
        """The default intervals, and any failures."""
        title = (
            f"{100 * level:g}% intervals from {len(self):,} bootstrap replicates of "
            f"{self._source.binding.description} (seed {self.seed})"
        )
        table = self.intervals(level).assign(method=self.methods)
        notes = []
        if self.failures:
            table["failed"] = (~np.isfinite(self._values)).sum(0)
            notes.append(self._failure_note)
        if len(names := table.index[self._unvarying]):
            notes.append(f"{listing(names)} is the same in every replicate, so has no interval.")
        return Report(title, table, *notes)

    @cached_property
    def _unvarying(self) -> np.ndarray:
        """Which statistics never move beyond rounding, though they are not fixed."""
        first = self._values[0]
        same = np.isclose(self._values, first, rtol=1e-13, atol=0).all(axis=0) & np.isfinite(first)
        return same & (self._statistics["kind"] != Kind.FIXED).to_numpy()

    @in_float64
    def _require_same_statistics(self) -> None:
        """A user's function may read variables that have changed since."""
        now = [value for _, value, _ in replace(self._source).statistics]  # type: ignore[type-var]
        before = self._statistics["estimate"].to_numpy(dtype=float)
        if len(now) != len(before) or not np.allclose(now, before, rtol=1e-9, atol=0):
            raise DataError(
                "The statistic no longer gives its first value on the sample: something that it "
                "reads has changed. Run the bootstrap again."
            )

    @property
    def _failure_note(self) -> str:
        counts = ", ".join(f"{count:,} {name}" for name, count in self.failures.items())
        return (
            f"{sum(self.failures.values()):,} of {len(self):,} replicates failed ({counts}). "
            "They count against the limits of the statistics that they touch."
        )

    def _draws(self, method: str | None) -> Draws:
        binding = self._source.binding
        if method is not None and method not in METHODS:
            raise unknown_name("interval method", method, METHODS)
        if binding.inflation not in (None, 1) and method not in (None, "normal", "noncentral"):
            raise DataError(f"Rescaled replicate weights have no {method} interval; use 'normal'.")
        estimates = self._statistics["estimate"].to_numpy(dtype=float)
        acceleration = self._acceleration if method == "bca" else None
        allowance = binding.allowance._replace(overfit=self._overfit)
        if self._freedom is not None:
            allowance = allowance._replace(freedom=self._freedom)
        return Draws(self._values, estimates, allowance, binding.inflation, acceleration)

    def _limits(self, draws: Draws, level: float, method: str | None) -> np.ndarray:
        require_level(level)
        if method is not None:
            found = limits(draws, method, level)
        else:
            found, methods = np.empty((2, len(draws.estimates))), self.methods.to_numpy()
            for name in set(methods):
                found[:, methods == name] = limits(draws.only(methods == name), name, level)
        least, greatest = np.array([kind.value[1:3] for kind in self._statistics["kind"]]).T
        return np.where(self._unvarying, np.nan, np.clip(found, least, greatest))

    @cached_property
    @in_float64
    def _acceleration(self) -> np.ndarray:
        """A sixth of the skewness of the statistics' linear parts (Efron 1987)."""
        binding = self._source.binding
        if binding.parametric or binding.limit is not None:
            raise DataError(f"BCa needs resampled units, not {binding.description}.")
        self._require_same_statistics()
        resampler = binding.resampler
        counts = resampler.expected
        influence = np.nan_to_num(self._source.influence()[:, : len(counts)].T)
        strata = np.zeros(len(counts), dtype=int) if resampler.strata is None else resampler.strata
        totals = np.bincount(strata, counts)
        influence = (
            influence - (sum_by(strata, influence, counts, len(totals)) / totals[:, None])[strata]
        )
        if isinstance(resampler.scheme, Runs):
            runs = np.arange(len(counts)) // resampler.scheme.length
            influence, counts = sum_by(runs, influence, counts, runs[-1] + 1), np.ones(runs[-1] + 1)
        spread = (counts @ influence**2) ** 1.5
        return counts @ influence**3 / (6 * np.where(spread > 0, spread, 1))


def run_bootstrap(
    source: Source,
    replicates: int | None,
    seed: int,
    progress: bool | None,
    freedom: np.ndarray | None = None,
    overfit: float = 1.0,
) -> Bootstrap:
    """Run the first replicates of a source: by default 2,000, or all that its scheme has.

    Args:
        freedom: each statistic's degrees of freedom, if they are not all those of a mean.
        overfit: see `Allowance`.
    """
    seed = require_count(seed, "seed", least=0)
    if replicates is None:
        replicates = source.binding.limit or 2000
    wanted = range(require_count(replicates, "replicates", least=2))
    if source.binding.limit not in (None, replicates):
        raise DataError(
            f"There are {source.binding.limit:,} sets of replicate weights, not {replicates:,}."
        )
    require_distinct(name for name, _, _ in source.statistics)
    values, codes = _run(source, seed, wanted, progress)
    return _announced(Bootstrap(source, seed, values, codes, freedom, overfit))


@in_float64
def _run(
    source: Source, seed: int, wanted: range, progress: bool | None
) -> tuple[np.ndarray, np.ndarray]:
    if wanted.stop > (source.binding.limit or wanted.stop):
        raise DataError("Every set of replicate weights is already in use.")
    require_memory(
        len(wanted) * len(source.statistics), f"{len(wanted):,} replicates", "Ask for fewer."
    )
    values, codes = source.run(seed, wanted, progress)
    undefined = (codes == Status.CONVERGED) & ~np.isfinite(values).all(axis=1)
    return values, np.where(undefined, Status.UNDEFINED, codes).astype(np.int8)


def _announced[B: Bootstrap](result: B) -> B:
    if result.failures:
        warn(result._failure_note, BootstrapWarning)
    return result
