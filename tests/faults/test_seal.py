"""The builds that sign twice: their seal, their self-test, and the faults that each of those stops."""

import hashlib
import shutil
import struct
from itertools import product

import numpy as np
import pytest
from faults.fault_support import SMALLEST, SOC_SET, inject_all, soc_source, tally, varied
from targets.soc.sim_support import assemble

from slhlab import ToolError, slhdsa
from slhlab.faults import Request
from slhlab.faults.grading import Outcome
from slhlab.sim import Signer
from slhlab.targets.inputs import SPLIT_BYTES, KeyLoad
from slhlab.targets.soc import mailbox
from slhlab.targets.soc.booted import BootedSoc
from slhlab.targets.soc.design import Design
from slhlab.targets.soc.faults.upsets import Stopped, Trials, Upset
from slhlab.targets.soc.machine import Probes, Soc
from slhlab.targets.soc.program import Program
from slhlab.targets.soc.regmap import MAP

long = pytest.mark.long
SEALED = Design("accel", countermeasure="recompute")
KEY = Request.from_seed(slhdsa.get_params(SOC_SET), 0).key
SHARES = KeyLoad.split("accel", KEY.sk_seed, KEY.sk_prf, KEY.pk_seed, KEY.pk_root, bytes(SPLIT_BYTES))
FLOW = ("u_cpu.*pc_q", "u_cpu.instr_q")
VOUCH = f"{MAP.IO_BASE - 2**32 + 4 * MAP.REG_VOUCH}(zero)"


def without_the_seal(folder):
    """The same firmware, but on the plain SoC: `Design.sealed` goes by the file's name."""
    firmware = shutil.copytree(SEALED.firmware_folder, folder / "firmware")
    (firmware / "guard/release.S").rename(firmware / "guard/unsealed.S")
    return firmware


def cut_short(source, window, cycles):
    """Every fault in `window`. A run that goes on for `cycles` after it is graded as it stands, as a hang."""
    with varied(source, window=window, exhaustive=True).open() as injector:
        injector.injector.trials.limit = injector.injector.window.stop + cycles
        return tally([injector.replay(each).injection for each in range(injector.survey().population)])


@pytest.mark.parametrize(
    ("program", "stored"),
    [
        ("sw a1, 0(a0)", 0x1234),  # not sealed yet
        (f"sw a1, {VOUCH}; sw a1, 0(a0)", 0x1234),
        (f"sw a1, {VOUCH}; sw a1, -4(a0); sw a1, 0(a0)", 0x1234),
        (f"sw zero, {VOUCH}; sw zero, 0(a0)", 0),
        (f"sw zero, {VOUCH}; sw a1, 0(a0)", None),
        (f"sw a1, {VOUCH}; sb a1, 0(a0)", None),
        (f"sw a1, {VOUCH}; sw a1, 4(a0); sw a1, 0(a0)", None),
        (f"sw a1, {VOUCH}; xori a1, a1, -2048; sw a1, 0(a0)", None),
    ],
)
def test_the_core_stores_to_the_mailbox_only_what_it_has_just_vouched_for(tmp_path, program, stored):
    soc = Soc(SEALED)
    soc.write(MAP.MAILBOX_BASE, b"\xff" * 4)
    soc.load(Program.read(assemble(tmp_path, f"li a0, {MAP.MAILBOX_BASE}; li a1, 0x1234; {program}; ebreak")))
    soc.run(100)
    expected = (MAP.HALT_BAD_ADDRESS, 2**32 - 1) if stored is None else (MAP.HALT_EBREAK, stored)
    assert (soc.halt, int.from_bytes(soc.read(MAP.MAILBOX_BASE, 4), "little")) == expected


@pytest.mark.parametrize("bit", [0, 1])
def test_a_flip_does_not_break_the_seal(tmp_path, bit):
    soc = Soc(SEALED)
    delay = "li a2, 20; 1: addi a2, a2, -1; bnez a2, 1b"
    soc.load(
        Program.read(assemble(tmp_path, f"sw zero, {VOUCH}; {delay}; li a0, 0x30000; sw a0, 0(a0); ebreak"))
    )
    for each in (bit, 1 - bit):
        soc.run(10)
        soc.register("g_seal.u_seal.sealed_q").data[0] ^= 1 << each
    soc.run(100)
    assert soc.halt == MAP.HALT_BAD_ADDRESS


