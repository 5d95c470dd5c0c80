"""Keeps instruments open, and repeats what fails on them."""

import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from typing import Generic, TypeVar

from slhlab._progress import note
from slhlab.capture.instruments.failures import BenchFailure, Mishap
from slhlab.errors import ToolError

Instruments = TypeVar("Instruments")
Result = TypeVar("Result")

_REPLUG_SECONDS = 1.0
_NOTED = 5  # failures of one kind; later ones are only counted
_ADVICE = {
    Mishap.CLIPPING: "lower gain-db or raise range-mv, with a new --out; or set --bench clipping=keep",
    Mishap.WRONG_ANSWER: "lower clock-mhz, or check the supply",
    Mishap.LINK: "check the serial wires, and that the board runs the firmware that belongs to its driver",
    Mishap.CONNECTION: "check the cables; the same command resumes the run",
}


class Retrying(Generic[Instruments]):
    """`connect` opens the instruments, and registers their closing with the stack that it is given.

    The first connection is repeated only after a link error: a bench that is absent should be named at once.
    """

    def __init__(self, connect: Callable[[ExitStack], Instruments], retries: int) -> None:
        self.failures: Counter[str] = Counter()
        self._connect, self._retries = connect, retries
        self._opened = ExitStack()
        self._instruments: Instruments | None = None
        try:
            self.instruments()
        except BenchFailure as failure:
            if failure.mishap is not Mishap.LINK or not retries:
                raise
            note(f"Repeating the connection: {failure}")
            self.attempt("the connection", lambda _: None)

    def instruments(self) -> Instruments:
        if self._instruments is None:
            with ExitStack() as stack:
                self._instruments = self._connect(stack)
                self._opened = stack.pop_all()
        return self._instruments

    def close(self) -> None:
        self._instruments = None
        self._opened.close()

    def attempt(self, what: str, work: Callable[[Instruments], Result]) -> Result:
        for attempt in range(self._retries + 1):
            try:
                return work(self.instruments())
            except BenchFailure as failure:
                self.failures[failure.mishap.value] += 1
                if attempt == self._retries:
                    advice = _ADVICE.get(failure.mishap, "the same command resumes the run")
                    times = f" {attempt + 1} times" if attempt else ""
                    raise ToolError(f"{what} failed{times}: {failure}; {advice}") from failure
                if self.failures[failure.mishap.value] <= _NOTED:
                    note(f"Repeating {what}: {failure}")
                if failure.mishap.needs_reconnecting:
                    self.close()
                if failure.mishap is Mishap.CONNECTION:
                    time.sleep(_REPLUG_SECONDS)
        raise AssertionError("the last attempt returns or raises")
