"""Bundled public-domain data."""

from pathlib import Path

import pandas as pd

__all__ = ["anes96", "travel_mode"]

_FOLDER = Path(__file__).parent


def travel_mode() -> pd.DataFrame:
    """Mode choices of 210 travellers between Sydney, Canberra and Melbourne, in long layout.

    Columns: ``individual``; ``mode`` (air, train, bus, car); ``choice`` (0 or 1); ``ttme``
    (terminal waiting time); ``invc`` and ``invt`` (in-vehicle cost and time); ``gc``
    (generalised cost); ``hinc`` (household income, thousands); ``psize`` (party size).
    The sample is choice-based: ``pop_share`` is each mode's share in the population, and
    ``wesml_weight`` is the chosen mode's population share over its sample share.

    Source: Greene and Hensher (1997), table F18-2 of Greene's *Econometric Analysis*, as
    distributed with statsmodels. Public domain.
    """
    return pd.read_csv(_FOLDER / "travelmode.csv")


def anes96() -> pd.DataFrame:
    """944 respondents to the 1996 American National Election Study, one row each.

    ``PID`` is party identification (0, strong Democrat, to 6, strong Republican) and ``vote``
    is 1 for Dole and 0 for Clinton. ``selfLR``, ``ClinLR`` and ``DoleLR`` are left-right
    placements; the others are ``age``, ``educ``, ``income``, ``TVnews``, ``popul`` and
    ``logpopul``.

    Source: American National Election Studies, as distributed with statsmodels. Public domain.
    """
    return pd.read_csv(_FOLDER / "anes96.csv")
