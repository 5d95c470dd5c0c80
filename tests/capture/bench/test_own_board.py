"""The board template as it is shipped: its Arm program on a core, its driver on the real chipwhisperer."""

import csv
import re
import shutil
import sys
import tarfile
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from capture.bench.doubles.mcu import Mcu, make
from capture.bench.support import TINY
from evaluate.every_check import run_every_check

from slhlab.capture import Experiment
from slhlab.capture.backends import glitch_rigs, glitching
from slhlab.capture.bench import Bench
from slhlab.capture.instruments.failures import BenchFailure, Mishap
from slhlab.capture.instruments.own_board import OwnBoard, signing_limit
from slhlab.slhdsa import get_params, keygen
from slhlab.targets.lookup import find_target
from slhlab.targets.templates import copy_template
from slhlab.traces import open_traces

PROGRAM = "simpleserial-slhdsa-CWLITEARM.elf"
# Half the work of the makefile's TINY=1, for tests that do not need a second layer.
LEAST, LEAST_FLAGS = (
    "shake:n=16,h=1,d=1,a=2,k=2",
    "CDEFS=-DHEIGHT=1 -DLAYERS=1 -DFORS_HEIGHT=2 -DFORS_TREES=2",
)
BUILDS = {"shake-128f": (), TINY: ("TINY=1",), LEAST: (LEAST_FLAGS,)}
NOISE = 20  # which is 5 of the core's toggles
ONE_GLITCH = ("--glitch-offsets", 10, "--glitch-widths", 10)


class Own(NamedTuple):
    table: object
    folder: Path
    options: tuple


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def rows(out):
    with (out / "injections.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def as_released(folder):
    """Put the template of the earlier releases in place."""
    with tarfile.open(Path(__file__).with_name("earlier-template.tar.xz")) as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            (folder / member.name).write_bytes(archive.extractfile(member).read())
    edit(folder / "signer.h", "#ifdef SS_VER", "#if 0")


def without_a_trigger(folder):
    edit(folder / "simpleserial-slhdsa.c", "    trigger_high();\n", "")


def with_a_late_trigger(folder):
    edit(folder / "signer.c", "type >= WOTS_PRF", "type == FORS_TREE")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folders = {}

    def build(params, change):
        if (params, change) not in folders:
            copy_template("board", folder := tmp_path_factory.mktemp("board"))
            if change:
                change(folder)
            made = make(folder, *BUILDS[params])
            assert made.returncode == 0, made.stderr
            folders[params, change] = folder
        return folders[params, change]

    return build


@pytest.fixture
def own(monkeypatch, tmp_path, built):
    """`own(scope, params, change)` builds the template, after `change(folder)`, and flashes it."""
    from capture.bench.doubles.lab import Lab

    def flash(scope="lite", params=LEAST, change=None):
        folder = shutil.copytree(built(params, change), tmp_path / "mine")
        target = folder / ("tiny.toml" if params == TINY else "target.toml")
        edit(folder / "target.toml", '"shake-128f"', f'"{params}"')
        table = Lab(monkeypatch, tmp_path, scope or "husky", board=Mcu(folder / PROGRAM))
        table.scope.noise = NOISE
        monkeypatch.setitem(sys.modules, "table_time", table.clock)
        edit(folder / "simpleserial.py", "import time", "import table_time as time")
        bench = ("--bench", f"scope={scope}", "--bench", "clock-mhz=7.37") if scope else ()
        return Own(table, folder, ("--target", target, *bench))

    return flash


# The build


def test_init_writes_all_that_the_makefile_needs(cli, tmp_path):
    written = cli("init", tmp_path, "--template", "board")
    assert "makefile says" in written.out and "--bench scope=" in written.out
    assert make(tmp_path).returncode == 0
    whole = (tmp_path / PROGRAM).read_bytes()
    assert make(tmp_path, "TINY=1").returncode == 0 and (tmp_path / PROGRAM).read_bytes() != whole


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        *((f"SS_VER=SS_VER_{other}", "build with SS_VER=SS_VER_2_1") for other in ("1_0", "1_1", "2_0")),
        ("FIRMWAREPATH=.", "set FIRMWAREPATH to"),
    ],
)
def test_a_wrong_build_is_refused(tmp_path, setting, cause):
    copy_template("board", tmp_path)
    made = make(tmp_path, "SRC=simpleserial-slhdsa.c", setting)
    assert made.returncode and cause in made.stderr


