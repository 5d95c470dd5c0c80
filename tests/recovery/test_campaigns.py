"""The manual's figures of recovery, on keys that follow from each test's name. `pytest -s` prints them."""

import numpy as np
import pytest

from slhlab import slhdsa
from slhlab.evaluate.recovery import recover

pytestmark = pytest.mark.long


def attack_fresh_keys(victim, n_keys, target, traces, params="shake-128f", profile=None, **settings):
    """Return how many keys fell, and the profile."""
    entropies, recovered, backend = [], 0, "model" if traces > 1 else "verilator"
    for _ in range(n_keys):
        path, key = victim(target, traces, params, slhdsa.keygen(params), backend=backend, **settings)
        result = recover(path, profile, key=key, trials=0)
        assert result.sk_seed in (None, key.sk_seed)
        profile = result.profile
        recovered += result.confirmed
        entropies.append(result.entropy)
    print(f"\n{target} {params} {settings}, {traces} traces, {result.n_calls} calls: ", end="")
    print(f"{recovered} of {n_keys}, {np.mean(entropies):.1f} bits left")
    return recovered, profile


def test_cpu_gives_up_19_of_20_keys(victim):
    recovered, profile = attack_fresh_keys(victim, 20, "cpu", 50)
    assert recovered >= 19
    assert attack_fresh_keys(victim, 20, "cpu", 300, profile=profile, noise=20)[0] >= 19
    assert attack_fresh_keys(victim, 20, "cpu", 50, profile=profile, noise=20)[0] >= 15
    assert attack_fresh_keys(victim, 20, "cpu", 1, profile=profile)[0] >= 15


def test_accel_gives_up_its_keys_too(victim):
    assert attack_fresh_keys(victim, 20, "accel", 150)[0] >= 15


def test_masked_gives_up_none(victim, stored):
    assert attack_fresh_keys(victim, 20, "masked", 300)[0] == 0
    larger = stored("masked", traces=4000, schedule="profile")
    assert attack_fresh_keys(victim, 1, "masked", 4000, profile=larger)[0] == 0


@pytest.mark.parametrize("params", ["shake-192f", "shake-256f", "sha2-128f-keccak-prf"])
def test_other_sets_on_cpu(victim, params):
    assert attack_fresh_keys(victim, 2, "cpu", 50, params)[0] == 2


def test_a_noisy_profile_set_serves(victim, stored):
    profile = stored("cpu", traces=1000, schedule="profile", noise=20)
    assert attack_fresh_keys(victim, 2, "cpu", 300, profile=profile, noise=20)[0] == 2


def test_a_longer_window_does_no_harm(victim):
    """The later calls of a trace nearly repeat each other, and must not outvote the first."""
    assert attack_fresh_keys(victim, 1, "accel", 200, window="0:2600")[0] == 1
