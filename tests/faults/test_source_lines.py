"""A sweep of the SoC names the lines of its firmware."""

import html
import shlex

from faults.fault_support import SMALLEST

from slhlab.targets.soc.design import Design


def test_a_skip_that_boots_a_bad_image_is_found_at_its_line(cli, tmp_path):
    options = ("--level", "boot", "--params", SMALLEST, "--model", "skip", "--window", "decision")
    result = cli("faults", "sweep", *options, "--injections", "all", "--out", tmp_path, "--json").json
    accepted = [each for each in result["findings"] if each["outcome"] == "accepted"]
    assert sum(each["count"] for each in accepted) == result["exploitable"] > 0
    assert result["withstands"] == "The boot loader does not withstand a single skip."
    page, texts = html.unescape((tmp_path / "report.html").read_text()), []
    for each in accepted:
        replayed, where = cli(*shlex.split(each["command"])[1:], "--json").json, each["firmware"]
        assert (replayed["outcome"], replayed["firmware"]) == ("accepted", where)
        lines = (Design("accel").firmware_folder / where["file"]).read_text().splitlines()
        texts.append(lines[where["line"] - 1])
        assert f'class="bad"><td class="number">{where["line"]}</td><td>{texts[-1]}' in page
    assert any("if (" in text for text in texts)
