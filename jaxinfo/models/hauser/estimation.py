"""Hauser's test of a fitted logit, corrected for the estimation of its coefficients."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg, special

from jaxinfo.core.design import Design, utilities
from jaxinfo.core.hauser import feature_covariances
from jaxinfo.core.objective import dual_hessian
from jaxinfo.errors import DataError
from jaxinfo.inference.scores import left_by_fitting, robust_score_test
from jaxinfo.models.hauser.nulls import Estimated, Null, make_null
from jaxinfo.models.hauser.results import Finding, InformationTest
from jaxinfo.models.hauser.scoring import (
    IMPROPER_NULL,
    Scored,
    evidence_of,
    surprise_variance,
    surprises,
)
from jaxinfo.models.hauser.tangents import Tangent, tangent_at_null
from jaxinfo.models.logit.estimates import Estimate, Known
from jaxinfo.models.logit.profiles import Profile
from jaxinfo.models.logit.samples import Sample
from jaxinfo.runtime.curvature import features_along
from jaxinfo.runtime.padding import pad, unpad

_IDENTITY = Finding.none(
    "On its own estimation data this model has I = EI by construction. Test it on hold-out data."
)
_LEAKED = Finding.none("The model was fitted to some of these cases. Test it on others only.")


def assess_hold_out(estimate: Known, sample: Sample, null: Any) -> InformationTest:
    """Estimation error adds c′Cc to the variance of n (I − EI), and takes tr(HC) off its mean."""
    scored = _score(estimate, sample, null)
    if estimate.own_sample is not None and sample.overlaps(estimate.own_sample):
        return scored.conclude(_LEAKED, _LEAKED)
    accuracy = scored.accuracy_obstacle
    if accuracy is None:
        # An earlier fit's features count too, since its error is in the covariance.
        fitted = sample.fitted(estimate.multipliers, estimate.earlier_theta())
        values = pad(scored.log_ratio, len(sample.base))
        slopes = np.asarray(feature_covariances(values, fitted, sample.weights))
        variance = surprise_variance(scored.evidence, scored.outcomes)
        covariance = estimate.errors().covariance
        hessian = np.asarray(dual_hessian(np.zeros(fitted.size), fitted, sample.weights))
        overfit, added = hessian @ covariance * sample.weights.sum(), slopes @ covariance @ slopes
        further = scored.further_variance(overfit, added)
        note = "Allows for the error of the coefficients."
        accuracy = scored.accuracy(
            scored.evidence, variance + added, note, np.trace(overfit), further
        )
    return scored.conclude(accuracy, scored.hold_out_significance())


def assess_in_sample(estimate: Estimate, null: Any) -> InformationTest:
    """The test on the cases that the model was fitted to."""
    tested = InSample.against(estimate, null)
    return tested.scored.conclude(tested.accuracy(), tested.significance())


def null_from_fit(estimate: Known, sample: Sample, tested: Sample, description: str) -> Null:
    """Another fit as the null. `sample` is its own reading of the tested cases."""
    log_q = log_probabilities_for(estimate, sample, tested)
    same_slots = sample.slots.alternatives.equals(tested.slots.alternatives)
    if sample is not estimate.own_sample or estimate.facts.external or not same_slots:
        return Null(description, log_q)
    assert isinstance(estimate, Estimate)
    design, free = sample.fitted(estimate.multipliers), estimate.coefficients.free
    slots: np.ndarray | slice = slice(None)
    if sample.slots.packed != tested.slots.packed:
        features = features_along(unpad(design, len(sample)), np.eye(design.size))
        features = sample.slots.moved(features, tested.slots, 0)
        design = Design(features, features[:, 0, :0], features[..., :0], log_q)
    elif not sample.slots.packed:
        slots = np.argsort(sample.slots.codes[0])[tested.slots.codes[0]]
    spreads = np.where(free, np.sqrt(np.diag(estimate.expected_hessian)), 1)
    return Null(description, log_q, True, Estimated(design, free, spreads, slots))


def log_probabilities_for(estimate: Known, sample: Sample, tested: Sample) -> np.ndarray:
    """A fit's log-probabilities for its `sample`, in the slots of another reading of it."""
    log_p = sample.moved_to(
        tested.cases, tested.slots, sample.log_probabilities(estimate.multipliers)
    )
    mine, theirs = sample.outcomes.labels, tested.outcomes.labels
    if not (mine.equals(theirs) and np.array_equal(np.isfinite(log_p), tested.available)):
        raise DataError(
            "The fits differ in their choices or choice sets. Pass the same data to both."
        )
    return log_p


