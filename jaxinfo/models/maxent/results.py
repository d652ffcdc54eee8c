"""A fitted distribution over a discrete support."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from jaxinfo.backend.precision import in_float64
from jaxinfo.core.indices import Information, information_from
from jaxinfo.core.objective import Problem
from jaxinfo.data import cells
from jaxinfo.data.encoding import Encoder
from jaxinfo.data.formulas import Formula
from jaxinfo.data.frames import Frame
from jaxinfo.data.layouts import RowLayout
from jaxinfo.data.named import draws_by_name, read_draws
from jaxinfo.data.sampling import Sampling
from jaxinfo.errors import DataError, require_count, require_level
from jaxinfo.measures.kullback import kl_divergence
from jaxinfo.models.maxent.moments import TargetTable, column_named
from jaxinfo.models.maxent.replicates import BalancingSource, Stage
from jaxinfo.models.maxent.solving import Distribution
from jaxinfo.models.maxent.tables import Table
from jaxinfo.models.maxent.target_draws import TargetDraws, bind_target
from jaxinfo.models.posteriors import Posterior, carry_draws
from jaxinfo.models.resampling.binding import Population, bind
from jaxinfo.models.resampling.results import Bootstrap, run_bootstrap
from jaxinfo.report.tables import Report, Summarised
from jaxinfo.schemes import ReplicateWeights


class Discrimination(NamedTuple):
    """2N·KL(observed : fitted), which is χ² if the fitted margins explain the table."""

    statistic: float
    degrees_of_freedom: int
    p_value: float


@dataclass(frozen=True, repr=False, eq=False)
class MaxEntFit(Summarised):
    """A distribution over rows: p ∝ prior × exp(multipliers · features)."""

    _formula: Formula
    _frame: Frame
    _encoder: Encoder
    _solved: Distribution
    _base_weights: np.ndarray
    _table: Table | None = None
    _target: TargetTable | None = None
    _earlier: MaxEntFit | None = None

    @property
    @in_float64
    def probabilities(self) -> pd.Series:
        """By row. They sum to 1, and are the weights of entropy balancing.

        A contingency table's cells that had no row come last, labelled by their levels.
        """
        return pd.Series(np.exp(self._solved.log_p), self._frame.index, name="probability")

    @property
    def multipliers(self) -> pd.Series:
        """By column; zero for a column whose target follows from the others."""
        return pd.Series(self._solved.multipliers, self._solved.names, name="multiplier", copy=True)

    @property
    def moments(self) -> pd.Series:
        """The fitted mean of each column."""
        return pd.Series(self._solved.moments, self._solved.names, name="moment")

    @property
    def entropy(self) -> float:
        """H(p), in nats."""
        return float(self.information().entropy)

    @property
    def divergence(self) -> float:
        """KL(p : prior), in nats."""
        # The solver never saw the cells that a table's margins leave empty.
        excluded = self._prior[np.isinf(self._solved.log_prior)].sum()
        return self._solved.divergence - float(np.log1p(-excluded))

    @property
    def effective_sample_size(self) -> float:
        """Kish's 1/Σp²."""
        return float(1 / np.sum(self._p**2))

    def information(self) -> Information:
        """Soofi's ``index`` I*, with ``entropy``, ``divergence`` and ``equivalent_outcomes``."""
        p, prior = self._by_cell(self._p), self._by_cell(self._prior)
        cross_entropy = -special.xlogy(p, prior).sum()
        with np.errstate(invalid="ignore"):
            return information_from(np.float64(self.divergence), cross_entropy).as_floats()

    def concentration_interval(self, trials: int, level: float = 0.95) -> tuple[float, float]:
        """Where the entropy of frequencies lies, for this share of all runs that fit the moments.

        This is Jaynes's concentration theorem for a run of `trials` outcomes.
        """
        require_level(level)
        prior = self._by_cell(self._prior)
        if np.ptp(np.log(prior[prior > 0])) > 1e-12:
            raise DataError("Entropy concentrates about a fit only if its prior is uniform.")
        reach = special.chdtri(self._freedom, 1 - level) if self._freedom else 0
        return max(
            0.0, float(self.entropy - reach / 2 / require_count(trials, "trials"))
        ), self.entropy

    @in_float64
    def discrimination(self) -> Discrimination:
        """For a contingency table: the information in its counts that the margins lack."""
        counts = self.cells()["count"].to_numpy()
        divergence = kl_divergence(counts / counts.sum(), self._by_cell(self._p))
        statistic = max(0.0, 2 * counts.sum() * float(divergence))
        p_value = special.chdtrc(self._freedom, statistic) if self._freedom else np.nan
        return Discrimination(float(statistic), self._freedom, float(p_value))

    def cells(self) -> pd.DataFrame:
        """For a contingency table: each cell's ``count``, and the count ``expected`` by the fit."""
        if (table := self._table) is None:
            raise DataError("There are no counts. Put them on the formula's left side.")
        expected = table.by_cell(self._p) * table.counts.sum()
        return pd.DataFrame(
            {"count": table.by_cell(table.counts), "expected": expected}, table.labels
        )

    def balance(self) -> pd.DataFrame:
        """Each column's ``target``, and its mean ``before`` and ``after`` weighting.

        ``gap_before`` and ``gap_after`` are the differences from the target, in standard
        deviations under the prior.
        """
        solved, prior = self._solved, self._prior
        features = solved.support.generic[0, : solved.size]
        before = prior @ features
        spread = np.sqrt(
            [prior @ (x - mean) ** 2 for x, mean in zip(features.T, before, strict=True)]
        )
        target = np.where(solved.targeted, solved.origin, solved.moments)
        means = {"before": solved.origin + before, "after": solved.moments}
        gaps = {
            f"gap_{k}": (v - target) / np.where(spread > 0, spread, 1) for k, v in means.items()
        }
        return pd.DataFrame({"target": target} | means | gaps, solved.names)

    def mean(self, column: Hashable) -> float:
        """The weighted mean of a column of the data."""
        return float(self._p @ self._numbers(column))

    def has_effect(self, column: Hashable) -> bool:
        """Whether there is a target table, with this outcome in every row."""
        return self._target is not None and self._target.has(column)

    def effect(self, column: Hashable) -> float:
        """The target table's mean of an outcome, less the weighted mean.

        With controls balanced to the treated, this is the average effect on the treated.
        """
        if self._target is None:
            raise DataError("An effect needs a table as `moments`, with the outcome in it.")
        return self._target.mean(self._target.numbers(column)) - self.mean(column)

    @in_float64
    def bootstrap(
        self,
        replicates: int | None = None,
        *,
        outcome: Hashable | Sequence[Hashable] = (),
        seed: int = 0,
        scheme: Any = None,
        target_scheme: Any = None,
        memory: float | None = None,
        progress: bool | None = None,
    ) -> Bootstrap:
        """Resample the rows, and a target table's too, and solve for the weights again.

        Targets given as numbers are exact. An earlier fit that is the prior is made again.
        The statistics are the multipliers, ``divergence``, ``effective_sample_size``,
        ``mean(outcome)``, and ``effect(outcome)`` if the target table has the outcome.

        Args:
            outcome: a column, or a list of them, whose weighted mean is wanted.
            target_scheme: for a target table. By default `scheme`, if the table has the columns
                that it names, and otherwise its rows are drawn one by one.
            replicates, seed, scheme, memory, progress: as for `ji.bootstrap`.
        """
        if "parametric" in (scheme, target_scheme):
            raise DataError("Balancing weights have no model to simulate from. Resample the rows.")
        names = list(outcome) if isinstance(outcome, list | tuple) else [outcome]
        size, frame = self._solved.support.log_prior.size, self._frame
        fits = self._chain()
        # Replicate weights stand in place of the base weights. Otherwise the weights only say how
        # many rows the fit effectively rests on.
        weights = fits[0]._base_weights if isinstance(scheme, ReplicateWeights) else self._p
        sampling = Sampling(len(frame), np.where(weights > 0, weights, weights[weights > 0].min()))
        binding = bind(scheme, Population(frame.index, sampling, size, named=frame.values))
        stages: list[Stage] = []
        for fit in fits:
            draws = None
            if (target := fit._target) is not None:
                own = bind_target(target, target_scheme, scheme, binding)
                stream = next(k for k, f in enumerate(fits) if target.is_same_as(f._target))
                measured = [name for name in names if fit is self and target.has(name)]
                draws = TargetDraws.of(target, fit._encoder, fit._solved, own, stream, measured)
            stages.append(Stage(fit._solved, draws))
        outcomes = {name: self._numbers(name) for name in names}
        source = BalancingSource(stages, binding, outcomes, memory)
        return run_bootstrap(source, replicates, seed, progress)

    @in_float64
    def posterior(self, moments: Any) -> Posterior:
        """Carry draws of the target moments to the multipliers and the diagnostics.

        Args:
            moments: a table with a row per draw and a column per uncertain moment.
        """
        solved = self._solved
        drawn = {column_named(name, self._encoder): v for name, v in read_draws(moments).items()}
        shifts = draws_by_name(drawn, solved.names) - solved.origin
        problem = Problem(solved.support, moments=np.zeros(len(solved.names)))
        readout = pd.DataFrame(np.eye(len(solved.names)), solved.names)
        return carry_draws(problem, np.ones(1), solved.multipliers, solved.free, shifts, readout)

    def summary(self) -> Report:
        """The distribution's information, and its balance table."""
        facts: dict[str, Any] = {
            "Rows": self._solved.size,
            "Entropy": self.entropy,
            "Divergence from the prior": self.divergence,
            "Information index I*": self.information().index,
            "Effective sample size": self.effective_sample_size,
        }
        if self._target is not None and self._target.sampling.weights is not None:
            facts["Targets"] = "weighted means"
        if self._table is not None:
            test = self.discrimination()
            facts["Discrimination 2N·KL"] = (
                f"{test.statistic:.5g} on {test.degrees_of_freedom} degrees of freedom "
                f"(p = {test.p_value:.2g})"
            )
        table = self.balance().drop(columns="gap_after").assign(multiplier=self.multipliers)
        return Report(f"Maximum-entropy distribution: {self._formula.text}", facts, table)

    @cached_property
    def _p(self) -> np.ndarray:
        return self.probabilities.to_numpy()

    @cached_property
    def _prior(self) -> np.ndarray:
        return self._base_weights / self._base_weights.sum()

    @property
    def _freedom(self) -> int:
        possible = self._by_cell(np.isfinite(self._solved.log_prior))
        return max(0, int(np.count_nonzero(possible) - self._solved.free.sum() - 1))

    def _by_cell(self, values: np.ndarray) -> np.ndarray:
        return values if self._table is None else self._table.by_cell(values)

    def _chain(self) -> list[MaxEntFit]:
        """The fits that a replicate repeats, each the prior of the next, ending with this one."""
        if self._table is not None:
            raise DataError(
                "Only a fit to the rows of a sample can be resampled, not one to counts."
            )
        if self._earlier is None:
            return [self]
        if not np.array_equal(self._earlier._p, self._base_weights):
            raise DataError(
                "The earlier fit has its rows in another order, so it cannot be resampled with "
                "this one. Fit both to the same table."
            )
        return [*self._earlier._chain(), self]

    def _numbers(self, column: Hashable) -> np.ndarray:
        return cells.numbers(self._frame.column(column), RowLayout(self._frame).case_rows.where)
