"""Welch's t-test of orders 1 to 3, streamed."""

import copy
import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from slhlab.analysis import _kernels
from slhlab.analysis.statistics.cross_check import cross_check
from slhlab.analysis.statistics.sums import Floats, Sums
from slhlab.errors import InputError

_SAMPLES_AT_ONCE = 4000  # keeps the temporaries of t() in the cache
_CONVERTED_AT_ONCE = 1 << 23  # samples; bounds the copy that an unusual array needs
_UNDERFLOW = 1e-290  # a sum of powers below this has lost digits
_EXACT_IN_A_DOUBLE = 1 << 53


class TTest:
    """Welch's t between class 0 and class 1, for each sample, in one pass and constant memory.

    Order 1 compares the means of x; order 2 those of (x - m)^2; order 3 those of ((x - m) / s)^3, where m and
    s are the mean and standard deviation of the sample in its own class. With y that quantity,

        t = (mean(y0) - mean(y1)) / sqrt(var(y0) / n0 + var(y1) / n1),   var with n - 1 in the denominator.

    A sample that is constant in both classes has t = 0 if they are equal, and an infinite t if they differ.

    Integers that fit 16 bits are summed exactly, so t does not depend on how the traces were split, ordered
    or merged. Other samples are summed in doubles about their running mean, which an offset does not harm.

    >>> test = TTest()
    >>> test.update([[1, 5], [2, 5], [7, 5], [9, 5]], [0, 0, 1, 1])
    >>> test.t().round(2).tolist()
    [-5.81, 0.0]
    """

    def __init__(self, order: int = 1, *, threads: int = 1) -> None:
        if order not in (1, 2, 3):
            raise InputError(f"the order of a t-test is 1, 2 or 3, not {order}")
        self.order = int(order)
        self._threads = max(1, threads)
        self._classes: list[Sums] = []

    @property
    def counts(self) -> tuple[int, int]:
        """How many traces each class holds."""
        return (self._classes[0].count, self._classes[1].count) if self._classes else (0, 0)

    @property
    def n_samples(self) -> int | None:
        """The length of a trace, once one has been seen."""
        return self._classes[0].table.shape[1] if self._classes else None

    def update(self, traces: ArrayLike, labels: ArrayLike) -> None:
        """Add traces of shape (n, samples) with n labels, each 0 or 1. A refused batch changes nothing."""
        samples = checked_traces(traces)
        classes = checked_labels(labels, len(samples))
        if len(samples) == 0:
            return
        self._check_length(samples.shape[1])
        self._check_finite(samples)
        check_digits(samples)
        kind = _kind(samples, self._classes[0].kind if self._classes else None)
        if not self._classes:
            self._classes = [Sums.empty(kind, self.order, samples.shape[1]) for _ in range(2)]
        elif kind != self._classes[0].kind:
            self._classes = [sums.as_float() for sums in self._classes]
        for rows, piece in _native_pieces(samples, kind):
            for label, sums in enumerate(self._classes):
                sums.add(piece, np.flatnonzero(classes[rows] == label), self._threads)

    def merge(self, other: "TTest") -> None:
        """Add the traces that `other` has seen, and leave `other` as it is."""
        if other.order != self.order:
            raise InputError(f"cannot merge a t-test of order {other.order} into one of order {self.order}")
        if other.n_samples is None:
            return
        self._check_length(other.n_samples)
        if not self._classes:
            self._classes = copy.deepcopy(other._classes)
            return
        for label, theirs in enumerate(other._classes):
            if theirs.kind != self._classes[label].kind:
                self._classes[label], theirs = self._classes[label].as_float(), theirs.as_float()
            self._classes[label].merge(theirs)

    def t(self) -> Floats:
        """One t for each sample; positive where class 0 is greater."""
        if min(self.counts) < 2:
            raise InputError(
                "a t-test needs at least 2 traces in each class: class 0 has {} and class 1 has {}".format(
                    *self.counts
                )
            )
        t = np.empty(self.n_samples or 0)
        first, second = self._classes
        for begin in range(0, len(t), _SAMPLES_AT_ONCE):
            end = min(len(t), begin + _SAMPLES_AT_ONCE)
            t[begin:end] = _kernels.welch(
                first.centred(begin, end), first.count, second.centred(begin, end), second.count
            )
        if first.kind == "float":
            self._check_underflow()
        if np.isnan(t).any():
            raise InputError(f"sample {np.isnan(t).argmax()} is too large for a t-test of order {self.order}")
        return t

    def cross_check(self, samples: NDArray[np.intp]) -> Floats:
        """For these samples, a |t| whose standard error also holds for skewed and two-valued ones."""
        found = np.empty(len(samples))
        for begin in range(0, len(samples), _SAMPLES_AT_ONCE):
            part = slice(begin, begin + _SAMPLES_AT_ONCE)
            first, second = (self.moments(label, samples[part]) for label in range(2))
            found[part] = cross_check(first, second, self.counts)
        return found

    def moments(self, label: int, samples: NDArray[np.intp]) -> Floats:
        """For these samples of one class: the means, then the central moments from 2 to twice the order."""
        sums = self._classes[label]
        chosen = Sums(sums.kind, sums.count, np.ascontiguousarray(sums.table[:, samples]))
        if not len(samples):
            return np.empty((2 * self.order, 0))
        pivot, *powers = chosen.centred(0, len(samples))
        raw = [np.ones(len(samples)), *(power / sums.count for power in powers)]
        central = [
            sum(math.comb(k, i) * raw[i] * (-raw[1]) ** (k - i) for i in range(k + 1))
            for k in range(2, len(raw))
        ]
        return np.array([pivot + raw[1], *central])

    def swapped(self) -> "TTest":
        """A view of this test with its classes exchanged, to merge into another."""
        view = TTest(self.order)
        view._classes = self._classes[::-1]
        return view

    def state(self) -> dict[str, NDArray[Any]]:
        """The sums as plain arrays, for a checkpoint. They are not copied."""
        return {
            name: array
            for label, sums in enumerate(self._classes)
            for name, array in sums.state(f"class{label}_").items()
        }

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        """Continue from what `state` returned for a test of the same order."""
        self._classes = [Sums.from_state(state, f"class{label}_") for label in range(2)] if state else []

    def _check_length(self, n_samples: int) -> None:
        if self.n_samples not in (None, n_samples):
            raise InputError(f"these traces have {n_samples} samples, but earlier ones had {self.n_samples}")

    def _check_underflow(self) -> None:
        """Powers of tiny deviations vanish, and the sample then looks constant when it is not."""
        first, second = (sums.table for sums in self._classes)
        (flat,) = np.nonzero((first[-1] < _UNDERFLOW) & (second[-1] < _UNDERFLOW))
        first, second = first[:3, flat], second[:3, flat]
        # Two doubles that differ do so by at least 2^-53 of their size.
        smallest = _EXACT_IN_A_DOUBLE * _UNDERFLOW ** (0.5 / self.order)
        tiny = np.maximum(np.abs(first[0]), np.abs(second[0])) < smallest
        varies = (first[0] != second[0]) | first[1:].any(axis=0) | second[1:].any(axis=0)
        if (tiny & varies).any():
            raise InputError(
                f"sample {flat[(tiny & varies).argmax()]} is too small for a t-test of order {self.order}: "
                "multiply the traces by a constant, which does not change t"
            )

    def _check_finite(self, samples: NDArray[Any]) -> None:
        if samples.dtype.kind == "f" and not np.isfinite([samples.min(), samples.max()]).all():
            row = next(i for i, trace in enumerate(samples) if not np.isfinite(trace).all())
            column = np.isfinite(samples[row]).argmin()
            raise InputError(
                f"trace {sum(self.counts) + row} holds {samples[row, column]} at sample {column}"
            )


