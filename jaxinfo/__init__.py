"""Maximum-entropy models on JAX: how much information they capture, and how surely.

Names load on first use, so importing this package loads neither JAX nor pandas.
"""

from jaxinfo.errors import BootstrapWarning, DataError, EstimationError, OrbitWarning
lazy import jaxinfo.chaos as chaos
lazy import jaxinfo.core as core
lazy import jaxinfo.datasets as datasets
lazy import jaxinfo.estimators as estimators
lazy import jaxinfo.measures as measures
lazy import jaxinfo.plot as plot
lazy import jaxinfo.schemes as schemes
lazy from jaxinfo.data.arrays import Arrays
lazy from jaxinfo.data.files import read_table
lazy from jaxinfo.data.parquet import parquet_array
lazy from jaxinfo.data.wide import wide_to_long
lazy from jaxinfo.families.firth import Firth
lazy from jaxinfo.families.nested import Nested
lazy from jaxinfo.families.protocol import Family
lazy from jaxinfo.models.hauser.any_model import information_test
lazy from jaxinfo.models.hauser.comparisons import compare_models, information_ladder
lazy from jaxinfo.models.logit.array_fits import fit_arrays
lazy from jaxinfo.models.logit.fits import fit_logit
lazy from jaxinfo.models.logit.side_by_side import model_table
lazy from jaxinfo.models.maxent.densities import Interval
lazy from jaxinfo.models.maxent.fits import fit_maxent
lazy from jaxinfo.models.relr.fits import fit_relr
lazy from jaxinfo.models.resampling.any_statistic import bootstrap
lazy from jaxinfo.models.storage import load
lazy from jaxinfo.report.exports import export_table

__version__ = "0.3.0"

__all__ = [
    "Arrays",
    "BootstrapWarning",
    "DataError",
    "EstimationError",
    "Family",
    "Firth",
    "Interval",
    "Nested",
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
    "load",
    "measures",
    "model_table",
    "parquet_array",
    "plot",
    "read_table",
    "schemes",
    "wide_to_long",
]
