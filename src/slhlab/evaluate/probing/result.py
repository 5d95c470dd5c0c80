"""What the probing test found, by name."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slhlab._progress import note
from slhlab.doubts import Doubt
from slhlab.evaluate.coverage import phases_of
from slhlab.evaluate.leakage.leak_text import place_in_words
from slhlab.report.coverage import Coverage
from slhlab.report.page import Section, Table, Text
from slhlab.report.result import Finding
from slhlab.runner.folder import OutputFolder, State
from slhlab.sim.gates import prober
from slhlab.sim.gates.prober import ProbedCycles, Site, Test
from slhlab.sim.gates.proofs import Proofs
from slhlab.targets.gate_bench import Exposure, GateBench

_MOST_FINDINGS = 20_000
_MOST_LISTED = 100
_MOST_BITS = 64
_SHOWN = 4
_PLACES_LOOKED_AT = 100
_PROVED = {
    "idle": ("It sees only constants, or nothing new since it was last proved.", ""),
    "linear": ("Algebra shows that what it sees has the same distribution for all secrets.", ""),
}
_TESTED = {
    "repeated": (
        "It sees nothing that another tested probe did not.",
        "A bit that moves in none of the first 2,560 traces.",
    ),
    "structure": (
        "Its bits stay the same when only the secret changes.",
        "A dependence that none of 512 pairs of traces shows.",
    ),
    "table": ("The joint distribution of all its bits was compared.", "A bias below the stated one."),
    "cut": (
        "Algebra shows that all but a few sums of its bits are harmless, and those were compared.",
        "A bias below the stated one.",
    ),
}
_METHODS = _PROVED | _TESTED
_WITHOUT_A_TEST = {
    "exact": "by algebra, though the traces do not show it",
    "public": "a secret is made public",
}
_ASSUMPTIONS = (
    "the lab's masks are uniform and independent",
    "public inputs have the values of this run, and so has all that is declared public",
)
_LIMITS = (
    "This is a model of what a probe on one wire may learn; no chip was measured. It leaves out coupling "
    "between wires. It holds for this netlist, which synthesis may change, and for one choice of the public "
    "inputs. A proved probe is safe for all secrets, and a tested one was tried with one fixed secret "
    "against random ones. A leak in this model need not be measurable."
)
_STATE = "probing.2"  # The first format counted probes that were cleared by taking a sharing for uniform.


class Tally:
    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.findings: list[prober.Suspect] = []

    @staticmethod
    def drop_outdated(folder: OutputFolder) -> None:
        """Have a run start again if an earlier method began it."""
        saved: State = {}
        if folder.done:
            folder.load(saved.update)
        if "probing" in saved:
            note(f"{folder.path} was probed by an earlier method, so the test starts again")
            folder.done = 0

    def add(self, indices: range, part: ProbedCycles) -> None:
        self.counts.update(part.counts)
        self.findings += part.findings[: _MOST_FINDINGS - len(self.findings)]

    def state(self) -> State:
        return {_STATE: np.array(json.dumps([self.counts, self.findings]))}

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        counts, findings = json.loads(str(state[_STATE]))
        self.counts = Counter(counts)
        self.findings = [
            prober.Suspect(method, z, *([Site(*site) for site in each] for each in sites))
            for method, z, *sites in findings
        ]


def _kind(name: str) -> str:
    """The name, with all that numbers it left out."""
    return re.sub(r"\d+", "", name)


class Probing(Finding):
    """`control` says whether the design leaks with its masks off."""

    def __init__(
        self,
        test: Test,
        bench: GateBench,
        proofs: Proofs,
        tally: Tally,
        exposures: Sequence[Exposure],
        control: bool | None,
    ) -> None:
        self._test, self._bench, self._netlist, self._control = test, bench, bench.netlist, control
        self._proofs, self._counts = proofs, tally.counts + proofs.counts
        reached = sum(proofs.counts[name] for name in _PROVED) + tally.counts["singles"]
        self._counts["repeated"] += test.n_probes(bench.netlist) - reached
        self._counts["leaking"] += len(exposures)
        self.leaks = self._exposed(exposures)
        self.leaks += self._described([each for each in tally.findings if each.method != "undecided"])
        self.undecided = self._described([each for each in tally.findings if each.method == "undecided"])

    def _exposed(self, exposures: Sequence[Exposure]) -> list[dict[str, Any]]:
        """One for each register and kind of value."""
        kinds = dict[tuple[str, str], list[prober.Suspect]]()
        for name, cycle, what in exposures:
            sites = [Site(self._netlist.registers[name][0], cycle)]
            kinds.setdefault((name, what), []).append(prober.Suspect("public", 0.0, sites, sites))
        return [
            self._described(alike)[0] | {"net": name, "feeds": None, "takes": what}
            for (name, what), alike in kinds.items()
        ]

    def _described(self, findings: list[prober.Suspect]) -> list[dict[str, Any]]:
        """One for each kind: those are alike in which the same registers combine, in any bits."""
        netlist, kinds = self._netlist, dict[object, list[prober.Suspect]]()
        for each in findings:
            now = each.probes[-1].cycle
            names = {(_kind(netlist.name(net)), cycle < now) for net, cycle in each.witness or each.probes}
            kinds.setdefault((each.method, *sorted(names)), []).append(each)
        groups = list(kinds.values())[:_MOST_LISTED]
        places = self._bench.locate([group[0].probes[-1].cycle for group in groups])
        return [self._describe(group) | place for group, place in zip(groups, places, strict=True)]

    def _describe(self, alike: list[prober.Suspect]) -> dict[str, Any]:
        netlist, first, start = self._netlist, alike[0], self._bench.window.start
        end, cycle = first.probes[-1]
        bits = [
            Site(source, when)
            for net, when in first.witness or first.probes
            for source in netlist.cone([net])
            if source < netlist.n_sources
        ]
        met = netlist.meeting([net for net, _ in first.witness], end) if first.witness else [end]
        net = next(filter(netlist.wire, met), met[0])
        lines = [netlist.line(each) for each in (met[0], *(bit.net for bit in bits))]
        return {
            "cycle": start + cycle,
            "net": netlist.name(net),
            "feeds": netlist.sinks.get(end),
            "registers": list(dict.fromkeys(filter(None, (netlist.wire(bit.net) for bit in bits)))),
            "bits": [{"name": netlist.name(net), "cycle": start + when} for net, when in bits[:_MOST_BITS]],
            "lines": list(dict.fromkeys(filter(None, lines))),
            "method": first.method,
            "z": first.z,
            "other_probes": [
                {"net": netlist.name(net), "cycle": start + when} for net, when in first.probes[:-1]
            ],
            "cycles": sorted({start + each.probes[-1].cycle for each in alike}),
        }

    @property
    def _probes(self) -> int:
        return self._count([*_METHODS, "undecided", "leaking"])

    def _count(self, names: Iterable[str]) -> int:
        return sum(self._counts[name] for name in names)

    def _assumptions(self) -> list[str]:
        """Those of the proved probes."""
        ideal = [f"each new value of {name} is uniform and independent" for name in self._bench.ideal]
        return [*_ASSUMPTIONS, *ideal] if self._count(_PROVED) else []

    def _why_undecided(self) -> str:
        proofs, start = self._proofs, self._bench.window.start
        if proofs.halt:
            return f". The algebra ended in cycle {start + proofs.end:,}, since {proofs.halt}"
        bits, cycle, net = proofs.given_up
        example = f", such as {self._netlist.name(net)}," if net < self._netlist.n_sources else ""
        lost = f". By cycle {start + max(0, cycle):,} the algebra had given up {bits:,} stored bits{example}"
        return f"{lost} as it could not show their sharing to be uniform" if bits else ""

    def doubts(self) -> list[Doubt]:
        found, counts = [], self._counts
        if counts["undecided"]:
            first = self.undecided[0]
            example = f"{first['net']} in cycle {first['cycle']:,}"
            seen = (
                f"no method decided {counts['undecided']:,} probes, such as {example}{self._why_undecided()}"
            )
            remedy = (
                "name a mask generator's output registers in `ideal_generator`, refresh a sharing that is "
                "not uniform, or test that part on its own"
            )
            found.append(Doubt("undecided", seen, remedy))
        if not (self._control or self._count(["seeing_secrets", "table", "cut", "undecided", "leaking"])):
            seen = "nothing in the window changes when the secret does"
            found.append(Doubt("no-secret", seen, "choose a --window that holds work on it"))
        elif self._control is False:
            seen = "with its masks off the design showed no leak either, so they are untested"
            found.append(Doubt("masks-off", seen, "take every mask from the lab, and declare less as public"))
        if self._count(["table", "cut"]) and self._test.detectable_bias(self._netlist) > 0.25:
            seen = f"with {self._test.traces:,} traces a table would miss even a gross bias"
            found.append(Doubt("few-traces", seen, "add --traces"))
        return found

    def summary(self, doubted: bool) -> str:
        what = f"{self._probes:,} {'probes' if self._test.order == 1 else 'probes and pairs'}"
        scope = f"in {len(self._bench.window) + 1:,} cycles and {self._test.traces:,} traces"
        if leaking := self._counts["leaking"]:
            return f"{leaking:,} of {what} follow the secret, {scope}."
        if not (doubted or self._count(_TESTED)):
            return f"All {what} in {self._test.n_cycles:,} cycles are proved safe, for every secret."
        proved, tested = self._count(_PROVED), self._count(_TESTED)
        power = f"{proved:,} are proved safe for every secret, and {tested:,} were tested"
        bias = f", with 95% power to find a bias of {self._test.detectable_bias(self._netlist):.3f}"
        power += f"{bias}." if self._count(["table", "cut"]) else "."
        return f"None of {what} was shown to follow the secret, {scope}. " + (
            "That is no verdict, for the reasons below." if doubted else power
        )

    def coverage(self, secrets: Sequence[str], window: str) -> Coverage:
        cycles = range(len(self._bench.window))
        places = self._bench.locate(cycles[:: len(cycles) // _PLACES_LOOKED_AT + 1])
        left_out = dict.fromkeys(self._bench.public, "they are declared public") | {**self._bench.left_out}
        if undecided := self._counts["undecided"]:
            left_out[f"{undecided:,} probes"] = "no method decided them"
        nets = "every net in scope" if self._netlist.hidden else "every net"
        return Coverage(
            secrets,
            phases_of(place["phase"] for place in places if place.get("phase")),
            f"{nets} in the window {window}, {len(cycles):,} cycles",
            1.0 if window == "all" and not (undecided or self._bench.left_out) else None,
            left_out,
        )

    def facts(self) -> dict[str, object]:
        return {
            "Gates": len(self._netlist.gates),
            "Probes": self._probes,
            "Proved": self._count(_PROVED),
            "Tested": self._count(_TESTED),
            "Leaking": self._counts["leaking"],
            "Undecided": self._counts["undecided"],
            "Traces": self._test.traces,
        }

    def as_keys(self) -> dict[str, Any]:
        control = {"expected": "leak", "passed": self._control}
        return {
            "n_traces": self._test.traces,
            "n_gates": len(self._netlist.gates),
            "n_cycles": len(self._bench.window) + 1,
            "n_probes": self._probes,
            "n_proved": self._count(_PROVED),
            "n_tested": self._count(_TESTED),
            "n_leaking": self._counts["leaking"],
            "n_undecided": self._counts["undecided"],
            "decided_by": {name: self._counts[name] for name in _METHODS},
            "table_bits": self._test.table_bits,
            "detectable_bias": self._test.detectable_bias(self._netlist),
            "leaks": self.leaks,
            "undecided": self.undecided,
            "public": list(self._bench.public),
            "ideal_generator": list(self._bench.ideal),
            "assumptions": self._assumptions(),
            "n_uniform_edges": self._counts["permuted"],
            "n_seeing_public": self._counts["published"],
            "controls": {} if self._control is None else {"masks_off": control},
        }

    @staticmethod
    def _cells(leak: Mapping[str, Any]) -> dict[str, str]:
        def short(name: str) -> str:
            return re.sub(r"^.*\.u_", "u_", name)

        bits = [
            f"{short(bit['name'])}{' (before)' if bit['cycle'] < leak['cycle'] else ''}"
            for bit in leak["bits"]
        ]
        others = "".join(
            f", with {short(each['net'])} in cycle {each['cycle']:,}" for each in leak["other_probes"]
        )
        return {
            "Net": short(leak["net"]) + (f", into {short(leak['feeds'])}" if leak["feeds"] else "") + others,
            "Combines": leak.get("takes")
            or ", ".join(bits[:6]) + (f" and {len(bits) - 6} more" if len(bits) > 6 else ""),
            "RTL": ", ".join(leak["lines"][:4]),
            "During": place_in_words(leak),
        }

    def as_lines(self) -> list[str]:
        lines = []
        for leak in self.leaks[:_SHOWN]:
            how = _WITHOUT_A_TEST.get(leak["method"], f"z = {leak['z']:.1f}, by {leak['method']}")
            lines.append(f"  cycle {leak['cycle']:,}: {how}")
            lines += [f"    {name.lower()}: {text}" for name, text in self._cells(leak).items() if text]
        for title, methods in (("Proved", _PROVED), ("Tested", _TESTED)):
            lines.append(f"{title}: {', '.join(f'{name} {self._counts[name]:,}' for name in methods)}")
        ideal = f"Assumed to be ideal: the generator's outputs {', '.join(self._bench.ideal)}"
        return [*lines, ideal] if self._bench.ideal else lines

    def as_sections(self) -> list[Section]:
        def listed(title: str, leaks: list[dict[str, Any]]) -> list[Section]:
            rows = [
                [leak["cycle"], *self._cells(leak).values(), leak["method"], len(leak["cycles"])]
                for leak in leaks
            ]
            header = ["First cycle", "Net", "Combines", "RTL", "During", "Method", "Cycles"]
            return [Section(title, [Table(header, rows, "One of each kind.")])] if leaks else []

        methods = [
            [name, "proved" if name in _PROVED else "tested", self._counts[name], *texts]
            for name, texts in _METHODS.items()
        ]
        assumed = [Text(f"The proved probes rest on this: {'; '.join(self._assumptions())}.")]
        control = {True: "leaks, as it must", False: "does not leak"}.get(bool(self._control), "")
        public = (
            f"These are declared public: {', '.join(self._bench.public)}. They are held at the fixed "
            f"class's values, and {self._counts['published']:,} probes just before them saw a value that "
            "they take."
        )
        return [
            *listed("Leaks", self.leaks),
            *listed("Undecided", self.undecided),
            Section(
                "What cleared the other probes",
                [
                    Table(["Method", "Kind", "Probes", "Because", "May miss"], methods, ""),
                    *(assumed if self._assumptions() else ()),
                ],
            ),
            *(
                []
                if self._control is None
                else [Section("Control", [Text(f"With its masks off the design {control}.")])]
            ),
            *([Section("Public by design", [Text(public)])] if self._bench.public else []),
            Section("What the model leaves out", [Text(_LIMITS)]),
        ]
