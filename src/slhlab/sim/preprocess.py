"""A design as one text without macros, and the changes that the lab makes to that copy."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from slhlab.sim.hdl import Hdl
from slhlab.sim.tools import VERILATOR

LINE = re.compile(r'^[ \t]*`line (\d+) "(.*)" (\d)[ \t]*$', re.M)
"""Says where the next line comes from."""
WAKE = "slhlab_wake"
"""The variable whose rising edge applies the asynchronous resets that are active."""

_STRING = r'"(?:\\.|[^"\\\n])*"'
_PROCESS = re.compile(rf"{_STRING}|\\\S+|(?<![\w$])(always(?:_ff)?\s*(?:`line.*\s*)*@\s*)\(")
_AFTER_A_PROCESS = re.compile(r"\b(?:always\w*|initial|assign|function|task|endmodule|endinterface)\b")


def one_text(hdl: Hdl, work: Path, *flags: str) -> str:
    """What Verilator's preprocessor makes of the design, and of the files that were found for it."""
    texts = {path: path.read_text("latin-1") for path in (*hdl.files, *hdl.found) if path.suffix != ".vlt"}
    included = {
        Path(name).name for text in texts.values() for name in re.findall(r'`include\s*"(.*?)"', text)
    }
    files = hdl.write_generated(work)
    files += [
        path
        for path, text in texts.items()
        if path in hdl.files
        or (path.name not in included and re.search(r"\bend(module|interface|package)\b", text))
    ]
    settings = [*(f"-D{name}" for name in hdl.defines), *(f"-I{path}" for path in hdl.includes)]
    text = VERILATOR.run("-E", "--relative-includes", "-Wno-fatal", *flags, *settings, *files)
    # Yosys would apply the last such directive to every module, and Verilator has already enforced it.
    return re.sub(r"`default_nettype[ \t]+none\b", "", text)


def _bracketed(text: str, start: int) -> tuple[list[str], int]:
    """What commas or `or` part within the bracket that opens at `start`, and where that ends."""
    parts, depth = [], 0
    for found in re.compile(rf"{_STRING}|\\\S+|[(){{}}\[\],]|(?<![\w$])or(?![\w$])").finditer(text, start):
        depth += (found[0] in "({[") - (found[0] in ")}]")
        if not depth or (depth == 1 and found[0] in (",", "or")):
            parts.append(LINE.sub("", text[start + 1 : found.start()]).replace("\n", " "))
            start = found.end() - 1
        if not depth:
            break
    return parts, start + 1


def _conditions(text: str, start: int) -> Iterator[str]:
    """What the process whose statement begins at `start` asks with `if` or `?`."""
    stop = found.start() if (found := _AFTER_A_PROCESS.search(text, start)) else len(text)
    for found in re.compile(r"\bif\s*\(|<=([^;?]*)\?").finditer(text, start, stop):
        yield found[1] or " ".join(_bracketed(text, found.end() - 1)[0])


def _active_resets(events: Sequence[str], conditions: str) -> list[str]:
    """An edge is that of a reset if the process asks for its signal. At least one is the clock's."""
    found = []
    for edge in filter(None, (re.match(r"\s*(pos|neg)edge\b(.*)", event) for event in events)):
        signal = r"\s*".join(map(re.escape, re.findall(r"\\\S+|[\w$]+|[^\s()!~]", edge[2])))
        if asked := re.search(rf"(?<![\w$]){signal}(?![\w$])", conditions):
            found.append((asked.start(), f"{'!' if edge[1] == 'neg' else ''}({edge[2]} )"))
    return [condition for _, condition in sorted(found)[: len(events) - 1]]


def with_resets_at_power_up(text: str, plain_verilog: bool) -> str | None:
    """The design, in which `WAKE` runs each process whose asynchronous reset is active. None if it has none.

    Verilog runs such a process only at an edge, so a reset that is active from the start would wait for the
    clock. A real flip-flop does not. With `plain_verilog`, files that end in .v are not SystemVerilog.
    """
    pieces, at = [], 0
    for process in (each for each in _PROCESS.finditer(text) if each[1]):
        events, end = _bracketed(text, process.end() - 1)
        if events[1:] and (resets := _active_resets(events, ";".join(_conditions(text, end)))):
            pieces += [text[at : end - 1], f" or posedge {WAKE}) if (!{WAKE} || {' || '.join(resets)})"]
            at = end
    if not pieces:
        return None

    def located(line: re.Match[str]) -> str:
        """Without its folder, so that the cache knows a copy of the design."""
        language = "1364-2005" if line[2].endswith(".v") else "1800-2017"
        keywords = (
            f'`begin_keywords "{language}"\n'
            if plain_verilog and line[3] == "1" and line[2].endswith("v")
            else ""
        )
        return f'{keywords}`line {line[1]} "{Path(line[2]).name}" {line[3]}'

    declared = (
        f"/*verilator tracing_off*/ bit {WAKE} /*verilator public_flat_rw*/; /*verilator tracing_on*/\n"
    )
    return declared + LINE.sub(located, "".join([*pieces, text[at:]]))


def empty_module(name: str, text: str) -> str:
    """A module with the parameters and ports that the instances of `name` in `text` connect."""
    parameters: dict[str, None] = {}
    ports: dict[str, None] = {}

    def take(start: int, names: dict[str, None], prefix: str) -> int:
        parts, end = _bracketed(text, start)
        for number, part in enumerate(parts if "".join(parts).strip() else ()):
            named = re.match(r"\s*\.\s*([\w$]*)", part)
            names[named[1] if named and named[1] else f"{prefix}_{number}"] = None
        return end

    instance = re.compile(r"\s*(?:\\\S+\s|[\w$]+)\s*(?:\[[^\]]*\]\s*)?\(")
    text = LINE.sub("", text)
    for found in re.finditer(rf"(?<![\w$]){re.escape(name)}(?![\w$])\s*(#\s*\()?", text):
        at = take(found.end() - 1, parameters, "parameter") if found[1] else found.end()
        if connected := instance.match(text, at):
            take(connected.end() - 1, ports, "port")
    body = [*(f"parameter {each} = 0;" for each in parameters), *(f"input wire {each};" for each in ports)]
    return f"module \\{name} ({', '.join(ports)}); {' '.join(body)} endmodule\n"
