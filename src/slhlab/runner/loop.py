"""The sharded, resumable loop that every campaign runs on.

Items (traces, fault injections) are numbered from 0. Workers turn shards of them into parts, and a tally
takes the parts strictly in order. So the state of a campaign is always "the first n items", whatever the
number of workers, and no item can be lost or counted twice.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, suppress
from typing import Any, Protocol, TypeVar

from numpy.typing import NDArray

from slhlab._progress import note, progress
from slhlab.errors import InputError
from slhlab.runner.cluster import run_on_cluster
from slhlab.runner.folder import ANOTHER, OutputFolder, State
from slhlab.runner.workers import Execution, Job, Part, Tools, WorkerResources, run_in_threads

Part_contra = TypeVar("Part_contra", contravariant=True)
Shards = Callable[[int, int], Iterable[range]]

_MOST_TIME_SAVING = 0.05


class Tally(Protocol[Part_contra]):
    """The results so far."""

    def add(self, indices: range, part: Part_contra) -> None: ...
    def state(self) -> State: ...
    def restore(self, state: Mapping[str, NDArray[Any]]) -> None: ...


def even_shards(size: int) -> Shards:
    """Cut at the multiples of `size`, so that a resumed campaign cuts where an unbroken one does."""

    def shards(start: int, stop: int) -> Iterator[range]:
        while start < stop:
            end = min(stop, (start // size + 1) * size)
            yield range(start, end)
            start = end

    return shards


def run_shards(
    job: Job[Tools, Part],
    take: Callable[[range, Part], None],
    shards: Shards,
    indices: range,
    execution: Execution,
    label: str,
    *,
    resources: WorkerResources[Tools] | None = None,
    ahead: int | None = None,
) -> None:
    """Run `job` on `indices`, and pass each shard's part to `take`, in order.

    Pass a `resources` to reuse tools that are already open. At most `ahead` parts exist at once in this
    process: by default, two for each worker. With one, the calling thread does the work.
    """
    if not indices:
        return
    pieces = shards(indices.start, indices.stop)
    with ExitStack() as stack:
        advance = stack.enter_context(progress(label, indices.stop, indices.start))
        if execution.scheduler:
            run_on_cluster(job, execution.scheduler, pieces, execution.workers, advance, take)
            return
        resources = resources or stack.enter_context(closing(WorkerResources(job.open)))
        if ahead != 1:
            run_in_threads(
                job, resources, pieces, execution.threads, ahead or 2 * execution.threads, advance, take
            )
            return
        with resources.borrow() as tools:
            for shard in pieces:
                take(shard, job.run(tools, shard, advance))


def run_campaign(
    job: Job[Tools, Part],
    tally: Tally[Part],
    shards: Shards,
    total: int,
    folder: OutputFolder,
    execution: Execution,
    label: str,
    *,
    resources: WorkerResources[Tools] | None = None,
    ahead: int | None = None,
) -> None:
    """Bring `tally` to the first `total` items, from the checkpoint on, and keep the checkpoint current."""
    done = folder.done
    if done > total:
        raise InputError(
            f"{folder.path} already holds {done:,} {label}, more than the {total:,} asked for: {ANOTHER}"
        )
    if done:
        folder.load(tally.restore)
        note(f"Resuming after {done:,} of {total:,} {label}")
    next_save = time.monotonic() + execution.checkpoint_seconds
    consistent = True

    def save() -> None:
        nonlocal next_save
        if consistent and done > folder.done:
            began = time.monotonic()
            folder.save(done, tally.state())
            now = time.monotonic()
            next_save = now + max(execution.checkpoint_seconds, (now - began) / _MOST_TIME_SAVING)

    def take(indices: range, part: Part) -> None:
        nonlocal done, consistent
        consistent = False  # an interrupt may leave the tally with half a part
        tally.add(indices, part)
        done, consistent = indices.stop, True
        if time.monotonic() >= next_save:
            save()

    try:
        run_shards(job, take, shards, range(done, total), execution, label, resources=resources, ahead=ahead)
    except BaseException:
        with suppress(OSError):  # the first failure is the one to report
            save()
        raise
    save()
