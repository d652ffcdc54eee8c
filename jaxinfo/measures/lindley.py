"""The information that an experiment gives about a parameter (Soofi 1994, section 2.3)."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import gammaln

from jaxinfo.backend.compiling import compiled, keeping_float64
from jaxinfo.backend.functions import Traced
from jaxinfo.errors import require_count
from jaxinfo.measures.calling import as_arrays, in_base, measure
from jaxinfo.measures.families import Beta
from jaxinfo.measures.shannon import entropy_difference, mutual_information

_PAIRS_AT_ONCE = 2**18


@measure(prior=1, likelihood=1)
def observed_information(prior: Array, likelihood: Array, base: float | None = None) -> Array:
    """H(prior) − H(posterior) after each possible outcome. A surprise makes it negative.

    Args:
        likelihood: a row of the outcomes' probabilities for each value of the parameter.
    """
    return entropy_difference((prior[..., None] * likelihood).mT, base)


@measure(prior=1, likelihood=1)
def expected_information(prior: Array, likelihood: Array, base: float | None = None) -> Array:
    """I(Θ; X): the mean of `observed_information`."""
    return mutual_information(prior[..., None] * likelihood, base)


@measure()
def observed_binomial_information(
    prior: Beta, successes: Array, trials: Array, base: float | None = None
) -> Array:
    """H(prior) − H(posterior) of a probability with a `Beta` prior."""
    posterior = Beta(prior.a + successes, prior.b + trials - successes)
    valid = prior._valid() & (successes >= 0) & (successes <= trials)
    return jnp.where(valid, in_base(prior._entropy() - posterior._entropy(), base), jnp.nan)


@measure(static=["trials"])
def expected_binomial_information(prior: Beta, trials: int, base: float | None = None) -> Array:
    """The mean of `observed_binomial_information` over the beta-binomial outcomes."""
    require_count(trials, "trials", least=0)
    prior, k = Beta(prior.a[..., None], prior.b[..., None]), jnp.arange(trials + 1.0)
    posterior = Beta(prior.a + k, prior.b + trials - k)
    ways = gammaln(trials + 1.0) - gammaln(k + 1) - gammaln(trials - k + 1)
    chances = jnp.exp(ways + posterior._log_normaliser() - prior._log_normaliser())
    return jnp.sum(chances * observed_binomial_information(prior, k, trials, base), axis=-1)


@measure()
def linear_model_information(
    design: Array, prior_covariance: Array, noise_scale: Any = 1.0, base: float | None = None
) -> Array:
    """½ log det(I + Σ X′X/σ²), for y = Xθ + normal noise and a normal prior on θ.

    The posterior's covariance does not depend on y, so this is both observed and expected.
    """
    root = design @ jnp.linalg.cholesky(prior_covariance * 1.0)
    gain = root.mT @ root / jnp.asarray(noise_scale)[..., None, None] ** 2
    pivots = jnp.linalg.cholesky(jnp.eye(gain.shape[-1], dtype=gain.dtype) + gain)
    return in_base(jnp.log(jnp.diagonal(pivots, axis1=-2, axis2=-1)).sum(axis=-1), base)


class SimulatedInformation(NamedTuple):
    """An estimate of expected information.

    Attributes:
        value: midway between two estimates, one biased low and one high.
        standard_error: of the value. It falls with more outer draws.
        bias_bound: half the gap between the two. It falls with more inner draws.
    """

    value: Array
    standard_error: Array
    bias_bound: Array


def simulated_information(
    draw_prior: Callable[[Array], Any],
    simulate: Callable[[Array, Any, Any], Any],
    log_likelihood: Callable[[Any, Any, Any], Array],
    design: Any,
    *,
    outer: int = 2000,
    inner: int = 1000,
    seed: int = 0,
    base: float | None = None,
) -> SimulatedInformation:
    """The expected information of any experiment, by nested Monte Carlo.

    It is differentiable in `design`: through `simulate` for real outcomes, and by their score
    for outcomes of integer or boolean type.

    Args:
        draw_prior: ``draw_prior(key)`` gives one θ.
        simulate: ``simulate(key, θ, design)`` gives one outcome y.
        log_likelihood: ``log_likelihood(y, θ, design)`` gives a number.
    """
    design, inner = as_arrays(design), require_count(inner, "inner")

    def terms(key: Array, design: Any) -> Array:
        keys = jax.random.split(key, inner + 2)
        parameters = jax.vmap(draw_prior)(keys[1:])
        y = simulate(keys[0], jax.tree.map(lambda drawn: drawn[0], parameters), design)
        logs = jax.vmap(log_likelihood, (None, 0, None))(y, parameters, design)
        # Counting the true θ among the contrasts biases the estimate low; omitting it, high.
        evidence = [jax.nn.logsumexp(part) - jnp.log(len(part)) for part in (logs, logs[1:])]
        discrete = not any(jnp.issubdtype(a.dtype, jnp.inexact) for a in jax.tree.leaves(y))
        return jnp.stack([logs[0] - evidence[0], logs[0] - evidence[1], logs[0] * discrete])

    sizes = (require_count(outer, "outer", least=2), max(1, _PAIRS_AT_ONCE // inner))
    return _simulated(terms, sizes, design, seed, base)


@keeping_float64
def _simulated(terms: Callable, sizes: tuple, design: Any, seed: int, base: Any) -> Any:
    return _nested(Traced.of(terms, jax.random.key(0), design), sizes, design, seed, base)


@compiled(static=["sizes"])
def _nested(terms: Traced, sizes: tuple, design: Any, seed: int, base: Any) -> Any:
    keys = jax.random.split(jax.random.key(seed), sizes[0])
    low, high, chance = jax.lax.map(lambda key: terms(key, design), keys, batch_size=sizes[1]).T
    middle, frozen = (low + high) / 2, jax.lax.stop_gradient
    value = jnp.mean(middle + frozen(middle - middle.mean()) * (chance - frozen(chance)))
    found = (value, middle.std(ddof=1) / jnp.sqrt(len(middle)), jnp.abs(jnp.mean(high - low)) / 2)
    return SimulatedInformation(*(in_base(part, base) for part in found))
