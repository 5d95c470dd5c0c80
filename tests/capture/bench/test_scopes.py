"""Each scope, through its maker's library: the traces, their labels, and all that can go wrong."""

import ctypes
import inspect
import sys
from contextlib import closing
from dataclasses import replace

import numpy as np
import picosdk.library
import pytest
import usb1
from capture.bench.doubles import chipwhisperer as scope_doubles
from capture.bench.doubles import pico, usb
from capture.bench.support import TINY, assert_belong_to, capture, simulate

from slhlab import InputError, ToolError
from slhlab.capture import Experiment, Schedule
from slhlab.capture.backends.cw305 import BenchDevice
from slhlab.capture.instruments.settings import SCOPES
from slhlab.sim import Recorder
from slhlab.targets.soc.design import Design

FOUR = ("lite", "pro", "husky", "picoscope")


@pytest.mark.parametrize("scope", SCOPES)
def test_traces_belong_to_their_inputs(lab, scope, caplog):
    table = lab(scope)
    traces, incidents, inputs = capture(table, 11, segments=4)
    assert_belong_to(traces, inputs)
    assert traces.shape[1] == 4 * Recorder("accel", TINY, "first-prf").n_samples
    assert incidents == {}
    assert table.scope.captures == {"lite": [1] * 11, "pro": [1] * 11, "picoscope": [4, 4, 3]}.get(
        scope, [5, 5, 4]
    )
    assert table.board.fpga.wiring.noisy_cycles == table.board.fpga.wiring.contentions == 0
    assert caplog.messages == []  # the library only logs a setting that it does not know


def test_the_double_notices_a_usb_clock_that_runs_in_a_trace(lab, monkeypatch):
    table = lab()
    monkeypatch.setattr("chipwhisperer.targets.CW305.usb_clk_setenabled", lambda *_: None)
    capture(table, 1)
    assert table.board.fpga.wiring.noisy_cycles > 1000


def test_both_classes_take_the_same_path(lab):
    table, triggers = lab("lite"), []
    sample = table.scope.sample
    table.scope.sample = lambda toggles, trigger: (
        triggers.append(trigger.tobytes()),
        sample(toggles, trigger),
    )
    _, _, inputs = capture(table, 8)
    assert {each.label for each in inputs} == {0, 1}
    assert len(triggers) == 8 and len(set(triggers)) == 1  # the whole script, cycle for cycle


@pytest.mark.parametrize(
    ("scope", "window", "settings", "captures"),
    [
        ("husky", "key-load", {"samples_per_cycle": 3}, 1),
        ("lite", "50000:57000", {}, 2 * 5),  # more than its buffer
        ("lite", "all", {"samples_per_cycle": 1}, (1 + 3) * 5),
        ("husky", "first-prf", {"piece_cycles": 700, "samples_per_cycle": 1}, 3),
        ("picoscope", "20000:26000", {"piece_cycles": 5000, "samples_per_cycle": 2}, 2),
    ],
)
def test_windows_and_pieces(lab, scope, window, settings, captures):
    table = lab(scope)
    traces, incidents, inputs = capture(table, 5, window, **settings)
    assert_belong_to(traces, inputs, window)
    assert (len(table.scope.captures), incidents) == (captures, {})


def test_pieces_join_into_the_simulators_trace_sample_for_sample(lab):
    window = "30000:30100"  # late enough for all leftovers of the previous trace to be gone
    traces, _, inputs = capture(lab("husky"), 2, window, piece_cycles=17, samples_per_cycle=1)
    simulated = simulate(inputs, window)
    simulated[:, ::17] += 1  # the trigger's own flip-flop
    simulated = simulated.ravel()
    slope, intercept = np.polyfit(simulated, traces.ravel(), 1)
    assert np.abs(traces.ravel() - intercept - slope * simulated).max() < 1  # the ADC's rounding


@pytest.mark.long
def test_the_software_target(lab):
    traces, incidents, inputs = capture(lab(target="cpu"), 4, "20000:24000", target="cpu")
    assert_belong_to(traces, inputs, "20000:24000", "cpu")
    assert incidents == {}


@pytest.mark.long
def test_masks_off_leaves_nothing_of_earlier_masks(lab):
    """The positive control of `masked` follows masked signatures on the same board."""
    table, experiment = lab(target="masked"), Experiment("masked", TINY)
    inputs = [Schedule(replace(experiment, masks=False))[index] for index in range(3)]
    with closing(BenchDevice(experiment, Design("masked"), table.bench(gain_db=15))) as device:
        device.acquire([Schedule(experiment)[0]], lambda _: None)
        traces = device.acquire(inputs, lambda _: None)
    assert table.board.programmings == 1
    in_the_prf = simulate(inputs, target="masked")[:, -20:].ravel()
    assert np.corrcoef(traces[:, -80::4].ravel(), in_the_prf)[0, 1] > 0.999


