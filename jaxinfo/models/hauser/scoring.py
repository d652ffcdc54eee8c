"""The parts of Hauser's test that need only predictions and choices."""

import math
from dataclasses import dataclass
from functools import cached_property

import jax
import numpy as np
from scipy import special

from jaxinfo.backend.threads import on_threads
from jaxinfo.core.design import Design, utilities
from jaxinfo.core.hauser import Evidence, evidence, feature_covariances
from jaxinfo.core.objective import dual_hessian
from jaxinfo.data.predictions import Outcomes
from jaxinfo.data.sampling import sum_by
from jaxinfo.errors import DataError
from jaxinfo.models.hauser.nulls import Null
from jaxinfo.models.hauser.results import Finding, InformationTest
from jaxinfo.runtime.padding import pad, padded_cases, unpad

_CHUNK_NUMBERS = 2**18


def evidence_of(log_p: np.ndarray, log_q: np.ndarray, outcomes: Outcomes) -> Evidence:
    """Each case's terms for log(p/q). Either table may be one row for all cases."""
    cases, width = len(outcomes.chosen), log_p.shape[1]
    size = min(padded_cases(cases, width), 1 << max(1, _CHUNK_NUMBERS // width).bit_length() - 1)
    log_p = np.broadcast_to(log_p, (cases, width))

    def of_run(first: int) -> Evidence:
        run = slice(first, first + size)
        null = log_q if len(log_q) == 1 else pad(log_q[run], size)
        found = evidence(pad(log_p[run], size), null, pad(outcomes.chosen[run], size, np.int32))
        return unpad(found, cases - first)

    return jax.tree.map(
        lambda *parts: np.concatenate(parts), *on_threads(of_run, range(0, cases, size))
    )


@dataclass(frozen=True)
class Scored:
    """A model's log-probabilities, (n, J), set against a null on observed choices."""

    log_p: np.ndarray
    null: Null
    outcomes: Outcomes

    @cached_property
    def evidence(self) -> Evidence:
        """Each case's terms."""
        return evidence_of(self.log_p, self.null.log_q, self.outcomes)

    @property
    def log_ratio(self) -> np.ndarray:
        """log(p/q), with zero where either rules an alternative out."""
        with np.errstate(invalid="ignore"):
            return np.nan_to_num(self.log_p - self.null.log_q, posinf=0, neginf=0)

    @property
    def chi_squared(self) -> float:
        """2nI."""
        return float(2 * self.outcomes.weights @ self.evidence.observed)

    @property
    def accuracy_obstacle(self) -> Finding | None:
        """Why accuracy cannot be tested, whatever the model."""
        if np.isfinite(np.asarray(self.evidence.expected)).all():
            return None
        return Finding.none(
            "The null rules out an alternative that the model allows, so EI is infinite."
        )

    def accuracy(
        self,
        terms: Evidence,
        variance: float,
        note: str,
        overfit: float = 0,
        further: float = 0,
        freedom: float = 1,
    ) -> Finding:
        """The two-sided test of I = EI.

        Args:
            terms: those whose surprises `variance` was measured from.
            variance: of n (I − EI).
            overfit: how far below zero n (I − EI) is expected to be, even if the model is true.
            further: variance of higher order, which the p-value allows for and z does not.
            freedom: of z², which is over 1 if the choices also set the direction tested.
        """
        if not variance > 1e-20 * len(self.log_p):
            return Finding.none("The predictions do not differ from the null's, so I = EI always.")
        z = standard_score(self.evidence, variance, self.outcomes)
        expected = -overfit / math.sqrt(variance)
        score = (z - expected) * math.sqrt(variance / (variance + further))
        score = _unskewed(score, terms, variance + further, self.outcomes)
        return Finding(z, float(special.chdtrc(freedom, score**2)), note, expected=expected)

    def further_variance(self, overfit: np.ndarray, added: float) -> float:
        """What estimation adds to the variance of n (I − EI) on new cases, beyond first order.

        An overfitted model is too sure, so variances under it run low. Tilting p along ℓ until
        the mean falls by tr(HC) raises V by the share −tr(HC) κ₃/V², and c′Cc with it. A robust
        V has that share already.

        Args:
            overfit: HC, the hold-out Hessian times the coefficients' covariance.
            added: c′Cc.
        """
        weights, terms = self.outcomes.weights, self.evidence
        second_order, variance = np.sum(overfit * overfit.T), weights @ terms.variance
        if not variance > 0:
            return second_order
        growth = max(0, -np.trace(overfit) * (weights @ terms.third_moment) / variance**2)
        grown = added + second_order + variance * self.outcomes.sampling.simple
        return second_order + growth * grown

    def accuracy_as_given(self) -> Finding:
        """For predictions that owe nothing to these choices and carry no error of their own."""
        return self.accuracy_obstacle or self.accuracy(
            self.evidence,
            surprise_variance(self.evidence, self.outcomes),
            "Predictions tested as given.",
        )

    def refitting_the_null(self) -> np.ndarray | None:
        """How log q would move, to first order, were the null fitted to the model's predictions.

        None for a null that owes nothing to these choices.
        """
        if (estimated := self.null.estimated) is None:
            return None
        back = np.argsort(np.arange(self.log_p.shape[1])[estimated.slots])
        log_q = np.broadcast_to(self.null.log_q, self.log_p.shape)
        fitted = estimated.design._replace(log_prior=log_q[:, back])
        odds = np.exp(self.log_ratio)[:, back]
        return _projection(odds, fitted, estimated.free, self.outcomes.weights)[:, estimated.slots]

    def likelihood_ratio(self, degrees_of_freedom: int) -> Finding:
        """The χ² test, for a null nested in a maximum-likelihood fit to independent cases."""
        p_value = float(special.chdtrc(degrees_of_freedom, max(self.chi_squared, 0)))
        note = f"χ² with {degrees_of_freedom} degrees of freedom"
        return Finding(self.chi_squared, p_value, note, degrees_of_freedom)

    def hold_out_significance(self) -> Finding:
        """If the null is true and p owes nothing to these choices, I is normal about −KL(q:p)."""
        null, outcomes = self.null, self.outcomes
        if not null.proper:
            return IMPROPER_NULL
        ratio = self.log_ratio
        if null.estimated is not None and isinstance(null.estimated.slots, slice):
            ratio = ratio - _projection(
                ratio, null.estimated.design, null.estimated.free, outcomes.weights
            )
        under_null = evidence_of(null.log_q, null.log_q - ratio, outcomes)
        variance = surprise_variance(under_null, outcomes)
        if not variance > 1e-20 * len(ratio):
            return Finding.none("The predictions do not differ from the null's.")
        z = standard_score(under_null, variance, outcomes)
        p_value = float(special.ndtr(-_unskewed(z, under_null, variance, outcomes)))
        return Finding(z, p_value, "normal test under the null, on hold-out cases")

    def conclude(self, accuracy: Finding, significance: Finding) -> InformationTest:
        """The whole result."""
        outcomes, terms = self.outcomes, self.evidence
        observed, expected = outcomes.mean(terms.observed), outcomes.mean(terms.expected)
        uncertainty = outcomes.mean(terms.uncertainty)
        if uncertainty < 1e-12:
            raise DataError(
                "The null already predicts every choice, so there is nothing to explain."
            )
        shares, predicted = outcomes.shares(), outcomes.shares(self.log_p)
        errors = predicted[shares > 0] / shares[shares > 0] - 1
        explainable = self._explainable()
        sizes = np.broadcast_to(outcomes.available.sum(axis=1), outcomes.chosen.shape)
        return InformationTest(
            null=self.null.description,
            cases=int(outcomes.sampling.counts.sum()),
            information=observed,
            expected_information=expected,
            uncertainty=uncertainty,
            usefulness=observed / uncertainty,
            expected_usefulness=expected / uncertainty,
            accuracy=accuracy.statistic,
            expected_accuracy=accuracy.expected,
            accuracy_p_value=accuracy.p_value,
            significance=self.chi_squared,
            significance_p_value=significance.p_value,
            degrees_of_freedom=significance.degrees_of_freedom,
            explainable_usefulness=observed / explainable.statistic,
            first_preference_recovery=outcomes.mean(terms.recovered),
            chance_recovery=outcomes.mean(1 / sizes),
            market_share_recovery=float(shares @ shares),
            share_error=100 * math.sqrt(np.mean(errors**2)),
            notes={
                "accuracy": accuracy.note,
                "significance": significance.note,
                "explainable_usefulness": explainable.note,
            },
        )

    def _explainable(self) -> Finding:
        """G, the information in each person's observed frequencies (Hauser's section 6)."""
        outcomes, people = self.outcomes, self.outcomes.sampling.panel
        if people is None:
            return Finding.none("It needs repeated choices, marked by `panel`.")
        first = np.unique(people, return_index=True)[1][people]
        codes = np.broadcast_to(outcomes.slots.codes, self.log_p.shape)
        same = np.allclose(np.exp(self.log_p), np.exp(self.log_p[first]), rtol=1e-9, atol=1e-12)
        if not (same and np.array_equal(codes, codes[first])):
            return Finding.none(
                "A person's predictions change between occasions, so their own frequencies are "
                "no ceiling on what a model can explain."
            )
        marks = (outcomes.chosen[:, None] == np.arange(codes.shape[1])).astype(float)
        totals = sum_by(people, marks, outcomes.weights, outcomes.sampling.units)[people]
        own = outcomes.at_chosen(totals) / totals.sum(axis=1)
        ceiling = outcomes.mean(np.log(own) + self.evidence.uncertainty)
        if ceiling < 1e-12:
            return Finding.none("People's own frequencies add nothing to the null.")
        return Finding(ceiling, math.nan, "Against each person's observed frequencies.")


IMPROPER_NULL = Finding.none(
    "This null gives probability to unavailable alternatives, so it is known to be false. "
    "Use the null 'choice_sets' or 'constants'."
)


def standard_score(terms: Evidence, variance: float, outcomes: Outcomes) -> float:
    """n (I − EI) over its standard deviation."""
    return float(outcomes.weights @ surprises(terms) / math.sqrt(variance))


def surprises(terms: Evidence) -> np.ndarray:
    """Each case's part in n (I − EI)."""
    return np.asarray(terms.observed - terms.expected)


def surprise_variance(terms: Evidence, outcomes: Outcomes) -> float:
    """The variance of n (I − EI): the model's own for a simple sample, else a robust one."""
    if outcomes.sampling.simple:
        return float(outcomes.weights @ terms.variance)
    return outcomes.sampling.outer_sum([surprises(terms)[:, None]]).item()


def _unskewed(score: float, terms: Evidence, variance: float, outcomes: Outcomes) -> float:
    """A robust variance moves with the sum that it scales. Hall's (1992) cubic undoes that.

    The skewness is the one that the hypothesis gives independent cases. The sample's own moves
    with the sum too, and misses the rare surprises that cause it.

    Args:
        variance: all that `score` was scaled by. What is not from `terms` dilutes their skewness.
    """
    sampling = outcomes.sampling
    if sampling.simple:
        return score
    weights, counts = sampling.relative_weights, sampling.counts
    independent = counts * weights**2 @ terms.variance
    if not independent > 0:
        return score
    share = min(1, surprise_variance(terms, outcomes) / variance)
    skew = counts * weights**3 @ terms.third_moment * (share / independent) ** 1.5
    return score + skew / 6 + skew * score**2 / 3 + skew**2 * score**3 / 27


def _projection(
    values: np.ndarray, fitted: Design, free: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """The part of `values`, (n, J), that the free features explain within cases."""
    cases = len(values)
    size = padded_cases(cases, values.shape[1] + fitted.size)
    fitted = Design(*(pad(by_case[:cases], size) for by_case in fitted))
    weights = pad(weights, size)
    slopes = np.zeros(fitted.size)
    hessian = np.asarray(dual_hessian(slopes, fitted, weights)) * weights.sum()
    covariances = np.asarray(feature_covariances(pad(values, size), fitted, weights))
    slopes[free] = np.linalg.solve(hessian[np.ix_(free, free)], covariances[free])
    return np.asarray(utilities(slopes, fitted))[:cases]
