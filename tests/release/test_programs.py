"""What the second release's docs show in prose and tables, and what their programs read from results."""

import pkgutil
import shutil
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from release.outputs import SMALL
from scipy import stats

from slhlab import campaign, faults, slhdsa
from slhlab.analysis import plan
from slhlab.campaign import Execution, lessons
from slhlab.campaign.faults import SignatureCheck, sweep
from slhlab.capture import Experiment, Source
from slhlab.capture.bench import Bench
from slhlab.sim import Recorder
from slhlab.traces import StoreWriter, check_quality, load_labels, open_traces

ONE = Execution(workers=1)


@pytest.fixture(autouse=True)
def examples(manual, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(manual / "examples", tmp_path / "examples"))


@pytest.mark.parametrize(
    "name",
    [
        *("InputError", "ToolError", "analysis.TTest", "capture.Backend", "capture.Device", "sim.Signer"),
        *("slhdsa.reference", "slhdsa.code_paths", "campaign.stored.load_stored"),
    ],
)
def test_a_name_of_the_prose_exists(name):
    assert pkgutil.resolve_name(f"slhlab.{name}")


class OwnBackend:
    """A Backend and its Device. Sample 3 leaks a byte of SK.seed."""

    name, simulated, n_samples, dtype = "own", False, 32, np.dtype(np.uint16)

    def identity(self):
        return {"probe": "A"}

    def provenance(self):
        return {"serial": "17"}

    def open(self):
        return nullcontext(self)

    def acquire(self, inputs, advance):
        traces = np.array([list(each.message) for each in inputs], self.dtype)
        traces[:, 3] += np.array([each.sk_seed[0] for each in inputs], self.dtype)
        advance(len(inputs))
        return traces


def test_an_own_backend(no_plots):
    source = Source(Experiment("accel", traces=400), OwnBackend())
    live = campaign.tvla(source, "live", ONE)
    with open_traces(campaign.capture(source, "set.zarr").path) as traces:
        labels = load_labels(traces)
        stored = campaign.tvla_on_set(traces, "stored", labels)
        samples = traces.read(0, traces.n_traces).astype(float)
    expected = stats.ttest_ind(samples[labels == 0], samples[labels == 1], equal_var=False).statistic
    for result in (live, stored):
        np.testing.assert_allclose(result.assessment.t, expected)
        assert (result.verdict, result.assessment.max_abs_t) == ("leak", pytest.approx(abs(expected[3])))
        found = result.to_dict()
        assert (found["simulated"], found["provenance"]["backend"]) == (False, "own")
        assert found["provenance"]["serial"] == "17"


def test_an_own_store_is_checked_and_aligned():
    waves = np.random.default_rng(0).normal(size=(20, 50)) + 9 * np.sin(np.arange(50) ** 2)
    with StoreWriter("mine.zarr", settings={"gain_db": 25}) as store:
        for index in range(store.n_traces, 20):
            store.append([waves[index]], labels=[index % 2], fields={"key": [bytes([index])]})
    with open_traces("mine.zarr") as traces:
        assert all(isinstance(each, str) for each in check_quality(traces).warnings)
        assert Path(campaign.align(traces, "aligned.zarr", max_shift=3).path).exists()


def test_what_is_read_from_a_t_test():
    experiment = Experiment("accel", traces=200, window="1700:1800", backend="model")
    result = campaign.tvla(experiment, "tvla", ONE)
    assert result.noise_sweep[0].hidden_at > 0
    assert "Keccak" in result.report().section("Leaks")._repr_html_()
    assert campaign.tvla_with_keys(replace(experiment, traces=50), 2, "keys").overview
    assert 0 < plan(traces=10_000, n_samples=1_000).effect < 1
    assert not replace(Experiment("masked"), masks=False, params="shake-192f", window="0:500", noise=20).masks
    first = next(
        call for call in Recorder("accel", "shake-128f", "first-prf").hash_calls() if call.function == "PRF"
    )
    assert (first.address.type.name, first.start > 0) == ("FORS_PRF", True)


