"""Random masked circuits, with and without flaws, and the probing test with its wide-cone methods forced."""

import random
from dataclasses import dataclass
from functools import cache, reduce

import numpy as np
from sim.gates.exact_truth import WORDS, Circuit, Truth

from slhlab.evaluate.probing.tools import ProbingTools
from slhlab.sim.gates.engine import GateEngine
from slhlab.sim.gates.netlist import AND, MUX, NOT, OR, XOR
from slhlab.sim.gates.prober import Test
from slhlab.sim.gates.proofs import Proofs
from slhlab.targets.gate_bench import Draw, GateBench
from slhlab.targets.inputs import KeyLoad, TraceInput
from slhlab.targets.rtl.driver import Dut
from slhlab.targets.rtl.values import Inputs

_MOST_VARIABLES = 14
_TRACES, _TABLE_BITS, _ALPHA = 8192, 8, 1e-5


class Generator:
    """A value is a list of shares. Each step makes a new one from earlier ones, now and then with a flaw."""

    def __init__(self, seed):
        self._rng = rng = random.Random(seed)
        self.circuit = circuit = Circuit(rng.choice([2, 2, 3]), rng.randint(4, 7))
        self.traits, self._masks, self._n_shares = set(), [], rng.choice([2, 2, 3])
        self._carelessness, self._in_nands = rng.choice([0, 0.1, 0.3]), rng.random() < 0.15
        held = rng.choice([1, 2, circuit.n_cycles])
        self._values = [self._shared(f"s{bit}", held) for bit in range(circuit.n_secret)]
        steps = [self._pipeline, self._latches, self._memory, self._refresh, self._linear, self._loop]
        for _ in range(rng.randint(2, 6)):
            self._values.append(rng.choice([*steps, *[self._multiply] * 3])())
        for _ in range(rng.randint(1, 2)):
            circuit.outputs += self._wide()
        circuit.outputs += [each for value in self._values for each in value]

    def _slips(self):
        return self._rng.random() < self._carelessness

    def _bits(self):
        return [self._rng.randrange(2) for _ in range(self.circuit.n_cycles)]

    def _value(self):
        return self._rng.choice([*self._values, *self._values[-1:] * 2])

    def _shared(self, secret, held):
        masks = [self.circuit.new_mask() for _ in range(self._n_shares - 1)]
        shares = self._rng.sample([[secret, *masks], *([each] for each in masks)], self._n_shares)
        return [self.circuit.input([each] * held + [[]] * self.circuit.n_cycles) for each in shares]

    def _fresh(self):
        circuit, room = self.circuit, _MOST_VARIABLES - self.circuit.n_variables
        if self._masks and (not room or self._slips()):
            self.traits.add("reused masks")
            return self._rng.choice(self._masks)
        changes = room >= circuit.n_cycles + 1 and self._rng.random() < 0.5
        self._masks.append(circuit.input(None if changes else [[circuit.new_mask()]] * circuit.n_cycles))
        return self._masks[-1]

    def _mask(self):
        if not self._slips():
            return self._fresh()
        self.traits.add("biased masks")
        return self.circuit.register(
            self.circuit.gate(self._rng.choice([AND, OR]), self._fresh(), self._fresh())
        )

    def _and(self, a, b):
        return self.circuit.gate(AND, a, b)

    def _not(self, a):
        return self.circuit.gate(NOT, a)

    def _xor(self, *nodes):
        def in_nands(a, b):
            both = self._not(self._and(a, b))
            return self._not(self._and(self._not(self._and(a, both)), self._not(self._and(b, both))))

        return reduce(in_nands if self._in_nands else lambda a, b: self.circuit.gate(XOR, a, b), nodes)

    def _stored(self, *nodes):
        return list(nodes) if self._slips() else [self.circuit.register(each) for each in nodes]

    def _pipeline(self):
        self.traits.add("pipelines")
        value = self._value()
        for _ in range(self._rng.randint(1, 3)):
            value = [self.circuit.register(each) for each in value]
        return value

    def _latches(self):
        self.traits.add("latches")
        enable = self.circuit.register(self.circuit.control(self._bits()))
        return [self.circuit.latch(enable, each) for each in self._value()]

    def _memory(self):
        """Each share has its own memory, or else all take turns on one bus."""
        self.traits.add("memories")
        circuit, rng, value = self.circuit, self._rng, self._value()
        addresses = [[rng.randrange(rng.choice([1, WORDS])) for _ in self._bits()] for _ in range(2)]
        if self._slips():
            value = [
                circuit.register(circuit.gate(MUX, *value[:2], circuit.control(self._bits()))),
                *value[1:],
            ]
        writes = self._bits()
        return [circuit.memory(each, writes, *addresses) for each in value]

    def _refreshed(self, value):
        masks = [self._mask() for _ in value[1:]]
        return self._stored(*map(self._xor, value, [*masks, self._xor(*masks)]))

    def _refresh(self):
        return self._refreshed(self._value())

    def _linear(self):
        value = [*map(self._xor, *(self._value() for _ in range(self._rng.randint(2, 4))))]
        return [self._not(value[0]), *value[1:]]

    def _loop(self):
        """A register that is loaded, and then adds a product of itself and another value in each cycle."""
        self.traits.add("feedback")
        circuit, state = self.circuit, [self.circuit.register() for _ in range(self._n_shares)]
        load = circuit.control([1, self._rng.randrange(2)] + [0] * circuit.n_cycles)
        step = self._product(state, self._value()) if self._rng.random() < 0.5 else self._value()
        for own, first, more in zip(state, self._value(), step, strict=True):
            circuit.connect(own, circuit.gate(MUX, self._xor(own, more), first, load))
        return state

    def _multiply(self):
        return self._product(*self._rng.sample(self._values, 2))

    def _product(self, a, b):
        if self._n_shares == 3:
            return self._threshold(a, b)
        return self._domains(a, b) if self._rng.random() < 0.6 else self._hpc2(a, b)

    def _threshold(self, a, b):
        """It is not uniform, unless it is refreshed or a third value is added."""
        self.traits.add("threshold ANDs")
        pairs = ((1, 2), (2, 0), (0, 1))
        z = [self._xor(self._and(a[i], b[i]), self._and(a[i], b[j]), self._and(a[j], b[i])) for i, j in pairs]
        kind = self._rng.randrange(3)
        if kind == 0:
            return self._refreshed(z)
        third = self._value()
        return self._stored(
            *(z if kind == 1 else [self._xor(z[k], third[i]) for k, (i, _) in enumerate(pairs)])
        )

    def _domains(self, a, b):
        self.traits.add("DOM ANDs")
        r = self._mask()
        mixed = self._stored(*(self._xor(self._and(a[i], b[1 - i]), r) for i in (0, 1)))
        return [*map(self._xor, self._stored(*map(self._and, a, b)), mixed)]

    def _hpc2(self, a, b):
        self.traits.add("HPC2 ANDs")
        register, r = self.circuit.register, self._mask()
        late_r, hidden = register(r), self._stored(*(self._xor(each, r) for each in b))
        parts = [
            (
                self._and(a[i], register(b[i])),
                self._and(self._not(a[i]), late_r),
                self._and(a[i], hidden[1 - i]),
            )
            for i in (0, 1)
        ]
        return [self._xor(*map(register, self._rng.sample(each, 3))) for each in parts]

    def _wide(self):
        """Each output reads one share of most values, or two of three. A slip reads one more."""
        rng, n = self._rng, self._n_shares
        values = [each for each in self._values if rng.random() < 0.8] or self._values
        reach, kind = rng.randint(1, n - 1), rng.choice([XOR, XOR, AND])
        outputs = []
        for share in range(n):
            read = [each[(share + i) % n] for each in values for i in range(reach)]
            read += [self._value()[(share + reach) % n]] if self._slips() else []
            outputs.append(self._xor(*read) if kind == XOR else reduce(self._and, read))
        return [self.circuit.register(each) for each in outputs]


