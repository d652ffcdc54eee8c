"""RELR's bootstrap, which standardises, screens and selects again in every replicate."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import jax
import numpy as np
import pandas as pd

from jaxinfo.core.relr.pipeline import neighbourhood
from jaxinfo.data.frames import Frame
from jaxinfo.data.sampling import Sampling
from jaxinfo.errors import DataError
from jaxinfo.models.relr.training import Trained, Trainer
from jaxinfo.models.relr.transforms import Transform
from jaxinfo.models.resampling.binding import Binding, Population
from jaxinfo.models.resampling.results import Bootstrap, Kind
from jaxinfo.runtime.chunks import OnEachDevice, plan_chunks, run_chunks

_MOST_WHITENED = 1000


@dataclass(frozen=True, eq=False)
class RelrSample:
    """A fit's training data, and the state that its replicates start from."""

    frame: Frame
    sampling: Sampling
    transform: Transform
    trainer: Trainer
    trained: Trained

    @cached_property
    def kept(self) -> np.ndarray:
        """The places in `trained` of the model's features, in the order of the inputs."""
        model = self.trained.model
        step = 0 if self.trainer.recipe.selection == "averaged" else model.best
        places = np.flatnonzero(model.path.active[step])
        return places[np.argsort(self.trained.ids[places])]

    def population(self) -> Population:
        """The rows that have weight, which are those that are resampled."""
        counted = self.sampling.mass > 0
        cases = (self.frame.index[counted], self.sampling.take(np.flatnonzero(counted)))
        case_of_row = np.where(counted, counted.cumsum() - 1, -1)
        return Population(*cases, len(self.trainer.cases.outcomes), case_of_row, self.frame.values)


@dataclass(frozen=True)
class RelrSource:
    """A `Source` for the bootstrap engine.

    Attributes:
        ids: the features whose coefficients are among the statistics.
        selected: by replicate, the features that it selected.
    """

    trainer: Trainer
    own: Trained
    ids: np.ndarray
    statistics: list[tuple[str, float, Kind]]
    names_of: Callable[[np.ndarray], list[str]]
    binding: Binding
    memory: float | None
    selected: dict[int, np.ndarray] = field(default_factory=dict)

    def run(self, seed: int, wanted: range, progress: bool | None) -> tuple[np.ndarray, np.ndarray]:
        """The statistics and the status of each wanted replicate."""
        trainer, recipe = self.trainer, self.trainer.recipe
        cases, inputs = trainer.cases.inputs.values.shape
        lane_bytes, lanes, warm = 80 * (cases * recipe.classes + inputs), 64, {}
        if recipe.most is None:
            own = jax.tree.map(lambda rows: rows[0], self.own.model.path)
            if inputs <= _MOST_WHITENED and not own.stabilised:
                weights = self.binding.case_weights(self.binding.own_weights, cases)
                warm = {"nearby": neighbourhood(trainer.cases, weights, own.parameters, recipe)}
        else:
            features = 2 * len(self.own.ids)
            lane_bytes += 40 * (cases * (inputs + features) + min(inputs, 362) ** 2)
            # Lanes that share no features only wait for each other, so a CPU takes them in turn.
            lanes = 1
        plan = plan_chunks(lane_bytes, self.memory, cpu_lanes=lanes)
        shared = OnEachDevice(trainer.cases)

        def compute(first: int) -> tuple[np.ndarray, np.ndarray]:
            counts = np.asarray(self.binding.resampler.weights(seed, first, plan.lanes))
            weights, trainer = self.binding.case_weights(counts, cases), Trainer(shared(), recipe)
            if plan.lanes == 1:
                refits = jax.tree.map(lambda a: a[None], trainer(weights[0]))
            else:
                refits = jax.tree.map(np.array, trainer(weights, **warm))
                for lane in np.flatnonzero(refits.model.status) if warm else ():
                    exact = jax.tree.leaves(trainer(weights[lane]))
                    for rows, row in zip(jax.tree.leaves(refits), exact, strict=True):
                        rows[lane] = row
            model, ids = refits.model, refits.ids
            coefficients = np.zeros((plan.lanes, len(self.ids)))
            places = pd.Index(self.ids).get_indexer(ids.ravel()).reshape(ids.shape)
            coefficients[np.nonzero(places >= 0)[0], places[places >= 0]] = model.coefficients[
                places >= 0
            ]
            for lane in np.flatnonzero(model.status == 0):
                self.selected[first + int(lane)] = ids[
                    lane, model.path.active[lane, model.best[lane]]
                ]
            cuts = -model.thresholds if recipe.classes == 2 else model.thresholds
            values = np.hstack([cuts, coefficients, model.indices])
            return np.where(model.status[:, None] == 0, values, np.nan), model.status

        return run_chunks(compute, wanted, plan, progress, partial=True)

    def influence(self) -> np.ndarray:
        """Raise, since selection has no derivative."""
        raise DataError("RELR has no BCa interval. Use the default method.")


@dataclass(frozen=True, repr=False, eq=False)
class RelrBootstrap(Bootstrap):
    """A `Bootstrap` in which a feature that a replicate drops has a coefficient of zero."""

    @property
    def selection_frequencies(self) -> pd.Series:
        """The share of replicates that selected each feature, whether or not the sample did."""
        source = self._source
        assert isinstance(source, RelrSource)
        chosen = [
            ids for replicate, ids in source.selected.items() if replicate in range(len(self))
        ]
        ids, counts = np.unique(np.concatenate([source.ids, *chosen]), return_counts=True)
        shares = (counts - np.isin(ids, source.ids)) / len(self)
        by_name = pd.Series(shares, source.names_of(ids.astype(int)), name="selection_frequency")
        return by_name.sort_values(ascending=False, kind="stable")
