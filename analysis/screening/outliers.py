"""Decides, from the ledger's figures and without a label, which traces are outliers."""

import math
from typing import NamedTuple

import numpy as np

from slhlab.analysis.screening.defects import MATERIAL, MOST_LISTED, Defect, name_traces
from slhlab.analysis.screening.ledger import Ledger, Mask
from slhlab.analysis.screening.reference import Reference
from slhlab.analysis.statistics.sums import Floats

FEWEST_TRACES = 6
_CHANCE = 0.002  # that the tail of the usual traces reaches the fence for a single sample
_RARE_EVENT = 7  # times the usual peak: as far as a seldom taken branch of a sound device moves a sample
_ABSURD = 200  # times the usual peak: no noise reaches that far, however many traces hold it
_DATA_MOVES = 5  # times the spread of the liveliest samples
_MATERIAL_SHARE = 0.05  # of the traces, if they hold no signal
_GAP = 3
_MOST_BEYOND_A_GAP = 0.35  # more traces than that are a mode of the set
_MANY_SPIKES = 10
_GAUSSIAN_VARIANCE = {1: 1, 2: 2, 3: 15}  # of z, z^2 and z^3


class Outlier(NamedTuple):
    """`reason` completes a sentence that begins "The trace"."""

    trace: int
    reason: str


class Outliers:
    """Finds traces that are offset, have another gain, differ nearly everywhere, or hold a wild sample."""

    def __init__(self, ledger: Ledger, reference: Reference, n_traces: int) -> None:
        self._ledger, self._n_traces = ledger, n_traces
        rows, sampled = ledger.rows, ledger.sampled()
        n_samples = len(reference.centre)

        self._offsets = rows["level"] - np.median(rows["level"][sampled])
        wander = 1.483 * float(np.median(np.abs(self._offsets[sampled])))
        self._offset_sizes = np.minimum(np.abs(self._offsets) / math.hypot(wander, reference.noise), 1e12)
        self._offset = (self._offset_sizes > 5) & (np.abs(self._offsets) > 8 * wander) & (n_samples >= 8)

        # Spikes have energy too, but in few samples: size^2 / energy is the share of samples that carry it.
        self._usual_energy = float(np.quantile(rows["energy"][sampled], 0.6)) or 1.0
        spread_out = rows["size"] ** 2 >= rows["energy"] * max(0.3, 6 / n_samples)
        self._garbage = spread_out & (rows["energy"] > 25 * self._usual_energy)

        # A trace without the pattern, or with another gain, departs most where the pattern is highest.
        gains = rows["gain"] - np.median(rows["gain"][sampled])
        scatter = 1.483 * float(np.median(np.abs(gains[sampled])))
        self._rescaled = (np.abs(gains) > max(8 * scatter, 0.1)) & (rows["energy"] > 2 * self._usual_energy)
        self._rescaled &= spread_out
        self._gains = gains

        broad = self._offset | self._garbage | self._rescaled
        others = sampled & ~broad
        peaks = rows["peak"][others if others.any() else sampled]
        least, absurd = np.multiply((_RARE_EVENT, _ABSURD), float(np.median(peaks)) or 1.0)
        wild = ~broad & (rows["peak"] > np.clip(min(_fence(peaks, n_traces), _gap(peaks)), least, absurd))
        # A device whose data move some samples far also moves others that far, when a rare branch is taken.
        moves = np.abs(rows["value"] - reference.centre[rows["sample"]])
        wild &= moves > _DATA_MOVES * np.quantile(1 / reference.weight, 0.99, method="lower")
        spikes = wild & (rows["peak"] <= absurd)
        count, places = np.count_nonzero(spikes), len(np.unique(rows["sample"][spikes]))
        if count >= _MANY_SPIKES and 2 * places >= min(count, n_samples):  # then they are the set's noise
            wild &= ~spikes
        self.mask: Mask = broad | wild
        usual = sampled & ~self.mask
        self._variance = (float(rows["energy"][usual].mean()) if usual.any() else 0.0) or 1.0

    def listed(self, chosen: Mask, most: int | None = None) -> list[Outlier]:
        return [
            Outlier(int(self._ledger.rows["index"][row]), self._reason(row))
            for row in np.flatnonzero(chosen)[:most]
        ]

    def finding(self, chosen: Mask, order: int) -> Defect | None:
        """A finding about the chosen outliers, if they would weaken a test of this order."""
        rows, weights = self._ledger.rows, self._ledger.weights(chosen)
        broad = self._offset | self._garbage | self._rescaled
        squares = np.where(broad & ~self._rescaled, rows["energy"], rows["peak"] ** 2) / self._variance
        squares = np.where(self._offset, np.maximum(squares, self._offset_sizes**2), squares)
        added = weights * squares**order / (_GAUSSIAN_VARIANCE[order] * self._n_traces)
        _, places = np.unique(rows["sample"], return_inverse=True)
        many = weights[broad].sum() > _MATERIAL_SHARE * self._n_traces
        if not many and added[broad].sum() + np.bincount(places, added * ~broad).max() <= MATERIAL:
            return None
        count, how_many = self._ledger.count(chosen)
        listed = rows["index"][chosen][:MOST_LISTED].tolist()
        worst = int(np.argmax(squares * chosen))
        seen = (
            f"{how_many} of {self._n_traces:,} traces {'is an outlier' if count == 1 else 'are outliers'}, "
            f"which can hide a leak: {name_traces(listed, count)}. "
            f"Trace {rows['index'][worst]} {self._reason(worst)}"
        )
        remedy = f"leave {'it' if count == 1 else 'them'} out with `tvla --exclude-outliers`"
        # k outliers give a t of about the root of k at most, so they make no leak.
        return Defect("outliers", tuple(listed), count, seen, remedy, True, False)

    def _reason(self, row: int) -> str:
        figures = self._ledger.rows[row]
        if self._offset[row]:
            offset = self._offsets[row]
            return f"lies {abs(offset):.4g} {'above' if offset > 0 else 'below'} the others"
        if self._garbage[row]:
            times = math.sqrt(figures["energy"] / self._usual_energy)
            return f"departs from the others {times:.3g} times as far as is usual"
        if self._rescaled[row]:
            return f"holds {max(0, 1 + self._gains[row]):.0%} of the pattern that the others share"
        return f"holds {figures['value']:.6g} at sample {figures['sample']}, far outside the others' range"


def _gap(peaks: Floats) -> float:
    """Where a group of peaks stands apart from the rest. A large one pushes the fence past itself."""
    upper = np.sort(peaks)[int(len(peaks) * (1 - _MOST_BEYOND_A_GAP)) :]
    # Gaps among the last few are usual in a heavy tail. Quantised noise has gaps near 0.
    needed = _GAP * np.maximum(upper[:-1], 3)
    needed[-3:] *= 2
    (gaps,) = np.nonzero(upper[1:] > needed)
    return float(upper[gaps[0]]) if len(gaps) else math.inf


def _fence(peaks: Floats, n_traces: int) -> float:
    """The largest peak that chance explains, if the tail of the peaks goes on as a power law.

    That is the heaviest tail that noise usually has, so heavy-tailed noise moves the fence out by itself.
    """
    rare = min(0.25, max(0.05, 4 / len(peaks)))
    common = min(0.6, 5 * rare)
    inner, outer = np.quantile(peaks, [1 - common, 1 - rare])
    if not inner:
        return math.inf
    slope = math.log(outer / inner) / math.log(common / rare)
    least = 2 + 40 / len(peaks)  # few traces show little of the tail
    return float(outer * max(least, math.exp(min(50, slope * math.log(rare * n_traces / _CHANCE)))))
