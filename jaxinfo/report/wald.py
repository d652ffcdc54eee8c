"""The tidy table of estimates and normal-theory inference that summaries are built from."""

import pandas as pd
from scipy import special

from jaxinfo.errors import require_level


def wald_table(estimates: pd.Series, errors: pd.Series, level: float = 0.95) -> pd.DataFrame:
    """Estimates with z, a two-sided p-value and limits. One with no error has no z."""
    require_level(level)
    z = estimates / errors.where(errors > 0)
    margin = -special.ndtri((1 - level) / 2) * errors
    return pd.DataFrame(
        {
            "estimate": estimates,
            "standard_error": errors,
            "z": z,
            "p_value": 2 * special.ndtr(-z.abs()),
            "lower": estimates - margin,
            "upper": estimates + margin,
        }
    )
