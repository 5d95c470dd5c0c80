"""Writes docs/reference/api.md from the docstrings of the public names. Run it after changing one."""

import dataclasses
import inspect
import re
import textwrap
from pathlib import Path
from types import ModuleType
from typing import Any

import slhlab
from slhlab import analysis, campaign, capture, faults, sim, slhdsa, traces
from slhlab.analysis.statistics.planning import NoiseCurve, TracePlan
from slhlab.analysis.statistics.verdict import Assessment
from slhlab.campaign import faults as fault_campaigns
from slhlab.campaign import lessons, reproduce, stored
from slhlab.capture import bench
from slhlab.capture.aligning import AlignResult
from slhlab.capture.instruments import board, settings
from slhlab.capture.recording import CaptureResult
from slhlab.evaluate.leakage.result import TvlaResult
from slhlab.evaluate.recovery.result import RecoveryResult
from slhlab.faults.forgery import Forgery
from slhlab.faults.grading import Grade, Reuse
from slhlab.faults.source import FaultSource, GradedInjector, Injection, Replay
from slhlab.faults.sweep.findings import FaultFinding
from slhlab.faults.sweep.result import SweepResult
from slhlab.report.page import Report
from slhlab.report.result import Result, Verdict
from slhlab.slhdsa import Params, PublicKey, SecretKey, reference
from slhlab.targets.timeline import HashCall
from slhlab.traces._base import TraceSet
from slhlab.traces._quality import Quality

PAGE = Path(__file__).parents[1] / "docs" / "reference" / "api.md"

MODULES = (
    *(campaign, fault_campaigns, capture, traces, analysis, faults, slhdsa, reference, sim),
    *(bench, settings, board, lessons, reproduce, stored, slhlab),
)
RETURNED = (
    *(Result, Verdict, Report, TvlaResult, Assessment, NoiseCurve, RecoveryResult, SweepResult),
    *(CaptureResult, AlignResult, TraceSet, Quality, TracePlan, Params, SecretKey, PublicKey, HashCall),
    *(FaultFinding, FaultSource, GradedInjector, Replay, Injection, Grade, Reuse, Forgery),
)
METHODS = {
    "Backend": "identity provenance open",
    "Board": "start sign erase",
    "Device": "acquire",
    "FaultSource": "open",
    "Grade": "verifies",
    "HashTarget": "inject",
    "GradedInjector": "inject_text",
    "Params": "name sig_bytes",
    "ProbingCheck": "run",
    "PublicKey": "to_bytes",
    "Recorder": "hash_calls",
    "RecoveryResult": "sk_seed",
    "Replay": "save",
    "Report": "section",
    "Request": "from_seed",
    "Result": "to_dict remarks report",
    "SecretKey": "public_key to_bytes",
    "SignatureCheck": "run answer forgery sk_seed",
    "Signer": "keygen sign verify erase",
    "StoreWriter": "append commit n_traces",
    "SweepResult": "totals",
    "TimingCheck": "run",
    "TraceSet": "read batches field",
    "TTest": "update merge t counts",
    "TvlaResult": "leaks",
}
"""The public methods and properties of each class."""

UNDOCUMENTED = "This has no docstring."

OPENING = """\
<!-- scripts/api_page.py writes this page from the docstrings. Edit those, and run it. -->
# The Python API

This page lists the public names of `slhlab`. They [keep working](commands.md#what-stays-stable) in later
releases, and all other names are private. `slhlab.campaign` runs what the commands do:

```python
from slhlab.campaign import tvla
from slhlab.capture import Experiment

result = tvla(Experiment("accel", traces=1000), "out/api")
assert result.verdict == "leak"
print(result.summary)
```

The last section describes [what the functions return](#what-the-functions-return). What the lab hands to your
own code is described with [RTL drivers](rtl-targets.md) and [fault models](instruction-faults.md#models).
"""


def call(name: str, item: Any) -> str:
    """How `item` is called, without its types, whose spelling differs between versions of Python."""
    found = inspect.signature(item)
    parameters = [
        each.replace(annotation=each.empty) for each in found.parameters.values() if each.name != "self"
    ]
    text = name + str(inspect.Signature(parameters)).replace("<factory>", "...")
    if found.return_annotation in RETURNED:
        text += f" -> {found.return_annotation.__name__}"
    return text


def markdown(item: Any) -> str:
    """The docstring, with its examples as code and its Args or Attributes as a list."""
    text = inspect.getdoc(item)
    if not text or (inspect.isclass(item) and text.startswith(f"{item.__name__}(")):
        return UNDOCUMENTED
    paragraphs = []
    for paragraph in text.split("\n\n"):
        heading, _, rest = paragraph.partition("\n")
        if heading in ("Args:", "Attributes:"):
            entries = re.findall(r"^(\w[\w, ]*): (.*(?:\n .*)*)", textwrap.dedent(rest), re.MULTILINE)
            paragraphs.append("\n".join(bullet(names.split(", "), about) for names, about in entries))
        elif paragraph.startswith((">>>", " ")):
            paragraphs.append(f"```text\n{textwrap.dedent(paragraph)}\n```")
        else:
            paragraphs.append(paragraph)
    return "\n\n".join(paragraphs)


def bullet(names: list[str], about: str) -> str:
    return f"- {', '.join(f'`{name}`' for name in names)}: {' '.join(about.split())}"


def members(kind: type) -> list[str]:
    """The settings of an experiment, with the help of their options, and the public methods."""
    lines = []
    if kind is capture.Experiment:
        lines += [bullet([each.name], each.metadata["help"]) for each in dataclasses.fields(kind)]
    for name in METHODS.get(kind.__name__, "").split():
        member = getattr(kind, name)
        lines.append(bullet([f".{call(name, member) if callable(member) else name}"], markdown(member)))
    return lines


def entry(name: str, item: Any) -> str:
    parts = [f"### {name}"]
    is_protocol = getattr(item, "_is_protocol", False)
    is_error = inspect.isclass(item) and issubclass(item, Exception)
    if not (item in RETURNED or is_protocol or is_error):
        wrapped = textwrap.fill(call(name, item), 110, subsequent_indent="    ", break_on_hyphens=False)
        parts.append(f"```text\n{wrapped}\n```")
    parts.append(markdown(item))
    if inspect.isclass(item) and (lines := members(item)):
        parts.append("\n".join(lines))
    return "\n\n".join(parts)


def section(module: ModuleType, homes: dict[Any, str]) -> list[str]:
    """`homes` has the module under which each name was first described."""
    parts = [f"## {module.__name__}", markdown(module)]
    for name in sorted(module.__all__, key=lambda name: name[0].isupper()):  # functions before classes
        if not callable(item := getattr(module, name)):
            continue
        if (home := homes.setdefault(item, module.__name__)) == module.__name__:
            parts.append(entry(name, item))
        else:
            parts.append(f"`{name}` is the same as `{home}.{name}`.")
    return parts


def page() -> str:
    homes: dict[Any, str] = {}
    parts = [OPENING.rstrip(), *(part for module in MODULES for part in section(module, homes))]
    parts += ["## What the functions return", "You get these objects from the functions above."]
    parts += [entry(kind.__name__, kind) for kind in RETURNED]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
