"""Runs one input up to the end of a window, and finds its hash calls by the values that they write."""

from bisect import bisect_right
from dataclasses import dataclass, field

from slhlab.errors import InputError, ToolError
from slhlab.slhdsa import Params
from slhlab.slhdsa.hashes import Address, AddressType
from slhlab.slhdsa.reference import W
from slhlab.slhdsa.sizes import fors_calls, xmss_calls
from slhlab.targets.firmware.expected import Expected
from slhlab.targets.firmware.machine import DONE, PATIENCE, REACHED, SIGHTED, Machine, Tape
from slhlab.targets.inputs import TraceInput
from slhlab.targets.program import INLINED
from slhlab.targets.window import FIRST_CHAINS, Window

MOST_CYCLES = 1 << 24
"""In a window."""

_CHAINS = 1  # in the window first-chains. A specific test keeps about 1 GB of sums for each
_LATEST_FUNCTION = 1 << 29
_NEVER = 1 << 62
_PRF_TYPES = {AddressType.FORS_TREE: AddressType.FORS_PRF, AddressType.WOTS_HASH: AddressType.WOTS_PRF}


class Lost(ToolError):
    """The signer does not write what was expected. That may be because too little was."""


@dataclass
class Call:
    """Its output is first whole in RAM at cycle `end`, by the store at `pc`, and copied until `settled`."""

    function: str
    address: Address | None
    end: int
    settled: int
    pc: int = 0
    rank: int = 0
    """Its place among the expected outputs."""


@dataclass
class Run:
    """Cycles count from the command that loads the key. The tape holds those from `begin` up to `end`."""

    expected: Expected
    begin: int = _NEVER
    end: int = _NEVER
    sign_at: int = _NEVER
    calls: list[Call] = field(default_factory=list)
    shortest: int = _NEVER
    """The fewest cycles from one new output to the next: about one hash."""


class _Frames:
    """Follows the calls of a function: from its entry until it is back at the caller, on the same stack."""

    def __init__(self, machine: Machine, entries: list[int]) -> None:
        self._machine, self._entries = machine, entries
        self.returns_to: tuple[int, int] | None = None
        for entry in entries:
            machine.mark(entry)

    def changed(self) -> bool:
        machine = self._machine
        if not self.returns_to and machine.pc in self._entries:
            self.returns_to = machine.ra, machine.sp
            machine.mark(machine.ra)
        elif self.returns_to == (machine.pc, machine.sp):
            self.returns_to = None
        else:
            return False
        return True


class Tracer:
    """`prf` names the function whose calls are the PRF's, where their outputs are never written.

    The outputs of a signer that is not `standard` are unknown. Without `prf`, its first PRF call ends
    when the first FORS secret lies in the signature.
    """

    def __init__(
        self, machine: Machine, params: Params, window: Window, prf: str | None, standard: bool = True
    ) -> None:
        self.name, self.program, self.params, self.window = machine.name, machine.program, params, window
        self.machine, self.tape, self.prf, self.standard = machine, Tape(MOST_CYCLES), prf, standard
        kind, _, argument = window.name.replace("first-prf", "prf:1").partition(":")
        self.prfs = int(argument) if kind == "prf" else 0
        self._function = argument if kind == "function" else ""
        self._entries = [self.program.entries(each) if each else [] for each in (prf, self._function)]

    def run(
        self,
        given: TraceInput,
        count: int,
        tail: int = 0,
        linger: bool = False,
        tape: Tape | None = None,
        skipped: int = 0,
    ) -> Run:
        """Look out for `count` outputs. A window of PRF calls ends `tail` cycles after the last.

        With `linger`, calls are found until one of the PRF has ended after the window. The window
        first-chains begins with the first end of a chain after `skipped` PRF calls of WOTS+.
        """
        machine, window, tape = self.machine, self.window, tape or self.tape
        if chains := window == FIRST_CHAINS:
            count = 2 + fors_calls(self.params) + xmss_calls(self.params)
        run, last_prf = Run(Expected(self.params, given, count if self.standard else 0)), self.prfs
        machine.restart([output.value for output in run.expected.outputs])
        prf, function = (_Frames(machine, entries) for entries in self._entries)
        finder = Finder(run, bool(self.prf))
        machine.load_key(self.params, given.key_load)
        alive, by_signature = 0, not (self.standard or self.prf)
        linger &= not by_signature
        if window.name == "key-load":
            run.begin = 0
        while (now := machine.cycle) < run.end or (linger and finder.last_prf <= run.end):
            recording = run.begin <= now < run.end
            if now >= alive + PATIENCE:
                raise self.lost(run)
            if recording and now - run.begin >= tape.length:
                raise (
                    self.lost(run)
                    if self.prfs and (by_signature or 2 * (now - alive) > tape.length)
                    else too_long(window, self.name)
                )
            if self._function and run.begin > now > _LATEST_FUNCTION:
                raise self._never_entered(self._function, f"in its first {_LATEST_FUNCTION:,} cycles")
            edges = (run.begin, run.end, run.begin + tape.length, alive + PATIENCE)
            limit = min(edge for edge in edges if edge > now) - now
            stop = machine.run(limit, tape if recording else None, now - run.begin)
            now, prfs = machine.cycle, finder.prfs
            if stop & SIGHTED and machine.sighted >= len(run.expected.outputs):
                finder.returned(alive := now)
            elif stop & SIGHTED and finder.sight(
                machine.sighted, now, machine.sighted_by, bool(prf.returns_to)
            ):
                alive = now
                if self.prf and len(finder.seen) > 64 and not finder.prfs and not prf.returns_to:
                    raise self._never_entered(self.prf, "although it derives secrets")
                if chains and run.begin == _NEVER and finder.ends_a_chain(machine.sighted, skipped):
                    run.begin, last_prf = now, finder.prfs + _CHAINS + 1
                    del run.calls[:-1]  # so that the window's calls are numbered alike in every run
            if stop & REACHED:
                if prf.changed() and not prf.returns_to:
                    finder.returned(alive := now)
                if run.end == _NEVER and function.changed():
                    run.begin, run.end = (now, _NEVER) if function.returns_to else (run.begin, now)
            if prfs < finder.prfs == last_prf:
                run.end = now + tail
            if stop & DONE and run.sign_at == _NEVER:
                run.sign_at = alive = now
                if window.name == "key-load" or run.end <= now:
                    run.end = min(run.end, now)
                    return run
                machine.sign(self.params, given.message, given.opt_rand)
                if by_signature:
                    machine.watch_signature(self.params.n, self.params.n)
                if not (self._function or chains):
                    run.begin, run.end = now + window.start, now + window.stop if window.stop else _NEVER
            elif stop & DONE:
                self._ended(run, finder.prfs)
                break
        if self.standard and finder.prfs and 0 not in finder.seen:
            raise self.lost(run)
        return run

    def _ended(self, run: Run, prfs: int) -> None:
        cycles = self.machine.cycle - run.sign_at
        if not prfs:
            raise self.lost(run)
        if self._function and run.begin == _NEVER:
            raise self._never_entered(self._function, "while it signs")
        if run.end > self.machine.cycle:
            raise InputError(
                f"the window {self.window} reaches past the signature, which has {prfs:,} PRF calls "
                f"in {cycles:,} cycles"
            )

    def _never_entered(self, function: str, when: str) -> InputError:
        return InputError(f"{self.name} never enters {function} {when}. {INLINED}")

    def lost(self, run: Run) -> Lost:
        found, where = {call.function for call in run.calls}, self.machine.where()
        if run.sign_at == _NEVER:
            return Lost(f"{self.name} hangs {where}, while it loads the key")
        if not self.standard:
            cause = "the lab cannot tell where its first PRF call ends: name that function with `prf`"
        elif "PRF_msg" not in found:
            cause = (
                f"it does not write the reference's R. Is it {self.params.label}, does it use the loaded key "
                "and opt_rand, and does it sign the message as it is, with no context in front?"
            )
        elif "PRF" not in found and not self.prf:
            cause = (
                f"it writes the right R, but none of the reference's PRF outputs. Is it {self.params.label}? "
                "If it is masked, name its PRF function with `prf` in the target file. If it derives its "
                'secrets in another way, write derivation = "own"'
            )
        else:
            cause = f"after {len(run.calls):,} hash calls it writes no more of the reference's values"
        return Lost(f"{self.name} gets no verdict, since {cause} (It was last {where}.)")


