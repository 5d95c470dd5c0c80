"""The parts of the attack, on arrays, against hashlib and brute force."""

import hashlib
import itertools
import math
from dataclasses import replace

import numpy as np
import pytest

from slhlab import InputError
from slhlab.analysis.recovery import Attempt, Calls, Evidence, Search, _search, fit_template
from slhlab.analysis.recovery.calls import to_words
from slhlab.analysis.recovery.circuit import Op, evaluate, needed_for
from slhlab.analysis.recovery.grading import counts_below, grade
from slhlab.analysis.recovery.keccak import BytewisePrf, InterleavedPrf, KeccakPrf, shake_states
from slhlab.analysis.recovery.ranking import likeliest_keys, log2_rank
from slhlab.analysis.recovery.sha2 import Sha2Prf
from slhlab.analysis.simd import simd_path

LEAKY = [5, 6, 7, 8]


def random_bytes(seed, *shape):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def synthetic(keys, seed, leaks=True):
    """Samples 5 to 8 leak a word of key XOR address, inverted and scaled. Sample 2 leaks public data."""
    inputs = random_bytes(seed, len(keys), 48)
    samples = np.random.default_rng(seed).normal(1000, 1, (len(keys), 16))
    bits = np.unpackbits(keys ^ inputs[:, 24:40], axis=1).reshape(-1, 4, 32)
    samples[:, LEAKY] -= 2.5 * leaks * bits.sum(axis=2)
    samples[:, 2] += np.unpackbits(inputs, axis=1).sum(axis=1)
    return Calls(inputs, samples, np.arange(len(keys)))


@pytest.fixture(scope="module")
def template():
    keys = random_bytes(1, 300, 16)
    return fit_template(synthetic(keys, 2), keys, noise=1)


def evidence_for(template, key, count, leaks=True):
    calls = synthetic(np.tile(np.frombuffer(key, np.uint8), (count, 1)), 3, leaks)
    return [Evidence(template, replace(calls, samples=calls.samples[:, template.points]))]


@pytest.mark.parametrize("length", [0, 80, 135, 136, 300])
def test_shake_states_equal_hashlib(length):
    texts = random_bytes(length, 3, length)
    for text, state in zip(texts, shake_states(texts), strict=True):
        assert state[:136].tobytes() == hashlib.shake_256(text.tobytes()).digest(136)


@pytest.mark.parametrize("n", [16, 24, 32])
@pytest.mark.parametrize("kind", [KeccakPrf, InterleavedPrf, BytewisePrf])
def test_the_circuit_run_to_its_end_is_the_prf(kind, n):
    circuit, inputs, keys = kind(n), random_bytes(1, 1, n + 32), random_bytes(2, 1, n)
    lanes = circuit.first
    for number in range(1, 24):
        lanes = circuit.round(lanes, number)
    gates, numbers = needed_for(circuit.gates, lanes[0])
    words = evaluate(gates, to_words(inputs), to_words(keys))[[numbers[gate] for gate in lanes[0]], 0]
    places = zip(words.tolist(), circuit.split(range(64)), strict=True)
    lane = sum((word >> i & 1) << bit for word, bits in places for i, bit in enumerate(bits))
    assert lane.to_bytes(8, "little") == hashlib.shake_256(inputs.tobytes() + keys.tobytes()).digest(8)
    assert sorted(bit for part in circuit.parts for bit in part) == list(range(8 * n))


@pytest.mark.parametrize("n", [16, 24, 32])
def test_the_sha2_circuit_run_to_its_end_is_the_prf(n):
    circuit, inputs, keys = Sha2Prf(n), random_bytes(1, 1, n + 32), random_bytes(2, 1, n)
    state, w, done = circuit.last, circuit.schedule, len(circuit.schedule) - 16
    for number in range(done, 64):
        state = circuit.round(state, w[number], number)
        circuit.extend(w)
    first = circuit.gate(Op.ADD, state[0], circuit.gate(Op.PUBLIC, 0))
    public = Calls(inputs, inputs, np.arange(1), is_sha2=True).public_words()
    address = inputs[0, n:].tobytes()
    block = inputs[0, :n].tobytes().ljust(64, b"\0") + address[3:4] + address[8:16] + address[19:]
    expected = hashlib.sha256(block + keys.tobytes()).digest()[:4]
    assert evaluate(circuit.gates, public, to_words(keys))[first, 0] == int.from_bytes(expected)
    assert sorted(bit for part in circuit.parts for bit in part if bit >= 0) == list(range(8 * n))


