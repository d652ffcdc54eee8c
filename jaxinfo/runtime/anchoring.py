"""Laying a fitted model out in blocks for the replicates' sweeps."""

import math

import jax
import numpy as np

from jaxinfo.backend.threads import on_cpu
from jaxinfo.core.anchored import Anchor, Block
from jaxinfo.core.design import Design


def sweep_block(design: Design) -> int:
    """Cases per block: its work arrays stay in a CPU's second-level cache, or else fill a GPU."""
    cases, alternatives = design.log_prior.shape
    rows = max(8, 512 // (alternatives - 1)) if on_cpu() else max(8, 2**15 // alternatives)
    return math.gcd(cases, min(128 if on_cpu() else cases, 1 << rows.bit_length() - 1))


def make_anchor(
    fitted: Design,
    choices: np.ndarray,
    weights: np.ndarray,
    tallies: np.ndarray,
    units: np.ndarray | None,
    block: int,
) -> Anchor:
    """This runs once, so NumPy is done before XLA would have compiled it.

    Args:
        fitted: the design, with the fitted log-probabilities as the prior.
        tallies: (n, L).
        block: cases per block. It must divide n.
    """
    generic, individual, specific, log_p = map(np.asarray, fitted)
    chosen = choices[:, None] == np.arange(log_p.shape[1])
    mass = (np.exp(log_p) - chosen) * weights[:, None]

    def stack(by_case: np.ndarray) -> np.ndarray:
        return by_case.reshape(len(by_case) // block, block, *by_case.shape[1:])

    by_alternative = stack(generic).swapaxes(1, 2)
    blocks = Block(
        np.subtract(by_alternative[:, 1:], by_alternative[:, :1], order="C"),
        stack(individual),
        stack(specific).swapaxes(1, 2),
        stack(log_p).swapaxes(1, 2),
        stack(chosen[:, 1:].astype(float)).swapaxes(1, 2),
        stack(mass),
        stack(np.einsum("nj,njg->ng", mass, generic)),
        stack(tallies * weights[:, None]).swapaxes(1, 2),
        stack(weights),
        None if units is None else stack(units),
    )
    return jax.device_put(Anchor(blocks, np.flatnonzero(weights)[-1] // block + 1))
