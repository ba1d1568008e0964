"""What a command and a controller do so that a reboot or a failover undoes nothing."""

from dataclasses import replace

import pytest
from structlog.testing import capture_logs

from akelb.changes import Commit
from akelb.model import Check, Member, Reason
from akelb.model.commands.runs import HEARTBEAT
from akelb.operations.migration.lease import RunLease
from akelb.operations.operator import Operator
from akelb.overview.durability import problems
from akelb.protocols import Durability, Maintenance
from akelb_mocks.bigip import Reply

from .conftest import creation
from .test_maintenance import connect, pair, posts, tend
from .test_unknown_fields import RUN

__all__ = ["pair"]

THEIRS = {"name": "theirs", "partition": "Common"}


def has_vip(unit):
    return bool(unit.items("ltm/virtual"))


@pytest.mark.parametrize("automatic", [False, True])
def test_by_default_the_standby_gets_a_change_and_only_a_manual_group_is_synced(bench, pair, automatic):
    pair.auto_sync = automatic
    driver = connect(bench, pair)
    driver.writer.apply([creation()])
    assert driver.saving.maintain() == Maintenance(True, False)
    assert (has_vip(pair.standby), posts(pair.active, "cm")) == (True, not automatic)


@pytest.mark.parametrize("keys", [{}, {"sync_group": "failover"}])
@pytest.mark.parametrize("both", [False, True])
def test_the_standbys_own_changes_are_reported_and_never_overwritten(bench, pair, keys, both):
    pair.standby.post("ltm/pool", THEIRS)
    driver, command = connect(bench, pair, **keys), connect(bench, pair, **keys)
    if both:
        driver.writer.apply([creation()])
    with capture_logs() as logs:
        assert tend(bench, driver, 600) == Maintenance(False, True, True)
    assert [line["event"] for line in logs if line["log_level"] == "warning"] == ["sync_refused"]
    (risk,), (problem,) = command.saving.secure().risks, problems(command)
    assert problem.reason == Reason.NOT_SYNCED
    assert all("bigip2.test has changes of its own" in text for text in (risk, problem.message))
    assert (posts(pair.active, "cm"), len(pair.standby.items("ltm/pool", "Common"))) == (0, 1)
    pair.sync()
    assert tend(bench, driver, 10) == Maintenance(False, False)


def test_a_pair_that_does_not_say_who_has_changes_is_not_synced(bench, pair):
    pair.active.before_request.append(lambda r: Reply(200, {}) if "device-group/~" in r.path else None)
    driver = connect(bench, pair)
    driver.writer.apply([creation()])
    assert tend(bench, driver, 100).unsynced
    assert [each.reason for each in problems(driver)] == [Reason.SYNC_UNKNOWN]
    assert (len(driver.saving.secure().risks), posts(pair.active, "cm")) == (1, 0)


def test_the_overview_only_reads_and_asks_a_standalone_device_nothing(bench, pair):
    alone, driver = bench.driver(), connect(bench, pair)
    alone.reader.versions()
    bench.device.requests.clear()
    assert ([*problems(alone)], bench.device.requests, [*problems(driver)]) == ([], [], [])
    pair.active.post("ltm/pool", THEIRS)
    assert [each.reason for each in problems(driver)] == [Reason.NOT_SYNCED]
    assert not any(request.is_write for request in pair.active.requests)


def disconnect(pair):
    pair.connected = False


def fail_over(pair):
    pair.failover()


TROUBLES = {
    "the save failed": lambda pair: pair.active.faults.add("mcpd-lost", times=None, path="sys/config"),
    "Disconnected": disconnect,
    "has changes of its own": fail_over,
    "Changes Pending": lambda pair: pair.active.before_request.append(
        lambda request: Reply(200, {}) if request.path == "/mgmt/tm/cm" else None
    ),
    "restarted": lambda pair: pair.active.reboot(),
}


