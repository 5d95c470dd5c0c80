import math
import random
from statistics import median

import pytest
from faults.fault_support import SMALL

from slhlab import InputError
from slhlab.faults import HashSource
from slhlab.faults.grading import Grader, Outcome, Reuse, WotsKey, wots_values
from slhlab.faults.hash_sites import MODELS, SITES
from slhlab.slhdsa import get_params, reference, verify_internal
from slhlab.slhdsa.hashes import Address, AddressType, Hashes


def true_positions(request, wots_key, signature):
    """Where each value lies on its chain, found with the secret key."""
    key, (layer, tree, leaf) = request.key, wots_key
    hashes, positions = Hashes(key.params, key.pk_seed), []
    for chain, released in enumerate(wots_values(key.params, signature, layer)):
        values = [hashes.prf(Address(layer, tree, AddressType.WOTS_PRF, leaf, chain), key.sk_seed)]
        for step in range(15):
            values.append(
                hashes.f(Address(layer, tree, AddressType.WOTS_HASH, leaf, chain, step), values[-1])
            )
        positions.append(values.index(released) if released in values else 15)
    return positions


def test_grades_agree_with_the_verifier_and_with_the_secret_key():
    source = HashSource("shake:n=16,h=3,d=3,a=8,k=8", sites=SITES[2:], models=MODELS)
    target, seen = source.target(), set()
    request = target.request
    before = {key: true_positions(request, key, target.grader.fault_free) for key in target.grader.keys}
    faults = [
        (HashSource(source.params, sites=(site,), models=MODELS), n) for site in SITES[2:] for n in range(8)
    ]
    for each, number in faults:
        with each.open() as injector:
            replay = injector.replay(number)
        grade = replay.injection.grade
        seen.add(grade.outcome)
        valid = verify_internal(request.key.public_key, request.message, replay.output)
        assert valid == (grade.outcome.verifies or grade.outcome is Outcome.HARMLESS)
        after = {
            key: list(map(min, before[key], true_positions(request, key, replay.output))) for key in before
        }
        assert grade.outcome.exploitable == (after != before)
        assert not grade.reuse or list(grade.reuse.positions) == after[grade.reuse.key]
    assert seen == {Outcome.HARMLESS, Outcome.INVALID, Outcome.EXPLOITABLE_VALID, Outcome.EXPLOITABLE_INVALID}


def test_the_ending_counts_unless_the_output_shows_a_reused_key():
    target = HashSource(SMALL).target()
    grader, reused = target.grader, target.inject("fors-key").output
    assert grader.grade(None).outcome is Outcome.DETECTED
    assert grader.grade(None, "hang").outcome is Outcome.HANG
    assert grader.grade(grader.fault_free[:500], "crash").outcome is Outcome.CRASH
    assert grader.grade(grader.fault_free + b"\0").outcome is Outcome.INVALID
    assert grader.grade(random.Random(1).randbytes(len(reused))).outcome is Outcome.INVALID
    assert grader.grade(reused[:-500], "crash").outcome is Outcome.EXPLOITABLE_INVALID


def test_reuse_under_another_randomizer_needs_its_fault_free_signature():
    target = HashSource("shake-128f").target()
    replay = target.inject("prf-msg", "fors-key")
    assert replay.injection.grade.outcome is Outcome.EXPLOITABLE_INVALID
    blind = Grader(replay.key, target.request.message, replay.fault_free)
    assert blind.grade(replay.output).outcome is Outcome.INVALID


def test_an_invalid_reference_is_refused():
    target = HashSource(SMALL).target()
    with pytest.raises(InputError, match="does not verify"):
        Grader(target.request.key.public_key, target.request.message, target.inject("fors-key").output)


def earliest(values):
    return bytes(map(min, zip(*map(reference.wots_digits, values), strict=True)))


def test_the_probability_is_that_of_trying_random_roots():
    generator, params = random.Random(5), get_params("shake-128f")
    positions = earliest(generator.randbytes(16) for _ in range(10))
    reuse = Reuse.of(params, WotsKey(21, 0, 0), positions)
    tries = [reference.wots_digits(generator.randbytes(16)) for _ in range(20_000)]
    hits = sum(all(map(int.__ge__, digits, positions)) for digits in tries)
    expected = len(tries) * 2**reuse.log2_probability
    assert expected > 200 and abs(hits - expected) < 4 * math.sqrt(expected)
    assert 2**reuse.log2_work == pytest.approx(4495 / 2**reuse.log2_probability + 8)
    # One signature can sign its own value and no other.
    assert Reuse.of(params, WotsKey(0, 0, 0), earliest([bytes(range(16))])).log2_probability == -128


@pytest.mark.parametrize("values, expected, tolerance", [(2, -28.8, 1.2), (4, -10.2, 0.5), (8, -4.4, 0.25)])
def test_the_median_probability_of_grafting(values, expected, tolerance):
    generator, params = random.Random(values), get_params("shake-128f")
    cases = [earliest(generator.randbytes(16) for _ in range(values)) for _ in range(1000)]
    found = median(Reuse.of(params, WotsKey(21, 0, 0), case).log2_probability for case in cases)
    assert found == pytest.approx(expected, abs=tolerance)
