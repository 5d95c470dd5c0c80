"""Reads parities of key bits off the samples of Keccak's first round.

There a toggle is at most quadratic in the bits of address and key. So a sample is a weighted sum of parities
of address bits, and regression gives those weights. Each weight in turn is a sum of parities of key bits, and
where these are few, it tells some of them.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import product

import numpy as np
from numpy.typing import NDArray

from slhlab.analysis.recovery.calls import Calls
from slhlab.analysis.recovery.circuit import Gate, Op, Words
from slhlab.analysis.recovery.template import Template

_SURE = 4.0  # standard deviations, by which a weight must rule a value out
_MOST_PARITIES = 4  # in a weight that is read
_MOST_WEIGHTS = 4000
_MOST_PRODUCTS = 4  # in a share of chi's output: those of key and address
_PUBLIC_AT = 257

Form = int
"""A sum over GF(2). Bit 0 is the constant, bit 1 + i is bit i of the key, and public bits come above
those.
"""
Bit = tuple[Form, frozenset[tuple[Form, Form]]] | None
"""A form, plus a few products of two more; or None for anything deeper."""
Toggles = dict[Bit, float]
Weight = dict[Form, float]
"""The sum of these numbers, each negated where its form of the key is 1."""


class Equations:
    """Forms of the key that are known to be 0."""

    def __init__(self, forms: Iterable[Form] = ()) -> None:
        self._by_top_bit: dict[int, Form] = {}
        for form in forms:
            self.add(form)

    def __len__(self) -> int:
        return len(self._by_top_bit)

    def reduced(self, form: Form) -> Form:
        """An equal form in the free bits alone."""
        for top, known in self._by_top_bit.items():
            if form >> top & 1:
                form ^= known
        return form

    def add(self, form: Form) -> bool:
        """Whether it is new. One that contradicts the others is dropped."""
        if (form := self.reduced(form)) <= 1:
            return False
        top = form.bit_length() - 1
        self._by_top_bit = {
            at: each ^ form if each >> top & 1 else each for at, each in self._by_top_bit.items()
        }
        self._by_top_bit[top] = form
        return True

    def solutions(self, n_bits: int) -> tuple[int, list[int]]:
        """One key that satisfies them, and a basis of the changes that lead to all others."""

        def implied(place: int) -> int:
            return sum(1 << top for top, form in self._by_top_bit.items() if form >> place & 1)

        free = (place for place in range(1, 1 + n_bits) if place not in self._by_top_bit)
        return implied(0) >> 1, [(implied(place) | 1 << place) >> 1 for place in free]

    def allow(self, change: int) -> bool:
        """Whether a key that satisfies them still does with these bits flipped."""
        return not any((form & change << 1).bit_count() % 2 for form in self._by_top_bit.values())


def _linear(form: Form) -> Bit:
    return form, frozenset()


def _xor(a: Bit, b: Bit) -> Bit:
    if a is None or b is None or len(products := a[1] ^ b[1]) > _MOST_PRODUCTS:
        return None
    return a[0] ^ b[0], products


def _and_not(a: Bit, b: Bit) -> Bit:
    zero, one = _linear(0), _linear(1)
    if a == one or b == zero:
        return zero
    if a == zero or b == one:
        return b if a == zero else _xor(a, one)
    if a is None or b is None or a[1] or b[1]:
        return None
    return 0, frozenset([(a[0] ^ 1, b[0])])


def _bits(gates: Sequence[Gate], public: Words) -> list[list[Bit]]:
    """Those of each gate. A public bit that is the same in all calls is a constant."""
    varying, zeros = np.bitwise_or.reduce(public ^ public[:, :1], axis=1).tolist(), [_linear(0)] * 32
    words: list[list[Bit]] = []
    for op, a, b in gates:
        if op is Op.PUBLIC:
            first, at = int(public[a, 0]), _PUBLIC_AT + 32 * a
            words.append([_linear(1 << at + i if varying[a] >> i & 1 else first >> i & 1) for i in range(32)])
        elif op is Op.KEY:
            words.append([_linear(2 << 32 * a + i) for i in range(32)])
        elif op is Op.CONSTANT:
            words.append([_linear(a >> i & 1) for i in range(32)])
        elif op is Op.LEFT:
            words.append([*zeros[:b], *words[a][: 32 - b]])
        elif op is Op.RIGHT:
            words.append([*words[a][b:], *zeros[:b]])
        else:
            words.append([*map(_xor if op is Op.XOR else _and_not, words[a], words[b])])
    return words


def _expanded(toggles: Toggles) -> dict[Form, Weight]:
    """The weight of each parity of public bits in a sum of toggles; or nothing, if one is too deep."""
    weights: dict[Form, Weight] = defaultdict(lambda: defaultdict(float))
    for toggle, size in toggles.items():
        if toggle is None:
            return {}
        weights[0][0] += size / 2
        terms = [(toggle[0], size / 2)]
        for p, q in toggle[1]:  # with each bit b as (-1)^b, a ^ pq is a(1 + p + q - pq) / 2
            halves = ((0, 0.5), (p, 0.5), (q, 0.5), (p ^ q, -0.5))
            terms = [(form ^ more, share * half) for form, share in terms for more, half in halves]
        for form, share in terms:
            weights[form >> _PUBLIC_AT][form % (1 << _PUBLIC_AT)] -= share
    return weights


def _simplified(weight: Weight, known: Equations) -> Weight:
    terms: Weight = defaultdict(float)
    for form, size in weight.items():
        form = known.reduced(form)
        terms[form & ~1] += -size if form & 1 else size
    return {form: size for form, size in terms.items() if abs(size) > 1e-9}


def _measured(
    weights: dict[Form, Weight], public: Words, samples: NDArray[np.float64], variance: float
) -> Iterator[tuple[Weight, float, float]]:
    """Each weight with its estimate and the deviation of that, the constant first.

    The calls may be too few to tell them all.
    """
    plain = {parity: _simplified(weight, Equations()) for parity, weight in weights.items()}
    plain = {parity: own for parity, own in plain.items() if own or not parity}
    bits = np.unpackbits(np.ascontiguousarray(public.T, "<u4").view(np.uint8), axis=1, bitorder="little").T
    signs = 1.0 - 2 * np.array([bits[set_bits(parity)].sum(axis=0) % 2 for parity in plain])
    prior = np.array([sum(map(abs, own.values())) ** 2 + 1e-6 for own in plain.values()])
    covariance = np.linalg.inv(signs @ signs.T / variance + np.diag(1 / prior))
    estimates = covariance @ (signs @ samples) / variance
    return zip(plain.values(), estimates.tolist(), np.sqrt(np.diag(covariance)).tolist(), strict=True)


def _told(weight: Weight, estimate: float, deviation: float) -> Iterator[Form]:
    """The forms that are 0 under every choice of the weight's parities which gives about its estimate."""
    sizes = {form: size for form, size in weight.items() if form}
    if not 0 < len(sizes) <= _MOST_PARITIES:
        return
    choices = np.array([*product((0, 1), repeat=len(sizes))])
    values = weight.get(0, 0.0) + (1 - 2 * choices) @ [*sizes.values()]
    possible = choices[np.abs(values - estimate) < _SURE * deviation]
    for subset in choices[1:] if len(possible) else ():
        if not np.ptp(sums := possible @ subset % 2):
            form = int(sums[0])
            for each, chosen in zip(sizes, subset, strict=True):
                form ^= each if chosen else 0
            yield form


