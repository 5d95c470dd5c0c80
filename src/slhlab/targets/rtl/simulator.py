"""A user's design under Verilator, as a source of traces."""

import hashlib
import json
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slhlab import __version__, slhdsa
from slhlab._files import replacing
from slhlab._privacy import OWNER_ONLY
from slhlab._progress import show_step
from slhlab.errors import InputError
from slhlab.sim.cache import cached
from slhlab.sim.registers import Register, bits_set
from slhlab.targets.inputs import KeyLoad, TraceInput
from slhlab.targets.rtl.computing import Signature
from slhlab.targets.rtl.design import Design
from slhlab.targets.rtl.driver import DriverRun, Stretch
from slhlab.targets.simulator import MAX_SAMPLES, Advance, Inspector
from slhlab.targets.timeline import HashCall, Timeline
from slhlab.targets.window import Window

_SURVEYED = 64  # traces
_MOST_COPIES = 256
_BATCH_BYTES = 1 << 26
_CYCLES_IN_A_BATCH = 1 << 20  # so that Ctrl-C is heard

_surveys: dict[str, DriverRun] = {}


def parse_window(target: str, text: str | None) -> Window:
    """The usual window, also under its name for signers, is all that follows the trigger."""
    if text and ":" in text:
        return Window.parse(text)
    if text and text.strip().lower() not in ("all", "first-prf"):
        raise InputError(f"unknown window {text!r}: {target} has all, or A:B in cycles from the trigger")
    return Window("all")