@pytest.mark.parametrize("sealed", [True, False])
def test_a_pointer_that_strays_into_the_mailbox_takes_no_word_of_sk_seed_there(tmp_path, sealed):
    """In the first PRF call of `cpu`, one flip of bit 15 turns an address on the stack into the host's."""
    firmware = None if sealed else without_the_seal(tmp_path)
    soc = BootedSoc(Design("cpu", firmware=firmware, countermeasure="recompute"))
    soc.command(mailbox.load_key(KEY.params, SHARES))
    mailbox.post(soc, mailbox.sign(KEY.params, b"m", KEY.pk_seed))
    waiting, probes = soc.save(), Probes(events=[])
    soc.step(10**6, probes, start=True, until_prf=True)
    soc.restore(waiting)
    soc.step(int(probes.events[-1]["cycle"][-2]), start=True)

    registers, leaks = soc.register("u_cpu.u_regfile.x_q"), 0
    for _ in range(60):
        here = soc.save()
        for x in [x for x in range(32) if MAP.MAILBOX_BASE - 0x4000 <= registers.value(x) < MAP.MAILBOX_BASE]:
            registers.data[4 * x + 1] ^= 0x80
            soc.run(500)
            seen = soc.read(MAP.MAILBOX_BASE + 0x4000, 0x4000)
            leaks += any(KEY.sk_seed[at : at + 4] in seen for at in range(0, 16, 4))
            soc.restore(here)
        soc.run(10)
    assert (leaks == 0) == sealed


@long
@pytest.mark.parametrize("sealed", [True, False])
def test_no_fault_while_the_core_handles_sk_seed_hands_it_to_the_host(tmp_path, sealed):
    source = soc_source(
        SMALLEST, "shuffled", target="cpu", sites=("u_cpu.*", "u_ram.*"), models=("flip", "skip")
    )
    source = varied(source, None if sealed else without_the_seal(tmp_path))
    with source.open() as injector:
        start = injector.injector.survey().windows["FORS"].start
    counts = cut_short(source, f"{start}:{start + 700}", 3000)
    print(counts)
    assert (counts["secret"] == 0) == sealed


@long
@pytest.mark.parametrize("after", ["auto", None])
def test_no_fault_in_the_decision_of_cpu_releases_anything_exploitable(after):
    source = soc_source(SMALLEST, "recompute", target="cpu", models=("flip", "skip"), after=after)
    counts = cut_short(source, "decision", 3000)
    print(counts)
    assert (counts["exploitable"], counts["secret"]) == (0, 0)


@pytest.mark.parametrize("cycles", [200, pytest.param(None, marks=long)])
def test_no_jump_releases_what_both_passes_of_shuffled_have_signed_wrongly(cycles):
    """After a fault in the FORS key, the two signatures agree, and only the results behind them differ."""
    with soc_source(SMALLEST, "shuffled").open() as injector:
        events = injector.injector.trials.events
        fors_key = next(each for each in events if each["begins"] and each["adrs"][3] == 4)
    after = f"flip:cycle={fors_key['cycle']},register=g_hash.u_hash.u_address.index_q,bit=30"
    source = soc_source(
        SMALLEST, "shuffled", after=after, sites=("u_cpu.decode_pc_q",), models=("flip", "skip")
    )
    with source.open() as injector:
        trials = injector.injector.trials
        trials.stop_at(start := int(trials.events["cycle"][-1]))
        size = slhdsa.get_params(SMALLEST).sig_bytes
        drafts = [trials.soc.read(at, size + 48) for at in (MAP.GUARD_FIRST_DRAFT, MAP.GUARD_SECOND_DRAFT)]
    assert drafts[0][:size] == drafts[1][:size] and drafts[0] != drafts[1]
    window = f"{start}:{start + cycles}" if cycles else "decision"
    counts = cut_short(source if cycles else varied(source, sites=FLOW), window, 3000)
    print(counts)
    assert (counts["exploitable"], counts["secret"]) == (0, 0) and counts["detected"] > 1000


