"""Each way in on the instruction-set cores, and each check on them."""

import pickle
import shutil
import subprocess

import distributed
import pytest
from targets.firmware.conftest import TINY

from slhlab import slhdsa
from slhlab.benchmarks.cores import unicorn
from slhlab.capture import Experiment, Schedule
from slhlab.sim.cores.models import ARM_GCC, CORES
from slhlab.targets.capabilities import MakesKeys, Signs, Verifies
from slhlab.targets.firmware import signer as whole
from slhlab.targets.lookup import find_target
from slhlab.targets.signing import Signing

M4 = {"core": "cortex-m4"}
KEY = slhdsa.keygen(TINY["params"], bytes(range(48)))
SIGNATURE = slhdsa.sign_internal(KEY, b"message", bytes(16))


def signs(target):
    return find_target(target).get(Signs).sign(KEY, b"message", bytes(16))[0] == SIGNATURE


def arm_gcc(signer, *arguments):
    flags = ("-mcpu=cortex-m4", "-Os", "-g", "-include", "stdint.h", *TINY["cflags"])
    ARM_GCC.run(*flags, *arguments, cwd=signer.folder)


@pytest.mark.parametrize("core", CORES)
def test_every_core_makes_the_reference_signature(signer, core):
    assert signs(signer.target(tiny=True, core=core))


@pytest.mark.parametrize("tiny", [True, pytest.param(False, marks=pytest.mark.long)])
def test_unicorn_makes_the_same_signature_from_the_same_program(signer, tiny):
    experiment = Experiment(signer.target(tiny=tiny, **M4))
    machine, given, params = experiment.subject.machine(), Schedule(experiment)[0], experiment.parameter_set
    steps = whole.signing_steps(machine, params, given)
    _, _, theirs = unicorn(machine)
    assert list(steps) and machine.signature(params.sig_bytes) == theirs == Signing(params, given).signature


def test_objects_and_libraries_are_linked_with_the_float_abi_that_they_have(signer):
    arm_gcc(signer, "-mfloat-abi=hard", "-c", "signer.c", "keccak.c")
    subprocess.run(["arm-none-eabi-ar", "rcs", "libkeccak.a", "keccak.o"], cwd=signer.folder, check=True)
    assert signs(signer.target(tiny=True, sources=["libkeccak.a", "adapter.c", "signer.o"], **M4))


def test_a_linked_program_runs_with_its_data_constructors_heap_and_the_labs_masks(signer, tvla):
    signer.edit(
        "adapter.c",
        "static secret_key key;",
        """#include <stdlib.h>
        static secret_key key;
        static volatile int initial = 3, *made;
        __attribute__((constructor)) static void make(void) { made = malloc(4000), *made = 4; }
        __attribute__((noipa)) void slhlab_random(uint8_t *out, size_t length) {
            *out = *(volatile int *)0x50060800; }
        int main(void) { for (;;); }""",
    )
    signer.before_signing("uint8_t mask[9]; slhlab_random(mask, 9); if (initial + *made != 7) abort();")
    arm_gcc(signer, "--specs=nosys.specs", "signer.c", "keccak.c", "adapter.c", "-o", "signer.elf")
    target = signer.target(tiny=True, sources=[], elf="signer.elf", **M4)
    assert signs(target)
    assert tvla(target).json["leaks"][0]["firmware"]["file"] == "keccak.c"


def test_a_programs_own_memcpy_is_not_compiled_into_a_call_of_itself(signer):
    (signer.folder / "memory.c").write_text(
        """void *memcpy(void *restrict to, const void *restrict from, size_t n) {
            for (size_t i = 0; i < n; i++) ((char *)to)[i] = ((const char *)from)[i];
            return to; }"""
    )
    assert signs(signer.target(tiny=True, core="rv32"))


