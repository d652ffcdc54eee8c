"""`fit_relr`: checking its options, reading its data, and turning what was trained into a model."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from jaxinfo.backend.precision import in_float64
from jaxinfo.core.relr.features import MAX_DEGREE
from jaxinfo.core.relr.pipeline import SELECTIONS, Cases, Recipe
from jaxinfo.core.relr.units import Units
from jaxinfo.data.frames import Frame
from jaxinfo.data.inputs import Orders, learn_variables, read_classes
from jaxinfo.data.sampling import Sampling
from jaxinfo.errors import DataError, EstimationError, listing, require_count, unknown_name
from jaxinfo.models.relr.model import Features, InputScales, RelrModel, RelrRoles, SelectionPath
from jaxinfo.models.relr.replicates import RelrSample
from jaxinfo.models.relr.results import RelrFit
from jaxinfo.models.relr.training import Trainer
from jaxinfo.models.relr.transforms import Transform
from jaxinfo.runtime.padding import pad, padded_size

_MOST_CLASSES = 50
_SCREENED = 128
_UNSELECTED = 2000


@in_float64
def fit_relr(
    data: object,
    *,
    outcome: Hashable,
    features: Sequence[Hashable] | None = None,
    degree: int = 4,
    interactions: bool = True,
    selection: str | None = "averaged",
    ordered: Sequence[Hashable] | bool | None = None,
    categorical: Sequence[Hashable] = (),
    ordinal: Orders = (),
    max_features: int | None = None,
    balance: bool = False,
    weights: Hashable | None = None,
    frequencies: Hashable | None = None,
    panel: Hashable | None = None,
    prior: RelrFit | None = None,
) -> RelrFit:
    """Fit Rice's Reduced Error Logistic Regression to a raw table.

    ``degree=1, interactions=False, selection=None`` is the plain model.

    Args:
        outcome: a column with two classes, or with more that are `ordered`.
        features: the input columns; by default all others. They may have missing values.
        degree: the highest power of a standardised input, up to 4.
        interactions: add the product of each pair of inputs.
        selection: ``"implicit"`` drops features by |t| and keeps the best OLL. ``"explicit"``
            drops them by Wald statistic and keeps the best RLL. ``"averaged"`` takes the mean
            of the explicit path down to that point, shrunk for the noise in t. None keeps all.
        ordered: the outcome's classes from lowest to highest, or True if they are numbers.
        categorical: numeric columns whose values are labels, such as a cluster's id.
        ordinal: columns to rank, or a map from each to its levels in order. An ordered
            categorical column is ranked anyway.
        max_features: how many odd features, and how many even ones, pass the screening by |t|.
            By default 128; with no selection, all powers and at least 2,000.
        balance: train with equal weight on each class, then correct the intercept.
        weights, frequencies, panel: as for `fit_logit`. t and the OLL count independent units,
            and a panel is resampled by person.
        prior: an earlier fit to update. Its logit is an offset.

    >>> import jaxinfo as ji
    >>> fit = fit_relr(ji.datasets.anes96(), outcome="vote", features=["PID", "selfLR", "age"])
    >>> fit.t_values.abs().idxmax()
    'PID'
    """
    frame, roles = Frame(data), RelrRoles(outcome, weights, frequencies, panel)
    if selection is not None and selection not in SELECTIONS:
        raise unknown_name("selection", selection, [*SELECTIONS, None])
    if require_count(degree, "degree") > MAX_DEGREE:
        raise DataError(f"`degree` can be at most {MAX_DEGREE}, not {degree}.")
    if prior is not None and not isinstance(prior, RelrFit):
        raise DataError("`prior` must be an earlier result of fit_relr.")
    codes, classes = read_classes(frame, outcome, ordered)
    if len(classes) > _MOST_CLASSES:
        raise DataError(f"{outcome!r} has {len(classes):,} classes; the limit is {_MOST_CLASSES}.")
    if prior is not None and not classes.equals(prior.classes):
        raise DataError(f"The earlier fit has other classes: {listing(prior.classes.to_list())}.")
    sampling = roles.sampling(frame)
    rows = slice(None) if sampling.mass.all() else np.flatnonzero(sampling.mass)
    if not (totals := np.bincount(codes, sampling.mass)).all():
        raise DataError(f"The class {listing(classes[totals == 0].to_list())} has no weight.")

    names = _feature_columns(features, frame, roles)
    variables = learn_variables(frame, names, _listed(categorical), _listed(ordinal))
    transform, inputs = Transform.learn(variables, frame, rows, degree)
    size = len(inputs.values)
    offsets = np.zeros(len(frame)) if prior is None else prior._model.logits(frame)
    counted = sampling.take(np.flatnonzero(sampling.mass))
    cases = Cases(
        inputs, pad(codes[rows], size, np.int32), pad(offsets[rows], size), _units(counted, size)
    )
    most: int | None = _SCREENED if selection else max(_UNSELECTED, 2 * len(inputs.degrees))
    if max_features is not None:
        most = require_count(max_features, "max_features")
    elif degree == 1 and not (interactions or selection or transform.levels):
        most = None
    recipe = Recipe(
        classes=len(classes),
        levels=transform.levels,
        degree=degree,
        pairs=bool(interactions),
        most=most,
        selection=selection,
        balance=bool(balance),
    )
    trainer = Trainer(cases, recipe)
    trained = trainer(pad(counted.case_weights, size))
    if trained.model.status:
        raise EstimationError("RELR did not converge. Look for extreme weights, or lower `degree`.")
    sample = RelrSample(frame.snapshot(), sampling, transform, trainer, trained)
    model = RelrModel(
        classes=classes,
        roles=roles,
        reader=transform.reader,
        scales=_input_scales(sample),
        features=_features(sample),
        thresholds=trained.model.thresholds,
        selection=selection,
        path=_selection_path(sample),
        cases=int(sampling.counts.sum()),
        observation_log_likelihood=float(trained.model.observation_log_likelihood),
        prior=None if prior is None else prior._model,
    )
    return RelrFit(model, sample)


def _input_scales(sample: RelrSample) -> InputScales:
    """The transform and the training's standardisation, as one scaling of the raw inputs."""
    origins, units = sample.transform.origins, sample.transform.units
    count = len(origins)
    if sample.trained.chosen is None:
        return InputScales({}, origins, np.zeros(count), units)
    ranks, centres, inverse_scales = sample.trained.chosen[0]
    deviations = units / np.where(inverse_scales > 0, inverse_scales, np.inf)[:count]
    return InputScales(dict(enumerate(ranks)), origins, units * centres[:count], deviations)