class _Bench(GateBench):
    def __init__(self, circuit):
        self._circuit, self.window = circuit, range(circuit.n_cycles)
        self.netlist, self.net_of = circuit.netlist()

    def open(self):
        return GateEngine(self.netlist, ["clk"])

    def _x(self, inputs):
        return Inputs(inputs, {"s": self._circuit.n_secret}, {})

    def play(self, engine, inputs, beyond=False):
        circuit, x = self._circuit, self._x(inputs)
        dut, masks = Dut(engine, inputs, x, None, False, None), x.mask(circuit.n_masks)
        variables = {"1": 1} | {
            f"{k}{i}": bit for k, v in (("s", x["s"]), ("m", masks)) for i, bit in enumerate(v)
        }
        ports = {f"in{each}": circuit.nodes[each][1] for each in circuit.of_kind("input")}
        dut.randomize(*(name for name, values in ports.items() if values is None))
        dut.trigger()
        for cycle in range(circuit.n_cycles):
            for name, values in ports.items():
                if values and (not cycle or values[cycle] != values[cycle - 1]):
                    dut.set(**{name: reduce(lambda total, each: variables[each] ^ total, values[cycle], 0)})
            dut.tick()

    def randomness(self, inputs):
        return [Draw(self._x(inputs).random(self._circuit.n_masks).rows, self._circuit.n_masks)]

    def check(self, engine, inputs):
        """There is no RTL to compare with."""

    def locate(self, cycles):
        return [{} for _ in cycles]