def _score(estimate: Known, sample: Sample, null: Any) -> Scored:
    return Scored(
        sample.log_probabilities(estimate.multipliers),
        make_null(null, sample.outcomes),
        sample.outcomes,
    )


@dataclass(frozen=True)
class InSample:
    """A fit set against a null on its own cases.

    Both tests turn on how much of log(p/q) lies in the span of the model's free features.
    """

    estimate: Estimate
    scored: Scored

    @classmethod
    def against(cls, estimate: Estimate, null: Any) -> InSample:
        """Score the fit against a null."""
        return cls(estimate, _score(estimate, estimate.sample, null))

    def accuracy(self) -> Finding:
        """Only the part of log(p/q) outside the span can surprise the model."""
        scored, targets = self.scored, self.estimate.targets
        if scored.accuracy_obstacle:
            return scored.accuracy_obstacle
        slopes, rest, in_span = self._at_fit.project(scored.log_ratio)
        terms, freedom = surprises(rest), 1.0
        if targets.any_external:
            terms = terms - targets.gaps @ (targets.pulls @ slopes)
            variance = scored.outcomes.sampling.outer_sum([terms[:, None]]).item()
        elif in_span:
            return _IDENTITY
        elif self.estimate.shares_its_sample:
            return Finding.none("The prior was fitted to these cases too. Test on hold-out data.")
        else:
            variance, freedom = (
                surprise_variance(rest, scored.outcomes),
                self._freedom_of_accuracy(),
            )
        note = "Allows for fitting to these same cases."
        return scored.accuracy(rest, variance, note, freedom=freedom)

    def _freedom_of_accuracy(self) -> float:
        """A null fitted to these choices leans toward their chance departures from the model.

        If it has f features beyond the model's, and nothing else sets it apart, z² is χ² on f
        degrees. With a true distance of a standard errors, its mean is about 1 + (f − 1)²/a².
        """
        scored, estimated = self.scored, self.scored.null.estimated
        if estimated is None or estimated.free.sum() < 2:
            return 1.0
        outcomes, left, spreads = scored.outcomes, [], []
        for mix in self._mixes(estimated, 6):
            values = self._feature(estimated, mix)
            whole, rest = (
                evidence_of(scored.log_p, scored.log_p - values, outcomes),
                self._at_fit.project(values).rest,
            )
            left.append([outcomes.weights @ terms.variance for terms in (rest, whole)])
            spreads.append(surprise_variance(rest, outcomes))
        unexplained, total = np.sum(left, axis=0)
        extra = max(estimated.free.sum() * unexplained / total - 1, 0)
        if not extra:
            return 1.0
        apart = self._at_fit.project(scored.log_ratio - scored.refitting_the_null()).rest
        distance = outcomes.weights @ apart.variance / (sum(spreads) / unexplained)
        return 1 + extra**2 / (distance + extra)

    def _mixes(self, estimated: Estimated, count: int) -> np.ndarray:
        """Irregular combinations of the null's free features."""
        free = estimated.free
        return np.random.default_rng(0).normal(size=(count, len(free))) * free / estimated.spreads

    def significance(self) -> Finding:
        """χ² for independent, unweighted cases; otherwise a robust score test."""
        if self.obstacle:
            return self.obstacle
        sampling, count = self.estimate.sample.sampling, self.restrictions
        if self.estimate.has_profile:
            slopes = self.tested_basis.T @ self.at_null.information
            gaps = slopes @ (self.estimate.multipliers - self.at_null.theta)
            ratio = Profile(self.estimate).ratio(slopes, gaps)
            note = f"penalised likelihood ratio, χ² with {count} degrees of freedom"
            return Finding(ratio, float(special.chdtrc(count, ratio)), note, count)
        if sampling.simple:
            return self.scored.likelihood_ratio(count)
        if sampling.units <= count:
            return Finding.none(
                f"There are too few independent units to test {count} coefficients."
            )
        statistic, p_value = robust_score_test(self.null_scores, sampling, self.shrinking)
        return Finding(statistic, p_value, f"robust score test of {count} coefficients", count)

    @cached_property
    def obstacle(self) -> Finding | None:
        """Why the null cannot be tested as a restriction of the model, if it cannot."""
        null = self.scored.null
        if self.estimate.targets.any_external:
            return Finding.none("With external moments the fit does not maximise the likelihood.")
        if not null.proper:
            return IMPROPER_NULL
        nested = not self.scored.accuracy_obstacle and self._null_tangent is not None
        if nested and null.estimated is not None:
            # If one irregular mix of the null's features is in the span, all of them are.
            mix = self._feature(null.estimated, *self._mixes(null.estimated, 1))
            nested = self.at_null.project(mix).exact
        if not nested:
            return Finding.none(
                "The null is not a special case of the model, so 2nI is not χ². "
                "Test on hold-out data."
            )
        return None if self.restrictions > 0 else Finding.none("The model is the null.")

    @property
    def restrictions(self) -> int:
        """How many coefficients the null removes."""
        estimated = self.scored.null.estimated
        kept = 0 if estimated is None else estimated.free.sum()
        return int(self.estimate.free_count - kept)

    @property
    def shrinking(self) -> float:
        """The share of their variance that fitting the null leaves in the `null_scores`."""
        sample, fitted = self.estimate.sample, self.estimate.free_count - self.restrictions
        return left_by_fitting(sample.units, sample.outcomes.available, fitted)

    @property
    def at_null(self) -> Tangent:
        """The model where it gives the null's probabilities. There must be no `obstacle`."""
        assert self._null_tangent is not None
        return self._null_tangent

    @cached_property
    def tested_basis(self) -> np.ndarray:
        """(K, restrictions): whitened at the null, and orthogonal to what it estimates."""
        null, estimated = self.at_null, self.scored.null.estimated
        if estimated is None or not estimated.free.any():
            return null.basis
        units = np.diag(1 / (estimated.spreads * np.ones(len(estimated.free))))[estimated.free]
        nuisance = [null.project(self._feature(estimated, unit)).slopes for unit in units]
        turn = linalg.qr(null.basis.T @ null.information @ np.transpose(nuisance))[0]
        return null.basis @ turn[:, len(nuisance) :]

    def null_scores(self) -> Iterator[np.ndarray]:
        """Each case's efficient score for the restrictions, a run of cases at a time."""
        for gradients in self.estimate.sample.gradients(self.at_null.theta):
            yield -gradients @ self.tested_basis

    @cached_property
    def _at_fit(self) -> Tangent:
        return Tangent(
            self.estimate.sample, self.estimate.multipliers, self.estimate.coefficients.free
        )

    @cached_property
    def _null_tangent(self) -> Tangent | None:
        return tangent_at_null(self.estimate, self.scored.null.log_q)

    def _feature(self, estimated: Estimated, multipliers: np.ndarray) -> np.ndarray:
        sample = self.estimate.sample
        padded = Design(
            *(pad(by_case[: len(sample)], len(sample.base)) for by_case in estimated.design)
        )
        return unpad(utilities(multipliers, padded), len(sample))[:, estimated.slots]
