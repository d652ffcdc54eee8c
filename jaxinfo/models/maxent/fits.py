"""`fit_maxent`, and its result for a discrete support."""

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
from jaxinfo.data.encoding import Encoder, Rows, evaluate_outcome, fit_encoder
from jaxinfo.data.formulas import Formula, caller_context, parse_formula
from jaxinfo.data.frames import Frame
from jaxinfo.data.layouts import RowLayout
from jaxinfo.data.named import draws_by_name, read_draws
from jaxinfo.data.predictions import by_case
from jaxinfo.data.sampling import Sampling, non_negative
from jaxinfo.errors import DataError, require_count, require_level
from jaxinfo.measures.kullback import kl_divergence
from jaxinfo.models.maxent.densities import Interval, fit_density
from jaxinfo.models.maxent.moments import column_named, read_moments
from jaxinfo.models.maxent.replicates import BalancingSource
from jaxinfo.models.maxent.solving import Distribution, solve_distribution
from jaxinfo.models.posteriors import Posterior, carry_draws
from jaxinfo.models.resampling.binding import Population, bind
from jaxinfo.models.resampling.results import Bootstrap, run_bootstrap
from jaxinfo.report.tables import Report, Summarised


@in_float64
def fit_maxent(formula: str, data: Any, *, moments: Any = None, prior: Any = None) -> Any:
    """The distribution of greatest entropy, or nearest to a prior, that has the given means.

    Over the rows of a sample this is entropy balancing, or raking.

    Args:
        formula: ``~ terms``, whose columns are the features. For a contingency table,
            ``counts ~ margins``, as in ``n ~ sex:age + region``.
        data: a table whose rows are the support, or an `Interval`.
        moments: a map from column to target mean, in which a category may have a map from level
            to share; or a table whose means are the targets. None for a contingency table.
        prior: base weights: a column's name, a value per row, or an earlier fit to these rows.
            Over an interval, a function that gives a density.

    Returns:
        A `MaxEntFit`, or over an interval a `DensityFit`.

    Raises:
        EstimationError: the targets are out of reach, on its edge, or contradict each other.

    >>> die = fit_maxent("~ face", {"face": [1, 2, 3, 4, 5, 6]}, moments={"face": 4.5})
    >>> round(die.entropy, 6)
    1.613581
    """
    frame = None if isinstance(data, Interval) else Frame(data)
    names = [data.name] if frame is None else frame.names
    parsed = parse_formula(
        formula, (n for n in names if not (isinstance(prior, str) and n == prior))
    )
    if len(parsed.parts) > 1:
        raise DataError(f"{formula!r} has a |, but a distribution's formula has one part.")
    if parsed.outcome is not None and (moments is not None or frame is None):
        raise DataError(
            f"The left side of {formula!r} stands for a table's counts, which give the targets. "
            "With `moments`, write '~ terms'."
        )
    if frame is None:
        return fit_density(parsed, data, moments, prior)
    rows, context = RowLayout(frame).case_rows, caller_context(parsed)
    encoder, columns = fit_encoder(parsed.parts[0], rows, context, constant=False, every_level=True)
    log_prior, counts = _log_prior(prior, frame, rows), None
    if parsed.outcome is None:
        targets = read_moments(moments, encoder)
    else:
        counts = non_negative(evaluate_outcome(parsed.outcome, rows, context), rows.where)
        if not counts.any() or counts[np.isinf(log_prior)].any():
            raise DataError("The counts must not all be zero, and must be zero where the prior is.")
        targets = np.array([counts @ column for column in columns]) / counts.sum()
    solved = solve_distribution(encoder, columns, targets, log_prior)
    return MaxEntFit(parsed, frame.snapshot(), encoder, solved, counts)


