"""Running RELR's two compiled stages, for the sample or for a chunk of replicates."""

import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxinfo.backend.compiling import compiled
from jaxinfo.core.descent import LANES
from jaxinfo.core.relr.features import Scaling, Screened
from jaxinfo.core.relr.pipeline import Cases, Model, Recipe, fit_features, screen_features
from jaxinfo.memory import require_memory

# With many cases for each feature, conjugate gradients take more passes than a Hessian costs.
_DENSE_CASES_PER_FEATURE = 200
_MOST_DENSE_FEATURES = 256


class Trained(NamedTuple):
    """A model, and the features that it was given; None if they are the inputs."""

    model: Model
    chosen: tuple[Scaling, Screened] | None

    @property
    def ids(self) -> np.ndarray:
        """The number of each of the model's features."""
        if self.chosen is None:
            return np.broadcast_to(np.arange(self.model.t.shape[-1]), self.model.t.shape)
        return np.asarray(self.chosen[1].ids)


@compiled(static=["stage", "recipe", "options"])
def _each(
    stage: Any, recipe: Recipe, options: tuple, cases: Cases, mapped: Any, **rest: Any
) -> Any:
    return jax.vmap(lambda own: stage(cases, *own, recipe, *options, **rest), axis_name=LANES)(
        mapped
    )


@dataclass(frozen=True)
class Trainer:
    """Fits one recipe to one set of cases, under any weights."""

    cases: Cases
    recipe: Recipe

    def __call__(self, weights: Any, **warm: Any) -> Trained:
        """For weights (n,), or (lanes, n), which gives every result that first axis too."""
        recipe, chosen, size = self.recipe, None, len(self.cases.inputs.degrees)
        run = functools.partial(self._run, np.ndim(weights) > 1)
        if recipe.most is not None:
            scaling, screened = jax.device_get(run(screen_features, (weights,), ()))
            # Empty places come last. Dropping most of them saves work and few compilations.
            count = int((screened.ids >= 0).sum(axis=-1).max())
            size = (
                max(16, 1 << (count - 1).bit_length()) if count <= 512 else -(-count // 512) * 512
            )
            chosen = scaling, Screened(*(_resized(part, size) for part in screened))
        cases = len(self.cases.outcomes)
        dense = recipe.selection in ("averaged", "explicit") or (
            size <= min(_MOST_DENSE_FEATURES, cases / _DENSE_CASES_PER_FEATURE)
        )
        what = f"{cases:,} rows × {size:,} features"
        require_memory(2 * size * (cases + dense * size), what, "Lower `max_features`.")
        return Trained(
            jax.device_get(run(fit_features, (weights, chosen), (dense,), **warm)), chosen
        )

    def _run(self, many: bool, stage: Any, mapped: tuple, options: tuple, **rest: Any) -> Any:
        if many:
            return _each(stage, self.recipe, options, self.cases, mapped, **rest)
        return stage(self.cases, *mapped, self.recipe, *options, **rest)


def _resized(values: Any, size: int) -> np.ndarray:
    resized = np.full((*values.shape[:-1], size), -1, values.dtype)
    resized[..., : values.shape[-1]] = values[..., :size]
    return resized