def state_bytes(order: int, n_samples: int, dtype: np.dtype[Any]) -> int:
    """The memory that a TTest needs for samples of this type."""
    exact, centred = 4 * order - 2, 2 * order + 1
    rows = centred if dtype.kind == "f" else exact if dtype.itemsize <= 2 else max(exact, centred)
    return 2 * rows * 8 * n_samples


def checked_traces(traces: ArrayLike) -> NDArray[Any]:
    try:
        samples = np.asarray(traces)
    except ValueError:
        raise InputError("the traces differ in length") from None
    if samples.ndim != 2 or samples.shape[1] == 0:
        raise InputError(f"traces must have the shape (traces, samples), not {samples.shape}")
    if samples.dtype.kind not in "biuf":
        raise InputError(f"samples must be real numbers, not {samples.dtype}")
    return samples


def check_digits(samples: NDArray[Any]) -> None:
    """Refuse 64-bit integers whose differences lie in the digits that a double drops."""
    if samples.dtype.kind not in "iu" or samples.itemsize < 8:
        return
    low, high = samples.min(axis=0).astype(np.float64), samples.max(axis=0).astype(np.float64)
    size = np.maximum(-low, high)
    (narrow,) = np.nonzero((size >= _EXACT_IN_A_DOUBLE) & (high - low < size * 2.0**-30))
    rounded = narrow[(samples[:, narrow] & 0x7FF).any(axis=0)]  # a double drops up to 11 of 64 bits
    if len(rounded):
        raise InputError(
            f"sample {rounded[0]} holds integers near {samples[0, rounded[0]]:.3g}, whose last digits a "
            "double cannot keep: subtract a constant from the traces, which does not change t"
        )