@pytest.mark.parametrize(
    ("core", "triple"),
    [
        ("cortex-m4", "thumbv7em-none-eabi"),
        pytest.param("rv32", "riscv32imc-unknown-none-elf", marks=pytest.mark.long),
    ],
)
def test_a_leak_in_rust_is_named_by_its_own_function_and_line(signer, tvla, core, triple):
    folder, command = (
        signer.folder / "rust",
        "--edition 2021 --crate-type staticlib -O -g -C panic=abort -D warnings",
    )
    if not shutil.which("rustc"):
        pytest.skip("rustc is not installed")
    built = subprocess.run(
        ["rustc", *command.split(), "--target", triple, "signer.rs"], cwd=folder, capture_output=True
    )
    if b"target may not be installed" in built.stderr:
        pytest.skip(f"run `rustup target add {triple}`")
    (target := folder / "target.toml").write_text(target.read_text().replace("cortex-m4", core))
    assert (
        find_target(target).program.entries("permute")
        == find_target(target).program.entries("shake::permute")
        != []
    )
    places = [leak["firmware"] for leak in tvla(target).json["leaks"]]
    assert {place.get("called_from", place)["file"] for place in places} == {"signer.rs"}
    assert any(place["function"] == "signer::shake::permute" for place in places)


def test_a_verifier_alone_uses_its_peripheral_and_its_own_value_for_yes(signer, cli, tmp_path):
    key, target = slhdsa.keygen("sha2-128s", bytes(48)), signer.folder / "rom/target.toml"
    message = bytes(10_000)
    signature, verifier = slhdsa.sign_internal(key, message, bytes(16)), find_target(target).get(Verifies)
    offered = [signature, signature[:-1], signature + b"\0", signature[:-1] + bytes([signature[-1] ^ 1])]
    assert [verifier.verify(key.public_key, message, each)[0] for each in offered] == [
        True,
        False,
        False,
        False,
    ]
    cli("tvla", "--target", target, "--out", tmp_path / "out").assert_error(
        2, "does not define `size_t slhlab_sign"
    )
    target.write_text(target.read_text().replace("accepts = 0x739", ""))
    with pytest.raises(Exception, match="returned 0x739, and `accepts` is 0x1"):
        find_target(target).get(Verifies).verify(key.public_key, message, signature)


def own_derivation(signer, keygen):
    signer.edit(
        "signer.c",
        "hash(out, at, type, chain, index, at->key->sk_seed",
        "hash(out, at, type + 8, chain, index, at->key->sk_seed",
    )
    if keygen:
        signer.edit(
            "signer.c",
            "size_t sign(",
            """void slhlab_keygen(uint8_t *sk, const uint8_t *seed) {
                memcpy(sk, seed, 3 * N);
                place top = {(secret_key *)sk, 0, LAYERS - 1, 0};
                node(sk + 3 * N, &top, wots_leaf, TREE, TREE_HEIGHT, 0);
            }
            size_t sign(""",
        )
    return signer.target(tiny=True, derivation="own", **M4)


def test_a_signer_with_its_own_derivation_is_tested_once_its_signature_verifies(signer, tvla, cli, tmp_path):
    target = own_derivation(signer, keygen=False)
    assert tvla(target).json["leaks"][0]["operation"]["function"] == "PRF"
    assert (
        cli("timing", "--target", target, "--traces", 8, "--out", tmp_path / "t", "--json").json["verdict"]
        == "no-leak-detected"
    )
    tvla(target, "--specific", "all").assert_error(2, "derives its own secrets")
    shutil.rmtree(tmp_path / "out")
    tvla(signer.target(tiny=True, **M4)).assert_error(3, 'derivation = "own"')
    signer.edit("signer.c", "checksum << 4", "checksum << 5")
    tvla(signer.target(tiny=True, derivation="own", **M4)).assert_error(3, "does not verify")


