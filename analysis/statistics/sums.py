"""The running power sums of one class of traces: exact for 16-bit integers, centred doubles otherwise."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slhlab.analysis import _kernels
from slhlab.analysis.simd import simd_path

Floats = NDArray[np.float64]

# What the kernel subtracts from each kind of integer sample.
_OFFSETS = {"int16": 0.0, "uint16": 32768.0}


@dataclass
class Sums:
    """`kind` is "int16", "uint16" or "float". native/kernels.h describes the rows of `table`."""

    kind: str
    count: int
    table: NDArray[Any]

    @classmethod
    def empty(cls, kind: str, order: int, n_samples: int) -> "Sums":
        # Unlike np.zeros, np.full gets huge pages from every numpy, and long traces are mostly page faults.
        if kind == "float":
            return cls(kind, 0, np.full((2 * order + 1, n_samples), 0.0))
        return cls(kind, 0, np.full((4 * order - 2, n_samples), 0, np.uint64))

    def add(self, traces: NDArray[Any], rows: NDArray[np.intp], threads: int) -> None:
        if self.kind == "float":
            _kernels.add_centred(self.table, self.count, traces, rows, simd_path(), threads)
        else:
            _kernels.add_exact(self.table, traces, rows, simd_path(), threads)
        self.count += len(rows)

    def merge(self, other: "Sums") -> None:
        if self.kind == "float":
            _kernels.merge_centred(self.table, self.count, other.table, other.count)
        else:
            _kernels.merge_exact(self.table, other.table)
        self.count += other.count

    def centred(self, begin: int, end: int) -> Floats:
        """For these samples: a pivot near the mean, then the sums of each power of (x - pivot)."""
        if self.kind == "float":
            return self.table[:, begin:end]
        return _kernels.centre_exact(self.table, self.count, _OFFSETS[self.kind], begin, end)

    def as_float(self) -> "Sums":
        return Sums("float", self.count, np.ascontiguousarray(self.centred(0, self.table.shape[1])))

    def state(self, prefix: str) -> dict[str, NDArray[Any]]:
        return {f"{prefix}{name}": np.asarray(value) for name, value in vars(self).items()}

    @classmethod
    def from_state(cls, state: Mapping[str, NDArray[Any]], prefix: str) -> "Sums":
        return cls(str(state[f"{prefix}kind"]), int(state[f"{prefix}count"]), state[f"{prefix}table"])
