"""A fit as JAX arrays, for statistics that users write."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from jaxinfo.core.design import Design
from jaxinfo.errors import DataError, unknown_name
from jaxinfo.models.logit.estimates import Estimate


@dataclass(frozen=True)
class NamedCoefficients(Mapping[str, Array]):
    """A vector of coefficients, in the order of `LogitFit.coefficients`, read by name."""

    names: pd.Index
    vector: Array

    def __getitem__(self, name: str) -> Array:
        if name not in self.names:
            raise unknown_name("coefficient", name, self.names)
        return self.vector[self.names.get_loc(name)]

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)


@dataclass(frozen=True)
class Replicate(NamedCoefficients):
    """One fit, of the sample or of a replicate. ``fit["gc"]`` is a coefficient.

    Attributes:
        design, multipliers: padded and centred, as the functions of `ji.core` take them.
        padded_weights: the weights that go with `design`.
    """

    _estimate: Estimate
    design: Design
    multipliers: Array
    padded_weights: Array

    @classmethod
    def of(cls, estimate: Estimate) -> Callable[..., Replicate]:
        """Takes the design, multipliers, coefficients and weights of one fit of this model."""
        names = estimate.coefficients.shown
        return lambda design, multipliers, vector, weights: cls(
            names, vector, estimate, design, multipliers, weights
        )

    @property
    def coefficients(self) -> dict[str, Array]:
        """By name."""
        return {name: self[name] for name in self}

    @property
    def weights(self) -> Array:
        """The weight of each case in this fit, (n,)."""
        return jnp.asarray(self.padded_weights)[: len(self._estimate.sample)]

    @property
    def probabilities(self) -> Array:
        """Cases × alternatives, in the order of `LogitFit.predict`, less cases of zero weight."""
        sample = self._estimate.sample
        if sample.slots.packed:
            raise DataError("These cases share too few alternatives for a table of probabilities.")
        log_p = sample.family.log_probabilities(self.multipliers, sample.as_cases(self.design))
        by_slot = jnp.exp(log_p[: len(sample)])
        return by_slot[:, np.argsort(sample.slots.codes[0])]
