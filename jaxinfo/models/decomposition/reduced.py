"""The result of principal-component logit."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Integral, Real
from typing import Any

import jax
import numpy as np
import pandas as pd

from jaxinfo.backend.precision import in_float64
from jaxinfo.core.indices import Information, information
from jaxinfo.errors import DataError, EstimationError
from jaxinfo.models.decomposition.components import Decomposition
from jaxinfo.models.logit.replicates import LogitSource
from jaxinfo.models.logit.views import Replicate
from jaxinfo.models.resampling.results import Bootstrap, Kind, run_bootstrap
from jaxinfo.report.tables import Report, Summarised


@dataclass(frozen=True, repr=False, eq=False)
class ComponentLogit(Summarised):
    """A logit on its most informative components, shown as coefficients of the attributes."""

    _parent: Any  # the LogitFit, which reads new data
    _decomposition: Decomposition
    _keep: int | float

    @classmethod
    def of(cls, parent: Any, decomposition: Decomposition, keep: Any) -> ComponentLogit:
        """Check the request, and refit."""
        count = len(decomposition.members)
        whole = isinstance(keep, Integral)
        if not (isinstance(keep, Real) and 0 < float(keep) <= (count if whole else 1)):
            raise DataError(f"`keep` must be a count from 1 to {count}, or a share such as 0.9.")
        if not decomposition.estimate.coefficients.free.all():
            raise DataError("Components mix the coefficients, so none of them can stay `fixed`.")
        reduced = cls(parent, decomposition, int(float(keep)) if whole else float(keep))
        if np.isnan(reduced._own[0]).any():
            raise EstimationError("The refit on the kept components did not converge.")
        return reduced

    @cached_property
    def _own(self) -> tuple[np.ndarray, np.ndarray]:
        estimate = self._decomposition.estimate
        arrays = (estimate.multipliers, estimate.sample.design, estimate.sample.weights)
        return jax.device_get(self._decomposition.reduce(self._keep, *arrays))

    @property
    def kept(self) -> list[str]:
        """The components, as `LogitFit.components` names them."""
        return self._decomposition.names[self._own[1]].to_list()

    @property
    def coefficients(self) -> pd.Series:
        """Of the original attributes."""
        coefficients = self._decomposition.estimate.coefficients
        return pd.Series(
            coefficients.readout @ self._own[0], coefficients.shown, name="coefficient"
        )

    @in_float64
    def information(self) -> Information:
        """As for `LogitFit`."""
        sample = self._decomposition.estimate.sample
        return information(self._own[0], sample.design, sample.weights).as_floats()

    @in_float64
    def predict(self, data: Any = None) -> pd.DataFrame:
        """As for `LogitFit`."""
        return self._parent._predict_with(self._own[0], data)

    @in_float64
    def bootstrap(
        self, replicates: int | None = None, *, seed: int = 0, scheme: Any = None
    ) -> Bootstrap:
        """Find, select and refit the components in each replicate.

        The statistics are the coefficients, ``information_index`` and ``components_kept``.
        """
        estimate = self._decomposition.estimate
        kinds = {"information_index": Kind.SHARE}
        binding = estimate.sample.bind(scheme)
        if binding.parametric:
            raise DataError("Components are selected on resampled cases, not on simulated ones.")
        source = LogitSource(estimate, binding, self._statistics, None, kinds, only_further=True)
        return run_bootstrap(source, replicates, seed, None)

    def summary(self) -> Report:
        """The kept components, and the coefficients beside the whole model's."""
        facts = {
            "Components kept": ", ".join(self.kept),
            "Information index I*": self.information().index,
            "With every component": self._parent.information().index,
        }
        table = pd.DataFrame({"reduced": self.coefficients, "whole": self._parent.coefficients})
        return Report("Principal-component logit", facts, table)

    def _statistics(self, fit: Replicate) -> dict[str, Any]:
        coefficients = self._decomposition.estimate.coefficients
        rest = (fit.design, fit.padded_weights)
        multipliers, kept = self._decomposition.reduce(self._keep, fit.multipliers, *rest)
        values = dict(zip(coefficients.shown, coefficients.readout @ multipliers, strict=True))
        index = information(multipliers, *rest).index
        return values | {"information_index": index, "components_kept": kept.sum()}
