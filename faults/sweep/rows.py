"""injections.csv: one row for each injection, and the replay of a row."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from slhlab._files import as_text
from slhlab._stored import read_record
from slhlab.errors import InputError
from slhlab.faults.grading import Grade, Outcome
from slhlab.faults.levels import make_sources, settings_of
from slhlab.faults.source import Injection, Replay
from slhlab.report.result import FORMAT_VERSION

FILE_NAME = "injections.csv"
RESULT_NAME = "result.json"

COLUMNS = (
    *("row", "countermeasure", "number", "fault", "place", "site"),
    *("outcome", "verifies", "exploitable", "secret"),
    *("reused_layer", "reused_tree", "reused_leaf", "positions", "log2_probability", "log2_work"),
)


def cells(row: int, countermeasure: str, number: int, injection: Injection) -> Sequence[object]:
    grade, outcome = injection.grade, injection.grade.outcome
    reuse: Sequence[object] = [""] * 6
    if found := grade.reuse:
        # The prefixes keep a spreadsheet from rounding long digit strings.
        key = (found.key.layer, hex(found.key.tree), found.key.leaf, f"0x{found.positions_hex}")
        reuse = (*key, f"{found.log2_probability:.2f}", f"{found.log2_work:.2f}")
    where = (row, countermeasure, number, *map(as_text, (injection.fault, injection.place, injection.group)))
    return (*where, outcome.value, int(grade.verifies), int(outcome.exploitable), grade.secret, *reuse)


def encode(lines: Iterable[Sequence[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(lines)
    return text.getvalue().encode()


def replay_row(folder: Path | str, row: int) -> tuple[Replay, bool]:
    """Inject one row of a finished sweep again. Also returns whether the row came out the same."""
    folder = Path(folder)
    settings, total = _read_result(folder / RESULT_NAME)
    if settings.get("chosen"):
        raise InputError(f"the sweep in {folder} has no rows: replay a finding by its command")
    if not 0 <= row < total:
        raise InputError(f"there is no row {row}: those of {folder} run from 0 to {total - 1:,}")
    if "glitch" in settings:
        raise InputError(f"the sweep in {folder} ran on hardware, so its rows cannot be simulated")
    try:
        with (folder / FILE_NAME).open(newline="", encoding="utf-8-sig") as file:
            stored = next(line for line in csv.reader(file) if line[:1] == [str(row)])
        known = {name: settings.get(name) for name in settings_of(settings["level"])}
        known |= {"target": settings["target_file"]} if "target_file" in settings else {}
        (source,), number = make_sources(settings["level"], stored[1:2], **known), int(stored[2])
    except InputError:
        raise
    except (StopIteration, csv.Error, ValueError, IndexError, KeyError, TypeError, AttributeError):
        raise InputError(f"row {row} of the sweep in {folder} is missing or damaged") from None
    with source.open() as injector:
        if number < 0 or (source.exhaustive and number >= injector.survey().population):
            raise InputError(f"row {row} of {folder / FILE_NAME} names an injection that the sweep lacks")
        replay = injector.replay(number)
    stored[3:7] = *map(as_text, stored[3:6]), *(_renamed(name, settings["level"]) for name in stored[6:7])
    if stored[5:6] == ["logic"]:  # earlier releases gave no other site to a gate without a line
        stored[5] = as_text(replay.injection.group)
    return replay, list(map(str, cells(row, stored[1], number, replay.injection))) == stored


def _renamed(outcome: str, level: str) -> str:
    """Earlier releases had no outcome of its own for a boot loader that ran a bad image."""
    return Outcome.ACCEPTED.value if (level, outcome) == ("boot", Outcome.EXPLOITABLE_INVALID) else outcome


def read(folder: Path, level: str) -> Iterator[tuple[int, Injection]]:
    """Each row's number, and its injection as far as the counts of an earlier release need it."""
    with (folder / FILE_NAME).open(newline="", encoding="utf-8") as file:
        for line in csv.DictReader(file):
            grade = Grade(Outcome(_renamed(line["outcome"], level)), secret=line["secret"])
            fault, place, site = (line[column].removeprefix("'") for column in ("fault", "place", "site"))
            yield int(line["row"]), Injection(fault, place, site, grade)


def hangs(folder: Path, done: int) -> list[int]:
    """The rows that were graded as a hang, among the first `done`."""
    with (folder / FILE_NAME).open(newline="", encoding="utf-8-sig", errors="replace") as file:
        return [
            row for row, line in enumerate(islice(csv.reader(file), 1, done + 1)) if line[6:7] == ["hang"]
        ]


def _read_result(path: Path) -> tuple[dict[str, Any], int]:
    if not path.is_file():
        raise InputError(f"{path.parent} holds no finished sweep: it has no {path.name}")
    with read_record(path, "is not the result of a fault sweep", FORMAT_VERSION) as result:
        return dict(result["settings"]), int(result["injections"])