@pytest.mark.parametrize("cause", TROUBLES)
def test_a_command_hears_what_could_undo_its_change(bench, pair, cause):
    driver = connect(bench, pair)
    driver.writer.apply([creation()])
    bench.clock.advance(5)
    TROUBLES[cause](pair)
    (risk,) = driver.saving.secure().risks
    assert cause in risk


def test_a_command_waits_for_a_slow_save_and_repeats_a_sync_that_was_skipped(bench, pair):
    pair.active.quirks.slow_save = True
    skips = [Reply(200, {})]
    pair.active.before_request.append(lambda r: skips.pop() if skips and r.path == "/mgmt/tm/cm" else None)
    driver, began = connect(bench, pair), bench.clock()
    driver.writer.apply([creation()])
    assert driver.saving.secure() == Durability()
    assert (has_vip(pair.standby), pair.active.unsaved, bench.clock() - began > 90) == (True, False, True)


def test_a_command_is_done_though_others_never_stop_writing(bench, pair):
    def write(request):
        if request.path.endswith("/sync-status"):
            bench.clock.advance(0.5)
            pair.active.post("ltm/pool", THEIRS | {"name": f"p{len(pair.active.requests)}"})

    driver = connect(bench, pair)
    driver.writer.apply([creation()])
    pair.active.before_request.append(write)
    assert (driver.saving.secure(), has_vip(pair.standby)) == (Durability(), True)


def test_a_manager_fails_until_the_configuration_says_so(bench, pair):
    pair.active.add_user("akelb", pair.active.password, "Manager", "akelb")
    driver = connect(bench, pair, username="akelb")
    driver.writer.apply([creation()])
    sync, save = driver.saving.secure().risks
    assert ("bigip.sync: false" in sync, "bigip.save_interval: 0s" in save) == (True, True)
    pair.active.requests.clear()
    risks, waived = connect(bench, pair, username="akelb", sync=False, save_interval="0s").saving.secure()
    assert (risks, "does not save or sync" in waived) == ((), True)
    assert not any(request.is_write for request in pair.active.requests)


def test_a_controller_secures_what_a_dead_writer_left_and_then_rests(bench, pair):
    dead, controller = connect(bench, pair), connect(bench, pair)

    def round_of_work():
        pair.active.requests.clear()
        for _ in range(10):
            controller.reader.versions()
            controller.reader.observe_all()
            tend(bench, controller, 10)
        assert (pair.status, pair.active.unsaved) == ("In Sync", False)
        return posts(pair.active, "cm"), posts(pair.active, "sys/config")

    (first,) = dead.writer.apply([creation()])
    dead.saving.secure()
    controller.reader.versions()
    assert round_of_work() == (0, 0)
    dead.writer.apply([creation("other", "203.0.113.8")])
    assert round_of_work() == (1, 1)

    ((socket, listener),) = first.listeners.items()
    members = listener.members | {"10.0.1.2": Member("10.0.1.2", "a", Check("http", 30080, "/healthz"))}
    grown = Commit(first, replace(first, listeners={socket: replace(listener, members=members)}), "add")
    assert grown.only_adds_members
    dead.writer.apply([grown])
    assert round_of_work() == (1, 1)
    assert round_of_work() == (0, 0)


def test_a_migrations_heartbeat_is_synced_so_that_a_failover_does_not_block_the_pair(bench, pair):
    driver = connect(bench, pair)
    lease = RunLease.take(Operator(driver, clock=bench.clock, sleep=bench.clock.advance), RUN)
    assert driver.saving.secure() == Durability()
    saves = posts(pair.active, "sys/config")
    for _ in range(3):
        bench.clock.advance(HEARTBEAT)
        lease.beat()
        assert (pair.status, pair.active.unsaved) == ("In Sync", True)
    assert posts(pair.active, "sys/config") == saves
    pair.failover()
    command = connect(bench, pair)
    bench.clock.advance(1)
    command.writer.apply([creation()])
    assert (command.saving.secure().risks, has_vip(pair.standby)) == ((), True)