def too_long(window: Window, name: str) -> InputError:
    return InputError(
        f"the window {window} on {name} has more than {MOST_CYCLES:,} cycles: choose a shorter one"
    )


class Finder:
    """Tells the calls from the copies that are made of their outputs."""

    def __init__(self, run: Run, masked: bool) -> None:
        self._run, self._masked = run, masked
        self.seen: set[int] = set()
        self.prfs = self.last_prf = 0
        self._fors_prfs: int | None = None  # once the FORS public key is known
        self._stores: set[int] = set()
        self._address: Address | None = None  # of a masked call that has not returned yet

    def sight(self, rank: int, now: int, pc: int, in_prf: bool) -> bool:
        """Returns whether the value is new."""
        run, new = self._run, rank not in self.seen
        function, address, _ = run.expected.outputs[rank]
        last = run.calls[-1] if run.calls else None
        gap = now - (last.end if last else run.sign_at)
        self.seen.add(rank)
        if new and address and address.type == AddressType.FORS_ROOTS:
            self._fors_prfs = self.prfs
        if self._masked and new and address and function in ("PRF", "F"):
            self._name_the_prf(address, in_prf)
        if self._masked and (in_prf or function == "PRF"):
            return new
        # A value that is computed again comes from the same store as new ones, and takes about as long.
        if new or (pc in self._stores and 2 * gap > run.shortest):
            if new:
                self._stores.add(pc)
                run.shortest = min(run.shortest, gap)
            self._add(Call(function, address, now, now, pc, rank))
        elif last and last.rank == rank and 4 * gap < run.shortest:
            last.settled = now
        return new

    def ends_a_chain(self, rank: int, skipped: int) -> bool:
        """Whether this output is the last of a WOTS+ chain that follows `skipped` others."""
        address = self._run.expected.outputs[rank].address
        is_last = bool(address and address.type == AddressType.WOTS_HASH and address.position == W - 2)
        return is_last and self._fors_prfs is not None and self.prfs > self._fors_prfs + skipped

    def returned(self, now: int) -> None:
        run = self._run
        if run.shortest == _NEVER:
            run.shortest = now - run.sign_at
        self._add(Call("PRF", self._address, now, now, rank=-1))
        self._address = None

    def _add(self, call: Call) -> None:
        self._run.calls.append(call)
        if call.function == "PRF":
            self.prfs, self.last_prf = self.prfs + 1, call.end

    def _name_the_prf(self, address: Address, under_way: bool) -> None:
        """A masked call has the address of the first value that comes of it."""
        if address.type in _PRF_TYPES:
            position = address.position if address.type == AddressType.FORS_TREE else 0
            address = address._replace(type=_PRF_TYPES[AddressType(address.type)], position=position)
        calls = self._run.calls
        if under_way:
            self._address = self._address or address
        elif self.prfs:
            call = calls[bisect_right(calls, self.last_prf, key=lambda each: each.end) - 1]
            call.address = call.address or address
