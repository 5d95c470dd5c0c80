"""What can go wrong with one capture, and the makers' exceptions turned into that."""

import importlib
import sys
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from enum import StrEnum
from types import ModuleType

from slhlab.errors import SlhlabError, ToolError

TOO_NEW = "it needs NumPy 1.26, so install slhlab with its [bench] extra under Python 3.11 or 3.12"


class Mishap(StrEnum):
    MISSED_TRIGGER = "missed trigger"
    STRAY_TRIGGER = "stray trigger"
    SHORT_READ = "short read"
    CLIPPING = "clipping"
    SCOPE_ERROR = "scope error"
    WRONG_ANSWER = "wrong answer"
    NO_ANSWER = "no answer"
    LINK = "link error"
    CONNECTION = "no connection"

    @property
    def needs_reconnecting(self) -> bool:
        return self not in (Mishap.MISSED_TRIGGER, Mishap.STRAY_TRIGGER, Mishap.CLIPPING)


class BenchFailure(ToolError):
    """A failure that another attempt may not have."""

    def __init__(self, mishap: Mishap, detail: str) -> None:
        super().__init__(f"{mishap}: {detail}")
        self.mishap = mishap


@contextmanager
def talking_to(instrument: str) -> Iterator[None]:
    """chipwhisperer reports a dead link as USBError, OSError, Warning, ValueError, IndexError and more."""
    try:
        yield
    except (SlhlabError, MemoryError, CancelledError):
        raise
    except Exception as error:
        cause = " ".join(str(error).split()) or type(error).__name__
        raise BenchFailure(Mishap.CONNECTION, f"{instrument}: {cause}") from error


def makers_library(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        if name == "chipwhisperer" and sys.version_info >= (3, 13):
            raise ToolError(f"chipwhisperer cannot be imported: {TOO_NEW}") from error
        raise ToolError(f"{name} cannot be imported ({error}): run `pip install 'slhlab[bench]'`") from error
    except OSError as error:  # both packages load a native driver as they are imported
        raise ToolError(
            f"{name} cannot load its maker's driver, which is installed separately: {error}"
        ) from error
