"""Against Genet (TCHES 2023): the figures that his scripts give for the parameters of FIPS 205."""

import math

import pytest
from faults.fault_support import REDUNDANT, expected_counts, inject_all, tally
from faults.key_collisions import KeyCollisions

from slhlab.evaluate.faults import sweep
from slhlab.faults import HashSource

long = pytest.mark.long


def close(count, total, share):
    return abs(count - total * share) <= 4 * math.sqrt(total * share * (1 - share))


@pytest.mark.parametrize(
    "params, count, calls, exploitable, verifiable",
    [
        ("sha2-128s", 1000, 2_186_222, 0.8684, 0.8667),
        ("shake-128f", 2000, 105_196, 0.9573, 0.8422),
        ("sha2-192f", 1000, 169_260, 0.9613, 0.8576),
        ("sha2-256f", 1000, 345_839, 0.9503, 0.8994),
        pytest.param("sha2-192s", 2000, 3_767_275, 0.8888, 0.8874, marks=long),
        pytest.param("sha2-256s", 2000, 3_280_869, 0.9162, 0.9138, marks=long),
    ],
)
def test_the_shares_by_sampling(params, count, calls, exploitable, verifiable):
    source = HashSource(params)
    counts = tally(inject_all(source, count))
    _, verifies, genet = expected_counts(source.target())
    assert source.target().calls == [calls]
    assert genet / calls == pytest.approx(verifiable, abs=1e-4)
    assert close(counts["exploitable"], count, exploitable)
    assert close(counts["verifies"], count, verifies / calls)


@long
def test_every_hash_call_of_shake_128f(tmp_path):
    source = HashSource("shake-128f", exhaustive=True)
    counts = sweep([source], tmp_path).totals
    exploitable, verifies, _ = expected_counts(source.target())
    assert (counts["injections"], counts["exploitable"], counts["verifies"]) == (
        105_196,
        exploitable,
        verifies,
    )
    assert round(exploitable / 105_196, 3) == 0.957


@long
def test_redundancy_stops_every_single_fault_in_shake_128f(tmp_path):
    counts = sweep([HashSource("shake-128f", name, exhaustive=True) for name in REDUNDANT], tmp_path).totals
    assert (counts["injections"], counts["changed"]) == (6 * 105_196, 0)


@pytest.mark.parametrize(
    "params, countermeasure, size, count, expected",
    [
        ("sha2-128f", "layer-cache", 1, 6000, 0.9357),
        ("sha2-128f", "layer-cache", 2, 3000, 0.9131),
        ("sha2-128f", "branch-cache", None, 3000, 0.9540),
        pytest.param("sha2-128s", "layer-cache", 1, 3000, 0.7919, marks=long),
        pytest.param("sha2-128s", "layer-cache", 2, 3000, 0.7031, marks=long),
        pytest.param("sha2-128s", "branch-cache", None, 3000, 0.8555, marks=long),
        pytest.param("sha2-256s", "layer-cache", 1, 1500, 0.8711, marks=long),
        pytest.param("sha2-256s", "layer-cache", 2, 1500, 0.8216, marks=long),
        pytest.param("sha2-256s", "branch-cache", None, 1500, 0.9111, marks=long),
    ],
)
def test_the_exploitable_share_with_a_cache(params, countermeasure, size, count, expected):
    counts = tally(inject_all(HashSource(params, countermeasure, cache_size=size), count))
    assert close(counts["exploitable"], count, expected), counts


def test_a_branch_cache_protects_just_the_keys_that_it_holds():
    source = HashSource("sha2-128f", "branch-cache", sites=("tree-node:layer=20,height=3",))
    assert close(tally(inject_all(source, 600))["exploitable"], 600, 2 / 8)


def agrees(mean, expected):
    return (
        abs(mean.value - expected) <= 4 * mean.standard_error + 2e-3 and mean.standard_error < 0.2 * expected
    )


@pytest.mark.parametrize(
    "top_height, trials, collision, all_seen, recomputation",
    [
        (3, 1000, 4.25, 21.74, 19.74),
        (4, 500, 5.70, 54.09, 28.79),
        (8, 100, 20.73, 1567.83, 318.09),
        (9, 50, 29.03, 3490.06, 614.74),
    ],
)
def test_signatures_until_a_key_recurs(top_height, trials, collision, all_seen, recomputation):
    keys = KeyCollisions({3: "sha2-128f", 4: "sha2-256f", 8: "sha2-256s", 9: "sha2-128s"}[top_height], trials)
    assert agrees(keys.until_collision(), collision)
    assert agrees(keys.until_all_seen(), all_seen)
    assert agrees(keys.until_recomputation(), recomputation)


def test_collision_probabilities_and_loads():
    keys = KeyCollisions("shake-256s", 1500)
    published = {0: (0.0233, 0.1046, 0.3803, 0.8676, 0.9998), 16: (0.2215, 0.3939, 0.6325, 0.8647, 0.9815)}
    for valid, row in published.items():
        for faulty, expected in zip((4, 8, 16, 32, 64), row, strict=True):
            assert agrees(keys.collision_probability(faulty, valid), expected)
    keys = KeyCollisions("shake-128f", 200)
    for faulty, expected in {64: 12.23, 128: 21.90, 256: 40.26, 512: 75.60}.items():
        assert agrees(keys.largest_load(faulty), expected)