def test_a_signer_with_its_own_derivation_signs_with_the_keys_that_it_makes(signer, cli, tmp_path):
    target, sk, pk, sig = (
        own_derivation(signer, keygen=True),
        *(tmp_path / name for name in ("sk", "pk", "sig")),
    )
    assert find_target(target).get(MakesKeys).keygen(KEY.params, bytes(range(48)))[0].pk_root != KEY.pk_root
    assert cli("keygen", "--target", target, "--key", sk, "--pub", pk, "--format", "raw").status == 0
    files = ("--in", pk, "--sig", sig, "--params", TINY["params"])
    assert cli("sign", "--target", target, "--key", sk, *files).status == 0
    assert cli("verify", "--pub", pk, *files).status == 0
    sk.write_bytes(KEY.to_bytes())
    cli("sign", "--target", target, "--key", sk, *files).assert_error(3, "slhlab keygen --target")


def test_a_specific_test_and_key_recovery_work_on_a_cortex_m4(signer, tvla, cli, tmp_path):
    target, stored = signer.target(tiny=True, **M4), tmp_path / "set.zarr"
    assert tvla(target, "--specific", "prf-output", "--traces", 1000).json["verdict"] == "leak"
    (tmp_path / "sk").write_bytes(KEY.to_bytes())
    options = ("--schedule", "one-key", "--key", tmp_path / "sk", "--params", TINY["params"], "--traces", 20)
    assert cli("capture", "--target", target, *options, "--out", stored).status == 0
    assert cli("recover", stored, "--target", target, "--json").json["sk_seed"] == KEY.sk_seed.hex()


SECRET = "key.sk_seed[3]"


@pytest.mark.parametrize(
    ("core", "statement", "cause"),
    [
        ("cortex-m4", f'if ({SECRET} & 4) __asm__ volatile("nop; nop; nop; nop; nop");', "branch"),
        ("rv32", f"sink[{SECRET}];", "address"),
        ("rv32", f"sink[0] = 1000000 / ({SECRET} + 1);", "operand"),
        ("cortex-m0", f"sink[0] = 1000000 / ({SECRET} + 1);", "branch"),  # in the library
        ("cortex-m3", f"sink[0] = (uint64_t)sink[1] * {SECRET} >> 32;", "operand"),
        (
            "cortex-m4",
            f"sink[0] = (uint64_t)sink[1] * {SECRET} >> 32; sink[0] = sink[message[0]] / (message[1] + 1);"
            f'int x = {SECRET}; __asm__ volatile("cmp %0, #99; it hi; addhi %0, #1" : "+r"(x) : : "cc");',
            None,
        ),
    ],
)
def test_timing_finds_what_takes_a_secret_time_on_that_core(signer, cli, tmp_path, core, statement, cause):
    place = signer.before_signing(f"static volatile uint32_t sink[256]; {statement}")
    options = ("--traces", 12, "--out", tmp_path / "out", "--json")
    result = cli("timing", "--target", signer.target(tiny=True, core=core), *options).json
    found = {
        ("{file}:{line}".format(**leak["firmware"].get("called_from", leak["firmware"])), leak["cause"])
        for leak in result["leaks"]
    }
    assert (result["verdict"], found) == (
        ("leak", {(place, cause)}) if cause else ("no-leak-detected", set())
    )
    assert cause or result["coverage"]["share"] == 1


def test_timing_reaches_the_top_layer(signer, cli, tmp_path):
    hidden = "static volatile uint8_t sink[256]; if (at->layer == LAYERS - 1 && steps == 15) sink[out[0]];"
    place = signer.edit(
        "signer.c", "for (uint32_t step = 0; step < steps", f"{hidden} for (uint32_t step = 0; step < steps"
    )
    options = ("--traces", 1, "--out", tmp_path / "out", "--json")
    (leak,) = cli("timing", "--target", signer.target(tiny=True, **M4), *options).json["leaks"]
    assert "{file}:{line}".format(**leak["firmware"]) == place