@pytest.mark.parametrize("scope", ["pro", "husky"])
def test_streaming(lab, scope):
    table = lab(scope)
    table.scope.buffer = table.scope.segment_buffer = 20_000
    traces, incidents, inputs = capture(table, 3, "sign", samples_per_cycle=1)
    assert_belong_to(traces, inputs, "sign")
    assert (table.scope.streamed, len(table.scope.captures), incidents) == (3, 3, {})


def test_a_rate_too_high_to_stream_takes_pieces(lab):
    table = lab("pro")
    table.scope.buffer = 4000
    traces, _, inputs = capture(table, 3)
    assert_belong_to(traces, inputs)
    assert (table.scope.streamed, len(table.scope.captures)) == (0, 6)


def test_a_window_past_the_end_is_refused(lab):
    cycles = Recorder("accel", TINY, "sign").n_samples
    assert capture(lab(), 1, f"{cycles - 20}:{cycles}")[0].shape == (1, 80)
    for window in (f"{cycles - 20}:{cycles + 1}", "100000:100020"):
        with pytest.raises(InputError, match=f"past the signature's {cycles:,} cycles"):
            capture(lab(), 1, window)


@pytest.mark.parametrize(
    ("scope", "mishap", "counted"),
    [
        *((scope, mishap, mishap) for scope in FOUR for mishap in ("missed trigger", "short read")),
        *((scope, "spike", "clipping") for scope in FOUR),
        ("husky", "stray trigger", "stray trigger"),
        ("picoscope", "stray trigger", "stray trigger"),
        ("husky", "overflow", "scope error"),
    ],
)
def test_a_failed_capture_is_repeated_and_counted(lab, scope, mishap, counted, capsys):
    table = lab(scope)
    table.scope.mishaps = [None, mishap]
    traces, incidents, inputs = capture(table, 6, segments=3)
    assert incidents == {counted: 1}
    assert_belong_to(traces, inputs)
    assert counted in capsys.readouterr().err


@pytest.mark.parametrize(
    ("scope", "mishap"),
    [("pro", "missed trigger"), ("pro", "lost sync"), ("husky", "missed trigger"), ("husky", "short read")],
)
def test_a_broken_stream_is_repeated(lab, scope, mishap):
    table = lab(scope)
    table.scope.buffer = table.scope.segment_buffer = 1000
    table.scope.mishaps = [None, mishap]
    traces, incidents, inputs = capture(table, 3, "0:5000", samples_per_cycle=1)
    assert sum(incidents.values()) == 1
    assert_belong_to(traces, inputs, "0:5000")


def test_only_the_clipped_trace_of_a_batch_is_repeated(lab):
    table = lab("husky")
    table.scope.mishaps = ["spike"]
    traces, _, _ = capture(table, 5)
    assert table.scope.captures == [6, 2]  # each with a first segment that is not kept
    assert traces.max() < 4095


@pytest.mark.parametrize(("scope", "too_much"), [("lite", {"gain_db": 40}), ("picoscope", {"range_mv": 20})])
def test_steady_clipping_is_an_error_unless_accepted(lab, scope, too_much):
    with pytest.raises(ToolError, match=r"failed 4 times: clipping.*lower gain-db"):
        capture(lab(scope), 2, **too_much)
    assert capture(lab(scope), 2, clipping="keep", **too_much)[1] == {"clipped traces kept": 2}


@pytest.mark.parametrize(
    ("field", "cause"), [("sk_seed", "SK.seed arrived changed"), ("message", "R differs")]
)
def test_an_input_that_arrives_changed_is_never_kept(lab, field, cause, capsys):
    table = lab()
    schedule = Schedule(Experiment("accel", TINY))
    victim = next(getattr(schedule[i], field) for i in range(1, 6) if schedule[i].label)

    def tamper_once(address, data):
        if victim in data:
            table.board.tamper = lambda _, data: data
        return data.replace(victim, bytes(len(victim)))

    table.board.build, table.board.tamper = "mended", tamper_once
    traces, incidents, inputs = capture(table, 6)
    assert incidents == {"wrong answer": 1}
    assert cause in capsys.readouterr().err
    assert_belong_to(traces, inputs)


def test_whole_signatures_catch_what_short_traces_cannot_show(lab):
    """The fault lies past the first PRF call, so only the signatures at intervals meet it."""
    table = lab("lite")
    signatures = []
    read = table.board.read_memory

    def faulty(address, length):
        data = read(address, length)
        if 1000 < length < 2000:  # a signature of the tiny set
            signatures.append(len(table.scope.captures))
            return data[:-1] + bytes([data[-1] ^ (len(signatures) > 2)])
        return data

    table.board.read_memory = faulty
    with pytest.raises(ToolError, match=r"signature before trace 6 failed 2 times.*host signer"):
        capture(table, 9, check_every=3, retries=1)
    assert signatures == [0, 3, 6, 6]


