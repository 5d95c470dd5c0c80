"""The user's own device, behind the user's driver."""

import inspect
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from slhlab._progress import duration, note
from slhlab.capture.instruments.failures import BenchFailure, Mishap
from slhlab.errors import InputError
from slhlab.slhdsa import SecretKey, sign_internal
from slhlab.slhdsa.sizes import signing_hash_calls
from slhlab.targets.board.target import BoardTarget

LONG_SECONDS = 10
"""A wait that may take longer is announced."""

_SPARE_SECONDS = 1.0
_USUAL_SHARE = 0.25  # of the limit: a guess at a signature's time, until one has been measured
_DAMAGE = ("Invalid CRC", "Did not receive end of frame", "Didn't get all data")


def signing_limit(target: BoardTarget, hz: float) -> float:
    """The seconds that a signature may take."""
    return _SPARE_SECONDS + signing_hash_calls(target.params) * target.spec.cycles_per_hash / hz


def likely_signing_seconds(target: BoardTarget, hz: float) -> float:
    return _USUAL_SHARE * signing_limit(target, hz)


class OwnBoard:
    """`scope` is chipwhisperer's object, whose serial port and reset pin the driver may use; or else None.

    Attributes:
        can_abort: Whether the driver can start a signature without waiting for its end.
    """

    def __init__(self, target: BoardTarget, scope: Any, hz: float) -> None:
        self._target, self._code, self._name, self._hz = target, target.code(), target.name, hz
        self._driver = self._call(self._code.module, "Driver", scope)
        self.can_abort = hasattr(self._driver, "start")
        self._takes_timeout = "timeout" in inspect.signature(self._driver.sign).parameters

    def load(self, key: SecretKey) -> None:
        """Each signature starts from a reset, so that none depends on the one before."""
        self._call(self._driver, "reset")
        self._call(self._driver, "load_key", key.to_bytes())

    def start(self, message: bytes, opt_rand: bytes) -> None:
        self._call(self._driver, "start", message, opt_rand)

    def sign(self, message: bytes, opt_rand: bytes, seconds: float) -> bytes:
        """Empty if the device refused. The driver is told to wait for so many seconds, if it asks."""
        limit = {"timeout": seconds} if self._takes_timeout else {}
        signature = self._call(self._driver, "sign", message, opt_rand, **limit)
        if not isinstance(signature, bytes | bytearray | None):
            raise InputError(f"the driver of {self._name} returned {type(signature).__name__}, and not bytes")
        return bytes(signature or b"")

    def check(self, key: SecretKey, message: bytes, opt_rand: bytes, announce: bool = True) -> float:
        """Sign with the loaded `key`, compare, and return the seconds that the board took."""
        limit, began = signing_limit(self._target, self._hz), time.monotonic()
        if announce := announce and limit > LONG_SECONDS:
            note(f"Waiting for a whole signature, to compare it with the host's. {self._limit_text()}.")
        try:
            signature = self.sign(message, opt_rand, limit)
        except BenchFailure as failure:
            if failure.mishap is not Mishap.NO_ANSWER:
                raise
            remedy = (
                "If your signer is slower, raise cycles_per_hash in the target file"
                if self._takes_timeout
                else "This driver keeps a limit of its own: raise that, or give its sign() a `timeout`"
            )
            waited = f"{self._name} gave no signature in {time.monotonic() - began:,.0f} s"
            cause = f"{waited} ({failure.__cause__}). {self._limit_text()}. {remedy}"
            raise BenchFailure(Mishap.NO_ANSWER, cause) from failure
        seconds, params = time.monotonic() - began, key.params
        if signature != sign_internal(key, message, opt_rand):
            cause = f"the signature of {self._name} is not that of {params.name} on the host"
            if len(signature) != params.sig_bytes:
                cause += f": it has {len(signature):,} bytes, and not {params.sig_bytes:,}"
            raise BenchFailure(Mishap.WRONG_ANSWER, cause)
        if announce:
            note(f"The signature is right, and took {duration(seconds)}.")
        return seconds

    def close(self) -> None:
        if hasattr(self._driver, "close"):
            self._call(self._driver, "close")

    def _limit_text(self) -> str:
        target = self._target
        return (
            f"The limit is {signing_limit(target, self._hz):,.0f} s, for "
            f"{signing_hash_calls(target.params):,} hash calls of at most {target.spec.cycles_per_hash:,} "
            f"cycles at {self._hz / 1e6:g} MHz"
        )

    def _call(self, owner: Any, name: str, *arguments: Any, **keywords: Any) -> Any:
        """A failure of the link is repeated. Any other error is the driver's, and names its line."""
        with self._code.blamed():
            try:
                with _raising_on_damaged_packets():
                    return getattr(owner, name)(*arguments, **keywords)
            except Exception as error:
                if not (isinstance(error, OSError) or type(error).__module__.startswith("usb1")):
                    raise
                lost = error
        mishap = Mishap.LINK if isinstance(lost, ConnectionError) else Mishap.CONNECTION
        mishap = Mishap.NO_ANSWER if isinstance(lost, TimeoutError) else mishap
        raise BenchFailure(mishap, f"{self._name}: {str(lost) or type(lost).__name__}") from lost


@contextmanager
def _raising_on_damaged_packets() -> Iterator[None]:
    """chipwhisperer's SimpleSerial only logs these kinds of damage, and hands the data to the driver."""
    damage: list[str] = []

    def watch(record: logging.LogRecord) -> bool:
        if (text := record.getMessage()).startswith(_DAMAGE):
            damage.append(text)
        return True

    logger = logging.getLogger("ChipWhisperer Target")
    logger.addFilter(watch)
    try:
        yield
    finally:
        logger.removeFilter(watch)
        if damage:
            raise ConnectionError(f"SimpleSerial reports a damaged packet: {damage[0]}")