@pytest.mark.parametrize(
    ("statement", "keys", "cause"),
    [
        (
            "*(volatile int *)0x40023800 = 1;",
            M4,
            "unmapped address 0x40023800 in slhlab_sign at {}. If a peripheral",
        ),
        (
            '__asm__ volatile("vadd.f32 s0, s0, s0");',
            M4,
            "illegal instruction ee30 0a00 in slhlab_sign at {}",
        ),
        (
            '__asm__ volatile(".insn 0x0000202f");',
            {"core": "rv32"},
            "illegal instruction 0x202f in slhlab_sign at {}",
        ),
        ("(void)*(volatile int *)(message + length / 32);", {"core": "cortex-m0"}, "misaligned address"),
        ("*(volatile char *)sign = 0;", M4, "read-only address"),
        (
            "volatile char big[9000]; big[length] = 0;",
            M4 | {"stack": 8192},
            "overflowed its stack of 8,192 bytes",
        ),
        ("extern void abort(void); if (length) abort();", M4, "called abort() in slhlab_sign at {}"),
    ],
)
def test_a_crash_names_the_users_line(signer, tvla, statement, keys, cause):
    place = signer.before_signing(statement)
    tvla(signer.target(**keys)).assert_error(3, cause.format(place))


@pytest.mark.parametrize(
    ("keys", "status", "cause"),
    [
        ({"core": "cortex-m7"}, 2, "choose from soc, rv32, cortex-m0"),
        ({"cflags": "-mcpu=cortex-m4"}, 2, 'core = "cortex-m4"'),
        ({"key_shares": 3}, 2, "key_shares needs an instruction-set core"),
        (M4 | {"elf": "signer.c"}, 2, "both sources and elf"),
        (M4 | {"elf": "signer.c", "sources": []}, 2, "is no ELF file"),
        (M4 | {"sources": "rust/*.rs"}, 2, "build Rust as a static library"),
        (M4 | {"sources": "keccak.c"}, 3, "none of the sources defines `size_t slhlab_sign("),
        (M4 | {"sources": "broken.a"}, 3, "broken.a is damaged, or was not built for this core"),
    ],
)
def test_a_mistake_in_the_table_is_named(signer, tvla, keys, status, cause):
    (signer.folder / "broken.a").write_bytes(b"\1\2" * 100)
    tvla(signer.target(**keys)).assert_error(status, cause)


def test_a_missing_compiler_is_one_line(signer, tvla, monkeypatch):
    monkeypatch.setenv("PATH", "")
    tvla(signer.target(**M4)).assert_error(3, "run `apt-get install gcc-arm-none-eabi`")


def test_a_cluster_and_a_resumed_run_give_the_same_results(signer, tvla, cli, tmp_path):
    target = signer.target(tiny=True, **M4)
    assert pickle.loads(pickle.dumps(found := find_target(target))).identity() == found.identity()
    skips = ("faults", "sweep", "--target", target, "--window", "2000000:2000030", "--json", "--out")
    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None, "processes": False}
    with distributed.LocalCluster(n_workers=1, **options) as cluster:
        there = ("--scheduler", cluster.scheduler_address)
        remote = (
            tvla(target, *there, "--out", tmp_path / "remote").json,
            cli(*skips, tmp_path / "a", *there).json,
        )
    tvla(target, "--traces", 30)
    assert tvla(target).json["max_abs_t"] == remote[0]["max_abs_t"]
    assert cli(*skips, tmp_path / "b").json["findings"] == remote[1]["findings"] != []


@pytest.mark.long
def test_an_evaluation_runs_every_check_of_a_signer_and_the_faults_of_a_verifier(signer, cli, tmp_path):
    def verdicts(target, out):
        result = cli("evaluate", "--target", target, "--traces", 1000, "--out", tmp_path / out, "--json").json
        return {each["name"]: each["verdict"] for each in result["tests"]}

    found = verdicts(signer.target(tiny=True, **M4), "signer")
    assert [found[name] for name in ("timing", "signing-order-1", "faults-own")] == [
        "no-leak-detected",
        "leak",
        "exploitable",
    ]
    signer.edit("guarded/plain.c", "size_t slhlab_sign(", "size_t unused(")
    signer.edit("guarded/plain.c", "void slhlab_load_key(", "void also_unused(")
    verifier = signer.target(tiny=True, sources=["guarded/plain.c", "guarded/root.c", "keccak.c"], **M4)
    assert verdicts(verifier, "verifier") == {"faults-own": "exploitable"}
