"""Where a hash-level fault can strike, and what it does there."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from slhlab.catalog.fault_models import models_at
from slhlab.slhdsa import Family, Params
from slhlab.slhdsa.hashes import Address, AddressType
from slhlab.targets.fault_text import FaultText, spell

MODELS = tuple(models_at("hash"))
ADDRESS_FIELDS = ("layer", "tree", "type", "keypair", "height", "index")
INTO = ("output", *ADDRESS_FIELDS, "count")
"""What a fault changes in a hash call: its result, a field of its address, or how many values it absorbs."""

_PRF_MSG, _H_MSG, _DIGIT, _CHECKSUM, _CHAIN_LOOP = range(7, 12)  # `Kind` in native/faulty_backend.h

# Each site's kind, and the fields that tell one from another.
_SITES: dict[str, tuple[int, tuple[str, ...]]] = {
    "prf-msg": (_PRF_MSG, ()),
    "h-msg": (_H_MSG, ()),
    "fors-secret": (AddressType.FORS_PRF, ("tree", "leaf")),
    "fors-leaf": (AddressType.FORS_TREE, ("tree", "leaf")),
    "fors-node": (AddressType.FORS_TREE, ("tree", "height", "node")),
    "fors-key": (AddressType.FORS_ROOTS, ()),
    "wots-secret": (AddressType.WOTS_PRF, ("layer", "leaf", "chain")),
    "wots-step": (AddressType.WOTS_HASH, ("layer", "leaf", "chain", "step")),
    "wots-key": (AddressType.WOTS_PK, ("layer", "leaf")),
    "tree-node": (AddressType.TREE, ("layer", "height", "node")),
    "digit": (_DIGIT, ("layer", "chain")),
    "checksum": (_CHECKSUM, ("layer",)),
    "chain-loop": (_CHAIN_LOOP, ("layer", "leaf", "chain")),
}
SITES = tuple(_SITES)
_NAME_OF = {kind: name for name, (kind, _) in _SITES.items()}
_KECCAK_ROUNDS = 24
_VARIABLE_BITS = {"digit": 4, "checksum": 12, "chain-loop": 4}


class Site(NamedTuple):
    """As the native code takes it. The trees follow from the message, so a site does not name them."""

    kind: int = 0
    layer: int = 0
    keypair: int = 0
    height: int = 0
    position: int = 0

    @property
    def name(self) -> str:
        return "fors-leaf" if self.kind == AddressType.FORS_TREE and not self.height else _NAME_OF[self.kind]

    @property
    def place(self) -> str:
        """One of `signature_places`."""
        if self.kind in (_PRF_MSG, _H_MSG):
            return "message"
        return "FORS" if self.name.startswith("fors") else f"layer {self.layer}"

    @classmethod
    def named(cls, params: Params, name: str, fields: dict[str, int]) -> "Site":
        kind, get = _SITES[name][0], fields.get
        height = get("height", get("chain", 0))
        if name.startswith("fors"):
            first = get("tree", 0) << params.a - height
            return cls(kind, 0, 0, height, first + get("leaf", get("node", 0)))
        return cls(kind, get("layer", 0), get("leaf", 0), height, get("step", get("node", 0)))

    def fields(self, params: Params) -> dict[str, int]:
        name = self.name
        values = {"layer": self.layer, "height": self.height, "chain": self.height, "step": self.position}
        if name.startswith("fors"):
            values["tree"], values["node"] = divmod(self.position, 1 << params.a - self.height)
            values["leaf"] = values["node"]
        else:
            values["leaf"], values["node"] = self.keypair, self.position
        return {field: values[field] for field in _SITES[name][1]}


def _valid(params: Params, name: str, field: str, height: int = 0) -> range:
    tree_height = params.a if name.startswith("fors") else params.hp
    if field == "height":
        return range(1, tree_height + 1)
    if field in ("leaf", "node"):
        return range(1 << tree_height - height)
    return range({"tree": params.k, "layer": params.d, "chain": params.len, "step": 15}[field])


def _bits(params: Params, name: str, into: str) -> int:
    if into != "output":
        return {"tree": 64, "count": 7}.get(into, 32)
    return _VARIABLE_BITS.get(name, 8 * (params.m if name == "h-msg" else params.n))


def has_address(name: str) -> bool:
    return name not in ("prf-msg", "h-msg", *_VARIABLE_BITS)


def rounds_at(params: Params, name: str) -> int:
    """The rounds of the permutation or compression function that a site's call ends with."""
    if params.family is Family.SHAKE or (name.endswith("secret") and params.prf_on_keccak):
        return _KECCAK_ROUNDS
    narrow = name in ("fors-secret", "fors-leaf", "wots-secret", "wots-step")
    return 64 if narrow or params.n == 16 or params.family is Family.KUPYNA else 80


