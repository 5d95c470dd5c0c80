"""The screen finds each fault that could change a verdict, and is silent on sound traces."""

import doctest
import io
import pickle
from itertools import pairwise

import numpy as np
import pytest
from measurements import SOUND, between_samples, clocked, delayed, irregular, one_pulse, smooth
from scipy import signal

from slhlab import InputError
from slhlab.analysis import TTest, _kernels
from slhlab.analysis.alignment import Steadier, ordinary, small_jitter
from slhlab.analysis.screening import Aligner, Sample, Screen, find_outliers, screen
from slhlab.analysis.statistics.verdict import assess
from slhlab.traces import open_traces


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def screened(traces, labels=None, order=1, first=0):
    found = Screen(order)
    found.update(traces, first, labels)
    return found


def findings(*arguments):
    return {found.code: found for found in screened(*arguments).findings()}


def of_a_set(traces, labels=None):
    found = Screen(1, Sample.of(lambda start, stop: traces[start:stop], *traces.shape))
    found.update(traces, 0, labels)
    return {each.code: each for each in found.findings()}


def in_shards(traces, labels, edges):
    whole = Screen()
    for start, stop in pairwise([0, *edges, len(traces)]):
        whole.merge(pickle.loads(pickle.dumps(screened(traces[start:stop], labels[start:stop], first=start))))
    return whole


def verdict(traces, labels):
    test = TTest()
    test.update(traces, labels)
    return assess(test).verdict


@pytest.mark.parametrize("kind", SOUND)
def test_sound_traces_give_no_finding(rng, kind):
    for order, shape in ((1, (20, 50)), (1, (400, 20)), (2, (1500, 12)), (3, (150, 600))):
        assert findings(SOUND[kind](rng, shape), rng.integers(0, 2, shape[0]), order) == {}
    assert of_a_set(SOUND[kind](rng, (300, 200))) == {}


@pytest.mark.parametrize("share", [0.5, 0.03])
@pytest.mark.parametrize("blocked", [True, False])
@pytest.mark.parametrize("where", [slice(7, 8), slice(None)])
def test_a_strong_leak_is_no_fault(rng, share, blocked, where):
    labels = np.arange(600) >= 600 * share
    labels = labels if blocked else rng.permutation(labels)
    traces = rng.normal(size=(600, 40))
    traces[labels, where] += 500
    assert findings(traces, labels) == {}


def spoil(rng, traces, fault, rows):
    if fault == "overrange":
        traces[rows, 7] = 9.9e37 if traces.dtype.kind == "f" else 32767
    elif fault == "offset":
        traces[rows] -= 300
    elif fault == "garbage":
        traces[rows] = rng.integers(0, 2000, traces[rows].shape)
    else:
        traces[rows] = 0


@pytest.mark.parametrize("dtype", ["int16", "float32", "float64"])
@pytest.mark.parametrize("fault", ["overrange", "offset", "garbage", "zero"])
@pytest.mark.parametrize(
    "rows", [[0], [599], [0, 1, 2], [17, 230, 411], range(24), range(5, 600, 10)], ids=str
)
def test_outliers_are_named_wherever_they_are(rng, dtype, fault, rows):
    traces, labels = clocked(rng).astype(dtype), rng.integers(0, 2, 600)
    traces[labels == 1, 7] += 4
    spoil(rng, traces, fault, list(rows))
    (found,) = screened(traces, labels).findings()
    assert (found.code, found.traces, found.n_traces) == ("outliers", tuple(rows), len(rows))
    assert found.undermines("no-leak-detected") and not found.undermines("leak")
    left_out = [outlier.trace for outlier in find_outliers([(0, traces[:9]), (9, traces[9:])])]
    assert left_out == list(rows)
    assert verdict(np.delete(traces, left_out, 0), np.delete(labels, left_out)) == "leak"


