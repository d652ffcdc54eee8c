"""`RelrFit`: a RELR model, with its sample unless it was loaded from a file."""

import os
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
lazy from scipy import special

from jaxinfo.backend.precision import in_float64
from jaxinfo.data.frames import Frame
from jaxinfo.data.predictions import read_log_probabilities, read_outcomes
from jaxinfo.data.stored_files import write_model
from jaxinfo.errors import DataError, listing
from jaxinfo.models.hauser.nulls import make_null
from jaxinfo.models.hauser.results import Finding, InformationTest
from jaxinfo.models.hauser.scoring import Scored
from jaxinfo.models.relr.model import RelrModel
from jaxinfo.models.relr.replicates import RelrBootstrap, RelrSample, RelrSource
from jaxinfo.models.relr.stored import relr_to_json
from jaxinfo.models.resampling.binding import bind
from jaxinfo.models.resampling.results import Kind, run_bootstrap
from jaxinfo.report.tables import Report, Summarised

_IN_SAMPLE = Finding.none("RELR was fitted to some or all of these cases. Test it on others only.")
_SHOWN = 30


@dataclass(frozen=True, repr=False, eq=False)
class RelrFit(Summarised):
    """A fitted RELR model. Coefficients are per standard deviation of their features."""

    _model: RelrModel
    _sample: RelrSample | None = None

    @property
    def classes(self) -> pd.Index:
        """The outcome's classes, in order."""
        return self._model.classes

    @property
    def coefficients(self) -> pd.Series:
        """The intercept, or the thresholds of ordered classes, then the model's features.

        After an update from an earlier fit, these are added to that fit's logit.
        """
        slopes = self._by_feature(self._model.features.coefficients, "coefficient")
        return pd.concat([pd.Series(self._model.constants), slopes]).rename("coefficient")

    @property
    def t_values(self) -> pd.Series:
        """The t of each feature's correlation with the outcome, over the rows where it is known."""
        return self._by_feature(self._model.features.t, "t")

    @property
    def expected_errors(self) -> pd.Series:
        """u = Ω/t, where Ω = 2 Σ|t|. The averaged model divides them by up to 8."""
        return self._by_feature(self._model.features.expected_errors, "expected_error")

    @property
    def error_probabilities(self) -> pd.DataFrame:
        """The probabilities of a ``positive`` and of a ``negative`` error in each feature."""
        logits = self._model.error_logits
        columns = {"positive": special.expit(logits), "negative": special.expit(-logits)}
        return pd.DataFrame(columns, self._model.features.names)

    @property
    def observation_log_likelihood(self) -> float:
        """OLL, under the training weights, scaled to the number of independent units."""
        return self._model.observation_log_likelihood

    @property
    def error_log_likelihood(self) -> float:
        """ELL, the sum of the logarithms of the error probabilities."""
        return float(np.log(self.error_probabilities.to_numpy()).sum())

    @property
    def log_likelihood(self) -> float:
        """RLL = OLL + ELL."""
        return self.observation_log_likelihood + self.error_log_likelihood

    @property
    def stabilised(self) -> bool:
        """Whether the weak prior on the unpenalised directions was used."""
        return bool(self._model.path.stabilised[self._model.path.best])

    @property
    def path(self) -> pd.DataFrame:
        """Each step of the selection: its ``features``, its three log-likelihoods, ``best``."""
        path = self._model.path
        columns = {
            "features": path.sizes,
            "observation_log_likelihood": path.observation_log_likelihoods,
            "error_log_likelihood": path.error_log_likelihoods,
            "log_likelihood": path.observation_log_likelihoods + path.error_log_likelihoods,
            "stabilised": path.stabilised,
            "best": np.arange(len(path.sizes)) == path.best,
        }
        return pd.DataFrame(columns).rename_axis("step")

    @property
    def path_coefficients(self) -> pd.DataFrame:
        """Steps by the features that passed the screening; zero once a feature is dropped."""
        return pd.DataFrame(self._model.path.coefficients, self.path.index, self._model.path.names)

    def table(self) -> pd.DataFrame:
        """By feature: ``coefficient``, ``t``, ``parity``, and whether it is ``selected``."""
        features = self._model.features
        columns = {
            "coefficient": features.coefficients,
            "t": features.t,
            "parity": np.where(features.even, "even", "odd"),
            "selected": features.selected,
        }
        return pd.DataFrame(columns, features.names)

    @in_float64
    def predict(self, data: object = None) -> pd.DataFrame:
        """Probabilities, rows by classes, for the training data or for new data."""
        frame = self._frame(data)
        return pd.DataFrame(self._model.probabilities(frame), frame.index, self.classes)

    @in_float64
    def information_test(self, data: object = None, null: Any = "choice_sets") -> InformationTest:
        """Hauser's test of the predictions as they stand. Only hold-out `data` gives p-values."""
        frame, roles = self._frame(data), self._model.roles
        table = pd.DataFrame(self._model.probabilities(frame), columns=self.classes)
        outcomes = read_outcomes(table, frame.column(roles.outcome), **roles.columns(frame))
        if isinstance(null, RelrFit):
            null = pd.DataFrame(null._model.probabilities(frame), columns=null.classes)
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
        sample = self._require_sample("Fit it again to its data to bootstrap it.")
        statistics = [(name, value, Kind.PLAIN) for name, value in self.coefficients.items()]
        indices = zip(
            ["information_index", "usefulness"], sample.trained.model.indices, strict=True
        )
        statistics += [(name, value, Kind.SIGNED_SHARE) for name, value in indices]
        source = RelrSource(
            trainer=sample.trainer,
            own=sample.trained,
            ids=sample.trained.ids[sample.kept],
            statistics=statistics,
            names_of=sample.transform.feature_names,
            binding=bind(scheme, sample.population()),
            memory=memory,
        )
        result = run_bootstrap(source, replicates, seed, progress)
        return RelrBootstrap(source, result.seed, result._values, result._codes)

    def summary(self) -> Report:
        """The model, and its largest coefficients."""
        table, model = self.table(), self._model
        facts = {
            "Cases": model.cases,
            "Classes": listing(self.classes.to_list(), 8),
            "Selection": model.selection or "none",
            "Features": len(table),
            "RLL": self.log_likelihood,
            "OLL": self.observation_log_likelihood,
            "ELL": self.error_log_likelihood,
            "Weak prior on the free directions": "used" if self.stabilised else "not needed",
        } | model.constants
        largest = table.iloc[np.argsort(-table["coefficient"].abs().to_numpy())[:_SHOWN]]
        notes = [f"These are the {_SHOWN} largest coefficients."] * (len(table) > _SHOWN)
        title = f"Reduced Error Logistic Regression of {model.roles.outcome}"
        return Report(title, facts, largest, *notes)

    def save(self, path: str | os.PathLike) -> None:
        """Write the model as JSON, with none of its cases, for `ji.load` to read."""
        model = self._model
        if self._sample is not None:
            model = replace(model, sample_digest=model.case_rows(self._sample.frame).digest())
        write_model(path, "relr", relr_to_json(model))

    def _by_feature(self, values: np.ndarray, name: str) -> pd.Series:
        return pd.Series(values, self._model.features.names, name=name)

    def _require_sample(self, advice: str) -> RelrSample:
        if self._sample is None:
            raise DataError(f"This fit was loaded from a file, which holds no cases. {advice}")
        return self._sample

    def _frame(self, data: object) -> Frame:
        """The given data, or else the training data."""
        return self._require_sample("Pass `data`.").frame if data is None else Frame(data)

    def _was_fitted_to(self, frame: Frame) -> bool:
        """Whether some of these cases were in training. A loaded fit knows only the whole."""
        model, sample = self._model, self._sample
        if sample is None:
            return model.case_rows(frame).digest() == model.sample_digest
        if frame is sample.frame:
            return True
        return model.case_rows(sample.frame).overlaps(model.case_rows(frame))