class Cut(NamedTuple):
    """Only so many `rounds` run, from `first` on. SHA-2 may also lose its final addition."""

    rounds: int
    first: int = 0
    adds: bool = True

    @property
    def argument(self) -> int:
        return self.rounds | self.first << 8 | (not self.adds) << 16

    @classmethod
    def of(cls, argument: int) -> "Cut":
        return cls(argument & 0xFF, argument >> 8 & 0xFF, not argument >> 16)

    @classmethod
    def parse(cls, spec: FaultText, most: int) -> "Cut":
        rounds = spec.number("rounds", range(most + 1))
        first = spec.number("first", range(most - rounds + 1), 0)
        return cls(rounds, first, most == _KECCAK_ROUNDS or spec.word("add", ("yes", "no")) == "yes")

    @classmethod
    def every(cls, most: int) -> list["Cut"]:
        """Each early end and each late start; and for SHA-2, each end that skips the addition too."""
        cuts = [*map(cls, range(most)), *(cls(most - first, first) for first in range(1, most))]
        return cuts + [cls(rounds, 0, False) for rounds in range(1, most + 1) if most != _KECCAK_ROUNDS]

    def fields(self) -> dict[str, object]:
        late = {"first": self.first} if self.first else {}
        return {"rounds": self.rounds, **late, **({} if self.adds else {"add": "no"})}


class HashFault(NamedTuple):
    """One fault, at a named site or else at the `call`-th hash call of the whole run.

    >>> from slhlab.slhdsa import get_params
    >>> HashFault.parse("wots-key:layer=20,leaf=3,bit=5", get_params("shake-128f"), [105196]).site.place
    'layer 20'
    """

    call: int = -1
    pass_index: int = 0
    site: Site = Site()
    into: int = 0
    """An index into INTO."""
    model: int = 0
    """An index into MODELS."""
    argument: int = 0
    """The bit to flip, the seed of the random value, or that of a `Cut`."""

    @classmethod
    def parse(cls, text: str, params: Params, calls: Sequence[int]) -> "HashFault":
        """`calls` holds the hash calls of each of the signer's passes."""
        spec = FaultText(text, (*SITES, "call"))
        if spec.name == "call":
            fault = cls(spec.number("number", range(sum(calls))))
        else:
            fields: dict[str, int] = {}
            for field in _SITES[spec.name][1]:
                fields[field] = spec.number(field, _valid(params, spec.name, field, fields.get("height", 0)))
            pass_number = spec.number("pass", range(1, len(calls) + 1), 1)
            fault = cls(-1, pass_number - 1, Site.named(params, spec.name, fields))
        into = spec.word("into", INTO) if has_address(spec.name) else "output"
        model, argument = spec.word("model", MODELS), 0
        if model == "flip":
            argument = spec.number("bit", range(_bits(params, spec.name, into)), 0)
        elif model == "random":
            argument = spec.number("seed", range(1 << 64), 0)
        elif model == "cut":
            if not has_address(spec.name) or into != "output":
                raise spec.error("a cut shortens a call of PRF, F, H or T_l, and changes nothing else")
            argument = Cut.parse(spec, rounds_at(params, spec.name)).argument
        spec.finish()
        return fault._replace(into=INTO.index(into), model=MODELS.index(model), argument=argument)

    def text(self, params: Params) -> str:
        fields: dict[str, object] = {"number": self.call} if self.call >= 0 else {**self.site.fields(params)}
        if self.pass_index:
            fields["pass"] = self.pass_index + 1
        if self.into:
            fields["into"] = INTO[self.into]
        fields["model"] = model = MODELS[self.model]
        if model in ("flip", "random"):
            fields["bit" if model == "flip" else "seed"] = self.argument
        elif model == "cut":
            fields |= Cut.of(self.argument).fields()
        return spell("call" if self.call >= 0 else self.site.name, fields)

    def within_range(self, params: Params) -> "HashFault":
        """The same fault, with a bit number that its site has."""
        if MODELS[self.model] != "flip":
            return self
        return self._replace(argument=self.argument % _bits(params, self.site.name, INTO[self.into]))


