"""Finds traces that are copies of others. A t-test counts each copy as new evidence."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from slhlab.analysis.screening.clipping import is_coarse
from slhlab.analysis.screening.defects import MOST_LISTED, Defect, name_traces
from slhlab.analysis.screening.ledger import Ledger, Mask, scrambled
from slhlab.analysis.screening.reservoir import Reservoir, stretches

_STRETCHES, _STRETCH = 8, 8  # samples that are compared: with noise, no two traces agree in all of them
_FACTORS = scrambled(np.arange(1, _STRETCHES * _STRETCH + 1)) | np.uint64(1)
_MATERIAL_COPIES = 0.15  # of the average trace
_FEWEST_DISTINCT = 10  # in a class: fewer say little about its variance
_BEYOND_CHANCE = 100


def digests(traces: NDArray[Any]) -> NDArray[np.uint64]:
    """A number that the copies of a trace share. It is 0 for a flat trace, which is another fault."""
    samples = stretches(traces, _STRETCHES, _STRETCH).astype(np.float64, order="C")
    bits = samples.view(np.uint64)
    found = np.einsum("ij,j->i", bits ^ bits >> np.uint64(32), _FACTORS[: bits.shape[1]])
    return np.where((samples == samples[:, :1]).all(axis=1), np.uint64(0), found)


def repeats(ledger: Ledger, usual: Mask, reservoir: Reservoir, margin: float) -> Defect | None:
    """A finding if the `usual` rows hold enough copies to matter. `margin` is |t| over its critical value."""
    rows = ledger.rows[usual & ledger.sampled() & (ledger.rows["digest"] != 0)]
    _, firsts, kinds, sizes = np.unique(
        rows["digest"], return_index=True, return_inverse=True, return_counts=True
    )
    pairs = float((sizes * (sizes - 1.0)).sum())
    # Both traces of a pair must be in the ledger for it to be seen.
    if pairs * ledger.stands_for <= _MATERIAL_COPIES * len(rows):
        return None
    some = reservoir.contents()[1]
    some = some[np.unique(digests(some), return_index=True)[1]]
    if not _cannot_be_chance(some, pairs / len(rows) ** 2):
        return None
    copies = np.delete(np.arange(len(rows)), firsts)
    listed = rows["index"][copies[:MOST_LISTED]].tolist()
    among = "traces" if ledger.stands_for == 1 else "traces from all over the set"
    seen = (
        f"{len(copies):,} of {len(rows):,} {among} repeat an earlier one exactly, which can hide "
        f"a leak or mimic one: {name_traces(listed, len(copies))}. Trace {listed[0]} equals trace "
        f"{rows['index'][firsts[kinds[copies[0]]]]}"
    )
    remedy = "keep only the first of each, with its label; or capture again, arming the scope for each trace"
    mimics = margin**2 < _inflation(kinds, rows["label"], ledger.stands_for)
    return Defect("repeated-traces", tuple(listed), len(copies), seen, remedy, True, mimics)


def _cannot_be_chance(distinct: NDArray[Any], share_of_pairs: float) -> bool:
    """Whether these traces have so much noise that this share of all pairs would not agree by chance."""
    if len(distinct) < 2:
        return len(distinct) == 1
    # A few noisy traces agree at some samples by chance, but not at most of them.
    if is_coarse(distinct) if len(distinct) > 4 else (distinct == distinct[0]).all(axis=0).mean() > 0.5:
        return False
    samples = stretches(distinct, _STRETCHES, _STRETCH)
    ties = ((samples[1:] == samples[:-1]).sum(axis=0) + 0.5) / len(samples)
    return bool(_BEYOND_CHANCE * ties.prod() < share_of_pairs)


def _inflation(kinds: NDArray[np.intp], labels: NDArray[np.uint8], stands_for: int) -> float:
    """The factor by which the copies raise the variance of the difference between the classes' means."""
    tables = np.array([np.bincount(kinds, labels == label) for label in range(2)])
    fewer, more = sorted(np.count_nonzero(tables, axis=1))
    if fewer < _FEWEST_DISTINCT:
        # One trace throughout a class, beside a class that varies, is what a fixed input gives without noise.
        return 1.0 if fewer <= 1 and more >= _FEWEST_DISTINCT else np.inf
    sizes = tables.sum(axis=1)
    seen = np.square(tables[0] / sizes[0] - tables[1] / sizes[1]).sum() / (1 / sizes).sum()
    return float(1 + (seen - 1) * stands_for)
