"""`akelb detach`, with the device switched off."""

import threading

import pytest

from akelb.errors import UsageError
from akelb.model import FINALIZER, Ref
from akelb.operations import detaching
from akelb_drivers.kube.lease import Lease
from akelb_mocks import manifests
from akelb_mocks.bigip import MockBigIP
from tests.cli.test_status import Command


@pytest.fixture
def command(world, tmp_path):
    """Its configuration no longer has the class of the Ingress."""
    world.a.restart(ingress_classes={"edge": {"addresses": ["198.51.100.11"]}})
    world.a.deploy()
    world.a.server.create(manifests.ingress("web", ingress_class="edge"))
    world.run()
    with MockBigIP(tmp_path / "mock", device=world.device) as mock:
        return Command(mock, tmp_path / "akelb.yaml", world.a.server.kubeconfig)


def test_it_drops_the_finalizers_once_confirmed_and_nothing_else(world, command):
    world.a.deploy("going")
    world.run()
    world.a.delete("going")
    status = world.a.service()["status"]

    dry = command.invoke("detach", "--dry-run")
    assert "Ingress default/web" in dry.stdout
    assert "Service default/going is being deleted" in dry.stderr
    with pytest.raises(UsageError, match="--yes"):
        command.invoke("detach")
    assert world.a.has_finalizer()

    assert "Detached 3 objects" in command.invoke("detach", "--yes").stdout
    assert (world.a.has_finalizer(), world.a.service()["status"]) == (False, status)
    assert not world.a.server.get("Ingress", "default", "web")["metadata"].get("finalizers")
    assert world.a.service("going") is None
    assert "No object" in command.invoke("detach").stdout


def test_it_refuses_while_a_controller_holds_the_lease_in_any_namespace(world, command):
    lease = Lease(world.a.kube, "kube-public", "akelb", "pod-1")
    assert lease.acquire(threading.Event())
    try:
        with pytest.raises(UsageError, match=r"pod-1 holds the Lease kube-public/akelb.*stop `akelb run`"):
            command.invoke("detach", "--yes")
    finally:
        lease.release()
    assert world.a.has_finalizer()
    assert command.invoke("detach", "--yes").exit_code == 0


def test_a_finalizer_that_another_added_meanwhile_is_kept(world, command):
    ref = Ref("Service", "default", "web")
    stale = world.a.kube.get(ref)
    world.a.server.patch(*ref, {"metadata": {"finalizers": [FINALIZER, "example.com/other"]}})
    detaching.release(world.a.kube, ref, stale)
    assert world.a.service()["metadata"]["finalizers"] == ["example.com/other"]
    world.a.server.patch(*ref, {"metadata": {"finalizers": None}})
