"""The error of an estimate's parameters, and of functions of them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jaxinfo.backend.threads import one_blas_thread
from jaxinfo.inference.leverage import Leverages


class FreedomOfCoefficients(NamedTuple):
    """Stands in for `Leverages` where only each coefficient's degrees of freedom are known.

    Attributes:
        basis: from a function's slopes in the parameters to those in the coefficients.
    """

    basis: np.ndarray
    variances: np.ndarray
    each: np.ndarray

    def freedom(self, slopes: np.ndarray) -> np.ndarray:
        """(S,) for sets of functions (S, q, K), pooled over the coefficients that they use."""
        squares = np.sum((slopes @ self.basis) ** 2, axis=1).T
        shares = squares * self.variances[:, None] + 1e-300 * (squares > 0)
        return pooled_freedom(zip(shares, self.each, strict=True))


class Part(NamedTuple):
    """The error that comes from one sample.

    Attributes:
        covariance: (K, K) of that sample's own estimate.
        leverages: None if the covariance is as good as known.
        effect: (parameters, K) how that estimate moves the parameters.
    """

    covariance: np.ndarray
    leverages: Leverages | FreedomOfCoefficients | None
    effect: np.ndarray


@dataclass(frozen=True)
class Errors:
    """A covariance, and the parts that say how well it is known."""

    covariance: np.ndarray
    parts: tuple[Part, ...] = ()

    @property
    def exact(self) -> bool:
        """Whether normal and χ² distributions apply, with no degrees of freedom to count."""
        return all(part.leverages is None for part in self.parts)

    def variances(self, slopes: np.ndarray) -> np.ndarray:
        """(S,) of linear functions of the parameters, (S, parameters)."""
        return np.maximum(np.einsum("sk,sk->s", slopes @ self.covariance, slopes), 0)

    def standard_errors(self, slopes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Those of linear functions, and their degrees of freedom; NaN where there are none."""
        with one_blas_thread(slopes.shape[1]):
            freedom = self.freedom(slopes)
            return np.where(np.isnan(freedom), np.nan, np.sqrt(self.variances(slopes))), freedom

    def freedom(self, slopes: np.ndarray) -> np.ndarray:
        """(S,) degrees of freedom for functions (S, parameters), or sets of them (S, q, ...)."""
        if self.exact:
            return np.full(len(slopes), np.inf)
        sets, shares = slopes.reshape(len(slopes), -1, slopes.shape[-1]), []
        for covariance, leverages, effect in self.parts:
            own = sets @ effect
            variances = np.einsum("sqk,sqk->s", own @ covariance, own)
            # A sandwich shows no variance for what one unit decides, so ask the slopes too.
            variances = np.maximum(variances, 1e-300 * own.any(axis=(1, 2)))
            shares.append((variances, np.inf if leverages is None else leverages.freedom(own)))
        return pooled_freedom(shares)


def pooled_freedom(parts: Iterable[tuple[np.ndarray, np.ndarray | float]]) -> np.ndarray:
    """The degrees of freedom of a sum of variances, given each with its own.

    The parts may come from the same units, so this is their weighted harmonic mean.
    """
    variances, freedoms = np.array([np.broadcast_arrays(*part) for part in parts]).swapaxes(0, 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        noise = np.where(variances > 0, variances / freedoms, 0).sum(axis=0)
        return np.where(noise == 0, np.inf, variances.sum(axis=0) / noise)
