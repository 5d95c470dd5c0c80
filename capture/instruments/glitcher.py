"""Clock and voltage glitches from a ChipWhisperer, and one signature on the board under them."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple, TypeVar

from slhlab._progress import note
from slhlab.capture.instruments.board import Board
from slhlab.capture.instruments.chipwhisperer_scope import connect, supply_clock
from slhlab.capture.instruments.failures import BenchFailure, Mishap, talking_to
from slhlab.capture.instruments.script import Report, Script
from slhlab.capture.instruments.settings import Bench
from slhlab.slhdsa import Params
from slhlab.targets.faulting import Ending
from slhlab.targets.inputs import KeyLoad
from slhlab.targets.soc import mailbox
from slhlab.targets.soc.regmap import MAP

KINDS = {"clock": None, "voltage": "lp", "voltage-hp": "hp", "voltage-both": "both"}
"""Each kind of glitch, with the crowbar transistors that it uses."""

PATIENCE = 2
"""A glitched signature hangs if it takes so many times as long as the fault-free one."""

COUNTED_CYCLES = 1 << 32
"""The scope's counters wrap here: that of the trigger's length, and that of a glitch's delay."""

Answer = TypeVar("Answer")

_ENDINGS: dict[int, Ending] = {MAP.STATUS_OK: "released", MAP.STATUS_FAULT: "detected"}
_NAME = "the glitcher"
_KEY_LOAD_CYCLES = 20_000  # at most


class Glitch(NamedTuple):
    """`offset` and `width` are in percent of the clock's period, on every scope."""

    cycle: int
    offset: float
    width: float


class Aftermath(NamedTuple):
    """`output` is what the signature's place in RAM held, if that could still be read."""

    ending: Ending
    output: bytes | None


class Glitcher:
    """The scope supplies the board's clock on HS2. Closing switches every glitch output off."""

    def __init__(self, bench: Bench, kind: str, repeat: int) -> None:
        self._husky, self._crowbar = bench.is_husky, KINDS[kind]
        self._aimed: tuple[float, float] | None = None
        self.library = self._scope = scope = connect(bench)
        try:
            with talking_to(_NAME):
                self._check_alarm()
                supply_clock(scope, bench, 1)
                if self._crowbar:
                    scope.vglitch_setup("disabled", default_setup=False)
                else:
                    scope.cglitch_setup(default_setup=False)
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

    def cycles_of(self, work: Callable[[], Answer]) -> tuple[int, Answer]:
        """How long the trigger is high during `work`, with no glitch, and what `work` returns."""
        scope = self._scope
        with talking_to(_NAME):
            output, scope.io.hs2 = scope.io.hs2, "clkgen"
            scope.arm()
            answer = work()
            if scope.capture():
                raise BenchFailure(Mishap.MISSED_TRIGGER, "the scope saw no trigger on TIO4")
            cycles = int(scope.adc.trig_count)
            scope.io.hs2 = output
        return cycles, answer

    def fire_during(self, work: Callable[[], Answer], delay: int = 0) -> Answer | None:
        """One glitch, `delay` cycles after the trigger. Returns None if `work` got no answer."""
        scope = self._scope
        with talking_to(_NAME):
            try:
                if self._crowbar:  # only for this long, since a crowbar that stays on burns out
                    scope.io.vcc_glitcht = self._crowbar
                scope.glitch.ext_offset = delay
                if self._husky:  # it can lose a single shot. The work has one trigger, so this fires once too
                    scope.glitch.trigger_src = "ext_continuous"
                scope.arm()
                self._check_clocks()
                answers = _unless_silent(work)
                missed = scope.capture()
                self._check_clocks()
            finally:
                scope.io.vglitch_disable()
                scope.glitch.trigger_src = "ext_single"
        if missed:
            raise BenchFailure(
                Mishap.MISSED_TRIGGER, "the scope saw no trigger on TIO4, and so fired no glitch"
            )
        return answers

    def _check_alarm(self) -> None:
        if self._husky and (alarm := self._scope.XADC.status) != "good":
            raise BenchFailure(Mishap.SCOPE_ERROR, f"the Husky has stopped glitching: {alarm.strip(', ')}")

    def _check_clocks(self) -> None:
        """The ADC triggers whether or not the glitch's own clocks run."""
        self._check_alarm()
        scope = self._scope
        if not (scope.glitch.mmcm_locked if self._husky else all(scope.glitch.readStatus()[2:])):
            raise BenchFailure(
                Mishap.SCOPE_ERROR, "the glitch's clocks are not locked, so none may have fired"
            )


def _unless_silent(work: Callable[[], Answer]) -> Answer | None:
    try:
        return work()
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
    script.finish(PATIENCE * cycles, likely=cycles)
    report, status = script.report(), script.read(MAP.MAILBOX_STATUS, 4)
    if not (is_dual := board.design.is_dual):  # a reset would clear its alarm
        script.halt()

    answers = glitcher.fire_during(partial(board.run, script))  # whose trigger opens at the wanted cycle
    try:
        if answers is None:  # the sequencer shares the clock and the supply
            board.reset()
        output = board.read(MAP.MAILBOX_SIGNATURE, params.sig_bytes)
        late = board.read(MAP.MAILBOX_STATUS, 4) if is_dual else None  # it compares as the signature is read
    except BenchFailure as failure:
        if failure.mishap is not Mishap.NO_ANSWER:
            raise
        return Aftermath("crash", None)
    if answers is None:
        return Aftermath("hang", output)
    state = Report.parse(answers[report])
    if state.halt or state.busy:
        return Aftermath("crash" if state.halt else "hang", output)
    return Aftermath(_ENDINGS.get(int.from_bytes(late or answers[status], "little"), "crash"), output)
