"""The check of signatures that a device released while it was being disturbed."""

from collections import Counter
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np

from slhlab._progress import counted, progress
from slhlab.doubts import Doubt
from slhlab.errors import InputError
from slhlab.evaluate.check import Check, Cost
from slhlab.faults.captured import Captured, read_captured
from slhlab.faults.forgery import MOST_WORK, graft
from slhlab.faults.locate import Located, locate
from slhlab.faults.reuse import ReusedKey, Reuses, find_reuses
from slhlab.faults.seed.search import SHORT_BUDGET, USUAL_BUDGET, SeedSearch, search_seed
from slhlab.report.coverage import Coverage
from slhlab.report.page import Block, Section, Table, Text
from slhlab.report.result import INCONCLUSIVE, Finding, Result, Verdict
from slhlab.runner.folder import ANOTHER, OutputFolder, State
from slhlab.runner.workers import Execution
from slhlab.slhdsa import Params, PublicKey, SecretKey, sign_internal
from slhlab.slhdsa.form import MessageForm
from slhlab.targets.faulting import Draws
from slhlab.targets.provenance import Provenance

_EXPLOITABLE = Verdict("exploitable", "Exploitable", "bad")
_SEED_RECOVERED = Verdict("exploitable", "SK.seed recovered", "bad")
_NONE_FOUND = Verdict("none-found", "No reused key found", "good")
_SECONDS_EACH = 0.02
_LINES, _ROWS = 5, 200
_LIMITS = (
    "With the public key alone, a fault shows only where two of these signatures use the same one-time key. "
    "Keys low in the hypertree are hardly ever shared, and a fault beneath one often leaves the signature "
    "valid. A fault that makes the signer use a key other than the one that R selects is not followed."
)
_SEED_LIMITS = (
    "The search for SK.seed tries its bytes at every offset, and takes each revealed PRF output for that of "
    "one round of Keccak or of the first rounds of SHA-256. Two rounds of Keccak need four faulty outputs. "
    "It looks for those in the same FORS tree, and among outputs that contradict each other. A seed that it "
    "finds is in result.json, which only its owner can read, and not on this page."
)


