"""A leak's details in words, for the report and the terminal."""

import re
from collections.abc import Mapping
from typing import Any

from slhlab.analysis.statistics.verdict import Leak

_SHOWN = {
    *("cycle", "first_cycle", "last_cycle", "phase", "operation", "firmware", "attribution_traces"),
    *("register_groups", "registers", "intermediate", "partner", "flip_flop", "confirmed"),
    *("signals", "n_signals", "driver", "nets", "n_nets", "rtl_lines"),
}
_MOST_NAMES = 2
_MOST_SIGNALS = 4


def columns(leak: Leak) -> dict[str, Any]:
    """What is known about a leak, under the headings of a table."""
    details, found = leak.details, {}
    if value := details.get("intermediate"):
        place = _numbers(value, ("name", "by"))
        found["Value"] = f"{value['name']} by {value['by']}" + (f" ({place})" if place else "")
    if details.get("firmware"):
        found |= {"Operation": _operation(details), "Firmware": _firmware(details["firmware"])}
    if driver := details.get("driver"):
        found["Driver"] = _firmware(driver)
    if partner := details.get("partner"):
        place = f": {_operation(partner)}; {_firmware(partner['firmware'])}" if "operation" in partner else ""
        found["Paired with"] = f"sample {partner['sample']:,}{place}"
    if "registers" in details:
        found |= _registers(details)
    if "signals" in details:
        found["Signals"] = _some(details, "signals")
    if "nets" in details:
        found["Nets"] = _some(details, "nets")
        found["RTL"] = ", ".join(each["line"] for each in details["rtl_lines"][:_MOST_SIGNALS])
    if "confirmed" in details:
        found["In both halves"] = details["confirmed"]
    return found | {k.replace("_", " ").capitalize(): v for k, v in details.items() if k not in _SHOWN}


def describe(leak: Leak) -> str:
    """A few lines for the terminal."""
    where = f"cycle {leak.details['cycle']:,}" if "cycle" in leak.details else f"sample {leak.peak:,}"
    lines = [f"    {name.lower()}: {text}" for name, text in columns(leak).items() if isinstance(text, str)]
    return "\n".join([f"  {where}: t = {leak.t:,.2f}", *lines])


def place_in_words(place: Mapping[str, Any]) -> str:
    """What `Timeline.locate` knows of a cycle."""
    if "driver" in place:
        return _firmware(place["driver"])
    return _operation(place) if "operation" in place else str(place.get("phase", ""))


def _numbers(values: Mapping[str, Any], but: tuple[str, ...]) -> str:
    return ", ".join(f"{name} {number}" for name, number in values.items() if name not in but)


def _operation(place: Mapping[str, Any]) -> str:
    operation = place["operation"]
    if not operation:
        return str(place["phase"] or "before the first hash call")
    text = operation["function"] if operation["under_way"] else f"after {operation['function']}"
    if address := operation["address"]:
        text += f" ({', '.join(filter(None, [address['type'], _numbers(address, ('type',))]))})"
    return f"{text}, Keccak round {operation['keccak_round']}" if operation["keccak_round"] else str(text)


def _firmware(source: Mapping[str, Any]) -> str:
    def place(source: Mapping[str, Any]) -> str:
        return f"{source['file']}:{source['line']}" if source["file"] else f"{source['pc']:#x}"

    earlier = source.get("overwrites")
    overwrites = f", over a value from {place(earlier)}" if earlier else ""
    if earlier and place(earlier) == place(source):
        overwrites = f", at {source['pc']:#x} over a value from {earlier['pc']:#x}"
    caller = source.get("called_from")
    called = f", called from {place(caller)}" if caller else ""
    return f"{source['function']} at {place(source)}{called}{overwrites}"


def _registers(details: Mapping[str, Any]) -> dict[str, str]:
    groups, registers = ([each["name"] for each in details[key]] for key in ("register_groups", "registers"))
    if flip_flop := details.get("flip_flop"):
        names = [f"{_short(flip_flop['name'])} by {flip_flop['by']}"]
    elif registers:
        names = [*map(_short, registers[:_MOST_NAMES]), *(["..."] if registers[_MOST_NAMES:] else [])]
    elif tried := details["attribution_traces"]:
        names = [f"none stands out in {tried:,} traces"]
    else:
        names = ["not examined: test a shorter window around it"]
    return {"Register groups": ", ".join(groups) or "none", "Registers": ", ".join(names)}


def _some(details: Mapping[str, Any], key: str) -> str:
    names = [
        each["name"] if key == "signals" else _short(each["name"]) for each in details[key][:_MOST_SIGNALS]
    ]
    more = details[f"n_{key}"] - len(names)
    none = f"none stands out in {details['attribution_traces']:,} traces"
    return f"{', '.join(names)} and {more:,} more" if more else ", ".join(names) or none


def _short(register: str) -> str:
    """Its name from its own module on."""
    return re.sub(r"^.*\.u_", "u_", register)
