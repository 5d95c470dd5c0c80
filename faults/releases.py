"""The whole grade of what a faulted signer released, for a lab that has the signer's key."""

from dataclasses import replace

from slhlab.faults.grading import Grade, Grader, fault_free_signer
from slhlab.faults.secret_scan import SecretScan
from slhlab.faults.seed.screen import SeedScreen
from slhlab.slhdsa import sign_internal
from slhlab.targets.faulting import Ending, Request


class ReleaseGrader:
    """Grades faults in the signature that `request` asks for. Several threads may share it."""

    def __init__(self, request: Request) -> None:
        key, message = request.key, request.message
        self.fault_free = sign_internal(key, message, request.opt_rand)
        self._grader = Grader(key.public_key, message, self.fault_free, fault_free_signer(key, message))
        self._scan = SecretScan(request, self.fault_free)
        self._screen = SeedScreen(request, self.fault_free)

    def grade(self, output: bytes | None, ending: Ending = "released", exposed: bytes = b"") -> Grade:
        """`output` lies where the signature belongs, and `exposed` is all else that the host can read."""
        grade = self._grader.grade(output, ending)
        secret = self._scan.find((output or b"") + exposed, grade.outcome.exploitable)
        return self._screen.regrade(replace(grade, secret=secret), output, exposed)