@cache
def _inputs(fixed):
    drawn = np.random.default_rng(0).integers(0, 256, (2 * _TRACES, 17), np.uint8)

    @cache
    def given(index, is_random, masks):
        secret = bytes([drawn[index, 16] if is_random else fixed])
        load = KeyLoad((), (), b"", b"", drawn[index, :16].tobytes(), masks)
        return TraceInput(-1, is_random, secret, b"", b"", b"", bytes(8), b"", load, 0)

    return given


@dataclass
class Graded:
    """`verdict` is proved, tested, inconclusive or leak. `wrong_probes` were proved or refuted falsely."""

    traits: set[str]
    leaks: bool
    verdict: str
    wrong_probes: list[tuple[int, int]]


def grade(seed, models, with_algebra=True):
    """One for each model. No probe is cleared by a table of all its bits, and no table has over 8."""
    generator = Generator(seed)
    circuit, truth, bench = generator.circuit, Truth(generator.circuit), _Bench(generator.circuit)
    n_sources = bench.netlist.n_sources
    tools, n_cycles, results = ProbingTools(bench, _inputs(seed % 4), True, []), circuit.n_cycles + 1, []
    cells = bench.netlist.n_sources - n_sources
    node_of = {
        net + cells * (net >= n_sources): node
        for node, net in bench.net_of.items()
        if node < len(circuit.nodes)
    }
    for model in models:
        test, proofs = Test(model, 1, _TRACES, _ALPHA, n_cycles, range(n_cycles), _TABLE_BITS, 0), Proofs()
        if with_algebra:
            test, proofs = tools.prove(test, True)
            assert proofs.end == n_cycles, proofs.halt
        verdict = "proved"
        if test.active:
            counts = tools.probe(test, proofs, test.active, lambda _: None).counts
            verdict = "leak" if counts["leaking"] else "inconclusive" if counts["undecided"] else "tested"
        wrong = _wrong_probes(truth, proofs, model, [node_of.get(net) for net in test.nets(bench.netlist)])
        results.append(Graded(generator.traits, truth.leaks(model), verdict, wrong))
    return results


def _wrong_probes(truth, proofs, model, nodes):
    """A probe that is left is listed again only when something in it moves."""
    listed, wrong = set(), []
    for cycle in range(proofs.end):
        left, refuted = proofs.left.get(cycle, np.zeros(0, int)).tolist(), set()
        while left:
            listed.add(left[0])
            refuted |= {left[0]} if left[1] == 2 else set()
            del left[: 3 + left[2]]
        for probe, node in enumerate(nodes):
            if node is not None and (probe in refuted or probe not in listed):
                wrong += [(node, cycle)] if truth.leaks_at(node, cycle, model) != (probe in refuted) else []
    return wrong
