"""What a usual trace looks like, learnt from a few dozen, and how far another departs from it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slhlab.analysis import _kernels
from slhlab.analysis.screening.ledger import ROW, Rows
from slhlab.analysis.screening.misalignment import Pattern
from slhlab.analysis.simd import simd_path
from slhlab.analysis.statistics.sums import Floats

_COLUMNS_AT_ONCE = 1 << 14
_IN_A_LEVEL = 48  # samples
_LOPSIDED = 10
_NATIVE = tuple(np.dtype(name) for name in ("int16", "uint16", "float32", "float64"))


@dataclass
class Reference:
    """Medians and quartiles, so that outliers among those traces do not hide themselves.

    `weight` is 1 over each sample's spread. `noise` is the spread within a trace, whatever its level.
    """

    centre: NDArray[Any]
    weight: NDArray[Any]
    noise: float
    pattern: Pattern

    @classmethod
    def of(cls, traces: NDArray[Any]) -> "Reference":
        real = np.result_type(traces.dtype, np.float32)
        low, centre, high = np.hstack(
            [
                _quartiles(traces[:, start : start + _COLUMNS_AT_ONCE].T.astype(real, order="C"))
                for start in range(0, traces.shape[1], _COLUMNS_AT_ONCE)
            ]
        )
        spread = (high - low) / 1.349
        if spread.any():
            usual = float(np.median(spread[spread > 0]))
        else:  # nearly constant traces: the smallest step that they take
            steps = np.abs(traces - centre)
            usual = float(np.min(steps, where=steps > 0, initial=max(1.0, float(np.abs(centre).max()))))
        # Where over a quarter of the traces hold a wild value, the quartile on the other side is still sound.
        nearer = np.minimum(high - centre, centre - low) / 0.6745
        spread = np.where(spread / _LOPSIDED > np.maximum(nearer, usual), nearer, spread)
        # A sample that seldom moves would make an outlier of every move.
        weight = 1 / np.maximum(spread, max(usual, float(np.finfo(real).tiny)))
        residues = _residues(traces, centre)
        noise = 1.483 * float(np.median(np.abs(residues - np.median(residues, axis=1, keepdims=True))))
        return cls(centre, weight.astype(real), noise or usual, Pattern.of(traces))

    def measure(self, traces: NDArray[Any]) -> Rows:
        """The ledger's figures for each trace, but for its index and label."""
        native = traces.dtype if traces.dtype in _NATIVE else np.result_type(traces.dtype, np.int16)
        traces = np.require(traces, native if native in _NATIVE else np.float64, ["C", "A"])
        real = np.result_type(traces.dtype, np.float32)
        rows = np.zeros(len(traces), ROW)
        rows["size"], rows["energy"], rows["peak"], rows["sample"] = _kernels.deviations(
            traces, np.asarray(self.centre, real), np.asarray(self.weight, real), simd_path()
        ).T
        rows["value"] = traces[np.arange(len(traces)), rows["sample"]]
        height = self.centre[_in_a_level(len(self.centre))].mean(dtype=np.float64)
        low, middle, high = _quartiles(_residues(traces, self.centre))
        # An offset moves nearly all samples, whereas spikes can by chance hit half of a few.
        slack = 3 * self.noise
        rows["level"] = height + np.clip(middle, np.minimum(high, 0) - slack, np.maximum(low, 0) + slack)
        rows["shift"], rows["misfit"], rows["blur"], rows["gain"] = self.pattern.match(traces)
        rows["moved"] = rows["shift"] != 0
        return rows


def _quartiles(columns: NDArray[Any]) -> NDArray[Any]:
    columns.sort(axis=1)
    last = columns.shape[1] - 1
    return columns[:, [(last + 1) // 4, last // 2, last - (last + 1) // 4]].T


def _in_a_level(n_samples: int) -> NDArray[np.intp]:
    return np.linspace(0, n_samples - 1, min(n_samples, _IN_A_LEVEL)).astype(np.intp)


def _residues(traces: NDArray[Any], centre: NDArray[Any]) -> Floats:
    columns = _in_a_level(len(centre))
    return np.asarray(traces[:, columns] - centre[columns].astype(np.float64))