@pytest.mark.parametrize("shape", [(12, 5), (40, 1), (100, 9001)])
def test_an_overrange_mark_in_any_shape_on_every_instruction_set(rng, monkeypatch, shape):
    traces = rng.normal(size=shape).astype(np.float32)
    traces[3, -1] = -9.9e37
    for path in _kernels.simd_paths():
        monkeypatch.setenv("SLHLAB_SIMD", path)
        assert f"Trace 3 holds -9.9e+37 at sample {shape[1] - 1}" in findings(traces)["outliers"].seen


def test_the_kernel_equals_numpy(rng):
    traces = rng.integers(0, 60_000, (5, 333)).astype(np.uint16)
    centre, weight = (rng.uniform(1, scale, 333).astype(np.float32) for scale in (60_000, 2))
    z = np.abs(traces - centre.astype(float)) * weight
    for path in _kernels.simd_paths():
        found = _kernels.deviations(traces, centre, weight, path)
        np.testing.assert_allclose(found.T, [z.mean(1), (z**2).mean(1), z.max(1), z.argmax(1)], 1e-5)


def test_an_outlier_counts_only_where_it_could_matter(rng):
    traces = rng.normal(size=(20_000, 20))
    traces[5000, 3] = 40
    assert [outlier.trace for outlier in find_outliers([(0, traces)])] == [5000]
    assert findings(traces) == {} and findings(traces, None, 2)["outliers"].traces == (5000,)


