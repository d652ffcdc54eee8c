"""RELR's log-likelihood RLL = OLL + ELL, and the t-values that set its expected errors."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxinfo.backend.compiling import compiled


class RelrProblem(NamedTuple):
    """M features of n cases, with their t-values. Build one with `make_relr_problem`.

    The features are standardised as they are used, so that replicates share one matrix.

    Attributes:
        values: (n, M), zero where missing.
        observed: (n, M) ones and zeros, or None if nothing is missing.
        centres, inverse_scales: (M,) of the observed values.
        even: (M,) which features are even powers or products.
        active: (M,) which are in the model.
        outcomes: (n,) classes from 0, in order.
        offsets: (n,) added to each case's logit.
        looseness: divides the expected errors, which frees the coefficients. Rice's model has 1.
        design_effects: (M,) how many cases are worth one independent unit, for each feature.
    """

    values: Any
    observed: Any
    centres: Any
    inverse_scales: Any
    t: Any
    even: Any
    active: Any
    outcomes: Any
    offsets: Any
    looseness: Any = 1.0
    design_effects: Array | float = 1.0

    @property
    def effects(self) -> Array:
        """t/Ω, with Ω = 2 Σ|t|: the reciprocals of the expected errors, which stay finite."""
        t = jnp.where(self.active, self.t, 0)
        total = 2 * jnp.abs(t).sum()
        return self.looseness * t / jnp.where(total > 0, total, 1)

    def scores(self, coefficients: Array) -> Array:
        """x·β for the standardised features, (n,), without the offsets."""
        slopes = coefficients * self.inverse_scales
        if self.observed is None:
            return self.values @ slopes - self.centres @ slopes
        return self.values @ slopes - self.observed @ (self.centres * slopes)

    def standardised(self) -> Array:
        """The features, (n, M), with zero where missing."""
        centres = self.centres[None] * (1 if self.observed is None else self.observed)
        return (self.values - centres) * self.inverse_scales[None]


class RelrParameters(NamedTuple):
    """What the RLL is maximised over.

    Attributes:
        thresholds: (classes − 1,) with logit P(y ≤ k) = thresholds[k] − x·β. For two classes
            this is minus the intercept.
        biases: (2,) λ, for the odd features and for the even.
        errors: (M,) z, the logit of each feature's positive error.
    """

    thresholds: Any
    biases: Any
    errors: Any


class Sums(NamedTuple):
    """Weighted sums of 1, x, x², y, y² and xy over the rows in which a feature is observed."""

    count: Any
    x: Any
    xx: Any
    y: Any
    yy: Any
    xy: Any

    def standardisation(self) -> tuple[Array, Array]:
        """The mean of x, and the reciprocal of its standard deviation; zero if it is constant."""
        count = jnp.where(self.count > 0, self.count, 1)
        return self.x / count, _inverse_root(self.xx - self.x**2 / count, self.xx, count)

    def t(self, design_effects: Array | float = 1.0) -> Array:
        """ρ √((n − 2)/(1 − ρ²)), which is zero if x or y is constant and finite if |ρ| = 1.

        n is the count over the design effect.
        """
        count = jnp.where(self.count > 0, self.count, 1)
        rho = (self.xy - self.x * self.y / count) / count * self.standardisation()[1]
        rho *= _inverse_root(self.yy - self.y**2 / count, self.yy, count)
        unexplained = jnp.maximum(1 - rho**2, jnp.finfo(rho.dtype).eps ** 0.75)
        # A correlation that is zero but for rounding must not become the whole of Ω.
        units = count / design_effects
        real = (units > 2) & (jnp.abs(rho) > jnp.finfo(rho.dtype).eps ** 0.8)
        return jnp.where(real, rho * jnp.sqrt(jnp.where(real, units - 2, 1) / unexplained), 0)


def _inverse_root(squares: Array, raw: Array, count: Array) -> Array:
    varies = squares > jnp.finfo(squares.dtype).eps ** 0.7 * raw
    return jnp.where(varies, jax.lax.rsqrt(jnp.where(varies, squares, 1) / count), 0)


def column_sums(values: Array, observed: Array | None, y: Array, weights: Array) -> Sums:
    """For each column of `values`."""
    powers = jnp.stack([weights, weights * y, weights * y**2])
    count, by_y, by_yy = powers.sum(axis=1) if observed is None else powers @ observed
    x, xy = powers[:2] @ values
    return Sums(count, x, weights @ values**2, by_y, by_yy, xy)


def class_totals(outcomes: Array, weights: Array, classes: int) -> Array:
    """The weight of each class."""
    return weights @ jax.nn.one_hot(outcomes, classes, dtype=weights.dtype)


def cumulative_logits(outcomes: Array, weights: Array, classes: int) -> Array:
    """The logit of the share of the cases at or below each class but the last."""
    totals = class_totals(outcomes, weights, classes)
    return jax.scipy.special.logit(jnp.cumsum(totals)[:-1] / totals.sum())


def centred_ranks(codes: Array, weights: Array, levels: int) -> tuple[Array, Array]:
    """The mid-rank of each level as a share, less one half, and that of each case."""
    totals = class_totals(codes, weights, levels)
    ranks = (jnp.cumsum(totals) - totals / 2) / totals.sum() - 0.5
    return ranks, ranks[codes]


@compiled(static=["classes"])
def make_relr_problem(
    features: Array,
    outcomes: Array,
    weights: Array | None = None,
    *,
    even: Array | None = None,
    observed: Array | None = None,
    offsets: Array | None = None,
    design_effects: Array | float = 1.0,
    classes: int = 2,
) -> RelrProblem:
    """Standardise the features, and take each one's t against the ranked outcome.

    Args:
        features: (n, M), with zero where `observed` is zero.
        outcomes: (n,) classes from 0, in order.
        weights: (n,) whose total counts as the number of cases.
        even: (M,) booleans; by default all features are odd.
        observed: (n, M) ones and zeros. A missing value plays no part in t.
        design_effects: (M,) divide the number of cases in t, if they are not independent.
    """
    cases, size = features.shape
    weights = jnp.ones(cases, features.dtype) if weights is None else weights
    sums = column_sums(features, observed, centred_ranks(outcomes, weights, classes)[1], weights)
    centres, inverse_scales = sums.standardisation()
    even = jnp.zeros(size, bool) if even is None else even
    offsets = jnp.zeros(cases, features.dtype) if offsets is None else offsets
    standard = (features, observed, centres, inverse_scales)
    t, active = sums.t(design_effects), inverse_scales > 0
    return RelrProblem(*standard, t, even, active, outcomes, offsets, design_effects=design_effects)


@compiled()
def expected_errors(problem: RelrProblem) -> Array:
    """u = Ω/t, signed; infinite where t is zero."""
    return 1 / problem.effects


@compiled()
def relr_coefficients(parameters: RelrParameters, problem: RelrProblem) -> Array:
    """β = t (z − λ)/Ω, of the standardised features."""
    odd, even = parameters.biases
    return problem.effects * (parameters.errors - jnp.where(problem.even, even, odd))


@compiled()
def error_probabilities(parameters: RelrParameters) -> Array:
    """Of a positive and of a negative error in each feature, (M, 2)."""
    return jax.nn.sigmoid(jnp.stack([parameters.errors, -parameters.errors], axis=1))


def cut_signs(outcomes: Array, cuts: int) -> Array:
    """(cuts, n): 1 for the threshold just above a case's class, −1 for the one just below."""
    above = jnp.arange(cuts, dtype=outcomes.dtype)[:, None] - outcomes[None]
    return (above == 0).astype(int) - (above == -1)


