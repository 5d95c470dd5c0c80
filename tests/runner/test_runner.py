"""The generic runner: order, checkpoints, locks and refusals."""

import json
import time
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
import pytest

from slhlab import InputError, ToolError
from slhlab.evaluate.leakage.accumulate import trace_shards
from slhlab.runner import budget
from slhlab.runner.folder import OutputFolder
from slhlab.runner.loop import even_shards, run_campaign, run_shards
from slhlab.runner.workers import Execution


@dataclass
class Numbers:
    """A job whose part is its own indices, and a tally that lists them."""

    fail_at: int | None = None
    events: list = field(default_factory=list)
    seen: list = field(default_factory=list)

    @contextmanager
    def open(self):
        self.events.append("open")
        yield None
        self.events.append("close")

    def run(self, tools, indices, advance):
        self.events.append(indices.start)
        time.sleep(0.003 * (indices.start % 3))  # shards finish out of order
        if self.fail_at in indices:
            raise ToolError("broken")
        advance(len(indices))
        return list(indices)

    def add(self, indices, part):
        self.seen += part

    def state(self):
        return {"seen": np.array(self.seen)}

    def restore(self, state):
        self.seen = state["seen"].tolist()


def run(folder, total, numbers=None, **settings):
    numbers = numbers or Numbers()
    with OutputFolder(folder, "numbers", settings) as checkpoint:
        run_campaign(numbers, numbers, even_shards(7), total, checkpoint, Execution(3), "items")
    return numbers


def test_every_item_arrives_once_and_in_order_and_tools_are_reused(tmp_path):
    numbers = run(tmp_path, 200)
    assert numbers.seen == list(range(200))
    assert 1 <= numbers.events.count("open") == numbers.events.count("close") <= 3


def test_workers_stay_only_a_little_ahead():
    numbers = Numbers()

    def take(indices, part):
        time.sleep(0.01)
        assert max(event for event in numbers.events if event != "open") < indices.start + 4

    run_shards(numbers, take, even_shards(1), range(20), Execution(2), "items")


def test_a_failure_keeps_the_work_before_it(tmp_path):
    with pytest.raises(ToolError, match="broken"):
        run(tmp_path, 100, Numbers(fail_at=50))
    resumed = run(tmp_path, 100)
    assert resumed.seen == list(range(100))
    assert min(event for event in resumed.events if isinstance(event, int)) == 49


def test_an_interrupt_inside_the_tally_saves_no_half_part(tmp_path):
    class Interrupted(Numbers):
        def add(self, indices, part):
            super().add(indices, part)
            if 30 in indices:
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, 100, Interrupted())
    assert run(tmp_path, 100).seen == list(range(100))


def test_a_finished_campaign_does_no_work_and_can_only_grow(tmp_path):
    run(tmp_path, 10)
    assert run(tmp_path, 10).events == []
    assert run(tmp_path, 30).seen == list(range(30))
    with pytest.raises(InputError, match="already holds 30 items"):
        run(tmp_path, 20)


def test_other_settings_are_refused(tmp_path):
    run(tmp_path, 10, seed=1, key=b"\x01", shape=(1, 2))
    run(tmp_path, 10, seed=1, key=b"\x01", shape=(1, 2))
    with pytest.raises(InputError, match="seed was 1, now 2"):
        run(tmp_path, 10, seed=2, key=b"\x01", shape=(1, 2))


def test_one_run_at_a_time(tmp_path):
    with OutputFolder(tmp_path, "numbers", {}), pytest.raises(InputError, match="in use by another run"):
        run(tmp_path, 10)
    assert run(tmp_path, 10).seen == list(range(10))


@pytest.mark.parametrize(
    "damage", ["empty", "cut", "flipped", "text", "pickle", "directory", "array missing"]
)
def test_a_damaged_checkpoint_is_named(tmp_path, damage):
    run(tmp_path, 300)
    path = tmp_path / "checkpoint.npz"
    good = path.read_bytes()
    if damage == "pickle":
        np.savez(path, checkpoint=np.array({}, object))
    elif damage == "directory":
        method = good.rindex(b"PK\x01\x02") + 10
        path.write_bytes(good[:method] + b"\xff" + good[method + 1 :])
    elif damage == "array missing":
        with np.load(path) as arrays:
            header = arrays["checkpoint"]
        np.savez(path, checkpoint=header)
    else:
        flipped = good[:-900] + b"\xff" + good[-899:]
        path.write_bytes({"empty": b"", "cut": good[:-99], "flipped": flipped, "text": b"hello"}[damage])
    with pytest.raises(InputError, match="not an earlier output" if damage == "text" else "is damaged"):
        run(tmp_path, 300)


def test_a_newer_checkpoint_is_refused(tmp_path):
    np.savez(tmp_path / "checkpoint.npz", checkpoint=json.dumps({"format_version": 2}))
    with pytest.raises(InputError, match="newer slhlab"):
        run(tmp_path, 10)


@pytest.mark.parametrize("n_samples", [100, 3_000_000])
def test_resumed_shards_are_cut_like_unbroken_ones(n_samples):
    shards = trace_shards(n_samples)
    whole = list(shards(0, 5_000_000))
    assert [shard.start for shard in whole[1:]] == [shard.stop for shard in whole[:-1]]
    for place in (1, 13, len(whole) - 5):
        assert list(shards(whole[place].start, 5_000_000)) == whole[place:]


def test_what_cannot_fit_is_refused(tmp_path):
    budget.Estimate(1, 1000, 1000).check(tmp_path / "not" / "yet")
    with pytest.raises(ToolError, match=r"1\.0 PB of memory"):
        budget.Estimate(1, 10**15, 0).check(tmp_path)
    with pytest.raises(ToolError, match="of disk space"):
        budget.Estimate(1, 0, 10**18).check(tmp_path)
