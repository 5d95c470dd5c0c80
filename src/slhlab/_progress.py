"""Progress of long work, on standard error, and amounts in words."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_QUIET_SECONDS = 10.0


def note(text: str) -> None:
    """Tell the user what is happening, without touching standard output."""
    print(text, file=sys.stderr, flush=True)


def counted(count: int, noun: str) -> str:
    """Such as "1 trace" or "2,000 traces"."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def duration(seconds: float) -> str:
    for unit, scale in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * scale:
            return f"{seconds / scale:,.1f} {unit}"
    return f"{max(1, round(seconds))} s"


@contextmanager
def progress(label: str, total: int | None, done: int = 0) -> Iterator[Callable[[int], None]]:
    """Yield a function that takes the amount of work just finished.

    A terminal or notebook gets a bar; a log gets a line every few seconds.
    """
    from rich import progress as bars
    from rich.console import Console

    console = Console(stderr=True)
    if console.is_terminal or console.is_jupyter:
        columns = (
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(),
            bars.MofNCompleteColumn(),
            bars.TimeRemainingColumn(),
        )
        with bars.Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
            task = bar.add_task(label, total=total, completed=done)
            yield lambda amount: bar.advance(task, amount)
        return

    last = time.monotonic()

    def advance(amount: int) -> None:
        nonlocal done, last
        done += amount
        if time.monotonic() - last >= _QUIET_SECONDS:
            last = time.monotonic()
            note(f"{label}: {done:,}" + (f" of {total:,}" if total else ""))

    yield advance
