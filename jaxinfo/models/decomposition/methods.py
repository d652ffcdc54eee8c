"""The methods of a fitted logit that decompose its information."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from jaxinfo.backend.precision import in_float64
from jaxinfo.core.quadratic import sum_to_zero
from jaxinfo.errors import DataError
from jaxinfo.models.decomposition.components import Decomposition
from jaxinfo.models.decomposition.importance import (
    Importance,
    ImportanceSource,
    Terms,
    information_value,
)
from jaxinfo.models.decomposition.reduced import ComponentLogit
from jaxinfo.models.logit.estimates import Estimate, Known
from jaxinfo.models.logit.model import ChoiceModel
from jaxinfo.models.logit.replicates import LogitSource
from jaxinfo.models.resampling.results import Bootstrap, Kind, run_bootstrap
from jaxinfo.report.wald import wald_table


class Decomposing:
    """Part of `LogitFit`."""

    _model: ChoiceModel
    _known: Known

    @property
    def _estimate(self) -> Estimate:
        raise NotImplementedError

    @in_float64
    def information_value(self, terms: Sequence[str] | str) -> float:
        """The part of I* that some terms or coefficients give, together with the constants."""
        return information_value(self._estimate, terms)

    @in_float64
    def importance(
        self, order: Terms = None, *, orders: int | None = None, seed: int = 0
    ) -> pd.DataFrame:
        """What each term adds to I*: ``alone``, ``partial`` (in order) and ``shapley``.

        The constants belong to every subset and have the first row, so ``partial`` and
        ``shapley`` each sum to I*. Beyond 12 terms the Shapley values are sampled, and
        ``shapley_error`` gives their standard errors.

        Args:
            order: terms to enter first, or a map from names to groups of terms. The other
                terms follow, in the formula's order.
            orders, seed: sample this many orders; by default 256, and only beyond 12 terms.
        """
        return Importance.of(self._estimate, order, orders, seed).table()

    @in_float64
    def bootstrap_importance(
        self,
        replicates: int | None = None,
        *,
        order: Terms = None,
        orders: int | None = None,
        seed: int = 0,
        scheme: Any = None,
        progress: bool | None = None,
    ) -> Bootstrap:
        """Bootstrap every cell of `importance`, under names such as ``shapley[cost]``."""
        importance = Importance.of(self._estimate, order, orders, seed)
        source = ImportanceSource(importance, self._estimate.sample.bind(scheme))
        overfit = LogitSource(self._estimate, source.binding).overfit
        return run_bootstrap(source, replicates, seed, progress, overfit=overfit)

    @in_float64
    def components(self, *, standardize: bool = False) -> pd.DataFrame:
        """The orthogonal decomposition of the index's quadratic form, by component.

        A component has an ``eigenvalue`` λ in some ``dimensions``, a ``coefficient`` η, a
        ``value`` η²λ/(2 log J) and a ``share`` of their sum. That sum, ``quadratic_index``, is
        only a local approximation: compare it with ``exact_index``, or in a model with
        constants with ``exact_beyond_constants``.

        Args:
            standardize: give each attribute unit variance first, so that units do not matter.
        """
        return self._decomposition(standardize).table()

    @in_float64
    def component_loadings(self, *, standardize: bool = False) -> pd.DataFrame:
        """The weight of each attribute in each of the `components`."""
        return self._decomposition(standardize).loadings()

    @in_float64
    def attribute_shares(self) -> pd.DataFrame:
        """How each individual attribute's information splits over the alternatives.

        The attribute's row has Soofi's approximation, from its squared coefficients, which holds
        only for alternatives that are about equally likely. The row "exact(attribute)" splits
        the divergence from the refit without it, which is its likelihood ratio.
        """
        found = self._decomposition(False)
        if not found.varying:
            raise DataError("The model has no individual attributes.")
        with np.errstate(invalid="ignore"):
            shares = found.attribute_shares(self._estimate.multipliers)
        rows = [*found.varying, *(f"exact({name})" for name in found.varying)]
        table = pd.DataFrame([*shares, *found.exact_shares()], rows, found.labels)
        return table[self._model.reader.slots.alternatives]

    @in_float64
    def bootstrap_components(
        self,
        replicates: int | None = None,
        *,
        standardize: bool = False,
        seed: int = 0,
        scheme: Any = None,
    ) -> Bootstrap:
        """Bootstrap the values and shares of `components`, and the `attribute_shares`."""
        estimate, decomposition = self._estimate, self._decomposition(standardize)
        kinds = {
            "quadratic_index": Kind.DIVERGENCE,
            "value": Kind.DIVERGENCE,
            "share": Kind.SHARE,
        }
        binding = estimate.sample.bind(scheme)
        source = LogitSource(
            estimate, binding, decomposition.statistics, None, kinds, only_further=True
        )
        return run_bootstrap(source, replicates, seed, None, overfit=source.overfit)

    @in_float64
    def component_logit(
        self, keep: int | float = 0.9, *, standardize: bool = False
    ) -> ComponentLogit:
        """Refit on the components that hold the most information, not the most variance.

        Args:
            keep: a number of components, or the share that they must reach together.
        """
        return ComponentLogit.of(self, self._decomposition(standardize), keep)

    @in_float64
    def sum_to_zero(self, kind: str | None = None, level: float = 0.95) -> pd.DataFrame:
        """`table` for the individual attributes, coded to sum to zero over all alternatives."""
        estimate, reader = self._known, self._model.reader
        generic, individual, labels = (
            len(reader.encoders[0].names),
            reader.encoders[1].names,
            reader.slots.labels,
        )
        if not individual:
            raise DataError("The model has no constants or individual attributes.")
        rows = estimate.coefficients.uncentring()[generic:][: len(individual) * (len(labels) - 1)]
        rows = rows.reshape(len(individual), len(labels) - 1, -1)
        readout = sum_to_zero(rows.swapaxes(1, 2)).swapaxes(1, 2).reshape(-1, rows.shape[2])
        names = [f"{name}:{label}" for name in individual for label in labels]
        errors = estimate.errors(kind).standard_errors(estimate.widened(readout))
        return wald_table(pd.Series(readout @ estimate.multipliers, names), *errors, level)

    def _decomposition(self, standardize: bool) -> Decomposition:
        self._estimate.require_plain("Soofi's quadratic form describes")
        slots = self._model.reader.slots
        labels = slots.alternatives[slots.codes[0]]
        return Decomposition(
            self._estimate, self._model.reader.encoders[1].names, labels, standardize
        )
