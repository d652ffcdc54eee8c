"""Whether data that is offered as a hold-out sample holds some of RELR's training cases."""

import hashlib
from typing import NamedTuple

import numpy as np
import pandas as pd

# Fewer cases than this could have the same inputs and outcomes by chance.
_FEWEST_COPIES = 10


class CaseRows(NamedTuple):
    """Cases to compare: their labels, and a row for each of its inputs and then its outcome."""

    labels: pd.Index
    rows: np.ndarray

    @classmethod
    def of(cls, labels: pd.Index, inputs: np.ndarray, outcomes: np.ndarray) -> CaseRows:
        """From inputs, (cases, P) with NaN where missing, and the outcome's codes."""
        # Equal values must have equal bytes, which NaN and −0.0 need not.
        rows = np.column_stack([np.where(np.isnan(inputs), np.inf, inputs + 0.0), outcomes])
        return cls(labels, np.ascontiguousarray(rows, "<f8"))

    def digest(self) -> str:
        """One SHA-256 of all the rows, whatever their order. Saved models depend on its recipe."""
        as_bytes = self.rows.view(f"V{self.rows[0].nbytes}").ravel()
        return hashlib.sha256(np.sort(as_bytes).data).hexdigest()

    def overlaps(self, other: CaseRows) -> bool:
        """Whether the cases that have the same label, or the same inputs, are the same cases."""
        (inputs, whole), (other_inputs, other_whole) = self._hashes(), other._hashes()

        def copies(keys: pd.Index, other_keys: pd.Index) -> int:
            """How many keys are shared; zero if they do not identify cases, or if any differs."""
            if not (keys.is_unique and other_keys.is_unique):
                return 0
            rows = keys.get_indexer(other_keys)
            agree = whole[rows[rows >= 0]] == other_whole[rows >= 0]
            return len(agree) if agree.all() else 0

        return (
            np.array_equal(np.sort(whole), np.sort(other_whole))
            or copies(self.labels, other.labels) > 0
            or copies(inputs, other_inputs) >= _FEWEST_COPIES
        )

    def _hashes(self) -> tuple[pd.Index, np.ndarray]:
        """A hash of each case's inputs, and one of its inputs and outcome."""
        cells = pd.util.hash_array(self.rows.ravel()).reshape(self.rows.shape)
        keys = pd.util.hash_array(np.arange(1, cells.shape[1])) | np.uint64(1)
        inputs = cells[:, :-1] @ keys
        return pd.Index(inputs), inputs + cells[:, -1]
