"""Real data sets with a binary outcome, as (inputs, outcome)."""

from collections.abc import Iterator

import pandas as pd
import statsmodels.api as sm
from sklearn import datasets

from benchmarks.choice_data import REFERENCE

_MOST_ROWS = 2000


def data_sets() -> Iterator[tuple[str, pd.DataFrame, pd.Series]]:
    """Each with its name. A large one is a seeded sample of 2,000 rows."""
    for name, inputs, outcome in (*_shipped(), *_reference()):
        rows = inputs.sample(min(len(inputs), _MOST_ROWS), random_state=0).index
        yield name, inputs.loc[rows], outcome.loc[rows].astype(int)


def _shipped() -> Iterator[tuple[str, pd.DataFrame, pd.Series]]:
    for name, event in [
        ("breast_cancer", lambda y: y == 0),
        ("wine", lambda y: y == 1),
        ("iris", lambda y: y == 1),
        ("digits", lambda y: y >= 5),
        ("diabetes", lambda y: y > y.median()),
    ]:
        x, y = getattr(datasets, f"load_{name}")(return_X_y=True, as_frame=True)
        yield name, x, event(y)
    for name, outcome, dropped in [
        ("anes96", "vote", ["popul"]),
        ("fair", "affairs", []),
        ("randhie", "mdvis", []),
    ]:
        data = getattr(sm.datasets, name).load_pandas().data
        yield name, data.drop(columns=[outcome, *dropped]), data[outcome] > 0
    schools = sm.datasets.star98.load_pandas()
    passed = schools.endog["NABOVE"] / schools.endog.sum(axis=1)
    yield "star98", schools.exog.iloc[:, :12], passed > passed.median()


def _reference() -> Iterator[tuple[str, pd.DataFrame, pd.Series]]:
    if not REFERENCE.exists():
        return
    for name, outcome, event, dropped in [
        ("housevotes84", "Class", "republican", ["fold", "small_train"]),
        ("sonar", "Class", "M", ["fold", "small_train"]),
        ("lalonde", "treat", 1, ["re78"]),
        ("fishing", "mode", "charter", []),
        ("swissmetro", "CHOICE", 2, ["ID"]),
    ]:
        data = pd.read_csv(REFERENCE / f"{name}.csv")
        yield name, data.drop(columns=[outcome, *dropped]), data[outcome] == event
