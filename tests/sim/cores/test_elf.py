"""The loader on damaged and absurd files."""

import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from slhlab import InputError, SlhlabError, slhdsa
from slhlab.sim.cores.elf import MOST_MEMORY_BYTES, Elf
from slhlab.sim.cores.models import ARM_GCC
from slhlab.targets.capabilities import Verifies
from slhlab.targets.lookup import find_target

PARAMS = "shake:n=16,h=2,d=2,a=2,k=2"
SOURCE = "int data = 5; int slhlab_verify(void) { return *(volatile int *)0x40000000 + data; }"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    (folder := tmp_path_factory.mktemp("elf")).joinpath("a.c").write_text(SOURCE)
    flags = ("-mcpu=cortex-m4", "-g", "-nostdlib", "-Wl,-e,slhlab_verify,-z,max-page-size=4", "a.c")
    for more in (
        ["-o", "good"],
        ["-s", "-o", "stripped"],
        ["-c", "-o", "object"],
        ["-mbig-endian", "-o", "big"],
    ):
        ARM_GCC.run(*flags, *more, cwd=folder)
    (folder / "target.toml").write_text(f'[firmware]\ncore = "Cortex M4"\nelf = "a.elf"\nparams = "{PARAMS}"')
    return folder


def patched(raw, at, value):
    return raw[:at] + struct.pack("<I", value) + raw[at + 4 :]


def run(folder, raw):
    (folder / "a.elf").write_bytes(raw)
    key = slhdsa.PublicKey(slhdsa.get_params(PARAMS), bytes(16), bytes(16))
    find_target(folder / "target.toml").get(Verifies).verify(key, b"", b"")


def test_a_good_file_runs_up_to_its_unknown_address(folder):
    with pytest.raises(SlhlabError, match=r"unmapped address 0x40000000 in slhlab_verify at a\.c:1"):
        run(folder, (folder / "good").read_bytes())


@pytest.mark.parametrize(
    ("file", "change", "cause"),
    [
        ("stripped", None, "has no symbols"),
        ("object", None, "is not linked yet"),
        ("big", None, "32-bit little-endian"),
        ("good", (16, 0x00F30002), "is built for RISCV, and the core is Arm"),
        ("good", (52 + 20, 0xF000_0000), "the limit is 64 MiB"),
        ("good", (52 + 8, 0xFFFF_FFFC), "a segment does not fit"),
        ("good", (52 + 4, 1 << 30), "is truncated"),
        ("good", (52 + 32 + 8, 0x8004), "overlap at 0x8004"),
        ("good", (48, 0xFFF0), "more than 20,000 sections"),
    ],
)
def test_a_wrong_file_is_refused_with_the_cause(folder, file, change, cause):
    raw = (folder / file).read_bytes()
    with pytest.raises(InputError, match=cause):
        run(folder, patched(raw, *change) if change else raw)


def damages(raw):
    """Words of any place, and more often of the headers, get extreme or random values."""
    sections = struct.unpack_from("<I", raw, 32)[0]
    places = st.integers(0, 116) | st.integers(sections, len(raw) - 4) | st.integers(0, len(raw) - 4)
    values = st.sampled_from([0, 1, 0xFFFF, 1 << 25, 1 << 31, (1 << 32) - 1]) | st.integers(0, (1 << 32) - 1)
    return st.lists(st.tuples(places, values), min_size=1, max_size=4)


@settings(max_examples=300)
@given(data=st.data())
def test_a_damaged_file_is_refused_or_gives_memory_within_the_limits(folder, data):
    raw = (folder / "good").read_bytes()
    for change in data.draw(damages(raw)):
        raw = patched(raw, *change)
    try:
        elf = Elf.read(raw[: data.draw(st.sampled_from([None, None, None, 30, 100, len(raw) - 9]))], "a.elf")
    except InputError as error:
        assert str(error).startswith("a.elf ") and len(str(error)) < 300
    else:
        assert sum(each.size for each in elf.segments) <= MOST_MEMORY_BYTES
        assert all(len(each.data) <= each.size and each.stop <= 1 << 32 for each in elf.segments)


@settings(max_examples=60)
@given(data=st.data())
def test_a_damaged_program_ends_in_one_of_the_labs_own_errors(folder, data):
    raw = (folder / "good").read_bytes()
    for change in data.draw(damages(raw)):
        raw = patched(raw, *change)
    with pytest.raises(SlhlabError):
        run(folder, raw)
