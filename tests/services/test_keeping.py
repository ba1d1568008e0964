"""An address is freed only on purpose, and no advice costs one."""

import re

import pytest

from tests.adoption.scene import ok
from tests.copies.scene import reserve, reserved
from tests.routes.conftest import akelb

__all__ = ["akelb"]

QUICK = {"drain-timeout": "0"}
MIGRATE = "migrate --from cluster-a --to cluster-b --steps 100 --pause 0 --yes"


def advised(text):
    """The commands that a message suggests."""
    return re.findall(r"`akelb ([^`]+)`", " ".join(text.split()))


@pytest.mark.parametrize("returns_shared", [True, False])
@pytest.mark.parametrize("shared", [True, False])
def test_a_service_that_loses_its_annotation_gets_its_address_back(world, akelb, shared, returns_shared):
    world.a.deploy(annotations=QUICK, shared=shared)
    world.run()
    vips = world.a.vips()
    world.a.annotate("web", {"mclb": None})
    world.run()
    ok(akelb("prune --yes"))
    assert (world.a.vips(), reserved(world)) == ([], {"web": vips})
    world.a.annotate("web", {"mclb": str(returns_shared)})
    world.run(10)
    assert (world.a.vips(), world.a.reason(), reserved(world)) == (vips, "Serving", {})


def test_a_private_service_does_not_take_the_address_that_another_cluster_has_reserved(world):
    vips = reserve(world)
    world.b.deploy("db", shared=False)
    world.run()
    assert (reserved(world), world.b.vips("db") == vips) == ({"db": vips}, False)


def test_a_change_of_type_frees_the_address(world):
    world.a.deploy(annotations=QUICK)
    world.run()
    world.a.edit("web", type="ClusterIP")
    world.run()
    assert world.leftovers() == []


@pytest.mark.parametrize("selection", ["", "-n default"])
def test_a_retained_address_is_kept_until_it_is_named(world, akelb, selection):
    vips = reserve(world)
    (command,) = advised(ok(akelb(f"prune {selection} --yes")))
    assert (reserved(world), command in advised(ok(akelb("status")))) == ({"db": vips}, True)
    ok(akelb(f"{command} --yes"))
    assert reserved(world) == {}


def test_what_an_eviction_has_reserved_needs_no_name_unless_it_is_retained(world, akelb):
    world.a.deploy(annotations=QUICK)
    world.a.deploy("db", {"reclaim": "retain", **QUICK})
    world.run()
    ok(akelb("evict cluster-a --yes --force"))
    ok(akelb("prune --yes"))
    assert list(reserved(world)) == ["db"]


@pytest.mark.parametrize("reclaim", ["delete", "retain"])
def test_the_advice_for_a_private_vip_whose_shared_name_is_taken_ends_with_its_address_on_both(
    world, akelb, reclaim
):
    world.a.deploy(shared=False)
    world.b.deploy(annotations={"reclaim": reclaim, **QUICK})
    world.run()
    (old,), (new,) = world.a.vips(), world.b.vips()
    advice = " ".join(akelb(MIGRATE).output.split())
    assert f"To keep {old}: delete that Service, which gives up {new}; set mclb to" in advice

    world.a.annotate("web", {"mclb": "true"})
    world.run()
    message = world.a.condition()["message"]
    assert f"To share {old} instead, give up {new}: delete the Service in cluster-b" in message
    assert advised(message) == advised(advice)
    world.b.delete()
    world.run()
    for command in advised(message):
        ok(akelb(f"{command} --yes"))
    world.run()
    world.b.deploy()
    world.run()
    assert (world.a.vips(), world.b.vips()) == ([old], [old])
    ok(akelb(MIGRATE))


@pytest.mark.parametrize("forwarding", ["dsr", "snat"])
def test_a_service_that_is_deleted_after_its_record_leaves_only_a_reservation(world, akelb):
    world.a.deploy(annotations=QUICK)
    world.run()
    (name,) = (e["name"] for e in world.device.items("ltm/data-group/internal") if "akelb_svc" in e["name"])
    world.device.delete(f"ltm/data-group/internal/~akelb~{name}")
    assert "Orphaned: the record of /akelb/akelb_svc_default_web_" in " ".join(ok(akelb("status")).split())
    world.a.delete()
    world.a.restart()
    world.run(35)
    assert (world.device.items("ltm/virtual"), list(reserved(world))) == ([], ["web"])
