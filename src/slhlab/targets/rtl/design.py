"""The [rtl] table of a target file, and the design that it names."""

import glob
import hashlib
import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import MISSING, dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from slhlab._settings import choose, choose_near, typed
from slhlab.errors import InputError
from slhlab.sim.cache import hash_files
from slhlab.sim.elaborate import Circuit, elaborate, packages_first
from slhlab.sim.hdl import Hdl
from slhlab.sim.liberty_cells import LIBRARY, cell_models
from slhlab.sim.registers import Register
from slhlab.sim.scope import Scope, wildcard
from slhlab.sim.verilator_engine import VerilatorEngine
from slhlab.slhdsa import get_params
from slhlab.targets.rtl.computing import COMPUTATIONS, Computation
from slhlab.targets.rtl.driver import Driver
from slhlab.targets.rtl.values import MOST_BITS, whole

_LISTS = (
    "sources",
    "clock",
    "include",
    "defines",
    "library_dirs",
    "liberty",
    "public_outputs",
    "ideal_generator",
    "out_of_scope",
    "alarm",
)
_NAME = r"[A-Za-z_][\w$]*"


@dataclass(frozen=True)
class Spec:
    """The keys of the table. `read` makes every path absolute."""

    top: str
    sources: list[str]
    clock: list[str]
    driver: Path
    secret: dict[str, int] = field(default_factory=dict)
    public: dict[str, int] = field(default_factory=dict)
    include: list[str] = field(default_factory=list)
    defines: list[str] = field(default_factory=list)
    parameters: dict[str, int | bool | str] = field(default_factory=dict)
    library_dirs: list[str] = field(default_factory=list)
    liberty: list[str] = field(default_factory=list)
    public_outputs: list[str] = field(default_factory=list)
    ideal_generator: list[str] = field(default_factory=list)
    out_of_scope: list[str] = field(default_factory=list)
    alarm: list[str] = field(default_factory=list)
    computes: str | None = None
    params: str | None = None

    @cached_property
    def computation(self) -> Computation | None:
        return COMPUTATIONS[self.computes](get_params(self.params or "")) if self.computes else None

    @property
    def secret_bits(self) -> int:
        return 8 * self.computation.params.n if self.computation else sum(self.secret.values())

    @property
    def left_out(self) -> dict[str, str]:
        by_the_host = self.computation.left_out if self.computation else {}
        return dict.fromkeys(self.out_of_scope, "the target file puts them out of scope") | by_the_host

    @classmethod
    def read(cls, path: Path, table: dict[str, Any]) -> "Spec":
        where = f"{path} [rtl]"
        listed = (key for key in table if key.strip().lower().replace("-", "_") in _LISTS)
        table = table | {key: [table[key]] for key in listed if isinstance(table[key], str)}
        given = typed(table, cls, where, path.parent)
        for each in fields(cls):
            if each.default is each.default_factory is MISSING and not given.get(each.name):
                raise InputError(f"{where} needs `{each.name}`")
        for key in ("sources", "liberty", "include", "library_dirs"):
            kind = Path.is_file if key in ("sources", "liberty") else Path.is_dir
            found = (name for pattern in given.get(key, ()) for name in _matches(path, key, pattern, kind))
            given[key] = list(dict.fromkeys(found))
        for key in ("clock", "out_of_scope", "alarm"):
            given[key] = [name.strip() for name in given.get(key, ()) if name.strip() or key == "clock"]
        given["top"] = given["top"].strip()
        spec = cls(**given | _what_it_computes(where, given))
        if not spec.driver.is_file():
            raise InputError(f"{where}: there is no file {spec.driver}")
        for name, value in spec.parameters.items():
            if isinstance(value, str) and re.search(r'["\0\r\n]', re.sub(r'^"(.*)"$', r"\1", value)):
                raise InputError(
                    f"{where}: Verilator takes no quotation mark or line break in the parameter {name}"
                )
        if foreign := [name for name in spec.sources if name.lower().endswith((".vhd", ".vhdl"))]:
            raise InputError(f"{foreign[0]} is VHDL, which comes in as a Verilog netlist or as a waveform")
        for name in (spec.top, *spec.parameters, *(macro.partition("=")[0] for macro in spec.defines)):
            if not re.fullmatch(_NAME, name):
                raise InputError(f"{where}: {name!r} is not a name in Verilog")
        for name, bits in [*spec.secret.items(), *spec.public.items()]:
            whole(f"{where}: the bits of {name}", bits, 1, MOST_BITS)
            if name in ("labels", "trace_id") or (name in spec.secret and name in spec.public):
                raise InputError(f"{where}: the name {name} is taken, so call this value something else")
        return spec


