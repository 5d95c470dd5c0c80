"""Finds what holds state in a design, from Verilator's syntax tree, whatever it is called."""

import re
from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, SubElement

from slhlab.errors import InputError

FLIP_FLOP, BLOCKING, LATCH, MIXED = "flip-flop", "blocking", "latch", "mixed"

_REFERENCES = ("varref", "varxref")
_WIRING = ("contassign", "assignw")
_LABELS = (*_REFERENCES, "const", "enumitemref", "insiderange", "extend", "extends", "sel", "and", "or", "eq")
_XML_NAMES = {"cell": "instance", "pin": "port", "genblock": "begin", "loop": "while"}


class Stored(NamedTuple):
    """`name` and `instance` are paths below the top. `module` and `variable` are as Verilator spells them."""

    name: str
    instance: str
    module: str
    variable: str
    kind: str
    bounds: Sequence[Sequence[int]]
    """Those of its unpacked dimensions."""
    numbering: Sequence[int]


class Definition(NamedTuple):
    """A module, with the parameters of some instance. A black box has only inputs and outputs."""

    name: str
    inputs: list[str]
    variables: list[str]
    is_black_box: bool


def from_json(node: Mapping[str, Any]) -> Element:
    """Newer releases write the tree as JSON. This gives it the shape of the older XML."""
    kind = node["type"].lower()
    said = {name: value for name, value in node.items() if isinstance(value, str)}
    left, _, right = said.get("range", "0:0").partition(":")
    said |= {"id": said.get("addr", ""), "dtype_id": said.get("dtypep", ""), "left": left, "right": right}
    said |= {"defName": said.get("modp", ""), "dir": said.get("direction", "").lower().replace("none", "")}
    element = Element(_XML_NAMES.get(kind, kind), said)
    for role, children in node.items():
        if isinstance(children, list) and not (kind == "case" and role == "notParallelp"):
            parent = SubElement(element, "begin") if role in ("thensp", "elsesp") else element
            parent.extend([from_json(child) for child in children])
    return element


@dataclass
class _Block:
    """A process. `writes` says whether each variable has a nonblocking assignment in it."""

    clocked: bool = False
    loops: int = 0
    writes: dict[str, bool] = field(default_factory=dict)
    reads: set[str] = field(default_factory=set)


