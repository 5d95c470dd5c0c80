"""A target together with the sources that it is built from."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from slhlab._stored import ALIKE_UNMASKED, RELEASED_CODE, replaces_hash
from slhlab.catalog.countermeasures import Countermeasure, countermeasures_at
from slhlab.errors import InputError
from slhlab.sim.cache import cached, hash_files
from slhlab.sim.hdl import Hdl, without_comments
from slhlab.sim.tools import CXX, RISCV_GCC, VERILATOR
from slhlab.sim.verilate import verilate
from slhlab.slhdsa import Family, Params
from slhlab.slhdsa.sizes import draft_bytes
from slhlab.targets.inputs import KECCAK_SHARES
from slhlab.targets.soc import regmap
from slhlab.targets.soc.program import Program

TARGETS = tuple(KECCAK_SHARES)


_MAX_K = 35  # SLH_MAX_K of the firmware

SOC_FOLDERS = ("cpu", "keccak", "sha2", "soc")

HARNESS = Path(__file__).with_name("harness")

# State that is not a flip-flop would escape the toggle count, so it stops the build. Style does not.
_STRICT = ("-Wwarn-BLKSEQ", "-Werror-BLKSEQ", "-Werror-LATCH")
FLAGS = (
    "-march=rv32imc",
    "-mabi=ilp32",
    "-O2",
    "-g",
    "-ffreestanding",
    "-fno-tree-loop-distribute-patterns",
    "-ffunction-sections",
    "-fdata-sections",
    "-Wall",
    "-Wextra",
    "-nostdlib",
    "-Wl,--gc-sections",
)
CORE = "slhlab's RV32IMC core"


def compiler_line(flags: Sequence[str]) -> str:
    """The compiler, and those of its flags that shape the code."""
    shaping = (flag for flag in flags if flag != "-g" and not flag.startswith("-W"))
    return f"{RISCV_GCC.version()} {' '.join(shaping)}"


@dataclass(frozen=True)
class Design:
    """One of `TARGETS`. `rtl` and `firmware` are folders that replace the shipped sources.

    A `countermeasure` against faults is built into the firmware, the RTL or both.
    """

    target: str
    rtl: Path | None = None
    firmware: Path | None = None
    countermeasure: str = "none"

    def __post_init__(self) -> None:
        if self.target not in TARGETS:
            raise InputError(f"unknown target {self.target!r}: the simulated ones are {', '.join(TARGETS)}")
        if self.countermeasure not in (known := countermeasures_at("rtl")):
            raise InputError(
                f"a simulated target has no countermeasure {self.countermeasure!r}: "
                f"choose from {', '.join(known)}"
            )
        for kind, landmark in (("rtl", "registers.toml"), ("firmware", "soc/link.ld")):
            if (folder := getattr(self, kind)) is not None:
                if not (Path(folder) / landmark).is_file():
                    raise InputError(
                        f"{folder} is not a copy of slhlab's {kind} folder: it has no {landmark}"
                    )
                object.__setattr__(self, kind, Path(folder).resolve())
        if self.rtl is not None:
            regmap.check_copy(self.rtl)

    @classmethod
    def of(cls, design: "Design | str") -> "Design":
        return design if isinstance(design, Design) else cls(design)

    @property
    def keccak_shares(self) -> int:
        """0 where there is no Keccak unit."""
        return KECCAK_SHARES[self.target]

    @property
    def protection(self) -> Countermeasure:
        return countermeasures_at("rtl")[self.countermeasure]

    @property
    def is_dual(self) -> bool:
        return self.protection.doubles_the_soc

    @property
    def guarded(self) -> bool:
        """Whether the firmware drafts a signature, and checks it before it is released."""
        return self.protection.drafts > 0

    @property
    def sealed(self) -> bool:
        """Whether the SoC has `soc_seal`: where the firmware signs twice, and the sources provide for it."""
        parts = self.rtl_folder / "soc/soc_seal.sv", self.firmware_folder / "guard/release.S"
        return self.guarded and self.protection.redundant and all(part.is_file() for part in parts)

    @property
    def parameters(self) -> dict[str, int]:
        """The parameters of `soc_top`."""
        units = int(self.keccak_shares > 0)
        sealed = {"Sealed": 1} if self.sealed else {}
        return {"KeccakShares": self.keccak_shares, "Sha256": units, "Sha512": units, **sealed}

    @property
    def rtl_folder(self) -> Path:
        return self.rtl or regmap.source_folder("rtl")

    @property
    def firmware_folder(self) -> Path:
        return self.firmware or regmap.source_folder("firmware")

    def rtl_files(self) -> list[Path]:
        """The SoC's sources, without the generated package."""
        return [path for folder in SOC_FOLDERS for path in sorted((self.rtl_folder / folder).glob("*.sv"))]

    def dual_files(self) -> list[Path]:
        """The sources of `dual_top`, if this design has it."""
        return sorted((self.rtl_folder / "dual").glob("*.sv")) if self.is_dual else []

    def write_package(self, folder: Path) -> Path:
        """Generate the package `soc_map`, which tools must read before `rtl_files`."""
        path = folder / "soc_map.sv"
        path.write_text(regmap.sv_package(regmap.read(self.rtl_folder)))
        return path

    def rtl_hash(self) -> str:
        """Return a hash of the RTL that comments and layout do not change."""
        return replaces_hash(self.hash_rtl(hash_code), earlier=self.hash_rtl(hash_files))

    def hash_rtl(self, hasher: Callable[[Path, list[Path]], str]) -> str:
        included = [path for folder in SOC_FOLDERS for path in (self.rtl_folder / folder).glob("*.svh")]
        files = [*self.rtl_files(), *self.dual_files(), *included, self.rtl_folder / "registers.toml"]
        digest = hasher(self.rtl_folder, files)
        return digest if self.keccak_shares > 1 or self.sealed else ALIKE_UNMASKED.get(digest, digest)

    def firmware_hash(self) -> str:
        digest = self.hash_firmware_files()
        return digest if self.keccak_shares > 1 or self.guarded else ALIKE_UNMASKED.get(digest, digest)

    def hash_firmware_files(self) -> str:
        root = self.firmware_folder
        files = [path for path in root.glob("*/*") if path.is_file() and path.parent.name != "host"]
        return hash_files(root, files)

    def hashes(self) -> dict[str, str]:
        return {"rtl_sha256": self.rtl_hash(), "firmware_sha256": self.firmware_hash()}

    def refusal(self, params: Params, signing: bool = True) -> str | None:
        """Why this target cannot use the set, if it cannot."""
        if params.family is Family.KUPYNA:
            return f"{params.label} runs on the host only, not on {self.target}"
        if params.scheme != "fips205":
            return f"{params.name} is SPHINCS+ 3.1, and the firmware of {self.target} follows FIPS 205"
        if signing and self.keccak_shares == 3 and params.family is Family.SHA2:
            hybrid = Params(Family.SHA2_KECCAK_PRF, params.n, params.h, params.d, params.a, params.k)
            return (
                f"masked cannot hold a {params.name} key, since SHA-2 is unmasked: "
                f"use a SHAKE set, or {hybrid.label}"
            )
        if params.k > _MAX_K:
            return f"{params.label} has {params.k} FORS trees, and the firmware takes {_MAX_K}"
        if params.sig_bytes > regmap.MAP.LIMIT_SIGNATURE:
            return (
                f"{params.label} has signatures of {params.sig_bytes:,} bytes, "
                f"and the mailbox holds {regmap.MAP.LIMIT_SIGNATURE:,}"
            )
        draft = draft_bytes(params)
        if signing and self.guarded and draft > regmap.MAP.GUARD_DRAFT_BYTES:
            return (
                f"{params.label} needs a draft of {draft:,} bytes, "
                f"and {self.countermeasure} has room for {regmap.MAP.GUARD_DRAFT_BYTES:,}"
            )
        return None

    def check_supports(self, params: Params, signing: bool = True) -> None:
        if reason := self.refusal(params, signing):
            raise InputError(reason)

    def provenance(self) -> dict[str, str]:
        """What a result was made with: hashes of the sources, and the tools' versions."""
        return {
            "target": self.target,
            **self.hashes(),
            "verilator": VERILATOR.version(),
            "cxx": CXX.version(),
            "riscv_gcc": RISCV_GCC.version(),
        }

    def build(self) -> None:
        """Build the firmware and the simulator now, if the cache lacks them."""
        build_firmware(self)
        build_simulator(self)