class SiteSet:
    """The sites that match patterns such as `wots-step:layer=20`, in a fixed order, with their passes."""

    def __init__(self, patterns: Sequence[str], params: Params, passes: int) -> None:
        self._params = params
        self._boxes = [box for pattern in dict.fromkeys(patterns) for box in _boxes(pattern, params, passes)]
        self._ends = list(accumulate(math.prod(map(len, ranges.values())) for _, ranges in self._boxes))

    def __len__(self) -> int:
        return self._ends[-1]

    def __getitem__(self, number: int) -> HashFault:
        box = bisect_right(self._ends, number)
        name, ranges = self._boxes[box]
        number -= self._ends[box - 1] if box else 0
        fields = {}
        for field, values in reversed(ranges.items()):
            number, at = divmod(number, len(values))
            fields[field] = values[at]
        return HashFault(-1, fields["pass"] - 1, Site.named(self._params, name, fields))


class CutSet:
    """Every cut at each site that matches `patterns` and has rounds to lose."""

    def __init__(self, patterns: Sequence[str], params: Params, passes: int) -> None:
        by_rounds: dict[int, list[str]] = {}
        for pattern in patterns:
            if has_address(name := FaultText(pattern, SITES).name):
                by_rounds.setdefault(rounds_at(params, name), []).append(pattern)
        self._parts = [(SiteSet(each, params, passes), Cut.every(most)) for most, each in by_rounds.items()]

    def __len__(self) -> int:
        return sum(len(sites) * len(cuts) for sites, cuts in self._parts)

    def __getitem__(self, number: int) -> HashFault:
        for sites, cuts in self._parts:
            site, cut = divmod(number, len(cuts))
            if site < len(sites):
                return sites[site]._replace(model=MODELS.index("cut"), argument=cuts[cut].argument)
            number -= len(sites) * len(cuts)
        raise IndexError(number)


def site_text(params: Params, address: Address) -> str:
    """The pattern of the one hash call at `address`."""
    site = Site(address.type, address.layer, address.keypair, address.height, address.position)
    return spell(site.name, site.fields(params))


def _boxes(pattern: str, params: Params, passes: int) -> Iterator[tuple[str, dict[str, range]]]:
    """A range for each field. The number of nodes depends on the height, so each height gets its own."""
    spec = FaultText(pattern, SITES)
    fields = _SITES[spec.name][1]

    def narrowed(field: str, valid: range) -> range:
        if not spec.has(field):
            return valid
        value = spec.number(field, valid)
        return range(value, value + 1)

    ranges = {"pass": narrowed("pass", range(1, passes + 1))}
    for field in fields:
        lowest = ranges["height"][0] if field == "node" else 0
        ranges[field] = narrowed(field, _valid(params, spec.name, field, lowest))
    spec.finish()
    if "node" not in fields:
        yield spec.name, ranges
        return
    for height in ranges["height"]:
        stop = min(ranges["node"].stop, _valid(params, spec.name, "node", height).stop)
        yield (
            spec.name,
            {**ranges, "height": range(height, height + 1), "node": range(ranges["node"].start, stop)},
        )