def _what_it_computes(where: str, given: dict[str, Any]) -> dict[str, Any]:
    """Check `computes` and `params` against `secret` and `public`, and return them in their usual
    spelling.
    """
    if given.get("computes") is None:
        if not given.get("secret"):
            raise InputError(f'{where} needs `secret`, or else `computes`, which is "prf" or "signature"')
        if given.get("params") is not None:
            raise InputError(f'{where}: `params` needs `computes`, which is "prf" or "signature"')
        return {}
    if given.get("secret") or given.get("public"):
        raise InputError(f"{where}: `computes` takes the place of `secret` and `public`, so leave those out")
    if not given.get("params"):
        raise InputError(f'{where}: `computes` needs `params`, such as "shake-128f"')
    try:
        computes = choose("value of `computes`", given["computes"].strip().lower(), COMPUTATIONS)
        return {"computes": computes, "params": get_params(given["params"]).name}
    except InputError as error:
        raise InputError(f"{where}: {error}") from None


def _matches(file: Path, key: str, pattern: str, kind: Any) -> list[str]:
    pattern = os.path.expanduser(pattern.strip().replace("\\", "/"))
    names = (
        [pattern] if kind(file.parent / pattern) else glob.glob(pattern, root_dir=file.parent, recursive=True)
    )
    if found := [str(file.parent / name) for name in sorted(names) if kind(file.parent / name)]:
        return found
    raise InputError(f"{file} [rtl]: nothing matches {pattern!r}, in {key}")


def _literal(value: int | str) -> int | str:
    """Verilator cuts a plain number to 32 bits. Text is a Verilog number, or else a string."""
    if isinstance(value, int):
        return int(value) if value < 1 << 31 else f"{max(32, value.bit_length())}'d{value}"
    return value if re.fullmatch(r"-?\d+|\d*'s?[bodh][\da-f_]+|\".*\"", value, re.I) else f'"{value}"'


