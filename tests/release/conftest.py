import matplotlib.figure
import pytest
from release.stored import read_data, unpack

from slhlab.targets.soc.design import Design


@pytest.fixture(autouse=True)
def no_drawing(monkeypatch):
    """Drawing would take most of the time, and no test here looks at a picture."""
    monkeypatch.setattr(matplotlib.figure.Figure, "savefig", lambda *_, **__: None)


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


@pytest.fixture
def extend(cli, no_plots):
    """Extend a stored campaign, and run the longer one afresh into `fresh`. Return what both print."""

    def run(name, command, amount, larger, *options):
        # Only a campaign that has read the stored one can know that this is too few.
        cli(*command.split(), amount - 1, *options, "--out", name).assert_error(2, "already holds")
        outcomes = [
            cli(*command.split(), larger, *options, "--out", out, "--json") for out in (name, "fresh")
        ]
        assert [outcome.status for outcome in outcomes] == [0, 0], outcomes[0].err
        return [outcome.json for outcome in outcomes]

    return run


@pytest.fixture(scope="session")
def manual(tmp_path_factory):
    """The folder with the second release's README, docs, notebooks and examples."""
    folder = tmp_path_factory.mktemp("manual")
    unpack("manual.tar.xz", folder)
    return folder
