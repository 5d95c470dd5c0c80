"""Sums of traces in any number of classes: the signal-to-noise ratio, and t between groups of classes."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from slhlab.analysis.statistics.sums import Floats
from slhlab.analysis.statistics.ttest import check_scale, checked_traces
from slhlab.errors import InputError


class Spread(NamedTuple):
    """One class of a t-test. The variance has n - 1 in its denominator."""

    n: int
    mean: Floats
    variance: Floats


def welch(first: Spread, second: Spread) -> Floats:
    """Like `TTest.t`: 0 where both classes hold the same constant, infinite where the constants differ."""
    difference = first.mean - second.mean
    with np.errstate(divide="ignore", invalid="ignore"):
        t = difference / np.sqrt(first.variance / first.n + second.variance / second.n)
    return np.where(difference == 0, 0.0, t)


class SNR:
    """The variance of the classes' means over the mean variance within a class, for each sample.

    Classes are weighted by their sizes. Without any signal, the ratio is about (classes - 1) / traces.

    >>> snr = SNR(2)
    >>> snr.update([[0], [2], [4], [6]], [0, 0, 1, 1])
    >>> snr.snr().tolist()
    [4.0]
    """

    def __init__(self, n_classes: int) -> None:
        if n_classes < 2:
            raise InputError(f"a signal-to-noise ratio needs at least 2 classes, not {n_classes}")
        self.counts = np.zeros(n_classes, np.int64)
        # The sums of (x - pivot) and of its square. The pivot is the first trace, so integers stay exact.
        self._pivot: Floats = np.empty(0)
        self._sums: Floats = np.empty((2, n_classes, 0))

    def update(self, traces: ArrayLike, classes: ArrayLike) -> None:
        """Add traces of shape (n, samples). A trace whose class is -1 is left out."""
        from scipy.sparse import csr_array

        samples, chosen = checked_traces(traces), np.asarray(classes)
        if chosen.shape != (len(samples),):
            raise InputError(f"there are {len(samples)} traces but the classes have the shape {chosen.shape}")
        if not len(samples):
            return
        if chosen.dtype.kind not in "biu" or not -1 <= chosen.min() <= chosen.max() < len(self.counts):
            raise InputError(f"classes must be whole numbers from 0 to {len(self.counts) - 1}, or -1")
        if samples.dtype.kind == "f" and not np.isfinite(samples).all():
            raise InputError("the traces hold a sample that is not a finite number")
        check_scale(samples, 2)
        self._begin(samples[0])
        rows = np.flatnonzero(chosen >= 0)
        members = chosen[rows].astype(np.intp)
        counts = np.bincount(members, minlength=len(self.counts))
        # Unlike a dense product, a sparse one starts no threads, and always adds in the same order.
        layout = (np.ones(len(rows)), rows[np.argsort(members, kind="stable")], np.r_[0, counts.cumsum()])
        member_of = csr_array(layout, shape=(len(counts), len(samples)))
        centred = samples - self._pivot
        self._sums[0] += member_of @ centred
        self._sums[1] += member_of @ np.square(centred, out=centred)
        self.counts += counts

    def merge(self, other: "SNR") -> None:
        if len(other.counts) != len(self.counts):
            raise InputError(f"cannot merge {len(other.counts)} classes into {len(self.counts)}")
        if not len(other._pivot):
            return
        self._begin(other._pivot)
        shift, counts = other._pivot - self._pivot, other.counts[:, None]
        self._sums[1] += other._sums[1] + shift * (2 * other._sums[0] + counts * shift)
        self._sums[0] += other._sums[0] + counts * shift
        self.counts += other.counts

    def snr(self, joined: Sequence[Sequence[int]] | None = None) -> Floats:
        """One ratio for each sample. `joined` lists equally long groups of classes that count as one."""
        groups = np.arange(len(self.counts))[:, None] if joined is None else np.array(joined)
        groups = groups[self.counts[groups].any(axis=1)]
        if not 2 <= len(groups) < self.counts.sum():
            raise InputError("a signal-to-noise ratio needs traces of two classes, and two traces of one")
        counts, (sums, squares) = self.counts[groups].sum(1)[:, None], self._sums[:, groups].sum(2)
        means = sums / counts
        signal = (counts * (means - sums.sum(0) / counts.sum()) ** 2).sum(0)
        noise = np.maximum(squares - sums * means, 0).sum(0)
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(signal == 0, 0.0, signal / noise)

    def spread(self, classes: Sequence[int]) -> Spread:
        """These classes as one. The mean is counted from the first trace."""
        n = int(self.counts[list(classes)].sum())
        sums, squares = self._sums[:, list(classes)].sum(1)
        return Spread(n, sums / n, np.maximum(squares - sums * (sums / n), 0) / (n - 1))

    def state(self) -> dict[str, NDArray[Any]]:
        return {"counts": self.counts, "pivot": self._pivot, "sums": self._sums}

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        self.counts, self._pivot, self._sums = state["counts"], state["pivot"], state["sums"]

    def _begin(self, trace: NDArray[Any]) -> None:
        if not len(self._pivot):
            self._pivot, self._sums = trace.astype(np.float64), np.zeros((2, len(self.counts), len(trace)))
        elif len(trace) != len(self._pivot):
            raise InputError(
                f"these traces have {len(trace)} samples, but earlier ones had {len(self._pivot)}"
            )
