"""Fixtures for all tests."""

import json
import os
import random
import secrets
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import hypothesis
import pytest
from hypothesis.internal.conjecture import providers
from manual.browser import Browser

from slhlab import ToolError
from slhlab.capture import Source
from slhlab.cli import main
from slhlab.evaluate import faults as fault_check
from slhlab.evaluate.leakage import leaking_registers
from slhlab.evaluate.leakage.result import TvlaResult
from slhlab.evaluate.recovery import profile
from slhlab.evaluate.recovery.attack import RecoveryCheck
from slhlab.slhdsa.openssl import find_openssl
from slhlab.targets.rtl import unit_faults

MOST_TRACES = 100
MOST_INJECTIONS = 16

hypothesis.settings.register_profile(
    "repeatable",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("repeatable")
# Hypothesis also draws the constants of whatever modules are loaded, so its examples would depend on which
# other tests run. It has no setting for that.
if hasattr(providers, "_get_local_constants"):
    providers._get_local_constants = lambda: providers._local_constants


@pytest.fixture(autouse=True)
def repeatable_secrets(request):
    """Keys, hedging and masks that slhlab takes from the system follow from the test's name instead."""
    stream = random.Random(request.node.name)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(secrets, "token_bytes", lambda count=None: stream.randbytes(count or 32))
        patch.setattr(secrets, "randbits", stream.getrandbits)
        # Names of temporary files stay out of the stream, since timing decides how many there are.
        patch.setattr(secrets, "token_hex", lambda count=None: os.urandom(count or 32).hex())
        yield


@pytest.fixture(scope="session")
def test_data():
    """The folder that holds `vectors/` and `traces/`."""
    folder = os.environ.get("SLHLAB_TEST_DATA")
    if not folder:
        pytest.skip("SLHLAB_TEST_DATA is unset: no NIST vectors or third-party trace files")
    return Path(folder)


@pytest.fixture(scope="session")
def openssl():
    try:
        return find_openssl(Path(__file__).parents[1] / ".tools/bin/openssl")
    except ToolError as error:
        pytest.skip(str(error))


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        def refuse(constant):
            raise AssertionError(f"{constant} is not strict JSON")

        assert self.out, self.err
        return json.loads(self.out, parse_constant=refuse)

    def assert_error(self, status, cause):
        """The command failed with this status, and its last line names this cause."""
        assert self.status == status, self.err
        assert self.err.splitlines()[-1].startswith("error: ")
        assert cause in self.err.splitlines()[-1]


@pytest.fixture
def cli(capsys):
    """Run the slhlab command in this process."""

    def run(*arguments):
        capsys.readouterr()
        status = main([str(argument) for argument in arguments])
        return Outcome(status, *capsys.readouterr())

    return run


@pytest.fixture
def no_plots(monkeypatch):
    """Drawing takes longer than most campaigns here."""
    monkeypatch.setattr(TvlaResult, "as_sections", lambda _: [])


@pytest.fixture
def capped(monkeypatch):
    """Shrink every campaign of this process, so that the manual can show realistic sizes."""
    make_source, run_sweep, attack = Source.__init__, fault_check.run_sweep, RecoveryCheck._attack

    def small_source(source, experiment, backend=None):
        experiment, params = (
            replace(experiment, traces=min(experiment.n_traces, MOST_TRACES)),
            experiment.parameter_set,
        )
        if experiment.window in ("sign", "all") and params.standard and not experiment.key:
            experiment = replace(experiment, params=replace(params, h=1, d=1, a=1, k=1))
        make_source(source, experiment, backend)

    def small_sweep(sources, out, injections, execution):
        return run_sweep(sources, out, min(injections, MOST_INJECTIONS), execution)

    def short_attack(check, usual_trials):
        return attack(replace(check, effort=check.effort / 50), min(usual_trials, 1))

    monkeypatch.setattr(Source, "__init__", small_source)
    monkeypatch.setattr(fault_check, "run_sweep", small_sweep)
    monkeypatch.setattr(unit_faults, "affordable", lambda *_: (0, 0))  # which leaves the fewest nets
    monkeypatch.setattr(RecoveryCheck, "_attack", short_attack)
    # The traces that a campaign takes for itself: to profile a target, and to find a leak's registers.
    monkeypatch.setattr(profile, "_CLEAN_TRACES", MOST_TRACES)
    monkeypatch.setattr(leaking_registers, "_ALWAYS_AFFORDABLE", 64)


@pytest.fixture(scope="session")
def browser(tmp_path_factory):
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not program:
        pytest.skip("there is no Chromium on PATH")
    opened = Browser(program, tmp_path_factory.mktemp("chromium"))
    yield opened
    opened.close()