def check_scale(samples: NDArray[Any], power: int) -> None:
    """Refuse traces that would overflow, underflow or be rounded in sums of this power."""
    check_digits(samples)
    if samples.dtype.kind == "f" and samples.itemsize > 4:
        size, limit = max(-samples.min(), samples.max()), 10.0 ** (250 / power)
        if size and not 1 / limit < size < limit:
            raise InputError(
                f"samples near {size:.3g} are too {'large' if size > 1 else 'small'} for this test: "
                "multiply the traces by a constant, which does not change its result"
            )


def checked_labels(labels: ArrayLike, n_traces: int) -> NDArray[np.uint8]:
    """One class, 0 or 1, for each trace."""
    classes = np.asarray(labels)
    if classes.shape not in ((n_traces,), (n_traces, 1)):
        found = len(classes) if classes.ndim == 1 else f"the shape {classes.shape} of"
        raise InputError(f"there are {n_traces} traces but {found} labels")
    classes = classes.reshape(n_traces)
    if classes.dtype.kind not in "biuf":
        raise InputError(f"labels must be 0 or 1, not values of type {classes.dtype}")
    wrong = np.flatnonzero((classes != 0) & (classes != 1))
    if len(wrong):
        raise InputError(f"labels must be 0 or 1, but label {wrong[0]} is {classes[wrong[0]]}")
    return classes.astype(np.uint8)


def _kind(samples: NDArray[Any], current: str | None) -> str:
    """How to sum these samples: exactly, if one 16-bit type holds them and all before them."""
    if samples.dtype.kind == "f" or current == "float":
        return "float"
    candidates = [current] if current else ["int16", "uint16"]
    for kind in candidates:
        if np.can_cast(samples.dtype, kind):
            return kind
    low, high = int(samples.min()), int(samples.max())
    return next((k for k in candidates if np.iinfo(k).min <= low and high <= np.iinfo(k).max), "float")


def _native_pieces(samples: NDArray[Any], kind: str) -> Iterator[tuple[slice, NDArray[Any]]]:
    """The traces in a type and layout that the kernels read: as they are, or converted a few at a time."""
    dtype = np.dtype(kind if kind != "float" else np.float32 if samples.itemsize <= 2 else np.float64)
    usable = samples.dtype == dtype or (kind == "float" and samples.dtype == np.float32)
    if usable and samples.flags.aligned and samples.strides[1] == samples.itemsize:
        yield slice(None), samples
        return
    step = max(16, _CONVERTED_AT_ONCE // samples.shape[1])
    for start in range(0, len(samples), step):
        rows = slice(start, start + step)
        yield rows, np.array(samples[rows], dtype, order="C")
