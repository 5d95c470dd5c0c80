"""The variants of the leakage model, and the alignment that undoes their jitter."""

import numpy as np
import pytest

from slhlab import InputError
from slhlab.campaign import align, capture, tvla, tvla_on_set
from slhlab.capture import Experiment, Schedule, Source
from slhlab.capture.leakage_model import Leakage
from slhlab.sim import Recorder
from slhlab.traces import open_traces

pytestmark = pytest.mark.usefixtures("no_plots")

KEYS = np.arange(400, dtype=np.uint64)


def acquire(leakage, indices=range(2), **settings):
    source = Source(Experiment("accel", leakage=leakage, **settings))
    with source.backend.open() as device:
        return source.acquire(device, indices).traces


def test_weight_and_gains_equal_a_direct_count():
    recorder, given = Recorder("accel", "shake-128f", "0:2200"), Schedule(Experiment("accel"))[0]
    weight, toggles = np.zeros(2200), np.zeros(2199)
    for group in recorder.groups:
        gain = 0 if group == "hash.keccak.pk_seed" else 2.5 if group.startswith("hash.keccak") else 1
        registers = [register for register in recorder.registers if register.group == group]
        values = recorder.record_values(given.key_load, given.message, given.opt_rand, registers)
        weight += gain * np.unpackbits(values, axis=1).sum(axis=1)
        toggles += gain * np.unpackbits(values[1:] ^ values[:-1], axis=1).sum(axis=1)
    gains = "gain.hash.keccak=2.5,gain.hash.keccak.pk_seed=0"
    assert (acquire(f"weight,{gains}", window="0:2200")[0] == weight).all()
    assert (acquire(gains, window="0:2200")[0, 1:] == toggles).all()


def test_the_filter_has_its_corner_where_it_is_asked_for():
    impulse = np.zeros((1, 400))
    impulse[0, 0] = 7
    response = Leakage.parse("samples=16,low-pass=0.25").measure(impulse, KEYS[:1], 0)[0]
    spectrum = np.abs(np.fft.rfft(response))
    assert response[0] == 7 and spectrum[100] / spectrum[0] == pytest.approx(0.5**0.5, rel=0.01)


def test_the_adc_rounds_and_clips_after_the_noise():
    model = Leakage.parse("adc=3,range=10:80")
    assert model.measure(np.array([[0, 14, 16, 74, 76, 900]]), KEYS[:1], 0).tolist() == [[0, 0, 1, 6, 7, 7]]
    assert len(np.unique(model.measure(np.full((1, 999), 40), KEYS[:1], 30))) == 8


def test_jitter_has_its_spread_and_keeps_the_charge():
    edges = np.zeros((400, 1000))
    edges[:, 400] = 1
    for text, spread in (("jitter=0.1", 2), ("trigger=3", 3), ("jitter=0.2,trigger=3", 5)):
        traces = Leakage.parse(f"samples=2,{text}").measure(edges, KEYS, 0)
        np.testing.assert_allclose(traces.sum(axis=1), 1, rtol=1e-6)
        assert (traces @ np.arange(2000) / 2).std() == pytest.approx(spread, rel=0.12)


def test_a_trace_depends_on_its_number_alone_and_the_plain_model_stays_as_it_is():
    text = "samples=3,low-pass=0.4,jitter=0.02,adc=10,range=0:3000"
    assert (acquire(text, range(5), noise=4)[3:] == acquire(text, range(3, 5), noise=4)).all()
    assert (acquire("samples=2")[:, ::2] == acquire(None)).all()
    assert Experiment("cpu", leakage=" Toggles, samples=1").conditions() == Experiment("cpu").conditions()
    model = Leakage.parse(f"gain.cpu=0.1, weight ,{text}")
    assert Leakage.parse(str(model)) == model


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("power", "unknown leakage setting"),
        ("samples=2.5", "whole number from 1 to 64"),
        ("jitter=nan", "from 0 to 0.25"),
        ("weight,toggles", "contradicts"),
        ("adc=8", "both its bits and its range"),
        ("adc=8,range=5:5", "empty"),
        ("gain.cpu=-1", "from 0"),
        ("gain.has=2", "no register group 'has'"),
    ],
)
def test_bad_models_are_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        acquire(text)


def test_clipping_hides_a_leak_and_is_reported(tmp_path):
    def run(top):
        experiment = Experiment("accel", traces=200, leakage=f"samples=2,low-pass=2,adc=8,range=-20:{top}")
        return tvla(experiment, tmp_path / str(top))

    clipped, whole = run(300), run(2000)
    assert clipped.verdict == "inconclusive" and "ends of the ADC's range" in clipped.doubts[0].seen
    leak = whole.assessment.leaks[0]
    assert not any("ADC" in warning for warning in whole.warnings)
    assert leak.details["cycle"] == leak.peak // 2 and leak.details["operation"]["keccak_round"] == 1


@pytest.mark.parametrize(("method", "jitter"), [("static", "trigger=6"), ("elastic", "jitter=0.1")])
def test_alignment_brings_back_a_leak_that_jitter_hid(method, jitter, tmp_path):
    leakage = f"samples=8,low-pass=0.2,{jitter}"
    capture(Experiment("accel", traces=600, window="1500:1900", leakage=leakage), tmp_path / "raw")
    with open_traces(tmp_path / "raw") as raw:
        assert tvla_on_set(raw, tmp_path / "before").verdict == "inconclusive"
        assert align(raw, tmp_path / "aligned", method, 300 if method == "static" else 70).n_at_limit < 5
        with pytest.raises(InputError, match="already exists"):
            align(raw, tmp_path / "aligned")
        with open_traces(tmp_path / "aligned") as aligned:
            assert (aligned.field("sk_seed") == raw.field("sk_seed")).all()
            result = tvla_on_set(aligned, tmp_path / "after")
            unrelated = tvla_on_set(aligned, tmp_path / "control", raw.field("message")[:, 0] & 1)
    assert result.verdict == "leak" and result.assessment.leaks[0].details["operation"]["keccak_round"] == 1
    assert not unrelated.assessment.n_over
