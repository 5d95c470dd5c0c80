"""The gate engine: the ctypes view of native/machine.h."""

import ctypes
import platform
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from ctypes import c_char_p, c_int64, c_void_p
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slhlab.errors import ToolError
from slhlab.sim.cache import cached, hash_files
from slhlab.sim.engine import Engine, Port, Rows, Step
from slhlab.sim.gates.netlist import Netlist, Nets
from slhlab.sim.model.build import VectorPath, choose_path
from slhlab.sim.tools import CXX
from slhlab.slhdsa.host import code_path

LANES = 512
"""So many traces cost no more than one."""
FLAGS = ("-std=c++17", "-O3", "-fPIC", "-fvisibility=hidden", "-Wall", "-Wextra", "-Wno-psabi")
SOURCES = Path(__file__).with_name("native")

_RUN = (
    *("left", "taken", "n_ticks", "sample", "random", "random_bits", "n_random", "streams"),
    *("until", "n_until", "wanted", "power", "stride", "by_net", "labels", "frame", "varied", "is_overrun"),
)
_TICKS_AT_ONCE = 2048  # so that Ctrl-C is heard
_BEFORE_THE_TRIGGER = -(1 << 40)


@cache
def _library(path: VectorPath) -> ctypes.CDLL:
    flags = [*FLAGS, *(f"-m{feature}" for feature in path.features)]
    flags += ["-mprefer-vector-width=512"] if "avx512f" in path.features else []
    inputs = (hash_files(SOURCES, SOURCES.iterdir()), flags, CXX.version(), platform.machine())

    def build(out: Path) -> None:
        CXX.run(*flags, "-shared", SOURCES / "gates.cpp", "-o", out / "gates.so")

    library = ctypes.CDLL(str(cached("gate-engine", inputs, build, "Building the gate engine") / "gates.so"))
    for name in (
        "memory",
        "hide",
        "keep",
        "weigh",
        "faults",
        "alarm",
        "alarms",
        "public",
        "write",
        "poke",
        "peek",
    ):
        getattr(library, f"gates_{name}").restype = None
    for name in ("power_up", "start", "restore", "read", "run", "probe"):
        getattr(library, f"gates_{name}").restype = c_char_p
    for name in ("new", "prober", "room"):
        getattr(library, f"gates_{name}").restype = c_void_p
    return library


def _word(value: Any) -> int:
    return int(value.ctypes.data if isinstance(value, np.ndarray) else value or 0)


def lists(*parts: int | Sequence[int]) -> Nets:
    """Numbers, and lists that each follow their length."""
    return np.array(
        [n for part in parts for n in ([part] if isinstance(part, int) else [len(part), *part])], np.uint32
    )


def _shape(memory: Mapping[str, Any]) -> Nets:
    """As `gates_memory` reads it."""
    cells, clocked = memory.get("cells", ()), memory.get("clocked", ())
    reads = [[*port, int(number in clocked)] for number, port in enumerate(memory["reads"])]
    shape = [*(memory[key] for key in ("width", "size", "offset")), memory.get("columns", ())]
    for rows in (cells, reads, memory["writes"]):
        shape += [len(rows), *(part for row in rows for part in row)]
    return lists(*shape)


@dataclass
class Recording:
    """What runs keep of the samples in `window`. Arrays are added to.

    Attributes:
        power: (copies, samples).
        by_net: For some samples, (nets, classes, 2): the sums of each net's counts, and of their squares.
        varied: (samples, 2): the sources that took a value that differs between copies, before and after
            the rising edge.
        stops: The samples that are run on their own. `before` may give the memory for the sources as they are
            just before the rising edge, and `after` is called once that has passed.
    """

    window: range
    power: NDArray[np.uint32] | None = None
    by_net: Mapping[int, NDArray[np.float64]] = field(default_factory=dict)
    labels: NDArray[np.uint8] | None = None
    varied: NDArray[np.uint32] | None = None
    stops: Iterable[int] = ()
    before: Callable[[int], int | None] = lambda _: None
    after: Callable[[int], None] = lambda _: None


class Enough(BaseException):
    """Ends a recording, where the driver would go on. It is no error, so no handler in a driver sees it."""


