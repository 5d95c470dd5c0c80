"""The lab's main claims, without noise. `pytest -m long` makes them at full size and for more seeds."""

from dataclasses import replace

import pytest

from slhlab.campaign import SpecificTest, tvla
from slhlab.capture import Experiment

pytestmark = pytest.mark.usefixtures("no_plots")


def long(*values):
    return pytest.param(*values, marks=pytest.mark.long)


def first_prf_call(experiment):
    calls = experiment.subject.inspector(experiment.setup).timeline.calls
    return next(call for call in calls if call.function == "PRF")


@pytest.mark.parametrize(
    ("target", "traces", "masks", "seed"),
    [
        ("cpu", 150, True, 0),
        *((target, 1000, target == "accel", seed) for target in ("accel", "masked") for seed in (0, 1)),
        *(long("cpu", 1000, True, seed) for seed in (1, 2, 3)),
        *(long(target, 10_000, target == "accel", seed) for target in ("accel", "masked") for seed in (2, 3)),
    ],
)
def test_without_masks_the_prf_call_leaks(tmp_path, target, traces, masks, seed):
    experiment = Experiment(target, traces=traces, masks=masks, seed=seed)
    result = tvla(experiment, tmp_path)
    call = first_prf_call(experiment)
    assert result.verdict == "leak"
    assert call.start <= result.assessment.argmax < call.stop


@pytest.mark.parametrize("traces", [2000, long(100_000)])
@pytest.mark.parametrize(("fixed_key", "seed"), [(None, 0), long("random", 1), long("random", 2)])
@pytest.mark.parametrize("window", ["first-prf", "key-load"])
def test_masked_shows_no_leak(tmp_path, window, fixed_key, seed, traces):
    result = tvla(
        Experiment("masked", traces=traces, window=window, fixed_key=fixed_key, seed=seed), tmp_path
    )
    assert (result.assessment.n_over, result.assessment.n_traces) == (0, traces)
    # A random fixed key may hide even an unmasked leak, but not with the public inputs held.
    assert result.verdict == "no-leak-detected" and (result.controls["masks_off"].passed or fixed_key)
    assert all(each.controls["masks_off"].passed for each in result.follow_ups.values())
    assert result.assessment.max_abs_t > 1  # the traces do vary


def test_the_key_load_leaks_with_masks_off(tmp_path):
    assert tvla(Experiment("masked", window="key-load", masks=False), tmp_path).verdict == "leak"


@pytest.mark.parametrize(
    ("target", "traces"),
    [
        ("cpu", 150),
        ("accel", 1000),
        ("masked", 1000),
        long("cpu", 1000),
        long("accel", 10_000),
        long("masked", 100_000),
    ],
)
def test_random_against_random_passes(tmp_path, target, traces):
    assert (
        tvla(Experiment(target, traces=traces, schedule="random-vs-random"), tmp_path).verdict
        == "no-leak-detected"
    )


@pytest.mark.parametrize(
    ("target", "params"),
    [
        ("cpu", "shake-256f"),
        ("cpu", "sha2-128f"),
        ("accel", "sha2-256f"),
        long("cpu", "shake-192f"),
        long("cpu", "sha2-192f"),
        long("cpu", "sha2-256f"),
    ],
)
def test_other_sets_leak_in_the_prf_call_too(tmp_path, target, params):
    experiment = Experiment(target, params, 150 if target == "cpu" else 1000, backend="model")
    result, call = tvla(experiment, tmp_path), first_prf_call(experiment)
    assert result.verdict == "leak"
    assert call.start <= result.assessment.argmax < call.stop


@pytest.mark.parametrize("params", ["shake-192f", long("shake-256f")])
def test_with_a_longer_pk_seed_the_keccak_unit_leaks_but_not_in_the_mean(tmp_path, params):
    """docs/results/comparison.md explains why."""
    accel, masked = (Experiment(target, params, 3000, backend="model") for target in ("accel", "masked"))
    blind = tvla(accel, tmp_path / "mean")
    assert blind.verdict == "leak" and not blind.assessment.n_over

    assert tvla(replace(accel, window="key-load"), tmp_path / "load").verdict == "leak"
    found, call = tvla(accel, tmp_path / "specific", test=SpecificTest()), first_prf_call(accel)
    assert found.verdict == "leak" and call.start <= found.assessment.argmax < call.stop
    passed = tvla(masked, tmp_path / "masked-specific", test=SpecificTest())
    assert passed.verdict == "no-leak-detected" and passed.controls["masks_off"].passed


@pytest.mark.parametrize("traces", [3000, long(100_000)])
@pytest.mark.parametrize(
    ("params", "window"),
    [("shake-192f", "key-load"), ("shake-256f", "key-load"), ("sha2-128f-keccak-prf", "first-prf")],
)
def test_masked_shows_no_leak_with_other_sets(tmp_path, params, window, traces):
    result = tvla(Experiment("masked", params, traces, window, backend="model"), tmp_path)
    assert result.verdict == "no-leak-detected"
    assert result.controls["masks_off"].passed


def test_with_a_short_pk_seed_a_pass_has_no_such_warning(tmp_path, no_plots):
    drowned = tvla(Experiment("accel", traces=100, noise=1e6), tmp_path)
    assert drowned.verdict == "no-leak-detected" and "--specific" not in " ".join(drowned.warnings)


@pytest.mark.parametrize("params", ["sha2-256f-keccak-prf", long("sha2-192f-keccak-prf"), long("shake-256s")])
def test_an_unmasked_unit_never_passes(tmp_path, params):
    assert tvla(Experiment("accel", params, 500), tmp_path).verdict == "leak"


@pytest.mark.parametrize("target", ["accel", "masked", "cpu"])
def test_a_window_without_the_secret_is_no_pass(cli, tmp_path, target):
    options = ("--target", target, "--window", "0:100", "--traces", 100, "--fail-on-leak", "--json")
    outcome = cli("tvla", *options, "--out", tmp_path)
    result = outcome.json
    assert (outcome.status, result["verdict"]) == (1, "inconclusive")
    assert [doubt["code"] for doubt in result["doubts"]] == ["no-secret"]
    assert "% power" not in (tmp_path / "report.html").read_text()
