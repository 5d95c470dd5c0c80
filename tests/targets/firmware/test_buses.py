"""The cores' leakage model, on planted code that handles the two shares of SK.seed."""

import random

import numpy as np
import pytest
from scipy import stats

from slhlab.capture import Experiment, Schedule
from slhlab.targets.capabilities import Registers

LOADER = """
    .syntax unified; .thumb; .global slhlab_load_key; .type slhlab_load_key, %function
slhlab_load_key:
    push {{r4-r7}}
{}
    pop {{r4-r7}}
    b finish_loading
    .size slhlab_load_key, . - slhlab_load_key
"""


def planted(signer, lines):
    """The key is put together only when signing starts. The lines are those of load.S from 5 on."""
    (signer.folder / "load.S").write_text(LOADER.format("\n".join(lines)))
    signer.edit("adapter.c", "void slhlab_load_key(", "static const uint8_t *shares;\nvoid finish_loading(")
    signer.edit("adapter.c", "memcpy(&key, sk, 4 * n);", "shares = sk;")
    signer.before_signing(
        "for (int i = 0; i < 32; i++) ((uint8_t *)&key)[i] = shares[i + i / 16 * 16] ^ shares[i + i / 16 "
        "* 16 + 16];"
        "memcpy(key.pk_seed, shares + 64, 32);"
    )
    return signer.target(tiny=True, core="cortex-m4", key_shares=2, sources=["*.c", "load.S"])


def test_two_shares_that_meet_on_a_bus_are_found_with_both_instructions(signer, tvla, tmp_path):
    target = planted(
        signer, ["ldr r4, [r0]", "movs r6, #0", "ldr r5, [r0, #16]", "movs r4, #0", "movs r5, #0"]
    )
    options = ("--window", "key-load", "--traces", 200)
    (leak,) = tvla(target, *options).json["leaks"]
    assert [group["name"] for group in leak["register_groups"]] == ["memory"]
    assert (leak["firmware"]["line"], leak["firmware"]["overwrites"]["line"]) == (7, 5)
    unseen = ("--leakage", "gain.memory=0,gain.operands=0,gain.result=0", "--out", tmp_path / "registers")
    assert tvla(target, *options, *unseen).json["leaks"] == []


def test_masked_code_that_keeps_the_shares_apart_passes_the_key_load(signer, tvla):
    apart = [line for at in range(0, 64, 4) for line in (f"ldr r4, [r0, #{at}]", "ldr r4, [r0, #96]")]
    result = tvla(planted(signer, apart), "--window", "key-load", "--traces", 400).json
    assert result["verdict"] == "no-leak-detected"
    assert {"SK.seed", "SK.prf"} <= set(result["coverage"]["secrets"])


def generated(rng, count):
    """Random instructions, and for each the groups in which one share replaces the other."""
    held = dict.fromkeys(["r4", "r5", "r6", "r7", "a", "b", "result", "memory"])
    groups = {"a": "operands", "b": "operands", "result": "result", "memory": "memory"}
    lines, truth = [], []
    for _ in range(count):
        to, source, share = f"r{rng.randrange(4, 8)}", f"r{rng.randrange(4, 8)}", rng.choice([0, 1])
        value = held[source]
        line, changes = rng.choice(
            [
                (
                    f"ldr {to}, [r0, #{16 * share}]",
                    {"a": None, **dict.fromkeys([to, "result", "memory"], share)},
                ),
                (f"str {source}, [r0, #128]", {"a": None, "b": value, "memory": value}),
                (f"mov {to}, {source}", dict.fromkeys([to, "b", "result"], value)),
                (f"add {to}, {source}, #0", dict.fromkeys([to, "a", "result"], value)),
                (f"mov {to}, #0", dict.fromkeys([to, "result"])),
            ]
        )
        lines.append(line)
        truth.append(
            {groups.get(name, "registers") for name, new in changes.items() if {held[name], new} == {0, 1}}
        )
        held |= changes
    return lines, truth


@pytest.mark.parametrize("count", [400, pytest.param(20_000, marks=pytest.mark.long)])
def test_each_group_leaks_exactly_where_one_share_replaces_the_other(signer, count):
    lines, truth = generated(random.Random(count), count)
    experiment = Experiment(planted(signer, lines), window="key-load")
    inspector, inputs = experiment.subject.get(Registers).inspector(experiment.setup), Schedule(experiment)
    rows = np.array([inspector.record_groups(inputs[i]) for i in range(100)], float)
    assert (rows.sum(axis=1) == inspector.record([inputs[i] for i in range(100)], lambda _: None)).all()
    fixed = np.array([inputs[i].label == 0 for i in range(100)])
    rows += np.random.default_rng(0).normal(0, 0.01, rows.shape)  # so that no variance is zero
    t = stats.ttest_ind(rows[fixed], rows[~fixed], equal_var=False).statistic[:, 4 : 4 + count]
    assert [{inspector.groups[i] for i in np.flatnonzero(abs(each) > 7)} for each in t.T] == truth
    assert set().union(*truth) == set(inspector.groups)
