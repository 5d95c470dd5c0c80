"""Guides the search where only a few samples show the key, as in a Keccak unit that makes a round a cycle.

Such a sample sums 1,600 toggles. Most of its variance is linear in the bits of the address, and those few
dozen weights fit many wrong keys, which trap a search. Chi's products of two address bits are far weaker,
but there are hundreds, and each follows only two or three bits of theta's effect. So the search stays among
the keys that those products allow, weighs the linear part apart, and takes steps that change few such bits.
"""

from collections.abc import Iterator
from itertools import product

import numpy as np
from numpy.typing import NDArray

from slhlab.analysis.recovery.calls import ADDRESS_BYTES, Calls
from slhlab.analysis.recovery.circuit import Op
from slhlab.analysis.recovery.parities import Equations
from slhlab.analysis.recovery.template import Template

MOST_POINTS = 32
_FEWEST_CALLS = 200
_SATURATED = 0.7  # of a random key's error, from which on a point says nothing of the way to the key

Floats = NDArray[np.float64]


def applies(template: Template, calls: Calls) -> bool:
    """Not where the call overwrites a state that is known, as that gives the key's bits one by one."""
    inputs = (gate.a for gate in template.gates if gate.op is Op.PUBLIC)
    alone = max(inputs, default=0) < (calls.n + ADDRESS_BYTES) // 4
    of_hardware = template.of_registers or len(template.points) <= MOST_POINTS
    return alone and of_hardware and not calls.is_sha2 and len(calls) >= _FEWEST_CALLS


def _runs(n: int) -> Iterator[int]:
    """Single bits of the key, and runs of bits that each cancel the one before in a column of theta."""
    lanes = {((n + ADDRESS_BYTES) // 8 + lane) % 5: lane for lane in range(n // 8)}
    for column, z in product(lanes, range(64)):
        run = 0
        while column in lanes:
            yield (run := run | 1 << 64 * lanes[column] + z)
            column, z = (column - 2) % 5, (z + 1) % 64


def moves(n: int, known: Equations) -> tuple[list[int], list[int]]:
    """Changes of the key that keep to what is known, and lead to every key which does; and the others."""
    found = [*filter(known.allow, _runs(n))]
    reached = Equations(move << 1 for move in found)
    found += [change for change in known.solutions(8 * n)[1] if reached.add(change << 1)]
    return found, [move for move in _runs(n) if not known.allow(move)]


def directions(calls: Calls) -> Floats:
    """Orthonormal rows, which span all that is linear in the bits of the calls' addresses."""
    bits = np.unpackbits(calls.inputs[:, calls.n :], axis=1).T.astype(np.float64)
    bits = bits[np.ptp(bits, axis=1) > 0]
    _, lengths, rows = np.linalg.svd(bits - bits.mean(axis=1, keepdims=True), full_matrices=False)
    return np.asarray(rows[lengths > 1e-6])


def _variance(errors: Floats) -> Floats:
    """That of (stages, points, keys, calls) errors in a direction which they do take, as keys share those."""
    products = errors @ errors.swapaxes(2, 3)
    energy, count = np.einsum("spkk->spk", products), errors.shape[2]
    shared = ((products**2).sum(axis=(2, 3)) - (energy**2).sum(axis=2)) / (count * (count - 1))
    return np.asarray(shared / (energy.mean(axis=2) + 1e-9))


def weights(errors: Floats, along: Floats, own: Floats, noise: float) -> Floats:
    """(stages, points, 3): those of a point's squared mean residual, of its scatter, and of that `along`.

    `errors` is (stages, points, keys, calls), and `own` each point's variance that no key explains.
    """
    means = errors.mean(axis=3, keepdims=True)
    linear = errors @ along.T
    rest = errors - means - linear @ along
    variances = [
        (means**2).mean(axis=(2, 3)) + noise**2 / errors.shape[3],
        _variance(rest) + noise**2,
        _variance(linear) + noise**2,
    ]
    found = np.stack([0.5 / (own + variance) for variance in variances], axis=2)
    found[:, :, 2] -= found[:, :, 1]  # the scatter includes that part
    energy = (errors**2).mean(axis=(2, 3))
    found[(energy > _SATURATED * energy[0]) & is_deep(errors)] = 0
    return np.asarray(found)


def is_deep(errors: Floats) -> NDArray[np.bool_]:
    """The points that a key with a few wrong bits predicts little better than any other, as in round 2."""
    energy = errors.var(axis=3).mean(axis=2)
    return np.asarray(energy[len(energy) // 3] > _SATURATED * energy[0])
