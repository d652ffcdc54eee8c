"""Choice data in the two forms that contenders take: a frame, and prepared arrays."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import jaxinfo as ji

REFERENCE = Path(__file__).parents[2] / "shared" / "reference"
LONG = {"case": "case", "alternative": "alternative"}


@dataclass
class Choices:
    """One logit.

    Attributes:
        x: (n, J, K) for a conditional logit, or (n, A) attributes of the cases.
        available: (n, J), or None.
        people: (n,) codes, or None.
        table: the frame, if it is not simply `x` laid out.
    """

    x: np.ndarray
    chosen: np.ndarray
    formula: str
    roles: dict[str, Any] = field(default_factory=dict)
    available: np.ndarray | None = None
    people: np.ndarray | None = None
    table: pd.DataFrame | None = None

    @cached_property
    def frame(self) -> pd.DataFrame:
        """The data as `fit_logit` takes it."""
        if self.table is not None:
            return self.table
        frame = pd.DataFrame(self.x.reshape(-1, self.x.shape[-1]), copy=True).add_prefix("x")
        if self.x.ndim == 2:
            return pd.concat([frame, pd.Series(self.chosen, name="choice")], axis=1)
        case, alternative = np.divmod(np.arange(len(frame)), self.x.shape[1])
        ids = {"case": case, "alternative": alternative, "choice": alternative == self.chosen[case]}
        frame = pd.concat([frame, pd.DataFrame(ids)], axis=1)
        return frame if self.available is None else frame[self.available.ravel()]

    def fit(self, **options: Any) -> Any:
        """jaxinfo's fit, from the frame."""
        return ji.fit_logit(self.formula, self.frame, **self.roles, **options)


def conditional(cases: float, alternatives: int, attributes: int, offered: float = 1) -> Choices:
    """Simulated choices among alternatives, of which a share are available."""
    generator = np.random.default_rng(0)
    x = correlated(generator, (max(int(cases), 100), alternatives, attributes))
    available = None
    if offered < 1:
        available = generator.random(x.shape[:2]) < offered
        available[np.arange(len(x)), generator.integers(alternatives, size=len(x))] = True
    utility = x @ generator.normal(size=attributes) / np.sqrt(attributes)
    utility += generator.gumbel(size=utility.shape)
    chosen = np.argmax(utility if available is None else np.where(available, utility, -np.inf), 1)
    return Choices(x, chosen, f"choice ~ {terms(attributes)} | 0", LONG, available)


def classes(cases: float, attributes: int, count: int) -> Choices:
    """Simulated outcomes of a binary or multinomial logit."""
    generator = np.random.default_rng(0)
    x = correlated(generator, (max(int(cases), 100), attributes))
    utility = x @ generator.normal(size=(attributes, count)) / np.sqrt(attributes)
    chosen = np.argmax(utility + generator.gumbel(size=utility.shape), axis=1)
    return Choices(x, chosen, f"choice ~ {terms(attributes)}")


def travel_mode() -> Choices:
    """The bundled data, with the model of the README."""
    trips = ji.datasets.travel_mode()
    own = np.column_stack([trips["mode"] == mode for mode in ("air", "bus", "train")])
    x = np.column_stack([own, trips[["gc", "ttme"]], own * trips[["hinc"]].to_numpy()])
    chosen = trips["choice"].to_numpy().reshape(-1, 4).argmax(axis=1)
    roles = {"case": "individual", "alternative": "mode", "reference": "car"}
    x = x.reshape(-1, 4, 8).astype(float)
    return Choices(x, chosen, "choice ~ gc + ttme | hinc", roles, table=trips)


def swissmetro() -> Choices:
    """Biogeme's standard logit. The data may not be redistributed, so it is not in the checkout."""
    wide, modes = pd.read_csv(REFERENCE / "swissmetro.csv"), ["TRAIN", "SM", "CAR"]
    for mode in modes:
        wide[f"{mode}_TT"] /= 100
        wide[f"{mode}_CO"] *= (1 - wide["GA"] * (mode != "CAR")) / 100
    time, cost, available = (
        wide[[f"{m}_{c}" for m in modes]].to_numpy() for c in ("TT", "CO", "AV")
    )
    x = np.dstack([np.broadcast_to(np.eye(3)[:, [2, 0]], (len(wide), 3, 2)), time, cost])
    long = ji.wide_to_long(
        wide,
        choice="CHOICE",
        alternatives=dict(zip(modes, (1, 2, 3), strict=True)),
        varying={"time": "{alt}_TT", "cost": "{alt}_CO"},
        available="{alt}_AV",
    )
    roles = LONG | {"reference": "SM", "panel": "ID"}
    people = pd.factorize(wide["ID"], sort=True)[0]
    chosen = wide["CHOICE"].to_numpy() - 1
    return Choices(x, chosen, "CHOICE ~ time + cost", roles, available == 1, people, long)


def correlated(generator: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Normal, with a correlation of 0.2 between any two, since real attributes are correlated."""
    x = generator.normal(size=shape)
    x += 0.5 * generator.normal(size=(*shape[:-1], 1))
    return x


def terms(count: int) -> str:
    """The right side of a formula."""
    return " + ".join(f"x{k}" for k in range(count))
