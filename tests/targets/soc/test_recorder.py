"""Traces: the constant schedule, the toggle count and the windows."""

import re

import numpy as np
import pytest
from targets.soc.sim_support import ELABORATE, altered, random_input

from slhlab import InputError, ToolError
from slhlab.sim import Recorder
from slhlab.sim.synth.netlist import run_yosys
from slhlab.slhdsa.sizes import signing_hash_calls
from slhlab.targets.inputs import KeyLoad
from slhlab.targets.soc.design import TARGETS, Design, hdl
from slhlab.targets.soc.machine import Soc
from slhlab.targets.window import Window

TINY = "shake:n=16,h=1,d=1,a=1,k=1"


def schedule(recorder, inputs):
    return [(call.function, call.start, call.stop) for call in recorder.hash_calls(inputs)]


def check_schedule(target, params, count, window="all"):
    recorder = Recorder(target, params, window)
    n = recorder.params.n
    ones = b"\xff" * n
    extreme = KeyLoad.split(target, ones, ones, ones, ones, bytes(147) + b"\1"), b"\xff" * 32, ones
    expected = schedule(recorder, extreme)
    if window == "all":
        assert len(expected) == signing_hash_calls(recorder.params)
    for seed in range(count):
        assert schedule(recorder, random_input(target, n, seed)) == expected


@pytest.mark.parametrize("n", [16, 24, 32])
@pytest.mark.parametrize(
    ("target", "family"),
    [("accel", "shake"), ("accel", "sha2"), ("masked", "shake"), ("masked", "sha2-keccak-prf")],
)
def test_every_hash_call_starts_on_the_same_cycle(target, family, n):
    check_schedule(target, f"{family}:n={n},h=2,d=2,a=5,k=2", 6 if family == "shake" else 3)


@pytest.mark.parametrize("family", ["shake", "sha2"])
def test_the_schedule_is_constant_in_software_too(family):
    check_schedule("cpu", f"{family}:n=16,h=1,d=1,a=2,k=2", 1)


@pytest.mark.long
@pytest.mark.parametrize(
    ("target", "params", "count"),
    [
        ("accel", "shake-128f", 10),
        ("masked", "shake-128f", 10),
        ("masked", "shake:n=16,h=4,d=2,a=5,k=3", 300),
        ("cpu", "shake:n=32,h=1,d=1,a=5,k=1", 4),
        ("cpu", "sha2:n=24,h=2,d=2,a=2,k=2", 4),
    ],
)
def test_the_schedule_over_many_inputs(target, params, count):
    check_schedule(target, params, count)


def test_firmware_that_branches_on_the_digest_is_caught(tmp_path):
    old = "    *at = slh_first_position(p, digest);\n"
    delay = "    for (volatile uint32_t i = digest[0] & 63; i; i--) {}\n"
    design = altered(tmp_path, "accel", "firmware", "core/slh_sign.c", old, old + delay)
    recorder = Recorder(design, TINY, "first-prf")
    with pytest.raises(ToolError, match="timing depends on its input"):
        for seed in range(4):
            recorder.record(*random_input("accel", 16, seed))


def test_a_software_permutation_takes_under_30000_cycles():
    prf = Recorder("cpu", "shake-128f", "first-prf").hash_calls()[-1]
    assert prf.function == "PRF"
    assert prf.stop - prf.start < 30_000


@pytest.mark.parametrize("target", TARGETS)
def test_the_counted_registers_are_those_that_yosys_finds(target):
    design = Design(target)
    netlist = run_yosys(hdl(design), ELABORATE)
    counted = {r.name: r.bits for r in Soc(target).registers if r.entries == 1}
    stored = {net for cell in netlist.cells if cell.clocked for net, _ in cell.paths()}
    assert all(len(netlist.wires[name]) == bits for name, bits in counted.items())
    missed = stored - {net for name in counted for net in netlist.wires[name]}
    assert {name for net, name in netlist.register_names().items() if net in missed} == set()
    assert not missed

    memories = {cell.name for cell in netlist.cells if cell.type.startswith("$mem") and cell.inputs["WR_EN"]}
    arrays = {register.name for register in Soc(target).registers if register.entries > 1}
    assert memories == arrays | {"u_ram.even_bank", "u_ram.odd_bank"}


@pytest.mark.parametrize("target", TARGETS)
def test_samples_count_the_bits_that_change(target):
    recorder, inputs = (
        Recorder(target, "sha2-keccak-prf:n=32,h=1,d=1,a=1,k=1", "0:4000"),
        random_input(target, 32, 1),
    )
    values = recorder.record_values(*inputs, recorder.registers)
    changes = np.unpackbits(values[1:] ^ values[:-1], axis=1).sum(axis=1)
    trace = recorder.record(*inputs)
    assert np.array_equal(trace[1:], changes)
    assert np.array_equal(recorder.record_groups(*inputs).sum(axis=0), trace)


def test_windows_are_parts_of_one_trace():
    inputs = random_input("masked", 16, 2)
    traces = {
        w: Recorder("masked", TINY, w).record(*inputs)
        for w in ("all", "key-load", "sign", "first-prf", "70:900")
    }
    assert np.array_equal(traces["all"], np.concatenate([traces["key-load"], traces["sign"]]))
    assert np.array_equal(traces["first-prf"], traces["sign"][: len(traces["first-prf"])])
    assert np.array_equal(traces["70:900"], traces["sign"][70:900])
    calls = Recorder("masked", TINY, "first-prf").hash_calls()
    assert [call.function for call in calls] == ["PRF_msg", "H_msg", "PRF"]
    assert (calls[-1].stop - calls[-1].start, calls[-1].stop) == (25, len(traces["first-prf"]))


def test_a_trace_does_not_depend_on_the_one_before():
    recorder = Recorder("masked", TINY, "first-prf")
    first, other, again = (recorder.record(*random_input("masked", 16, seed)) for seed in (1, 2, 1))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_the_waveform_shows_the_same_toggles(tmp_path):
    recorder, inputs = Recorder("cpu", TINY, "100:400"), random_input("cpu", 16, 3)
    recorder.waveform(tmp_path / "trace.vcd", *inputs)
    header, body = (tmp_path / "trace.vcd").read_text().split("$enddefinitions")
    codes = set(re.findall(r"\$var wire +\d+ (\S+) \w+_q\b", header))
    state, toggles = {}, np.zeros(300, int)
    for line in body.splitlines()[1:]:
        if line.startswith("#"):
            cycle = int(line[1:]) // 2
        elif line and line[0] in "b01":
            bits, code = line[1:].split() if line[0] == "b" else (line[0], line[1:])
            if code in codes:
                toggles[cycle] += (int(bits, 2) ^ state.get(code, int(bits, 2))).bit_count()
                state[code] = int(bits, 2)
    assert np.array_equal(toggles, recorder.record(*inputs))


@pytest.mark.parametrize(
    ("text", "cause"),
    [("5:5", "is empty"), ("9:2", "is empty"), ("", "unknown window"), ("-1:4", "given as A:B")],
)
def test_bad_windows_are_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        Window.parse(text)


def test_windows_that_cannot_be_recorded_are_refused():
    with pytest.raises(InputError, match="reaches past the signature"):
        Recorder("accel", TINY, "0:900000")
    with pytest.raises(InputError, match="has more than"):
        Recorder("cpu", "shake-128f", "sign")
