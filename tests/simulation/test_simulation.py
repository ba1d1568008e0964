import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from akelb_mocks.bigip import Device
from tests.simulation import simulation
from tests.simulation.history import play, workplace
from tests.simulation.storm import REQUEST_FAULTS

QUICK = range(40)
ONCE_FAILED = (
    271,  # a former leader wrote the copy late, and its successor never read it
    157,  # a paused leader created a VIP for a Service that its successor was letting go
    1130,  # a rollback in the middle of the proof of transactions condemned a sound device
    1376,  # an evicted registration got a new token, since a rollback had brought the old one back
    1476,  # a newcomer entered a listener that it took for empty, just after its only cluster had
    3206,  # the same, between two clusters that were joining
    2771,  # a peer heard of a reservation only in the resync that should write nothing
    4727,  # a restart just after a peer's rebuild said AllocationHeld in place of PoolExhausted
    5196,  # a rollback gave a virtual address to another VIP, and a cached claim adopted it
    7491,  # as 3206, after a rollback
    8777,  # as 3206, with a paused leader
    8946,  # a rollback between the reads of a record and its pool was undone before the commit
    40109,  # a rollback brought back a token that an eviction had not listed, and so left
    53834,  # the last free VIP was rightly withheld, since a Service that had lost it still published it
)


@pytest.fixture(scope="module")
def password_file():
    with workplace() as path:
        yield path


def test_a_quick_batch_meets_every_fault_and_breaks_no_promise(password_file):
    outcomes = [play(seed, password_file) for seed in QUICK]
    assert {outcome.seed: outcome.failure for outcome in outcomes if outcome.failure} == {}
    met = sum((outcome.counts for outcome in outcomes), Counter())
    events = ("churn", "flap", "vanish", "restart_device", "roll_back", "shift", "evict", "prune")
    assert [name for name in (*REQUEST_FAULTS, *events) if not met[name]] == []


@pytest.mark.parametrize("seed", ONCE_FAILED)
def test_a_seed_that_once_failed_breaks_no_promise(seed, password_file):
    assert play(seed, password_file).failure is None


def test_with_the_guard_off_a_cluster_is_lost(password_file, monkeypatch):
    def unguarded(**options):
        device = Device(**options)
        device.quirks.transaction_ignores_missing_delete = True  # a guard that is gone stops nothing
        return device

    assert play(1, password_file).failure is None  # and the clusters are registered on a sound device
    monkeypatch.setattr(simulation, "Device", unguarded)
    failures = (play(seed, password_file).failure or "" for seed in QUICK)
    assert any(failure.startswith("promise 2:") and " lost " in failure for failure in failures)


def test_a_seed_replays_exactly_whatever_the_order_of_sets():
    def trace(hash_seed):
        command = [sys.executable, "-m", "tests.simulation", "--count", "5", "--trace"]
        environment = os.environ | {"PYTHONHASHSEED": hash_seed}
        root = Path(__file__).parents[2]
        return subprocess.run(command, env=environment, cwd=root, capture_output=True, check=True).stdout

    first = trace("1")
    assert b"every Service is deleted" in first
    assert trace("2") == first
