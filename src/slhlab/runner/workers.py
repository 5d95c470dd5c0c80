"""Where shards run: in threads of this process, or on the workers of a dask.distributed scheduler."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import Any, Generic, Protocol, TypeVar

from slhlab.errors import InputError

Tools = TypeVar("Tools")
Part = TypeVar("Part")
Part_co = TypeVar("Part_co", covariant=True)
Advance = Callable[[int], None]

_MOST_WORKERS = 4096


class Job(Protocol[Tools, Part_co]):
    """Work on numbered items. It is picklable, and an item's result depends on its number alone."""

    def open(self) -> AbstractContextManager[Tools]:
        """Make what one worker needs, such as a simulator. It serves many shards, one at a time."""

    def run(self, tools: Tools, indices: range, advance: Advance) -> Part_co:
        """Do one shard. Call `advance(n)` after every n items: it shows progress, and raises to cancel."""


@dataclass(frozen=True)
class Execution:
    """Where a campaign runs, which never changes its results.

    Args:
        workers: The number of local threads: by default, one for each core. With a scheduler, it limits
            the batches of work that are under way at once.
        scheduler: The address of a dask.distributed scheduler, whose workers then do the work.
        checkpoint_seconds: The least time between two saves of the progress.
    """

    workers: int | None = None
    scheduler: str | None = None
    checkpoint_seconds: float = 5.0

    def __post_init__(self) -> None:
        if self.workers is not None and not 1 <= self.workers <= _MOST_WORKERS:
            raise InputError(f"workers must be from 1 to {_MOST_WORKERS}, not {self.workers}")
        if self.scheduler is not None and not self.scheduler.strip():
            raise InputError("the scheduler's address is empty")

    @property
    def threads(self) -> int:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        return self.workers or cores or 1


class WorkerResources(Generic[Tools]):
    """Opens tools as workers need them, lends each to one worker at a time, and closes them at the end."""

    def __init__(self, open_tools: Callable[[], AbstractContextManager[Tools]]) -> None:
        self._open = open_tools
        self._idle: deque[Tools] = deque()
        self._opened = ExitStack()

    @contextmanager
    def borrow(self) -> Iterator[Tools]:
        try:
            tools = self._idle.pop()
        except IndexError:
            tools = self._opened.enter_context(self._open())
        yield tools
        self._idle.append(tools)  # tools that failed are not lent again

    def close(self) -> None:
        self._idle.clear()
        self._opened.close()


def in_order(
    shards: Iterable[range], submit: Callable[[range], Any], ahead: Callable[[], int]
) -> Iterator[tuple[range, Any]]:
    """Yield each shard with its future, and keep `ahead()` of them submitted.

    Order makes floating-point sums repeatable and a checkpoint a single number. The bound keeps memory flat.
    """
    waiting = iter(shards)
    running: deque[tuple[range, Any]] = deque()
    while True:
        running.extend((shard, submit(shard)) for shard in islice(waiting, max(0, ahead() - len(running))))
        if not running:
            return
        yield running.popleft()


def run_in_threads(
    job: Job[Tools, Part],
    resources: WorkerResources[Tools],
    shards: Iterable[range],
    threads: int,
    ahead: int,
    advance: Advance,
    take: Callable[[range, Part], None],
) -> None:
    """Run the shards, and pass their results to `take` in order, in the calling thread."""
    stopped, failed = threading.Event(), threading.Event()
    counting = threading.Lock()

    def advance_or_stop(amount: int) -> None:
        if stopped.is_set():
            raise CancelledError
        with counting:
            advance(amount)

    def run(shard: range) -> Part:
        if failed.is_set():  # its result would never be taken, and it would open an instrument a second time
            raise CancelledError
        try:
            with resources.borrow() as tools:
                return job.run(tools, shard, advance_or_stop)
        except BaseException:
            if threads == 1:  # of several threads, a slow one may yet have to start an earlier shard
                failed.set()
            raise

    pool = ThreadPoolExecutor(threads, thread_name_prefix="slhlab")
    try:
        for shard, future in in_order(shards, lambda shard: pool.submit(run, shard), lambda: ahead):
            take(shard, future.result())
            del future  # a result can be hundreds of megabytes
    finally:
        stopped.set()
        pool.shutdown(cancel_futures=True)