def test_crashed_firmware_is_loaded_again(lab):
    table = lab("lite")

    def damage(_):
        if len(table.scope.captures) == 2 and table.board.programmings == 1:
            for address in range(4):
                table.board.fpga.flip_ram(address, 0xFF)

    table.board.before_script = damage
    traces, incidents, inputs = capture(table, 4)
    assert incidents == {"wrong answer": 1}
    assert_belong_to(traces, inputs)


@pytest.mark.parametrize("device", ["board", "scope"])
def test_a_cable_that_comes_back_is_reconnected(lab, device):
    table = lab("husky")

    def pull(_):
        if len(table.scope.captures) == 1:
            table.board.before_script = lambda _: None
            getattr(table, device).unplug(searches=2)

    table.board.before_script = pull
    traces, incidents, inputs = capture(table, 6, segments=3)
    assert set(incidents) == {"no connection"}
    assert_belong_to(traces, inputs)


def test_a_scope_without_the_boards_clock_is_named(lab, monkeypatch):
    monkeypatch.setattr("capture.bench.doubles.cw305.Cw305.hs1_hz", 0)
    for scope in ("lite", "husky"):
        with pytest.raises(ToolError, match=r"cannot lock.*20-pin cable"):
            capture(lab(scope), 1)


def test_a_clock_too_fast_for_the_picoscope(lab):
    table = lab("picoscope")
    with pytest.raises(InputError, match="cannot take the 8 samples a cycle"):
        capture(table, 1, clock_mhz=96)
    assert not table.scope.is_open


def test_a_missing_pico_driver_is_named(lab, monkeypatch):
    load = picosdk.library.Library._load
    table = lab("picoscope")
    monkeypatch.setattr(picosdk.library.Library, "_load", load)
    monkeypatch.setattr(picosdk.library, "find_library", lambda _: None)
    monkeypatch.delitem(sys.modules, "picosdk.ps2000a", raising=False)
    with pytest.raises(ToolError, match="driver, which is installed separately"):
        capture(table, 1)


def parameters(function):
    return list(inspect.signature(function).parameters)


@pytest.mark.parametrize(
    ("double", "reals"),
    [
        (usb.Context, [usb1.USBContext]),
        (scope_doubles.ChipWhisperer, [usb1.USBDevice, usb1.USBDeviceHandle]),
        (scope_doubles.Transfer, [usb1.USBTransfer]),
    ],
)
def test_the_usb_doubles_have_usb1s_signatures(double, reals):
    names = [name for name in dir(double) if name != name.lower()]  # usb1's are in camel case
    assert names
    for name in names:
        real = next(getattr(kind, name) for kind in reals if hasattr(kind, name))
        ours, theirs = parameters(getattr(double, name)), parameters(real)
        assert ours == theirs[: len(ours)], name


def test_the_pico_double_has_picosdks_signatures_and_refuses_what_a_scope_would(lab):
    table = lab("picoscope")
    from picosdk.ps2000a import ps2000a

    names = [name for name in vars(pico.Pico2208B) if name[0].isupper()]
    assert len(names) == 14
    for name in names:
        assert len(parameters(getattr(table.scope, name))) == len(getattr(ps2000a, f"ps2000a{name}").argtypes)

    handle, status = ctypes.c_int16(), ps2000a.PICO_STATUS
    assert ps2000a.ps2000aOpenUnit(ctypes.byref(handle), None) == 0
    for channel in range(2):
        assert ps2000a.ps2000aSetChannel(handle, channel, 1, 0, 3, 0.0) == 0
    assert table.scope.channels[0] == 1000 * ps2000a.PICO_VOLTAGE_RANGE[3]
    for samples, timebase, refusal in ((100, 0, "INVALID_TIMEBASE"), (1 << 27, 1, "TOO_MANY_SAMPLES")):
        answer = ps2000a.ps2000aRunBlock(handle, 0, samples, timebase, 0, None, 0, None, None)
        assert answer == status[f"PICO_{refusal}"]
    with pytest.raises(ctypes.ArgumentError):
        ps2000a.ps2000aSetNoOfCaptures(handle, 1.5)


@pytest.mark.parametrize(("scope", "buffer"), [("lite", 24_573), ("pro", 98_119), ("husky", 131_124)])
def test_the_library_finds_the_documented_limits_in_the_doubles(lab, scope, buffer):
    import chipwhisperer

    lab(scope)
    connected = chipwhisperer.scope()
    assert connected.get_name().lower() == f"chipwhisperer {scope}"
    assert connected.adc.oa.hwMaxSamples == buffer
    if scope == "husky":
        connected.adc.samples, connected.adc.segments = 60_000, 2
        with pytest.raises(ValueError, match="maximum total number of samples"):
            connected.capture()
