"""What a family of choice models says, and what follows from it by differentiation."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxinfo.backend.compiling import compiled
from jaxinfo.core.design import AnyArray, Design, utilities
from jaxinfo.core.objective import Problem, case_gradients

# A double-exponential rule for an integral from zero to infinity.
_STEPS, _SPACING = np.linspace(-3.3, 2.4, 128, retstep=True)
_GAINS = np.exp(np.pi / 2 * np.sinh(_STEPS))
_WIDTHS = _GAINS * np.pi / 2 * np.cosh(_STEPS) * _SPACING


class Specification(NamedTuple):
    """What a family is told of the model before it is fitted.

    Attributes:
        alternatives: their labels.
        levels: for each of the family's `categories`, its levels.
    """

    alternatives: Sequence[Hashable]
    levels: Mapping[str, Sequence[Hashable]]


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
    categories: Mapping[str, AnyArray] = field(default_factory=dict)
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
    """A choice model, as pure JAX functions. Subclass it as a frozen dataclass.

    Only `log_probabilities` is required. Errors, tests, the bootstrap and the policy tools follow
    from it. In every function, `theta` holds the formula's multipliers and then the family's own
    `parameters`; `Cases` has methods that read it.
    """

    @property
    def title(self) -> str:
        """The name of the model, for its summary."""
        return f"{type(self).__name__} logit"

    @property
    def categories(self) -> tuple[str, ...]:
        """The columns that the family reads. Each holds a label for a whole case."""
        return ()

    def parameters(self, specification: Specification) -> dict[str, float]:
        """The names of the family's own parameters, each with its start: best, the plain logit."""
        return {}

    def log_probabilities(self, theta: Array, cases: Cases) -> Array:
        """(n, J), with −inf where an alternative is unavailable.

        They must not change when one number is added to all the utilities of a case. Give NaN
        for parameters outside their range, and the solver steps back.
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

    def penalty(self, theta: Array, cases: Cases, weights: Array, estimated: Array) -> Array:
        """What is added to minus the log-likelihood; by default nothing.

        Args:
            estimated: marks the parameters that are not fixed.
        """
        return jnp.zeros((), theta.dtype)

    def remarks(self, values: Mapping[str, float]) -> list[str]:
        """Sentences for the summary, given the fitted values of the family's `parameters`."""
        return []

    # What follows is derived. A family overrides it only for speed.

    is_convex = False

    @property
    def is_penalised(self) -> bool:
        return type(self).penalty is not Family.penalty

    def loss(self, theta: Array, cases: Cases, mass: Array) -> Array:
        """Minus the log-likelihood of choices with this (n, J) mass, beyond the prior's."""
        ratios = self.log_probabilities(theta, cases) - cases.design.log_prior
        return -jnp.sum(mass * jnp.where(cases.available, ratios, 0))

    def derivatives(self, theta: Array, cases: Cases, mass: Array) -> tuple[Array, ...]:
        """The `loss`, with its gradient and Hessian."""
        return _with_two_derivatives(lambda theta: self.loss(theta, cases, mass), theta)

    def penalty_derivatives(
        self, theta: Array, cases: Cases, weights: Array, estimated: Array
    ) -> tuple[Array, Array, Array]:
        """The `penalty`, its gradient, and its Hessian or something near it."""
        return _with_two_derivatives(lambda at: self.penalty(at, cases, weights, estimated), theta)

    def tangents(self, parameters: int) -> int:
        """How many (n, J) arrays `derivatives` works on at once."""
        return parameters

    @compiled(static=["self"])
    def fitted(self, theta: Array, cases: Cases) -> Array:
        """`log_probabilities`, compiled."""
        return self.log_probabilities(theta, cases)

    @compiled(static=["self"])
    def linearised(self, theta: Array, cases: Cases) -> Design:
        """The plain logit that agrees with the model to first order about `theta`.

        Its prior is the model's probabilities, and its features are ∂ log p/∂θ.
        """

        def finite(theta: Array) -> tuple[Array, Array]:
            log_p = self.log_probabilities(theta, cases)
            return jnp.where(cases.available, log_p, 0), log_p

        slopes, log_p = jax.jacfwd(finite, has_aux=True)(theta)
        return Design(slopes, slopes[:, 0, :0], slopes[..., :0], log_p)

    def case_gradients(self, theta: AnyArray, cases: Cases, choices: AnyArray) -> Array:
        """(n, K) minus each case's score."""
        return case_gradients(np.zeros(len(theta)), Problem(self.linearised(theta, cases), choices))

    def cross_slopes(self, theta: Array, cases: Cases, weights: Array, gains: Array) -> Array:
        """(J, J) weighted sums of the probabilities' slopes, as the row's alternative gains."""

        def sums(steps: Array) -> Array:
            moved = cases.raised_by(gains * steps[None])
            return weights @ jnp.exp(self.log_probabilities(theta, moved))

        return jax.jacfwd(sums)(jnp.zeros(gains.shape[1], theta.dtype)).T


def _with_two_derivatives(
    function: Callable[[Array], Array], at: Array
) -> tuple[Array, Array, Array]:
    def gradient(at: Array) -> tuple[Array, tuple[Array, Array]]:
        value, slope = jax.value_and_grad(function)(at)
        return slope, (value, slope)

    hessian, (value, slope) = jax.jacfwd(gradient, has_aux=True)(at)
    return value, slope, (hessian + hessian.T) / 2
