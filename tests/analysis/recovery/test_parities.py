"""The parities that Keccak's first round tells, against the key that made the samples."""

from itertools import product

import numpy as np
import pytest

from slhlab.analysis.recovery import Calls, Template
from slhlab.analysis.recovery.circuit import needed_for
from slhlab.analysis.recovery.keccak import KeccakPrf
from slhlab.analysis.recovery.parities import Equations, read_parities


def test_equations_have_exactly_the_solutions_that_trying_all_keys_gives():
    random = np.random.default_rng(0)
    for _ in range(50):
        key, masks = int(random.integers(256)), random.integers(256, size=random.integers(10)).tolist()
        known = Equations(mask << 1 | (mask & key).bit_count() % 2 for mask in masks)
        wanted = {each for each in range(256) if not any(((each ^ key) & m).bit_count() % 2 for m in masks)}
        first, changes = known.solutions(8)
        found = {first}
        for change in changes:
            found |= {each ^ change for each in found}
        assert found == wanted and len(wanted) == 1 << len(changes)
        assert {change for change in range(256) if known.allow(change)} == {each ^ key for each in wanted}


@pytest.mark.parametrize(("n", "noise"), [*product((16, 24), (0, 3)), (32, 30)])
def test_what_is_read_is_true_and_noise_only_makes_it_less(n, noise):
    random, circuit, count = np.random.default_rng(n + noise), KeccakPrf(n), 2000
    pairs = circuit.states[1]
    gates, numbers = needed_for(circuit.gates, [gate for pair in pairs for gate in pair])
    terms = np.array([(0, numbers[a], numbers[b]) for a, b in pairs], np.uint32)
    template = Template(n, gates, np.arange(1), terms, np.ones(50), *np.zeros((4, 1)))
    inputs = np.tile(random.integers(0, 256, n + 32, np.uint8), (count, 1))
    inputs[:, n + 8 : n + 16] = random.integers(0, 256, (count, 8))  # the tree
    key = random.integers(0, 1 << 32, n // 4, np.uint32)
    calls = Calls(inputs, np.zeros((count, 1)), np.arange(count))
    calls.samples[:] = template.predict(calls.public_words(), key).T + random.normal(0, noise, (count, 1))

    known = read_parities(template, calls, noise)
    assert known.allow(known.solutions(8 * n)[0] ^ int.from_bytes(key.tobytes(), "little"))
    assert len(known) < 32 if noise > 10 else len(known) > 8 * n - 8
