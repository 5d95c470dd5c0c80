"""Key recovery on the simulated targets."""

import json
import shutil
import stat

import numpy as np
import pytest

from slhlab import InputError, slhdsa
from slhlab.capture import Experiment, Schedule
from slhlab.capture.recorded import Sources
from slhlab.evaluate.recovery.attack import _confirms, recover
from slhlab.evaluate.recovery.sets import OBSERVED, CapturedSet, Cut, Site, cut_calls
from slhlab.sim import Recorder
from slhlab.targets.soc.design import Design
from slhlab.traces import StoreWriter, open_traces

TINY = "shake:n=16,h=12,d=3,a=3,k=4"


def rewritten(path, to, keep=None, traces=None, provenance=None, settings=None, **changed):
    """A copy of a set, with some of its parts replaced."""
    with open_traces(path) as old:
        fields = {name: old.field(name) for name in keep or old.fields} | changed
        settings = {k: v for k, v in (old.attributes["settings"] | (settings or {})).items() if v is not None}
        with StoreWriter(to, settings, provenance or old.attributes["provenance"]) as store:
            store.append(old.read() if traces is None else traces, fields=fields)
    return to


@pytest.fixture(scope="module")
def cpu(victim):
    path, key = victim("cpu", 50)
    return path, key, recover(path)


@pytest.fixture(scope="module")
def accel(victim):
    return victim("accel", 200)


def test_cpu_falls_to_50_traces_without_noise(cpu):
    _, key, result = cpu
    assert (result.sk_seed, result.attack.confirmed, result.attack.n_calls) == (key.sk_seed, True, 50)
    assert key.sk_seed.hex() not in repr(result)


def test_cpu_falls_to_300_traces_at_noise_20(cpu, victim):
    path, key = victim("cpu", 300, noise=20)
    assert recover(path, cpu[2].attack.profile).sk_seed == key.sk_seed


def test_cpu_falls_to_one_call_without_noise(cpu, victim):
    path, key = victim("cpu", 1)
    assert recover(path, cpu[2].attack.profile).sk_seed == key.sk_seed


def test_too_much_noise_leaves_the_key_and_its_entropy(cpu, victim):
    path, key = victim("cpu", 2, noise=200)
    blind = recover(path, cpu[2].attack.profile, effort=0.02)
    graded = recover(path, cpu[2].attack.profile, effort=0.02, key=key)
    assert (blind.sk_seed, blind.attack.entropy) == (None, None)
    assert "Nothing recovered" in blind.summary and "give it as `key`" in blind.report().html()
    assert (graded.sk_seed, graded.attack.guesses) == (None, blind.attack.guesses)
    assert graded.attack.entropy > 100
    assert [each.successes for each in graded.attack.by_traces] == [0, 0]


def test_the_set_holds_only_what_an_observer_has(cpu):
    path, key, _ = cpu
    with open_traces(path) as traces:
        assert set(traces.fields) == {*OBSERVED, "opt_rand"}
        assert "seed" not in traces.attributes["settings"]
        held = [traces.field(name).tobytes() for name in traces.fields]
        held += [json.dumps(traces.attributes).encode(), traces.read().tobytes()]
    held += [file.read_bytes() for file in path.rglob("*") if file.is_file()]

    def holds(value):
        return any(form in data for data in held for form in (value[:8], value[:8].hex().encode()))

    assert holds(key.pk_seed)
    assert not holds(key.sk_seed) and not holds(key.sk_prf)


def test_the_attack_needs_no_more_and_takes_the_key_from_the_samples(cpu, tmp_path):
    path, key, result = cpu
    bare = rewritten(path, tmp_path / "a", OBSERVED, settings={"public_key": None, "first_message": None})
    assert recover(bare, result.attack.profile).sk_seed == key.sk_seed
    with open_traces(path) as traces:
        shifted = np.roll(traces.read(), 777, axis=1)
    keys = np.tile(np.frombuffer(key.sk_seed, np.uint8), (50, 1))
    blinded = rewritten(path, tmp_path / "b", traces=shifted, sk_seed=keys)
    assert recover(blinded, result.attack.profile, effort=0.02).sk_seed is None


