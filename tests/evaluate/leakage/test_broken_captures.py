"""Each kind of broken capture gets its own doubt, stored or live, and the doubt's remedy works."""

from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np
import pytest
from measurements import clocked, delayed, irregular

from slhlab.campaign import Execution, tvla, tvla_on_set
from slhlab.capture import Experiment, Source
from slhlab.capture.preparing import Preparation
from slhlab.traces import open_traces

N = 600
INDEX = np.arange(N)
LATE = (INDEX >= N // 2)[:, None]
PEAK = int(irregular(np.random.default_rng(0), 1, 100, 0).argmax())

pytestmark = pytest.mark.usefixtures("no_plots")


@pytest.fixture
def rng():
    return np.random.default_rng(1)


@pytest.fixture
def run(tmp_path):
    def run(traces, labels, **options):
        name = tmp_path / str(len(list(tmp_path.iterdir())))
        np.save(name, traces)
        with open_traces(name.with_suffix(".npy")) as opened:
            return tvla_on_set(opened, name, labels, workers=1, **options)

    return run


def codes(result):
    return [doubt.code for doubt in result.doubts]


def device(rng, labels, leak=0.0, noise=10):
    traces = irregular(rng, len(labels), 100, noise)
    traces[:, PEAK] += leak * noise * labels
    return traces


BROKEN = {
    "zeros": ("blank-traces", lambda rng, x: np.where(LATE, 0, x)),
    "mostly stuck": ("blank-traces", lambda rng, x: np.where(INDEX[:, None] % 2, 512, x)),
    "cut short": ("blank-traces", lambda rng, x: np.where(LATE & (np.arange(100) > 60), 0, x - 500)),
    "probe off": ("gain", lambda rng, x: np.where(LATE, rng.normal(500, 10, x.shape), x)),
    "gain": ("gain", lambda rng, x: np.where(LATE, 1.1 * x, x)),
    "clipped above": ("clipped", lambda rng, x: np.minimum(x, x[:, PEAK].mean() - 10)),
    "clipped below": ("clipped", lambda rng, x: np.maximum(x, 460)),
    "jitter": ("misaligned", lambda rng, x: delayed(x, rng.integers(-4, 5, N)) + rng.normal(0, 35, x.shape)),
    "stale": ("repeated-traces", lambda rng, x: x[INDEX // 2 * 2]),
}


@pytest.mark.parametrize(
    ("kind", "dtype"), list(zip(BROKEN, 3 * ["int16", "float32", "float64"], strict=True))
)
def test_a_stored_set(run, rng, kind, dtype):
    labels, (code, spoil) = rng.integers(0, 2, N), BROKEN[kind]
    result = run(spoil(rng, device(rng, labels)).astype(dtype), labels)
    assert (result.verdict, codes(result)) == ("inconclusive", [code])


@dataclass
class Replay:
    """A backend, and its own device, that hands out the rows of an array."""

    traces: np.ndarray
    name = "replay"
    simulated = False
    dtype = np.dtype(float)
    n_samples = 100

    def identity(self):
        return {"backend": self.name}

    provenance = identity

    def open(self):
        return nullcontext(self)

    def acquire(self, inputs, advance):
        return self.traces[[each.number % N for each in inputs]]


def campaign(traces, out, n=N):
    return tvla(Source(Experiment("accel", traces=n, window="key-load"), Replay(traces)), out, Execution(1))


@pytest.mark.parametrize("kind", ["zeros", "probe off", "clipped above", "jitter", "stale"])
def test_a_live_capture(tmp_path, rng, kind):
    code, spoil = BROKEN[kind]
    assert code in codes(campaign(spoil(rng, device(rng, 0 * INDEX)), tmp_path))


def test_an_instrument_that_records_only_noise(tmp_path, rng):
    assert "no-signal" in codes(campaign(rng.normal(500, 10, (N, 100)), tmp_path))


def test_what_an_older_checkpoint_cannot_tell_does_not_count_as_seen(tmp_path, rng):
    traces = device(rng, 0 * INDEX)
    assert "unscreened" not in codes(campaign(traces, tmp_path, 300))
    with np.load(tmp_path / "checkpoint.npz") as file:
        later = ("screen.reservoir.", "screen.clipping.", "screen.ledger.gain", "screen.ledger.digest")
        state = {name: file[name] for name in file.files if not name.startswith(later)}
    np.savez(tmp_path / "checkpoint.npz", **state | {"screen.version": np.array(1)})
    for n in (300, N):
        result = campaign(traces, tmp_path, n)
        (doubt,) = (each for each in result.doubts if each.code == "unscreened")
        assert result.assessment.n_traces == n and f"the first 300 of {n}" in doubt.seen


def test_leaving_out_the_traces_without_a_pattern_recovers_the_leak(run, rng):
    labels = rng.integers(0, 2, N)
    traces = device(rng, labels, 0.9)
    traces[480:] = rng.normal(500, 10, (120, 100))
    (doubt,) = run(traces, labels).doubts
    assert (doubt.code, doubt.traces[0]) == ("outliers", 480) and "--exclude-outliers" in doubt.remedy
    assert run(traces, labels, exclude_outliers=True).verdict == "leak"


def test_the_few_sound_traces_of_a_failed_capture_are_no_outliers(run, rng):
    labels = rng.integers(0, 2, N)
    traces = device(rng, labels, 0.9, noise=3)
    traces[30:] = rng.normal(500, 3, (N - 30, 100))
    for exclude in (False, True):
        assert codes(run(traces, labels, exclude_outliers=exclude)) == ["gain"]


def test_alignment_recovers_a_leak_from_jitter_under_noise(run, rng):
    labels = rng.integers(0, 2, N)
    traces = delayed(device(rng, labels, 1, noise=33), rng.integers(-5, 6, N))
    assert "--align static" in run(traces, labels).doubts[0].remedy
    assert run(traces, labels, align="static").verdict == "leak"


def test_alignment_on_a_bare_clock_cannot_tell_its_cycles_apart(run, rng):
    traces = np.array([np.roll(each, rng.integers(-6, 7)) for each in clocked(rng, N, 200, 20)])
    (doubt,) = run(traces, rng.integers(0, 2, N), align="static").doubts
    assert "shifted by 4 samples more" in doubt.seen


def test_a_filter_does_not_hide_clipping(run, rng):
    labels = rng.integers(0, 2, N)
    traces = np.minimum(device(rng, labels), 540)
    assert codes(run(traces, labels, preparation=Preparation(band_pass=":0.3"))) == ["clipped"]


def test_padding_is_no_clipping(run, rng):
    labels = rng.integers(0, 2, N)
    assert run(np.pad(device(rng, labels), ((0, 0), (0, 20))), labels).verdict == "no-leak-detected"


def test_copies_make_no_leak_and_leave_a_strong_one_standing(run, rng):
    labels = rng.integers(0, 2, N)
    copied = rng.permutation(INDEX % 60)
    result = run(device(rng, labels)[copied], labels[copied])
    assert result.assessment.n_over and "repeated-traces" in codes(result)
    assert run(device(rng, labels, 8)[copied], labels[copied]).verdict == "leak"


def test_a_small_set_can_leak_and_cannot_pass(run, rng):
    labels = np.arange(24) % 2
    (doubt,) = run(device(rng, labels, 2), labels).doubts
    assert doubt.code == "few-traces" and run(device(rng, labels, 9), labels).verdict == "leak"
    labels = np.arange(2 * int(doubt.remedy.split()[3])) % 2
    assert run(device(rng, labels), labels).verdict == "no-leak-detected"


@pytest.mark.parametrize(
    ("change", "order"),
    [
        (lambda x: x + 6, 1),
        (lambda x: x - 300, 1),
        (lambda x: 500 + 1.3 * (x - 500), 1),
        (lambda x: 2 * x, 2),
    ],
    ids=["offset", "large offset", "gain", "noise"],
)
def test_two_runs_make_no_leak(run, rng, change, order):
    labels = LATE[:, 0]
    traces = device(rng, labels)
    traces[labels] = change(traces[labels])
    assert "not-interleaved" in codes(run(traces, labels, order=order))


def test_a_leak_that_no_offset_explains_stands_between_two_runs(run, rng):
    assert run(device(rng, LATE[:, 0], 3) + 6 * LATE, LATE[:, 0]).verdict == "leak"


def test_classes_that_only_lean_towards_two_runs(run, rng):
    labels = LATE[:, 0] ^ (rng.random(N) < 0.25)
    assert run(device(rng, labels) + 20 * LATE, labels).verdict == "inconclusive"


def test_higher_criticism_allows_for_samples_that_move_together(run, rng):
    labels = INDEX % 2
    levels = rng.normal(size=N)
    levels += (0.25 - levels[1::2].mean() + levels[::2].mean()) * labels  # a t of 3, as chance can give it
    result = run(rng.normal(size=(N, 2000)) + 0.5 * levels[:, None], labels)
    assert (result.verdict, result.warnings) == ("no-leak-detected", [])


def test_higher_criticism_is_silent_on_real_traces(run, rng, test_data):
    for name in ("cw/Tutorial_B5.cwp", "otsca/ci_opentitan_simple_kmac_data"):
        with open_traces(test_data / "traces" / name) as opened:
            traces = opened.read()
        for _ in range(5):
            assert "Higher Criticism" not in str(run(traces, rng.permutation(50) % 2).warnings)


def test_the_rare_branches_of_a_sound_device_are_no_outliers(cli, run, tmp_path):
    options = "--target accel --schedule random-vs-random --noise 1 --traces 600 --workers 1"
    assert cli("capture", *options.split(), "--out", tmp_path / "set.zarr").status == 0
    with open_traces(tmp_path / "set.zarr") as opened:
        assert run(opened.read(), opened.field("labels")).verdict == "no-leak-detected"
