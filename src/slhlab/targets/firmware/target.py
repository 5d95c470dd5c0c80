"""A user's firmware: what is the same on every core."""

import re
import secrets
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from slhlab.doubts import Doubt
from slhlab.errors import InputError
from slhlab.sim.cache import cached
from slhlab.slhdsa import Params, SecretKey
from slhlab.slhdsa.sizes import signing_hash_calls
from slhlab.targets.capabilities import HashCalls, Registers, Signs, Timing, Traces
from slhlab.targets.firmware import signer
from slhlab.targets.firmware.machine import Machine
from slhlab.targets.firmware.simulator import FirmwareSimulator
from slhlab.targets.firmware.survey import Survey, survey
from slhlab.targets.firmware.tracer import MOST_CYCLES, Tracer, too_long
from slhlab.targets.inputs import MASK_SEED_BYTES, MESSAGE_BYTES, SPLIT_BYTES, KeyLoad, TraceInput
from slhlab.targets.program import Compiled
from slhlab.targets.simulator import Setup
from slhlab.targets.target import Target
from slhlab.targets.window import Window

_WINDOWS = "key-load, first-prf, first-chains, prf:N, function:NAME, or A:B in cycles"
_NAMED = ("key-load", "first-prf", "first-chains", "sign", "all")


@dataclass(frozen=True)
class FirmwareTarget(Target, HashCalls, Traces, Registers, Timing, Signs):
    """`compiler` is its version, and `built_with` that and its flags."""

    program: Compiled
    own_params: Params
    prf: str | None
    compiler: str
    built_with: str

    first_secret_output = "prf:2"  # most signers begin with the FORS secret that they reveal
    sk_prf_load = "function:slhlab_load_key"

    @abstractmethod
    def machine(self, message_bytes: int = 0) -> Machine: ...

    @abstractmethod
    def simulator(self, setup: Setup, engine: str) -> FirmwareSimulator: ...

    @property
    def params(self) -> Params:
        return self.own_params

    @property
    def masked(self) -> bool:
        return bool(self.program.entries("slhlab_random"))

    def window(self, text: str | None) -> Window:
        text = text or "first-prf"
        kind, _, argument = (part.strip() for part in text.partition(":"))
        if (kind := kind.lower()) == "function" and argument:
            self.program.require(argument)
            return Window(f"function:{argument}")
        if kind == "prf" and re.fullmatch("0*[1-9][0-9]{0,8}", argument):
            return Window(f"prf:{int(argument)}")
        if not (kind[:1].isdigit() and argument) and text.strip().lower() not in _NAMED:
            raise InputError(f"{self.name} has no window {text!r}: choose {_WINDOWS}")
        window = Window.parse(text)
        if (window.stop or 0) - window.start > MOST_CYCLES:
            raise too_long(window, self.name)
        return window

    def key_load(
        self, sk_seed: bytes, sk_prf: bytes, pk_seed: bytes, pk_root: bytes, randomness: bytes, masks: bool
    ) -> KeyLoad:
        seed = randomness if masks else bytes(MASK_SEED_BYTES)
        return super().key_load(sk_seed, sk_prf, pk_seed, pk_root, seed, masks)

    def surveyed(self, setup: Setup) -> tuple[Tracer, Survey]:
        """Find the window's hash calls, and see that the code signs rightly."""
        if setup.window.is_whole:
            raise InputError(
                f"{self.name} has no window '{setup.window}' for traces, but only for its timing: "
                f"choose {_WINDOWS}"
            )
        tracer = self._tracer(setup.window)
        found, inputs = (
            survey(tracer, setup.message_bytes),
            (tracer.machine.identity, self.params, self.standard),
        )
        cached("checked", inputs, lambda _: self._check(tracer.machine))
        return tracer, found

    def _tracer(self, window: Window) -> Tracer:
        return Tracer(self.machine(), self.params, window, self.prf, self.standard)

    def _check(self, machine: Machine) -> None:
        signer.check_start(machine, self.params)

    def inspector(self, setup: Setup) -> FirmwareSimulator:
        return self.simulator(replace(setup, n_traces=0), self.engines[-1])

    def timed_window(self, setup: Setup) -> tuple[Callable[[TraceInput], range] | None, int]:
        """The `span` and `cycles` of a comparator."""
        simulator = None if setup.window.is_whole else self.inspector(setup)
        return (simulator.span, simulator.cycles) if simulator else (None, 0)

    def sign(self, key: SecretKey, message: bytes, opt_rand: bytes) -> tuple[bytes, int]:
        given = self.input_for(key, message, opt_rand, secrets.token_bytes(SPLIT_BYTES))
        return signer.sign(self.machine(len(message)), self.params, given, self.signature_cycles())

    def check_params(self, params: Params) -> None:
        if params != self.params:
            raise InputError(f"{self.name} is built for {self.params.label}, not for {params.label}")

    def input_for(self, key: SecretKey, message: bytes, opt_rand: bytes, randomness: bytes) -> TraceInput:
        self.check_params(key.params)
        parts = key.sk_seed, key.sk_prf, key.pk_seed, key.pk_root
        return TraceInput(0, 0, *parts, message, opt_rand, self.key_load(*parts, randomness, True), 0)

    def cycles_a_call(self) -> int:
        """An estimate, from the first few hash calls. Wrong code fails here, and not minutes later."""
        return survey(
            self._tracer(Window("prf:2" if self.standard else "first-prf")), MESSAGE_BYTES
        ).cycles_a_call

    def signature_cycles(self) -> int:
        return self.cycles_a_call() * signing_hash_calls(self.params)

    def audit(self, setup: Setup, inputs: Sequence[TraceInput]) -> list[Doubt]:
        return self.inspector(setup).doubts(inputs)
