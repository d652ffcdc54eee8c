"""The quadratic form of the information index, and its components (Soofi 1994, eqs. 14 to 16)."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.linalg import block_diag, helmert

from jaxinfo.backend.compiling import compiled
from jaxinfo.core.design import Design
from jaxinfo.core.objective import dual_hessian


class Components(NamedTuple):
    """Principal components of the attributes' covariance within cases, largest variance first.

    Attributes:
        eigenvalues: (C,) λ.
        coefficients: (C,) η, the model's coefficient of each component.
        divergences: (C,) η²λ/2. Their sum approximates KL(p:q), beyond the constants'.
        loadings: (features, C) orthonormal. An individual attribute has a row for each of the J
            alternatives, and they sum to zero.
        directions: (K, C) the multipliers of one unit of each component.
    """

    eigenvalues: Array
    coefficients: Array
    divergences: Array
    loadings: Array
    directions: Array


@compiled(static=["constants", "standardize"])
def components(
    multipliers: Array,
    design: Design,
    weights: Array | None = None,
    *,
    constants: bool = False,
    standardize: bool = False,
) -> Components:
    """Decompose β′Σβ/2, where Σ is the mean covariance within a case under the prior.

    The result does not depend on which alternative is the reference.

    Args:
        constants: the first individual attribute is a column of ones. It is projected out.
        standardize: give each attribute unit variance first, so that units do not matter.
    """
    dtype = design.log_prior.dtype
    weights = jnp.ones(len(design.log_prior), dtype) if weights is None else weights
    covariance = dual_hessian(jnp.zeros(design.size, dtype), design, weights)
    coding, basis, attribute = (matrix.astype(dtype) for matrix in _coding(design, constants))
    varying = coding.any(axis=1)
    if constants:
        across = covariance[~varying]
        covariance -= across.T @ jnp.linalg.solve(across[:, ~varying], across)
    directions = jnp.asarray(coding)
    if standardize:
        variances = attribute @ jnp.sum(directions * (covariance @ directions), axis=0)
        directions /= jnp.sqrt(jnp.where(variances > 0, variances, 1))[None]
    directions = directions @ basis
    eigenvalues, vectors = jnp.linalg.eigh(directions.T @ covariance @ directions)
    eigenvalues, vectors = jnp.maximum(eigenvalues[::-1], 0), vectors[:, ::-1]
    coefficients = jnp.linalg.solve(directions[varying], multipliers[varying]) @ vectors
    # An eigenvector's sign is arbitrary, so each is turned to raise the utility.
    vectors *= jnp.where(coefficients < 0, -1, 1).astype(dtype)[None]
    divergences = coefficients**2 * eigenvalues / 2
    return Components(
        eigenvalues,
        jnp.abs(coefficients),
        divergences,
        jnp.matmul(basis, vectors),
        directions @ vectors,
    )


def sum_to_zero(by_individual: Any) -> Any:
    """From (A, J − 1) multipliers against a reference to (A, J) that sum to zero."""
    others = by_individual.shape[-1]
    return by_individual @ (np.eye(others + 1)[1:] - 1 / (others + 1))


def _coding(design: Design, constants: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For features in which every alternative has its own individual attributes: the map to the
    multipliers, an orthonormal basis that sums to zero, and the mean over each attribute.
    """
    _, width, generic = design.generic.shape
    each = np.eye(design.individual.shape[-1] - constants)

    def arrange(of_attribute: np.ndarray) -> np.ndarray:
        specific = np.eye(design.specific.shape[-1] * width)
        return block_diag(np.eye(generic), np.kron(each, of_attribute), specific)

    coding = arrange(np.eye(width)[1:] - np.eye(width)[:1])
    coding = np.insert(coding, [generic] * (width - 1) * constants, 0, axis=0)
    return coding, arrange(helmert(width).T), arrange(np.full((width, width), 1 / width))
