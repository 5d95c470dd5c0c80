"""The source in a sweep's report, with the lines marked at which faults got through."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from slhlab.faults.sweep.findings import FaultFinding
from slhlab.report.page import Listing

_CONTEXT = 4
_MOST_FILES = 20
_MOST_BYTES = 1 << 22
# A program's debugging data may name any file, and a report gets passed on.
_SOURCES = (".c", ".h", ".cc", ".cpp", ".hpp", ".inc", ".macros", ".s", ".asm", ".rs")
_RTL = (".v", ".vh", ".sv", ".svh")


def listings(findings: Sequence[FaultFinding], folder: Path | None) -> Iterator[Listing]:
    """One for each file that can be read. That of the worst finding comes first."""
    marks: dict[str, dict[int, list[str]]] = defaultdict(lambda: defaultdict(list))
    several = len({each.countermeasure for each in findings}) > 1
    for each in findings:
        if each.gets_through and (at := each.firmware or each.rtl) and at.file and at.line:
            note = f"{each.count:,} {each.outcome}" + (f" ({each.secret})" if each.secret else "")
            note += f" under {each.countermeasure}" if several else ""
            note += f" in {each.rtl.register}" if each.rtl and each.rtl.register else ""
            marks[at.file][at.line].append(note)
    for file, notes in list(marks.items())[:_MOST_FILES]:
        lines = _read((folder or Path()) / file)
        near = {line + step for line in notes for step in range(-_CONTEXT, _CONTEXT + 1)}
        if max(notes) <= len(lines):
            numbers = sorted(number for number in near if 1 <= number <= len(lines))
            yield Listing(file, [(i, lines[i - 1], ", ".join(notes.get(i, ()))) for i in numbers])


def _read(path: Path) -> list[str]:
    try:
        if (
            path.suffix.lower() not in _SOURCES + _RTL
            or not path.is_file()
            or path.stat().st_size > _MOST_BYTES
        ):
            return []
        return path.read_text("utf-8-sig", "replace").removesuffix("\n").split("\n")
    except OSError:
        return []
