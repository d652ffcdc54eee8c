"""A fitted choice model as plain JSON, and back. No case's data is stored."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from jaxinfo.core.attributes import Centres
from jaxinfo.core.indices import Information
from jaxinfo.data.stored_readers import Functions, reader_from_json, reader_to_json
from jaxinfo.data.stored_values import (
    Json,
    Stored,
    array_from_json,
    array_to_json,
    label_from_json,
    label_to_json,
    reading_stored,
    typed,
)
from jaxinfo.errors import DataError, listing, unknown_name
from jaxinfo.families.firth import Firth
from jaxinfo.families.logit import Logit, checked_family
from jaxinfo.families.nested import Nested
from jaxinfo.families.protocol import Family
from jaxinfo.inference.errors import Errors, FreedomOfCoefficients, Part
from jaxinfo.models.logit.coefficients import Coefficients, lay_out_coefficients
from jaxinfo.models.logit.estimates import KINDS, Facts, Known, Totals
from jaxinfo.models.logit.model import ChoiceModel

PROFILE_LEVEL = 0.95

_FAMILIES: Mapping[str, type[Family]] = frozendict(logit=Logit, nested=Nested, firth=Firth)


@dataclass(frozen=True)
class Saved(Known):
    """What a file says of a model's parameters.

    Attributes:
        by_kind: the errors of each kind that applied to the fit. None is the default.
        profile: (K, 3) the limits and p-value of each coefficient of a penalised fit.
    """

    coefficients: Coefficients
    theta: np.ndarray
    totals: Totals
    log_likelihood: float
    information: Information
    default_kind: str
    facts: Facts
    by_kind: Mapping[str | None, Errors]
    profile: np.ndarray | None

    @property
    def has_profile(self) -> bool:
        """See `Estimate`."""
        return self.profile is not None

    @property
    def kinds(self) -> list[str]:
        """See `Estimate`."""
        return [kind for kind in self.by_kind if kind]

    def errors(self, kind: str | None = None) -> Errors:
        """See `Known`."""
        if kind not in self.by_kind:
            if kind not in KINDS:
                raise unknown_name("kind of covariance", kind, KINDS)
            raise DataError(f"The saved model has no {kind!r} errors, only {listing(self.kinds)}.")
        return self.by_kind[kind]

    def profile_at(self, level: float) -> np.ndarray:
        """The stored `profile`, which is for one level."""
        if self.profile is None or level != PROFILE_LEVEL:
            raise DataError(
                f"A loaded fit has its profile limits for level={PROFILE_LEVEL} only. For Wald's "
                "limits at any level, pass kind='hessian'."
            )
        return self.profile


def choice_to_json(model: ChoiceModel, known: Known, profile: np.ndarray | None) -> dict[str, Json]:
    """The model, those that gave its prior, and what is known of their parameters."""
    readout = _readout(model)
    kinds = {kind: _errors_to_json(known.errors(kind), readout) for kind in known.kinds}
    carried = None if model.prior is None else _errors_to_json(known.errors(), readout)
    return {
        "models": [_model_to_json(link) for link in model.chain],
        "errors": {"default": known.default_kind, "kinds": dict(kinds), "with_priors": carried},
        "profile": None if profile is None else array_to_json(profile),
        "log_likelihood": array_to_json(known.log_likelihood),
        "information": _numbers_to_json(known.information),
        "totals": _numbers_to_json(known.totals),
        "facts": {name: label_to_json(fact) for name, fact in known.facts._asdict().items()},
    }


def read_choice(stored: Stored, functions: Functions | None) -> tuple[ChoiceModel, Saved]:
    """The inverse of `choice_to_json`."""
    with reading_stored():
        first, *later = typed(stored["models"], list)
        model = _model_from_json(first, functions, None)
        for link in later:
            model = _model_from_json(link, functions, model)
        errors = stored["errors"]
        by_kind: dict[str | None, Errors] = {
            kind: _errors_from_json(errors["kinds"][kind], model)
            for kind in KINDS
            if kind in errors["kinds"]
        }
        default = typed(errors["default"], str)
        by_kind[None] = by_kind[default]
        if later:
            by_kind[None] = _errors_from_json(errors["with_priors"], model)
        profile, shape = stored["profile"], (len(model.multipliers), 3)
        facts = Facts(*(label_from_json(stored["facts"][name]) for name in Facts._fields))
        for fact, kind in zip(facts, (bool, bool, tuple, int, int), strict=True):
            typed(fact, kind)
        totals = Totals(*_numbers_from_json(stored["totals"], Totals._fields))
        if not all(0 < total < np.inf for total in totals[:-1]):
            raise ValueError("its counts of cases are not positive")
        return model, Saved(
            coefficients=model.coefficients,
            theta=model.theta,
            totals=totals,
            log_likelihood=float(array_from_json(stored["log_likelihood"], ())),
            information=Information(
                *_numbers_from_json(stored["information"], Information._fields)
            ),
            default_kind=default,
            facts=facts,
            by_kind=by_kind,
            profile=None if profile is None else array_from_json(profile, shape),
        )


def _model_to_json(model: ChoiceModel) -> Json:
    coefficients = model.coefficients
    values = coefficients.values(model.multipliers).tolist()
    return {
        "coefficients": dict(zip(coefficients.shown, values, strict=True)),
        "fixed": coefficients.names[~coefficients.free].to_list(),
        "family": _family_to_json(model.family),
        "multipliers": array_to_json(model.multipliers),
        "centres": {k: array_to_json(v) for k, v in coefficients.centres._asdict().items()},
        "reader": reader_to_json(model.reader),
    }


def _model_from_json(
    stored: Stored, functions: Functions | None, prior: ChoiceModel | None
) -> ChoiceModel:
    reader = reader_from_json(stored["reader"], functions)
    family = _family_from_json(stored["family"], functions or {})
    if set(family.categories) != set(reader.levels):
        raise DataError(f"{family!r} does not read the columns that the saved model read.")
    _, individual, specific = (len(encoder.names) for encoder in reader.encoders)
    centres = Centres(
        array_from_json(stored["centres"]["individual"], (individual,)),
        array_from_json(stored["centres"]["specific"], (len(reader.slots.labels), specific)),
    )
    values = typed(stored["coefficients"], dict)
    fixed = {name: values[name] for name in typed(stored["fixed"], list)}
    coefficients = lay_out_coefficients(reader, family, lambda: centres, fixed)
    if coefficients.shown.to_list() != list(values):
        raise ValueError("its coefficients are not those of its formula and family")
    # Multipliers are of centred attributes, and so keep digits that the constants have lost.
    multipliers = array_from_json(stored["multipliers"], (len(values),))
    gaps = coefficients.values(multipliers) - array_from_json([*values.values()], (len(values),))
    if not (np.abs(gaps) <= 1e-12 * np.abs(coefficients.readout) @ np.abs(multipliers)).all():
        raise ValueError("its coefficients do not agree with its multipliers")
    reader = replace(reader, packs=isinstance(family, Logit))
    return ChoiceModel(reader, family, coefficients, multipliers, prior)


def _family_to_json(family: Family) -> Json:
    name = next((name for name, kind in _FAMILIES.items() if kind is type(family)), None)
    settings = (field.name for field in dataclasses.fields(family) if field.init)
    return {
        "name": name or type(family).__name__,
        "users_own": name is None,
        "settings": {setting: label_to_json(getattr(family, setting)) for setting in settings},
    }


def _family_from_json(stored: Stored, functions: Functions) -> Family:
    name = typed(stored["name"], str)
    kind = (functions if typed(stored["users_own"], bool) else _FAMILIES).get(name)
    if not (isinstance(kind, type) and issubclass(kind, Family)):
        advice = f"Give its class, as in functions={{{name!r}: {name}}}."
        raise DataError(
            f"The saved model is of the family {name!r}, which jaxinfo does not have. "
            + (advice if stored["users_own"] else "Upgrade jaxinfo.")
        )
    settings = {key: label_from_json(value) for key, value in stored["settings"].items()}
    return checked_family(kind(**settings))


def _readout(model: ChoiceModel, power: int = 1) -> np.ndarray:
    """The matrix from `theta` to the coefficients, or with a power of −1 its inverse."""
    return linalg.block_diag(*(link.coefficients.uncentring(power) for link in model.chain))


def _errors_to_json(errors: Errors, readout: np.ndarray) -> Json:
    lower = errors.covariance[np.tril_indices(len(readout))]
    freedom = None if errors.exact else array_to_json(errors.freedom(readout))
    return {"lower_triangle": array_to_json(lower), "degrees_of_freedom": freedom}


def _errors_from_json(stored: Stored, model: ChoiceModel) -> Errors:
    size = len(model.theta)
    rows, columns = np.tril_indices(size)
    covariance = np.empty((size, size))
    lower = array_from_json(stored["lower_triangle"], rows.shape)
    covariance[rows, columns] = covariance[columns, rows] = lower
    if stored["degrees_of_freedom"] is None:
        return Errors(covariance)
    each = array_from_json(stored["degrees_of_freedom"], (size,))
    variances = Errors(covariance).variances(_readout(model))
    freedom = FreedomOfCoefficients(_readout(model, -1), variances, each)
    return Errors(covariance, (Part(covariance, freedom, np.eye(size)),))


def _numbers_to_json(numbers: Information | Totals) -> Json:
    return {name: array_to_json(value) for name, value in numbers._asdict().items()}


def _numbers_from_json(stored: Stored, names: tuple[str, ...]) -> list:
    return [float(array_from_json(stored[name], ())) for name in names]
