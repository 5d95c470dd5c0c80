"""The help texts of the command line."""

import re


def listed(text):
    return re.findall(r"^  ([a-z]+)  ", text.partition("Commands:")[2], re.MULTILINE)


def test_every_command_has_a_whole_summary_and_an_example(cli):
    top, faults = cli("--help").out, cli("faults", "--help").out
    commands = [[name] for name in listed(top) if name != "faults"] + [["faults", n] for n in listed(faults)]
    assert ["tvla"] in commands and ["faults", "sweep"] in commands
    assert "..." not in top.partition("Commands:")[2] + faults.partition("Commands:")[2]
    for command in commands:
        assert f"slhlab {' '.join(command)}" in cli(*command, "--help").out.partition("Example")[2], command