class Design:
    """Each part is built, or taken from the cache, when it is first used. Each thread needs its own."""

    def __init__(self, spec: Spec, folder: Path) -> None:
        self.spec = spec
        named_folders = [*map(Path, spec.include), *map(Path, spec.library_dirs)]
        self._includes = list(dict.fromkeys([*named_folders, *(Path(name).parent for name in spec.sources)]))
        self.folders = [folder, *self._includes]

    @cached_property
    def circuit(self) -> Circuit:
        spec = self.spec
        files = packages_first([*map(Path, spec.sources)], [*map(Path, spec.library_dirs)])
        parameters = {name: _literal(value) for name, value in spec.parameters.items()}
        cells, unknown = cell_models([*map(Path, spec.liberty)], files) if spec.liberty else ("", {})
        generated = {LIBRARY: cells} if cells else {}
        found = elaborate(Hdl(spec.top, files, self._includes, parameters, generated, spec.defines))
        for path, module in found.instances.items():
            if module.name in unknown:
                raise InputError(
                    f"{path} is a {module.name}, which cannot be simulated from its Liberty file: "
                    f"{unknown[module.name]}. Give a Verilog model of it in `sources`"
                )
        for name in spec.clock:
            choose_near(
                "input, for the clock,",
                name,
                (key for key, port in found.ports.items() if port[0] == "input"),
            )
        return found

    @cached_property
    def scope(self) -> Scope:
        if not self.spec.out_of_scope:
            return Scope()
        instances = self.circuit.instances
        variables = [
            f"{path}.{name}" if path else name for path, each in instances.items() for name in each.variables
        ]
        inputs = {path: each.inputs for path, each in instances.items() if path}
        return Scope.of(self.spec.out_of_scope, variables, inputs)

    def in_hardware(self) -> set[str]:
        """The registers that are still there under the macro SYNTHESIS."""
        hdl = self.circuit.hdl
        return {
            each.name
            for each in elaborate(replace(hdl, defines=[*hdl.defines, "SYNTHESIS"], found=())).stored
        }

    @cached_property
    def driver(self) -> Driver:
        return Driver(self.spec.driver, self.spec.secret, self.spec.public, self.spec.computation)

    def open(self, waveform: bool = False) -> VerilatorEngine:
        return VerilatorEngine(self.circuit, self.spec.clock, self.folders, waveform)

    @cached_property
    def engine(self) -> VerilatorEngine:
        engine = self.open()
        for clock in (engine.ports[name] for name in self.spec.clock):
            if (bits := clock.bits * clock.entries) > 1:
                raise InputError(f"{clock.name} has {bits} bits, and a clock has one")
        for path, module in self.circuit.instances.items():
            if path and module.is_black_box and not self.scope.hides(path):
                raise InputError(
                    f"{path} is a {module.name}, which is an empty module, and so cannot be tested: "
                    "give a model of it in `sources`, or list it under `out_of_scope`"
                )
        self.registers, self.public = self._split(engine)
        if not self.registers:
            raise InputError(f"{self.spec.top} has no registers in scope, and a trace counts their toggles")
        engine.count(self.registers)
        return engine

    def _split(self, engine: VerilatorEngine) -> tuple[Sequence[Register], Sequence[Register]]:
        """The registers that are counted, and those that are public. A cell's state is named as the cell."""
        cells = set(re.findall(r"^module \\(\S+)", self.circuit.hdl.generated.get(LIBRARY, ""), re.M))
        in_a_cell = Counter(
            each.instance
            for each in self.circuit.stored
            if self.circuit.instances[each.instance].name in cells
        )
        every = dict(engine.registers)
        for each in self.circuit.stored:
            if in_a_cell[each.instance] == 1:
                group = each.instance.rpartition(".")[0] or self.spec.top
                every[each.instance] = replace(every.pop(each.name), name=each.instance, group=group)
        public, known = (
            set[str](),
            [*every, *(name for name, port in engine.ports.items() if not port.is_input)],
        )
        for pattern in self.spec.public_outputs:
            wanted = re.compile(wildcard(pattern))
            public.update([*filter(wanted.fullmatch, known)] or [choose_near("register", pattern, known)])
        self.public_ports = sorted(public - every.keys())
        public &= every.keys()
        counted = [every[name] for name in every if name not in public and not self.scope.hides(name)]
        return counted, [every[name] for name in sorted(public)]

    @cached_property
    def identity(self) -> dict[str, str]:
        spec, driver = self.spec, self.driver
        read = [hash_files(path.parent, [path]) for path in self.engine.opened]
        rtl = (
            self.circuit.hdl.fingerprint(),
            read,
            spec.clock,
            [each.name for each in self.public] + self.public_ports,
            *spec.out_of_scope,
        )
        takes = (spec.computes, spec.params) if spec.computes else (spec.secret, spec.public)
        program = (hash_files(spec.driver.parent, driver.files), *takes)
        return {
            f"{name}_sha256": hashlib.sha256(repr(parts).encode()).hexdigest()
            for name, parts in (("rtl", rtl), ("driver", program))
        }
