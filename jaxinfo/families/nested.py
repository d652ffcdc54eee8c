"""The nested logit."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxinfo.errors import DataError, listing, unknown_name
from jaxinfo.families.protocol import Cases, Family, Specification

type Groups = Mapping[str, Iterable[Hashable]]


@dataclass(frozen=True)
class Nested(Family):
    """The nested logit, in which alternatives of one nest are closer substitutes.

    Each nest of two or more gets a log-sum coefficient, ``lambda(name)``. It is 1 for the plain
    logit, and smaller the more alike the nest's alternatives are. An alternative in no nest
    stands alone.

    Attributes:
        nests: the alternatives of each nest, as in ``{"ground": ["train", "bus", "car"]}``.
        shared: nests that have one λ, under its name, as in ``{"transit": ["rail", "road"]}``.
            True gives all of them one, ``lambda(all)``.
    """

    nests: Groups
    shared: Groups | bool = False

    def __post_init__(self) -> None:
        nests = _read_groups(self.nests, "nests", "alternative")
        shared = {"all": list(nests)} if self.shared is True else self.shared or {}
        shared = _read_groups(shared, "shared", "nest")
        if not nests:
            raise DataError('Name at least one nest, as in {"ground": ["train", "bus"]}.')
        for name, members in shared.items():
            if unknown := [member for member in members if member not in nests]:
                raise unknown_name("nest", unknown[0], nests)
            if name in nests and name not in members:
                raise DataError(f"{name!r} names both a nest and the λ of other nests.")
        object.__setattr__(self, "nests", nests)
        object.__setattr__(self, "shared", shared)

    def __hash__(self) -> int:
        return hash(repr(self))

    def __eq__(self, other: object) -> bool:
        # Maps are equal in any order, but here the order is that of the parameters.
        return repr(self) == repr(other)

    @property
    def title(self) -> str:
        """See `Family`."""
        return "Nested logit"

    def parameters(self, specification: Specification) -> dict[str, float]:
        """Each λ, starting from the plain logit."""
        known = list(map(str, specification.alternatives))
        for name, members in self.nests.items():
            if unknown := [member for member in members if str(member) not in known]:
                error = unknown_name("alternative", unknown[0], specification.alternatives)
                raise DataError(f"In the nest {name!r}: {error}")
        return dict.fromkeys(self._lambdas.values(), 1.0)

    def log_probabilities(self, theta: Array, cases: Cases) -> Array:
        """log p(nest) + log p(alternative | nest)."""
        within, inclusive, nest_of = self._by_nest(theta, cases)
        log_p = within + (inclusive - _log_sum(inclusive))[nest_of]
        return jnp.where(cases.available, log_p.T, -jnp.inf)

    def log_sums(self, theta: Array, cases: Cases) -> Array:
        """log Σ exp(λ · log Σ exp(utility/λ)), over nests and then within each."""
        return _log_sum(self._by_nest(theta, cases)[1])[0]

    def remarks(self, values: Mapping[str, float]) -> list[str]:
        """Which λs are above 1."""
        names = [name for name, value in values.items() if value > 1]
        advice = "is above 1, which does not fit utility maximisation. Try other nests."
        return [f"{listing(names)} {advice}"] if names else []

    @property
    def _lambdas(self) -> dict[str, str]:
        """The name of the λ of each nest that has one."""
        assert isinstance(self.shared, Mapping)
        owner = {nest: name for name, nests in self.shared.items() for nest in nests}
        several = (nest for nest, members in self.nests.items() if len([*members]) > 1)
        return {nest: f"lambda({owner.get(nest, nest)})" for nest in several}

    def _by_nest(self, theta: Array, cases: Cases) -> tuple[Array, Array, np.ndarray]:
        """Log-probabilities within nests (J, n), nests' utilities (M, n), and each slot's nest.

        Cases lie along the last axis, where XLA vectorises.
        """
        names, own = list(dict.fromkeys(self._lambdas.values())), cases.own_parameters(theta)
        own = jnp.where(own > 0, own, jnp.nan)
        utilities, available = cases.utilities(theta).T, cases.available.T
        labels = np.array(list(map(str, cases.alternatives)))
        slots, within, inclusive = [], [], []
        for nest, name in self._lambdas.items():
            members = np.flatnonzero(np.isin(labels, list(map(str, self.nests[nest]))))
            scale, offered = own[names.index(name)], available[members]
            scaled = utilities[members] / scale
            total = _log_sum(jnp.where(offered, scaled, -jnp.inf))
            slots.append(members)
            within.append(scaled - total)
            inclusive.append(jnp.where(offered.any(axis=0), scale * total, -jnp.inf))
        alone = np.setdiff1d(np.arange(len(labels)), np.concatenate([[], *slots]))
        within.append(jnp.zeros_like(utilities[alone]))
        inclusive.append(jnp.where(available[alone], utilities[alone], -jnp.inf))
        sizes = [*map(len, slots), *[1] * len(alone)]
        back = np.argsort(np.concatenate([*slots, alone]))
        nest_of = np.repeat(np.arange(len(sizes)), sizes)[back]
        return jnp.concatenate(within)[back], jnp.concatenate(inclusive), nest_of


def _log_sum(values: Array) -> Array:
    """(1, n) log Σ exp down the rows; zero, with no NaN in a derivative, where all are −inf."""
    peak = jax.lax.stop_gradient(values.max(axis=0, keepdims=True))
    empty = jnp.isneginf(peak)
    peak = jnp.where(empty, 0, peak)
    return peak + jnp.log(jnp.exp(values - peak).sum(axis=0, keepdims=True) + empty)


def _read_groups(
    groups: Groups, argument: str, member: str
) -> frozendict[str, tuple[Hashable, ...]]:
    lists = isinstance(groups, Mapping) and all(
        isinstance(members, Iterable) and not isinstance(members, str | Mapping)
        for members in groups.values()
    )
    if not lists:
        raise DataError(f"`{argument}` must map each name to a list of {member}s.")
    read = frozendict({str(name): tuple(members) for name, members in groups.items()})
    seen: dict[str, str] = {}
    for name, members in read.items():
        if not members:
            raise DataError(f"In `{argument}`, {name!r} has no {member}.")
        for label in map(str, members):
            if label in seen:
                raise DataError(
                    f"The {member} {label!r} is listed under {seen[label]!r} and again under "
                    f"{name!r}. It can be in only one."
                )
            seen[label] = name
    return read
