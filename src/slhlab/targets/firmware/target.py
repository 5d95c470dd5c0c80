"""The [firmware] table of a target file: a user's C signer, on the core of the `cpu` target."""

import glob
import re
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from slhlab._settings import choose, typed
from slhlab.doubts import Doubt
from slhlab.errors import InputError
from slhlab.sim.cache import cached
from slhlab.sim.tools import CXX, RISCV_GCC, VERILATOR
from slhlab.slhdsa import Params, SecretKey, get_params
from slhlab.slhdsa.params import FIPS_205, SPHINCS_3_1
from slhlab.slhdsa.sizes import signing_hash_calls
from slhlab.targets.capabilities import HashCalls, Registers, Signs, Timing, Traces
from slhlab.targets.faulting import Draws, Faults, FaultSpec, Injector, Request
from slhlab.targets.firmware import signer
from slhlab.targets.firmware.build import FLAGS, Recipe, build
from slhlab.targets.firmware.faults import own_signing
from slhlab.targets.firmware.machine import Machine
from slhlab.targets.firmware.program import Compiled
from slhlab.targets.firmware.simulator import FirmwareSimulator
from slhlab.targets.firmware.survey import survey
from slhlab.targets.firmware.tracer import MOST_CYCLES, Tracer, too_long
from slhlab.targets.inputs import MASK_SEED_BYTES, MESSAGE_BYTES, SPLIT_BYTES, KeyLoad, TraceInput
from slhlab.targets.simulator import Setup
from slhlab.targets.soc.design import CORE, Design, compiler_line
from slhlab.targets.soc.faults.rtl_level import RtlInjector, check_soc_spec
from slhlab.targets.soc.program import Program
from slhlab.targets.soc.regmap import MAP
from slhlab.targets.soc.timing import SocComparator, TimedSigner
from slhlab.targets.target import Target
from slhlab.targets.timing import TimingComparator
from slhlab.targets.window import Window

_WINDOWS = "key-load, first-prf, first-chains, prf:N, function:NAME, or A:B in cycles"
_NAMED = ("key-load", "first-prf", "first-chains", "sign", "all")
_SECONDS_A_FAULTED_CALL = 2e-3


@dataclass(frozen=True)
class _Table:
    sources: list[str] | str
    params: str
    include: list[str] | str = field(default_factory=list)
    cflags: list[str] | str = field(default_factory=list)
    standard: str | None = None
    prf: str | None = None
    heap: int = 16_384


