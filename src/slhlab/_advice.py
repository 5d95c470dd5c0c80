"""Messages name the command's options. This spells them as Python's arguments, for a reader in a notebook."""

import re

from slhlab._jupyter import kernel_shell

# Options whose argument in Python has the same name.
_SAME = """after align align-to backend band-pass bench budget channel clock context cycles decimal digest
dtype firmware fixed-key injections internal key leakage level masks noise operation order out params
prehash profile resample rtl samples schedule scope secret seed sum-cycles target traces trigger window"""
# `{}` stands for the option's value.
_ARGUMENTS = {name: name.replace("-", "_") + "={}" for name in _SAME.split()} | {
    "bivariate": "test=BivariateTest({})",
    "exclude-outliers": "exclude_outliers=True",
    "flip-flops": "test=FlipFlopTest({})",
    "force": "overwrite=True",
    "label-field": "load_labels(field={})",
    "label-order": "load_labels(order={})",
    "labels": "load_labels(file={})",
    "lossy": "lossy=True",
    "no-profile": "profiled=False",
    "scheduler": "Execution(scheduler={})",
    "specific": "test=SpecificTest({})",
    "workers": "Execution(workers={})",
}
_COMMANDS = {
    "capture": "capture",
    "evaluate": "evaluate",
    "faults sweep": "sweep",
    "info": "check_quality",
    "probe": "ProbingCheck",
    "timing": "TimingCheck",
    "tvla": "tvla",
}
# The words that are an option's value where they follow it. Any other is the sentence going on.
_WORDS = r"all|auto|columns|comma|elastic|held|off|one-key|point|profile|quick|rows|static|verilator"
_VALUE = rf"(?:{_WORDS})\b|[A-Z\d](?:[\w:.=/]*\w)?|[a-z-]+[\d:=](?:[\w:.=/]*\w)?"
_OPTION = re.compile(rf"(?<![^ (])--({'|'.join(_ARGUMENTS)})(?![\w/=-]|\.\w)(?: ({_VALUE}))?")
_QUOTED = re.compile(r"(`[^`]*`|“slhlab [^”]*”|^ *slhlab \w+ .*--.*)")
_CALL = re.compile(rf"`(slhlab )?({'|'.join(_COMMANDS)})(?: (--.*))?`")


def argument(option: str, value: str | None = None) -> str:
    """Such as `band_pass="0.1:0.2"`, for the option "band-pass"."""
    if option == "bench" and value and "=" in value:
        name, _, value = value.partition("=")
        return f"Bench({name.replace('-', '_')}={_literal(value)})"
    return _ARGUMENTS[option].format(_literal(value))


def options_in(text: str) -> list[str]:
    """Their names, but for those within a quoted command."""
    return list(dict.fromkeys(name for name, _ in _OPTION.findall(_QUOTED.sub("", text))))


def in_python(text: str) -> str:
    """A quoted command becomes a call. One that Python lacks stays whole, to be typed into a terminal."""
    parts = _QUOTED.split(text)
    return "".join(_call(part) if i % 2 else _spelt(part) for i, part in enumerate(parts))


def for_the_reader(text: str) -> str:
    return in_python(text) if kernel_shell() else text


def _spelt(text: str) -> str:
    text = text.replace("--key to grade", "--secret to grade")  # SignatureCheck's `key` is the public one
    return _OPTION.sub(lambda found: f"`{argument(*found.groups())}`", text)


def _call(quoted: str) -> str:
    if not (found := _CALL.fullmatch(quoted)) or not (found[1] or found[3]):
        return quoted
    arguments = ", ".join(argument(*each) for each in _OPTION.findall(found[3] or ""))
    if found[2] == "capture" and arguments:
        arguments = f"Experiment({arguments})"
    # Without "slhlab", it is the reader's own call that is to get the arguments.
    return f"`{_COMMANDS[found[2]]}({arguments})`" if found[1] else f"`{arguments}`"


def _literal(value: str | None) -> str:
    if not value or re.fullmatch(r"[A-Z]+|[A-Z]+\.\w+", value):  # a placeholder, such as N or SK.pem
        return "..."
    return value if re.fullmatch(r"[\d.]+", value) else "False" if value == "off" else f'"{value}"'
