"""Shards on the workers of a dask.distributed scheduler."""

import logging
import secrets
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import Any

from slhlab import __version__
from slhlab._progress import note
from slhlab.errors import InputError, SlhlabError, ToolError
from slhlab.runner.workers import Advance, Job, Part, WorkerResources, in_order

_CONNECT_SECONDS = 10
_WAIT_FOR_WORKERS_SECONDS = 300
_MOST_CAMPAIGNS = 8

# On a worker: the tools of each campaign that it serves.
_resources: dict[str, WorkerResources[Any]] = {}
_resources_lock = threading.Lock()


def _run_shard(campaign: str, version: str, job: Job[Any, Part], start: int, stop: int) -> Part | SlhlabError:
    if version != __version__:
        return ToolError(f"a worker has slhlab {__version__}, but the campaign was started with {version}")
    with _resources_lock:
        resources = _resources.setdefault(campaign, WorkerResources(job.open))
        if len(_resources) > _MOST_CAMPAIGNS:  # a killed campaign never closes its tools
            del _resources[next(iter(_resources))]
    try:
        with resources.borrow() as tools:
            return job.run(tools, range(start, stop), lambda _: None)
    except SlhlabError as error:  # returned, so that the worker logs no traceback
        return error
    except (OSError, MemoryError) as error:
        return ToolError(f"a worker failed: {error!r}")


def _close_tools(campaign: str) -> None:
    with _resources_lock:
        resources = _resources.pop(campaign, None)
    if resources:
        resources.close()


def run_on_cluster(
    job: Job[Any, Part],
    address: str,
    shards: Iterable[range],
    most_in_flight: int | None,
    advance: Advance,
    take: Callable[[range, Part], None],
) -> None:
    """Run the shards, and pass their results to `take` in order. Dask repeats those of a lost worker."""
    try:
        import distributed
    except ImportError:
        raise ToolError("--scheduler needs dask.distributed: pip install 'slhlab[cluster]'") from None

    logging.getLogger("distributed").setLevel(logging.CRITICAL)  # its failures reach us as exceptions
    try:
        client: Any = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except ValueError as error:
        raise InputError(
            f"{address!r} is not a scheduler's address, such as tcp://HOST:8786: {error}"
        ) from None
    except (OSError, RuntimeError):
        raise ToolError(f"no dask scheduler answers at {address}") from None

    campaign = secrets.token_hex(8)

    def submit(shard: range) -> Any:
        key = f"slhlab-{campaign}-{shard.start}"
        with _asking(client, address):
            return client.submit(_run_shard, campaign, __version__, job, shard.start, shard.stop, key=key)

    def ahead() -> int:
        with _asking(client, address):
            return most_in_flight or 2 * max(1, sum(client.nthreads().values()))

    try:
        for shard, future in in_order(shards, submit, ahead):
            with _asking(client, address):
                part = _result(client, future, address)
            if isinstance(part, SlhlabError):
                raise part
            take(shard, part)
            advance(len(shard))
            del future, part
        with suppress(ToolError), _asking(client, address):
            client.run(_close_tools, campaign, on_error="ignore")
    except distributed.KilledWorker:
        raise ToolError(f"one shard killed several workers of {address}: they may lack memory") from None
    except ImportError as error:
        raise ToolError(f"every machine of {address} needs slhlab installed: {error}") from None
    finally:
        client.close()


@contextmanager
def _asking(client: Any, address: str) -> Iterator[None]:
    """What dask raises for a dead scheduler depends on how far its client has got with reconnecting."""
    try:
        yield
    except Exception as error:
        if isinstance(error, CancelledError | OSError) or client.status != "running":
            raise ToolError(f"lost the scheduler at {address}: run the command again to resume") from None
        raise


def _result(client: Any, future: Any, address: str) -> Any:
    """Wait for a shard, however long it takes, but not for ever on a cluster without workers."""
    idle = 0
    while idle < _WAIT_FOR_WORKERS_SECONDS:
        try:
            future.exception(timeout=_CONNECT_SECONDS)  # only waits: the transfer may take longer than this
        except TimeoutError:
            idle = 0 if client.nthreads() else idle + _CONNECT_SECONDS
        else:
            return future.result()
        if idle == _CONNECT_SECONDS:
            note(f"Waiting for workers to join {address}")
    raise ToolError(f"the scheduler at {address} has had no workers for {idle} s")
