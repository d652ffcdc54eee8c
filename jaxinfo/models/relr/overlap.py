"""Whether data that is offered as a hold-out sample holds some of RELR's training cases."""

from typing import NamedTuple

import numpy as np
import pandas as pd

# Fewer cases than this could have the same inputs and outcomes by chance.
_FEWEST_COPIES = 10


class Fingerprints(NamedTuple):
    """By case: its label, and hashes of its inputs without and with its outcome."""

    labels: pd.Index
    inputs: pd.Index
    whole: np.ndarray

    @classmethod
    def of(cls, labels: pd.Index, inputs: np.ndarray, outcomes: np.ndarray) -> Fingerprints:
        """From inputs, (cases, P), and the outcome's codes."""
        keys = pd.util.hash_array(np.arange(1, inputs.shape[1] + 1)) | np.uint64(1)
        hashes = pd.util.hash_array(inputs.ravel()).reshape(inputs.shape) @ keys
        return cls(labels, pd.Index(hashes), hashes + outcomes.astype(np.uint64))

    def overlaps(self, other: Fingerprints) -> bool:
        """Whether the cases that have the same label, or the same inputs, are the same cases."""
        return (
            np.array_equal(np.sort(self.whole), np.sort(other.whole))
            or self._copies(other, self.labels, other.labels) > 0
            or self._copies(other, self.inputs, other.inputs) >= _FEWEST_COPIES
        )

    def _copies(self, other: Fingerprints, own_keys: pd.Index, other_keys: pd.Index) -> int:
        """How many keys are shared; zero if they do not identify cases, or if any case differs."""
        if not (own_keys.is_unique and other_keys.is_unique):
            return 0
        rows = own_keys.get_indexer(other_keys)
        agree = self.whole[rows[rows >= 0]] == other.whole[rows >= 0]
        return len(agree) if agree.all() else 0
