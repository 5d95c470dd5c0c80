"""The RTL's assertions: none fires while a target signs, and each fires on a fault planted for it."""

import random
import re
import shutil
import struct
import subprocess
from pathlib import Path

import pytest
from source_edits import replace_code

from slhlab import slhdsa
from slhlab.capture.instruments import sources
from slhlab.capture.instruments.script import Script
from slhlab.sim.tools import VERILATOR
from slhlab.targets.inputs import SPLIT_BYTES, KeyLoad
from slhlab.targets.soc import mailbox
from slhlab.targets.soc.design import TARGETS, Design, build_firmware
from slhlab.targets.soc.regmap import MAP

SHAKE, HYBRID = "shake:n=16,h=1,d=1,a=2,k=2", "sha2-keccak-prf:n=24,h=1,d=1,a=2,k=2"

# For each assertion, a module and an edit to it. FAULT is true only in the run that asks for that fault,
# so that one build serves them all.
FAULTS = {
    "one_round_a_cycle": ("keccak_unit", "round_q <= round_q + 1", "round_q <= round_q + (FAULT ? 23 : 1)"),
    "quiet_while_busy": ("hash_unit", "!keccak_busy", "(FAULT || !keccak_busy)"),
    "key_is_never_raw": ("keccak_unit", "!tweak_i && !keyed_i", "!tweak_i && (FAULT || !keyed_i)"),
    "key_gets_all_rounds": ("keccak_unit", "rounds_i : 0", "rounds_i : 5'(FAULT)"),
    "only_output_is_staged": ("keccak_unit", "{size_i[1], size_i", "{FAULT || size_i[1], size_i"),
    "sharing_is_used_once": ("keccak_unit", "round_q < 8", "round_q < 8 && !FAULT"),
    "key_meets_masks": ("keccak_trivium", "<= mute_i", "<= FAULT || mute_i"),
    "mask_has_one_user": ("keccak_unit", "[2:0] : 8'b0", "[2:0] : 8'(FAULT)"),
    "mask_is_replaced": ("keccak_masks", "|| used_i", "|| used_i && !FAULT"),
    "masks_cancel": ("keccak_state", "(s != 0 ? random_i", "(s != 0 && !(FAULT && s == 1) ? random_i"),
    "lane_changes_masks": (
        "keccak_state",
        "mask = {old[31:0], old[63:32]};",
        "mask = FAULT && s == 0 ? state[1600+64*i+:64] : {old[31:0], old[63:32]};",
    ),
    "key_survives": ("hash_key", "lane_q ^ mask", "lane_q ^ mask ^ 64'(FAULT)"),
    "result_is_kept": (
        "hash_result",
        "if (publish_q) result_q <=",
        "if (publish_q || FAULT) result_q <= FAULT ? ~result_q :",
    ),
    "hash_takes_fixed_time": ("keccak_unit", "round_q == 23", "round_q == (FAULT ? 24 : 23)"),
    "chain_never_waits": ("hash_unit", "last_step ? Finish", "last_step || FAULT ? Finish"),
    "write_is_kept": ("hash_unit", "!queued_q || pop", "!queued_q || pop || FAULT"),
    "keys_are_unreadable": (
        "hash_unit",
        ".rdata_o\n  );",
        ".rdata_o(word)\n  );\n  logic [31:0] word;\n  assign rdata_o = FAULT ? sk_seed[31:0] : word;",
    ),
    "sha2_sees_no_share": ("hash_unit", "KeyShares == 1 ?", "KeyShares == 1 || FAULT ?"),
    "word_waits_for_ready": ("hash_unit", "!sha2_busy", "(FAULT || !sha2_busy)"),
    "trigger_follows_count": ("soc_control", "cycles_q + 1 ==", "cycles_q + 40'(!FAULT) =="),
    "host_goes_first": ("soc_top", "? !host_req_q", "? !host_req_q || FAULT"),
    "request_is_held": ("cpu_core", "? ready_i", "? ready_i || FAULT"),
    "halt_is_final": ("cpu_core", "halt_o = halt_q", "halt_o = halt_q | 2'(FAULT)"),
    "no_step_is_skipped": (
        "cpu_muldiv",
        "done_o ? 0",
        "FAULT && low_q == 0 && step_q == 0 ? Sign : done_o ? 0",
    ),
    "only_agreed_words_pass": ("dual_gate", "word_o = reading_q[1]", "word_o = (reading_q[1] || FAULT)"),
    "alarm_is_final": (
        "dual_gate",
        "if (!rst_ni) alarm_q <= 1'b0",
        "if (!rst_ni || FAULT) alarm_q <= FAULT && !alarm_q",
    ),
    "second_keeps_offset": ("dual_top", "delay_q == 1", "delay_q == (FAULT ? 2 : 1)"),
    "wait_is_silent": ("cw305_sequencer", "if (fetch_o)", "if (fetch_o || FAULT && state_q == Wait)"),
    "answers_never_collide": ("cw305_sequencer", "&& !reading_q[0]", "&& (FAULT || !reading_q[0])"),
    "parity_marks_the_end": ("cw305_sequencer", "<= !parity_q", "<= !parity_q && !FAULT"),
}


