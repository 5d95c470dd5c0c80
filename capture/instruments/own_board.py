"""The user's own device, behind the user's driver."""

from typing import Any

from slhlab.capture.instruments.failures import BenchFailure, Mishap
from slhlab.errors import InputError
from slhlab.slhdsa import SecretKey, sign_internal
from slhlab.targets.board.target import BoardTarget


class OwnBoard:
    """`scope` is chipwhisperer's object, whose serial port and reset pin the driver may use; or else None.

    Attributes:
        can_abort: Whether the driver can start a signature without waiting for its end.
    """

    def __init__(self, target: BoardTarget, scope: Any) -> None:
        self._code, self._name = target.code(), target.name
        self._driver = self._call(self._code.module, "Driver", scope)
        self.can_abort = hasattr(self._driver, "start")

    def load(self, key: SecretKey) -> None:
        """Each signature starts from a reset, so that none depends on the one before."""
        self._call(self._driver, "reset")
        self._call(self._driver, "load_key", key.to_bytes())

    def start(self, message: bytes, opt_rand: bytes) -> None:
        self._call(self._driver, "start", message, opt_rand)

    def sign(self, message: bytes, opt_rand: bytes) -> bytes:
        """Empty if the device refused."""
        signature = self._call(self._driver, "sign", message, opt_rand)
        if not isinstance(signature, bytes | bytearray | None):
            raise InputError(f"the driver of {self._name} returned {type(signature).__name__}, and not bytes")
        return bytes(signature or b"")

    def check(self, key: SecretKey, message: bytes, opt_rand: bytes) -> None:
        """Sign with the loaded `key`, and compare."""
        if self.sign(message, opt_rand) != sign_internal(key, message, opt_rand):
            cause = f"the signature of {self._name} is not that of {key.params.name} on the host"
            raise BenchFailure(Mishap.WRONG_ANSWER, cause)

    def close(self) -> None:
        if hasattr(self._driver, "close"):
            self._call(self._driver, "close")

    def _call(self, owner: Any, name: str, *arguments: Any) -> Any:
        """A failure of the link is repeated. Any other error is the driver's, and names its line."""
        with self._code.blamed():
            try:
                return getattr(owner, name)(*arguments)
            except Exception as error:
                if not (isinstance(error, OSError) or type(error).__module__.startswith("usb1")):
                    raise
                lost = error
        mishap = Mishap.NO_ANSWER if isinstance(lost, TimeoutError) else Mishap.CONNECTION
        raise BenchFailure(mishap, f"{self._name}: {str(lost) or type(lost).__name__}") from lost
