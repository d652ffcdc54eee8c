"""The usual continuous families, with entropy and divergence in closed form, in nats.

Pass them to `differential_entropy` and `differential_divergence`. Parameters broadcast.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import solve_triangular
from jax.scipy.special import digamma, gammaln

_NORMAL_ENTROPY = 1.4189385332046727  # of the standard normal: log(2πe)/2


class Normal(NamedTuple):
    """With this mean and standard deviation."""

    mean: Any
    scale: Any

    def _valid(self) -> Array:
        return self.scale > 0

    def _entropy(self) -> Array:
        return _NORMAL_ENTROPY + jnp.log(self.scale) + 0 * self.mean

    def _divergence(self, other: Normal) -> Array:
        ratio, shift = self.scale / other.scale, (self.mean - other.mean) / other.scale
        return (ratio**2 + shift**2 - 1) / 2 - jnp.log(ratio)


class MultivariateNormal(NamedTuple):
    """With a mean, (..., d), and a covariance, (..., d, d)."""

    mean: Any
    covariance: Any

    def _valid(self) -> Array:
        return jnp.isfinite(self._entropy()) & jnp.allclose(self.covariance, self.covariance.mT)

    def _entropy(self) -> Array:
        pivots = jnp.diagonal(jnp.linalg.cholesky(self.covariance), axis1=-2, axis2=-1)
        return jnp.sum(_NORMAL_ENTROPY + jnp.log(pivots), axis=-1)

    def _divergence(self, other: MultivariateNormal) -> Array:
        def squares(shift: Array, mine: Array, theirs: Array) -> Array:
            columns = jnp.column_stack([jnp.linalg.cholesky(mine), shift])
            whitened = solve_triangular(jnp.linalg.cholesky(theirs), columns, lower=True)
            return jnp.sum(whitened**2) - len(shift)

        excess = jnp.vectorize(squares, signature="(d),(d,d),(d,d)->()")
        spread = excess(self.mean - other.mean, self.covariance, other.covariance) / 2
        return spread + other._entropy() - self._entropy()


class Gamma(NamedTuple):
    """With density ∝ x^(shape − 1) exp(−rate·x)."""

    shape: Any
    rate: Any

    def _valid(self) -> Array:
        return (self.shape > 0) & (self.rate > 0)

    def _cross_entropy(self, other: Gamma) -> Array:
        mean_log = digamma(self.shape * 1.0) - jnp.log(self.rate)
        normaliser = gammaln(other.shape * 1.0) - other.shape * jnp.log(other.rate)
        return normaliser - (other.shape - 1) * mean_log + other.rate * self.shape / self.rate

    def _entropy(self) -> Array:
        return self._cross_entropy(self)

    def _divergence(self, other: Gamma) -> Array:
        return self._cross_entropy(other) - self._entropy()


class Exponential(NamedTuple):
    """With a mean of 1/rate."""

    rate: Any

    def _valid(self) -> Array:
        return self.rate > 0

    def _entropy(self) -> Array:
        return 1 - jnp.log(self.rate)

    def _divergence(self, other: Exponential) -> Array:
        return other.rate / self.rate - 1 - jnp.log(other.rate / self.rate)


class Beta(NamedTuple):
    """With density ∝ x^(a − 1) (1 − x)^(b − 1)."""

    a: Any
    b: Any

    def _valid(self) -> Array:
        return (self.a > 0) & (self.b > 0)

    def _log_normaliser(self) -> Array:
        # JAX's betaln is good to only seven digits.
        a, b = self.a * 1.0, self.b * 1.0
        return gammaln(a) + gammaln(b) - gammaln(a + b)

    def _cross_entropy(self, other: Beta) -> Array:
        logs = [digamma(shape * 1.0) - digamma((self.a + self.b) * 1.0) for shape in self]
        return other._log_normaliser() - (other.a - 1) * logs[0] - (other.b - 1) * logs[1]

    def _entropy(self) -> Array:
        return self._cross_entropy(self)

    def _divergence(self, other: Beta) -> Array:
        return self._cross_entropy(other) - self._entropy()


class Pareto(NamedTuple):
    """With density ∝ x^(−shape − 1) above `minimum`. log(x/minimum) is exponential."""

    shape: Any
    minimum: Any

    def _valid(self) -> Array:
        return (self.shape > 0) & (self.minimum > 0)

    def _entropy(self) -> Array:
        return Exponential(self.shape)._entropy() + jnp.log(self.minimum) + 1 / self.shape

    def _divergence(self, other: Pareto) -> Array:
        above = Exponential(self.shape)._divergence(Exponential(other.shape))
        gap = jnp.log(self.minimum / other.minimum)
        return jnp.where(gap >= 0, above + other.shape * gap, jnp.inf)