def test_the_right_key_is_withheld_if_pk_root_disagrees(cpu, victim):
    _, key, result = cpu
    path, _ = victim(
        "cpu", 20, key=slhdsa.SecretKey(key.params, key.sk_seed, key.sk_prf, key.pk_seed, bytes(16))
    )
    withheld = recover(path, result.attack.profile, effort=0.05)
    assert (withheld.sk_seed, withheld.attack.confirmed) == (None, False)


@pytest.mark.parametrize("params", ["shake-128f", "sha2-128f-keccak-prf"])
def test_a_guess_is_confirmed_with_the_signers_prf(params):
    key = slhdsa.keygen(params, bytes(range(48)))
    confirm = _confirms(key.params, key.public_key)
    assert confirm(key.sk_seed) and not confirm(bytes(16))


def test_the_command_reports_on_accel(cli, accel, tmp_path):
    path, key = accel
    outcome = cli("recover", path, "--out", tmp_path, "--effort", 0.3, "--json")
    result = outcome.json
    assert (outcome.status, result["sk_seed"], result["confirmed"]) == (0, key.sk_seed.hex(), True)
    first, *_, last = result["by_traces"]
    assert (first["n_traces"], first["success_rate"], last["n_traces"], last["success_rate"]) == (
        1,
        0,
        200,
        1,
    )
    assert first["entropy_bits"] > 100 > 10 > last["entropy_bits"]
    assert json.loads((tmp_path / "result.json").read_text()) == result
    assert stat.S_IMODE((tmp_path / "result.json").stat().st_mode) == 0o600
    page = (tmp_path / "report.html").read_text()
    assert "SK.seed recovered" in page and "Simulated" in page and page.count("<img") == 3
    assert key.sk_seed.hex() not in page


def test_masked_gives_nothing_and_says_so(cli, victim, tmp_path):
    path, _ = victim("masked", 300)
    outcome = cli("recover", path, "--out", tmp_path)
    assert outcome.status == 0 and outcome.out.startswith("Nothing recovered")
    result = json.loads((tmp_path / "result.json").read_text())
    assert (result["sk_seed"], result["confirmed"]) == (None, False)


def test_masked_falls_with_its_masks_off(victim):
    path, key = victim("masked", 300, masks=False)
    assert recover(path).sk_seed == key.sk_seed


@pytest.mark.parametrize("params", ["shake-192f", "shake-256f"])
def test_longer_keys(victim, params):
    path, key = victim("accel", 400, params)
    assert recover(path).sk_seed == key.sk_seed


@pytest.mark.parametrize("params", ["sha2-128f", "sha2-192f", "sha2-256f"])
def test_sha2_falls_on_accel(victim, params):
    path, key = victim("accel", 1500, params, noise=5)
    assert recover(path).sk_seed == key.sk_seed


def test_another_leakage_model(victim):
    path, key = victim("accel", 200, leakage="samples=2")
    assert recover(path).sk_seed == key.sk_seed


def test_calls_of_every_kind_are_used_together(victim):
    path, key = victim("accel", 12, "shake:n=16,h=64,d=32,a=2,k=2", window="0:9000")
    result = recover(path, effort=0.01, key=key, trials=1)
    assert all(result.attack.profile.templates[kind] for kind in ("first", "FORS", "WOTS+"))
    assert result.attack.calls_a_trace > 8
    assert [each.count for each in result.attack.by_calls][-1] == result.attack.calls_a_trace


def test_addresses_equal_those_that_the_target_used(stored):
    experiment = Experiment("accel", TINY, 1, "sign", schedule="one-key")
    recorder, used = Recorder("accel", TINY, "sign"), Schedule(experiment)[0]
    sites = [Site(c.start, c.stop, c.address) for c in recorder.hash_calls() if c.function == "PRF"]
    truth = recorder.hash_calls((used.key_load, used.message, used.opt_rand))
    with open_traces(stored("accel", TINY, 1, "sign", schedule="one-key")) as traces:
        fields = CapturedSet(traces, "one-key", Sources()).fields
        (calls,) = cut_calls(experiment.parameter_set, fields, [traces.read()], [Cut(sites, np.arange(1))])
    expected = [call.address.to_bytes() for call in truth if call.function == "PRF"]
    assert [row[16:].tobytes() for row in calls.inputs] == expected
    assert expected != [site.address.to_bytes() for site in sites]