def test_the_self_test_is_a_place_of_its_own():
    with soc_source(SOC_SET, "recompute").open() as injector:
        survey = injector.survey()
        assert survey.places[-3:] == ["layer 1", "self-test", "decision"]
        assert 0 < survey.windows["self-test"].stop - int(injector.injector.trials.events["cycle"][-1]) < 100
        assert len(survey.windows["self-test"]) > 48 * 24  # its hashes


def test_the_decision_is_found_however_long_a_faulty_draft_takes_to_verify():
    windows = []
    for bit in range(24, 31):
        after = f"flip:cycle=1808,register=g_hash.u_hash.u_address.index_q,bit={bit}"
        with soc_source(SMALLEST, "recompute", after=after, window="decision").open() as injector:
            windows.append(injector.injector.window)
    assert len({each.start for each in windows}) > 1 and len({len(each) for each in windows}) == 1


def known_answer():
    """As in guard/self_test.c. Also returns the outputs of each hash function."""
    value = struct.pack("<16I", *(pow(0x9E3779B9, 2 << i, 1 << 32) for i in range(16)))
    outputs = {"shake_256": [], "sha256": [], "sha512": []}
    for name in list(outputs) * 16:
        hashed = hashlib.new(name, value)
        outputs[name].append(hashed.digest() if hashed.digest_size else hashed.digest(64))
        value = outputs[name][-1] + value[len(outputs[name][-1]) :]
    seed = bytes(a ^ b ^ c for a, b, c in zip(value[16:32], value[32:48], value[48:], strict=True))
    value, ones = value[:16], 2**32 - 1
    for address in ((255, 0, ones, ones, 4, ones >> 8, 255, ones), (0, 0, 0, 0, 3, 0, 0, 0)):
        value = hashlib.shake_256(seed + struct.pack(">8I", *address) + value).digest(16)
    return int.from_bytes(value[:4], "little"), outputs


def test_the_known_answer_is_that_of_hashlib_and_moves_every_bit_of_each_output():
    answer, outputs = known_answer()
    assert f"KNOWN_ANSWER {answer:#010x}u" in (SEALED.firmware_folder / "guard/self_test.c").read_text()
    for values in outputs.values():
        bits = np.unpackbits(np.array([list(value) for value in values], np.uint8), axis=1)
        assert bits.any(axis=0).all() and not bits.all(axis=0).any()


def stuck(target, countermeasure, params, sites, count=None):
    source = soc_source(params, countermeasure, target=target, models=("stuck0", "stuck1"), sites=sites)
    return tally(inject_all(varied(source, window="0:1"), count))


def test_a_stuck_bit_in_the_address_or_the_tap_is_caught():
    sites = ("*layer_q", "*height_q", "*u_hash.type_q", "*u_hash.tap_*")
    counts = stuck("accel", "recompute", SOC_SET, sites)
    assert (counts["changed"], counts["exploitable"]) == (0, 0) and counts["detected"] > 40
    assert stuck("accel", "verify", SOC_SET, sites[:1])["exploitable"] > 0


@pytest.mark.parametrize("params", ["sha2:n=16,h=1,d=1,a=1,k=1", "shake:n=16,h=1,d=1,a=4,k=35"])
def test_a_stuck_bit_that_only_the_message_hashes_meet_is_caught(params):
    """They use more than n bytes of a result. A wrong digest would reveal other FORS secrets."""
    with soc_source(params, "recompute").open() as injector:
        for model, bit in product(("stuck0", "stuck1"), (130, 137)):
            fault = f"{model}:cycle=0,register=g_hash.u_hash.u_result.result_q,bit={bit}"
            assert injector.inject_text([fault]).injection.grade.outcome is Outcome.DETECTED


@pytest.mark.parametrize("bit", [32 * x + x for x in range(1, 32)])
def test_a_stuck_bit_in_any_register_of_the_core_stops_the_release(bit, stuck_late):
    for model in ("stuck0", "stuck1"):
        assert stuck_late(model, bit) is not Outcome.HARMLESS


@pytest.fixture(scope="module")
def stuck_late():
    with soc_source(SMALLEST, "recompute").open() as injector:
        cycle = injector.injector.trials.events["cycle"][-8]  # in the verification
        yield (
            lambda model, bit: (
                injector.inject_text(
                    [f"{model}:cycle={cycle},register=u_cpu.u_regfile.x_q,bit={bit}"]
                ).injection.grade.outcome
            )
        )