def test_profiling_finds_the_planted_samples_and_their_weight(template):
    assert template.points.tolist() == LEAKY
    assert template.weights == pytest.approx([-2.5] * 4, abs=0.1)


def test_profiling_finds_nothing_where_only_public_data_leaks():
    keys = random_bytes(1, 300, 16)
    assert fit_template(synthetic(keys, 2, leaks=False), keys, noise=1) is None


def test_the_search_finds_the_key_only_if_it_leaks(template):
    key = random_bytes(4, 16).tobytes()
    assert Search(evidence_for(template, key, 80), 1).attack(key.__eq__).sk_seed == key
    failed = Search(evidence_for(template, key, 80, leaks=False), 1).attack(key.__eq__, effort=0.01)
    assert failed.sk_seed is None
    assert grade(80, [failed], key).entropy > 100


def test_runs_that_are_each_wrong_are_reconciled(template):
    key = random_bytes(4, 16).tobytes()
    ends = [(int.from_bytes(key) ^ wrong).to_bytes(16) for wrong in (0b111, 0b111 << 40)]
    assert Search(evidence_for(template, key, 80), 1).reconcile(ends) == key


def test_a_candidate_that_is_not_confirmed_is_no_answer(template):
    key, offered = random_bytes(4, 16).tobytes(), []
    attempt = Search(evidence_for(template, key, 80), 1).attack(offered.append, most_guesses=20)
    assert key in offered
    assert (attempt.sk_seed, attempt.guesses) == (None, len(set(offered)))


@pytest.mark.parametrize("count", [1, 9, 700])
def test_native_misfits_equal_numpy_on_both_paths(template, count):
    ((_, calls),) = evidence_for(template, bytes(16), count)
    key, public = to_words(random_bytes(5, 1, 16))[:, 0], calls.public_words()
    residual = calls.samples.T - template.predict(public, key)
    results = []
    for avx2 in {False, simd_path() in ("avx2", "avx512")}:
        native = _search.Likelihood(4, avx2)
        native.add(
            template.gates, template.terms, template.weights, public, (calls.samples - template.offsets).T
        )
        results.append(native.misfits(key))
    expected = np.transpose([residual.mean(axis=1), count * residual.var(axis=1)])
    assert results[0] == pytest.approx(expected, rel=1e-4, abs=1e-3)
    assert results[-1] == pytest.approx(results[0], rel=1e-6, abs=1e-3)


def test_native_code_refuses_an_index_out_of_range():
    with pytest.raises(ValueError, match="gate is invalid"):
        _search.Likelihood(4, False).add([[3, 0, 0]], [[0, 0, 0]], [1], [[0]], [[0]])
    with pytest.raises(ValueError, match="term is invalid"):
        _search.Likelihood(4, False).add([[2, 0, 0]], [[0, 0, 1]], [1], [[0]], [[0]])
    with pytest.raises(ValueError, match="no such row"):
        _search.distances([[1]], [0], [1])


def test_order_and_rank_equal_brute_force():
    odds = np.random.default_rng(6).normal(0, 2, 16)
    scores = (np.arange(1 << 16)[:, None] >> np.arange(16) & 1) @ odds
    ordered = [int(value).to_bytes(2, "little") for value in np.argsort(-scores)]
    assert list(itertools.islice(likeliest_keys(odds), 3000)) == ordered[:3000]
    for rank in (1, 2, 50, 4000, 1 << 16):
        assert log2_rank(odds, ordered[rank - 1]) == pytest.approx(math.log2(rank), abs=0.05)


def test_no_evidence_leaves_all_the_entropy():
    assert grade(1, [Attempt(None, 0, np.zeros(256))], bytes(range(32))).entropy == 256
    assert counts_below(100) == [1, 2, 5, 10, 20, 50]


def test_bad_arrays_are_refused(template):
    keys = random_bytes(1, 300, 16)
    calls = synthetic(keys, 2)
    with pytest.raises(InputError, match="different keys, not 1"):
        fit_template(calls, np.zeros_like(keys))
    with pytest.raises(InputError, match="NaN"):
        replace(calls, samples=calls.samples * np.nan)
    with pytest.raises(InputError, match="row of samples"):
        replace(calls, samples=calls.samples[1:])
    with pytest.raises(InputError, match="has 4 points"):
        Search([Evidence(template, calls)], 1)
