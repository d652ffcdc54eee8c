"""The information value of many subsets of the constraints at once (Soofi 1994, section 3.2)."""

import jax
from jax import Array

from jaxinfo.backend.compiling import compiled
from jaxinfo.core.anchored import Anchor, sweep
from jaxinfo.core.descent import LANES, descend_together, whitening
from jaxinfo.core.newton import restrict

# The value errs by half the square of the gradient, and most of that is then corrected.
_GRADIENT_TOLERANCE = 1e-4


@compiled()
def solve_subsets(
    anchor: Anchor, counts: Array, hessian: Array, pull: Array, origin: Array, masks: Array
) -> tuple[Array, Array]:
    """Minimise the dual over each subset of the multipliers, holding the others at the anchor.

    Args:
        anchor: the model that all subsets extend, with case weights that sum to 1.
        counts: (n,) ones.
        hessian: (K, K) of the dual, about as it is near the solutions.
        pull: (K,) the targets minus the chosen rows' means.
        origin: (K,) the dual's gradient at the anchor.
        masks: (B, K) the multipliers that each subset frees.

    Returns:
        How far each subset lowers the dual, and whether it converged.
    """

    def one(mask: Array) -> tuple[Array, Array]:
        basis = whitening(restrict(hessian, mask)) * mask[None]

        def objective(whitened: Array) -> tuple[Array, Array]:
            shift = basis @ whitened
            swept = sweep(anchor, shift, counts)
            return swept.loss - pull @ shift, (swept.gradient - pull) @ basis

        end, solved = descend_together(objective, -origin @ basis, _GRADIENT_TOLERANCE)
        return end.point.gradient @ end.point.gradient / 2 - end.point.value, solved

    return jax.vmap(one, axis_name=LANES)(masks)
