"""The whole grade of what a faulted signer released, for a lab that has the signer's key."""

from dataclasses import replace

from slhlab.faults.grading import Grade, Grader, Outcome, fault_free_signer
from slhlab.faults.secret_scan import SecretScan
from slhlab.faults.seed.screen import SeedScreen
from slhlab.slhdsa import SecretKey, sign_internal
from slhlab.slhdsa.host import is_consistent
from slhlab.targets.faulting import Ending, Request


class ReleaseGrader:
    """Grades faults in the signature that `request` asks for. Several threads may share it."""

    def __init__(self, request: Request, own: bytes | None = None) -> None:
        """`own` is the fault-free signature of a signer that derives its secrets in its own way."""
        self._key, key, message = request.key, request.key, request.message
        self.fault_free, self._standard = own or sign_internal(key, message, request.opt_rand), not own
        for_randomizer = None if own else fault_free_signer(key, message)
        self.signatures = Grader(key.public_key, message, self.fault_free, for_randomizer)
        self._scan = SecretScan(request, self.fault_free)
        self.screen = SeedScreen(request, self.fault_free)

    def grade(self, output: bytes | None, ending: Ending = "released", exposed: bytes = b"") -> Grade:
        """`output` lies where the signature belongs, and `exposed` is all else that the host can read."""
        grade = self.signatures.grade(output, ending)
        secret = self._scan.find((output or b"") + exposed, grade.outcome.exploitable)
        return self.screen.regrade(replace(grade, secret=secret), output, exposed)

    def grade_key(self, made: bytes, ending: Ending, exposed: bytes) -> Grade:
        """Grade a secret key that was made under a fault. Its second half is published.

        Another key is valid if its root belongs to its seeds, and weak if it has also lost most of SK.seed.
        """
        right, n = self._key.to_bytes(), self._key.params.n
        if (released := self.grade(None, "crash", made[2 * n :] + exposed)).secret:
            return released if released.method else replace(released, outcome=Outcome.INVALID)
        if ending != "released" or made == right:
            return Grade(Outcome.HARMLESS if ending == "released" else Outcome(ending))
        if not (self._standard and is_consistent(key := SecretKey.from_bytes(self._key.params, made))):
            return Grade(Outcome.INVALID)
        return Grade(Outcome.VALID, secret="a weak SK.seed" if 2 * key.sk_seed.count(0) > n else "")

    def notable(self) -> list[bytes]:
        """The values that `grade` would make something of: secrets, and outputs of reduced hashes."""
        return [*self._scan.values(), *self.screen.weak_values()]
