"""The values of the specific tests, against whole signatures and against the RTL's own registers."""

import numpy as np
import pytest

from slhlab import slhdsa
from slhlab.capture import Experiment, Schedule
from slhlab.evaluate.leakage.intermediates import SECRET, Values, intermediates
from slhlab.sim import Recorder
from slhlab.slhdsa import reference
from slhlab.slhdsa.hashes import Hashes


@pytest.mark.parametrize("name", ["shake:n=16,h=2,d=2,a=2,k=2", "sha2:n=24,h=2,d=2,a=1,k=2"])
def test_a_value_counts_as_secret_exactly_when_a_verifier_never_sees_it(name, monkeypatch):
    params = slhdsa.get_params(name)
    recorder = Recorder("accel", params, "sign")
    found = intermediates(recorder.hash_calls(), params, recorder.n_samples)
    found = [value for value in found if value.name != "theta-output"]
    assert len(found) == params.k * 2**params.a * 2 + params.d * 2**params.hp * params.len * 16
    inputs = [Schedule(Experiment("accel", name, schedule="profile"))[i] for i in range(2)]
    values = Values(params, inputs)
    table = [(value, values.of(value, "value"), values.counted(value)) for value in found]

    seen, plain = set(), Hashes.f

    def watched(self, address, value):
        seen.add(value)
        seen.add(result := plain(self, address, value))
        return result

    monkeypatch.setattr(Hashes, "f", watched)
    for i, given in enumerate(inputs):
        key = slhdsa.SecretKey(params, given.sk_seed, given.sk_prf, given.pk_seed, given.pk_root)
        signature = slhdsa.sign_internal(key, given.message, given.opt_rand)
        seen.clear()
        reference.verify(key.public_key, given.message, signature)
        secrets = [(rows[i].tobytes(), counted[i]) for value, rows, counted in table if value.name in SECRET]
        assert all(counted == (value not in seen) for value, counted in secrets)
        assert 0 < sum(counted for _, counted in secrets) < len(secrets)


@pytest.mark.parametrize("n", [16, 24, 32])
def test_the_values_are_those_in_the_keccak_state(n):
    name = f"shake:n={n},h=1,d=1,a=1,k=1"
    recorder, given = Recorder("accel", name, "1400:4000"), Schedule(Experiment("accel", name))[1]
    params, calls = recorder.params, recorder.hash_calls()
    lanes = [
        next(r for r in recorder.registers if f"u_state.g_share[0].g_lane[{i}]." in r.name) for i in range(25)
    ]
    state = recorder.record_values(given.key_load, given.message, given.opt_rand, lanes)
    values, checked = Values(params, [given]), set()
    for value in intermediates(calls, params, recorder.n_samples):
        start = value.cycles.start
        if start + 26 > recorder.n_samples:
            continue
        checked.add(value.kind)
        if value.name == "theta-output":
            bits = np.unpackbits(state[start], bitorder="little").reshape(5, 5, 64)
            parity = bits.sum(axis=0) % 2
            theta = bits ^ np.roll(parity, 1, 0) ^ np.roll(np.roll(parity, -1, 0), 1, 1)
            expected = {np.packbits(lane, bitorder="little").tobytes() for lane in theta.reshape(25, 64)}
            ours = values.of(value, "value").reshape(-1, 8)
            assert len(ours) >= 8 and {lane.tobytes() for lane in ours} <= expected
            flipped = Values(params, [given._replace(sk_seed=bytes(255 - b for b in given.sk_seed))])
            for view in value.views(params):
                assert (flipped.of(value, view) == ~values.of(value, view)).all()
        else:
            assert (values.of(value, "value")[0] == state[start + 24, :n]).all()
            if value.name == "chain-value":
                assert (
                    values.of(value, "transition")[0] == state[start + 24, :n] ^ state[start - 1, :n]
                ).all()
                assert (
                    values.of(value, "overwrite")[0] == state[start + 24, :n] ^ state[start + 25, :n]
                ).all()
    assert len(checked) == 7
