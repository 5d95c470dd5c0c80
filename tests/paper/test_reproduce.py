"""`slhlab reproduce`: its marks follow from the results, and what is stored says so."""

import json
from collections import Counter
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from slhlab import InputError
from slhlab.campaign import reproduce, tvla
from slhlab.capture import Experiment
from slhlab.paper.published import CALLS
from slhlab.paper.reproduce import hardware
from slhlab.paper.reproduce import run as run_module
from slhlab.paper.reproduce.hardware import Measured
from slhlab.paper.reproduce.marks import UNEXPLAINED, Mark
from slhlab.paper.stored import load_stored, outputs
from slhlab.targets.soc.design import TARGETS, Design
from slhlab.targets.soc.synthesis import CONFIGURATIONS


def row(comparisons, start):
    return next(each for each in comparisons.rows if each.quantity.startswith(start))


def signing(target="accel", cycles=1, stack_bytes=1, firmware_bytes=1, **calls):
    counts = CALLS["sign"]["128f"] | calls
    found = {
        "cycles": cycles,
        "hash_calls": counts,
        "stack_bytes": stack_bytes,
        "firmware_bytes": firmware_bytes,
    }
    key = {"target": target, "params": "shake-128f", "operation": "sign"}
    return {tuple(key.values()): Measured(key | found, None)}


def test_our_copy_of_table_2_adds_up_to_the_papers_totals():
    totals = {
        "keygen": (0, [4_495, 6_543, 17_183, 287_743, 418_815, 274_943]),
        "sign": (2, [104_926, 168_865, 345_329, 2_185_944, 3_766_875, 3_280_354]),
        "verify": (1, [6_196, 8_974, 9_035, 2_126, 3_061, 4_449]),
    }
    for operation, (message_hashes, expected) in totals.items():
        assert [sum(calls.values()) + message_hashes for calls in CALLS[operation].values()] == expected


def test_the_marks_of_hash_calls_follow_the_counts():
    close, far = (reproduce.compare_hash_calls(signing(PRF=count)) for count in (8_300, 8_400))
    assert row(close, "128f sign").mark is Mark.AGREES
    assert (row(far, "128f sign").mark, row(far, "128f sign").why) == (Mark.DIFFERS, UNEXPLAINED)
    assert (row(far, "256s sign").mark, row(far, "256s sign").basis) == (Mark.UNTESTED, None)


@pytest.mark.parametrize(
    ("target", "cycles", "mark", "why"),
    [
        ("accel", 5_000_000, Mark.AGREES, "against 46.7"),  # as in the paper's Table 5
        ("accel", 2_450_000, Mark.DIFFERS, "0.50 times"),
        ("masked", 5_000_000, Mark.DIFFERS, "0.84 times"),
        ("masked", 9_000_000, Mark.DIFFERS, "1.51 times"),
    ],
)
def test_the_marks_of_cycles_follow_the_counts(target, cycles, mark, why):
    found = row(reproduce.compare_cycles(signing(target, cycles), target), "shake-128f sign")
    assert found.mark is mark and why in found.why


def test_the_marks_of_memory_and_area_follow_the_sizes(monkeypatch):
    memory = reproduce.compare_memory(signing(firmware_bytes=16_000, stack_bytes=2_000))
    assert [each.mark for each in memory.rows] == [Mark.AGREES, Mark.DIFFERS]
    rows = [
        Measured(
            {"configuration": name, "luts": 3_000, "slowest": {"estimated_ns": 10}, "yosys": "Yosys"}, None
        )
        for name in ("cpu", "accel")
    ]
    monkeypatch.setattr(hardware, "_stored", lambda _: rows)
    marks = [
        row(area, name).mark for area in [reproduce.compare_area()] for name in ("cpu", "accel", "masked")
    ]
    assert marks == [Mark.AGREES, Mark.DIFFERS, Mark.UNTESTED]


@pytest.mark.parametrize(
    ("verifies", "mark", "why"),
    [(1_690, Mark.AGREES, ""), (1_800, Mark.DIFFERS, "The model takes"), (1_500, Mark.DIFFERS, UNEXPLAINED)],
)
def test_the_marks_of_faults_follow_the_counts(verifies, mark, why):
    class Sweep(dict):
        settings = property(lambda _: {"params": "shake-128f"})

    totals = {"injections": 2_000, "exploitable": 1_915, "verifies": verifies}
    exploitable, valid = reproduce.compare_faults([Sweep(none=SimpleNamespace(totals=totals))]).rows
    assert (exploitable.mark, valid.mark) == (Mark.AGREES, mark) and valid.why.startswith(why)


