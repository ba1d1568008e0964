"""`akelb status` counts members by zone, and warns where a port depends on one."""

import re
from dataclasses import replace

import pytest

from akelb.model import Key, Phase, Socket
from akelb.overview import build
from akelb_mocks import manifests
from akelb_mocks.bigip import MockBigIP
from tests.cli.test_status import HTTP, HTTPS, VIP, Command, balancer, drawn, entry, listener, member

EAST = member("10.0.1.1", "a", zone="east")


def west(cluster="b", **more):
    return member("10.0.2.1", cluster, **{"zone": "west", **more})


def warned(*balancers):
    """The zone and the sockets of each warning."""
    messages = [each.message for each in build(balancers, {}).warnings if each.reason == "SingleZone"]
    return [re.match(r"losing zone (\S+) would take down (.+): ", each).groups() for each in messages]


@pytest.mark.parametrize(
    ("other", "its_entry", "takes_over"),
    [
        pytest.param(west(), entry(2), True, id="active"),
        pytest.param(west(group=1), entry(2, percent=0), True, id="standby"),
        pytest.param(west(zone=""), entry(2), True, id="no zone"),
        pytest.param(west(None, zone=""), entry(2), True, id="by hand"),
        pytest.param(west(), entry(2, serving=("10.0.2.1",)), True, id="a pod on its node"),
        pytest.param(west(zone="east"), entry(2), False, id="another cluster in the same zone"),
        pytest.param(west(healthy=False), entry(2), False, id="down"),
        pytest.param(west(healthy=None), entry(2), False, id="not probed"),
        pytest.param(west(drain_until=5), entry(2), False, id="draining"),
        pytest.param(west(held=True), entry(2), False, id="paused"),
        pytest.param(west(None, zone="", held=True), entry(2), False, id="by hand and paused"),
        pytest.param(west(group=0), entry(2, ready=False), False, id="no ready endpoint"),
        pytest.param(west(), entry(2, serving=("10.0.2.2",)), False, id="no pod on its node"),
        pytest.param(west(), entry(2, phase=Phase.LEAVING), False, id="leaving"),
    ],
)
def test_a_zone_is_a_risk_unless_a_member_outside_it_would_take_over(other, its_entry, takes_over):
    found = balancer({"a": entry(), "b": its_entry}, {HTTP: listener(EAST, other)})
    assert warned(found) == ([] if takes_over else [("east", f"{VIP}:80/TCP")])
    assert sum(zone.usable for zone in build([found], {}).vips[0].zones if zone.name != "east") == takes_over


def test_each_port_and_family_is_judged_by_itself_and_a_retiring_address_is_not():
    entries = {"a": entry(ports=(HTTP, HTTPS), families=(4, 6)), "b": entry(2, families=(4, 6))}
    found = balancer(entries, {HTTP: listener(EAST, west()), HTTPS: listener(EAST)})
    more = {
        Socket("2001:db8::7", HTTP): listener(member("fd00::2", "b", zone="west")),
        Socket("203.0.113.9", HTTP): listener(EAST),
    }
    record = replace(found.record, addresses=(VIP, "2001:db8::7"), retiring=("203.0.113.9",))
    assert warned(replace(found, record=record, listeners={**found.listeners, **more})) == [
        ("east", f"{VIP}:443/TCP"),
        ("west", "[2001:db8::7]:80/TCP"),
    ]


def test_a_port_or_an_address_that_drains_away_leaves_the_zones_usable():
    draining = listener(replace(EAST, drain_until=5), west("a", drain_until=5))
    found = balancer({"a": entry()}, {HTTP: listener(EAST, west("a")), HTTPS: draining})
    record = replace(found.record, retiring=("203.0.113.9",))
    found = replace(
        found, record=record, listeners={**found.listeners, Socket("203.0.113.9", HTTP): draining}
    )
    assert [zone.usable for zone in build([found], {}).vips[0].zones] == [1, 1]
    assert warned(found) == []


def test_a_port_that_is_down_already_is_a_problem_and_no_warning():
    overview = build([balancer({"a": entry()}, {HTTP: listener(replace(EAST, healthy=False))})], {})
    assert ([problem.reason for problem in overview.problems], overview.warnings) == (["NoHealthyMember"], ())


def test_without_zone_labels_nothing_mentions_zones():
    found = balancer({"a": entry()}, {HTTP: listener(member("10.0.1.1", "a"))})
    assert build([found], {}).vips[0].zones == ()
    assert not re.search("(?i)zone|warning", drawn(found, members=True))


def test_the_table_lists_members_with_no_zone_last_and_takes_no_zone_for_markup():
    members = listener(member("10.0.9.9", None), west(zone="[/b]\x1b", drain_until=5), EAST)
    text = drawn(balancer({"a": entry(), "b": entry(2)}, {HTTP: members}), members=True)
    rows = r"\[/b\]\\x1b +1/1 +0 +b\s+1 draining\s+east +1/1 +1 +a\s+\(no zone\) +1/1 +1 +\(by hand\)"
    assert re.search(rows, text)
    assert re.search(r"10\.0\.1\.1 +a +up +1 +2 +east", text)


def test_the_warning_of_a_private_vip_names_its_cluster():
    found = balancer({"a": entry()}, {HTTP: listener(EAST)}, Key("Service", "default", "web", "a"))
    assert "SingleZone (a): losing zone east" in drawn(found)


def test_it_follows_node_labels_and_monitors_and_a_warning_is_no_problem(world, tmp_path):
    for cluster in (world.a, world.b):
        for node, zone in zip(cluster.server.list("Node"), ("east", "west"), strict=True):
            labels = {"topology.kubernetes.io/zone": zone}
            cluster.server.patch("Node", None, node["metadata"]["name"], {"metadata": {"labels": labels}})
        cluster.deploy()
        world.run()
    with MockBigIP(tmp_path / "mock", device=world.device) as mock:
        status = Command(mock, tmp_path / "akelb.yaml", world.a.server.kubeconfig)
        assert re.search(r"east +2/2 +2 +cluster-a, cluster-b", status.table("--wide"))
        assert "1 VIP, 0 problems." in status.table()

        for each in status.json()["vips"][0]["members"]:
            world.device.set_health(each["address"], up=each["zone"] == "west")
        shown = status.json()
        zones = [(z["name"], z["members"]["healthy"], z["usable"]) for z in shown["vips"][0]["zones"]]
        assert zones == [("east", 0, 0), ("west", 2, 2)]
        assert shown["problems"] == []
        warned = [(each["reason"], each["name"] or each["cluster"]) for each in shown["warnings"]]
        assert warned == [("NodeDown", "cluster-a"), ("NodeDown", "cluster-b"), ("SingleZone", "web")]
        assert "losing zone west" in status.table("--problems")
        assert "1 VIP, 0 problems, 3 warnings." in status.table()
        world.a.server.apply(manifests.service("other", type="ClusterIP"))
        assert status.json("--name", "other")["warnings"] == []
