"""Cropping, filtering, resampling, summing and aligning, against NumPy and known signals."""

import tracemalloc

import numpy as np
import pytest

from slhlab.capture import Preparation, Prepared
from slhlab.capture.leakage_model import Leakage
from slhlab.traces import convert, open_traces

TIME = np.arange(600)


def prepared(cli, folder, traces, *options):
    np.save(folder / "in.npy", traces)
    outcome = cli("convert", folder / "in.npy", folder / "out.zarr", "--force", *options)
    assert outcome.status == 0, outcome.err
    with open_traces(folder / "out.zarr") as out:
        return out.read(), out.attributes["provenance"]["prepared"]


def test_cropping_keeps_the_codes_and_is_recorded(cli, tmp_path):
    traces = np.random.default_rng(0).integers(-99, 99, (7, 600)).astype(np.int8)
    out, steps = prepared(cli, tmp_path, traces, "--samples", "10:25")
    assert np.array_equal(out, traces[:, 10:25]) and (out.dtype, steps) == (np.int8, [{"samples": "10:25"}])


def test_a_band_passes_its_tone_in_phase(cli, tmp_path):
    slow, wanted, fast = (np.sin(2 * np.pi * f * TIME) for f in (0.004, 0.1, 0.4))
    out, _ = prepared(cli, tmp_path, np.tile(5 + slow + wanted + fast, (3, 1)), "--band-pass", "0.05:0.2")
    assert out[0, 100:500] == pytest.approx(wanted[100:500], abs=0.01)


def test_resampling_lets_nothing_fold_back(cli, tmp_path):
    wanted, aliased = (np.sin(2 * np.pi * f * TIME) for f in (0.02, 0.26))
    out, _ = prepared(cli, tmp_path, np.tile(wanted + aliased, (3, 1)), "--resample", "1/4")
    assert out[0, 15:-15] == pytest.approx(wanted[::4][15:-15], abs=0.01)


@pytest.mark.parametrize("period", [4, 2.5])
def test_cycles_are_summed_even_if_they_split_a_sample(cli, tmp_path, period):
    traces = np.random.default_rng(0).integers(0, 255, (5, 600)).astype(np.uint8)
    out, _ = prepared(cli, tmp_path, traces, "--sum-cycles", period)
    assert np.array_equal(out, (np.repeat(traces, 2, axis=1) / 2).reshape(5, -1, int(2 * period)).sum(axis=2))


def test_alignment_to_another_set_finds_fractions_of_a_sample(cli, tmp_path):
    random = np.random.default_rng(1)
    rates, phases = random.uniform(0.02, 0.15, (2, 30, 1, 1)) * np.array([2 * np.pi, 50])[:, None, None, None]

    def capture(delays):
        return np.sin(rates * (TIME - delays[:, None]) + phases).sum(axis=0) + random.normal(
            0, 0.02, (200, 600)
        )

    np.save(tmp_path / "other.npy", reference := capture(np.full(200, 0.3)))
    late = capture(11 + random.uniform(-3, 3, 200))
    out, _ = prepared(cli, tmp_path, late, "--align", "static", "--align-to", tmp_path / "other.npy")
    errors = (out - reference.mean(axis=0))[:, 30:-30]
    assert errors.std() < 0.1 * np.diff(reference).std()  # as from a tenth of a sample


def test_tvla_takes_the_same_steps(cli, tmp_path, no_plots):
    random = np.random.default_rng(2)
    labels, traces = random.integers(0, 2, 400), random.normal(0, 1, (400, 600))
    traces[:, 300:320] += 0.2 * labels[:, None]
    np.savez(tmp_path / "set.npz", traces=traces, labels=labels)
    command = ("tvla", tmp_path / "set.npz", "--json", "--out")
    assert cli(*command, tmp_path / "a").json["verdict"] != "leak"
    result = cli(*command, tmp_path / "b", "--samples", "100:600", "--sum-cycles", 20).json
    assert (result["verdict"], result["argmax"], result["settings"]["sum_cycles"]) == ("leak", 10, 20)


@pytest.mark.parametrize(("leak", "verdict"), [(12, "leak"), (0, "no-leak-detected")])
def test_tvla_sums_the_cycles_of_a_recovered_clock(cli, tmp_path, no_plots, leak, verdict):
    random = np.random.default_rng(3)
    labels = random.integers(0, 2, 500)
    work = random.uniform(10, 800, 150) + random.normal(0, 10, (500, 150))
    work[:, 90] += leak * labels
    chain = Leakage.parse("samples=4,low-pass=0.5,jitter=0.02,trigger=3")
    np.savez(tmp_path / "set.npz", traces=chain.measure(work, np.arange(500, dtype="u8"), 5), labels=labels)
    command = ("tvla", tmp_path / "set.npz", "--json", "--align", "elastic", "--sum-cycles")
    result = cli(*command, 4, "--out", tmp_path / "a").json
    assert result["verdict"] == verdict and "no clock" not in str(result["warnings"]), result["doubts"]
    assert "no clock of 5.5 samples" in str(cli(*command, 5.5, "--out", tmp_path / "b").json["warnings"])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--samples", "0:601"], "600"),
        (["--band-pass", "0.3:0.1"], "0 to 0.5"),
        (["--band-pass", "1MHz:5MHz"], "sample rate"),
        (["--band-pass", "fast"], "LOW:HIGH"),
        (["--resample", "0"], "ratio"),
        (["--sum-cycles", "nan"], "at least 1"),
        (["--sum-cycles", "601"], "less than one cycle"),
        (["--align-to", "x"], "needs --align"),
    ],
)
def test_bad_steps_are_refused(cli, tmp_path, options, cause):
    np.save(tmp_path / "in.npy", np.ones((3, 600)))
    cli("convert", tmp_path / "in.npy", tmp_path / "out.npy", *options).assert_error(2, cause)
    assert not (tmp_path / "out.npy").exists()


def test_memory_does_not_follow_the_traces(tmp_path):
    peaks, steps = [], Preparation(band_pass="0.01:0.2", resample="1/2", sum_cycles=2)
    for count in (4, 2000, 20000):
        np.save(tmp_path / "in.npy", np.random.default_rng(0).integers(0, 99, (count, 2000), np.int16))
        with open_traces(tmp_path / "in.npy") as traces:
            tracemalloc.start()
            convert(Prepared(traces, steps), tmp_path / f"{count}.npy")
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]
