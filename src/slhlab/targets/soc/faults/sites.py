"""Where a fault can strike in the simulated SoC, and what it does there."""

import difflib
from bisect import bisect_right
from collections.abc import Sequence
from fnmatch import fnmatchcase
from itertools import accumulate
from typing import NamedTuple

from slhlab.catalog.fault_models import models_at
from slhlab.errors import InputError
from slhlab.targets.fault_text import FaultText, spell
from slhlab.targets.soc.faults.upsets import Upset
from slhlab.targets.soc.machine import Soc
from slhlab.targets.soc.regmap import MAP

MODELS = models_at("rtl")
INSTANCES = ("u_first.", "u_second.")
"""What the names of `dual`'s two SoCs start with."""

_NOP = 0x13  # addi x0, x0, 0


class SocFault(NamedTuple):
    """A bit flips before the clock edge of `cycle`, or sticks from then on; or an instruction is skipped.

    `site` is a register, a RAM or, for a skip, a core. Bits count through all its entries or bytes.
    """

    model: str
    cycle: int
    site: str
    bit: int = 0


class SocSites:
    """The flip-flops, RAMs and cores of one machine."""

    def __init__(self, soc: Soc) -> None:
        self._soc = soc
        self._registers = {register.name: register for register in soc.registers}
        self._addresses = {register.name: register.data.ctypes.data for register in soc.registers}
        self.prefixes = INSTANCES if soc.design.is_dual else ("",)
        self.rams = [f"{prefix}ram" for prefix in self.prefixes]
        self.cores = [f"{prefix}u_cpu" for prefix in self.prefixes]
        self.bits = {name: register.entries * register.bits for name, register in self._registers.items()}
        self._groups = {name: register.group for name, register in self._registers.items()}

    def group(self, fault: SocFault) -> str:
        return self._groups.get(fault.site, "RAM") if MODELS[fault.model].bit else "instruction"

    def executes(self) -> bool:
        """Whether the first core has an instruction to execute in this cycle."""
        return bool(self._registers[f"{self.cores[0]}.valid_q"].data.any())

    def upset(self, fault: SocFault) -> Upset:
        model, cycle, site, bit = fault
        if not (change := MODELS[model].bit):  # the instruction that executes in this cycle, or else the next
            instruction, valid = (self._addresses[f"{site}.{name}"] for name in ("instr_q", "valid_q"))
            return Upset(cycle, instruction, valid, 4, 0, _NOP, False)
        if site in self.rams:
            data = self._soc.call("ram_byte", bit // 8, self.rams.index(site))
        else:
            register = self._registers[site]
            entry, bit = divmod(bit, register.bits)
            data = self._addresses[site] + entry * register.entry_bytes + bit // 8
        mask = 1 << bit % 8
        keep = 0xFF ^ mask if change(0) == change(1) else 0xFF
        return Upset(cycle, data, None, 1, keep, mask if change(0) else 0, MODELS[model].lasts)

    def text(self, fault: SocFault) -> str:
        fields: dict[str, object] = {"cycle": fault.cycle}
        if fault.site in self._registers:
            return spell(fault.model, {**fields, "register": fault.site, "bit": fault.bit})
        if fault.site.startswith(INSTANCES[1]):
            fields["instance"] = 2
        if MODELS[fault.model].bit:
            fields |= {"address": hex(fault.bit // 8), "bit": fault.bit % 8}
        return spell(fault.model, fields)

    def parse(self, text: str, cycles: range) -> SocFault:
        spec = FaultText(text, list(MODELS))
        cycle = spec.number("cycle", cycles)
        if MODELS[spec.name].bit and not spec.has("address"):
            name = spec.string("register")
            if name not in self.bits:
                raise spec.error(f"there is no register {name!r}: {self._suggest(name)}")
            fault = SocFault(spec.name, cycle, name, spec.number("bit", range(self.bits[name]), 0))
        else:
            instance = spec.number("instance", range(1, len(self.prefixes) + 1), 1) - 1
            if not MODELS[spec.name].bit:
                fault = SocFault(spec.name, cycle, self.cores[instance])
            else:
                bit = 8 * spec.number("address", range(MAP.RAM_BYTES)) + spec.number("bit", range(8), 0)
                fault = SocFault(spec.name, cycle, self.rams[instance], bit)
        spec.finish()
        return fault

    def select(self, patterns: Sequence[str], ram_in_use: Sequence[range]) -> "BitSet":
        """The bits that match shell patterns of register names. `ram` stands for the bytes in use."""
        spans: dict[tuple[str, range], None] = {}
        for pattern in patterns:
            found = [(name, range(bits)) for name, bits in self.bits.items() if self._matches(name, pattern)]
            if pattern.lower() == "ram":
                found = [
                    (ram, range(8 * used.start, 8 * used.stop)) for ram in self.rams for used in ram_in_use
                ]
            if not found:
                raise InputError(f"no register matches {pattern!r}: {self._suggest(pattern)}, or ram")
            spans |= dict.fromkeys(found)
        return BitSet(list(spans))

    def _matches(self, name: str, pattern: str) -> bool:
        """Brackets are part of the names, not classes of characters."""
        return any(
            fnmatchcase(name.removeprefix(prefix), pattern.replace("[", "[[]")) for prefix in ("", *INSTANCES)
        )

    def _suggest(self, name: str) -> str:
        nearest = difflib.get_close_matches(name, self.bits, 3, 0)
        return f"of the {len(self.bits)}, the nearest are {', '.join(nearest)}"


class BitSet:
    """Spans of bits in registers and RAMs, numbered through."""

    def __init__(self, spans: Sequence[tuple[str, range]]) -> None:
        self._spans = spans
        self._starts = list(accumulate((len(bits) for _, bits in spans), initial=0))

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, number: int) -> tuple[str, int]:
        span = bisect_right(self._starts, number) - 1
        site, bits = self._spans[span]
        return site, bits[number - self._starts[span]]