@pytest.mark.parametrize(
    "options",
    [
        {"order": 2},
        {"test": campaign.BivariateTest("0:8")},
        {"test": campaign.SpecificTest("prf-output")},
        {"test": campaign.FlipFlopTest("hash.sk_seed")},
    ],
    ids=["order", "bivariate", "specific", "flip-flops"],
)
def test_each_leakage_test(options, no_plots):
    window = "first-prf" if isinstance(options.get("test"), campaign.SpecificTest) else "0:20"
    result = campaign.tvla(Experiment("accel", traces=100, window=window), "out", ONE, **options)
    assert result.to_dict()["n_traces"] == 100


def test_the_checks_of_the_lessons():
    glitchy = Experiment("rtl/glitchy_and.toml")
    found = campaign.ProbingCheck(glitchy, sized=True, usual_window=True).run(Path("probe"), ONE)
    assert found.verdict.text == "Leak" and found.summary and all(found.remarks())
    values = campaign.ProbingCheck(replace(glitchy, traces=1024), order=2, model="values").run(
        Path("two"), ONE
    )
    assert values.to_dict()["settings"].items() >= {("order", 2), ("model", "values")}
    timing = campaign.TimingCheck(Experiment("rtl/multiplier.toml", traces=20)).run(Path("timing"), ONE)
    assert timing.to_dict()["verdict"] == "leak"
    only_timing = campaign.Plan(target="rtl/multiplier.toml", skip=["leakage", "recovery", "faults"])
    assert campaign.evaluate(only_timing, "evaluation").to_dict()["verdict"] == "leak"


def test_what_is_read_from_faults():
    request = faults.Request.from_seed(slhdsa.get_params("shake-128f"), seed=0)
    replay = faults.HashTarget(request).inject("wots-step:layer=20,leaf=3,chain=5,step=7,bit=9")
    grade, signed = replay.injection.grade, slhdsa.encode_message(replay.message)
    assert (str(grade.outcome), grade.reuse.log2_probability < 0) == ("exploitable-valid", True)
    right, wrong = (
        lessons.signed_digits(replay.key, signed, each) for each in (replay.fault_free, replay.output)
    )
    assert list(right[grade.reuse.key]) != list(wrong[grade.reuse.key])
    assert request.key.public_key == replay.key

    result = sweep([faults.HashSource(SMALL, name) for name in ("none", "verify")], "sweep", injections=20)
    assert result["verify"].totals["exploitable"] > 0
    assert result.report().section("Where the faults struck")


def test_what_is_read_from_forgeries():
    key, message = slhdsa.keygen(SMALL, seed=bytes(48)), slhdsa.encode_message(b"never signed")
    attempt = faults.forge(key.public_key, faults.FaultedSigner(key, "verify"), message, 60)
    assert slhdsa.verify(key.public_key, b"never signed", attempt.signature)
    device, folder = faults.FaultedSigner(key), Path("glitched")
    folder.mkdir()
    for i in range(60):
        (folder / f"{i}.msg").write_bytes(b"order %d" % i)
        (folder / f"{i}.sig").write_bytes(device(slhdsa.encode_message(b"order %d" % i)))
    result = SignatureCheck(folder, key.public_key, forge=message, secret=key).answer()
    assert result.summary and "log2_work" in result.to_dict()["keys"][0]
    assert slhdsa.verify(key.public_key, b"never signed", SignatureCheck.forgery(result))


