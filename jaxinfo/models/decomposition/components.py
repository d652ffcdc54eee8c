"""A logit's orthogonal components, and the logit on the most informative of them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from scipy import special

from jaxinfo.core.design import Design, utilities
from jaxinfo.core.indices import information
from jaxinfo.core.objective import Problem
from jaxinfo.core.quadratic import Components, components, sum_to_zero
from jaxinfo.core.solver import solve
from jaxinfo.errors import DataError
from jaxinfo.memory import require_memory
from jaxinfo.models.decomposition.importance import restricted
from jaxinfo.models.logit.estimates import Estimate
from jaxinfo.models.logit.views import Replicate


@dataclass(frozen=True)
class Decomposition:
    """The components of one model, in the sample or in a replicate.

    Directions of equal variance cannot be told apart, so together they are one component. That
    is the rule in a multinomial logit, where each attribute acts on J − 1 contrasts alike.

    Attributes:
        individual, labels: the individual attributes, and the alternatives in slot order.
    """

    estimate: Estimate
    individual: tuple[str, ...]
    labels: pd.Index
    standardize: bool

    def of(self, multipliers: Any, design: Design, weights: Any) -> Components:
        """By direction, before ties are merged."""
        constants = self.estimate.coefficients.constants
        if constants.all():
            raise DataError("A model with only constants has no components.")
        options = {"constants": bool(constants.any()), "standardize": self.standardize}
        return components(multipliers, design, weights, **options)

    @cached_property
    def own(self) -> Components:
        """The sample's."""
        sample = self.estimate.sample
        with jax.core.eval_context():
            return jax.device_get(self.of(self.estimate.multipliers, sample.design, sample.weights))

    @cached_property
    def members(self) -> np.ndarray:
        """(components, directions) of 0 and 1."""
        values = np.asarray(self.own.eigenvalues)
        starts = np.append(True, -np.diff(values) > 1e-9 * values[:-1] + 1e-15 * values[0])
        return np.eye(starts.sum())[starts.cumsum() - 1].T

    @property
    def names(self) -> pd.Index:
        """In order of variance."""
        return pd.Index([f"PC{k + 1}" for k in range(len(self.members))], name="component")

    def table(self) -> pd.DataFrame:
        """By component; see `LogitFit.components`."""
        own, members, exact = self.own, self.members, self.estimate.information
        denominator = exact.divergence + exact.entropy
        values = members @ own.divergences / denominator
        base = restricted(self.estimate, np.zeros(len(own.directions), dtype=bool))
        columns = {
            "eigenvalue": members @ own.eigenvalues / members.sum(axis=1),
            "dimensions": members.sum(axis=1).astype(int),
            "coefficient": np.sqrt(members @ own.coefficients**2),
            "value": values,
            "share": values / values.sum(),
            "quadratic_index": values.sum(),
            "exact_index": float(exact.index),
        }
        if self.estimate.coefficients.constants.any():
            columns["exact_beyond_constants"] = float(
                exact.index - base.information.divergence / denominator
            )
        return pd.DataFrame(columns, self.names)

    def loadings(self) -> pd.DataFrame:
        """Features by components. A tied component shows the direction that the model uses."""
        own, coefficients = self.own, self.estimate.coefficients
        merged = (own.loadings * np.maximum(own.coefficients, 1e-100)) @ self.members.T
        generic, _, specific = self.estimate.sample.design.split(coefficients.names.to_numpy())
        features = [
            *generic,
            *(f"{a}:{j}" for a in self.varying for j in self.labels),
            *specific.flat,
        ]
        return pd.DataFrame(merged / np.linalg.norm(merged, axis=0), features, self.names)

    @property
    def varying(self) -> tuple[str, ...]:
        """The individual attributes, without the constant."""
        return self.individual[int(self.estimate.coefficients.constants.any()) :]

    def exact_shares(self) -> Iterator[np.ndarray]:
        """For each attribute, the alternatives' parts of the divergence from a refit without it.

        An alternative's part is Σ p log(p/q) − p + q, which is never negative.
        """
        full, sample = self.estimate, self.estimate.sample
        p, size = np.exp(sample.log_probabilities(full.multipliers)), len(full.multipliers)
        for own in sample.design.split(np.arange(size))[1][-len(self.varying) :]:
            without = restricted(full, ~np.isin(np.arange(size), own))
            q = np.exp(sample.log_probabilities(without.multipliers))
            parts = sample.sampling.mass @ special.kl_div(p, q)
            yield parts / (parts.sum() or np.nan)

    def attribute_shares(self, multipliers: Any) -> Any:
        """(attributes, J), in slot order, without the constants."""
        by_individual = self.estimate.sample.design.split(multipliers)[1]
        squares = sum_to_zero(by_individual[int(self.estimate.coefficients.constants.any()) :]) ** 2
        return squares / squares.sum(axis=1, keepdims=True)

    def statistics(self, fit: Replicate) -> dict[str, Any]:
        """What a bootstrap of the components records."""
        arrays = (fit.multipliers, fit.design, fit.padded_weights)
        exact = information(*arrays)
        values = self.members @ self.of(*arrays).divergences / (exact.divergence + exact.entropy)
        found = {"quadratic_index": values.sum()}
        for measure, column in [("value", values), ("share", values / values.sum())]:
            found |= {f"{measure}[{name}]": v for name, v in zip(self.names, column, strict=True)}
        for name, shares in zip(self.varying, self.attribute_shares(fit.multipliers), strict=True):
            found |= {f"share[{name}:{j}]": s for j, s in zip(self.labels, shares, strict=True)}
        return found

    def reduce(
        self, keep: int | float, multipliers: Any, design: Design, weights: Any
    ) -> tuple[Any, Any]:
        """Refit on the constants and the components that hold the most information.

        Args:
            keep: how many components, or the share of the quadratic form that they must reach.

        Returns:
            The multipliers, which are NaN if the refit fails, and which components were kept.
        """
        estimate, found = self.estimate, self.of(multipliers, design, weights)
        constants = np.eye(design.size)[:, estimate.coefficients.constants]
        require_memory(
            design.log_prior.size * design.size, "The components' scores", "Use fewer terms."
        )
        values = self.members @ found.divergences
        ahead = values[None] > values[:, None]
        kept = (
            ahead.sum(axis=1) < keep
            if isinstance(keep, int)
            else ahead @ values < keep * values.sum()
        )
        scores = jax.vmap(utilities, (1, None), 2)(found.directions, design)
        ones = design.individual[:, : int(bool(constants.size))]
        basis, shift = jnp.hstack([found.directions, constants]), estimate.targets.shift(weights)
        reduced = Design(scores, ones, design.specific[..., :0], design.log_prior)
        problem = Problem(reduced, estimate.sample.base, None if shift is None else shift @ basis)
        free = jnp.append(kept @ self.members > 0, jnp.ones(constants.shape[1], bool))
        solution = solve(problem, weights, free=free)
        return jnp.where(solution.status == 0, basis @ solution.multipliers, jnp.nan), kept
