"""A mistake on a Service that is serving changes nothing but its condition."""

import pytest

MISTAKES = [
    ({"traffic-percent": "lots"}, "traffic-percent"),
    ({"drain-timout": "1m"}, "drain-timeout"),
    ({"mclb": "yes please"}, "mclb"),
    ({"mclb": None, "mlcb": "true"}, "mclb"),
    ({"address-pool": "defualt"}, "defualt"),
    ({"address": "198.51.100.1"}, "198.51.100.1"),
]


@pytest.mark.parametrize(("mistake", "named"), MISTAKES)
def test_members_follow_the_nodes_under_the_last_good_settings(world, mistake, named):
    a = world.a
    a.deploy(annotations={"max-members": "3", "drain-timeout": "5s"})
    world.run()
    vips = a.vips()
    a.annotate("web", mistake)
    a.restart()
    a.add_nodes(4)
    world.run(10)
    assert (a.condition()["status"], a.reason(), a.vips()) == ("False", "InvalidAnnotation", vips)
    assert named in a.condition()["message"]
    assert len(world.serving()) == len(world.members()) == 3

    a.delete()
    world.run(6)
    assert (a.service(), world.leftovers()) == (None, [])


def test_a_taken_address_keeps_the_one_that_serves(world):
    world.a.deploy("other", {"address": "203.0.113.9"})
    world.a.deploy()
    world.run()
    vips = world.a.vips()
    world.a.annotate("web", {"address": "203.0.113.9"})
    world.a.add_nodes(1)
    world.run(60)
    assert (world.a.reason(), world.a.vips(), len(world.serving())) == ("AddressInUse", vips, 6)


def test_a_mistyped_claim_is_pointed_out_and_gets_nothing(world):
    world.a.deploy(annotations={"mlcb": "true"})
    world.a.annotate("web", {"mclb": None})
    world.run()
    assert (world.a.reason(), world.a.has_finalizer(), world.leftovers()) == ("InvalidAnnotation", False, [])
    world.a.annotate("web", {"mlcb": None})
    world.run()
    assert world.a.condition() is None


def test_members_stay_when_no_node_is_left(world):
    world.a.deploy()
    world.run()
    world.a.annotate("web", {"node-selector": "pool=nowhere"})
    world.run(60)
    assert (world.a.reason(), len(world.serving())) == ("NoHosts", 2)


def test_old_members_serve_until_the_device_has_probed_their_successors(world):
    a = world.a
    a.deploy()
    world.run()
    (new,) = a.add_nodes(1)
    a.server.patch("Node", "", "node-3", {"metadata": {"labels": {"pool": "new"}}})
    a.annotate("web", {"node-selector": "pool=new"})
    enabled = []
    world.device.after_request.append(lambda request: enabled.append(world.serving()))
    world.run()
    assert ["10.0.1.1", "10.0.1.2", new] in enabled
    assert enabled[-1] == [new]