def hash_code(root: Path, files: list[Path]) -> str:
    """Like `hash_files`, but without comments and layout. Users store it, so it must never change."""
    code = {
        path.relative_to(root).as_posix(): (
            sorted(regmap.read(path.parent).items()) if path.suffix == ".toml" else without_comments(path)
        )
        for path in files
    }
    digest = hashlib.sha256(ascii(sorted(code.items())).encode()).hexdigest()
    return RELEASED_CODE.get(digest[:32], digest)


def hdl(design: Design, top: str = "soc_top", more: Sequence[Path] = ()) -> Hdl:
    """`top` and `more` files put another module around the SoC, or take one out of it."""
    if design.is_dual and top == "soc_top":
        top, more = "dual_top", design.dual_files()
    package = {"soc_map.sv": regmap.sv_package(regmap.read(design.rtl_folder))}
    includes = [design.rtl_folder / folder for folder in SOC_FOLDERS]
    return Hdl(top, [*design.rtl_files(), *more], includes, design.parameters, package)


def build_simulator(design: Design, waveform: bool = False) -> Path:
    name = f"dual {design.target}" if design.is_dual else design.target
    return verilate(hdl(design), HARNESS / "harness.cpp", name, waveform, _STRICT)


def build_firmware(design: Design, main: Sequence[str | Path] = ("soc/main.c",)) -> Program:
    """Link the core and the target's back end with `main`: files in the firmware folder, or anywhere else."""
    root = design.firmware_folder
    constants = regmap.for_firmware(design.rtl_folder)
    folders = ["core", "soc", *(["unit"] if design.keccak_shares else ["cpu", "soft"])]
    guard = ["-DGUARD", f"-DGUARD_{design.countermeasure.upper()}"] if design.guarded else []
    folders += ["guard"] if guard else []
    sources = [
        path.relative_to(root)
        for folder in folders
        for path in sorted((root / folder).glob("*.[cS]"))
        if path != root / "soc/main.c"
    ]
    flags = [
        *FLAGS,
        *guard,
        f"-DKECCAK_SHARES={design.keccak_shares}",
        "-DSLH_PROBE",
        *(f"-I{f}" for f in folders),
    ]
    if design.firmware is None:  # a user's experiment should not stop at a warning
        flags.append("-Werror")

    def build(out: Path) -> None:
        (out / "soc_map.h").write_text(regmap.c_header(constants))
        RISCV_GCC.run(
            *flags,
            f"-I{out}",
            f"-ffile-prefix-map={root}=.",
            f"-Wl,--defsym=MAILBOX_BASE={constants['MAILBOX_BASE']}",
            *("-T", "soc/link.ld", "-o", out / "firmware.elf"),
            *sources,
            *main,
            cwd=root,
        )

    mains = [hash_files((root / path).parent, [root / path]) for path in main]
    inputs = (design.hash_firmware_files(), mains, constants, flags, RISCV_GCC.version())
    return Program.read(cached(f"firmware-{design.target}", inputs, build) / "firmware.elf")
