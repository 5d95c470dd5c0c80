"""Runs Yosys under a cap on its memory, with a log, and says what it is doing."""

import os
import re
import resource
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from slhlab._progress import duration, show_step
from slhlab.errors import InputError, ToolError

READ = "slhlab has read the design"
"""A script logs this once it has read the design."""

_VARIABLE = "SLHLAB_YOSYS_GIB"
_USUAL_GIB = 8
_QUIET_SECONDS = 10
_STEP = re.compile(r"^\d[\d.]* (?:Executing )?(.*?)\.?$", re.M)
_CAUSE = re.compile(r"^.*(?:ERROR|\berror:|No space left).*", re.M)
_NO_MEMORY = re.compile(r"bad_alloc|out of memory|memory allocation|MemoryError|Cannot allocate", re.I)


class OutOfMemory(ToolError):
    """`tail` is the end of the log."""

    tail = ""


def memory_cap() -> float:
    """In GiB."""
    text = os.environ.get(_VARIABLE) or str(_USUAL_GIB)
    if not re.fullmatch(r"\d{1,6}(\.\d+)?", text) or not float(text):
        raise InputError(f"{_VARIABLE} must be a positive number of GiB, not {text!r}")
    return float(text)


def fresh_log(entry: Path) -> Path:
    """The log lies beside the cache's entry, so that it outlasts a failure."""
    (log := entry.with_suffix(".log")).unlink(missing_ok=True)
    return log


def _limit(process: subprocess.Popen[bytes], gib: float) -> None:
    if sys.platform == "linux":
        with suppress(ProcessLookupError):
            hard = resource.prlimit(process.pid, resource.RLIMIT_DATA)[1]
            soft = int(gib * 2**30) if hard == resource.RLIM_INFINITY else min(hard, int(gib * 2**30))
            resource.prlimit(process.pid, resource.RLIMIT_DATA, (soft, hard))


def run_logged(command: Sequence[str], work: Path, log: Path, reading_gib: float | None = None) -> None:
    """Add the output of `command` to `log`. Until it logs `READ`, it has `reading_gib`, if that is given."""
    cap, step, said, started = memory_cap(), "starting", 0.0, time.monotonic()
    gib, tail, cause = min(cap, reading_gib or cap), "", ""
    with log.open("ab") as written, log.open(errors="replace") as read:
        read.seek(written.tell())
        try:
            process = subprocess.Popen(
                command, cwd=work, stdin=subprocess.DEVNULL, stdout=written, stderr=written
            )
        except OSError as error:
            raise ToolError(f"Yosys cannot be started: {error.strerror}") from error
        try:
            _limit(process, gib)
            while process.returncode is None:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(0.2)
                new = tail.rpartition("\n")[2] + read.read()
                tail, step = (tail.rpartition("\n")[0] + "\n" + new)[-2000:], [step, *_STEP.findall(new)][-1]
                cause = cause or "".join(_CAUSE.findall(new)[:1])
                if gib < cap and f"\n{READ}" in f"\n{new}" and process.returncode is None:
                    _limit(process, gib := cap)
                if (seconds := time.monotonic() - started) >= max(said + _QUIET_SECONDS, 1.2 * said):
                    if not said:
                        show_step(f"Yosys may take {cap:g} GiB of memory, and its log is {log}")
                    show_step(f"Yosys, after {duration(said := seconds)}: {step}")
        finally:
            process.kill()
            process.wait()
    if process.returncode and _NO_MEMORY.search(tail):
        full = OutOfMemory(f"it needs more than {gib:g} GiB of memory ({_VARIABLE}) in the step `{step}`")
        full.tail = tail
        raise full
    if process.returncode:
        raise ToolError(cause.strip() or f"it ended with status {process.returncode} in the step `{step}`")
