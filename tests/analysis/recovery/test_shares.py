"""A Keccak in three shares whose masks are off, with the parts of its block in different shares."""

from itertools import pairwise

import numpy as np
import pytest
from faults.keccak_model import one_round, padded

from slhlab.analysis.recovery import Calls, Evidence
from slhlab.analysis.recovery.held import find_held
from slhlab.analysis.recovery.search import search_for
from slhlab.targets.bit_histories import TRACES, Changes, histories


def plain_round(state, constant=0):
    return np.frombuffer(one_round(state.tobytes(), constant), np.uint8)


def registers(random, public, key, homes, masked):
    """The shares at power-up, once loaded, and after each of two rounds."""
    n, shares = len(key), np.zeros((3, 200), np.uint8)
    block = np.frombuffer(padded(public.tobytes() + key.tobytes()), np.uint8)
    for home, (start, stop) in zip(homes, pairwise((0, n, n + 32, 2 * n + 32, 200)), strict=True):
        shares[home, start:stop] = block[start:stop]
    masks = random.integers(0, 256, (2, 200), np.uint8) * masked
    states = [0 * shares, shares ^ [*masks, masks[0] ^ masks[1]]]
    for constant in (1, 0x8082):
        own, following = states[-1], np.roll(states[-1], -1, axis=0)
        each = zip(own, following, (constant, 0, 0), strict=True)
        states.append([plain_round(a ^ b, c) ^ plain_round(b) for a, b, c in each])
    return np.reshape(states, (4, 600))


def run(random, keys, homes, masked=False):
    """The calls, with the toggles of three cycles as their samples, and the registers of each."""
    n = keys.shape[1]
    inputs = np.zeros((len(keys), n + 32), np.uint8)
    inputs[:, :n] = keys[:, ::-1] * 7 + np.roll(keys, 3, axis=1) * 13  # one PK.seed for each key
    inputs[:, n + 8 : n + 16] = random.integers(0, 256, (len(keys), 8))  # the tree
    held = np.array([registers(random, *each, homes, masked) for each in zip(inputs, keys, strict=True)])
    samples = np.unpackbits(held[:, 1:] ^ held[:, :-1], axis=2).sum(axis=2).astype(float)
    return Calls(inputs, samples, np.arange(len(keys))), held


def profile(random, n, homes, masked=False):
    calls, held = run(random, keys := random.integers(0, 256, (400, n), np.uint8), homes, masked)
    states = np.array([histories(held[:TRACES, cycle]) for cycle in range(4)])
    cycle, flip_flop = np.nonzero(states[1:] != states[:-1])
    changes = Changes(cycle, states[cycle, flip_flop], states[cycle + 1, flip_flop])
    found = find_held(calls.take(slice(TRACES)), keys[:TRACES], iter([changes]))
    return found.template(calls, keys, 0, exact=True)


@pytest.mark.parametrize(
    ("n", "homes"),
    [
        (16, (0, 1, 0, 2)),
        pytest.param(16, (1, 1, 0, 1), marks=pytest.mark.long),
        pytest.param(24, (2, 0, 1, 0), marks=pytest.mark.long),
    ],
)
def test_the_first_round_is_explained_and_gives_the_key(n, homes):
    template = profile(random := np.random.default_rng(n), n, homes)
    assert template.unexplained[template.points.tolist().index(1)] < 1
    key = random.integers(0, 256, n, np.uint8)
    calls, _ = run(random, np.tile(key, (3000, 1)), homes)
    seen = Calls(calls.inputs, calls.samples[:, template.points], calls.trace)
    assert search_for([Evidence(template, seen)], 0).attack(key.tobytes().__eq__).sk_seed == key.tobytes()


def test_under_masks_no_sum_is_found():
    assert profile(np.random.default_rng(0), 16, (0, 1, 0, 2), masked=True) is None
