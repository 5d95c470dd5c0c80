"""The values that a driver works with: a bit vector for each trace of a batch."""

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, SupportsIndex

import numpy as np

from slhlab._settings import choose
from slhlab.errors import InputError
from slhlab.sim.engine import Rows, draw
from slhlab.targets.inputs import TraceInput

MOST_BITS = 1 << 20


def whole(what: str, number: Any, least: int, most: int) -> int:
    if not isinstance(number, int | np.integer) or not least <= number <= most:
        raise InputError(f"{what} must be a whole number from {least} to {most:,}, not {number!r:.40}")
    return int(number)


class Bits:
    """`rows` holds a little-endian number of `width` bits for each trace, or a single one for all."""

    __array_ufunc__ = None  # so that a NumPy integer on the left leaves the operation to this class

    def __init__(self, rows: Rows, width: int) -> None:
        """Cuts `rows` to this width, or extends them with zeros."""
        n_bytes = -(-width // 8)
        if rows.shape[1] != n_bytes or width % 8:
            given, rows = rows[:, :n_bytes], np.zeros((len(rows), n_bytes), np.uint8)
            rows[:, : given.shape[1]] = given
            rows[:, -1] &= 0xFF >> -width % 8
        self.rows, self.width = rows, width

    @classmethod
    def of(cls, value: "Value", width: int = 1) -> "Bits":
        """An integer gets at least this width. A negative one is in two's complement."""
        if isinstance(value, Bits):
            return value
        if not isinstance(value, SupportsIndex):
            raise InputError(f"a value must be an integer, or come from x or dut, and not be {value!r:.40}")
        width = max(width, (number := operator.index(value)).bit_length())
        return cls.each([number % (1 << width)], width)

    @classmethod
    def each(cls, numbers: Iterable[int], width: int) -> "Bits":
        n_bytes = -(-width // 8)
        joined = b"".join([number.to_bytes(n_bytes, "little") for number in numbers])
        return cls(np.frombuffer(joined, np.uint8).reshape(-1, n_bytes), width)

    @classmethod
    def strings(cls, values: Sequence[bytes]) -> "Bits":
        """Byte 0 of each lies in the lowest bits."""
        size = len(values[0])
        return cls(np.frombuffer(b"".join(values), np.uint8).reshape(len(values), size), 8 * size)

    def integers(self) -> list[int]:
        joined, n = self.rows.tobytes(), self.rows.shape[1]
        return [int.from_bytes(joined[at : at + n], "little") for at in range(0, len(joined), n)]

    def words(self, bits: int) -> list["Bits"]:
        """Pieces of so many bits, from the lowest up. Zeros fill the last."""
        bits = whole("the bits of a word", bits, 1, MOST_BITS)
        filled = Bits(self.rows, -(-self.width // bits) * bits)
        return [filled[at : at + bits] for at in range(0, self.width, bits)]

    def swapped(self, bits: int | None = None) -> "Bits":
        """The value with its bytes in reverse order, or with those of each word of so many bits."""
        bits = self.width if bits is None else whole("the bits of a word", bits, 8, MOST_BITS)
        if bits % 8 or self.width % bits:
            raise InputError(f"{self.width} bits cannot be swapped in words of {bits}, each of whole bytes")
        words = self.rows.reshape(len(self.rows), -1, bits // 8)
        return Bits(words[:, :, ::-1].reshape(self.rows.shape), self.width)

    @classmethod
    def joined(cls, parts: Sequence[Any]) -> "Bits":
        """Values and strings of bytes side by side, the first in the lowest bits."""
        values = [cls.strings([part]) if isinstance(part, bytes) else part for part in parts]
        if wrong := [part for part in values if not isinstance(part, Bits)]:
            raise InputError(f"{wrong[0]!r:.40} has no width: give values of x or dut, or bytes")
        if not (width := sum(part.width for part in values)):
            raise InputError("a value needs at least one bit")
        count = max(len(part.rows) for part in values)
        rows = [np.broadcast_to(part.rows, (count, part.rows.shape[1])) for part in values]
        if all(part.width % 8 == 0 for part in values):
            return cls(np.hstack(rows), width)
        bits = [np.unpackbits(own, 1, part.width, "little") for own, part in zip(rows, values, strict=True)]
        return cls(np.packbits(np.hstack(bits), axis=1, bitorder="little"), width)

    def _with(self, other: "Value", operation: Callable[[Rows, Rows], Rows]) -> "Bits":
        other = Bits.of(other, self.width)
        width = max(self.width, other.width)
        return Bits(operation(Bits(self.rows, width).rows, Bits(other.rows, width).rows), width)

    def __xor__(self, other: "Value") -> "Bits":
        return self._with(other, operator.xor)

    def __and__(self, other: "Value") -> "Bits":
        return self._with(other, operator.and_)

    def __or__(self, other: "Value") -> "Bits":
        return self._with(other, operator.or_)

    __rxor__, __rand__, __ror__ = __xor__, __and__, __or__

    def __invert__(self) -> "Bits":
        return Bits(~self.rows, self.width)

    def __lshift__(self, count: int) -> "Bits":
        count = whole("a shift", count, 0, MOST_BITS)
        rows = np.hstack([np.zeros((len(self.rows), count // 8 + 1), np.uint8), self.rows])
        return Bits(_from_bit(rows, 8 - count % 8), self.width + count)

    def __rshift__(self, count: int) -> "Bits":
        return Bits(_from_bit(self.rows, whole("a shift", count, 0, MOST_BITS)), self.width)

    def __getitem__(self, bits: int | slice) -> "Bits":
        if isinstance(bits, slice):
            start, stop, step = bits.indices(self.width)
            if step != 1 or start >= stop or (bits.stop or 0) > self.width:
                raise InputError(
                    f"[{bits.start}:{bits.stop}] is no slice of {self.width} bits: "
                    "as in Python, [0:8] is the lowest byte"
                )
        else:
            start = whole(f"a bit of {self.width}", bits, -self.width, self.width - 1) % self.width
            stop = start + 1
        return Bits(_from_bit(self.rows[:, : -(-stop // 8)], start), stop - start)

    def __len__(self) -> int:
        return self.width

    def __iter__(self) -> Iterator["Bits"]:
        return (self[bit] for bit in range(self.width))

    def __ne__(self, other: Any) -> "Bits":  # type: ignore[override]
        return Bits((self ^ other).rows.any(axis=1, keepdims=True).view(np.uint8), 1)

    def __eq__(self, other: Any) -> "Bits":  # type: ignore[override]
        return ~self.__ne__(other)

    def __int__(self) -> int:
        if (self.rows != self.rows[0]).any():
            raise InputError(
                "this value differs from trace to trace, and a driver serves many at once: "
                "compute with x.each, or wait with dut.wait"
            )
        return int.from_bytes(self.rows[0].tobytes(), "little")

    def __bool__(self) -> bool:
        return bool(int(self != 0))

    def __repr__(self) -> str:
        return f"<{self.width} bits: {', '.join(map(hex, self.integers()[:3]))}, ...>"


Value = Bits | SupportsIndex


def flat(value: Any) -> list[Value]:
    return [part for each in value for part in flat(each)] if isinstance(value, list | tuple) else [value]


def _from_bit(rows: Rows, start: int) -> Rows:
    rows = rows[:, start // 8 :]
    if not start % 8:
        return rows
    shifted = rows >> start % 8
    shifted[:, :-1] |= rows[:, 1:] << 8 - start % 8
    return np.asarray(shifted, np.uint8)


def _column(parts: Iterable[bytes], n_rows: int) -> Rows:
    return np.frombuffer(b"".join(parts), np.uint8).reshape(n_rows, -1)


class Inputs:
    """The `x` of a driver. Each trace's values follow from its own input alone.

    `computed` has further values, which are made only if the driver asks for them.
    """

    def __init__(
        self,
        inputs: Sequence[TraceInput],
        secret: Mapping[str, int],
        public: Mapping[str, int],
        computed: Mapping[str, Callable[[], Bits]] | None = None,
    ) -> None:
        self._count, self.uses_masks, self._computed = len(inputs), False, computed or {}
        self.drawn: list[int] = []  # the bits of each call of `random`
        seeds = _column([each.key_load.mask_seed[:16] + each.message[:8] for each in inputs], len(inputs))
        self._masks, self._ports, streams = seeds.view("<u8").T.copy()
        self._on = np.array([each.key_load.masks for each in inputs])
        # A message of zeros or of ones, as the schedule "held" has it, gives public values of the same.
        ones = np.where(~streams[:, None], 0, 0xFF).astype(np.uint8)
        self.named = {name: Bits(_random(streams, bits).rows | ones, bits) for name, bits in public.items()}
        # The secrets are one number, with the first at the top, as {a, b} is in Verilog.
        left = sum(secret.values())
        joined = Bits.strings([each.sk_seed[::-1] for each in inputs])
        for name, bits in secret.items():
            self.named[name] = joined[(left := left - bits) : left + bits]

    def __getitem__(self, name: str) -> Bits:
        if choose("secret or public value", name, self.named | {**self._computed}) not in self.named:
            self.named[name] = self._computed[name]()
        return self.named[name]

    def join(self, *parts: Bits | bytes | Sequence[Any]) -> Bits:
        """Values, strings of bytes and lists of them, side by side. The first lies in the lowest bits."""
        return Bits.joined(flat(parts))

    def random(self, bits: int) -> Bits:
        """Fresh bits, which are random with masks off too."""
        self.drawn.append(bits := whole("bits", bits, 1, MOST_BITS))
        return _random(self._masks, bits)

    def mask(self, bits: int) -> Bits:
        """Fresh bits, which are 0 with masks off."""
        self.uses_masks = True
        return Bits(self.random(bits).rows * self._on[:, None], bits)

    def shares(self, value: str | Bits, count: int) -> list[Bits]:
        """A fresh Boolean sharing. With masks off it is the value, and then zeros."""
        first = self[value] if isinstance(value, str) else Bits.of(value)
        masks = [self.mask(first.width) for _ in range(whole("the number of shares", count, 1, 1024) - 1)]
        for mask in masks:
            first ^= mask
        return [first, *masks]

    def each(self, function: Callable[..., int], *values: Value, bits: int) -> Bits:
        """Apply a function of integers to each trace."""
        columns = [Bits.of(value).integers() for value in values]
        columns = [column * (self._count // len(column)) for column in columns]
        results, bits = (
            [*map(function, *columns)] if values else [function()],
            whole("bits", bits, 1, MOST_BITS),
        )
        try:
            if not max(numbers := [*map(operator.index, results)]) >> bits:
                return Bits.each(numbers, bits)
        except (TypeError, OverflowError):
            pass
        wrong = next(each for each in results if not isinstance(each, SupportsIndex) or int(each) >> bits)
        name = getattr(function, "__name__", "the function")
        shown = hex(wrong) if isinstance(wrong, int) else repr(wrong)
        raise InputError(f"{name} must return an unsigned integer of {bits} bits, not {shown:.80}")

    def _port_streams(self) -> Any:
        return self._ports * self._on


def _random(streams: Any, bits: int) -> Bits:
    return Bits(draw(streams, -(-bits // 64)).view(np.uint8), bits)
