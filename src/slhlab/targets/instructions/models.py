"""What a fault does to an instruction, and its text."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from slhlab._settings import choose
from slhlab.errors import InputError
from slhlab.sim.cores.faults import Effect, Fault
from slhlab.targets.fault_text import FaultText, spell
from slhlab.targets.user_code import UserCode

MOST_SKIPPED = 64
_MOST_EFFECTS = 4096  # of one instruction
_WORD = range(1 << 32)
_FIELDS = ("skip", "register", "clear", "flip", "encoding")


class Instruction(NamedTuple):
    """What a fault model is asked about. `reads` names the registers that it reads, such as "r3" or "a0"."""

    address: int
    encoding: int
    bits: int
    reads: Sequence[str]


Model = Callable[[Instruction], Iterable[dict[str, Any]]]
"""Gives the faults of an instruction, each with some of the fields of `Effect`, and its register by name."""

MODELS: dict[str, Model] = {
    "skip": lambda _: [{"skip": 1}],
    "skip2": lambda _: [{"skip": 2}],
    "skip3": lambda _: [{"skip": 3}],
    "skip4": lambda _: [{"skip": 4}],
    "flip": lambda each: [{"register": name, "flip": 1 << bit} for name in each.reads for bit in range(32)],
    "zero": lambda each: [{"register": name, "clear": _WORD[-1]} for name in each.reads],
    "opcode": lambda each: [{"encoding": 1 << bit} for bit in range(each.bits)],
}


class Models:
    """The chosen models together. `registers` are the core's names."""

    def __init__(self, names: Sequence[str], registers: Sequence[str]) -> None:
        self._registers = registers
        self._models = [
            MODELS[name] if name in MODELS else self._users(Path(name).absolute()) for name in names
        ]

    def _users(self, path: Path) -> Model:
        code = UserCode(path)
        if not callable(function := getattr(code.module, "faults", None)):
            raise InputError(f"{path} must define faults(instruction)")

        def model(instruction: Instruction) -> list[dict[str, Any]]:
            with code.blamed():
                faults = [
                    dict(each)
                    for _, each in zip(range(_MOST_EFFECTS + 1), function(instruction), strict=False)
                ]
                if len(faults) > _MOST_EFFECTS:
                    raise InputError(f"an instruction may have at most {_MOST_EFFECTS:,} faults")
                return [each for each in faults if self._effect(each)]

        return model

    def effects(self, pc: int, code: bytes, reads: list[int]) -> list[Effect]:
        instruction = Instruction(
            pc, int.from_bytes(code, "little"), 8 * len(code), [self._registers[r] for r in reads]
        )
        return list(
            dict.fromkeys(self._effect(each) for model in self._models for each in model(instruction))
        )

    def _effect(self, fields: dict[str, Any]) -> Effect:
        given = {choose("field of a fault", name, _FIELDS): value for name, value in fields.items()}
        if (name := given.pop("register", None)) is not None:
            choose("register", name, [each for each in self._registers if each not in ("zero", "pc")])
        for field, value in given.items():
            most = MOST_SKIPPED if field == "skip" else _WORD[-1]
            if not (isinstance(value, int) and 0 <= value <= most):
                raise InputError(f"{field} must be a number from 0 to {most:,}, not {value!r:.50}")
        effect = Effect(**given, register=self._registers.index(name) if name else 0)
        if (
            bool(effect.clear or effect.flip) != bool(name)
            or not any(effect)
            or (effect.skip and effect.encoding)
        ):
            raise InputError("a fault needs skip or encoding, or a register with clear or flip")
        return effect

    def text(self, fault: Fault, offer: str) -> str:
        effect = fault.effect
        fields: dict[str, object] = {"offer": offer} if offer else {}
        fields["at"] = fault.time
        register = {"register": self._registers[effect.register]} if effect.clear or effect.flip else {}
        if effect == Effect(skip=effect.skip):
            return spell("skip", fields | ({"count": effect.skip} if effect.skip > 1 else {}))
        if effect == Effect(register=effect.register, clear=_WORD[-1]):
            return spell("zero", fields | register)
        if effect == Effect(register=effect.register, flip=effect.flip) and effect.flip.bit_count() == 1:
            return spell("flip", fields | register | {"bit": effect.flip.bit_length() - 1})
        if effect == Effect(encoding=effect.encoding) and effect.encoding.bit_count() == 1:
            return spell("opcode", fields | {"bit": effect.encoding.bit_length() - 1})
        masks = {name: hex(value) for name, value in effect._asdict().items() if value and name != "register"}
        return spell("change", fields | register | masks)

    def parse(self, written: str, offers: Sequence[str]) -> tuple[Fault, str]:
        """The fault, and the signature that a verifier is offered."""
        text, fields = FaultText(written, ("skip", "flip", "zero", "opcode", "change")), dict[str, Any]()
        if text.has("cycle"):
            raise text.error("cycles belong to --level rtl. This level counts instructions, with at")
        offer, time = text.word("offer", offers) if offers[0] else "", text.number("at", range(1 << 62))
        if text.name in ("flip", "zero") or (text.name == "change" and text.has("register")):
            fields["register"] = text.string("register").lower()
        if text.name == "skip":
            fields["skip"] = text.number("count", range(1, MOST_SKIPPED + 1), 1)
        elif text.name == "zero":
            fields["clear"] = _WORD[-1]
        elif text.name == "change":
            fields |= {name: text.number(name, _WORD, 0) for name in _FIELDS if name != "register"}
        else:
            fields["flip" if text.name == "flip" else "encoding"] = 1 << text.number("bit", range(32))
        text.finish()
        try:
            return Fault(time, self._effect(fields)), offer
        except InputError as error:
            raise text.error(str(error)) from None