@dataclass(frozen=True)
class FirmwareTarget(Target, HashCalls, Traces, Registers, Timing, Signs, Faults):
    program: Compiled
    own_params: Params
    prf: str | None
    compiler: str
    built_with: str

    table = "firmware"
    first_secret_output = "prf:2"  # most signers begin with the FORS secret that they reveal
    sk_prf_load = "function:slhlab_load_key"
    engines = ("verilator", "model")
    levels = ("rtl",)

    @classmethod
    def from_file(cls, path: Path, name: str, table: dict[str, Any]) -> Target:
        given = typed(table, _Table, where := f"{path} [firmware]")
        if missing := [key for key in ("sources", "params") if not given.get(key)]:
            raise InputError(f"{where} lacks {' and '.join(missing)}")
        written = _Table(**given)
        params, folder = _params(written, where), path.parent.resolve()
        if not 0 <= written.heap <= MAP.MAILBOX_BASE:
            raise InputError(f"{where}: heap must be from 0 to {MAP.MAILBOX_BASE:,} bytes")
        sources = _paths(folder, written.sources, f"{where}: sources", Path.is_file)
        if others := [each for each in sources if Path(each).suffix not in (".c", ".s", ".S", ".h")]:
            raise InputError(f"{where}: {others[0]} is neither C nor assembly")
        include = _paths(folder, written.include, f"{where}: include", Path.is_dir)
        cflags = written.cflags.split() if isinstance(written.cflags, str) else written.cflags
        if any("\0" in flag for flag in cflags):
            raise InputError(f"{where}: cflags holds a NUL character")
        code = [each for each in sources if not each.endswith(".h")]
        program = Compiled(build(Recipe(folder, code, include, cflags, params.n, written.heap)))
        program.check_size()
        if prf := written.prf and written.prf.strip():
            program.require(prf)
        return cls(name, program, params, prf or None, RISCV_GCC.version(), compiler_line([*FLAGS, *cflags]))

    @property
    def params(self) -> Params:
        return self.own_params

    @property
    def masked(self) -> bool:
        return bool(self.program.entries("slhlab_random"))

    def identity(self) -> dict[str, str]:
        named = {"prf": self.prf} if self.prf else {}
        return {"rtl_sha256": Design("cpu").rtl_hash(), "firmware_sha256": self.program.sha256, **named}

    def tools(self) -> dict[str, str]:
        return {"riscv_gcc": self.compiler, "verilator": VERILATOR.version(), "cxx": CXX.version()}

    def description(self) -> dict[str, str]:
        return {"Core": CORE, "Compiler": self.built_with}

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

    def best_engine(self, setup: Setup) -> tuple[str, str | None]:
        return "model", None

    def simulator(self, setup: Setup, engine: str) -> FirmwareSimulator:
        if setup.window.is_whole:
            raise InputError(
                f"{self.name} has no window '{setup.window}' for traces, but only for its timing: "
                f"choose {_WINDOWS}"
            )
        tracer = Tracer(self.name, self.program, self.params, setup.window, self.prf)
        found = survey(tracer, setup.message_bytes)
        cached(
            "checked",
            (self.program.sha256, self.params),
            lambda _: signer.check_start(tracer.machine, self.params),
        )
        return FirmwareSimulator(tracer, found, setup.n_traces, engine == "verilator")

    def inspector(self, setup: Setup) -> FirmwareSimulator:
        return self.simulator(replace(setup, n_traces=0), "model")

    def comparator(self, setup: Setup) -> TimingComparator:
        timed = TimedSigner(
            self.name,
            Program(self.program.path, self.program.pieces),
            self.params,
            keccak_shares=0,
            cycles_a_call=cache(lambda: self.signature_cycles() // signing_hash_calls(self.params)),
        )
        if setup.window.is_whole:
            return SocComparator(timed, setup.window)
        simulator = self.inspector(setup)
        return SocComparator(timed, setup.window, simulator.span, simulator.cycles)

    def sign(self, key: SecretKey, message: bytes, opt_rand: bytes) -> tuple[bytes, int]:
        given = self.input_for(key, message, opt_rand, secrets.token_bytes(SPLIT_BYTES))
        return signer.sign(Machine(self.name, self.program), self.params, given, self.signature_cycles())

    def input_for(self, key: SecretKey, message: bytes, opt_rand: bytes, randomness: bytes) -> TraceInput:
        if key.params != self.params:
            raise InputError(f"{self.name} is built for {self.params.label}, not for {key.params.label}")
        parts = key.sk_seed, key.sk_prf, key.pk_seed, key.pk_root
        return TraceInput(0, 0, *parts, message, opt_rand, self.key_load(*parts, randomness, True), 0)

    def signature_cycles(self) -> int:
        """An estimate, from the first few hash calls. Wrong code fails here, and not minutes later."""
        tracer = Tracer(self.name, self.program, self.params, Window("prf:2"), self.prf)
        return survey(tracer, MESSAGE_BYTES).cycles_a_call * signing_hash_calls(self.params)

    def seconds_each(self, spec: FaultSpec) -> float:
        check_soc_spec(spec)
        if spec.after == "auto":
            raise InputError("after=auto knows only the built-in signers: name a fault of an earlier sweep")
        return signing_hash_calls(self.params) * _SECONDS_A_FAULTED_CALL

    def injector(self, spec: FaultSpec, request: Request) -> Injector:
        randomness = Draws(spec.seed, "soc").take(SPLIT_BYTES)
        given = self.input_for(request.key, request.message, request.opt_rand, randomness)
        command = own_signing(self.name, self.program, request, given, self.signature_cycles())
        return RtlInjector(spec, command, self.params, self.identity())

    def audit(self, setup: Setup, inputs: Sequence[TraceInput]) -> list[Doubt]:
        return self.inspector(setup).doubts(inputs)


def _params(written: _Table, where: str) -> Params:
    params = get_params(written.params)
    if written.standard is not None:
        scheme = choose(f"standard in {where}:", written.standard.strip().lower(), (FIPS_205, SPHINCS_3_1))
        if params.scheme not in (FIPS_205, scheme):
            raise InputError(f"{where}: {params.name} is not a set of {scheme}")
        params = replace(params, scheme=scheme)
    if params.sig_bytes > MAP.LIMIT_SIGNATURE:
        raise InputError(
            f"{where}: {params.label} has signatures of {params.sig_bytes:,} bytes, "
            f"and the lab has room for {MAP.LIMIT_SIGNATURE:,}"
        )
    return params


def _paths(folder: Path, patterns: list[str] | str, where: str, is_right: Any) -> list[str]:
    """As the compiler is to be given them, each once."""
    found: dict[Path, str] = {}
    for pattern in [patterns] if isinstance(patterns, str) else patterns:
        text = str(Path(pattern.strip().replace("\\", "/").replace("\0", "?")).expanduser())
        names = (
            [text] if (folder / text).exists() else sorted(glob.glob(text, root_dir=folder, recursive=True))
        )
        if not (names := [name for name in names if is_right(folder / name)]):
            raise InputError(f"{where}: nothing in {folder} matches {pattern!r}")
        for name in names:
            found.setdefault((folder / name).resolve(), f"./{name}" if name[0] in "-@" else name)
    return list(found.values())