def set_bits(number: int) -> list[int]:
    return [place for place, digit in enumerate(reversed(f"{number:b}")) if digit == "1"]


def _sums(template: Template, calls: Calls) -> Iterator[tuple[Toggles, NDArray[np.float64], float, int]]:
    """For each point its toggles, its samples, the variance that they leave, and how many points that took.

    Where registers shift, a cycle repeats most toggles of the one before, and the two are subtracted.
    """
    words, before = _bits(template.gates, calls.public_words()), Counter[Bit]()
    samples, left = (calls.samples - template.offsets).T, template.unexplained + template.uncertainty
    for point in range(len(samples)):
        own, toggles = template.terms[:, 0] == point, Counter[Bit]()
        for (_, a, b), size in zip(template.terms[own].tolist(), template.weights[own].tolist(), strict=True):
            for bit in map(_xor, words[a], words[b]):
                toggles[bit] += size
        change: Toggles = {bit: size for bit in toggles | before if (size := toggles[bit] - before[bit])}
        if None not in toggles | before and 2 * len(change) < len(toggles):
            yield change, samples[point] - samples[point - 1], left[point] + left[point - 1], 2
        else:
            yield dict(toggles), samples[point], left[point], 1
        before = toggles


def read_parities(template: Template, calls: Calls, noise: float) -> Equations:
    """All that these calls say of the key's bits beyond much doubt, by the points of the first round."""
    public, measured, known = calls.public_words(), list[tuple[Weight, float, float]](), Equations()
    least = 1e-4 * float(np.median(template.weights**2))
    for toggles, samples, left, n_points in _sums(template, calls):
        if 0 < len(weights := _expanded(toggles)) <= _MOST_WEIGHTS:
            found = [*_measured(weights, public, samples, n_points * noise**2 + left + least)]
            # One key may repeat all that the template leaves unexplained in every call.
            constant, estimate, deviation = found[0]
            measured += [(constant, estimate, math.sqrt(deviation**2 + left + least)), *found[1:]]
    before = -1
    while before < (before := len(known)):
        for weight, estimate, deviation in measured:
            for form in _told(_simplified(weight, known), estimate, deviation):
                known.add(form)
    return known
