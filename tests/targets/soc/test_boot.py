"""The secure-boot example."""

import random

import pytest
from targets.soc.sim_support import assemble

from slhlab import slhdsa
from slhlab.sim.tools import RISCV_GCC
from slhlab.sim.tools import run as run_tool
from slhlab.targets.soc.boot import secure_boot
from slhlab.targets.soc.regmap import MAP


@pytest.fixture(scope="module")
def signed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("boot")
    elf = assemble(folder, "li a0, 205\nebreak", at=MAP.BOOT_IMAGE)
    run_tool([RISCV_GCC.run("-print-prog-name=objcopy").strip(), "-O", "binary", elf, folder / "image.bin"])
    image = (folder / "image.bin").read_bytes() + random.Random(0).randbytes(501)
    key = slhdsa.keygen("shake-128s", bytes(range(48)))
    return key, image, slhdsa.sign(key, image, deterministic=True)


def flip(data, rng):
    bit = rng.randrange(8 * len(data))
    return (int.from_bytes(data) ^ 1 << bit).to_bytes(len(data))


@pytest.mark.parametrize("target", ["accel", "masked"])
def test_a_good_image_runs(signed, target):
    key, image, signature = signed
    result = secure_boot(key.public_key, image, signature, target)
    assert (result.booted, result.a0) == (True, 205)


@pytest.mark.parametrize("part", ["key", "image", "signature"])
def test_one_changed_bit_is_refused(signed, part):
    key, image, signature = signed
    rng = random.Random(part)
    for _ in range(12):
        given = {"key": key.public_key.to_bytes(), "image": image, "signature": signature}
        given[part] = flip(given[part], rng)
        public = slhdsa.PublicKey.from_bytes(key.params, given["key"])
        assert not secure_boot(public, given["image"], given["signature"]).booted


def test_the_command(cli, signed, tmp_path):
    key, image, signature = signed
    slhdsa.write_key_pair(key, tmp_path / "sk", tmp_path / "pk")
    (tmp_path / "sig").write_bytes(signature)

    def boot(content):
        (tmp_path / "image").write_bytes(content)
        return cli(
            "boot", "--pub", tmp_path / "pk", "--in", tmp_path / "image", "--sig", tmp_path / "sig", "--json"
        )

    assert boot(image).json["a0"] == 205
    refused = boot(image + b"\0")
    assert (refused.status, refused.json["booted"]) == (1, False)
    boot(bytes(MAP.LIMIT_MESSAGE + 1)).assert_error(2, "a boot image has")
    boot(b"\x7fELF").assert_error(2, "objcopy")
