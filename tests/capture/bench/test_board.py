"""NewAE's unmodified CW305 class drives the Verilated top through its pins."""

import dataclasses
import shutil
from importlib.resources import files

import pytest
from capture.bench.doubles.cw305 import bit_file
from capture.bench.support import TINY

from slhlab import InputError, ToolError, slhdsa
from slhlab._stored import _SAME_TRACES, SCANNING_BITSTREAMS
from slhlab.capture.instruments import sources
from slhlab.capture.instruments.board import Board
from slhlab.capture.instruments.script import Report, Script
from slhlab.capture.instruments.sources import BOARD
from slhlab.sim import Signer
from slhlab.targets.soc.design import Design
from slhlab.targets.soc.regmap import MAP

NEWAE = files("chipwhisperer") / "hardware" / "firmware" / "cw305"


def key_of(params):
    return slhdsa.keygen(params, bytes(range(48)))


def test_a_standard_signature_is_the_host_signers(lab):
    table, key = lab(), key_of("shake-128f")
    with Board("accel", table.bench(clock_mhz=31.25, core_volts=0.95)) as board:
        board.start()
        signature, _ = board.sign(key, b"\0\0message", b"r" * 16)
    assert signature == slhdsa.sign_internal(key, b"\0\0message", b"r" * 16)
    assert slhdsa.verify(key.public_key, b"message", signature)
    assert table.board.pll_hz == pytest.approx(31.25e6, rel=1e-3)
    assert table.board.millivolts == 950
    assert table.board.fpga.wiring.contentions == 0


@pytest.mark.parametrize("clock_mhz", [5, 7.5, 96, 160])
def test_core_clocks_below_at_and_above_the_bus_clock(lab, clock_mhz):
    key, message = key_of("sha2:n=16,h=1,d=1,a=2,k=2"), b"message"
    with Board("accel", lab().bench(clock_mhz=clock_mhz, samples_per_cycle=1)) as board:
        board.start()
        assert board.sign(key, message) == Signer("accel").sign(key, message)  # the cycles too


def test_erasing_leaves_no_word_of_the_key_in_ram(lab):
    key = key_of(TINY)
    with Board("accel", lab().bench(clock_mhz=30)) as board:
        board.start()
        signature, _ = board.sign(key, b"m")
        assert key.sk_prf in board.read(0, 0x4000)
        board.erase()
        ram = board.read(0, 0x4000) + board.read(MAP.MAILBOX_BASE - 0x2000, 0x2200)
        assert not any(key.sk_prf[at : at + 4] in ram for at in range(0, 16, 4))
        assert board.sign(key, b"m")[0] == signature


def test_the_host_of_a_sealed_soc_reaches_only_the_mailbox_until_reset(lab):
    key, design = key_of(TINY), Design("accel", countermeasure="recompute")
    with Board(design, lab(target="accel-recompute").bench(clock_mhz=30)) as board:
        board.start()
        signature, _ = board.sign(key, b"m")
        assert signature == slhdsa.sign_internal(key, b"m", key.pk_seed)
        board.write(MAP.GUARD_FIRST_DRAFT, b"mine")
        assert board.read(0, MAP.GUARD_FIRST_DRAFT + 16) == bytes(MAP.GUARD_FIRST_DRAFT + 16)
        assert board.read(MAP.MAILBOX_BASE - 64, 68) == bytes(64) + MAP.COMMAND_SIGN.to_bytes(4, "little")
        board.reset()
        assert board.read(MAP.GUARD_FIRST_DRAFT, 16) == signature[:16]


