import pytest
from release.stored import read_data, unpack

from slhlab.sim import Design


@pytest.fixture(scope="session")
def sources(tmp_path_factory):
    """The options that name the first release's rtl/ and firmware/."""
    folder = tmp_path_factory.mktemp("sources")
    unpack("sources.tar.xz", folder)
    return "--rtl", folder / "rtl", "--firmware", folder / "firmware"


@pytest.fixture(scope="session")
def same_compiler():
    wanted = read_data("sources.json")["provenance"]["riscv_gcc"]
    if Design("accel").provenance()["riscv_gcc"] != wanted:
        pytest.skip(f"another compiler gives other firmware, and so other traces: this needs {wanted}")
