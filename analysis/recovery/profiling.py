"""Finds, from calls with known keys, which samples leak and which words they leak.

Each sample is fitted as a short sum of terms. A term is kept only if it raises the likelihood by more than
it costs to name it, which keeps chance correlations out.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slhlab.analysis.recovery import _search
from slhlab.analysis.recovery.calls import Calls, to_words
from slhlab.analysis.recovery.circuit import Op, PrfCircuit, needed_for
from slhlab.analysis.recovery.dictionary import Dictionary, Floats, Term, standardized
from slhlab.analysis.recovery.template import Template
from slhlab.errors import InputError

FEWEST_TRACES = 100
PASSES = 4

_LOCATING_Z = 5.5
_KEY_Z = 3.0
_WIDEST_REGION = 8192
_CHUNK = 2048
_SHORTLIST = 10
_EXACT = 1e-3  # the share of a sample's variance below which a fit counts as exact


class _Fit(NamedTuple):
    terms: list[Term]
    weights: NDArray[np.float64]
    offset: float
    residual: Floats


class _Profiler:
    def __init__(self, circuit: PrfCircuit, calls: Calls, keys: NDArray[np.uint8], noise: float) -> None:
        self.calls, self.noise = calls, noise
        self.dictionary = Dictionary(circuit, calls, keys)
        self._calls_a_trace = len(calls) / len(np.unique(calls.trace))

    def independent_rows(self, variance: float) -> float:
        """Calls of one trace share their key, so only their noise is independent."""
        shared = max(0.0, 1 - self.noise**2 / variance) if variance else 1.0
        return len(self.calls) / (1 + (self._calls_a_trace - 1) * shared)

    def peaks(self, columns: NDArray[np.intp]) -> NDArray[np.float64]:
        """For each of these samples, the z of its strongest correlation with a secret word."""
        dictionary = self.dictionary
        weights = _search.distances(dictionary.words, dictionary.secret, np.zeros_like(dictionary.secret))
        features = standardized(np.vstack([weights, *map(dictionary.column, dictionary.states)]))
        peaks = []
        for start in range(0, len(columns), _CHUNK):
            part = self.calls.samples[:, columns[start : start + _CHUNK]]
            rows = [self.independent_rows(variance) for variance in part.var(axis=0)]
            peaks.append(np.abs(features @ standardized(part.T).T).max(axis=0) * np.sqrt(rows))
        return np.concatenate(peaks)

    def shortlists(self, residuals: Floats, pairs: NDArray[np.intp]) -> list[list[Term]]:
        """For each row of `residuals`, the terms that correlate with it most."""
        dictionary, unit = self.dictionary, standardized(residuals)
        best, scores = [], []
        # Neighbours in `pairs` resemble each other, so a list of each chunk's best is a varied one.
        for start in range(0, len(pairs), _CHUNK):
            distances = _search.distances(dictionary.words, *pairs[start : start + _CHUNK].T)
            correlations = np.abs(unit @ standardized(distances).T)
            best.append(start + correlations.argmax(axis=1))
            scores.append(correlations.max(axis=1))
        top = np.take_along_axis(np.array(best), np.argsort(scores, axis=0)[-_SHORTLIST:], axis=0)
        energies = []
        for gates in np.array_split(dictionary.held, 1 + len(dictionary.held) // 64):
            bits = dictionary.bits(gates)
            squares = len(self.calls) * (bits @ unit.T) ** 2 - bits.any(axis=1)[:, None]
            energies.append(squares.reshape(len(gates), 32, -1).sum(axis=1))
        words = dictionary.held[np.argsort(np.vstack(energies), axis=0)[-2:]]
        return [
            [Term(((int(a), int(b)),)) for a, b in pairs[top[:, row]]]
            + [dictionary.nearest_constant(int(gate), residual) for gate in words[:, row]]
            for row, residual in enumerate(residuals)
        ]

    def improve(self, sample: int, fit: _Fit, shortlist: list[Term]) -> _Fit:
        """Stepwise regression: add, drop or exchange one term at a time while that pays."""
        dictionary = self.dictionary
        corrected = [
            dictionary.nearest_constant(term.pairs[0][0], fit.residual + weight * dictionary.column(term))
            for term, weight in zip(fit.terms, fit.weights, strict=True)
            if term.constant is not None
        ]
        pool = list(dict.fromkeys([*fit.terms, *corrected, *shortlist, *dictionary.states]))
        columns = np.array([*map(dictionary.column, pool), self.calls.samples[:, sample]])
        means = columns.mean(axis=1)
        columns -= means[:, None]
        covariance = columns @ columns.T / columns.shape[1]
        costs = np.array([dictionary.cost(term) for term in pool])
        rows = self.independent_rows(covariance[-1, -1])
        chosen = stepwise(covariance, costs, rows, list(range(len(fit.terms))))
        weights = np.linalg.solve(covariance[np.ix_(chosen, chosen)], covariance[chosen, -1])
        residual = (columns[-1] - weights @ columns[chosen]).astype(np.float32)
        return _Fit([pool[i] for i in chosen], weights, means[-1] - weights @ means[chosen], residual)

    def shows_key(self, fit: _Fit) -> bool:
        """Whether wrong keys fit worse. A sample may correlate with a secret word through its public part."""
        column = self.dictionary.column
        wrong = fit.residual + sum(
            weight * (column(term) - column(term, wrong_keys=True))
            for term, weight in zip(fit.terms, fit.weights, strict=True)
        )
        loss = wrong**2 - fit.residual**2
        rows = self.independent_rows(float(wrong.var()))
        return bool(loss.mean() * math.sqrt(rows) > _KEY_Z * loss.std())


class Located(NamedTuple):
    """`strength` sums z squared over the samples that correlate with the secret words of `circuit`."""

    strength: float
    region: range
    circuit: PrfCircuit


def locate(calls: Calls, keys: NDArray[np.uint8], noise: float) -> Located | None:
    """The stretch of samples that correlate with secret words, if any do, and the circuit that fits best."""
    profilers = [_Profiler(circuit, calls, keys, noise) for circuit in calls.circuits()]
    every = np.arange(calls.samples.shape[1])
    for number, profiler in enumerate(profilers):
        peaks = profiler.peaks(every)
        if (found := np.flatnonzero(peaks > _LOCATING_Z + bool(number))).size:
            # Bytes have more words to match by chance. So a rival must be clearly better.
            best = max(
                profilers, key=lambda each: np.sum(each.peaks(found) ** 2) * (1 + (each is profiler) / 4)
            )
            if best is not profiler:
                peaks = best.peaks(every)
                found = np.flatnonzero(peaks > _LOCATING_Z)
            region = densest(found, len(every), _WIDEST_REGION)
            return Located(float(np.sum(peaks[found] ** 2)), region, best.dictionary.circuit)
    return None


def densest(found: NDArray[np.intp], n_samples: int, width: int) -> range:
    """The stretch that holds most of `found`. Later calls look much like the first, which is preferred."""
    ends = np.searchsorted(found, found + width)
    counts = ends - np.arange(len(found))
    start = int(np.argmax(counts >= 0.7 * counts.max()))
    start += int(np.argmax(counts[start : ends[start]]))
    first, last = int(found[start]), int(found[ends[start] - 1])
    slack = 8 + (last - first) // 10
    return range(max(0, first - slack), min(n_samples, last + 1 + slack))


def stepwise(
    covariance: NDArray[np.float64], costs: NDArray[np.float64], rows: float, chosen: list[int]
) -> list[int]:
    """The columns that best explain the last one, by likelihood less their costs."""
    floor = _EXACT * covariance[-1, -1]

    def best_from(base: list[int]) -> tuple[float, list[int]]:
        """The better of `base` itself and of `base` with one more column."""
        rest = covariance - covariance[:, base] @ np.linalg.solve(
            covariance[np.ix_(base, base)], covariance[base]
        )
        own = np.diag(rest)[:-1]
        new = own > 1e-4 * np.diag(covariance)[:-1] + 1e-9
        variances = rest[-1, -1] - np.append(rest[-1, :-1] ** 2 / np.where(new, own, np.inf), 0)
        totals = rows / 2 * np.log(np.maximum(variances, floor)) + np.append(costs, 0) + costs[base].sum()
        pick = int(totals.argmin())
        return float(totals[pick]), base if pick == len(costs) else [*base, pick]

    lowest = math.inf
    while True:
        bases = [chosen, *(chosen[:i] + chosen[i + 1 :] for i in range(len(chosen)))]
        total, better = min(map(best_from, bases))
        if total > lowest - 1e-6:
            return chosen
        lowest, chosen = total, better


def fit_template(
    calls: Calls, keys: NDArray[np.uint8], noise: float = 0.0, advance: Callable[[int], None] = lambda _: None
) -> Template | None:
    """Fit a template, or return None if no sample shows the key.

    Args:
        keys: (calls, n): the SK.seed of each call. They and PK.seed must be random from trace to trace.
        noise: The standard deviation of the noise in these samples.
        advance: Is told of each of the PASSES passes.
    """
    if keys.shape != (len(calls), calls.n):
        raise InputError(f"each of the {len(calls):,} calls needs a key of {calls.n} bytes")
    if (count := len(np.unique(keys, axis=0))) < FEWEST_TRACES:
        raise InputError(f"profiling takes at least {FEWEST_TRACES} traces of different keys, not {count}")
    if not (located := locate(calls, keys, noise)):
        return None
    profiler = _Profiler(located.circuit, calls, keys, noise)
    dictionary = profiler.dictionary
    pairs = dictionary.distinct_pairs()
    fits = {
        sample: _Fit([], np.empty(0), 0.0, calls.samples[:, sample].astype(np.float32))
        for sample in located.region
        if np.ptp(calls.samples[:, sample])
    }
    open_samples = list(fits)
    for _ in range(PASSES):
        if open_samples:
            before = {sample: fits[sample] for sample in open_samples}
            lists = profiler.shortlists(np.array([fit.residual for fit in before.values()]), pairs)
            for (sample, fit), shortlist in zip(before.items(), lists, strict=True):
                fits[sample] = profiler.improve(sample, fit, shortlist)
            open_samples = [
                sample
                for sample, fit in before.items()
                if fits[sample].terms != fit.terms
                and fits[sample].residual.var() > _EXACT * calls.samples[:, sample].var()
            ]
            dictionary.learn_constants(
                each for fit in fits.values() for each in zip(fit.terms, fit.weights, strict=True)
            )
        advance(1)
    leaking = {sample: fit for sample, fit in fits.items() if profiler.shows_key(fit)}
    return _assemble(profiler, leaking) if leaking else None


def confirmed(template: Template, calls: Calls, keys: NDArray[np.uint8]) -> Template | None:
    """The points that wrong keys predict worse in calls which the template was not fitted to, if any.

    A fit may explain what is public in a sample by secret words that happen to cancel.
    """
    public, samples = calls.public_words(), calls.samples[:, template.points].T
    right, wrong = (
        samples - template.predict(public, to_words(each)) for each in (keys, np.roll(keys, 1, 0))
    )
    loss = wrong**2 - right**2
    points = np.flatnonzero(loss.mean(axis=1) * math.sqrt(len(calls)) > _KEY_Z * loss.std(axis=1))
    return template.part(points) if len(points) else None


def _assemble(profiler: _Profiler, fits: dict[int, _Fit]) -> Template:
    circuit = profiler.dictionary.circuit
    rows, weights = [], []
    for point, fit in enumerate(fits.values()):
        for term, weight in zip(fit.terms, fit.weights, strict=True):
            for a, b in term.pairs:
                rows.append((point, a, circuit.gate(Op.CONSTANT, term.constant) if term.constant else b))
                weights.append(weight)
    gates, numbers = needed_for(circuit.gates, (gate for row in rows for gate in row[1:]))
    variances = np.array([fit.residual.var() for fit in fits.values()], np.float64)
    counts = np.array([profiler.independent_rows(variance) for variance in variances])
    fitted = np.array([1 + len(fit.terms) for fit in fits.values()])
    # Under noise, a small unexplained part is lost in the error of the variance's own estimate.
    doubt = profiler.noise**2 * np.sqrt(2 / counts)
    return Template(
        profiler.calls.n,
        gates,
        np.array(list(fits), np.intp),
        np.array([(point, numbers[a], numbers[b]) for point, a, b in rows], np.uint32),
        np.array(weights),
        np.array([fit.offset for fit in fits.values()]),
        profiler.calls.samples[:, list(fits)].var(axis=0, dtype=np.float64) - variances,
        np.maximum(variances - profiler.noise**2, doubt),
        variances * fitted / counts,
        circuit.name,
        circuit.parts if circuit.adds else (),
    )
