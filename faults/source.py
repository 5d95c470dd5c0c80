"""What a sweep asks of a source of faults, and the source that a target's own injector makes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Protocol

from slhlab._files import write_bytes
from slhlab.errors import InputError
from slhlab.faults.grading import Grade, Outcome
from slhlab.faults.host_part import UnitHost, calls_to_strike, completed
from slhlab.faults.releases import ReleaseGrader
from slhlab.slhdsa import PublicKey, get_params
from slhlab.slhdsa.keyfiles import encode_key
from slhlab.targets.faulting import (
    Disturbed,
    Ending,
    Faults,
    FaultSpec,
    FirmwareLine,
    Injector,
    Judge,
    Request,
    Survey,
    SweepingInjector,
)
from slhlab.targets.target import Target

_SIGNING = ("sign", "load", "prf", "start")


@dataclass(frozen=True)
class Injection:
    """One run with a fault, and its grade.

    Attributes:
        fault, place: The fault as text, and where it struck.
        group: The register, net or kind of hash call that it belongs to.
        grade: What it led to.
        firmware: The source line that it struck, if there is one.
        replay: The text that repeats it, where that is not `fault`.
    """

    fault: str
    place: str
    group: str
    grade: Grade
    firmware: FirmwareLine | None = None
    replay: str = field(default="", compare=False)
    late_alarm: bool = False


@dataclass(frozen=True)
class Replay:
    """One injection, with all that is needed to check its grade elsewhere.

    Attributes:
        injection: The fault and its grade.
        key: The public key, or None where nothing is signed.
        message: The message as a user would pass it, and not yet M'.
        fault_free, output: The signature without the fault, and what was released with it.
    """

    injection: Injection
    key: PublicKey | None = None
    message: bytes = b""
    fault_free: bytes = b""
    output: bytes | None = None

    def save(self, folder: Path | str) -> None:
        """Write pk.pem, message.bin, fault-free.sig and, if anything was released, faulty.sig.

        Files of those names are replaced only if they are an earlier replay's.
        """
        if self.key is None:
            raise InputError("this design makes no signature to save")
        folder = Path(folder)
        if not (folder / "fault-free.sig").exists():
            for name in ("pk.pem", "message.bin", "faulty.sig"):
                if (folder / name).exists():
                    raise InputError(f"{folder / name} exists, and is not a replay's: choose another folder")
        folder.mkdir(parents=True, exist_ok=True)
        write_bytes(folder / "fault-free.sig", self.fault_free)
        write_bytes(folder / "pk.pem", encode_key(self.key))
        write_bytes(folder / "message.bin", self.message)
        if self.output is None:
            (folder / "faulty.sig").unlink(missing_ok=True)
        else:
            write_bytes(folder / "faulty.sig", self.output)


class GradedInjector(Protocol):
    """One worker's target. The faults of an injection follow from the source and its number alone."""

    def survey(self) -> Survey: ...

    def replay(self, number: int) -> Replay: ...

    def injections(self, numbers: Sequence[int], advance: Callable[[int], None]) -> Iterator[Injection]:
        for number in numbers:
            yield self.replay(number).injection
            advance(1)

    def inject_text(self, faults: Sequence[str]) -> Replay:
        """Make one run with these faults, written as for `slhlab faults inject --fault`."""


class FaultSource(Protocol):
    """The faults of one countermeasure, which `sweep` takes. It can be pickled and sent to workers."""

    @property
    def countermeasure(self) -> str: ...

    @property
    def exhaustive(self) -> bool: ...

    @property
    def simulated(self) -> bool:
        """If not, the sweep opens one injector and uses one worker."""

    def settings(self) -> Mapping[str, Any]:
        """Whatever else decides the results, as JSON values, `level` among them."""

    def seconds_each(self) -> float: ...

    def open(self) -> AbstractContextManager[GradedInjector]:
        """Return a context manager that opens a `GradedInjector`."""


