"""A glitcher and what it disturbs: the CW305, or the user's own board."""

from contextlib import ExitStack
from functools import partial
from typing import Protocol

from slhlab._progress import note
from slhlab.capture.backends.board import open_board
from slhlab.capture.instruments.board import Board
from slhlab.capture.instruments.failures import BenchFailure, Mishap
from slhlab.capture.instruments.glitcher import (
    COUNTED_CYCLES,
    PATIENCE,
    Aftermath,
    Glitch,
    Glitcher,
    sign_under_glitch,
)
from slhlab.capture.instruments.own_board import LONG_SECONDS
from slhlab.capture.instruments.settings import Bench
from slhlab.slhdsa import sign_internal
from slhlab.targets.board.target import BoardTarget
from slhlab.targets.faulting import Draws, Request
from slhlab.targets.inputs import SPLIT_BYTES, KeyLoad
from slhlab.targets.soc import mailbox
from slhlab.targets.soc.design import Design


class Rig(Protocol):
    """It opens only if it signs rightly without a glitch, or every glitch would look like a success."""

    cycles: int

    def sign(self, glitch: Glitch, draws: Draws) -> Aftermath: ...
    def check(self) -> None:
        """Raise BenchFailure unless it signs rightly without a glitch."""


class Cw305Rig:
    def __init__(
        self, stack: ExitStack, design: Design, bench: Bench, glitcher: Glitcher, request: Request
    ) -> None:
        self._board = stack.enter_context(Board(design, bench, from_scope=True))
        self._glitcher, self._request = glitcher, request
        self.check()

    def check(self) -> None:
        request = self._request
        self._board.start()
        signature, self.cycles = self._board.sign(request.key, request.message, request.opt_rand)
        if signature != sign_internal(request.key, request.message, request.opt_rand):
            raise BenchFailure(Mishap.WRONG_ANSWER, "the board's signature is wrong without any glitch")

    def sign(self, glitch: Glitch, draws: Draws) -> Aftermath:
        board, request, key = self._board, self._request, self._request.key
        parts = (key.sk_seed, key.sk_prf, key.pk_seed, key.pk_root)
        shares = KeyLoad.split(board.design.target, *parts, draws.take(SPLIT_BYTES))
        order = board.order_seed(draws.take(mailbox.ORDER_SEED_BYTES))
        command = mailbox.sign(key.params, request.message, request.opt_rand, order)
        return sign_under_glitch(board, self._glitcher, glitch, key.params, shares, command, self.cycles)


class OwnRig:
    """A signature that never comes is a hang, and an empty one a detected fault."""

    def __init__(
        self, stack: ExitStack, target: BoardTarget, bench: Bench, glitcher: Glitcher, request: Request
    ) -> None:
        self._board = open_board(stack, target, glitcher.library, hz := bench.clock_mhz * 1e6)
        self._glitcher, self._request = glitcher, request
        self._board.load(request.key)
        count, seconds = glitcher.cycles_of(
            partial(self._board.check, request.key, request.message, request.opt_rand)
        )
        wraps = max(0, round((seconds * hz - count) / COUNTED_CYCLES))
        self.cycles, self._limit = count + wraps * COUNTED_CYCLES, PATIENCE * seconds
        if self._limit > LONG_SECONDS:
            note(f"Each glitch takes that long too. After {self._limit:,.0f} s it counts as a hang.")

    def check(self) -> None:
        """Each signature starts from a reset, which is all that opening it again would do."""

    def sign(self, glitch: Glitch, draws: Draws) -> Aftermath:
        request = self._request
        self._glitcher.aim(glitch.offset, glitch.width)
        self._board.load(request.key)
        work = partial(self._board.sign, request.message, request.opt_rand, self._limit)
        if (signature := self._glitcher.fire_during(work, glitch.cycle)) is None:
            return Aftermath("hang", None)
        size = request.key.params.sig_bytes
        return (
            Aftermath("released", signature[:size].ljust(size, b"\0"))
            if signature
            else Aftermath("detected", None)
        )
