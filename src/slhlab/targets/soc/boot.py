"""The secure-boot example (firmware/boot) on a simulated target."""

from slhlab.errors import InputError, ToolError
from slhlab.slhdsa import PublicKey
from slhlab.slhdsa.keys import check_length
from slhlab.targets.capabilities import BootResult
from slhlab.targets.soc import mailbox
from slhlab.targets.soc._native import Stop
from slhlab.targets.soc.booted import BootedSoc
from slhlab.targets.soc.design import Design, build_firmware
from slhlab.targets.soc.execute import DEFAULT_MAX_CYCLES
from slhlab.targets.soc.regmap import MAP


def provisioned_loader(design: Design, key: PublicKey, loader: str = "boot/secure_boot.c") -> BootedSoc:
    """A SoC whose boot loader trusts `key`, and waits for an image."""
    design.check_supports(key.params, signing=False)
    soc = BootedSoc(design, firmware=build_firmware(design, ("boot/boot.c", loader)))
    anchor = mailbox.pack_params(key.params) + key.pk_seed.ljust(32, b"\0") + key.pk_root.ljust(32, b"\0")
    soc.write(soc.firmware.symbol("boot_key"), anchor)
    return soc


def offer_image(soc: BootedSoc, image: bytes, signature: bytes, max_cycles: int) -> BootResult:
    mailbox.post(soc, mailbox.signed_message(image, signature))
    stop, cycles = soc.run(max_cycles, start=True, until_done=True)
    if stop is Stop.DONE:
        return BootResult(False, None, cycles)
    if stop is Stop.LIMIT:
        raise ToolError(f"the boot hung at pc {soc.pc:#x}: no ebreak in {cycles:,} cycles")
    if soc.halt != MAP.HALT_EBREAK or soc.pc < MAP.BOOT_IMAGE:
        raise ToolError(f"the {'loader' if soc.pc < MAP.BOOT_IMAGE else 'image'} crashed: {soc.halt_cause()}")
    return BootResult(True, soc.register("u_cpu.u_regfile.x_q").value(10), cycles)


def secure_boot(key: PublicKey, image: bytes, signature: bytes, design: Design | str = "accel") -> BootResult:
    """Offer a raw image, linked at 0x10000 and ending in `ebreak`, to a loader that trusts `key`.

    The signature is an ordinary one over the image: pure, with an empty context.
    """
    if not 0 < len(image) <= MAP.LIMIT_MESSAGE:
        raise InputError(f"a boot image has 1 to {MAP.LIMIT_MESSAGE:,} bytes, and this one does not")
    if image.startswith(b"\x7fELF"):
        raise InputError("the boot image is an ELF file: make it raw with `objcopy -O binary`, and sign that")
    check_length(key.params, "the signature", signature, key.params.sig_bytes)
    design = Design.of(design)
    verification = 0 if design.keccak_shares else 10 * DEFAULT_MAX_CYCLES
    return offer_image(provisioned_loader(design, key), image, signature, verification + DEFAULT_MAX_CYCLES)
