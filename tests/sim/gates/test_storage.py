"""Probes on latches, large memories and a three-state bus, in runs whose truth follows from their making."""

from pathlib import Path

import numpy as np
import pytest

PASS = "no-leak-detected"


@pytest.fixture
def probed(gadget, run):
    def probe(body, *more, command="probe", **keys):
        target = gadget(body, top="storage", sources=str(Path(__file__).with_name("storage.v")), **keys)
        return run(command, target, "--traces", 4096, *more)

    return probe


def registers(result):
    return {name for leak in result["leaks"] for name in leak["registers"]}


@pytest.mark.parametrize("seed", range(4))
def test_a_glitch_passes_a_latch_just_in_the_cycles_in_which_it_is_open(probed, seed):
    """Inputs change with the falling edge, so a latch that they close is still open in that cycle's start."""
    opens = np.random.default_rng(seed).integers(0, 2, 8).tolist() if seed else [0] * 8
    body = f"""
        for is_open in {opens}:
            dut.set(open=is_open, a=join(x.shares("a", 2)), b=join(x.shares("b", 2)), z=x.mask(1))
            dut.tick()
    """
    result = probed(
        body + '        dut.set(data=x.shares("a", 2)[0])\n        dut.tick()', "--model", "glitches"
    )
    cycles = {cycle for leak in result["leaks"] for cycle in leak["cycles"]}
    opened = {cycle for cycle, is_open in enumerate(opens) if is_open}
    assert opened <= cycles <= opened | {cycle + 1 for cycle in opened} | {9}
    assert result["verdict"] == ("leak" if opened else PASS)


def test_a_master_and_a_slave_stop_glitches_and_a_slave_alone_does_not(probed):
    body = """
        for _ in range(3):
            dut.set(phased_a=join(x.shares("a", 2)), phased_b=join(x.shares("b", 2)), phased_z=x.mask(1))
            dut.tick()
    """
    assert probed(body)["verdict"] == PASS
    body = 'dut.set(early=join(x.shares("a", 2)), early_mask=x.mask(1))\ndut.tick(2)'
    assert registers(probed(body, "--model", "glitches")) == {"early_q"}
    assert probed(body, "--model", "values")["verdict"] == PASS


@pytest.mark.parametrize("seed", range(4))
def test_a_word_of_a_large_memory_leaks_just_if_one_share_overwrites_the_other(probed, seed):
    words = np.random.default_rng(seed).choice(range(100, 2000), 3, replace=False).tolist()
    wipes, apart = seed == 1, seed == 2
    writes = [(words[0], "first"), (words[2], "0"), *[(words[0], "0")] * wipes, (words[apart], "second")]
    steps = (
        f"dut.set(write=1, at={at}, data={data})\ndut.tick()\ndut.set(data=0, write=0, at=100)\ndut.tick(2)"
        for at, data in writes
    )
    body = "\n".join(['first, second = x.shares("a", 2)', *steps])
    assert registers(result := probed(body)) == (set() if wipes or apart else {f"ram[{words[0]}]"})
    assert result["verdict"] == (PASS if wipes or apart else "leak")
    if seed < 2:
        leaks = probed(body, "--leakage", "nets", command="tvla")["leaks"]
        assert ("ram[*][0]" in [net["name"] for leak in leaks for net in leak["nets"]]) != wipes


def test_a_word_leaks_where_a_mask_is_the_address_of_what_it_masks(probed):
    body = 'mask, masked = x.shares("a", 2)\ndut.set(write=1, at=mask | 200, data=masked)\ndut.tick(2)'
    assert registers(probed(body, "--model", "values")) & {"ram[200]", "ram[201]"}


@pytest.mark.parametrize(("port", "base"), [("index", 0), ("at", 512)])
def test_the_bits_of_an_address_meet_in_the_decoder(probed, port, base):
    body = f'dut.set({port}=join(x.shares("a", 2)) | {base})\ndut.tick(2)'
    assert registers(probed(body, "--model", "glitches")) == {port}
    assert probed(body, "--model", "values")["verdict"] == PASS


@pytest.mark.parametrize("is_open", [0, 1])
def test_an_open_latch_passes_the_glitches_of_the_power_model(probed, is_open):
    body = f'dut.set(open={is_open})\ndut.tick()\ndut.set(pulse=x["a"])\ndut.tick()'
    (leak,) = probed(body, "--leakage", "glitches", command="tvla")["leaks"]
    passed = {net["name"]: net["difference"] for net in leak["nets"]}.get("pulsed", 0)
    assert passed == pytest.approx(-is_open, abs=0.2)


def test_a_floating_net_with_one_driver_keeps_its_charge(probed):
    body = """
        for share in x.shares("a", 2):
            for drives, offered in [(1, share), (0, 0), (0, 0)]:
                dut.set(lone_drives=drives, lone_offered=offered)
                dut.tick()
    """
    assert registers(probed(body, "--model", "transitions")) == {"lone (held)"}


@pytest.mark.parametrize("wipes", [False, True])
def test_a_floating_bus_keeps_its_charge_until_it_is_driven_again(probed, wipes):
    body = f"""
        first, second = x.shares("a", 2)
        for drives, offered in [(1, first), ({int(wipes)}, 0), (0, 0), (0, 0), (2, second << 1), (0, 0)]:
            dut.set(drives=drives, offered=offered)
            dut.tick()
    """
    assert registers(probed(body, "--model", "transitions")) == (set() if wipes else {"bus (held)"})
