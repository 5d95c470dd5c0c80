"""Finds what a masked Keccak holds after its first round, when its masks are off.

Mostly one share then holds the plain state. But a design may load the key into one share and the address
into another. After chi, each share is then some sum of the terms that the four parts of the block give, and
linear algebra on the flip-flops' histories tells which sum.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial, reduce
from itertools import product

import numpy as np

from slhlab.analysis.recovery.circuit import Op
from slhlab.analysis.recovery.keccak import STATE_WORDS, KeccakPrf
from slhlab.analysis.recovery.parities import set_bits
from slhlab.targets.bit_histories import TRACES, Histories


def chi_terms(circuit: KeccakPrf) -> list[list[int]]:
    """For each word of the state, the gates of which any share of it is a sum."""
    parts, words = [circuit.linear(part) for part in circuit.block_parts()], []
    for lane, half in (divmod(word, 2) for word in range(STATE_WORDS)):
        row = [[part[lane // 5 * 5 + (lane + step) % 5][half] for part in parts] for step in range(3)]
        products = [circuit.gate(Op.AND_NOT, a, b) for a, b in product(row[1], row[2]) if a and b]
        words.append([*filter(None, row[0] + row[1] + row[2] + products)])
    return words


def _basis(vectors: Sequence[int]) -> list[int]:
    basis: list[int] = []
    for vector in vectors:
        if vector := _reduced(vector, basis):
            basis.append(vector)
    return basis


def _reduced(vector: int, basis: Sequence[int]) -> int:
    return reduce(lambda rest, each: min(rest, rest ^ each), basis, vector)


def _sum_of(terms: Sequence[int], wanted: int) -> int | None:
    """A bit for each of the terms that add up to `wanted`, if any do. The earlier ones are preferred."""
    size = len(terms)
    chosen = _reduced(wanted << size, _basis([term << size | 1 << i for i, term in enumerate(terms)]))
    return None if chosen >> size else chosen


def _sums(terms: Histories, held: Histories) -> Iterator[int]:
    """The few sums of a word's (terms, bits) that give all those of `held` which any sum gives."""
    groups: dict[int, list[int]] = defaultdict(lambda: [0] * (len(terms) + 1))  # many bits side by side
    for own in terms.T.tolist():
        rest = reduce(lambda rest, each: np.minimum(rest, rest ^ np.uint64(each)), _basis(own), held)
        taken = set[int]()
        for history in held[rest == 0].tolist():
            for number in sorted({*range(len(groups) + 1)} - taken):
                longer = [a << TRACES | b for a, b in zip(groups[number], [*own, history], strict=True)]
                if _sum_of(longer[:-1], longer[-1]) is not None:
                    groups[number] = longer
                    taken.add(number)
                    break
    return filter(None, (_sum_of(group[:-1], group[-1]) for group in groups.values()))


def add_shares(circuit: KeccakPrf, terms: list[list[int]], histories: Histories, held: Histories) -> bool:
    """Give the circuit a gate for each share that is among `held`, and say whether there was one.

    `histories` is (gates, bits). All histories are upright.
    """
    found = [
        reduce(partial(circuit.gate, Op.XOR), [gates[i] for i in set_bits(chosen)])
        for gates in terms
        for chosen in _sums(histories[gates], held)
    ]
    return bool(found)
