"""Verilator as an engine: the ctypes view of harness/engine.cpp."""

import ctypes
import os
import re
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from ctypes import c_char_p, c_int64, c_uint64, c_void_p
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slhlab.errors import InputError, ToolError
from slhlab.sim.elaborate import Circuit
from slhlab.sim.engine import Engine, Port, Rows, Step
from slhlab.sim.preprocess import WAKE
from slhlab.sim.registers import Numbering, Register
from slhlab.sim.verilate import HARNESS, verilate

_RUN = (
    *("states", "n_copies", "cycles", "clocks", "n_clocks", "random", "n_random", "streams"),
    *("until", "mask", "value", "first", "span", "n_samples", "toggles"),
    *("watched", "n_watched", "rows", "values", "n_rows", "row_bytes"),
)
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "new": (c_void_p, c_char_p),
    "free": (None, c_void_p),
    "state": (c_void_p, c_void_p, c_void_p),
    "variables": (c_char_p, c_void_p),
    "opened": (c_char_p, c_void_p),
    "count": (None, c_void_p, c_void_p, c_int64),
    "run": (c_char_p, c_void_p, c_void_p),
    "dump": (c_char_p, c_void_p, c_char_p),
}
_SPELT = re.compile(r"__0[0-9a-fA-F]{2}")
_ON_THE_HEAP = re.compile(
    r"^ +(?:VlUnpacked<)*(?:std::string|Vl(?:Queue|AssocArray|ClassRef)<).* (\w+);", re.M
)


@cache
def _load(path: Path) -> ctypes.CDLL:
    try:
        library = ctypes.CDLL(str(path))
    except OSError as error:
        cause = "it may call DPI functions" if "undefined symbol" in str(error) else f"delete {path.parent}"
        raise ToolError(f"the simulator cannot be loaded ({error}): {cause}") from error
    for name, (result, *arguments) in _SIGNATURES.items():
        if function := getattr(library, f"design_{name}", None):
            function.restype, function.argtypes = result, arguments
    return library


def _refuse_the_heap(model: Path) -> None:
    """A copy is a row of bytes, so nothing in it may be allocated while it runs."""
    members = {name for path in model.glob("*.h") for name in _ON_THE_HEAP.findall(path.read_text("latin-1"))}
    running = [path for path in model.glob("*.cpp") if not re.search("__Slow|__Syms", path.name)]
    for name in sorted(members):
        changes = re.compile(rf"\b{name}\s*(=[^=]|\.(at|push|pop|insert|erase|clear|renew)|\[.*\]\s*=[^=])")
        if any(changes.search(path.read_text("latin-1")) for path in running):
            raise InputError(
                f"{name.replace('__DOT__', '.')} is a string, queue or object that changes as it runs, "
                "which is no hardware: leave it out with `defines`"
            )


def _build(circuit: Circuit, waveform: bool) -> Path:
    hdl = circuit.simulated
    public = {(each.module, each.variable) for each in circuit.stored}
    public |= {(hdl.top, spelt) for _, spelt in circuit.ports.values()}
    # Newer releases look for a name as it was written, and not as they spell it.
    public |= {(_SPELT.sub("?", module), _SPELT.sub("?", variable)) for module, variable in public}
    prelude = (HARNESS / "hooks.h").read_text()
    harness, flags = HARNESS / "engine.cpp", circuit.flags
    return verilate(hdl, harness, hdl.top, waveform, flags, (), public, prelude, _refuse_the_heap)


def _places(pairs: Sequence[tuple[int, int]]) -> NDArray[np.uint32]:
    return np.array(pairs, np.uint32).reshape(-1, 2)


