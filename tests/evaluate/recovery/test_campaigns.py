"""The manual's figures of recovery, on fresh keys. `pytest -s` prints them.

A key may stand by chance, so the assertions ask for far less than the figures show.
"""

import shutil

import pytest

from slhlab import slhdsa
from slhlab.evaluate.recovery.attack import recover
from slhlab.sim import Recorder

pytestmark = pytest.mark.long
CHAIN = {"noise": 5, "leakage": "samples=2,low-pass=0.5,jitter=0.01,trigger=3", "backend": "model"}


def around_the_call(target, params):
    call = next(each for each in Recorder(target, params, "first-prf").hash_calls() if each.function == "PRF")
    return f"{call.start - 500}:{min(call.stop + 100, call.start + 5000)}"


@pytest.mark.parametrize(
    ("target", "params", "masks", "profiled", "counts"),
    [
        ("accel", "shake-128f", True, True, (10_000, 3000, 1000)),
        ("accel", "sha2-128f", True, True, (3000,)),
        ("masked", "shake-128f", True, True, (10_000,)),
        ("masked", "shake-128f", False, True, (10_000,)),
        ("cpu", "shake-128f", True, True, (100, 20)),
        ("cpu", "sha2-128f", True, True, (100, 20)),
        ("cpu", "shake-128f", True, False, (2000,)),
        ("cpu", "sha2-128f", True, False, (2000,)),
        ("cpu", "sha2-192f", True, True, (100,)),
        ("cpu", "sha2-256f", True, True, (100,)),
        ("cpu", "shake-192f", True, True, (100,)),
        ("cpu", "shake-256f", True, True, (100,)),
    ],
)
def test_ten_keys_through_the_measuring_chain(victim, stored, target, params, masks, profiled, counts):
    settings, fallen = CHAIN | {"window": around_the_call(target, params), "masks": masks}, []
    profile = stored(target, params, 2000, schedule="profile", **settings) if profiled else None
    for count in counts:
        fallen.append(0)
        for seed in range(10):
            path, key = victim(target, count, params, slhdsa.keygen(params), seed=seed + 100, **settings)
            result = recover(path, profile, profiled=profiled)
            assert result.sk_seed in (None, key.sk_seed)
            profile = profile and result.attack.profile
            fallen[-1] += result.attack.confirmed
            shutil.rmtree(path)
        print(f"\n{target} {params}, masks {masks}, profiled {profiled}, {count} traces: {fallen[-1]} of 10")
    if target == "masked" and masks:
        assert fallen == [0]
    else:
        assert fallen[0] >= (8 if counts[0] == 10_000 else 1)