@long
@pytest.mark.parametrize(
    ("target", "countermeasure", "params"),
    [
        ("accel", "recompute", SOC_SET),
        ("accel", "shuffled", SOC_SET.replace("shake", "sha2")),
        ("masked", "shuffled", SOC_SET),
    ],
)
def test_no_stuck_bit_releases_anything_exploitable(target, countermeasure, params):
    counts = stuck(target, countermeasure, params, ("*",), 1000)
    print(counts)
    assert (counts["exploitable"], counts["secret"]) == (0, 0)


@long
@pytest.mark.parametrize("countermeasure", ["none", "verify", "recompute", "shuffled"])
def test_a_keccak_loop_that_is_cut_short_is_caught_only_by_signing_twice(countermeasure):
    """A PRF call then runs two rounds. The signature reveals one such output, which is a way to SK.seed."""
    with soc_source(SMALLEST, countermeasure, target="cpu").open() as injector:
        grades = [injector.inject_text([each]).injection.grade for each in list(loop_exits(injector))]
    if countermeasure in ("none", "verify"):
        assert "two-round PRF output" in {grade.secret for grade in grades}
    else:
        assert [(grade.outcome, grade.secret) for grade in grades] == [(Outcome.DETECTED, "")] * 2


def loop_exits(injector):
    """Skips of the first branch back in the permutation, in each of the two FORS PRF calls."""
    trials = injector.injector.trials
    soc, events = trials.soc, trials.events
    permute = soc.firmware.symbol("permute")
    for start in events["cycle"][(events["begins"] != 0) & (events["adrs"][:, 3] == 6)][:2]:
        trials.stop_at(int(start))
        for cycle in range(int(start), int(start) + 5000):
            branches = soc.register("u_cpu.instr_q").value(0) & 0x7F == 0x63
            if branches and soc.register("u_cpu.valid_q").value(0) and permute <= soc.pc < permute + 128:
                yield f"skip:cycle={cycle}"
                break
            soc.run(1)


def test_a_fault_in_the_loaded_parameters_or_in_key_generation_is_caught():
    soc = BootedSoc(SEALED)
    soc.run(10_000)
    mailbox.post(soc, mailbox.load_key(KEY.params, SHARES))
    soc.step(40, start=True)
    soc.write(soc.firmware.symbol("signer") + 16, bytes([KEY.params.a - 1]))
    soc.step(10_000)
    with pytest.raises(ToolError, match="detected a fault"):
        soc.command(mailbox.sign(KEY.params, b"m", KEY.pk_seed))

    soc.command(mailbox.load_key(KEY.params, SHARES))
    mailbox.post(soc, [(MAP.MAILBOX_PK_ROOT, bytes(16)), *mailbox.keygen()])
    trials = Trials(soc, [MAP.MAILBOX_STATUS, MAP.MAILBOX_PK_ROOT], 10**6)
    trials.prepare()
    assert trials.undisturbed.words == MAP.STATUS_OK.to_bytes(4, "little") + KEY.pk_root[:4]
    index = soc.register("g_hash.u_hash.u_address.keypair_q").data.ctypes.data
    answer = trials.run([Upset(2000, index, None, 1, 0xFF, 0x80, False)])
    assert answer == (Stopped.ANSWERED, MAP.STATUS_FAULT.to_bytes(4, "little") + bytes(4))


@pytest.mark.parametrize(
    "target", ["accel", pytest.param("masked", marks=long), pytest.param("cpu", marks=long)]
)
def test_a_sealed_soc_makes_keys_signs_long_messages_and_verifies(target):
    signer, message = Signer(Design(target, countermeasure="shuffled")), bytes(2 * MAP.LIMIT_MESSAGE + 1)
    assert signer.keygen(SOC_SET, KEY.sk_seed, KEY.sk_prf, KEY.pk_seed)[0] == KEY
    signature, _ = signer.sign(KEY, message)
    assert signature == slhdsa.sign_internal(KEY, message, KEY.pk_seed)
    assert int.from_bytes(signer._soc.read(MAP.MAILBOX_SIGNATURE_BYTES, 4), "little") == len(signature)
    assert signer.verify(KEY.public_key, message, signature)[0]