@dataclass(frozen=True)
class SignatureCheck(Check[Result]):
    """Grades the signatures that a glitched device released, as `slhlab faults analyse` does.

    Args:
        folder: Holds each message as NAME.msg, and its signature as NAME.sig.
        key: The public key.
        form: The context and the pre-hash with which the messages were signed. By default there are none.
        secret: The secret key, which serves only to locate each fault. The attacks never see it.
        forge: An M' to forge a signature for.
        seed: Selects the forger's random choices.
        budget: The most signatures to search for SK.seed: by default 10,000, or 2,000 if a key was reused.
        params: The signer's parameter set, if it has another PRF than `key` suggests.
    """

    folder: Path
    key: PublicKey
    form: MessageForm = field(default_factory=MessageForm)
    secret: SecretKey | None = None
    forge: bytes | None = None
    seed: int = 0
    budget: int | None = None
    params: Params | None = None

    def __post_init__(self) -> None:
        if self.budget is not None and self.budget < 1:
            raise InputError(
                f"the search for SK.seed needs a budget of at least 1 signature, not {self.budget}"
            )
        if self.params and self.params.public != self.key.params:
            raise InputError(f"the public key is one of {self.key.params}, and not of {self.params}")

    def plan(self) -> Cost:
        count = len(list(self.folder.glob("*.[sS][iI][gG]")))
        return Cost(count * _SECONDS_EACH, counted(count, "signature"))

    def _run(self, out: Path, execution: Execution) -> Result:
        """An earlier result is replaced only if all its signatures are still there, beside any new."""
        settings = self._settings() | {"folder": str(self.folder.resolve()), "pk_root": self.key.pk_root}
        with OutputFolder(out, "faults analyse", settings) as folder:
            captured = self._read()
            digests = np.array(
                [sha256(each.signature.read_bytes()).hexdigest() for each in captured.signatures]
            )

            def compare(saved: State) -> None:
                if not np.isin(saved["signatures"], digests).all():
                    raise InputError(f"{out} holds the result of other signatures: {ANOTHER}")

            if folder.done:
                folder.load(compare)
            result = self._grade(captured)
            folder.save(len(digests), {"signatures": digests})
            result.write(out)
        return result

    def answer(self) -> Result:
        """Return the result, and write no file."""
        return self._grade(self._read())

    def _settings(self) -> dict[str, Any]:
        form = self.form
        spelt = {"context": form.context.hex() or None, "prehash": form.prehash, "digest": form.digest}
        return {
            "folder": str(self.folder),
            "params": self.key.params.name,
            **spelt,
            "internal": form.internal,
        }

    def _read(self) -> Captured:
        if self.secret and self.secret.public_key != self.key:
            raise InputError("the secret key does not belong to this public key")
        return read_captured(self.folder, self.key, self.form)

    def _grade(self, captured: Captured) -> Result:
        if self.forge is not None:
            for signed in captured.signatures:
                if captured.message(signed) == self.forge:
                    raise InputError(
                        f"{signed.message} is the message to forge: choose one that is not signed"
                    )
        reuses = find_reuses(captured)
        signer = self.secret.params if self.secret else self.params or self.key.params
        search = search_seed(captured, signer, self.budget or (SHORT_BUDGET if reuses.keys else USUAL_BUDGET))
        found = Signatures(
            captured, reuses, search, self._locate(captured), self._forge(reuses, search, signer)
        )
        doubts = found.doubts()
        verdict = _EXPLOITABLE if found.exploitable else INCONCLUSIVE if doubts else _NONE_FOUND
        return Result(
            title=f"Signatures in {self.folder}",
            verdict=_SEED_RECOVERED if search.recovery else verdict,
            summary=found.summary(),
            coverage=found.coverage(),
            provenance=Provenance(simulated=False, tools={"pk_root": self.key.pk_root.hex()}),
            settings=self._settings() | {"seed": self.seed},
            findings=[found],
            facts={
                "Signatures": len(captured.signatures),
                "Valid": found.valid,
                "Reused keys": len(reuses.keys),
                "Searched for SK.seed": search.tried,
            },
            doubts=doubts,
            warnings=found.as_warnings(),
            private=bool(search.recovery),
        )

    @staticmethod
    def forgery(result: Result) -> bytes | None:
        """The signature that `forge` asked for, if one was found."""
        attempt = next(each.attempt for each in result.findings if isinstance(each, Signatures))
        return attempt.signature if attempt else None

    @staticmethod
    def sk_seed(result: Result) -> bytes | None:
        """The seed, if it was recovered. It gives PK.root."""
        recovery = next(each.search.recovery for each in result.findings if isinstance(each, Signatures))
        return recovery.seed if recovery else None

    def _locate(self, captured: Captured) -> dict[str, Located] | None:
        if self.secret is None:
            return None
        faults = {}
        with progress("Signing again, to locate faults", len(captured.signatures)) as advance:
            for signed in captured.signatures:
                if found := locate(self.secret, captured.message(signed), signed.signature.read_bytes()):
                    faults[signed.name] = found
                advance(1)
        return faults

    def _forge(self, reuses: Reuses, search: SeedSearch, signer: Params) -> "Attempt | None":
        if self.forge is None:
            return None
        if search.recovery:  # SK.prf only chooses R, so any will do
            sk_prf = Draws(self.seed, "forger").take(signer.n)
            key = SecretKey(signer, search.recovery.seed, sk_prf, self.key.pk_seed, self.key.pk_root)
            return Attempt(sign_internal(key, self.forge, key.pk_seed), "Forged a signature with that seed.")
        if not (reuses.keys and (reuse := (best := reuses.keys[0]).reuse)):
            return Attempt(None, "No forgery: no reused key is known on all its chains.")
        if reuse.log2_work > MOST_WORK:
            return Attempt(None, f"No forgery was tried: the lab spends at most 2^{MOST_WORK} hash calls.")
        donors = (signed.signature.read_bytes() for signed in best.users)
        draws = Draws(self.seed, "forger")
        signature, trees, randomizers = graft(self.key, self.forge, reuse, best.values, donors, draws)
        spent = f"{trees:,} trees and {randomizers:,} randomizers"
        if signature:
            return Attempt(signature, f"Forged a signature that verifies, with {spent}.")
        return Attempt(None, f"No forgery from {spent}: no signature is sound above the reused key.")


@dataclass(frozen=True)
class Attempt:
    signature: bytes | None
    account: str


