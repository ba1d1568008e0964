"""Ports and protocols, and what the device gets for each."""

import pytest

A, B = ["10.0.1.1", "10.0.1.2"], ["10.0.2.1", "10.0.2.2"]


def listeners(world):
    """The enabled members' addresses, by the protocol and port of their virtual server."""
    pools = {
        pool["fullPath"]: pool["membersReference"].get("items", []) for pool in world.device.items("ltm/pool")
    }
    return {
        (virtual["ipProtocol"], int(virtual["destination"].rpartition(":")[2])): sorted(
            member["address"] for member in pools[virtual["pool"]] if member["session"] != "user-disabled"
        )
        for virtual in world.device.items("ltm/virtual")
    }


def monitors(world, cluster):
    kinds = {
        m["fullPath"]: (kind, m)
        for kind in ("tcp", "http")
        for m in world.device.items(f"ltm/monitor/{kind}")
    }
    used = (kinds[member["monitor"].strip()] for member in world.members(cluster))
    return {
        (kind, monitor["destination"], monitor.get("send", "").split(" HTTP")[0]) for kind, monitor in used
    }


def port(number):
    return {"name": f"tcp-{number}", "port": number, "protocol": "TCP"}


@pytest.mark.dsr_only
def test_tcp_udp_and_sctp_share_a_port_number_on_one_vip(world):
    world.a.deploy(ports=[(53, "TCP"), (53, "UDP"), (53, "SCTP"), 443])
    world.run()
    assert listeners(world) == {("tcp", 53): A, ("udp", 53): A, ("sctp", 53): A, ("tcp", 443): A}
    assert [address["address"] for address in world.device.items("ltm/virtual-address")] == world.a.vips()
    assert {member["name"].rpartition(":")[2] for member in world.members()} == {"53", "443"}


def test_each_cluster_serves_only_the_ports_that_it_declares(world):
    world.a.deploy(ports=[80, 8080])
    world.b.deploy(ports=[80, 443])
    world.run()
    assert listeners(world) == {("tcp", 80): A + B, ("tcp", 8080): A, ("tcp", 443): B}
    world.a.delete()
    world.run(31)
    assert listeners(world) == {("tcp", 80): B, ("tcp", 443): B}


def test_a_port_that_is_edited_comes_up_at_once_and_the_old_one_drains(world):
    world.a.deploy(ports=[80, 81])
    world.run()
    vips = world.a.vips()
    world.writes()
    world.a.edit("web", ports=[port(80), port(443)])
    world.run(29)
    assert listeners(world) == {("tcp", 80): A, ("tcp", 81): [], ("tcp", 443): A}
    world.run(2)
    assert (listeners(world), world.a.vips()) == ({("tcp", 80): A, ("tcp", 443): A}, vips)
    assert not [request for request in world.writes() if "_tcp_80" in request.path]


def test_each_cluster_is_probed_on_its_own_node_port(world):
    world.a.deploy()
    world.b.deploy(externalTrafficPolicy="Local")
    world.run()
    node_port = world.a.service()["spec"]["ports"][0]["nodePort"]
    health_port = world.b.service()["spec"]["healthCheckNodePort"]
    assert monitors(world, "cluster-a") == {("tcp", f"*:{node_port}", "")}
    assert monitors(world, "cluster-b") == {("http", f"*:{health_port}", "GET /healthz")}


def test_a_cluster_with_very_many_members_and_ports_joins_and_leaves_in_several_transactions(world):
    world.b.add_nodes(28)
    ports = list(range(8000, 8020))
    world.a.deploy(ports=ports)
    world.b.deploy(ports=ports)
    world.run()
    assert len(world.serving("cluster-b")) == 600
    world.b.delete()
    world.run(31)
    assert (world.b.service(), len(world.members())) == (None, 40)
    sizes = [0]
    for request in world.writes():
        sizes[-1] += "/members" in request.path
        sizes += [0] * (request.path == "/mgmt/tm/transaction")
    assert 30 < max(sizes) <= 256


def test_a_cluster_without_pods_says_which_new_port_it_lacks_and_serves_it_once_it_has_some(world):
    a, b = world.sites
    for site in world.sites:
        site.deploy(externalTrafficPolicy="Local")
        world.run()
    b.set_endpoints("web", [])
    for site in world.sites:
        (port,) = site.service()["spec"]["ports"]
        site.edit("web", ports=[port | {"name": "http"}, {"name": "https", "port": 443}])
        world.run()
    assert (b.reason(), f"{a.vips()[0]}:443/TCP" in b.condition()["message"]) == ("WaitingForEndpoints", True)
    b.set_endpoints("web", ["node-1"])
    world.run()
    assert (b.reason(), len(world.serving(b.name))) == ("Serving", 4)
