"""Clock and voltage glitches from a ChipWhisperer, and one signature on the board under them."""

from contextlib import suppress
from typing import Any, NamedTuple

from slhlab._progress import note
from slhlab.capture.instruments.board import Board
from slhlab.capture.instruments.chipwhisperer_scope import connect, lock_adc_clock
from slhlab.capture.instruments.failures import BenchFailure, Mishap, talking_to
from slhlab.capture.instruments.script import Report, Script
from slhlab.capture.instruments.settings import Bench
from slhlab.faults.grading import Ending
from slhlab.slhdsa import Params
from slhlab.targets.inputs import KeyLoad
from slhlab.targets.soc import mailbox
from slhlab.targets.soc.regmap import MAP

KINDS = {"clock": None, "voltage": "lp", "voltage-hp": "hp", "voltage-both": "both"}
"""Each kind of glitch, with the crowbar transistors that it uses."""

_ENDINGS: dict[int, Ending] = {MAP.STATUS_OK: "released", MAP.STATUS_FAULT: "detected"}
_NAME = "the glitcher"
_KEY_LOAD_CYCLES = 20_000  # at most
_PATIENCE = 2  # times the fault-free signature's cycles


class Glitch(NamedTuple):
    """`offset` and `width` are in percent of the clock's period, on every scope."""

    cycle: int
    offset: float
    width: float


class Aftermath(NamedTuple):
    """`output` is what the signature's place in RAM held, if that could still be read."""

    ending: Ending
    output: bytes | None
    needs_programming: bool = False


class Glitcher:
    """The scope supplies the board's clock on HS2. Closing switches every glitch output off."""

    def __init__(self, bench: Bench, kind: str, repeat: int) -> None:
        self._husky, self._crowbar = bench.is_husky, KINDS[kind]
        self._aimed: tuple[float, float] | None = None
        self._scope: Any = connect(bench)
        scope = self._scope
        try:
            with talking_to(_NAME):
                scope.clock.clkgen_src = "system"
                if self._husky:
                    scope.clock.adc_mul = 1
                else:
                    scope.clock.adc_src = "clkgen_x1"
                scope.clock.clkgen_freq = bench.clock_mhz * 1e6
                lock_adc_clock(scope, bench.clock_mhz * 1e6)
                if self._crowbar:
                    scope.vglitch_setup("disabled", default_setup=False)
                else:
                    scope.cglitch_setup(default_setup=False)
                scope.glitch.ext_offset = 0  # the board's trigger opens at the wanted cycle
                scope.glitch.repeat = repeat
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        try:
            with talking_to(_NAME):
                self._scope.glitch_disable()
        except BenchFailure as failure:
            note(f"warning: the glitch output may still be on, so unplug the scope ({failure})")
        with suppress(BenchFailure), talking_to(_NAME):
            self._scope.dis()

    def aim(self, offset: float, width: float) -> None:
        """On Lite and Pro this reconfigures the scope's FPGA, which disturbs the clock."""
        if self._aimed == (offset, width):
            return
        glitch = self._scope.glitch
        with talking_to(_NAME):
            if self._husky:
                steps = glitch.phase_shift_steps
                glitch.offset, glitch.width = round(offset * steps / 100), round(width * steps / 100)
            else:
                glitch.offset, glitch.width = offset, width
        self._aimed = offset, width

    def fire_during(self, board: Board, script: Script) -> bytes | None:
        """Play the script with one glitch at its trigger. Returns its answers, or None if it never ended."""
        scope = self._scope
        with talking_to(_NAME):
            try:
                if self._crowbar:  # only for this long, since a crowbar that stays on burns out
                    scope.io.vcc_glitcht = self._crowbar
                scope.arm()
                answers = _unless_silent(board, script)
                missed = scope.capture()
            finally:
                scope.io.vglitch_disable()
        if missed:
            raise BenchFailure(
                Mishap.MISSED_TRIGGER, "the scope saw no trigger on TIO4, and so fired no glitch"
            )
        return answers


def _unless_silent(board: Board, script: Script) -> bytes | None:
    try:
        return board.run(script)
    except BenchFailure as failure:
        if failure.mishap is not Mishap.NO_ANSWER:
            raise
        return None


def sign_under_glitch(
    board: Board,
    glitcher: Glitcher,
    glitch: Glitch,
    params: Params,
    key: KeyLoad,
    request: mailbox.Request,
    cycles: int,
) -> Aftermath:
    """`request` is a sign command that takes `cycles` if nothing disturbs it."""
    glitcher.aim(glitch.offset, glitch.width)
    board.start()  # an earlier glitch may have changed the firmware in RAM without a sign
    board.write(MAP.MAILBOX_SIGNATURE, bytes(params.sig_bytes))
    script = Script()
    script.boot()
    script.post(mailbox.load_key(params, key))
    script.start()
    script.finish(_KEY_LOAD_CYCLES)
    script.post([*request, (MAP.MAILBOX_STATUS, bytes(4))])
    script.start(glitch.cycle)
    script.finish(_PATIENCE * cycles, likely=cycles)
    report, status = script.report(), script.read(MAP.MAILBOX_STATUS, 4)
    script.halt()

    answers = glitcher.fire_during(board, script)
    intact = board.configuration_is_intact()
    try:
        if answers is None:  # the sequencer shares the clock and the supply
            board.reset()
        output = board.read(MAP.MAILBOX_SIGNATURE, params.sig_bytes)
    except BenchFailure as failure:
        if failure.mishap is not Mishap.NO_ANSWER:
            raise
        return Aftermath("crash", None, needs_programming=True)
    if answers is None:
        return Aftermath("hang" if intact else "crash", output, not intact)
    state = Report.parse(answers[report])
    if state.halt or state.busy:
        return Aftermath("crash" if state.halt else "hang", output, not intact)
    return Aftermath(_ENDINGS.get(int.from_bytes(answers[status], "little"), "crash"), output, not intact)
