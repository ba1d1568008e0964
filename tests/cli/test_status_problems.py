"""`akelb status --problems` says why an object has no VIP."""

import json
import threading

import pytest

from akelb.model.commands.selection import Selection
from akelb.operations import evicting
from akelb_drivers.kube.lease import Lease
from akelb_mocks import manifests
from akelb_mocks.bigip import MockBigIP
from tests.adoption import hand_made
from tests.adoption.scene import MIGRATE, ok
from tests.cli.test_status import Command
from tests.copies.scene import evict
from tests.operations.test_evict import Death, die, operator
from tests.policies import NO_NEW_FINALIZERS, WORDS, refusing
from tests.routes.conftest import akelb

__all__ = ["akelb"]


@pytest.fixture
def status(world, tmp_path):
    world.a.deploy()
    world.run()
    with MockBigIP(tmp_path / "mock", device=world.device) as mock:
        yield Command(mock, tmp_path / "akelb.yaml", world.a.server.kubeconfig)


def reasons(status, *arguments):
    return [(name, reason) for reason, _, name in status.problems(*arguments)]


def test_it_explains_objects_that_akelb_does_not_claim_or_that_do_not_exist(world, status):
    world.a.server.create(manifests.service("bare"))
    world.a.server.create(manifests.service("inner", type="ClusterIP"))
    world.a.server.create(manifests.ingress("site", ingress_class="edge"))
    assert reasons(status) == []
    assert reasons(status, "--problems") == [("bare", "NotClaimed")]
    assert "Its type is ClusterIP" in status.table("--problems", "--name", "inner")
    assert reasons(status, "--problems", "--name", "site") == [("site", "NotClaimed")]
    assert reasons(status, "--problems", "-n", "other", "--name", "web") == [("web", "NotFound")]
    assert status.table("--problems", "--name", "web").startswith("1 VIP, 0 problems.")


def test_with_no_controller_it_says_so_and_outranks_a_stale_condition(world, status):
    world.a.deploy("mended", {"priority": "high"})
    world.run()
    assert reasons(status, "--problems") == [("mended", "InvalidAnnotation")]
    world.a.annotate("mended", {"priority": None})
    world.a.deploy("broken", {"priority": "high"})
    world.a.deploy("new")
    world.writes()
    assert reasons(status, "--problems") == [
        ("broken", "InvalidAnnotation"),
        ("mended", "NoController"),
        ("new", "NoController"),
    ]
    assert world.writes() == []
    lease = Lease(world.a.kube, "default", "akelb", "pod-1")
    assert lease.acquire(threading.Event())
    try:
        assert reasons(status, "--problems", "--name", "new") == [("new", "Pending")]
    finally:
        lease.release()


def test_plain_status_shows_the_problem_of_an_ingress(world, status):
    classes = {"ingress_classes": {"edge": {"addresses": ["198.51.100.11"]}}}
    world.a.restart(**classes)
    status.configure(world.a.server.kubeconfig, **classes)
    world.a.server.create(manifests.ingress("web", ingress_class="edge"))
    world.a.server.create(manifests.ingress("broken", ingress_class="edge", annotations={"mci": "maybe"}))
    world.run()
    assert reasons(status) == reasons(status, "--problems") == [("broken", "InvalidAnnotation")]
    assert status.invoke("plan").exit_code == 0


@pytest.mark.parametrize("classes", [{}, {"edge": {"addresses": ["198.51.100.11"]}}])
def test_plain_status_says_what_waits_for_a_controller(world, status, classes):
    status.configure(world.a.server.kubeconfig, ingress_classes=classes)
    world.a.deploy("new")
    world.a.delete()
    assert reasons(status) == [("new", "NoController"), ("web", "NoController")]
    assert reasons(status, "--name", "web") == reasons(status, "--problems", "--name", "web")
    lease = Lease(world.a.kube, "default", "akelb", "pod-1")
    assert lease.acquire(threading.Event())
    try:
        assert reasons(status) == [("new", "Pending"), ("web", "Pending")]
        world.a.step()
        assert reasons(status) == [("web", "Draining")]
    finally:
        lease.release()
    assert reasons(status) == [("web", "NoController")]


def test_a_controller_that_has_stopped_is_a_problem_though_nothing_waits_for_it(world, status):
    lease = Lease(world.a.kube, "default", "akelb", "pod-1")
    assert lease.acquire(threading.Event())
    try:
        assert reasons(status) == []
    finally:
        lease.release()
    assert reasons(status) == reasons(status, "--problems") == [(None, "NoController")]
    assert "follow no change" in status.invoke("status").output


def test_plain_status_shows_a_refused_finalizer(world, status):
    with refusing(world.a.server, NO_NEW_FINALIZERS):
        world.a.deploy("new")
        world.a.delete()
        world.run(31, [world.a])
    for arguments in ([], ["--problems"]):
        problems = status.json(*arguments)["problems"]
        refused = [
            p["name"] for p in problems if p["reason"] == "KubernetesRejected" and WORDS in p["message"]
        ]
        assert refused == ["new", "web"]


def test_a_node_is_named_once_it_fails_in_every_vip_that_it_should_serve(world, status):
    def warned():
        shown = json.loads(status.table("-o", "json"))["warnings"]
        return [(each["cluster"], each["message"]) for each in shown if each["reason"] == "NodeDown"]

    world.a.deploy("api")
    world.run()
    pools = [each["name"] for each in world.device.items("ltm/pool")]
    world.device.set_health("10.0.1.2", False, pools[0])
    assert warned() == []
    world.device.set_health("10.0.1.2", False)
    ((cluster, message),) = warned()
    assert (cluster, message.partition(",")[0]) == ("cluster-a", "no monitor passes on 10.0.1.2")
    for name in ("web", "api"):
        world.a.edit(name, externalTrafficPolicy="Local")
        world.a.set_endpoints(name, ["node-1"])
    world.run(30)
    assert warned() == []


def test_an_eviction_is_a_problem_until_it_is_finished(world, status):
    world.b.deploy()
    world.run()
    world.a.driver.registry.evict("cluster-b")
    assert status.problems() == [("EvictionUnfinished", "cluster-b", None)]
    evict(world)
    assert status.problems() == []


def test_the_advice_on_adopted_members_that_were_leaving_one_vip_spares_the_others(world, akelb):
    for name, address in (("web", "203.0.113.201"), ("api", "203.0.113.202")):
        hand_made.dsr(world.device, address, name=name, ports=[80])
        ok(akelb(f"adopt {address} -n default --name {name} --yes"))
        world.a.deploy(name)
        world.run()
    ok(akelb(MIGRATE))
    eviction, _ = evicting.prepare(operator(world, die), "legacy", Selection(names=("web",)))
    with pytest.raises(Death):
        eviction.run(60)
    (problem,) = json.loads(ok(akelb("status -o json")))["problems"]
    ok(akelb(problem["message"].split("`")[1].removeprefix("akelb ") + " --drain-timeout 0 --yes"))
    assert [each.record.key.name for each in operator(world).survey() if each.record.legacy] == ["api"]
