"""A folder of signatures that a device released: pairs of NAME.msg and NAME.sig."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from slhlab._progress import progress
from slhlab.errors import InputError
from slhlab.faults.grading import first_key
from slhlab.slhdsa import PublicKey, verify_internal
from slhlab.slhdsa.form import MessageForm

_SUFFIXES = (".msg", ".sig")


@dataclass(frozen=True)
class Signed:
    """One pair. Its files are read again when they are needed, so that memory does not follow their size."""

    message: Path
    signature: Path
    valid: bool
    first_key: int

    @property
    def name(self) -> str:
        return self.signature.stem


@dataclass(frozen=True)
class Captured:
    """`skipped` gives the reason for each file that could not be used."""

    key: PublicKey
    form: MessageForm
    signatures: list[Signed]
    skipped: dict[str, str]

    def message(self, signed: Signed) -> bytes:
        return self.form.encode(signed.message, self.key.params)


def read_captured(folder: Path, key: PublicKey, form: MessageForm) -> Captured:
    """Verify every pair. Suffixes may be in either case, and hidden files are passed over."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder of NAME.msg and NAME.sig files")
    MessageForm(form.context, form.prehash).encode(b"", key.params)  # a wrong option is no file's fault
    groups: dict[str, list[Path]] = defaultdict(list)
    for path in sorted(folder.iterdir()):
        if path.suffix.lower() in _SUFFIXES and not path.name.startswith("."):
            groups[path.stem].append(path)
    signatures, skipped = [], {}
    with progress("Verifying signatures", len(groups)) as advance:
        for files in groups.values():
            files.sort(key=lambda path: path.suffix.lower())
            try:
                signatures.append(_read_pair(files, key, form))
            except (InputError, OSError) as error:
                skipped[files[-1].name] = str(error)
            advance(1)
    if not signatures:
        causes = [f"{name}: {reason}" for name, reason in skipped.items()]
        cause = f"all {len(causes):,} were skipped, such as {causes[0]}" if causes else "it has no such files"
        raise InputError(f"{folder} has no usable pair of NAME.msg and NAME.sig: {cause}")
    return Captured(key, form, signatures, skipped)


def _read_pair(files: list[Path], key: PublicKey, form: MessageForm) -> Signed:
    params, suffixes = key.params, tuple(path.suffix.lower() for path in files)
    if missing := [suffix for suffix in _SUFFIXES if suffix not in suffixes]:
        raise InputError(f"there is no {files[0].stem}{missing[0]} beside it")
    if suffixes != _SUFFIXES or not all(path.is_file() for path in files):
        raise InputError(f"{', '.join(path.name for path in files)} are not one pair of plain files")
    if (size := files[1].stat().st_size) != params.sig_bytes:
        raise InputError(f"it has {size:,} bytes, and a {params.label} signature has {params.sig_bytes:,}")
    message, signature = form.encode(files[0], params), files[1].read_bytes()
    first = first_key(key, message, signature[: params.n])
    return Signed(files[0], files[1], verify_internal(key, message, signature), first)
