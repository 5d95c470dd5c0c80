"""The manual's figures of recovery, on fresh keys. `pytest -s` prints them.

A key may stand by chance, so the assertions ask for far less than the figures show.
"""

import shutil

import pytest

from slhlab import slhdsa
from slhlab.capture import Preparation
from slhlab.evaluate.recovery.attack import recover
from slhlab.sim import Recorder

pytestmark = pytest.mark.long
CHAIN = {"noise": 5, "leakage": "samples=2,low-pass=0.5,jitter=0.01,trigger=3", "backend": "model"}
ALIGNED = Preparation(align="elastic")


def around_the_call(target, params):
    call = next(each for each in Recorder(target, params, "first-prf").hash_calls() if each.function == "PRF")
    return f"{call.start - 500}:{min(call.stop + 100, call.start + 5000)}"


@pytest.mark.parametrize(
    ("target", "params", "profiled", "counts"),
    [
        ("cpu", "shake-128f", True, (100, 20)),
        ("cpu", "sha2-128f", True, (100, 20)),
        ("cpu", "shake-128f", False, (2000,)),
        ("cpu", "sha2-128f", False, (2000,)),
        ("accel", "shake-128f", True, (3000,)),
        ("accel", "sha2-128f", True, (3000,)),
        ("masked", "shake-128f", True, (3000,)),
        ("masked", "shake-128f", False, (3000,)),
        ("cpu", "sha2-192f", True, (100,)),
        ("cpu", "sha2-256f", True, (100,)),
        ("cpu", "shake-192f", True, (100,)),
        ("cpu", "shake-256f", True, (100,)),
    ],
)
def test_ten_keys_through_the_measuring_chain(victim, stored, target, params, profiled, counts):
    settings, fallen = CHAIN | {"window": around_the_call(target, params)}, []
    profile = stored(target, params, 2000, schedule="profile", **settings) if profiled else None
    for count in counts:
        fallen.append(0)
        for seed in range(10):
            path, key = victim(target, count, params, slhdsa.keygen(params), seed=seed + 100, **settings)
            result = recover(path, profile, preparation=ALIGNED, profiled=profiled)
            assert result.sk_seed in (None, key.sk_seed)
            profile = profile and result.attack.profile
            fallen[-1] += result.attack.confirmed
            shutil.rmtree(path)
        print(f"\n{target} {params}, profiled {profiled}, {count} traces: {fallen[-1]} of 10")
    if target != "accel":  # its three leaking cycles hardly survive the jitter
        assert bool(fallen[0]) == (target == "cpu")