class _Module:
    """A variable holds state if it is read where its process has not surely just written it."""

    def __init__(self, element: Element, widths: Mapping[str, int]) -> None:
        self.name, self._widths = element.attrib["origName"], widths
        self.ports = {each.attrib["name"]: each for each in element.findall("var") if each.get("dir")}
        # A port that is an interface has neither a direction nor a number.
        buses = (each.attrib["name"] for each in element.findall("var") if each.get("vartype") == "ifaceref")
        self.order = [name for name in buses if not name.endswith("__Viftop")]
        for index, name in sorted((int(port.get("pinIndex", 1)), name) for name, port in self.ports.items()):
            self.order.insert(index - 1, name)
        directions = {port.get("dir") for port in self.ports.values()}
        self.is_black_box = {"input", "output"} <= directions and all(each.tag == "var" for each in element)
        self.spelling: dict[str, str] = {}
        self.types: dict[str, str] = {}
        self.instances: list[tuple[str, Element, dict[str, str]]] = []
        self.clocks: set[str] = set()
        self.copies: dict[str, str] = {}
        self._kinds: dict[str, str] = {}
        self._wired: set[str] = set()
        self._needed = set(self.ports)
        self._flow(element, "", ChainMap(), frozenset(), _Block())
        self.stored = {
            name: MIXED if name in self._wired else kind
            for name, kind in self._kinds.items()
            if kind == FLIP_FLOP or name in self._needed or name not in self.spelling
        }

    def _flow(
        self, node: Element, path: str, names: ChainMap[str, str], done: frozenset[str], block: _Block
    ) -> frozenset[str]:
        """Follow one statement. `done` is what has been written on every way to it."""

        def follow(child: Element, done: frozenset[str] = done) -> frozenset[str]:
            return self._flow(child, path, names, done, block)

        def resolve(reference: Element) -> str:
            name, dotted = reference.attrib["name"], reference.get("dotted")
            return f"{dotted}.{name}" if dotted else names.get(name, name)

        def only_source(expression: Element) -> str:
            found = {resolve(each) for each in expression.iter() if each.tag in _REFERENCES}
            return found.pop() if len(found) == 1 else ""

        tag = node.tag
        if tag in _REFERENCES:
            block.reads.add(name := resolve(node))
            self._needed.update({name} - done)
        elif tag in ("assign", "assigndly", *_WIRING):
            follow(node[0])
            for target, indices in _targets(node[1]):
                name = resolve(target)
                for index in indices:
                    follow(index)
                if tag in _WIRING and node[1] is target and name in map(resolve, _choices(node[0])):
                    self._kinds[name] = LATCH  # as in `assign q = open ? d : q`
                    continue
                if tag in _WIRING:
                    self._wired.add(name)
                    self.copies[name] = only_source(node[0])
                    continue
                block.writes[name] = block.writes.get(name, False) or tag == "assigndly"
                if not block.clocked or block.loops or all(index.tag == "const" for index in indices):
                    done |= {name}
        elif tag == "if":
            follow(node[0])
            ways = [follow(branch) for branch in node[1:]]
            return frozenset.intersection(*ways) if len(ways) > 1 else done
        elif tag == "case":
            follow(node[0])
            ways = [follow(item) for item in node[1:]]
            return frozenset.intersection(*ways) if self._is_full(node) else done
        elif tag in ("always", "task"):
            self._process(node, path, names)
        elif tag not in ("var", "initial", "initialstatic", "initialstaticstmt", "final", "sentree"):
            if tag == "instance":
                pins = {pin.attrib["name"]: only_source(pin) for pin in node.findall("port")}
                self.instances.append((path + node.attrib["name"], node, pins))
            path, names = self._enter(node, path, names)
            block.loops += tag == "while"
            done = reduce(lambda done, child: follow(child, done), node, done)
            block.loops -= tag == "while"
        return done

    def _enter(self, node: Element, path: str, names: ChainMap[str, str]) -> tuple[str, ChainMap[str, str]]:
        if node.tag in ("begin", "task", "func") and node.get("name"):
            path += node.attrib["name"] + "."
        own = {each.attrib["name"]: each.attrib["origName"] for each in node.findall("var")}
        self.spelling |= {path + name: spelt for name, spelt in own.items()}
        self.types |= {path + each.attrib["name"]: each.get("dtype_id", "") for each in node.findall("var")}
        return path, names.new_child({name: path + name for name in own}) if own else names

    def _process(self, node: Element, path: str, names: ChainMap[str, str]) -> None:
        edges = [each for each in node.iter("senitem") if each.get("edgeType") in ("POS", "NEG", "BOTH")]
        path, names = self._enter(node, path, names)
        block, done = _Block(bool(edges)), frozenset[str]()
        for child in node:
            done = self._flow(child, path, names, done, block)
        for name, nonblocking in block.writes.items():
            if nonblocking and (edges or node.tag == "task"):
                self._kinds[name] = FLIP_FLOP
            elif edges:
                self._kinds.setdefault(name, BLOCKING)
            elif name in done:
                self._wired.add(name)
            elif node.tag != "task":
                self._kinds.setdefault(name, LATCH)
        # An asynchronous reset is an edge too, but the process reads it.
        sensed = (each.attrib["name"] for edge in edges for each in edge.iter("varref"))
        self.clocks |= {names.get(name, name) for name in sensed} - block.reads

    def _is_full(self, case: Element) -> bool:
        items = case.findall("caseitem")
        if any(not len(item) or item[0].tag not in _LABELS for item in items):
            return True  # it has a default
        labels = {label.attrib["name"] for item in items for label in item.findall("const")}
        covered = sum(2 ** len(re.findall("[z?]", label)) for label in labels)
        selector = case[0][0] if case[0].tag == "extend" else case[0]
        written = min((int(label.partition("'")[0]) for label in labels if "'" in label), default=32)
        return bool(covered >> self._widths.get(selector.get("dtype_id", ""), written))


def _targets(
    node: Element, indices: tuple[Element, ...] = ()
) -> Iterator[tuple[Element, tuple[Element, ...]]]:
    if node.tag in _REFERENCES:
        yield node, indices
    elif node.tag == "concat":
        for part in node:
            yield from _targets(part, indices)
    elif len(node):
        yield from _targets(node[0], (*indices, *node[1:]))


def _choices(node: Element) -> Iterator[Element]:
    """The variables among which an expression chooses with ?:."""
    for way in node[1:] if node.tag == "cond" else ():
        yield from [way] if way.tag in _REFERENCES else _choices(way)


def _bounds(dtype: str, types: Mapping[str, Element]) -> list[list[int]]:
    """The left and right end of each unpacked dimension."""
    if (node := types.get(dtype)) is None or node.tag not in ("unpackarraydtype", "refdtype"):
        return []
    ends = [int(each.attrib["name"].partition("h")[2], 16) for each in node.findall("range/const")]
    inner = node.get("sub_dtype_id") or node.get("refDTypep", "")
    return ([[end - (end >> 31 << 32) for end in ends]] if ends else []) + _bounds(inner, types)


def decoded(name: str) -> str:
    """Verilator spells odd characters, and the second of two underscores, in hexadecimal."""
    return re.sub(r"__0([0-9a-fA-F]{2})", lambda code: chr(int(code[1], 16)), name)