def _features(sample: RelrSample) -> Features:
    """The model's own features, without those that were dropped or are padding."""
    model, kept = sample.trained.model, sample.kept
    ids, effects = sample.trained.ids[kept], model.effects[kept]
    with np.errstate(divide="ignore", invalid="ignore"):
        expected_errors = np.abs(effects).sum() / (np.abs(model.effects).sum() or 1) / effects
    averaged = sample.trainer.recipe.selection == "averaged"
    return Features(
        names=pd.Index(sample.transform.feature_names(ids), dtype=str),
        factors=sample.transform.feature_factors(ids),
        means=model.centres[kept],
        deviations=1 / model.inverse_scales[kept],
        coefficients=model.coefficients[kept],
        t=model.t[kept],
        expected_errors=expected_errors,
        error_logits=None if averaged else model.path.parameters.errors[model.best, kept],
        selected=model.path.active[model.best, kept],
    )


def _selection_path(sample: RelrSample) -> SelectionPath:
    """The steps that were taken, without the spare ones."""
    model = sample.trained.model
    path, taken, screened = model.path, slice(model.steps), model.path.active[0]
    return SelectionPath(
        names=sample.transform.feature_names(sample.trained.ids[screened]),
        coefficients=path.coefficients[taken, screened],
        sizes=path.active[taken].sum(axis=1),
        observation_log_likelihoods=path.observation_log_likelihood[taken],
        error_log_likelihoods=path.error_log_likelihood[taken],
        stabilised=path.stabilised[taken],
        best=int(model.best),
    )


def _units(sampling: Sampling, size: int) -> Units | None:
    if sampling.simple:
        return None
    relative_weights = pad(sampling.relative_weights, size)
    if sampling.panel is None:
        return Units(relative_weights)
    totals = np.bincount(sampling.panel, sampling.case_weights, padded_size(sampling.units))
    return Units(relative_weights, pad(sampling.panel, size, np.int32), totals)


def _listed[Names](names: Names) -> Names | list[Hashable]:
    return [names] if isinstance(names, str) else names


def _feature_columns(
    features: Sequence[Hashable] | None, frame: Frame, roles: RelrRoles
) -> list[Hashable]:
    if features is None:
        features = [name for name in frame.names if name not in roles]
    names = list(dict.fromkeys(_listed(features)))
    if roles.outcome in names:
        raise DataError(f"The outcome {roles.outcome!r} cannot be one of the `features`.")
    if not names:
        raise DataError("There are no features.")
    return names
