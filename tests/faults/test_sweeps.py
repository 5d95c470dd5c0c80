import csv
import json
from contextlib import contextmanager
from dataclasses import dataclass

import pytest
from faults.fault_support import COUNTERMEASURES, SMALL
from scipy.stats import binomtest

from slhlab import slhdsa
from slhlab.benchmarks.faults import bench_injection
from slhlab.campaign import Execution
from slhlab.evaluate.faults import sweep
from slhlab.faults import HashSource
from slhlab.faults.grading import Grade, Grader, Outcome
from slhlab.faults.source import Injection
from slhlab.faults.sweep.result import FEWEST_INJECTIONS
from slhlab.faults.sweep.rows import cells
from slhlab.runner import folder


@pytest.fixture
def run(cli):
    return lambda out, *options: cli("faults", "sweep", "--params", SMALL, "--out", out, *options)


def read_rows(out):
    with (out / "injections.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def test_counts_rows_report_and_replay_agree(run, cli, tmp_path):
    result = run(tmp_path, "--countermeasure", "all", "--injections", 60, "--json").json
    assert result == json.loads((tmp_path / "result.json").read_text())
    rows, page = read_rows(tmp_path), (tmp_path / "report.html").read_text()
    assert result["injections"] == len(rows) == 60 * len(COUNTERMEASURES)
    for counts in result["countermeasures"]:
        own = [row for row in rows if row["countermeasure"] == counts["countermeasure"]]
        assert counts["exploitable"] == sum(bool(row["positions"]) for row in own)
        assert counts["verifies"] == sum(row["verifies"] == "1" for row in own)
        assert counts["detected"] == sum(row["outcome"] == "detected" for row in own)
        assert counts["injections"] == counts["harmless"] + counts["detected"] + counts["changed"]
        assert counts["bounds"]["verifies"] == pytest.approx(
            binomtest(counts["verifies"], 60).proportion_ci()
        )
    assert (
        "Under none, verify, layer-cache and branch-cache, the signer does not" in page
        and "two SoCs" in page
        and "Simulated" in page
    )

    for row in rows[:14]:
        replayed = cli("faults", "inject", tmp_path, "--row", row["row"], "--json").json
        assert (replayed["fault"], replayed["outcome"], replayed["matches_row"]) == (
            row["fault"],
            row["outcome"],
            True,
        )
    row, saved = next(row for row in rows if row["outcome"] == "exploitable-valid"), tmp_path / "saved"
    assert "Reused key" in cli("faults", "inject", tmp_path, "--row", row["row"], "--save", saved).out
    faulty = (saved / "faulty.sig").read_bytes()
    assert faulty != (saved / "fault-free.sig").read_bytes()
    assert slhdsa.verify(slhdsa.read_public_key(saved / "pk.pem"), saved / "message.bin", faulty)

    cli("faults", "inject", tmp_path, "--row", 420).assert_error(2, "from 0 to 419")
    path = tmp_path / "injections.csv"
    path.write_text(path.read_text().replace("detected", "harmless"))
    assert cli("faults", "inject", tmp_path, "--row", 2, "--json").json["matches_row"] is False
    (tmp_path / "result.json").write_text('{"format_version": 99}')
    cli("faults", "inject", tmp_path, "--row", 2).assert_error(2, "newer slhlab")


def test_a_saved_replay_replaces_an_earlier_one_but_no_other_key(cli, tmp_path):
    command = ("faults", "inject", "--params", SMALL, "--fault", "fors-key", "--save")
    assert [cli(*command, tmp_path / "replay", "--seed", seed).status for seed in (0, 1)] == [0, 0]
    (tmp_path / "pk.pem").write_bytes(b"the user's key")
    cli(*command, tmp_path).assert_error(2, "pk.pem exists")
    assert (tmp_path / "pk.pem").read_bytes() == b"the user's key"


@dataclass(frozen=True)
class Interrupted(HashSource):
    @contextmanager
    def open(self):
        with super().open() as injector:
            inject = injector.replay

            def interrupt(number):
                if number == 600:
                    raise KeyboardInterrupt
                return inject(number)

            injector.replay = interrupt
            yield injector


def test_workers_interruptions_and_extensions_change_nothing(run, tmp_path):
    sweep([HashSource(SMALL)], tmp_path / "whole", 900, Execution(1))
    with pytest.raises(KeyboardInterrupt):
        sweep([Interrupted(SMALL)], tmp_path / "broken", 700, Execution(1))
    with (tmp_path / "broken/injections.csv").open("a") as file:
        file.write("512,none,half a row that a kill left behind")
    assert "Resuming after 512" in run(tmp_path / "broken", "--injections", 900, "--workers", 3).err
    for name in ("injections.csv", "result.json", "report.html"):
        assert (tmp_path / "whole" / name).read_bytes() == (tmp_path / "broken" / name).read_bytes()

    run(tmp_path / "whole", "--seed", 1).assert_error(2, "different settings")
    run(tmp_path / "whole", "--injections", 10).assert_error(2, "already holds 900")
    assert len(read_rows(tmp_path / "whole")) == 900
    (tmp_path / "whole/injections.csv").unlink()
    run(tmp_path / "whole").assert_error(2, "has lost rows")


def test_a_cluster_gives_the_same_rows(tmp_path):
    distributed = pytest.importorskip("distributed")
    sources = [
        HashSource(SMALL, name, exhaustive=True, sites=("fors-node", "digit")) for name in ("none", "dual")
    ]
    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None, "processes": False}
    with distributed.LocalCluster(n_workers=1, **options) as cluster:
        remote = sweep(sources, tmp_path / "remote", execution=Execution(scheduler=cluster.scheduler_address))
    assert [counts.totals["injections"] for counts in remote.counts] == [28 + 70, 2 * (28 + 70)]
    sweep(sources, tmp_path / "local")
    assert read_rows(tmp_path / "remote") == read_rows(tmp_path / "local")


