"""Describes the public names and the commands, and finds what a later description has lost."""

import dataclasses
import dis
import enum
import importlib
import inspect
import itertools
import re
from inspect import Parameter

MODULES = [
    "slhlab",
    *(f"slhlab.{name}" for name in ("slhdsa", "slhdsa.reference", "sim", "sim.synth", "traces", "faults")),
    *(f"slhlab.{name}" for name in ("capture", "capture.bench", "analysis", "analysis.recovery", "campaign")),
    *(f"slhlab.campaign.{name}" for name in ("faults", "reproduce", "lessons", "stored")),
]
PRIVATE = {"state", "restore", "swapped", "moments", "spread"}
PRIVATE |= {"job", "maker", "state_bytes"}  # their arguments cannot be made from public names
SPECIAL = {f"__{name}__" for name in ("call", "contains", "enter", "exit", "getitem", "iter", "len")}
SPECIAL |= {"_repr_html_"}

_NAMED = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


def describe_names():
    """Each public name and each member of a public class, with what a caller may rely on."""
    found = {}
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            found |= describe(f"{module.__name__}.{name}", getattr(module, name))
    return found


def describe(name, value):
    if inspect.isclass(value):
        return _describe_class(name, value)
    if callable(value):
        return {name: {"parameters": _parameters(value)}}
    if isinstance(value, tuple | list | dict):
        return {name: {"holds": [getattr(each, "name", each) for each in value]}}
    return {name: {}}


def _parameters(function, skip=0):
    """As in a `def`, without annotations and with no value after the `=` of a default."""
    bare = [
        each.replace(annotation=each.empty, default=each.empty if each.default is each.empty else ...)
        for each in list(inspect.signature(function).parameters.values())[skip:]
    ]
    return str(inspect.Signature(bare))[1:-1].replace("=Ellipsis", "=")


def _describe_class(name, kind):
    if issubclass(kind, enum.Enum):
        whole = {"holds": [f"{member.name}={member.value}" for member in kind]}
    elif issubclass(kind, Exception):
        whole = {"holds": [base.__name__ for base in kind.__mro__[1:-2]]}
    elif getattr(kind, "_is_protocol", False):
        whole = {}
    else:
        whole = {"parameters": _parameters(kind)}
    found = {name: whole}
    package = kind.__module__.partition(".")[0]
    members = {field.name for field in dataclasses.fields(kind)} if dataclasses.is_dataclass(kind) else set()
    for base in kind.__mro__:
        if base.__module__.partition(".")[0] == package:
            members |= {*vars(base), *inspect.get_annotations(base), *_assigned(base)}
    for member in sorted(members - PRIVATE):
        if not member.startswith("_") or member in SPECIAL:
            static = inspect.getattr_static(kind, member, None)
            is_method = inspect.isfunction(static) or isinstance(static, classmethod | staticmethod)
            found[f"{name}.{member}"] = (
                {"parameters": _parameters(getattr(kind, member), skip=inspect.isfunction(static))}
                if is_method
                else {"attribute": True}
            )
    if getattr(kind, "_is_protocol", False):
        whole["to implement"] = [member.rpartition(".")[2] for member in found if member != name]
    elif inspect.isabstract(kind):
        whole["to implement"] = sorted(kind.__abstractmethods__)
    return found


def _assigned(kind):
    """The attributes that a class's methods set."""
    return {
        step.argval
        for function in vars(kind).values()
        if inspect.isfunction(function)
        for before, step in itertools.pairwise(dis.get_instructions(function))
        if step.opname == "STORE_ATTR" and _last_loaded(before) == "self"
    }


def _last_loaded(step):
    """Python 3.13 loads two variables in one instruction."""
    return step.argval[-1] if "LOAD_FAST" in step.opname and isinstance(step.argval, tuple) else step.argval


def breaks(released, now):
    """What a program that relies on `released` would miss in `now`."""
    found = []
    for name, old in released.items():
        if (new := now.get(name)) is None:
            found.append(f"{name} is gone")
            continue
        if "attribute" in old and "attribute" not in new:
            found.append(f"{name} is no longer an attribute")
        if "parameters" in old and "parameters" not in new:
            found.append(f"{name} can no longer be called")
        elif "parameters" in old:
            found += [f"{name}: {each}" for each in _call_breaks(old["parameters"], new["parameters"])]
        found += [
            f"{name} has lost {each}" for each in old.get("holds", []) if each not in new.get("holds", [])
        ]
        added = set(new.get("to implement", [])) - set(old.get("to implement", []))
        found += [f"{name}: implementations now need {each}" for each in sorted(added)]
    return found


def _call_breaks(released, now):
    old, new = _parse(released), _parse(now)
    kinds = {each.kind for each in new}
    by_position = [each for each in new if each.kind <= Parameter.POSITIONAL_OR_KEYWORD]
    by_name = {each.name: each for each in new if each.kind in _NAMED}
    matched = set()
    for position, each in enumerate(old):
        if each.kind in _VARIADIC:
            if each.kind not in kinds:
                yield f"{each} is gone"
            continue
        same = by_name.get(each.name)
        if each.kind <= Parameter.POSITIONAL_OR_KEYWORD:
            at_position = by_position[position] if position < len(by_position) else None
            if at_position is None or (each.kind in _NAMED and at_position is not same):
                yield f"{each.name} is no longer parameter {position + 1}, or has lost its name"
                matched.add(each.name)
                continue
            same = at_position
        if same is None:
            if Parameter.VAR_KEYWORD not in kinds:
                yield f"{each.name} is gone"
            continue
        matched.add(same.name)
        if each.default is not each.empty and same.default is same.empty:
            yield f"{each.name} has lost its default"
    for each in new:
        if each.name not in matched and each.kind not in _VARIADIC and each.default is each.empty:
            yield f"{each.name} is new and has no default"


def _parse(parameters):
    function = eval(f"lambda {parameters.replace('=', '=...')}: None")
    return list(inspect.signature(function).parameters.values())


def describe_commands(help_of, command=()):
    """Each command and option, as `--help` shows them. `help_of` returns that text for a command."""
    text, name = help_of(*command), " ".join(["slhlab", *command])
    _, *sections = re.split(r"\n\n(?=[A-Z][\w ]*:\n  )", text)
    found = {name: {"arguments": []}}
    for section in sections:
        title, _, body = section.partition(":\n")
        for entry in re.split(r"\n(?=  \S)", body):
            head = re.split(r"\s{2,}|\n", entry.strip())[0]
            if title == "Commands":
                found |= describe_commands(help_of, (*command, head))
            elif title == "Arguments":
                found[name]["arguments"].append("required" if "required]" in entry else "optional")
            elif head.startswith("-"):
                words = head.replace(",", " ").replace(" / ", " ").split()
                facts = {"value": not words[-1].startswith("-"), "required": "required]" in entry}
                found |= {f"{name} {word}": facts for word in words if word.startswith("-")}
    return found


def command_breaks(released, now):
    """What a script that relies on the commands in `released` would miss in `now`."""
    found = [f"{name} is gone" for name in released if name not in now]
    for name, new in now.items():
        old = released.get(name)
        if "arguments" in new:
            before, after = (old or new)["arguments"], new["arguments"]
            if len(after) < len(before) or after.count("required") > before.count("required"):
                found.append(f"{name} takes other arguments")
        elif old and old["value"] != new["value"]:
            found.append(f"{name} {'needs a' if new['value'] else 'takes no'} value")
        elif new["required"] and not (old and old["required"]) and name.rpartition(" ")[0] in released:
            found.append(f"{name} is required")
    return found
