"""Choices simulated from a model, for the parametric bootstrap and for simulated p-values."""

import jax
import jax.numpy as jnp
import numpy as np

from jaxinfo.core.design import Design, feature_sums
from jaxinfo.core.resamples import simulated_mass, simulated_sums
from jaxinfo.models.logit.samples import Sample
from jaxinfo.runtime.padding import pad, padded_size


class ChoiceSimulator:
    """Simulates every counted case of a sample from the log-probabilities in `fitted`."""

    def __init__(self, sample: Sample, fitted: Design) -> None:
        owners = sample.sampling.copies()
        size = padded_size(len(owners))
        weights = sample.sampling.relative_weights[owners]
        self._arguments = jax.device_put((fitted, pad(owners, size), pad(weights, size)))
        self._observed = np.asarray(feature_sums(jnp.asarray(sample.marks(sample.weights)), fitted))

    def shifts(self, seed: int, first: int, lanes: int) -> np.ndarray:
        """Weighted sums of the simulated choices' features less the observed ones', (lanes, K)."""
        sums = simulated_sums(*self._arguments, np.uint64(seed), first, lanes=lanes)
        return np.asarray(sums) - self._observed

    def mass(self, seed: int, number: int) -> np.ndarray:
        """(n, J) the weighted choices of one replicate."""
        fitted, *choices = self._arguments
        return np.asarray(
            simulated_mass(fitted.log_prior, *choices, np.uint64(seed), np.int64(number))
        )
