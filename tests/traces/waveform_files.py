"""A slow and plain count of a VCD file's toggles, which shares nothing with the reader under test."""

from collections import Counter
from fractions import Fraction
from itertools import chain

import numpy as np


def count_naively(text, clock, scope=None):
    """The toggles before the first rising edge, and those of each cycle."""
    words = iter(text.split())
    path, widths, counted, codes = [], {}, set(), {}
    for word in words:
        if word == "$enddefinitions":
            break
        if word == "$scope":
            path.append(list(iter(words.__next__, "$end"))[1:])
        elif word == "$upscope":
            path.pop()
        elif word == "$var":
            kind, width, code = next(words), int(next(words)), next(words)
            name = ".".join([*chain(*path), "".join(iter(words.__next__, "$end"))])
            widths[code], codes[name] = width, code
            if "real" not in kind and kind != "string" and (not scope or name.startswith(scope + ".")):
                counted.add(code)
    now, values, toggles, edges = 0, {}, Counter(), []
    for word in words:
        if word == "$comment":
            list(iter(words.__next__, "$end"))
        elif word[0] == "#":
            now = Fraction(word[1:])
        elif word[0] in "rRsS":
            next(words)
        elif word[0] != "$":
            value, code = (word[1:], next(words)) if word[0] in "bB" else (word[0], word[1:] or next(words))
            value = value.removeprefix("0b") or "x"
            value = value.rjust(widths[code], "0" if value[0] == "1" else value[0])
            before, values[code] = values.get(code, "x" * len(value)), value
            if code in counted:
                toggles[now] += sum(a + b in ("01", "10") for a, b in zip(before, value, strict=True))
            if code == codes[clock] and before + value == "01":
                edges.append(now)
    sums = np.zeros(len(edges) + 1, int)
    for time, count in toggles.items():
        sums[sum(edge <= time for edge in edges)] += count
    return sums[0], sums[1:]


def vcd(signals, moments, clock=True):
    """A file from {"top.name": width or "real" or "string"}, and {time: {name: value}}.

    A signal's code is its name. With `clock`, top.clk rises at 10, 20 and so on up to the last time.
    """
    lines, moments = ["$timescale 1ns $end"], {time: dict(values) for time, values in moments.items()}
    if clock:
        signals = {"top.clk": 1} | signals
        for time in range(0, max(moments) + 1, 5):
            moments.setdefault(time, {})["top.clk"] = int(time > 0 and time % 10 == 0)
    for name, width in signals.items():
        *scopes, leaf = name.split(".")
        lines += [f"$scope module {scope} $end" for scope in scopes]
        kind = f"{width} 64" if isinstance(width, str) else f"wire {width}"
        lines += [f"$var {kind} {name.partition('[')[0]} {leaf} $end", *["$upscope $end"] * len(scopes)]
    lines.append("$enddefinitions $end")
    for time in sorted(moments):
        lines.append(f"#{time}")
        for name, value in moments[time].items():
            lines.append(f"{value} {name}" if isinstance(value, str) else f"b{value:b} {name}")
    return "\n".join([*lines, ""])