class VerilatorEngine(Engine):
    """Each thread needs its own. The design's `$readmemh` looks in `folders`.

    Attributes:
        registers: All that holds state, by name. Their views show no particular copy.
        outputs: The output ports, in the form of registers.
        opened: The files that the design read at power-up.
    """

    def __init__(
        self, circuit: Circuit, clocks: Sequence[str], folders: Sequence[Path], waveform: bool = False
    ) -> None:
        self._library = library = _load(_build(circuit, waveform))
        self._design = library.design_new(b"\n".join(map(os.fsencode, folders)))
        weakref.finalize(self, library.design_free, self._design).atexit = False
        size = c_uint64()
        address = library.design_state(self._design, ctypes.byref(size))
        memory = (ctypes.c_uint8 * size.value).from_address(address)
        setattr(memory, "owner", self)  # noqa: B010 (a register's view keeps the design alive)
        state, top = np.ctypeslib.as_array(memory), circuit.hdl.top
        lines = (line.split(" ", 4) for line in library.design_variables(self._design).decode().splitlines())
        shapes = {re.sub(r"\\(\S+) ", r"\1", name): [*map(int, numbers)] for *numbers, name in lines}

        ports, self._offsets, self.outputs = {}, {}, list[Register]()
        for name, (direction, _) in circuit.ports.items():
            if direction == "inout" or f"TOP.TOP.{name}" not in shapes:
                continue
            offset, entries, entry_bytes, bits = shapes[f"TOP.TOP.{name}"]
            ports[name] = Port(name, direction == "input", bits, entries)
            self._offsets[name] = range(offset, offset + entries * entry_bytes, entry_bytes)
            if direction == "output":
                view = state[offset : offset + entries * entry_bytes]
                self.outputs.append(Register(offset, name, top, entries, entry_bytes, bits, view))
        self.ports, self.clocks = ports, clocks
        self._clocks = _places([(self._offsets[name][0], 1) for name in clocks])

        self.registers: dict[str, Register] = {}
        for each in circuit.stored:
            if f"TOP.{top}.{each.name}" not in shapes:
                raise InputError(f"{each.name} holds state, but Verilator does not show its bits")
            offset, entries, entry_bytes, bits = shapes[f"TOP.{top}.{each.name}"]
            view = state[offset : offset + entries * entry_bytes]
            shape = (entries, entry_bytes, bits, view, Numbering(*each.numbering))
            self.registers[each.name] = Register(offset, each.name, each.instance or top, *shape)

        self._recording: dict[str, Any] = {}
        self._first = 0
        self.state_bytes, self._powered = len(state), state[None].copy()
        self._call(states=self._powered, n_copies=1)
        for wake in (shape[0] for name, shape in shapes.items() if name.endswith(f".{WAKE}")):
            for level in (1, 0):
                self._powered[0, wake] = level
                self._call(states=self._powered, n_copies=1)
        self.opened = [Path(os.fsdecode(line)) for line in library.design_opened(self._design).splitlines()]

    def count(self, registers: Sequence[Register]) -> None:
        """Choose the registers whose toggles make a sample."""
        places = self._of(registers)
        self._library.design_count(self._design, places.ctypes.data, len(places))

    def counting(self, window: range, toggles: NDArray[np.uint16]) -> Any:
        """While this lasts, runs fill `toggles`, which has a row of zeros for each copy."""
        return self._recorded(window, toggles=toggles)

    def watching(
        self, window: range, registers: Sequence[Register], moments: NDArray[np.int64], values: Rows
    ) -> Any:
        """`values` is (copies, moments, bytes). Moment i comes just before sample i of the window."""
        rows = np.full(len(window) + 1, -1, np.int64)
        rows[moments] = np.arange(len(moments))
        shape = {"n_rows": len(moments), "row_bytes": values.shape[2], "n_watched": len(registers)}
        return self._recorded(window, watched=self._of(registers), rows=rows, values=values, **shape)

    @contextmanager
    def dumping(self, window: range, path: Path) -> Iterator[None]:
        """Write a VCD file, two time steps a cycle. It takes the build for waveforms, and one copy."""
        if cause := self._library.design_dump(self._design, os.fsencode(path)):
            raise ToolError(f"the waveform cannot be written: {cause.decode(errors='replace')}")
        try:
            with self._recorded(window):
                yield
        finally:
            self._library.design_dump(self._design, None)

    def start(self, n_copies: int) -> None:
        self._states = np.repeat(self._powered, n_copies, axis=0)
        self._settled: Rows | None = self._states

    def write(self, port: Port, entry: int, value: Rows) -> None:
        self._states[:, self._bytes(port, entry)] = value
        self._settled = None

    def read(self, port: Port, entry: int) -> Rows:
        if self._settled is None:
            self._settled = self._states.copy()
            self._call(states=self._settled, n_copies=len(self._states))
        return self._settled[:, self._bytes(port, entry)].copy()

    def run(self, step: Step) -> NDArray[np.int64]:
        cycles, n_copies = step.cycles.copy(), len(self._states)
        random = _places([(at, port.bits) for port in step.random for at in self._offsets[port.name]])
        fields = {"random": random, "n_random": len(random), "streams": step.streams, **self._recording}
        if until := step.until:
            fields |= {
                "until": _places([(self._offsets[until.port.name][0], until.port.bits)]),
                "mask": np.ascontiguousarray(until.mask),
                "value": np.broadcast_to(until.value, (n_copies, until.value.shape[1])).copy(),
            }
        place = {"first": step.samples.start - self._first, "span": len(step.samples)}
        self._call(states=self._states, n_copies=n_copies, cycles=cycles, **place, **fields)
        self._settled = self._states if cycles.all() or self._settled is self._states else None
        return cycles

    @contextmanager
    def _recorded(self, window: range, **fields: Any) -> Iterator[None]:
        self._first, self._recording = window.start, fields | {"n_samples": len(window)}
        try:
            yield
        finally:
            self._recording = {}

    @staticmethod
    def _of(registers: Sequence[Register]) -> NDArray[np.uint32]:
        return _places([(register.index, 8 * register.data.size) for register in registers])

    def _bytes(self, port: Port, entry: int) -> slice:
        return slice(start := self._offsets[port.name][entry], start + -(-port.bits // 8))

    def _call(self, **fields: Any) -> None:
        """Every member of the harness's Run is a pointer or a count of 64 bits."""
        fields |= {"clocks": self._clocks, "n_clocks": len(self._clocks)}
        values = (fields.get(name, 0) for name in _RUN)
        run = (c_int64 * len(_RUN))(*(v.ctypes.data if isinstance(v, np.ndarray) else v for v in values))
        if cause := self._library.design_run(self._design, run):
            raise ToolError(f"the design stopped: {cause.decode(errors='replace').strip()}")
