"""Glitch sweeps. The doubles turn a glitch into a flipped flip-flop, chosen here by its width."""

import csv

import pytest
from capture.bench.support import TINY

from slhlab import InputError
from slhlab._settings import parse_span
from slhlab.capture.backends.glitching import parse_percents
from slhlab.sim import Recorder

SWEEP = ("faults", "sweep", "--params", TINY)


@pytest.fixture(scope="module")
def in_a_chain():
    """A cycle in which layer 0 hashes along a WOTS+ chain: a fault there changes what layer 1 signs."""
    calls = Recorder("accel", TINY, "sign").hash_calls()
    chains = [
        call for call in calls if call.function == "F" and call.address.type == 0 and not call.address.layer
    ]
    return chains[14].start + 10  # the last step of the first chain


def wire_up(table):
    """Returns the list of glitches that reach the board."""
    fired, afterwards = [], []

    def on_glitch(kind, cycles, offset, width):
        fired.append((kind, offset, width))
        fpga = table.board.fpga
        match round(width / 5) * 5:
            case 15:
                fpga.plant_fault(cycles, "u_state.g_share[0].g_lane[1].lane_q", 3)
            case 20:
                fpga.plant_fault(cycles, "u_cpu.pc_q", 30)
            case 25:
                fpga.plant_fault(cycles, "u_keccak.running_q", 0)  # the permutation never ends
            case 30:
                fpga.plant_fault(cycles, "u_sequencer.state_q", 2)  # nor does the script
            case 35:
                afterwards.append(lambda: fpga.flip_ram(0, 0xFF))  # which only a later boot would meet
            case 40:
                afterwards.append(lambda: setattr(table.board, "damaged", True))
            case 45:
                afterwards.append(table.board.lose_configuration)

    hear = table.scope.hear

    def hear_then_damage(toggles, trigger):
        hear(toggles, trigger)
        while afterwards:
            afterwards.pop()()

    table.scope.on_glitch, table.scope.hear = on_glitch, hear_then_damage
    return fired


