"""A cut that real flip-flops make: the Keccak unit's round counter jumps to the last round."""

import pytest
from faults.fault_support import SOC_SET, soc_source

from slhlab.faults.grading import Outcome
from slhlab.faults.seed.attack import ONE_ROUND, revealed_outputs
from slhlab.slhdsa import get_params, sign_internal
from slhlab.slhdsa.hashes import AddressType
from slhlab.targets.faulting import Request

COUNTER = "g_hash.u_hash.g_keccak.u_keccak.round_q"
LAST_ROUND = (0, 1, 2, 4)  # the bits of 23


@pytest.fixture(scope="module")
def late_start():
    """The cycle in which four flips leave the first revealed FORS secret with one round."""
    request = Request.from_seed(get_params(SOC_SET), 0)
    signature = sign_internal(request.key, request.message, request.opt_rand)
    index = revealed_outputs(request.key.public_key, request.message, signature)[0].address.position
    with soc_source(SOC_SET).open() as injector:
        events = injector.injector.trials.events
        start = next(
            int(each["cycle"])
            for each in events
            if each["begins"] and (each["adrs"][3], each["adrs"][6]) == (AddressType.FORS_PRF, index)
        )
        grades = {
            cycle: injector.inject_text(
                [f"flip:cycle={cycle},register={COUNTER},bit={bit}" for bit in LAST_ROUND]
            ).injection.grade
            for cycle in range(start - 2, start + 6)
        }
    return [cycle for cycle, grade in grades.items() if grade.outcome is Outcome.SEED_RECOVERED]


def test_only_a_jump_before_the_first_round_gives_the_seed(late_start):
    assert len(late_start) == 1


@pytest.mark.long
def test_the_gates_give_the_seed_as_the_rtl_does(late_start):
    with soc_source(SOC_SET, level="gate").open() as injector:
        faults = [f"flip:cycle={late_start[0]},net={COUNTER}[{bit}]" for bit in LAST_ROUND]
        assert injector.inject_text(faults).injection.grade.method == ONE_ROUND
