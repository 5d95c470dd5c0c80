"""A sweep's findings and its account, from rows and from counts alone."""

import csv
import json
import shlex
from collections import Counter

import pytest
from faults.fault_support import COUNTERMEASURES, SMALL

from slhlab.doubts import Doubt
from slhlab.faults.grading import Clue, Grade, Outcome
from slhlab.faults.source import Injection
from slhlab.faults.sweep.counts import Counts, Selection
from slhlab.faults.sweep.result import conclude
from slhlab.faults.sweep.tally import Tally
from slhlab.slhdsa.hashes import Address
from slhlab.targets.faulting import FirmwareLine, Survey

SETTINGS = {"level": "instruction", "params": SMALL, "seed": 3, "models": ["skip"], "exhaustive": False}
SETTINGS |= {"target": "mine", "target_file": "my signer.toml"}
BILLION = 10**9


def struck(outcome, line=1, fault="skip:at=1", place="FORS", secret="", file="signer.c"):
    return Injection(
        fault, place, "sign", Grade(Outcome(outcome), secret=secret), FirmwareLine("sign", file, line)
    )


def concluded(counted, selection, doubts=(), **survey):
    tally = Tally()
    for injection, *numbers in counted:
        tally.add(injection, *numbers)
    counts = Counts("none", Survey(selection.faults, ["FORS", "layer 0"], **survey), tally, selection)
    return conclude([counts], SETTINGS, True, doubts)


def test_findings_count_the_rows_and_their_commands_replay_them(cli, tmp_path):
    options = ("--params", SMALL, "--countermeasure", "all", "--model", "flip,zero,cut", "--faults", 2)
    result = cli(
        "faults", "sweep", *options, "--seed", 5, "--injections", 40, "--out", tmp_path, "--json"
    ).json
    with (tmp_path / "injections.csv").open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["outcome"] not in ("harmless", "detected")]
    fields = ("countermeasure", "site", "outcome", "secret")
    expected = Counter(tuple(row[name] for name in fields) for row in rows)
    assert {
        tuple(each[name] or "" for name in fields): each["count"] for each in result["findings"]
    } == expected
    assert result["coverage"]["executed"] == 40 * len(COUNTERMEASURES)
    for each in result["findings"]:
        replayed = cli(*shlex.split(each["command"])[1:], "--json").json
        assert (replayed["outcome"], replayed["secret"]) == (each["outcome"], each["secret"])


def test_counts_without_rows_give_the_whole_result(tmp_path):
    (tmp_path / "signer.c").write_text("".join(f"a[{i}] <<= 1;\n" for i in range(1, 41)))
    counted = [
        (struck("harmless"), 10, BILLION),
        (struck("crash", 3), 500),
        (struck("exploitable-valid", 30, "skip:at=7"), 0, BILLION),
        (struck("exploitable-valid", 30, "skip:at=8", "layer 0"), 1, 4),
        (struck("hang", 12, secret="SK.prf"), 1),
        (struck("seed-recovered", 10, "skip:at=9", secret="SK.seed"), 2),
    ]
    result = concluded(counted, Selection(3 * BILLION, 7), source_folder=tmp_path)
    result.write(tmp_path)
    written, page = json.loads((tmp_path / "result.json").read_text()), (tmp_path / "report.html").read_text()
    assert [(each["outcome"], each["firmware"]["line"], each["count"]) for each in written["findings"]] == [
        ("seed-recovered", 10, 2),
        ("hang", 12, 1),
        ("exploitable-valid", 30, BILLION + 5),
        ("crash", 3, 500),
    ]
    assert written["findings"][2]["command"] == (
        f"slhlab faults inject --level instruction --target 'my signer.toml' --params {SMALL} --seed 3 "
        "--fault skip:at=8"
    )
    parts = [written["coverage"][name] for name in ("executed", "inferred", "undecided", "untried")]
    assert parts == [514, 2 * BILLION + 4, 7, BILLION - 525]
    assert (written["verdict"], written["doubts"]) == ("exploitable", [])
    (listing,) = result.report().section("The source").blocks[1:]
    assert [number for number, _, note in listing.lines if note] == [10, 12, 30]
    assert "a[30] &lt;&lt;= 1;" in page and "a[20]" not in page and "injections.csv" not in page


@pytest.mark.parametrize("file", ["missing.c", "key.pem", "short.c"])
def test_only_a_source_file_that_has_the_line_is_shown(tmp_path, file):
    (tmp_path / "key.pem").write_text("private\n" * 9)
    (tmp_path / "short.c").write_text("private\n")
    result = concluded([(struck("exploitable-valid", 2, file=file),)], Selection(1), source_folder=tmp_path)
    assert "private" not in result.report().html() and f"{file}:2" in result.report().html()


SINGLES, PAIR = (struck("detected"), 5, 95), "skip:at=1;skip:at=2"


@pytest.mark.parametrize(
    ("counted", "selection", "verdict", "sentence"),
    [
        ([SINGLES], Selection(100, 0, True), "none-found", "withstands every single skip"),
        ([SINGLES], Selection(900), "none-found", "withstands the 100 single skips tried"),
        ([SINGLES], Selection(101, 1, True), "inconclusive", "withstands the 100 single skips tried"),
        ([], Selection(100), "inconclusive", "was not put to the test"),
        (
            [SINGLES, (struck("crash", fault=PAIR), 20)],
            Selection(120, 0, True),
            "none-found",
            "withstands every single skip and the 20 pairs of skips tried",
        ),
        (
            [SINGLES, (struck("exploitable-invalid", fault=PAIR),)],
            Selection(101, 0, True),
            "exploitable",
            "withstands every single skip, but not two",
        ),
        ([SINGLES, (struck("accepted"),)], Selection(101), "exploitable", "does not withstand a single skip"),
    ],
)
def test_one_sentence_says_what_is_withstood(counted, selection, verdict, sentence):
    result = concluded(counted, selection)
    assert (result.verdict, result.withstands) == (verdict, f"The signer {sentence}.")
    assert result.withstands in result.report().html()


@pytest.mark.parametrize(
    ("outcome", "undermines", "verdict"),
    [
        ("detected", "pass", "inconclusive"),
        ("accepted", "pass", "exploitable"),
        ("accepted", "both", "inconclusive"),
    ],
)
def test_a_levels_own_doubt_counts(outcome, undermines, verdict):
    result = concluded([(struck(outcome),)], Selection(1), [Doubt("mine", "seen", "remedy", undermines)])
    assert (result.verdict, len(result.doubts) + len(result.warnings)) == (verdict, 1)


def test_a_tally_survives_splitting_and_a_checkpoint():
    clued = Grade(Outcome.VALID, clues=(Clue(3, Address(1, 2**63), bytes(16)),))
    injections = [struck("crash", i % 3, f"skip:at={i}") for i in range(9)] + [
        Injection("a", "b", "c", clued)
    ]
    whole, parts = Tally(), [Tally(), Tally()]
    for i, injection in enumerate(injections):
        for tally in (whole, parts[i > 3]):
            tally.add(injection, i % 2, 1)
    merged = Tally.restore(json.loads(json.dumps(parts[0].state())))
    merged.merge(Tally.restore(json.loads(json.dumps(parts[1].state()))))
    assert merged == whole
