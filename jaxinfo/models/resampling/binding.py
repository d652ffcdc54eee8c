"""From the scheme that a user names to the resampler for one sample."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from jaxinfo import schemes
from jaxinfo.core.resamples import Dirichlet, Runs
from jaxinfo.data import cells
from jaxinfo.data.frames import Frame, as_pandas
from jaxinfo.data.layouts import naming
from jaxinfo.data.predictions import by_case
from jaxinfo.data.sampling import Sampling, non_negative, sum_by
from jaxinfo.errors import DataError, listing, require_count, unknown_name
from jaxinfo.inference.leverage import Units
from jaxinfo.models.resampling.intervals import Allowance
from jaxinfo.runtime.padding import pad, padded_size
from jaxinfo.runtime.resamplers import Given, Resampler, urn_for

NAMED_SCHEMES = ("cases", "clusters", "bayesian", "parametric")


@dataclass(frozen=True)
class Population:
    """The cases that are resampled.

    Attributes:
        size: their number, padding included.
        case_of_row: the case of each row of the user's data, or −1; None if rows are cases.
        named: gives the values that a string stands for.
    """

    cases: pd.Index
    sampling: Sampling
    size: int
    case_of_row: np.ndarray | None = None
    named: Callable[[str], Any] | None = None

    def column(self, values: Any, what: str) -> pd.Series:
        """One value per case, from values by case or by row."""
        if isinstance(values, str) and self.named is not None:
            values = self.named(values)
        rows = self.case_of_row
        if (
            rows is not None
            and not isinstance(values, str)
            and len(values) == len(rows) > len(self.cases)
        ):
            return self._from_rows(np.asarray(values)[rows >= 0], rows[rows >= 0], what)
        if isinstance(values, pd.Series) and len(values) > len(self.cases):
            values = values[values.index.isin(self.cases)]
        return by_case(values, self.cases, what)

    def labels(self, values: Any, what: str) -> tuple[np.ndarray, pd.Index]:
        """Codes by case, and the labels that they stand for."""
        return cells.labels(self.column(values, what), naming("case", self.cases))

    def _from_rows(self, values: np.ndarray, owners: np.ndarray, what: str) -> pd.Series:
        column = pd.Series(values, name=what)
        _require_constant(pd.factorize(column)[0], owners, f"`{what}`", naming("case", self.cases))
        return column.take(np.unique(owners, return_index=True)[1])


@dataclass(frozen=True)
class Binding:
    """A scheme bound to a sample.

    Attributes:
        weights: (cases,) what a unit's weight multiplies.
        parametric: outcomes are simulated, and the weights stay as they are.
        inflation: the variance of a statistic over that of its replicates; None unless the
            user gave the weights.
    """

    description: str
    resampler: Resampler
    weights: np.ndarray
    parametric: bool = False
    inflation: float | None = None

    @property
    def limit(self) -> int | None:
        """How many replicates the scheme has, if it has only so many."""
        return (
            len(self.resampler.scheme.table) if isinstance(self.resampler.scheme, Given) else None
        )

    def case_weights(self, unit_weights: Any, size: int) -> Any:
        """Padded weights of the cases, for unit weights along the last axis."""
        return self.resampler.by_case(unit_weights, size) * pad(self.weights, size)

    def unit_sums(self, terms: np.ndarray) -> np.ndarray:
        """Each padded unit's weighted sum of its cases' terms, (units, K)."""
        return sum_by(self.units.owner, terms, self.weights, self.resampler.size)

    @property
    def units(self) -> Units:
        """What is resampled."""
        owners = self.resampler.unit_of_case
        owners = np.arange(len(self.weights)) if owners is None else owners
        return Units(owners, self.weights, self.resampler.expected)

    @cached_property
    def allowance(self) -> Allowance:
        """How far intervals must be widened, for a statistic that behaves as a mean does."""
        scheme, strata, units = self.resampler.scheme, self.resampler.strata, self.units
        if isinstance(scheme, Given):
            return Allowance(len(scheme.table) - 1, 1.0)
        if isinstance(scheme, Runs):
            runs = float(scheme.units / scheme.length)
            return Allowance(runs - 1, math.sqrt(runs / (runs - 1)))
        shares, freedom = units.shares, units.freedom_of_a_mean()
        # Replicates vary as the uncorrected sandwich does.
        raw = units.copies * shares * (1 - shares)
        ratio = raw @ (1 - shares) ** (-2 * units.power) / raw.sum()
        if strata is not None:
            sizes, parts = (np.bincount(strata, units.copies * by) for by in (1, shares))
            freedom = min(freedom, 1 / np.sum(parts**2 / np.maximum(sizes - 1, 1)))
            ratio *= 1 - 1 / sizes.sum()  # Rao and Wu's scaling has made that much good
        return Allowance(freedom, math.sqrt(ratio))

    @property
    def own_weights(self) -> np.ndarray:
        """The padded unit weights of the sample itself."""
        return pad(self.resampler.expected, self.resampler.size)


def bind(scheme: Any, population: Population) -> Binding:
    """By default people are resampled if there is a panel, and otherwise cases."""
    panel = population.sampling.panel
    match scheme:
        case None | "bayesian":
            return _with_replacement(population, panel, None, bayesian=scheme is not None)
        case "clusters" if panel is None:
            raise DataError("There is no panel to resample. Use ji.schemes.Clusters(ids).")
        case "cases" | "clusters":
            return _with_replacement(population, panel if scheme == "clusters" else None, None)
        case "parametric" if panel is not None:
            raise DataError(
                "A parametric bootstrap would treat a person's choices as independent, and its "
                "intervals would be too narrow. Resample people, or fit without `panel`."
            )
        case "parametric":
            cases = _with_replacement(population, None, None)
            return Binding("simulated choices", cases.resampler, cases.weights, parametric=True)
        case schemes.Clusters(ids):
            return _with_replacement(population, population.labels(ids, "clusters")[0], None)
        case schemes.Strata(ids, clusters):
            units = panel if clusters is None else population.labels(clusters, "clusters")[0]
            return _with_replacement(population, units, population.labels(ids, "strata"))
        case schemes.Blocks(length):
            return _moving_blocks(population, length)
        case schemes.ReplicateWeights(table, scale):
            return _given(population, table, scale)
    raise unknown_name(
        "scheme", scheme, [*NAMED_SCHEMES, *(f"ji.schemes.{n}" for n in schemes.__all__)]
    )


def _with_replacement(
    population: Population,
    clusters: np.ndarray | None,
    labelled_strata: tuple[np.ndarray, pd.Index] | None,
    bayesian: bool = False,
) -> Binding:
    sampling, (strata, names) = population.sampling, labelled_strata or (None, pd.Index([]))
    expected, weights, size = sampling.counts, sampling.relative_weights, population.size
    if clusters is not None:
        expected, weights = np.ones(clusters.max() + 1), weights * sampling.counts
        size = padded_size(len(expected))
        if strata is not None:
            where = naming("case", population.cases)
            _require_constant(
                strata,
                clusters,
                "The stratum",
                lambda at: f"the cluster of {where(np.flatnonzero(clusters == at[0])[:1])}",
            )
            strata = strata[np.unique(clusters, return_index=True)[1]]
    noun = "cases" if clusters is None else "clusters"
    if expected.sum() < 2:
        raise DataError(f"There are too few {noun} to resample: every replicate would be the same.")
    if strata is not None and (alone := np.bincount(strata, expected) < 2).any():
        raise DataError(
            f"The stratum {listing(names[alone].to_list())} has too few {noun} to resample: one "
            "shows no variation. Merge it with a similar stratum."
        )
    description = f"{int(expected.sum()):,} {noun}"
    scheme: Any = urn_for(expected, strata, size)
    if bayesian:
        shapes = None if (expected == 1).all() else np.maximum(pad(expected, size), 1e-300)
        scheme = Dirichlet(np.int32(len(expected)), shapes)
        description += " with Dirichlet weights"
    if strata is not None:
        description += f" within {strata.max() + 1:,} strata"
    return Binding(description, Resampler(scheme, expected, size, clusters, strata), weights)


def _moving_blocks(population: Population, length: int | None) -> Binding:
    sampling, count = population.sampling, len(population.cases)
    if sampling.frequencies is not None or sampling.panel is not None:
        raise DataError("Moving blocks are for one series, with no frequencies or panel.")
    length = math.ceil(count ** (1 / 3)) if length is None else require_count(length, "length")
    if 2 * length > count:
        raise DataError(f"Blocks of {length:,} are too long for {count:,} cases.")
    resampler = Resampler(Runs(np.int32(count), np.int32(length)), np.ones(count), population.size)
    return Binding(f"{count:,} cases in blocks of {length:,}", resampler, sampling.relative_weights)


def _given(population: Population, table: Any, scale: float | None) -> Binding:
    columns = _replicate_columns(table)
    if len(columns) < 2 or (scale is not None and not scale > 0):
        raise DataError("Replicate weights need at least two columns, and a positive scale.")
    where, sampling = naming("case", population.cases), population.sampling
    given = np.array(
        [non_negative(population.column(c, "replicate weights"), where) for c in columns]
    )
    if not given.any(axis=1).all():
        raise DataError(f"Replicate {np.argmin(given.any(axis=1))} has zero weight for every case.")
    factors = given if sampling.weights is None else given / sampling.weights
    # No statistic here depends on the weights' total, and the solver expects about the sample's.
    if population.case_of_row is not None:
        factors = factors / np.average(factors, axis=1, weights=sampling.mass, keepdims=True)
    resampler = Resampler(Given(factors), np.ones(len(population.cases)), population.size)
    weights = sampling.case_weights
    inflation = (scale or 1 / len(given)) * len(given)
    return Binding("the given replicate weights", resampler, weights, inflation=inflation)


def _replicate_columns(table: Any) -> list[Any]:
    """The names of columns, or each column of a table or an array."""
    if isinstance(table, list) and table and all(isinstance(name, str) for name in table):
        return table
    frame = (
        as_pandas(Frame(table)) if hasattr(table, "columns") else pd.DataFrame(np.asarray(table))
    )
    return [values for _, values in frame.items()]


def _require_constant(codes: np.ndarray, groups: np.ndarray, what: str, where: cells.Where) -> None:
    some = np.zeros(groups.max() + 1, dtype=codes.dtype)
    some[groups] = codes
    if (varies := codes != some[groups]).any():
        raise DataError(f"{what} varies within {where(groups[varies])}.")
