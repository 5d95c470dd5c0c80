"""Finds each bit that a driver puts into a design as a sum of secret bits and fresh random ones.

A driver is any Python code, so it is watched on more random traces than there are variables.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from slhlab.sim.engine import Port, Rows
from slhlab.sim.gates.engine import LANES, GateEngine
from slhlab.sim.gates.netlist import Nets

MASK, SECRET, SEED = 1, 2, 4
"""The kinds of variable, as in native/expressions.h."""

_MOST_SUMMED = 8192  # variables. Later ones are recognised only where they stand alone
_UNEXPLAINED, _LAST_USE = 2, 8


class Variables(NamedTuple):
    """The lowest `bits` of a number in each trace."""

    rows: Rows
    bits: int
    kind: int


class _Bit(NamedTuple):
    """Without `variables`, it is no sum of them."""

    inverted: int
    variables: list[int] | None


def traces_needed(variables: Sequence[Variables]) -> int:
    """So many that a bit which is no such sum passes for one only if it nearly always equals one."""
    return (min(sum(each.bits for each in variables), _MOST_SUMMED) // LANES + 2) * LANES


def _columns(rows: Rows, bits: int) -> list[int]:
    """For each bit, a number that has its value in every trace."""
    by_bit = np.packbits(np.unpackbits(rows, axis=1, count=bits, bitorder="little").T, 1, "little")
    return [int.from_bytes(column.tobytes(), "little") for column in by_bit]


class _Solver:
    def __init__(self, variables: Sequence[Variables]) -> None:
        self._ones = (1 << len(variables[0].rows)) - 1
        self._columns = [self._plain(c) for each in variables for c in _columns(each.rows, each.bits)]
        self._alone = {column: number for number, (column, _) in enumerate(self._columns)}
        self._basis: dict[int, tuple[int, int]] = {}  # by top bit: a sum of columns, and which they are
        self._n_taken = 0

    def _plain(self, column: int) -> tuple[int, int]:
        """With its first trace made 0, and whether that has inverted it."""
        return column ^ self._ones * (column & 1), column & 1

    def _reduced(self, column: int, summed: int) -> tuple[int, int]:
        while found := self._basis.get(column.bit_length()):
            column, summed = column ^ found[0], summed ^ found[1]
        return column, summed

    def _variables_in(self, column: int) -> list[int] | None:
        if column in self._alone:
            return [self._alone[column]]
        rest, summed = self._reduced(column, 0)
        while rest and self._n_taken < min(len(self._columns), _MOST_SUMMED):
            new = self._reduced(self._columns[self._n_taken][0], 1 << self._n_taken)
            self._n_taken += 1
            if new[0]:
                self._basis[new[0].bit_length()] = new
            rest, summed = self._reduced(rest, summed)
        return None if rest else [at for at, digit in enumerate(bin(summed)[:1:-1]) if digit == "1"]

    def solve(self, rows: Rows, bits: int) -> list[_Bit]:
        if (rows == rows[0]).all():
            return [_Bit(value, []) for value in _columns(rows[:1], bits)]
        found = []
        for column, inverted in map(self._plain, _columns(rows, bits)):
            variables = self._variables_in(column) if column else []
            found.append(_Bit(inverted ^ sum(self._columns[v][1] for v in variables or ()) & 1, variables))
        return found


class _Watched(GateEngine):
    """Runs the machine of another engine, and explains what is put into it."""

    def __init__(self, engine: GateEngine, solver: _Solver) -> None:
        vars(self).update(vars(engine))
        self._solver, self.written = solver, list[list[_Bit]]()

    def write(self, port: Port, entry: int, value: Rows) -> None:
        super().write(port, entry, value)
        self.written.append(self._solver.solve(value, port.bits))

    def poke(self, memory: str, address: int, value: Rows) -> None:
        super().poke(memory, address, value)
        self.written.append(self._solver.solve(value, 8 * value.shape[1]))


def driven_bits(
    engine: GateEngine, play: Callable[[GateEngine], None], variables: Sequence[Variables]
) -> list[Nets]:
    """For each write and poke of `play`, its bits as the prover reads them.

    A bit is its number of variables times 4, plus 2 if it is unexplained, plus 1 if it is inverted. Each
    variable follows: its number times 16, plus 8 if no later bit has it, plus its kind.
    """
    play(watched := _Watched(engine, _Solver(variables)))
    kinds = [each.kind for each in variables for _ in range(each.bits)]
    listed, used_later = [], set[int]()
    for bits in reversed(watched.written):
        words = []
        for inverted, summed in reversed(bits):
            words += [16 * v + (0 if v in used_later else _LAST_USE) + kinds[v] for v in summed or ()]
            words.append(_UNEXPLAINED if summed is None else 4 * len(summed) + inverted)
            used_later.update(summed or ())
        listed.append(np.array(words[::-1], np.uint32))
    return listed[::-1]