def _log_prior(prior: Any, frame: Frame, rows: Rows) -> np.ndarray:
    if prior is None:
        return np.zeros(len(frame))
    if isinstance(prior, MaxEntFit):
        prior = prior.probabilities
    column = frame.column(prior) if np.ndim(prior) == 0 else by_case(prior, frame.index, "prior")
    weights = non_negative(column, rows.where)
    if not weights.any():
        raise DataError("The prior is zero in every row.")
    with np.errstate(divide="ignore"):
        return np.log(weights)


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
    _counts: np.ndarray | None

    @property
    @in_float64
    def probabilities(self) -> pd.Series:
        """By row. They sum to 1, and are the weights of entropy balancing."""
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
        return self._solved.divergence

    @property
    def effective_sample_size(self) -> float:
        """Kish's 1/Σp²."""
        return float(1 / np.sum(self._p**2))

    def information(self) -> Information:
        """Soofi's ``index`` I*, with ``entropy``, ``divergence`` and ``equivalent_outcomes``."""
        cross_entropy = -self._p @ np.nan_to_num(self._solved.log_prior, neginf=0)
        with np.errstate(invalid="ignore"):
            return information_from(np.float64(self.divergence), cross_entropy).as_floats()

    def concentration_interval(self, trials: int, level: float = 0.95) -> tuple[float, float]:
        """Where the entropy of frequencies lies, for this share of all runs that fit the moments.

        This is Jaynes's concentration theorem for a run of `trials` outcomes.
        """
        require_level(level)
        if np.ptp(self._solved.log_prior[np.isfinite(self._solved.log_prior)]) > 1e-12:
            raise DataError("Entropy concentrates about a fit only if its prior is uniform.")
        reach = special.chdtri(self._freedom, 1 - level) if self._freedom else 0
        return max(
            0.0, float(self.entropy - reach / 2 / require_count(trials, "trials"))
        ), self.entropy

    @in_float64
    def discrimination(self) -> Discrimination:
        """For a contingency table: the information in its counts that the margins lack."""
        if self._counts is None:
            raise DataError("There are no counts to test. Put them on the formula's left side.")
        total = self._counts.sum()
        statistic = max(0.0, 2 * total * float(kl_divergence(self._counts / total, self._p)))
        p_value = special.chdtrc(self._freedom, statistic) if self._freedom else np.nan
        return Discrimination(float(statistic), self._freedom, float(p_value))

    def balance(self) -> pd.DataFrame:
        """Each column's ``target``, and its mean ``before`` and ``after`` weighting.

        ``gap_before`` and ``gap_after`` are the differences from the target, in standard
        deviations under the prior.
        """
        solved, prior = self._solved, np.exp(self._solved.log_prior)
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

    @in_float64
    def bootstrap(
        self,
        replicates: int | None = None,
        *,
        outcome: Hashable | Sequence[Hashable] = (),
        seed: int = 0,
        scheme: Any = None,
        memory: float | None = None,
        progress: bool | None = None,
    ) -> Bootstrap:
        """Resample the rows and solve for the weights again, with the targets held fixed.

        The statistics are the multipliers, ``divergence``, ``effective_sample_size`` and
        ``mean(outcome)``.

        Args:
            outcome: a column, or a list of them, whose weighted mean is wanted.
            replicates, seed, scheme, memory, progress: as for `ji.bootstrap`.
        """
        if self._counts is not None or scheme == "parametric":
            raise DataError(
                "Only a fit to the rows of a sample can be resampled, and only by rows."
            )
        names = list(outcome) if isinstance(outcome, list | tuple) else [outcome]
        size, frame = self._solved.support.log_prior.size, self._frame
        rows = Population(frame.index, Sampling(len(frame)), size, named=frame.values)
        outcomes = {f"mean({name})": self._numbers(name) for name in names}
        source = BalancingSource(self._solved, bind(scheme, rows), outcomes, memory)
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
        if self._counts is not None:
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

    @property
    def _freedom(self) -> int:
        return int(np.isfinite(self._solved.log_prior).sum() - self._solved.free.sum() - 1)

    def _numbers(self, column: Hashable) -> np.ndarray:
        return cells.numbers(self._frame.column(column), RowLayout(self._frame).case_rows.where)
