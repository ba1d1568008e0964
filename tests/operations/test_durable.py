"""A command exits with 0 only once a reboot would not undo it."""

import json
import threading

import pytest
from typer.testing import CliRunner

from akelb.cli.main import build_app
from akelb.errors import NotDurable
from akelb.operations.operator import Operator
from akelb_mocks.bigip import MockBigIP
from akelb_mocks.controllers import write_config
from tests.operations.test_evict import share

SHIFT = ("shift", "cluster-a=90", "cluster-b=10")
MIGRATE = ("migrate", "--from", "cluster-a", "--to", "cluster-b", "--name", "web", "--pause", "0s")


@pytest.fixture
def akelb(world, tmp_path):
    share(world)
    with MockBigIP(tmp_path / "mock", device=world.device) as mock:
        world.password_file.write_text(mock.password)

        def run(*words, **bigip):
            config = write_config(tmp_path, world.a.server, mock, {"save_interval": "30s", **bigip})
            return CliRunner().invoke(build_app(), [*words, "-c", str(config)])

        yield run


def refuse_saves(device):
    device.faults.add("false-404", times=None, path="sys/config")


def test_each_command_fails_with_its_save_and_its_rerun_saves(world, akelb):
    device = world.device
    evict = ("evict", "cluster-a", "--force", "--drain-timeout", "0s")
    for words in (SHIFT, MIGRATE, (*MIGRATE, "--rollback"), evict, ("admit", "cluster-a"), ("prune",)):
        refuse_saves(device)
        failed = akelb(*words, "--yes", "-o", "json")
        assert isinstance(failed.exception, NotDurable), failed.output
        assert ("live, but not durable" in str(failed.exception), failed.stdout) == (True, "")
        assert "not durable" in akelb("history").stdout
        assert '"done"' not in json.dumps(json.loads(akelb("history", "-o", "json").stdout)["actions"][-1])
        if words == MIGRATE:
            assert world.shares("_web_") == {"cluster-b": 100}
        elif "--rollback" in words:
            assert world.shares("_web_") == {"cluster-a": 90, "cluster-b": 10}
        device.faults.clear()
        akelb(*words, "--dry-run")
        assert device.unsaved
        again = akelb(*words, "--yes")
        assert (again.exit_code, device.unsaved) == (0, False), again.output


def test_a_manager_succeeds_once_the_configuration_says_so(world, akelb):
    world.device.add_user("manager", world.device.password, "Manager", "akelb")
    assert "bigip.save_interval: 0s" in str(akelb(*SHIFT, "--yes", username="manager").exception)
    done = akelb("shift", "--clear", "--yes", username="manager", save_interval="0s", sync=False)
    line = "As configured, akelb does not save the device (bigip.save_interval: 0s).\n"
    assert (done.exit_code, done.stderr) == (0, line)


def test_a_save_that_hangs_holds_up_no_step(world):
    share(world)
    saving, release = threading.Event(), threading.Event()

    def hang(request):
        if request.path.endswith("sys/config"):
            saving.set()
            release.wait(30)

    world.device.before_request.append(hang)
    operator = Operator(world.driver(world.config({"save_interval": "30s"}, cluster="x")), workers=2)
    operator.device.registry.evict("gone")
    for _ in range(3):
        operator.checkpoint()
        assert saving.wait(30)
        operator.device.registry.evict("gone-too")
    assert world.device.unsaved
    release.set()
    operator.finish()
    assert not world.device.unsaved


def test_a_command_fails_if_the_device_goes_back_before_it_is_saved(world, akelb):
    """A sync from the standby, or the load of an archive, does that."""
    archive = world.device.snapshot()

    def go_back(request):
        if request.path.endswith("sys/config"):
            world.device.restore(archive)

    world.device.before_request.append(go_back)
    assert "has lost the change to Service default/web" in str(akelb(*SHIFT, "--yes").exception)
    world.device.before_request.remove(go_back)
    assert (akelb(*SHIFT, "--yes").exit_code, world.shares("_web_")["cluster-b"]) == (0, 10)