def test_the_marks_of_the_figures_follow_the_verdicts(tmp_path):
    leak, quiet = (
        tvla(Experiment("accel", traces=300, noise=noise), tmp_path / str(noise)) for noise in (0, 5_000)
    )

    def verdicts(run):
        figures = (
            reproduce.compare_figure_5(run),
            reproduce.compare_figure_6([run]),
            reproduce.compare_figure_7([run]),
        )
        return [figure.rows[:2] for figure in figures]

    (cpu, _), (masked, _), (accel, height) = verdicts(leak)
    assert (cpu.mark, masked.mark, accel.mark) == (Mark.AGREES, Mark.DIFFERS, Mark.DIFFERS)
    assert masked.why == UNEXPLAINED and "would pass with noise above" in accel.why
    assert height.mark is Mark.UNTESTED
    (cpu, _), (masked, _), (accel, height) = verdicts(quiet)
    assert (cpu.mark, masked.mark, accel.mark, height.mark) == (Mark.DIFFERS, *[Mark.AGREES] * 3)
    assert "smaller than the paper's" in masked.why
    quiet.assessment.max_abs_t = 5.8  # a pass, but higher than chance is likely to give
    assert reproduce.compare_figure_7([quiet]).rows[1].mark is Mark.DIFFERS


@pytest.fixture
def elsewhere(tmp_path, monkeypatch):
    """The stored outputs move to an empty folder. Returns what `synth` once printed."""
    printed = json.dumps(
        {"configurations": outputs.load_output("synth").rows, "sources": Design("masked").hashes()}
    ).encode()
    monkeypatch.setattr(outputs, "_FOLDER", tmp_path)
    return printed


def test_a_stored_output_says_when_the_sources_have_changed(elsewhere, tmp_path):
    assert outputs.store_output("synth", elsewhere).current
    assert "edited since" not in reproduce.compare_area()._repr_html_()
    record = json.loads((tmp_path / "synth.json").read_text())
    (tmp_path / "synth.json").write_text(json.dumps(record | {"sources": {"rtl_sha256": "0"}}))
    assert "edited since" in reproduce.compare_area()._repr_html_()
    (tmp_path / "synth.json").write_text(json.dumps(record | {"format_version": 2}))
    with pytest.raises(InputError, match="newer slhlab"):
        outputs.load_output("synth")


@pytest.mark.parametrize(
    "printed", [b"", b"[]", b"\xff", b'{"configurations": []}', b'{"configurations": [1]}']
)
def test_a_failed_command_does_not_replace_a_stored_output(elsewhere, printed):
    before = outputs.store_output("synth", elsewhere)
    with pytest.raises(InputError, match="not the output of `slhlab synth"):
        outputs.store_output("synth", printed)
    assert outputs.load_output("synth") == before


@pytest.mark.parametrize(
    ("names", "options"), [(CONFIGURATIONS, " --all"), (TARGETS, ""), (["sha2"], " --target sha2")]
)
def test_a_stored_output_names_the_command_of_its_rows(elsewhere, names, options):
    rows = [json.loads(elsewhere)["configurations"][0] | {"configuration": name} for name in names]
    stored = outputs.store_output("synth", json.dumps({"configurations": rows, "sources": {}}).encode())
    assert stored.command == f"slhlab synth{options} --json"


def test_the_command(cli, capped, monkeypatch, tmp_path, request):
    small = replace(run_module._QUICK, counted_sets=[])
    monkeypatch.setattr(run_module, "_QUICK", small)
    monkeypatch.chdir(tmp_path)
    outcome, out = cli("reproduce", "--json"), Path("out/reproduce")
    assert outcome.status == 0, outcome.err
    result = outcome.json
    assert result == json.loads((out / "result.json").read_text())
    titles = " ".join(part["title"] for part in result["parts"])
    assert all(f"Table {n}" in titles for n in range(2, 7)) and all(f"Fig. {n}" in titles for n in (5, 6, 7))
    rows = [each for part in result["parts"] for each in part["rows"]]
    counts = {
        "agrees": result["agrees"],
        "differs": result["differs"],
        "cannot be tested": result["untested"],
    }
    assert Counter(each["mark"] for each in rows) == counts
    assert all(each["why"] for each in rows if each["mark"] != "agrees")

    run = load_stored("masked-all")
    computed, _, stored = result["parts"][1]["rows"][:3]
    assert (computed["ours"], computed["stored"]) == ("no leak in 100 traces", None)
    assert (stored["stored"]["command"], stored["stored"]["n_traces"]) == (run.command, run.n_traces)

    cli("reproduce", "--full", "--out", out).assert_error(2, "different settings")
    cli("reproduce", "--out", out / "accel").assert_error(2, "another command")

    for width in (390, 1280):
        page = request.getfixturevalue("browser").open(out / "report.html", width)
        page.assert_sound()
    assert page.links and all(
        'href="../report.html"' in (out / link.split("/")[-2] / "report.html").read_text()
        for link in page.links
    )
    assert f"Stored, {run.n_traces:,} traces" in page.text and run.command in page.text


def test_another_commands_report_is_left_alone(cli, tmp_path):
    (tmp_path / "report.html").write_text("earlier")
    cli("reproduce", "--out", tmp_path).assert_error(2, "not an earlier output of this command")
    assert (tmp_path / "report.html").read_text() == "earlier"


@pytest.mark.long
def test_the_full_size_uses_nothing_stored(capped, tmp_path):
    """It synthesizes and counts everything. Only the traces and the injections are few."""
    rows = [each for part in reproduce.reproduce(tmp_path, full=True).parts for each in part.rows]
    assert len(rows) > 100 and not any(each.stored for each in rows)
