"""The leakage commands on a user's signer."""

import pytest

from slhlab import slhdsa
from slhlab.traces import open_traces


@pytest.mark.long  # notebook 9 does the same
def test_one_captured_trace_gives_the_key_away(signer, cli, tmp_path):
    key, target, stored = slhdsa.keygen("shake-128f"), signer.target(), tmp_path / "set.zarr"
    slhdsa.write_key_pair(key, tmp_path / "sk.pem", tmp_path / "pk.pem")
    options = ("--schedule", "one-key", "--key", tmp_path / "sk.pem", "--traces", 1)
    assert cli("capture", "--target", target, *options, "--out", stored).status == 0
    assert cli("recover", stored, "--target", target, "--json").json["sk_seed"] == key.sk_seed.hex()


def test_a_specific_test_sees_the_prf_output(signer, tvla):
    """The signer's first output is the one that it reveals, so the usual window takes in the second."""
    found = tvla(signer.target(), "--specific", "prf-output", "--traces", 1500).json
    assert (found["verdict"], found["settings"]["window"]) == ("leak", "prf:2")
    assert {row["n_values"] for row in found["intermediates"]} == {1}


def test_the_model_gives_verilators_traces(signer, cli, tmp_path):
    found = []
    for backend in ("model", "verilator"):
        options = ("--backend", backend, "--window", "prf:2", "--traces", 4, "--out", tmp_path / backend)
        assert cli("capture", "--target", signer.target(), *options).status == 0
        with open_traces(tmp_path / backend) as traces:
            found.append(traces.read())
    assert found[0].any() and (found[0] == found[1]).all()


@pytest.mark.parametrize(
    ("value", "verdict"), [("key.sk_seed[3]", "leak"), ("message[3]", "no-leak-detected")]
)
def test_only_a_branch_on_a_secret_is_a_timing_leak(signer, cli, tmp_path, value, verdict):
    place = signer.before_signing(f'if ({value} & 4) __asm__ volatile("nop; nop; nop");')
    result = cli(
        "timing", "--target", signer.target(tiny=True), "--traces", 20, "--out", tmp_path / "out", "--json"
    ).json
    lines = ["{file}:{line}".format(**leak["firmware"]) for leak in result["leaks"]]
    assert (result["verdict"], lines) == (verdict, [place] * (verdict == "leak"))


@pytest.mark.parametrize(("masks", "verdict"), [("on", "no-leak-detected"), ("off", "leak")])
def test_masks_from_the_lab_hide_a_value_until_they_are_switched_off(signer, tvla, masks, verdict):
    """Registers are cleared between the key and the function under test, which moves one share."""
    signer.edit(
        "adapter.c",
        "static secret_key key;",
        """static secret_key key;
        volatile uint32_t share, moved;
        __attribute__((noinline)) void move(void) { moved = share; }""",
    )
    signer.edit(
        "adapter.c",
        "memcpy(&key, sk, 4 * n);",
        """memcpy(&key, sk, 4 * n);
        uint32_t mask;
        slhlab_random((uint8_t *)&mask, 4);
        share = *(const uint32_t *)sk ^ mask;""",
    )
    signer.before_signing("move();")
    options = ("--window", "function:move", "--masks", masks, "--traces", 300)
    assert tvla(signer.target(), *options).json["verdict"] == verdict


def test_a_named_prf_function_marks_the_calls(signer, tvla):
    signer.edit("signer.c", "static inline void prf", "__attribute__((noinline)) void prf")
    result = tvla(signer.target(prf="prf")).json
    assert (result["verdict"], result["leaks"][0]["operation"]["function"]) == ("leak", "PRF")