# Leakage


@pytest.mark.parametrize(("scope", "reset"), [(None, 0.25), ("lite", 0.05)])
def test_the_template_shows_the_signers_leak(own, cli, tmp_path, no_plots, scope, reset):
    table, _, options = own(scope)
    result = cli("tvla", *options, "--traces", 200, "--out", tmp_path / "out", "--json").json
    assert (result["verdict"], result["incidents"]) == ("leak", {})
    assert not result["provenance"]["simulated"] and table.board.signatures == 1
    assert np.min(table.board.resets) >= reset - 1e-9 and table.now < 200 * (2 * reset + 0.1)


def test_the_control_with_two_random_classes_passes(own, cli, tmp_path, no_plots):
    command = ("--window", "0:1500", "--schedule", "random-vs-random", "--traces", 200, "--json")
    assert (
        cli("tvla", *own().options, *command, "--out", tmp_path / "out").json["verdict"] == "no-leak-detected"
    )


@pytest.mark.parametrize(
    ("scope", "change", "window", "seen"),
    [
        ("lite", None, "0:100", "do not follow the key either"),
        ("lite", None, "5000:5500", "began before the window"),
        ("lite", with_a_late_trigger, "0:2000", "began before the window"),
        ("husky", with_a_late_trigger, "100:2000", "began before the window"),
        ("lite", as_released, "0:6000", "do not follow the key either"),
    ],
)
def test_a_window_that_misses_the_secret_gives_no_pass(
    own, cli, tmp_path, no_plots, scope, change, window, seen
):
    command = ("--window", window, "--traces", 200, "--out", tmp_path / "out", "--json")
    result = cli("tvla", *own(scope, change=change).options, *command).json
    assert (result["verdict"], [each["code"] for each in result["doubts"]]) == ("inconclusive", ["no-secret"])
    assert seen in str(result["doubts"])


def test_nor_does_a_specific_test_of_its_stored_traces(own, cli, tmp_path, no_plots):
    command = ("--window", "5000:5100", "--schedule", "profile", "--traces", 200, "--out", tmp_path / "set")
    assert cli("capture", *own().options, *command).status == 0
    result = cli("tvla", tmp_path / "set", "--specific", "all", "--out", tmp_path / "out", "--json").json
    assert "no-secret" in [each["code"] for each in result["doubts"]]


def test_a_signer_whose_use_of_the_key_is_hidden_passes(own, cli, tmp_path, no_plots):
    table, _, options = own()
    table.board.hidden = slice(3000)
    result = cli(
        "tvla", *options, "--window", "0:4000", "--traces", 200, "--out", tmp_path / "out", "--json"
    ).json
    assert result["verdict"] == "no-leak-detected"
    assert result["controls"]["held_inputs"]["passed"] and result["controls"]["before_window"]["passed"]
    assert "before the trigger" in str(result["coverage"]["left_out"])


@pytest.mark.parametrize("scope", ["lite", "husky"])
def test_a_capture_in_pieces_is_the_same_and_resumes(own, cli, tmp_path, scope):
    table, _, options = own(scope)
    table.scope.noise, command = 0, ("capture", *options, "--window", "900:1200", "--out")
    assert cli(*command, tmp_path / "whole", "--traces", 4).status == 0
    table.scope.mishaps, command = (
        [None, "missed trigger"],
        (*command, tmp_path / "s", "--bench", "piece-cycles=110"),
    )
    assert cli(*command, "--traces", 2, "--json").json["incidents"] == {"missed trigger": 1}
    assert "Resuming after 2" in cli(*command, "--traces", 4).err
    with open_traces(tmp_path / "s") as pieces, open_traces(tmp_path / "whole") as whole:
        np.testing.assert_array_equal(pieces.read(), whole.read())
        assert len(np.unique(whole.read(), axis=0)) == 4


def test_first_contact(own, cli):
    result = cli("doctor", *own().options, "--json").json
    assert result["ok"] and [step["name"] for step in result["checks"]][-2:] == ["traces", "signal"]


