"""A fitted RELR model."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd
lazy from scipy import optimize

from jaxinfo.backend.precision import in_float64
from jaxinfo.core.relr import likelihood
from jaxinfo.core.relr.features import decode
from jaxinfo.core.relr.pipeline import model_scores
from jaxinfo.data.encoding import INTERCEPT, require_distinct
from jaxinfo.data.frames import Frame
from jaxinfo.data.layouts import naming, outcome_labels
from jaxinfo.data.predictions import read_log_probabilities, read_outcomes
from jaxinfo.data.sampling import Sampling, read_sampling
from jaxinfo.errors import DataError, listing
from jaxinfo.models.hauser.nulls import make_null
from jaxinfo.models.hauser.results import Finding, InformationTest
from jaxinfo.models.hauser.scoring import Scored
from jaxinfo.models.relr.overlap import Fingerprints
from jaxinfo.models.relr.replicates import RelrBootstrap, RelrSource
from jaxinfo.models.relr.training import Trained, Trainer
from jaxinfo.models.relr.transforms import Transform
from jaxinfo.models.resampling.binding import Population, bind
from jaxinfo.models.resampling.results import Kind, run_bootstrap
from jaxinfo.report.tables import Report, Summarised
from jaxinfo.runtime.padding import pad, padded_size, unpad

_IN_SAMPLE = Finding.none("RELR was fitted to some or all of these cases. Test it on others only.")
_SHOWN = 30


class RelrRoles(NamedTuple):
    """The columns that are not inputs."""

    outcome: Hashable
    weights: Hashable | None
    frequencies: Hashable | None
    panel: Hashable | None

    def columns(self, frame: Frame) -> dict[str, pd.Series]:
        """Those that describe the sampling."""
        given = list(self._asdict().items())[1:]
        return {role: frame.column(name) for role, name in given if name is not None}

    def sampling(self, frame: Frame) -> Sampling:
        """Checked."""
        return read_sampling(len(frame), naming("row", frame.index), **self.columns(frame))


@dataclass(frozen=True, repr=False, eq=False)
class RelrFit(Summarised):
    """A fitted RELR model. Coefficients are per standard deviation of their features.

    Attributes:
        classes: of the outcome, in order.
    """

    classes: pd.Index
    _roles: RelrRoles
    _frame: Frame
    _transform: Transform
    _trainer: Trainer
    _trained: Trained
    _prior: RelrFit | None

    def __post_init__(self) -> None:
        require_distinct([*self._cuts.index, *self._names])

    @property
    def coefficients(self) -> pd.Series:
        """The intercept, or the thresholds of ordered classes, then the model's features.

        After an update from an earlier fit, these are added to that fit's logit.
        """
        slopes = pd.Series(self._trained.model.coefficients[self._kept], self._names)
        return pd.concat([self._cuts, slopes]).rename("coefficient")

    @property
    def t_values(self) -> pd.Series:
        """Of each feature's correlation with the outcome, over the rows in which it is known."""
        return pd.Series(self._trained.model.t[self._kept], self._names, name="t")

    @property
    def expected_errors(self) -> pd.Series:
        """u = Ω/t, where Ω = 2 Σ|t|. The averaged model divides them by up to 8."""
        model = self._trained.model
        effects = pd.Series(model.effects[self._kept], self._names, name="expected_error")
        return effects.abs().sum() / (np.abs(model.effects).sum() or 1) / effects

    @property
    def error_probabilities(self) -> pd.DataFrame:
        """Of a ``positive`` and of a ``negative`` error in each feature."""
        found = likelihood.error_probabilities(likelihood.RelrParameters(None, None, self._errors))
        return pd.DataFrame(np.array(found), self._names, ["positive", "negative"])

    @property
    def observation_log_likelihood(self) -> float:
        """OLL, under the training weights, scaled to the number of independent units."""
        return float(self._trained.model.observation_log_likelihood)

    @property
    def error_log_likelihood(self) -> float:
        """ELL."""
        return float(np.log(self.error_probabilities.to_numpy()).sum())

    @property
    def log_likelihood(self) -> float:
        """RLL = OLL + ELL."""
        return self.observation_log_likelihood + self.error_log_likelihood

    @property
    def stabilised(self) -> bool:
        """Whether the weak prior on the unpenalised directions was used."""
        return bool(self._trained.model.path.stabilised[self._trained.model.best])

    @property
    def path(self) -> pd.DataFrame:
        """Each step of the selection: its ``features``, its three log-likelihoods, ``best``."""
        model = self._trained.model
        path = jax.tree.map(lambda rows: rows[: model.steps], model.path)
        columns = {
            "features": path.active.sum(axis=1),
            "observation_log_likelihood": path.observation_log_likelihood,
            "error_log_likelihood": path.error_log_likelihood,
            "log_likelihood": path.observation_log_likelihood + path.error_log_likelihood,
            "stabilised": path.stabilised,
            "best": np.arange(model.steps) == model.best,
        }
        return pd.DataFrame(columns).rename_axis("step")

    @property
    def path_coefficients(self) -> pd.DataFrame:
        """Steps by the features that passed the screening; zero once a feature is dropped."""
        model = self._trained.model
        screened = model.path.active[0]
        names = self._transform.feature_names(self._trained.ids[screened])
        return pd.DataFrame(
            model.path.coefficients[: model.steps, screened], self.path.index, names
        )

    def table(self) -> pd.DataFrame:
        """By feature: ``coefficient``, ``t``, ``parity``, and whether it is ``selected``."""
        model = self._trained.model
        parity = np.where(self._even, "even", "odd")
        selected = model.path.active[model.best, self._kept]
        columns = {"coefficient": model.coefficients[self._kept], "t": self.t_values}
        return pd.DataFrame(columns | {"parity": parity, "selected": selected}, self._names)

    @in_float64
    def predict(self, data: Any = None) -> pd.DataFrame:
        """Probabilities, rows by classes, for the training data or for new data."""
        frame = self._frame if data is None else Frame(data)
        return pd.DataFrame(np.exp(self._log_probabilities(frame)), frame.index, self.classes)

    @in_float64
    def information_test(self, data: Any = None, null: Any = "choice_sets") -> InformationTest:
        """Hauser's test of the predictions as they stand. Only hold-out `data` gives p-values."""
        frame = self._frame if data is None else Frame(data)
        log_p = self._log_probabilities(frame)
        table = pd.DataFrame(np.exp(log_p), columns=self.classes)
        choices = frame.column(self._roles.outcome)
        outcomes = read_outcomes(table, choices, **self._roles.columns(frame))
        if isinstance(null, RelrFit):
            null = null.predict(data).reset_index(drop=True)
        log_p = read_log_probabilities(table, outcomes, "predictions")
        scored = Scored(log_p, make_null(null, outcomes), outcomes)
        if self._was_fitted_to(frame):
            return scored.conclude(_IN_SAMPLE, _IN_SAMPLE)
        return scored.conclude(scored.accuracy_as_given(), scored.hold_out_significance())

    @in_float64
    def bootstrap(
        self,
        replicates: int | None = None,
        *,
        seed: int = 0,
        scheme: Any = None,
        memory: float | None = None,
        progress: bool | None = None,
    ) -> RelrBootstrap:
        """Redo the standardisation, t, screening and selection on each resample.

        The arguments are those of `ji.bootstrap`. The result also has `selection_frequencies`.
        """
        if scheme == "parametric":
            raise DataError("RELR is bootstrapped on resampled rows, not on simulated outcomes.")
        frame, sampling = self._frame, self._roles.sampling(self._frame)
        counted = sampling.mass > 0
        cases = (frame.index[counted], sampling.take(np.flatnonzero(counted)))
        case_of_row = np.where(counted, counted.cumsum() - 1, -1)
        rows = Population(*cases, len(self._trainer.cases.outcomes), case_of_row, frame.values)
        statistics = [(name, value, Kind.PLAIN) for name, value in self.coefficients.items()]
        indices = zip(["information_index", "usefulness"], self._trained.model.indices, strict=True)
        statistics += [(name, value, Kind.SIGNED_SHARE) for name, value in indices]
        features = (self._trained.ids[self._kept], statistics, self._transform.feature_names)
        source = RelrSource(self._trainer, self._trained, *features, bind(scheme, rows), memory)
        found = run_bootstrap(source, replicates, seed, progress)
        return RelrBootstrap(source, found.seed, found._values, found._codes)

    def summary(self) -> Report:
        """The model, and its largest coefficients."""
        table, recipe = self.table(), self._trainer.recipe
        facts = {
            "Cases": int(self._roles.sampling(self._frame).counts.sum()),
            "Classes": listing(self.classes.to_list(), 8),
            "Selection": recipe.selection or "none",
            "Features": len(table),
            "RLL": self.log_likelihood,
            "OLL": self.observation_log_likelihood,
            "ELL": self.error_log_likelihood,
            "Weak prior on the free directions": "used" if self.stabilised else "not needed",
        } | self._cuts.to_dict()
        largest = table.iloc[np.argsort(-table["coefficient"].abs().to_numpy())[:_SHOWN]]
        notes = [f"These are the {_SHOWN} largest coefficients."] * (len(table) > _SHOWN)
        title = f"Reduced Error Logistic Regression of {self._roles.outcome}"
        return Report(title, facts, largest, *notes)

    @cached_property
    def _kept(self) -> np.ndarray:
        """The model's features, in the order of the inputs."""
        model, ids = self._trained.model, self._trained.ids
        step = 0 if self._trainer.recipe.selection == "averaged" else model.best
        kept = np.flatnonzero(model.path.active[step])
        return kept[np.argsort(ids[kept])]

    @cached_property
    def _names(self) -> pd.Index:
        return pd.Index(self._transform.feature_names(self._trained.ids[self._kept]), dtype=str)

    @property
    def _even(self) -> np.ndarray:
        return decode(self._trained.ids[self._kept], len(self._transform.degrees))[2] % 2 == 0

    @property
    def _cuts(self) -> pd.Series:
        thresholds = self._trained.model.thresholds
        if len(thresholds) == 1:
            return pd.Series(-thresholds, [INTERCEPT])
        return pd.Series(thresholds, [f"{low}|{high}" for low, high in pairwise(self.classes)])

    @cached_property
    def _errors(self) -> np.ndarray:
        model = self._trained.model
        if self._trainer.recipe.selection != "averaged":
            return model.path.parameters.errors[model.best, self._kept]
        # An average has no errors of its own. They are those that meet the two constraints.
        errors = self.expected_errors.to_numpy() * model.coefficients[self._kept]
        for group in (self._even, ~self._even):
            if group.any():
                own, reach = errors[group], np.abs(errors[group]).max() + 1
                balance = lambda bias, z: np.tanh((z + bias) / 2).sum()  # noqa: E731
                errors[group] += optimize.brentq(balance, -reach, reach, (own,))
        return errors

    def _logits(self, frame: Frame) -> np.ndarray:
        """What a later fit takes as its offset."""
        return self._scores(frame) + self._cuts.get(INTERCEPT, 0)

    def _scores(self, frame: Frame) -> np.ndarray:
        model = self._trained.model._replace(path=None)  # type: ignore[arg-type]
        scores = unpad(
            model_scores(model, self._trained.chosen, self._transform.apply(frame)), len(frame)
        )
        return scores if self._prior is None else scores + self._prior._logits(frame)

    def _log_probabilities(self, frame: Frame) -> np.ndarray:
        scores = pad(self._scores(frame), padded_size(len(frame)))
        found = likelihood.class_log_probabilities(self._trained.model.thresholds, scores)
        return unpad(found, len(frame))

    def _was_fitted_to(self, frame: Frame) -> bool:
        """Whether some of these cases were in the training data."""
        if frame is self._frame:
            return True
        return self._fingerprints(self._frame).overlaps(self._fingerprints(frame))

    def _fingerprints(self, frame: Frame) -> Fingerprints:
        counted = np.flatnonzero(self._roles.sampling(frame).mass)
        column = frame.column(self._roles.outcome)
        codes, labels = outcome_labels(column, naming("row", frame.index))
        outcomes = self.classes.get_indexer(labels)[codes]
        inputs = self._transform.apply(frame).values
        return Fingerprints.of(frame.index[counted], inputs[counted], outcomes[counted])