def made_up(index: int, secret_bits: int) -> TraceInput:
    """The first two have the secrets on which a design is likeliest to take a short cut."""
    n = -(-secret_bits // 8)
    drawn = hashlib.shake_128(b"slhlab survey %d" % index).digest(52 + 5 * n)
    secret, sk_prf, pk_seed, pk_root, opt_rand = (drawn[at : at + n] for at in range(52, len(drawn), n))
    secret = bytes([255 * index]) * n if index < 2 else secret
    load = KeyLoad((), (), b"", b"", drawn[:20], True)
    return TraceInput(-1, 0, secret, sk_prf, pk_seed, pk_root, drawn[20:52], opt_rand, load, 0)


class WholeRun(NamedTuple):
    """How long a signer's driver runs after the trigger, and how much of the signature it hands over."""

    cycles: int
    answer_bytes: int


def whole_run(design: Design) -> WholeRun:
    """Check a signer's answer for one real key. Traces seldom come as far as that answer."""

    def check(folder: Path) -> None:
        given = made_up(2, design.spec.secret_bits)
        key = slhdsa.keygen(str(design.spec.params), given.sk_seed + given.sk_prf + given.pk_seed)
        found = design.driver.run(design.engine, [given.with_root(key.pk_root)], None)
        assert found.answer is not None
        cycles = found.stretches[-1].samples.stop if found.stretches else 0
        (folder / "run.json").write_text(json.dumps(WholeRun(cycles, found.answer.shape[1])))

    announce = f"Checking the answer of {design.spec.top}"
    folder = cached("answer", (__version__, design.identity), check, announce)
    return WholeRun(*json.loads((folder / "run.json").read_text()))


def survey(design: Design, stop: int | None = None) -> DriverRun:
    """What the driver does with inputs that are the same in every campaign. It lays out the samples.

    A signer, whose run may be very long, is cut after `stop` samples. Any other design runs to its end.
    """
    signs = isinstance(design.spec.computation, Signature)
    if (key := repr((design.identity, design.spec, stop := stop if signs else None))) in _surveys:
        return _surveys[key]
    engine, path = design.engine, design.spec.driver
    inputs = [made_up(index, design.spec.secret_bits) for index in range(_SURVEYED)]
    if signs and (cycles := min(whole_run(design).cycles, stop or MAX_SAMPLES)) > _CYCLES_IN_A_BATCH // 4:
        show_step(
            f"Laying out {cycles:,} cycles of {design.spec.top}, which takes as long as {_SURVEYED} traces"
        )
    found = design.driver.run(engine, inputs, None, stop=stop)
    if not (found.stretches and found.stretches[-1].samples.stop):
        cause = "does not tick after dut.trigger()" if found.triggers else "never calls dut.trigger()"
        raise InputError(f"{path} {cause}, so a trace would be empty")
    if idle := sorted(set(design.circuit.clocks) - set(engine.clocks) - found.driven):
        raise InputError(
            f"{idle[0]} is a clock too, and nothing moves it: list it in `clock`, or set it in {path.name}"
        )
    window, toggles = range(min(found.stretches[-1].samples.stop, _CYCLES_IN_A_BATCH)), []
    for _ in range(2):
        toggles.append(np.zeros((2, len(window)), np.uint16))
        with engine.counting(window, toggles[-1]):
            design.driver.run(engine, inputs[-2:], found.stretches, aligned=False)
    if not np.array_equal(toggles[0], toggles[1]):
        raise InputError(
            f"the same inputs gave two different traces: {path.name} must take all randomness from x and "
            "dut, and the design must not call $random or $urandom"
        )
    return _surveys.setdefault(key, found)


class _Lines(Timeline):
    def __init__(self, window: range, plan: Sequence[Stretch], calls: Sequence[HashCall]) -> None:
        super().__init__(len(window))
        self._window, self._plan, first = window, plan, window.start
        self.calls = [
            replace(call, start=call.start - first, stop=min(call.stop, window.stop) - first)
            for call in calls
            if call.start < window.stop and first < call.stop
        ]

    def locate(self, cycles: Sequence[int]) -> list[dict[str, Any]]:
        found = (
            bisect_right(self._plan, self._window[i], key=lambda each: each.samples.stop) for i in cycles
        )
        return [self._plan[index].line.place() for index in found]


def samples_of(window: Window, plan: Sequence[Stretch]) -> range:
    length = plan[-1].samples.stop
    if (window.stop or 0) > length:
        raise InputError(f"the window {window} reaches past the driver's {length:,} cycles")
    return range(window.start, window.stop or length)


def batches(design: Design, plan: Sequence[Stretch], count: int, bytes_each: int = 0) -> Iterator[slice]:
    fitting = _BATCH_BYTES // (design.engine.state_bytes + bytes_each)
    size = max(1, min(_MOST_COPIES, fitting, _CYCLES_IN_A_BATCH // plan[-1].samples.stop))
    return (slice(at, at + size) for at in range(0, count, size))


class DrivenSimulator(Inspector):
    """`calls` are the hash calls of the driver's run, as far as they are known."""

    def __init__(self, design: Design, window: Window, calls: Sequence[HashCall] = ()) -> None:
        self._design, self._engine, self._plan = design, design.engine, survey(design, window.stop).stretches
        self._window = samples_of(window, self._plan)
        self.n_samples, self.registers = len(self._window), design.registers
        self.timeline = _Lines(self._window, self._plan, calls)

    def record(self, inputs: Sequence[TraceInput], advance: Advance) -> NDArray[np.uint16]:
        traces = np.zeros((len(inputs), self.n_samples), np.uint16)
        for batch in batches(self._design, self._plan, len(inputs)):
            with self._engine.counting(self._window, traces[batch]):
                self._design.driver.run(self._engine, inputs[batch], self._plan)
            advance(len(traces[batch]))
        return traces

    def watch(
        self, inputs: Sequence[TraceInput], registers: Sequence[Register], spans: Sequence[range]
    ) -> Iterator[Iterator[NDArray[np.uint8]]]:
        moments = np.unique(np.concatenate([np.arange(span.start, span.stop + 1) for span in spans]))
        firsts = np.searchsorted(moments, [span.start for span in spans])
        shape = (len(moments), sum(register.data.size for register in registers))
        for batch in batches(self._design, self._plan, len(inputs), shape[0] * shape[1]):
            values = np.empty((len(inputs[batch]), *shape), np.uint8)
            with self._engine.watching(self._window, registers, moments, values):
                self._design.driver.run(self._engine, inputs[batch], self._plan)
            for own in values:
                yield iter([own[at : at + len(span) + 1] for at, span in zip(firsts, spans, strict=True)])

    def record_groups(self, given: TraceInput) -> NDArray[np.uint16]:
        registers = sorted(self.registers, key=lambda register: register.group)
        values = next(next(self.watch([given], registers, [range(self.n_samples)])))
        starts = np.cumsum([0, *(register.data.size for register in registers)])
        firsts = starts[np.unique([register.group for register in registers], return_index=True)[1]]
        return np.add.reduceat(bits_set(values[1:] ^ values[:-1]), firsts, axis=1, dtype=np.uint16).T

    def waveform(self, path: Path, given: TraceInput) -> None:
        engine = self._design.open(waveform=True)
        with replacing(path, OWNER_ONLY) as partial, engine.dumping(self._window, partial):
            self._design.driver.run(engine, [given], self._plan)