def rows(out):
    with (out / "injections.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def assert_switched_off(scope):
    assert not scope.crowbars and scope.hs2 != "glitch"
    assert not (scope.husky and scope.glitch_module_runs)


@pytest.mark.parametrize(("scope", "kind"), [("husky", "clock"), ("lite", "voltage")])
def test_outcomes_and_recovery(lab, cli, tmp_path, in_a_chain, scope, kind):
    table, out = lab(scope), tmp_path / "out"
    fired = wire_up(table)
    widths = [15, 20, 5, 25, 30, 35, 6, 40, 45, 7]
    grid = (
        "--glitch-offsets",
        "-20",
        "--glitch-widths",
        ",".join(map(str, widths)),
        "--glitch-cycles",
        in_a_chain,
    )
    result = cli(
        *SWEEP, *table.options(), "--glitch", kind, *grid, "--injections", "all", "--out", out, "--json"
    )
    assert result.status == 0, result.err
    assert [row["outcome"] for row in rows(out)] == [
        *("exploitable-valid", "crash", "harmless", "hang", "hang"),
        *("harmless", "harmless", "invalid", "crash", "harmless"),
    ]
    assert (result.json["injections"], result.json["exploitable"], result.json["simulated"]) == (10, 1, False)
    assert fired == [(kind, pytest.approx(-20, abs=0.4), pytest.approx(width, abs=0.4)) for width in widths]
    assert table.board.programmings == 3  # at the start, after the damage, and after the erasure
    assert_switched_off(table.scope)


@pytest.mark.parametrize("countermeasure", ["recompute", "shuffled"])
def test_a_countermeasure_withholds_what_the_glitch_changed(lab, cli, tmp_path, countermeasure):
    table, out = lab("husky", "accel-recompute"), tmp_path / "out"
    wire_up(table)
    grid = ("--glitch-offsets", 10, "--glitch-widths", "5,15", "--injections", 10)
    assert cli(*SWEEP, *table.options(), "--countermeasure", countermeasure, *grid, "--out", out).status == 0
    outcomes = [row["outcome"] for row in rows(out)]
    assert set(outcomes[::2]) == {"harmless"}
    assert "detected" in outcomes[1::2] and set(outcomes) == {"harmless", "detected"}


def test_dual_withholds_what_a_glitch_changed_in_one_of_its_halves(lab, cli, tmp_path, in_a_chain):
    table, out = lab("lite", "accel-dual"), tmp_path / "out"
    table.scope.on_glitch = lambda _, cycles, offset, width: (
        width > 10
        and table.board.fpga.plant_fault(
            cycles, "u_first.g_hash.u_hash.g_keccak.u_keccak.u_state.g_share[0].g_lane[1].lane_q", 3
        )
    )
    grid = ("--glitch-offsets", 10, "--glitch-widths", "5,15", "--glitch-cycles", in_a_chain)
    command = (*SWEEP, *table.options(), *grid, "--injections", 4, "--out", out)
    cli(*command).assert_error(3, "stale bitstream")
    assert cli(*command, "--countermeasure", "dual").status == 0
    assert [row["outcome"] for row in rows(out)] == ["harmless", "detected"] * 2


def test_a_random_sweep_covers_the_grid_and_repeats_a_glitch_that_did_not_fire(lab, cli, tmp_path):
    table, out = lab("pro"), tmp_path / "out"
    fired = wire_up(table)
    table.scope.mishaps = [None, "missed trigger"]
    grid = ("--glitch-offsets", "-10:10:20", "--glitch-widths", "4,6")
    result = cli(*SWEEP, *table.options(), *grid, "--injections", 4, "--out", out)
    assert "Repeating injection 1: missed trigger" in result.err
    assert [(round(offset), round(width)) for _, offset, width in fired] == [
        (-10, 4),
        (10, 4),
        (-10, 6),
        (10, 6),
    ]
    assert len({row["fault"].split(",")[0] for row in rows(out)}) == 4  # each at a cycle of its own
    assert [row["place"] for row in rows(out)] == ["offset -10%", "offset 10%"] * 2
    everywhere = cli(*SWEEP, *table.options(), *grid, "--injections", "all", "--out", out)
    everywhere.assert_error(2, "exhaustive was False")


@pytest.mark.parametrize("kind", ["clock", "voltage-both"])
@pytest.mark.parametrize(("ending", "status"), [("cable", 3), ("interrupt", 130)])
def test_the_glitch_output_is_off_however_a_sweep_ends(lab, cli, tmp_path, kind, ending, status):
    table, out, fired = lab("husky"), tmp_path / "out", []

    def on_glitch(*glitch):
        fired.append(glitch)
        assert table.scope.crowbars == 3 if kind == "voltage-both" else table.scope.hs2 == "glitch"
        if len(fired) == 3:
            if ending == "interrupt":
                raise KeyboardInterrupt
            table.board.unplug()

    table.scope.on_glitch = on_glitch
    command = (*SWEEP, *table.options(), "--glitch", kind, "--injections", 4, "--out", out)
    assert cli(*command).status == status
    assert_switched_off(table.scope)
    table.board.plug_in()
    assert "Resuming after 2 of 4" in cli(*command).err
    assert (len(rows(out)), len(fired)) == (4, 5)


def test_only_glitches_that_fired_are_counted(lab, cli, tmp_path):
    table = lab("husky")
    fired, table.scope.loses_single_shots = wire_up(table), True
    command = (
        *SWEEP,
        *table.options(),
        "--glitch-offsets",
        10,
        "--glitch-widths",
        5,
        "--out",
        tmp_path / "o",
    )
    assert cli(*command, "--injections", 3, "--json").json["injections"] == len(fired) == 3
    table.scope.alarm = True
    cli(*command, "--injections", 5).assert_error(3, "temperature")
    assert len(rows(tmp_path / "o")) == len(fired) == 3


def test_bad_options(lab, cli, tmp_path):
    table = lab("lite")
    for options, cause in [
        (("--glitch", "laser"), "unknown glitch 'laser'"),
        (("--glitch-widths", "60"), "percent of the period"),
        (("--glitch-offsets", "-10:10:10"), "offset or width of 0"),
        (("--glitch-repeat", "0"), "from 1 to 8,192"),
        (("--glitch-cycles", "1000000"), "past the signature"),
        (("--countermeasure", "none,verify"), "one --countermeasure"),
        (("--model", "skip"), "does not apply"),
        (("--bench", "scope=picoscope"), "cannot glitch"),
    ]:
        cli(*SWEEP, *table.options(), *options, "--out", tmp_path / "out").assert_error(2, cause)
    assert_switched_off(table.scope)
    cli(*SWEEP, "--backend", "cw305", "--out", tmp_path / "out").assert_error(2, "bitstream=FILE")
    cli(*SWEEP, "--glitch", "clock", "--out", tmp_path / "out").assert_error(2, "--backend cw305")


def test_ranges():
    assert parse_percents("widths", "0.1:0.3:0.1") == (0.1, 0.2, 0.3)
    assert parse_percents("widths", " -5, 7.5 ") == (-5, 7.5)
    assert [parse_span(text, "cycles", stepped=True) for text in ("7", "1_000:1003", "0:10:5")] == [
        range(7, 8),
        range(1000, 1003),
        range(0, 10, 5),
    ]
    for text in ("", "nan", "1:2", "5:1:1", "1:5:0", "0:40:0.0001", "1;2"):
        with pytest.raises(InputError):
            parse_percents("widths", text)
    for text in ("", "-1", "5:5", "1:9:0", "1:2:3:4"):
        with pytest.raises(InputError):
            parse_span(text, "cycles", stepped=True)
