"""Maximum-entropy models on JAX: how much information they capture, and how surely.

Names load on first use, so importing this package loads neither JAX nor pandas.
"""

import importlib
from typing import TYPE_CHECKING, Any

from jaxinfo.errors import BootstrapWarning, DataError, EstimationError, OrbitWarning

if TYPE_CHECKING:
    from jaxinfo import chaos, core, datasets, estimators, measures, plot, schemes
    from jaxinfo.data.arrays import Arrays
    from jaxinfo.data.files import read_table
    from jaxinfo.data.parquet import parquet_array
    from jaxinfo.data.wide import wide_to_long
    from jaxinfo.models.hauser.any_model import information_test
    from jaxinfo.models.hauser.comparisons import compare_models, information_ladder
    from jaxinfo.models.logit.array_fits import fit_arrays
    from jaxinfo.models.logit.fits import fit_logit
    from jaxinfo.models.logit.side_by_side import model_table
    from jaxinfo.models.maxent.densities import Interval
    from jaxinfo.models.maxent.fits import fit_maxent
    from jaxinfo.models.relr.fits import fit_relr
    from jaxinfo.models.resampling.any_statistic import bootstrap
    from jaxinfo.report.exports import export_table

__version__ = "0.2.0"

__all__ = [
    "Arrays",
    "BootstrapWarning",
    "DataError",
    "EstimationError",
    "Interval",
    "OrbitWarning",
    "bootstrap",
    "chaos",
    "compare_models",
    "core",
    "datasets",
    "estimators",
    "export_table",
    "fit_arrays",
    "fit_logit",
    "fit_maxent",
    "fit_relr",
    "information_ladder",
    "information_test",
    "measures",
    "model_table",
    "parquet_array",
    "plot",
    "read_table",
    "schemes",
    "wide_to_long",
]

_HOMES = {
    "Arrays": "data.arrays",
    "fit_arrays": "models.logit.array_fits",
    "parquet_array": "data.parquet",
    "export_table": "report.exports",
    "model_table": "models.logit.side_by_side",
    "read_table": "data.files",
    "Interval": "models.maxent.densities",
    "bootstrap": "models.resampling.any_statistic",
    "compare_models": "models.hauser.comparisons",
    "fit_logit": "models.logit.fits",
    "fit_maxent": "models.maxent.fits",
    "fit_relr": "models.relr.fits",
    "information_ladder": "models.hauser.comparisons",
    "information_test": "models.hauser.any_model",
    "wide_to_long": "data.wide",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"jaxinfo.{_HOMES[name]}"), name)
    if name in __all__:
        return importlib.import_module(f"jaxinfo.{name}")
    raise AttributeError(f"module 'jaxinfo' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
