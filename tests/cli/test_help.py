"""The help texts of the command line."""

import re

import typer

from slhlab.cli import _app
from slhlab.cli._help import _TOPICS


def sections(text):
    """The commands or options under each heading."""
    found = re.findall(r"^(\w[^\n]*):\n((?:  .*\n)+)", text, re.MULTILINE)
    return {heading: re.findall(r"^  ([a-z-]+)", body, re.MULTILINE) for heading, body in found}


def every_command():
    top = typer.main.get_command(_app()).commands
    faults = top.pop("faults").commands
    return {(name,): each for name, each in top.items()} | {("faults", n): each for n, each in faults.items()}


def test_commands_are_listed_by_task_with_whole_summaries(cli):
    top, faults = cli("--help").out, cli("faults", "--help").out
    tasks = sections(top)
    assert tasks["Get started"] == ["demo", "doctor", "init"]
    assert {"tvla", "faults"} <= set(tasks["Test a design or its traces"])
    assert "Commands" not in tasks and "sweep" in sections(faults)["Commands"]
    assert "Exit status" in top
    assert "..." not in top.partition("Options:")[2] + faults.partition("Options:")[2]


def test_a_group_without_a_command_shows_its_help(cli):
    assert cli("faults").out == cli("faults", "--help").out


def test_every_command_shows_an_example_and_each_option_once_in_a_short_list(cli):
    every_flag = set()
    for words, command in every_command().items():
        text = cli(*words, "--help").out
        assert f"slhlab {' '.join(words)}" in text.partition("Example")[2], words
        lists = [names for heading, names in sections(text).items() if heading != "Arguments"]
        flags = {each.opts[0] for each in command.params if each.opts[0].startswith("--")}
        assert sorted(flag for names in lists for flag in names) == sorted({*flags, "--help"}), words
        assert max(map(len, lists)) <= 16, words
        every_flag |= flags
    assert set(" ".join(_TOPICS.values()).split()) <= every_flag


def test_an_option_with_several_uses_stands_under_the_right_topic(cli):
    assert "--key" in sections(cli("tvla", "--help").out)["The traces to take"]
    assert "--key" in sections(cli("sign", "--help").out)["Options"]
    assert "--window" in sections(cli("faults", "sweep", "--help").out)["The faults"]
