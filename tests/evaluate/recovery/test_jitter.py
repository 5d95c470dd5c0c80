"""A hash unit shows its key in three cycles, which a jittering clock must not hide."""

from slhlab.evaluate.recovery.attack import recover
from slhlab.sim import Recorder


def test_the_default_attack_recovers_the_clock_and_then_the_key(victim):
    call = next(
        each for each in Recorder("accel", "shake-128f", "first-prf").hash_calls() if each.function == "PRF"
    )
    chain = {"noise": 5, "leakage": "samples=2,low-pass=0.5,jitter=0.01,trigger=3", "backend": "model"}
    path, key = victim("accel", 4000, window=f"{call.start - 200}:{call.stop}", **chain)
    result = recover(path)
    assert result.sk_seed == key.sk_seed
    assert (result.settings["align"], result.settings["sum_cycles"]) == ("elastic", 2)