DELAYS = {
    "jitter": lambda rng, n: rng.choice([-1, 0, 1], n, p=[0.25, 0.5, 0.25]),
    "every 32nd": lambda rng, n: (np.arange(n) % 32 == 0).astype(int),
    "slip": lambda rng, n: (np.arange(n) > n // 2).astype(int),
    "first ones": lambda rng, n: -(np.arange(n) < 80).astype(int),
}


@pytest.mark.parametrize("pattern", [clocked, irregular, smooth, one_pulse])
@pytest.mark.parametrize("fault", DELAYS)
def test_misaligned_traces_are_named_and_static_alignment_mends_them(rng, pattern, fault):
    sound, labels, delays = pattern(rng), rng.integers(0, 2, 600), DELAYS[fault](rng, 600)
    edge = 4 + np.diff(sound.mean(axis=0))[4:-4].argmax()
    sound[labels == 1, edge] += 0.7 * sound[:, edge].std()
    traces = delayed(sound, delays)
    for whole in (screened(traces, labels), in_shards(traces, labels, [10, 100, 301, 450])):
        (found,) = whole.findings()
        assert (found.code, found.n_traces) == ("misaligned", np.count_nonzero(delays))
        assert found.traces == tuple(np.flatnonzero(delays)[:100])
        assert found.undermines_pass and not found.undermines_leak
    aligned, shifts = Aligner(traces[::9])(traces)
    assert np.ptp(shifts - delays) == 0
    assert verdict(aligned, labels) == "leak" and findings(aligned, labels) == {}


@pytest.mark.parametrize("elastic", [False, True])
def test_alignment_does_not_move_traces_by_chance(rng, elastic):
    noise, weak = rng.normal(size=(200, 300)), smooth(rng, 200, noise=40)
    assert Aligner(noise[:64], elastic=elastic).pattern is None
    assert np.mean((Aligner(weak[:64], elastic=elastic)(weak)[0] != weak).any(axis=1)) < 0.02


def test_wide_jitter(rng):
    traces = delayed(irregular(rng, length=1000), rng.integers(-40, 41, 600))
    assert findings(traces)["misaligned"].n_traces > 570


@pytest.mark.parametrize("fault", ["overrange", "offset", "garbage", "zero"])
def test_a_set_that_begins_with_bad_traces(rng, fault):
    traces = clocked(rng)
    spoil(rng, traces, fault, list(range(90)))
    assert of_a_set(traces)["outliers"].traces == tuple(range(90))


@pytest.mark.parametrize("share", [0.02, 0.1, 0.25])
@pytest.mark.parametrize("size", [40, 300])
def test_many_wild_values_do_not_mask_each_other(rng, share, size):
    traces, rows = rng.normal(size=(400, 30)), np.sort(rng.choice(400, int(400 * share), replace=False))
    traces[rows, 11:14] += size
    assert of_a_set(traces)["outliers"].traces == tuple(rows)


def test_a_slip_far_beyond_the_window(rng):
    found = of_a_set(delayed(irregular(rng, length=2000), 450 * (np.arange(600) >= 330)))["misaligned"]
    assert "up to 450 samples" in found.seen and "static" in found.remedy and min(found.traces) >= 330


@pytest.mark.parametrize("start", [150, 1200])
def test_a_delay_inside_the_traces_needs_elastic_alignment(rng, start):
    traces = irregular(rng, length=1500)
    traces[:, start:] = delayed(traces, rng.integers(0, 4, 600))[:, start:]
    assert "--align elastic" in of_a_set(traces)["misaligned"].remedy


@pytest.mark.parametrize("jitter", [0.2, 0.4])
def test_jitter_by_fractions_of_a_sample_is_measured_and_undone(rng, jitter):
    traces = between_samples(rng, jitter)
    assert "of a sample" in of_a_set(traces)["misaligned"].seen
    assert small_jitter(ordinary(traces)[1]).samples == pytest.approx(jitter / 3**0.5, rel=0.1)
    steadied = Steadier(traces[:64])(traces)[0]
    assert steadied.std(axis=0).max() < 1.4 and of_a_set(steadied) == {}


def test_shifts_that_cannot_matter_give_no_finding(rng):
    assert findings(delayed(smooth(rng, noise=40), DELAYS["every 32nd"](rng, 600))) == {}
    assert of_a_set(between_samples(rng, 0.3, noise=20)) == {}


def test_real_captures_give_no_finding(test_data):
    """One of them has a clock that jitters by half a sample."""
    for name in (
        "cw/Tutorial_B5.cwp",
        "otsca/ci_opentitan_simple_kmac_data",
        "ets/test.ets",
        "lecroy/pulse_sequence.trc",
        "trs/90x500xfloat.trs",
    ):
        with open_traces(test_data / "traces" / name) as traces:
            assert of_a_set(traces.read()) == {} == findings(traces.read())


def test_a_delay_that_follows_the_class_is_a_leak_unless_the_classes_are_in_blocks(rng):
    blocks = np.arange(600) >= 300
    for labels, doubted in ((blocks, True), (rng.permutation(blocks), False)):
        assert findings(delayed(clocked(rng), labels * 1), labels)["misaligned"].undermines_leak == doubted


DRIFTS = {
    "ramp": lambda rng, time: 1.5 * time,
    "warming": lambda rng, time: 4 * np.exp(-8 * time),
    "step": lambda rng, time: 2.0 * (time > 0.7),
    "walk": lambda rng, time: rng.normal(0, 0.15, len(time)).cumsum(),
}


@pytest.mark.parametrize("kind", DRIFTS)
@pytest.mark.parametrize("where", [slice(None), slice(11, 12)])
def test_drift_is_a_fault_only_with_the_classes_in_runs(rng, kind, where):
    traces, index = rng.normal(size=(1000, 30)), np.arange(1000)
    traces[:, where] += DRIFTS[kind](rng, index / 1000)[:, None]
    for labels in (index >= 500, index >= 850, index // 250 % 2):
        assert findings(traces, labels)["drift"].undermines("leak")
    for labels in (rng.integers(0, 2, 1000), index % 2, index // 8 % 2):
        assert "drift" not in findings(traces, labels)


def test_a_ramp_that_only_just_makes_a_leak_is_mostly_caught_and_a_step_is_not(rng):
    labels, ramp = np.arange(800) >= 400, np.linspace(0, 1, 800)
    for change, expected in ((ramp, range(36, 41)), (0.5 * labels, range(4))):
        sets = rng.normal(size=(40, 800, 20)) + np.outer(change, np.arange(20) == 3)
        assert sum("drift" in findings(traces, labels) for traces in sets) in expected


def test_brief_drift_with_short_runs(rng):
    wander = signal.lfilter([0.15], [1, -0.98], rng.normal(size=20_000))
    traces = rng.normal(size=(20_000, 10)) + wander[:, None]
    assert findings(traces, np.arange(20_000) // 100 % 2)["drift"].undermines_leak


def test_a_drift_of_the_noise_matters_from_order_2(rng):
    traces, labels = rng.normal(size=(2000, 20)) * np.linspace(1, 2, 2000)[:, None], np.arange(2000) >= 1000
    assert findings(traces, labels) == {} and findings(traces, labels, 2)["drift"].undermines_leak


def test_a_leak_far_beyond_the_drift_stands(rng):
    traces, labels = rng.normal(size=(1000, 30)), np.arange(1000) >= 500
    traces[labels, 4] += 20
    assert findings(traces, labels) == {}
    assert not findings(traces + np.linspace(0, 0.5, 1000)[:, None], labels)["drift"].undermines_leak


def faulty(rng):
    traces = delayed(clocked(rng), DELAYS["every 32nd"](rng, 600)) + np.linspace(0, 9, 600)[:, None]
    traces[[3, 400], 9] = 9.9e37
    return traces, np.arange(600) >= 300


@pytest.mark.parametrize("stop", [0, 5, 64, 333])
def test_blocks_shards_and_checkpoints_change_nothing(rng, stop):
    traces, labels = faulty(rng)
    expected = screened(traces, labels).findings()
    assert [found.code for found in expected] == ["outliers", "misaligned", "drift"]
    first, file = screened(traces[:stop], labels[:stop]), io.BytesIO()
    first.findings()
    np.savez(file, **first.state())
    resumed = Screen()
    resumed.restore(dict(np.load(io.BytesIO(file.getvalue()), allow_pickle=False)))
    for start in range(stop, 600, 7):
        resumed.update(traces[start : start + 7], start, labels[start : start + 7])
    assert resumed.findings() == expected
    assert in_shards(traces, labels, [stop, 340, 341, 500]).findings() == expected


def test_memory_stays_flat_and_rare_traces_are_still_named(rng):
    whole, sizes = Screen(), []
    for first in range(0, 160_000, 16_000):
        traces = delayed(clocked(rng, 16_000, 16), DELAYS["every 32nd"](rng, 16_000))
        traces[77, 5] = 1e9 if first == 16_000 else traces[77, 5]
        whole.update(traces, first, rng.integers(0, 2, 16_000))
        sizes.append(sum(array.nbytes for array in whole.state().values()))
    assert max(sizes) < 4 << 20
    outliers, misaligned = whole.findings()
    assert outliers.traces == (16_077,) and misaligned.traces == tuple(range(0, 3200, 32))
    assert misaligned.n_traces == pytest.approx(5000, rel=0.15) and "about" in misaligned.seen


def test_traces_that_are_not_finite_are_passed_over(rng):
    traces = clocked(rng)
    traces[[2, 300], 4], traces[[5, 301], 9] = np.nan, np.inf
    assert findings(traces, np.arange(600) % 2) == {} == findings(np.full((99, 9), np.nan))


def test_misuse_is_refused(rng):
    for n in (3, 100):
        with pytest.raises(InputError, match="earlier ones had 48"):
            screened(clocked(rng, n)).update(np.zeros((1, 5)), n)
    with pytest.raises(InputError, match="newer slhlab"):
        Screen().restore(Screen().state() | {"version": np.array(3)})


def test_the_example_in_the_docstring():
    assert doctest.testmod(screen) == (0, 5)