def test_without_start_every_signature_is_checked(own, cli, tmp_path):
    table, folder, options = own()
    edit(folder / "simpleserial.py", "start(", "begin(")
    triggers = count()
    table.scope.before_script = lambda: next(triggers) == 1 and table.board.skip(4000)
    outcome = cli("capture", *options, "--window", "0:50", "--traces", 3, "--out", tmp_path / "s", "--json")
    assert outcome.json["incidents"] == {"wrong answer": 1} and table.board.signatures == 4
    assert "Each trace waits for a whole signature" in outcome.err


# Time limits and mistakes


def test_the_limit_follows_from_the_set_and_the_clock(tmp_path):
    copy_template("board", tmp_path)
    whole, tiny = (find_target(tmp_path / name) for name in ("target.toml", "tiny.toml"))
    limits = [signing_limit(*each) for each in ((whole, 7.37e6), (whole, 20e6), (tiny, 7.37e6))]
    assert [round(limit) for limit in limits] == [1428, 527, 32]


def test_a_long_wait_is_announced_and_its_limit_named(own, cli, tmp_path):
    _, folder, options = own()
    command = ("capture", *options, "--window", "0:50", "--traces", 1, "--bench", "retries=0", "--out")
    said = cli(*command, tmp_path / "s").err
    assert "Waiting for a whole signature" in said and "The limit is 17 s, for 1,148 hash calls" in said
    edit(folder / "target.toml", "# cycles_per_hash = 100_000", "cycles_per_hash = 1000")
    edit(folder / "simpleserial.py", "5_000_000", "0")
    failed = cli(*command, tmp_path / "t", "--bench", "clock-mhz=5")
    failed.assert_error(3, "The limit is 1 s, for 1,148 hash calls of at most 1,000 cycles at 5 MHz")
    failed.assert_error(3, "raise cycles_per_hash")


def test_a_missing_trigger_is_named_before_any_whole_signature(own, cli, tmp_path):
    _, _, options = own(change=without_a_trigger)
    failed = cli("capture", *options, "--traces", 1, "--bench", "retries=0", "--out", tmp_path / "s")
    failed.assert_error(3, "no trigger within the limit of 1.36 s")
    assert "Waiting" not in failed.err


@pytest.mark.parametrize(
    ("name", "old", "new", "status", "cause"),
    [
        ("target.toml", "a=2,k=2", "a=2,k=3", 3, "it has 688 bytes, and not 736"),
        ("target.toml", 'driver = "simpleserial.py"', "", 2, "needs `driver`"),
        ("target.toml", "# cycles_per_hash = 100_000", "cycles_per_hash = 0", 2, "must be from 1"),
        ("simpleserial.py", "def reset", "def restart", 2, "the method reset"),
        ("simpleserial.py", 'self.ask("k", sk)', 'self.ask("k", key)', 2, "simpleserial.py:38: NameError"),
        ("simpleserial.py", "CYCLES_A_BIT = 32", "CYCLES_A_BIT = 192", 3, "the command 'k' within 0.93 s"),
    ],
)
def test_mistakes_are_named(own, cli, tmp_path, name, old, new, status, cause):
    _, folder, options = own()
    edit(folder / name, old, new)
    command = ("capture", *options, "--traces", 2, "--bench", "retries=1", "--out", tmp_path / "s")
    cli(*command).assert_error(status, cause)


# The link


def flip(packet, at, bits):
    return packet[:at] + bytes([packet[at] ^ bits]) + packet[at + 1 :]


def past_the_crc(packet):
    """Adds the CRC's own polynomial to two neighbouring bytes of data, so that the CRC stays right."""
    stuffing = {0}
    while packet[last := max(stuffing)]:
        stuffing.add(last + packet[last])
    free = (at for at in range(4, len(packet) - 2) if not {at, at + 1} & stuffing)
    at = next((at for at in free if packet[at] != 1 and packet[at + 1] != 0x4D), None)
    return packet if at is None else flip(flip(packet, at, 1), at + 1, 0x4D)


DAMAGE = {
    "a bad CRC": lambda packet: flip(packet, -2, 4),
    "a wrong first byte": lambda packet: flip(packet, 0, 0x40),
    "short": lambda packet: packet[:2] + packet[3:],
    "cut off": lambda packet: packet[:-2],
    "lost": lambda packet: b"",
    "split": lambda packet: packet[:3] + b"\0" + packet[4:],
    "past the CRC": past_the_crc,
}