def class_widths(thresholds: Array, totals: Array) -> Array:
    """The part of the OLL that depends only on the gaps between thresholds.

    σ(a) − σ(b) = σ(a) σ(−b) (1 − e^(b − a)), which loses no precision in the tails.
    """
    gaps = jnp.where(totals[1:-1] > 0, jnp.diff(thresholds), 1)
    return totals[1:-1] @ jnp.log(-jnp.expm1(-jnp.maximum(gaps, 0)))


@compiled()
def observation_log_likelihood(
    thresholds: Array, logits: Array, outcomes: Array, weights: Array
) -> Array:
    """OLL: the log-likelihood of a proportional-odds model, or of a binary logit."""
    signs = cut_signs(outcomes, len(thresholds)).astype(logits.dtype)
    terms = _log_sigmoid(signs * (thresholds[:, None] - logits[None])) * jnp.abs(signs)
    totals = class_totals(outcomes, weights, len(thresholds) + 1)
    return terms.sum(axis=0) @ weights + class_widths(thresholds, totals)


@compiled()
def class_log_probabilities(thresholds: Array, logits: Array) -> Array:
    """(n, classes)."""
    margins = thresholds[None] - logits[:, None]
    below = jnp.pad(_log_sigmoid(margins), ((0, 0), (0, 1)))
    above = jnp.pad(_log_sigmoid(-margins), ((0, 0), (1, 0)))
    return below + above + jnp.pad(jnp.log(-jnp.expm1(-jnp.diff(thresholds))), 1)[None]


@compiled()
def error_log_likelihood(errors: Array, active: Array) -> Array:
    """ELL = Σ log σ(z) + log σ(−z), over the active features."""
    return jnp.sum(2 * _log_sigmoid(errors) - errors, where=active)


@compiled()
def relr_log_likelihood(parameters: RelrParameters, problem: RelrProblem, weights: Array) -> Array:
    """RLL = OLL + ELL (Rice's equation 2.9), which is concave in the parameters."""
    logits = problem.scores(relr_coefficients(parameters, problem)) + problem.offsets
    observed = observation_log_likelihood(parameters.thresholds, logits, problem.outcomes, weights)
    return observed + error_log_likelihood(parameters.errors, problem.active)


@jax.custom_jvp
def _log_sigmoid(x: Array) -> Array:
    """−log(1 + e⁻ˣ), to about 1e-16. JAX's own uses `log1p`, and takes twice as long on a CPU."""
    return jnp.minimum(x, 0) - jnp.log(1 + jnp.exp(-jnp.abs(x)))


_log_sigmoid.defjvps(lambda tangent, _, x: tangent * jax.nn.sigmoid(-x))