def test_the_report_says_how_much_double_faults_are_reduced(run, tmp_path):
    assert run(tmp_path, "--countermeasure", "all", "--double", "same-time", "--injections", 200).status == 0
    page = (tmp_path / "report.html").read_text()
    assert "Under dual, 0 of 200 did: at least" in page and "Under shuffled" in page


def test_a_clean_sweep_states_its_bound(run, tmp_path):
    assert run(tmp_path, "--countermeasure", "recompute", "--injections", 100).status == 0
    assert "up to 3.6% of all faults" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    "options, cause",
    [
        ("--countermeasure triple", "choose from none, verify"),
        ("--countermeasure none,none", "each only once"),
        ("--level wire", "choose from rtl, boot, gate"),
        ("--injections 0", "at least 1"),
        ("--injections many", "a number or all"),
        ("--model stuck0", "choose from flip, random"),
        ("--site wots-step:layer=2", "from 0 to 1"),
        ("--double same-time", "needs two passes"),
        ("--faults 0", "from 1 to 64"),
        ("--window decision", "does not apply to the hash level"),
        ("--cache-size 1", "needs the countermeasure"),
        ("--countermeasure layer-cache --cache-size 2", "from 1 to 1 layers"),
        ("--level rtl --countermeasure layer-cache", "choose from none"),
        ("--level rtl --window soon", "unknown window"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(run, tmp_path, options, cause):
    run(tmp_path / "out", *options.split()).assert_error(2, cause)
    assert not (tmp_path / "out").exists()


def test_the_benchmark_gives_ratios():
    (row,) = bench_injection(SMALL, ["verify"], 20)
    assert row.injection_over_u == pytest.approx(row.injection_ms / row.u_ms) and row.injection_ms > 0


@pytest.mark.parametrize(
    ("count", "verdict"),
    [(4, "inconclusive"), (FEWEST_INJECTIONS - 1, "inconclusive"), (FEWEST_INJECTIONS, "none-found")],
)
def test_a_sample_says_what_it_could_have_missed(run, tmp_path, count, verdict):
    result = run(tmp_path, "--countermeasure", "recompute", "--injections", count, "--json").json
    assert (result["verdict"], result["exploitable"]) == (verdict, 0)
    assert result["largest_missed_share"] == pytest.approx(binomtest(0, count).proportion_ci().high)


@pytest.mark.parametrize("name", ["=1+1", "+x", "-x", "@x", " =x", "\t=x"])
def test_a_signals_name_is_no_formula(name):
    written = cells(0, "none", 0, Injection(name, name, name, Grade(Outcome.HARMLESS)))
    assert list(written[3:6]) == [f"'{name}"] * 3


def test_a_row_that_an_earlier_release_took_for_a_hang_is_graded_again(tmp_path, monkeypatch):
    sources = [HashSource(SMALL)]
    right = sweep(sources, tmp_path / "right", 20).totals
    with monkeypatch.context() as patch:
        patch.setattr(folder, "__version__", "0.1.0")
        patch.setattr(Grader, "grade", lambda *_: Grade(Outcome.HANG))
        assert sweep(sources, tmp_path / "old", 10, Execution(1)).totals["hang"] == 10
    assert sweep(sources, tmp_path / "old", 20).totals == right
    assert read_rows(tmp_path / "old") == read_rows(tmp_path / "right")