def damaging(number, damage, changed):
    """A wire that damages the packet of this number, and notes in `changed` whether that altered it."""
    packets = count()

    def wire(packet):
        result = damage(packet) if next(packets) == number else packet
        changed.extend([packet] if result != packet else [])
        return result

    return wire


@pytest.mark.parametrize("damage", DAMAGE)
def test_every_damaged_packet_is_a_link_error(own, damage):
    """The signer is left out, so that each packet of a whole exchange can have its turn."""
    from slhlab.capture.instruments.chipwhisperer_scope import ChipWhispererScope

    table, folder, _ = own(change=with_a_quick_signer)
    scope = ChipWhispererScope(Bench(scope="lite"), 10e6, supplies_clock=True)
    board, key = OwnBoard(find_target(folder / "target.toml"), scope.library, 10e6), keygen(get_params(LEAST))

    def exchange():
        board.load(key)
        return board.sign(b"message", bytes(range(16)), 0.1)

    assert exchange() == key.to_bytes() * 2
    failures = 0
    for wire, packets in (("to_device", 7), ("to_host", 12)):
        for number in range(packets):
            setattr(table.board, wire, damaging(number, DAMAGE[damage], []))
            try:
                assert exchange() == key.to_bytes() * 2
            except BenchFailure as failure:
                assert failure.mishap is Mishap.LINK, (wire, number, str(failure))
                failures += 1
        setattr(table.board, wire, lambda packet: packet)
    assert failures >= (4 if damage == "past the CRC" else 18)


def with_a_quick_signer(folder):
    twice = (
        "memcpy(sig, &key, 64);\n    memcpy(sig + 64, &key, 64);\n    (void)message, (void)length, "
        "(void)opt_rand;"
    )
    edit(
        folder / "adapter.c",
        "return sign(sig, message, length, &key, opt_rand);",
        f"{twice}\n    return 128;",
    )


@pytest.mark.parametrize("change", [None, as_released])
@pytest.mark.parametrize("signature", [1, 2])
def test_a_bad_crc_in_a_sweep_is_no_faulty_signature(own, cli, tmp_path, change, signature):
    table, _, options = own(change=change)
    once = damaging(0, DAMAGE["a bad CRC"], changed := [])
    table.board.to_host = lambda each: (
        once(each) if len(each) > 90 and table.board.signatures == signature else each
    )
    outcome = cli("faults", "sweep", *options, *ONE_GLITCH, "--injections", 1, "--out", tmp_path / "out")
    assert changed and "link error" in outcome.err and not (tmp_path / "out/signatures").exists()
    assert [row["outcome"] for row in rows(tmp_path / "out")] == ["harmless"]


# Glitches


def test_a_glitch_that_always_garbles_the_link_is_a_crash(own, cli, tmp_path):
    table, _, options = own()
    table.scope.on_glitch = lambda *_: setattr(table.board, "to_host", damaging(2, DAMAGE["short"], []))
    cli(
        "faults",
        "sweep",
        *options,
        *ONE_GLITCH,
        "--bench",
        "retries=1",
        "--injections",
        1,
        "--out",
        tmp_path / "o",
    )
    assert [row["outcome"] for row in rows(tmp_path / "o")] == ["crash"] and table.board.signatures == 4


def test_a_hang_costs_twice_a_signature(own, cli, tmp_path):
    table, _, options = own()
    times = []
    table.scope.on_glitch = lambda *_: (times.append(table.now), table.board.crash())
    outcome = cli("faults", "sweep", *options, *ONE_GLITCH, "--injections", 2, "--out", tmp_path / "out")
    assert [row["outcome"] for row in rows(tmp_path / "out")] == ["hang", "hang"]
    took = int(re.search(r"took (\d+) s", outcome.err)[1])
    assert 2 * took - 1 < times[1] - times[0] < 2 * took + 3


