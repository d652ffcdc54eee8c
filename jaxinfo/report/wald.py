"""The tidy table of estimates and their tests that summaries are built from."""

import numpy as np
import pandas as pd
from scipy import special

from jaxinfo.errors import require_level


def wald_table(
    estimates: pd.Series, errors: np.ndarray, freedom: np.ndarray, level: float = 0.95
) -> pd.DataFrame:
    """Estimates with z, a two-sided p-value and limits. One with no error has no z.

    Args:
        freedom: Student's degrees for each. They are shown unless all are infinite.
    """
    require_level(level)
    z = estimates / np.where(errors > 0, errors, np.nan)
    margin = -special.stdtrit(freedom, (1 - level) / 2) * errors
    columns = {
        "estimate": estimates,
        "standard_error": errors,
        "z": z,
        "p_value": 2 * special.stdtr(freedom, -z.abs()),
        "lower": estimates - margin,
        "upper": estimates + margin,
    }
    return pd.DataFrame(
        columns | ({} if np.isinf(freedom).all() else {"degrees_of_freedom": freedom})
    )