def test_a_profile_set_serves(cli, accel, stored):
    path, key = accel
    result = cli("recover", path, "--profile", stored("accel", traces=300, schedule="profile"), "--json").json
    assert (result["sk_seed"], result["profile"]["n_traces"]) == (key.sk_seed.hex(), 300)


def test_points_of_interest_follow_other_firmware(cli, accel, victim, stored, tmp_path):
    firmware = shutil.copytree(Design("accel").firmware_folder, tmp_path / "firmware")
    source, anchor = firmware / "core" / "slh_sign.c", "SLH_ANNOUNCE(H_MSG);"
    source.write_text(source.read_text().replace(anchor, "for (volatile int i = 0; i < 40; i++);" + anchor))
    path, key = victim("accel", 200, firmware=firmware)
    with open_traces(path) as slower, open_traces(accel[0]) as plain:
        assert slower.n_samples > plain.n_samples + 100
    cli("recover", path).assert_error(2, "--firmware")
    assert recover(path, firmware=firmware).sk_seed == key.sk_seed
    profile = stored("accel", traces=300, schedule="profile", firmware=firmware)
    assert recover(path, profile).sk_seed == key.sk_seed


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"window": "key-load"}, "holds no PRF call"),
        ({"schedule": "fixed-vs-random"}, "--schedule one-key"),
        ({"schedule": "profile"}, "--schedule one-key"),
    ],
)
def test_unsupported_sets_are_refused(cli, stored, settings, cause):
    cli("recover", stored("accel", traces=2, **{"schedule": "one-key"} | settings)).assert_error(2, cause)


def test_unfit_profiles_are_refused(cli, accel, cpu, stored):
    path, _ = accel
    cli("recover", path, "--profile", path).assert_error(2, "--schedule profile")
    few, other = (stored(target, traces=3, schedule="profile") for target in ("accel", "cpu"))
    cli("recover", path, "--profile", few).assert_error(2, "at least 100")
    cli("recover", path, "--profile", other).assert_error(2, "target (cpu against accel)")
    with pytest.raises(InputError, match="differ in target"):
        recover(path, cpu[2].attack.profile)


def test_damaged_and_foreign_sets_are_refused(cli, accel, tmp_path):
    path, _ = accel
    np.save(tmp_path / "plain.npy", np.zeros((3, 4)))
    cli("recover", tmp_path / "plain.npy").assert_error(2, "give --params")
    cases = {
        "no field randomizer. Add a row": {"keep": OBSERVED[:3]},
        "must hold 16 bytes": {"pk_root": np.zeros((200, 3), np.uint8)},
        "trace 1 has another public key": {"pk_root": np.eye(200, 16, dtype=np.uint8)},
        "setting 'noise'": {"settings": {"noise": "loud"}},
        "pass --profile": {"provenance": {"simulated": False}},
    }
    for number, (cause, changes) in enumerate(cases.items()):
        cli("recover", rewritten(path, tmp_path / str(number), **changes)).assert_error(2, cause)


def test_bad_options_are_refused_and_nothing_is_lost(cli, accel, cpu, tmp_path):
    path, _ = accel
    cli("recover", path, "--effort", "nan").assert_error(2, "effort")
    with pytest.raises(InputError, match="not the one"):
        recover(path, key=cpu[1])
    earlier = tmp_path / "result.json"
    earlier.write_text('{"format_version": 1, "verdict": "leak"}')
    cli("recover", path, "--out", tmp_path).assert_error(2, "another output folder")
    cli("recover", path, "--out", earlier).assert_error(2, "not a folder")
    assert "leak" in earlier.read_text()
