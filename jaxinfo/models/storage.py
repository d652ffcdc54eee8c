"""`load`: a fit of any kind from the file that its `save` wrote."""

import os
from collections.abc import Callable, Mapping

from jaxinfo.data.stored_files import read_model
from jaxinfo.data.stored_values import Stored
from jaxinfo.errors import DataError
lazy from jaxinfo.data.stored_readers import Functions
lazy from jaxinfo.models.logit.results import LogitFit, choice_from_json
lazy from jaxinfo.models.relr.results import RelrFit
lazy from jaxinfo.models.relr.stored import relr_from_json

type Fit = LogitFit | RelrFit

_LOADERS: Mapping[str, Callable[[Stored, Functions | None], Fit]] = frozendict(
    choice=lambda content, functions: choice_from_json(content, functions),
    relr=lambda content, functions: RelrFit(relr_from_json(content)),
)


def load(path: str | os.PathLike, functions: Functions | None = None) -> Fit:
    """The fit that `fit.save` wrote, without its sample. No code from the file is run.

    Args:
        functions: your own functions that the formula calls, by the names that it gives them;
            and the class of a family of your own, by its name.

    Raises:
        DataError: the file is missing, damaged, not a model, or from a newer release.
    """
    kind, content = read_model(path)
    if kind not in _LOADERS:
        raise DataError(
            f"{path} holds a model of the kind {kind!r}, which this release does not know. "
            "Upgrade jaxinfo."
        )
    return _LOADERS[kind](content, functions)
