"""The threshold implementation: shared chi, netlist check, generator, and the shares at run time."""

from dataclasses import replace

import numpy as np
import pytest
from targets.soc.sim_support import ELABORATE, altered, random_input

from slhlab.paper.published import YOSYS_LUTS
from slhlab.sim import Recorder
from slhlab.sim.synth.netlist import run_yosys
from slhlab.slhdsa.hashes import Hashes
from slhlab.targets.lookup import find_circuit
from slhlab.targets.soc.design import Design, hdl
from slhlab.targets.soc.masking import check_masking
from slhlab.targets.soc.regmap import MAP

GATES = {"$_AND_": np.logical_and, "$_XOR_": np.logical_xor, "$_NOT_": np.logical_not}
FIELDS = {"a": (0, 5), "b": (5, 5), "c": (10, 5), "guard_b": (15, 2), "guard_c": (17, 2)}
MASKED_UNIT = {"KeccakShares": 3, "Sha256": 0, "Sha512": 0}
TINY = "shake:n=16,h=1,d=1,a=2,k=1"


def netlist_of(design, parameters, flow, top):
    return run_yosys(replace(hdl(design, top), parameters=parameters), flow)


def chi_row(design):
    """The RTL of one row on all 2^19 inputs: (inputs, outputs), each a dict of integer arrays."""
    netlist = netlist_of(design, {"Width": 1}, "synth -flatten -noabc", top="keccak_chi")
    every = np.arange(1 << 19)
    inputs = {name: every >> low & (1 << bits) - 1 for name, (low, bits) in FIELDS.items()}
    nets = {net: inputs[n] >> i & 1 for n in FIELDS for i, net in enumerate(netlist.wires[f"{n}_i"])}
    for net, cell, sources in netlist.in_order():
        nets[net] = GATES[cell.type](*(nets[source] for source in sources)).astype(int)
    return inputs, {n: sum(nets[net] << i for i, net in enumerate(netlist.wires[f"{n}_o"])) for n in FIELDS}


def is_correct(inputs, outputs):
    row = inputs["a"] ^ inputs["b"] ^ inputs["c"]
    chi = sum((row >> x ^ ~row >> (x + 1) % 5 & row >> (x + 2) % 5) % 2 << x for x in range(5))
    return np.array_equal(outputs["a"] ^ outputs["b"] ^ outputs["c"], chi)


def is_uniform(outputs, names):
    """Whether every value of these outputs comes equally often."""
    counts = np.bincount(sum(outputs[name] << FIELDS[name][0] for name in names))
    return len(counts) == 1 << sum(FIELDS[name][1] for name in names) and counts.min() == counts.max()


def test_the_guarded_chi_row_is_correct_and_uniform():
    inputs, outputs = chi_row(Design("masked"))
    assert is_correct(inputs, outputs)
    assert is_uniform(outputs, FIELDS)  # a permutation, the guards that it hands on included


def test_without_the_guards_it_is_correct_but_not_uniform(tmp_path):
    old = "guard_b = guard_b_i[G+:Width];\n      assign guard_c = guard_c_i[G+:Width];"
    new = "guard_b = 0;\n      assign guard_c = 0;"
    inputs, outputs = chi_row(altered(tmp_path, "masked", "rtl", "keccak/keccak_chi.sv", old, new))
    assert is_correct(inputs, outputs)
    assert not is_uniform(outputs, FIELDS)
    assert not is_uniform(outputs, "abc")


def break_sharing(folder):
    """Moves one product to share a. The result is still chi, but share a now sees all three."""
    product = "(b_i[P1+:Width] & c_i[P2+:Width])"
    old = "a_i[P2+:Width]);\n    assign b_o[P0+:Width] ="
    new = f"a_i[P2+:Width]) ^ {product};\n    assign b_o[P0+:Width] = {product} ^"
    return altered(folder, "masked", "rtl", "keccak/keccak_chi.sv", old, new)


def test_the_netlist_check_passes_on_the_soc_and_finds_its_recombination_points():
    check = check_masking(netlist_of(Design("masked"), MASKED_UNIT, ELABORATE, top="hash_unit"))
    assert check.problems == []
    assert set(check.recombining) == {"u_result.result_q", "u_result.tap_q"}


def test_the_netlist_check_fails_on_a_broken_sharing(tmp_path):
    design = break_sharing(tmp_path)
    assert is_correct(*chi_row(design))
    problems = check_masking(netlist_of(design, MASKED_UNIT, ELABORATE, top="hash_unit")).problems
    assert len(problems) == 25
    assert all("u_state.g_share[0]" in problem for problem in problems)


@pytest.mark.long
def test_the_netlist_check_fails_when_shares_are_merged_or_absent(tmp_path):
    # With one address for all shares and no refreshing, the three registers are equal, and Yosys keeps one.
    design = altered(tmp_path, "masked", "rtl", "soc/hash_key.sv", "Shares == 3 && refresh_i[lane]", "0")
    path = design.rtl / "soc/hash_key.sv"
    path.write_text(path.read_text().replace("8 * s + ", ""))
    problems = check_masking(
        netlist_of(design, {}, "synth_xilinx -family xc7 -flatten", top="hash_key")
    ).problems
    assert problems and all("merged or removed" in problem for problem in problems)
    assert not check_masking(netlist_of(Design("accel"), {}, "prep", top="cpu_alu")).passed