def build(design, folder):
    files = [design.write_package(folder), *design.rtl_files(), *sources.top_files(design, folder)]
    files += [*design.rtl_folder.glob("dual/*.sv"), Path(__file__).with_name("assertion_bench.sv")]
    VERILATOR.run(
        *("--binary", "-j", "2", "--top-module", "bench", "-Wno-fatal"),
        *("-MAKEFLAGS", "OPT_FAST=-O1 OPT_GLOBAL=-O0"),
        *("--assert", "-DSLHLAB_ASSERT", f"-I{design.rtl_folder / 'soc'}"),
        *(f"-G{name}={value}" for name, value in design.parameters.items()),
        *files,
        cwd=folder,
    )
    return folder


def sign(folder, target, params, fault=0, masks=True):
    """Boot, load a key and sign. Returns the assertions that fired, and whether the host agrees."""
    rng, script = random.Random(1), Script()
    key = slhdsa.keygen(params, rng.randbytes(3 * slhdsa.get_params(params).n))
    parts = (key.sk_seed, key.sk_prf, key.pk_seed, key.pk_root)
    load = KeyLoad.split(target, *parts, rng.randbytes(SPLIT_BYTES), masks)
    script.post(build_firmware(Design(target)).pieces)
    script.boot()
    for request in (mailbox.load_key(key.params, load), mailbox.sign(key.params, b"message", key.pk_seed)):
        script.post(request)
        script.start(trigger_at=50)
        script.write(MAP.BOOT_IMAGE, bytes(800))  # the host and the core contend for the RAM
        script.finish(100_000 if fault else 10**8)
    signature = script.read(MAP.MAILBOX_SIGNATURE, key.params.sig_bytes)
    script.report()
    (folder / "script.hex").write_text(
        "".join(f"{word:x}\n" for (word,) in struct.iter_unpack("<I", bytes(script)))
    )

    command = [folder / "obj_dir" / "Vbench", f"+fault={fault}", "+verilator+error+limit+200"]
    output = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=600).stdout
    answers = b"".join(bytes.fromhex(word)[::-1] for word in re.findall(r"answer (\w{8})", output))
    fired = set(re.findall(r"Assertion failed in \S+\.(\w+):", output))
    return fired, answers[signature] == slhdsa.sign_internal(key, b"message", key.pk_seed)


@pytest.fixture(scope="module")
def breakable(tmp_path_factory):
    folder = tmp_path_factory.mktemp("assertions")
    rtl = shutil.copytree(Design("masked").rtl_folder, folder / "rtl")
    for number, (module, old, new) in enumerate(FAULTS.values(), 1):
        (path,) = rtl.glob(f"*/{module}.sv")
        circuit, define, assertions = path.read_text().partition("`ifdef SLHLAB_ASSERT")
        path.write_text(
            replace_code(circuit, old, new.replace("FAULT", f"(bench.fault == {number})"))
            + define
            + assertions
        )
    return build(Design("masked", rtl), folder)


@pytest.mark.parametrize(("params", "masks"), [(SHAKE, True), (SHAKE, False), (HYBRID, True)])
def test_none_fires_without_a_fault(breakable, params, masks):
    assert sign(breakable, "masked", params, masks=masks) == (set(), True)


@pytest.mark.parametrize("name", FAULTS)
def test_each_fires_on_its_fault(breakable, name):
    fired, _ = sign(breakable, "masked", HYBRID, fault=1 + list(FAULTS).index(name))
    assert name in fired


def test_every_assertion_has_a_fault():
    text = "".join(path.read_text() for path in Design("masked").rtl_folder.glob("*/*.sv"))
    assert sorted(re.findall(r"`ASSERT\((\w+)", text)) == sorted(FAULTS)


@pytest.mark.long
@pytest.mark.parametrize("target", TARGETS)
def test_none_fires_on_the_shipped_rtl(tmp_path, target):
    build(Design(target), tmp_path)
    others = {"cpu": [], "accel": ["sha2:n=32,h=1,d=1,a=2,k=2"], "masked": [HYBRID]}
    for params in (SHAKE, *others[target]):
        assert sign(tmp_path, target, params) == (set(), True)