def _numbering(dtype: str, types: Mapping[str, Element]) -> tuple[int, int, int]:
    """As `registers.Numbering`. Several dimensions count as one, from 0."""
    bounds = _bounds(dtype, types)
    while (node := types.get(dtype)) is not None and node.tag in ("unpackarraydtype", "refdtype"):
        dtype = node.get("sub_dtype_id") or node.get("refDTypep", "")
    ends = node.attrib if node is not None and node.tag == "basicdtype" else {}
    left, right = int(ends.get("left", 0)), int(ends.get("right", 0))
    return min(bounds[0]) if len(bounds) == 1 else 0, right, -1 if left < right else 1


class Tree:
    """`stored` is all that holds state, and `clocks` are the inputs of the top that plainly clock some.

    `arrays` has the bounds of the ports that are unpacked arrays. `instances` gives each path, which is empty
    for the top, its key in `definitions`.
    """

    def __init__(self, root: Element, top: str) -> None:
        widths = {
            each.attrib["id"]: abs(int(each.get("left", 0)) - int(each.get("right", 0))) + 1
            for each in root.iter("basicdtype")
        }
        variables = {each.get("id"): each.attrib["name"] for each in root.iter("var")}
        for pin in (each for each in root.iter("port") if each.get("modVarp", "") in variables):
            pin.set("name", variables[pin.get("modVarp")])  # JSON does not number a module's ports
        elements = [each for each in root.iter() if each.tag in ("module", "iface") and each.get("origName")]
        self._modules = {
            decoded(each.get("id", each.attrib["name"])): _Module(each, widths) for each in elements
        }
        for cell in root.iter("instance"):
            cell.set("defName", decoded(cell.attrib["defName"]))
        module = next(each for each in self._modules.values() if each.name == top)
        self.ports = {
            name: (port.attrib["dir"], port.attrib["origName"]) for name, port in module.ports.items()
        }
        self._primitives = {
            each.get("id", each.get("name")): each.get("name") for each in root.iter("primitive")
        }
        self.instances = {"": next(key for key, each in self._modules.items() if each is module)}
        self.definitions = {
            key: Definition(
                decoded(each.name),
                [n for n, port in each.ports.items() if port.get("dir") == "input"],
                [*each.spelling],
                each.is_black_box,
            )
            for key, each in self._modules.items()
        }
        self._types = types = {each.attrib["id"]: each for each in root.iter() if each.tag.endswith("dtype")}
        bounds = {name: _bounds(port.attrib["dtype_id"], types) for name, port in module.ports.items()}
        self.arrays = {name: found for name, found in bounds.items() if found}
        self.has_resets = any(len(each.findall("senitem")) > 1 for each in root.iter("sentree"))
        self.stored: list[Stored] = []
        self.clocks = sorted(self._visit(module, "", {}))

    def _visit(self, module: _Module, path: str, buses: dict[str, tuple[str, _Module]]) -> set[str]:
        """Returns the ports that are clocks. `buses` are the instances that a dotted name can start with."""
        clocks = set(module.clocks)
        for name, cell, _ in module.instances:
            if (key := cell.attrib["defName"]) not in self._modules:
                raise InputError(
                    f"{path}{name} is an instance of {self._primitives.get(key, key)}, and the lab simulates "
                    "no user-defined primitive: give the cells' Liberty file as `liberty`, without models"
                )
        buses = buses | {
            name: (f"{path}{name}.", self._modules[cell.attrib["defName"]])
            for name, cell, _ in module.instances
        }
        for name, kind in module.stored.items():
            bus, _, rest = name.partition(".")
            there = name not in module.spelling and bus in buses
            (within, owner), name = (buses[bus], rest) if there else ((path, module), name)
            spelt = owner.spelling.get(name, name.rpartition(".")[2])
            dtype = owner.types.get(name, "")
            shape = _bounds(dtype, self._types), _numbering(dtype, self._types)
            self.stored.append(Stored(within + name, within[:-1], owner.name, spelt, kind, *shape))
        for name, cell, pins in module.instances:
            inner = self._modules[cell.attrib["defName"]]
            if any(pin.startswith("__pinNumber") for pin in pins):
                pins = dict(zip(inner.order, pins.values(), strict=False))
            passed = {
                pin: buses[bus] for pin, net in pins.items() if (bus := net.removesuffix("__Viftop")) in buses
            }
            ends = [int(each.attrib["name"].partition("h")[2], 16) for each in cell.findall("range/const")]
            for index in [f"[{i}]" for i in range(min(ends), max(ends) + 1)] if ends else [""]:
                self.instances[f"{path}{name}{index}"] = cell.attrib["defName"]
                clocks |= {pins.get(port, "") for port in self._visit(inner, f"{path}{name}{index}.", passed)}
        while more := {module.copies.get(name, "") for name in clocks} - clocks:
            clocks |= more
        return clocks & module.ports.keys()
