"""Ways in which the makers' instruments differ from what their libraries suggest."""

import json
import sys

import numpy as np
import pytest
from capture.bench.support import TINY, assert_belong_to, capture
from scipy.signal import lfilter

from slhlab import ToolError
from slhlab.capture.instruments.board import Board
from slhlab.capture.instruments.failures import makers_library

ACCEL = ("--target", "accel", "--params", TINY)


@pytest.mark.parametrize("programmed", [True, False])
@pytest.mark.parametrize("build", ["shipped", "mended", "2021"])
def test_every_firmware_takes_long_writes(lab, build, programmed):
    table = lab("lite")
    table.board.build = build
    if not programmed:  # as when the FPGA loads itself from flash
        Board("accel", table.bench()).close()
        table.board.programmings = 0
    with Board("accel", table.bench(**{} if programmed else {"bitstream": None})) as board:
        board.start()
        table.board.bulk_bytes = 0
        for length in (496, 1008, 9000):  # the first two make scripts of whole packets
            data = np.random.default_rng(length).bytes(length)
            board.write(0x20000, data)
            assert board.read(0x20000, length) == data
    assert (table.board.bulk_bytes > 9000) == (build != "shipped" or not programmed)


@pytest.mark.parametrize("mhz", [7.37, 31, 33.333])
def test_a_husky_follows_an_odd_clock(lab, mhz):
    table = lab("husky")
    traces, _, inputs = capture(table, 6, clock_mhz=mhz)
    assert table.scope.adc_hz == pytest.approx(4 * table.board.pll_hz, rel=1e-9)
    assert_belong_to(traces, inputs)


def test_a_clock_that_a_husky_cannot_follow_is_refused_with_one_that_it_can(lab, cli, tmp_path):
    table, command = lab("husky"), ("capture", *ACCEL, "--traces", 2, "--out", tmp_path / "set.zarr")
    cli(*command, *table.options("clock-mhz=48")).assert_error(2, "clock-mhz=46.5")
    assert not table.board.programmings
    assert cli(*command, *table.options("clock-mhz=46.5", "rest-cycles=256")).status == 0


def test_a_late_first_segment_is_never_stored(lab):
    table = lab("husky")
    on_time = capture(table, 6, segments=3)[0]
    table.scope.first_segment_late = True
    assert np.array_equal(capture(table, 6, segments=3)[0][:, 1000:], on_time[:, 1000:])


def test_a_husky_is_reset_after_a_missed_trigger(lab):
    table = lab("husky")
    table.scope.mishaps = ["missed trigger"]
    traces, incidents, inputs = capture(table, 4)
    assert incidents == {"missed trigger": 1}
    assert_belong_to(traces, inputs)


@pytest.mark.parametrize(("rest", "verdict"), [(["rest-cycles=256"], "leak"), ([], "inconclusive")])
def test_the_key_loads_echo_is_waited_out(lab, cli, tmp_path, no_plots, rest, verdict):
    """Without the echo, nothing in the window follows the key."""
    table = lab("husky")
    table.scope.noise, sample = 0.2, table.scope.sample
    table.scope.sample = lambda toggles, trigger: sample(
        toggles + 0.05 * lfilter([1], [1, -np.exp(-1 / 300)], toggles), trigger
    )
    options = (*table.options("gain-db=18", *rest), "--window", "0:30", "--traces", 400, "--json")
    assert cli("tvla", *ACCEL, *options, "--out", tmp_path / "out").json["verdict"] == verdict


@pytest.mark.parametrize("too_fast", ["INVALID_TIMEBASE", "TOO_MANY_CHANNELS_IN_USE", "INVALID_CHANNEL"])
def test_a_picoscope_with_four_channels_uses_two(lab, too_fast):
    table = lab("picoscope")
    table.scope.n_channels, table.scope.too_fast = 4, too_fast
    traces, _, inputs = capture(table, 3)
    assert list(table.scope.channels) == [0, 1]
    assert_belong_to(traces, inputs)


def test_a_python_that_is_too_new_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "chipwhisperer", None)
    monkeypatch.setattr(sys, "version_info", (3, 13, 0))
    with pytest.raises(ToolError, match=r"Python 3\.11 or 3\.12"):
        makers_library("chipwhisperer")


def no_signal(table):
    sample, table.scope.noise = table.scope.sample, 20
    table.scope.sample = lambda toggles, trigger: sample(0 * toggles, trigger)


@pytest.mark.parametrize(
    ("step", "settings", "spoil"),
    [
        (None, [], lambda _: None),
        ("settings", ["clock-mhz=48"], lambda _: None),
        ("USB", [], lambda table: table.scope.unplug()),
        ("USB", ["scope=pro"], lambda _: None),
        ("bitstream", [], lambda table: table.bitstream.write_bytes(b"text")),
        (
            "bus and RAM",
            [],
            lambda table: setattr(table.board, "before_script", lambda _: table.board.lose_configuration()),
        ),
        ("traces", ["gain-db=50"], lambda _: None),
        ("signal", [], no_signal),
    ],
)
def test_the_doctor_names_the_first_step_that_fails(lab, cli, step, settings, spoil):
    spoil(table := lab("husky"))
    outcome = cli("doctor", *table.options("rest-cycles=256", *settings)[2:], "--json")
    *passed, last = json.loads(outcome.out)["checks"]
    assert all(each["ok"] for each in passed)
    assert (outcome.status, last["name"], last["ok"]) == ((3, step, False) if step else (0, "signal", True))
