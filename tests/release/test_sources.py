"""Users' copies of the first release's rtl/ and firmware/ still work, and give the same t."""

import numpy as np
import pytest
from release.outputs import SMALL
from release.stored import DATA, SOURCE_RUNS, read_data

from slhlab._stored import RENAMED_SOURCES, differences
from slhlab.capture.instruments.sources import identity
from slhlab.targets.soc.design import Design
from slhlab.targets.soc.model_recorder import fits_the_model


def test_the_released_rtl_is_todays_circuit_but_for_the_masking(sources):
    def hashes(rtl):
        plain, dual = (Design("cpu", rtl, countermeasure=each).rtl_hash() for each in ("none", "dual"))
        return [plain, dual, *(identity(Design(target, rtl)).hex() for target in ("cpu", "accel"))]

    released, today = (Design("masked", rtl) for rtl in (sources[1], None))
    assert not fits_the_model(released) and differences(released.hashes(), today.hashes())
    renamed = dict(zip(hashes(sources[1]), hashes(None), strict=True))
    assert renamed.items() <= RENAMED_SOURCES.items(), "see the docstring of RENAMED_SOURCES"


@pytest.mark.usefixtures("same_compiler")
@pytest.mark.parametrize("backend", ["verilator", "auto"])
@pytest.mark.parametrize("name", SOURCE_RUNS)
def test_the_same_t(cli, tmp_path, sources, name, backend):
    outcome = cli(*SOURCE_RUNS[name].split(), *sources, "--backend", backend, "--out", tmp_path, "--json")
    assert outcome.status == 0, outcome.err
    with np.load(DATA / "t.npz") as released:
        np.testing.assert_allclose(np.load(tmp_path / "t.npy"), released[name], rtol=1e-6, atol=1e-9)
    for kind in ("rtl_sha256", "firmware_sha256"):
        assert outcome.json["provenance"][kind] == read_data("sources.json")["provenance"][kind]


@pytest.mark.parametrize(
    ("target", "countermeasure"),
    [
        *((target, "none") for target in ("cpu", "accel", "masked")),
        ("accel", "recompute"),
        pytest.param("accel", "dual", marks=pytest.mark.long),
    ],
)
def test_they_sign_like_the_host(cli, tmp_path, monkeypatch, sources, target, countermeasure):
    monkeypatch.chdir(tmp_path)
    cli("keygen", "--params", SMALL, "--key", "sk", "--pub", "pk", "--key-seed", "03" * 48)
    sign = ("sign", "--key", "sk", "--in", "pk", "--deterministic", "--sig")
    assert cli(*sign, "host").status == 0
    outcome = cli(*sign, "target", "--target", target, "--countermeasure", countermeasure, *sources)
    assert outcome.status == 0, outcome.err
    assert (tmp_path / "target").read_bytes() == (tmp_path / "host").read_bytes()
