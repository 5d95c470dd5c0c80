"""Faults in a whole signer, whose netlist takes half a minute to make."""

import csv
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.long


@pytest.fixture
def signer(tmp_path):
    """The toy signer, whose driver collects so many of the 79 words."""

    def write(words):
        shutil.copytree(ROOT / "examples/rtl", tmp_path / "examples/rtl")
        folder = Path(shutil.copytree(ROOT / "tests/targets/rtl", tmp_path / "tests/targets/rtl"))
        driver = folder / "toy_signer.py"
        driver.write_text(driver.read_text().replace("words=79", f"words={words}"))
        return folder / "toy_signer.toml"

    return write


def test_rows_from_snapshots_replay_from_power_up(signer, cli, tmp_path):
    out = tmp_path / "out"
    sweep = ("faults", "sweep", "--target", signer(79), "--site", "flip-flops", "--out", out, "--json")
    outcome = cli(*sweep, "--workers", 1)
    assert "1,000 injections, which take about" in outcome.err
    assert outcome.json["verdict"] == "exploitable" and outcome.json["coverage"]["executed"] == 1000
    with (out / "injections.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["outcome"] == "exploitable-valid"]
    latest = max(rows, key=lambda row: int(row["fault"].split("=")[1].split(",")[0]))
    assert cli("faults", "inject", out, "--row", latest["row"], "--save", tmp_path, "--json").json[
        "matches_row"
    ]
    signature = (tmp_path / "faulty.sig").read_bytes()
    checked = (
        "--pub",
        tmp_path / "pk.pem",
        "--in",
        tmp_path / "message.bin",
        "--sig",
        tmp_path / "faulty.sig",
    )
    assert cli("verify", *checked).status == 0 and signature != (tmp_path / "fault-free.sig").read_bytes()


def test_a_start_is_graded_as_a_part_of_its_signature(signer, cli, tmp_path):
    options = (
        "--site",
        "rounds_q",
        "--site",
        "lane_q",
        "--site",
        "op_q",
        "--injections",
        "all",
        "--out",
        tmp_path / "out",
    )
    result = cli("faults", "sweep", "--target", signer(2), *options, "--json").json
    outcomes = [each["outcome"] for each in result["findings"]]
    assert "exploitable-valid" in outcomes and "the first 32 bytes" in result["coverage"]["phases"][0]
    assert "the other 1,232 bytes" in [each["what"] for each in result["coverage"]["left_out"]]
