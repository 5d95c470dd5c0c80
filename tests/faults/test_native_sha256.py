"""A program's own SHA-256 is done natively in faulty runs, but only where that changes nothing."""

import re

import pytest
from faults.test_instructions import MICRO, swept_and_run
from targets.firmware.conftest import Signer

from slhlab.faults import make_sources

SIZE = MICRO | {"params": MICRO["params"].replace("shake", "sha2")}
FAST = ["-DHEIGHT=66", "-DLAYERS=22", "-DFORS_HEIGHT=6", "-DFORS_TREES=33"]
# The function's parameters, how it loads its state and block, how it ends, and how it is called.
SHAPES = {
    "two pointers": ("uint32_t *state, const uint32_t *in", "in[i]", "0", "if (compress(state, w)) abort();"),
    "bytes, and the block first": (
        "const uint32_t *in, uint32_t *state",
        "__builtin_bswap32(in[i])",
        "0",
        "{ uint32_t b[16], i = 16; while (i--) b[i] = __builtin_bswap32(w[i]); compress(b, state); }",
    ),
    "one structure": (
        "uint32_t *state",
        "state[10 + i]",
        "0",
        "{ uint32_t s[26]; memcpy(s, state, 32), memcpy(s + 10, w, 64), compress(s), memcpy(state, s, 32); }",
    ),
    "counts its calls": ("uint32_t *state, const uint32_t *in", "in[i]", "calls++", "compress(state, w);"),
    "returns a word that is used": (
        "uint32_t *state, const uint32_t *in",
        "in[i]",
        "state[0]",
        "{ uint32_t first = compress(state, w); state[0] = first; }",
    ),
}


def in_software(folder, shape, core, size=SIZE):
    """The example boot ROM, with the model of its peripheral as a part of the program."""
    parameters, word, result, call = SHAPES[shape]
    signer, unit = Signer(folder / "signer"), "rom/sha256_unit.c"
    signer.edit(
        unit,
        "static void compress(void) {",
        f"uint32_t calls;\n__attribute__((noipa)) uint32_t compress({parameters}) {{\n"
        f"uint32_t w[16]; for (int i = 0; i < 16; i++) w[i] = {word};",
    )
    signer.edit(unit, "state[i] += v[i];", f"state[i] += v[i];\nreturn {result};")
    signer.edit(unit, "compress();", call)
    text = (signer.folder / unit).read_text().replace("slhlab_", "unit_").replace("finish(", "pad(")
    (signer.folder / unit).write_text(text)
    text = (path := signer.folder / "rom/verifier.c").read_text()
    text = re.sub(r"UNIT\((\w+), (\w+)\) = (.*);", r"unit_write(\2, \3, sizeof(\1));", text)
    text = re.sub(r"#define UNIT.*", "#define UNIT(type, at) ((type)unit_read(at, sizeof(type)))", text)
    path.write_text(f'#include "sha256_unit.c"\n{text}')
    return signer.target(**size, core=core, sources="rom/verifier.c", accepts=0x739)


@pytest.mark.parametrize(
    ("shape", "core", "native"),
    [
        ("two pointers", "cortex-m4", True),
        ("bytes, and the block first", "rv32", True),
        ("one structure", "cortex-m0", True),
        ("counts its calls", "cortex-m4", False),
        ("returns a word that is used", "rv32", False),
    ],
)
def test_a_sweep_agrees_with_running_every_instruction(tmp_path, shape, core, native):
    target = in_software(tmp_path, shape, core)
    (source,) = make_sources(None, ["none"], target=target, operation="verify")
    with source.open() as grading:
        study = grading.injector._study("chain")
        start = int(study.segments["start"][9])
        assert study.golden.hashes_natively() == native
    swept, run, _ = swept_and_run(target, range(start, start + 12), tmp_path, plain=True, operation="verify")
    assert swept == run


def test_few_wrong_words_are_merged_only_where_they_are_hashed_again(tmp_path):
    target = in_software(tmp_path, "two pointers", "cortex-m4", {"params": "sha2-128f", "cflags": FAST})
    (source,) = make_sources(None, ["none"], target=target, operation="verify", exhaustive=True)
    with source.open() as grading:
        fewest = [item.fewest for item in grading.injector._study("chain").items if item.place == 0]
    assert len(fewest) >= 4 and fewest == [0] * (len(fewest) - 2) + [3, 3]


@pytest.mark.long
def test_a_forgery_that_needs_right_hashes_after_its_fault_is_found(tmp_path, cli):
    target = in_software(tmp_path, "two pointers", "cortex-m4")
    options = ("--workers", 1, "--out", tmp_path / "out", "--json")
    result = cli("faults", "sweep", "--target", target, *options).json
    accepted = [each for each in result["findings"] if each["outcome"] == "accepted"]
    assert result["verdict"] == "exploitable"
    assert any(each["faults"][0].startswith("skip:offer=chain") for each in accepted)
