"""Measures of a term's importance, as linear combinations of the values of subsets of terms."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse, special

from jaxinfo.errors import DataError, listing, require_count, unknown_name

MEASURES = ("alone", "partial", "shapley")
_MOST_EXACT_TERMS = 12
_DEFAULT_ORDERS = 256


@dataclass(frozen=True)
class Contrasts:
    """Which subsets to refit, and how to combine their values.

    Attributes:
        subsets: (S, T) booleans. The first is empty and the last is whole.
        matrix: (3T, S), for each of the `MEASURES` in turn.
        chains: (2P, T + 1) the subsets along each sampled order, followed by its reverse; None
            if the Shapley values are exact.
    """

    subsets: np.ndarray
    matrix: Any
    chains: np.ndarray | None

    def sampling_errors(self, values: np.ndarray) -> np.ndarray:
        """The standard error of each sampled Shapley value."""
        assert self.chains is not None
        entering = np.argmax(np.diff(self.subsets[self.chains], axis=1), axis=1)
        gains = np.take_along_axis(np.diff(values[self.chains]), entering, axis=1)
        pairs = gains.reshape(-1, 2, gains.shape[1]).mean(axis=1)
        return pairs.std(axis=0, ddof=1) / np.sqrt(len(pairs))


def plan_contrasts(count: int, orders: int | None, seed: int) -> Contrasts:
    """For `count` terms, whose partial values are taken in their own order.

    Args:
        orders: how many orders to sample; by default none, up to 12 terms.
    """
    terms, position = np.arange(count), np.arange(count + 1)[:, None]
    chains = [terms < position]
    if exact := orders is None and count <= _MOST_EXACT_TERMS:
        chains.append((np.arange(2**count)[:, None] >> terms & 1).astype(bool))
    else:
        pairs = require_count(_DEFAULT_ORDERS if orders is None else orders, "orders", least=4) // 2
        generator = np.random.default_rng(require_count(seed, "seed", least=0))
        for ranks in generator.permuted(np.tile(terms, (pairs, 1)), axis=1):
            chains += [ranks < position, count - 1 - ranks < position]
    subsets, index = np.unique(
        np.vstack([np.eye(count, dtype=bool), *chains]), axis=0, return_inverse=True
    )
    singles, in_order, rest = np.split(index.ravel(), [count, 2 * count + 1])

    def gains(term: Any, larger: Any, smaller: Any, weight: Any = 1.0) -> Any:
        term, larger, smaller, weight = map(
            np.ravel, np.broadcast_arrays(term, larger, smaller, weight)
        )
        entries = (np.append(weight, -weight), (np.tile(term, 2), np.append(larger, smaller)))
        return sparse.csr_array(entries, shape=(count, len(subsets)))

    if exact:
        without, term = np.nonzero(~chains[1])
        weight = 1 / (count * special.comb(count - 1, chains[1].sum(axis=1)[without]))
        shapley = gains(term, rest[without | 1 << term], rest[without], weight)
    else:
        sampled = rest.reshape(-1, count + 1)
        entering = np.argmax(np.diff(subsets[sampled], axis=1), axis=2)
        shapley = gains(entering, sampled[:, 1:], sampled[:, :-1], 1 / len(sampled))
    matrix = sparse.vstack(
        [gains(terms, singles, 0), gains(terms, in_order[1:], in_order[:-1]), shapley]
    )
    return Contrasts(subsets, matrix.tocsr(), None if exact else sampled)


def group_masks(
    groups: dict[str, Sequence[str] | str], names: Any, terms: np.ndarray
) -> dict[str, np.ndarray]:
    """The multipliers of each group, whose members are formula terms or coefficients."""
    masks = {}
    for group, members in groups.items():
        mask = np.zeros(len(terms), dtype=bool)
        if not isinstance(members, Iterable):
            raise DataError(f"Name terms or coefficients, as in [{names[-1]!r}].")
        for member in [members] if isinstance(members, str) else members:
            if member not in terms and member not in names:
                raise unknown_name("term", member, dict.fromkeys([*terms, *names]))
            mask |= terms == member if member in terms else names == member
        masks[group] = mask
    if masks and (twice := np.sum(list(masks.values()), axis=0) > 1).any():
        raise DataError(f"{listing(names[twice])} is listed more than once.")
    return masks
