"""What hashlib does not show of SHA-256 (FIPS 180-4): its constants, and its states along the way."""

import math

import numpy as np
from numpy.typing import NDArray

Words = NDArray[np.uint32]
Rows = NDArray[np.uint8]

_PRIMES = [p for p in range(2, 312) if all(p % q for q in range(2, p))]
CONSTANTS = [int(p ** (1 / 3) % 1 * 2**32) for p in _PRIMES]
INITIAL = [math.isqrt(p << 64) % 2**32 for p in _PRIMES[:8]]


def _turned(word: Words, *turns: int) -> Words:
    return np.asarray(np.bitwise_xor.reduce([word >> turn | word << 32 - turn for turn in turns]))


def words_of(rows: Rows) -> Words:
    """Rows of bytes as columns of big-endian words."""
    return np.ascontiguousarray(rows).view(">u4").T.astype(np.uint32)


def rounds(state: Words, block: Words, count: int) -> list[Words]:
    """The variables a to h, as (8, messages), before the first of so many rounds and after each."""
    w, states = list(block), [state]
    for number in range(count):
        if number == len(w):
            low, high = _turned(w[-15], 7, 18) ^ w[-15] >> 3, _turned(w[-2], 17, 19) ^ w[-2] >> 10
            w.append(w[-16] + low + w[-7] + high)
        a, b, c, d, e, f, g, h = states[-1]
        first = h + _turned(e, 6, 11, 25) + (e & f ^ ~e & g) + np.uint32(CONSTANTS[number]) + w[number]
        second = _turned(a, 2, 13, 22) + (a & b ^ a & c ^ b & c)
        states.append(np.array([first + second, a, b, c, d + first, e, f, g]))
    return states


def seed_states(seeds: Rows) -> Words:
    """For each PK.seed, the hash value after its block, with which every PRF call goes on."""
    initial = np.repeat(np.array(INITIAL, np.uint32)[:, None], len(seeds), axis=1)
    block = words_of(np.pad(seeds, ((0, 0), (0, 64 - seeds.shape[1]))))
    return np.asarray(initial + rounds(initial, block, 64)[-1])