@pytest.mark.long
@pytest.mark.parametrize("target", ["accel", "masked"])
def test_artix7_netlists_are_no_larger_than_sloths(target):
    result = find_circuit(target).synthesize()
    assert result.luts <= YOSYS_LUTS[target]
    assert result.slowest.estimated_ns < 10
    assert target == "accel" or result.masking.passed


@pytest.mark.long
def test_the_artix7_netlist_of_a_broken_sharing_fails(cli, tmp_path):
    outcome = cli("synth", "--target", "masked-keccak", "--rtl", break_sharing(tmp_path).rtl)
    assert outcome.status == 1
    assert "see all three shares" in outcome.out


def trivium(key, iv):
    """The specification, bit by bit. `key` and `iv` are lists of 80 bits."""
    s = [None, *key, *[0] * 13, *iv, *[0] * 112, 1, 1, 1]
    for step in range(1152 + 64 * 40):
        t1, t2, t3 = s[66] ^ s[93], s[162] ^ s[177], s[243] ^ s[288]
        if step >= 1152:
            yield t1 ^ t2 ^ t3
        t1, t2, t3 = t1 ^ s[91] & s[92] ^ s[171], t2 ^ s[175] & s[176] ^ s[264], t3 ^ s[286] & s[287] ^ s[69]
        s = [None, t3, *s[1:93], t1, *s[94:177], t2, *s[178:288]]


def keystream(key, iv):
    bits = trivium(*([value >> i & 1 for i in range(79, -1, -1)] for value in (key, iv)))
    return np.packbits(list(bits), bitorder="little").tobytes()


def watch(recorder, inputs, pattern):
    chosen = sorted((r for r in recorder.registers if pattern in r.name), key=lambda register: register.name)
    assert chosen
    return recorder.record_values(*inputs, chosen)


def distinct(rows):
    """The rows, with repeats in a row dropped."""
    return [bytes(row) for row in rows[np.r_[True, (rows[1:] != rows[:-1]).any(axis=1)]]]


def test_the_masks_are_trivium_keystreams():
    assert keystream(0, 0)[:16].hex() == "fbe0bf265859051b517a2e4e239fc97f"  # eSTREAM's test vector
    recorder, inputs = Recorder("masked", TINY, "key-load"), random_input("masked", 16, 1)
    iv, key = divmod(int.from_bytes(inputs[0].mask_seed, "little"), 1 << 80)
    for instance in range(2):
        words = distinct(watch(recorder, inputs, f"g_stream[{instance}].u_trivium.stream_q"))[1 + 18 :]
        assert len(words) > 25
        assert b"".join(words) == keystream(key, iv ^ instance)[: 8 * len(words)]


def test_every_prf_call_takes_fresh_shares_of_the_key():
    recorder, inputs = Recorder("masked", TINY, "sign"), random_input("masked", 16, 2)
    starts = [call.start for call in recorder.hash_calls() if call.function == "PRF"]
    shares = watch(recorder, inputs, "u_sk_seed.")[starts].reshape(len(starts), 3, 32)[:, :, :16]
    key = np.bitwise_xor.reduce([np.frombuffer(share, np.uint8) for share in inputs[0].sk_seed])
    assert (np.bitwise_xor.reduce(shares, axis=1) == key).all()
    lanes = [*map(bytes, shares.reshape(-1, 8)), *(s[i : i + 8] for s in inputs[0].sk_seed for i in (0, 8))]
    assert len(set(lanes)) == len(lanes)


def test_only_published_values_are_ever_recombined():
    recorder, inputs = Recorder("masked", TINY, "sign"), random_input("masked", 16, 3)
    load, params = inputs[0], recorder.params
    sk_seed = bytes(a ^ b ^ c for a, b, c in zip(*load.sk_seed, strict=True))
    hashes, secrets = Hashes(params, load.pk_seed), set()
    for call in recorder.hash_calls(inputs):
        if call.function == "PRF":
            secrets.add(value := hashes.prf(call.address, sk_seed))
        elif call.function == "F" and call.address.type == 0 and call.address.position < 14:
            secrets.add(value := hashes.f(call.address, value))
    assert len(secrets) == 4 + 2 * params.len * 15

    staged = watch(recorder, inputs, "g_staged").reshape(-1, 3, 32)[:, :, :16]
    seen = set(distinct(np.bitwise_xor.reduce(staged, axis=1)))
    signature = recorder._soc.read(MAP.MAILBOX_SIGNATURE, params.sig_bytes)
    published = {signature[i : i + 16] for i in range(0, len(signature), 16)}
    assert seen & secrets == published & secrets != set()


@pytest.mark.parametrize("target", ["accel", "masked"])
def test_the_key_leaves_no_copy_in_ram_or_in_the_core(target):
    recorder, inputs = Recorder(target, "shake-256f", "key-load"), random_input(target, 32, 4)
    outside = [r for r in recorder.registers if not r.group.startswith("hash.")]
    values = recorder.record_values(*inputs, outside)
    memory = bytes(values[-1]) + recorder._soc.read(0, MAP.RAM_BYTES)
    secrets = inputs[0].sk_seed + (inputs[0].sk_prf if target == "masked" else ())
    for word in (share[i : i + 4] for share in secrets for i in range(0, 32, 4)):
        assert word in values.tobytes()  # it did pass through
        assert word not in memory