@dataclass(frozen=True)
class TargetSource:
    """The faults that a target's capability injects. By default the request follows from the seed."""

    target: Target
    faults: Faults
    spec: FaultSpec
    request: Request | None = None

    @property
    def countermeasure(self) -> str:
        return self.spec.countermeasure

    @property
    def exhaustive(self) -> bool:
        return self.spec.exhaustive

    @property
    def simulated(self) -> bool:
        return self.faults.simulated

    def settings(self) -> dict[str, Any]:
        target, own = self.target, self.faults.settings(self.spec)
        hashes = {name: value for name, value in target.identity().items() if name != "riscv_gcc"}
        file = {"target_file": str(target.file)} if target.file else {}
        return {"level": None, "target": target.name, **file, **hashes, **own}

    def seconds_each(self) -> float:
        return self.faults.seconds_each(self.spec)

    @contextmanager
    def open(self) -> Iterator["Grading"]:
        spec = self.spec
        if not (request := self.request):
            request = Request.from_seed(spec.params or get_params("shake-128f"), spec.seed)
            request = replace(request, message=request.message[: self.faults.message_bytes])
        if self.faults.is_a_unit:
            request = replace(request, calls=calls_to_strike(request))
        with closing(self.faults.injector(spec, request)) as injector:
            yield Grading(injector, request, spec.operation)


class Grading(GradedInjector):
    """Grades what a target's injector saw."""

    def __init__(self, injector: Injector, request: Request, operation: str) -> None:
        self.injector, self._request, self._operation, self._own = injector, request, operation, None
        if isinstance(injector, SweepingInjector):
            self._request, self._own = injector.signed()
        if request.calls or not isinstance(injector, SweepingInjector):
            self._operation = self.survey().operation
        # Faults in a comparison lead to the same few outputs again and again.
        self._grade = lru_cache(512)(self._grade_afresh)

    @cached_property
    def _survey(self) -> Survey:
        return self.injector.survey()

    def survey(self) -> Survey:
        return self._survey

    def replay(self, number: int) -> Replay:
        return self.graded(self.injector.inject(number))

    def injections(self, numbers: Sequence[int], advance: Callable[[int], None]) -> Iterator[Injection]:
        return (self.graded(run).injection for run in self.injector.inject_many(numbers, advance))

    def inject_text(self, faults: Sequence[str]) -> Replay:
        return self.graded(self.injector.inject_text(faults))

    def graded(self, run: Disturbed) -> Replay:
        output, grade = self._whole(run)
        injection = Injection(*run[:3], grade, run.firmware, late_alarm=run.late_alarm)
        request, injector = self._request, self.injector
        if (
            offered := injector.offered(run)
            if isinstance(injector, SweepingInjector)
            else self._survey.offered
        ):
            return Replay(injection, request.key.public_key, *offered)
        if self._operation not in _SIGNING:
            return Replay(injection)
        output = None if grade.outcome is Outcome.DETECTED else output
        return Replay(
            injection, request.key.public_key, request.plain_message, self._grader.fault_free, output
        )

    def _whole(self, run: Disturbed) -> tuple[bytes | None, Grade]:
        """The output, with the host's part of the signature if it has one, and its grade."""
        output = run.output
        if output and run.call:
            signature = self._host.sign(run.call.address, output)
            return signature, self._host.grade(run.call, output, signature)
        if output and self._operation == "start" and run.ending == "released":
            output = completed(self._request, self._grader.fault_free, output)
        return output, self._grade(run.ending, output, run.exposed)

    @cached_property
    def _host(self) -> UnitHost:
        return UnitHost(self._request, self._grader)

    @cached_property
    def _grader(self) -> ReleaseGrader:
        return ReleaseGrader(self._request, self._own)

    def _grade_afresh(self, ending: Ending, output: bytes | None, exposed: bytes) -> Grade:
        if self._operation == "keygen":
            return self._grader.grade_key(output or b"", ending, exposed)
        if self._operation not in _SIGNING:
            return Grade(Outcome(ending))
        return self._grader.grade(output, ending, exposed)

    def judge(self) -> Judge:
        """For a sweep that counts grades, and so has no use for the details of each reused key."""
        return Judge(
            lambda *seen: replace(self._grade_afresh(*seen), reuse=None),
            self._grader.notable(),
            lambda run: self._whole(run)[1],
        )
