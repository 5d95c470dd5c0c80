"""The text of a fault: `NAME:field=value,field=value`."""

import re
from collections.abc import Mapping, Sequence

from slhlab._settings import choose
from slhlab.errors import InputError


class FaultText:
    """Hands out each field once, and refuses those that nobody has asked for."""

    def __init__(self, text: str, names: Sequence[str]) -> None:
        self.text = text.strip()
        name, _, rest = self.text.partition(":")
        self.name = choose("fault site", name.strip().lower(), names)
        self._fields: dict[str, str] = {}
        self._known: list[str] = []
        for setting in filter(str.strip, rest.split(",")):
            field, equals, value = (part.strip() for part in setting.partition("="))
            if not equals or not value or field.lower() in self._fields:
                raise self.error(f"give each field once, as NAME=VALUE, not {setting.strip()!r}")
            self._fields[field.lower()] = value

    def error(self, problem: str) -> InputError:
        return InputError(f"fault {self.text!r}: {problem}")

    def has(self, field: str) -> bool:
        self._known.append(field)
        return field in self._fields

    def string(self, field: str, default: str | None = None) -> str:
        if not self.has(field) and default is None:
            raise self.error(f"{field} is missing")
        return self._fields.pop(field, default or "")

    def word(self, field: str, choices: Sequence[str]) -> str:
        """The first choice is the default."""
        value = self.string(field, choices[0]).lower()
        if value not in choices:
            raise self.error(f"{field} must be one of {', '.join(choices)}")
        return value

    def number(self, field: str, valid: range, default: int | None = None) -> int:
        span = f"from {valid.start:,} to {valid.stop - 1:,}"
        if not self.has(field):
            if default is None:
                raise self.error(f"{field} is missing: it runs {span}")
            return default
        text = self._fields.pop(field).lower()
        digits = re.fullmatch(r"([0-9]{1,20})|0x[0-9a-f]{1,16}", text)
        value = int(text, 10 if digits[1] else 16) if digits else -1
        if value not in valid:
            raise self.error(f"there is no {field} {text}: it runs {span}")
        return value

    def finish(self) -> None:
        if self._fields:
            known = ", ".join(dict.fromkeys(self._known)) or "no fields"
            raise self.error(f"{next(iter(self._fields))} does not apply here: {self.name} takes {known}")


def spell(name: str, fields: Mapping[str, object]) -> str:
    return f"{name}:{','.join(f'{field}={value}' for field, value in fields.items())}" if fields else name


def split_faults(texts: Sequence[str]) -> list[str]:
    """One text may hold several faults, as a row of a sweep's CSV file does."""
    if not (parts := [part for text in texts for part in text.split(";") if part.strip()]):
        raise InputError("no fault is given")
    return parts