class GateEngine(Engine):
    """Each thread needs its own. `layouts` gives the nets of each entry of the ports that are arrays."""

    def __init__(
        self,
        netlist: Netlist,
        clocks: Sequence[str],
        layouts: Mapping[str, Sequence[Sequence[int]]] | None = None,
        initial: Mapping[str, NDArray[np.uint8]] | None = None,
        path: str | VectorPath | None = None,
    ) -> None:
        self.netlist, self.clocks = netlist, clocks
        self._library = _library(choose_path(path or code_path().removesuffix("-sha")))
        self._nets = {
            name: np.array((layouts or {}).get(name, [nets]), np.uint32)
            for name, (nets, _) in netlist.ports.items()
        }
        self.ports = {
            name: Port(name, netlist.ports[name][1], *nets.shape[::-1]) for name, nets in self._nets.items()
        }
        gates, storage, ticking = (
            netlist.gates,
            netlist.storage,
            lists([netlist.ports[name][0][0] for name in clocks]),
        )
        self.handle = self.call("new", netlist.n_sources, gates, len(gates), storage, len(storage), ticking)
        weakref.finalize(self, self._library.gates_free, c_void_p(self.handle)).atexit = False
        for memory in netlist.memories:
            bits = np.zeros(memory["width"] * memory["size"], np.uint8)
            bits[: len(memory["initial"])] = np.frombuffer(memory["initial"].encode(), np.uint8) & 1
            self._do("memory", _shape(memory), (initial or {}).get(memory["name"], bits))
        self._do("hide", lists(netlist.hidden))
        self._do("power_up")
        self._recording, self._stops = Recording(range(0)), np.zeros(0, np.int64)
        self._alone: set[int] = set()
        self.start(1)

    def call(self, name: str, *arguments: Any) -> Any:
        """Every argument of the library is a pointer or a number of 64 bits."""
        return getattr(self._library, f"gates_{name}")(*(c_int64(_word(each)) for each in arguments))

    def _do(self, name: str, *arguments: Any) -> None:
        if cause := self.call(name, self.handle, *arguments):
            raise ToolError(f"the gates of {self.netlist.top} cannot be simulated: {cause.decode()}")

    def keep(self) -> None:
        """Make the first copy's state that of power-up."""
        self._do("keep")

    def weigh(self, weights: NDArray[np.uint8] | None, delays: NDArray[np.uint32] | None) -> None:
        """With `delays` for the gates every transition counts, and without them only settled changes."""
        self._do("weigh", weights, delays)

    def strike(self, faults: Sequence[tuple[int, int, int, int]]) -> None:
        """Each is a net, a copy, a model (flip, stuck at 0, stuck at 1) and a sample.

        They hold until replaced. None begins in a copy that rests, or that has overrun a step's samples.
        """
        self._do("faults", np.array(faults, np.uint32), len(faults))

    def watch_alarms(self, active_high: Sequence[int], active_low: Sequence[int]) -> None:
        self._do("alarm", lists(active_high, active_low))

    def alarms(self) -> NDArray[np.bool_]:
        """Whether each copy has raised the alarm since the trigger."""
        self._do("alarms", raised := np.zeros(self.n_copies, np.bool_), self.n_copies)
        return raised

    def declare_public(self, storage: Sequence[int], ports: Sequence[int]) -> None:
        """From now on, that storage follows the first 512 copies in all others."""
        self._do("public", lists(storage, ports))

    def taken(self, n_public: int) -> NDArray[np.int64]:
        """A row for each edge of the last run at which public storage took a value that follows the secret.

        It has the sample, and then each bit in the first 512 copies, plus 4 if it differs among the next 512.
        """
        self.call("taken", self.handle, rows := np.zeros(self.call("taken", self.handle, None), np.int64))
        return rows.reshape(-1, 1 + n_public)

    @contextmanager
    def recording(self, recording: Recording) -> Iterator[None]:
        window = recording.window
        stops = np.array([*recording.stops, *recording.by_net], np.int64) + window.start
        self._recording, self._stops = recording, np.unique([window.start, window.stop, *stops, *stops + 1])
        self._alone = set((stops - window.start).tolist())
        try:
            yield
            self._pause(self._sample)
        except Enough:
            pass
        finally:
            self._recording, self._stops, self._alone = Recording(range(0)), self._stops[:0], set()

    def start(self, n_copies: int) -> None:
        self._do("start", n_copies)
        self.n_copies, self._sample = n_copies, 0

    def write(self, port: Port, entry: int, value: Rows) -> None:
        rows = np.ascontiguousarray(value)
        self._do(
            "write", self._nets[port.name][entry], port.bits, rows, rows.shape[1] if len(rows) > 1 else 0
        )

    def poke(self, memory: str, address: int, value: Rows) -> None:
        """Put a word into a large memory, in no time."""
        number, rows = (
            [each["name"] for each in self.netlist.memories].index(memory),
            np.ascontiguousarray(value),
        )
        self._do("poke", number, address, rows, rows.shape[1] if len(rows) > 1 else 0)

    def peek(self, memory: str, addresses: range) -> Rows:
        """Words of a large memory, as (copies, addresses, bytes)."""
        number = [each["name"] for each in self.netlist.memories].index(memory)
        width = -(-self.netlist.memories[number]["width"] // 8)
        rows = np.zeros((self.n_copies, len(addresses), width), np.uint8)
        self._do("peek", number, addresses.start, len(addresses), rows)
        return rows

    def varied_words(self) -> list[tuple[int, int]]:
        """The number of the memory, and the address, of each word that has differed between copies."""
        pairs = np.zeros((self.call("varied_words", self.handle, None), 2), np.uint32)
        self.call("varied_words", self.handle, pairs)
        return [(memory, address) for memory, address in pairs.tolist()]

    def read(self, port: Port, entry: int) -> Rows:
        return self.values(self._nets[port.name][entry], with_inputs=True)

    def values(self, nets: Sequence[int] | Nets, with_inputs: bool = False) -> Rows:
        """These nets as one number for each copy, as the last clock edge has left them."""
        rows = np.zeros((self.n_copies, -(-len(nets) // 8)), np.uint8)
        self._do("read", np.array(nets, np.uint32), len(nets), rows, rows.shape[1], with_inputs)
        return rows

    def run(self, step: Step) -> NDArray[np.int64]:
        left, taken = step.cycles.astype(np.int64), np.zeros(self.n_copies, np.int64)
        random = [nets for port in step.random for nets in self._nets[port.name]]
        fields: dict[str, Any] = {
            "left": left,
            "taken": taken,
            "streams": step.streams,
            "n_random": len(random),
        }
        if random:
            fields |= {
                "random": np.concatenate(random),
                "random_bits": np.array([*map(len, random)], np.uint32),
            }
        if until := step.until:
            chosen = np.flatnonzero(np.unpackbits(until.mask[0], bitorder="little"))
            wanted = np.unpackbits(until.value, axis=1, bitorder="little")[:, chosen]
            wanted = np.broadcast_to(wanted, (self.n_copies, len(chosen))).copy()
            fields |= {
                "until": self._nets[until.port.name][0, chosen],
                "n_until": len(chosen),
                "wanted": wanted,
            }
        at, stop = step.samples.start, step.samples.stop
        if at == 0 < stop:
            self._pause(-1)
        while at < stop:
            later = self._stops[np.searchsorted(self._stops, at, "right") :][:1].tolist()
            end = min(stop, at + _TICKS_AT_ONCE, *later)
            self._play(at, end - at, fields)
            at = self._sample = end
        while left.any():
            self._run(
                **fields, n_ticks=_TICKS_AT_ONCE, sample=stop if stop else _BEFORE_THE_TRIGGER, is_overrun=1
            )
        return taken

    def _pause(self, sample: int) -> None:
        """The moments before the first tick, and after the last, can be stops too."""
        self._play(sample, 0, {})

    def _play(self, sample: int, ticks: int, fields: dict[str, Any]) -> None:
        kept = self._recording
        at, more = sample - kept.window.start, dict[str, Any]()
        if sample in kept.window and ticks:
            if kept.power is not None:
                more |= {"power": kept.power[:, at:], "stride": kept.power.shape[1]}
            if kept.varied is not None:
                more |= {"varied": kept.varied[at:]}
            more |= {"by_net": kept.by_net.get(at), "labels": kept.labels}
        if alone := at in self._alone:
            more["frame"] = kept.before(at)
        if ticks or alone:
            self._run(**fields, **more, n_ticks=ticks, sample=sample)
        if alone:
            kept.after(at)

    def _run(self, **fields: Any) -> None:
        self._do("run", np.array([_word(fields.get(name)) for name in _RUN], np.int64))
