"""Each fault of a measurement is reported, and clean measurements pass."""

import numpy as np
import pytest

from slhlab import InputError
from slhlab.campaign import capture
from slhlab.capture import Experiment
from slhlab.traces import QualityCheck, StoreWriter, check_quality, open_traces


def check(traces, step=37, **options):
    quality = QualityCheck(**options)
    for start in range(0, len(traces), step):
        quality.update(traces[start : start + step])
    return quality.result()


@pytest.fixture
def noise():
    return np.random.default_rng(3).normal(size=(200, 300))


@pytest.mark.parametrize("seed", range(5))
def test_clean_sets_pass(seed):
    random = np.random.default_rng(seed)
    noise = random.normal(size=(200, 300))
    uniform = random.integers(0, 256, noise.shape, dtype=np.uint8)
    for traces in (noise, (noise * 20).astype(np.int8), (noise * 3 + 2048).astype(np.uint16), uniform):
        assert check(traces).warnings == ()


@pytest.mark.parametrize(
    ("scale", "low", "high", "dtype"),
    [(40, -128, 127, "i1"), (1500, -9999, 4095, "i2"), (0.15, -0.5, 0.5 - 2**-10, "f8"), (1, -9, 2.37, "f4")],
)
def test_clipping_is_found_and_counted(noise, scale, low, high, dtype):
    traces = np.clip(noise * scale, low, high).astype(dtype)
    at_rails = np.isin(traces, np.array([low, high], dtype))
    result = check(traces)
    assert result.clipped_samples == at_rails.sum() > 0
    assert result == check(traces, step=200) == check(traces, step=1)
    assert any(f"first: trace {at_rails.any(axis=1).argmax()}" in warning for warning in result.warnings)


def test_known_limits_find_a_single_clipped_sample(noise):
    noise[150, 7] = 6
    assert check(noise, limits=(-6, 6)).warnings == (
        "clipping: 1 sample at the converter's limits; first: trace 150",
    )
    assert check(noise, limits=(-7, 7)).warnings == ()


def test_failed_captures_repeats_and_nan(noise):
    noise[[50, 90]], noise[91] = 0, 1.5
    noise[[120, 199]] = noise[3]
    noise[60] = noise[4]
    noise[60, -1] += 1e-12  # nearly the same is not the same
    noise[77, 5], noise[78, 0] = np.nan, np.inf
    result = check(noise)
    assert (result.constant_traces, result.repeated_traces, result.non_finite_traces) == (3, 2, 2)
    for warning, end in zip(
        result.warnings, ("trace 77, sample 5 is NaN", "trace 50", "trace 120 equals trace 3"), strict=True
    ):
        assert warning.endswith(end)
    with pytest.raises(InputError, match="trace 77, sample 5 is NaN"):
        check(noise, strict=True)


def test_simulated_toggles_are_not_called_clipped(tmp_path):
    toggles = np.random.default_rng(0).integers(100, 200, (100, 30), dtype=np.uint16)
    toggles[:, 0] = 0
    for simulated in (True, False):
        with StoreWriter(tmp_path / str(simulated), provenance={"simulated": simulated}) as writer:
            writer.append(toggles)
        assert check_quality(open_traces(writer.path)).clipped_samples == (0 if simulated else 100)


@pytest.mark.parametrize(("limits", "clips"), [("0:600", True), ("-200:2000", False)])
def test_a_simulated_converter_can_clip(tmp_path, limits, clips):
    experiment = Experiment("accel", traces=20, noise=10, leakage=f"adc=8,range={limits}")
    with open_traces(capture(experiment, tmp_path / "set").path) as traces:
        assert bool(check_quality(traces).clipped_samples) == clips


def test_info_and_tvla_report_it(cli, tmp_path, noise):
    noise[5], noise[9] = 0, noise[8]
    np.save(tmp_path / "a.npy", noise.clip(max=2))
    np.save(tmp_path / "labels.npy", np.arange(200) % 2)
    tvla = ("tvla", tmp_path / "a.npy", "--labels", tmp_path / "labels.npy", "--out")
    for outcome in (cli("info", tmp_path / "a.npy"), cli(*tvla, tmp_path / "out")):
        for part in ("clipping", "failed capture; first: ", "a.npy, trace 9 equals trace 8"):
            assert part in outcome.out
    noise[33, 4] = np.nan
    np.save(tmp_path / "a.npy", noise)
    assert "a.npy, trace 33, sample 4 is NaN" in cli("info", tmp_path / "a.npy").out
    cli(*tvla, tmp_path / "again").assert_error(2, "a.npy, trace 33, sample 4 is NaN")


@pytest.mark.parametrize(
    ("fault", "code", "remedy"),
    [("overrange", "outliers", "tvla --exclude-outliers"), ("late", "misaligned", "tvla --align static")],
)
def test_info_names_the_traces_and_the_remedy(cli, tmp_path, fault, code, remedy):
    traces = np.resize([0.0, 60, 300, 60], 48) + np.random.default_rng(0).normal(0, 4, (300, 48))
    np.save(tmp_path / "sound.npy", traces)
    for index in (0, 217):
        traces[index] = np.roll(traces[index], 1) if fault == "late" else [9.9e37, *traces[index, 1:]]
    np.save(tmp_path / "bad.npy", traces)
    assert "found no outliers" in cli("info", tmp_path / "sound.npy").out
    text = cli("info", tmp_path / "bad.npy").out
    assert "traces 0 and 217" in text and remedy in text and "found no" not in text
    (found,) = cli("info", tmp_path / "bad.npy", "--json").json["quality"]["findings"]
    assert (found["code"], found["traces"]) == (code, [0, 217])
