"""The one display in which a notebook's cell shows the lab's progress. It needs no widgets."""

import sys
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from html import escape
from typing import Any, Protocol
from uuid import uuid4

_SECONDS_APART = 0.3
_STEPS_SHOWN = 3


def kernel_shell() -> Any:
    """IPython's shell if this process is a notebook's kernel, and otherwise None."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return shell if hasattr(shell, "kernel") else None


class Work(Protocol):
    total: int | None
    done: int


class CellDisplay:
    """Shows notes, the latest steps, and a bar for each piece of work. Only the notes outlast the cell.

    A timer draws it, so quick work shows nothing, and frequent changes send few messages. Any thread may
    call its methods.
    """

    def __init__(self, shell: Any) -> None:
        self._shell, self._lock = shell, threading.RLock()
        self._notes: list[str] = []
        self._steps = deque[str](maxlen=_STEPS_SHOWN)
        self._work: list[Work] = []
        self._timer: threading.Timer | None = None
        self._display_id: str | None = None
        shell.events.register("post_run_cell", self._finish)

    def note(self, text: str) -> None:
        with self._lock:
            self._notes.append(text)
            self.changed()

    def step(self, text: str) -> None:
        with self._lock:
            self._steps.append(text)
            self.changed()

    @contextmanager
    def showing(self, work: Work) -> Iterator[None]:
        """Its text stands beside its bar."""
        with self._lock:
            self._work.append(work)
            self.changed()
        try:
            yield
        finally:
            with self._lock:
                if work in self._work:
                    self._work.remove(work)
                self.changed()

    def changed(self) -> None:
        with self._lock:
            if not self._timer:
                self._timer = threading.Timer(_SECONDS_APART, self._draw)
                self._timer.daemon = True
                self._timer.start()

    def _draw(self) -> None:
        with self._lock:
            self._timer = None
            lines = [*self._notes, *self._steps]
            if not (lines or self._work or self._display_id):
                return
            rows = "".join([*(f"<div>{escape(line)}</div>" for line in lines), *map(_bar, self._work)])
            shown = {
                "text/plain": "\n".join([*lines, *map(str, self._work)]),
                "text/html": f'<div class="mathjax_ignore tex2jax_ignore">{rows}</div>',
            }
            update, self._display_id = bool(self._display_id), self._display_id or uuid4().hex
            self._shell.display_pub.publish(
                shown if rows else {}, transient={"display_id": self._display_id}, update=update
            )

    def _finish(self, _result: object) -> None:
        with self._lock:
            self._steps.clear()
            self._work.clear()  # an interrupt can leave a bar open, in a generator that its traceback holds
            self._draw()
            self._notes, self._display_id = [], None


def _bar(work: Work) -> str:
    amount = f' value="{work.done}" max="{work.total}"' if work.total else ""
    return f"<div><progress{amount}></progress> {escape(str(work))}</div>"


def cell_display() -> CellDisplay | None:
    """None outside a notebook."""
    shell = kernel_shell()
    return shell and _display_of(shell)


_display_of = cache(CellDisplay)
