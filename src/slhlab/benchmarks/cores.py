"""Times the example signer on the Cortex-M4 core, beside Unicorn on the same program in the same run."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from slhlab.benchmarks.host import measure_u
from slhlab.benchmarks.own import PeerRow, timed
from slhlab.capture import Experiment, Schedule
from slhlab.errors import ToolError
from slhlab.evaluate.timing import TimingCheck
from slhlab.faults import make_sources
from slhlab.faults.source import Grading
from slhlab.runner.workers import Execution
from slhlab.sim.cores.image import PAGE
from slhlab.sim.tools import CXX
from slhlab.targets.faulting import SweepingInjector
from slhlab.targets.firmware import signer
from slhlab.targets.firmware.core import CoreFirmware
from slhlab.targets.firmware.core_machine import CoreMachine
from slhlab.targets.firmware.machine import DONE, Tape
from slhlab.targets.inputs import TraceInput
from slhlab.targets.soc.regmap import source_folder

_NOT_INSTALLED = 3
_TAPE = 1 << 22
_HOOKED_SECONDS = 3

# Unicorn is under the GPL, so it only ever runs in an interpreter of its own.
_PEER = f"""
import ctypes, json, sys, time
try:
    import unicorn
    from unicorn import arm_const as arm
    from unicorn.unicorn_py3.unicorn import uclib
except ImportError:
    sys.exit({_NOT_INSTALLED})
job = json.load(sys.stdin)
names = [getattr(arm, f"UC_ARM_REG_R{{i}}") for i in range(15)]
core = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB, arm.UC_CPU_ARM_CORTEX_M4)
for address, size, data in job["memory"]:
    core.mem_map(address, size)
    core.mem_write(address, bytes.fromhex(data))
core.reg_write_batch(list(zip(names, job["registers"])))
class Hook(ctypes.Structure):
    _fields_ = [("read", ctypes.c_void_p), ("registers", ctypes.c_int * 15),
                ("counts", ctypes.c_uint64 * 2), ("before", ctypes.c_uint32 * 15)]
hook = Hook(ctypes.cast(uclib.uc_reg_read_batch, ctypes.c_void_p), (ctypes.c_int * 15)(*names))
if job["hook"]:
    uclib.uc_hook_add(core._uch, ctypes.byref(ctypes.c_size_t()), unicorn.UC_HOOK_CODE,
                      ctypes.CDLL(job["hook"]).sample, ctypes.byref(hook), 1, 0)
began = time.process_time()
core.emu_start(job["pc"] + 1, job["exit"], timeout={_HOOKED_SECONDS * 10**6} * bool(job["hook"]))
seconds, signature = time.process_time() - began, core.mem_read(job["registers"][0], job["bytes"])
print(json.dumps([seconds, hook.counts[0], signature.hex()]))
"""


def _begin(machine: CoreMachine, given: TraceInput) -> None:
    signer.load(machine, machine.system.params, given)
    machine.sign(machine.system.params, given.message, given.opt_rand)


def unicorn(machine: CoreMachine, hook: Path | None = None) -> tuple[float, int, bytes] | None:
    """Carry on the call that `machine` has begun. Return its time in U, the hook's count and its output."""
    image, registers = machine.cpu.image, machine.cpu.registers
    memory = [
        (
            each.address,
            -(-each.size // PAGE) * PAGE,
            machine.read(each.address, each.size).rstrip(b"\0").hex(),
        )
        for each in image.segments
    ]
    job = {"memory": memory, "registers": registers.r[:15], "pc": registers.pc, "exit": image.exit}
    job |= {"hook": hook and str(hook), "bytes": machine.system.params.sig_bytes}
    done = subprocess.run(
        [sys.executable, "-c", _PEER], input=json.dumps(job), capture_output=True, text=True
    )
    if done.returncode == _NOT_INSTALLED:
        return None
    if done.returncode:
        raise ToolError(f"Unicorn failed: {done.stderr.strip().rpartition(chr(10))[2]}")
    seconds, count, signature = json.loads(done.stdout)
    return seconds / measure_u(), count, bytes.fromhex(signature)


def _row(work: str, ours: float, peer: str, theirs: float | None) -> PeerRow:
    return PeerRow(work, ours, peer, theirs, ours / theirs) if theirs else PeerRow(work, ours)


def _skips(file: Path) -> PeerRow:
    """Every skip of some hash calls in a row, with their grading, after the sweep's set-up."""
    (source,) = make_sources(None, ["none"], target=file, exhaustive=True, window="100000000:101000000")
    with source.open() as grading:
        assert isinstance(grading, Grading) and isinstance(grading.injector, SweepingInjector)
        injector = grading.injector
        account = injector.prepare(grading.judge())
        cost, _ = timed(lambda: injector.sweep(range(account.shards[-1].stop), lambda _: None), 1)
    return PeerRow("skips, accounted for", account.faults / cost)


def bench_cores(file: Path | None = None) -> list[PeerRow]:
    """`file` is a target file for a Cortex-M4. Builds are not timed."""
    experiment = Experiment(file := file or source_folder("examples") / "firmware/cortex-m4.toml")
    target, given, tape = experiment.subject, Schedule(experiment)[0], Tape(_TAPE)
    assert isinstance(target, CoreFirmware)
    machine = target.machine()

    def plain() -> int:
        _begin(machine, given)
        machine.hurry(1 << 50)
        return int(machine.cpu.port.instructions)

    def sampled() -> None:
        _begin(machine, given)
        while not machine.run(tape.length, tape) & DONE:
            pass

    (cost, instructions), (with_samples, _) = timed(plain, 1), timed(sampled, 1)
    signature = machine.signature(target.params.sig_bytes)
    _begin(machine, given)
    with tempfile.TemporaryDirectory() as folder:
        hook = Path(folder) / "hook.so"
        CXX.run(
            "-O2",
            "-march=native",
            "-shared",
            "-fPIC",
            Path(__file__).with_name("unicorn_hook.cpp"),
            "-o",
            hook,
        )
        bare, hooked = unicorn(machine), unicorn(machine, hook)
        TimingCheck(experiment).plan()
        timing, _ = timed(
            lambda: TimingCheck(experiment).run(Path(folder) / "timing", Execution(workers=1)), 1
        )
    if bare and bare[2] != signature:
        raise ToolError("Unicorn makes another signature, so the times do not compare")
    return [
        _row("a signature, instructions", instructions / cost, "Unicorn", bare and instructions / bare[0]),
        _row("with samples", instructions / with_samples, "with a C hook", hooked and hooked[1] / hooked[0]),
        PeerRow(f"the default timing check, in {timing:,.0f} U: instructions", instructions / timing),
        _skips(file),
    ]
