"""Finds drift that the order of the classes turns into a difference between them."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from slhlab.analysis.screening.defects import Defect
from slhlab.analysis.screening.reservoir import stretches
from slhlab.analysis.statistics.sums import Floats
from slhlab.analysis.statistics.ttest import TTest

INTERLEAVE = "capture again, with the classes interleaved at random"
_MOST_PERIODS = 64
_FEWEST_IN_A_PERIOD = 4
MOST_WATCHED = 512  # samples
_CHANCE = 2e-3  # of taking noise for drift, at a sample that seems to leak
_SUSPECT_T = 4
_TREND = 2.33  # standard errors: passed by chance once in 100
_IN_RUNS = 2  # times fewer changes of class than a random order has
_CHANCE_OF_UNEVEN = 5e-4
_MATERIAL_T = 0.7
_MATERIAL_IF_UNEVEN = 2  # a random order is a little uneven now and then
_BEYOND_DRIFT = 20  # a t this many times the drift's usual share of it is a leak in any case


def in_runs(labels: NDArray[np.uint8]) -> bool:
    ones = int(np.count_nonzero(labels))
    if _clustering(len(labels) - ones, ones, int(np.count_nonzero(np.diff(labels)))) >= _IN_RUNS:
        return True
    return _uneven(
        np.array([np.bincount(part, minlength=2) for part in np.array_split(labels, _MOST_PERIODS)])
    )


def _uneven(counts: NDArray[Any]) -> bool:
    """Whether the classes, counted in consecutive periods, are spread less evenly than by chance."""
    while len(counts) > 1 and counts.sum(axis=0).all():
        expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
        scatter = (np.square(counts - expected) / np.maximum(expected, 2)).sum()
        if scatter > special.chdtri(len(counts) - 1, _CHANCE_OF_UNEVEN):
            return True
        counts = np.add.reduceat(counts, np.arange(0, len(counts), 2))
    return False


def _clustering(n0: int, n1: int, changes: int) -> float:
    """How many times fewer changes of class there are than in a random order."""
    return 2 * n0 * n1 / (n0 + n1) / changes if changes else 0.0


class Drift:
    """The moments of each class in up to 64 periods of the set, for some samples and for their mean."""

    def __init__(self, order: int) -> None:
        self._order = order
        self._length = _FEWEST_IN_A_PERIOD
        self._periods: dict[int, TTest] = {}
        self._changes = 0
        self._ends: list[int] = []  # the first and the last label

    @property
    def counts(self) -> NDArray[np.int64]:
        return sum((np.array(test.counts) for test in self._periods.values()), np.zeros(2, np.int64))

    @property
    def clustering(self) -> float:
        n0, n1 = self.counts.tolist()
        return _clustering(n0, n1, self._changes)

    @property
    def in_runs(self) -> bool:
        counts = np.array([self._periods[number].counts for number in sorted(self._periods)])
        return self.clustering >= _IN_RUNS or _uneven(counts)

    @property
    def order_of_classes(self) -> str:
        """Says how they came, for a set that is `in_runs`."""
        if self.clustering < _IN_RUNS:
            return "the classes were spread unevenly over the capture"
        return f"the classes were taken in {self._changes + 1:,} long runs"

    def update(self, traces: NDArray[Any], indices: NDArray[np.int64], labels: NDArray[np.uint8]) -> None:
        self._follow(int(np.count_nonzero(np.diff(labels))), [int(labels[0]), int(labels[-1])])
        self._lengthen(int(indices[-1]) // _MOST_PERIODS + 1)
        # Short stretches cost less to read than scattered samples, and hold every phase of a clock.
        chosen = stretches(traces, MOST_WATCHED // 8, 8)
        watched = np.empty((len(traces), chosen.shape[1] + 1))
        watched[:, 1:] = chosen
        watched[:, 0] = watched[:, 1:].mean(axis=1)
        numbers, firsts = np.unique(indices // self._length, return_index=True)
        for number, part, classes in zip(
            numbers.tolist(), np.split(watched, firsts[1:]), np.split(labels, firsts[1:]), strict=True
        ):
            self._periods.setdefault(number, TTest(self._order)).update(part, classes)

    def merge(self, other: "Drift") -> None:
        if other._ends:
            self._follow(other._changes, other._ends)
        self._lengthen(other._length)
        self._take(other._periods, other._length)

    def finding(self) -> Defect | None:
        if not self.in_runs:
            return None
        with np.errstate(all="ignore"):
            looks = [look for cells in self._cells() if (look := _confounding(*cells, self.clustering))]
        if not looks:
            return None
        share, strongest = max(share for share, _ in looks), max(t for _, t in looks)
        if self.clustering < _IN_RUNS and share < _MATERIAL_IF_UNEVEN:
            return None
        n_traces = int(self.counts.sum())
        seen = (
            f"the traces drift within a class, and {self.order_of_classes}, "
            "so the drift can mimic a leak or cancel one"
        )
        return Defect("drift", (), n_traces, seen, INTERLEAVE, True, strongest < _BEYOND_DRIFT * share)

    def state(self) -> dict[str, NDArray[Any]]:
        state = {"order": np.array([self._length, self._changes, *self._ends])}
        for number, test in self._periods.items():
            state |= {f"{number}.{name}": array for name, array in test.state().items()}
        return state

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        self._length, self._changes, *self._ends = state["order"].tolist()
        parts: dict[int, dict[str, NDArray[Any]]] = {}
        for key in state.keys() - {"order"}:
            period, name = key.split(".")
            parts.setdefault(int(period), {})[name] = state[key]
        self._periods = {number: TTest(self._order) for number in sorted(parts)}
        for number, test in self._periods.items():
            test.restore(parts[number])

    def _follow(self, changes: int, ends: list[int]) -> None:
        self._changes += changes + bool(self._ends and self._ends[1] != ends[0])
        self._ends = [(self._ends or ends)[0], ends[1]]

    def _lengthen(self, least: int) -> None:
        periods, length = self._periods, self._length
        while self._length < least:
            self._length *= 2
        if self._length != length:
            self._periods = {}
            self._take(periods, length)

    def _take(self, periods: Mapping[int, TTest], length: int) -> None:
        for number, test in periods.items():
            self._periods.setdefault(number * length // self._length, TTest(self._order)).merge(test)

    def _cells(self) -> Iterator[tuple[Floats, Floats, Floats]]:
        """For each power up to the order: its counts, sums and variances, by class, period and sample."""
        tests = [self._periods[number] for number in sorted(self._periods)]
        samples = np.arange(tests[0].n_samples or 0)
        counts = np.array([test.counts for test in tests], np.float64).T[:, :, None]
        moments = np.array([[test.moments(label, samples) for test in tests] for label in range(2)])
        means, *central = np.nan_to_num(np.moveaxis(moments, 2, 0))
        sizes = counts.sum(axis=1, keepdims=True)
        away = means - (counts * means).sum(axis=1, keepdims=True) / sizes
        about_own = [1, 0, *central]
        about_class = [
            counts * sum(special.comb(k, i) * about_own[i] * away ** (k - i) for i in range(k + 1))
            for k in range(2 * self._order + 1)
        ]
        for k in range(1, self._order + 1):
            first, second = (about_class[j].sum(axis=1, keepdims=True) / sizes for j in (k, 2 * k))
            yield counts, counts * means if k == 1 else about_class[k], second - first**2


def _confounding(
    counts: Floats, sums: Floats, variance: Floats, clustering: float
) -> tuple[float, float] | None:
    """If there is drift that matters: how much t it usually makes, and the largest t that is watched."""
    sizes = counts.sum(axis=1, keepdims=True)
    means = sums.sum(axis=1, keepdims=True) / sizes
    signed = np.nan_to_num((means[0] - means[1]) / np.sqrt((variance / sizes).sum(axis=0)))[0]
    t = np.abs(signed)
    varies = variance > 1e-24 * means**2
    residues = np.where(varies, (sums - counts * means) / np.sqrt(variance), 0)
    # Drift is likeliest in the mean of all samples, and less evidence will do where a leak may be declared.
    chance = np.full(len(t), _CHANCE / 100 / len(t))
    chance[0] = _CHANCE / 10
    if t.max() > _SUSPECT_T:
        chance[[0, t.argmax()]] = _CHANCE
    shares = [_brief_drift(counts, residues, clustering, chance)]
    if t.max() > _SUSPECT_T:
        shares[0][t.argmax()] += _trend(counts[:, :, 0], residues[:, :, t.argmax()], signed[t.argmax()])
    while counts.shape[1] >= 2:
        shares.append(_slow_drift(counts, residues, chance / 4))
        pairs = np.arange(0, counts.shape[1], 2)
        counts, residues = (np.add.reduceat(each, pairs, axis=1) for each in (counts, residues))
    share = float(np.nan_to_num(shares).max())
    return (share, float(t.max())) if share > _MATERIAL_T else None


def _trend(counts: Floats, residues: Floats, t: float) -> float:
    """The part of this t that a straight line through time explains, if it leaves no leak."""
    periods, sizes = np.arange(counts.shape[1]), counts.sum(axis=1)
    middles = (counts * periods).sum(axis=1) / sizes
    away = periods - middles[:, None]
    length = np.sqrt((counts * away**2).sum())
    slope = (residues * away).sum() / length  # in standard errors
    lever = (middles[0] - middles[1]) / length / np.sqrt((1 / sizes).sum())
    explains = slope * np.sign(lever * t) > _TREND and abs(t - slope * lever) < 3 * np.hypot(1, lever)
    return float(abs(slope * lever)) if explains else 0.0


def _slow_drift(counts: Floats, residues: Floats, chance: Floats) -> Floats:
    """Periods whose means differ within a class, and which the classes share unequally, move t."""
    # The mean of a few traces is far from normal, if they are spiky.
    full = counts >= np.maximum(_FEWEST_IN_A_PERIOD, counts.max(axis=1, keepdims=True) / 4)
    freedom = int(np.maximum(full.sum(axis=1) - 1, 0).sum())
    if not freedom:
        return np.zeros(len(chance))
    scatter = np.where(full, residues**2 / counts, 0).sum(axis=(0, 1))
    sizes = counts.sum(axis=1)
    imbalance = np.square(counts[0] / sizes[0] - counts[1] / sizes[1]).sum() / (1 / sizes).sum()
    clear = scatter > np.maximum(special.chdtri(freedom, chance), 2.5 * freedom)
    return np.where(clear, np.sqrt((scatter - freedom) / sizes.sum() * imbalance), 0)


def _brief_drift(counts: Floats, residues: Floats, clustering: float, chance: Floats) -> Floats:
    """Runs may be shorter than a period. Then drift that is brief enough to follow them shows as jumps."""
    sizes = counts.sum(axis=0)
    jumps = np.diff(residues.sum(axis=0) / sizes, axis=0) ** 2 / (1 / sizes[1:] + 1 / sizes[:-1])
    if len(jumps) < 16:
        return np.zeros(len(chance))
    # The median passes over single steps. It is as precise as the mean of a quarter as many squares.
    excess, freedom = np.median(jumps, axis=0) / 0.455, len(jumps) / 4
    clear = excess > special.chdtri(freedom, chance) / freedom
    return np.where(clear, np.sqrt(np.minimum(excess, max(clustering, 1)) - 1), 0)