def test_a_signature_that_outlasts_the_scopes_counters(own, cli, tmp_path, monkeypatch):
    table, _, options = own()
    for module in (glitch_rigs, glitching):
        monkeypatch.setattr(module, "COUNTED_CYCLES", 1 << 22)
    counted, lengths = table.scope.count_the_trigger, []
    table.scope.count_the_trigger = lambda cycles: (lengths.append(cycles), counted(cycles % (1 << 22)))
    failed = cli("faults", "sweep", *options, "--out", tmp_path / "out")
    failed.assert_error(2, f"the signature takes {lengths[-1]:,} cycles")


def sweep_and_analyse(cli, table, options, out, injections, *more):
    """A wide glitch skips an instruction, and a narrow one does nothing. Returns the wide ones' outcomes."""
    table.scope.on_glitch = lambda kind, cycle, offset, width: width > 20 and table.board.skip(cycle)
    grid = ("--glitch-offsets", 10, "--glitch-widths", "30,10,35,40", "--injections", injections)
    outcome = cli("faults", "sweep", *options, *grid, *more, "--out", out)
    assert outcome.status == 0 and "faults analyse" in outcome.out, outcome.err
    outcomes = [row["outcome"] for row in rows(out)]
    assert set(outcomes[1::4]) == {"harmless"} and any(each.startswith("exploitable") for each in outcomes)
    kept = out / "signatures"
    analysed = cli("faults", "analyse", kept, "--pub", kept / "pk.pem", "--json").json
    assert analysed["reused_keys"] > 0 and analysed["verdict"] == "exploitable"
    return outcomes


@pytest.mark.parametrize(("scope", "change"), [("husky", None), ("lite", as_released)])
def test_a_skipped_instruction_gives_a_graded_faulty_signature(own, cli, tmp_path, scope, change):
    table, folder, options = own(scope, TINY, change)
    options = ("--target", folder / "target.toml", *options[2:]) if change else options
    sweep_and_analyse(cli, table, options, tmp_path / "out", 8, "--glitch-cycles", "0:4000000")


# All of it


def test_the_earlier_template_shows_the_leak_in_a_window_that_reaches_it(own, cli, tmp_path, no_plots):
    _, _, options = own("husky", change=as_released)
    command = ("--window", "0:60000", "--bench", "samples-per-cycle=1", "--traces", 100, "--json")
    assert cli("tvla", *options, *command, "--out", tmp_path / "out").json["verdict"] == "leak"


def test_evaluate(own, cli, tmp_path, no_plots):
    folder = own().folder
    plan = 'target = "target.toml"\nfixed-keys = 1\nskip = ["recovery"]\n[bench]\nscope = "lite"\n'
    (folder / "plan.toml").write_text(plan)
    command = (
        "--bench",
        "clock-mhz=7.37",
        "--bench",
        "retries=0",
        "--traces",
        100,
        "--out",
        tmp_path / "out",
        "--json",
    )
    result = cli("evaluate", folder / "plan.toml", *command).json
    verdicts = {each["name"]: each["verdict"] for each in result["tests"]}
    assert result["verdict"] == verdicts["signing-order-1"] == "leak"
    assert "--bench clock-mhz=7.37 --bench retries=0" in result["command"]


@pytest.mark.long
def test_at_full_size_from_the_first_trace_to_a_graded_faulty_signature(own, cli, tmp_path):
    table, _, options = own("lite", "shake-128f")
    first = cli("tvla", *options, "--traces", 200, "--out", tmp_path / "tvla", "--json")
    assert first.json["verdict"] == "leak" and "The limit is 1,428 s" in first.err
    result = cli("evaluate", *options, "--traces", 1000, "--out", tmp_path / "all", "--json").json
    verdicts = {each["name"]: each["verdict"] for each in result["tests"]}
    assert (verdicts["signing-order-1"], verdicts["key-recovery"]) == ("leak", "recovered")
    outcomes = sweep_and_analyse(cli, table, options, tmp_path / "sweep", 8)
    print(first.err, verdicts, outcomes, f"{table.now:,.0f} s at the bench", sep="\n")


def test_every_check_gives_a_result_or_a_reason(own, tmp_path, no_plots):
    _, folder, _ = own()
    experiment = Experiment(
        folder / "target.toml", traces=100, window="0:100", bench=Bench(scope="lite", clock_mhz=7.37)
    )
    assert run_every_check(experiment, tmp_path / "out") == {"tvla", "keys", "recovery"}
