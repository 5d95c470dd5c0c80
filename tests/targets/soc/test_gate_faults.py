"""Faults on the SoC's gates, against the same flips under Verilator; and forgery from a target."""

import re

import pytest
from faults.fault_support import SMALLEST, SOC_SET, inject_all, soc_source

from slhlab import slhdsa


@pytest.mark.long
def test_a_flip_has_the_same_outcome_on_the_gates_as_in_the_rtl():
    source = soc_source(
        SMALLEST, "recompute", "gate", sites=("u_cpu.*_q*", "*u_address.*_q*"), window="decision"
    )
    stored = [
        each for each in inject_all(source, 512) if re.search(r"(pc|instr|index)_q\[\d+\]$", each.fault)
    ]
    with soc_source(SMALLEST, "recompute").open() as rtl:
        for each in stored:
            same = re.sub(r"net=(.*)\[(\d+)\]$", r"register=\1,bit=\2", each.fault)
            assert rtl.inject_text([same]).injection.grade == each.grade, each.fault
    assert len({each.grade.outcome for each in stored}) >= 3


def test_a_signature_is_forged_from_a_targets_faults(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    slhdsa.write_key_pair(key := slhdsa.keygen(SOC_SET, bytes(48)), "sk.pem", "pk.pem")
    (tmp_path / "evil").write_bytes(b"never signed")
    forge = ("faults", "forge", "--key", "sk.pem", "--in", "evil", "--sig", "sig", "--target")
    assert not cli(
        *forge, "accel", "--countermeasure", "dual", "--deterministic", "--queries", 20, "--json"
    ).json["forged"]
    assert cli(*forge, "accel", "--json").json["forged"]
    assert slhdsa.verify(key.public_key, b"never signed", (tmp_path / "sig").read_bytes())
    cli("init", "rtl", "--template", "rtl")
    cli(*forge, "rtl/masked_and.toml").assert_error(2, "applies to a signer")
