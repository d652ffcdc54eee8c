"""Least squares on a model's features, within cases. For a curved family they are ∂ log p/∂θ."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from jaxinfo.core.design import Design, utilities
from jaxinfo.core.hauser import Evidence, feature_covariances
from jaxinfo.core.objective import dual_hessian
from jaxinfo.families.logit import Logit
from jaxinfo.models.hauser.scoring import evidence_of
from jaxinfo.models.logit.estimates import Estimate
from jaxinfo.models.logit.samples import Sample
from jaxinfo.runtime.padding import pad, unpad

_MOST_STEPS = 30


class Projection(NamedTuple):
    """Some values by case and alternative, split by the features.

    Attributes:
        slopes: (K,) of the values on the features.
        rest: the terms of what is left.
        exact: whether nothing is.
    """

    slopes: np.ndarray
    rest: Evidence
    exact: bool


@dataclass(frozen=True)
class Tangent:
    """A model to first order about some parameters, of which only the `free` ones may move."""

    sample: Sample
    theta: np.ndarray
    free: np.ndarray

    @cached_property
    def design(self) -> Design:
        """The features, with the model's log-probabilities as their prior."""
        return self.sample.fitted(self.theta)

    @cached_property
    def information(self) -> np.ndarray:
        """(K, K) the weighted sum of the features' covariances."""
        weights = self.sample.weights
        return (
            np.asarray(dual_hessian(np.zeros(len(self.free)), self.design, weights)) * weights.sum()
        )

    @cached_property
    def basis(self) -> np.ndarray:
        """(K, rank), which whitens the information. What has none here, as a λ may, is left out."""
        variances = np.diag(self.information)
        own = np.arange(len(variances)) >= self.sample.design.size
        used = self.free & (variances > 1e-12 * own * len(self.sample))
        scales = np.eye(len(used))[:, used] / np.sqrt(variances[used])
        spreads, directions = np.linalg.eigh(scales.T @ self.information @ scales)
        return scales @ directions[:, spreads > 1e-12] / np.sqrt(spreads[spreads > 1e-12])

    def project(self, values: np.ndarray) -> Projection:
        """Regress (n, J) values on the features, under the model's probabilities."""
        sample, log_p = self.sample, self.design.log_prior[: len(self.sample)]
        padded = pad(values, len(sample.base))
        covariances = np.asarray(feature_covariances(padded, self.design, sample.weights))
        slopes = self.basis @ (covariances @ self.basis)
        explained = unpad(utilities(slopes, self.design), len(sample))
        rest = evidence_of(log_p, log_p - (values - explained), sample.outcomes)
        left = sample.outcomes.weights @ rest.variance
        return Projection(
            slopes, rest, left <= 1e-12 * (slopes @ covariances) + 1e-20 * len(sample)
        )

    def toward(self, log_q: np.ndarray) -> Tangent | None:
        """The model where it gives these log-probabilities, by Gauss–Newton; None if it cannot."""
        here, sample, last = self, self.sample, np.inf
        for _ in range(_MOST_STEPS):
            log_p = here.design.log_prior[: len(sample)]
            if np.isnan(log_p).any():
                return None
            with np.errstate(invalid="ignore"):
                gaps = np.where(sample.available, log_p - log_q, 0)
            slopes, _, exact = here.project(gaps)
            moved = Tangent(sample, here.theta - slopes, self.free)
            if isinstance(sample.family, Logit):
                return moved if exact else None
            if (worst := np.abs(gaps).max()) < 1e-7:
                return here
            if abs(worst - last) < 1e-3 * worst:
                return None
            here, last = moved, worst
        return None


def tangent_at_null(estimate: Estimate, log_q: np.ndarray) -> Tangent | None:
    """The model where it equals a null, or None if the null is not a special case of it."""
    sample, layout = estimate.sample, estimate.coefficients
    # Most nulls are plain logits, which a family gives at the start of its own parameters.
    plain = np.where(layout.own, layout.starts, estimate.multipliers)
    found = Tangent(sample, plain, layout.free & ~layout.own).toward(log_q)
    if found is not None:
        return Tangent(sample, found.theta, layout.free)
    if not (layout.own & layout.free).any():
        return None
    return Tangent(sample, estimate.multipliers, layout.free).toward(log_q)
