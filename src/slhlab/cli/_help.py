"""The layout of --help: commands by task, and a long list of options by topic."""

from typing import Any

from typer.core import TyperCommand, TyperGroup

_FEW = 12
"""A command with no more options than this lists them under one heading."""

_TOPICS = {
    "What is tested": "--target --params --rtl --firmware --backend --bench",
    "The traces to take": "--traces --window --schedule --fixed-key --key --masks --seed",
    "Simulated leakage": "--leakage --noise --waveform --waveform-trace",
    "The kind of test": "--specific --by --bits --flip-flops --bivariate --order --fixed-keys --alpha",
    "The faults": "--cache-size --countermeasure --level --operation --injections --fault --apart --model "
    "--site --into --window --faults --double --after --seed",
    "Glitching a board": "--glitch --glitch-offsets --glitch-widths --glitch-cycles --glitch-repeat",
    "The form of the message": "--context --context-hex --prehash --digest --internal",
    "The classes of stored traces": "--labels --label-field --label-order",
    "Reading a trace file": "--dtype --channel --decimal",
    "Reading a waveform": "--clock --scope --trigger --cycles",
    "Preparing stored traces": "--align --samples --band-pass --align-to --resample --sum-cycles "
    "--exclude-outliers",
    "Where it runs": "--workers --scheduler",
}
"""A command shows a topic if it has the topic's first option, as others, such as --key, have several uses."""


class OptionsByTopic(TyperCommand):
    """Lists a command's own options first, and then those of each topic."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        rows = {each.opts[0]: row for each in self.get_params(ctx) if (row := each.get_help_record(ctx))}
        arguments = [rows.pop(name) for name in list(rows) if not name.startswith("-")]
        topics = {}
        if len(rows) > _FEW:
            for topic, text in _TOPICS.items():
                flags = text.split()
                if flags[0] in rows:
                    topics[topic] = [rows.pop(flag) for flag in list(rows) if flag in flags]
        _write(formatter, {"Arguments": arguments, "Options": list(rows.values()), **topics})


class CommandsByTask(TyperGroup):
    """Lists each command under the task that its `rich_help_panel` names, with its whole summary."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        tasks: dict[str, list[tuple[str, str]]] = {}
        for name, command in self.commands.items():
            summary = (command.help or "").partition("\n\n")[0]
            task = getattr(command, "rich_help_panel", None) or "Commands"
            tasks.setdefault(task, []).append((name.ljust(max(map(len, self.commands))), summary))
        _write(formatter, tasks)


def _write(formatter: Any, sections: dict[str, list[tuple[str, str]]]) -> None:
    for heading, rows in sections.items():
        if rows:
            with formatter.section(heading):
                formatter.write_dl(rows)
