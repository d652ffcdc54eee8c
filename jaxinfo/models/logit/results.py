"""A fitted logit."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from jaxinfo.backend.precision import in_float64
from jaxinfo.backend.threads import one_blas_thread
from jaxinfo.core.indices import Information
from jaxinfo.core.objective import Problem
from jaxinfo.data.arrays import Arrays
from jaxinfo.data.frames import Columns
from jaxinfo.data.named import draws_by_name, read_draws
from jaxinfo.data.stored_values import Stored
from jaxinfo.errors import DataError, require_count
from jaxinfo.models.decomposition.methods import Decomposing
from jaxinfo.models.hauser.estimation import (
    InSample,
    assess_hold_out,
    assess_in_sample,
    null_from_fit,
)
from jaxinfo.models.hauser.nulls import Null
from jaxinfo.models.hauser.results import InformationTest
from jaxinfo.models.hauser.simulation import simulated_p_value
from jaxinfo.models.logit import hypotheses
from jaxinfo.models.logit.array_samples import read_new_arrays
from jaxinfo.models.logit.estimates import Estimate, Known
from jaxinfo.models.logit.hypotheses import ChiSquaredTest
from jaxinfo.models.logit.model import ChoiceModel
from jaxinfo.models.logit.optimism import Optimism, optimism_of
from jaxinfo.models.logit.profiles import Profile
from jaxinfo.models.logit.replicates import LogitSource
from jaxinfo.models.logit.samples import Sample
from jaxinfo.models.logit.saving import PROFILE_LEVEL, Saved, choice_to_json, read_choice
from jaxinfo.models.logit.summaries import logit_summary
from jaxinfo.models.logit.targets import external_moments
from jaxinfo.models.logit.views import Replicate
from jaxinfo.models.policy.methods import Policy
from jaxinfo.models.policy.scenarios import Scenarios
from jaxinfo.models.posteriors import Posterior, carry_draws
from jaxinfo.models.resampling.results import Bootstrap, run_bootstrap
from jaxinfo.report.tables import Report, Summarised
from jaxinfo.report.wald import wald_table
lazy from jaxinfo.data.stored_files import write_model


@dataclass(frozen=True, repr=False, eq=False)
class LogitFit(Decomposing, Policy, Summarised):
    """A fitted choice model of any family. Unless it was loaded, it has its sample with it."""

    _model: ChoiceModel
    _known: Known
    _everyone: Sample | None = (
        None  # with the cases of zero weight, which are predicted but not counted
    )
    _columns: Columns | None = None
    _profiles: dict[float, np.ndarray] = field(default_factory=dict, init=False)

    @property
    def _estimate(self) -> Estimate:
        if not isinstance(self._known, Estimate):
            raise DataError(
                "This needs the sample, and a loaded fit has no case's data. Pass new cases as "
                "`data` where that is possible, or fit the model again."
            )
        return self._known

    @property
    def coefficients(self) -> pd.Series:
        """By name, with the reference alternative's at zero."""
        return pd.Series(self._known.values, self._known.coefficients.shown, name="coefficient")

    @property
    @in_float64
    def moments(self) -> pd.Series:
        """The fitted mean per case of each coefficient's feature. A free one meets its target."""
        self._estimate.require_plain("Moments define")
        coefficients = self._estimate.coefficients
        return pd.Series(
            self._estimate.moments[coefficients.order], coefficients.shown, name="moment"
        )

    @property
    @in_float64
    def log_likelihood(self) -> float:
        """With the weights as given; NaN if no choices were observed."""
        return self._known.log_likelihood

    @property
    def aic(self) -> float:
        """2K − 2 log L, for K free coefficients. Sampling weights are scaled to a mean of 1."""
        return 2 * self._known.free_count + self._known.deviance

    @property
    def bic(self) -> float:
        """K log n − 2 log L, for n cases."""
        known = self._known
        return float(known.free_count * np.log(known.totals.observations) + known.deviance)

    @in_float64
    def covariance(self, kind: str | None = None) -> pd.DataFrame:
        """The coefficients' covariance; zero for fixed ones.

        Args:
            kind: ``"hessian"``, ``"robust"`` (HC0), ``"cluster"`` (by `panel`, with the factor
                G/(G − 1)) or ``"adjusted"`` (corrected for each unit's leverage). The default is
                the valid one: adjusted with a panel or weights, robust with external moments,
                and otherwise Hessian. It also carries the error of a prior fit.
        """
        covariance, read = self._known.covariance(kind), self._model.coefficients.values
        with one_blas_thread(len(covariance)):
            matrix = read(read(covariance).T)
        names = self._known.coefficients.shown
        return pd.DataFrame((matrix + matrix.T) / 2, names, names)

    @in_float64
    def standard_errors(self, kind: str | None = None) -> pd.Series:
        """The roots of the diagonal of `covariance`; NaN for what rests on a single unit."""
        coefficients = self._model.coefficients
        errors, _ = self._known.errors(kind).standard_errors(
            self._known.widened(coefficients.readout)
        )
        return pd.Series(errors, coefficients.shown, name="standard_error")

    @in_float64
    def predict(self, data: Any = None) -> pd.DataFrame:
        """Probabilities, cases by alternatives, for the training data or for new data.

        Cases of long data are in sorted order. An unavailable alternative has probability 0.
        """
        return self._predict_with(self._known.multipliers, data)

    @in_float64
    def information(self) -> Information:
        """Soofi's ``index`` I*, with ``entropy``, ``divergence`` and ``equivalent_outcomes``."""
        return self._known.information.as_floats()

    @in_float64
    def information_test(self, data: Any = None, null: Any = "choice_sets") -> InformationTest:
        """Hauser's test, allowing for the estimation of the coefficients.

        Args:
            data: hold-out cases, with the training data's columns; by default the training data.
            null: as for `ji.information_test`, or another fit, such as a nested one.
        """
        sample = self._tested(data)
        if isinstance(null, LogitFit):
            null = null._as_null(data, sample)
        if sample is self._known.own_sample:
            return assess_in_sample(self._estimate, null)
        return assess_hold_out(self._known, sample, null)

    @in_float64
    def simulated_p_value(
        self, replicates: int = 1999, *, null: Any = "choice_sets", seed: int = 0
    ) -> float:
        """The p-value of "this model carries no information beyond the null", by simulation.

        Choices are simulated from the null. With weights or a panel, the signs of whole units'
        scores are flipped instead. Neither leans on the χ² approximation.
        """
        counts = require_count(replicates, "replicates"), require_count(seed, "seed", least=0)
        return simulated_p_value(self._against(null), *counts)

    @in_float64
    def wald_test(self, restrictions: Any, kind: str | None = None) -> ChiSquaredTest:
        """Test restrictions on the coefficients, with the covariance of the given kind.

        Args:
            restrictions: terms or coefficients that are all zero; a map from coefficient to
                value; or a JAX function that is zero, as in ``lambda b: b["gc"] - b["ttme"]``.
        """
        return hypotheses.wald_test(self._known, restrictions, kind)

    @in_float64
    def likelihood_ratio_test(self, smaller: LogitFit | str = "constants") -> ChiSquaredTest:
        """Test two nested fits of the same cases, in either order, or this one against a null.

        With weights or a panel the ratio is not χ², and a robust score test stands in for it.
        """
        if (
            isinstance(smaller, LogitFit)
            and smaller._estimate.free_count > self._estimate.free_count
        ):
            return smaller.likelihood_ratio_test(self)
        return hypotheses.nested_test(self._against(smaller))

    @in_float64
    def iia_test(self, drop: Any, *, classic: bool = False) -> ChiSquaredTest:
        """Hausman and McFadden's test that dropping some alternatives changes no coefficient.

        Args:
            classic: use their difference of two fits' variances, as other software does. It
                rejects too often, so the default is the equivalent score test.
        """
        self._estimate.require_plain("IIA is tested on")
        self._tested(None)
        return hypotheses.iia_test(self._estimate, drop, classic)

    @in_float64
    def bootstrap(
        self,
        replicates: int | None = None,
        *,
        seed: int = 0,
        scheme: Any = None,
        statistics: Callable[[Replicate], Any] | None = None,
        memory: float | None = None,
        progress: bool | None = None,
    ) -> Bootstrap:
        """Refit the model to resamples, for intervals of its coefficients, I* and U².

        Each replicate is solved to within 0.001 standard errors. External moments stay fixed.

        Args:
            replicates: 2,000 by default, or as many as there are replicate weights.
            scheme: ``"cases"``, ``"clusters"``, ``"bayesian"``, ``"parametric"`` or one of
                `ji.schemes`. By default people are resampled in a panel, and otherwise cases.
            statistics: a JAX function of a `Replicate` that returns more statistics, such as
                ``lambda fit: {"value_of_time": fit["ttme"] / fit["gc"]}``.
            memory: the budget for work in flight, in bytes.
            progress: show a bar. By default one appears on long runs in a terminal or notebook.
        """
        source = LogitSource(self._estimate, self._estimate.sample.bind(scheme), statistics, memory)
        return run_bootstrap(source, replicates, seed, progress, source.freedom, source.overfit)

    @in_float64
    def optimism(self, replicates: int = 500, *, seed: int = 0, scheme: Any = None) -> Optimism:
        """U² less the part that comes from fitting to these very cases, by Efron's bootstrap.

        ``corrected_usefulness`` estimates what the model would score on new cases.
        """
        counts = require_count(replicates, "replicates"), require_count(seed, "seed", least=0)
        return optimism_of(self._estimate, self._tested(None).bind(scheme), *counts)

    @in_float64
    def posterior(self, moments: Any) -> Posterior:
        """Carry draws of external moments to the coefficients and the diagnostics.

        Args:
            moments: a table with a row per draw and a column per uncertain moment, named as in
                `fit_logit`. The other moments stay as they are in this fit.
        """
        self._estimate.require_plain("Moments define")
        estimate, drawn = self._estimate, read_draws(moments)
        sample, coefficients = estimate.sample, estimate.coefficients
        targets = external_moments(
            lambda names: draws_by_name(drawn, names), self._model.reader, coefficients
        )
        shifts = np.nan_to_num(targets - estimate.moments) @ coefficients.uncentring()
        problem = Problem(sample.design, sample.base, estimate.targets.shift(sample.weights))
        solved = (problem, sample.weights, estimate.multipliers, coefficients.free)
        readout = pd.DataFrame(coefficients.readout, coefficients.shown)
        return carry_draws(*solved, np.where(coefficients.free, shifts, np.nan), readout)

    @in_float64
    def table(self, kind: str | None = None, level: float = 0.95) -> pd.DataFrame:
        """Each ``estimate``, with ``standard_error``, ``z``, ``p_value``, ``lower``, ``upper``.

        With adjusted errors, z is referred to Student's t, on its ``degrees_of_freedom``. A
        `Firth` fit has the limits and p-values of its profile, unless you name a `kind`.
        """
        slopes = self._known.widened(self._model.coefficients.readout)
        table = wald_table(
            self.coefficients, *self._known.errors(kind).standard_errors(slopes), level
        )
        if self._is_profiled(kind):
            table[["lower", "upper", "p_value"]] = self._profile(level)
        return table

    @in_float64
    def summary(self, kind: str | None = None) -> Report:
        """The model, its information and its coefficients, with errors of the given kind."""
        criteria, table = (self.aic, self.bic), self.table(kind)
        return logit_summary(
            self._model, self._known, table, kind, criteria, self._is_profiled(kind)
        )

    @in_float64
    def save(self, path: str | os.PathLike) -> None:
        """Write the model as JSON, without any case's data, for `ji.load` to read."""
        profile = self._profile(PROFILE_LEVEL) if self._is_profiled(None) else None
        write_model(path, "choice", choice_to_json(self._model, self._known, profile))

    def _is_profiled(self, kind: str | None) -> bool:
        return kind is None and self._known.has_profile

    def _profile(self, level: float) -> np.ndarray:
        if isinstance(self._known, Saved):
            return self._known.profile_at(level)
        if level not in self._profiles:
            profile, rows = Profile(self._estimate), self._model.coefficients.readout
            self._profiles[level] = np.array(
                [profile.limits_and_p_value(row, level) for row in rows]
            )
        return self._profiles[level]

    def _predict_with(self, multipliers: np.ndarray, data: Any) -> pd.DataFrame:
        sample = (
            self._read(data, observed=False)
            if data is not None
            else self._everyone or self._estimate.sample
        )
        table = sample.slots.spread(np.exp(sample.log_probabilities(multipliers)))
        return pd.DataFrame(table, sample.cases, sample.slots.alternatives, copy=False)

    def _read(self, data: Any, *, observed: bool) -> Sample:
        if isinstance(data, Arrays):
            return read_new_arrays(data, self._model, observed)
        return self._model.sample(self._model.read(data, observed=observed).counted())

    def _tested(self, data: Any) -> Sample:
        """Cases with their choices: the very sample of the fit, if that is what `data` holds."""
        if np.isnan(self._known.log_likelihood):
            raise DataError(
                "The formula has no left side, so there are no choices to test against."
            )
        if data is None:
            return self._estimate.sample
        sample, own = self._read(data, observed=True), self._known.own_sample
        return own if own is not None and sample.same_cases(own) else sample

    def _against(self, null: Any) -> InSample:
        sample = self._tested(None)
        null = null._as_null(None, sample) if isinstance(null, LogitFit) else null
        return InSample.against(self._estimate, null)

    @property
    def _scenarios(self) -> Scenarios:
        estimate = self._known if isinstance(self._known, Estimate) else None
        return Scenarios(self._model, self._known.errors, estimate, self._columns)

    def _as_null(self, data: Any, tested: Sample) -> Null:
        sample = self._tested(data)
        return null_from_fit(self._known, sample, tested, repr(self._model.reader.formula.text))


def choice_from_json(stored: Stored, functions: Mapping[str, Callable] | None) -> LogitFit:
    """The fit that `LogitFit.save` wrote."""
    return LogitFit(*read_choice(stored, functions))