def test_a_message_longer_than_the_mailbox(lab):
    key, message = key_of(TINY), bytes(range(251)) * (MAP.LIMIT_MESSAGE // 250)
    with Board("accel", lab().bench(clock_mhz=30)) as board:
        board.start()
        assert board.sign(key, message)[0] == slhdsa.sign_internal(key, message)


@pytest.mark.long
@pytest.mark.parametrize("target", ["cpu", "masked"])
def test_the_other_targets_sign(lab, target):
    key = key_of("shake:n=16,h=1,d=1,a=2,k=2")
    with Board(target, lab(target=target).bench()) as board:
        board.start()
        assert board.sign(key, b"message")[0] == slhdsa.sign_internal(key, b"message")


def test_a_script_stays_within_the_cycles_that_it_claims(lab):
    """The USB clock comes back after that time, so a script that took longer would be measured with it on."""
    table, script = lab(), Script()
    for word in range(200):
        script.write(MAP.MAILBOX_MESSAGE + 4 * word, word.to_bytes(4))
        last = script.read(MAP.MAILBOX_MESSAGE, 4 * (word % 3 + 1))
        report = script.report()
        script.pause(word)
    with Board("accel", table.bench()) as board:
        board.start()
        table.scope.armed, heard = True, []
        table.scope.hear = lambda toggles, trigger: heard.append(len(toggles))
        answers = board.run(script)
    assert 0.9 * script.most_cycles < heard[0] <= script.most_cycles
    assert answers[last] == (0).to_bytes(4) + (1).to_bytes(4)
    assert not Report.parse(answers[report]).busy


def test_the_switches_choose_the_clock_until_the_host_overrides_them(lab):
    table = lab()
    with Board("accel", table.bench()):
        assert table.board.hs1_hz
        table.board.write_memory(BOARD.BUS_CONTROL, b"\0")
        for switches, forwarded in ((0b00, False), (0b10, True), (0b11, False)):  # K16, J16; HS2 is silent
            table.board.switches = switches
            assert bool(table.board.hs1_hz) == forwarded


def test_a_stopped_core_clock_is_named(lab):
    table = lab()
    with (
        Board("accel", table.bench(), from_scope=True) as board,
        pytest.raises(ToolError, match="core clock"),
    ):
        board.start()


def test_without_a_file_the_fpga_must_hold_the_build(lab):
    table = lab()
    with pytest.raises(ToolError, match=r"not configured.*slhlab bitstream --target accel"):
        Board("accel", table.bench(bitstream=None))
    for bench in (table.bench(), table.bench(bitstream=None), table.bench()):
        Board("accel", bench).close()
    assert table.board.programmings == 2  # a named file replaces whatever is there


def test_a_released_bitstream_of_the_same_circuit_is_not_stale(lab, monkeypatch, capsys):
    table, built, reworded = lab(), sources.identity(Design("accel")), bytes(sources.IDENTITY_BYTES)
    Board("accel", table.bench()).close()  # the double is built before the identity changes
    monkeypatch.setattr(sources, "identity", lambda design: reworded)
    with pytest.raises(ToolError, match="stale bitstream"):
        Board("accel", table.bench())
    monkeypatch.setitem(_SAME_TRACES, built.hex(), reworded.hex())
    Board("accel", table.bench()).close()
    assert "scans its configuration" not in capsys.readouterr().err
    monkeypatch.setitem(SCANNING_BITSTREAMS, built.hex(), reworded.hex())
    Board("accel", table.bench()).close()
    assert "scans its configuration" in capsys.readouterr().err


def test_stale_bitstreams(lab, tmp_path):
    table = lab()
    with pytest.raises(ToolError, match=r"stale bitstream.*built from the accel target"):
        Board("masked", table.bench())

    rtl = shutil.copytree(Design("accel").rtl_folder, tmp_path / "rtl")
    assert sources.identity(Design("accel", rtl)) == sources.identity(Design("accel"))
    for name in ("keccak/keccak_round.sv", "cw305/cw305.xdc"):
        original = (rtl / name).read_text()
        (rtl / name).write_text(original + ";\n")
        with pytest.raises(ToolError, match=r"stale bitstream.*other sources"):
            Board(Design("accel", rtl), table.bench())
        (rtl / name).write_text(original)

    with pytest.raises(ToolError, match="stale bitstream"):  # a real file, of another design
        Board("accel", table.bench(bitstream=NEWAE / "AES_100t.bit"))


@pytest.mark.parametrize(
    ("content", "error", "cause"),
    [
        (None, InputError, "is not a file"),
        (b"", InputError, "not a Xilinx .bit"),
        (bit_file("accel")[120:], InputError, "not a Xilinx .bit"),
        (bit_file("accel")[:20], InputError, "truncated"),
        ((NEWAE / "AES_100t.bit").read_bytes()[:-1], InputError, "truncated"),
        ((NEWAE / "AES_35t.bit").read_bytes(), InputError, "7a35tftg256"),
        (bit_file("damaged"), ToolError, "did not configure"),
    ],
    ids=["absent", "empty", "bin", "header", "cut", "part", "rejected"],
)
def test_bad_bit_files(lab, tmp_path, content, error, cause):
    path = tmp_path / "given.bit"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(error, match=cause):
        Board("accel", dataclasses.replace(lab().bench(), bitstream=path))


def test_a_transfer_that_changes_the_firmware_is_caught(lab):
    table = lab()
    table.board.tamper = lambda _, data: (
        data[:500] + bytes([data[500] ^ 4]) + data[501:] if data[500:] else data
    )
    with Board("accel", table.bench()) as board, pytest.raises(ToolError, match="firmware reads back"):
        table.board.build, board.write_bytes = "mended", 8188
        board.start()
