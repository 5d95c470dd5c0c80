"""Progress of long work, on standard error, and amounts in words."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

from slhlab._advice import for_the_reader
from slhlab._jupyter import cell_display

_QUIET_SECONDS = 10.0


def note(text: str) -> None:
    """Tell the user something that is worth keeping, without touching standard output."""
    text = for_the_reader(text)
    if not text.startswith("warning:") and (display := cell_display()):
        display.note(text)  # a notebook paints standard error red
    else:
        print(text, file=sys.stderr, flush=True)


def show_step(text: str) -> None:
    """Say what is being done now. A notebook shows that only while the cell runs."""
    if display := cell_display():
        display.step(for_the_reader(text))
    else:
        note(text)


def counted(count: int, noun: str) -> str:
    """Such as "1 trace" or "2,000 traces"."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def duration(seconds: float) -> str:
    for unit, scale in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * scale:
            return f"{seconds / scale:,.1f} {unit}"
    return f"{max(1, round(seconds))} s"


class _Count:
    def __init__(self, label: str, total: int | None, done: int) -> None:
        self.label, self.total, self.done = label, total, done
        self._began, self._done_at_first = time.monotonic(), done

    @property
    def amount(self) -> str:
        return f"{self.label}: {self.done:,}" + (f" of {self.total:,}" if self.total else "")

    def __str__(self) -> str:
        if not self._done_at_first < self.done < (self.total or 0):
            return self.amount
        pace = (time.monotonic() - self._began) / (self.done - self._done_at_first)
        return f"{self.amount}, about {duration(pace * ((self.total or 0) - self.done))} left"


@contextmanager
def progress(label: str, total: int | None, done: int = 0) -> Iterator[Callable[[int], None]]:
    """Yield a function that takes the amount of work just finished.

    A terminal or notebook gets a bar; a log gets a line every few seconds.
    """
    from rich import progress as bars
    from rich.console import Console

    display, console = cell_display(), Console(stderr=True, force_jupyter=False)
    if console.is_terminal and not display:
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

    count, last = _Count(label, total, done), time.monotonic()

    def advance(amount: int) -> None:
        nonlocal last
        count.done += amount
        if display:
            display.changed()
        elif time.monotonic() - last >= _QUIET_SECONDS:
            last = time.monotonic()
            note(count.amount)

    with display.showing(count) if display else nullcontext():
        yield advance