@dataclass(frozen=True)
class Signatures(Finding):
    """`faults` is None without the secret key, and `attempt` if no forgery was asked for."""

    captured: Captured
    reuses: Reuses
    search: SeedSearch
    faults: dict[str, Located] | None
    attempt: Attempt | None

    @property
    def invalid(self) -> list[str]:
        return [signed.name for signed in self.captured.signatures if not signed.valid]

    @property
    def valid(self) -> int:
        return len(self.captured.signatures) - len(self.invalid)

    @property
    def unsearched(self) -> int:
        return 0 if self.search.recovery else len(self.captured.signatures) - self.search.tried

    @property
    def exploitable_faults(self) -> int:
        return sum(fault.grade.outcome.exploitable for fault in (self.faults or {}).values())

    @property
    def exploitable(self) -> bool:
        return bool(self.search.recovery or self.reuses.keys or self.exploitable_faults)

    def doubts(self) -> list[Doubt]:
        if self.exploitable:
            return []
        seen = f"{counted(len(self.captured.skipped), 'file')} could not be used, and may show a fault"
        skipped = Doubt("skipped-files", seen, "mend them, or move them out of the folder")
        seen = f"the search for SK.seed left out {counted(self.unsearched, 'signature')}"
        unsearched = Doubt("unsearched-signatures", seen, f"give --budget {len(self.captured.signatures)}")
        return [
            *self._unseen(),
            *([skipped] if self.captured.skipped else []),
            *([unsearched] if self.unsearched else []),
        ]

    def _unseen(self) -> list[Doubt]:
        if not self.valid:
            remedy = "check the public key, --params, --context, --prehash and --internal"
            return [Doubt("nothing-verifies", "no signature verifies", remedy)]
        remedy = "give --key to grade each signature, or collect more of them"
        if self.faults is None and self.invalid:
            return [
                Doubt("ungraded-faults", f"{len(self.invalid):,} of the signatures do not verify", remedy)
            ]
        if self.faults is None and not self.reuses.compared[-1]:
            return [Doubt("no-shared-key", "no two signatures use the same one-time key", remedy)]
        return []

    def coverage(self) -> Coverage:
        total, skipped = len(self.captured.signatures), len(self.captured.skipped)
        layers = {f"layer {layer}": count for layer, count in enumerate(self.reuses.compared)}
        seen = [name for name, count in layers.items() if count or self.faults is not None]
        left_out = {counted(skipped, "file"): "they could not be used"} if skipped else {}
        if len(seen) < len(layers):
            last = len(layers) - len(seen) - 1
            left_out[f"layers 0 to {last}" if last else "layer 0"] = "no two signatures share a key there"
        if self.unsearched:
            left_out[f"SK.seed in {counted(self.unsearched, 'signature')}"] = (
                "the search's --budget was spent"
            )
        return Coverage(
            ["SK.seed", "chain values"],
            seen,
            counted(total, "signature"),
            total / (total + skipped),
            left_out,
        )

    def summary(self) -> str:
        total, keys = len(self.captured.signatures), self.reuses.keys
        parts = [f"{self.valid:,} of {total:,} signatures verify.", self._seed_summary()]
        if keys:
            layers = Counter(each.key.layer for each in keys)
            where = ", ".join(f"{count:,} in layer {layer}" for layer, count in sorted(layers.items())[::-1])
            parts.append(f"One-time keys that signed more than one value: {where}.")
            if reuse := keys[0].reuse:
                parts.append(f"A forgery takes about 2^{reuse.log2_work:.1f} hash calls.")
        elif shared := [layer for layer, count in enumerate(self.reuses.compared) if count]:
            parts.append(
                f"No one-time key signed two values. {self.reuses.compared[-1]:,} signatures were compared "
                f"in the top layer, and {self.reuses.compared[shared[0]]:,} as far down as layer {shared[0]}."
            )
        if self.faults is not None:
            parts.append(
                f"{len(self.faults):,} differ from the fault-free signature, and {self.exploitable_faults:,} "
                "of those give away more of a one-time key than it does."
            )
        return " ".join([*parts, *([self.attempt.account] if self.attempt else [])])

    def _seed_summary(self) -> str:
        search = self.search
        tried = f"{counted(search.tried, 'signature')}, with a budget of {search.budget:,}"
        if not search.recovery:
            return f"The search for SK.seed found none in {tried}."
        names = ", ".join(search.shown_by[:_LINES]) + (" and more" if search.shown_by[_LINES:] else "")
        source = f"signature{'s' if search.shown_by[1:] else ''} {names}"
        found = f"SK.seed follows from {source}, and gives PK.root: {search.recovery.method}."
        return f"{found} The search tried {tried}."

    def as_keys(self) -> dict[str, Any]:
        best = self.reuses.keys[0].reuse if self.reuses.keys else None
        search, recovery = self.search, self.search.recovery
        return {
            "sk_seed": recovery and recovery.seed.hex(),
            "seed_search": {
                "budget": search.budget,
                "tried": search.tried,
                "method": recovery and recovery.method,
                "shown_by": list(search.shown_by),
            },
            "signatures": len(self.captured.signatures),
            "valid": self.valid,
            "reused_keys": len(self.reuses.keys),
            "forged": bool(self.attempt and self.attempt.signature),
            "log2_work": best and best.log2_work,
            "keys": [_key_entry(each) for each in self.reuses.keys],
            "compared": self.reuses.compared,
            "invalid": self.invalid,
            "skipped": [{"file": name, "reason": why} for name, why in self.captured.skipped.items()],
            "faults": None if self.faults is None else [_fault_entry(*each) for each in self.faults.items()],
        }

    def _tables(self) -> dict[str, Table]:
        keys = [
            [*map(entry.get, ("layer", "tree", "leaf", "signatures", "values")), _work(entry["log2_work"])]
            for entry in map(_key_entry, self.reuses.keys)
        ]
        faults = [list(_fault_entry(*each).values()) for each in (self.faults or {}).items()]
        return {
            "Faults": Table(["signature", "place", "detail", "outcome"], faults),
            "Reused keys": Table(
                ["layer", "tree", "leaf", "signatures", "values", "hash calls to forge"], keys
            ),
            "Signatures that do not verify": Table(["signature"], [[name] for name in self.invalid]),
            "Skipped files": Table(["file", "reason"], list(self.captured.skipped.items())),
        }

    def as_sections(self) -> list[Section]:
        sections = [
            Section(title, [Table(table.header, table.rows[:_ROWS], _cut(len(table.rows), _ROWS))])
            for title, table in self._tables().items()
            if table.rows
        ]
        reused = Counter(each.key.layer for each in self.reuses.keys)
        rows = [[layer, n, reused[layer]] for layer, n in enumerate(self.reuses.compared) if n][::-1]
        coverage = Table(["layer", "signatures that share a key", "reused keys"], rows)
        seen: list[Block] = [Text(_LIMITS), *([coverage] if rows else []), Text(_SEED_LIMITS)]
        return [*sections, Section("What could be seen", seen)]

    def as_lines(self) -> list[str]:
        lists = {
            "reused": [
                f"layer {entry['layer']}, tree {entry['tree']}, leaf {entry['leaf']}: {entry['values']} "
                f"WOTS+ signatures; hash calls to forge: {_work(entry['log2_work'])}"
                for entry in map(_key_entry, self.reuses.keys)
            ],
            "fault": [
                f"{name}: {f.place}, {f.detail}: {f.grade.outcome}" for name, f in (self.faults or {}).items()
            ],
            "invalid": self.invalid,
        }
        return [
            f"{label}: {line}"
            for label, lines in lists.items()
            for line in filter(None, [*lines[:_LINES], _cut(len(lines), _LINES)])
        ]

    def as_warnings(self) -> list[str]:
        skipped = [f"{name} was skipped: {why}" for name, why in self.captured.skipped.items()]
        return skipped[:_LINES] + (
            [f"{len(skipped):,} files were skipped in all"] if skipped[_LINES:] else []
        )


def _cut(count: int, shown: int) -> str:
    return f"the first {shown} of {count:,}; the JSON has them all" if count > shown else ""


def _work(log2: float | None) -> str:
    return "unknown, until more signatures place every chain" if log2 is None else f"2^{log2:.1f}"


def _key_entry(found: ReusedKey) -> dict[str, Any]:
    reuse = found.reuse
    return found.key._asdict() | {
        "signatures": len(found.users),
        "values": len(found.variants),
        "shown_by": [signed.name for signed in found.variants],
        "positions": reuse and list(reuse.positions),
        "log2_probability": reuse and reuse.log2_probability,
        "log2_work": reuse and reuse.log2_work,
    }


def _fault_entry(name: str, fault: Located) -> dict[str, Any]:
    return {"name": name, "place": fault.place, "detail": fault.detail, "outcome": fault.grade.outcome.value}
