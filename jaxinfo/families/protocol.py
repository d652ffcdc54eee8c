"""What a family of choice models says, and what follows from it by differentiation."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxinfo.core.design import Design, utilities

_STEPS, _SPACING = np.linspace(-3.3, 2.4, 128, retstep=True)
_GAINS = np.exp(np.pi / 2 * np.sinh(_STEPS))
_WIDTHS = _GAINS * np.pi / 2 * np.cosh(_STEPS) * _SPACING


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Cases:
    """n cases over J alternatives, as a family sees them.

    Attributes:
        design: their attributes.
        categories: for each of the family's `categories`, (n,) positions among its levels.
        alternatives: the label of each of the J columns.
    """

    design: Design
    categories: dict[str, Array] = field(default_factory=dict)
    alternatives: tuple[Hashable, ...] = field(default=(), metadata={"static": True})

    @property
    def available(self) -> Array:
        """(n, J) booleans."""
        return jnp.isfinite(self.design.log_prior)

    def utilities(self, theta: Array) -> Array:
        """(n, J) finite numbers: the formula's utilities, up to a constant for each case."""
        offsets = jnp.where(self.available, self.design.log_prior, 0)
        return utilities(theta[: self.design.size], self.design) + offsets

    def own_parameters(self, theta: Array) -> Array:
        """The values of the family's `parameters`, which follow the formula's in `theta`."""
        return theta[self.design.size :]

    def raised_by(self, gains: Array) -> Cases:
        """The same cases with (n, J) gains added to their utilities."""
        return replace(self, design=self.design._replace(log_prior=self.design.log_prior + gains))


@dataclass(frozen=True)
class Family:
    """A choice model, as pure JAX functions. Subclass it as a frozen dataclass."""

    def log_probabilities(self, theta: Array, cases: Cases) -> Array:
        """(n, J), with −inf where an alternative is unavailable.

        They must not change when one number is added to all the utilities of a case.
        """
        raise NotImplementedError

    def log_sums(self, theta: Array, cases: Cases) -> Array:
        """(n,) the expected utility of each case's best alternative, up to a constant.

        By default the probabilities are integrated, which suits any model of additive random
        utility: as an alternative gains without end, the best utility tends to its own.
        """
        best = jnp.argmax(self.log_probabilities(theta, cases), axis=1)
        marks = jax.nn.one_hot(best, cases.available.shape[1], dtype=theta.dtype)

        @jax.checkpoint
        def chance_of_another(gain: Array) -> Array:
            p = jnp.exp(self.log_probabilities(theta, cases.raised_by(gain * marks)))
            return jnp.sum(p * (1 - marks), axis=1)

        beyond = _WIDTHS @ jax.lax.map(chance_of_another, _GAINS)
        return jnp.sum(cases.utilities(theta) * marks, axis=1) + beyond

    def cross_slopes(self, theta: Array, cases: Cases, weights: Array, gains: Array) -> Array:
        """(J, J) weighted sums of the probabilities' slopes, as the row's alternative gains."""

        def sums(steps: Array) -> Array:
            moved = cases.raised_by(gains * steps[None])
            return weights @ jnp.exp(self.log_probabilities(theta, moved))

        return jax.jacfwd(sums)(jnp.zeros(gains.shape[1], theta.dtype)).T