RTL = """name = "every key"
[rtl]
top = "multiplier"
sources = ["multi*.v"]
clock = ["clk"]
driver = "every.py"
secret = { a = 16 }
public = { b = 16 }
include = ["."]
library_dirs = ["."]
defines = ["ONE", "TWO=2"]
parameters = {}
liberty = "cells.lib"
public_outputs = ["addend"]
alarm = "!done"
"""
CELLS = (
    'library(l) { cell(INV) { pin(A) { direction: input; } pin(Y) { direction: output; function: "!A"; } } }'
)
DRIVER = """def drive(dut, x):
    dut.randomize("a", "b")
    dut.tick(n=2)
    a0, a1 = x.shares("a", 2)
    b0, b1 = x.shares(x["b"] & ~0, 2)
    mask, other = x.mask(16), x.random(16)
    dut.trigger()
    dut.set(a=a0 ^ a1 ^ mask ^ mask, b=(b0 ^ b1) | (other & 0), **{"start": 1})
    dut.tick()
    dut.set(start=0)
    dut.wait("done", value=1, limit=20, mask=-1, room=20)
    dut.expect(int(dut["done"][0]), 1)
    dut.expect((dut["product"] << 1 >> 1)[0:8], x.each(lambda a, b: a * b % 256, x["a"], x["b"], bits=8))
"""
FIRMWARE = 'include = ["."]\nstandard = "fips205"\nprf = "prf"\nheap = 1024\n'


def test_each_key_of_an_rtl_target_and_each_call_of_its_driver(cli):
    for name, text in {"every.toml": RTL, "every.py": DRIVER, "cells.lib": CELLS}.items():
        Path("rtl", name).write_text(text)
    outcome = cli("capture", "--target", "rtl/every.toml", "--traces", 8, "--out", "set.zarr", "--json")
    assert outcome.status == 0, outcome.err
    assert outcome.json["n_samples"] == 21


def test_each_key_of_a_firmware_target(cli):
    tiny = Path("firmware/tiny.toml")
    tiny.write_text(tiny.read_text().replace("cflags = [", 'cflags = ["-fno-inline", ') + FIRMWARE)
    outcome = cli("capture", "--target", tiny, "--window", "key-load", "--traces", 2, "--out", "set.zarr")
    assert outcome.status == 0, outcome.err


def test_each_key_of_a_board_and_of_the_bench():
    board = Path("board/target.toml")
    board.write_text(f'{board.read_text()}image = "simpleserial-slhdsa.c"\n')
    settings = dict(scope="lite", board_serial="1", scope_serial="2", clock_mhz=7.37, core_volts=1.0)
    settings |= dict(samples_per_cycle=4, gain_db=25, range_mv=100, segments=32, piece_cycles=1000)
    settings |= dict(rest_cycles=100, clipping="keep", retries=3, check_every=1000)
    bench = Bench(bitstream=None, **settings)
    assert Experiment(str(board), bench=bench).bench == bench


@pytest.mark.parametrize(
    "subject",
    [
        'target = "accel"\nwindow = "first-prf"\nnoise = 1\nleakage = "toggles"\nbackend = "model"\n'
        'bench = []\ntraces = 100\nrtl = "own/rtl"\nfirmware = "own/firmware"',
        'set = "set.npz"\nlabels = "labels.npy"\nchannel = "traces"\nalign = "static"',
        'set = "set.npz"\nlabel-field = "kind"\nlevel = 3',
    ],
    ids=["target", "labels", "label-field"],
)
def test_each_key_of_a_plan(cli, subject, no_plots):
    cli("init", "own")
    labels = np.arange(100) % 2
    np.save("labels.npy", labels)
    waves = np.random.default_rng(0).normal(size=(100, 50)) + 9 * np.sin(np.arange(50) ** 2)
    np.savez("set.npz", traces=waves, kind=labels)
    Path("plan.toml").write_text(
        f'{subject}\ndevice = "A"\nevaluator = "B"\nseed = 1\nalpha = 1e-4\nfixed-keys = 1\n'
        f'params = "{SMALL}"\n'
        'skip = ["timing", "recovery", "faults"]\n[claims]\norder = 1\ntiming = false\nfaults = []\n'
    )
    outcome = cli("evaluate", "plan.toml", "--workers", 1, "--out", "out", "--json")
    assert outcome.status == 0, outcome.err
    assert (outcome.json["device"], outcome.json["evaluator"], bool(outcome.json["tests"])) == (
        "A",
        "B",
        True,
    )
